"""A step as one executable: its plan under shard_map, on a mesh of all the replicas' devices."""

from __future__ import annotations

import functools
import zlib
from collections.abc import Sequence
from concurrent.futures import Future
from contextlib import nullcontext
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from tfmini._core import interop, limits
from tfmini._core.context import context, setting
from tfmini._core.devices import PRECISION, device_of
from tfmini._core.errors import OpError
from tfmini._core.state import ASSIGN, LOCK, READ, Cell
from tfmini._core.values import Buffer, Concrete, Origin, ValueKey
from tfmini._engine import buffers, checks, compiler, xla
from tfmini._engine.choice import keep
from tfmini._engine.program import Builder, CannotCompile, Program, Slot
from tfmini._engine.settings import settings
from tfmini._graph.plan import needs
from tfmini._graph.plan.plan import Plan
from tfmini._training.distribution.group import FIRST, GATHER, MEAN, SUM, ReplicaGroup

_AXIS, _NAME = "replicas", "the step of strategy.run"


class MeshBuilder(Builder):
    """Builds what each replica runs. Only its programs may hold collectives."""

    TOP = 1  # the depth outside all branches and loops: not 0, so no check is left to the host

    def __init__(self, arguments: Sequence[Concrete]) -> None:
        super().__init__(arguments)
        self.depth = self.TOP
        self.collectives: list[Any] = []  # what every worker's program must have alike


def combined(array: Any, how: str, axis: int = 0) -> Any:
    """A collective, inside shard_map."""
    if how == GATHER:
        return jax.lax.all_gather(array, _AXIS, axis=axis % array.ndim, tiled=True)
    if how == FIRST:
        return jax.lax.all_gather(array, _AXIS)[0]
    total = jax.lax.psum(array, _AXIS)
    return total / jax.lax.axis_size(_AXIS) if how == MEAN else total


class _Mirrored(Buffer):
    """One device's part of a replicated array, so that a variable stays on the mesh."""

    __slots__ = ("whole",)

    def __init__(self, whole: Any, exposed: bool = True) -> None:
        part = whole.addressable_data(0)
        super().__init__(part, device_of(part.sharding))
        self.whole, self.exposed = whole, exposed


def _is_alone(cell: Cell, sharding: NamedSharding) -> bool:
    """Whether nothing but a cell can read its array on the mesh, so that it may be donated."""
    if context.undo is not None or not isinstance(cell.value.buffer, _Mirrored):
        return False
    return cell.value.buffer.whole.sharding == sharding and buffers.is_only_value(cell)


def _held(like: Any, buffer: Buffer, scalar: tuple[int, ...] = ()) -> Concrete:
    """Data of the dtype and shape of `like`. `buffer` holds a scalar in the shape `scalar`."""
    return Concrete(ValueKey(like.dtype, like.shape, like.shape or scalar, Origin.DATA), buffer)


@functools.cache
def _shardings(devices: tuple[Any, ...], workers: int) -> tuple[NamedSharding, NamedSharding]:
    """Of an array that is split between the replicas, and of one that each has whole."""
    mine = [device.jax for device in devices]
    everyone = sorted(jax.devices(mine[0].platform), key=lambda d: (d.process_index, d.id))
    mesh = Mesh(np.array(mine if workers == 1 else everyone), (_AXIS,))
    return NamedSharding(mesh, PartitionSpec(_AXIS)), NamedSharding(mesh, PartitionSpec())


