"""Floats to whole numbers, and the tests for those that are no numbers."""

from __future__ import annotations

from tfmini._core import dtypes
from tfmini._core.convert import as_tensor
from tfmini._core.dispatch import elementwise_dispatchable
from tfmini._core.dtypes import FLOAT
from tfmini._core.tensor import Operand, Tensor
from tfmini._ops.array.broadcast import elementwise

_FLOOR = elementwise("floor", {"x": FLOAT}, lambda xp, x: xp.floor(x))
_CEIL = elementwise("ceil", {"x": FLOAT}, lambda xp, x: xp.ceil(x))
_RINT = elementwise("rint", {"x": FLOAT}, lambda xp, x: xp.rint(x))
_ROUND = elementwise("round", {"x": FLOAT}, lambda xp, x: xp.rint(x))
_IS_NAN = elementwise("is_nan", {"x": FLOAT}, lambda xp, x: xp.isnan(x), dtype=dtypes.bool)
_IS_INF = elementwise("is_inf", {"x": FLOAT}, lambda xp, x: xp.isinf(x), dtype=dtypes.bool)
_IS_FINITE = elementwise("is_finite", {"x": FLOAT}, lambda xp, x: xp.isfinite(x), dtype=dtypes.bool)


@elementwise_dispatchable
def floor(x: Operand, name: str | None = None) -> Tensor:
    """The greatest whole number that is not above x.

    >>> tf.floor([1.5, -1.5]).numpy().tolist()
    [1.0, -2.0]
    """
    return _FLOOR(x)


@elementwise_dispatchable
def ceil(x: Operand, name: str | None = None) -> Tensor:
    """The least whole number that is not below x.

    >>> tf.math.ceil([1.5, -1.5]).numpy().tolist()
    [2.0, -1.0]
    """
    return _CEIL(x)


@elementwise_dispatchable
def rint(x: Operand, name: str | None = None) -> Tensor:
    """The nearest whole number to a float. Halves go to the even one.

    >>> tf.math.rint([1.5, 2.5]).numpy().tolist()
    [2.0, 2.0]
    """
    return _RINT(x)


@elementwise_dispatchable
def round(x: Operand, name: str | None = None) -> Tensor:
    """The nearest whole number. Halves go to the even one, and integers stay as they are.

    >>> tf.round([1.5, 2.5, 2.6]).numpy().tolist()
    [2.0, 2.0, 3.0]
    """
    x = as_tensor(x, op="round", argument="x")
    return x if x.dtype.is_integer else _ROUND(x)


@elementwise_dispatchable
def is_nan(x: Operand, name: str | None = None) -> Tensor:
    """Which elements are NaN.

    >>> tf.math.is_nan([1.0, np.inf, np.nan]).numpy().tolist()
    [False, False, True]
    """
    return _IS_NAN(x)


@elementwise_dispatchable
def is_inf(x: Operand, name: str | None = None) -> Tensor:
    """Which elements are infinite.

    >>> tf.math.is_inf([1.0, np.inf, np.nan]).numpy().tolist()
    [False, True, False]
    """
    return _IS_INF(x)


@elementwise_dispatchable
def is_finite(x: Operand, name: str | None = None) -> Tensor:
    """Which elements are neither infinite nor NaN.

    >>> tf.math.is_finite([1.0, np.inf, np.nan]).numpy().tolist()
    [True, False, False]
    """
    return _IS_FINITE(x)
