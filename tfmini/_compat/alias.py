"""`import tensorflow` as another spelling of `import tfmini`, in this process only."""

from __future__ import annotations

import functools
import importlib
import importlib.abc
import sys
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any


def _module(name: str) -> ModuleType:
    """The module of tfmini that stands for `name`. An error spells it as TensorFlow does."""
    root, parts = importlib.import_module("tfmini"), name.split(".")[1:]
    name = ".".join(["tensorflow", *parts])
    try:
        found = functools.reduce(getattr, parts, root)
    except AttributeError as error:
        raise ModuleNotFoundError(f"No module named {name!r}: {error}", name=name) from None
    if not isinstance(found, ModuleType) or any(part.startswith("_") for part in parts):
        raise ModuleNotFoundError(f"No module named {name!r} in tfmini.", name=name)
    return found


class _Alias(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        root, _, rest = name.partition(".")
        # `from tensorflow.keras import layers` drops our advice, and seeks tfmini.keras.layers.
        lacking = root == "tfmini" and rest and not PathFinder.find_spec(name, path)
        if root != "tensorflow" and not lacking:
            return None
        _module(name)
        return ModuleSpec(name, self)

    def exec_module(self, module: ModuleType) -> None:
        # The import gives whatever is here by now, and tfmini's module keeps its own name and spec.
        found = sys.modules[module.__name__] = _module(module.__name__)
        vars(found).setdefault("__path__", [])  # or Python would seek nothing below it
        if module.__name__ == "tensorflow.keras":
            vars(found)["backend"] = _keras_backend(found)


def _keras_backend(keras: ModuleType) -> ModuleType:
    """Once tensorflow.keras is imported, einops asks its backend about every kind of array."""
    backend = ModuleType("tfmini.keras.backend")
    vars(backend).update(
        is_keras_tensor=lambda x: False, __getattr__=lambda name: keras.__getattr__("backend")
    )
    return backend


_ALIAS = _Alias()


def install(shell: Any = None) -> None:
    """Make `import tensorflow` give tfmini. `%load_ext tfmini` calls this."""
    if getattr(sys.modules.get("tensorflow"), "__name__", "tfmini") != "tfmini":
        raise ImportError(
            "TensorFlow itself is imported already, so tfmini cannot stand in for it. Restart the "
            "kernel, and run `%load_ext tfmini` first."
        )
    if _ALIAS not in sys.meta_path:
        sys.meta_path.insert(0, _ALIAS)
    sys.modules["tensorflow"] = _module("tensorflow")


def uninstall(shell: Any = None) -> None:
    """Undo `install`. `%unload_ext tfmini` calls this."""
    if _ALIAS in sys.meta_path:
        sys.meta_path.remove(_ALIAS)
        if keras := sys.modules.get("tensorflow.keras"):
            vars(keras).pop("backend", None)
        for name in [name for name in sys.modules if name.partition(".")[0] == "tensorflow"]:
            del sys.modules[name]
