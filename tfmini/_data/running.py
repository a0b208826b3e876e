"""Plans as functions from row to row, on NumPy."""

from __future__ import annotations

import functools
from collections.abc import Callable

from tfmini._core.dtypes import variant
from tfmini._core.state import LOCK, Cell
from tfmini._core.values import Concrete
from tfmini._data.elements import Arrays
from tfmini._engine.choice import keep
from tfmini._graph.graph import Node, Symbolic
from tfmini._graph.plan import direct
from tfmini._graph.plan.needs import Need
from tfmini._graph.plan.plan import Plan
from tfmini._ops.random.state import is_stream

_REMEMBERED = 1024  # sets of shapes, for each function


def _run_plan(plan: Plan, row: Arrays) -> Arrays:
    values = [Concrete.of(array, value.dtype) for array, value in zip(row, plan.inputs)]
    return [result.numpy() for result in plan.run(values)]


def _by_shapes(run: Callable[[Arrays], Arrays]) -> Callable[[Arrays], Arrays]:
    known: dict[tuple[tuple[int, ...], ...], Arrays] = {}

    def remembered(row: Arrays) -> Arrays:
        shapes = tuple([array.shape for array in row])
        return known.get(shapes) or keep(known, shapes, run(row), _REMEMBERED)

    return remembered


def acts_on_host(node: Node) -> bool:
    """Whether it has an effect other than a check, a read of a file or a write to a cell."""
    op = node.op
    return op.effect and bool(op.kernel or op.control) and not op.observes


def on_rows(plan: Plan) -> Callable[[Arrays], Arrays]:
    """Where it writes only a call's own streams, it holds no lock for other threads to wait on."""
    cells, count = [*plan.reads | plan.writes], len(plan.outputs)
    nodes = [task.node for task in plan.tasks]
    locks = any(cell.dtype is variant for cell in cells) or not all(map(is_stream, plan.writes))
    if locks or (cells and any(map(acts_on_host, nodes))) or not direct.can_interpret(plan.tasks):
        return functools.partial(_run_plan, plan)
    inputs: list[Symbolic | Cell] = [*plan.inputs, *cells]
    run = direct.interpreter(plan.tasks, inputs, [*plan.outputs, *plan.writes], _REMEMBERED)

    def with_cells(row: Arrays) -> Arrays:
        with LOCK:
            values = [cell.value for cell in cells]
        results = run(row + [value.numpy() for value in values])
        for cell, array in zip(plan.writes, results[count:]):
            cell.store(Concrete.of(array, cell.dtype))
        return results[:count]

    if cells or any(node.has_effect for node in nodes):
        return with_cells if cells else run
    # A length or a test of one, as filters and buckets take, follows from the shapes alone.
    measures = all(need <= Need.SHAPE for need in plan.needs)
    return _by_shapes(run) if measures and all(v.shape == () for v in plan.outputs) else run
