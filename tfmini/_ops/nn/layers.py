"""Parts of layers: bias, dropout, normalisation, embeddings, and blocks of pixels."""

from __future__ import annotations

import functools
import math
import numbers
from collections.abc import Callable, Sequence
from typing import Any

from tfmini._core import rows, rules
from tfmini._core.convert import as_tensor, as_tensors
from tfmini._core.dispatch import dispatchable
from tfmini._core.dtypes import ANY, FLOAT, NUMBER, int64
from tfmini._core.errors import ArgumentError, ShapeError, must_be
from tfmini._core.indices import as_index, static_int
from tfmini._core.op import Array, Check, Fault, Namespace, Op
from tfmini._core.shapes import TensorShape
from tfmini._core.sizes import Shape, all_known, is_known, show
from tfmini._core.tensor import Operand, Tensor, converts_to_tensor
from tfmini._core.values import Value
from tfmini._ops.arguments import fault_in, typed
from tfmini._ops.array import create, shapes
from tfmini._ops.array.broadcast import sum_like
from tfmini._ops.array.cast import cast, in_32_bits
from tfmini._ops.array.checked import of_rank, one_index
from tfmini._ops.array.create import zeros_like
from tfmini._ops.array.gather import as_indices, gather
from tfmini._ops.array.join import concat
from tfmini._ops.array.pad import fitted
from tfmini._ops.array.shapes import size_along, view
from tfmini._ops.math.clip import clip_by_norm
from tfmini._ops.math.elementwise import (
    SQUARED_DEVIATION,
    add_n,
    divide_no_nan,
    rsqrt,
    square,
    squared_difference,
)
from tfmini._ops.math.precision import rounded_once
from tfmini._ops.math.reduce import all_axes, kept, reduce_sum
from tfmini._ops.math.reductions import reduce_mean
from tfmini._ops.nn import sliding
from tfmini._ops.random.distributions import stateless_uniform, uniform
from tfmini._ops.random.state import pass_over


def _aligned_rule(bias: Value, value: Value, *, channels_first: bool) -> Shape:
    (size,) = rules.with_rank(bias.shape, 1, "bias")
    rules.at_least(value.shape, 2, "value")
    if value.shape is None:
        return None if channels_first else (size,)
    axis = 1 if channels_first else len(value.shape) - 1
    if rules.differ(size, value.shape[axis]):
        raise ShapeError(
            f"`bias` has {size} elements, but `value` {show(value.shape)} has {value.shape[axis]} "
            f"channels, at axis {axis}. Check `data_format`."
        )
    return (rules.merge_size(value.shape[axis], size, ""), *[1] * (len(value.shape) - 1 - axis))


# The bias in a shape that broadcasts along the channels.
_ALIGNED = view("bias_add", _aligned_rule, bias=NUMBER, value=NUMBER)


@dispatchable
def bias_add(
    value: Operand, bias: Operand, data_format: str | None = None, name: str | None = None
) -> Tensor:
    """Add a vector along the channels: the last axis, or axis 1 if `data_format` starts with NC.

    >>> tf.nn.bias_add([[1, 2], [3, 4]], [10, 20]).numpy().tolist()
    [[11, 22], [13, 24]]
    """
    layout = "NC" if data_format is None else data_format
    if not (isinstance(layout, str) and layout[:1] == "N" and "C" in (layout[1:2], layout[-1])):
        raise must_be("bias_add", "data_format", layout, "'N...C' or 'NC...'")
    if value.__class__ is not Tensor:
        value, bias = as_tensors("bias_add", value=value, bias=bias)
    return value + _ALIGNED(bias, value, channels_first=(data_format or "").startswith("NC"))


def _drop_rule(x: Value, rate: Value, noise: Value) -> Shape:
    rules.with_rank(rate.shape, 0, "rate")
    both = rules.broadcast(x.shape, noise.shape)
    if not rules.compatible(x.shape, both):
        raise ShapeError(
            f"`noise_shape` is {show(noise.shape)}, which does not broadcast to `x` "
            f"{show(x.shape)}. Give each size of `x`, or 1."
        )
    return rules.merge(x.shape, both, "")


_RATES = "the share to drop must be at least 0 and less than 1."


def _find_bad_rate(xp: Namespace, x: Value, rate: Array, noise: Value) -> Fault:
    """1 passes, since 16 bits round a rate just below it up."""
    return fault_in(~((rate >= 0) & (rate <= 1)), "rate", rate, _RATES)


