"""The stages that choose among elements, or among datasets."""

from __future__ import annotations

import bisect
import itertools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from tfmini._core.errors import FailedPreconditionError, InvalidArgumentError
from tfmini._data.elements import Row
from tfmini._data.stages import INFINITE, UNKNOWN, Passes, Run, Stage, at_least
from tfmini._data.traced import Function


def _apart(sources: tuple[Stage, ...], run: Run) -> list[Iterator[Row]]:
    return [source.rows(run.fork(branch)) for branch, source in enumerate(sources, 1)]


def chosen(choices: Stage, stop_on_empty: bool, *sources: Stage) -> Stage:
    def items(run: Run) -> Iterator[Row]:
        given, inputs, ended = choices.rows(run.fork(0)), _apart(sources, run), set()

        def step() -> Row | None:
            for (choice,) in given:
                if not 0 <= choice < len(inputs):
                    raise InvalidArgumentError(
                        f"choose_from_datasets: `choice_dataset` gave {choice}, but there are "
                        f"only the datasets 0 to {len(inputs) - 1}."
                    )
                if (row := next(inputs[choice], None)) is not None:
                    return row
                ended.add(int(choice))
                if stop_on_empty or len(ended) == len(inputs):
                    break
                run.check()
            return None

        return iter(step, None)

    return Stage(_mixed_count(choices, *sources), items)


def _mixed_count(choices: Stage, *sources: Stage) -> int:
    return INFINITE if all(each.count == INFINITE for each in (choices, *sources)) else UNKNOWN


def sampled(
    weights: Stage, seed: int | None, stop_on_empty: bool, again: bool, *sources: Stage
) -> Stage:
    """`weights` has a vector for each draw. A dataset that has ended is drawn no more."""
    passes = Passes.seeded(seed)

    def items(run: Run) -> Iterator[Row]:
        draw = passes.draws(run, again).random
        given, inputs = weights.rows(run.fork(0)), _apart(sources, run)
        alive = [1.0] * len(inputs)

        def step() -> Row | None:
            shares = _shares(next(given)[0], len(inputs))
            while (ends := [*itertools.accumulate(map(float.__mul__, shares, alive))])[-1]:
                choice = bisect.bisect_right(ends, draw() * ends[-1])
                if (row := next(inputs[choice], None)) is not None or stop_on_empty:
                    return row
                alive[choice] = 0.0
            return None

        return iter(step, None)

    return Stage(_mixed_count(weights, *sources), items, passes=passes)


def _shares(weights: np.ndarray, count: int) -> list[float]:
    shares = weights.tolist()
    if weights.shape != (count,) or not 0 < sum(shares) < math.inf or min(shares) < 0:
        raise InvalidArgumentError(
            f"sample_from_datasets: `weights` is {shares}, but must have a finite number for each "
            f"of the {count} datasets: none below 0, and some above."
        )
    return shares


def random_numbers(seed: int | None, again: bool) -> Stage:
    passes = Passes.seeded(seed)

    def items(run: Run) -> Iterator[int]:
        return map(passes.draws(run, again).getrandbits, itertools.repeat(32))

    return Stage(INFINITE, items, lambda numbers: [np.array(numbers, np.int64)], passes=passes)


def resampled(source: Stage, class_of: Function, arrays: Row, seed: int | None) -> Stage:
    """Keeps each element with the chance that brings its class to its share of the target."""
    target, *initial = (array.astype(float) for array in arrays)
    for name, shares in zip(("target_dist", "initial_dist"), (target, *initial)):
        if shares.shape != (target.size,) or not shares.sum() > 0 or shares.min() < 0:
            raise InvalidArgumentError(
                f"rejection_resample: `{name}` is {shares.tolist()}, but must have a share for "
                "each class: none below 0, and some above."
            )
    passes = Passes.seeded(seed)

    def items(run: Run) -> Iterator[Row]:
        draw = passes.draws(run, True).random
        call, given = class_of.for_pass(run), enumerate(source.rows(run.fork(0)))
        seen = initial[0] if initial else np.full(len(target), 10.0)  # so that none starts at 0

        def step() -> Row | None:
            for numbered in given:
                (label,) = call(numbered)
                if label.ndim or not 0 <= label < len(target):
                    raise InvalidArgumentError(
                        f"rejection_resample: `class_func` gave {label.tolist()}, but must give "
                        f"one class from 0 to {len(target) - 1}."
                    )
                seen[label] += not initial
                lack = target / np.where(seen > 0, seen, np.inf)
                if draw() * lack.max() < lack[label]:
                    return [label, *numbered[1]]
            return None

        return iter(step, None)

    return Stage(UNKNOWN, items, passes=passes)


def unique(source: Stage) -> Stage:
    def items(run: Run) -> Iterator[Row]:
        seen: set[Any] = set()

        def is_new(row: Row) -> bool:
            key, before = (row[0].shape, *row[0].ravel().tolist()), len(seen)
            seen.add(key)
            return len(seen) > before

        return filter(is_new, source.rows(run))

    return Stage(UNKNOWN, items)


def of_cardinality(source: Stage, count: int) -> Stage:
    at_least(INFINITE, count, "assert_cardinality", "expected_cardinality")

    def items(run: Run) -> Iterator[Any]:
        given, taken = source.items(run), 0

        def step() -> Any:
            nonlocal taken
            item = next(given, None)
            if (item is None) != (taken == count):
                raise FailedPreconditionError(
                    f"assert_cardinality: the dataset was to have {count} elements, but has "
                    f"{taken if item is None else 'more'}."
                )
            taken += 1
            return item

        return iter(step, None)

    return Stage(count, items, source.lookup)
