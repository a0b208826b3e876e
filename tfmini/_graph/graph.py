"""Graphs: what tracing leaves behind."""

from __future__ import annotations

import collections
import enum
import itertools
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from tfmini._core import hooks, rules
from tfmini._core.context import HOST, context, setting
from tfmini._core.devices import Device
from tfmini._core.dtypes import SHAPE_OF, DType
from tfmini._core.errors import OpError, ShapeError, Source, user_source
from tfmini._core.indices import sizes_in
from tfmini._core.op import Attrs, Op, as_list
from tfmini._core.sizes import Shape, Size, all_known, is_known, unknown, with_fresh_symbols
from tfmini._core.state import ASSIGN, READ, Cell
from tfmini._core.tensor import Tensor
from tfmini._core.values import Concrete, Literal, Origin, Value, is_small
from tfmini._engine.program import Builder, Slot, is_size_like
from tfmini._graph.v1.operations import Inspectable, Operation
from tfmini._ops.array.shapes import IDENTITY

if TYPE_CHECKING:
    from tfmini._graph.plan.history import History


class KnownFrom(enum.IntEnum):
    """What it takes to know a value: running; a call's integer arguments; or shapes alone."""

    RUNNING, ARGUMENTS, SHAPES = range(3)


class LeakedTensorError(TypeError, ValueError):
    """A traced tensor was used outside the function, branch or loop body that made it."""


class Symbolic(Value):
    """A value while tracing: an input, a small constant, or the result of a node."""

    __slots__ = ("graph", "node", "label", "constant", "static", "refined", "previous", "_elements")

    def __init__(self, dtype: DType, shape: Shape, graph: Graph, label: str) -> None:
        self.dtype, self.shape, self.graph, self.label = dtype, shape, graph, label
        self.node: Node | None = None
        self.constant: Concrete | None = None
        self.static = KnownFrom.RUNNING
        self.refined = False  # its shape may rest on knowledge that TensorFlow lacks
        self.previous: Symbolic | None = None  # the value that set_shape replaced
        self._elements: np.ndarray | None = None

    @property
    def original(self) -> Symbolic:
        """As it was before any set_shape."""
        return self if self.previous is None else self.previous.original

    @property
    def name(self) -> str:
        if self.previous is not None:
            return self.previous.name
        return f"{self.label}:{self.node.results.index(self)}" if self.node else f"{self.op.name}:0"

    @property
    def op(self) -> Operation:
        value = self.original
        return value.graph._operation(value.node or value)

    @property
    def is_literal(self) -> bool:
        """Whether it is a constant that the graph took in, and not a result that it folded."""
        return self.node is None and self.constant is not None

    @property
    def elements(self) -> np.ndarray | None:
        if self._elements is None and is_size_like(self):
            if self.constant is not None:
                return self.constant.elements
            self._elements = np.empty(self.known_shape, object)
            for index in np.ndindex(self.known_shape):
                self._elements[index] = unknown(signed=not self.dtype.is_unsigned)
        return self._elements

    @property
    def key(self) -> Any:
        raise self.leaked()

    def leaked(self) -> LeakedTensorError:
        made = f" It was made here:{self.node.source}" if self.node and self.node.source else ""
        way_out = "Return it from there, or keep it in a tf.Variable."
        if any(graph.is_loop_body for graph in self.graph.lineage()):
            way_out = (
                "A loop over a tensor is traced once, so it cannot fill a Python list or dict: "
                "collect its values in a tf.TensorArray."
            )
        return LeakedTensorError(
            f"{Tensor(self)!r} is out of scope: it belongs to the trace of {self.graph.name}, and "
            f"has no value outside. {way_out}{made}"
        )


@dataclass(eq=False, repr=False, slots=True)
class Node:
    """One call of an op."""

    op: Op
    operands: list[Symbolic]
    attrs: Attrs
    indices: dict[str, Symbolic]  # the index attributes that are not known yet
    results: list[Symbolic]
    source: Source | None
    saved_results: list[Symbolic] | None = None  # the op does not run: these are its results
    device: Device | None = None  # where it must run, if not wherever its graph does
    label: str = ""

    @property
    def inputs(self) -> list[Symbolic]:
        """Every value that it names."""
        return [*self.operands, *self.indices.values(), *(self.saved_results or ())]

    @property
    def read(self) -> list[Symbolic]:
        """The operands of which it needs more than the shape."""
        return [v for at, v in enumerate(self.operands) if self.op.operand(at)[1] is not SHAPE_OF]

    @property
    def graphs(self) -> tuple[Graph, ...]:
        runs = self.op.control and self.saved_results is None
        return self.attrs.get("graphs", ()) if runs else ()

    @property
    def is_sized_by_data(self) -> bool:
        """Whether only running it may tell the shapes of its results."""
        return self.op.runs_on == "host" and not all(all_known(r.shape) for r in self.results)

    @property
    def has_effect(self) -> bool:
        is_own = self.op.effect and self.saved_results is None
        return is_own or any(graph.has_effect for graph in self.graphs)


