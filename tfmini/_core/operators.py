"""Python's operators, for tensors, variables and the composites that stand for tensors."""

from __future__ import annotations

import numbers
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from tfmini._core import hooks, tracebacks

if TYPE_CHECKING:
    from tfmini._core.tensor import Operand, Tensor

_HOOKS = vars(hooks)


def _may_answer(other: Any, method: str) -> bool:
    """Whether `other` cannot become a tensor, and has an operator of its own to try."""
    if isinstance(other, Operators | numbers.Number | Sequence) or not hasattr(type(other), method):
        return False
    try:
        hooks.stack([other])
    except (TypeError, ValueError, NotImplementedError):
        return True
    return False


def _unary(name: str) -> Callable[[Any], Tensor]:
    return lambda self: _HOOKS[name](self)


def _binary(name: str, reflection: str) -> Callable[[Any, Operand], Tensor]:
    is_arithmetic = name in ("add", "sub", "mul", "truediv")

    def method(self: Any, other: Operand) -> Tensor:
        try:
            if is_arithmetic and self._is_dense and self.__class__ is other.__class__:
                return _HOOKS[name].__wrapped__(self, other)  # there is nothing to dispatch on
            return _HOOKS[name](self, other)
        except Exception as error:
            is_refusal = isinstance(error, TypeError | ValueError | NotImplementedError)
            if is_refusal and _may_answer(other, reflection):
                return NotImplemented
            tracebacks.hide_own_frames(error)
            raise

    return method


def _pair(name: str) -> tuple[Callable[[Any, Operand], Tensor], Callable[[Any, Operand], Tensor]]:
    return _binary(name, f"__r{name.rstrip('_')}__"), lambda self, x: _HOOKS[name](x, self)


class Operators:
    """Each operator is a public op, so a composite gets it from that op's handler."""

    __slots__ = ()
    __array_priority__ = 100
    _is_dense = False

    __add__, __radd__ = _pair("add")
    __sub__, __rsub__ = _pair("sub")
    __mul__, __rmul__ = _pair("mul")
    __truediv__, __rtruediv__ = _pair("truediv")
    __floordiv__, __rfloordiv__ = _pair("floordiv")
    __mod__, __rmod__ = _pair("mod")
    __pow__, __rpow__ = _pair("pow")
    __matmul__, __rmatmul__ = _pair("matmul")
    __and__, __rand__ = _pair("and_")
    __or__, __ror__ = _pair("or_")
    __xor__, __rxor__ = _pair("xor")
    __lt__, __gt__ = _binary("lt", "__gt__"), _binary("gt", "__lt__")
    __le__, __ge__ = _binary("le", "__ge__"), _binary("ge", "__le__")
    __neg__, __abs__, __invert__ = _unary("neg"), _unary("abs"), _unary("invert")

    def __eq__(self: Any, other: Any) -> Any:
        return False if other is None else hooks.eq(self, other)

    def __ne__(self: Any, other: Any) -> Any:
        return True if other is None else hooks.ne(self, other)
