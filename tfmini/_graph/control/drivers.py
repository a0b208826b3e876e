"""How branches and loops run: as one XLA conditional or loop, or driven from the host."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import jax
import numpy as np

from tfmini._core import dtypes, limits
from tfmini._core.context import setting
from tfmini._core.op import Array, Attrs
from tfmini._core.sizes import true_sizes
from tfmini._core.values import Concrete, Origin, Value
from tfmini._engine import checks, costs
from tfmini._engine.program import Block, Builder, CannotCompile, Frame, Slot
from tfmini._graph.control.accumulators import Accumulators
from tfmini._graph.control.lists import boxed, is_unallocated
from tfmini._graph.control.subgraphs import branch_taken
from tfmini._graph.graph import Graph, KnownFrom
from tfmini._graph.plan.needs import Need
from tfmini._graph.plan.plan import Plan
from tfmini._graph.replay import saved_values

_CONTROL_STEPS = 8  # a branch or a loop takes about as long to compile as so many kernels


@contextmanager
def nested(builder: Builder) -> Iterator[Block]:
    """Collect steps and assignments apart from those around them."""
    with setting(builder, block=Block(), state=dict(builder.state), depth=builder.depth + 1):
        yield builder.block


def _on_device(slots: Sequence[Any]) -> None:
    if any(slot is not None and slot.dtype.is_on_host for slot in slots):
        raise CannotCompile("it carries strings, or values of changing shapes")


def _fetch(frame: Frame, slot: Slot | None, like: Slot) -> Array:
    """A slot's array, or zeros for one that is absent or an unallocated TensorArray."""
    if slot is None or slot.shape != like.shape:
        return frame.xp.zeros(like.shape, like.dtype.numpy)
    return frame.get(slot)


def store(frame: Frame, slots: Sequence[Slot], arrays: Sequence[Array]) -> None:
    for slot, array in zip(slots, arrays):
        frame.set(slot, array)


def _settled_shape(slots: Sequence[Slot], what: str) -> Slot:
    """The slot whose shape all the others have, or would once allocated."""
    allocated = [slot for slot in slots if not is_unallocated(slot.shape)] or slots
    if len({true_sizes(slot.shape) for slot in allocated}) > 1:
        raise CannotCompile(what)
    return allocated[0]


def _hoped_for(value: object) -> int:
    """A predicate or a limit that follows from shapes is folded."""
    return Need.KNOWN if getattr(value, "static", None) == KnownFrom.SHAPES else Need.DATA


class Case:
    """Operands: the index, then captures. Results: the outputs, then each branch's saved values."""

    def __init__(
        self, operands: Sequence[Value], attrs: Attrs, wanted: list[int], always_compile: bool
    ) -> None:
        graphs: tuple[Graph, ...] = attrs["graphs"]
        count = len(graphs[0].outputs)
        saved = [value for graph in graphs for value in saved_values(graph)]
        self.dtypes = [value.dtype for value in (*graphs[0].outputs, *saved)]
        self.wanted = [position for position, need in enumerate(wanted) if need]
        self.plans, self.places, start = [], [], count
        for graph in graphs:
            values = dict(enumerate(graph.outputs)) | dict(enumerate(saved_values(graph), start))
            start += len(values) - count
            self.places.append([position for position in values if wanted[position]])
            self.plans.append(Plan.of(graph, [values[p] for p in self.places[-1]], always_compile))
        self.needs = [_hoped_for(operands[0]), *map(max, zip(*[p.needs for p in self.plans]))]
        self.on_host = not all(plan.compiles_whole for plan in self.plans)
        self.reads = {cell: None for plan in self.plans for cell in plan.reads}
        self.writes = {cell: None for plan in self.plans for cell in plan.writes}

    def drive(self, values: list[Any]) -> list[Any]:
        chosen = branch_taken(values[0].numpy(), len(self.plans))
        found = dict(zip(self.places[chosen], self.plans[chosen].run(values[1:])))
        absent = boxed([])  # which no backward pass can compile with, so it is driven too
        return [found.get(position, absent) for position in range(len(self.dtypes))]

    def emit(self, builder: Builder, operands: list[Any]) -> list[Any]:
        index, captures = operands[0], operands[1:]
        if index.register is None:
            chosen = branch_taken(index.known, len(self.plans))
            found = dict(zip(self.places[chosen], self.plans[chosen].emit(builder, captures)))
            unused = [Slot(dtype, (), known=np.zeros((), dtype.numpy)) for dtype in self.dtypes]
            return [found.get(position, slot) for position, slot in enumerate(unused)]

        _on_device([*captures, *(builder.state[cell] for cell in self.reads | self.writes)])
        branches = []
        for plan, places in zip(self.plans, self.places):
            with nested(builder) as block:
                found = dict(zip(places, plan.emit(builder, captures)))
                outputs = [*map(found.get, self.wanted), *(builder.state[c] for c in self.writes)]
            _on_device(outputs)
            branches.append((block.close(outputs), outputs))
        results = [
            builder.fresh(_settled_shape([s for s in column if s], "its branches differ in shape"))
            for column in zip(*[outputs for _, outputs in branches])
        ]

        def step(frame: Frame) -> None:
            def run(position: int, status: Array) -> tuple[list[Array], Array]:
                block, outputs = branches[position]
                frame.status = status
                block.run(frame)
                return [_fetch(frame, *pair) for pair in zip(outputs, results)], frame.status

            if frame.xp is np:
                arrays, _ = run(branch_taken(frame.get(index), len(branches)), None)
            else:
                at, last = frame.get(index), len(branches) - 1
                at = frame.xp.where((at < 0) | (at > last), last, at).astype(np.int32)
                functions = [lambda status, i=i: run(i, status) for i in range(len(branches))]
                arrays, frame.status = jax.lax.switch(at, functions, frame.status)
            store(frame, results, arrays)

        builder.block.add(step, [index], results, [block for block, _ in branches])
        builder.length += _CONTROL_STEPS
        builder.state.update(zip(self.writes, results[len(self.wanted) :]))
        found = dict(zip(self.wanted, results))
        return [found.get(position) for position in range(len(self.dtypes))]


