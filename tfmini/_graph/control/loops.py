"""while_loop, and the tracing of any loop."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from tfmini._core import dtypes, interop, nest, rules
from tfmini._core.composite import Composite
from tfmini._core.context import context
from tfmini._core.convert import as_operand, as_tensor
from tfmini._core.errors import ArgumentError, ShapeError, brief, must_be
from tfmini._core.shapes import TensorShape
from tfmini._core.sizes import Shape
from tfmini._core.spec import TypeSpec
from tfmini._core.state import READ
from tfmini._core.tensor import Operand, Tensor
from tfmini._graph.arguments import type_of
from tfmini._graph.concrete import call, narrowed, restructure, staged
from tfmini._graph.control.branches import cond
from tfmini._graph.control.loop_op import add_loop, new_body
from tfmini._graph.control.subgraphs import as_predicate
from tfmini._graph.graph import Graph, Symbolic
from tfmini._graph.replay import replay
from tfmini._ops.array.cast import cast
from tfmini._ops.array.shapes import IDENTITY, ensure_shape, stop_gradient
from tfmini._ops.math.arithmetic import ADD
from tfmini._ops.math.elementwise import minimum
from tfmini._ops.math.logic import GREATER, GREATER_EQUAL, LESS, LESS_EQUAL

_ENDLESS = 2**63 - 1


class _Carry(NamedTuple):
    name: str
    first: Tensor
    shape: Shape  # what holds at every step
    declared: bool


def as_carried(structure: Any, name: str) -> Any:
    def convert(leaf: Any) -> Any:
        return leaf if leaf is None else as_tensor(leaf, op="while_loop", argument=name)

    return nest.map_structure(convert, nest.without_variables(structure), expand_composites=True)


def _carries(item: Any, invariant: Any, name: str) -> list[_Carry]:
    if item is None:
        return []
    if isinstance(item, Tensor):
        if invariant is None:
            return [_Carry(name, item, item._value.shape, False)]
        is_spec = isinstance(invariant, TypeSpec)
        shape = TensorShape(invariant.shape if is_spec else invariant)
        if not item.shape.is_compatible_with(shape):
            raise ShapeError(
                f"while_loop: {name} has shape {item.shape}, which does not fit its entry {shape} "
                "in `shape_invariants`."
            )
        return [_Carry(name, narrowed(item, shape), shape._symbolic(), True)]
    children = nest.children(item, True) or ()
    if (own := type_of(item)) and not isinstance(invariant, TypeSpec):  # None, or a shape for it
        kind: Callable[..., TypeSpec] = type(own)
        invariant = own if invariant is None else kind(invariant, *own._serialize()[1:])
    if hasattr(item, "_loop_invariants"):
        parts = item._loop_invariants()
    elif isinstance(invariant, TypeSpec):
        parts = nest.children(invariant._template(), True)
    else:
        parts = [None] * len(children) if invariant is None else nest.children(invariant)
    if parts is None or len(parts) != len(children):
        raise ArgumentError(
            f"while_loop: `shape_invariants` has {brief(invariant)} for {name}, but must be nested "
            "as the loop variables are."
        )
    return [carry for pair in zip(children, parts) for carry in _carries(*pair, name)]


def _next_values(state: list[Any], returned: Any, carries: list[_Carry]) -> list[Tensor]:
    if found := nest.mismatch(state, list(returned), False, True):
        raise ArgumentError(
            f"while_loop: the body must return the loop variables as it got them, but has {found}."
        )
    tensors, remaining = [], iter(carries)
    for old, new in zip(nest.flatten(state, True), nest.flatten(list(returned), True)):
        if old is None and new is None:
            continue
        if old is None or new is None:
            raise ArgumentError(
                "while_loop: a loop variable is None before a step and a tensor after, or the "
                "reverse. Start it as a tensor of its final dtype and shape."
            )
        name = next(remaining).name
        tensor = as_operand(new, old.dtype, "while_loop", name)
        if tensor.dtype is not old.dtype:
            raise ArgumentError(
                f"while_loop: {name} enters the loop as {old.dtype.name}, but is "
                f"{tensor.dtype.name} after one step. Start it in that dtype, or use tf.cast."
            )
        tensors.append(tensor)
    return tensors


def _widened(carry: _Carry, new: Tensor, relaxes: bool) -> _Carry:
    """The carry with a shape that also covers `new`, if the loop or sharper knowledge allows."""
    if new.shape.is_subtype_of(TensorShape._of(carry.shape)):
        return carry
    if (relaxes or getattr(carry.first._value, "refined", False)) and not carry.declared:
        return carry._replace(shape=rules.join(carry.shape, new._value.shape))
    wider = TensorShape._of(rules.join(carry.shape, new._value.shape))
    raise ShapeError(
        f"while_loop: {carry.name} enters the loop with shape {TensorShape._of(carry.shape)}, but "
        f"has {new.shape} after one step. To let it change, give {wider!r} for it in "
        "`shape_invariants`, of tf.while_loop or of tf.autograph.experimental.set_loop_options."
    )


def _source(value: Symbolic) -> Symbolic:
    while value.node is not None and value.node.op is IDENTITY:
        value = value.node.operands[0]
    return value


def _counter(test: Graph, body: Graph) -> tuple[int, Symbolic, bool] | None:
    """For a test `i < n` where i goes up by 1 and n stays: i's position, n, and if it is `<=`."""
    node = _source(test.outputs[0]).node
    if node is None or node.op not in (LESS, LESS_EQUAL, GREATER, GREATER_EQUAL):
        return None
    low, high = map(_source, node.operands[:: 1 if node.op in (LESS, LESS_EQUAL) else -1])
    if low not in test.arguments or low.shape != () or low.dtype.name not in ("int32", "int64"):
        return None
    position, befores = test.arguments.index(low), body.arguments[1:]
    step = _source(body.outputs[position]).node
    if step is None or step.op is not ADD or step.saved_results is not None or high.shape != ():
        return None
    terms = [_source(operand) for operand in step.operands]
    adds_one = any(term.constant and term.constant.numpy() == 1 for term in terms)
    if befores[position] not in terms or not adds_one:
        return None
    triples = zip(test.arguments, befores, body.outputs)
    changing = {argument for argument, old, new in triples if old is not _source(new)}
    for each in test.nodes:
        if each.has_effect or each.op is READ or each.graphs:
            return None
        if not changing.isdisjoint([*each.operands, *each.indices.values()]):
            changing.update(each.results)
    return None if high in changing else (position, high, node.op in (LESS_EQUAL, GREATER_EQUAL))


