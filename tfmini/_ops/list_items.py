"""The tensors in a list take the dtype that is asked of the list, as in TensorFlow."""

from __future__ import annotations

from tfmini._core.dtypes import FLOAT, DType
from tfmini._core.op import Array, Check, Fault, Namespace
from tfmini._core.rules import same_shape
from tfmini._core.tensor import Tensor
from tfmini._ops.array.cast import cast
from tfmini._ops.array.checked import checker


def _find_fraction(xp: Namespace, x: Array) -> Fault:
    words = "is no whole number, where an integer is needed. Divide with // and not /, or round it."
    return Fault(x != xp.floor(x), lambda _, found: f"{found} {words}", (x,))


# TensorFlow would cut the fraction off.
_WHOLE = checker("a list of integers", same_shape, check=Check((0,), _find_fraction), x=FLOAT)


def cast_item(item: Tensor, dtype: DType) -> Tensor:
    return cast(_WHOLE(item) if item.dtype.is_floating and dtype.is_integer else item, dtype)
