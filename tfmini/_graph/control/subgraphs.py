"""What branches and loop bodies have in common."""

from __future__ import annotations

from typing import Any, SupportsInt

from tfmini._core import dtypes
from tfmini._core.context import context
from tfmini._core.convert import as_tensor
from tfmini._core.dtypes import EACH
from tfmini._core.errors import ArgumentError, ShapeError
from tfmini._core.op import Attrs, Op
from tfmini._core.state import ASSIGN, READ
from tfmini._core.tensor import Operand, Tensor
from tfmini._graph.graph import Graph, Symbolic
from tfmini._graph.plan.needs import Need
from tfmini._ops.array.cast import cast
from tfmini._ops.array.reshape import reshape
from tfmini._ops.array.shapes import IDENTITY


def control_op(name: str, rule: Any, planned: Any, pullback: Any, **options: Any) -> Op:
    def run(values: list[Any], attrs: Attrs) -> list[Any]:
        wanted = [Need.DATA] * len(rule(*values, **attrs))
        return planned(values, attrs, wanted, False).drive(values)

    options |= {"pullback": pullback, "control": planned, "run": run}
    return Op(name, {"*operands": EACH}, rule, **options)


def hoist_reads(graph: Graph) -> None:
    """Read outside what is not written inside, so that no loop keeps a copy for each step."""
    if any(node.op.effect and node.op.runs_on == "host" for node in graph.all_nodes()):
        return  # a callback may assign to anything
    written, outer = graph.cells(ASSIGN), {}
    for node in graph.nodes:
        is_read = node.op is READ and node.saved_results is None
        if is_read and (cell := node.attrs["variables"][0]) not in written:
            if cell not in outer:
                outer[cell] = graph.own(cell.read()._value)
            node.op, node.operands, node.attrs = IDENTITY, [outer[cell]], {}


def branch_taken(index: SupportsInt, count: int) -> int:
    """The last also takes every index that is out of range."""
    return position if 0 <= (position := int(index)) < count else count - 1


def new_branches(name: str, index: Tensor, count: int) -> list[Graph]:
    """An empty graph for each value of `index`."""
    graphs = [Graph(f"a branch of {name}", context.graph, conditional=True) for _ in range(count)]
    # Only a result that was folded: TensorFlow need not know it, nor the sizes that it rests on.
    # In a tf.Graph, whose values have another class, a feed may yet change it.
    value = index._value
    if type(value) is Symbolic and value.node and (known := value.constant):
        for position, graph in enumerate(graphs):
            graph.is_unreached |= position != branch_taken(known.numpy(), count)
    return graphs


def as_predicate(value: Operand, op: str, argument: str) -> Tensor:
    """A boolean scalar from any tensor of one number."""
    tensor = as_tensor(value, op=op, argument=argument)
    if tensor.dtype is dtypes.string:
        raise ArgumentError(f"{op}: `{argument}` is a string, but must be a boolean. Compare it.")
    if any(size not in (1, None) for size in tensor.shape._sizes or ()):
        raise ShapeError(
            f"{op}: `{argument}` must be a scalar, but has shape {tensor.shape}. Reduce it with "
            "tf.reduce_any or tf.reduce_all, or choose for each element with tf.where."
        )
    return cast(tensor if tensor.shape.rank == 0 else reshape(tensor, []), dtypes.bool)
