"""Derivatives that need a graph: tf.gradients, whose tape is the graph so far, and Jacobians."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tfmini._autodiff.backward import Recording, dense, summed
from tfmini._autodiff.tape import UnconnectedGradients, seed_for, value_of, wants_zeros
from tfmini._core import nest, rules
from tfmini._core.context import context
from tfmini._core.convert import as_tensor
from tfmini._core.dtypes import int64
from tfmini._core.errors import ArgumentError
from tfmini._core.tensor import Operand, Tensor
from tfmini._core.values import Value
from tfmini._graph.concrete import staged
from tfmini._graph.control.loops import traced_loop
from tfmini._graph.graph import Symbolic
from tfmini._ops.array import create
from tfmini._ops.array.broadcast import broadcast_like
from tfmini._ops.array.cast import cast
from tfmini._ops.array.dynamic_slices import PASTE
from tfmini._ops.array.join import concat
from tfmini._ops.array.reorder import transpose
from tfmini._ops.array.reshape import reshape
from tfmini._ops.array.shapes import expand_dims, shape, size


def _source(x: object, argument: str) -> Value:
    value = value_of(x, f"gradients: `{argument}`")
    if not isinstance(x, Tensor):
        return value
    return context.graph.own(value.original if isinstance(value, Symbolic) else value)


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
    zeros = wants_zeros(unconnected_gradients)
    targets = [as_tensor(y, op="gradients", argument="ys") for y in nest.listed(ys)]
    seeds = [None] * len(targets) if grad_ys is None else nest.listed(grad_ys)
    if len(seeds) != len(targets):
        raise ArgumentError(
            f"gradients: there are {len(targets)} `ys`, but {len(seeds)} `grad_ys`. Give one for "
            "each, or None."
        )
    sources = [_source(x, "xs") for x in nest.listed(xs)]
    stops = [] if stop_gradients is None else nest.listed(stop_gradients)
    stopped = {_source(x, "stop_gradients") for x in stops}

    recording = _recorded(sources, stopped)
    given = [(graph.own(y._value), y, seed) for y, seed in zip(targets, seeds)]
    pairs = [(value, seed_for(y, seed)) for value, y, seed in given if value in recording.tracked]
    terms = recording.backward(pairs, sources)
    return [summed(each, x, zeros) for each, x in zip(terms, nest.listed(xs))]


def _recorded(sources: list[Value], stopped: set[Value]) -> Recording:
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


def _jacobians(
    recording: Recording,
    target: Tensor,
    leaves: Sequence[object],
    sources: Sequence[Value],
    zeros: bool,
    batched: bool,
) -> list[Any]:
    likes = [as_tensor(leaf) for leaf in leaves]
    if batched:
        mine = rules.at_least(target._value.shape, 2, "target")
        theirs = rules.at_least(likes[0]._value.shape, 2, "source")
        if mine and theirs:
            what = "batch_jacobian: the first sizes of target and source"
            rules.merge_size(mine[0], theirs[0], what)
    sizes = shape(target, int64)
    each = create.zeros(sizes[1:] if batched else sizes)
    count = size(each, int64)
    connected: list[bool] = []

    def body(step: Tensor, *stacks: Tensor) -> list[Tensor]:
        hot = cast(create.range(count, dtype=int64) == step, target.dtype)
        seed = broadcast_like(reshape(hot, shape(each, int64)), target)
        terms = recording.backward([(target._value, seed)], sources)
        connected[:] = map(bool, terms)
        rows = [expand_dims(dense(found, like), 0) for found, like in zip(terms, likes)]
        return [PASTE(stack, row, step, axis=0, add=False) for stack, row in zip(stacks, rows)]

    first = [create.zeros(concat([[count], shape(like, int64)], 0), like.dtype) for like in likes]
    results = []
    for stack, like in zip(traced_loop(None, body, first, limit=count), likes):
        rest = shape(like, int64)
        if batched:
            rest = rest[1:]
            flat = reshape(stack, [count, sizes[0], size(create.zeros(rest), int64)])
            stack = transpose(flat, [1, 0, 2])
        results.append(reshape(stack, concat([sizes, rest], 0)))
    return [x if is_connected or zeros else None for x, is_connected in zip(results, connected)]


def jacobians(*args: Any) -> list[Any]:
    """One backward pass for each element of the target, as one compiled loop."""
    return staged("jacobian", lambda: _jacobians(*args))


def hessians(
    ys: Operand,
    xs: Operand,
    gate_gradients: bool = False,
    aggregation_method: object = None,
    name: str = "hessians",
) -> list[Tensor]:
    """In a graph, the second derivatives of the sum of `ys` for each of `xs`."""
    found = []
    for x, slope in zip(nest.listed(xs), gradients(ys, xs, unconnected_gradients="zero")):
        recording = _recorded([source := _source(x, "xs")], set())
        found += _jacobians(recording, as_tensor(slope), [x], [source], True, False)
    return found
