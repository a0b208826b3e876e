"""FarmHash's Fingerprint64, of which no library has wheels for every platform.

The arithmetic is written once, for Python's integers and for arrays of uint64: strings of like
length are hashed together if there are enough of them. Integers are cut to 64 bits only where
higher bits would show.
"""

from __future__ import annotations

import bisect
import struct
from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np

from tfmini._core.op import Array
from tfmini._core.packed import Packed

Word: TypeAlias = "int | Array"
Read = Callable[[Word, int], Sequence[Word]]  # so many little-endian words, from a byte's offset

_K0, _K1, _K2 = 0xC3A5C85C97CB3127, 0xB492B66FBE98F273, 0x9AE16A3B2F90404F
_MASK, _PADDING = 2**64 - 1, bytes(8)
_FEW = 24  # strings, which Python hashes sooner than NumPy does
_IN_CACHE = 8192  # strings at a time


def _rotate(x: Word, bits: int) -> Word:
    x = x & _MASK if isinstance(x, int) else x
    return x >> bits | x << 64 - bits


def _mix(x: Word) -> Word:
    x = x & _MASK if isinstance(x, int) else x
    return x ^ x >> 47


def _join(u: Word, v: Word, factor: Word) -> Word:
    return _mix((v ^ _mix((u ^ v) * factor)) * factor) * factor


def _up_to_3(read: Read, size: Word) -> Word:
    first, middle, last = (read(at, 1)[0] & 255 for at in (0, size >> 1, size - 1))
    return _mix((first + (middle << 8)) * _K2 ^ (size + (last << 2)) * _K0) * _K2


def _up_to_7(read: Read, size: Word) -> Word:
    first, last = (read(at, 1)[0] & 2**32 - 1 for at in (0, size - 4))
    return _join(size + (first << 3), last, _K2 + 2 * size)


def _up_to_16(read: Read, size: Word) -> Word:
    factor, a, b = _K2 + 2 * size, read(0, 1)[0] + _K2, read(size - 8, 1)[0]
    return _join(_rotate(b, 37) * factor + a, (_rotate(a, 25) + b) * factor, factor)


def _fold(a: Word, b: Word, c: Word, d: Word, salt: Word, factor: Word) -> tuple[Word, Word]:
    u = _rotate(a + b, 43) + _rotate(c, 30) + d
    return u, _join(u, a + _rotate(b + salt, 18) + c, factor)


def _up_to_32(read: Read, size: Word) -> Word:
    factor, (a, b), (c, d) = _K2 + 2 * size, read(0, 2), read(size - 16, 2)
    return _fold(a * _K1, b, d * factor, c * _K2, _K2, factor)[1]


def _up_to_64(read: Read, size: Word) -> Word:
    factor, (a, b, c, d), (e, f, g, h) = _K2 + 2 * size, read(0, 4), read(size - 32, 4)
    y, z = _fold(first := a * _K2, b, h * factor, g * _K2, _K2, factor)
    return _fold(c * factor, d, (y + e) * factor, (z + f) * factor, first, factor)[1]


def _absorb(words: Sequence[Word], a: Word, b: Word) -> tuple[Word, Word]:
    first = a + words[0]
    total = first + words[1] + words[2]
    return total + words[3], _rotate(b + first + words[3], 21) + _rotate(total, 44) + first & _MASK


def _block(state: list[Word], read: Read, at: Word, factor: Word, weight: int) -> list[Word]:
    x, y, z, v0, v1, w0, w1 = state
    words = read(at, 8)
    x = _rotate(x + y + v0 + words[1], 37) * factor ^ w1 * weight
    y = _rotate(y + v1 + words[6], 42) * factor + v0 * weight + words[5]
    z = _rotate(z + w0, 33) * factor
    v, w = _absorb(words[:4], v1 * factor, x + w0), _absorb(words[4:], z + w1, y + words[2])
    return [z, y, x, *v, *w]


def _longer(read: Read, size: Word) -> Word:
    """Strings that are hashed together have the same number of blocks."""
    seed, zero = 81 * _K1 + 113, size * 0
    start = 81 * _K2, seed, _mix(seed * _K2 + 113) * _K2, 0, 0, 0, 0
    state = [zero + (word & _MASK) for word in start]
    state[0] += read(0, 1)[0]
    for at in range(0, int(np.max(size)) - 64, 64):
        state = _block(state, read, at, _K1, 1)
    x, y, z, v0, v1, w0, w1 = state
    factor, w0 = _K1 + ((z & 255) << 1), w0 + (size - 1 & 63)
    x, y, z, v0, v1, w0, w1 = _block(
        [x, y, z, v0 + w0, v1, v0 + 2 * w0, w1], read, size - 64, factor, 9
    )
    return _join(_join(v0, w0, factor) + _mix(y) * _K0 + z, _join(v1, w1, factor) + x, factor)


_LIMITS = (0, 3, 7, 16, 32, 64)
_KINDS = np.searchsorted(_LIMITS, range(66))  # for each size, the place of its way to hash
_HASHES = (lambda read, size: _K2, _up_to_3, _up_to_7, _up_to_16, _up_to_32, _up_to_64, _longer)


def _one(text: bytes) -> int:
    padded, way = text + _PADDING, _HASHES[bisect.bisect_left(_LIMITS, len(text))]
    return way(lambda at, count: struct.unpack_from(f"<{count}Q", padded, at), len(text)) & _MASK


def _reader(data: bytes, starts: Array) -> Read:
    def read(at: Word, count: int) -> Array:
        spans = np.ndarray(len(data) - 8 * count + 1, f"V{8 * count}", data, strides=(1,))
        return spans[(starts + at).view(np.int64)].view("<u8").reshape(-1, count).T

    return read


def fingerprints(strings: Array | Packed) -> Array:
    """A uint64 for each string of an array."""
    if strings.size < 3 * _FEW:
        return np.array([*map(_one, np.asarray(strings).flat)], np.uint64).reshape(strings.shape)
    x = strings if isinstance(strings, Packed) else Packed.of(strings)
    parts = [x.part(slice(at, at + _IN_CACHE)) for at in range(0, x.size, _IN_CACHE)]
    return np.concatenate([*map(_of_some, parts)]).reshape(x.shape)


def _of_some(x: Packed) -> Array:
    sizes, starts = x.sizes.view(np.uint64), (x.starts - x.starts[0]).view(np.uint64)
    data = x.codes[x.starts[0] : x.starts[-1] + x.sizes[-1]].tobytes() + _PADDING
    kinds, hashes = _KINDS.take(x.sizes, mode="clip"), np.empty(len(sizes), np.uint64)
    if sizes.max() > 128:
        kinds += np.maximum(x.sizes - 65, 0) >> 6
    is_mixed = kinds.min() < kinds.max()
    for kind in np.flatnonzero(np.bincount(kinds if is_mixed else kinds[:1])).tolist():
        alike = np.flatnonzero(kinds == kind) if is_mixed else slice(None)
        if len(chosen := sizes[alike]) < _FEW:
            hashes[alike] = [*map(_one, x.part(alike).apart())]
        else:
            hashes[alike] = _HASHES[min(kind, len(_LIMITS))](_reader(data, starts[alike]), chosen)
    return hashes
