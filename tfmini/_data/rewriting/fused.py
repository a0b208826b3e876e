"""The rewrite of a pipeline's functions: several become one, which is cut into three parts.

The head is the ops that NumPy can run on stacked elements as they are. The tail is those with
steady shapes that no other op waits for, which XLA runs, under vmap if there are many elements.
The middle is the rest, and runs for each element.
"""

from __future__ import annotations

import contextlib
import functools
import itertools
import math
import threading
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple, TypeAlias

import numpy as np

from tfmini._core import devices
from tfmini._core.context import setting
from tfmini._core.errors import OpError
from tfmini._core.limits import byte_count
from tfmini._core.sizes import KnownShape, all_known, evaluated, is_known
from tfmini._core.spec import stacked
from tfmini._core.state import ASSIGN, READ, Cell
from tfmini._core.tensor import Tensor
from tfmini._core.values import SMALL, Concrete, Value, raise_deferred
from tfmini._data.elements import Arrays
from tfmini._data.rewriting import resizing
from tfmini._data.rewriting.stacking import Head
from tfmini._data.running import acts_on_host, on_rows
from tfmini._data.stages import INFINITE
from tfmini._engine import costs
from tfmini._engine.choice import FORETOLD, keep
from tfmini._engine.program import needs_host
from tfmini._graph.control.vectorized import VECTORIZED
from tfmini._graph.graph import Graph, Node, Symbolic
from tfmini._graph.plan.needs import Need, Task
from tfmini._graph.plan.plan import Plan, symbols_in
from tfmini._ops.array.reshape import _RESHAPE
from tfmini._ops.random.bits import ADVANCE
from tfmini._ops.random.state import is_stream

Column: TypeAlias = np.ndarray | Arrays  # an array for each element: stacked, or in a list
_LAUNCH, _CACHED = 300.0, 200.0  # the costs of a call to XLA, and of a kernel on 1 MB
_FIRST_CALL = 150_000.0  # of XLA, beyond the compile
_ALIGNED = 64  # bytes: XLA takes an array that starts at a multiple of so many without a copy
_HEAVY = 4  # times Python's share


def stack(column: Column) -> np.ndarray:
    return column if isinstance(column, np.ndarray) else stacked(column)


def unstack(column: Column) -> Arrays:
    return column if isinstance(column, list) else [column[i, ...] for i in range(len(column))]


def _column(value: Value, count: int) -> Column:
    """Room for so many. Each that is written at once leaves its warm memory to the next."""
    if value.dtype.is_on_host or not all_known(value.shape):
        return [np.empty(0)] * count
    room = np.empty(count * byte_count(value) + _ALIGNED, np.uint8)
    return np.ndarray(
        (count, *value.known_shape), value.dtype.numpy, room, -room.ctypes.data % _ALIGNED
    )


class Draw(NamedTuple):
    """The stream of one of the functions, whose key for each element is an argument."""

    function: int
    cell: Cell
    key: Symbolic


def _with_inputs(node: Node, inputs: Sequence[Symbolic]) -> Node:
    if node.saved_results is not None:
        return replace(node, saved_results=[*inputs[len(inputs) - len(node.saved_results) :]])
    count = len(node.operands)
    return replace(
        node, operands=[*inputs[:count]], indices=dict(zip(node.indices, inputs[count:]))
    )


def stride(graph: Graph, cell: Cell) -> int | None:
    """How far each call moves a stream on, if that is fixed."""
    key = np.zeros(3, np.int64)
    for node in graph.nodes:
        if node.op is ASSIGN and cell in node.attrs["variables"]:
            step = node.operands[0].node
            if not (
                step and step.op is ADVANCE and ADVANCE.kernel and all_known(step.operands[1].shape)
            ):
                return None
            key = ADVANCE.kernel(np, key, step.operands[1], **step.attrs)
    return int(key[0])


def _is_few(value: Value) -> bool:
    """Of its unknown sizes, one is taken for a batch's."""
    sizes = [size for size in value.shape or () if is_known(size)]
    return (
        value.shape is not None and len(value.shape) <= len(sizes) + 1 and math.prod(sizes) <= SMALL
    )


def _read(task: Task, least: Need = Need.SHAPE) -> list[Symbolic]:
    return [value for value, need in zip(task.inputs, task.needs) if need >= least]


