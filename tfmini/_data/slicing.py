"""The stages that take tensors apart along their first axis."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from typing import Any

from tfmini._core.errors import ShapeError
from tfmini._data import elements
from tfmini._data.elements import Arrays, Structure
from tfmini._data.stages import INFINITE, UNKNOWN, IteratorContext, Stage, flattened


def sliced_spec(spec: Structure, op: str) -> tuple[Structure, int | None]:
    """The spec of a slice along the first axis, and the number of slices if that is static."""
    elements.rebatched(spec, op, lambda leaf: leaf)  # which refuses what has no shape
    length = _length(op, {path: leaf.shape for path, leaf, _ in elements.places(spec)})
    return elements.rebatched(spec, op, lambda leaf: leaf._unbatch()), length


def _length(op: str, shapes: dict[str, Any]) -> int | None:
    lengths = {}
    for path, shape in shapes.items():
        if shape == ():
            raise ShapeError(
                f"{op}: {path} is a scalar, which has no first axis to slice. A tuple holds "
                "components and a list holds values: check which was meant."
            )
        if shape[0] is not None:
            lengths[shape[0]] = path
    if len(lengths) > 1:
        found = " and ".join(f"{length} for {path}" for length, path in lengths.items())
        raise ShapeError(f"{op}: all components must have one length, but it is {found}.")
    return next(iter(lengths), None)


def slicer(spec: Structure, op: str) -> Callable[[Arrays], Stage]:
    """A function from a row of `spec` to its slices along the first axis."""
    places, by_parts = elements.places(spec), elements.is_stacked_by_parts(spec)

    def slices(row: Arrays) -> Stage:
        lengths = {path: leaf._length(row[at]) for path, leaf, at in places}
        count = _length(op, {path: () if n is None else (n,) for path, n in lengths.items()}) or 0
        stage = functools.partial(Stage, count, lambda run: iter(range(count)))
        if by_parts:
            return stage(lambda i: [a[i, ...] for a in row])
        parts = [leaf._unstack(row[at]) for _, leaf, at in places]
        return stage(lambda i: [a for part in parts for a in part(i)])

    return slices


def unbatch(source: Stage, spec: Structure, length: int | None) -> Stage:
    slices = slicer(spec, "unbatch")

    def items(run: IteratorContext) -> Iterator[Arrays]:
        return flattened(map(lambda row: slices(row).rows(run), source.rows(run)))  # noqa: C417

    if source.count < 0 or length is None:
        return Stage(INFINITE if source.count == INFINITE and length != 0 else UNKNOWN, items)
    return Stage(source.count * length, items)
