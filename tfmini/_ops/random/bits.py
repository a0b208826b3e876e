"""The pure functions from a key, or a seed, to random numbers: TensorFlow's on the CPU."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import ml_dtypes
import numpy as np

from tfmini._core import rows, rules
from tfmini._core.devices import on_cpu
from tfmini._core.dtypes import FLOAT, INDEX, SHAPE_OF, DType, DTypeSet, as_dtype, int32, int64
from tfmini._core.errors import ShapeError
from tfmini._core.op import Array, Check, Fault, Namespace, Op
from tfmini._core.sizes import KnownShape, Shape, show
from tfmini._core.values import Value
from tfmini._ops.arguments import count_in
from tfmini._ops.random import philox

WHOLE = DTypeSet(int32, int64)
RESERVED = 256  # blocks of the stream that a draw sets aside for each of its numbers
_LEAST_FRACTION = 1e-7  # whose logarithm a normal draw takes
_MANY_GROUPS = 2**13
_SINE = [(-1) ** k / math.factorial(2 * k + 1) for k in reversed(range(9))]


def _width(dtype: DType) -> int:
    """The words that one number takes."""
    return 2 if dtype.size == 8 else 1


def _joined(low: Array, high: Array) -> Array:
    return low.astype(np.uint64) | high.astype(np.uint64) << np.uint64(32)


def _integers(xp: Namespace, key: Array, shape: KnownShape, dtype: DType) -> Array:
    """Unsigned integers as wide as `dtype`."""
    words = philox.words(xp, key, math.prod(shape), _width(dtype))
    return (_joined(*words) if len(words) == 2 else words[0]).reshape(shape)


def _fraction(words: Sequence[Array], digits: int = 23) -> Array:
    """In [0, 1), from the low bits of one word, or in float64 from two."""
    if len(words) == 2:
        mantissa = _joined(words[1], words[0] & np.uint32(2**20 - 1))
        return mantissa.astype(np.int64).astype(np.float64) * 2.0**-52
    # Signed integers become floats much sooner.
    mantissa = (words[0] & np.uint32(2**digits - 1)).astype(np.int32)
    return mantissa.astype(np.float32) * np.float32(2.0**-digits)


def _uniform(xp: Namespace, key: Array, shape: KnownShape, dtype: DType) -> Array:
    if dtype.is_integer:
        return _integers(xp, key, shape, dtype).astype(dtype.numpy)
    words = philox.words(xp, key, math.prod(shape), _width(dtype))
    return _fraction(words, ml_dtypes.finfo(dtype.numpy).nmant).reshape(shape)


def _polar(xp: Namespace, words: Sequence[Array]) -> tuple[Array, Array]:
    """Box and Muller's radius and angle, rounded where TensorFlow rounds them."""
    u, v = _fraction(words[: len(words) // 2]), _fraction(words[len(words) // 2 :])
    real, wide = u.dtype, np.float64 if xp is np or on_cpu() else u.dtype
    u = xp.maximum(u, real.type(_LEAST_FRACTION))
    logs = np.log(u, dtype=wide).astype(real) if xp is np else xp.log(u)
    return xp.sqrt(-2 * logs), (v.astype(wide) * (2 * math.pi)).astype(real)


def _sine(xp: Namespace, angle: Array, cosine: Array) -> Array:
    """The sine, or where `cosine` holds the cosine, correctly rounded."""
    if xp is np:
        return (np.cos if cosine else np.sin)(angle, dtype=np.float64).astype(angle.dtype)
    if angle.dtype == np.float64 or not on_cpu():
        return xp.where(cosine, xp.cos(angle), xp.sin(angle))
    # XLA's own sine is not vectorised on the CPU.
    turned = angle.astype(np.float64) + xp.where(cosine, math.pi / 2, 0)
    halves = xp.floor(turned * (1 / math.pi) + 0.5)
    rest = turned - halves * math.pi
    sine = rest * functools.reduce(lambda total, term: total * (rest * rest) + term, _SINE)
    return xp.where(halves == 1, -sine, sine).astype(np.float32)


def _normal(xp: Namespace, key: Array, shape: KnownShape, dtype: DType) -> Array:
    count, width = math.prod(shape), 2 * _width(dtype)
    if xp is np:
        radius, angle = _polar(np, philox.words(np, key, (count + 1) // 2, width))
        pairs = np.stack([radius * _sine(np, angle, cosine) for cosine in (False, True)], 1)
        return pairs.ravel()[:count].reshape(shape)
    radius, angle = _polar(xp, philox.words(xp, key, count, width, repeats=2))
    return (radius * _sine(xp, angle, (philox.numbered(xp, count) & 1) != 0)).reshape(shape)


def _truncated_normal(xp: Namespace, key: Array, shape: KnownShape, dtype: DType) -> Array:
    """Each group of as many numbers as a block gives has a stretch of the stream to itself, and
    takes from there the first normal numbers that are within bounds.
    """
    count, width, words = math.prod(shape), 2 * _width(dtype), philox.unpacked(xp, key)
    size = 8 // width
    starts = philox.numbered(xp, -(-count // size), RESERVED * size // 4)
    slots = np.arange(size, dtype=np.int32)[:, None]

    def one_block(offsets: Array, kept: Array, filled: Array) -> tuple[Array, Array, Array]:
        block = philox.blocks(xp, words, offsets)
        for start in range(0, 4, width):
            radius, angle = _polar(xp, block[start : start + width])
            for cosine in (False, True):
                number = radius * _sine(xp, angle, cosine)
                kept, filled = xp.where(filled == slots, number, kept), filled + (abs(number) < 2)
        return offsets + 1, kept, filled

    def until_full(step: Callable[[Any], Any], state: Any) -> Any:
        return jax.lax.while_loop(lambda state: (state[2] < size).any(), step, state)

    def where_short(state: Any) -> Any:
        """A sixth of the groups need more than one block, so the others are spared it."""
        (short,) = xp.nonzero(state[2] < size, size=len(starts) // 5, fill_value=len(starts) - 1)
        full = until_full(lambda some: one_block(*some), tuple(x[..., short] for x in state))
        return tuple(x.at[..., short].set(part) for x, part in zip(state, full))

    real = np.float64 if dtype.size == 8 else np.float32
    state = starts, xp.zeros((size, len(starts)), real), xp.zeros(len(starts), np.int32)
    if xp is np:
        offsets, kept, filled = one_block(*state)
        while len(short := np.flatnonzero(filled < size)):
            offsets[short], kept[:, short], filled[short] = one_block(
                offsets[short], kept[:, short], filled[short]
            )
    elif len(starts) < _MANY_GROUPS:
        kept = until_full(lambda state: one_block(*state), state)[1]
    else:
        kept = until_full(where_short, one_block(*state))[1]
    return kept.T.ravel()[:count].reshape(shape)


def _for_each_key(key: Value, shape: Shape) -> Shape:
    """On NumPy, a uniform draw takes a stack of keys too."""
    is_stack = key.shape and key.shape[1:] == (3,) and shape is not None
    return (key.known_shape[0], *(shape or ())) if is_stack else shape


def _distribution(name: str, transform: Callable[..., Array]) -> Op:
    def rule(key: Value, *, shape: Shape, dtype: DType) -> Value:
        sizes = rules.as_sizes(shape, "shape")
        return Value(dtype, _for_each_key(key, sizes) if transform is _uniform else sizes)

    def kernel(xp: Namespace, key: Array, *, shape: KnownShape, dtype: DType) -> Array:
        return transform(xp, key, key.shape[:-1] + shape, dtype)

    return Op(name, {"seed": INDEX}, rule, kernel, indices=("shape",), rows=rows.flat, costly=True)


UNIFORM = _distribution("random.uniform", _uniform)  # in [0, 1), or over all integers of a dtype
NORMAL = _distribution("random.normal", _normal)
TRUNCATED_NORMAL = _distribution("random.truncated_normal", _truncated_normal)


def _integers_rule(key: Value, low: Value, high: Value, *, shape: Shape) -> Value:
    rules.with_rank(low.shape, 0, "minval")
    rules.with_rank(high.shape, 0, "maxval")
    return Value(low.dtype, _for_each_key(key, rules.as_sizes(shape, "shape")))


def _integers_kernel(
    xp: Namespace, key: Array, low: Array, high: Array, *, shape: KnownShape
) -> Array:
    drawn = _integers(xp, key, key.shape[:-1] + shape, as_dtype(low.dtype))
    first, last = low.astype(drawn.dtype), high.astype(drawn.dtype)
    return (first + drawn % xp.maximum(last - first, drawn.dtype.type(1))).astype(low.dtype)


def _find_empty_range(
    xp: Namespace, key: Value, low: Array, high: Array, *, shape: KnownShape
) -> Fault:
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
    rows=rows.flat,
)


def _permutation_kernel(xp: Namespace, key: Array, *, shape: tuple[int]) -> Array:
    """The outcome of Fisher and Yates's swaps, all at once.

    Step i swaps places i and j[i], and leaves at i for good what was at j[i]. That is j[i] itself,
    unless an earlier step aimed there too: then it is what that step found at its own place, which
    in turn came from the last step that aimed at that place, and so on.
    """
    (count,) = shape
    steps = xp.arange(count, dtype=np.int64)
    targets = steps + philox.words(xp, key, count, 1)[0] % (count - steps)
    # Steps ride in the low bits, since both engines sort one array far sooner than two.
    packed = xp.sort(targets << count.bit_length() | steps)
    targets, by_target = packed >> count.bit_length(), packed & (2 ** count.bit_length() - 1)
    if xp is np:
        origins = steps.copy()
        origins[targets] = by_target  # the last of equal targets wins
        while ((further := origins[origins]) != origins).any():
            origins = further
    else:
        last = xp.where(xp.append(targets[1:], count) != targets, targets, count)
        origins = steps.at[last].set(by_target, mode="drop")
        origins = jax.lax.while_loop(lambda o: (o[o] != o).any(), lambda o: o[o], origins)
    again = (xp.roll(targets, 1) == targets) & (steps > 0)
    found = xp.where(again, origins[xp.roll(by_target, 1)], targets)
    if xp is not np:
        return steps.at[by_target].set(found)
    steps[by_target] = found
    return steps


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
    return Value(dtype, (rows, count_in(num_samples, "num_samples")))


def _categorical_kernel(
    xp: Namespace, key: Array, logits: Array, *, num_samples: tuple[int], dtype: DType
) -> Array:
    # In float64 on the CPU, so that the engines' roundings do not choose different classes.
    real = np.float64 if xp is np or on_cpu() or logits.dtype == np.float64 else np.float32
    logits = xp.where(xp.isfinite(logits), logits.astype(real), -np.inf)
    top = logits.max(1, keepdims=True, initial=np.finfo(real).min)
    bounds = xp.cumsum(xp.exp(logits - top), 1)
    high, low = philox.words(xp, key, logits.shape[0] * num_samples[0], 2)
    leading = high << np.uint32(3) | low >> np.uint32(29)  # the first 23 of a float64's digits
    fractions = _fraction((high, low) if real is np.float64 else (leading,))
    draws = fractions.reshape(logits.shape[0], -1) * bounds[:, -1:]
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


def _fold_kernel(xp: Namespace, key: Array, word: Array) -> Array:
    other = xp.stack([word.astype(np.int64), key[2] * 0, key[2]])
    return xp.concatenate([key[:2], _integers(xp, other, (1,), int64).astype(np.int64)])


# A key that gives other numbers for each `word`.
FOLD = Op("random.fold", {"seed": INDEX, "word": INDEX}, rules.same_shape, _fold_kernel)


def _moved(xp: Namespace, key: Array, blocks: Array) -> Array:
    low, high, rest = key.astype(np.uint64)
    moved = low + blocks
    return xp.stack([moved, high + (moved < low), rest]).astype(np.int64)


def _skip_rule(key: Value, delta: Value) -> Shape:
    rules.with_rank(delta.shape, 0, "delta")
    return key.shape


def _skip_kernel(xp: Namespace, key: Array, delta: Array) -> Array:
    return _moved(xp, key, delta.astype(np.int64).astype(np.uint64) * np.uint64(RESERVED))


def _advance_kernel(xp: Namespace, key: Array, drawn: Array, *, blocks: int | None) -> Array:
    count = math.prod(drawn.shape)
    return _moved(xp, key, xp.uint64((count + 2) // 4 if blocks is None else count * blocks))


# The key after `delta` numbers; and after a draw that takes so many `blocks` for each number, or
# with None only what a shuffle uses.
SKIP = Op("Generator.skip", {"state": INDEX, "delta": INDEX}, _skip_rule, _skip_kernel)
ADVANCE = Op(
    "random.advance",
    {"state": INDEX, "drawn": SHAPE_OF},
    rules.same_shape,
    _advance_kernel,
    rows=rows.measured,
)