class Graph(Inspectable):
    """Nodes in program order. Whatever it uses from outside becomes a further input."""

    def __init__(self, name: str, parent: Graph | None = None, conditional: bool = False) -> None:
        super().__init__()
        self.name, self.parent = name, parent
        self.scope: object = parent.scope if parent else context.device  # tf.device around it
        # Whether it may never run, as a branch or a loop body.
        self.conditional: bool = conditional or bool(parent and parent.conditional)
        self.is_unreached: bool = bool(parent and parent.is_unreached)  # its test is known to fail
        self.nodes: list[Node] = []
        self.arguments: list[Symbolic] = []
        self.captures: dict[Value, Symbolic] = {}
        self.outputs: list[Symbolic] = []
        self.has_effect = self.makes_variables = self.is_loop_body = False
        # While it is traced: the call's own values for its arguments, and what `lift` has run.
        self.given: dict[Symbolic, Value] = {}
        self.lifted: dict[Node, list[Tensor]] = {}
        self.in_pipeline = False  # whether it is the function of a dataset
        self.handles: list[np.ndarray] = []  # then, the datasets among its constants and theirs
        self.history: History | None = None  # of the tf.function that it is a trace of
        self.op_seeds: dict[int, Iterator[int]] = {}  # counters, by their first number
        # What others derive from it, each under a key that starts with their function or class.
        self.memo: dict[Hashable, Any] = {}
        self._rebound: list[tuple[Tensor, Value]] = []

    @property
    def inputs(self) -> list[Symbolic]:
        return [*self.arguments, *self.captures.values()]

    def lineage(self) -> Iterator[Graph]:
        graph: Graph | None = self
        while graph is not None:
            yield graph
            graph = graph.parent

    def all_nodes(self) -> Iterator[Node]:
        """Its nodes, and those of its branches and loop bodies."""
        for node in self.nodes:
            yield node
            for graph in node.graphs:
                yield from graph.all_nodes()

    def cells(self, op: Op) -> dict[Cell, None]:
        """The cells that READ or ASSIGN touches anywhere inside."""
        nodes = (node for node in self.all_nodes() if node.op is op and node.saved_results is None)
        return {node.attrs["variables"][0]: None for node in nodes}

    def differentiable_cells(self) -> tuple[Cell, ...]:
        found = (n.attrs.get("variables", ()) for n in self.nodes if n.op.differentiable)
        return tuple(dict.fromkeys(itertools.chain.from_iterable(found)))

    @contextmanager
    def tracing(self) -> Iterator[None]:
        try:
            with setting(graph=self, tapes=(), replaying=None):
                yield
        except Exception as error:
            from tfmini._graph.cures import add_cure

            add_cure(error)
            if context.failures is not None:
                context.failures.append((error, self))
            raise
        finally:
            for tensor, value in reversed(self._rebound):
                tensor._value = value
            self._rebound.clear()

    def _returns(self) -> list[Node]:
        """In TensorFlow each result of a function is an Identity's. No plan holds these."""
        made = self.memo.setdefault(Graph._returns, [])
        for value in self.outputs[len(made) :]:
            result = Symbolic(value.dtype, value.shape, self, self._label("Identity"))
            result.node = Node(IDENTITY, [value], {}, {}, [result], None, label=result.label)
            made.append(result.node)
        return made

    def _default_name(self, node: Node) -> str:
        return node.op.name

    def argument(self, dtype: DType, shape: Shape, name: str, varies: bool = False) -> Symbolic:
        """A new input. One that `varies` from step to step is never compiled in."""
        value = Symbolic(dtype, shape, self, self._label(name))
        if is_size_like(value) and not varies:
            value.static = KnownFrom.ARGUMENTS
        self.arguments.append(value)
        return value

    def arguments_like(self, likes: Iterable[Value], name: str, varies: bool) -> list[Tensor]:
        return [Tensor(self.argument(like.dtype, like.shape, name, varies)) for like in likes]

    def own(self, value: Value) -> Symbolic:
        """`value` as this graph sees it."""
        if isinstance(value, Symbolic):
            if value.graph is self:
                return value
            if value.graph not in self.lineage():
                raise value.leaked()
            if value.is_literal:
                value = value.constant  # type: ignore[assignment]
        found = self.captures.get(value)
        if found is not None:
            return found
        inner = Symbolic(value.dtype, value.shape, self, "Const")
        if isinstance(value, Symbolic):
            inner.label, inner.refined, inner._elements = value.label, value.refined, value.elements
            inner.static = value.static
            if is_size_like(value) and not value.static:
                inner.static = KnownFrom.ARGUMENTS
        elif _is_inlined(value):
            inner.constant, inner.static = value, KnownFrom.SHAPES  # type: ignore[assignment]
            return inner
        self.captures[value] = inner
        return inner

    def add(
        self,
        op: Op,
        values: Sequence[Value],
        attrs: Attrs,
        saved_results: Sequence[Value] | None = None,
    ) -> Any:
        operands = [self.own(value) for value in values]
        indices = {k: self.own(attrs[k]._value) for k in op.indices if attrs[k].__class__ is Tensor}
        static = {key: item for key, item in attrs.items() if key not in indices}
        node = Node(op, operands, static, indices, [], context.replaying or user_source())
        if op is READ or op is ASSIGN:
            node.device = attrs["variables"][0].device
        elif isinstance(context.device, Device) and context.device is not self.scope:
            node.device = context.device
        if saved_results is None:
            found = self._infer(node)
        else:
            found = node.saved_results = [self.own(value) for value in saved_results]
        node.label = self._label(context.scope + self._default_name(node))
        node.results = [Symbolic(r.dtype, r.shape, self, node.label) for r in as_list(found)]
        _learn(node)
        self.nodes.append(node)
        self.has_effect = self.has_effect or node.has_effect
        return list(node.results) if found.__class__ is list else node.results[0]

    def _infer(self, node: Node) -> Any:
        sizes = {name: sizes_in(value, name) for name, value in node.indices.items()}
        try:
            return node.op.infer(node.operands, node.attrs | sizes)
        except ShapeError:
            if not self.conditional:
                raise
            # A misfit that only sharper knowledge finds waits until this code runs.
            values = [Value(v.dtype, self._blurred(v.shape, v)) for v in node.operands]
            sizes = {name: self._blurred(v, node.indices[name]) for name, v in sizes.items()}
            with suppress(ShapeError):
                return node.op.infer(values, node.attrs | sizes)
            raise

    def _blurred(self, sizes: Shape, value: Symbolic) -> Shape:
        """A value's shape or elements, as far as TensorFlow knows them."""
        if (value.refined or self.is_unreached) and sizes:
            return rules.unknown_sizes(len(sizes))
        return with_fresh_symbols(sizes)

    def name_last(self, first: int, result: object, name: str) -> None:
        """Give an op's `name` to the node that made its result, if that is not before `first`."""
        result = result[0] if isinstance(result, list | tuple) and result else result
        value = getattr(result, "_value", None)
        if isinstance(value, Symbolic) and value.node and value.node in self.nodes[first:]:
            self.rename(value.node, name)

    def rename(self, node: Node, name: str) -> None:
        """A name that ends in a slash is that of a scope, which is whole and unique already."""
        stem, _, number = node.label.rpartition("_")
        if self._counts.pop(node.label, None) and number.isdigit() and stem in self._counts:
            self._counts[stem] = min(self._counts[stem], int(number))
        node.label = name[:-1] if name.endswith("/") else self.unique_name(name)
        for each in node.results:
            each.label = node.label

    def rebind(self, tensor: Tensor, value: Symbolic) -> None:
        """Point a handle at a checked value: for good in its own graph, else for this trace."""
        old = cast(Symbolic, tensor._value)
        if old.graph is not self:
            self._rebound.append((tensor, old))
        value.previous, tensor._value = old, value

    def made(self, variable: Any) -> None:
        """A variable was made. Only a TensorFlow 1 graph cares."""
        if self.parent is not None:
            self.parent.made(variable)

    def kept(self, cell: Cell) -> Cell:
        """A new table's cell. In a TensorFlow 1 graph, each session has its own value of it."""
        return cell if self.parent is None else self.parent.kept(cell)

    def assigned(self, variable: Any) -> Any:
        """What an assignment returns: in a TensorFlow 1 graph, something that runs it."""
        return variable

    def inlined(self, nodes: Sequence[Node]) -> None:
        """These nodes are one call of a function, whose effects a session runs together."""

    def lift(self, tensor: Tensor) -> Tensor:
        """The initial value of a variable that is made while tracing, computed now."""
        return hooks.lift(tensor)


