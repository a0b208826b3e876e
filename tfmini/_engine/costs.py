"""What a program would cost on NumPy, and what compiling it would, in microseconds.

These are estimates from ops and bytes, the same on every machine and in every run. A factor of
two in either changes when a program compiles, and the time lost by that is small.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

from tfmini._core.dtypes import INDEX, SHAPE_OF
from tfmini._core.op import Op
from tfmini._core.sizes import all_known
from tfmini._core.values import Value

CALL, STEP = 15.0, 5.0  # Python's share
_BYTE, _COSTLY_ELEMENT, _PRODUCT = 2e-4, 4e-3, 4e-5
_TRANSFER, _TRANSFERRED_BYTE = 20.0, 1e-4
_PROGRAM, _COMPILED_STEP = 30_000.0, 3_000.0


def price(steps: int) -> float:
    """Of lowering and compiling so many steps."""
    return _PROGRAM + _COMPILED_STEP * steps


def count(value: Value) -> int:
    return math.prod(value.shape) if all_known(value.shape) else 0


def of_step(op: Op, operands: Sequence[Value], results: Sequence[Value]) -> float:
    """Of one kernel on NumPy."""
    if op.runs_on == "xla":
        return price(1)
    kinds = [op.operand(position)[1] for position in range(len(operands))]
    # An op that takes indices, such as gather, reads no more than it writes.
    read = [] if INDEX in kinds else [v for v, kind in zip(operands, kinds) if kind is not SHAPE_OF]
    cost = STEP + _BYTE * sum([count(v) * v.dtype.numpy.itemsize for v in (*read, *results)])
    if op.costly and results:
        made = count(results[0])
        # For matrices of m x k and k x n, this root is m * k * n.
        products = math.sqrt(count(read[0]) * count(read[1]) * made) if len(read) > 1 else 0
        cost += _COSTLY_ELEMENT * made + _PRODUCT * products
    return cost


def of_transfers(values: Sequence[Value | None]) -> float:
    """Of bringing to the host those that are on an accelerator alone."""
    cost = 0.0
    for value in values:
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
