"""The stages that choose among elements, or among datasets."""

from __future__ import annotations

import bisect
import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tfmini._core.errors import FailedPreconditionError, InvalidArgumentError
from tfmini._data import old_orders, orders
from tfmini._data.elements import Arrays, Item
from tfmini._data.orders import Passes, is_old
from tfmini._data.stages import INFINITE, MOST, UNKNOWN, IteratorContext, Stage, at_least, flattened
from tfmini._data.traced import CapturedFunction
from tfmini._ops.random.state import Seeds, paired

# Gives the numbers of the datasets to read. It sees which of them have not ended.
Chooser = Callable[[IteratorContext, set[int]], Iterator[int]]


def _mixed(guide: Stage, choose: Chooser, stop_on_empty: bool, *sources: Stage) -> Stage:
    def items(run: IteratorContext) -> Iterator[Arrays]:
        choices = choose(run, alive := set(range(len(sources))))
        inputs = [source.rows(run.branch(branch)) for branch, source in enumerate(sources, 1)]

        def step() -> Arrays | None:
            while alive:
                choice = next(choices)
                if (row := next(inputs[choice], None)) is not None or stop_on_empty:
                    return row
                alive.discard(choice)
                run.check()
            return None

        return iter(step, None)

    is_endless = all(each.count == INFINITE for each in (guide, *sources))
    return Stage(INFINITE if is_endless else UNKNOWN, items)


def chosen(choices: Stage, stop_on_empty: bool, *sources: Stage) -> Stage:
    def checked(row: Arrays) -> int:
        if not 0 <= (choice := int(row[0])) < len(sources):
            raise InvalidArgumentError(
                f"choose_from_datasets: `choice_dataset` gave {choice}, but there are only the "
                f"datasets 0 to {len(sources) - 1}."
            )
        return choice

    def chooser(run: IteratorContext, alive: set[int]) -> Iterator[int]:
        return map(checked, choices.rows(run.fork(0)))

    return _mixed(choices, chooser, stop_on_empty, *sources)


def sampled(
    weights: Stage,
    are_fixed: bool,
    seed: int | None,
    implied: Seeds,
    stop_on_empty: bool,
    again: bool,
    *sources: Stage,
) -> Stage:
    """`weights` has a vector for each draw. One that falls on an ended dataset is lost."""
    passes = Passes.of_stage(seed, implied)

    def chooser(run: IteratorContext, alive: set[int]) -> Iterator[int]:
        start, given = run.order(passes, again), weights.rows(run.fork(0))
        if is_old(start[0]):
            return old_orders.sampled(*start, given, alive)
        draws, ends = orders.fractions(orders.words(*start)), list[float]()

        def choose() -> int:
            if not (are_fixed and ends):
                ends[:] = _ends(shares := _checked(next(given)[0], len(sources)))
                alive.difference_update(np.flatnonzero(shares == 0).tolist() if are_fixed else ())
            # However light the last dataset is, the draws would come to it.
            is_last = are_fixed and len(alive) == 1
            return min(alive) if is_last else bisect.bisect(ends, next(draws) * ends[-1])

        return iter(choose, None)

    return replace(_mixed(weights, chooser, stop_on_empty, *sources), passes=passes)


def _checked(weights: np.ndarray, count: int) -> np.ndarray:
    shares = weights.tolist()
    if weights.shape != (count,) or not 0 < sum(shares) < math.inf or min(shares) < 0:
        raise InvalidArgumentError(
            f"sample_from_datasets: `weights` is {shares}, but must have a finite number for each "
            f"of the {count} datasets: none below 0, and some above."
        )
    return weights


def _ends(shares: np.ndarray) -> list[float]:
    """Running sums, rounded as by TensorFlow, which goes through logarithms."""
    with np.errstate(divide="ignore"):
        logs = np.log(shares).astype(float)
    return np.exp(logs - logs.max()).cumsum().tolist()


def random_numbers(seed: int | None, implied: Seeds, again: bool) -> Stage:
    passes = Passes.of_stage(seed, implied)

    def items(run: IteratorContext) -> Iterator[int]:
        start = run.order(passes, again)
        return (old_orders if is_old(start[0]) else orders).words(*start)

    return Stage(INFINITE, items, lambda numbers: [np.array(numbers, np.int64)], passes=passes)


