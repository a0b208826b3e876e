"""select: one of two values at each position, which is tf.where with three arguments."""

from __future__ import annotations

import numpy as np

from tfmini._core import rules
from tfmini._core.dtypes import ANY, BOOL
from tfmini._core.op import Array, Namespace, Op
from tfmini._core.sizes import Size, is_known, is_nonnegative, unknown
from tfmini._core.tensor import Operand, Tensor
from tfmini._core.values import Value
from tfmini._ops.array.broadcast import elementwise


def _select_size(condition: Size, a: Size, b: Size) -> Size:
    if is_known(condition):
        return a if condition else b
    return a if a == b else unknown(signed=not (is_nonnegative(a) and is_nonnegative(b)))


def _kernel(xp: Namespace, condition: Array, x: Array, y: Array) -> Array:
    if xp is np and condition.size == 1 and condition.ndim <= x.ndim and x.shape == y.shape:
        return x if condition else y
    return xp.where(condition, x, y)


_SELECT: Op = elementwise(
    "where",
    {"condition": BOOL, "x": ANY, "y": ANY},
    _kernel,
    None,
    lambda g, _, condition, x, y: _SELECT(condition, g, 0),
    lambda g, _, condition, x, y: _SELECT(condition, 0, g),
    rule=lambda condition, x, y: Value(x.dtype, rules.elementwise(condition, x, y)),
    elements=lambda xp, *arrays: np.frompyfunc(_select_size, 3, 1)(*arrays),
    id="select",
)


def select(condition: Operand, x: Operand, y: Operand) -> Tensor:
    """`x` where `condition` holds and `y` elsewhere. All three broadcast."""
    return _SELECT(condition, x, y)
