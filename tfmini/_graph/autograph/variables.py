"""The Python variables, attributes and items that a branch or a loop body assigns."""

from __future__ import annotations

import contextlib
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from tfmini._core import dtypes, nest
from tfmini._core.composite import Composite
from tfmini._core.convert import wrap_object
from tfmini._core.sizes import is_known
from tfmini._core.tensor import Tensor
from tfmini._core.values import Value
from tfmini._graph.autograph.jumps import RESULT
from tfmini._ops.array.create import zeros
from tfmini._ops.array.shapes import shape

UNBOUND: Any = type("Unbound", (), {"__repr__": lambda _: "no value"})()
ATTRIBUTE, ITEM, CONTENTS = range(3)  # what an assignment such as `a.b = c` may change
_MISSING = (AttributeError, LookupError, NameError, TypeError, ValueError)


class Site(NamedTuple):
    """What the source says of one `if`, `while` or `for`."""

    liveness: Callable[[], dict[int, list[set[str]]]]  # of its function, found when first asked for
    number: int
    names: dict[str, str]  # of the variables that it assigns, as written and as mangled
    outer: set[str]  # the function's globals and nonlocals, which anyone may read
    paths: list[tuple[str, int, set[str]]]  # text, kind, and the assigned names it uses
    stop: str  # the flag of a loop's `break`


class Place(NamedTuple):
    """Where one value is kept: in an attribute, which a closure's cell has too, or an item."""

    name: str
    holder: Any
    key: Any
    is_item: bool
    is_local: bool = False

    def get(self) -> Any:
        try:
            return self.holder[self.key] if self.is_item else getattr(self.holder, self.key)
        except _MISSING:
            return UNBOUND

    def set(self, value: object) -> None:
        if value is self.get():
            return
        if value is UNBOUND:
            with contextlib.suppress(*_MISSING):
                (operator.delitem if self.is_item else delattr)(self.holder, self.key)
        elif self.is_item:
            self.holder[self.key] = value
        else:
            setattr(self.holder, self.key, value)

    @property
    def label(self) -> str:
        return "the returned value" if self.name == RESULT else f"`{self.name}`"


def variable(body: Any, name: str, spelt: str, is_local: bool = True) -> Place:
    """A variable that the closure `body` assigns."""
    free = body.__code__.co_freevars
    if spelt in free:
        return Place(name, body.__closure__[free.index(spelt)], "cell_contents", False, is_local)
    return Place(name, body.__globals__, spelt, True)


def _contents(name: str, holder: object, depth: int = 0) -> Iterator[Place]:
    """The tensors and numbers in nested lists and dicts."""
    nest.check_depth(depth)
    if isinstance(holder, list | dict):
        for key, item in holder.items() if isinstance(holder, dict) else enumerate(holder):
            text = f"{name}[{key!r}]"
            if isinstance(item, list | dict):
                yield from _contents(text, item, depth + 1)
            elif isinstance(item, Tensor | Composite | int | float | tuple | None):
                yield Place(text, holder, key, True)


def places(
    where: Sequence[Any], body: Callable[..., Any], is_loop: bool
) -> tuple[list[Place], list[Place]]:
    """What a statement assigns: first what is read later, then the rest."""
    site, *finders = where
    before, after = site.liveness()[site.number]
    live = after | site.outer | (before if is_loop else set())
    found = [variable(body, n, spelt, n not in site.outer) for n, spelt in site.names.items()]
    kept = [place for place in found if place.name in live]
    inner: dict[Any, Place] = {}
    for (text, kind, assigned), find in zip(site.paths, finders):
        if assigned <= before:  # otherwise it is part of an object that the statement makes
            with contextlib.suppress(*_MISSING):
                holder, key = find()
                if kind == CONTENTS:
                    inner |= {(id(p.holder), p.key): p for p in _contents(text, holder)}
                elif not isinstance(key, Tensor):
                    inner[id(holder), key] = Place(text, holder, key, kind == ITEM)
    kept += inner.values()
    return kept, [place for place in found if place.name not in live]


def put(where: Iterable[Place], values: Iterable[object]) -> None:
    for place, value in zip(where, values):
        place.set(value)


@contextlib.contextmanager
def restored(where: list[Place]) -> Iterator[list[Any]]:
    """What some places hold, which they hold again after the block."""
    before = [place.get() for place in where]
    try:
        yield before
    finally:
        put(where, before)


def stand_in(like: object, outside: Sequence[Value]) -> Any:
    """Zeros for tensors that one path never computes, and that are never read on it.

    An unknown size is taken from a value of `outside` that has it, so that the paths agree in
    shape and compile as one program.
    """

    def size(wanted: Any) -> Any:
        if is_known(wanted):
            return wanted
        for value in outside:
            if value.shape and wanted in value.shape:
                return shape(Tensor(value))[value.shape.index(wanted)]
        return 0

    def blank(leaf: object) -> Any:
        if not isinstance(leaf, Tensor):
            return leaf
        if leaf.dtype is dtypes.variant:
            return wrap_object(None)
        return zeros([size(n) for n in leaf._value.shape or ()], leaf.dtype)

    return nest.map_structure(blank, like, expand_composites=True)
