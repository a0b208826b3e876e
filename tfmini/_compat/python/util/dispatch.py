"""TensorFlow's dispatchers, by which Keras 2 turns an op on its tensors into a layer."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

from tfmini._compat.python.util.tf_decorator import Target, make_decorator
from tfmini._core import dispatch as core
from tfmini._core import hooks
from tfmini._core.tensor import Operand, Tensor
from tfmini._ops.math import logic
from tfmini._ops.ragged import RaggedTensor, RaggedTensorSpec

Keywords: TypeAlias = Mapping[str, object]
_of_op: dict[Target, list[Callable[[Sequence[object], Keywords], object]]] = {}
_of_all: list[Callable[[Target, Sequence[object], Keywords], object]] = []


def dispatch(op: Target, args: Sequence[object], kwargs: Keywords) -> object:
    handlers = [*_of_op.get(op, ()), *(functools.partial(each, op) for each in _of_all)]
    results = (handle(args, kwargs) for handle in handlers)
    return next((each for each in results if each is not NotImplemented), NotImplemented)


def add_dispatch_support(target: Target | None = None, iterable_parameters: object = None) -> Any:
    """Decorate a function, so that the dispatchers get the calls that it refuses."""
    if target is None:
        return add_dispatch_support

    def supported(*args: object, **kwargs: object) -> object:
        try:
            return target(*args, **kwargs)
        except (TypeError, ValueError):
            if (result := dispatch(supported, args, kwargs)) is NotImplemented:
                raise
            return result

    return make_decorator(target, supported)


class _Dispatcher:
    NOT_SUPPORTED = NotImplemented

    def handle(self, *call: Any) -> object:
        """It gets the arguments and the keywords, and before them the op if it serves all."""
        return self.NOT_SUPPORTED


class OpDispatcher(_Dispatcher):
    def register(self, op: Any) -> None:
        if inspect.ismethod(op):  # a class method, which learns of dispatch only now
            supported = add_dispatch_support(op.__func__)
            setattr(op.__self__, op.__name__, classmethod(supported))
            op = supported
        _of_op.setdefault(op, []).append(self.handle)


class GlobalOpDispatcher(_Dispatcher):
    def register(self) -> None:
        _of_all.append(self.handle)
        core.dispatch_for_foreign(dispatch)
        # Operators get the names that TensorFlow has for them, and subscripts their dispatch.
        hooks.add, hooks.eq, hooks.ne, hooks.getitem = add, eq, ne, _either_getitem
        hooks.and_, hooks.or_ = _or_foreign(hooks.and_, "and"), _or_foreign(hooks.or_, "or")
        hooks.xor, hooks.invert = _or_foreign(hooks.xor, "xor"), _or_foreign(hooks.invert, "not")


def dispatch_for_types(op: Target, *types: type) -> Callable[[Target], Target]:
    def register(function: Target) -> Target:
        def handle(args: Sequence[object], kwargs: Keywords) -> object:
            lists = (x if isinstance(x, list | tuple) else [x] for x in (*args, *kwargs.values()))
            fits = any(isinstance(item, types) for items in lists for item in items)
            return function(*args, **kwargs) if fits else NotImplemented

        if op in core._of_function:
            return core.dispatch_for(op, *types)(function)
        _of_op.setdefault(op, []).append(handle)
        return function

    return register


def _operator(name: str, function: Target) -> Target:
    def operator(x: Operand, y: Operand, name: str | None = None) -> Tensor:
        return function(x, y)

    operator.__name__ = name
    return core.dispatchable(operator)


def _or_foreign(own: Target, name: str) -> Target:
    def operator(*operands: Operand) -> Tensor:
        is_foreign = any(hasattr(type(x), "is_tensor_like") for x in operands)
        return (getattr(logic, f"logical_{name}") if is_foreign else own)(*operands)

    return operator


add, eq, ne = (_operator(name, getattr(hooks, name)) for name in ("add", "eq", "ne"))
_subscript = hooks.getitem


@add_dispatch_support
def getitem(tensor: Operand, slice_spec: object, var: None = None) -> Tensor:
    return _subscript(tensor, slice_spec)


@add_dispatch_support
def ragged_getitem(rt_input: RaggedTensor, key: object) -> object:
    if not isinstance(rt_input, RaggedTensor):
        raise TypeError(f"A {type(rt_input).__name__} is no ragged tensor.")
    return rt_input[key]


def _either_getitem(x: Operand, key: object) -> Tensor:
    is_ragged = isinstance(getattr(x, "type_spec", None), RaggedTensorSpec)
    return (ragged_getitem if is_ragged else getitem)(x, key)
