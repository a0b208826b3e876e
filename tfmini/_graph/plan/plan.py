"""Plans: a graph cut into pieces wherever data decides a size or the host has to act."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any

from tfmini._core.context import HOST, context, setting
from tfmini._core.devices import Device, current_device, default_device
from tfmini._core.sizes import Symbol, all_known, is_known
from tfmini._core.state import ASSIGN, READ, transaction
from tfmini._core.values import Concrete, Value
from tfmini._engine.choice import Launch, is_final
from tfmini._engine.program import Builder, CannotCompile, Slot, needs_host
from tfmini._graph.graph import Graph, Node, Symbolic
from tfmini._graph.plan.needs import Need, Task, analyse
from tfmini._graph.plan.piece import Piece, Slots, Stretch, emit, touched_cells


class Driven:
    """A branch or a loop that the host drives."""

    def __init__(self, stretch: Stretch, wanted: Collection[Symbolic]) -> None:
        (task,) = stretch.tasks
        assert task.control is not None
        self.tasks, self.why, self.device = stretch.tasks, stretch.why, stretch.device
        self.control, self.writes = task.control, task.control.writes
        self.inputs = [value for value, need in zip(task.inputs, task.needs) if need]
        self.outputs = [result for result in task.node.results if result in wanted]

    def run(self, values: list[Any]) -> list[Any]:
        given, task = iter(values), self.tasks[0]
        results = self.control.drive([next(given) if need else None for need in task.needs])
        found = dict(zip(task.node.results, results))
        return [found[value] for value in self.outputs]


def _alone(task: Task) -> str:
    """Why a task can share a piece with no other, if that is so."""
    if task.on_host and task.control:
        return f"the host drives {task.node.op.name}"
    return f"{task.node.op.name} acts on the host" if task.on_host and task.node.op.effect else ""


def _masks_first(tasks: Sequence[Task]) -> list[Task]:
    """Each mask goes as early as it can, so that no cut need fall among the rows of another."""
    found: list[Task] = []
    for task in tasks:
        op, place = task.node.op, len(found)
        if task.node.is_sized_by_data and not (op.effect or op.check):
            makers = {value.node for value in task.inputs}
            place = max((i + 1 for i, each in enumerate(found) if each.node in makers), default=0)
        found.insert(place, task)
    return found


def _stretches(
    tasks: Sequence[Task],
    given: Collection[Symbolic],
    forced: dict[Node, str],
    home: Device | str | None,
) -> list[Stretch]:
    """Tasks in stretches. Each node in `forced` is one of its own, for the reason given.

    `home` is the caller's device, HOST in a pipeline, or None if no task names a device.
    """
    all_on_host = home is HOST
    mixed = not all_on_host and any(task.on_host for task in tasks)
    accelerated = mixed and default_device().type != "CPU"
    stretches: list[Stretch] = []
    computed: set[Symbolic] = set()  # in this stretch, and not known until it has run
    on_host = None  # whether this stretch runs there, once a task has decided that
    closed, sized = "", False  # why the last task ended its stretch, and whether by its shape
    for task in _masks_first(tasks) if accelerated else tasks:
        node, name = task.node, task.node.op.name
        alone = forced.get(node) or _alone(task)
        computes = task.need != Need.KNOWN and (node.op.kernel or task.control)
        # A view or a read among the host's tasks would bring a whole tensor from the accelerator.
        views = accelerated and task.need == Need.DATA and not needs_host(node.op, (), node.results)
        placed = not all_on_host and (task.on_host or computes or views)
        why = alone or closed
        known = [value for value, need in zip(task.inputs, task.needs) if need == Need.KNOWN]
        decides = any(value.node and value.node.op is READ for value in known)
        if not why and not computed.isdisjoint(known):
            why = f"data decides a size for {name}"
        if not why and placed and on_host not in (None, task.on_host):
            why = f"{name} runs on the host" if task.on_host else "the host has done its part"
        device = stretches[-1].device if stretches else None
        if not all_on_host and (computes or node.op is READ or node.op is ASSIGN):
            before, device = device, None if node.device is home else node.device
            if not why and stretches and device is not before:
                why = f"{name} runs on {device.label if device else 'another device'}"
        decides = decides or (bool(stretches) and device is not stretches[-1].device)
        if why or not stretches:
            reads = [] if alone or decides else _trailing_reads(stretches)
            stretches.append(Stretch(reads, why, sized and not alone, device))
            computed, on_host = {r for each in reads for r in each.node.results}, None
        stretches[-1].tasks.append(task)
        on_host = task.on_host if placed else on_host
        if task.need != Need.KNOWN:
            computed.update(result for result in node.results if result not in given)
        sized = task.on_host and not alone and node.is_sized_by_data
        closed = f"data decides the shape of {name}" if sized else alone
    return stretches if all_on_host else _cut_where_sizes_settle(stretches)


def _trailing_reads(stretches: list[Stretch]) -> list[Task]:
    """Take off the reads that end the last stretch: assign_add must read and write in one piece."""
    tasks = stretches[-1].tasks if stretches else []
    kept = len(tasks)
    while kept > 1 and tasks[kept - 1].node.op is READ:
        kept -= 1
    reads, tasks[kept:] = tasks[kept:], []
    return reads


def _cut_where_sizes_settle(stretches: list[Stretch]) -> list[Stretch]:
    """What follows the last use of a size that data decides is a piece apart, and compiles once."""
    varying: set[Symbol] = set()
    fixed: set[Symbol] = set()
    found = []
    for stretch in stretches:
        end = 0
        for position, task in enumerate(stretch.tasks, 1):
            read, made = symbols_in(task.inputs), symbols_in(task.node.results)
            fixed |= read - varying
            if read & varying or task.node.op.runs_on == "host":
                varying |= made - fixed
            assigns = end == position - 1 > 0 and task.node.op is ASSIGN
            end = position if (read | made) & varying or assigns else end
        rest = stretch.tasks[end:]
        if end and any(task.node.op.kernel or task.control for task in rest):
            found.append(stretch._replace(tasks=stretch.tasks[:end]))
            found.append(
                Stretch(rest, "the sizes that data decides end here", False, stretch.device)
            )
        else:
            found.append(stretch)
    return found


def symbols_in(values: Iterable[Value]) -> set[Symbol]:
    return {s for v in values for size in v.shape or () if not is_known(size) for s in size.symbols}


def _is_atomic(step: Piece | Driven) -> bool:
    return isinstance(step, Piece) or step.tasks[0].node.op.across_replicas


def _is_harmless(step: Piece | Driven) -> bool:
    """Whether it writes no variable, and can fail for no value and no shape."""
    return not step.writes and not any(
        task.on_host
        or task.control
        or task.node.indices
        or task.node.op.check_for(task.node.operands)
        or not all(all_known(value.shape) for value in task.inputs)
        for task in step.tasks
    )


def _placed(step: Piece | Driven) -> Callable[[list[Any]], list[Any]]:
    def run(values: list[Any]) -> list[Any]:
        with setting(device=step.device):
            return step.run(values)

    return run if step.device else step.run


class Schedule:
    """Pieces and driven steps in order, and the wiring between them."""

    def __init__(
        self,
        tasks: Sequence[Task],
        inputs: Sequence[Symbolic],
        outputs: Sequence[Symbolic],
        always_compile: bool,
        home: Device | str | None = None,
        forced: dict[Node, str] | None = None,
    ) -> None:
        cuts, given = forced or {}, set(inputs)

        def split(piece: Piece, task: Task, why: str) -> Schedule:
            more = {**cuts, task.node: why}
            return Schedule(
                piece.tasks, piece.inputs, piece.outputs, always_compile, piece.device or home, more
            )

        self.steps: list[Piece | Driven] = []
        wanted = set(outputs) - given
        for stretch in reversed(_stretches(tasks, given, cuts, home)):
            first = stretch.tasks[0]
            if first.control and (first.on_host or first.node in cuts):
                self.steps.append(Driven(stretch, wanted))
            else:
                self.steps.append(Piece(stretch, wanted, given, always_compile, split))
            wanted.update(value for value in self.steps[-1].inputs if value not in given)
        self.steps.reverse()
        only = self.steps[0] if len(self.steps) == 1 else None
        if isinstance(only, Piece):
            only.is_whole = True
        # A step that fails has written nothing. So if none can fail after the only one that writes,
        # nothing need be kept for a rollback, and buffers may be donated.
        rest = list(itertools.dropwhile(lambda step: not step.writes, self.steps))
        self.undoes = bool(rest) and not (_is_atomic(rest[0]) and all(map(_is_harmless, rest[1:])))

        made = [value for step in self.steps for value in step.outputs]
        place = {value: position for position, value in enumerate(inputs)}
        constants = [value for value in wanted.difference(made) if value not in place]
        self.constants = [value.constant for value in constants]
        place.update({value: len(inputs) + i for i, value in enumerate([*constants, *made])})
        self.results = [place[value] for value in outputs]
        self.wiring: list[tuple[Callable[[list[Any]], list[Any]], list[int], set[int]]] = []
        alive = set(self.results)
        for step in reversed(self.steps):
            places = [place[value] for value in step.inputs]
            self.wiring.insert(0, (_placed(step), places, set(places) - alive))
            alive.update(places)
        direct = only and only.inputs == list(inputs) and only.outputs == list(outputs)
        # It needs no wiring.
        self.alone = only if isinstance(only, Piece) and direct and not only.device else None
        self.run: Callable[[list[Any]], list[Any]] = self.alone.run if self.alone else self.__call__

    def __call__(self, values: Sequence[object]) -> list[Any]:
        if not self.undoes:
            return self._run(values)
        with transaction():
            return self._run(values)

    def _run(self, values: Sequence[object]) -> list[Any]:
        known = [*values, *self.constants]
        for run, places, dead in self.wiring:
            known += run([known[place] for place in places])
            for place in dead:
                known[place] = None
        results = [known[place] for place in self.results]
        # Each is a new value, as those of a piece are, so that a tape can tell them apart.
        return [value.alias() if isinstance(value, Concrete) else value for value in results]


class Plan:
    """How to get `outputs` from `inputs`. Every effect runs, or just those in `effects`."""

    def __init__(
        self,
        nodes: Sequence[Node],
        inputs: Sequence[Symbolic],
        outputs: Sequence[Symbolic],
        always_compile: bool = False,
        effects: Collection[Node] | None = None,
        shape_only: frozenset[Symbolic] = frozenset(),
    ) -> None:
        self.inputs, self.outputs = inputs, outputs
        self.always_compile, self.shape_only = always_compile, shape_only
        wanted = {value: Need.SHAPE if value in shape_only else Need.DATA for value in outputs}
        self.tasks, needs = analyse(nodes, set(inputs), wanted, effects, always_compile)
        self.needs = [needs.get(value, Need.NOTHING) for value in inputs]
        self.reads, self.writes = touched_cells(self.tasks)
        self.names_devices = any(task.node.device for task in self.tasks)
        self._schedules: dict[Device | str | None, Schedule] = {}

    @classmethod
    def of(
        cls,
        graph: Graph,
        outputs: Sequence[Symbolic],
        always_compile: bool,
        shape_only: frozenset[Symbolic] = frozenset(),
    ) -> Plan:
        """The plan of a finished graph, which is made once."""
        key = (tuple(outputs), always_compile, shape_only)
        if key not in graph.memo:
            graph.memo[key] = cls(
                graph.nodes, graph.inputs, outputs, always_compile, None, shape_only
            )
        return graph.memo[key]

    @property
    def schedule(self) -> Schedule:
        """The one for a call from this thread's device."""
        home = HOST if context.device is HOST else current_device() if self.names_devices else None
        if home not in self._schedules:
            made = Schedule(
                self.tasks,
                self.inputs,
                self.outputs,
                self.always_compile and home is not HOST,
                home,
            )
            self._schedules.setdefault(home, made)
        return self._schedules[home]

    @functools.cached_property
    def compiles_whole(self) -> bool:
        scopes = (
            v.graph.scope for task in self.tasks if task.node.device for v in task.node.results
        )
        home = next((s if isinstance(s, Device) else default_device() for s in scopes), None)
        stretches = _stretches(self.tasks, set(self.inputs), {}, home)
        elsewhere = any(stretch.device for stretch in stretches)
        return len(stretches) <= 1 and not (elsewhere or any(task.on_host for task in self.tasks))

    @property
    def has_compiled(self) -> bool:
        return any(isinstance(s, Piece) and s.programs.executables for s in self.schedule.steps)

    def run(self, values: list[Any]) -> list[Any]:
        return self.schedule.run(values)

    def shortest_run(self, found: Callable[[Launch], None]) -> Callable[[list[Any]], list[Any]]:
        """`run` for this thread and values of one key. `found` is told of a shorter way still."""
        piece = self.schedule.alone
        if piece is None or piece.cells or piece.keyed:
            return self.schedule.run

        def run(values: list[Any]) -> list[Any]:
            results = piece.run(values)
            launch = piece.programs.thread.chosen.get(piece.key(values))
            if launch and is_final(launch):
                found(launch)
            return results

        return run

    def emit(self, builder: Builder, operands: Sequence[Slot | None]) -> list[Slot]:
        """Add all of it to another program."""
        slots = Slots(zip(self.inputs, operands))
        for value, slot in slots.items():  # what a branch saved is a mere scalar if it never ran
            if slot is not None and value.shape and slot.shape == ():
                raise CannotCompile("it reads what a branch that did not run would have saved")
        emit(builder, self.tasks, slots)
        return [slots[value] for value in self.outputs]
