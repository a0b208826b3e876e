"""The names under which files hold the classes of specs."""

from __future__ import annotations

from collections.abc import Callable

from tfmini._core.spec import TensorSpec
from tfmini._ops.ragged import RaggedTensorSpec
from tfmini._ops.sparse.tensor import SparseTensorSpec

_TYPE_SPEC_TO_NAME: dict[type, str] = {
    kind: f"tf.{kind.__name__}" for kind in (TensorSpec, RaggedTensorSpec, SparseTensorSpec)
}
_NAME_TO_TYPE_SPEC = {name: kind for kind, name in _TYPE_SPEC_TO_NAME.items()}


def register(name: str) -> Callable[[type], type]:
    def decorate(kind: type) -> type:
        if name in _NAME_TO_TYPE_SPEC:
            raise ValueError(f"The name {name} is that of another TypeSpec. Choose another.")
        _TYPE_SPEC_TO_NAME[kind], _NAME_TO_TYPE_SPEC[name] = name, kind
        return kind

    return decorate


def get_name(cls: type) -> str:
    if cls not in _TYPE_SPEC_TO_NAME:
        raise ValueError(f"The TypeSpec {cls.__name__} has not been registered under a name.")
    return _TYPE_SPEC_TO_NAME[cls]


def lookup(name: str) -> type:
    if name not in _NAME_TO_TYPE_SPEC:
        raise ValueError(f"No TypeSpec has been registered as {name!r}. Import its library first.")
    return _NAME_TO_TYPE_SPEC[name]