class Mixture(NamedTuple):
    untested: float  # the share of elements that pass as they come
    chances: np.ndarray  # for the rest, each class's to be kept


def mixture(target: np.ndarray, initial: np.ndarray) -> Mixture:
    with np.errstate(all="ignore"):
        lack = target.astype("f") / (initial.astype("f") + np.finfo("f").tiny)
        return Mixture(float(lack.min()), (lack - lack.min()) / (lack.max() - lack.min()))


def _estimated(target: np.ndarray, labelled: Iterator[Arrays]) -> Iterator[Mixture]:
    """For each element, the mixture for the classes seen up to the end of its group of 32."""
    seen = np.full(len(target), 10)  # so that none starts at 0

    def group() -> Iterator[Mixture] | None:
        labels = [row[0] for row in itertools.islice(labelled, 32)]
        seen[:] += np.bincount(np.array(labels, int), minlength=len(seen))
        return itertools.repeat(mixture(target, seen / seen.sum()), 32) if labels else None

    return flattened(iter(group, None))


def resampled(
    source: Stage, class_of: CapturedFunction, shares: Arrays, seed: int | None, implied: Seeds
) -> Stage:
    """Mixes two passes as TensorFlow does: one whole, and one without its surplus of each class."""
    target, *initial = shares
    for name, each in zip(("target_dist", "initial_dist"), shares):
        if each.shape != (target.size,) or not each.sum() > 0 or each.min() < 0:
            raise InvalidArgumentError(
                f"rejection_resample: `{name}` is {each.tolist()}, but must have a share for "
                "each class: none below 0, and some above."
            )
    passes, seeds = Passes.of_stage(seed, implied), paired(implied[0], 0, seed)
    known = mixture(target, *initial) if initial else None

    def labelled(run: IteratorContext, branch: int) -> Iterator[Arrays]:
        call = class_of.for_pass(run)

        def with_label(numbered: tuple[int, Arrays]) -> Arrays:
            (label,) = call(numbered)
            if label.ndim or not 0 <= label < len(target):
                raise InvalidArgumentError(
                    f"rejection_resample: `class_func` gave {label.tolist()}, but must give "
                    f"one class from 0 to {len(target) - 1}."
                )
            return [label, *numbered[1]]

        return map(with_label, enumerate(source.rows(run.branch(branch))))

    def mixtures(run: IteratorContext, branch: int) -> Iterator[Mixture]:
        return itertools.repeat(known) if known else _estimated(target, labelled(run, branch))

    def items(run: IteratorContext) -> Iterator[Arrays]:
        name, number = run.begin(passes)
        if is_old(name):
            return old_orders.resampled(name, number, labelled(run, 0), shares)
        if known and known.untested >= 1:
            return labelled(run, 0)
        tests = orders.uniforms(*(seeds or (run.key % MOST, number)))
        if seeds and run.streams is not None:
            tests = run.streams.setdefault(passes, tests)

        def tested() -> Iterator[Arrays]:
            each = mixtures(run, 2)
            mixtures(run, 3)  # TensorFlow's pass for a warning, which costs a shuffle an order
            rows = labelled(run, 4)
            return filter(lambda row: next(tests) < next(each).chances[row[0]], rows)

        if known and known.untested == 0:
            return tested()
        mixed, inputs = mixtures(run, 0), (labelled(run, 1), tested())
        draws = orders.fractions(orders.words(name, None))
        return iter(lambda: next(inputs[next(draws) >= next(mixed).untested]), None)

    return Stage(UNKNOWN, items, passes=passes)


def unique(source: Stage) -> Stage:
    def items(run: IteratorContext) -> Iterator[Arrays]:
        seen: set[tuple[object, ...]] = set()

        def is_new(row: Arrays) -> bool:
            key, before = (row[0].shape, *row[0].ravel().tolist()), len(seen)
            seen.add(key)
            return len(seen) > before

        return filter(is_new, source.rows(run))

    return Stage(UNKNOWN, items)


def of_cardinality(source: Stage, count: int) -> Stage:
    at_least(INFINITE, count, "assert_cardinality", "expected_cardinality")

    def items(run: IteratorContext) -> Iterator[Item]:
        given, taken = source.items(run), 0

        def step() -> Item | None:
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
