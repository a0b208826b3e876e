"""cond and switch_case."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial, reduce
from typing import Any

from tfmini._autodiff.backward import dense
from tfmini._core import dtypes, interop, nest, rows, rules
from tfmini._core.context import context
from tfmini._core.convert import as_tensor
from tfmini._core.dtypes import ANY, SHAPE_OF
from tfmini._core.errors import ArgumentError, must_be
from tfmini._core.op import Op, Tensors, Upstreams
from tfmini._core.sizes import Shape, with_fresh_symbols
from tfmini._core.tensor import Operand, Tensor
from tfmini._core.values import Value
from tfmini._graph.concrete import finish, restructure, staged
from tfmini._graph.control.drivers import Case
from tfmini._graph.control.lists import is_unallocated
from tfmini._graph.control.subgraphs import (
    as_predicate,
    branch_taken,
    control_op,
    hoist_reads,
    new_branches,
)
from tfmini._graph.graph import Graph, Symbolic, translated
from tfmini._graph.replay import or_unused, pull_back, reaching, saved_values
from tfmini._ops.array.broadcast import sum_like
from tfmini._ops.array.cast import cast
from tfmini._ops.array.join import stack
from tfmini._ops.array.scatter import IndexedSlices
from tfmini._ops.array.shapes import ensure_shape, surely_same_shape
from tfmini._ops.debugging.assertions import Assert
from tfmini._ops.math.reduce import reduce_sum
from tfmini._ops.math.sorting import argmax


def _case_rule(index: Value, *captures: Value, graphs: Sequence[Graph], **_: object) -> list[Value]:
    results = []
    for column in zip(*[graph.outputs for graph in graphs]):
        shapes = [translated(value.shape, graph, captures) for value, graph in zip(column, graphs)]
        results.append(Value(column[0].dtype, reduce(rules.join, shapes)))
    saved = [value for graph in graphs for value in saved_values(graph)]
    return results + [Value(value.dtype, with_fresh_symbols(value.shape)) for value in saved]


def _fit_rule(upstream: Value, result: Value) -> Shape:
    if isinstance(upstream, Symbolic) or upstream.shape == ():
        return result.shape
    if is_unallocated(upstream.shape) or is_unallocated(result.shape):
        return upstream.shape
    return rules.merge(upstream.shape, result.shape, "a branch's result and its gradient")


# An upstream is shaped like the result of the branch that ran. In any other it may not fit, and
# this error then has the host drive the backward pass, which never enters that branch.
_FIT: Op = Op(
    "cond",
    {"upstream": ANY, "result": SHAPE_OF},
    _fit_rule,
    lambda xp, upstream, result: xp.broadcast_to(upstream, result.shape),
    id="branch_upstream",
    gradients=[lambda g, _, upstream, result: sum_like(g, upstream)],
    conforms=True,
    rows=rows.apart,
)


def _fitted(upstream: Tensor, result: Tensor) -> Tensor:
    fits = upstream.dtype is dtypes.variant or surely_same_shape(upstream, result)
    return upstream if fits else _FIT(upstream, result)


def _case_pullback(
    upstreams: Upstreams, results: Tensors, operands: Tensors, wanted: list[bool], **attrs: Any
) -> list[Any]:
    graphs, (index, *captures) = attrs["graphs"], operands
    seeded = [i for i in range(len(graphs[0].outputs)) if upstreams[i] is not None]
    sources = {graph: [*graph.inputs, *attrs["variables"]] for graph in graphs}
    places = sorted({p for g in graphs for p in reaching(g, seeded, sources[g]) if wanted[1 + p]})
    likes = [captures[p] if p < len(captures) else sources[graphs[0]][p].read() for p in places]
    saved = iter(results[len(graphs[0].outputs) :])

    def backward(graph: Graph, known: Tensors) -> Tensors:
        seeds = [(graph.outputs[i], upstreams[i]) for i in seeded]
        mine = [sources[graph][place] for place in places]
        return [*map(dense, pull_back(graph, captures, known, seeds, mine, _fitted), likes)]

    functions = [partial(backward, g, [next(saved) for _ in saved_values(g)]) for g in graphs]
    found = dict(zip(places, _traced_case("cond", index, functions) if places else ()))
    gradients: list[object] = [*map(found.get, range(len(wanted) - 1))]
    for graph in graphs:
        gradients = or_unused(gradients, graph, sources[graph])
    return [None, *gradients]


CASE = control_op("cond", _case_rule, Case, _case_pullback)


def _traced_case(op: str, index: Tensor, functions: Sequence[Callable[[], object]]) -> Any:
    """Trace every branch. Those of cond are (false, true), and the true one is traced first."""
    graphs = new_branches(op, index, len(functions))
    returned, templates = {}, []
    for position in reversed(range(len(graphs))) if op == "cond" else range(len(graphs)):
        with graphs[position].tracing():
            returned[position] = nest.map_structure(_as_of_now, functions[position]())
    columns = list(zip(*map(nest.flatten, returned.values())))
    for position, result in returned.items():
        with graphs[position].tracing():
            leaves = nest.flatten(result)
            leaves[: len(columns)] = map(_like_its_peers, leaves, columns)
            templates.append(finish(graphs[position], nest.pack_sequence_as(result, leaves)))
        hoist_reads(graphs[position])
    template = reduce(partial(_agreed, op), templates)
    outer = list({value: None for graph in graphs for value in graph.captures})
    for graph in graphs:
        graph.captures = {value: graph.own(value) for value in outer}
    cells = tuple({cell: None for graph in graphs for cell in graph.differentiable_cells()})
    results = CASE(index, *map(Tensor, outer), graphs=tuple(graphs), variables=cells)
    return restructure(template, results)


def _switch(op: str, index: Tensor, functions: Sequence[Callable[[], object]]) -> Any:
    if context.graph is None and not interop.is_tracer(index._value):
        return functions[branch_taken(index._scalar("choose a branch"), len(functions))]()
    return staged(op, lambda: _traced_case(op, index, functions))


def _as_of_now(leaf: object) -> object:
    """A handle that set_shape has changed goes back to its old value when the branch ends."""
    return Tensor(leaf._value) if isinstance(leaf, Tensor) else leaf


def _like_its_peers(leaf: object, peers: Sequence[object]) -> object:
    """IndexedSlices become dense beside a tensor, and get int64 indices beside other widths."""
    if not isinstance(leaf, IndexedSlices):
        return leaf
    if any(isinstance(peer, Tensor) for peer in peers):
        return as_tensor(leaf)
    slices = [peer for peer in peers if isinstance(peer, IndexedSlices)]
    if len({(x.indices.dtype, getattr(x.dense_shape, "dtype", None)) for x in slices}) == 1:
        return leaf
    sizes = None if leaf.dense_shape is None else cast(leaf.dense_shape, dtypes.int64)
    return IndexedSlices(leaf.values, cast(leaf.indices, dtypes.int64), sizes)


def _agreed(op: str, first: object, second: object) -> Any:
    """The structure that two branches return, which must be the same."""
    found = nest.mismatch(first, second, False, True)
    for a, b in zip(nest.flatten(first, True), nest.flatten(second, True)) if not found else ():
        if (a is None) != (b is None) or (a is not None and a.dtype is not b.dtype):
            found = " against ".join("None" if x is None else x.dtype.name for x in (a, b))
    if found:
        raise ArgumentError(
            f"{op}: the branches must return the same structure and dtypes, but give {found}. "
            "Return alike from each, with tf.cast where needed."
        )
    pairs = zip(nest.flatten(first), nest.flatten(second))
    return nest.fill(first, (a._merged(b) if hasattr(a, "_merged") else a for a, b in pairs), False)


def _callable(op: str, argument: str, function: object) -> Callable[[], Any]:
    if not callable(function):
        raise must_be(op, argument, function, "a function of no arguments. Write `lambda: ...`")
    return function


def cond(
    pred: Operand,
    true_fn: Callable[[], object] | None = None,
    false_fn: Callable[[], object] | None = None,
    name: str | None = None,
) -> Any:
    """Run one of two functions. Their results may differ in shape, even with jit_compile.

    >>> crop = tf.function(lambda x, c: tf.cond(c, lambda: x[:1], lambda: x))
    >>> crop(tf.ones([3]), tf.constant(True)).shape
    TensorShape([1])
    """
    functions = _callable("cond", "false_fn", false_fn), _callable("cond", "true_fn", true_fn)
    return _switch("cond", as_predicate(pred, "cond", "pred"), functions)


def switch_case(
    branch_index: Operand,
    branch_fns: Any,
    default: Callable[[], object] | None = None,
    name: str = "switch_case",
) -> Any:
    """Run the function at an index. One that is out of range runs `default`, or else the last.

    >>> int(tf.switch_case(tf.constant(1), [lambda: tf.constant(5), lambda: tf.constant(7)]))
    7
    """
    pairs = list(branch_fns.items() if isinstance(branch_fns, Mapping) else branch_fns)
    pairs = [pair if isinstance(pair, tuple) else (i, pair) for i, pair in enumerate(pairs)]
    if not pairs or sorted(key for key, _ in pairs) != list(range(len(pairs))):
        raise ArgumentError(
            f"switch_case: the keys of `branch_fns` are {[key for key, _ in pairs]}, but must "
            "count from 0 with no gap."
        )
    functions = [_callable("switch_case", "branch_fns", dict(pairs)[i]) for i in range(len(pairs))]
    functions += [] if default is None else [_callable("switch_case", "default", default)]
    index = as_tensor(branch_index, op="switch_case", argument="branch_index")
    if index.dtype not in (dtypes.int32, dtypes.int64):
        raise must_be("switch_case", "branch_index", index.dtype, "int32 or int64")
    return _switch("switch_case", ensure_shape(index, []), functions)


def case(
    pred_fn_pairs: Sequence[tuple[Operand, Callable[[], object]]],
    default: Callable[[], object] | None = None,
    exclusive: bool = False,
    strict: bool = False,
    name: str = "case",
) -> Any:
    """Run the function of the first true predicate, or else `default`.

    >>> x = tf.constant(3)
    >>> int(tf.case([(x < 0, lambda: -x), (x < 5, lambda: x * 2)], default=lambda: x))
    6
    """
    pairs = list(pred_fn_pairs.items() if isinstance(pred_fn_pairs, Mapping) else pred_fn_pairs)
    if not (pairs or default) or not all(isinstance(p, tuple) and len(p) == 2 for p in pairs):
        raise must_be("case", "pred_fn_pairs", pred_fn_pairs, "(predicate, function) tuples")
    functions = [_callable("case", "pred_fn_pairs", function) for _, function in pairs]
    tests = [*(as_predicate(test, "case", "pred_fn_pairs") for test, _ in pairs), as_tensor(True)]
    truths = cast(stack(tests), dtypes.int32)
    true = reduce_sum(truths) - 1
    if exclusive:
        Assert(true <= 1, ["case: several predicates are true, but `exclusive` is set."])
    if default is None:
        Assert(true >= 1, ["case: no predicate is true. Give a `default`."])
    else:
        functions.append(_callable("case", "default", default))
    result = switch_case(argmax(truths), functions)
    lone = isinstance(result, list | tuple) and len(result) == 1 and not hasattr(result, "_fields")
    return result[0] if lone and not strict and context.graph is not None else result
