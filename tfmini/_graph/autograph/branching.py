"""The operators for `if`, conditional expressions, `and`, `or`, `not` and chained comparisons."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from tfmini._core import nest
from tfmini._core.composite import Composite
from tfmini._core.context import context
from tfmini._core.convert import as_tensor
from tfmini._core.errors import ArgumentError, brief
from tfmini._core.tensor import Tensor, converts_to_tensor
from tfmini._graph.autograph.jumps import RESULT, RETURNED
from tfmini._graph.autograph.variables import UNBOUND, Place, places, put, stand_in
from tfmini._graph.concrete import call, finish, restructure
from tfmini._graph.control.branches import cond
from tfmini._graph.control.subgraphs import as_predicate, new_branches
from tfmini._graph.graph import Graph
from tfmini._ops.array.cast import cast
from tfmini._ops.math.logic import logical_not

Later = Callable[[], Any]


def is_traced(value: object) -> bool:
    return context.graph is not None and converts_to_tensor(value)


def _merge(
    test: Any, graphs: Sequence[Graph], pairs: list[list[Any]], labels: list[str]
) -> list[Any]:
    """One value from each pair, which the two branches gave. UNBOUND in a pair is never read."""
    outputs: tuple[list[Any], list[Any]] = ([], [])
    merged, holes = [], []
    for pair, label in zip(pairs, labels):
        given = [side for side in (0, 1) if pair[side] is not UNBOUND] or [0]
        if len(given) == 2 and (found := nest.mismatch(*pair, False, False)):  # type: ignore[call-arg]
            raise _differs(label, found)
        leaves = []
        for a, b in zip(nest.flatten(pair[given[0]]), nest.flatten(pair[given[-1]])):
            if len(given) == 1 and (converts_to_tensor(a) or isinstance(a, Composite)):
                with graphs[given[0]].tracing():
                    a = as_tensor(a) if converts_to_tensor(a) else a
                with graphs[1 - given[0]].tracing():
                    both = [a, stand_in(a, list(graphs[given[0]].captures))]
                both = both[::-1] if given[0] else both
            elif a is b or (type(a) is type(b) and type(a) in (int, float, str) and a == b):
                leaves.append(a)  # it stays what it is, even if that is no tensor
                continue
            else:
                both = _as_tensors(a, b, label, graphs)
            holes.append((leaves, len(leaves)))
            leaves.append(None)
            for output, leaf in zip(outputs, both):
                output.append(leaf)
        merged.append((pair[given[0]], leaves))

    def again(graph: Graph, output: list[Any]) -> Later:
        with graph.tracing():
            template = finish(graph, output)
        return lambda: restructure(template, call(graph, [], False))

    true_fn, false_fn = map(again, graphs, outputs)
    for (leaves, position), result in zip(holes, cond(test, true_fn, false_fn)):
        leaves[position] = result
    return [
        structure
        if all(a is b for a, b in zip(nest.flatten(structure), leaves)) and pair[0] is pair[1]
        else nest.fill(structure, iter(leaves), False)
        for (structure, leaves), pair in zip(merged, pairs)
    ]


def _differs(label: str, found: str) -> ArgumentError:
    return ArgumentError(
        f"if: the condition is a tensor, so {label} must have the same structure and dtype after "
        f"either branch, but is {found}. Make them alike, with tf.cast where needed."
    )


def _as_tensors(a: object, b: object, label: str, graphs: Sequence[Graph]) -> list[Any]:
    if isinstance(a, Composite) and isinstance(b, Composite):
        return [a, b]
    hint = next((x.dtype for x in (a, b) if converts_to_tensor(x)), None)
    both = []
    for leaf, graph in zip((a, b), graphs):
        try:
            with graph.tracing():
                both.append(as_tensor(leaf, hint=hint))
        except ArgumentError:
            if any(getattr(x, "_is_operation", False) for x in (a, b)):
                return [None, None]
            raise _differs(label, f"{brief(a)} against {brief(b)}") from None
    if both[0].dtype is not both[1].dtype:
        raise _differs(label, f"{both[0].dtype.name} against {both[1].dtype.name}")
    return both


def _graphs(test: Tensor) -> list[Graph]:
    """The true branch, and the false one."""
    return new_branches("`if`", test, 2)[::-1]


def branch(test: Any, bodies: Sequence[Later], kept: list[Place], rest: list[Place]) -> None:
    """Trace both bodies, and leave in `kept` what the one that runs will assign."""
    test = as_predicate(test, "if", "the condition")
    graphs, sides = _graphs(test), []
    everything = kept + rest
    before = [place.get() for place in everything]
    returned = []
    for graph, body in zip(graphs, bodies):
        try:
            with graph.tracing():
                body()
            sides.append([place.get() for place in kept])
            returned.append(any(p.name == RETURNED and p.get() is True for p in everything))
        finally:
            put(everything, before)
    for place, *pair in zip(kept, *sides):
        for side, name in enumerate(("if", "else")):
            unread = place.name == RESULT or (returned[side] and place.is_local)
            if pair[side] is UNBOUND and pair[1 - side] is not UNBOUND and not unread:
                raise ArgumentError(
                    f"if: the condition is a tensor, so {place.label} must also be given a value "
                    f"in the `{name}` branch. Assign it there, or before the `if`."
                )
    pairs = [list(pair) for pair in zip(*sides)]
    put(kept, _merge(test, graphs, pairs, [place.label for place in kept]))
    put(rest, [UNBOUND] * len(rest))


def if_(test: object, body: Later, orelse: Later, where: Sequence[object]) -> None:
    if is_traced(test):
        branch(test, (body, orelse), *places(where, body, is_loop=False))
    elif test:
        body()
    else:
        orelse()


def if_else(test: Any, body: Later, orelse: Later) -> Any:
    if not is_traced(test):
        return body() if test else orelse()
    test = as_predicate(test, "if", "the condition")
    graphs, pair = _graphs(test), []
    for graph, side in zip(graphs, (body, orelse)):
        with graph.tracing():
            pair.append(side())
    return _merge(test, graphs, [pair], ["the expression's value"])[0]


def and_(first: object, *rest: Later) -> Any:
    for position, operand in enumerate(rest):
        if is_traced(first):
            more = rest[position + 1 :]
            return if_else(first, lambda: and_(operand(), *more), lambda: first)  # noqa: B023
        if not first:
            break
        first = operand()
    return first


def or_(first: object, *rest: Later) -> Any:
    for position, operand in enumerate(rest):
        if is_traced(first):
            more = rest[position + 1 :]
            return if_else(first, lambda: first, lambda: or_(operand(), *more))  # noqa: B023
        if first:
            break
        first = operand()
    return first


def not_(value: Any) -> Tensor | bool:
    return logical_not(cast(value, "bool")) if is_traced(value) else not value


def chain(left: object, compare: Callable[[Any, Any], Any], later: Later, *rest: Any) -> Any:
    """`a < b < c`, which computes each operand once at most."""
    right = later()
    found = compare(left, right)
    return and_(found, functools.partial(chain, right, *rest)) if rest else found
