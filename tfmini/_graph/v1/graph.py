"""TensorFlow 1 graphs: a trace that stays open, and whose effects run only when asked for."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Self

from tfmini._core import hooks, nest
from tfmini._core.context import context, setting
from tfmini._core.convert import as_tensor
from tfmini._core.dtypes import EACH, as_dtype
from tfmini._core.errors import ArgumentError, brief
from tfmini._core.op import Attrs, Op
from tfmini._core.shapes import TensorShape
from tfmini._core.tensor import Operand, Tensor, converts_to_tensor
from tfmini._core.values import Value
from tfmini._graph import graph as tracing
from tfmini._graph.graph import KnownFrom, Node, Symbolic
from tfmini._graph.lifting import advanced_read
from tfmini._ops.array.shapes import IDENTITY, ensure_shape
from tfmini._ops.variables import Variable

_NO_OP = Op("no_op", {"*inputs": EACH}, lambda *_: [], effect=True)
_CONSTANT: Any = vars(Symbolic)["constant"]


class _Feedable(Symbolic):
    """A value that notes when its contents are built in, since a feed would then be lost."""

    __slots__ = ()

    def _noted(self, contents: Any) -> Any:
        graph: Any = self.graph
        if contents is not None and not graph._busy:
            graph._baked.add(self)
        return contents

    constant: Any = property(lambda self: self._noted(_CONSTANT.__get__(self)), _CONSTANT.__set__)

    @property
    def elements(self) -> Any:
        found = super().elements
        if found is not None and any(isinstance(size, int) for size in found.flat):
            self._noted(found)
        return found


class Operation:
    """A step of a graph that gives no tensor. Session.run takes it, and gives None for it."""

    _is_operation = True

    def __init__(self, graph: tracing.Graph, node: Node, name: str | None = None) -> None:
        self.graph, self._node, self.name = graph, node, name or node.op.name

    def run(self, feed_dict: Any = None, session: Any = None) -> None:
        """Run it in a session."""
        hooks.evaluate(self, feed_dict, session)

    def __repr__(self) -> str:
        return f"<tf.Operation {self.name!r}>"


def last_operation(name: str | None = None) -> Operation | None:
    """What an op that was just called for its effect returns: eagerly, None."""
    graph = context.graph
    return None if graph is None else Operation(graph, graph.nodes[-1], name)


class Graph(tracing.Graph):
    """Collects the ops of `with graph.as_default()`, for a compat.v1.Session to run.

    >>> with tf.Graph().as_default():
    ...     x = tf.compat.v1.placeholder(tf.int32, [None])
    ...     tf.compat.v1.Session().run(x + 1, {x: [1, 2]}).tolist()
    [2, 3]
    """

    def __init__(self) -> None:
        super().__init__("a tf.Graph")
        self.finalized = False
        self._busy = False  # what is read of values now is read again when they run
        self._baked: set[Symbolic] = set()
        self._controls: tuple[Node, ...] = ()
        self._after: dict[Node, tuple[Node, ...]] = {}  # what must run whenever a node does
        self._initializers: list[Operation | None] = []
        self._advances: dict[Node, Node] = {}  # each assignment to random state, and its read

    @contextmanager
    def as_default(self) -> Iterator[Self]:
        """Add the ops of a block to this graph."""
        with setting(graph=self, tapes=()):
            yield self

    def finalize(self) -> None:
        """Refuse further ops."""
        self.finalized = True

    def get_tensor_by_name(self, name: str) -> Tensor:
        """The tensor with a name such as "x:0"."""
        results = (result for node in self.nodes for result in node.results)
        for value in (*self.arguments, *results):
            if value.name == name:
                return Tensor(value)
        raise KeyError(
            f"The graph has no tensor {name!r}. Names come from `name=`, and end as in 'x:0'. "
            "Or use the tensor itself."
        )

    def add(
        self,
        op: Op,
        values: Sequence[Value],
        attrs: Attrs,
        saved_results: Sequence[Value] | None = None,
    ) -> Any:
        if self.finalized:
            raise RuntimeError(f"{op.name}: the graph is finalized, and takes no further ops.")
        self._busy = True
        try:
            results = super().add(op, values, attrs, saved_results)
        finally:
            self._busy = False
        node = self.nodes[-1]
        for result in node.results:
            result.__class__ = _Feedable
        if self._controls:
            self._after[node] = self._controls
        if read := advanced_read(node):
            self._advances[node] = read
        return results

    def made(self, variable: Variable) -> None:
        with self.control_dependencies(None):
            variable._cell.assign(Tensor(variable._cell.value.alias()))
        variable._initializer = last_operation("Assign")
        self._initializers.append(variable._initializer)

    def assigned(self, variable: Variable) -> Tensor:
        with self.control_dependencies([last_operation()]):
            return variable.read_value()

    def inlined(self, nodes: Sequence[Node]) -> None:
        effects = tuple(node for node in nodes if node.has_effect)
        for node in nodes if effects else ():
            self._after[node] = (*self._after.get(node, ()), *effects)

    @contextmanager
    def control_dependencies(self, control_inputs: Iterable[Any] | None) -> Iterator[None]:
        """Whenever an op of the block runs, run these too. None clears the enclosing ones."""
        outer = self._controls
        try:
            if control_inputs is None:
                self._controls = ()
            else:
                with self.as_default():
                    _wait_for(list(control_inputs), "control_dependencies")
                self._controls = (self.nodes[-1],)
            yield
        finally:
            self._controls = outer

    def _effects(self, roots: Iterable[Node | None], fed: Collection[Value]) -> set[Node]:
        """The effects that run when these nodes are asked for."""
        reached: set[Node] = set()
        pending = list(roots)
        while pending:
            node = pending.pop()
            if node is not None and node not in reached:
                reached.add(node)
                inputs = node.saved_results or (*node.operands, *node.indices.values())
                pending += [value.node for value in inputs if value not in fed]
                pending += self._after.get(node, ())
        drawn = {node for node, read in self._advances.items() if read in reached}
        return {node for node in reached if node.has_effect} | drawn

    def _is_baked(self, value: Symbolic) -> bool:
        """Whether a size, an axis or Python code has used what was known of this value."""
        derived = {value}
        for node in self.nodes:
            if not derived.isdisjoint(node.operands):
                derived.update(node.results)
        return isinstance(value, _Feedable) and not derived.isdisjoint(self._baked)


def named(result: Any, name: Any) -> Any:
    """In a tf.Graph, an op's one tensor under the name that a session can fetch and feed it by."""
    graph = context.graph
    if not (name and isinstance(graph, Graph) and isinstance(result, Tensor)):
        return result
    if re.fullmatch(
        rf"{re.escape(context.scope + name)}(_\d+)?", getattr(result._value, "label", "")
    ):
        return result  # the op has named it
    result = IDENTITY(result)
    result._value.label = graph._label(context.scope + name)
    return result


