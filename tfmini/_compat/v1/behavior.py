"""The switches between TensorFlow 1's behaviour and TensorFlow 2's, and wrap_function."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Sequence
from typing import Any

import tfmini as tf
from tfmini._core import nest
from tfmini._core.context import context, enclosing_graph
from tfmini._core.shapes import Dimension
from tfmini._core.tensor import Tensor
from tfmini._graph.replay import Environment
from tfmini._graph.v1 import graph as v1
from tfmini._graph.v1.operations import Operation

_ITEM, _ITER = tf.TensorShape.__getitem__, tf.TensorShape.__iter__


def _is_users() -> bool:
    """Whether the caller's caller is outside tfmini, whose own code needs plain sizes."""
    return not sys._getframe(2).f_globals.get("__name__", "").startswith(("tfmini.", "keras."))


def _old_item(shape: tf.TensorShape, key: int | slice) -> object:
    found = _ITEM(shape, key)
    return Dimension(found) if not isinstance(key, slice) and _is_users() else found


def _old_iter(shape: tf.TensorShape) -> object:
    return map(Dimension, _ITER(shape)) if _is_users() else _ITER(shape)


def disable_v2_tensorshape() -> None:
    """From now on the items of a TensorShape are Dimensions, which have a `value`."""
    tf.TensorShape.__getitem__, tf.TensorShape.__iter__ = _old_item, _old_iter  # type: ignore[method-assign, assignment]


def enable_v2_tensorshape() -> None:
    """From now on they are integers and None again."""
    tf.TensorShape.__getitem__, tf.TensorShape.__iter__ = _ITEM, _ITER  # type: ignore[method-assign]


def enable_eager_execution(
    config: object = None, device_policy: None = None, execution_mode: None = None
) -> None:
    """From now on run ops at once, as is the default."""
    if context.graph is type(context).graph:
        context.graph = None
    type(context).graph = None


def disable_v2_behavior() -> None:
    """disable_eager_execution and disable_v2_tensorshape, with TensorFlow 1's seeds in branches."""
    v1.disable_eager_execution()
    disable_v2_tensorshape()
    v1.Graph.seeds_branches = True


def enable_v2_behavior() -> None:
    """Undo disable_v2_behavior."""
    enable_eager_execution()
    enable_v2_tensorshape()
    v1.Graph.seeds_branches = False


def control_flow_v2_enabled() -> bool:
    """Branches and loops are always graphs of their own."""
    return True


def enable_control_flow_v2() -> None:
    """It is always on."""


def executing_eagerly_outside_functions() -> bool:
    """Whether there is no tf.Graph around the functions that are being traced."""
    return enclosing_graph() is None


class WrappedFunction:
    """A part of a tf.Graph as a function, which keeps the graph's variables."""

    def __init__(self, graph: v1.Graph, feeds: Sequence[Tensor], fetches: Any) -> None:
        self.graph, self.inputs, self.structured_outputs = graph, list(feeds), fetches
        self.outputs = [x for x in nest.flatten(fetches, True) if isinstance(x, Tensor)]
        steps = [x._node for x in nest.flatten(fetches) if isinstance(x, Operation)]
        fed = [x._value for x in feeds]
        roots = [*steps, *(x.op._node for x in self.outputs if x._value not in fed)]
        self._nodes = graph._reached(roots, set(fed))
        specs = [*map(tf.TensorSpec.from_tensor, feeds)]
        self._function = tf.function(self._replay, specs, autograph=False)
        self.variables = graph.get_collection("variables")

    def _replay(self, *args: Tensor) -> Any:
        fed = {x._value: arg for x, arg in zip(self.inputs, args)}
        captured = {inner: Tensor(outer) for outer, inner in self.graph.captures.items()}
        known, used = Environment(captured | fed), {x._value for x in self.outputs}
        used.update(value for node in self._nodes for value in node.inputs)
        for value in self.graph.arguments:
            if value in used and value not in fed:
                raise self.graph._unfed(value)
        for node in filter(self._nodes.__contains__, self.graph.nodes):
            known.run(node)
            known.update(fed)
        leaves = nest.flatten(self.structured_outputs, True)
        found = (known[x._value] if isinstance(x, Tensor) else x for x in leaves)
        return nest.fill(self.structured_outputs, found)

    def __call__(self, *args: object, **kwargs: object) -> Any:
        named = [kwargs.pop(x.op.name) for x in self.inputs[len(args) :] if x.op.name in kwargs]
        return self._function(*args, *named, **kwargs)

    def prune(self, feeds: object, fetches: object, name: str | None = None) -> WrappedFunction:
        """The function from some tensors of the graph to others."""
        find = functools.partial(nest.map_structure, self.graph.as_graph_element)
        return WrappedFunction(self.graph, nest.flatten(find(feeds)), find(fetches))


def wrap_function(
    fn: Callable[..., object], signature: Sequence[object], name: str | None = None
) -> WrappedFunction:
    """Call a function of TensorFlow 1 once, in a graph of its own, and give what runs that.

    >>> scaled = tf.compat.v1.wrap_function(lambda x: x * tf.Variable(2.0), [tf.TensorSpec([])])
    >>> float(scaled(tf.constant(4.0)))
    8.0
    """

    def argument(spec: object) -> object:
        is_spec = isinstance(spec, tf.TensorSpec)
        return v1.placeholder(spec.dtype, spec.shape, spec.name) if is_spec else spec  # type: ignore[attr-defined]

    with v1.Graph().as_default() as graph:
        results = fn(*nest.map_structure(argument, signature))
    count = sum(isinstance(spec, tf.TensorSpec) for spec in nest.flatten(signature))
    return WrappedFunction(graph, [*map(Tensor, graph.arguments[:count])], results)
