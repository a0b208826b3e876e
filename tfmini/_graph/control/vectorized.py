"""vectorized_map: the program of a body under jax.vmap, so that no op needs a batching rule."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np

from tfmini._autodiff.backward import dense
from tfmini._core import nest, rules
from tfmini._core.composite import Composite
from tfmini._core.context import context, init_scope
from tfmini._core.convert import as_tensor
from tfmini._core.errors import ArgumentError, brief
from tfmini._core.op import Array, Attrs, Tensors, Upstreams
from tfmini._core.sizes import Padded, Size, unknown
from tfmini._core.spec import TensorSpec
from tfmini._core.state import ASSIGN, READ
from tfmini._core.tensor import Tensor
from tfmini._core.values import Value
from tfmini._engine import costs
from tfmini._engine.program import Builder, CannotCompile, Frame, Slot
from tfmini._graph import autograph
from tfmini._graph.concrete import finish, restructure, staged
from tfmini._graph.control.drivers import nested, store
from tfmini._graph.control.mapping import map_fn
from tfmini._graph.control.subgraphs import control_op, hoist_reads
from tfmini._graph.graph import Graph, translated
from tfmini._graph.plan.needs import Need
from tfmini._graph.plan.plan import Plan
from tfmini._graph.replay import inline, pull_back, reaching
from tfmini._ops.array.create import zeros
from tfmini._ops.array.join import concat, stack
from tfmini._ops.array.shapes import shape
from tfmini._ops.array.tile import broadcast_dynamic_shape, broadcast_to
from tfmini._ops.math.reduce import reduce_sum


def _rule(*operands: Value, graphs: tuple[Graph]) -> list[Value]:
    (body,) = graphs
    shapes = [rules.at_least(x.shape, 1, "elems") for x in operands[: len(body.arguments)]]
    count: Size = unknown()
    for each in filter(None, shapes):
        count = rules.merge_size(each[0], count, "the first sizes of `elems`")
    rows = [Value(x.dtype, each and each[1:]) for x, each in zip(operands, shapes)]
    found = [translated(v.shape, body, [*rows, *operands[len(rows) :]]) for v in body.outputs]
    return [Value(v.dtype, None if s is None else (count, *s)) for v, s in zip(body.outputs, found)]


class Vectorized:
    """Operands: the tensors whose rows the body takes, then captures. Results: its stacks."""

    on_host = False

    def __init__(
        self, operands: Sequence[Value], attrs: Attrs, wanted: list[int], always_compile: bool
    ) -> None:
        (self.body,) = attrs["graphs"]
        self.plan = Plan.of(self.body, self.body.outputs, always_compile)
        self.count = len(self.body.arguments)
        self.needs = [*[Need.DATA] * self.count, *self.plan.needs[self.count :]]
        self.reads, self.writes = self.plan.reads, self.plan.writes

    def drive(self, values: list[Any]) -> list[Any]:
        elems, captures = values[: self.count], values[self.count :]
        with init_scope():
            rows = [
                self.plan.run([*(Tensor(x)[step]._value for x in elems), *captures])
                for step in range(elems[0].shape[0])
            ]
            stacks = [stack([*map(Tensor, column)]) for column in zip(*rows)] or [
                zeros([0, *(size or 0 for size in Tensor(v).shape)], v.dtype)
                for v in self.body.outputs
            ]
        return [each._eager.alias() for each in stacks]

    def emit(self, builder: Builder, operands: list[Any]) -> list[Slot]:
        elems, captures = operands[: self.count], operands[self.count :]
        length = elems[0].shape[0]
        if isinstance(length, Padded):
            raise CannotCompile("a loop in the body might never end for a row of padding")
        rows, cost = [builder.fresh(Value(x.dtype, x.shape[1:])) for x in elems], builder.cost
        with nested(builder) as block:
            outputs = self.plan.emit(builder, [*rows, *captures])
        builder.cost = cost + length * (builder.cost - cost + costs.STEP)
        builder.largest, builder.has_vmap = builder.largest * length, True
        results = [builder.fresh(Value(slot.dtype, (length, *slot.shape))) for slot in outputs]

        def step(frame: Frame) -> None:
            def one(status: Array, *arrays: Array) -> tuple[list[Array], Array]:
                frame.status = status
                store(frame, rows, arrays)
                block.run(frame)
                return [*map(frame.get, outputs)], frame.status

            arrays, xp = [*map(frame.get, elems)], frame.xp
            if not length:
                stacks = [xp.zeros(slot.shape, slot.dtype.numpy) for slot in results]
            elif xp is np:
                found = [one(None, *(x[i, ...] for x in arrays))[0] for i in range(length)]
                stacks = [*map(np.stack, zip(*found))]
            else:
                stacks, statuses = jax.vmap(functools.partial(one, frame.status))(*arrays)
                if statuses is not None:  # of the first row that failed, if any did
                    frame.status = statuses[xp.argmax(statuses[:, 0] != 0)]
            store(frame, results, stacks)

        builder.block.add(step, elems, [*rows, *results], [block.close(outputs)])
        return results


def _pullback(
    upstreams: Upstreams, results: Tensors, operands: Tensors, wanted: list[bool], **attrs: Any
) -> list[Tensor | None]:
    (body,) = attrs["graphs"]
    count, seeded = len(body.arguments), [i for i, g in enumerate(upstreams) if g is not None]
    places = [place for place in reaching(body, seeded, body.inputs) if wanted[place]]

    def backward(rows: Tensors) -> Tensors:
        inputs = [*rows[:count], *operands[count:]]
        seeds = zip([body.outputs[i] for i in seeded], rows[count:])
        terms = pull_back(body, inputs, None, seeds, [body.inputs[place] for place in places])
        return [dense(each, inputs[place]) for each, place in zip(terms, places)]

    elems = [*operands[:count], *(upstreams[i] for i in seeded)]
    found = _mapped(backward, elems, True) if places else []
    gradients = {p: g if p < count else reduce_sum(g, 0) for p, g in zip(places, found)}
    return [gradients.get(place) for place in range(len(operands))]


VECTORIZED = control_op("vectorized_map", _rule, Vectorized, _pullback)


def _obstacle(body: Graph) -> str:
    """Why its rows cannot run at once, if that is so."""
    for op in (node.op for node in body.all_nodes()):
        if op is ASSIGN or op is READ or (op.effect and (op.kernel or op.control)):
            return "it draws random numbers, assigns to a variable or has another effect"
    if any(value.dtype.is_on_host for value in (*body.inputs, *body.outputs)):
        return "it has strings"
    plan = Plan.of(body, body.outputs, False)
    if not plan.compiles_whole or Need.KNOWN in plan.needs[: len(body.arguments)]:
        return "data decides a size, or an op runs on the host"
    return ""


def as_loop(body: Graph, elems: Sequence[Tensor], captures: Sequence[Tensor]) -> list[Tensor]:
    """The same results, a row at a time."""

    specs: Any = [TensorSpec(None, value.dtype) for value in body.outputs]
    return map_fn(lambda rows: inline(body, [*rows, *captures]), list(elems), specs)


def _mapped(fn: Callable[[list[Tensor]], object], elems: list[Tensor], may_loop: bool) -> Any:
    body = Graph("the body of vectorized_map", context.graph, conditional=True)
    likes = [Value(x.dtype, x._value.shape and x._value.shape[1:]) for x in elems]
    rows = body.arguments_like(likes, "row", varies=True)
    with body.tracing():
        template = finish(body, fn(rows))
    hoist_reads(body)
    captures = [*map(Tensor, body.captures)]
    if not (obstacle := _obstacle(body)):
        return restructure(template, VECTORIZED(*elems, *captures, graphs=(body,)))
    if not may_loop:
        raise ArgumentError(
            f"vectorized_map: `fn` cannot run on all rows at once: {obstacle}. Leave "
            "`fallback_to_while_loop` on."
        )
    return restructure(template, as_loop(body, elems, captures))


def vectorized_map(
    fn: Callable[[Any], Any], elems: object, fallback_to_while_loop: bool = True, warn: bool = True
) -> Any:
    """Apply `fn` to all rows of `elems` at once, and stack the results. One row broadcasts.

    A `fn` with draws, effects, strings or sizes that depend on data runs as a loop.

    >>> tf.vectorized_map(lambda row: tf.reverse(row, [0]), tf.constant([[1, 2], [3, 4]])).numpy()
    array([[2, 1],
           [4, 3]], dtype=int32)
    """
    op = "vectorized_map"
    if not callable(fn) or not nest.flatten(elems):
        raise ArgumentError(f"{op}: pass a function and tensors, not {brief((fn, elems))}.")

    def trace() -> Any:
        # The parts of a distribution or an operator have its rows. A ragged tensor's do not.
        opens = not any(isinstance(x, Composite) and x._is_tensor for x in nest.flatten(elems))
        tensors = [as_tensor(x, op=op, argument="elems") for x in nest.flatten(elems, opens)]
        if any(x.shape.rank == 0 for x in tensors):
            raise ArgumentError(f"{op}: `elems` holds a scalar, which has no rows.")
        if len({x._value.shape[0] if x._value.shape else object() for x in tensors}) > 1:
            length = functools.reduce(broadcast_dynamic_shape, [shape(x)[:1] for x in tensors])
            tensors = [broadcast_to(x, concat([length, shape(x)[1:]], 0)) for x in tensors]
        body, may_loop = autograph.converted(fn), fallback_to_while_loop
        return _mapped(lambda x: body(nest.pack_sequence_as(elems, x, opens)), tensors, may_loop)

    return staged(op, trace)
