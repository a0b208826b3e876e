"""The operators for `if`, conditional expressions, `and`, `or`, `not` and chained comparisons."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from tfmini._core import nest
from tfmini._core.composite import Composite
from tfmini._core.context import context
from tfmini._core.convert import as_tensor
from tfmini._core.errors import ArgumentError, brief
from tfmini._core.tensor import Tensor, converts_to_tensor
from tfmini._graph.autograph.jumps import RESULT, RETURNED
from tfmini._graph.autograph.variables import UNBOUND, Place, places, put, restored, stand_in
from tfmini._graph.concrete import call, finish, restructure
from tfmini._graph.control.branches import cond
from tfmini._graph.control.subgraphs import as_predicate, new_branches
from tfmini._graph.graph import Graph
from tfmini._ops.array.cast import cast
from tfmini._ops.math.logic import logical_not

Later = Callable[[], Any]


def is_traced(value: object) -> bool:
    return context.graph is not None and converts_to_tensor(value)


def _merge(test: Tensor, graphs: Sequence[Graph], triples: list[tuple[Any, ...]]) -> list[Any]:
    """For each label, one value from those that the two branches gave. UNBOUND is never read."""
    leaves = [[*_leaves(label, a, b, graphs)] for label, a, b in triples]
    pairs = [pair for each in leaves for pair in each if len(pair) == 2]

    def again(side: int) -> Later:
        with graphs[side].tracing():
            template = finish(graphs[side], [pair[side] for pair in pairs])
        return lambda: restructure(template, call(graphs[side], [], False))

    chosen, merged = iter(cond(test, again(0), again(1))), []
    for (_, a, b), each in zip(triples, leaves):
        found = (next(chosen) if len(pair) == 2 else pair[0] for pair in each)
        merged.append(a if a is b else nest.fill(b if a is UNBOUND else a, found, False))
    return merged


def _leaves(label: str, first: object, second: object, graphs: Sequence[Graph]) -> Iterator[Any]:
    """For each leaf, a pair of tensors, or else that alone if it stays what it is."""
    if first is UNBOUND or second is UNBOUND:
        given, other = graphs[::-1] if first is UNBOUND else graphs
        for leaf in nest.flatten(second if first is UNBOUND else first):
            with given.tracing():
                both = [as_tensor(leaf) if converts_to_tensor(leaf) else leaf]
            with other.tracing():
                if isinstance(both[0], Tensor | Composite):
                    both.append(stand_in(both[0], list(given.captures)))
            yield both[::-1] if first is UNBOUND else both
    elif first is not second:
        if found := nest.mismatch(first, second, False, False):
            raise _differs(label, found)
        for a, b in zip(nest.flatten(first), nest.flatten(second)):
            stays = a is b or (type(a) is type(b) and type(a) in (int, float, str) and a == b)
            yield [a] if stays else _as_tensors(a, b, label, graphs)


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
    graphs, sides, returned = _graphs(test), [], []
    for graph, body in zip(graphs, bodies):
        with restored(kept + rest):
            with graph.tracing():
                body()
            sides.append([place.get() for place in kept])
            returned.append(any(p.name == RETURNED and p.get() is True for p in kept + rest))
    for place, *pair in zip(kept, *sides):
        for side, name in enumerate(("if", "else")):
            unread = place.name == RESULT or (returned[side] and place.is_local)
            if pair[side] is UNBOUND and pair[1 - side] is not UNBOUND and not unread:
                raise ArgumentError(
                    f"if: the condition is a tensor, so {place.label} must also be given a value "
                    f"in the `{name}` branch. Assign it there, or before the `if`."
                )
    put(kept, _merge(test, graphs, [*zip([place.label for place in kept], *sides)]))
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
    return _merge(test, graphs, [("the expression's value", *pair)])[0]


def _short_circuit(goes_on_if: bool, first: object, *rest: Later) -> Any:
    while rest and not is_traced(first):
        if bool(first) is not goes_on_if:
            return first
        first, rest = rest[0](), rest[1:]
    sides = [lambda: first, lambda: _short_circuit(goes_on_if, rest[0](), *rest[1:])]
    return if_else(first, sides[goes_on_if], sides[not goes_on_if]) if rest else first


and_, or_ = functools.partial(_short_circuit, True), functools.partial(_short_circuit, False)


def not_(value: Any) -> Tensor | bool:
    return logical_not(cast(value, "bool")) if is_traced(value) else not value


def chain(left: object, compare: Callable[[Any, Any], Any], later: Later, *rest: Any) -> Any:
    """`a < b < c`, which computes each operand once at most."""
    right = later()
    found = compare(left, right)
    return and_(found, functools.partial(chain, right, *rest)) if rest else found
