"""Replicas that take turns: each runs on its device up to the next collective, and waits there.

This serves every step that is not one program: an eager one, uneven shards, a graph that is cut.
A replica's thread only holds its place in the step. No two of them run at once.
"""

from __future__ import annotations

import queue
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Any, NamedTuple

import numpy as np

from tfmini._autodiff.backward import Recording
from tfmini._core import nest
from tfmini._core.context import HOST, context, setting
from tfmini._core.errors import FailedPreconditionError, ShapeError
from tfmini._core.op import Attrs, Op
from tfmini._core.sizes import all_known, show
from tfmini._core.state import LOCK, Cell, transaction
from tfmini._core.tensor import Tensor
from tfmini._core.values import Concrete, Value
from tfmini._ops.array.join import concat
from tfmini._ops.math.elementwise import add_n
from tfmini._training.distribution.group import FIRST, GATHER, MEAN, SUM, ReplicaGroup

_END = "the end of the step"
_INHERITED = ("strategy", "replica", "tapes", "scope", "writer", "step", "records")  # by a turn


class _Stop(NamedTuple):
    """Where a replica waits, and what it brings."""

    place: str
    values: Any
    how: str = ""
    axis: int = 0
    target: Cell | None = None  # of the variable that the result is for


class _Abandoned(BaseException):
    """Another replica has failed. No `except Exception` in the step may catch this."""


class _Synced(Recording):
    """It tracks what an eager step makes of synchronised reads, which is one value for all."""

    def record(self, op: Op, operands: Sequence[Value], attrs: Attrs, results: Any) -> None:
        if attrs.get("target") is not None or self.wants(operands):
            self.tracked.update(results if isinstance(results, list) else [results])

    def shared(self, first: object, own: object) -> object:
        return first if isinstance(first, Tensor) and first._value in self.tracked else own


class Turn:
    """One replica's way through one step."""

    def __init__(
        self, group: ReplicaGroup, position: int, body: Callable[[], Any], start: Any
    ) -> None:
        self.thread, self.body, self.start = group.threads[position], body, start
        self.context = {name: getattr(context, name) for name in _INHERITED}
        self.context["device"] = group.devices[position]
        self.synced = _Synced()
        self.copies: dict[Cell, Concrete] = {}
        self.replies: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self.stops: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self.running: Future[None] | None = None

    def advance(self, reply: object) -> _Stop:
        """Let it run to its next stop."""
        if self.running is None:
            self.running = self.thread.submit(self._run)
        else:
            self.replies.put(reply)
        stop = self.stops.get()
        if isinstance(stop, BaseException):
            raise stop
        return stop

    def abandon(self) -> None:
        if self.running is not None:
            self.replies.put(None)
            wait([self.running])

    def _run(self) -> None:
        stop: Any
        try:
            with setting(**self.context, turn=self), transaction():
                for cell, value in self.start.items():
                    cell.store(value)
                self.start = {cell: cell.value for cell in self.start}
                stop = _Stop(_END, self.body())
                self._put_copies_aside()
        except BaseException as error:
            stop = error
        self.stops.put(stop)

    def meet(
        self, how: str, axis: int, target: Cell | None, values: list[Concrete]
    ) -> list[Concrete]:
        """Take part in a collective."""
        what = {SUM: "a sum", FIRST: "a broadcast", GATHER: f"a gather along axis {axis}"}[how]
        self._put_copies_aside()
        place = f"{what} of {[value.dtype.name for value in values]}"
        self.stops.put(_Stop(place, values, how, axis, target))
        reply = self.replies.get()
        if reply is None:
            self.replies.put(None)
            raise _Abandoned
        with LOCK:
            for cell, value in self.copies.items():
                cell.value = value
        return [value.alias() for value in reply]

    def _put_copies_aside(self) -> None:
        """Leave every cell as the step found it."""
        found: dict[Cell, Concrete] = {}
        journal = context.undo
        while journal is not None:
            found, journal = {**found, **journal}, journal.outer
        with LOCK:
            self.copies = {cell: cell.value for cell in found}
            for cell, value in found.items():
                cell.value = value


