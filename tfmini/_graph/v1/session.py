"""Session: runs as much of a TensorFlow 1 graph as its fetches need."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np

from tfmini._core import nest, rules
from tfmini._core.context import context, setting
from tfmini._core.convert import as_tensor
from tfmini._core.devices import devices_of
from tfmini._core.errors import ArgumentError, ShapeError, UnimplementedError, brief, must_be
from tfmini._core.sizes import all_known, show
from tfmini._core.state import ASSIGN, Cell
from tfmini._core.tensor import Reference, Tensor, converts_to_tensor
from tfmini._core.values import Concrete, Value
from tfmini._engine.choice import keep
from tfmini._graph.graph import Node, Symbolic
from tfmini._graph.plan.piece import touched_cells
from tfmini._graph.plan.plan import Plan
from tfmini._graph.v1.graph import Graph, SessionCell, get_default_graph
from tfmini._graph.v1.operations import Operation
from tfmini._ops.variables import Variable

Feeds: TypeAlias = Mapping[Any, Any]


class SparseTensorValue(NamedTuple):
    """What a session gives for a SparseTensor, and takes for one."""

    indices: np.ndarray
    values: np.ndarray
    dense_shape: np.ndarray


def get_default_session() -> Session | None:
    """The session of the innermost `with` block, or the interactive one."""
    return context.session


class Session:
    """Computes tensors of a tf.Graph, compiled once for each set of fetches and fed shapes.

    Each has its own variables. Unlike TensorFlow's, they start with their initial values.

    >>> tf.compat.v1.Session().run({"sum": tf.constant([1, 2]) + 1})
    {'sum': array([2, 3], dtype=int32)}
    """

    def __init__(self, target: str = "", graph: Graph | None = None, config: Any = None) -> None:
        if target:
            raise UnimplementedError("Session: tfmini has no servers. Leave `target` out.")
        if config is not None and not hasattr(config, "device_count"):
            raise must_be("Session", "config", config, "a ConfigProto")
        on_cpu = config is not None and config.device_count.get("GPU") == 0
        self._placed = {"device": devices_of("CPU")[0]} if on_cpu else {}
        self.graph = get_default_graph() if graph is None else graph
        if not isinstance(self.graph, Graph):
            raise must_be("Session", "graph", self.graph, "a tf.Graph, outside any tf.function")
        self._plans: dict[Any, tuple[Plan, list[Value], list[Cell]]] = {}
        # The first takes over what was assigned with no session, as by a restore.
        self._state = {} if self.graph._has_session else self.graph._latest
        self.graph._has_session = True
        self._blocks = ExitStack()
        self._closed = False

    @property
    def graph_def(self) -> Any:
        return self.graph.as_graph_def()

    @contextmanager
    def _eagerly(self) -> Iterator[None]:
        """In the block ops run at once, and on this session's variables."""
        if self._closed:
            raise RuntimeError("Session.run: this session is closed. Make a new one.")
        self.graph._latest = self._state
        eagerly = setting(graph=None, tapes=(), left=context.graph, **self._placed)
        with setting(self.graph._running, state=self._state), eagerly:
            yield

    @contextmanager
    def as_default(self) -> Iterator[Self]:
        """Make this the session of `tensor.eval()` and `operation.run()` for a block."""
        with setting(session=self):
            yield self

    def __enter__(self) -> Self:
        self._blocks.enter_context(self.graph.as_default())
        return self._blocks.enter_context(self.as_default())

    def __exit__(self, *_: object) -> None:
        self._blocks.close()
        self.close()

    def close(self) -> None:
        """Drop its compiled programs, and refuse further runs."""
        self._closed = True
        self._plans, self._state = {}, {}

    def run(
        self,
        fetches: object,
        feed_dict: Feeds | None = None,
        options: Any = None,
        run_metadata: object = None,
    ) -> Any:
        """NumPy values for tensors, variables and names, and None for operations, nested alike."""
        if options is not None and (options.timeout_in_ms or options.output_partition_graphs):
            raise UnimplementedError("Session.run: tfmini has no timeout, and no partition graphs.")
        leaves = [self._element(leaf, "fetches") for leaf in nest.flatten(fetches, True)]
        outputs = tuple(dict.fromkeys(leaf for leaf in leaves if isinstance(leaf, Symbolic)))
        operations = tuple(leaf for leaf in leaves if isinstance(leaf, Node))
        with self._eagerly():
            fed = dict(self._feeds(feed_dict or {}))
            key = (outputs, operations, tuple(fed))
            if (found := self._plans.get(key)) is None:
                plan, captured = self.graph._plan(*key)
                keep(self._plans, key, found := (plan, captured, _written_first(plan)))
            plan, captured, written = found
            results = dict(zip(outputs, self._run(plan, [*fed.values(), *captured], written)))

            def value(leaf: Any) -> Any:
                if isinstance(leaf, Symbolic):
                    return Tensor(results[leaf]).numpy()
                return None if leaf is None or isinstance(leaf, Node) else leaf.numpy()

            return _filled(fetches, map(value, leaves))

    def _run(self, plan: Plan, values: list[Value], written: Sequence[Cell]) -> list[Value]:
        """A program takes the old values of the cells that it writes, but must not draw them."""
        blanks = {cell: Concrete.shape_only(cell) for cell in written if cell not in self._state}
        self._state.update(blanks)
        try:
            return plan.run(values)
        finally:
            for cell in [cell for cell, blank in blanks.items() if self._state[cell] is blank]:
                del self._state[cell]

    def _element(self, item: object, argument: str) -> Any:
        """A value or a node of the graph, or else a variable or an eager tensor."""
        if isinstance(item, str):
            try:
                item = self.graph.as_graph_element(item)
            except KeyError as error:
                raise ArgumentError(f"Session.run: `{argument}`: {error.args[0]}") from None
        if isinstance(item, Variable) and getattr(item._cell, "graph", self.graph) is self.graph:
            return item
        if not isinstance(item, Tensor | Operation | Variable):
            raise ArgumentError(
                f"Session.run: `{argument}` holds {brief(item)}, which is not a tensor, a "
                "variable, an operation or a name. Pass the tensor, and not its value."
            )
        if isinstance(item, Tensor) and not isinstance(item._value, Symbolic):
            return item
        if item.graph is not self.graph:
            raise ArgumentError(
                f"Session.run: `{argument}` holds {item!r}, which belongs to another graph. Make "
                "the session with graph=..., or inside that graph's `as_default` block."
            )
        return item._node if isinstance(item, Operation) else as_tensor(item)._value

    def _feeds(self, feed_dict: Feeds) -> Iterator[tuple[Symbolic, Value]]:
        for key, given in feed_dict.items():
            if isinstance(key, tuple):
                yield from self._feeds(dict(zip(key, given, strict=True)))
                continue
            key = key.deref() if isinstance(key, Reference) else key
            if hasattr(key, "dense_shape"):
                parts = nest.flatten(given, True) if hasattr(given, "_components") else given
                yield from self._feeds(dict(zip(key._components(), parts, strict=True)))
                continue
            target = self._element(key, "feed_dict")
            if not isinstance(target, Symbolic):
                raise ArgumentError(
                    f"Session.run: {brief(key)} cannot be fed. Feed a placeholder, or another "
                    "tensor that was made in the graph."
                )
            if not converts_to_tensor(given) and not target.dtype.is_on_host:
                given = np.asarray(given)  # a feed is cast, as a Python float to int32 is not
            dtype, name = target.dtype, target.name
            value = as_tensor(given, dtype, op="Session.run", argument=name, truncate=True)._value
            if isinstance(value, Symbolic):
                raise ArgumentError(f"Session.run: feed {target.name!r} a value, not {given!r}.")
            if not rules.compatible(target.shape, value.shape):
                raise ShapeError(
                    f"Session.run: {target.name!r} has shape {show(target.shape)}, but is fed "
                    f"{show(value.shape)}. Reshape the value, or give the placeholder a None."
                )
            yield target.original, value  # or what was made before set_shape would go unfed


