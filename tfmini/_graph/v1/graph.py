"""TensorFlow 1 graphs: a trace that stays open, and whose effects run only when asked for."""

from __future__ import annotations

import re
import threading
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from typing import Any

from tfmini._core import hooks, nest
from tfmini._core.context import context, enclosing_graph, init_scope, setting
from tfmini._core.convert import as_tensor
from tfmini._core.dtypes import EACH, as_dtype
from tfmini._core.errors import ArgumentError, FailedPreconditionError, OpError, brief
from tfmini._core.op import Op
from tfmini._core.shapes import TensorShape
from tfmini._core.sizes import all_known, show
from tfmini._core.state import Cell
from tfmini._core.tensor import Operand, Tensor, converts_to_tensor
from tfmini._core.values import Concrete, Value
from tfmini._engine.program import is_size_like
from tfmini._graph import graph as tracing
from tfmini._graph.graph import KnownFrom, Node, Symbolic
from tfmini._graph.lifting import advanced_read
from tfmini._graph.plan.plan import Plan
from tfmini._graph.v1.operations import Operation, is_constant
from tfmini._ops.array.shapes import IDENTITY, ensure_shape
from tfmini._ops.variables import Variable

# TensorFlow's names for ops that were given none, where they are not tfmini's in CamelCase.
_NAMES = {"add": "add", "subtract": "sub", "multiply": "mul", "divide": "truediv", "pow": "pow"}
_NAMES |= {"matmul": "MatMul", "argmax": "ArgMax", "conv2d": "Conv2D", "read": "ReadVariableOp"}
_NAMES |= {"concat": "concat", "split": "split", "stack": "stack", "transpose": "transpose"}
_NO_OP = Op("no_op", {"*inputs": EACH}, lambda *_: [], effect=True)
_CONSTANT: Any = vars(Symbolic)["constant"]


class _Feedable(Symbolic):
    """A value that notes when its contents are built in, since a feed would then be lost."""

    __slots__ = ()

    def _noted(self, contents: object) -> Any:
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


class SessionCell(Cell):
    """A cell with a value for each session. One that is read before it is written gets `start`."""

    __slots__ = ("graph", "start")

    def __init__(
        self, graph: Graph, like: Value, name: str, start: Tensor | None, owner: object = None
    ) -> None:
        self.dtype, self.shape, self.name, self.owner = like.dtype, like.shape, name, owner
        self.graph, self.start, self.version, self.updaters = graph, start, object(), {}
        self.device = getattr(like, "device", None)

    @property
    def value(self) -> Concrete:
        state = self.graph._state
        if self not in state:
            state[self] = self._storable(self._first())
        return state[self]

    @value.setter
    def value(self, value: Concrete) -> None:
        self.graph._state[self] = value

    def _first(self) -> Concrete:
        with init_scope():
            if self.start is not None:
                with suppress(_Unfed):
                    value = self.graph.own(self.start._value)
                    plan, captured = self.graph._plan([value], (), ())
                    return plan.run(captured)[0]
        raise FailedPreconditionError(
            f"{self.name} has no value in this session. Run its initializer, or restore it."
        )


class _Unfed(ArgumentError):
    """A run needs a placeholder."""


class _Running(threading.local):
    state: dict[Cell, Concrete] | None = None


def last_operation(name: str | None = None) -> Operation | None:
    """What an op that was just called for its effect returns: eagerly, None."""
    graph = context.graph
    if graph is not None and name:
        graph.rename(graph.nodes[-1], name)
    return None if graph is None else graph._operation(graph.nodes[-1])


