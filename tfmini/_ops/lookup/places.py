"""Where each string is among a table's keys, or among its own tensor's strings."""

from __future__ import annotations

import itertools
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from tfmini._core.packed import Packed

_WIDTHS = 8, 16, 32  # bytes of a head
_MASKS = {n: (np.tri(n + 1, n, -1, np.uint8) * 255).view(np.uint64) for n in _WIDTHS}  # by size
_FACTORS = np.full(4, 0x9E3779B97F4A7C15, np.uint64).cumprod()
_IN_CACHE = 8192  # strings at a time


def _heads(x: Packed, width: int) -> np.ndarray:
    """The start of each string as words, filled with zeros."""
    first, last = x.starts[0], x.starts[-1]
    data = x.codes[first : last + width].tobytes() + bytes(width)
    heads = np.ndarray(last - first + 1, f"V{width}", data, strides=(1,))[x.starts - first]
    return heads.view(np.uint64).reshape(x.size, -1) & _MASKS[width].take(x.sizes, 0, mode="clip")


def _slots(heads: np.ndarray, bits: int) -> np.ndarray:
    return (heads @ _FACTORS[: heads.shape[1]] >> 64 - bits).view(np.int64)


class _Index(NamedTuple):
    """A hash table with no probing. The earlier key keeps a slot, as it is often the commoner."""

    width: int
    bits: int
    places: np.ndarray  # by slot, as is the next
    is_unsure: np.ndarray  # whether a key is there that cannot be found so
    heads: np.ndarray  # by place, as is the next
    sizes: np.ndarray

    @classmethod
    def of(cls, keys: Packed) -> Self:
        bits = (8 * keys.size + 2048).bit_length()
        width = next((n for n in _WIDTHS if (keys.sizes <= n).mean() > 0.95), _WIDTHS[-1])
        heads, order = _heads(keys, width), np.arange(keys.size, dtype=np.int32)
        places, is_unsure = np.full(2**bits, keys.size - 1, np.int32), np.zeros(2**bits, bool)
        np.minimum.at(places, slots := _slots(heads, bits), order)
        is_unsure[slots[(places[slots] != order) | (keys.sizes > width)]] = True
        sizes = np.where(keys.sizes > width, -1, keys.sizes).astype(np.int8)
        return cls(width, bits, places, is_unsure, heads, sizes)

    def find(self, x: Packed, heads: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The place of each string, or -1; and the positions of those that are left in doubt."""
        places = self.places.take(slots := _slots(heads, self.bits)).astype(np.intp)
        differs = (self.heads.take(places, 0) != heads).view(f"u{heads.shape[1]}")[:, 0]
        misses = np.logical_or(differs, self.sizes.take(places) != x.sizes).nonzero()[0]
        places[misses] = -1
        return places, misses[self.is_unsure.take(slots.take(misses))]


def unique(x: Packed, **_: object) -> list[np.ndarray] | None:
    """The packed kernel of tf.unique."""
    if not x.size or x.mean_size > _WIDTHS[-1]:
        return None
    firsts, rest = (index := _Index.of(x)).find(x, index.heads)
    firsts[rest] = [*map(dict[bytes, int]().setdefault, x.part(rest).apart(), rest.tolist())]
    is_first = firsts == np.arange(x.size)
    idx = (is_first.cumsum() - 1).take(firsts)
    return [x.part(is_first).objects, idx, np.bincount(idx)]


class Places(dict[bytes, int]):
    """It does not change once made. A string that is no key has the place -1."""

    @classmethod
    def of(cls, keys: np.ndarray) -> Self:
        return cls(zip(keys.tolist(), itertools.count()))

    def of_each(self, texts: np.ndarray) -> np.ndarray:
        return np.fromiter(map(self.get, texts.flat, itertools.repeat(-1)), np.intp, texts.size)

    def of_packed(self, x: Packed) -> np.ndarray:
        """Words are found by their bytes. Only what that leaves in doubt becomes an object."""
        if not (self and x.size) or x.mean_size > _WIDTHS[-1]:
            return self.of_each(x.objects)
        cuts = [slice(at, at + _IN_CACHE) for at in range(0, x.size, _IN_CACHE)]
        return np.concatenate([self._of_some(x.part(cut)) for cut in cuts])

    def _of_some(self, x: Packed) -> np.ndarray:
        places, rest = self._index.find(x, _heads(x, self._index.width))
        if len(rest):
            places[rest] = [self.get(text, -1) for text in x.part(rest).apart()]
        return places

    @cached_property
    def _index(self) -> _Index:
        return _Index.of(Packed.of(np.fromiter(self, object, len(self))))