def run_in_turns(group: ReplicaGroup, bodies: Sequence[Callable[[], object]]) -> list[Any]:
    """What each replica's body returns. If one of them fails, no variable changes."""
    group.threads = group.threads or [ThreadPoolExecutor(1, "tfmini replica") for _ in bodies]
    sums = [cell for cell in group.numbers if group.merging(cell) == SUM]
    turns = []
    for position, (replica, body) in enumerate(zip(group.ids, bodies)):
        start = {cell: _first_copy(group, cell, replica) for cell in sums}
        start[group.id] = Concrete.of(np.array(replica, np.int32), group.id.dtype)
        turns.append(Turn(group, position, body, start))
    try:
        with group.workers.failing_together():
            reply = None
            while (stops := _agreed([turn.advance(reply) for turn in turns]))[0].place != _END:
                place, _, how, axis, _ = stops[0]
                rows = group.workers.rows(place, [dict(enumerate(stop.values)) for stop in stops])
                reply = [_combined(group, [row[i] for row in rows], how, axis) for i in rows[0]]
    finally:
        for turn in turns:
            turn.abandon()
    _merge(group, turns)
    if (synced := turns[0].synced).tracked:
        return [nest.map_structure(synced.shared, stops[0].values, stop.values) for stop in stops]
    return [stop.values for stop in stops]


def _agreed(stops: list[_Stop]) -> list[_Stop]:
    for stop in stops:
        if stop.place != stops[0].place:
            raise FailedPreconditionError(
                f"strategy.run: one replica is at {stops[0].place}, but another at {stop.place}. "
                "All replicas must reach each all_reduce, all_gather, apply_gradients and "
                "aggregated assignment. Move it out of the branch or loop in which they differ."
            )
        if stop.target is not stops[0].target:
            raise FailedPreconditionError(
                "strategy.run: the replicas assign to different variables, but their operands are "
                "combined. Return each replica's value from the step, and assign it outside."
            )
    return stops


def added(terms: list[Tensor], op: str, way_out: str) -> Tensor:
    shapes = [term._value.shape for term in terms if all_known(term._value.shape)]
    if len(set(shapes)) > 1:
        raise ShapeError(
            f"{op}: the replicas' values have the shapes {', '.join(map(show, shapes))}, so they "
            f"cannot be added. {way_out}"
        )
    return add_n(terms)


def _combined(group: ReplicaGroup, values: list[Concrete], how: str, axis: int = 0) -> Concrete:
    if how == FIRST:
        return values[0]
    device = HOST if group.devices[0].type == "CPU" else group.devices[0]  # which saves compiling
    with setting(graph=None, tapes=(), device=device):
        if how == GATHER:
            return concat([*map(Tensor, values)], axis)._eager
        total = added([*map(Tensor, values)], "all_reduce", "Reduce over the batch first.")
        return (total / len(values) if how == MEAN else total)._eager


def _first_copy(group: ReplicaGroup, cell: Cell, replica: int) -> Concrete:
    if replica == 0 or group.merging(cell) != SUM:
        return cell.value
    return Concrete.of(np.zeros(cell.value.shape, cell.dtype.numpy), cell.dtype)


def _merge(group: ReplicaGroup, turns: list[Turn]) -> None:
    """Make one value of the copies of each cell."""
    changed = [
        {cell: v for cell, v in turn.copies.items() if v is not turn.start.get(cell)}
        for turn in turns
    ]
    rows = [
        {
            group.numbers[cell]: value
            for cell, value in copies.items()
            if cell in group.numbers and (replica == 0 or group.merging(cell) != FIRST)
        }
        for replica, copies in zip(group.ids, changed)
    ]
    rows = group.workers.rows(_END, rows)
    new = {cell: value for cell, value in changed[0].items() if cell not in group.numbers}
    written = {number for row in rows for number in row}
    for cell, number in list(group.numbers.items()):
        if number in written:
            copies = [row.get(number) or _first_copy(group, cell, i) for i, row in enumerate(rows)]
            new[cell] = _combined(group, copies, group.merging(cell))
    with LOCK, transaction():
        for cell, value in new.items():
            cell.store(value)
