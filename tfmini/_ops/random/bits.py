"""The pure functions from a key to random numbers, the same on either engine.

The generator is SplitMix64 (Steele, Lea and Flood, 2014): element `i` of a draw is a hash of
`key + i * _GAMMA`. Its eight integer operations fuse into whatever reads them, compile quickly, and
are cheap on NumPy too, where Philox or Threefry would take a hundred.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from typing import Any

import jax
import ml_dtypes
import numpy as np

from tfmini._core import rules
from tfmini._core.dtypes import FLOAT, INDEX, DType, DTypeSet, int32, int64
from tfmini._core.errors import ShapeError
from tfmini._core.op import Array, Check, Fault, Namespace, Op
from tfmini._core.sizes import Shape, show
from tfmini._core.values import Value

_GAMMA = np.uint64(0x9E3779B97F4A7C15)
_FIRST, _SECOND = np.uint64(0xBF58476D1CE4E5B9), np.uint64(0x94D049BB133111EB)
WHOLE = DTypeSet(int32, int64)


def _mix(z: Array) -> Array:
    z = z ^ (z >> np.uint64(30))
    z *= _FIRST
    z ^= z >> np.uint64(27)
    z *= _SECOND
    z ^= z >> np.uint64(31)
    return z


def digest(words: Iterable[Array]) -> Array:
    """One uint64 from several."""
    key = _GAMMA
    for word in words:
        key = _mix(key + word) + _GAMMA
    return key


def bits(xp: Namespace, key: Array, shape: tuple[int, ...]) -> Array:
    """Random uint64s, decided by a vector of integers."""
    counters = xp.arange(math.prod(shape), dtype=np.uint64)
    counters *= _GAMMA
    counters += digest(key.astype(np.int64).astype(np.uint64))
    return _mix(counters).reshape(shape)


def _fraction(words: Array, digits: int) -> Array:
    """Multiples of 2**-digits in [0, 1). Narrow signed integers become floats much sooner."""
    whole, real = (np.int32, np.float32) if digits <= 24 else (np.int64, np.float64)
    return (words >> np.uint64(64 - digits)).astype(whole).astype(real) * real(2.0**-digits)


def _uniform(xp: Namespace, words: Array, dtype: DType) -> Array:
    if dtype.is_integer:
        return words.astype(dtype.numpy)
    return _fraction(words, ml_dtypes.finfo(dtype.numpy).nmant + 1)


def _normal(xp: Namespace, words: Array, dtype: DType, mass: float = 1.0) -> Array:
    """The quantiles of uniform numbers within the central `mass` of the distribution."""
    digits = 52 if dtype.size == 8 else 24
    centred = (_fraction(words, digits) * 2 - (1 - 2.0**-digits)) * mass  # never -1 or 1
    if xp is not np:
        return jax.lax.erf_inv(centred) * math.sqrt(2)
    from scipy.special import ndtri

    return ndtri(0.5 + 0.5 * centred.astype(np.float64))


def _truncated_normal(xp: Namespace, words: Array, dtype: DType) -> Array:
    return xp.clip(_normal(xp, words, dtype, math.erf(math.sqrt(2))), -2, 2)


def _distribution(name: str, transform: Callable[..., Array]) -> Op:
    def rule(key: Value, *, shape: Shape, dtype: DType) -> Value:
        return Value(dtype, rules.as_sizes(shape, "shape"))

    def kernel(xp: Namespace, key: Array, *, shape: tuple[int, ...], dtype: DType) -> Array:
        return transform(xp, bits(xp, key, shape), dtype)

    return Op(name, {"seed": INDEX}, rule, kernel, indices=("shape",), costly=True)


UNIFORM = _distribution("random.uniform", _uniform)  # in [0, 1), or over all integers of a dtype
NORMAL = _distribution("random.normal", _normal)
TRUNCATED_NORMAL = _distribution("random.truncated_normal", _truncated_normal)


def _integers_rule(key: Value, low: Value, high: Value, *, shape: Shape) -> Value:
    rules.with_rank(low.shape, 0, "minval")
    rules.with_rank(high.shape, 0, "maxval")
    return Value(low.dtype, rules.as_sizes(shape, "shape"))


def _integers_kernel(
    xp: Namespace, key: Array, low: Array, high: Array, *, shape: tuple[int, ...]
) -> Array:
    first, last = (bound.astype(np.int64).astype(np.uint64) for bound in (low, high))
    return (first + bits(xp, key, shape) % xp.maximum(last - first, np.uint64(1))).astype(low.dtype)


def _find_empty_range(xp: Namespace, key: Value, low: Array, high: Array, *, shape: Shape) -> Fault:
    return Fault(
        (low >= high) & (0 not in shape),
        lambda _, low, high: (
            f"there is no integer from `minval` {low} up to, and not including, `maxval` {high}."
        ),
        (low, high),
    )


INTEGERS = Op(
    "random.uniform",
    {"seed": INDEX, "minval": WHOLE, "maxval": WHOLE},
    _integers_rule,
    _integers_kernel,
    indices=("shape",),
    check=Check((1, 2), _find_empty_range),
    costly=True,
    id="random.integers",
)


def _permutation_kernel(xp: Namespace, key: Array, *, shape: tuple[int]) -> Array:
    # Positions ride in the low bits, since both engines sort one array far sooner than two.
    low = np.uint64(2 ** shape[0].bit_length() - 1)
    return xp.sort((bits(xp, key, shape) & ~low) | xp.arange(shape[0], dtype=np.uint64)) & low


PERMUTATION = Op(
    "random.shuffle",
    {"seed": INDEX},
    lambda key, *, shape: Value(int64, shape or rules.unknown_sizes(1)),
    _permutation_kernel,
    indices=("shape",),
    costly=True,
)


def _categorical_rule(key: Value, logits: Value, *, num_samples: Shape, dtype: DType) -> Value:
    rows, classes = rules.with_rank(logits.shape, 2, "logits")
    if classes == 0:
        raise ShapeError(f"`logits` has shape {show(logits.shape)}, so there is no class to draw.")
    (count,) = rules.as_sizes((rules.only(num_samples, "num_samples"),), "num_samples")
    return Value(dtype, (rows, count))


def _categorical_kernel(
    xp: Namespace, key: Array, logits: Array, *, num_samples: tuple[int], dtype: DType
) -> Array:
    # In float64, so that the engines' roundings do not choose different classes.
    logits = xp.where(xp.isfinite(logits), logits.astype(np.float64), -np.inf)
    top = logits.max(1, keepdims=True, initial=np.finfo(np.float64).min)
    bounds = xp.cumsum(xp.exp(logits - top), 1)
    draws = _fraction(bits(xp, key, (len(logits), *num_samples)), 53) * bounds[:, -1:]
    if min(num_samples[0], logits.shape[1]) <= 8:
        return (bounds[:, None] <= draws[..., None]).sum(2)
    if xp is np:
        return np.array([row.searchsorted(its, "right") for row, its in zip(bounds, draws)])
    return jax.vmap(lambda row, its: xp.searchsorted(row, its, "right"))(bounds, draws)


CATEGORICAL = Op(
    "random.categorical",
    {"seed": INDEX, "logits": FLOAT},
    _categorical_rule,
    _categorical_kernel,
    indices=("num_samples",),
    costly=True,
)


def _fold_kernel(xp: Namespace, key: Array, word: Array) -> Any:
    return xp.concatenate([key.astype(np.int64), word.astype(np.int64)[None]])


# A key that gives other numbers for each `word`.
FOLD = Op(
    "random.fold",
    {"seed": INDEX, "word": INDEX},
    lambda key, word: Value(int64, (key.shape[0] + 1,)),
    _fold_kernel,
)
