"""What libraries take from TensorFlow's private modules, `tf.__internal__` among them.

`tensorflow.python.util.nest` is the file `util/nest.py` here. What no file has is looked up in
`tables.py`: in the modules that a name is passed on to, and last among the names that are absent.
"""

from __future__ import annotations

import functools
import importlib
import importlib.util
import re
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any, NoReturn

from tfmini._compat.python.tables import ABSENT, PASSED_ON
from tfmini._core.errors import UnimplementedError

_WAY_OUT = {name: way_out for way_out, names in ABSENT.items() for name in names.split()}
_GENERATED = re.compile(r"python\.ops\.gen_\w+_ops")  # tf.raw_ops, in another spelling
_ROOT = sys.modules["tfmini"]


def _parents(path: str) -> list[str]:
    return [path[:at] for at, letter in enumerate(path) if letter == "."]


_PACKAGES = {*PASSED_ON, *(each for path in (*_WAY_OUT, *PASSED_ON) for each in _parents(path))}


def has(path: str) -> bool:
    """Whether a name below `tf` that is none of tfmini's public ones is declared here."""
    return path in _PACKAGES or path in _WAY_OUT


def _absent(path: str) -> type:
    """A class to import, derive from and test for. Nothing is an instance, and a call raises."""
    below = [name for name in _WAY_OUT if name == path or name.startswith(f"{path}.")]

    def refuse(*args: object, **kwargs: object) -> NoReturn:
        raise UnimplementedError(f"tfmini has no tf.{path}. {_WAY_OUT[below[0]]}")

    names = {name[len(path) :].split(".")[1] for name in below if name != path}
    members = {name: _absent(f"{path}.{name}") for name in names}
    return type(path.rpartition(".")[2], (), {"__new__": refuse, "__doc__": "", **members})


def _file(path: str) -> ModuleType | None:
    parent, _, name = path.rpartition(".")
    if path.partition(".")[0] != "python" or (parent and not hasattr(_file(parent), "__file__")):
        return None
    if name.endswith("_pb2") or not _exists(f"tfmini._compat.{path}"):
        return None
    found = importlib.import_module(f"tfmini._compat.{path}")
    for full, module in list(sys.modules.items()):  # it may have imported its neighbours
        if full.startswith(__name__):
            _opened(module, full.removeprefix("tfmini._compat."))
    return found


def _exists(module: str) -> bool:
    try:
        return module in sys.modules or importlib.util.find_spec(module) is not None
    except ModuleNotFoundError:
        return False


def _opened(module: ModuleType, path: str) -> ModuleType:
    def member(name: str) -> object:
        if name.startswith("__"):
            raise AttributeError(name)
        return find(f"{path}.{name}")

    vars(module).setdefault("__getattr__", member)
    return module


def _op_type(name: str) -> str:
    return name.title().replace("_", "")


def _by_position(op_type: str) -> Callable[..., object]:
    from tfmini._raw_ops.signatures import signature

    op, names = getattr(_ROOT.raw_ops, op_type), [each.name for each in signature(op_type).inputs]
    return lambda *args, **kwargs: op(*args[len(names) :], **dict(zip(names, args)), **kwargs)


@functools.cache
def find(path: str) -> Any:
    """The module or the member with this name below `tf`."""
    parent, _, name = path.rpartition(".")
    if (found := _file(path)) is not None:
        return found
    if name.endswith("_pb2") and _exists(protos := f"tensorboard.compat.proto.{name}"):
        return importlib.import_module(protos)  # TensorBoard has the same
    if _GENERATED.fullmatch(parent) and hasattr(_ROOT.raw_ops, kind := _op_type(name)):
        return _by_position(kind)
    if (path in _PACKAGES and not name[0].isupper()) or _GENERATED.fullmatch(path):
        return _opened(ModuleType(f"tensorflow.{path}"), path)
    for home in PASSED_ON.get(parent, "").split():
        module = functools.reduce(getattr, home.split(".")[1:], _ROOT)
        if hasattr(module, name):
            return getattr(module, name)
    # Only a library needs what is absent. To `tfmini check`, it is missing.
    if has(path) and sys.modules.get("tensorflow") is _ROOT:
        return _absent(path)
    near = (way for each, way in _WAY_OUT.items() if each.startswith((path, f"{parent}.")))
    way_out = next(near, "") if parent.count(".") else ""
    raise AttributeError(f"tfmini has no tf.{path}. {way_out or 'Use the public names.'}", name="")
