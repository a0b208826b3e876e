"""Session: runs as much of a TensorFlow 1 graph as its fetches need."""

from __future__ import annotations

import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, Self

import numpy as np

from tfmini._core import nest, rules
from tfmini._core.context import init_scope
from tfmini._core.convert import as_tensor
from tfmini._core.errors import ArgumentError, ShapeError, UnimplementedError, brief
from tfmini._core.sizes import show
from tfmini._core.tensor import Reference, Tensor, converts_to_tensor
from tfmini._core.values import Value
from tfmini._engine.choice import keep
from tfmini._graph.graph import Node, Symbolic
from tfmini._graph.plan.plan import Plan
from tfmini._graph.v1.graph import Graph, Operation, get_default_graph
from tfmini._ops.variables import Variable


class _Defaults(threading.local):
    session: Session | None = None


_defaults = _Defaults()


class Session:
    """Computes tensors of a tf.Graph, compiled once for each set of fetches and fed shapes.

    Unlike TensorFlow's, it also fetches eager tensors.

    >>> tf.compat.v1.Session().run({"sum": tf.constant([1, 2]) + 1})
    {'sum': array([2, 3], dtype=int32)}
    """

    def __init__(self, target: str = "", graph: Graph | None = None, config: Any = None) -> None:
        if target or config is not None:
            raise UnimplementedError("Session: tfmini has no `target` or `config`. Leave them out.")
        self.graph = get_default_graph() if graph is None else graph
        if not isinstance(self.graph, Graph):
            raise ArgumentError(
                f"Session: `graph` is {brief(self.graph)}, but must be a tf.Graph. Make the "
                "session outside tf.function."
            )
        self._plans: dict[Any, tuple[Plan, list[Value]]] = {}
        self._blocks = ExitStack()
        self._closed = False

    @contextmanager
    def as_default(self) -> Iterator[Self]:
        """Make this the session of `tensor.eval()` and `operation.run()` for a block."""
        outer, _defaults.session = _defaults.session, self
        try:
            yield self
        finally:
            _defaults.session = outer

    def __enter__(self) -> Self:
        self._blocks.enter_context(self.graph.as_default())
        return self._blocks.enter_context(self.as_default())

    def __exit__(self, *_: object) -> None:
        self._blocks.close()
        self.close()

    def close(self) -> None:
        """Drop its compiled programs, and refuse further runs."""
        self._closed = True
        self._plans.clear()

    def run(
        self,
        fetches: Any,
        feed_dict: Mapping[Any, Any] | None = None,
        options: Any = None,
        run_metadata: Any = None,
    ) -> Any:
        """NumPy values for tensors, variables and names, and None for operations, nested alike."""
        if self._closed:
            raise RuntimeError("Session.run: this session is closed. Make a new one.")
        if options is not None or run_metadata is not None:
            raise UnimplementedError("Session.run: tfmini has no `options` or `run_metadata`.")
        leaves = [self._element(leaf, "fetches") for leaf in nest.flatten(fetches, True)]
        outputs = tuple(dict.fromkeys(leaf for leaf in leaves if isinstance(leaf, Symbolic)))
        operations = tuple(leaf for leaf in leaves if isinstance(leaf, Node))
        with init_scope():
            fed = dict(self._feeds(feed_dict or {}))
            key = (outputs, operations, tuple(fed))
            if (found := self._plans.get(key)) is None:
                found = self._plan(*key)
                keep(self._plans, key, found)
            plan, captured = found
            results = dict(zip(outputs, plan.run([*fed.values(), *captured])))

            def value(leaf: Any) -> Any:
                if isinstance(leaf, Symbolic):
                    return Tensor(results[leaf]).numpy()
                return None if leaf is None or isinstance(leaf, Node) else leaf.numpy()

            return nest.fill(fetches, map(value, leaves))

    def _element(self, item: Any, argument: str) -> Any:
        """A value or a node of the graph, or else a variable or an eager tensor."""
        if isinstance(item, str):
            try:
                item = self.graph.get_tensor_by_name(item)
            except KeyError as error:
                raise ArgumentError(f"Session.run: `{argument}`: {error.args[0]}") from None
        if isinstance(item, Variable):
            return item
        if not isinstance(item, Tensor | Operation):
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
        return item._value if isinstance(item, Tensor) else item._node

    def _feeds(self, feed_dict: Mapping[Any, Any]) -> Iterator[tuple[Symbolic, Value]]:
        for key, given in feed_dict.items():
            if isinstance(key, tuple):
                yield from self._feeds(dict(zip(key, given, strict=True)))
                continue
            key = key.deref() if isinstance(key, Reference) else key
            target = self._element(key, "feed_dict")
            if not isinstance(target, Symbolic):
                raise ArgumentError(
                    f"Session.run: {brief(key)} cannot be fed. Feed a placeholder, or another "
                    "tensor that was made in the graph."
                )
            if not converts_to_tensor(given) and not target.dtype.numpy.hasobject:
                given = np.asarray(given)  # a feed is cast, as a Python float to int32 is not
            value = as_tensor(
                given, target.dtype, op="Session.run", argument=target.name, truncate=True
            )._value
            if isinstance(value, Symbolic):
                raise ArgumentError(f"Session.run: feed {target.name!r} a value, not {given!r}.")
            if not rules.compatible(target.shape, value.shape):
                raise ShapeError(
                    f"Session.run: {target.name!r} has shape {show(target.shape)}, but is fed "
                    f"{show(value.shape)}. Reshape the value, or give the placeholder a None."
                )
            yield target, value

    def _plan(
        self, outputs: Sequence[Symbolic], operations: Sequence[Node], fed: Sequence[Symbolic]
    ) -> tuple[Plan, list[Value]]:
        """The plan, and what it takes after the fed values."""
        graph, given = self.graph, set(fed)
        for value in fed:
            if graph._is_baked(value):
                raise ArgumentError(
                    f"Session.run: {value.name!r} cannot be fed, since its value was built into "
                    "the graph, as a size or an axis is. Make it with placeholder_with_default."
                )
        roots = [*operations, *(value.node for value in outputs if value not in given)]
        unfed = [value for value in graph.arguments if value not in given]
        inputs = [*fed, *graph.captures.values(), *unfed]
        plan = Plan(graph.nodes, inputs, outputs, effects=graph._effects(roots, given))
        for value, need in zip(unfed, plan.needs[len(inputs) - len(unfed) :]):
            if need:
                raise ArgumentError(
                    f"Session.run: you must feed a value for the placeholder {value.name!r}, "
                    f"{value.dtype.name} of shape {show(value.shape)}. Add it to `feed_dict`."
                )
        return plan, [*graph.captures, *(Value(value.dtype, ()) for value in unfed)]


def evaluate(fetch: Any, feed_dict: Any, session: Session | None) -> Any:
    if isinstance(fetch, Tensor) and not isinstance(fetch._value, Symbolic):
        return fetch.numpy()
    session = session or _defaults.session
    if session is None:
        raise ValueError(
            "There is no default session. Pass `session`, or use `with tf.compat.v1.Session():`."
        )
    return session.run(fetch, feed_dict)