def upstream(roots: Iterable[Any], parents: Callable[[Any], Iterable[Any]]) -> Iterator[Any]:
    """Some nodes, and all that `parents` leads to from them, the nearest first. None is skipped."""
    pending, seen = collections.deque(roots), {None}
    while pending:
        if (node := pending.popleft()) not in seen:
            seen.add(node)
            yield node
            pending += parents(node)


def _is_inlined(value: Value) -> bool:
    """Small constants are compiled in, unless a tape could ask for their gradient."""
    if not isinstance(value, Concrete) or value.key.origin is Origin.JAX_TRACER:
        return False
    inexact = value.dtype.is_floating or value.dtype.is_complex
    return is_small(value.shape) and (value.__class__ is Literal or not inexact)


def _learn(node: Node) -> None:
    """Work out what tracing can know of a node's results beyond their shapes."""
    op, results = node.op, node.results
    inner = [value for graph in node.graphs for value in graph.outputs]
    refined = any(value.refined for value in (*node.operands, *node.indices.values(), *inner))
    refined = refined or bool(op.refined_by and node.attrs.get(op.refined_by))
    for result in results:
        result.node, result.refined = node, refined
    if node.saved_results is not None or op.effect or op.control or op is READ or op is ASSIGN:
        return
    read = node.read
    static = min([KnownFrom.SHAPES, *(value.static for value in (*read, *node.indices.values()))])
    if op.runs_on == "host" and (static != KnownFrom.SHAPES or node.is_sized_by_data):
        static = KnownFrom.RUNNING
    moves_sizes = op.kernel is None or (op.elements is not None and not op.reduces)
    if static == KnownFrom.ARGUMENTS and not moves_sizes:
        static = KnownFrom.RUNNING  # or a program sized by max(lengths) would hold all the lengths
    for result in results:
        result.static = static
    if node.indices or not all(is_small(result.shape) for result in results):
        return
    if all(v.constant for v in read) and all(all_known(v.shape) for v in node.operands):
        if op.kernel is None or all(map(is_size_like, results)):
            _fold(node)
    elif all(map(is_size_like, results)):
        _follow_sizes(node)


