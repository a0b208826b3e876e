"""Moving blocks between the spatial axes and the batch."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable

import numpy as np

from tfmini._core import rules
from tfmini._core.convert import as_tensor
from tfmini._core.dispatch import dispatchable
from tfmini._core.dtypes import BOOL, INDEX, NUMBER, SHAPE_OF, int32
from tfmini._core.errors import ShapeError
from tfmini._core.indices import static_index
from tfmini._core.op import Array, Namespace, Op
from tfmini._core.sizes import Shape, Sizes, is_known, show
from tfmini._core.tensor import Operand, Tensor
from tfmini._core.values import Value
from tfmini._ops.array.checked import checker
from tfmini._ops.array.create import zeros_like
from tfmini._ops.array.gather import as_indices
from tfmini._ops.array.join import stack
from tfmini._ops.array.reshape import reshape
from tfmini._ops.array.shapes import ensure_shape


def _block(op: str, block_shape: Operand) -> tuple[int, ...]:
    block = static_index(block_shape, op, "block_shape")
    if min(block, default=1) < 1:
        raise ShapeError(f"{op}: `block_shape` is {list(block)}, but its sizes must be positive.")
    return block


def _pairs(op: str, argument: str, pairs: Operand, count: int) -> Tensor:
    matrix = as_indices(pairs, op, argument)
    if not matrix.dtype.is_integer or not matrix.shape.is_compatible_with([count, 2]):
        raise ShapeError(
            f"{op}: `{argument}` is {matrix.dtype.name} of shape {matrix.shape}, but must hold two "
            f"integers for each of the {count} axes of `block_shape`."
        )
    return reshape(ensure_shape(matrix, [count, 2]), [-1])


def _blocked(x: Value, block: tuple[int, ...], edges: Shape, argument: str) -> Sizes | None:
    """The spatial sizes with `edges` added, or for crops the amounts to take off."""
    if rules.at_least(x.shape, len(block) + 1, "input") is None:
        return None
    edges = rules.as_sizes(edges, argument) or rules.unknown_sizes(2 * len(block))
    return tuple(before + after for before, after in zip(edges[::2], edges[1::2]))


def _to_batch_rule(x: Value, *, block: tuple[int, ...], edges: Shape) -> Shape:
    added = _blocked(x, block, edges, "paddings")
    if x.shape is None or added is None:
        return None
    sizes = [size + more for size, more in zip(x.shape[1:], added)]
    if any(is_known(size) and size % n for size, n in zip(sizes, block)):
        raise ShapeError(
            f"the padded sizes {sizes} must be multiples of `block_shape` {list(block)}. "
            "tf.required_space_to_batch_paddings finds such paddings."
        )
    inner = [size // n for size, n in zip(sizes, block)]
    return (x.shape[0] * math.prod(block), *inner, *x.shape[len(block) + 1 :])


def _to_space_rule(x: Value, *, block: tuple[int, ...], edges: Shape) -> Shape:
    cut = _blocked(x, block, edges, "crops")
    if x.shape is None or cut is None:
        return None
    sizes = [size * n - less for size, n, less in zip(x.shape[1:], block, cut)]
    batch, passed = x.shape[0], any(is_known(n) and n < 0 for n in sizes)
    if passed or (is_known(batch) and batch % math.prod(block)):
        raise ShapeError(
            f"`input` has shape {show(x.shape)}, but its batch must be a multiple of the product "
            f"of `block_shape` {list(block)}, and `crops` may not pass the sizes."
        )
    return (batch // math.prod(block), *sizes, *x.shape[len(block) + 1 :])


def _block_first(count: int, ndim: int) -> list[int]:
    """From (batch, size, block, size, block, ...) to (blocks, batch, sizes, ...)."""
    end = 2 * count + 1
    return [*range(2, end, 2), 0, *range(1, end, 2), *range(end, ndim)]


def _to_batch_kernel(
    xp: Namespace, x: Array, *, block: tuple[int, ...], edges: tuple[int, ...]
) -> Array:
    rest = x.shape[len(block) + 1 :]
    x = xp.pad(x, [(0, 0), *zip(edges[::2], edges[1::2]), *[(0, 0)] * len(rest)])
    inner = [size // n for size, n in zip(x.shape[1:], block)]
    x = x.reshape(x.shape[0], *itertools.chain(*zip(inner, block)), *rest)
    return x.transpose(_block_first(len(block), x.ndim)).reshape(-1, *inner, *rest)


def _to_space_kernel(
    xp: Namespace, x: Array, *, block: tuple[int, ...], edges: tuple[int, ...]
) -> Array:
    sizes = np.multiply(x.shape[1 : len(block) + 1], block).tolist()
    rest = x.shape[len(block) + 1 :]
    x = x.reshape(*block, -1, *x.shape[1:])
    x = x.transpose(np.argsort(_block_first(len(block), x.ndim))).reshape(-1, *sizes, *rest)
    return x[:, *[slice(a, size - b) for size, a, b in zip(sizes, edges[::2], edges[1::2])]]


def _moving(
    name: str, rule: Callable[..., Shape], kernel: Callable[..., Array], back: Callable[..., Tensor]
) -> Op:
    return Op(name, {"input": NUMBER | BOOL}, rule, kernel, indices=("edges",), gradients=[back])


_TO_BATCH: Op = _moving(
    "space_to_batch", _to_batch_rule, _to_batch_kernel, lambda g, *_, **attrs: _TO_SPACE(g, **attrs)
)
_TO_SPACE: Op = _moving(
    "batch_to_space", _to_space_rule, _to_space_kernel, lambda g, *_, **attrs: _TO_BATCH(g, **attrs)
)


@dispatchable
def space_to_batch(
    input: Operand, block_shape: Operand, paddings: Operand, name: str | None = None
) -> Tensor:
    """Pad the axes after the first, and make each place within a block a batch of its own.

    >>> tf.space_to_batch([[1, 2, 3]], [2], [[0, 1]]).numpy().tolist()
    [[1, 3], [2, 0]]
    """
    block = _block("space_to_batch", block_shape)
    edges = _pairs("space_to_batch", "paddings", paddings, len(block))
    return _TO_BATCH(input, block=block, edges=edges)


@dispatchable
def batch_to_space(
    input: Operand, block_shape: Operand, crops: Operand, name: str | None = None
) -> Tensor:
    """The inverse of space_to_batch. An integer `block_shape` stands for a square.

    >>> tf.batch_to_space([[1, 3], [2, 0]], [2], [[0, 1]]).numpy().tolist()
    [[1, 2, 3]]
    """
    block_shape = [block_shape] * 2 if isinstance(block_shape, int) else block_shape
    block = _block("batch_to_space", block_shape)
    return _TO_SPACE(input, block=block, edges=_pairs("batch_to_space", "crops", crops, len(block)))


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
