"""Operations on the bits of integers."""

from __future__ import annotations

import functools

from tfmini._core.dtypes import INTEGER
from tfmini._core.op import Array, Namespace
from tfmini._ops.array.broadcast import elementwise
from tfmini._ops.families import binary, unary


def _distance(xp: Namespace, y: Array) -> Array:
    return xp.minimum(xp.maximum(y, 0), 8 * y.dtype.itemsize - 1)


_binary = functools.partial(binary, module="bitwise")
_PAIR = {"x": INTEGER, "y": INTEGER}
_BITWISE_AND = elementwise("bitwise_and", _PAIR, lambda xp, x, y: x & y)
_BITWISE_OR = elementwise("bitwise_or", _PAIR, lambda xp, x, y: x | y)
_BITWISE_XOR = elementwise("bitwise_xor", _PAIR, lambda xp, x, y: x ^ y)
_INVERT = elementwise("invert", {"x": INTEGER}, lambda xp, x: ~x)
_LEFT_SHIFT = elementwise("left_shift", _PAIR, lambda xp, x, y: x << _distance(xp, y))
_RIGHT_SHIFT = elementwise("right_shift", _PAIR, lambda xp, x, y: x >> _distance(xp, y))


bitwise_and = _binary(_BITWISE_AND, "The bits that are set in both.", "0b110, 0b011", 2)
bitwise_or = _binary(_BITWISE_OR, "The bits that are set in either.", "0b110, 0b011", 7)
bitwise_xor = _binary(_BITWISE_XOR, "The bits that are set in exactly one.", "0b110, 0b011", 5)
invert = unary(_INVERT, "Every bit flipped.", "tf.constant(1, tf.uint8)", 254, "bitwise")
left_shift = _binary(
    _LEFT_SHIFT,
    "x << y, with y held between 0 and one less than the width of the dtype.",
    "1, [3, -1]",
    [8, 1],
)
right_shift = _binary(
    _RIGHT_SHIFT,
    "x >> y, which keeps the sign, with y held as in left_shift.",
    "-8, [1, 100]",
    [-4, -1],
)
