"""The rules of the code's layout that no linter holds."""

import collections
import re

import pytest

from tfmini._core import hooks, rules
from tfmini._core.op import Op
from tfmini_tests.support import ROOT

SOURCES = {
    path.relative_to(ROOT / "tfmini"): path.read_text() for path in ROOT.glob("tfmini/**/*.py")
}


def having(pattern):
    return sorted(str(path) for path, text in SOURCES.items() if re.search(pattern, text, re.M))


def test_one_module_compiles():
    assert having(r"^[^>.\n]*jax\.jit\(") == ["_engine/compiler.py"]


def test_only_public_jax_is_used_and_keras_stays_out_of_the_core():
    assert having(r"jax\._src") == []
    assert [p for p in having(r"^\s*(from|import) keras\b") if re.match(r"_(?!compat)", p)] == []


def test_no_private_folder_has_more_than_25_modules():
    counts = collections.Counter(path.parent for path in SOURCES if str(path.parent)[0] == "_")
    assert {folder: n - 1 for folder, n in counts.items() if n - 1 > 25} == {}


def test_every_hook_is_filled():
    assert [name for name in hooks.__annotations__ if not hasattr(hooks, name)] == []


def test_an_id_serves_one_op():
    with pytest.raises(ValueError, match="id 'reverse'"):
        Op("reverse", {}, rules.same_shape)
