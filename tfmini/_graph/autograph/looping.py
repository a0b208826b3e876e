"""The operators for `while` and `for`."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence, Sized
from typing import Any, NamedTuple

from tfmini._core import dtypes, nest
from tfmini._core.context import context
from tfmini._core.convert import as_tensor
from tfmini._core.errors import OperatorNotAllowedInGraphError, brief, must_be
from tfmini._core.shapes import TensorShape
from tfmini._core.tensor import Tensor, converts_to_tensor
from tfmini._core.values import Value
from tfmini._graph.autograph.branching import Later, and_, branch, if_else, is_traced, not_
from tfmini._graph.autograph.jumps import RESULT
from tfmini._graph.autograph.variables import (
    UNBOUND,
    Place,
    places,
    put,
    restored,
    stand_in,
    variable,
)
from tfmini._graph.control.loops import as_carried, traced_loop
from tfmini._graph.control.subgraphs import as_predicate
from tfmini._graph.graph import Graph, KnownFrom
from tfmini._ops.array.cast import cast
from tfmini._ops.array.create import RANGE, STEPS
from tfmini._ops.array.dynamic_slices import ROW
from tfmini._ops.array.reshape import reshape
from tfmini._ops.array.shapes import shape
from tfmini._ops.debugging.assertions import Assert
from tfmini._ops.math.elementwise import minimum


class LoopOptions(NamedTuple):
    """The arguments of set_loop_options."""

    parallel_iterations: Any = None
    swap_memory: Any = None
    maximum_iterations: Any = None
    shape_invariants: Any = None


class Rows(Iterator[Any]):
    """`enumerate` or `zip` of tensors: one loop for a `for` statement, an iterator for Python."""

    def __init__(self, count: Later, at: Callable[[Tensor], Any], python: Later) -> None:
        self.count, self.at, self._python = count, at, python
        self.started: Iterator[Any] | None = None

    def __next__(self) -> Any:
        self.started = self.started or self._python()
        return next(self.started)


def rows_of(iterable: object) -> Rows | None:
    """How many steps a traced iterable takes and what each is given, or None for Python's."""
    if isinstance(iterable, Rows):
        return None if iterable.started else iterable
    if not is_traced(iterable):
        return None
    x = as_tensor(iterable)
    if x.shape.rank == 0:
        raise TypeError("A scalar tensor cannot be iterated over. For a count, write tf.range(n).")
    node = getattr(x._value, "node", None)
    if node is None or node.op is not RANGE:
        return Rows(lambda: shape(x, dtypes.int64)[0], lambda at: ROW(x, at, axis=0), x.__iter__)
    start, delta = map(Tensor, node.operands)

    def count() -> Tensor:
        if (found := node.indices.get("count")) is None:
            return as_tensor(node.attrs["count"][0], dtypes.int64)
        varies = found.graph.conditional and found.static == KnownFrom.RUNNING
        if varies and x.dtype.is_integer and found.node and found.node.op is STEPS:
            return _steps(*(cast(Tensor(bound), dtypes.int64) for bound in found.node.operands))
        return reshape(as_tensor(Tensor(found), dtypes.int64), [])

    return Rows(count, lambda step: start + cast(step, x.dtype) * delta, x.__iter__)


