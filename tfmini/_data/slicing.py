"""The stages that take tensors apart along their first axis."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from tfmini._core.errors import InvalidArgumentError, ShapeError
from tfmini._data import elements
from tfmini._data.elements import Row
from tfmini._data.stages import INFINITE, UNKNOWN, Run, Stage, flattened
from tfmini._ops.sparse.tensor import SparseTensorSpec


def sliced_spec(spec: Any, op: str) -> tuple[Any, int | None]:
    """The spec of a slice along the first axis, and the number of slices if that is static."""
    shapes = {path: leaf.shape for path, leaf, _ in elements.places(spec)}
    return elements.reshaped(spec, lambda shape: shape[1:]), _length(op, shapes)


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


def slicer(spec: Any, op: str) -> Callable[[Row], Stage]:
    """A function from a row of `spec` to its slices along the first axis."""
    places = [(p, isinstance(leaf, SparseTensorSpec), at) for p, leaf, at in elements.places(spec)]

    def slices(row: Row) -> Stage:
        shapes = {
            path: tuple(row[at][2].tolist()) if sparse else row[at][0].shape
            for path, sparse, at in places
        }
        count = _length(op, shapes) or 0
        if not any(sparse for _, sparse, _ in places):
            return Stage(count, lambda run: iter(range(count)), lambda i: [a[i, ...] for a in row])
        parts = [
            (_sparse_slices if sparse else _dense_slices)(*row[at]) for _, sparse, at in places
        ]
        return Stage(
            count, lambda run: ([a for part in parts for a in part(i)] for i in range(count))
        )

    return slices


def _dense_slices(array: Any) -> Callable[[int], Row]:
    return lambda i: [array[i, ...]]


def _sparse_slices(indices: Any, values: Any, dense_shape: Any) -> Callable[[int], Row]:
    order = np.argsort(indices[:, 0], kind="stable")
    owners, indices, values = indices[order, 0], indices[order, 1:], values[order]
    if len(owners) and not 0 <= owners[0] <= owners[-1] < dense_shape[0]:
        raise InvalidArgumentError(
            f"A SparseTensor of shape {dense_shape.tolist()} cannot be sliced: its first indices "
            f"run from {owners[0]} to {owners[-1]}."
        )

    def one(i: int) -> Row:
        part = slice(*owners.searchsorted([i, i + 1]))
        return [indices[part], values[part], dense_shape[1:]]

    return one


def unbatch(source: Stage, spec: Any, length: int | None) -> Stage:
    slices = slicer(spec, "unbatch")

    def items(run: Run) -> Iterator[Row]:
        return flattened(map(lambda row: slices(row).rows(run), source.rows(run)))  # noqa: C417

    if source.count < 0 or length is None:
        return Stage(INFINITE if source.count == INFINITE and length != 0 else UNKNOWN, items)
    return Stage(source.count * length, items)