class Graph(tracing.Graph):
    """Collects the ops of `with graph.as_default()`, for a compat.v1.Session to run.

    >>> with tf.Graph().as_default():
    ...     x = tf.compat.v1.placeholder(tf.int32, [None])
    ...     tf.compat.v1.Session().run(x + 1, {x: [1, 2]}).tolist()
    [2, 3]
    """

    building_function = False

    def __init__(self) -> None:
        super().__init__("a tf.Graph")
        self.finalized = False
        self._baked: set[Symbolic] = set()
        self._controls: tuple[Node, ...] = ()
        self._start: Tensor | None = None  # of the variable that is being made
        self._lacking: dict[Symbolic, OpError] = {}  # placeholders for what could not be imported
        self._running = _Running()
        self._latest: dict[Cell, Concrete] = {}
        self._has_session = False

    @property
    def _state(self) -> dict[Cell, Concrete]:
        """The cells of the session that this thread is running, or else of the last that ran."""
        state = self._running.state
        return self._latest if state is None else state

    def finalize(self) -> None:
        """Refuse further ops."""
        self.finalized = True

    def _default_name(self, node: Node) -> str:
        name = "Const" if is_constant(node) else node.op.name.removeprefix("reduce_")
        return _NAMES.get(name) or re.sub(r"[\W_]", "", name.title())

    def add(self, op: Op, *args: Any, **kwargs: Any) -> Any:
        if self.finalized:
            raise RuntimeError(f"{op.name}: the graph is finalized, and takes no further ops.")
        with setting(self, _busy=True):
            results = super().add(op, *args, **kwargs)
        node = self.nodes[-1]
        for result in node.results:
            result.__class__ = _Feedable
        if self._controls:
            self._after[node] = self._controls
        if read := advanced_read(node):
            self._after[read] = (*self._after.get(read, ()), node)
        return results

    def lift(self, tensor: Tensor) -> Tensor:
        """Each session computes an initial value for itself, so a blank one serves for now."""
        if self.building_function or context.strategy or not all_known(tensor._value.shape):
            return super().lift(tensor)
        self._start = tensor
        return Tensor(Concrete.shape_only(tensor._value))

    def made(self, variable: Variable) -> None:
        old, start, self._start = variable._cell, self._start, None
        start = Tensor(old.value.alias()) if start is None else start
        name = self._label(old.name.removesuffix(":0"))
        variable._cell = SessionCell(self, old, f"{name}:0", start, old.owner)
        with self.as_default(), self.control_dependencies(None):
            variable._cell.assign(start)
            variable._initializer = last_operation(f"{name}/Assign/")
        keys = ["variables", "trainable_variables"]
        self.add_to_collections(keys[: 1 + variable.trainable], variable)

    def kept(self, cell: Cell) -> Cell:
        return SessionCell(self, cell, cell.name, Tensor(cell.value))

    def assigned(self, variable: Variable) -> Tensor:
        with self.control_dependencies([last_operation()]):
            return variable.read_value()

    def inlined(self, nodes: Sequence[Node]) -> None:
        effects = tuple(node for node in nodes if node.has_effect)
        for node in nodes if effects else ():
            self._after[node] = (*self._after.get(node, ()), *effects)

    @contextmanager
    def control_dependencies(self, control_inputs: Iterable[object] | None) -> Iterator[None]:
        """Whenever an op of the block runs, run these too. None clears the enclosing ones."""
        if control_inputs is not None:
            with self.as_default():
                _wait_for(list(control_inputs), "control_dependencies")
        with setting(self, _controls=() if control_inputs is None else (self.nodes[-1],)):
            yield

    def _reached(self, roots: Iterable[Node | None], fed: Collection[Value]) -> set[Node]:
        """The nodes that run when these are asked for."""

        def parents(node: Node) -> list[Node | None]:
            return [*(v.node for v in node.inputs if v not in fed), *self._after.get(node, ())]

        return set(tracing.upstream(roots, parents))

    def _plan(
        self, outputs: Sequence[Symbolic], operations: Iterable[Node], fed: Sequence[Symbolic]
    ) -> tuple[Plan, list[Value]]:
        """The plan of a run, and what it takes after the fed values."""
        given = set(fed)
        for value in filter(self._is_baked, fed):
            raise ArgumentError(
                f"Session.run: {value.name!r} cannot be fed, since its value was built into "
                "the graph, as a size or an axis is. Make it with placeholder_with_default."
            )
        reached = self._reached([*operations, *(v.node for v in outputs if v not in given)], given)
        unfed = [value for value in self.arguments if value not in given]
        captures = {outer: inner for outer, inner in self.captures.items() if inner not in given}
        inputs, nodes = [*fed, *captures.values(), *unfed], [n for n in self.nodes if n in reached]
        plan = Plan(nodes, inputs, outputs)
        for value, need in zip(unfed, plan.needs[len(inputs) - len(unfed) :]):
            if need:
                raise self._unfed(value)
        return plan, [*captures, *(Value(value.dtype, ()) for value in unfed)]

    def _unfed(self, value: Symbolic) -> OpError:
        return self._lacking.get(value) or _Unfed(
            f"Session.run: you must feed a value for the placeholder {value.name!r}, "
            f"{value.dtype.name} of shape {show(value.shape)}. Add it to `feed_dict`."
        )

    def _is_baked(self, value: Symbolic) -> bool:
        """Whether a size, an axis or Python code has used what was known of this value."""
        if not isinstance(value, _Feedable):
            return False
        derived: set[Symbolic] = {value}
        for node in self.nodes:
            if not derived.isdisjoint(node.read):
                derived.update(x for x in node.results if x.static or is_size_like(x))
        return not derived.isdisjoint(self._baked)


@contextmanager
def outside_functions() -> Iterator[None]:
    """Where lasting state is made: at the top of the tf.Graph, or else eagerly."""
    if (graph := enclosing_graph()) is None:
        with init_scope():
            yield
    else:
        with graph.as_default(), graph.control_dependencies(None):
            yield


