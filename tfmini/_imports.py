"""What tfmini adds to imports: lazy namespaces, the name `tensorflow`, and a hand in Keras's."""

from __future__ import annotations

import functools
import importlib
import sys
from collections.abc import Iterator, Sequence
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import TYPE_CHECKING, Any

from tfmini import _missing
from tfmini._engine.compiler import without_collections

if TYPE_CHECKING:
    from importlib.metadata import Distribution, DistributionFinder

# Namespaces whose submodules are no files of tfmini.
_FORWARDING = ("tfmini.keras.", "tfmini.optimizers.", "tfmini.compat.v2.")


def is_aliased() -> bool:
    """Whether `import tensorflow` gives tfmini."""
    return sys.modules.get("tensorflow") is sys.modules["tfmini"]


def _module(name: str) -> ModuleType:
    """The module of tfmini that stands for `name`. An error spells it as TensorFlow does."""
    parts = name.split(".")[1:]
    name = ".".join(["tensorflow", *parts])
    try:
        found = functools.reduce(getattr, parts, sys.modules["tfmini"])
    except AttributeError as error:
        raise ModuleNotFoundError(f"No module named {name!r}: {error}", name=name) from None
    if not isinstance(found, ModuleType) or any(p[0] == "_" and p[1] != "_" for p in parts):
        raise ModuleNotFoundError(f"No module named {name!r} in tfmini.", name=name)
    return found


class _Alias:
    """Loads a module of tfmini, or of Keras, under another name."""

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        # The import gives whatever is here by now, and that module keeps its own name and spec.
        found = sys.modules[module.__name__] = _module(module.__name__)
        vars(found).setdefault("__path__", [])  # or Python would seek nothing below it


class _Public:
    """Loads an export list, and gives it the `__getattr__` and `__dir__` of a namespace."""

    def __init__(self, loader: Any) -> None:
        self._loader = loader

    def __getattr__(self, name: str) -> object:
        return getattr(super().__getattribute__("_loader"), name)

    @without_collections()
    def exec_module(self, module: Any) -> None:
        self._loader.exec_module(module)
        if "__getattr__" not in vars(module):
            module.__getattr__, module.__dir__ = _missing.namespace(module.__name__)


class _Finder:
    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name.startswith("keras."):
            importlib.import_module("tfmini._compat.keras.loading").importing(name)
        if name.startswith("tfmini.") and "._" not in name:
            if spec := _file(name, path):
                spec.loader = spec.loader and _Public(spec.loader)  # type: ignore[assignment]
                return spec
            # A `from` import drops the advice in our AttributeError, and then seeks a submodule.
            ours = name.startswith(_FORWARDING) or is_aliased()
        else:
            ours = name.startswith("tensorflow.") and is_aliased()
        if not ours:
            return None
        _module(name)
        return ModuleSpec(name, _Alias())  # type: ignore[arg-type]

    def find_distributions(self, context: DistributionFinder.Context) -> Iterator[Distribution]:
        """Libraries ask importlib.metadata whether there is a TensorFlow, and which."""
        if context.name == "tensorflow" and is_aliased():
            yield from importlib.import_module("tfmini._compat.alias").distributions()


def _file(name: str, path: Sequence[str] | None) -> ModuleSpec | None:
    """Below tf.keras.layers, Python would find Keras's files and run them a second time."""
    parent = name.rpartition(".")[0]
    return PathFinder.find_spec(name, path) if sys.modules[parent].__name__ == parent else None


_FINDER = _Finder()


def watch() -> None:
    """Take part in imports. By itself this changes nothing of what `import tensorflow` gives."""
    if _FINDER not in sys.meta_path:
        sys.meta_path.insert(0, _FINDER)
