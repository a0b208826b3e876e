"""The stages that regroup elements: by a key or a length, into slices, or into other batches."""

from __future__ import annotations

import bisect
import collections
import functools
import itertools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from tfmini._core.errors import ArgumentError, InvalidArgumentError, ShapeError
from tfmini._core.indices import static_index
from tfmini._core.spec import TensorSpec
from tfmini._data import elements
from tfmini._data.batching import Padding, stacker
from tfmini._data.elements import Arrays, Structure
from tfmini._data.stages import (
    INFINITE,
    UNKNOWN,
    IteratorContext,
    Stage,
    at_least,
    flattened,
    listed,
)
from tfmini._data.traced import CapturedFunction


def _groups(
    rows: Iterator[Arrays], key_of: Callable[..., int], size_of: Callable[[int], int], drop: bool
) -> Iterator[tuple[int, list[Arrays]]]:
    """The rows that share a key: each group as it fills, and at the end the rest, by key."""
    given, held, rest = enumerate(rows), dict[int, list[Arrays]](), list[int]()

    def step() -> tuple[int, list[Arrays]] | None:
        for numbered in given:
            size = size_of(key := key_of(numbered))
            held.setdefault(key, []).append(numbered[1])
            if len(held[key]) == size:
                return key, held.pop(key)
        if not (rest or drop):
            rest.extend(sorted(held, reverse=True))
        return (key := rest.pop(), held.pop(key)) if rest else None

    return iter(step, None)


def windows(source: Stage, key_of: CapturedFunction, size_of: CapturedFunction) -> Stage:
    def window(key: int, rows: list[Arrays]) -> Arrays:
        return [np.array(key, np.int64), np.array(listed(rows), object)]

    def items(run: IteratorContext) -> Iterator[Arrays]:
        key_in, size_for = key_of.for_pass(run), size_of.for_pass(run)

        @functools.cache
        def size(key: int) -> int:
            found = _one(size_for((key, [np.array(key, np.int64)])), "window_size_func")
            at_least(1, found, "group_by_window", "window_size")
            return found

        rows = source.rows(run.fork(0))
        groups = _groups(rows, lambda x: _one(key_in(x), "key_func"), size, False)
        return itertools.starmap(window, groups)

    return Stage(UNKNOWN, items)


def _one(row: Arrays, argument: str) -> int:
    if row[0].ndim:
        raise InvalidArgumentError(
            f"group_by_window: `{argument}` must return a scalar, but gave shape {row[0].shape}."
        )
    return row[0].item()


class Buckets:
    """The checked arguments of bucket_by_sequence_length. `length` is the spec of a length."""

    op = "bucket_by_sequence_length"

    def __init__(self, boundaries: Any, sizes: Any, length: Any, to_boundary: bool) -> None:
        self.boundaries = boundaries = list(static_index(boundaries, self.op, "bucket_boundaries"))
        self.sizes = sizes = list(static_index(sizes, self.op, "bucket_batch_sizes"))
        if len(sizes) != len(boundaries) + 1 or boundaries != sorted(boundaries) or min(sizes) < 1:
            raise ArgumentError(
                f"{self.op}: `bucket_boundaries` is {boundaries} and `bucket_batch_sizes` is "
                f"{sizes}. The boundaries must rise, and there must be one more size than "
                "boundaries, each above 0."
            )
        is_integer = isinstance(length, TensorSpec) and length.dtype.is_integer
        if not is_integer or length.shape.num_elements() not in (1, None):
            raise ArgumentError(
                f"{self.op}: `element_length_func` must return an integer, not {length}."
            )
        self.open_sizes = [n - 1 for n in boundaries] if to_boundary else [-1] * len(sizes)

    def of(self, length: np.ndarray) -> int:
        """The number of the bucket for an element of this length."""
        if length.size != 1:
            raise ShapeError(
                f"{self.op}: `element_length_func` must return an integer, but gave shape "
                f"{length.shape}. Return tf.shape(x)[0], or tf.size(x)."
            )
        bucket = bisect.bisect_right(self.boundaries, length.item())
        if bucket == len(self.open_sizes):
            raise InvalidArgumentError(
                f"{self.op}: an element has length {length.item()}, but with "
                f"`pad_to_bucket_boundary` all must be below the last of {self.boundaries}."
            )
        return bucket


def bucketed(
    source: Stage,
    length_of: CapturedFunction,
    drop: bool,
    arrays: Arrays,
    buckets: Buckets,
    padding: Padding | None,
    spec: Structure,
) -> Stage:
    joins = [padding.joiner(arrays, n) if padding else stacker(spec) for n in buckets.open_sizes]

    def items(run: IteratorContext) -> Iterator[Arrays]:
        call, rows = length_of.for_pass(run), source.rows(run.fork(0))
        groups = _groups(rows, lambda x: buckets.of(*call(x)), buckets.sizes.__getitem__, drop)
        return itertools.starmap(lambda bucket, group: joins[bucket](group), groups)

    return Stage(UNKNOWN, items)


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


def rebatched(source: Stage, sizes: tuple[int, ...], drop: bool, spec: Structure) -> Stage:
    """Batches whose sizes go round `sizes`."""
    slices = slicer(spec, "rebatch")
    join = stacker(sliced_spec(spec, "rebatch")[0])
    by_parts = elements.is_stacked_by_parts(spec)

    def items(run: IteratorContext) -> Iterator[Arrays]:
        given, turns = source.rows(run), itertools.cycle(sizes)
        held: collections.deque[tuple[Arrays, Stage, range]] = collections.deque()

        def step() -> Arrays | None:
            wanted, taken = next(turns), []
            while wanted:
                if not held:
                    if (row := next(given, None)) is None:
                        break
                    stage = slices(row)
                    held.append((row, stage, range(stage.count)))
                whole, stage, left = held.popleft()
                if left[wanted:]:
                    held.append((whole, stage, left[wanted:]))
                if left:
                    taken.append((whole, stage, left[:wanted]))
                wanted -= len(left[:wanted])
            if not taken or (wanted and drop):
                return None
            pieces = [[a[at.start : at.stop] for a in whole] for whole, _, at in taken * by_parts]
            if len({tuple(a.shape[1:] for a in piece) for piece in pieces}) == 1:
                return [*map(np.concatenate, zip(*pieces))]
            return join([stage.lookup(i) for _, stage, at in taken if stage.lookup for i in at])

        return iter(step, None)

    return Stage(INFINITE if source.count == INFINITE else UNKNOWN, items)
