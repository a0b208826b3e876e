"""tf.random's functions. Each distribution is written once, for any source of keys."""

from __future__ import annotations

import enum
import functools
from collections.abc import Callable
from typing import Any, TypeAlias

from tfmini._core import dtypes, rules
from tfmini._core.convert import as_tensor, operand_value
from tfmini._core.dispatch import dispatchable
from tfmini._core.dtypes import FLOAT, DType, DTypeSet, as_dtype, float32, int64
from tfmini._core.errors import ArgumentError, ShapeError, UnimplementedError, brief
from tfmini._core.indices import as_index
from tfmini._core.op import Op
from tfmini._core.sizes import Shape, show
from tfmini._core.tensor import Operand, Tensor, converts_to_tensor
from tfmini._core.values import Value
from tfmini._ops.array.gather import take
from tfmini._ops.array.shapes import identity, size_along
from tfmini._ops.random import bits as random_bits
from tfmini._ops.random.bits import WHOLE
from tfmini._ops.random.state import draw_from_stream

# `source(sample)` is `sample(key)`, for a key of its choosing.
Source: TypeAlias = Callable[[Callable[[Tensor], Tensor]], Tensor]
FULL_RANGE = WHOLE | DTypeSet(dtypes.uint32, dtypes.uint64)


class Algorithm(enum.Enum):
    """TensorFlow's generators. tfmini has one, which stands in for TensorFlow's default, Philox."""

    PHILOX, THREEFRY, AUTO_SELECT = 1, 2, 3


def check_algorithm(op: str, alg: Any) -> None:
    """Accept the ways to spell TensorFlow's default."""
    spelling = alg.lower().replace("-", "_") if isinstance(alg, str) else getattr(alg, "value", alg)
    if spelling in ("threefry", 2):
        raise UnimplementedError(f"{op}: tfmini has no Threefry generator. Leave `alg` out.")
    if spelling not in (None, "philox", 1, "auto_select", "autoselect", 3):
        raise ArgumentError(f"{op}: `alg` is {brief(alg)}, but must be 'philox' or 'auto_select'.")


def checked_dtype(op: str, dtype: Any, family: DTypeSet) -> DType:
    dtype = as_dtype(dtype)
    if dtype not in family:
        raise ArgumentError(f"{op}: `dtype` is {dtype.name}, but must be one of {family}.")
    return dtype


def _parameter(op: str, argument: str, value: Operand, dtype: DType) -> Tensor:
    if converts_to_tensor(value):
        return as_tensor(value, dtype, op=op, argument=argument)
    return Tensor(operand_value(value, dtype, op, argument))


def _is(value: Any, number: int) -> bool:
    return isinstance(value, int | float) and value == number


_UNIFORM_DTYPES = FLOAT | WHOLE


def sample_uniform(
    op: str, source: Source, shape: Any, minval: Operand, maxval: Operand, dtype: Any
) -> Tensor:
    shape, whole_range = as_index(shape, op, "shape"), minval is None and maxval is None
    dtype = checked_dtype(op, dtype, FULL_RANGE if whole_range else _UNIFORM_DTYPES)
    if dtype.is_floating and maxval is None:
        maxval = 1
    if whole_range or (dtype.is_floating and _is(minval, 0) and _is(maxval, 1)):
        return source(lambda key: random_bits.UNIFORM(key, shape=shape, dtype=dtype))
    if maxval is None:
        raise ArgumentError(f"{op}: `maxval` is None, but {dtype.name} needs one.")
    low, high = _parameter(op, "minval", minval, dtype), _parameter(op, "maxval", maxval, dtype)
    if dtype.is_integer:
        return source(lambda key: random_bits.INTEGERS(key, low, high, shape=shape))
    return source(
        lambda key: random_bits.UNIFORM(key, shape=shape, dtype=dtype) * (high - low) + low
    )


def sample_normal(
    op: str, source: Source, shape: Any, mean: Operand, stddev: Operand, dtype: Any
) -> Tensor:
    """Normal numbers, truncated if that is in the name of `op`."""
    standard = random_bits.TRUNCATED_NORMAL if "truncated" in op else random_bits.NORMAL
    shape, dtype = as_index(shape, op, "shape"), checked_dtype(op, dtype, FLOAT)
    scale = None if _is(stddev, 1) else _parameter(op, "stddev", stddev, dtype)
    shift = None if _is(mean, 0) else _parameter(op, "mean", mean, dtype)

    def sample(key: Tensor) -> Tensor:
        result = standard(key, shape=shape, dtype=dtype)
        result = result if scale is None else result * scale
        return result if shift is None else result + shift

    return source(sample)


def _sample_classes(op: str, source: Source, logits: Operand, count: Any, dtype: Any) -> Tensor:
    logits, count = as_tensor(logits, op=op, argument="logits"), as_index(count, op, "num_samples")
    dtype = checked_dtype(op, int64 if dtype is None else dtype, WHOLE)
    return source(lambda key: random_bits.CATEGORICAL(key, logits, num_samples=count, dtype=dtype))