class Fused:
    """Functions, each of what the one before gave. With `in_blocks` it takes many elements."""

    def __init__(self, graphs: Sequence[Graph], in_blocks: bool) -> None:
        self.in_blocks, self.draws = in_blocks, list[Draw]()
        self.captures = [value for graph in graphs for value in graph.captures.values()]
        nodes: list[Node] = []
        makers: dict[Symbolic, Node] = {}
        self.outputs = graphs[0].arguments
        for number, graph in enumerate(graphs):
            same: dict[Value, Symbolic] = dict(zip(graph.arguments, self.outputs))
            for node in graph.nodes:
                node = _with_inputs(node, [same.get(value, value) for value in node.inputs])
                cell = node.attrs["variables"][0] if node.op in (READ, ASSIGN) else None
                if not (in_blocks and cell and is_stream(cell)):
                    nodes += (made := resizing.before_converting(node, makers))
                    makers.update(dict.fromkeys(node.results, made[-1]))
                elif node.op is READ and cell not in same:
                    self.draws.append(Draw(number, cell, same.setdefault(cell, node.results[0])))
                else:
                    same[cell] = same[node.results[0]] = (node.operands or [same[cell]])[0]
            self.outputs = [same.get(value, value) for value in graph.outputs]
        cuts = {node: resizing.in_two(node) if in_blocks else [node] for node in nodes}
        self.uncut = {node.results[0]: node for node, parts in cuts.items() if parts[1:]}
        nodes = [part for parts in cuts.values() for part in parts]
        self.arguments = [*graphs[0].arguments, *(draw.key for draw in self.draws)]
        self.inputs = [*self.arguments, *self.captures]
        plan = Plan(nodes, self.inputs, self.outputs)
        self.reads_all = all(need >= Need.DATA for need in plan.needs[: len(self.arguments)])
        self.tasks = [t._replace(node=_with_inputs(t.node, t.inputs)) for t in plan.tasks]
        self.nodes = [task.node for task in self.tasks]
        self.head = Head(self.tasks * in_blocks, self.arguments, self.captures, self.outputs)
        self.acts = any(acts_on_host(node) for graph in graphs for node in graph.all_nodes())
        self.shared = set(self.captures)  # `tail` adds the values that read no element
        self.is_broken = False  # XLA could not take the tail
        self.total, self.seen = 0, dict[tuple[KnownShape, ...], list[float]]()

    @functools.cached_property
    def plain(self) -> Callable[[Arrays], Arrays]:
        return on_rows(Plan(self.nodes, self.inputs, self.outputs))

    @functools.cached_property
    def loads(self) -> bool:
        """Whether it reads or decodes files."""
        return any(t.node.op.observes or (t.node.op.costly and t.on_host) for t in self.tasks)

    @functools.cached_property
    def is_heavy(self) -> bool:
        """Whether its time goes to kernels that leave Python's lock to other threads."""
        found = [cost for _, cost in self.cost(self.tasks, [])]
        return self.loads or sum(found) > _HEAVY * costs.STEP * len(found)

    @functools.cached_property
    def tail(self) -> list[Task]:
        """It may repeat nodes of the other parts, if they read no element."""
        written = {n.attrs["variables"][0] for n in self.nodes if n.op is ASSIGN}
        steady = symbols_in(self.captures if self.in_blocks else self.inputs)
        fit, shared, made, large = set[Node](), self.shared, set[Symbolic](), set[Symbolic]()
        for task in self.tasks:
            node, read = task.node, _read(task)
            cells = task.control.reads | task.control.writes if task.control else ()
            if (
                not (task.on_host or needs_host(node.op, read, node.results) or node.op is ASSIGN)
                and not (node.has_effect and (node.op.kernel or cells))
                and written.isdisjoint([*cells, *node.attrs.get("variables", ())])
                and all(
                    v in made or (v.shape is not None and symbols_in([v]) <= steady) for v in read
                )
                and all(value in shared or value.is_literal for value in _read(task, Need.KNOWN))
            ):
                made.update(node.results)
                data = _read(task, Need.DATA)
                if all(value in shared or value.is_literal for value in data):
                    shared.update(node.results)
                # Ops on a few numbers, as draws are, cost little on NumPy and much to compile.
                elif large.isdisjoint(data) and all(map(_is_few, (*data, *node.results))):
                    if node in self.head.replaced or not self.in_blocks:
                        continue
                else:
                    large.update(node.results)
                fit.add(node)
        awaited, measured = set[Symbolic](), set[Symbolic]()
        wanted, found = set(self.outputs) - shared, []
        for task in reversed(self.tasks):
            results = task.node.results
            is_early = task.node not in fit or not awaited.isdisjoint(results)
            if is_measured := not measured.isdisjoint(results):  # a loop must run to tell a shape
                is_early |= task.control is not None
            awaited.update(_read(task, Need.DATA) if is_early else ())
            measured.update(_read(task) if is_early or is_measured else ())
            is_wanted = task.node.has_effect or not wanted.isdisjoint(results)
            if is_wanted and not (is_early and shared.isdisjoint(results)):
                wanted.update(_read(task))
                found.append(task)
        return found[::-1]

    def cost(self, tasks: Iterable[Task], row: Arrays) -> list[tuple[int, float]]:
        """How often each kernel runs, and its cost on NumPy, for an element like `row`."""
        known = {
            size.symbols[0]: length
            for value, array in zip(self.arguments, row)
            for size, length in zip(value.shape or (), array.shape)
            if not is_known(size)
        }

        def sized(value: Value) -> Value:
            symbols = dict.fromkeys(symbols_in([value]), 1) | known
            return Value(
                value.dtype, tuple([abs(evaluated(n, symbols)) for n in value.shape or ()])
            )

        def of_node(node: Node, times: int) -> list[tuple[int, float]]:
            operands, results = [*map(sized, node.operands)], [*map(sized, node.results)]
            if any(graph.is_loop_body for graph in node.graphs):  # most likely over some rows
                times *= max([1, *(value.known_shape[0] for value in operands if value.shape)])
            inner = [each for g in node.graphs for n in g.nodes for each in of_node(n, times)]
            return [(times, costs.of_step(node.op, operands, results))] if node.op.kernel else inner

        return [each for task in tasks if task.need > Need.SHAPE for each in of_node(task.node, 1)]

    def _calls_to_pay(self, row: Arrays, size: int) -> float:
        each = self.cost([task for task in self.tail if task.node not in self.head.replaced], row)
        # XLA saves Python's share, and of the rest most where NumPy's arrays outgrow the cache.
        gain = sum(n * (costs.STEP + cost * (0.75 if cost > _CACHED else 0.1)) for n, cost in each)
        if self.in_blocks:  # elements are stacked for it, and taken apart again
            made = {result for task in self.tail for result in task.node.results}
            ends = [value for value in self.outputs if value in made]
            gain -= sum(costs.of_step(_RESHAPE, [value], [value]) for value in ends)
        price = _FIRST_CALL + costs.price(len(self.cost(self.tail, row)))
        return price / (gain - _LAUNCH / size) if gain * size > _LAUNCH else math.inf

    def pays(self, more: int, count: int, row: Arrays, size: int = 1) -> bool:
        """Whether XLA is to take `more` elements like `row`, of a dataset that has `count`.

        It is asked in the order of the elements, so no thread's timing changes their rounding.
        """
        shapes = tuple([array.shape for array in row])
        entry = self.seen.get(shapes) or keep(self.seen, shapes, [0.0, -1.0])  # so far, and needed
        seen = entry[0] = entry[0] + more
        self.total += more
        if entry[1] < 0 and (seen > 1 or seen == self.total):
            entry[1] = math.inf if self.acts or not self.tail else self._calls_to_pay(row, size)
        if 2 * seen > self.total:  # most elements are like it, so those to come will be
            later = seen * (FORETOLD if count == INFINITE else 3)
            seen += -self.total % count if count > 0 else later
        if 0 <= entry[1] <= seen:
            entry[1] = 0
        return not entry[1]

    @functools.cached_property
    def on_numpy(self) -> Parts:
        return Parts(self, [])

    @functools.cached_property
    def on_xla(self) -> Parts:
        return Parts(self, self.tail)

    def parts(self, compiled: bool) -> Parts:
        return self.on_xla if compiled and not (self.is_broken or devices.forked) else self.on_numpy


