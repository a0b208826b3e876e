"""Norms of vectors and of matrices."""

from __future__ import annotations

import math
import numbers
from typing import Any

from tfmini._core.convert import as_tensor
from tfmini._core.dispatch import dispatchable
from tfmini._core.errors import ArgumentError, must_be
from tfmini._core.indices import static_index
from tfmini._core.tensor import Operand, Tensor
from tfmini._ops.array.cast import cast
from tfmini._ops.array.select import select
from tfmini._ops.array.shapes import squeeze
from tfmini._ops.linalg.factorise import svd
from tfmini._ops.linalg.matmul import MOVE_AXES
from tfmini._ops.math import elementwise
from tfmini._ops.math.arithmetic import conj
from tfmini._ops.math.reduce import reduce_sum
from tfmini._ops.math.reductions import reduce_max


def _spectral(x: Tensor, axes: tuple[int, ...], keepdims: bool) -> Tensor:
    values = svd(MOVE_AXES(x, source=axes, destination=(-2, -1)), compute_uv=False)
    greatest = reduce_max(values, -1)
    if not keepdims:
        return greatest
    return MOVE_AXES(greatest[..., None, None], source=(-2, -1), destination=axes)


@dispatchable
def norm(
    tensor: Operand,
    ord: Any = "euclidean",
    axis: Operand | None = None,
    keepdims: bool | None = None,
    name: str | None = None,
) -> Tensor:
    """The p-norm over one axis or over all elements, or a matrix norm over a pair of axes.

    For matrices `ord` is "euclidean" or "fro", 1, 2 or np.inf. At 0 the Euclidean gradient is 0.

    >>> float(tf.norm([3.0, -4.0])), float(tf.norm([3.0, -4.0], ord=1))
    (5.0, 7.0)
    """
    axes = None if axis is None else static_index(axis, "norm", "axis")
    if axes is not None and not 1 <= len(axes) == len(set(axes)) <= 2:
        raise ArgumentError(f"norm: `axis` is {list(axes)}, but must be one axis or two distinct.")
    of_matrix, keepdims = axes is not None and len(axes) == 2, bool(keepdims)
    if of_matrix and ord not in ("euclidean", "fro", 1, 2, math.inf):
        raise must_be("norm", "ord", ord, "'euclidean', 'fro', 1, 2 or np.inf for matrices")
    if not (of_matrix or ord == "euclidean" or (isinstance(ord, numbers.Real) and float(ord) > 0)):
        wanted = "'euclidean' or above 0 for vectors. For a matrix norm give two axes"
        raise must_be("norm", "ord", ord, wanted)
    x = as_tensor(tensor, op="norm", argument="tensor")
    if axes and of_matrix and ord == 2:
        return _spectral(x, axes, keepdims)
    if ord in ("euclidean", "fro", 2):
        if not (x.dtype.is_floating or x.dtype.is_complex):
            raise ArgumentError(f"norm: `tensor` is {x.dtype.name}. Use tf.cast to make floats.")
        squares = reduce_sum(x * conj(x), axes, keepdims)
        zero = squares == 0  # the root has no slope there
        return select(zero, 0, elementwise.sqrt(select(zero, 1, squares)))
    x = elementwise.abs(x)
    if axes and of_matrix:
        summed, compared = axes if ord == 1 else axes[::-1]
        result = reduce_max(reduce_sum(x, summed, True), compared, True)
        return result if keepdims else squeeze(result, axes)
    if ord in (1, math.inf):
        return (reduce_sum if ord == 1 else reduce_max)(x, axes, keepdims)
    return reduce_sum(x ** float(ord), axes, keepdims) ** (1 / float(ord))


@dispatchable
def normalize(
    tensor: Operand,
    ord: str | float = "euclidean",
    axis: Operand | None = None,
    name: str | None = None,
) -> tuple[Tensor, Tensor]:
    """The tensor divided by its norm, and that norm with its axes kept.

    >>> [each.numpy().tolist() for each in tf.linalg.normalize([1.0, 3.0], 1)]
    [[0.25, 0.75], [4.0]]
    """
    x = as_tensor(tensor, op="normalize", argument="tensor")
    length = cast(norm(x, ord, axis, keepdims=True), x.dtype)
    return x / length, length
