"""Programs: ops specialised to concrete shapes, ready for either engine.

A Builder runs each op's rule once, folds what XLA must know at compile time, and keeps a list of
steps. Running those with `xp = numpy` is the host engine; running them with `xp = jax.numpy` under
`jax.jit` is compiling. An eager op is a program of one op.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Container, Iterable, Sequence
from typing import Any, NamedTuple, cast

import jax
import numpy as np

from tfmini._core import devices, hooks, limits
from tfmini._core.context import HOST, context, setting
from tfmini._core.dtypes import SHAPE_OF, DType, as_dtype, string
from tfmini._core.errors import InternalError, OpError, Source
from tfmini._core.op import Array, Attrs, Namespace, Op, as_list
from tfmini._core.packed import MANY, Packed, unless_packed
from tfmini._core.sizes import KnownShape, Padded, Shape, all_known
from tfmini._core.state import Cell
from tfmini._core.values import Buffer, Concrete, Origin, Value, ValueKey, is_small
from tfmini._engine import checks, costs, denormals
from tfmini._engine.settings import settings

_CHECKED_ON_HOST = 4096  # elements: reading so few costs less than reading a status array
_KEPT_FROM = 2**14  # elements


class CannotCompile(Exception):
    """With these shapes a task has to run from the host, and its piece be cut around it."""

    def __init__(self, reason: str, task: Any = None) -> None:
        self.reason, self.task = reason, task


class Update(NamedTuple):
    """An op that can change its first operand in place."""

    op: Op
    operands: Sequence[Slot]
    attrs: Attrs


class Slot(Value):
    """A value while a program is built: in a register, or `known` already, or just a shape."""

    __slots__ = ("register", "stored", "known", "update")
    shape: KnownShape  # but for the last result of a piece on the host, which data may size

    def __init__(
        self, dtype: DType, shape: Shape, register: int | None = None, known: Array = None
    ) -> None:
        self.dtype, self.register, self.known = dtype, register, known
        self.shape = self.stored = cast(KnownShape, shape)  # the second is its register's
        self.update: Update | None = None

    @property
    def elements(self) -> np.ndarray | None:
        return self.known

    def viewed(self, shape: Shape) -> Slot:
        if shape is self.shape or (shape == self.shape and Padded not in map(type, shape or ())):
            return self
        known = None if self.known is None else self.known.reshape(shape)
        view = Slot(self.dtype, shape, self.register, known)
        view.stored = self.stored
        return view


class Frame:
    """One run of a program."""

    __slots__ = ("xp", "registers", "status", "faults", "tally", "in_memory")

    def __init__(self, xp: Namespace, size: int) -> None:
        self.xp = xp
        self.registers: list[Array] = [None] * size
        self.status: Array = None  # under XLA, the first failed check so far
        self.faults: list[checks.Report] = []
        self.tally: costs.Tally | None = None  # on NumPy, what the steps of loops are charged to
        self.in_memory: Container[int | None] = ()  # registers that XLA must not fuse away

    def get(self, slot: Slot) -> Array:
        if slot.register is None:
            return slot if slot.known is None else self.xp.asarray(slot.known)
        array = self.registers[slot.register]
        if array.__class__ is Packed:
            array = array.objects
        return array if slot.stored is slot.shape else array.reshape(slot.shape)

    def set(self, slot: Any, array: Array) -> None:
        self.registers[slot.register] = array


Step = Callable[[Frame], None]


class Block:
    """Steps in order: those of a program, a branch or a loop body."""

    def __init__(self) -> None:
        self.steps: list[Step] = []
        self.made: set[int] = set()
        self.kernels: list[tuple[Step, Sequence[Slot], list[Slot]]] = []  # with operands, results
        self.last_use: dict[int, int] = {}  # the position of the step, for each register
        self.dead: list[list[int]] = []  # the registers that nothing reads after each step

    def add(
        self,
        step: Step,
        reads: Iterable[Slot | None],
        writes: Sequence[Slot] = (),
        inner: Iterable[Block] = (),
    ) -> None:
        """A step that runs `inner` blocks reads what they read, and outlives what they leave."""
        for block in inner:
            self.made |= block.made
            self.last_use.update(dict.fromkeys(block.last_use, len(self.steps)))
        self.made.update([slot.register for slot in writes if slot.register is not None])
        for slot in (*reads, *writes):
            if slot and slot.register is not None:
                self.last_use[slot.register] = len(self.steps)
        self.steps.append(step)

    def close(self, outputs: Iterable[Slot | None]) -> Block:
        kept = _registers(outputs)
        self.dead = [[] for _ in self.steps]
        for register in self.made - kept:
            self.dead[self.last_use[register]].append(register)
        self.made &= kept
        self.last_use = dict.fromkeys(kept.union(self.last_use), 0)
        return self

    def run(self, frame: Frame) -> None:
        registers, frees = frame.registers, frame.xp is np
        for step, dead in zip(self.steps, self.dead):
            step(frame)
            for register in dead if frees else ():
                registers[register] = None


def _registers(slots: Iterable[Slot | None]) -> set[int]:
    return {slot.register for slot in slots if slot and slot.register is not None}


class Builder:
    """Collects the steps of a program. Its arguments take the first registers."""

    def __init__(self, arguments: Sequence[Value]) -> None:
        self.arguments = [_argument(value, register) for register, value in enumerate(arguments)]
        self.keys = [value.key for value in arguments]
        self.size = len(arguments)
        self.block = Block()
        self.early_checks: list[Step] = []  # of small arguments, run on the host before a launch
        self.checked_early: set[int] = set()
        self.state: dict[Cell, Slot] = {}
        # A product reads its operands from memory. Unless told, XLA's CPU code computes them again
        # for each other reader, a whole chain of residuals at times, or inside a slow transpose.
        self.in_memory: set[int] = set()
        self.packed: set[int] = set()  # the registers that kernels take as Packed
        self.depth = 0  # of branches and loop bodies
        self.has_checks = self.host_only = self.has_vmap = False
        self.length = self.largest = 0  # the kernels, in branches and loops too; the most elements
        self.cost = 0.0  # on NumPy, less the steps of loops

    def fresh(self, value: Value) -> Slot:
        self.size += 1
        return Slot(value.dtype, value.shape, self.size - 1)

    def infer(self, op: Op, operands: Sequence[Slot], attrs: Attrs) -> list[Value]:
        return as_list(op.infer(operands, attrs, dtypes_checked=True))

    def emit(
        self,
        op: Op,
        operands: Sequence[Slot],
        attrs: Attrs,
        results: Sequence[Value],
        fold: bool = False,
        source: Source | None = None,
    ) -> list[Slot]:
        """Add `op`, whose rule gave `results`. With `fold`, compute them now if possible."""
        if settings.checks and op.check_for(operands):
            self._emit_check(op, operands, attrs, source)
        return self.emit_kernel(op, operands, attrs, results, fold, source)

    def emit_kernel(
        self,
        op: Op,
        operands: Sequence[Slot],
        attrs: Attrs,
        results: Sequence[Value],
        fold: bool,
        source: Source | None,
    ) -> list[Slot]:
        if op.kernel is None or (op.conforms and operands[0].shape == results[0].shape):
            return [operand.viewed(result.shape) for operand, result in zip(operands, results)]
        counts = [math.prod(result.shape) if all_known(result.shape) else -1 for result in results]
        if not (any(counts) or op.effect):
            return [Slot(r.dtype, r.shape, known=np.zeros(r.shape, r.dtype.numpy)) for r in results]

        operands = [
            Slot(slot.dtype, slot.shape) if op.operand(position)[1] is SHAPE_OF else slot
            for position, slot in enumerate(operands)
        ]
        for result, count in zip(results, counts):
            if count > 2**24:
                limits.check_memory(result, op.name)
        slots = [self.fresh(result) for result in results]
        step = kernel_step(op, operands, attrs, slots, source)
        if (fold or (op.elements and all(map(is_size_like, results)))) and all(
            slot.register is None for slot in operands
        ):
            frame = Frame(np, self.size)
            _run_now(step, frame)
            return [Slot(slot.dtype, slot.shape, known=frame.get(slot)) for slot in slots]

        first = operands[0] if op.packed and operands[0].dtype is string else None
        if op.packed and first and first.register is not None:
            cuts = not all([all_known(slot.shape) for slot in slots])  # few strings may give many
            if cuts or costs.count(first) >= MANY:
                self.packed.add(first.register)
                step = _packed_step(op.packed, operands, attrs, slots, step, cuts)
        if op.multiplies:
            self.in_memory |= _registers(s for s in operands if costs.count(s) >= _KEPT_FROM)
        if op.in_place:
            slots[0].update = Update(op, operands, attrs)
        self.largest = max(self.largest, *counts, *map(costs.count, operands), 0)
        self.length, self.cost = self.length + 1, self.cost + costs.of_step(op, operands, results)
        self.host_only = self.host_only or needs_host(op, operands, results)
        self.block.add(step, operands, slots)
        if not op.effect:
            self.block.kernels.append((step, operands, slots))
        return slots

    def _emit_check(
        self, op: Op, operands: Sequence[Slot], attrs: Attrs, source: Source | None
    ) -> None:
        assert op.check is not None
        find, read = op.check.find, [operands[position] for position in op.check.reads]
        operands = [
            slot if position in op.check.reads else Slot(slot.dtype, slot.shape)
            for position, slot in enumerate(operands)
        ]

        def step(frame: Frame) -> None:
            if frame.xp is np:
                checks.raise_if(find(np, *map(frame.get, operands), **attrs), op.name, source)
            elif frame.status is not None and not early:
                fault = find(frame.xp, *map(frame.get, operands), **attrs)
                frame.status = checks.note(frame.status, fault, frame.faults, op.name, source)

        registers = {slot.register for slot in read if slot.register is not None}
        if not registers:
            _run_now(step, Frame(np, 0))
            return
        early = not (self.depth or self.has_checks) and max(registers) < len(self.arguments)
        early = early and sum(math.prod(slot.shape) for slot in read) <= _CHECKED_ON_HOST
        early = early and settings.checks != "deferred"  # to read an argument is to wait
        if early:
            self.early_checks.append(step)
            self.checked_early |= registers
        self.has_checks = self.has_checks or not early
        self.host_only = self.host_only or needs_host(op, read, ())
        self.block.add(step, read)


@denormals.flushed
@np.errstate(all="ignore")
def _run_now(step: Step, frame: Frame) -> None:
    step(frame)


def kernel_of(op: Op, values: Iterable[Value]) -> Any:
    """A kernel that may run the user's code, or that reads or writes text, keeps denormals."""
    kernel: Any = op.kernel
    if op.runs_on == "host" and (op.effect or any(v.dtype.is_on_host for v in values)):
        return kernel and denormals.kept(kernel)
    if op.runs_on != "xla" and op.in_doubt is None:
        return kernel

    def or_through_xla(xp: Namespace, *arrays: Array, **attrs: Any) -> Any:
        if xp is not np:
            return kernel(xp, *arrays, **attrs)
        if op.in_doubt:
            results = kernel(xp, *arrays, **attrs)
            if devices.forked or not op.in_doubt(*arrays, *as_list(results), **attrs):
                return results
        return _through_xla(op, arrays, attrs)

    return or_through_xla