class _Comparison(Tensor):
    """`a == b` in a tf.Graph. As a Python bool it says, as there, whether they are one tensor."""

    is_true = False

    def __bool__(self) -> bool:
        return self.is_true

    def __tf_tensor__(self, dtype: object = None, name: str | None = None) -> Tensor:
        return Tensor(self._value)


def comparison(elementwise: hooks.Binary, if_same: bool) -> hooks.Binary:
    """`==` or `!=`, such that `x in some_list` works in a tf.Graph."""

    def compare(a: Any, b: Any) -> Any:
        if context.graph is None or context.graph.building_function:
            return elementwise(a, b)
        answer = (getattr(a, "_value", a) is getattr(b, "_value", b)) is if_same
        if not (context.graph.finalized or (isinstance(a, Variable) and isinstance(b, Variable))):
            with suppress(OpError):
                if not isinstance(result := elementwise(a, b), Tensor):
                    return result
                made = _Comparison(result._value)
                made.is_true = answer
                return made
        return answer

    return compare


def named(result: object, name: object, first: int) -> Any:
    """An op's one tensor under its name. `first` counts the graph's nodes before the op."""
    graph = context.graph
    if not (name and isinstance(name, str) and isinstance(result, Tensor)):
        return result
    if getattr(result._value, "node", None) not in graph.nodes[first:]:
        result = IDENTITY(result)
    graph.name_last(first, result, name)
    return result


def _wait_for(inputs: Sequence[object], op: str) -> None:
    """Add a node that needs all of these tensors and operations."""
    graph, tensors, nodes = context.graph, [], list[Node]()
    for item in nest.flatten(inputs, expand_composites=True):
        if converts_to_tensor(item):
            tensors.append(as_tensor(item))
        elif isinstance(item, Operation) and item.graph is enclosing_graph() is not graph:
            with item.graph.as_default(), item.graph.control_dependencies([item]):
                tensors.append(IDENTITY(True))  # which a branch can capture
        elif isinstance(item, Operation) and (item.graph is graph or not isinstance(graph, Graph)):
            nodes += filter(None, [item._node])
        elif item is not None or isinstance(graph, Graph):
            raise ArgumentError(
                f"{op}: {brief(item)} is not a tensor or an operation of this graph. Leave it out."
            )
    _NO_OP(*tensors)
    if isinstance(graph, Graph):
        graph._after[graph.nodes[-1]] = (*graph._controls, *nodes)


def control_dependencies(control_inputs: Iterable[object] | None) -> AbstractContextManager[None]:
    """Have some tensors and operations run before the ops of a block.

    Only a tf.Graph needs this: elsewhere, effects run in program order.

    >>> with tf.control_dependencies([tf.ones([])]):
    ...     float(tf.zeros([]))
    0.0
    """
    if isinstance(context.graph, Graph):
        return context.graph.control_dependencies(control_inputs)
    inputs = [] if control_inputs is None else list(control_inputs)  # a generator makes them now
    if context.graph is not None:
        _wait_for(inputs, "control_dependencies")
    else:
        for effect in filter(callable, inputs):
            effect()
    return nullcontext()


def group(*inputs: object, name: str | None = None) -> Operation | None:
    """One operation that runs all of some tensors and operations. Eagerly it is None.

    >>> tf.group(tf.ones([]), tf.no_op()) is None
    True
    """
    if context.graph is not None:
        _wait_for(inputs, "group")
    return last_operation(name or "group_deps")


def as_operation(function: Callable[[], object], name: str) -> Operation | None:
    """Call a function. In a tf.Graph, give an operation that runs all its effects."""
    graph = context.graph
    first = len(graph.nodes) if graph else 0
    function()
    if graph is None:
        return None
    return group([graph._operation(n) for n in graph.nodes[first:] if n.has_effect], name=name)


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


def placeholder(dtype: object, shape: object = None, name: str | None = None) -> Tensor:
    """A tensor whose value Session.run is given in `feed_dict`.

    >>> with tf.Graph().as_default():
    ...     tf.compat.v1.placeholder(tf.float32, [None, 2], name="x")
    <tf.Tensor 'x:0' shape=(None, 2) dtype=float32>
    """
    label = context.scope + (name or "Placeholder")
    graph = _open_graph("placeholder")
    return Tensor(graph.argument(as_dtype(dtype), TensorShape(shape)._symbolic(), label))


def placeholder_with_default(input: Operand, shape: object, name: str | None = None) -> Tensor:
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
        value.op.type = "PlaceholderWithDefault"
        graph.rename(value.node, name or value.op.type)
    return result


def inside_function() -> bool:
    """Whether a tf.function is being traced.

    >>> tf.inside_function(), bool(tf.function(tf.inside_function)())
    (False, True)
    """
    return context.graph is not None and not isinstance(context.graph, Graph)
