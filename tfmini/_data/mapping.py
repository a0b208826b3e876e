"""The stages that call a function on each element."""

from __future__ import annotations

import collections
import functools
import itertools
import operator
import threading
from collections.abc import Callable, Iterator
from contextlib import closing
from typing import Any

from tfmini._core.errors import ArgumentError, InvalidArgumentError, ShapeError
from tfmini._core.limits import cores
from tfmini._core.tensor import Tensor
from tfmini._data.elements import Arrays, Structure, as_row, require_common_spec
from tfmini._data.rewriting.blocks import Block, Chain, Map, blocks
from tfmini._data.stages import (
    AUTOTUNE,
    INFINITE,
    UNKNOWN,
    IteratorContext,
    Stage,
    at_least,
    flattened,
)
from tfmini._data.threads import MOST_THREADS, Ahead, autotuned, in_order, in_pipeline, thread_count
from tfmini._data.traced import CapturedFunction, Traced
from tfmini._graph import autograph
from tfmini._graph.concrete import staged
from tfmini._graph.control.loops import fold
from tfmini._ops.random.state import next_key


def mapped(
    source: Stage, function: CapturedFunction, calls: int | None = None, by_parts: bool = False
) -> Stage:
    threads, fused = thread_count(calls, "map"), function.prepared.fused
    chain = Chain.of(source, by_parts, Map(function, threads))

    def with_engine(numbered: tuple[int, Arrays]) -> tuple[tuple[int, Arrays], bool]:
        return numbered, fused.pays(1, source.count, numbered[1])

    def items(run: IteratorContext) -> Iterator[Arrays]:
        if chain and (size := chain.block_size(None)):
            return flattened(map(Block.rows, blocks(chain, run, size, None)))
        call = function.for_pass(run.apart() if threads > 1 else run)
        given = map(with_engine, enumerate(source.rows(run.fork(0))))
        if calls == AUTOTUNE and not function.prepared.calls_out:
            return autotuned(run, lambda each: call(*each), given)
        return in_order(run, lambda each: call(*each), given, threads)

    return Stage(source.count, items, threaded=bool(threads), chain=chain)


def filtered(source: Stage, predicate: CapturedFunction, op: str) -> Stage:
    """For filter, or for take_while, which ends at the first element that fails."""

    def items(run: IteratorContext) -> Iterator[Arrays]:
        call, given = predicate.for_pass(run), enumerate(source.rows(run.fork(0)))

        def holds(numbered: tuple[int, Arrays]) -> object:
            (keep,) = call(numbered)
            if keep.ndim:
                raise ShapeError(
                    f"{op}: `predicate` must return a scalar, but gave shape {keep.shape}. Use "
                    "tf.reduce_all or tf.reduce_any."
                )
            return keep

        kept = itertools.takewhile(holds, given) if op == "take_while" else filter(holds, given)
        return map(operator.itemgetter(1), kept)

    return Stage(UNKNOWN, items)


def scanned(source: Stage, initial: Arrays, function: CapturedFunction) -> Stage:
    def items(run: IteratorContext) -> Iterator[Arrays]:
        call, state = function.for_pass(run), initial

        def step(position: int, row: Arrays) -> Arrays:
            nonlocal state
            results = call((position, state + row))
            state = results[: len(state)]
            return results[len(state) :]

        return map(step, itertools.count(), source.rows(run.fork(0)))

    return Stage(source.count, items)


def _opened(
    datasets: Stage, run: IteratorContext, together: bool = False, threads: int = 0
) -> Iterator[Iterator[Arrays]]:
    def opened(row: Arrays, branch: int) -> Iterator[Arrays]:
        inner, own = row[0].item(), run.fork(branch)
        return inner.rows(own.apart() if threads or (together and inner.threaded) else own)

    return map(opened, datasets.rows(run.fork(0)), itertools.count(1))


def chained(datasets: Stage) -> Stage:
    """The elements of each dataset that `datasets` holds."""
    return Stage(UNKNOWN, lambda run: flattened(_opened(datasets, run)))