def traced_loop(
    test: Callable[..., Operand] | None,
    body: Callable[..., Sequence[Any]],
    state: Sequence[Any],
    limit: Operand | None = None,
    invariants: Sequence[Any] | None = None,
    names: Sequence[str] | None = None,
    relaxes: bool = False,
) -> list[Any]:
    """Trace `state = body(step, *state)`, for up to `limit` steps and while `test(*state)` holds.

    With `relaxes`, a variable may change shape unannounced, and the body is traced again for it.
    """
    names = [f"`{name}`" for name in names or [f"loop_vars[{i}]" for i in range(len(state))]]
    state = [as_carried(item, name.strip("`")) for item, name in zip(state, names)]
    triples = zip(state, invariants or itertools.repeat(None), names)
    carries = [carry for triple in triples for carry in _carries(*triple)]
    first = [carry.first for carry in carries]
    while True:
        graph, (step, *current) = new_body(first, [carry.shape for carry in carries])
        with graph.tracing():
            returned = list(body(step, *restructure(state, current)))
            new = _next_values(state, returned, carries)
            graph.outputs = [graph.own(tensor._value) for tensor in new]
        before, carries = carries, [_widened(*pair, relaxes) for pair in zip(carries, new)]
        if all(a is b for a, b in zip(before, carries)):
            break
    pairs = zip(nest.flatten(state), nest.flatten(returned))
    entering = (a._entering(b) if hasattr(a, "_entering") else a for a, b in pairs)
    state = nest.fill(state, entering, False)
    leaves = [leaf for leaf in nest.flatten(state, True) if leaf is not None]
    first = [leaf if carry.shape is None else carry.first for carry, leaf in zip(carries, leaves)]

    most = _as_limit(_ENDLESS if limit is None else limit)
    if test is None:
        return restructure(state, add_loop(graph, most, first, False))
    check = Graph("a loop's test", context.graph)
    with check.tracing():
        given = check.arguments_like(graph.arguments[1:], "carry", varies=True)
        passes = as_predicate(test(*restructure(state, given)), "while_loop", "cond")
        check.outputs = [check.own(passes._value)]
    outside = replay(check, [*first, *map(Tensor, check.captures)])
    if counter := _counter(check, graph):
        position, bound, inclusive = counter
        steps = cast(outside[bound], dtypes.int64) - cast(first[position], dtypes.int64)
        steps += int(inclusive)
        steps = steps if limit is None else minimum(steps, most)
        return restructure(state, add_loop(graph, steps, first, False))
    # The test runs once before the loop, and again at the end of each step.
    with graph.tracing():
        graph.outputs.insert(0, graph.own(call(check, new, False)[0]._value))
        graph.argument(dtypes.bool, (), "going", varies=True)
        graph.arguments.insert(1, graph.arguments.pop())
    return restructure(state, add_loop(graph, most, [outside[check.outputs[0]], *first], True)[1:])


