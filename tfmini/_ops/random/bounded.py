"""Stateless draws within bounds: a place in a permutation, and a normal number in an interval."""

from __future__ import annotations

import math

import numpy as np

from tfmini._core.convert import as_tensor, as_tensors
from tfmini._core.dispatch import dispatchable
from tfmini._core.dtypes import FLOAT, INDEX, float64, int64
from tfmini._core.errors import UnimplementedError
from tfmini._core.op import Array, Check, Fault, Namespace
from tfmini._core.tensor import Operand, Tensor
from tfmini._ops.arguments import checked_dtype
from tfmini._ops.array.broadcast import elementwise
from tfmini._ops.array.cast import cast
from tfmini._ops.array.join import unstack
from tfmini._ops.array.select import select
from tfmini._ops.array.shapes import stop_gradient
from tfmini._ops.array.tile import broadcast_to
from tfmini._ops.debugging.assertions import assert_less, assert_positive
from tfmini._ops.math.clip import clip_by_value
from tfmini._ops.math.elementwise import exp, log, maximum, sqrt
from tfmini._ops.math.special import erfc
from tfmini._ops.math.statistics import ndtri
from tfmini._ops.random.distributions import FULL_RANGE, stateless_uniform


def _permuted(places: Array, last: int, *seed: int) -> Array:
    """Four rounds of the Simon cipher, again and again until the result is at most `last`."""
    width = max((last.bit_length() + 1) // 2, 8)
    mask = (1 << width) - 1

    def turned(word: Array, by: int) -> Array:
        return (word << by | word >> (width - by)) & mask

    keys = [word & mask for word in seed]
    keys.append(0xFFFFFFFD ^ keys[0] ^ turned(keys[2], width - 3) ^ turned(keys[2], width - 4))

    def cipher(block: Array) -> Array:
        left, right = block >> width, block & mask
        for key in keys:
            mixed = turned(right, 1) & turned(right, 8) ^ turned(right, 2)
            left, right = right, left ^ mixed ^ (key & mask)
        return left << width | right

    if last < 1 << 12:  # a walk would be long, so all are taken at once, in doubling strides
        table = cipher(np.arange(1 << 16))
        while (table[: last + 1] > last).any():
            table = np.where(table > last, table[table], table)
        return table[places]
    found = cipher(places)
    while (beyond := found > last).any():
        found[beyond] = cipher(found[beyond])
    return found


def _shuffle_kernel(xp: Namespace, *arrays: Array) -> Array:
    index, *rest = (x.astype(np.uint64) for x in np.broadcast_arrays(*arrays))
    if all(x.size == 1 for x in arrays[1:]):
        places = np.minimum(index, rest[0]).ravel()
        return _permuted(places, *[int(x.flat[0]) for x in rest]).reshape(index.shape)
    each = zip(*[x.ravel() for x in (index, *rest)])
    return np.array([_shuffle_kernel(xp, *row) for row in each], np.uint64).reshape(index.shape)


def _find_outside(xp: Namespace, index: Array, last: Array, *_: object) -> Fault:
    return Fault(
        (index < 0) | (index > last),
        lambda at, found, most: f"`index`{at or ''} is {found}, but must be from 0 to {most}.",
        (index, last),
    )


INDEX_SHUFFLE = elementwise(
    "index_shuffle",
    {"index": FULL_RANGE, "max_index": FULL_RANGE, "*seed": INDEX},
    _shuffle_kernel,
    check=Check((0, 1), _find_outside),
    runs_on="host",
)


@dispatchable
def index_shuffle(index: Operand, seed: Operand, max_index: Operand) -> Tensor:
    """Where `index` goes in a permutation of 0 to `max_index` that two integers decide.

    >>> sorted(tf.random.experimental.index_shuffle([0, 1, 2], [1, 2], 2).numpy().tolist())
    [0, 1, 2]
    """
    words = unstack(cast(as_tensor(seed, op="index_shuffle", argument="seed"), int64), 2, -1)
    return INDEX_SHUFFLE(index, max_index, np.int64(498247692), *words)


@dispatchable
def random_index_shuffle(
    index: Operand, seed: Operand, max_index: Operand, rounds: int = 4, name: str | None = None
) -> Tensor:
    """tf.random.experimental.index_shuffle, with a seed of three integers.

    >>> sorted(tf.random_index_shuffle([0, 1, 2], [1, 2, 3], 2).numpy().tolist())
    [0, 1, 2]
    """
    if rounds != 4:
        raise UnimplementedError(f"random_index_shuffle: `rounds` is {rounds}. Leave it at 4.")
    words = unstack(cast(as_tensor(seed, op="random_index_shuffle", argument="seed"), int64), 3, -1)
    return INDEX_SHUFFLE(index, max_index, *words)


@dispatchable
def stateless_parameterized_truncated_normal(
    shape: Operand,
    seed: Operand,
    means: Operand = 0.0,
    stddevs: Operand = 1.0,
    minvals: Operand = -2.0,
    maxvals: Operand = 2.0,
    name: str | None = None,
) -> Tensor:
    """Normal numbers between bounds. They have TensorFlow's distribution, but not its digits.

    >>> x = tf.random.stateless_parameterized_truncated_normal([9], [1, 2], 0.0, 1.0, 5.0, 6.0)
    >>> bool(tf.reduce_all((x >= 5) & (x <= 6)))
    True
    """
    op = "stateless_parameterized_truncated_normal"
    given = as_tensors(op, means=means, stddevs=stddevs, minvals=minvals, maxvals=maxvals)
    dtype = checked_dtype(op, given[0].dtype, FLOAT)
    mean, scale, low, high = (broadcast_to(cast(x, float64), shape) for x in given)
    assert_positive(scale, f"{op}: `stddevs` must be positive.")
    assert_less(low, high, f"{op}: `minvals` must be less than `maxvals`.")
    a, b = ((clip_by_value(x, -1e100, 1e100) - mean) / scale for x in (low, high))
    # The quantile of a uniform number, in the lower tail, where small chances keep their digits.
    mirrored = a + b > 0
    a, b = select(mirrored, -b, a), select(mirrored, -a, b)
    unit = maximum(stateless_uniform(shape, seed, dtype=float64), 2.0**-53)
    far = b < -35  # chances underflow there, and the tail is as good as Rayleigh's
    first, last = (erfc(select(far, y, x) * -math.sqrt(0.5)) / 2 for x, y in ((a, -1), (b, 0)))
    a, b = select(far, a, -2), select(far, b, -1)
    tail = -sqrt(b * b - 2 * log(unit + (1 - unit) * exp((b * b - a * a) / 2)))
    z = select(far, tail, ndtri(first + unit * (last - first)))
    drawn = mean + scale * select(mirrored, -z, z)
    return cast(drawn + stop_gradient(clip_by_value(drawn, low, high) - drawn), dtype)
