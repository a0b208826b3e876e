"""The orders of release 0.2 and earlier, for stages whose seed one of its checkpoints restored.

Stored files depend on every number here, so none may change.
"""

from __future__ import annotations

import bisect
import itertools
import random
from collections.abc import Iterator
from typing import TypeVar

import numpy as np

from tfmini._data.elements import Arrays

T = TypeVar("T")


def _generator(seed: str, number: int | None) -> random.Random:
    return random.Random(f"{seed} {number or 0}")


def words(seed: str, number: int | None) -> Iterator[int]:
    return map(_generator(seed, number).getrandbits, itertools.repeat(32))


def shuffled(seed: str, number: int | None, given: Iterator[T], size: int) -> Iterator[T]:
    draw, buffer = _generator(seed, number).random, list[T]()

    def step() -> T | None:
        while len(buffer) != size and (item := next(given, None)) is not None:
            buffer.append(item)
        if not buffer:
            return None
        chosen = int(draw() * len(buffer))
        buffer[chosen], buffer[-1] = buffer[-1], buffer[chosen]
        return buffer.pop()

    return iter(step, None)


def sampled(
    seed: str, number: int | None, weights: Iterator[Arrays], alive: set[int]
) -> Iterator[int]:
    draw = _generator(seed, number).random
    for (shares,) in weights:
        while any(left := [share * (at in alive) for at, share in enumerate(shares.tolist())]):
            ends = [*itertools.accumulate(left)]
            yield (choice := bisect.bisect_right(ends, draw() * ends[-1]))
            if choice in alive:  # or else it had ended, and these weights serve again
                break
        else:
            return


def resampled(
    seed: str, number: int | None, labelled: Iterator[Arrays], shares: Arrays
) -> Iterator[Arrays]:
    draw, (target, *initial) = _generator(seed, number).random, (a.astype(float) for a in shares)
    seen = initial[0] if initial else np.full(len(target), 10.0)

    def is_kept(row: Arrays) -> bool:
        seen[row[0]] += not initial
        lack = target / np.where(seen > 0, seen, np.inf)
        return draw() * lack.max() < lack[row[0]]

    return filter(is_kept, labelled)