_DROP: Op = Op(
    "dropout",
    {"x": FLOAT, "rate": FLOAT, "noise": FLOAT},
    _drop_rule,
    rounded_once(lambda xp, x, rate, noise: xp.where(noise >= rate, x * (1 / (1 - rate)), 0)),
    gradients=[
        lambda g, _, x, rate, noise: _DROP(g, rate, noise),
        lambda g, y, x, rate, noise: sum_like(g * y, rate) / (1 - rate),
    ],
    check=Check((1,), _find_bad_rate),
    rows=rows.apart,
)


def _completed(sizes: Any, x: Tensor) -> Any:
    """`sizes`, with those of `x` for each None."""
    is_listed = isinstance(sizes, list | tuple | TensorShape)
    if not is_listed or (x.ndim is not None and x.ndim < len(sizes)):
        return sizes
    return [shapes.size_along(x, i) if n is None else n for i, n in enumerate(sizes, -len(sizes))]


@dispatchable
def dropout(
    x: Operand,
    rate: Operand,
    noise_shape: Operand | None = None,
    seed: int | None = None,
    name: str | None = None,
) -> Tensor:
    """Set a random share `rate` of the elements to 0, and scale the others up to make up for it.

    Along an axis where `noise_shape` is 1, elements are kept or dropped together.

    >>> sorted(set(tf.nn.dropout(tf.ones([100]), 0.5).numpy().tolist()))
    [0.0, 2.0]
    """
    if isinstance(rate, numbers.Real) and rate == 0:
        pass_over(seed)
    return _dropped(x, rate, noise_shape, functools.partial(uniform, seed=seed))


@dispatchable
def stateless_dropout(
    x: Operand,
    rate: Operand,
    seed: Operand,
    rng_alg: object = None,
    noise_shape: Operand | None = None,
    name: str | None = None,
) -> Tensor:
    """dropout, with a mask that two integers decide.

    >>> tf.nn.experimental.stateless_dropout(tf.ones([4]), 0.5, [1, 2]).shape
    TensorShape([4])
    """
    return _dropped(
        x, rate, noise_shape, functools.partial(stateless_uniform, seed=seed, alg=rng_alg)
    )


@dispatchable
def general_dropout(
    x: Operand,
    rate: Operand,
    uniform_sampler: Callable[..., Tensor],
    noise_shape: Operand | None = None,
    name: str | None = None,
) -> Tensor:
    """dropout, with a mask that `uniform_sampler(shape, dtype=...)` decides.

    >>> tf.nn.experimental.general_dropout([1.0], 0.5, tf.ones).numpy().tolist()
    [2.0]
    """
    return _dropped(x, rate, noise_shape, uniform_sampler)


def _dropped(
    x: Operand, rate: Operand, noise_shape: Operand | None, draw: Callable[..., Tensor]
) -> Tensor:
    x = typed("dropout", "x", x, FLOAT)
    if not converts_to_tensor(rate) and isinstance(rate, numbers.Real):
        if not 0 <= float(rate) < 1:
            raise ArgumentError(f"dropout: `rate` is {rate}, but {_RATES}")
        if rate == 0:
            return x
    if noise_shape is None:
        noise_shape = x._value.shape if all_known(x._value.shape) else shapes.shape(x, int64)
    else:
        noise_shape = as_index(_completed(noise_shape, x), "dropout", "noise_shape")
    noise = draw(noise_shape, dtype=x.dtype)
    return _DROP(x, rate, noise)


@dispatchable
def moments(
    x: Operand,
    axes: Operand,
    shift: Operand | None = None,
    keepdims: bool = False,
    name: str | None = None,
) -> tuple[Tensor, Tensor]:
    """The mean and the variance over some axes. `shift` changes no result, as in TensorFlow.

    The variance's second derivative is exact; TensorFlow's treats the mean as a constant.

    >>> [float(each) for each in tf.nn.moments([1.0, 5.0], axes=[0])]
    [3.0, 4.0]
    """
    x = as_tensor(x, op="moments", argument="x")
    wide, axes = in_32_bits(x), all_axes(x) if axes is None else axes
    mean = reduce_mean(wide, axes, keepdims)
    centre = kept(mean, wide, axes, keepdims)
    squares = square(wide - centre) if x.dtype.is_unsigned else SQUARED_DEVIATION(wide, centre)
    variance = reduce_mean(squares, axes, keepdims)
    return cast(mean, x.dtype), cast(variance, x.dtype)