class _Part:
    """What it takes on NumPy to have `wanted`, and the `effects`, from some of `given`."""

    def __init__(
        self,
        nodes: Sequence[Node],
        given: Collection[Symbolic],
        captures: list[Symbolic],
        wanted: Iterable[Symbolic],
        effects: Collection[Node],
    ) -> None:
        self.outputs = [value for value in dict.fromkeys(wanted) if value not in given]
        plan = Plan(nodes, [*given, *captures], self.outputs, effects=effects)
        self.inputs = [value for value, need in zip(given, plan.needs) if need]
        self.run = on_rows(Plan(nodes, self.inputs + captures, self.outputs, effects=effects))
        self.is_needed = bool(plan.tasks or self.outputs)


class Parts:
    """A fused function, cut before `tail`."""

    def __init__(self, fused: Fused, tail: Sequence[Task]) -> None:
        self.fused, captures = fused, fused.captures
        late = dict.fromkeys(task.node for task in tail)
        made = {result for node in late for result in node.results}
        read = dict.fromkeys(value for task in tail for value in _read(task))
        self.handed = [v for v in read if not (v in made or v.is_literal or v in captures)]
        self.last = [v for v in dict.fromkeys(fused.outputs) if v in made and v not in fused.shared]
        self.tail = self._compiled([*late]) if tail else None
        # One thread compiles. With variables, one that catches up could wait here with their lock.
        is_racy = self.tail and self.tail.reads and any(n.op is ASSIGN for n in fused.nodes)
        self.first = contextlib.nullcontext() if is_racy else threading.Lock()
        wanted = [*self.handed, *(v for v in fused.outputs if v not in self.last)]
        effects = {node for node in fused.nodes if node.has_effect and node not in late}

        head = fused.head
        given = head.stacks | head.splits
        nodes = [fused.uncut.get(n.results[0], n) if n.results else n for n in fused.nodes]
        self.middle = _Part(nodes, given, captures, wanted, effects)
        wanted = [value for value in (*self.middle.inputs, *wanted) if value in given]
        self.splits = {value: head.splits[value] for value in wanted if value in head.splits}
        self.head = _Part(
            head.nodes, fused.arguments, captures, [*wanted, *self.splits.values()], ()
        )

    def _compiled(self, nodes: list[Node]) -> Plan:
        captures = self.fused.captures
        if not self.fused.in_blocks:
            return Plan(nodes, self.handed + captures, self.last, True)
        body, graph = Graph("a map's function"), Graph("a map")
        body.nodes, body.arguments, body.outputs = nodes, self.handed, self.last
        body.captures = {value: value for value in captures}
        body.has_effect = any(node.has_effect for node in nodes)
        given = [Tensor(graph.argument(v.dtype, None, v.label, True)) for v in body.inputs]
        with graph.tracing():
            return Plan.of(graph, [t._value for t in VECTORIZED(*given, graphs=(body,))], True)

    def _on_xla(self, plan: Plan, arrays: Arrays, captured: list[Concrete]) -> Arrays:
        values = [Concrete.of(array, value.dtype) for array, value in zip(arrays, self.handed)]
        try:
            with setting(device=devices.devices_of("CPU")[0], unchecked=None), self.first:
                results = plan.run(values + captured)
                raise_deferred()
        except Exception as error:
            self.fused.is_broken |= not isinstance(error, OpError)
            raise
        self.first = contextlib.nullcontext()
        for result in results:  # reusing its memory would take a second compile
            result.buffer.exposed = True
        return [result.numpy() for result in results]

    def run(
        self, columns: Sequence[Column], count: int, room: int, captured: list[Concrete]
    ) -> list[Column]:
        """For `count` elements. XLA gets `room` of them, so that one program serves all blocks."""
        found, fixed = dict(zip(self.fused.arguments, columns)), [each.numpy() for each in captured]
        head, middle = self.head, self.middle
        if head.is_needed:
            found.update(
                zip(head.outputs, head.run([stack(found[v]) for v in head.inputs] + fixed))
            )
        for value, splits in self.splits.items():
            runs, edges = stack(found[value]), stack(found[splits]).tolist()
            found[value] = [runs[start:end].copy() for start, end in itertools.pairwise(edges)]
        if middle.is_needed:
            given = zip(range(count), *[unstack(found[value]) for value in middle.inputs])
            columns = [_column(value, count) for value in middle.outputs]
            for at, *row in given:
                for column, array in zip(columns, middle.run([*row, *fixed])):
                    column[at] = array
            found.update(zip(middle.outputs, columns))
        if self.tail and self.fused.in_blocks:
            arrays = [stack(found[value]) for value in self.handed]
            arrays = [a.take(range(room), 0, mode="clip") if count < room else a for a in arrays]
            found.update(
                zip(self.last, [a[:count] for a in self._on_xla(self.tail, arrays, captured)])
            )
        elif self.tail:
            arrays = self._on_xla(self.tail, [found[value][0] for value in self.handed], captured)
            found.update(zip(self.last, [[array] for array in arrays]))
        return [found[value] for value in self.fused.outputs]
