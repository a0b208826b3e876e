"""ReplicaGroup: the replicas of a strategy, and what they know of its variables."""

from __future__ import annotations

import itertools
import threading
import weakref
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from tfmini._core.context import setting
from tfmini._core.devices import Device
from tfmini._core.dtypes import int32
from tfmini._core.state import Cell
from tfmini._core.values import Buffer, Concrete
from tfmini._io.arrays import encode
from tfmini._ops.variables import Variable, VariableSynchronization
from tfmini._training.distribution.workers import Workers

SUM, MEAN, FIRST, GATHER = "SUM", "MEAN", "FIRST", "GATHER"


def is_on_read(variable: Variable) -> bool:
    return variable.synchronization is VariableSynchronization.ON_READ


class ReplicaGroup:
    """Between steps a variable has one value. In a step each replica works on a copy of its own."""

    def __init__(self, devices: Sequence[Device], workers: Workers) -> None:
        self.devices, self.workers = tuple(devices), workers
        self.size = len(devices) * workers.count
        self.ids = range(workers.rank * len(devices), (workers.rank + 1) * len(devices))
        with setting(device=None):
            # A cell, so that any branch, loop body or inner function can read it.
            self.id = Cell(Concrete.of(np.zeros((), np.int32), int32), (), "the replica's id")
        # What all workers call each variable of the scope.
        self.numbers: weakref.WeakKeyDictionary[Cell, int] = weakref.WeakKeyDictionary()
        self.count = itertools.count()
        self.threads: list[Any] = []
        self._lock = threading.RLock()
        self._left: dict[int, Buffer] = {}  # each variable's data as the last step left it

    @contextmanager
    def stepping(self) -> Iterator[None]:
        """Around a step: one at a time, whichever thread calls."""
        with self._lock:
            yield
            if self.workers.count > 1:
                self._left = {number: cell.value.buffer for cell, number in self.numbers.items()}

    def agree(self, mark: object) -> bool:
        """Begin a step: make the workers' variables equal, and tell whether their marks are."""
        if self.workers.count == 1:
            return True
        cells = {number: cell for cell, number in self.numbers.items()}
        changed = [
            (number, zlib.crc32(encode(cell.value.numpy()).tobytes()))
            for number, cell in cells.items()
            if cell.value.buffer is not self._left.get(number)
        ]
        marks, changes = zip(*self.workers.notes("strategy.run", (mark, changed)))
        found = [set(map(tuple, each)) for each in changes]
        if apart := {number for number, _ in set.union(*found) - set.intersection(*found)}:
            mine = {number: cells[number].value for number in apart if number in cells}
            chiefs = self.workers.from_chief("copying the chief's variables", mine)
            for number in chiefs.keys() & cells.keys():
                cells[number].store(chiefs[number])
        return marks.count(marks[0]) == len(marks)

    def merging(self, cell: Cell) -> str:
        """How the copies become one. Of a SUM, all copies but the first start from zero."""
        variable = cell.owner and cell.owner()
        if cell not in self.numbers or variable is None or not is_on_read(variable):
            return FIRST
        return variable.aggregation.name if variable.aggregation.name in (SUM, MEAN) else FIRST
