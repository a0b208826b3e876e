"""AutoGraph: where it finds source code, and which code it leaves alone."""

import ast
import functools
import importlib.util
import inspect
import linecache
import os
import subprocess
import sys

import numpy as np
import pytest

import tfmini as tf
from tfmini._graph.autograph import converted

NEGATING = "def f(x):\n    if x > 0:\n        x = -x\n    return x\n"


def test_notebook_cells(monkeypatch):
    assert int(tf.function(in_a_cell(NEGATING, monkeypatch))(tf.constant(2))) == -2


def edited(path, before, after):
    path.write_text(before)
    spec = importlib.util.spec_from_file_location("edited", path)
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    path.write_text(after)
    return module


@pytest.mark.parametrize("after", ["abs(x) + 100", "abs(x) - 1", "1 + abs(-x) + 1", "abs(x) +"])
def test_a_file_that_changed_is_not_run(after, tmp_path):
    start = "def f(x):\n    return "
    module = edited(tmp_path / "edited.py", start + "abs(x) + 1", start + after)
    assert int(tf.function(module.f)(tf.constant(1))) == 2


def test_a_function_that_moved_is_told_from_its_namesakes(tmp_path):
    start = "import tfmini as tf\n"
    up, down = (
        f"class {name}:\n  def f(x):\n    return tf.negative(x) if x {sign} 0 else x\n"
        for name, sign in [("Up", "<"), ("Down", ">")]
    )
    module = edited(tmp_path / "edited.py", start + up + down, start + down + up)
    assert [int(tf.function(c.f)(tf.constant(2))) for c in (module.Up, module.Down)] == [2, -2]


def in_a_cell(text, monkeypatch):
    monkeypatch.setitem(linecache.cache, "<cell>", (0, None, text.splitlines(True), "<cell>"))
    exec(compile(text, "<cell>", "exec"), namespace := {})
    return namespace["f"]


def test_marks_on_the_nodes_that_all_trees_share(monkeypatch):
    name = ast.parse("a").body[0].value
    monkeypatch.setattr(name.ctx, "parent", name, raising=False)
    assert int(tf.function(in_a_cell(NEGATING, monkeypatch))(tf.constant(2))) == -2
    assert int(tf.function(lambda x: -x if x > 0 else x)(tf.constant(2))) == -2


def test_a_full_stack_raises_and_is_not_held_against_the_function(monkeypatch):
    f, limit = in_a_cell(NEGATING, monkeypatch), sys.getrecursionlimit()
    sys.setrecursionlimit(len(inspect.stack(0)) + 15)
    try:
        with pytest.raises(RecursionError):
            converted(f)
    finally:
        sys.setrecursionlimit(limit)
    assert int(tf.function(f)(tf.constant(2))) == -2


@pytest.mark.parametrize("terms", [140, 1500])
def test_a_long_expression(terms, monkeypatch):
    f = in_a_cell(f"def f(x):\n    return abs(x){' + 1' * terms}\n", monkeypatch)
    assert converted(f)(0) == terms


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
