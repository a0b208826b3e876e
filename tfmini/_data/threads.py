"""The threads of a pipeline. They work ahead, keep order, and end with their consumer."""

from __future__ import annotations

import atexit
import dataclasses
import itertools
import os
import threading
import time
import weakref
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from queue import SimpleQueue
from typing import Any, TypeVar

from tfmini._core import interop
from tfmini._core.context import HOST, setting
from tfmini._core.devices import Device
from tfmini._core.errors import ResourceExhaustedError
from tfmini._core.limits import cores
from tfmini._core.values import Concrete
from tfmini._data.elements import Arrays, Item, Structure, flat_specs
from tfmini._data.orders import Passes
from tfmini._data.stages import (
    AUTOTUNE,
    Exposure,
    IteratorContext,
    Stage,
    at_least,
    flattened,
    interrupted,
)
from tfmini._engine.choice import PIPELINE_THREAD

T = TypeVar("T")
R = TypeVar("R")
MOST_THREADS = 128  # of one stage
_AUTOTUNED = min(max(cores(), 2), 8)  # more threads than this only queue for the interpreter
_WORTH_A_THREAD, _STREAK = 0.002, 8  # seconds for one call, so many times in a row
_STAGES_PER_THREAD = 64  # each takes a few of the thousand frames that Python allows a thread
DEEPEST = 20_000  # stages

_pools: weakref.WeakSet[_Pool] = weakref.WeakSet()


def in_pipeline() -> AbstractContextManager[None]:
    """Stages run on NumPy, and apart from whatever their consumer is doing."""
    return setting(device=HOST, graph=None, tapes=(), undo=None, strategy=None, replica=None)


def thread_count(asked: int | None, op: str, argument: str = "num_parallel_calls") -> int:
    if asked is None or asked == AUTOTUNE:
        return 0 if asked is None else _AUTOTUNED
    at_least(1, asked, op, argument, "tf.data.AUTOTUNE")
    return min(asked, MOST_THREADS)


class _Pool:
    """Each thread takes an item, queues a box for it, and then puts the outcome in the box."""

    def __init__(
        self,
        threads: int,
        depth: int,
        items: Iterator[object],
        function: Callable[..., object] | None,
    ) -> None:
        self.unstarted = [(items, function)]
        self.boxes: SimpleQueue[SimpleQueue[list[Any]]] = SimpleQueue()
        self.room: SimpleQueue[None] = SimpleQueue()  # a token for each item consumed
        self.depth, self.turns, self.size = depth, itertools.count(), threads
        self.taking, self.stopped = threading.Lock(), False
        self.threads: list[threading.Thread] = []

    def start(self) -> None:
        _pools.add(self)
        work = self.unstarted.pop()  # the threads alone hold the stages upstream
        for _ in range(self.size):
            thread = threading.Thread(None, self._work, PIPELINE_THREAD, work, daemon=True)
            thread.start()
            self.threads.append(thread)

    def _work(self, items: Iterator[object], function: Callable[..., object] | None) -> None:
        with in_pipeline():
            while not self.stopped:
                if next(self.turns) >= self.depth:
                    self.room.get()
                self._produce(items, function)
        del self  # as in `_produce`

    def _produce(self, items: Iterator[object], function: Callable[..., object] | None) -> None:
        box: SimpleQueue[list[Any]] = SimpleQueue()
        try:
            with self.taking:
                self.boxes.put(box)
                if self.stopped:
                    raise interrupted()
                item = next(items)
            box.put([function(item) if function else item])
        except BaseException as error:
            box.put([None, error])
            del self, box  # the error holds this frame, and a cycle would keep the stages upstream

    def stop(self) -> None:
        # It takes no lock, since the garbage collector may call it on any thread.
        self.stopped = True
        for _ in range(self.size):
            self.room.put(None)
        last: SimpleQueue[list[Any]] = SimpleQueue()
        last.put([None, interrupted()])
        self.boxes.put(last)


class Ahead:
    """`map(function, items)`, of which `threads` threads compute up to `depth` in advance."""

    def __init__(
        self,
        run: IteratorContext,
        items: Iterator[object],
        depth: int,
        threads: int = 1,
        function: Callable[..., object] | None = None,
    ) -> None:
        self._pool, self._ended = _Pool(threads, depth, items, function), False
        run.pools.add(self._pool)
        self._pool.stopped = bool(run.cancelled)
        if not run.paused:
            self._pool.start()

    def __iter__(self) -> Ahead:
        return self

    def __next__(self) -> Any:
        pool = self._pool
        if self._ended:
            raise StopIteration
        if pool.stopped:
            raise interrupted()
        outcome = pool.boxes.get().get()
        if len(outcome) == 2 and isinstance(outcome[1], StopIteration):
            self._ended = True
            pool.stop()
        pool.room.put(None)
        if len(outcome) == 2:
            raise outcome.pop()  # if this frame held the error, a cycle would keep the threads
        return outcome[0]

    def __del__(self) -> None:
        self._pool.stop()


