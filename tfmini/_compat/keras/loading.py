"""Whether Keras runs on tfmini, and the namespaces that lead to it."""

from __future__ import annotations

import functools
import importlib
import importlib.util
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

from tfmini import _imports

_API = "keras._tf_keras.keras"  # what TensorFlow calls tf.keras
_asked = _serving = False


class UnavailableKerasError(AttributeError):
    """Keras runs on something else in this process."""


def has_real_tensorflow() -> bool:
    return sys.modules.get("tensorflow") is not None and not _imports.is_aliased()


def is_serving() -> bool:
    return _serving


def _check_version() -> None:
    importlib.import_module("tfmini._compat.keras.patching").check_version()


def before_keras() -> None:
    if _asked or _imports.is_aliased():  # another major version would not get as far as its choice
        _check_version()


def after_choice() -> None:
    """Keras has chosen its backend, and has not imported it yet."""
    global _serving
    if _obstacle() is not None:
        return
    if _asked or _imports.is_aliased() or importlib.util.find_spec("tensorflow") is None:
        _check_version()
        sys.modules["tensorflow"] = sys.modules["tfmini"]
        importlib.import_module("tfmini._compat.internals").install()
        _serving = True


def after_keras(keras: ModuleType) -> None:
    if _imports.is_aliased():  # every backend takes tf.data's datasets
        importlib.import_module("tfmini._compat.keras.adapters").adapt(_serving)


def _obstacle() -> str | None:
    config = sys.modules.get("keras.src.backend.config")
    if config is not None and config.backend() != "tensorflow":
        return (
            f"Keras's backend is {config.backend()!r}, by KERAS_BACKEND or keras.json. Set "
            "KERAS_BACKEND=tensorflow before Python starts, or write `import keras` to stay on "
            "that backend."
        )
    if has_real_tensorflow():
        return (
            "TensorFlow itself is imported, perhaps by `import keras`, and Keras would run on it. "
            "Write `from tfmini import keras` before either import, or start the script with "
            "`python -m tfmini run`."
        )
    return None


def load(wanted: str) -> ModuleType:
    """Keras's API, running on tfmini. `wanted` says for what, should that be impossible."""
    global _asked
    if not _serving and _obstacle() is None:
        _imports.watch()
        _asked = True
        importlib.import_module("keras")
    if not _serving:
        why = _obstacle() or "Keras was imported before tfmini. Write `from tfmini import keras`."
        raise UnavailableKerasError(f"tfmini cannot give {wanted}. {why}")
    return importlib.import_module(_API)


def namespace(module: str, *path: str) -> tuple[Callable[[str], Any], Callable[[], list[str]]]:
    """The `__getattr__` and `__dir__` of a module that stands for one of Keras's API.

    Only asking for a name imports Keras; `dir` lists Keras's names from then on.
    """
    spelling = "tf" + module.removeprefix("tfmini")

    def theirs(wanted: str) -> ModuleType:
        return functools.reduce(getattr, path, load(wanted))

    def names() -> list[str]:
        found = {*vars(sys.modules[module]), *(dir(theirs(spelling)) if _serving else ())}
        return sorted(name for name in found if name[0] != "_")

    def find(name: str) -> Any:
        if name == "__all__":
            load(f"{spelling}.*")
            return names()
        if name.startswith("_") and (name != "__version__" or path):
            raise AttributeError(f"module {module!r} has no attribute {name!r}")
        home = theirs(f"{spelling}.{name}")
        if not path and not hasattr(home, name):  # `from tfmini import keras` serves for both
            home = sys.modules["keras"]
        if not hasattr(home, name):
            version = sys.modules["keras"].__version__
            raise AttributeError(f"tfmini has no {spelling}.{name}. Keras {version} has none.")
        setattr(sys.modules[module], name, getattr(home, name))
        return getattr(home, name)

    return find, names
