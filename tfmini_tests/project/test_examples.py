"""Every example in a docstring, in the README and in docs/ runs as written.

Those that import Keras run in with_keras/.
"""

import doctest
import importlib
import pkgutil
import re
from pathlib import Path

import numpy as np
import pytest

import tfmini as tf

ROOT = Path(__file__).parents[2]
MODULES = [
    info.name
    for info in pkgutil.walk_packages(tf.__path__, "tfmini.")
    if re.search(
        ">>>|_ops.families", Path(info.module_finder.find_spec(info.name).origin).read_text()
    )
]
# That walk imported packages of tf.python past `find`, which gives them their other members.
importlib.import_module("tfmini._compat.python").find.__wrapped__("python")
PAGES = [p for p in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))] if ">>>" in p.read_text()]
_KERAS = r"^(>>>|\.\.\.) .*(import keras|tf\.optimizers)"
KERAS_PAGES = [page for page in PAGES if re.search(_KERAS, page.read_text(), re.MULTILINE)]
KERAS_MODULES = [name for name in MODULES if name.startswith("tfmini.keras")]
FLAGS = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE


def run_docstrings(name):
    module = importlib.import_module(name)
    return doctest.testmod(module, globs={"tf": tf, "np": np}, optionflags=FLAGS)


def run_page(page):
    text = page.read_text().replace("\n```", "\n\n```")
    test = doctest.DocTestParser().get_doctest(text, {"tf": tf, "np": np}, page.name, str(page), 0)
    return doctest.DocTestRunner(optionflags=FLAGS).run(test)


@pytest.mark.parametrize("name", [name for name in MODULES if name not in KERAS_MODULES])
def test_docstrings(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert not run_docstrings(name).failed


@pytest.mark.parametrize("page", [p for p in PAGES if p not in KERAS_PAGES], ids=lambda p: p.name)
def test_pages(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = run_page(page)
    assert result.attempted and not result.failed