def in_order(
    run: IteratorContext, function: Callable[[T], R], items: Iterator[T], threads: int
) -> Iterator[R]:
    """`map(function, items)`, on that many threads if any."""
    return Ahead(run, items, 2 * threads, threads, function) if threads else map(function, items)


def autotuned(run: IteratorContext, function: Callable[[T], R], items: Iterator[T]) -> Iterator[R]:
    """`map(function, items)`, on threads once its calls prove slow enough to pay for them."""
    slow_calls, ahead = 0, None

    def step() -> R | None:
        nonlocal slow_calls, ahead
        if slow_calls == _STREAK:
            ahead = ahead or in_order(run, function, items, _AUTOTUNED)
            return next(ahead)
        item = next(items)
        start = time.perf_counter()
        result = function(item)
        slow_calls = slow_calls + 1 if time.perf_counter() - start > _WORTH_A_THREAD else 0
        return result

    return iter(step, None)


def prefetch(source: Stage, buffer_size: int | None) -> Stage:
    depth = _AUTOTUNED if buffer_size is None or buffer_size == AUTOTUNE else buffer_size
    at_least(0, depth, "prefetch", "buffer_size", "tf.data.AUTOTUNE")
    if not depth:
        return dataclasses.replace(source, shuffles=False)
    return Stage(source.count, lambda run: Ahead(run, source.rows(run), depth), threaded=True)


class Placed(list[Any]):
    """A row that also has its arrays on a device, in `values`, for an iterator to give out."""

    values: list[Concrete]


def prefetch_to(source: Stage, device: Device, buffer_size: int | None, spec: Structure) -> Stage:
    dtypes = [each.dtype for each in flat_specs(spec)]

    def placed(row: Arrays) -> Arrays:
        made = Placed(row)
        made.values = [interop.moved(each, device) for each in map(Concrete.of, row, dtypes)]
        return made

    return prefetch(Stage(source.count, lambda run: map(placed, source.rows(run))), buffer_size)


def linked(
    stage: Stage,
    sources: tuple[Stage, ...],
    uses: tuple[Stage | Passes, ...],
    exposure: Exposure,
    op: str,
) -> Stage:
    """`stage`, told what it reads. A long chain goes on in a new thread, with a new stack."""
    depth = 1 + max((each.depth for each in sources), default=0)
    if stage.parts:  # a concatenation reads its parts, and not the one that it lengthens
        depth = max(each.depth + (not each.parts) for each in sources)
    if depth > DEEPEST:
        raise ResourceExhaustedError(
            f"{op}: this would be stage {depth:,} of a pipeline, and the limit is {DEEPEST:,}. If "
            "a loop adds stages to one dataset, let each turn start from the first dataset."
        )
    threaded = stage.threaded or any(each.threaded for each in sources)
    brought = [each.exposure.reopened() for each in uses if isinstance(each, Stage)]
    own = stage.exposure, Exposure.ORDER if stage.passes else Exposure.NONE
    exposure = max(exposure, *own, *brought, *[each.exposure for each in sources])
    stage = dataclasses.replace(
        stage, sources=sources, uses=uses, depth=depth, threaded=threaded, exposure=exposure
    )
    if depth % _STAGES_PER_THREAD:
        return stage

    def items(run: IteratorContext) -> Iterator[Item]:
        return Ahead(run, flattened(map(stage.items, [run])), 1)

    return dataclasses.replace(stage, items=items, parts=(), chain=None)


def _forget_threads() -> None:
    """A forked process has none of its parent's threads, and must not wait for them."""
    for pool in list(_pools):
        pool.stopped, pool.threads = True, []


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_threads)


@atexit.register
def _stop_all() -> None:
    """A thread that is inside compiled code when the interpreter ends can abort the process."""
    pools, deadline = list(_pools.copy()), time.monotonic() + 1
    for pool in pools:
        pool.stop()
    for thread in [thread for pool in pools for thread in pool.threads]:
        thread.join(max(0, deadline - time.monotonic()))