def repeated(count: Any, body: Callable[..., list[Any]], state: list[Any], *names: str) -> Any:
    """`state = body(step, *state)`, `count` times: eagerly in Python, and else as one loop."""
    if context.graph is not None:
        return traced_loop(None, body, state, limit=count, names=names)
    for step in range(int(count)):
        state = body(step, *state)
    return state


def backward_if(back_prop: bool, results: Any) -> Any:
    """A loop's results, which without `back_prop` have no gradient."""
    if not back_prop:
        leaves = nest.flatten(results, True)
        return nest.fill(results, (x if x is None else stop_gradient(x) for x in leaves))
    return results


def fold(
    dataset: Any, step: Callable[[Any, Any], Any], state: Any, goes_on: Any = lambda _: True
) -> Any:
    """Trace `state = step(state, element)` over a dataset, while `goes_on(state)` holds."""
    advance = dataset.__tf_for__()

    def body(_: Tensor, state: Any, __: Tensor, element: Any) -> list[Any]:
        state = step(state, element)
        return [state, *cond(goes_on(state), advance, lambda: (False, element))]

    names = ["the state", "whether there is an element", "the next element"]
    first = [state, *advance()]
    return traced_loop(lambda _, more, __: more, body, first, names=names, relaxes=True)[0]


def _as_limit(limit: Operand) -> Tensor:
    tensor = as_tensor(limit, op="while_loop", argument="maximum_iterations")
    if not tensor.dtype.is_integer or not tensor.shape.is_compatible_with([]):
        raise must_be("while_loop", "maximum_iterations", limit, "one integer")
    return cast(tensor if tensor.shape.rank == 0 else ensure_shape(tensor, []), dtypes.int64)


def while_loop(
    cond: Callable[..., Operand],
    body: Callable[..., Any],
    loop_vars: Any,
    shape_invariants: Any = None,
    parallel_iterations: int = 10,
    back_prop: bool = True,
    swap_memory: bool = False,
    maximum_iterations: Operand | None = None,
    name: str | None = None,
) -> Any:
    """Repeat `body` while `cond` holds. Traced with fixed shapes it is one XLA loop.

    Steps run in order, so `parallel_iterations` and `swap_memory` change nothing.

    >>> i, x = tf.while_loop(lambda i, x: i < 3, lambda i, x: (i + 1, x * 2), (0, tf.ones([])))
    >>> float(x)
    8.0
    """
    if not callable(cond) or not callable(body):
        raise ArgumentError(
            "while_loop: `cond` and `body` must be functions of the loop variables."
        )
    if not isinstance(loop_vars, list | tuple) or not loop_vars:
        raise must_be("while_loop", "loop_vars", loop_vars, "a list or tuple")

    def advance(_: Any, *state: Any) -> Sequence[Any]:
        return nest.listed(body(*state))

    def trace(state: Any, limit: Operand | None) -> list[Any]:
        invariants = shape_invariants
        if invariants is not None and len(nest.children(invariants) or ()) != len(loop_vars):
            wanted = f"an entry for each of the {len(loop_vars)} loop variables"
            raise must_be("while_loop", "shape_invariants", invariants, wanted)
        return traced_loop(cond, advance, state, limit=limit, invariants=invariants)

    if context.graph is not None:
        state = trace(loop_vars, maximum_iterations)
    else:
        state = list(loop_vars)
        most = _as_limit(_ENDLESS if maximum_iterations is None else maximum_iterations)
        limit_is_traced = interop.is_tracer(most._value)
        for step in range(1 if limit_is_traced else int(most)):
            going = as_predicate(cond(*state), "while_loop", "cond")
            if limit_is_traced or interop.is_tracer(going._value):
                left = None if maximum_iterations is None else most - step
                state = staged("while_loop", functools.partial(trace, state, left))
                break
            if not going:
                break
            state, old = list(advance(None, *state)), state
            nest.assert_same_structure(old, state, check_types=False)
        state = nest.map_structure(
            lambda x: x if x is None or isinstance(x, Composite) else as_tensor(x), state
        )
    return nest.rebuild(loop_vars, backward_if(back_prop, state))
