"""Comparisons, and the logic of booleans."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from tfmini._core import dtypes, rules
from tfmini._core.convert import as_tensors, wrap
from tfmini._core.dispatch import elementwise_dispatchable
from tfmini._core.dtypes import BOOL, INTEGER, NUMBER, REAL, STRING, DTypeSet
from tfmini._core.errors import ShapeError
from tfmini._core.op import Op
from tfmini._core.packed import Packed
from tfmini._core.tensor import Operand, Tensor
from tfmini._ops.array.broadcast import elementwise
from tfmini._ops.families import binary, unary


def _binary(name: str, family: DTypeSet, function: Callable[..., Any], **options: Any) -> Op:
    return elementwise(name, {"x": family, "y": family}, lambda xp, x, y: function(x, y), **options)


def _equality(name: str, compare: Callable[..., Any]) -> Op:
    def packed(x: Packed, y: np.ndarray) -> np.ndarray | None:
        return None if y.ndim or not x.is_packed else compare(x.equals(y.item()), True)

    return _binary(name, NUMBER | BOOL | STRING, compare, dtype=dtypes.bool, packed=packed)


_EQUAL, _NOT_EQUAL = _equality("equal", operator.eq), _equality("not_equal", operator.ne)
LESS = _binary("less", REAL, operator.lt, dtype=dtypes.bool)
LESS_EQUAL = _binary("less_equal", REAL, operator.le, dtype=dtypes.bool)
GREATER = _binary("greater", REAL, operator.gt, dtype=dtypes.bool)
GREATER_EQUAL = _binary("greater_equal", REAL, operator.ge, dtype=dtypes.bool)
_AND = _binary("logical_and", BOOL, operator.and_)
_OR = _binary("logical_or", BOOL, operator.or_)
_XOR = _binary("logical_xor", BOOL, operator.xor)
_NOT = elementwise("logical_not", {"x": BOOL}, lambda xp, x: ~x)


def _operator(op: Op) -> Callable[[Operand, Operand], Tensor]:
    return elementwise_dispatchable(lambda x, y: op(x, y))


# The operators are logical on booleans and bitwise on integers.
and_operator = _operator(_binary("and", BOOL | INTEGER, operator.and_))
or_operator = _operator(_binary("or", BOOL | INTEGER, operator.or_))
xor_operator = _operator(_binary("xor", BOOL | INTEGER, operator.xor))
_INVERT = elementwise("invert", {"x": BOOL | INTEGER}, lambda xp, x: ~x, id="invert_operator")
invert_operator = elementwise_dispatchable(lambda x: _INVERT(x))


def _equality_operator(op: Op, otherwise: bool) -> Callable[[Operand, Operand], Tensor]:
    """As in TensorFlow, `==` on static shapes that cannot broadcast is a scalar, and no error."""

    @elementwise_dispatchable
    def compare(x: Operand, y: Operand) -> Tensor:
        try:
            return op(x, y)
        except ShapeError:
            x, y = as_tensors(op.name, x=x, y=y)
            if _broadcastable(x, y):
                raise
        return wrap(np.array(otherwise), dtypes.bool)

    return compare


def _broadcastable(x: Tensor, y: Tensor) -> bool:
    try:
        rules.broadcast(x._value.shape, y._value.shape)
    except ShapeError:
        return False
    return True


equal_operator = _equality_operator(_EQUAL, False)
not_equal_operator = _equality_operator(_NOT_EQUAL, True)


equal = binary(_EQUAL, "x == y, element by element.", "[1, 2], 2", [False, True])
not_equal = binary(_NOT_EQUAL, "x != y, element by element.", "[1, 2], 2", [True, False])
less = binary(LESS, "x < y, element by element.", "[1, 2], 2", [True, False])
less_equal = binary(LESS_EQUAL, "x <= y, element by element.", "[2, 3], 2", [True, False])
greater = binary(GREATER, "x > y, element by element.", "[2, 3], 2", [False, True])
greater_equal = binary(GREATER_EQUAL, "x >= y, element by element.", "[1, 2], 2", [False, True])
logical_and = binary(_AND, "x and y, element by element.", "[True, False], True", [True, False])
logical_or = binary(_OR, "x or y, element by element.", "[True, False], False", [True, False])
logical_not = unary(_NOT, "not x, element by element.", "[True, False]", [False, True])


@elementwise_dispatchable
def logical_xor(x: Operand, y: Operand, name: str | None = "LogicalXor") -> Tensor:
    """Exactly one of x and y, element by element.

    >>> tf.math.logical_xor([True, False], True).numpy().tolist()
    [False, True]
    """
    return _XOR(x, y)
