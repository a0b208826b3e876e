"""The stages that regroup elements: by a key, or into batches of another size."""

from __future__ import annotations

import collections
import itertools
from collections.abc import Iterator

import numpy as np

from tfmini._core.errors import InvalidArgumentError
from tfmini._data import batching, elements, slicing
from tfmini._data.elements import Arrays, Structure
from tfmini._data.stages import INFINITE, UNKNOWN, IteratorContext, Stage, at_least, listed
from tfmini._data.traced import CapturedFunction


def windows(source: Stage, key_of: CapturedFunction, size_of: CapturedFunction) -> Stage:
    """Rows of a key and a dataset: each as it fills, and at the end the rest, by key."""

    def items(run: IteratorContext) -> Iterator[Arrays]:
        key_in, size_for = key_of.for_pass(run), size_of.for_pass(run)
        given = enumerate(source.rows(run.fork(0)))
        held: dict[int, list[Arrays]] = {}
        sizes: dict[int, int] = {}
        rest: list[int] = []

        def window(key: int) -> Arrays:
            return [np.array(key, np.int64), np.array(listed(held.pop(key)), object)]

        def step() -> Arrays | None:
            for numbered in given:
                key = _one(key_in(numbered), "key_func")
                if key not in sizes:
                    size = _one(size_for((key, [np.array(key, np.int64)])), "window_size_func")
                    at_least(1, size, "group_by_window", "window_size")
                    sizes[key] = size
                held.setdefault(key, []).append(numbered[1])
                if len(held[key]) == sizes[key]:
                    return window(key)
            if not rest:
                rest.extend(sorted(held, reverse=True))
            return window(rest.pop()) if rest else None

        return iter(step, None)

    return Stage(UNKNOWN, items)


def _one(row: Arrays, argument: str) -> int:
    if row[0].ndim:
        raise InvalidArgumentError(
            f"group_by_window: `{argument}` must return a scalar, but gave shape {row[0].shape}."
        )
    return row[0].item()


def rebatched(source: Stage, sizes: tuple[int, ...], drop: bool, spec: Structure) -> Stage:
    """Batches whose sizes go round `sizes`."""
    slices = slicing.slicer(spec, "rebatch")
    join = batching.stacker(slicing.sliced_spec(spec, "rebatch")[0])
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
