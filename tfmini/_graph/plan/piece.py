"""Pieces: stretches of a graph that compile as one, once for each set of shapes."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable, Collection, Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from tfmini._core import devices, interop
from tfmini._core.context import HOST, context
from tfmini._core.devices import JAX_DEVICE, PRECISION, Device
from tfmini._core.dtypes import DType, variant
from tfmini._core.errors import OpError
from tfmini._core.sizes import KnownShape, all_known
from tfmini._core.state import ASSIGN, LOCK, READ, Cell, note_reads
from tfmini._core.values import Concrete, Origin, Value, key_of
from tfmini._engine import costs
from tfmini._engine.choice import Launch, Programs, keep
from tfmini._engine.costs import Tally
from tfmini._engine.program import Builder, CannotCompile, Program, Slot, is_size_like
from tfmini._engine.settings import log_placement, settings
from tfmini._engine.xla import Unready
from tfmini._graph.graph import KnownFrom, Symbolic
from tfmini._graph.plan import direct, history
from tfmini._graph.plan.buckets import Buckets
from tfmini._graph.plan.needs import Need, Task
from tfmini._graph.plan.padding import is_padded

_LONG = 64  # steps: a longer piece is worth an estimate before it starts on NumPy


class Slots(dict[Symbolic, Any]):
    """The slot of each value of a graph, while a program is built."""

    def __missing__(self, value: Symbolic) -> Slot:
        assert value.constant is not None
        return Slot(value.dtype, value.shape, known=value.constant.numpy())


def emit(builder: Builder, tasks: Sequence[Task], slots: Slots, open_end: bool = False) -> None:
    """Specialise tasks to the shapes of their inputs. With `open_end`, data may size the last."""
    for task in tasks:
        node = task.node
        operands = [slots[v] if need else None for v, need in zip(task.inputs, task.needs)]
        if node.saved_results is not None:
            results: Any = operands
        elif task.control is not None:
            try:
                results = task.control.emit(builder, operands)
            except OpError:  # it must only be raised if that code runs
                raise CannotCompile("a branch or body may fail for these shapes", task) from None
            except CannotCompile as inner:
                raise CannotCompile(inner.reason, task) from None
        else:
            try:
                results = _emit_op(builder, task, operands, open_end and task is tasks[-1])
            except OpError as error:
                raise error._reworded(after=str(node.source or "")) from None
        for value, slot in zip(node.results, results):
            slots.setdefault(value, slot)  # a value that was fed keeps its slot


def _emit_op(builder: Builder, task: Task, operands: list[Any], open_end: bool) -> list[Slot]:
    node = task.node
    op, attrs = node.op, node.attrs
    if op is READ:
        return [builder.state[attrs["variables"][0]]]
    if node.indices:
        count = len(node.operands)
        if any(slot.known is None or is_padded(slot.shape) for slot in operands[count:]):
            raise CannotCompile("padding would decide a size", task)
        attrs = direct.index_values(node, [slot.known for slot in operands[count:]])
        operands = operands[:count]
    results = builder.infer(op, operands, attrs)
    if op is ASSIGN:
        builder.state[attrs["variables"][0]] = operands[0]
        return operands
    if op.runs_on != "xla" and not open_end and not all([all_known(r.shape) for r in results]):
        raise CannotCompile("its shape depends on values", task)
    if task.need == Need.SHAPE and (op.kernel or op.check):
        return [Slot(result.dtype, result.shape) for result in results]
    fold = task.need == Need.KNOWN or (
        bool(results)
        and node.results[0].static == KnownFrom.SHAPES
        and all(map(is_size_like, results))
    )
    return builder.emit(op, operands, attrs, results, fold, node.source)


def touched_cells(tasks: Sequence[Task]) -> tuple[dict[Cell, None], dict[Cell, None]]:
    """The cells that tasks read, and those that they write."""
    reads: dict[Cell, None] = {}
    writes: dict[Cell, None] = {}
    for node, *_, control in tasks:
        if control is not None:
            reads |= control.reads
            writes |= control.writes
        elif node.saved_results is None and (node.op is READ or node.op is ASSIGN):
            (reads if node.op is READ else writes)[node.attrs["variables"][0]] = None
    return reads, writes


class Stretch(NamedTuple):
    """Tasks with no cut between them."""

    tasks: list[Task]
    why: str  # it is cut from the one before
    sized_by_data: bool = False  # it follows an op, such as a mask, whose shape data decides
    device: Device | None = None  # where it runs, if not where its caller does


class Piece:
    """Tasks that run as one program, keyed by their inputs' shapes and by some inputs' values.

    `split(task, reason)` gives the schedule to run in its place when a task cannot compile.
    """

    def __init__(
        self,
        stretch: Stretch,
        wanted: Collection[Symbolic],
        given: Collection[Symbolic],
        always_compile: bool,
        split: Callable[[Piece, Task, str], Any],
    ) -> None:
        tasks = self.tasks = stretch.tasks
        self.why, self.split, self.device = stretch.why, split, stretch.device
        made = {r: None for task in tasks for r in task.node.results if r not in given}
        uses: dict[Symbolic, int] = {}
        for task in tasks:
            for value, need in zip(task.inputs, task.needs):
                if need and value not in made and (value in given or not value.is_literal):
                    uses[value] = max(uses.get(value, Need.NOTHING), need)
        self.inputs, self.needs = list(uses), list(uses.values())
        self.outputs = [value for value in made if value in wanted]
        self.keyed = [position for position, need in enumerate(self.needs) if need == Need.KNOWN]
        reads, writes = touched_cells(tasks)
        self.cells, self.writes = list(reads | writes), list(writes)
        self.needs += [Need.DATA] * len(self.cells)  # their values follow the inputs
        self.history = history.of(self)
        name = self.history.name if self.history else "a graph"
        self.programs = Programs(
            name,
            always_compile,
            len(tasks),
            bool(self.cells),
            any(cell.owner for cell in writes),
            self.history,
        )
        self.sized_by_data = stretch.sized_by_data
        self.length = sum(t.need == Need.DATA and t.node.op.kernel is not None for t in tasks)
        self.is_whole = False  # a lesser piece that only does arithmetic on sizes stays on the host
        self.interprets, self.on_host = direct.can_interpret(tasks), any(t.on_host for t in tasks)
        self.splits: dict[Any, Any] = {}

    def run(self, values: list[Any]) -> list[Any]:
        if not self.cells:
            return self._launch(values)(values)
        if self.writes:
            interop.refuse_update(self.writes[0].name)
        else:
            note_reads(self.cells)
        while True:
            try:
                with LOCK:
                    arguments = values + [cell.value for cell in self.cells]
                    launch = self._launch(arguments)
                    if launch not in self.splits.values():
                        return self._run_and_store(launch, arguments)
            except Unready as unready:
                prepare = unready.prepare
            else:
                return launch(values)
            prepare()

    def _run_and_store(self, launch: Launch, arguments: list[Any]) -> list[Any]:
        if context.undo is not None:
            for cell in self.writes:
                context.undo.note(cell)  # which also keeps its buffer from being donated
        results, count = launch(arguments), len(self.outputs)
        try:
            self._store(results[count:])
        except KeyboardInterrupt:
            self._store(results[count:])
            raise
        return results[:count]

    def _store(self, values: list[Any]) -> None:
        for cell, value in zip(self.writes, values):
            cell.store(value)

    def key(self, values: Sequence[Any]) -> tuple[Hashable, ...]:
        key = (context.device or JAX_DEVICE.value, PRECISION.value, *map(key_of, values))
        if self.keyed:
            key += tuple([_fingerprint(values[position].numpy()) for position in self.keyed])
        return key

    def shapes_in(self, key: Any) -> list[KnownShape]:
        return [each.shape for each in key[2 : 2 + len(self.needs)]]

    def _launch(self, values: list[Any]) -> Launch:
        programs, key = self.programs, self.key(values)
        launch = programs.thread.chosen.get(key)
        if launch is not None:
            return launch
        if settings.logs_placement:
            log_placement(task.node.op.name for task in self.tasks if task.node.op.kernel)
        if self.history:
            self.history.specialised(self, values)
        meanwhile = functools.partial(self._buckets.meanwhile, values, key)
        if self.interprets and self._takes(values):
            if self.on_host or (context.device is HOST and not programs.always_compile):
                return keep(programs.thread.chosen, key, self._interpret)
            if not programs.compiles_at_once(self.length):
                return programs.defer(key, self.build, meanwhile(self._interpret), self.length)
        return programs.choose(key, self.build, values, meanwhile)

    @functools.cached_property
    def _buckets(self) -> Buckets:
        return Buckets(self)

    def _takes(self, values: list[Any]) -> bool:
        """Whether these are plain values of the traced dtypes, as the interpreter assumes."""
        for value, traced in zip(values, self.inputs):
            if value.dtype is not traced.dtype or interop.is_tracer(value):
                return False
        return context.device in (None, HOST)

    @functools.cached_property
    def _interpreter(self) -> Callable[..., list[Any]]:
        # The sizes that a mask gives recur, where those of changing arguments seldom do.
        remembered = self.programs.most_uncompiled if self.sized_by_data else 4
        return direct.interpreter(
            self.tasks, [*self.inputs, *self.cells], [*self.outputs, *self.writes], remembered
        )

    @functools.cached_property
    def _made(self) -> list[tuple[DType, Origin]]:
        """The dtype and the origin of each result."""
        outputs = [
            (v.dtype, v.static == KnownFrom.SHAPES and is_size_like(v)) for v in self.outputs
        ]
        outputs += [(cell.dtype, False) for cell in self.writes]
        return [(dtype, Origin.SIZES if is_size else Origin.DATA) for dtype, is_size in outputs]

    @functools.cached_property
    def _least_cost(self) -> float:
        """On NumPy, by the sizes that the trace knows."""
        nodes = [t.node for t in self.tasks if t.need == Need.DATA and t.node.saved_results is None]
        return sum(costs.of_step(n.op, n.operands, n.results) for n in nodes if n.op.kernel)

    def _interpret(self, values: Sequence[Any], tally: Tally | None = None) -> list[Any]:
        if tally and self.length > _LONG:
            tally.expect(self._least_cost)
        if tally and devices.has_accelerator:
            tally.add(costs.of_transfers(values))
        given = [v if need == Need.SHAPE else v.numpy() for v, need in zip(values, self.needs)]
        return [
            Concrete.of(array, *made) if array.__class__ is np.ndarray else array
            for array, made in zip(self._interpreter(given, tally or Tally()), self._made)
        ]

    def arguments(self, values: Sequence[Value]) -> list[Value]:
        """What a builder takes: those whose data is not needed get no register."""
        return [
            v
            if n == Need.DATA or (n == Need.SHAPE and v.dtype is variant)
            else Value(v.dtype, v.shape)
            for v, n in zip(values, self.needs)
        ]

    def emit(
        self, builder: Builder, values: Sequence[Any], slots: Slots | None = None
    ) -> tuple[list[Slot], list[Any]]:
        """The outputs with the cells' new values, and the updates that may be made in place."""
        slots = Slots() if slots is None else slots
        slots.update(zip(self.inputs, builder.arguments))
        for position in self.keyed:
            slots[self.inputs[position]].known = values[position].numpy()
        old = dict(zip(self.cells, builder.arguments[len(self.inputs) :]))
        builder.state = dict(old)
        emit(builder, self.tasks, slots, open_end=True)
        outputs = [slots[value] for value in self.outputs] + [builder.state[c] for c in self.writes]
        returned = {slot.register for slot in outputs}
        return outputs, [
            (old[cell].register, weakref.ref(cell), new)
            for cell, new in zip(self.writes, outputs[len(self.outputs) :])
            if old[cell].register not in returned and _same_layout(old[cell], new)
        ]

    def build(self, values: Sequence[Any]) -> Any:
        builder, slots = Builder(self.arguments(values)), Slots()
        try:
            outputs, updates = self.emit(builder, values, slots)
        except CannotCompile as cut:
            if cut.task.node not in self.splits:
                self.splits[cut.task.node] = self.split(self, cut.task, cut.reason)
            return self.splits[cut.task.node]
        on_sizes = not (self.is_whole or self.cells or any(task.control for task in self.tasks))
        on_sizes = on_sizes and all(
            s.register is None or is_size_like(s) for s in slots.values() if s
        )
        return Program(builder, outputs, Origin.SIZES if on_sizes else Origin.DATA, updates)


def _same_layout(old: Slot, new: Slot) -> bool:
    return old.shape == new.shape and old.stored == new.stored


def _fingerprint(array: np.ndarray) -> Any:
    return tuple(array.flat) if array.dtype.hasobject else array.tobytes()
