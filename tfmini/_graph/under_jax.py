"""Graphs as they run on the tracers of jax.jit, jax.vmap and jax.grad.

To a plan, stop_gradient and custom_gradient are identities, and JAX would differentiate straight
through them. So tracers get a copy of the graph in which the two have kernels.
"""

from __future__ import annotations

import copy
import dataclasses
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from tfmini._autodiff.backward import CUSTOM_GRADIENT, dense
from tfmini._core import interop, rules
from tfmini._core.context import setting
from tfmini._core.dtypes import ANY, EACH, as_dtype
from tfmini._core.errors import ShapeError
from tfmini._core.op import Array, Namespace, Op
from tfmini._core.tensor import Tensor
from tfmini._core.values import Value
from tfmini._graph.graph import Graph, Node
from tfmini._ops.array.broadcast import broadcast_like
from tfmini._ops.array.shapes import STOP_GRADIENT


def _is_inexact(array: Array) -> bool:
    return jnp.issubdtype(array.dtype, jnp.inexact)


def _tensor(array: Array) -> Tensor:
    with jax.enable_x64(True):
        return Tensor(interop.from_jax(jnp.asarray(array)))


def _flipped(array: Array) -> Array:
    """JAX's complex gradients are the conjugates of TensorFlow's."""
    return jax.lax.conj(array) if jnp.iscomplexobj(array) else array


def with_gradient(backward: Any, results: Any, arguments: Any, captures: Any) -> list[Array]:
    """`results`, which JAX differentiates by `backward`. All three are lists of arrays."""
    likes = [Value(as_dtype(argument.dtype), argument.shape) for argument in arguments]
    dtypes = [result.dtype for result in results]

    @jax.custom_vjp
    def attached(results: object, arguments: object, captures: object) -> Any:
        return results

    def forward(results: object, arguments: object, captures: object) -> Any:
        return attached(results, arguments, captures), captures

    def pull_back(captures: Any, upstreams: Any) -> Any:
        seeds = [
            _flipped(each) if _is_inexact(each) else np.zeros(each.shape, dtype)
            for each, dtype in zip(upstreams, dtypes)
        ]
        with setting(graph=None, tapes=()), jax.enable_x64(True):
            gradients, _ = backward([*map(_tensor, seeds)], [*map(_tensor, captures)])
            return None, [*map(_cotangent, gradients, likes)], None

    attached.defvjp(forward, pull_back)
    with jax.enable_x64(True):
        found = attached(jax.lax.stop_gradient(list(results)), list(arguments), list(captures))
        return [*map(jnp.asarray, found)]


def _cotangent(gradient: object, like: Value) -> Array:
    if gradient is None or not (like.dtype.is_floating or like.dtype.is_complex):
        return None
    zeros = _tensor(np.zeros((), like.dtype.numpy))
    if not isinstance(gradient, Tensor):
        gradient = dense([gradient], broadcast_like(zeros, Tensor(like)))
    if gradient._value.shape != like.shape or gradient.dtype is not like.dtype:
        raise ShapeError(
            f"custom_gradient: the gradient function gave {gradient._value!r} for an argument of "
            f"{like!r}, and JAX needs the two to agree. Sum or cast the gradient."
        )
    return _flipped(gradient.to_jax())


def _custom_rule(*values: Value, given: int, **_: object) -> list[Value]:
    return [Value(value.dtype, value.shape) for value in values[:given]]


def _custom_kernel(xp: Namespace, *arrays: Array, given: int, count: int, backward: object) -> Any:
    results, rest = list(arrays[:given]), arrays[given:]
    return results if xp is np else with_gradient(backward, results, rest[:count], rest[count:])


_CUSTOM_VJP = Op(
    "custom_gradient", {"*operands": EACH}, _custom_rule, _custom_kernel, id="custom_vjp"
)
_DETACH = Op(
    "stop_gradient",
    {"input": ANY},
    rules.same_shape,
    lambda xp, x: x if xp is np else jax.lax.stop_gradient(x),
    id="detach",
)


def _rewritten(node: Node) -> Node:
    if node.graphs:
        graphs = tuple(map(for_tracers, node.graphs))
        if graphs != node.graphs:
            return dataclasses.replace(node, attrs=node.attrs | {"graphs": graphs})
    elif not any(result.dtype.is_floating or result.dtype.is_complex for result in node.results):
        return node
    elif node.op is STOP_GRADIENT:
        return dataclasses.replace(node, op=_DETACH)
    elif node.op is CUSTOM_GRADIENT and node.saved_results is not None:
        attrs = {key: node.attrs[key] for key in ("backward", "count")}
        attrs["given"], operands = len(node.saved_results), [*node.saved_results, *node.operands]
        return Node(_CUSTOM_VJP, operands, attrs, {}, node.results, node.source)
    return node


def for_tracers(graph: Graph) -> Graph:
    """A graph with the same inputs, outputs and values, that JAX differentiates as a tape would."""
    if for_tracers not in graph.memo:
        nodes, twin = list(map(_rewritten, graph.nodes)), None
        if nodes != graph.nodes:
            twin = copy.copy(graph)
            twin.nodes, twin.memo = nodes, {}
        graph.memo[for_tracers] = twin
    return graph.memo[for_tracers] or graph


def for_values(graph: Graph, values: Sequence[Value]) -> Graph:
    """The graph to plan for a call with these inputs."""
    return for_tracers(graph) if any(map(interop.is_tracer, values)) else graph
