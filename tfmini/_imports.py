"""What tfmini adds to Python's imports: the name `tensorflow`, and a hand in Keras's import."""

from __future__ import annotations

import functools
import importlib
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any

# Namespaces whose submodules are no files of tfmini.
_FORWARDING = ("tfmini.keras.", "tfmini.optimizers.", "tfmini.compat.v2.")
# Keras imports this once it has chosen its backend, and before anything of TensorFlow.
_AFTER_CHOICE = "keras.src.backend.common"


def is_aliased() -> bool:
    """Whether `import tensorflow` gives tfmini."""
    return sys.modules.get("tensorflow") is sys.modules["tfmini"]


def _module(name: str) -> ModuleType:
    """The module of tfmini that stands for `name`. An error spells it as TensorFlow does."""
    parts = name.split(".")[1:]
    if name.startswith(("tensorflow.python", "tensorflow.compiler", "tensorflow.core")):
        return importlib.import_module("tfmini._compat.internals").module(name)
    name = ".".join(["tensorflow", *parts])
    try:
        found = functools.reduce(getattr, parts, sys.modules["tfmini"])
    except AttributeError as error:
        raise ModuleNotFoundError(f"No module named {name!r}: {error}", name=name) from None
    if not isinstance(found, ModuleType) or any(part.startswith("_") for part in parts):
        raise ModuleNotFoundError(f"No module named {name!r} in tfmini.", name=name)
    return found


def _loading() -> ModuleType:
    return importlib.import_module("tfmini._compat.keras.loading")


class _Alias:
    """Loads a module of tfmini, or of Keras, under another name."""

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        # The import gives whatever is here by now, and that module keeps its own name and spec.
        found = sys.modules[module.__name__] = _module(module.__name__)
        vars(found).setdefault("__path__", [])  # or Python would seek nothing below it


class _Followed:
    """Stands in for the loader of Keras, until that runs."""

    def __init__(self, loader: Any) -> None:
        self._loader = loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self._loader
        _loading().before_keras()
        self._loader.exec_module(module)
        _loading().after_keras(module)


class _Finder:
    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name == _AFTER_CHOICE:
            _loading().after_choice()
        if name == "keras":
            others = (each for each in sys.meta_path if each is not self)
            spec = next(filter(None, (each.find_spec(name, path) for each in others)), None)
            if spec is not None and spec.loader is not None:
                spec.loader = _Followed(spec.loader)  # type: ignore[assignment]
            return spec
        if name.startswith("tfmini."):
            # A `from` import drops the advice in our AttributeError, and then seeks a submodule.
            ours = (name.startswith(_FORWARDING) or is_aliased()) and "._" not in name
            ours = ours and not _is_file(name, path)
        else:
            ours = name.startswith("tensorflow.") and is_aliased()
        if not ours:
            return None
        _module(name)
        return ModuleSpec(name, _Alias())  # type: ignore[arg-type]


def _is_file(name: str, path: Sequence[str] | None) -> bool:
    """Below tf.keras.layers, Python would find Keras's files and run them a second time."""
    parent = sys.modules[name.rpartition(".")[0]]
    return parent.__name__ == name.rpartition(".")[0] and bool(PathFinder.find_spec(name, path))


_FINDER = _Finder()


def watch() -> None:
    """Take part in imports. By itself this changes nothing of what `import tensorflow` gives."""
    if _FINDER not in sys.meta_path:
        sys.meta_path.insert(0, _FINDER)