def is_size_like(value: Value) -> bool:
    return (value.dtype.is_integer or value.dtype.is_bool) and is_small(value.shape)


def needs_host(op: Op, operands: Sequence[Value], results: Sequence[Value]) -> bool:
    return op.runs_on == "host" or any(v.dtype.is_on_host for v in (*operands, *results))


def _argument(value: Value, register: int) -> Slot:
    if not isinstance(value, Concrete):
        return Slot(value.dtype, value.shape)
    slot = Slot(value.dtype, value.shape, register)
    if value.key.stored != value.shape:
        slot.stored = value.key.stored
    return slot


def kernel_step(
    op: Op, operands: Sequence[Slot], attrs: Attrs, slots: Sequence[Slot], source: Source | None
) -> Step:
    kernel = kernel_of(op, (*operands, *slots))

    def step(frame: Frame) -> None:
        xp = frame.xp
        try:
            results = kernel(xp, *map(frame.get, operands), **attrs)
        except OpError as error:
            raise error._reworded(after=str(source or "")) from error.__cause__
        if len(slots) == 1 and results.__class__ is not list:
            results = (results,)
        for slot, result in zip(slots, results or ()):
            array = xp.asarray(result, slot.dtype.numpy)
            if array.shape != slot.shape and all_known(slot.shape):
                raise InternalError(f"{op.name}: its kernel gave {array.shape}, its rule {slot!r}.")
            if slot.register in frame.in_memory:
                array = jax.lax.optimization_barrier(array)
            frame.set(slot, array)

    return step


