"""A graph as TensorFlow shows it: operations with names and types, and collections."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, Self, TypeAlias

from tfmini._core import hooks
from tfmini._core.context import context, setting
from tfmini._core.errors import ArgumentError, brief
from tfmini._core.state import Cell
from tfmini._core.tensor import Tensor
from tfmini._core.values import Value
from tfmini._ops.array.shapes import IDENTITY
from tfmini._ops.random.bits import ADVANCE
from tfmini._ops.random.state import is_stream
from tfmini._ops.variables import Variable, _creators

if TYPE_CHECKING:
    from tfmini._graph.graph import Graph, Node, Symbolic
    from tfmini._graph.v1.session import Feeds, Session

Element: TypeAlias = "Tensor | Variable | Operation"


def is_hidden(node: Node | None) -> bool:
    """TensorFlow keeps the state of a random op inside it."""
    cells = node.attrs.get("variables", ()) if node and not node.graphs else ()
    return bool(node and node.op is ADVANCE) or any(map(is_stream, cells))


def is_constant(node: Node) -> bool:
    """Whether tf.constant made it."""
    value = node.operands[0] if node.op is IDENTITY else None
    return bool(value and value.node is None and value.label == "Const")


class Operation:
    """A step of a graph. Session.run takes it, and gives None for it.

    >>> graph = tf.function(lambda x: x * x).get_concrete_function(tf.TensorSpec([])).graph
    >>> [op.type for op in graph.get_operations()]
    ['Placeholder', 'Mul', 'Identity']
    """

    _is_operation = True

    def __init__(self, graph: Graph, source: Node | Symbolic | Cell) -> None:
        self.graph, self._source = graph, source
        self._node = None if isinstance(source, Value) else source

    @functools.cached_property
    def _own_name(self) -> str:
        return self.graph.unique_name("Const")

    @property
    def name(self) -> str:
        source = self._source
        if isinstance(source, Cell):
            return source.name.removesuffix(":0")
        return self._own_name if self._node is None and self.type == "Const" else source.label

    @functools.cached_property
    def type(self) -> str:
        """TensorFlow's op type. Where an op is several of TensorFlow's, that of the last."""
        if self._node is not None:
            return "Const" if is_constant(self._node) else hooks.op_type(self.graph, self._node)
        if isinstance(self._source, Cell):
            return "VarHandleOp"
        is_given = self._source in self.graph.arguments or self._source.label != "Const"
        return "Placeholder" if is_given else "Const"

    @property
    def inputs(self) -> tuple[Tensor | Variable, ...]:
        node = self._node
        if node is None or is_constant(node):
            return ()
        cells = () if node.graphs else node.attrs.get("variables", ())
        values = node.saved_results or (*node.operands, *node.indices.values())
        tensors = [Tensor(value) for value in values if not is_hidden(value.node)]
        return (*[cell.owner() for cell in cells if cell.owner], *tensors)

    @property
    def outputs(self) -> list[Tensor | Variable]:
        source = self._source
        if isinstance(source, Cell):
            return [source.owner()]
        return [Tensor(source)] if isinstance(source, Value) else [*map(Tensor, source.results)]

    def values(self) -> tuple[Tensor | Variable, ...]:
        return tuple(self.outputs)

    @property
    def control_inputs(self) -> list[Operation]:
        return [self.graph._operation(node) for node in self.graph._after.get(self._node, ())]

    @property
    def device(self) -> str:
        return self._node.device.name if self._node and self._node.device else ""

    @property
    def node_def(self) -> Any:
        """Its NodeDef, as `graph.as_graph_def()` has it."""
        return next(node for node in self.graph.as_graph_def().node if node.name == self.name)

    def run(self, feed_dict: Feeds | None = None, session: Session | None = None) -> None:
        """Run it in a session."""
        hooks.evaluate(self, feed_dict, session)

    def __repr__(self) -> str:
        return f"<tf.Operation {self.name!r} type={self.type}>"


class Inspectable:
    """The methods of tf.Graph that the graph of a function has too."""

    building_function = True
    seed: int | None = None
    seeds_branches = False  # draws in branches and loops are numbered along with the others
    _busy = False  # what is read of values now is read again when they run

    def __init__(self) -> None:
        self._after: dict[Node | None, tuple[Node, ...]] = {}  # what must run whenever a node does
        self._counts: dict[str, int] = {}  # of the names that are taken
        self._operations: dict[object, Operation] = {}
        self._by_name: dict[str, Operation] = {}
        self._collections: dict[object, list[Any]] = {}

    def _label(self, base: str, take: bool = True) -> str:
        name, count = base, self._counts.get(base, 0)
        while name in self._counts:
            name, count = f"{base}_{count}", count + 1
        if take:
            self._counts[base], self._counts[name] = count, 1
        return name

    def unique_name(self, name: str, mark_as_used: bool = True) -> str:
        """`name` within the name scope, with a number after it if it is taken."""
        return self._label(context.scope + name, mark_as_used)

    @contextmanager
    def as_default(self) -> Iterator[Self]:
        """Add the ops of a block to this graph."""
        is_other = context.graph is not self and not self.building_function
        tapes = context.tapes if context.graph is self else ()  # Keras 2 enters it at every loss
        with setting(graph=self, tapes=tapes, scope="" if is_other else context.scope):
            yield self

    def _operation(self: Any, source: Node | Symbolic | Cell) -> Operation:
        if source not in self._operations:
            self._operations[source] = Operation(self, source)
        return self._operations[source]

    # What Keras 2 asks of a graph.
    _graph_key = property(id)
    _variable_creator_stack = property(lambda _: _creators.stack)

    def _get_control_flow_context(self) -> None:
        """A branch or a loop body is a graph of its own."""

    def get_operations(self: Any) -> list[Operation]:
        """Its placeholders, and then its other operations in the order in which they were made."""
        sources = dict.fromkeys(self.arguments)
        for node in (*self.nodes, *self._returns()):
            if not is_hidden(node):
                cells = [cell for cell in node.attrs.get("variables", ()) if cell.owner]
                loose = [] if is_constant(node) else [v for v in node.inputs if v.node is None]
                sources.update(dict.fromkeys([*cells, *loose, node]))
        return [*map(self._operation, sources)]

    def get_operation_by_name(self, name: str) -> Operation:
        if name not in self._by_name or self._by_name[name].name != name:
            self._by_name = {op.name: op for op in self.get_operations()}
        if name not in self._by_name:
            raise KeyError(
                f"The graph has no operation {name!r}. Names come from `name=`, and "
                "get_operations() lists them. Or use the tensor itself."
            )
        return self._by_name[name]

    def get_tensor_by_name(self, name: str) -> Any:
        """The tensor, or the variable, with a name such as "x:0"."""
        stem, _, index = name.rpartition(":")
        if not (stem and index.isdigit()):
            raise ArgumentError(f"{name!r} is not the name of a tensor, which ends as in 'x:0'.")
        outputs = self.get_operation_by_name(stem).outputs
        if int(index) >= len(outputs):
            raise KeyError(f"The graph has no tensor {name!r}: {stem} has {len(outputs)} outputs.")
        return outputs[int(index)]

    def as_graph_element(
        self, obj: Element | str, allow_tensor: bool = True, allow_operation: bool = True
    ) -> Element:
        """The tensor or operation that `obj` is, or names."""
        if isinstance(obj, str):
            obj = self.get_tensor_by_name(obj) if ":" in obj else self.get_operation_by_name(obj)
        allowed = allow_operation if isinstance(obj, Operation) else allow_tensor
        if not (allowed and isinstance(obj, Tensor | Variable | Operation)):
            raise ArgumentError(f"as_graph_element: {brief(obj)} is of a kind that is not allowed.")
        return obj

    def as_graph_def(self, from_version: None = None, add_shapes: bool = False) -> Any:
        """The graph in TensorFlow's op types, as a GraphDef."""
        return hooks.graph_def(self, add_shapes)

    def get_collection_ref(self: Any, name: object) -> list[Any]:
        """The list itself, which the graphs of branches and loops share with theirs."""
        *_, outermost = self.lineage()
        return outermost._collections.setdefault(name, [])

    def get_collection(self, name: object, scope: str | None = None) -> list[Any]:
        """A new list of the items, or of those whose names the pattern `scope` begins."""
        items = self.get_collection_ref(name)
        return [x for x in items if not scope or re.match(scope, getattr(x, "name", ""))]

    def add_to_collection(self, name: object, value: object) -> None:
        self.get_collection_ref(name).append(value)

    def add_to_collections(self, names: str | Iterable[object], value: object) -> None:
        for name in [names] if isinstance(names, str) else dict.fromkeys(names):
            self.add_to_collection(name, value)

    def clear_collection(self, name: object) -> None:
        self.get_collection_ref(name).clear()

    def get_all_collection_keys(self) -> list[str]:
        return [key for key, items in self._collections.items() if items and isinstance(key, str)]
