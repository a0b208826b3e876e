"""Floats to whole numbers, and the tests for those that are no numbers."""

from __future__ import annotations

from tfmini._core import dtypes
from tfmini._core.convert import as_tensor
from tfmini._core.dispatch import elementwise_dispatchable
from tfmini._core.dtypes import FLOAT
from tfmini._core.tensor import Operand, Tensor
from tfmini._ops.array.broadcast import elementwise
from tfmini._ops.families import unary

_FLOOR = elementwise("floor", {"x": FLOAT}, lambda xp, x: xp.floor(x))
_CEIL = elementwise("ceil", {"x": FLOAT}, lambda xp, x: xp.ceil(x))
_RINT = elementwise("rint", {"x": FLOAT}, lambda xp, x: xp.rint(x))
_ROUND = elementwise("round", {"x": FLOAT}, lambda xp, x: xp.rint(x))
_IS_NAN = elementwise("is_nan", {"x": FLOAT}, lambda xp, x: xp.isnan(x), dtype=dtypes.bool)
_IS_INF = elementwise("is_inf", {"x": FLOAT}, lambda xp, x: xp.isinf(x), dtype=dtypes.bool)
_IS_FINITE = elementwise("is_finite", {"x": FLOAT}, lambda xp, x: xp.isfinite(x), dtype=dtypes.bool)


floor = unary(_FLOOR, "The greatest whole number that is not above x.", "[1.5, -1.5]", [1.0, -2.0])
ceil = unary(_CEIL, "The least whole number that is not below x.", "[1.5, -1.5]", [2.0, -1.0])
rint = unary(
    _RINT,
    "The nearest whole number to a float. Halves go to the even one.",
    "[1.5, 2.5]",
    [2.0, 2.0],
)
is_nan = unary(_IS_NAN, "Which elements are NaN.", "[1.0, np.inf, np.nan]", [False, False, True])
is_inf = unary(
    _IS_INF, "Which elements are infinite.", "[1.0, np.inf, np.nan]", [False, True, False]
)
is_finite = unary(
    _IS_FINITE,
    "Which elements are neither infinite nor NaN.",
    "[1.0, np.inf, np.nan]",
    [True, False, False],
)


@elementwise_dispatchable
def round(x: Operand, name: str | None = None) -> Tensor:
    """The nearest whole number. Halves go to the even one, and integers stay as they are.

    >>> tf.round([1.5, 2.5, 2.6]).numpy().tolist()
    [2.0, 2.0, 3.0]
    """
    x = as_tensor(x, op="round", argument="x")
    return x if x.dtype.is_integer else _ROUND(x)