@dispatchable
def batch_normalization(
    x: Operand,
    mean: Operand,
    variance: Operand,
    offset: Operand,
    scale: Operand,
    variance_epsilon: Operand,
    name: str | None = None,
) -> Tensor:
    """(x - mean) * scale / sqrt(variance + variance_epsilon) + offset; the last two may be None.

    >>> tf.nn.batch_normalization([1.0, 5.0], 3.0, 4.0, None, 10.0, 0.0).numpy().tolist()
    [-10.0, 10.0]
    """
    x = as_tensor(x, op="batch_normalization", argument="x")
    variance = as_tensor(variance, hint=x.dtype, op="batch_normalization", argument="variance")
    factor = rsqrt(variance + variance_epsilon)
    factor = factor if scale is None else factor * scale
    shift = -(factor * mean) if offset is None else offset - factor * mean
    return x * cast(factor, x.dtype) + cast(shift, x.dtype)


@dispatchable
def embedding_lookup(
    params: Any, ids: Operand, max_norm: Operand | None = None, name: str | None = None
) -> Tensor:
    """The rows of a table that `ids` name, each scaled down to a norm of at most `max_norm`.

    A list is taken for consecutive parts of the table, which are joined and get dense gradients.

    >>> tf.nn.embedding_lookup(tf.constant([[1, 2], [3, 4]]), [1, 1]).numpy().tolist()
    [[3, 4], [3, 4]]
    """
    if isinstance(params, list | tuple):
        if not params:
            raise ArgumentError("embedding_lookup: `params` is an empty list. Pass the table.")
        params = params[0] if len(params) == 1 else concat(params, 0)
    ids = as_indices(ids, "embedding_lookup", "ids")
    rows = gather(params, ids)
    if max_norm is None:
        return rows
    first, last = ids.shape.rank, rows.shape.rank
    if first is None or last is None:
        return clip_by_norm(rows, max_norm, create.range(shapes.rank(ids), shapes.rank(rows)))
    return clip_by_norm(rows, max_norm, list(range(first, last)))


def _blocks_rule(x: Value, *, block: int, channels_first: bool, to_depth: bool) -> Shape:
    shape = rules.with_rank(x.shape, 4, "input")
    sizes = list(shape)
    for axis in (1, 2, 3):
        is_depth = axis == (1 if channels_first else 3)
        size, factor = shape[axis], block**2 if is_depth else block
        if is_depth == to_depth:
            sizes[axis] = size * factor
        elif is_known(size) and size % factor:
            raise ShapeError(
                f"axis {axis} of `input` {show(shape)} must be a multiple of {factor}, since "
                f"`block_size` is {block}. Pad it, or check `data_format`."
            )
        else:
            sizes[axis] = size // factor
    return tuple(sizes)


