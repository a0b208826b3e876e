"""The types that TensorFlow has for the operations of a graph."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from tfmini._core import nest
from tfmini._core.errors import OpError
from tfmini._core.tensor import Tensor
from tfmini._graph.graph import Graph, Node
from tfmini._saved_model.export.table import RAW, exporter

_TYPES = {"read": "ReadVariableOp", "assign": "AssignVariableOp", "cond": "If", "iter": "Iterator"}
_TYPES |= {"while_loop": "While", "numpy_function": "PyFunc", "py_function": "EagerPyFunc"}


@contextmanager
def _looking(graph: Graph) -> Iterator[None]:
    """To read a constant for an export does not build it into the graph."""
    before = getattr(graph, "_busy", False)
    try:
        vars(graph)["_busy"] = True
        yield
    finally:
        vars(graph)["_busy"] = before


def op_type(graph: Graph, node: Node) -> str:
    """The type of the op that gives a node's first result, once it is exported."""
    if node.op is RAW or node.saved_results is not None:
        return node.attrs.get("op_type", "IdentityN")
    if found := exporter(node.op):
        scratch = Graph("an exporter", graph, conditional=True)
        with suppress(OpError), _looking(graph), scratch.tracing():
            indices = {name: Tensor(value) for name, value in node.indices.items()}
            results = nest.flatten(found(*map(Tensor, node.operands), **node.attrs, **indices))
            made = [getattr(x._value, "node", None) for x in results[:1] if isinstance(x, Tensor)]
            if last := [each for each in made or scratch.nodes[-1:] if each in scratch.nodes]:
                return op_type(scratch, last[0])
            return "Identity" if node.results else "NoOp"
    return _TYPES.get(node.op.name) or re.sub(r"[\W_]", "", node.op.name.title())
