"""The loop op: its shapes, and its gradient, which is another loop that runs backwards."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from tfmini._autodiff.backward import dense
from tfmini._core import dtypes
from tfmini._core.context import context
from tfmini._core.op import Tensors, Upstreams
from tfmini._core.shapes import TensorShape
from tfmini._core.sizes import Shape, is_known, unknown, with_fresh_symbols
from tfmini._core.tensor import Tensor
from tfmini._core.values import Value
from tfmini._graph.control.drivers import Loop
from tfmini._graph.control.lists import ELEMENT, gradient_at
from tfmini._graph.control.subgraphs import control_op, hoist_reads
from tfmini._graph.graph import Graph
from tfmini._graph.replay import influenced, influencing, or_unused, pull_back, saved_values
from tfmini._ops.array.create import zeros_like


def _final_shape(first: Shape, before: Shape, after: Shape) -> Shape:
    """An unknown size that the body hands on unchanged keeps its identity."""
    if not (first and before and after and len(first) == len(before) == len(after)):
        return with_fresh_symbols(before)
    return tuple(
        b if is_known(b) else f if a == b and not is_known(f) else unknown()
        for f, b, a in zip(first, before, after)
    )


def _loop_rule(limit: Value, *operands: Value, graphs: tuple[Graph], **_: object) -> list[Value]:
    (body,) = graphs
    carries = [
        Value(before.dtype, _final_shape(first.shape, before.shape, after.shape))
        for first, before, after in zip(operands, body.arguments[1:], body.outputs)
    ]
    histories = [Value(value.dtype, None) for value in (*body.arguments[1:], *saved_values(body))]
    return [*carries, Value(dtypes.int64, ()), *histories]


def _grown(seeds: set[int], grow: Callable[[set[int]], set[int]]) -> list[int]:
    while not (more := grow(seeds)) <= seeds:
        seeds = seeds | more
    return sorted(seeds)


def _loop_pullback(
    upstreams: Upstreams, results: Tensors, operands: Tensors, wanted: list[bool], **attrs: Any
) -> list[Any]:
    (body,), tested, variables = attrs["graphs"], attrs["tested"], attrs["variables"]
    count, befores, afters = len(body.outputs), body.arguments[1:], body.outputs
    steps, histories = results[count] if tested else operands[0], results[count + 1 :]
    of_finals, of_histories = upstreams[:count], upstreams[count + 1 :]
    invariants = dict(enumerate([*body.captures.values(), *variables], 1 + count))
    invariants = {place: value for place, value in invariants.items() if wanted[place]}

    def depending(carries: set[int]) -> set[int]:
        found = influenced(body, [*invariants.values(), *(befores[j] for j in carries)])
        return {j for j in range(count) if afters[j] in found}

    def mattering(carries: set[int]) -> set[int]:
        found = influencing(body, [afters[j] for j in carries])
        return {j for j in active if befores[j] in found}

    active = _grown({j for j in range(count) if wanted[1 + j]}, depending)
    seeded = {j for j in active if of_finals[j] is not None or of_histories[j] is not None}
    carried = _grown(seeded, mattering)
    if not carried:
        return []
    reached = influencing(body, [afters[j] for j in carried])
    sums = {place: value for place, value in invariants.items() if value in reached}
    sources = [*(befores[j] for j in carried), *sums.values()]
    unchanged = {j for j in range(count) if afters[j] is befores[j]}

    def step_back(step: Tensor, *state: Tensor) -> list[Tensor]:
        at = steps - 1 - step
        recorded = [
            ELEMENT(history, at, dtype=value.dtype, shape=TensorShape._of(value.shape))
            for history, value in zip(histories, [*befores, *saved_values(body)])
        ]
        carries = [operands[1 + j] if j in unchanged else recorded[j] for j in range(count)]
        inputs = [at, *carries, *operands[1 + count :]]
        seeds = zip([afters[j] for j in carried], state)
        terms = pull_back(body, inputs, recorded[count:], seeds, sources)
        new = []
        for j, each in zip(carried, terms):
            more = [] if of_histories[j] is None else [gradient_at(of_histories[j], at, carries[j])]
            new.append(dense(each + more, carries[j]))
        totals = zip(state[len(carried) :], terms[len(carried) :])
        return new + [dense([total, *each], total) for total, each in totals]

    first = [zeros_like(results[j]) if of_finals[j] is None else of_finals[j] for j in carried]
    first += [zeros_like(operands[p] if p < len(operands) else sums[p].read()) for p in sums]
    backward, (step, *state) = new_body(first, [source.shape for source in sources])
    with backward.tracing():
        backward.outputs = [backward.own(tensor._value) for tensor in step_back(step, *state)]
    found = dict(zip([*(1 + j for j in carried), *sums], add_loop(backward, steps, first, False)))
    return or_unused([*map(found.get, range(len(wanted)))], body, [*body.inputs, *variables])


LOOP = control_op("while_loop", _loop_rule, Loop, _loop_pullback)


def new_body(first: Sequence[Tensor], shapes: Sequence[Shape]) -> tuple[Graph, list[Tensor]]:
    """An empty loop body, with its step counter and its carries."""
    body = Graph("a loop body", context.graph, conditional=True)
    body.is_loop_body = True
    body.argument(dtypes.int64, (), "step", varies=True)
    for tensor, shape in zip(first, shapes):
        carry = body.argument(tensor.dtype, with_fresh_symbols(shape), "carry", varies=True)
        carry.refined = getattr(tensor._value, "refined", False)
    return body, [Tensor(value) for value in body.arguments]


def add_loop(body: Graph, limit: Tensor, first: Sequence[Tensor], tested: bool) -> list[Tensor]:
    """The final carries of a loop over a finished body."""
    hoist_reads(body)
    captures, cells = map(Tensor, body.captures), body.differentiable_cells()
    results = LOOP(limit, *first, *captures, graphs=(body,), tested=tested, variables=cells)
    return results[: len(first)]