def _packed_step(
    kernel: Callable[..., object],
    operands: Sequence[Slot],
    attrs: Attrs,
    slots: list[Slot],
    plain: Step,
    cuts: bool,
) -> Step:
    def step(frame: Frame) -> None:
        x = frame.registers[cast(int, operands[0].register)]
        frame.set(operands[0], x := x if x.__class__ is Packed else Packed.of(x))
        pays = x.is_many_and_short or (cuts and x.is_much)
        results = kernel(x, *map(frame.get, operands[1:]), **attrs) if pays else None
        if results is None:
            return plain(frame)
        for slot, result in zip(slots, as_list(results)):
            shape = slot.shape if all_known(slot.shape) else result.shape
            frame.set(slot, unless_packed(result, slot.dtype.numpy).reshape(shape))

    return step


@denormals.kept
def _through_xla(op: Op, arrays: Sequence[Array], attrs: Attrs) -> list[Array]:
    values = [
        Concrete.of(array, as_dtype(array.dtype)) if isinstance(array, np.ndarray) else array
        for array in arrays
    ]
    with setting(device=None if context.device is HOST else context.device):
        return [result.numpy() for result in as_list(hooks.compiled_runner(op)(values, attrs))]


class Program:
    """Steps, and where each output comes from: a step, an argument, or a constant.

    It takes values like those its builder had. `updates` lists (argument, weak reference to its
    cell, new value) for each variable whose old buffer it may reuse.
    """

    def __init__(
        self,
        builder: Builder,
        outputs: Sequence[Slot],
        origin: Origin = Origin.DATA,
        updates: Sequence[tuple[int, Any, Slot]] = (),
    ) -> None:
        self.arguments, self.size = builder.arguments, builder.size
        self.block, self.steps = builder.block.close(outputs), builder.block.steps
        self.early_checks, self.checked_early = builder.early_checks, sorted(builder.checked_early)
        self.has_checks, self.host_only = builder.has_checks, builder.host_only
        self.inputs = [
            slot.register
            for slot in self.arguments
            if slot.register is not None and (self.host_only or not slot.dtype.is_on_host)
        ]
        self.in_memory, self.packed = builder.in_memory, builder.packed
        self.has_vmap = builder.has_vmap
        self.largest, self.length, self.cost = builder.largest, builder.length, builder.cost
        self.traced = any(builder.keys[i].origin is Origin.JAX_TRACER for i in self.inputs)
        self.origin, self.updates = Origin.JAX_TRACER if self.traced else origin, updates
        self.width = 0  # if it is one eager op, the number of its operands and results
        self.is_quick_on_numpy = False  # likewise
        self.results: list[Slot] = []  # one for each array that the steps leave
        self.places: dict[int, int] = {}  # the position among those of each register
        # JAX gives each result the first donated buffer of its shape, which should be its own.
        for *_, new in sorted(updates, key=lambda update: update[0]):
            self._output(new, builder.keys)
        self.outputs = [self._output(slot, builder.keys) for slot in outputs]

    def _output(self, slot: Slot, keys: list[Any]) -> tuple[Any, Any]:
        """Its key, and its buffer or the position of that among arguments and then results."""
        if slot.register is None:
            if slot.known is None:
                return None, Value(slot.dtype, slot.shape)
            origin = Origin.SIZES if is_size_like(slot) and slot.known.size else Origin.DATA
            constant = Concrete.of(slot.known, slot.dtype, origin)
            return constant.key, constant.buffer
        if slot.register < len(keys):
            return ValueKey(slot.dtype, slot.shape, *keys[slot.register][2:]), slot.register
        if slot.register not in self.places:
            self.places[slot.register] = len(self.results)
            self.results.append(slot.viewed(slot.stored))
        position = len(keys) + self.places[slot.register]
        if not all_known(slot.shape):
            return slot.dtype, position
        origin = (
            Origin.DATA if self.origin is Origin.SIZES and not is_size_like(slot) else self.origin
        )
        return ValueKey(slot.dtype, slot.shape, slot.stored, origin), position

    def run(
        self,
        xp: Namespace,
        arrays: Sequence[Array],
        status: Array = None,
        tally: costs.Tally | None = None,
        on_cpu: bool = False,
    ) -> Frame:
        frame = Frame(xp, self.size)
        frame.status, frame.tally = status, tally
        frame.in_memory = self.in_memory if on_cpu else ()
        for register, array in zip(self.inputs, arrays):
            frame.registers[register] = array
        self.block.run(frame)
        return frame

    def arrays_in(self, frame: Frame) -> list[Array]:
        return [frame.registers[slot.register] for slot in self.results]  # type: ignore[index]

    def assemble(self, values: Sequence[Any], buffers: Sequence[Buffer] = ()) -> list[Any]:
        """The outputs, given the arguments and the buffers of the results."""
        count, outputs = len(values), []
        for key, place in self.outputs:
            if place.__class__ is int:
                place = values[place].buffer if place < count else buffers[place - count]
            if key.__class__ is DType:  # only the data tells the shape
                key = ValueKey(key, place.array.shape, place.array.shape, Origin.DATA)
            outputs.append(place if key is None else Concrete(key, place))
        return outputs
