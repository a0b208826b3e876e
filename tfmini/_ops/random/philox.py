"""Philox 4x32-10 (Salmon, Moraes, Dror and Shaw, 2011), with TensorFlow's layout of its stream.

A key holds three integers: the low and the high half of a 128-bit counter, then the cipher's key.
Block `i` of its stream is the four 32-bit words that the cipher makes of `counter + i`. A seed
holds two integers, and stands for the key that one block of a fixed stream makes of them.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from typing import TypeAlias

import jax
import numpy as np

from tfmini._core.devices import on_cpu
from tfmini._core.op import Array, Namespace
from tfmini._core.sizes import is_above

Words: TypeAlias = tuple[Array, ...]
_MULTIPLIERS, _KEY_STEPS = (0xD2511F53, 0xCD9E8D57), (0x9E3779B9, 0xBB67AE85)
_SEED_KEY = (0x3EC8F720, 0x02461E29)
_ROUNDS, _MASK = 10, 2**32 - 1
_FEW, _CACHED = 8, 2**13  # blocks that Python computes sooner than NumPy, and that fit the cache


def _round_on_host(c0: Array, c1: Array, c2: Array, c3: Array, k0: int, k1: int) -> Words:
    """For Python's integers, or words in arrays of uint64."""
    p, q = c0 * _MULTIPLIERS[0], c2 * _MULTIPLIERS[1]
    k = (k0 + _KEY_STEPS[0]) & _MASK, (k1 + _KEY_STEPS[1]) & _MASK
    return (q >> 32) ^ c1 ^ k0, q & _MASK, (p >> 32) ^ c3 ^ k1, p & _MASK, *k


def _round_on_xla(c0: Array, c1: Array, c2: Array, c3: Array, k0: Array, k1: Array) -> Words:
    def high(c: Array, m: np.uint32) -> Array:
        return (c.astype(np.uint64) * np.uint64(m) >> np.uint64(32)).astype(np.uint32)

    (m0, m1), (s0, s1) = map(np.uint32, _MULTIPLIERS), map(np.uint32, _KEY_STEPS)
    return high(c2, m1) ^ c1 ^ k0, c2 * m1, high(c0, m0) ^ c3 ^ k1, c0 * m0, k0 + s0, k1 + s1


def _cipher(one_round: Callable[..., Words], *state: Array) -> Words:
    for _ in range(_ROUNDS):
        state = one_round(*state)
    return state[:4]


def _halves(xp: Namespace, integers: Array) -> list[Array]:
    if xp is np:
        return [word >> shift & _MASK for word in integers.tolist() for shift in (0, 32)]
    wide = integers.astype(np.int64)
    return [(word >> shift).astype(np.uint32) for word in wide for shift in (0, 32)]


def unpacked(xp: Namespace, key: Array) -> Words:
    """The six words of a key, or of the key that a seed stands for."""
    given = _halves(xp, key)
    if len(given) == 6:
        return tuple(given)
    if xp is np:
        mix = _cipher(_round_on_host, *given, *_SEED_KEY)
        return 0, 0, *mix[2:], *mix[:2]
    # As a loop it compiles sooner, and is not fused into the work on each element.
    start = (*given, *map(np.uint32, _SEED_KEY))
    mix = jax.lax.fori_loop(0, _ROUNDS, lambda _, s: _round_on_xla(*s), start, unroll=not on_cpu())
    return np.uint32(0), np.uint32(0), *mix[2:4], *mix[:2]


def first_blocks(first: Array, second: Array) -> Words:
    """The first block for each of many seeds, whose integers are words in arrays of uint64."""
    mix = _cipher(_round_on_host, first, 0, second, 0, *_SEED_KEY)
    return _cipher(_round_on_host, 0, 0, *mix[2:], *mix[:2])


def numbered(xp: Namespace, count: int, step: int = 1) -> Array:
    """`count` multiples of `step`, as offsets into a stream."""
    dtype = np.uint64 if xp is np or is_above(count * step, _MASK) else np.uint32
    return xp.arange(count, dtype=dtype) * dtype(step)


def blocks(xp: Namespace, key: Words, offsets: Array) -> Words:
    """Each of the four words of the blocks at a vector of offsets."""
    if xp is np:
        return tuple(_blocks_on_host(key, offsets).T)
    low = key[0] + offsets.astype(np.uint32)
    beyond = (offsets >> 32).astype(np.uint32) if offsets.dtype == np.uint64 else np.uint32(0)
    counter = [low, key[1] + beyond + (low < key[0])]
    for place in (2, 3):
        counter.append(key[place] + (counter[-1] < key[place - 1]))
    return _cipher(_round_on_xla, *counter, *key[4:])


def _block_at(key: Words, offset: Array) -> Words:
    counter = []
    for word in key[:4]:
        counter.append((offset + word) & _MASK)
        offset = (offset + word) >> 32
    return _cipher(_round_on_host, *counter, *key[4:])


def _blocks_on_host(key: Words, offsets: Array) -> Array:
    if len(offsets) <= _FEW:
        few = [_block_at(key, each) for each in offsets.tolist()]
        return np.array(few, np.uint32).reshape(-1, 4)
    found = np.empty((len(offsets), 4), np.uint32)
    for start in range(0, len(offsets), _CACHED):
        part = slice(start, start + _CACHED)
        for lane, words in enumerate(_block_at(key, offsets[part])):
            found[part, lane] = words
    return found


def words(xp: Namespace, key: Array, count: int, width: int, repeats: int = 1) -> Words:
    """The stream, cut into items of 1, 2 or 4 words: `width` vectors that are `count` long.

    Under XLA each item comes `repeats` times in a row. Every element computes its whole block,
    since XLA runs that as one vectorised loop, many times sooner than it interleaves four.
    """
    if key.ndim > 1:  # a pipeline's, for a block of elements, among which `count` is shared
        wide, each = key.astype(np.uint64).T[..., None], count // len(key)
        halves = tuple([word >> shift & _MASK for word in wide for shift in (0, 32)])
        made = np.stack(_block_at(halves, numbered(np, -(-each * width // 4))), -1)
        items = made.astype(np.uint32).reshape(len(key), -1, width)[:, :each]
        return tuple(items.reshape(-1, width).T)
    if xp is np:
        found = _blocks_on_host(unpacked(np, key), numbered(np, -(-count * width // 4)))
        return tuple(found.reshape(-1, width)[:count].T)
    items = numbered(xp, count) >> (repeats // 2)
    found = blocks(xp, unpacked(xp, key), items >> (2 - width // 2))
    if width < 4:
        second = (items & (2 // width)) != 0
        found = tuple(xp.where(second, b, a) for a, b in zip(found[:2], found[2:]))
    return (xp.where((items & 1) != 0, found[1], found[0]),) if width == 1 else found


def each_word(key: Array) -> Iterator[int]:
    """The stream without end, for a kernel on the host that cannot tell how much it will need."""

    def runs() -> Iterator[list[int]]:
        words, start, count = unpacked(np, key), 0, 2
        while True:
            yield _blocks_on_host(words, start + numbered(np, count)).ravel().tolist()
            start, count = start + count, min(4 * count, _CACHED)

    return itertools.chain.from_iterable(runs())
