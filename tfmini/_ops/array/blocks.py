"""Moving blocks between the spatial axes and the batch."""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Sequence

from tfmini._core import rules
from tfmini._core.convert import as_tensor
from tfmini._core.dispatch import dispatchable
from tfmini._core.dtypes import BOOL, INDEX, NUMBER, SHAPE_OF, int32, int64
from tfmini._core.errors import ShapeError
from tfmini._core.indices import static_index
from tfmini._core.tensor import Operand, Tensor
from tfmini._ops.array.cast import cast
from tfmini._ops.array.checked import checker
from tfmini._ops.array.create import zeros_like
from tfmini._ops.array.dynamic_slices import WINDOW
from tfmini._ops.array.gather import as_indices
from tfmini._ops.array.join import concat, stack
from tfmini._ops.array.pad import pad
from tfmini._ops.array.reshape import reshape
from tfmini._ops.array.shapes import ensure_shape, rank, shape, size_along
from tfmini._ops.linalg.matmul import MOVE_AXES
from tfmini._ops.runs import Count, require

_RANKED = {
    op: checker(
        op, lambda x, *, least: rules.at_least(x.shape, least, "input"), input=NUMBER | BOOL
    )
    for op in ("space_to_batch", "batch_to_space")
}


def _operands(
    op: str, input: Operand, block_shape: Operand, argument: str, edges: Operand
) -> tuple[Tensor, tuple[int, ...], Tensor]:
    block = static_index(block_shape, op, "block_shape")
    if min(block, default=1) < 1:
        raise ShapeError(f"{op}: `block_shape` is {list(block)}, but its sizes must be positive.")
    x, pairs = _RANKED[op](input, least=len(block) + 1), as_indices(edges, op, argument)
    if not pairs.dtype.is_integer or not pairs.shape.is_compatible_with([len(block), 2]):
        raise ShapeError(
            f"{op}: `{argument}` is {pairs.dtype.name} of shape {pairs.shape}, but must hold two "
            f"integers for each of the {len(block)} axes of `block_shape`."
        )
    require(pairs >= 0, f"{op}: `{argument}` has {{}}, which is negative.", pairs)
    return x, block, cast(ensure_shape(pairs, [len(block), 2]), int64)


def _regrouped(x: Tensor, count: int, sizes: Sequence[Count]) -> Tensor:
    """`x` with these sizes in place of its first `count`."""
    return reshape(x, concat([sizes, shape(x, int64)[count:]], 0))


@dispatchable
def space_to_batch(
    input: Operand, block_shape: Operand, paddings: Operand, name: str | None = None
) -> Tensor:
    """Pad the axes after the first, and make each place within a block a batch of its own.

    >>> tf.space_to_batch([[1, 2, 3]], [2], [[0, 1]]).numpy().tolist()
    [[1, 3], [2, 0]]
    """
    op = "space_to_batch"
    x, block, pairs = _operands(op, input, block_shape, "paddings", paddings)
    count = len(block)
    x = pad(x, pad(pairs, [[1, rank(x) - count - 1], [0, 0]]))
    batch, *sizes = (size_along(x, axis) for axis in range(count + 1))
    misfit = f"{op}: a padded size is {{}}, but must be a multiple of its block's, {{}}. "
    for size, n in zip(sizes, block):
        require(size % n == 0, misfit + "Use tf.required_space_to_batch_paddings.", size, n)
    inner = [size // n for size, n in zip(sizes, block)]
    x = _regrouped(x, count + 1, [batch, *itertools.chain(*zip(inner, block))])
    x = MOVE_AXES(x, source=tuple(range(2, 2 * count + 1, 2)), destination=tuple(range(count)))
    return _regrouped(x, count + 1, [batch * math.prod(block)])


@dispatchable
def batch_to_space(
    input: Operand, block_shape: Operand, crops: Operand, name: str | None = None
) -> Tensor:
    """The inverse of space_to_batch. An integer `block_shape` stands for a square.

    >>> tf.batch_to_space([[1, 3], [2, 0]], [2], [[0, 1]]).numpy().tolist()
    [[1, 2, 3]]
    """
    op = "batch_to_space"
    block_shape = [block_shape] * 2 if isinstance(block_shape, int) else block_shape
    x, block, pairs = _operands(op, input, block_shape, "crops", crops)
    count, places = len(block), math.prod(block)
    batch, *inner = (size_along(x, axis) for axis in range(count + 1))
    misfit = (
        f"{op}: the batch is {{}}, but must be a multiple of the product of `block_shape`, {{}}."
    )
    require(batch % places == 0, misfit, batch, places)
    x, sizes = _regrouped(x, 1, [*block, batch // places]), [*map(operator.mul, inner, block)]
    x = MOVE_AXES(x, source=tuple(range(count)), destination=tuple(range(2, 2 * count + 1, 2)))
    x = _regrouped(x, 2 * count + 1, [batch // places, *sizes])
    for axis, size in enumerate(sizes):
        cut = pairs[axis, 0] + pairs[axis, 1]
        require(cut <= size, f"{op}: `crops` takes {{}} from a size of {{}}.", cut, size)
        x = WINDOW(x, pairs[axis, 0], axis=axis + 1, length=size - cut)
    return x


@dispatchable
def required_space_to_batch_paddings(
    input_shape: Operand,
    block_shape: Operand,
    base_paddings: Operand | None = None,
    name: str | None = None,
) -> tuple[Tensor, Tensor]:
    """The least paddings, from `base_paddings` up, that blocks divide; and crops to undo the extra.

    >>> [each.numpy().tolist() for each in tf.required_space_to_batch_paddings([5], [4])]
    [[[0, 3]], [[0, 3]]]
    """
    op = "required_space_to_batch_paddings"
    block = as_tensor(block_shape, int32, op=op, argument="block_shape")
    sizes = as_tensor(input_shape, int32, op=op, argument="input_shape")
    sizes = ensure_shape(_ALIKE(sizes, block), [None])
    zero = zeros_like(sizes)
    base = stack([zero, zero], 1) if base_paddings is None else base_paddings
    base = as_tensor(base, int32, op=op, argument="base_paddings")
    crops = stack([zero, -(sizes + base[:, 0] + base[:, 1]) % block], 1)
    return _ALIKE(base, crops) + crops, crops


_ALIKE = checker(
    "required_space_to_batch_paddings",
    lambda a, b: rules.merge(
        a.shape, b.shape, "the axes of `input_shape`, `block_shape` and `base_paddings`"
    ),
    input_shape=INDEX,
    block_shape=SHAPE_OF,
)


space_to_batch_nd = space_to_batch