def _wait_for(inputs: Sequence[Any], op: str) -> None:
    """Add a node that needs all of these tensors and operations."""
    graph, tensors, nodes = context.graph, [], []
    for item in nest.flatten(inputs, expand_composites=True):
        if converts_to_tensor(item):
            tensors.append(as_tensor(item))
        elif isinstance(item, Operation) and (item.graph is graph or not isinstance(graph, Graph)):
            nodes.append(item._node)
        elif item is not None or isinstance(graph, Graph):
            raise ArgumentError(
                f"{op}: {brief(item)} is not a tensor or an operation of this graph. Leave it out."
            )
    _NO_OP(*tensors)
    if isinstance(graph, Graph):
        graph._after[graph.nodes[-1]] = (*graph._controls, *nodes)


@contextmanager
def control_dependencies(control_inputs: Iterable[Any] | None) -> Iterator[None]:
    """Have some tensors and operations run before the ops of a block.

    Only a tf.Graph needs this: elsewhere, effects run in program order.

    >>> with tf.control_dependencies([tf.ones([])]):
    ...     float(tf.zeros([]))
    0.0
    """
    if isinstance(context.graph, Graph):
        with context.graph.control_dependencies(control_inputs):
            yield
        return
    if context.graph is not None and control_inputs is not None:
        _wait_for(list(control_inputs), "control_dependencies")
    yield


def group(*inputs: Any, name: str | None = None) -> Operation | None:
    """One operation that runs all of some tensors and operations. Eagerly it is None.

    >>> tf.group(tf.ones([]), tf.no_op()) is None
    True
    """
    if context.graph is not None:
        _wait_for(inputs, "group")
    return last_operation(name or "group_deps")


def no_op(name: str | None = None) -> Operation | None:
    """An operation that does nothing. Eagerly it is None.

    >>> tf.function(tf.no_op)() is None
    True
    """
    return group(name=name or "NoOp")


_default = Graph()


