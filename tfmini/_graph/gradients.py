"""tf.gradients: the graph so far serves as the tape."""

from __future__ import annotations

from typing import Any

from tfmini._autodiff.backward import Recording, dense, summed
from tfmini._autodiff.tape import UnconnectedGradients, seed_for
from tfmini._core import nest
from tfmini._core.context import context
from tfmini._core.convert import as_tensor
from tfmini._core.errors import ArgumentError, brief
from tfmini._core.tensor import Tensor
from tfmini._core.values import Value
from tfmini._ops.variables import Variable


def as_source(x: object, argument: str) -> Value:
    if isinstance(x, Variable):
        return x._cell
    if not isinstance(x, Tensor):
        raise ArgumentError(
            f"gradients: `{argument}` holds {brief(x)}, which is neither a tensor nor a variable."
        )
    value: Any = x._value
    while getattr(value, "previous", None) is not None:  # as it was before set_shape
        value = value.previous
    return context.graph.own(value)


def gradients(
    ys: object,
    xs: object,
    grad_ys: object = None,
    name: str = "gradients",
    gate_gradients: bool = False,
    aggregation_method: object = None,
    stop_gradients: object = None,
    unconnected_gradients: object = UnconnectedGradients.NONE,
) -> list[Any]:
    """In a graph or a tf.function, a list with the gradient of the sum of `ys` for each of `xs`.

    >>> slope = tf.function(lambda x: tf.gradients(x * x, x)[0])
    >>> float(slope(tf.constant(3.0)))
    6.0
    """
    graph = context.graph
    if graph is None:
        raise RuntimeError(
            "tf.gradients needs a graph. Use tf.GradientTape, or call it inside tf.function."
        )
    zeros = UnconnectedGradients(unconnected_gradients) is UnconnectedGradients.ZERO
    targets = [as_tensor(y, op="gradients", argument="ys") for y in nest.listed(ys)]
    seeds = [None] * len(targets) if grad_ys is None else nest.listed(grad_ys)
    if len(seeds) != len(targets):
        raise ArgumentError(
            f"gradients: there are {len(targets)} `ys`, but {len(seeds)} `grad_ys`. Give one for "
            "each, or None."
        )
    sources = [as_source(x, "xs") for x in nest.listed(xs)]
    stops = [] if stop_gradients is None else nest.listed(stop_gradients)
    stopped = {as_source(x, "stop_gradients") for x in stops}

    recording = recorded(sources, stopped)
    pairs = [(graph.own(y._value), y, seed) for y, seed in zip(targets, seeds)]
    terms = recording.backward(
        [(value, seed_for(y, seed)) for value, y, seed in pairs if value in recording.tracked],
        sources,
    )
    return [
        dense(each, x) if zeros and not each else summed(each, x)
        for each, x in zip(terms, nest.listed(xs))
    ]


def recorded(sources: list[Value], stopped: set[Value]) -> Recording:
    """What a tape would hold, had it watched `sources` since the graph began."""
    recording = Recording()
    for source in sources:
        recording.watch(source)
    for node in context.graph.nodes:
        attrs = node.attrs | {key: Tensor(value) for key, value in node.indices.items()}
        if not node.results or not stopped.issuperset(node.results):
            recording.record(node.op, node.operands, attrs, node.results)
            recording.tracked -= stopped.intersection(node.results).difference(sources)
    return recording
