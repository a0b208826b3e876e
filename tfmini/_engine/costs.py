"""What a program would cost on NumPy, and what compiling it would, in microseconds.

These are estimates from ops and bytes, the same on every machine and in every run. A factor of
two in either changes when a program compiles, and the time lost by that is small.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from tfmini._core import devices
from tfmini._core.op import Op
from tfmini._core.values import Value

CALL, STEP = 15.0, 5.0  # Python's share
LEAST = CALL + STEP  # which a call costs on XLA too
_BYTE, _COSTLY_ELEMENT, _PRODUCT = 2e-4, 4e-3, 4e-5
_TRANSFER, _TRANSFERRED_BYTE = 20.0, 1e-4
_PROGRAM, _COMPILED_STEP = 30_000.0, 3_000.0


def price(steps: int) -> float:
    """Of lowering and compiling so many steps."""
    return _PROGRAM + _COMPILED_STEP * steps


def count(value: Value) -> int:
    """The elements, or 0 if only data will tell."""
    found = 0 if value.shape is None else math.prod(value.shape)
    return found if found.__class__ is int else 0


def of_step(op: Op, operands: Sequence[Value], results: Sequence[Value]) -> float:
    """Of one kernel on NumPy. To read the operands of a product takes XLA just as long."""
    if op.runs_on == "xla":
        return price(1)
    counts, size = [count(value) for value in (*results, *operands[op.read_whole])], 0
    for elements, value in zip(counts, results if op.multiplies else (*results, *operands)):
        size += elements * value.dtype.numpy.itemsize
    extra = _of_costly(counts[0], counts[len(results) :]) if op.costly and results else 0
    return STEP + _BYTE * size + extra


def of_arrays(op: Op, operands: Sequence[np.ndarray], made: int, itemsize: int) -> float:
    """The same, sooner, for one result of `made` elements."""
    size, read = made * itemsize, operands[op.read_whole]
    for array in () if op.multiplies else read:
        size += array.nbytes
    extra = _of_costly(made, [array.size for array in read]) if op.costly else 0
    return STEP + _BYTE * size + extra


def _of_costly(made: int, read: Sequence[int]) -> float:
    # For matrices of m x k and k x n, this root is m * k * n.
    products = math.sqrt(read[0] * read[1] * made) if len(read) > 1 else 0
    return _COSTLY_ELEMENT * made + _PRODUCT * products


def of_transfers(values: Sequence[Value | None]) -> float:
    """Of bringing to the host those that are on an accelerator alone."""
    cost = 0.0
    for value in values if devices.has_accelerator else ():
        buffer = getattr(value, "buffer", None)
        if buffer and buffer.host is None and buffer.device and buffer.device.type != "CPU":
            cost += _TRANSFER + _TRANSFERRED_BYTE * buffer.array.nbytes
    return cost


class TooCostly(Exception):
    """This one call would cost more on NumPy than compiling does."""


class Tally:
    """What one call has cost so far, and the cost at which to give it up."""

    __slots__ = ("cost", "limit")

    def __init__(self, limit: float = math.inf) -> None:
        self.cost, self.limit = CALL, limit

    def add(self, cost: float) -> None:
        self.cost += cost
        if self.cost > self.limit:
            raise TooCostly

    def expect(self, cost: float) -> None:
        """Give up now if so much more would be too much."""
        if self.cost + cost > self.limit:
            raise TooCostly
