"""Python's operators, for tensors, variables and the composites that stand for tensors."""

from __future__ import annotations

import numbers
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from tfmini._core import hooks, tracebacks

if TYPE_CHECKING:
    from tfmini._core.tensor import Operand, Tensor

_HOOKS = vars(hooks)
DENSE: set[type] = set()  # Tensor and Variable. Keras 2 lends their operators to its own tensors.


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

    def method(self: object, other: Operand) -> Tensor:
        try:
            if is_arithmetic and self.__class__ is other.__class__ and self.__class__ in DENSE:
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
    def reflected(self: Any, x: Any) -> Tensor:
        is_lent = not isinstance(self, Operators)  # Keras 2 would give a number its default dtype
        if is_lent and type(x) in ((int, float) if self.dtype.is_floating else (int,)):
            x = np.array(x, self.dtype.numpy)
        return _HOOKS[name](x, self)

    return _binary(name, f"__r{name.rstrip('_')}__"), reflected


class Operators:
    """Each operator is a public op, so a composite gets it from that op's handler."""

    __slots__ = ()
    __array_priority__ = 100
    OVERLOADABLE_OPERATORS = frozenset(
        f"__{name}__"
        for name in """add radd sub rsub mul rmul truediv rtruediv floordiv rfloordiv mod rmod pow
        rpow matmul rmatmul and rand or ror xor rxor lt le gt ge eq ne neg abs invert getitem
        """.split()  # noqa: SIM905
    )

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
