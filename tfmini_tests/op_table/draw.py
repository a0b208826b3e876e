"""Seeded random arguments."""

import math
import random

import numpy as np

from tfmini_tests.op_table.row import array, const

SIGNED = ("int8", "int16", "int32", "int64")
WHOLE = ("int32", "int64")
INTEGER = (*SIGNED, "uint8", "uint16", "uint32", "uint64")
FLOAT = ("float16", "bfloat16", "float32", "float64")
COMPLEX = ("complex64", "complex128")
REAL, INEXACT = INTEGER + FLOAT, FLOAT + COMPLEX
NUMBER = REAL + COMPLEX
ANY = (*NUMBER, "bool", "string")

_WORDS = (b"", b"a", b"bc", b"a\0", b"\xff d")
_SPECIAL = (0.0, -0.0, 1.0, -1.0, 0.5, 2.5, math.inf, -math.inf, math.nan)


class Draw:
    """All comes from `random.random`, whose stream every version of Python keeps."""

    def __init__(self, seed):
        self.random = random.Random(seed).random

    def chance(self, probability=0.5):
        return self.random() < probability

    def int(self, low, high):
        """An integer from `low` to `high`, both included."""
        return low + math.floor(self.random() * (high - low + 1))

    def float(self, low=-3, high=3):
        return round(low + self.random() * (high - low), 2)

    def choice(self, options):
        return options[self.int(0, len(options) - 1)]

    def shuffled(self, items):
        return sorted(items, key=lambda _: self.random())

    def dtype(self, names=ANY, wrong=0.03):
        """One of `names`, the common ones more often; with the chance `wrong`, any dtype at all."""
        if self.chance(wrong):
            return self.choice(ANY)
        common = [name for name in ("float32", "float64", "int32") if name in names]
        return self.choice(common if common and self.chance(0.4) else names)

    def size(self, most=4, empty=0.06):
        return 0 if self.chance(empty) else self.int(1, most)

    def shape(self, least=0, most=3, empty=0.06):
        """A list of sizes whose rank is from `least` to `most`."""
        return [self.size(empty=empty) for _ in range(self.int(least, most))]

    def broadcastable(self, shape, wrong=0.03):
        """A shape that broadcasts to `shape`, unless it is `wrong`."""
        if self.chance(wrong):
            return self.shape()
        kept = shape[self.int(0, len(shape)) :] if self.chance(0.3) else shape
        return [1 if self.chance(0.2) else size for size in kept]

    def tensor(self, dtype="float32", shape=None, low=None, high=None, special=0.0):
        """An array. With the chance `special`, an element is 0, NaN, infinite or an extreme."""
        shape = self.shape() if shape is None else shape
        count = math.prod(shape)
        elements = [self._element(dtype, low, high, special) for _ in range(count)]
        return array(elements, dtype).reshape(shape)

    def _element(self, dtype, low, high, special):
        if dtype in ("bool", "string"):
            return self.choice((False, True) if dtype == "bool" else _WORDS)
        if dtype in INTEGER:
            info = np.iinfo(dtype)
            if self.chance(special):
                return self.choice((0, 1, info.min, info.max))
            low, high = -5 if low is None else math.ceil(low), 5 if high is None else high
            return self.int(max(low, info.min), max(math.floor(high), info.min))
        if dtype in COMPLEX:
            return complex(*[self._element("float64", low, high, special) for _ in range(2)])
        if self.chance(special):
            return self.choice(_SPECIAL)
        return self.float(-3 if low is None else low, 3 if high is None else high)

    def axis(self, rank, wrong=0.03):
        """An axis, counted from either end; out of range if it is `wrong` or the rank is 0."""
        if rank == 0 or self.chance(wrong):
            return self.choice((rank, -rank - 1))
        return self.int(-rank, rank - 1)

    def axes(self, rank, wrong=0.03):
        """Some distinct axes, and one too many if they are `wrong`."""
        axes = self.shuffled(range(rank))[: self.int(0, rank)]
        axes = [axis - rank * self.chance(0.3) for axis in axes]
        return [*axes, self.axis(rank, 0.5)] if self.chance(wrong) else axes

    def index(self, value):
        """Integers as they are, or as an int32 or int64 tensor: constant, or known at run time."""
        if self.chance(0.5):
            return value
        tensor = array(value, self.choice(WHOLE))
        return const(tensor) if self.chance(0.6) else tensor


def draws(row, count, seed=0):
    """The first `count` random calls of a row."""
    return [row.draw(Draw(f"{row.name} {seed} {number}")) for number in range(count)]
