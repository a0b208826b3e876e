"""The shapes that a call would have, found without making the call.

Each op's rule gives its shape. Data is computed, on the host, only where a size or a branch depends
on it. Assignments go to a private copy of the state, and ops with effects never run.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np

from tfmini._core import dtypes
from tfmini._core.context import HOST, setting
from tfmini._core.dtypes import SHAPE_OF, DType
from tfmini._core.errors import OpError
from tfmini._core.op import as_list
from tfmini._core.sizes import Shape, Size, Symbol, all_known, evaluated, is_known
from tfmini._core.state import ASSIGN, READ, Cell
from tfmini._core.values import Concrete, Origin, Value
from tfmini._graph.control.branches import CASE
from tfmini._graph.control.loop_op import LOOP
from tfmini._graph.control.subgraphs import branch_taken
from tfmini._graph.graph import Graph, Node, Symbolic
from tfmini._graph.plan.direct import index_values

_MOST_STEPS = 10_000  # of a loop that has to be followed for the sake of a size


class Unavailable(Exception):
    """Only making the call could tell."""


class Lazy:
    """A result that is computed once, from other such results, and only if it is asked for."""

    def __init__(self, compute: Callable[..., Any], *parents: Lazy) -> None:
        self.compute, self.parents, self.result = compute, parents, None

    def get(self) -> Any:
        pending = [self]  # a graph may be deeper than Python's stack
        while pending:
            each = pending[-1]
            if waiting := [parent for parent in each.parents if parent.result is None]:
                pending += waiting
                continue
            if each.result is None:
                each.result = each.compute(*[parent.result for parent in each.parents])
                each.parents = ()
            pending.pop()
        return self.result


def _unavailable() -> Any:
    raise Unavailable


class Seen(Value):
    """A value in the call: its shape as far as it is known, and its data on demand."""

    __slots__ = ("data",)

    def __init__(self, dtype: DType, shape: Shape, data: Lazy | None = None) -> None:
        super().__init__(dtype, shape)
        self.data = data or Lazy(_unavailable)

    @classmethod
    def of(cls, value: Value) -> Seen:
        readable = isinstance(value, Concrete) and value.key.origin is not Origin.JAX_TRACER
        return cls(value.dtype, value.shape, Lazy(lambda: value) if readable else None)

    def shape_only(self) -> Lazy:
        return Lazy(lambda: Value(self.dtype, self.shape)) if all_known(self.shape) else self.data


def lone_symbol(size: Size) -> Symbol | None:
    """The symbol that `size` is, if it is just one."""
    if is_known(size) or [(len(m), factor) for m, factor in size.terms.items()] != [(1, 1)]:
        return None
    return size.symbols[0]


def shown_results(node: Node) -> list[Symbolic]:
    """A node's results, less those that a branch or a loop keeps for a backward pass."""
    return node.results[: len(node.graphs[0].outputs)] if node.graphs else node.results


def is_loop(node: Node) -> bool:
    return node.op is LOOP


def is_step(node: Node) -> bool:
    """Whether it is a strategy.run, whose graph each replica runs."""
    return node.op.across_replicas and bool(node.graphs)


