"""Large carries of a loop that the host drives, updated in place.

A piece cannot overwrite its arguments, so writing one row of a TensorArray, or of a gradient, would
copy all rows at every step. Here the body only computes what is to be written. The writes follow,
on a private cell, whose buffer the engine donates if nothing else holds it.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tfmini._core import interop, limits
from tfmini._core.context import HOST, context, setting
from tfmini._core.dtypes import variant
from tfmini._core.state import Cell
from tfmini._core.tensor import Tensor
from tfmini._core.values import Concrete
from tfmini._engine.eager import update
from tfmini._engine.xla import DONATED_FROM
from tfmini._graph.graph import Graph, Node, Symbolic
from tfmini._graph.plan.plan import Plan
from tfmini._ops.array.shapes import IDENTITY


def _writes(before: Symbolic, after: Symbolic) -> list[Node]:
    """The nodes that lead from a carry to its next value, if all they do is write into it."""
    nodes: list[Node] = []
    while after is not before:
        node = after.node
        if node and node.saved_results is not None:
            after = node.saved_results[node.results.index(after)]
            continue
        writes = node and (node.op.in_place or node.op.conforms or node.op is IDENTITY)
        if node is None or not writes or node.indices or node.op.check:
            return []
        nodes.append(node)
        after = node.operands[0]
    return nodes[::-1] if any(node.op.in_place for node in nodes) else []


class Accumulators:
    """Another way to run `plan`, whose first outputs are the carries numbered in `live`."""

    def __init__(self, body: Graph, live: Sequence[int], plan: Plan) -> None:
        self.outputs = plan.outputs
        self.writes = {  # by position among the outputs: that among the inputs, and the nodes
            position: (1 + j, nodes)
            for position, j in enumerate(live)
            if not body.outputs[j].dtype.is_on_host
            and (nodes := _writes(body.arguments[1 + j], body.outputs[j]))
        }
        rest = [v for position, v in enumerate(plan.outputs) if position not in self.writes]
        data = set(rest) - plan.shape_only
        for node in (node for _, nodes in self.writes.values() for node in nodes):
            rest += node.operands[1:]
            data.update(node.read[1:])
        shape_only = frozenset(rest) - data
        self.plan = Plan.of(body, list(dict.fromkeys(rest)), plan.always_compile, shape_only)
        self.cells: dict[int, list[Cell]] = {position: [] for position in self.writes}  # idle ones

    def pay_for(self, inputs: Sequence[Any]) -> bool:
        large = any(limits.byte_count(inputs[i]) >= DONATED_FROM for i, _ in self.writes.values())
        return large and context.device is not HOST and not interop.is_transforming()

    def run(self, inputs: list[Any]) -> list[Any]:
        """The plan's outputs. The carries that it writes into are taken out of `inputs`."""
        found = {
            traced: Concrete.shape_only(value)
            if traced in self.plan.shape_only and value.dtype is not variant
            else value
            for traced, value in zip(self.plan.outputs, self.plan.run(inputs))
        }
        return [
            self._written(position, inputs, found) if position in self.writes else found[traced]
            for position, traced in enumerate(self.outputs)
        ]

    def _written(self, position: int, inputs: list[Any], found: dict[Symbolic, Any]) -> Concrete:
        (place, nodes), idle = self.writes[position], self.cells[position]
        try:
            cell = idle.pop()  # it keeps its executables from step to step and from call to call
        except IndexError:
            with setting(device=None):
                cell = Cell(inputs[place], None, "a loop variable")
        cell.value, inputs[place] = inputs[place], None
        with setting(undo=None):
            for node in nodes:
                operands = [found[value] for value in node.operands[1:]]
                if node.op.in_place:
                    update(cell, node.op, *map(Tensor, operands), **node.attrs)
                else:
                    cell.value = node.op.run([cell.value, *operands], node.attrs)
        result, cell.value = cell.value, Concrete.shape_only(cell.value)
        idle.append(cell)
        return result
