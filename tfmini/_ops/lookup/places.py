"""Where each string is among a table's keys."""

from __future__ import annotations

import itertools
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from tfmini._core.packed import Packed

_HEAD = 16  # bytes
_MASKS = (np.tri(_HEAD + 1, _HEAD, -1, np.uint8) * 255).view(np.uint64)  # for each size
_FACTOR = np.uint64(0x9E3779B97F4A7C15)


def _heads(x: Packed) -> np.ndarray:
    """The start of each string as two words, filled with zeros."""
    data = b"".join([x.codes.data, bytes(_HEAD)])
    heads = np.ndarray(len(x.codes), np.complex128, data, strides=(1,))[x.starts]
    return heads.view(np.uint64).reshape(-1, 2) & _MASKS.take(x.sizes, 0, mode="clip")


def _slots(heads: np.ndarray, bits: int) -> np.ndarray:
    return ((heads[:, 1] * _FACTOR + heads[:, 0]) * _FACTOR >> 64 - bits).view(np.int64)


class _Index(NamedTuple):
    """A hash table with no probing. The earlier key keeps a slot, as it is often the commoner."""

    bits: int
    places: np.ndarray  # by slot, as is the next
    is_unsure: np.ndarray  # whether a key is there that cannot be found so
    heads: np.ndarray  # by place, as is the next
    sizes: np.ndarray


class Places(dict[bytes, int]):
    """It does not change once made. A string that is no key has the place -1."""

    @classmethod
    def of(cls, keys: np.ndarray) -> Self:
        return cls(zip(keys.tolist(), itertools.count()))

    def of_each(self, texts: list[bytes]) -> np.ndarray:
        return np.fromiter(map(self.get, texts, itertools.repeat(-1)), np.intp, len(texts))

    @cached_property
    def _index(self) -> _Index:
        keys, bits = Packed.of(np.fromiter(self, object, len(self))), (4 * len(self)).bit_length()
        slots, order = _slots(heads := _heads(keys), bits), np.arange(len(self), dtype=np.int32)
        places, is_unsure = np.full(2**bits, len(self) - 1, np.int32), np.zeros(2**bits, bool)
        np.minimum.at(places, slots, order)
        is_unsure[slots[(places[slots] != order) | (keys.sizes > _HEAD)]] = True
        return _Index(bits, places, is_unsure, heads, np.where(keys.sizes > _HEAD, -1, keys.sizes))

    def of_packed(self, x: Packed) -> np.ndarray:
        """Words are found by their bytes. Only what that leaves in doubt becomes an object."""
        if not self or x.mean_size > _HEAD:
            return self.of_each(x.objects.ravel().tolist())
        index, heads = self._index, _heads(x)
        places = index.places.take(slots := _slots(heads, index.bits))
        differing = index.heads.take(places, 0) ^ heads
        misses = (differing[:, 0] | differing[:, 1] != 0) | (index.sizes.take(places) != x.sizes)
        places[misses] = -1
        if len(rest := np.flatnonzero(misses & index.is_unsure.take(slots))):
            places[rest] = self.of_each(Packed(x.codes, x.starts[rest], x.sizes[rest]).apart())
        return places
