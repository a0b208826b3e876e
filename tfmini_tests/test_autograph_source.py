"""AutoGraph: where it finds source code, and which code it leaves alone."""

import functools
import importlib.util
import linecache
import os
import subprocess
import sys

import numpy as np
import pytest

import tfmini as tf
from tfmini._graph.autograph import converted


def test_notebook_cells(monkeypatch):
    name, cell = "<cell 1>", "def f(x):\n    if x > 0:\n        x = -x\n    return x\n"
    monkeypatch.setitem(linecache.cache, name, (len(cell), None, cell.splitlines(True), name))
    exec(compile(cell, name, "exec"), namespace := {})
    assert int(tf.function(namespace["f"])(tf.constant(2))) == -2


def test_a_file_that_changed_is_not_run(tmp_path):
    path = tmp_path / "edited.py"
    path.write_text("def f(x):\n    return abs(x) + 1\n")
    spec = importlib.util.spec_from_file_location("edited", path)
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    path.write_text("def f(x):\n    return abs(x) + 100\n")
    assert int(tf.function(module.f)(tf.constant(1))) == 2


class Plain:
    pass


def test_libraries_are_not_converted():
    for function in (tf.reshape, np.isclose, os.path.join, functools.wraps, print, Plain):
        assert converted(function) is function


def test_python_conditions_do_not_load_the_analysis(tmp_path):
    (script := tmp_path / "script.py").write_text(
        "import sys, tfmini as tf\n"
        "def f(x):\n"
        "    for k in range(3):\n"
        "        x = x + 1 if k else x\n"
        "    return x\n"
        "tf.function(f).get_concrete_function(tf.TensorSpec([]))\n"
        "sys.exit('malt' in sys.modules)\n"
    )
    path = os.pathsep.join(sys.path)
    assert not subprocess.call([sys.executable, script], env={**os.environ, "PYTHONPATH": path})


def test_to_code():
    def total(x):
        for a in x:
            x += a
        return x

    assert "ag__.for_(" in tf.autograph.to_code(tf.function(total))
    with pytest.raises(ValueError, match="Python function"):
        tf.autograph.to_code(3)