class Walk(dict[Symbolic, Seen]):
    """One pass over a graph. `inner` has the pass over each branch taken and each first step."""

    def __init__(self, graph: Graph, inputs: Sequence[Seen], state: dict[Cell, Seen]) -> None:
        self.graph, self.state = graph, state
        self.inner: dict[Graph, Walk] = {}
        self.errors: dict[Node, OpError] = {}
        self.sizes: dict[Symbol, int] = {}
        for value, seen in zip(graph.inputs, inputs):
            self._enter(value, seen)
        for node in graph.nodes:
            try:
                with setting(graph=None, tapes=(), device=HOST):
                    results = self._results(node)
            except (Unavailable, OpError) as error:
                if isinstance(error, OpError):
                    self.errors[node] = error
                results = []
                for inner in node.graphs:
                    state.update({c: Seen(c.dtype, c.shape) for c in inner.cells(ASSIGN)})
            for value, seen in itertools.zip_longest(node.results, results):
                self._enter(value, seen or Seen(value.dtype, self._promised(value)))

    def __missing__(self, value: Symbolic) -> Seen:
        return Seen.of(value.constant or value)

    def _enter(self, value: Symbolic, seen: Seen) -> None:
        self[value] = seen
        for static, size in zip(value.shape or (), seen.shape or ()):
            if (symbol := lone_symbol(static)) and is_known(size):
                self.sizes.setdefault(symbol, size)

    def _promised(self, value: Symbolic) -> Shape:
        """The static shape, with the sizes that have been met so far."""

        def as_met(size: Size) -> Size:
            is_met = is_known(size) or self.sizes.keys() >= set(size.symbols)
            return evaluated(size, self.sizes) if is_met else size

        return value.shape and tuple(map(as_met, value.shape))

    def read(self, cell: Cell) -> Seen:
        return self.state[cell] if cell in self.state else Seen.of(cell.value)

    def _results(self, node: Node) -> Sequence[Seen]:
        op, operands = node.op, [self[value] for value in node.operands]
        if node.saved_results is not None:
            return [self[value] for value in node.saved_results]
        if op is READ:
            return [self.read(node.attrs["variables"][0])]
        if op is ASSIGN:
            self.state[node.attrs["variables"][0]] = operands[0]
            op.infer(operands, node.attrs)
            return operands
        if is_step(node):  # show the first replica's
            (step,), count = node.graphs, len(node.graphs[0].captures)
            given = [*operands[: len(step.arguments)], *operands[len(operands) - count :]]
            self.inner[step] = Walk(step, given, dict(self.state))
            raise Unavailable
        if node.op is CASE or node.op is LOOP:
            return (self._loop if is_loop(node) else self._branch)(node, operands)

        attrs = index_values(node, [self[v].data.get().numpy() for v in node.indices.values()])
        found = as_list(op.infer(operands, attrs))
        runs = not (op.effect or op.across_replicas)
        if not (runs and _all_shaped(operands)):
            return [Seen(each.dtype, each.shape) for each in found] if _all_shaped(found) else []
        parents = [
            each.shape_only() if op.operand(position)[1] is SHAPE_OF else each.data
            for position, each in enumerate(operands)
        ]
        run = Lazy(lambda *values: as_list(op.run(list(values), attrs)), *parents)
        return _parts(run, found)

    def _branch(self, node: Node, operands: list[Seen]) -> list[Seen]:
        graph = node.graphs[branch_taken(operands[0].data.get().numpy(), len(node.graphs))]
        walk = self.inner[graph] = Walk(graph, operands[1:], self.state)
        return [walk[value] for value in graph.outputs]

    def _loop(self, node: Node, operands: list[Seen]) -> list[Seen]:
        (body,), before = node.graphs, dict(self.state)
        written = body.cells(ASSIGN)
        follow = functools.partial(_follow, body, operands, node.attrs["tested"], before, written)
        self.inner[body] = Walk(body, [_step(0), *operands[1:]], dict(before))
        likes = [Value(value.dtype, self._promised(value)) for value in shown_results(node)]
        results = _parts(Lazy(follow), [*likes, *written])
        self.state.update(zip(written, results[len(likes) :]))
        return results[: len(likes)]


def _all_shaped(values: Sequence[Value]) -> bool:
    return all(all_known(value.shape) for value in values)


def _parts(whole: Lazy, likes: Sequence[Value]) -> list[Seen]:
    """The results in `whole`, which is computed now only if a shape is still open."""
    if not _all_shaped(likes):
        likes = whole.get()
    return [
        Seen(like.dtype, like.shape, Lazy(lambda results, at=at: results[at], whole))
        for at, like in enumerate(likes)
    ]


def _step(count: int) -> Seen:
    return Seen.of(Concrete.of(np.array(count, np.int64), dtypes.int64))


def _follow(
    body: Graph,
    operands: list[Seen],
    tested: bool,
    state: dict[Cell, Seen],
    written: Collection[Cell],
) -> list[Concrete]:
    """A loop's final carries, and then the values of the cells that it writes."""
    count, limit = len(body.outputs), int(operands[0].data.get().numpy())
    carries, state = operands[1 : 1 + count], {c: Seen.of(c.value) for c in written} | state
    for step in itertools.count():
        values = [each.data.get() for each in (*carries, *(state[cell] for cell in written))]
        if step >= limit or (tested and not values[0].numpy()):
            break
        if step == _MOST_STEPS:
            raise Unavailable
        walk = Walk(body, [_step(step), *carries, *operands[1 + count :]], state)
        carries = [walk[value] for value in body.outputs]
    return values