def get_default_graph() -> Any:
    """The graph that ops are being added to, or else the global one.

    >>> with tf.Graph().as_default() as graph:
    ...     tf.compat.v1.get_default_graph() is graph
    True
    """
    return context.graph or _default


def reset_default_graph() -> None:
    """Replace the global graph by an empty one.

    >>> tf.compat.v1.reset_default_graph()
    """
    global _default
    if context.graph not in (None, _default):
        raise AssertionError("reset_default_graph: leave the `as_default` block or function first.")
    _default = Graph()
    if type(context).graph is not None:
        disable_eager_execution()


def disable_eager_execution() -> None:
    """From now on, add the ops of every thread to the global graph, as TensorFlow 1 does."""
    type(context).graph = context.graph = _default


def _open_graph(op: str) -> Graph:
    if not isinstance(context.graph, Graph):
        raise RuntimeError(
            f"{op} needs a TensorFlow 1 graph. Call it inside `with tf.Graph().as_default():` or "
            "after tf.compat.v1.disable_eager_execution(), and outside tf.function."
        )
    return context.graph


def placeholder(dtype: Any, shape: Any = None, name: str | None = None) -> Tensor:
    """A tensor whose value Session.run is given in `feed_dict`.

    >>> with tf.Graph().as_default():
    ...     tf.compat.v1.placeholder(tf.float32, [None, 2], name="x")
    <tf.Tensor 'x:0' shape=(None, 2) dtype=float32>
    """
    label = context.scope + (name or "Placeholder")
    graph = _open_graph("placeholder")
    return Tensor(graph.argument(as_dtype(dtype), TensorShape(shape)._symbolic(), label))


def placeholder_with_default(input: Operand, shape: Any, name: str | None = None) -> Tensor:
    """A placeholder that is `input` unless it is fed.

    >>> with tf.Graph().as_default():
    ...     x = tf.compat.v1.placeholder_with_default(1, [])
    ...     [int(tf.compat.v1.Session().run(x, feed)) for feed in (None, {x: 5})]
    [1, 5]
    """
    graph = context.graph
    result = IDENTITY(ensure_shape(as_tensor(input, op="placeholder_with_default"), shape))
    if isinstance(graph, Graph):  # forget all that was known of the default
        value = result._value
        value.shape, value.static = TensorShape(shape)._symbolic(), KnownFrom.RUNNING
        value.constant = value._elements = None
        value.label = graph._label(context.scope + (name or "PlaceholderWithDefault"))
    return result


def global_variables_initializer() -> Operation | None:
    """An operation that gives the graph's variables their initial values again.

    Unlike TensorFlow's, variables hold those from the start, and all sessions share them.

    >>> with tf.Graph().as_default(), tf.compat.v1.Session() as session:
    ...     v = tf.Variable(2)
    ...     session.run(tf.compat.v1.global_variables_initializer())
    ...     int(session.run(v))
    2
    """
    graph = context.graph
    return group(graph._initializers if isinstance(graph, Graph) else [], name="init")


def _variable(ref: Any, op: str) -> Variable:
    if not isinstance(ref, Variable):
        raise ArgumentError(f"{op}: `ref` is {brief(ref)}, but must be a tf.Variable.")
    return ref


def assign(
    ref: Variable,
    value: Operand,
    validate_shape: bool | None = None,
    use_locking: bool | None = None,
    name: str | None = None,
) -> Any:
    """`ref.assign(value)`. As in TensorFlow 2, the variable's `shape` decides what fits.

    >>> int(tf.compat.v1.assign(tf.Variable(1), 2))
    2
    """
    return _variable(ref, "assign").assign(value)


def assign_add(
    ref: Variable, value: Operand, use_locking: bool | None = None, name: str | None = None
) -> Any:
    """`ref.assign_add(value)`.

    >>> int(tf.compat.v1.assign_add(tf.Variable(1), 2))
    3
    """
    return _variable(ref, "assign_add").assign_add(value)


def assign_sub(
    ref: Variable, value: Operand, use_locking: bool | None = None, name: str | None = None
) -> Any:
    """`ref.assign_sub(value)`.

    >>> int(tf.compat.v1.assign_sub(tf.Variable(1), 2))
    -1
    """
    return _variable(ref, "assign_sub").assign_sub(value)


def inside_function() -> bool:
    """Whether a tf.function is being traced.

    >>> tf.inside_function(), bool(tf.function(tf.inside_function)())
    (False, True)
    """
    return context.graph is not None and not isinstance(context.graph, Graph)
