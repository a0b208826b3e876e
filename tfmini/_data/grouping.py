"""The stages that regroup elements: by a key or a length, or into batches of another size."""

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
from tfmini._data import elements, slicing
from tfmini._data.batching import Padding, stacker
from tfmini._data.elements import Arrays, Structure
from tfmini._data.stages import INFINITE, UNKNOWN, IteratorContext, Stage, at_least, listed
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
    """Rows of a key and a dataset."""

    def items(run: IteratorContext) -> Iterator[Arrays]:
        key_in, size_for = key_of.for_pass(run), size_of.for_pass(run)

        @functools.cache
        def size(key: int) -> int:
            found = _one(size_for((key, [np.array(key, np.int64)])), "window_size_func")
            at_least(1, found, "group_by_window", "window_size")
            return found

        rows = source.rows(run.fork(0))
        groups = _groups(rows, lambda x: _one(key_in(x), "key_func"), size, False)
        return itertools.starmap(
            lambda k, g: [np.array(k, np.int64), np.array(listed(g), object)], groups
        )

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


def rebatched(source: Stage, sizes: tuple[int, ...], drop: bool, spec: Structure) -> Stage:
    """Batches whose sizes go round `sizes`."""
    slices = slicing.slicer(spec, "rebatch")
    join = stacker(slicing.sliced_spec(spec, "rebatch")[0])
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