def interleaved(datasets: Stage, cycle: int | None, block: int | None, calls: int | None) -> Stage:
    threads = thread_count(calls, "interleave")
    if cycle is None or cycle == AUTOTUNE:
        cycle = cores() if calls is None or calls == AUTOTUNE else min(calls, cores())
    block = 1 if block is None else block
    at_least(1, cycle, "interleave", "cycle_length", "tf.data.AUTOTUNE")
    at_least(1, block, "interleave", "block_length")

    def items(run: IteratorContext) -> Iterator[Arrays]:
        inners = _opened(datasets, run, cycle > 1, threads)
        if threads:
            inners = Ahead(run, inners, min(cycle, threads), 1, _reader(run, threads, 2 * block))
        return _cycle(inners, cycle, block)

    # TensorFlow calls only its parallel form infinite.
    count = INFINITE if threads and datasets.count == INFINITE else UNKNOWN
    return Stage(count, items, threaded=bool(threads))


def _reader(
    run: IteratorContext, threads: int, depth: int
) -> Callable[[Iterator[Arrays]], Iterator[Arrays]]:
    """Gives each open dataset a thread, of which `threads` work at a time."""
    working, spare = threading.Semaphore(threads), threading.Semaphore(MOST_THREADS)

    def read_ahead(rows: Iterator[Arrays]) -> Iterator[Arrays]:
        def step() -> Arrays | None:
            with working:
                row = next(rows, None)
            if row is None:
                spare.release()
            return row

        return Ahead(run, iter(step, None), depth) if spare.acquire(blocking=False) else rows

    return read_ahead


def _cycle(inners: Iterator[Iterator[Arrays]], length: int, block: int) -> Iterator[Arrays]:
    ring: collections.deque[Any] = collections.deque()  # iterators, and None where one has ended
    vacant, left = length, 0  # the places before the ring's first; the rest of that one's block

    def step() -> Arrays | None:
        nonlocal vacant, left
        while True:
            if not left and vacant:
                inner = next(inners, None)
                vacant = 0 if inner is None else vacant - 1
                if inner is not None:
                    ring.appendleft(inner)
            if not ring:
                return None
            if ring[0] is None:
                ring.popleft()
                vacant = 1
                continue
            left = left or block
            row = next(ring[0], None)
            left -= 1
            if row is None:
                ring[0], left = None, 0
            if not left:
                ring.rotate(-1)
            if row is not None:
                return row

    return iter(step, None)


def reduced(source: Stage, state: Arrays, function: CapturedFunction) -> Arrays:
    with closing(IteratorContext(next_key())) as run, in_pipeline():
        call = function.for_pass(run)
        for position, row in enumerate(source.rows(run.fork(0))):
            state = call((position, state + row))
    return state


def single(source: Stage) -> Arrays:
    with closing(IteratorContext(next_key())) as run, in_pipeline():
        rows = list(itertools.islice(source.rows(run), 2))
    if len(rows) != 1:
        raise InvalidArgumentError(
            f"get_single_element: the dataset has {'more than one element' if rows else 'none'}. "
            "Use take(1), or batch it into one."
        )
    return rows[0]


def reduced_by_a_loop(dataset: object, state: Structure, function: object) -> Any:
    """For a state with a TensorArray, which is no element of a dataset."""
    trace = functools.partial(fold, dataset, autograph.converted(function), state)
    return staged("reduce", trace)


def with_state(
    op: str, state: Structure, element_spec: Structure, function: object
) -> tuple[list[Tensor], Traced, Structure]:
    """For reduce or scan: the state's tensors, the function, and a spec that covers all states."""
    state_spec, row = as_row(state, op, "initial_state")
    while True:
        traced = Traced(op, f"{op}_func", function, (state_spec, element_spec))
        if op == "scan" and not (isinstance(traced.result, tuple) and len(traced.result) == 2):
            raise ArgumentError(
                "scan: `scan_func` must return a pair of the new state and an element, but "
                f"returns {traced.result}."
            )
        new = traced.result[0] if op == "scan" else traced.result
        wider = require_common_spec(state_spec, new, op, "the old and new state")
        if wider == state_spec:
            return row, traced, state_spec
        state_spec = wider