class MeshStep:
    """A plan whose first `count` inputs differ between replicas, compiled once for each shape."""

    def __init__(self, group: ReplicaGroup, plan: Plan, count: int) -> None:
        self.group, self.plan, self.count = group, plan, count
        # The logical devices of one GPU make no mesh.
        self.has_mesh = len({device.jax for device in group.devices}) == len(group.devices)
        if self.has_mesh:
            self.split, self.whole = _shardings(group.devices, group.workers.count)
        self.writes = list(plan.writes)
        self.cells = [cell for cell in plan.reads | plan.writes if cell is not group.id]
        self.fed = [position for position, need in enumerate(plan.needs) if need == needs.Need.DATA]
        self.diverging = self._diverging()
        self.programs: dict[Any, _Program | None] = {}
        self.placed: dict[int, Any] = {}  # the last value of each shared input

    def _diverging(self) -> set[Any]:
        """The values and cells that may differ between replicas. Other cells need no merging."""
        group, plan = self.group, self.plan
        sums = [cell for cell in self.cells if group.merging(cell) == SUM]
        found = {group.id, *sums, *plan.inputs[: self.count if group.workers.count == 1 else None]}
        for node, inputs, *_, control in plan.tasks:
            cells = node.attrs["variables"] if node.op is READ or node.op is ASSIGN else ()
            reads = control.reads if control else cells * (node.op is READ)
            writes = control.writes if control else cells * (node.op is ASSIGN)
            if not (node.op.across_replicas or found.isdisjoint([*inputs, *reads])):
                found.update(node.results, writes)
        return found

    def run(self, rows: list[list[Any]]) -> list[list[Concrete]] | None:
        """Each replica's outputs for its inputs, or None unless all can run one program."""
        while True:
            try:
                return self._run(rows)
            except xla.Unready as unready:
                prepare = unready.prepare
            prepare()

    def _run(self, rows: list[list[Any]]) -> list[list[Concrete]] | None:
        with LOCK:
            with self.group.workers.failing_together():
                keys = [self._key(row) for row in rows]
                program = None
                if self.has_mesh and self.plan.compiles_whole and keys.count(keys[0]) == len(keys):
                    shapes = [cell.value.shape for cell in self.cells]
                    key = (settings.program_key(), PRECISION.value, *keys[0], *shapes)
                    if key not in self.programs:
                        keep(self.programs, key, self._build(rows[0], key))
                    program = self.programs[key]
            if not self.group.agree(program and program.mark) or program is None:
                return None
            return self._launch(program, rows)

    def _key(self, row: list[Any]) -> list[Any]:
        return [
            need and (value.shape, need == needs.Need.KNOWN and repr(value.numpy().tolist()))
            for value, need in zip(row, self.plan.needs)
        ]

    def _build(self, row: list[Any], key: object) -> _Program | None:
        plan, cells = self.plan, [*self.cells, self.group.id]
        given = [*(row[position] for position in self.fed), *(cell.value for cell in cells)]
        if any(value.dtype.is_on_host for value in (*given, *plan.outputs)):
            return None
        builder = MeshBuilder([_held(value, value.buffer) for value in given])
        builder.state = dict(zip(cells, builder.arguments[len(self.fed) :]))
        fed, operands = iter(builder.arguments), []
        for value, need in zip(row, plan.needs):
            known = value.numpy() if need == needs.Need.KNOWN else None
            rest = Slot(value.dtype, value.shape, known=known) if need else None
            operands.append(next(fed) if need == needs.Need.DATA else rest)
        try:
            outputs = plan.emit(builder, operands)
        except (CannotCompile, OpError):  # taking turns, the replicas run it or raise the error
            return None
        return None if builder.host_only else _Program(self, builder, outputs, key)

    def _launch(self, program: _Program, rows: list[list[Any]]) -> list[list[Concrete]]:
        arrays = [self._input(i, [row[i] for row in rows]) for i in self.fed]
        arrays += [self._state(cell, cell in program.donated) for cell in self.cells]
        program.compiled.used = True
        call, workers = program.compiled.call, self.group.workers
        if call is None:
            types = [jax.ShapeDtypeStruct(a.shape, a.dtype, sharding=a.sharding) for a in arrays]
            start = functools.partial(program.compile, types)
            if workers.count == 1:  # workers have agreed already, and cannot again
                raise xla.Unready(functools.partial(program.compiled.load, start, _NAME))
            call = program.compiled.load(start, _NAME)
        with workers.in_touch(), xla.uninterrupted() if program.donated else nullcontext():
            outputs, state, status = xla.invoke(call, arrays, False)
            for cell, slot, array in zip(self.writes, program.state, state):
                if cell in program.donated:  # its old value, if a check has failed
                    if context.undo is not None:
                        context.undo.note(cell)
                    cell.value = _held(slot, _Mirrored(array, exposed=False))
            # A lost worker must show before any variable changes, and on the CPU queued
            # collectives can starve each other of threads.
            if workers.count > 1 or self.group.devices[0].type == "CPU":
                jax.block_until_ready((outputs, state, status))
        if status is not None:
            checks.report(status.addressable_data(0), program.compiled.reports)
        with xla.uninterrupted():
            for cell, slot, array in zip(self.writes, program.state, state):
                cell.store(cell.value if cell in program.donated else _held(slot, _Mirrored(array)))
        results: list[list[Concrete]] = [[] for _ in rows]
        for slot, array in zip(program.outputs, outputs):
            parts = {shard.device: shard.data for shard in array.addressable_shards}
            for result, device in zip(results, self.group.devices):
                buffer = Buffer(parts[device.jax], device)
                buffer.exposed = True
                result.append(_held(slot, buffer, (1,)))
        return results

    def _spread(self, values: Sequence[Concrete], sharding: NamedSharding) -> Any:
        """One array of the mesh, from a part for each local device."""
        shape = values[0].shape if sharding is self.whole else values[0].shape or (1,)
        total = shape if sharding is self.whole else (shape[0] * self.group.size, *shape[1:])
        if sharding is self.split and all(value.buffer.device is None for value in values):
            rows = np.concatenate([value.numpy().reshape(shape) for value in values])
            with jax.enable_x64(True):  # one transfer costs far less than one for each device
                return jax.make_array_from_process_local_data(sharding, rows, total)
        parts: list[Any] = []
        for value, device in zip(values, self.group.devices):
            buffer = value.buffer
            buffer.exposed = True
            fits = buffer.device is not None and value.key.stored == shape
            array = buffer.array if fits else value.numpy().reshape(shape)
            parts.append(array if fits and buffer.device is device else interop.put(array, device))
        with jax.enable_x64(True):
            return jax.make_array_from_single_device_arrays(total, sharding, parts)

    def _mirrored(self, value: Concrete) -> Any:
        whole = getattr(value.buffer, "whole", None)
        if whole is not None and whole.sharding == self.whole and whole.shape == value.shape:
            return whole
        return self._spread([value] * len(self.group.devices), self.whole)

    def _input(self, position: int, column: list[Concrete]) -> Any:
        if position < self.count:
            return self._spread(column, self.split)
        value, (buffer, whole) = column[0], self.placed.get(position, (None, None))
        if buffer is not value.buffer or whole.shape != value.shape:
            self.placed[position] = (value.buffer, whole := self._mirrored(value))
        return whole

    def _state(self, cell: Cell, is_donated: bool) -> Any:
        if is_donated and not _is_alone(cell, self.whole):
            with compiler.kernel_rules(), jax.core.eval_context():
                return jnp.array(self._mirrored(cell.value), copy=True)
        whole = self._mirrored(value := cell.value)
        if whole is not getattr(value.buffer, "whole", None) and cell.device is None:
            cell.value = _held(value, _Mirrored(whole))
        return whole


