"""Many short strings as spans of one buffer, so that ops on them need no Python object for each.

A tensor of strings holds an array of bytes objects, or a Packed that makes the array when it is
first asked for. Only an op's `packed` kernel sees the Packed. Neither form changes once made.
"""

from __future__ import annotations

import math
from functools import cached_property
from typing import Self

import numpy as np

MANY = 2048  # strings: fewer are served sooner by Python than by a dozen calls of NumPy
_SHORT = 256  # bytes on average. Longer strings gain too little to be held twice.
_MUCH_TEXT = 2**14  # bytes
_SAMPLE = 32  # strings
BETWEEN = b"\xff"  # stands between joined strings. It is in no UTF-8.


class Packed:
    """String `i` is `codes[starts[i]:][:sizes[i]]`. They are in order, with a byte after each.

    The vectors are flat, whatever the `shape`. One that is made `of` objects packs them on demand.
    """

    def __init__(self, codes: np.ndarray, starts: np.ndarray, sizes: np.ndarray) -> None:
        self.codes, self.starts, self.sizes, self.shape = codes, starts, sizes, sizes.shape

    @classmethod
    def of(cls, objects: np.ndarray) -> Self:
        made = object.__new__(cls)
        made.shape, made.objects = objects.shape, objects
        return made

    @classmethod
    def of_joined(cls, joined: bytes) -> Self:
        codes = np.frombuffer(joined + BETWEEN, np.uint8)
        ends = np.flatnonzero(codes == BETWEEN[0])
        starts = np.append(0, ends[:-1] + 1)
        return cls(codes, starts, ends - starts)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        """As for the array of objects."""
        return 8 * self.size

    @property
    def is_packed(self) -> bool:
        return "codes" in vars(self)

    @property
    def is_many_and_short(self) -> bool:
        return self.size >= MANY and self.mean_size <= _SHORT

    @property
    def is_much(self) -> bool:
        return self.mean_size * self.size >= _MUCH_TEXT

    @cached_property
    def mean_size(self) -> float:
        """Of some of the strings, so that asking does not begin to pack them."""
        step = self.size // _SAMPLE + 1
        some = self.sizes[::step] if self.is_packed else [*map(len, self.objects.flat[::step])]
        return sum(some) / max(len(some), 1)

    @cached_property
    def sizes(self) -> np.ndarray:
        return np.fromiter(map(len, self.objects.flat), np.int64, self.size)

    @cached_property
    def codes(self) -> np.ndarray:
        return np.frombuffer(BETWEEN.join([*self.objects.ravel().tolist(), b""]), np.uint8)

    @cached_property
    def starts(self) -> np.ndarray:
        return (self.sizes + 1).cumsum() - self.sizes - 1

    @cached_property
    def is_ascii(self) -> bool:
        return not ((self.codes > 127) & self.inside()).any()

    def inside(self, after: int = 0) -> np.ndarray:
        """For each of the codes, whether it is in a string or the `after` bytes that follow one."""
        if self.sizes.sum() + len(self.sizes) == len(self.codes):  # there are no gaps
            found = np.ones(len(self.codes), bool)
            found[self.starts + self.sizes] = after
            return found
        edges = np.stack([self.starts, self.starts + self.sizes + after], 1).ravel()
        lengths = np.diff(edges, prepend=0, append=len(self.codes))
        return np.repeat((np.arange(len(lengths)) & 1).astype(bool), lengths)

    def reshape(self, shape: tuple[int, ...]) -> Packed:
        """Of one that is packed."""
        made = Packed(self.codes, self.starts, self.sizes)
        made.shape = shape
        return made

    def part(self, chosen: slice | np.ndarray) -> Packed:
        return Packed(self.codes, self.starts[chosen], self.sizes[chosen])

    def equals(self, text: bytes) -> np.ndarray:
        found = self.sizes == len(text)
        for at, code in enumerate(text):
            if not found.any():
                break
            found[found] = self.codes[self.starts[found] + at] == code
        return found

    def joined(self) -> bytes | None:
        """The strings with BETWEEN between them, unless there is none or one of them holds it."""
        ends = (self.sizes + 1).cumsum() - 1
        is_all = len(ends) and ends[-1] + 1 == len(self.codes)
        codes = self.codes.copy() if is_all else self.codes[self.inside(1)]
        codes[ends] = BETWEEN[0]
        is_clear = np.count_nonzero(codes == BETWEEN[0]) == len(ends) > 0
        return codes[:-1].tobytes() if is_clear else None

    def apart(self) -> list[bytes]:
        data, ends = self.codes.data, self.starts + self.sizes
        return [
            data[start:end].tobytes() for start, end in zip(self.starts.tolist(), ends.tolist())
        ]

    @cached_property
    def objects(self) -> np.ndarray:
        texts = self.apart() if (joined := self.joined()) is None else joined.split(BETWEEN)
        return np.fromiter(texts, object, len(texts)).reshape(self.shape)

    def __array__(self, dtype: object = None, copy: bool | None = None) -> np.ndarray:
        return self.objects.copy() if copy else self.objects


def unless_packed(result: object, dtype: np.dtype) -> np.ndarray | Packed:
    """A kernel's result as an array, unless it is a Packed."""
    return result if isinstance(result, Packed) else np.asarray(result, dtype)