def _blocks_kernel(
    xp: Namespace, x: Array, *, block: int, channels_first: bool, to_depth: bool
) -> Array:
    x = xp.moveaxis(x, 1, 3) if channels_first else x
    n, h, w, c = x.shape
    if to_depth:
        x = x.reshape(n, h // block, block, w // block, block, c).swapaxes(2, 3)
        x = x.reshape(n, h // block, w // block, -1)
    else:
        x = x.reshape(n, h, w, block, block, -1).swapaxes(2, 3).reshape(n, h * block, w * block, -1)
    return xp.moveaxis(x, 3, 1) if channels_first else x


def _blocks_gradient(g: Tensor, *_: Tensor, to_depth: bool, **attrs: object) -> Tensor:
    return _BLOCKS[not to_depth](g, to_depth=not to_depth, **attrs)


_MOVED: Any = {"gradients": [_blocks_gradient], "rows": rows.first_apart}
_BLOCKS = [
    Op(name, {"input": ANY}, _blocks_rule, _blocks_kernel, **_MOVED)
    for name in ("depth_to_space", "space_to_depth")
]


def _move_blocks(to_depth: bool, x: Operand, block_size: object, data_format: Any) -> Tensor:
    op = _BLOCKS[to_depth]
    block = static_int(block_size, op.name, "block_size")
    if block < 2:
        raise ShapeError(f"{op.name}: `block_size` is {block}, but must be 2 or more.")
    first = sliding.is_channels_first(op.name, data_format, 2)
    return op(x, block=block, channels_first=first, to_depth=to_depth)


@dispatchable
def depth_to_space(
    input: Operand, block_size: Operand, data_format: str = "NHWC", name: str | None = None
) -> Tensor:
    """Spread each pixel's channels over a square block of pixels.

    >>> tf.nn.depth_to_space(tf.ones([1, 3, 3, 8]), 2).shape
    TensorShape([1, 6, 6, 2])
    """
    return _move_blocks(False, input, block_size, data_format)


@dispatchable
def space_to_depth(
    input: Operand, block_size: Operand, data_format: str = "NHWC", name: str | None = None
) -> Tensor:
    """Gather each square block of pixels into the channels of one pixel.

    >>> tf.nn.space_to_depth(tf.ones([1, 6, 6, 2]), 2).shape
    TensorShape([1, 3, 3, 8])
    """
    return _move_blocks(True, input, block_size, data_format)


@dispatchable
def weighted_moments(
    x: Operand,
    axes: Operand,
    frequency_weights: Operand,
    keepdims: bool = False,
    name: str | None = None,
) -> tuple[Tensor, Tensor]:
    """moments, with each element counted as often as its weight says. Weights broadcast.

    >>> [float(each) for each in tf.nn.weighted_moments([0.0, 4.0], [0], [3.0, 1.0])]
    [1.0, 3.0]
    """
    x = as_tensor(x, op="weighted_moments", argument="x")
    wide = in_32_bits(x)
    weights = cast(frequency_weights, wide.dtype) + zeros_like(wide)

    def mean_of(values: Tensor) -> Tensor:
        total = reduce_sum(weights * values, axes, keepdims)
        return divide_no_nan(total, reduce_sum(weights, axes, keepdims))

    mean = mean_of(wide)
    variance = mean_of(squared_difference(wide, kept(mean, weights, axes, keepdims)))
    return cast(mean, x.dtype), cast(variance, x.dtype)


_NORMALIZED = of_rank("local_response_normalization", 4, input=FLOAT)


@dispatchable
def local_response_normalization(
    input: Operand,
    depth_radius: int = 5,
    bias: float = 1,
    alpha: float = 1,
    beta: float = 0.5,
    name: str | None = None,
) -> Tensor:
    """input / (bias + alpha * s) ** beta, where s sums the squares of the channels within reach.

    >>> round(float(tf.nn.local_response_normalization([[[[3.0, 4.0]]]], bias=0)[0, 0, 0, 0]), 4)
    0.6
    """
    x, radius = _NORMALIZED(input), static_int(depth_radius, _NORMALIZED.name, "depth_radius")
    one_index(radius, _NORMALIZED.name, "depth_radius", 0)
    wide, depth = in_32_bits(x), shapes.size_along(x, -1)
    radius = min(radius, depth) if isinstance(depth, int) else radius
    squares = fitted(wide * wide, [depth + 2 * radius], [radius])
    sums = add_n([fitted(squares, [depth], [-start]) for start in range(2 * radius + 1)])
    return cast(wide * (bias + alpha * sums) ** -beta, x.dtype)


@dispatchable
def sufficient_statistics(
    x: Operand,
    axes: Sequence[int],
    shift: Operand | None = None,
    keepdims: bool = False,
    name: str | None = None,
) -> tuple[Tensor, Tensor, Tensor, Tensor | None]:
    """The count, the sum and the sum of squares of `x - shift` along some axes, and the shift."""
    x, axes = as_tensor(x, op="sufficient_statistics", argument="x"), sorted(set(axes))
    shift = None if shift is None else as_tensor(shift, x.dtype, op="sufficient_statistics")
    count = cast(math.prod(size_along(x, axis) for axis in axes), x.dtype)
    x = x if shift is None else x - shift
    return count, reduce_sum(x, axes, keepdims), reduce_sum(x * x, axes, keepdims), shift


@dispatchable
def normalize_moments(
    counts: Operand,
    mean_ss: Operand,
    variance_ss: Operand,
    shift: Operand | None,
    name: str | None = None,
) -> tuple[Tensor, Tensor]:
    """The mean and the variance, from what sufficient_statistics gives."""
    n, sums, squares = as_tensors("normalize_moments", n=counts, sums=mean_ss, squares=variance_ss)
    mean = sums / n
    return mean if shift is None else mean + shift, squares / n - mean * mean
