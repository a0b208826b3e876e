"""Whether Keras runs on tfmini, and the namespaces that lead to it."""

from __future__ import annotations

import functools
import importlib
import importlib.util
import os
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

from tfmini import _imports

_API = "keras._tf_keras.keras"  # what TensorFlow calls tf.keras
_LEGACY_API = "tf_keras.api._v2.keras"  # or this, under TF_USE_LEGACY_KERAS
IN_COMPAT_V1 = {  # then tf.compat.v1 has these too
    "keras": "tf_keras.api._v1.keras",
    "layers": "tf_keras.api._v1.keras.__internal__.legacy.layers",
}
_asked = _serving = _adapted = False
_choice: list[bool] = []


class UnavailableKerasError(AttributeError):
    """Keras runs on something else in this process."""


def has_real_tensorflow() -> bool:
    return sys.modules.get("tensorflow") is not None and not _imports.is_aliased()


def is_serving() -> bool:
    return _serving


def _check_version() -> None:
    importlib.import_module("tfmini._compat.keras.patching").check_version()


def _before_keras() -> None:
    if _asked or _imports.is_aliased():  # another major version would not get as far as its choice
        _check_version()


def _after_choice() -> None:
    """Keras has chosen its backend, and has not imported it yet."""
    global _serving
    if _obstacle() is not None:
        return
    if _asked or _imports.is_aliased() or importlib.util.find_spec("tensorflow") is None:
        _check_version()
        sys.modules["tensorflow"] = sys.modules["tfmini"]
        _serving = True


def _after_keras() -> None:
    global _adapted
    if _imports.is_aliased() and not _adapted:  # every backend takes tf.data's datasets
        _adapted = True
        importlib.import_module("tfmini._compat.keras.adapters").adapt(_serving)


# What to do when Keras's import comes to a module: its first, one that follows its choice of a
# backend and comes before anything of TensorFlow, and its last.
_STAGES = {
    "keras.src": _before_keras,
    "keras.src.backend.common": _after_choice,
    "keras.wrappers": _after_keras,
}


def importing(module: str) -> None:
    if module in _STAGES:
        _STAGES[module]()


def catch_up() -> None:
    """Keras may be the one that imports `tensorflow`, and then we have missed its first stages."""
    for module in _STAGES:
        if module in sys.modules:
            importing(module)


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


def is_legacy() -> bool:
    """Whether tf.keras is Keras 2. As in TensorFlow, its first use decides."""
    return _choice[0] if _choice else os.environ.get("TF_USE_LEGACY_KERAS") in ("1", "true", "True")


def is_loaded() -> bool:
    return _LEGACY_API in sys.modules if is_legacy() else _serving


def load_legacy(wanted: str, api: str = _LEGACY_API) -> ModuleType:
    if has_real_tensorflow():
        raise UnavailableKerasError(f"tfmini cannot give {wanted}. {_obstacle()}")
    if importlib.util.find_spec("tf_keras") is None:
        raise ImportError(
            f"TF_USE_LEGACY_KERAS asks for Keras 2 as {wanted}, but tf_keras is not installed. Run "
            "`pip install ./drop-in tf-keras` in tfmini's source, or unset the variable."
        )
    sys.modules["tensorflow"] = sys.modules["tfmini"]
    return importlib.import_module(api)


def load(wanted: str) -> ModuleType:
    """Keras's API, running on tfmini. `wanted` says for what, should that be impossible."""
    global _asked
    _choice[:] = [is_legacy()]
    if is_legacy():
        return load_legacy(wanted)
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
        found = {*vars(sys.modules[module]), *(dir(theirs(spelling)) if is_loaded() else ())}
        return sorted(name for name in found if name[0] != "_")

    def find(name: str) -> Any:
        if name == "__all__":
            load(f"{spelling}.*")
            return names()
        if name.startswith("_") and (name not in ("__version__", "__internal__") or path):
            raise AttributeError(f"module {module!r} has no attribute {name!r}")
        home = theirs(f"{spelling}.{name}")
        package = sys.modules["tf_keras" if is_legacy() else "keras"]
        if not path and not hasattr(home, name):  # `from tfmini import keras` serves for both
            home = package
        if not hasattr(home, name):
            version = package.__version__
            raise AttributeError(f"tfmini has no {spelling}.{name}. Keras {version} has none.")
        setattr(sys.modules[module], name, getattr(home, name))
        return getattr(home, name)

    return find, names