def _fold(node: Node) -> None:
    slots = [Slot(v.dtype, v.shape, known=v.constant and v.constant.numpy()) for v in node.operands]
    try:
        with setting(graph=None, device=HOST):
            folded = Builder([]).emit(node.op, slots, node.attrs, node.results, fold=True)
    except OpError:
        return  # it fails when, and if, it runs
    for result, slot in zip(node.results, folded):
        result.constant = Literal.of(slot.known, slot.dtype)


def _follow_sizes(node: Node) -> None:
    op = node.op
    operands: list[Any] = []
    for position, value in enumerate(node.operands):
        shape_only = op.operand(position)[1] is SHAPE_OF
        if value.shape is None if shape_only else value.elements is None:
            return
        operands.append(value if shape_only else value.elements)
    if op.kernel is None:
        found = [array.reshape(result.shape) for array, result in zip(operands, node.results)]
    elif op.elements is None or (found := op.elements(np, *operands, **node.attrs)) is None:
        return
    for result, array in zip(node.results, as_list(found)):
        elements = np.array(array, object).reshape(result.known_shape)
        if result.dtype.name in ("int32", "int64") and all(
            not is_known(size) or result.dtype.min <= size <= result.dtype.max
            for size in elements.flat
        ):
            result._elements = elements
            if all(map(is_known, elements.flat)):
                result.constant = Literal.of(elements.astype(result.dtype.numpy), result.dtype)


def translated(shape: Shape, graph: Graph, operands: Sequence[Value]) -> Shape:
    """A shape inside `graph`, in terms of the values that its inputs stand for."""
    if all_known(shape) or shape is None:
        return shape
    outer: dict[Size, Size] = {}
    for inner, given in zip(graph.inputs, operands):
        if inner.shape and given.shape and len(inner.shape) == len(given.shape):
            outer.update(zip(inner.shape, given.shape))
    return tuple(size if is_known(size) else outer.get(size, unknown()) for size in shape)
