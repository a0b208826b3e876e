"""tf.random's functions. Each distribution is written once, for any source of keys."""

from __future__ import annotations

import enum
import functools
from collections.abc import Callable
from typing import TypeAlias

from tfmini._core import dtypes, rules
from tfmini._core.convert import as_tensor, operand_value
from tfmini._core.dispatch import dispatchable
from tfmini._core.dtypes import FLOAT, DType, DTypeLike, DTypeSet, float32, int64
from tfmini._core.dtypes import bool as bool_
from tfmini._core.errors import ArgumentError, ShapeError, UnimplementedError, must_be
from tfmini._core.indices import as_index
from tfmini._core.op import Op
from tfmini._core.sizes import Shape, show
from tfmini._core.tensor import Operand, Tensor, converts_to_tensor
from tfmini._core.values import Value
from tfmini._ops.arguments import checked_dtype
from tfmini._ops.array.create import zeros
from tfmini._ops.array.gather import take
from tfmini._ops.array.join import stack
from tfmini._ops.array.shapes import ensure_shape, identity, size_along
from tfmini._ops.random import bits as random_bits
from tfmini._ops.random.bits import WHOLE
from tfmini._ops.random.state import Sample, draw_from_stream

# `source(dtype, sample)` is `sample(key)`, for a key of its choosing.
Source: TypeAlias = Callable[[DType, Sample], Tensor]
FULL_RANGE = WHOLE | DTypeSet(dtypes.uint32, dtypes.uint64)


class Algorithm(enum.Enum):
    """TensorFlow's generators. tfmini has Philox, which is also what AUTO_SELECT picks."""

    PHILOX, THREEFRY, AUTO_SELECT = 1, 2, 3


def check_algorithm(op: str, alg: object) -> None:
    """Accept the ways to spell TensorFlow's default."""
    spelling = getattr(alg, "value", alg)
    if isinstance(alg, str):
        spelling = alg.strip().lower().replace("-", "_")
    if spelling in ("threefry", 2):
        raise UnimplementedError(f"{op}: tfmini has no Threefry generator. Leave `alg` out.")
    if spelling not in (None, "philox", 1, "auto_select", "autoselect", 3):
        raise must_be(op, "alg", alg, "'philox' or 'auto_select'")


def _parameter(op: str, argument: str, value: Operand, dtype: DType) -> Tensor:
    if converts_to_tensor(value):
        return as_tensor(value, dtype, op=op, argument=argument)
    return Tensor(operand_value(value, dtype, op, argument))


def _is(value: object, number: int) -> bool:
    return isinstance(value, int | float) and value == number


_UNIFORM_DTYPES = FLOAT | WHOLE


def sample_uniform(
    op: str,
    source: Source,
    shape: Operand,
    minval: Operand | None,
    maxval: Operand | None,
    dtype: DTypeLike,
) -> Tensor:
    shape, whole_range = as_index(shape, op, "shape"), minval is None and maxval is None
    dtype = checked_dtype(op, dtype, FULL_RANGE if whole_range else _UNIFORM_DTYPES)
    if dtype.is_floating and maxval is None:
        maxval = 1
    if whole_range or (dtype.is_floating and _is(minval, 0) and _is(maxval, 1)):
        return source(dtype, lambda key: random_bits.UNIFORM(key, shape=shape, dtype=dtype))
    if minval is None or maxval is None:
        missing = "minval" if minval is None else "maxval"
        raise ArgumentError(f"{op}: `{missing}` is None, but {dtype.name} needs one.")
    low, high = _parameter(op, "minval", minval, dtype), _parameter(op, "maxval", maxval, dtype)
    if dtype.is_integer:
        return source(dtype, lambda key: random_bits.INTEGERS(key, low, high, shape=shape))
    unit = source(dtype, lambda key: random_bits.UNIFORM(key, shape=shape, dtype=dtype))
    return unit * (high - low) + low


