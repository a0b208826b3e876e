"""What a public namespace says of a name that it lacks."""

from __future__ import annotations

import ast
import difflib
import functools
import importlib
import inspect
import pkgutil
import re
import sys
from collections.abc import Callable
from typing import Any

from tfmini import _absent

# IPython looks these up on the package. They are no part of `dir(tf)`.
_EXTENSION = {"load_ipython_extension": "install", "unload_ipython_extension": "uninstall"}
# What libraries take from TensorFlow beside its public names. See _compat/python.
_PRIVATE = ("python", "core", "compiler", "tools", "dtensor", "__internal__", "__operators__")


@functools.cache
def _submodules(module: str) -> list[str]:
    found = pkgutil.iter_modules(getattr(sys.modules[module], "__path__", []))
    return [info.name for info in found if not info.name.startswith("_")]


def _spelling(module: str) -> str:
    return "tf" + module.removeprefix("tfmini")


@functools.cache
def _homes(module: str) -> dict[str, str]:
    """The names that a module imports for editors alone, each with the module that holds it."""
    source = inspect.getsource(sys.modules[module])
    block = re.search(r"^if _typing.TYPE_CHECKING:\n(( .*)?\n)+", source, re.M)
    return {
        alias.name: line.module
        for line in (ast.walk(ast.parse(block[0])) if block else ())
        if isinstance(line, ast.ImportFrom) and line.module and line.module != module
        for alias in line.names
    }


def namespace(
    module: str, advice: str = ""
) -> tuple[Callable[[str], Any], Callable[[], list[str]]]:
    """A public module's `__getattr__` and `__dir__`.

    Submodules load on first use, and so does what it imports under `if _typing.TYPE_CHECKING:`.
    """
    _absent.mark_classes()

    def names() -> list[str]:
        own = [n for n in vars(sys.modules[module]) if n[0] != "_" or n == "__version__"]
        return sorted({*own, *_homes(module), *_submodules(module)})

    def find(name: str) -> Any:
        if module == "tfmini" and name in _EXTENSION:
            return getattr(importlib.import_module("tfmini._compat.alias"), _EXTENSION[name])
        if module == "tfmini" and name in _PRIVATE:
            return importlib.import_module("tfmini._compat.python").find(name)
        if name.startswith("_"):
            raise AttributeError(f"module {module!r} has no attribute {name!r}")
        if name in _submodules(module):
            return importlib.import_module(f"{module}.{name}")
        if name in _homes(module):
            found = getattr(importlib.import_module(_homes(module)[name]), name)
            setattr(sys.modules[module], name, found)
            _absent.mark_classes()
            return found
        path = f"{_spelling(module)}.{name}"
        if sys.modules.get("tensorflow") is sys.modules["tfmini"]:
            for_libraries = importlib.import_module("tfmini._compat.python")
            if for_libraries.has(path[3:]):
                return for_libraries.find(path[3:])
        way_out, twin = _absent.advice(path) or advice, f"tf.compat.v1{path[2:]}"
        if not way_out and module != "tfmini" and (way_out := _absent.advice(twin)):
            path += f", nor {twin}"  # which may be this very module, so that either was written
        # Python adds a guess of its own to an error that has a name.
        raise AttributeError(f"tfmini has no {path}. {way_out or guess(name)}".strip(), name="")

    def guess(name: str) -> str:
        typos = difflib.get_close_matches(name, names(), cutoff=0.85)
        near = [f"{_spelling(module)}.{each}" for each in typos if abs(len(each) - len(name)) < 3]
        near = _elsewhere(name) + near
        return f"Did you mean {' or '.join(near[:3])}?" if near else ""

    return find, names


def _elsewhere(name: str) -> list[str]:
    modules = ["tfmini", *(f"tfmini.{each}" for each in ("math", "nn", "linalg", "random"))]
    return [f"{_spelling(m)}.{name}" for m in modules if name in dir(importlib.import_module(m))]
