"""Variables that are made while tracing: their initial values are computed at once, eagerly."""

from __future__ import annotations

import collections
from collections.abc import Container

from tfmini._core.context import init_scope
from tfmini._core.errors import ArgumentError
from tfmini._core.state import ASSIGN, READ
from tfmini._core.tensor import Tensor
from tfmini._core.values import Value
from tfmini._graph.graph import Node, Symbolic
from tfmini._graph.replay import Environment


def advanced_read(node: Node) -> Node | None:
    """If `node` advances a random state, the read of it that the draw was made from."""
    if node.op is not ASSIGN:
        return None
    (cell,) = node.attrs["variables"]
    if cell.owner is not None and not getattr(cell.owner(), "_is_random_state", False):
        return None
    pending, seen = collections.deque([node]), {node}
    while pending:
        each = pending.popleft()
        if each.op is READ and each.attrs["variables"][0] is cell:
            return each
        parents = {value.node for value in each.operands if value.node} - seen
        pending += parents
        seen |= parents
    return None


def lift(tensor: Tensor) -> Tensor:
    with init_scope():
        return _computed(tensor._value)


def _computed(value: Value) -> Tensor:
    """Run the nodes that a traced value depends on, each once in all, and in program order."""
    if not isinstance(value, Symbolic):
        return Tensor(value)
    if value.constant is not None:
        return Tensor(value.constant)
    graph, node = value.graph, value.node
    if node is None:
        outer = {inner: source for source, inner in graph.captures.items()} | graph.given
        if value not in outer:
            raise ArgumentError(
                f"Variable: `initial_value` depends on {Tensor(value)!r}, which has no value "
                "while tracing. Take sizes from x.shape, or make the variable outside."
            )
        return _computed(outer[value])
    if node not in graph.lifted:
        needed = _ancestors(node, graph.lifted)
        for each in graph.nodes:
            # A draw that is lifted takes with it the assignment that advances its state.
            if each not in graph.lifted and (each in needed or advanced_read(each) in needed):
                environment = Environment({given: _computed(given) for given in each.inputs})
                environment.run(each)
                graph.lifted[each] = [environment[result] for result in each.results]
    return graph.lifted[node][node.results.index(value)]


def _ancestors(node: Node, done: Container[Node]) -> set[Node]:
    found, pending = {node}, [node]
    while pending:
        for value in pending.pop().inputs:
            parent = value.node if value.constant is None else None
            if parent and parent not in found and parent not in done:
                found.add(parent)
                pending.append(parent)
    return found