class _Program:
    """A step for one set of shapes. Workers whose marks agree run the same collectives."""

    def __init__(self, step: MeshStep, builder: MeshBuilder, outputs: list[Any], key: Any) -> None:
        self.step, self.outputs = step, outputs
        self.state = [builder.state[cell] for cell in step.writes]
        # A worker that is lost in mid-step must leave the others their variables.
        self.donated = [
            cell
            for cell, slot in zip(step.writes, self.state)
            if step.group.workers.count == 1
            and cell.device is None
            and slot.shape == cell.value.shape
            and limits.byte_count(slot) >= xla.DONATED_FROM
        ]
        self.program, self.compiled = Program(builder, []), xla.Compiled()
        merged = [slot for cell, slot in zip(step.writes, self.state) if cell in step.diverging]
        alike = key, builder.collectives, merged, builder.has_checks
        self.mark = zlib.crc32(repr(alike).encode())

    def compile(self, types: list[jax.ShapeDtypeStruct]) -> Future[compiler.Loaded]:
        step, program, compiled = self.step, self.program, self.compiled
        group, first_cell = step.group, len(step.fed)
        donated = [first_cell + step.cells.index(cell) for cell in self.donated]

        def replica(*given: Any) -> Any:
            id = jax.lax.axis_index(_AXIS)
            arrays = [array.reshape(slot.shape) for array, slot in zip(given, program.arguments)]
            for position, cell in enumerate(step.cells, first_cell):
                if group.merging(cell) == SUM:
                    arrays[position] = jnp.where(id == 0, arrays[position], 0)
            clear = checks.all_clear() if program.has_checks else None
            frame = program.run(jnp, [*arrays, id], clear)
            compiled.reports[:] = frame.faults
            state = [
                combined(array, group.merging(cell)) if cell in step.diverging else array
                for cell, array in zip(step.writes, map(frame.get, self.state))
            ]
            status = None if frame.status is None else jax.lax.all_gather(frame.status, _AXIS)
            for at, old in zip(map(step.writes.index, self.donated), donated):
                if status is not None:
                    state[at] = jnp.where(checks.passed(status.T).all(), state[at], given[old])
            return [jnp.atleast_1d(frame.get(slot)) for slot in self.outputs], state, status

        shardings = (step.split, step.whole, step.whole)
        mapped = jax.shard_map(
            replica,
            mesh=step.whole.mesh,
            in_specs=tuple(each.sharding.spec for each in types),
            out_specs=tuple(sharding.spec for sharding in shardings),
            check_vma=False,
        )
        precision = settings.matmul_precision(device := group.devices[0])
        with setting(device=device), jax.default_matmul_precision(precision):
            lowered = compiler.lower(mapped, types, out_shardings=shardings, donate_argnums=donated)
        return compiler.compile_lowered(
            lowered, list(step.whole.mesh.devices.flat), settings.compiler_options(device)
        )
