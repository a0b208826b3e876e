"""The position of a dataset's iterator, as a variable that a checkpoint saves like any other."""

from __future__ import annotations

import weakref

import numpy as np

from tfmini._core.context import setting
from tfmini._core.dtypes import string
from tfmini._core.state import Cell
from tfmini._core.values import Concrete
from tfmini._data.iterators import Cursor, Iterator
from tfmini._ops.variables import Variable


class Position(Cell):
    """Reading it asks a cursor where it is, and assigning to it moves the cursor."""

    __slots__ = ("cursor",)

    def __init__(self, cursor: Cursor, owner: Variable) -> None:
        self.cursor = cursor
        super().__init__(self.value, (), owner.name, weakref.ref(owner))

    @property
    def value(self) -> Concrete:
        return Concrete.of(np.array(self.cursor.tell(), object), string)

    @value.setter
    def value(self, value: Concrete) -> None:
        if hasattr(self, "updaters"):  # else the cell is still being made
            self.cursor.seek(value.numpy().item())


def position_of(iterator: Iterator) -> dict[str, Variable]:
    """An iterator's children in a checkpoint. One that is being traced has none."""
    handle = iterator._handle._value
    if not isinstance(handle, Concrete):
        return {}
    if "_position" not in vars(iterator):
        with setting(graph=None, tapes=(), scope="", device=None, strategy=None, replica=None):
            variable = Variable("", trainable=False, name="position")
            variable._cell = Position(handle.numpy().item(), variable)
        vars(iterator)["_position"] = variable
    return {"position": vars(iterator)["_position"]}
