"""The effects of a pipeline's functions, which a restored iterator must not have twice.

It makes again the calls that came before its position. Those work on copies of the variables and
tables, which start from what the first calls found.
"""

from __future__ import annotations

import base64
import collections
import contextlib
import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from tfmini._core.context import setting
from tfmini._core.dtypes import variant
from tfmini._core.state import LOCK, Cell, Journal
from tfmini._core.values import Concrete
from tfmini._data.elements import Arrays
from tfmini._io.raw import read_tensor, serialized
from tfmini._ops.lookup.mutable import Version

_PATIENCE = 10  # seconds


@dataclass(eq=False)
class Effects:
    """A function that has some. With `runs_python`, it may write more than `cells`."""

    cells: Sequence[Cell]
    runs_python: bool
    quietly: Callable[[Arrays], Arrays] | None  # the function without its prints and summaries


@dataclass(eq=False)
class Replay:
    """The calls under one iterator. Functions and cells go by the place where it first met them."""

    saved: dict[str, int] = field(default_factory=dict)  # how many calls came before the restore
    initial: dict[str, Arrays] = field(default_factory=dict)  # each cell before the first call
    is_behind: bool = False  # which decides for a function that `saved` lacks

    def __post_init__(self) -> None:
        self._calls = collections.Counter[str]()
        self._places = weakref.WeakKeyDictionary[Effects | Cell, str]()
        self._met = collections.Counter[int]()
        self._copies: dict[Cell, Concrete] = {}
        self._running, self._changed = 0, threading.Condition()
        self._turn = threading.RLock()

    def tell(self) -> tuple[dict[str, int], dict[str, list[str]]]:
        with self._changed:
            return dict(self._calls | collections.Counter(self.saved)), {
                place: [base64.b64encode(serialized(each)).decode() for each in arrays]
                for place, arrays in self.initial.items()
            }

    def meet(self, effects: Effects, key: int) -> None:
        parts: list[Effects | Cell] = [effects, *effects.cells]
        with self._changed:
            for each in parts:
                if each not in self._places:
                    self._met[key] += 1
                    self._places[each] = place = f"{key} {self._met[key]}"
                    if isinstance(each, Cell) and place in self.initial:
                        self._copies[each] = _value(each, self.initial[place])
                    elif isinstance(each, Cell) and (arrays := _arrays(each)):
                        self.initial[place] = arrays

    @contextlib.contextmanager
    def call(self, effects: Effects) -> Iterator[bool]:
        """Around a call. It tells whether that was made before, and then keeps its writes apart."""
        with self._changed:
            place = self._places[effects]
            self._calls[place] += 1
            self._running += 1
            made = self.saved.get(place)
            again = self.is_behind if made is None else self._calls[place] <= made
        try:
            with self._on_copies(effects) if again else contextlib.nullcontext():
                yield again
        finally:
            with self._changed:
                self._running -= 1
                self._changed.notify_all()

    def wait(self) -> None:
        """Until no call is running. A callback may wait for ever, and is given up."""
        with self._changed:
            self._changed.wait_for(lambda: not self._running, _PATIENCE)

    @contextlib.contextmanager
    def _on_copies(self, effects: Effects) -> Iterator[None]:
        journal = Journal(None)
        lock = contextlib.nullcontext() if effects.runs_python else LOCK
        with self._turn, lock, setting(undo=journal):
            try:
                for cell, value in self._copies.items():
                    cell.store(value)
                yield
            finally:
                self._copies |= {cell: cell.value for cell in journal}
                journal.roll_back()


def _arrays(cell: Cell) -> Arrays:
    """Its value, or a table's keys and values."""
    with LOCK:
        value = cell.value.numpy()
    if cell.dtype is not variant:
        return [value]
    return table.arrays() if isinstance(table := value.item(), Version) else []


def _value(cell: Cell, arrays: Arrays) -> Concrete:
    if cell.dtype is not variant:
        return Concrete.of(arrays[0].astype(cell.dtype.numpy, copy=False), cell.dtype)
    return Concrete.of(Version({}).changed(arrays[0], arrays[1].tolist()), variant)


def parsed(text: str) -> np.ndarray:
    return read_tensor(base64.b64decode(text), None)