class Loop:
    """Operands: the most steps, the carries, then captures. In a `tested` loop the first carry says
    whether to go on.

    Results: the carries, the number of steps, and for a backward pass the history of each carry and
    saved value. Only what is wanted is kept.
    """

    def __init__(
        self, operands: Sequence[Value], attrs: Attrs, wanted: list[int], always_compile: bool
    ) -> None:
        (body,), self.tested = attrs["graphs"], attrs["tested"]
        self.count = count = len(body.outputs)
        self.body, self.total = body, len(wanted)
        recorded = [*body.arguments[1:], *saved_values(body)]
        self.histories = {p: min(n, Need.DATA) for p, n in enumerate(wanted) if n and p > count}
        kept = self.kept = [recorded[position - count - 1] for position in self.histories]
        data = {value for value, need in zip(kept, self.histories.values()) if need == Need.DATA}
        live = {j for j in range(count) if wanted[j] or (self.tested and j == 0)}
        while True:
            self.live = sorted(live)
            carried = [body.outputs[j] for j in self.live]
            shape_only = frozenset(kept) - data - set(carried)
            self.plan = Plan.of(body, carried + kept, always_compile, shape_only)
            live = live | {j for j in range(count) if self.plan.needs[1 + j]}
            if len(live) == len(self.live):
                break
        limit = Need.KNOWN if self.histories and not self.tested else _hoped_for(operands[0])
        of_carries = [Need.DATA * (j in live) for j in range(count)]
        self.needs = [limit, *of_carries, *self.plan.needs[1 + count :]]
        self.reads, self.writes = self.plan.reads, self.plan.writes
        sized_by_carry = Need.KNOWN in self.plan.needs[: 1 + count]
        unbounded = bool(self.tested and self.histories)
        self.on_host = sized_by_carry or unbounded or not self.plan.compiles_whole

    def _results(self, carries: list[Any], steps: object, histories: Iterable[object]) -> list[Any]:
        found = dict(zip([*self.live, self.count, *self.histories], [*carries, steps, *histories]))
        return [found.get(position) for position in range(self.total)]

    @functools.cached_property
    def _accumulators(self) -> Accumulators:
        return Accumulators(self.body, self.live, self.plan)

    def _advance(self, inputs: list[Any], histories: list[list[Value]]) -> None:
        accumulators = self._accumulators
        outputs = (accumulators if accumulators.pay_for(inputs) else self.plan).run(inputs)
        for j, value in zip(self.live, outputs):
            inputs[1 + j] = value
        news = zip(histories, self.histories.values(), self.kept, outputs[len(self.live) :])
        for history, need, traced, value in news:
            # The shapes in an inner loop's history are those of its boxes.
            is_history = traced.shape is None and value.dtype is dtypes.variant
            history.append(value if need > Need.SHAPE or is_history else Concrete.shape_only(value))

    def drive(self, values: list[Any]) -> list[Any]:
        limit, inputs = int(values[0].numpy()), list(values)
        histories: list[list[Value]] = [[] for _ in self.histories]
        for step in itertools.count():
            inputs[0] = Concrete.of(np.array(step, np.int64), dtypes.int64, Origin.SIZES)
            if step >= limit or (self.tested and not inputs[1].numpy()):
                break
            self._advance(inputs, histories)
        return self._results([inputs[1 + j] for j in self.live], inputs[0], map(boxed, histories))

    def emit(self, builder: Builder, operands: list[Any]) -> list[Any]:
        limit, captures = operands[0], operands[1 + self.count :]
        first = [*(operands[1 + j] for j in self.live), *(builder.state[c] for c in self.writes)]
        _on_device([*first, *captures, *(builder.state[cell] for cell in self.reads)])
        counter, likes, cost, before = builder.fresh(limit), first, builder.cost, builder.length
        while True:  # again whenever the body allocates a TensorArray
            builder.cost, builder.length = costs.STEP, before + _CONTROL_STEPS
            carries = [builder.fresh(like) for like in likes]
            given = dict(zip(self.live, carries))
            with nested(builder) as block:
                builder.state.update(zip(self.writes, carries[len(self.live) :]))
                inputs = [counter, *map(given.get, range(self.count)), *captures]
                outputs = self.plan.emit(builder, inputs)
                nexts = [*outputs[: len(self.live)], *(builder.state[cell] for cell in self.writes)]
            _on_device(outputs)
            pairs = zip(carries, nexts)
            likes = [_settled_shape(pair, "a loop variable changes shape") for pair in pairs]
            if all(like.shape == carry.shape for like, carry in zip(likes, carries)):
                break

        length = None if limit.known is None or self.tested else max(limit.known.item(), 0)
        if self.histories and length is None:
            raise CannotCompile("padding would decide the length of a loop")
        step_cost, builder.cost = builder.cost, cost
        histories, recorded, stacked = [], [], []
        for slot, need in zip(outputs[len(self.live) :], self.histories.values()):
            value = Slot(slot.dtype, (length or 0, *slot.shape))
            histories.append(builder.fresh(value) if need == Need.DATA else value)
            if need == Need.DATA:
                limits.check_memory(value, "while_loop")
                recorded.append(slot)
                stacked.append(histories[-1])
        results, taken = [builder.fresh(carry) for carry in carries], builder.fresh(limit)

        def step(frame: Frame) -> None:
            def advance(state: Any, _: None = None) -> Any:
                at, arrays, frame.status = state
                store(frame, [counter, *carries], [at, *arrays])
                block.run(frame)
                arrays = [_fetch(frame, *pair) for pair in zip(nexts, carries)]
                return (xp.asarray(at + 1), arrays, frame.status), [*map(frame.get, recorded)]

            def noted(pair: Any) -> Any:
                (state, row), put = advance(pair[0]), jax.lax.dynamic_update_index_in_dim
                return state, [put(stack, x, pair[0][0], 0) for stack, x in zip(pair[1], row)]

            def goes_on(state: Any) -> Array:
                going = (state[0] < most) & (state[1][0] if self.tested else True)
                return going if state[2] is None else going & checks.passed(state[2])

            xp, most = frame.xp, frame.get(limit)
            arrays = [_fetch(frame, *pair) for pair in zip(first, carries)]
            state = xp.zeros((), np.int64), arrays, frame.status
            rows: list[Any] = []
            if xp is np:
                if frame.tally and not self.tested:  # so that a long loop is given up at once
                    frame.tally.add(step_cost * max(int(most), 0))
                while goes_on(state):
                    if frame.tally and self.tested:
                        frame.tally.add(step_cost)
                    state, row = advance(state)
                    rows += [row] if row else []
                stacks = [
                    np.array([row[i] for row in rows], h.dtype.numpy).reshape(h.shape)
                    for i, h in enumerate(stacked)
                ]
            elif limit.register is None and not self.tested and (recorded or frame.status is None):
                steps = None if isinstance(length, int) else xp.arange(length)  # a symbol of JAX
                count = length if steps is None else None
                state, stacks = jax.lax.scan(advance, state, steps, count)
            else:  # the stacks of a padded length have room for more steps than it takes
                stacks = [xp.zeros(h.shape, h.dtype.numpy) for h in stacked]
                state, stacks = jax.lax.while_loop(lambda s: goes_on(s[0]), noted, (state, stacks))
            frame.status = state[2]
            store(frame, [taken, *results, *stacked], [state[0], *state[1], *stacks])

        made = [counter, taken, *carries, *results, *histories]
        builder.block.add(step, [limit, *first], made, [block.close([*outputs, *nexts])])
        builder.state.update(zip(self.writes, results[len(self.live) :]))
        return self._results(results[: len(self.live)], taken, histories)
