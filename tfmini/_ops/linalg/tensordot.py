"""tensordot: an einsum, or where its ranks or axes are unknown, a product of two matrices."""

from __future__ import annotations

import functools
import string
from collections.abc import Sequence
from typing import Any

from tfmini._core import rules
from tfmini._core.convert import as_tensor, as_tensors
from tfmini._core.dispatch import dispatchable
from tfmini._core.dtypes import NUMBER, SHAPE_OF, int64
from tfmini._core.errors import ShapeError, brief
from tfmini._core.indices import as_index
from tfmini._core.limits import HIGHEST_RANK
from tfmini._core.op import Op
from tfmini._core.sizes import Shape, all_known, show
from tfmini._core.tensor import Operand, Tensor
from tfmini._core.values import Value
from tfmini._ops.array import create
from tfmini._ops.array.cast import cast
from tfmini._ops.array.checked import checker
from tfmini._ops.array.join import concat
from tfmini._ops.array.reshape import reshape
from tfmini._ops.array.shapes import size_along, view_gradient
from tfmini._ops.linalg.einsum import EINSUM, Terms
from tfmini._ops.linalg.matmul import matmul
from tfmini._ops.math.reduce import reduce_sum
from tfmini._ops.math.reductions import ROWS


def _paired(axes: Any) -> Sequence[Any]:
    """The axes of `a` and those of `b`, from a pair of them or from a count."""
    if not isinstance(axes, list | tuple | int):
        axes = as_tensor(axes, op="tensordot", argument="axes")
    outline = (len(axes),) if isinstance(axes, list | tuple) else getattr(axes, "shape", None)
    if outline and tuple(outline)[:1] not in ((), (2,), (None,)):
        raise ShapeError(
            f"tensordot: `axes` is {brief(axes)}, but must be a count, or a pair: axes of `a` and "
            "axes of `b`."
        )
    if isinstance(axes, list | tuple):
        return axes
    flat = as_index(reshape(axes, [-1]) if isinstance(axes, Tensor) else axes, "tensordot", "axes")
    if isinstance(flat, tuple) and len(flat) == 1:
        if not 0 <= flat[0] <= HIGHEST_RANK:
            raise ShapeError(f"tensordot: `axes` is {flat[0]}, but a count is from 0 to the rank.")
        return tuple(range(-flat[0], 0)), tuple(range(flat[0]))
    length = len(flat) if isinstance(flat, tuple) else size_along(flat, 0)
    halves = flat[: length // 2], flat[length // 2 : length // 2 * 2]
    if isinstance(length, int) and length != 1:
        return halves
    count = cast(reduce_sum(flat), int64) * cast(length == 1, int64)  # it may prove to be either
    counted = create.range(-count, 0), create.range(count)
    return [concat([some, cast(half, int64)], 0) for some, half in zip(counted, halves)]


def _rule(a: Value, b: Value, *, a_axes: Shape, b_axes: Shape) -> Shape:
    if a_axes is not None and b_axes is not None and len(a_axes) != len(b_axes):
        raise ShapeError(
            f"`axes` names {list(a_axes)} of `a` and {list(b_axes)} of `b`. Name as many of each."
        )
    if a.shape is None or b.shape is None or a_axes is None or b_axes is None:
        return None
    left, right = rules.axes_in(a_axes, a.shape, "axes"), rules.axes_in(b_axes, b.shape, "axes")
    if not all_known(a_axes + b_axes):
        return rules.unknown_sizes(len(a.shape) + len(b.shape) - 2 * len(a_axes))
    for i, j in zip(left, right):
        if rules.differ(a.shape[i], b.shape[j]):
            raise ShapeError(
                f"axis {i} of `a` {show(a.shape)} is paired with axis {j} of `b` {show(b.shape)}, "
                f"but their sizes are {a.shape[i]} and {b.shape[j]}. Check `axes`."
            )
    free = [n for i, n in enumerate(a.shape) if i not in left]
    return (*free, *(n for j, n in enumerate(b.shape) if j not in right))


def _fitting_rule(a: Value, b: Value, **axes: Shape) -> Shape:
    _rule(a, b, **axes)
    return a.shape


_RESULT = Op(
    "tensordot",
    {"product": NUMBER, "a": SHAPE_OF, "b": SHAPE_OF},
    lambda product, a, b, **axes: _rule(a, b, **axes),
    indices=("a_axes", "b_axes"),
    gradients=[view_gradient],
    id="tensordot_result",
)
_FITTING = checker("tensordot", _fitting_rule, _RESULT.indices, a=NUMBER, b=NUMBER)


@functools.lru_cache(1024)
def _terms(a_rank: int, b_rank: int, a_axes: tuple[int, ...], b_axes: tuple[int, ...]) -> Terms:
    left = [*string.ascii_lowercase[:a_rank]]
    paired = {j % b_rank: left[i] for i, j in zip(a_axes, b_axes)}
    right = [paired.get(j, string.ascii_uppercase[j]) for j in range(b_rank)]
    result = [letter for letter in left + right if letter not in paired.values()]
    return "".join(left), "".join(right), "".join(result)


@dispatchable
def tensordot(a: Operand, b: Operand, axes: Operand, name: str | None = None) -> Tensor:
    """The sum of products over paired axes: two lists of them, or how many, where `a` meets `b`.

    >>> tf.tensordot(tf.ones([2, 3, 4]), tf.ones([3, 5]), [[1], [0]]).shape
    TensorShape([2, 4, 5])
    """
    a, b = as_tensors("tensordot", a=a, b=b)
    a_axes, b_axes = (as_index(each, "tensordot", "axes") for each in _paired(axes))
    a = _FITTING(a, b, a_axes=a_axes, b_axes=b_axes)
    can_be_spelt = all(x.ndim in range(len(string.ascii_lowercase)) for x in (a, b))
    if can_be_spelt and isinstance(a_axes, tuple) and isinstance(b_axes, tuple):
        return EINSUM(a, b, terms=_terms(a.ndim, b.ndim, a_axes, b_axes))
    product = matmul(ROWS(a, axis=a_axes), ROWS(b, axis=b_axes), transpose_b=True)
    return _RESULT(product, a, b, a_axes=a_axes, b_axes=b_axes)
