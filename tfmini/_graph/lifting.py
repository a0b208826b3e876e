"""Variables that are made while tracing: their initial values are computed at once, eagerly."""

from __future__ import annotations

from tfmini._core.context import init_scope
from tfmini._core.errors import ArgumentError
from tfmini._core.state import ASSIGN, READ
from tfmini._core.tensor import Tensor
from tfmini._core.values import Value
from tfmini._graph.graph import Node, Symbolic, upstream
from tfmini._graph.replay import Environment


def advanced_read(node: Node) -> Node | None:
    """If `node` advances a random state, the read of it that the draw was made from."""
    if node.op is not ASSIGN:
        return None
    (cell,) = node.attrs["variables"]
    if cell.owner is not None and not getattr(cell.owner(), "_is_random_state", False):
        return None
    ancestors = upstream([node], lambda each: (value.node for value in each.operands))
    return next((n for n in ancestors if n.op is READ and n.attrs["variables"][0] is cell), None)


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

        def parents(each: Node) -> list[Node | None]:
            return [v.node for v in each.inputs if not v.constant and v.node not in graph.lifted]

        needed = set(upstream([node], parents))
        for each in graph.nodes:
            # A draw that is lifted takes with it the assignment that advances its state.
            if each not in graph.lifted and (each in needed or advanced_read(each) in needed):
                environment = Environment({given: _computed(given) for given in each.inputs})
                environment.run(each)
                graph.lifted[each] = [environment[result] for result in each.results]
    return graph.lifted[node][node.results.index(value)]