def _steps(start: Tensor, limit: Tensor, delta: Tensor) -> Tensor:
    """A range's length. The host counts for tf.range, and would have to drive an outer loop."""
    leads = ((delta > 0) & (start <= limit)) | ((delta < 0) & (start >= limit))
    Assert(leads, ["range: steps of `delta`", delta, "never lead from", start, "to", limit])
    return -((start - limit) // delta)


def _invariants(options: LoopOptions, values: list[Any]) -> list[Any]:
    pairs = list(options.shape_invariants or ())
    if not all(isinstance(pair, tuple | list) and len(pair) == 2 for pair in pairs):
        raise must_be("set_loop_options", "shape_invariants", pairs, "(variable, shape) pairs")

    def of(value: object) -> Any:
        for given, invariant in pairs:
            if given is value:
                return invariant
        return nest.rebuild(value, [*map(of, items)]) if (items := nest.children(value)) else None

    return [of(value) for value in values]


def _is_unset(value: object) -> bool:
    return value is None or value is UNBOUND


def _first_values(
    step: Callable[[Tensor], None], kept: list[Place], rest: list[Place], grows: bool
) -> dict[int, tuple[Any, Any]]:
    """Zeros and their invariants for variables that get their first value in the loop."""
    outside: list[Value] = []
    graph = Graph("a loop's body", context.graph, conditional=True)

    def varying(leaf: object) -> Any:
        if _is_unset(leaf):
            return leaf
        outside.append(value := as_tensor(leaf, op="while_loop", argument="a loop variable")._value)
        return Tensor(graph.argument(value.dtype, value.shape, "carry", varies=True))

    with restored(kept + rest) as before:
        put(kept, nest.map_structure(varying, before[: len(kept)], expand_composites=True))
        with graph.tracing():
            step(Tensor(graph.argument(dtypes.int64, (), "step", varies=True)))
            found = {
                position: as_carried(after, "a loop variable")
                for position, (place, old) in enumerate(zip(kept, before))
                if _is_unset(old) and not _is_unset(after := place.get())
            }

    def invariant(leaf: object) -> Any:
        if not isinstance(leaf, Tensor):
            return None
        rank = leaf.shape.rank
        return TensorShape([None] * rank) if grows and rank else leaf.shape

    outside += graph.captures
    return {
        position: (stand_in(value, outside), nest.map_structure(invariant, value))
        for position, value in found.items()
    }


def _trace(
    test: Later | None,
    step: Callable[[Tensor], None],
    kept: list[Place],
    rest: list[Place],
    limit: Any,
    options: LoopOptions,
    relaxes: bool = False,
) -> None:
    """Trace a loop whose state is in `kept`."""
    values = [place.get() for place in kept]
    invariants, late = _invariants(options, values), []
    if any(map(_is_unset, values)):
        firsts = _first_values(step, kept, rest, bool(options.shape_invariants))
        for position, (values[position], invariants[position]) in firsts.items():
            late += [kept[position].label] * (kept[position].name != RESULT)
    ran = _holder("ran", False)
    state = [(p, v, i) for p, v, i in zip(kept, values, invariants) if v is not UNBOUND]
    state += [(ran, False, None)] * bool(late)
    kept, values, invariants = ([row[column] for row in state] for column in range(3))

    def enter(current: Sequence[object]) -> None:
        put(kept, current)
        put(rest, [UNBOUND] * len(rest))

    def body(number: Tensor, *current: object) -> list[Any]:
        enter(current)
        step(number)
        ran.set(True)
        return [place.get() for place in kept]

    def goes_on(*current: object) -> Any:
        enter(current)
        return test()  # type: ignore[misc]

    names = [place.label.strip("`") for place in kept]
    with restored(kept):
        results = traced_loop(test and goes_on, body, values, limit, invariants, names, relaxes)
    enter(results)
    if late:
        text = f"The loop took no step, so {', '.join(late)} has no value."
        Assert(ran.get(), [f"{text} Assign it before the loop."])


def _holder(name: str, value: object) -> Place:
    return Place(name, [value], 0, True)


def while_(test: Later, body: Later, where: Sequence[Any], options: Later = LoopOptions) -> None:
    stop = where[0].stop and variable(body, where[0].stop, where[0].stop)
    goes_on = (lambda: and_(not_(stop.get()), test)) if stop else test
    graph, taken = context.graph, 0
    while True:  # as Python, until the test is a tensor
        mark = graph and len(graph.nodes)
        going = goes_on()
        if is_traced(going):
            break
        if not going:
            return
        body()
        taken += 1
    kept, rest = places(where, body, is_loop=True)
    chosen = options()
    limit = None if chosen.maximum_iterations is None else chosen.maximum_iterations - taken
    if not any(node.has_effect for node in graph.nodes[mark:]):
        _trace(goes_on, lambda _: body(), kept, rest, limit, chosen)
        return
    # The test has had its effect once already, so its answer is carried into the loop.
    answer = _holder("the condition", as_predicate(going, "while", "the condition"))

    def step(_: Tensor) -> None:
        body()
        answer.set(as_predicate(goes_on(), "while", "the condition"))

    _trace(answer.get, step, [*kept, answer], rest, limit, chosen)


def for_(
    iterable: Any, body: Callable[[Any], None], where: Sequence[Any], options: Later = LoopOptions
) -> None:
    stop = where[0].stop and variable(body, where[0].stop, where[0].stop)
    rows = rows_of(iterable)
    if rows is None and (context.graph is None or not hasattr(iterable, "__tf_for__")):
        for item in iterable:
            if stop and is_traced(stop.get()):
                rest_of_loop = (lambda: None, functools.partial(body, item))
                branch(stop.get(), rest_of_loop, *places(where, body, is_loop=True))
            else:
                body(item)
            if stop and stop.get() is True:
                break
            if stop and is_traced(stop.get()) and not isinstance(iterable, Sized):
                raise OperatorNotAllowedInGraphError(
                    f"for: a tensor decides when to leave a loop over {brief(iterable)}, which may "
                    "never end while tracing. Loop over a list or tf.range, or use tf.while_loop."
                )
        return
    kept, rest = places(where, body, is_loop=True)
    chosen = options()
    most, goes_on = chosen.maximum_iterations, (lambda: not_(stop.get())) if stop else None
    if rows is not None:
        limit = rows.count() if most is None else minimum(rows.count(), cast(most, dtypes.int64))
        _trace(goes_on, lambda step: body(rows.at(step)), kept, rest, limit, chosen)
        return

    advance = iterable.__tf_for__()

    def fetch(wanted: object, unused: object) -> Any:
        """An element that the loop would not use is left in the iterator."""
        return if_else(wanted, advance, lambda: (False, unused))

    if most is not None and (converts_to_tensor(most) or most <= 0):
        with Graph("a loop's first step", context.graph).tracing():
            element = advance()[1]
        first = fetch(as_tensor(most) > 0, stand_in(element, []))
    else:
        first = advance()
    ahead = _holder("the next element", first)

    def step(number: Tensor) -> None:
        element = ahead.get()[1]
        body(element)
        within = True if most is None else number + 1 < cast(most, dtypes.int64)
        ahead.set(fetch(and_(within, goes_on) if goes_on else within, element))

    # As in TensorFlow, shapes may change in a loop over a dataset, but not over its iterator.
    relaxes = not isinstance(iterable, Iterator)
    _trace(lambda: ahead.get()[0], step, [*kept, ahead], rest, None, chosen, relaxes)
