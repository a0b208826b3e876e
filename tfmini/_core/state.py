"""Cells: the mutable storage behind variables and random generators."""

from __future__ import annotations

import functools
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import jax

from tfmini._core import interop, rules
from tfmini._core.context import context, setting
from tfmini._core.devices import Device
from tfmini._core.dtypes import ANY
from tfmini._core.errors import ArgumentError, OutOfRangeError, ShapeError, warn
from tfmini._core.op import Attrs, Op
from tfmini._core.sizes import Shape, show, with_fresh_symbols
from tfmini._core.tensor import Tensor
from tfmini._core.values import Concrete, Origin, Value

# Held from reading cells to writing them, never across user code. It makes updates atomic, and
# keeps readers from a buffer that is being donated.
LOCK = threading.RLock()
_staged: set[int] = set()  # the ids of the cells that a user's jax.jit has read


class Cell(Value):
    """Holds one concrete value after another. On a tape, it stands for all reads of itself."""

    __slots__ = ("value", "version", "name", "owner", "device", "updaters", "__weakref__")

    def __init__(self, value: Concrete, shape: Shape, name: str, owner: Any = None) -> None:
        super().__init__(value.dtype, shape)
        self.name, self.version = name, object()  # each write has a version of its own
        # One that is made under tf.device stays there.
        self.device = context.device if isinstance(context.device, Device) else None
        self.value = self._storable(value).alias()
        self.owner = owner  # a weak reference to the Variable, if there is one
        self.updaters: dict[Op, Any] = {}  # the engine's programs that update it in place

    def read(self) -> Tensor:
        return READ(variables=(self,))

    def assign(self, value: Tensor) -> Tensor:
        return ASSIGN(value, variables=(self,))

    def _storable(self, value: Concrete) -> Concrete:
        if value.key.origin is Origin.SIZES:
            value = Concrete.of(value.numpy(), value.dtype)
        if value.key.origin is Origin.JAX_TRACER:
            raise ArgumentError(
                f"{self.name} cannot be updated with a value that jax.jit, jax.vmap or jax.grad is "
                "tracing. Return the value and assign it outside, or use tf.function."
            )
        return value if self.device is None else interop.moved(value, self.device)

    def store(self, value: Concrete) -> None:
        value = self._storable(value)
        undo = context.undo
        if undo is not None:
            undo.note(self)
        self.value, self.version = value, object()
        if id(self) in _staged:
            _staged.clear()
            jax.clear_caches()
            _warn_of_retracing()
        if undo is not None:
            undo.versions[self] = undo.versions[self][0], self.version


def note_reads(cells: Iterable[Cell]) -> None:
    """A user's jax.jit takes their values for constants, and must forget them when they change."""
    if interop.is_staging():
        _staged.update(map(id, cells))


@functools.cache
def _warn_of_retracing() -> None:
    warn(
        "A variable that jax.jit had read was assigned, so JAX must compile its functions again. "
        "tf.to_jax makes variables arguments, which costs no compile."
    )


class Journal(dict[Cell, Concrete]):
    """The value to which each cell that a transaction has written goes back, should that fail.

    A cell goes back no further than another thread's last update of it, which is never undone.
    """

    def __init__(self, outer: Journal | None) -> None:
        self.outer = outer  # of the transaction around it
        self.versions: dict[Cell, tuple[object, object]] = {}  # of that value, and the one written

    def note(self, cell: Cell) -> None:
        """Before a write."""
        if cell not in self or self.versions[cell][1] is not cell.version:
            self.versions[cell] = cell.version, cell.version
            self[cell] = cell.value

    def roll_back(self) -> None:
        with LOCK:
            for cell, value in self.items():
                old, written = self.versions[cell]
                if cell.version is written:
                    cell.value, cell.version = value, old

    def commit(self) -> None:
        outer = self.outer
        if outer is None:
            return
        for cell, value in self.items():
            old, written = self.versions[cell]
            if cell in outer and outer.versions[cell][1] is old:
                old, value = outer.versions[cell][0], outer[cell]
            outer.versions[cell], outer[cell] = (old, written), value


@contextmanager
def transaction() -> Iterator[None]:
    """If the block fails, its writes are undone. Running out of data is no failure."""
    undo = Journal(context.undo)
    try:
        with setting(undo=undo):
            yield
    except OutOfRangeError:
        undo.commit()
        raise
    except BaseException:
        undo.roll_back()
        raise
    undo.commit()


def _read_rule(*, variables: tuple[Cell]) -> Value:
    return Value(variables[0].dtype, with_fresh_symbols(variables[0].shape))


def _read_run(values: list[Concrete], attrs: Attrs) -> Concrete:
    note_reads(attrs["variables"])
    with LOCK:
        return attrs["variables"][0].value.alias()


def _assign_rule(value: Value, *, variables: tuple[Cell]) -> Shape:
    (cell,) = variables
    if value.dtype is not cell.dtype:
        raise ArgumentError(
            f"{cell.name} holds {cell.dtype.name}, and `value` is {value.dtype.name}. Use tf.cast."
        )
    if not rules.compatible(cell.shape, value.shape):
        raise ShapeError(
            f"{cell.name} has shape {show(cell.shape)}, and `value` has {show(value.shape)}. "
            "To let a size change, make the variable with None for it in `shape`."
        )
    return rules.merge(value.shape, with_fresh_symbols(cell.shape), "")


def _assign_run(values: list[Concrete], attrs: Attrs) -> Concrete:
    ASSIGN.infer(values, attrs)
    interop.refuse_update(attrs["variables"][0].name)
    with LOCK:
        attrs["variables"][0].store(values[0].alias())
    return values[0].alias()


# A tape counts the cells in an op's `variables` attribute as further operands, after the others.
READ = Op("read", {}, _read_rule, passes_gradient=True, run=_read_run)
ASSIGN = Op("assign", {"value": ANY}, _assign_rule, effect=True, run=_assign_run)