class InteractiveSession(Session):
    """A session that is the default one until it is closed."""

    def __init__(self, target: str = "", graph: Graph | None = None, config: Any = None) -> None:
        super().__init__(target, graph, config)
        self._blocks.enter_context(self.as_default())
        if graph is not None:
            self._blocks.enter_context(graph.as_default())

    def close(self) -> None:
        self._blocks.close()
        super().close()


def _written_first(plan: Plan) -> list[Cell]:
    first: dict[Cell, bool] = {}
    for task in plan.tasks:
        for cells in touched_cells([task]):
            first |= {cell: task.node.op is ASSIGN for cell in cells if cell not in first}
    return [c for c in first if first[c] and isinstance(c, SessionCell) and all_known(c.shape)]


def _filled(fetches: object, values: Iterator[Any]) -> Any:
    if type(fetches).__name__ == "SparseTensor":
        return SparseTensorValue(next(values), next(values), next(values))
    children = nest.children(fetches)
    if children is None:
        return nest.fill(fetches, values)
    return nest.rebuild(fetches, [_filled(child, values) for child in children])


def evaluate(fetch: Any, feed_dict: Any, session: Session | None) -> Any:
    if isinstance(fetch, Tensor) and not isinstance(fetch._value, Symbolic):
        return fetch.numpy()
    session = session or context.session
    if session is None:
        raise ValueError(
            "There is no default session. Pass `session`, or use `with tf.compat.v1.Session():`."
        )
    return session.run(fetch, feed_dict)
