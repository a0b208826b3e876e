"""split: cutting a tensor into parts along an axis."""

from __future__ import annotations

import itertools
import numbers
from typing import Any

import jax
import numpy as np

from tfmini._core import rows, rules
from tfmini._core.convert import as_tensor
from tfmini._core.dispatch import dispatchable
from tfmini._core.dtypes import ANY
from tfmini._core.errors import ArgumentError, ShapeError, brief
from tfmini._core.indices import as_index, static_int
from tfmini._core.op import Array, Namespace, Op
from tfmini._core.shapes import Dimension
from tfmini._core.sizes import Shape, Size, is_known, is_nonnegative, show, unknown
from tfmini._core.tensor import Operand, Tensor, converts_to_tensor
from tfmini._core.values import Value
from tfmini._ops.array.dynamic_slices import along
from tfmini._ops.array.join import concat, or_zeros

_MOST_PARTS = 2**20


def _lengths(size: Size, num: int, sizes: Shape) -> list[Size]:
    """The length of each part of an axis. Empty `sizes` ask for equal parts."""
    if sizes == ():
        if is_known(size) and size % num:
            raise ShapeError(
                f"an axis of size {size} does not divide into {num} equal parts. Pass a list of "
                "their sizes."
            )
        return [size // num] * num
    if sizes is None:
        return [unknown() for _ in range(num)]
    if len(sizes) != num:
        raise ShapeError(f"`num` is {num}, but `num_or_size_splits` is {list(sizes)}.")
    if sizes.count(-1) > 1 or any(is_known(n) and n < -1 for n in sizes):
        raise ShapeError(
            f"`num_or_size_splits` is {list(sizes)}, but sizes cannot be negative, except for one "
            "-1 that stands for whatever is left."
        )
    # A size that comes from data may itself be -1.
    given = [n if is_known(n) or is_nonnegative(n) else unknown() for n in sizes]
    left = size - sum(n for n in given if n != -1)
    if is_known(left) and (left < 0 or (left > 0 and -1 not in given)):
        raise ShapeError(
            f"`num_or_size_splits` is {list(sizes)}, which does not add up to the axis's size, "
            f"{size}. -1 stands for whatever is left."
        )
    return [left if n == -1 else n for n in given]


def _split_rule(x: Value, *, num: int, sizes: Shape, axis: Shape) -> list[Value]:
    position = rules.only(axis, "axis")
    rules.at_least(x.shape, 1, "value")
    if x.shape is None:
        return [Value(x.dtype, None)] * num
    if not is_known(position):
        return [Value(x.dtype, rules.unknown_sizes(len(x.shape))) for _ in range(num)]
    position = rules.axis_in(position, x.shape)
    try:
        lengths = _lengths(x.shape[position], num, sizes)
    except ShapeError as error:
        raise error._reworded(f"along axis {position} of shape {show(x.shape)}, ") from None
    return [Value(x.dtype, rules.replaced(x.shape, position, length)) for length in lengths]


def _split_kernel(
    xp: Namespace, x: Array, *, num: int, sizes: tuple[int, ...], axis: tuple[int]
) -> list[Array]:
    lengths = _lengths(x.shape[axis[0]], num, sizes)
    if xp is not np:
        return list(jax.lax.split(x, lengths, axis[0] % x.ndim))
    bounds = itertools.pairwise(itertools.accumulate(lengths, initial=0))
    return [x[along(axis[0], x.ndim, slice(*each))] for each in bounds]


_SPLIT = Op(
    "split",
    {"value": ANY},
    _split_rule,
    _split_kernel,
    indices=("sizes", "axis"),
    pullback=lambda gs, parts, *_, axis, **__: [concat(or_zeros(gs, parts), axis)],
    elements=_split_kernel,
    rows=rows.along_axis(),
)


@dispatchable
def split(
    value: Operand,
    num_or_size_splits: Operand,
    axis: Operand | None = 0,
    num: object = None,
    name: str | None = "split",
) -> list[Tensor]:
    """Cut a tensor into a number of equal parts, or into parts of given sizes, one maybe -1.

    >>> [part.shape for part in tf.split(tf.ones([2, 5]), [1, -1], axis=1)]
    [TensorShape([2, 1]), TensorShape([2, 4])]
    """
    sizes: Any = num_or_size_splits
    if isinstance(sizes, numbers.Integral | Dimension):
        num, sizes = static_int(sizes, "split", "num_or_size_splits"), ()
    else:
        is_array = converts_to_tensor(sizes) or isinstance(sizes, np.ndarray)
        if is_array and as_tensor(sizes).ndim == 0:
            raise ArgumentError(
                f"split: `num_or_size_splits` is the scalar {brief(sizes)}. Pass a Python integer "
                "for a number of parts, or a vector of their sizes."
            )
        sizes = as_index(sizes, "split", "num_or_size_splits")
        if num is None:
            num = len(sizes) if isinstance(sizes, tuple) else sizes.shape.num_elements()
        if num is None:
            raise ShapeError(
                f"split: `num_or_size_splits` has shape {sizes.shape}, so the number of parts is "
                "not known while tracing. Pass `num`."
            )
        num = 0 if isinstance(sizes, tuple) and not sizes else static_int(num, "split", "num")
    if not 0 < num <= _MOST_PARTS:
        raise ShapeError(f"split: cannot make {num} parts. Ask for 1 to {_MOST_PARTS}.")
    return _SPLIT(value, num=num, sizes=sizes, axis=axis)
