"""custom_gradient. It is here, and not with the tape, as a traced one becomes a graph."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any

from tfmini._autodiff.backward import CUSTOM_GRADIENT, Backward, Recording
from tfmini._autodiff.tape import GradientTape
from tfmini._core import interop, nest
from tfmini._core.context import context, setting
from tfmini._core.convert import as_operand, as_tensor
from tfmini._core.errors import ArgumentError, brief, must_be
from tfmini._core.op import Tensors
from tfmini._core.tensor import Tensor, converts_to_tensor
from tfmini._graph import autograph
from tfmini._graph.concrete import finish, restructure
from tfmini._graph.graph import Graph
from tfmini._graph.replay import inline
from tfmini._graph.under_jax import with_gradient
from tfmini._ops.array.scatter import IndexedSlices
from tfmini._ops.array.shapes import IDENTITY


def _checked(found: object, likes: Sequence[object], what: str) -> list[Any]:
    gradients = nest.flatten(found)
    if len(gradients) != len(likes):
        raise ArgumentError(
            f"custom_gradient: the gradient function gave {len(gradients)} gradients for "
            f"{len(likes)} {what}. Return one for each, or None."
        )
    for position, (g, like) in enumerate(zip(gradients, likes)):
        if not (g is None or isinstance(g, IndexedSlices)) and converts_to_tensor(like):
            gradients[position] = as_operand(g, like.dtype, "custom_gradient", "a gradient")
    return gradients


def _as_backward(
    gradient: Callable[..., Any], leaves: list[Any], by_keyword: list[Any], variables: list[Any]
) -> Backward:
    parameters = inspect.signature(gradient).parameters
    takes = "variables" in parameters or any(p.kind is p.VAR_KEYWORD for p in parameters.values())
    if variables and not takes:
        raise TypeError(
            f"custom_gradient: the function uses {[v.name for v in variables]}, so its gradient "
            "function must take `variables` and return (argument gradients, variable gradients)."
        )

    def backward(upstreams: Sequence[Tensor], _: Sequence[Tensor]) -> tuple[list[Any], list[Any]]:
        returned = gradient(*upstreams, **{"variables": variables} if variables else {})
        found, more = returned if variables else (returned, [])
        # The gradient function may answer for the keyword arguments too, or for their tensors.
        tensors = [leaf for leaf in by_keyword if converts_to_tensor(leaf)]
        extra = len(nest.flatten(found)) - len(leaves)
        answered = leaves + (tensors if extra == len(tensors) else by_keyword if extra else [])
        pairs = zip(_checked(found, answered, "arguments"), answered)
        gradients = [g for g, leaf in pairs if converts_to_tensor(leaf)]
        gradients += [] if extra else [None] * len(tensors)
        return gradients, _checked(more, variables, "variables")

    return backward


Traced = tuple[Backward, list[Tensor]]  # and the tensors that it closes over


def _trace(backward: Backward, code: object, parent: Graph | None, results: Tensors) -> Traced:
    """The gradient function as a replay of its graph."""
    graph = Graph("a custom gradient", parent, conditional=True)
    with setting(gradients=(*context.gradients, code)), graph.tracing():
        upstreams = graph.arguments_like([r._value for r in results], "upstream", False)
        template = finish(graph, backward(upstreams, ()))

    def replayed(upstreams: Sequence[Tensor], captures: Sequence[Tensor]) -> Any:
        return restructure(template, inline(graph, [*upstreams, *captures]))

    return replayed, [Tensor(value) for value in graph.captures]


def _traced_when_asked(backward: Backward, code: object, results: Tensors) -> Traced:
    """For a function that its own gradient calls, so that each order brings the next one only.

    What it closes over is not known yet, so it takes all that the enclosing gradient has so far.
    """
    graph = context.graph
    held = [*graph.inputs, *(result for node in graph.nodes for result in node.results)]

    def replayed(upstreams: Sequence[Tensor], captures: Sequence[Tensor]) -> Any:
        traced, closure = _trace(backward, code, graph, results)
        now = dict(zip(held, captures))
        inner = [graph.captures.get(x._value, x._value) for x in closure]
        return traced(upstreams, [*map(now.get, inner, closure)])

    return replayed, [*map(Tensor, held)]


def _traced(backward: Backward, code: object, results: Tensors) -> Traced:
    """A closure over traced tensors would not survive a replay, so it is traced now."""
    if context.graph is not None and code in context.gradients:
        return _traced_when_asked(backward, code, results)
    try:
        return _trace(backward, code, context.graph, results)
    except RecursionError:
        raise
    except Exception as error:

        def fail(*_: object, error: Exception = error) -> Any:  # only if the gradient is asked for
            raise error

        return fail, []


def _for_jax(backward: Backward, code: object, operands: Tensors, results: Tensors) -> Tensors:
    """`results` under jax.custom_vjp, whose backward function may close over no tracer."""
    replayed, captures = _traced(backward, code, results)
    arrays = ([interop.to_jax(t._eager) for t in group] for group in (results, operands, captures))
    return [Tensor(interop.from_jax(array)) for array in with_gradient(replayed, *arrays)]


def custom_gradient(f: Callable[..., object] | None = None) -> Any:
    """Decorate a function that returns its result and a function for its gradient.

    >>> @tf.custom_gradient
    ... def straight_through(x):
    ...     return x // 1, lambda upstream: upstream
    >>> x = tf.Variable(2.5)
    >>> with tf.GradientTape() as tape:
    ...     y = straight_through(x)
    >>> float(y), float(tape.gradient(y, x))
    (2.0, 1.0)
    """
    if f is None:
        return custom_gradient
    order = list(inspect.signature(f).parameters)
    is_method, code = order[:1] == ["self"], getattr(f, "__code__", f)

    @functools.wraps(f)
    def decorated(*args: object, **kwargs: object) -> Any:
        args = nest.map_structure(
            lambda x: as_tensor(x) if converts_to_tensor(x) or hasattr(x, "__array__") else x, args
        )
        recording = Recording(watch_variables=True)
        with setting(tapes=(*context.tapes, recording)):
            returned = autograph.for_now(f)(*args, **kwargs)
        is_pair = isinstance(returned, tuple | list) and len(returned) == 2
        if not (is_pair and callable(returned[1])):
            raise ArgumentError(
                f"custom_gradient: the function returned {brief(returned)}, but must return its "
                "result and a gradient function."
            )
        leaves = nest.flatten(args[is_method:])
        names = [name for name in dict.fromkeys([*order, *kwargs]) if name in kwargs]
        by_keyword = nest.flatten([kwargs[name] for name in names])
        operands = [as_tensor(leaf) for leaf in leaves + by_keyword if converts_to_tensor(leaf)]
        results = [as_tensor(leaf, op="custom_gradient") for leaf in nest.flatten(returned[0])]
        backward = _as_backward(returned[1], leaves, by_keyword, list(recording.variables.values()))
        attrs = {"count": len(operands), "variables": tuple(recording.variables)}
        if context.graph is not None:
            backward, captures = _traced(backward, code, results)
            operands += captures
        elif any([interop.is_tracer(t._value) for t in operands]):
            results = _for_jax(backward, code, operands, results)
        made = CUSTOM_GRADIENT.with_saved_results(operands, attrs | {"backward": backward}, results)
        return nest.fill(returned[0], iter(made), False)

    return decorated


def recompute_grad(f: Callable[..., object]) -> Callable[..., Any]:
    """Decorate a function so that a tape keeps only its arguments, and runs it again for gradients.

    A compiled function computes cheap ops again anyway, and XLA may merge the two runs.

    >>> x = tf.Variable(3.0)
    >>> with tf.GradientTape() as tape:
    ...     y = tf.recompute_grad(tf.square)(x)
    >>> float(tape.gradient(y, x))
    6.0
    """
    if not callable(f):
        raise must_be("recompute_grad", "f", f, "callable")

    def decorated(*args: object, **kwargs: object) -> Any:
        leaves = nest.flatten((args, kwargs))
        places = [i for i, leaf in enumerate(leaves) if converts_to_tensor(leaf)]

        def run(tensors: Sequence[Tensor]) -> Any:
            given = dict(zip(places, tensors))
            filled = [given.get(i, leaf) for i, leaf in enumerate(leaves)]
            positional, named = nest.pack_sequence_as((args, kwargs), filled)
            return autograph.for_now(f)(*positional, **named)

        @custom_gradient
        def forgetting(*tensors: Tensor) -> Any:
            def gradient(*upstreams: Tensor, variables: Sequence[object] = ()) -> Any:
                with GradientTape() as tape:
                    inputs = [*map(IDENTITY, tensors)]
                    tape.watch([inputs, variables])
                    results = nest.flatten(run(inputs))
                found = tape.gradient(results, [inputs, list(variables)], list(upstreams))
                return found if variables else found[0]

            with setting(tapes=context.tapes[-1:]):  # the one that looks for variables
                return run(tensors), gradient

        return forgetting(*(leaves[i] for i in places))

    return functools.update_wrapper(decorated, f, updated=())
