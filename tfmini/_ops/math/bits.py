"""Operations on the bits of integers."""

from __future__ import annotations

from tfmini._core.dispatch import elementwise_dispatchable
from tfmini._core.dtypes import INTEGER
from tfmini._core.op import Array, Namespace
from tfmini._core.tensor import Operand, Tensor
from tfmini._ops.array.broadcast import elementwise


def _distance(xp: Namespace, y: Array) -> Array:
    return xp.minimum(xp.maximum(y, 0), 8 * y.dtype.itemsize - 1)


_PAIR = {"x": INTEGER, "y": INTEGER}
_BITWISE_AND = elementwise("bitwise_and", _PAIR, lambda xp, x, y: x & y)
_BITWISE_OR = elementwise("bitwise_or", _PAIR, lambda xp, x, y: x | y)
_BITWISE_XOR = elementwise("bitwise_xor", _PAIR, lambda xp, x, y: x ^ y)
_INVERT = elementwise("invert", {"x": INTEGER}, lambda xp, x: ~x)
_LEFT_SHIFT = elementwise("left_shift", _PAIR, lambda xp, x, y: x << _distance(xp, y))
_RIGHT_SHIFT = elementwise("right_shift", _PAIR, lambda xp, x, y: x >> _distance(xp, y))


@elementwise_dispatchable
def bitwise_and(x: Operand, y: Operand, name: str | None = None) -> Tensor:
    """The bits that are set in both.

    >>> int(tf.bitwise.bitwise_and(0b110, 0b011))
    2
    """
    return _BITWISE_AND(x, y)


@elementwise_dispatchable
def bitwise_or(x: Operand, y: Operand, name: str | None = None) -> Tensor:
    """The bits that are set in either.

    >>> int(tf.bitwise.bitwise_or(0b110, 0b011))
    7
    """
    return _BITWISE_OR(x, y)


@elementwise_dispatchable
def bitwise_xor(x: Operand, y: Operand, name: str | None = None) -> Tensor:
    """The bits that are set in exactly one.

    >>> int(tf.bitwise.bitwise_xor(0b110, 0b011))
    5
    """
    return _BITWISE_XOR(x, y)


@elementwise_dispatchable
def invert(x: Operand, name: str | None = None) -> Tensor:
    """Every bit flipped.

    >>> int(tf.bitwise.invert(tf.constant(1, tf.uint8)))
    254
    """
    return _INVERT(x)


@elementwise_dispatchable
def left_shift(x: Operand, y: Operand, name: str | None = None) -> Tensor:
    """x << y, with y held between 0 and one less than the width of the dtype.

    >>> tf.bitwise.left_shift(1, [3, -1]).numpy().tolist()
    [8, 1]
    """
    return _LEFT_SHIFT(x, y)


@elementwise_dispatchable
def right_shift(x: Operand, y: Operand, name: str | None = None) -> Tensor:
    """x >> y, which keeps the sign, with y held as in left_shift.

    >>> tf.bitwise.right_shift(-8, [1, 100]).numpy().tolist()
    [-4, -1]
    """
    return _RIGHT_SHIFT(x, y)