def sample_normal(
    op: str, source: Source, shape: Operand, mean: Operand, stddev: Operand, dtype: DTypeLike
) -> Tensor:
    """Normal numbers, truncated if that is in the name of `op`."""
    standard = random_bits.TRUNCATED_NORMAL if "truncated" in op else random_bits.NORMAL
    shape, dtype = as_index(shape, op, "shape"), checked_dtype(op, dtype, FLOAT)
    scale = None if _is(stddev, 1) else _parameter(op, "stddev", stddev, dtype)
    shift = None if _is(mean, 0) else _parameter(op, "mean", mean, dtype)
    result = source(dtype, lambda key: standard(key, shape=shape, dtype=dtype))
    result = result if scale is None else result * scale
    return result if shift is None else result + shift


def _sample_classes(
    op: str, source: Source, logits: Operand, count: Operand, dtype: DTypeLike
) -> Tensor:
    logits, count = as_tensor(logits, op=op, argument="logits"), as_index(count, op, "num_samples")
    dtype = checked_dtype(op, int64 if dtype is None else dtype, WHOLE)
    drawn: list[Tensor] = []

    def sample(key: Tensor) -> Tensor:
        """Stands for what TensorFlow reserves: each row's samples, doubled and rounded up to 8."""
        drawn.append(random_bits.CATEGORICAL(key, logits, num_samples=count, dtype=dtype))
        rows, samples = (size_along(drawn[0], axis) for axis in (0, 1))
        return zeros([rows, (samples + 3) // 4 * 8], bool_)

    source(dtype, sample)
    return drawn[0]


def stateful(op: str, seed: int | None) -> tuple[str, Source]:
    return op, functools.partial(draw_from_stream, op, seed)


@dispatchable
def uniform(
    shape: Operand,
    minval: Operand | None = 0,
    maxval: Operand | None = None,
    dtype: DTypeLike = float32,
    seed: int | None = None,
    name: str | None = None,
) -> Tensor:
    """Numbers from `minval` up to, and not including, `maxval`, which for floats defaults to 1.

    >>> tf.random.uniform([3], 7, 8, tf.int32).numpy().tolist()
    [7, 7, 7]
    """
    minval = 0 if minval is None and maxval is None else minval
    return sample_uniform(*stateful("random.uniform", seed), shape, minval, maxval, dtype)


@dispatchable
def normal(
    shape: Operand,
    mean: Operand = 0.0,
    stddev: Operand = 1.0,
    dtype: DTypeLike = float32,
    seed: int | None = None,
    name: str | None = None,
) -> Tensor:
    """Normally distributed numbers.

    >>> tf.random.normal([2, 3], stddev=0.1).shape
    TensorShape([2, 3])
    """
    return sample_normal(*stateful("random.normal", seed), shape, mean, stddev, dtype)


@dispatchable
def truncated_normal(
    shape: Operand,
    mean: Operand = 0.0,
    stddev: Operand = 1.0,
    dtype: DTypeLike = float32,
    seed: int | None = None,
    name: str | None = None,
) -> Tensor:
    """Normally distributed numbers, but none more than two standard deviations from the mean.

    >>> bool(abs(tf.random.truncated_normal([100]).numpy()).max() <= 2)
    True
    """
    return sample_normal(*stateful("random.truncated_normal", seed), shape, mean, stddev, dtype)


@dispatchable
def categorical(
    logits: Operand,
    num_samples: Operand,
    dtype: DTypeLike = None,
    seed: int | None = None,
    name: str | None = None,
) -> Tensor:
    """For each row of logits, `num_samples` classes. One whose logit is not finite is left out.

    >>> tf.random.categorical([[-np.inf, 0.0]], 3).numpy().tolist()
    [[1, 1, 1]]
    """
    return _sample_classes(*stateful("random.categorical", seed), logits, num_samples, dtype)


@dispatchable
def shuffle(value: Operand, seed: int | None = None, name: str | None = None) -> Tensor:
    """The rows in a random order. Unlike TensorFlow's, it has a gradient.

    >>> sorted(tf.random.shuffle([3, 1, 2]).numpy().tolist())
    [1, 2, 3]
    """
    source = functools.partial(draw_from_stream, "random.shuffle", seed, blocks=None)
    return _shuffled("random.shuffle", source, value)


def _shuffled(op: str, source: Source, value: Operand) -> Tensor:
    rows = as_tensor(value, op=op)
    count = 0 if rows.shape.rank == 0 else size_along(rows, 0)
    order = source(rows.dtype, functools.partial(random_bits.PERMUTATION, shape=count))
    return identity(rows) if rows.shape.rank == 0 else take(rows, order, 0)


def _seed_rule(seed: Value) -> Shape:
    if not rules.compatible(seed.shape, (2,)):
        raise ShapeError(f"`seed` has shape {show(seed.shape)}, but must hold two integers.")
    return (2,)


_SEED = Op("random", {"seed": WHOLE}, _seed_rule)


def stateless(op: str, seed: Operand, alg: object = None) -> tuple[str, Source]:
    check_algorithm(op, alg)
    key = _SEED(seed)
    return op, lambda _, sample: sample(key)


@dispatchable
def stateless_uniform(
    shape: Operand,
    seed: Operand,
    minval: Operand | None = 0,
    maxval: Operand | None = None,
    dtype: DTypeLike = float32,
    name: str | None = None,
    alg: object = "auto_select",
) -> Tensor:
    """Uniform numbers that two integers decide. With both bounds None, any integer of `dtype`.

    >>> draw = lambda: tf.random.stateless_uniform([], seed=[1, 2])
    >>> bool(draw() == draw())
    True
    """
    op, source = stateless("random.stateless_uniform", seed, alg)
    return sample_uniform(op, source, shape, minval, maxval, dtype)


@dispatchable
def stateless_normal(
    shape: Operand,
    seed: Operand,
    mean: Operand = 0.0,
    stddev: Operand = 1.0,
    dtype: DTypeLike = float32,
    name: str | None = None,
    alg: object = "auto_select",
) -> Tensor:
    """Normally distributed numbers that two integers decide.

    >>> tf.random.stateless_normal([2, 3], seed=[1, 2]).shape
    TensorShape([2, 3])
    """
    op, source = stateless("random.stateless_normal", seed, alg)
    return sample_normal(op, source, shape, mean, stddev, dtype)


@dispatchable
def stateless_truncated_normal(
    shape: Operand,
    seed: Operand,
    mean: Operand = 0.0,
    stddev: Operand = 1.0,
    dtype: DTypeLike = float32,
    name: str | None = None,
    alg: object = "auto_select",
) -> Tensor:
    """truncated_normal numbers that two integers decide.

    >>> tf.random.stateless_truncated_normal([2, 3], seed=[1, 2]).shape
    TensorShape([2, 3])
    """
    op, source = stateless("random.stateless_truncated_normal", seed, alg)
    return sample_normal(op, source, shape, mean, stddev, dtype)


@dispatchable
def stateless_categorical(
    logits: Operand,
    num_samples: Operand,
    seed: Operand,
    dtype: DTypeLike = int64,
    name: str | None = None,
) -> Tensor:
    """categorical classes that two integers decide.

    >>> tf.random.stateless_categorical([[-np.inf, 0.0]], 2, [1, 2]).numpy().tolist()
    [[1, 1]]
    """
    op, source = stateless("random.stateless_categorical", seed)
    return _sample_classes(op, source, logits, num_samples, dtype)


@dispatchable
def stateless_shuffle(
    value: Operand, seed: Operand, alg: object = "auto_select", name: str | None = None
) -> Tensor:
    """The rows in an order that two integers decide.

    >>> sorted(tf.random.experimental.stateless_shuffle([3, 1, 2], [1, 2]).numpy().tolist())
    [1, 2, 3]
    """
    return _shuffled(*stateless("random.stateless_shuffle", seed, alg), value)


@dispatchable
def split(seed: Operand, num: Operand = 2, alg: object = "auto_select") -> Tensor:
    """`num` new seeds, as rows, for draws that are to be independent.

    >>> tf.random.split([1, 2], 3).shape
    TensorShape([3, 2])
    """
    seed = as_tensor(seed, op="random.split", argument="seed")
    return stateless_uniform([num, 2], seed, None, None, seed.dtype, alg=alg)


@dispatchable
def fold_in(seed: Operand, data: Operand, alg: object = "auto_select") -> Tensor:
    """A new seed for each integer `data`, such as a step or a replica.

    >>> int(tf.random.fold_in([1, 2], 7)[1])
    7
    """
    data = as_tensor(data, op="random.fold_in", argument="data")
    checked_dtype("random.fold_in", data.dtype, FULL_RANGE)
    first = stateless_uniform([], seed, None, None, data.dtype, alg=alg)
    return stack([first, ensure_shape(data, [])])