def _stateful(op: str, seed: Any) -> tuple[str, Source]:
    return op, functools.partial(draw_from_stream, op, seed)


@dispatchable
def uniform(
    shape: Any,
    minval: Operand = 0,
    maxval: Operand = None,
    dtype: Any = float32,
    seed: int | None = None,
    name: str | None = None,
) -> Tensor:
    """Numbers from `minval` up to, and not including, `maxval`, which for floats defaults to 1.

    >>> tf.random.uniform([3], 7, 8, tf.int32).numpy().tolist()
    [7, 7, 7]
    """
    minval = 0 if minval is None and maxval is None else minval
    return sample_uniform(*_stateful("random.uniform", seed), shape, minval, maxval, dtype)


@dispatchable
def normal(
    shape: Any,
    mean: Operand = 0.0,
    stddev: Operand = 1.0,
    dtype: Any = float32,
    seed: int | None = None,
    name: str | None = None,
) -> Tensor:
    """Normally distributed numbers.

    >>> tf.random.normal([2, 3], stddev=0.1).shape
    TensorShape([2, 3])
    """
    return sample_normal(*_stateful("random.normal", seed), shape, mean, stddev, dtype)


@dispatchable
def truncated_normal(
    shape: Any,
    mean: Operand = 0.0,
    stddev: Operand = 1.0,
    dtype: Any = float32,
    seed: int | None = None,
    name: str | None = None,
) -> Tensor:
    """Normally distributed numbers, but none more than two standard deviations from the mean.

    >>> bool(abs(tf.random.truncated_normal([100]).numpy()).max() <= 2)
    True
    """
    return sample_normal(*_stateful("random.truncated_normal", seed), shape, mean, stddev, dtype)


@dispatchable
def categorical(
    logits: Operand,
    num_samples: Any,
    dtype: Any = None,
    seed: int | None = None,
    name: str | None = None,
) -> Tensor:
    """For each row of logits, `num_samples` classes. One whose logit is not finite is left out.

    >>> tf.random.categorical([[-np.inf, 0.0]], 3).numpy().tolist()
    [[1, 1, 1]]
    """
    return _sample_classes(*_stateful("random.categorical", seed), logits, num_samples, dtype)


@dispatchable
def shuffle(value: Operand, seed: int | None = None, name: str | None = None) -> Tensor:
    """The rows in a random order. Unlike TensorFlow's, it has a gradient.

    >>> sorted(tf.random.shuffle([3, 1, 2]).numpy().tolist())
    [1, 2, 3]
    """
    value = as_tensor(value, op="random.shuffle")
    if value.shape.rank == 0:
        return identity(value)
    sample = functools.partial(random_bits.PERMUTATION, shape=size_along(value, 0))
    return take(value, draw_from_stream("random.shuffle", seed, sample), 0)


def _seed_rule(seed: Value) -> Shape:
    if not rules.compatible(seed.shape, (2,)):
        raise ShapeError(f"`seed` has shape {show(seed.shape)}, but must hold two integers.")
    return (2,)


_SEED = Op("random", {"seed": WHOLE}, _seed_rule)


def _stateless(op: str, seed: Operand, alg: Any = None) -> tuple[str, Source]:
    check_algorithm(op, alg)
    key = _SEED(seed)
    return op, lambda sample: sample(key)


@dispatchable
def stateless_uniform(
    shape: Any,
    seed: Operand,
    minval: Operand = 0,
    maxval: Operand = None,
    dtype: Any = float32,
    name: str | None = None,
    alg: Any = "auto_select",
) -> Tensor:
    """Uniform numbers that two integers decide. With both bounds None, any integer of `dtype`.

    >>> draw = lambda: tf.random.stateless_uniform([], seed=[1, 2])
    >>> bool(draw() == draw())
    True
    """
    op, source = _stateless("random.stateless_uniform", seed, alg)
    return sample_uniform(op, source, shape, minval, maxval, dtype)


@dispatchable
def stateless_normal(
    shape: Any,
    seed: Operand,
    mean: Operand = 0.0,
    stddev: Operand = 1.0,
    dtype: Any = float32,
    name: str | None = None,
    alg: Any = "auto_select",
) -> Tensor:
    """Normally distributed numbers that two integers decide.

    >>> tf.random.stateless_normal([2, 3], seed=[1, 2]).shape
    TensorShape([2, 3])
    """
    op, source = _stateless("random.stateless_normal", seed, alg)
    return sample_normal(op, source, shape, mean, stddev, dtype)


@dispatchable
def stateless_truncated_normal(
    shape: Any,
    seed: Operand,
    mean: Operand = 0.0,
    stddev: Operand = 1.0,
    dtype: Any = float32,
    name: str | None = None,
    alg: Any = "auto_select",
) -> Tensor:
    """truncated_normal numbers that two integers decide.

    >>> tf.random.stateless_truncated_normal([2, 3], seed=[1, 2]).shape
    TensorShape([2, 3])
    """
    op, source = _stateless("random.stateless_truncated_normal", seed, alg)
    return sample_normal(op, source, shape, mean, stddev, dtype)
