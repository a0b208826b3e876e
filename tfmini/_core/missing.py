"""What a public namespace says of a name that it lacks."""

from __future__ import annotations

import difflib
import importlib
import pkgutil
import sys
from collections.abc import Callable
from typing import Any

from tfmini import _exports

# IPython looks these up on the package. They are no part of `dir(tf)`.
_EXTENSION = {"load_ipython_extension": "install", "unload_ipython_extension": "uninstall"}


def _submodules(module: str) -> list[str]:
    found = pkgutil.iter_modules(getattr(sys.modules[module], "__path__", []))
    return [info.name for info in found if not info.name.startswith("_")]


def _spelling(module: str) -> str:
    return "tf" + module.removeprefix("tfmini")


def namespace(
    module: str, lazy: dict[str, str] | None = None, advice: str = ""
) -> tuple[Callable[[str], Any], Callable[[], list[str]]]:
    """A public module's `__getattr__` and `__dir__`.

    Submodules, and the names in `lazy`, which gives the module of each, load on first use.
    """
    homes = {**(lazy or {}), **_exports.of(module)}

    def names() -> list[str]:
        own = [
            name for name in vars(sys.modules[module]) if name[0] != "_" or name == "__version__"
        ]
        return sorted({*own, *homes, *_submodules(module)})

    def find(name: str) -> Any:
        if name in homes:
            found = getattr(importlib.import_module(homes[name]), name)
            setattr(sys.modules[module], name, found)
            return found
        if module == "tfmini" and name in _EXTENSION:
            return getattr(importlib.import_module("tfmini._compat.alias"), _EXTENSION[name])
        if name.startswith("_"):
            raise AttributeError(f"module {module!r} has no attribute {name!r}")
        if name in _submodules(module):
            return importlib.import_module(f"{module}.{name}")
        spelling = _spelling(module)
        if "ragged" in name.lower() or name in ("unicode_split", "bytes_split", "unicode_decode"):
            raise AttributeError(
                f"tfmini has no {spelling}.{name}, since it has no RaggedTensor. Work on one "
                "element at a time in Dataset.map, then use padded_batch; for Examples, use "
                "tf.io.VarLenFeature."
            )
        near = _elsewhere(name) + [
            f"{spelling}.{n}" for n in difflib.get_close_matches(name, names())
        ]
        way_out = advice or (f"Did you mean {' or '.join(near[:3])}?" if near else "")
        raise AttributeError(f"tfmini has no {spelling}.{name}. {way_out}".strip())

    return find, names


def _elsewhere(name: str) -> list[str]:
    modules = ["tfmini", *(f"tfmini.{each}" for each in ("math", "nn", "linalg", "random"))]
    return [f"{_spelling(m)}.{name}" for m in modules if name in vars(importlib.import_module(m))]
