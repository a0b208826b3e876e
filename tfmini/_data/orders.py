"""The seeds of the stages that draw, and TensorFlow's numbers for each pass over one."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterator

import numpy as np

from tfmini._ops.random import philox
from tfmini._ops.random import state as random_state
from tfmini._ops.random.bits import RESERVED
from tfmini._ops.random.state import Seeds

births = itertools.count()
_NAME = "philox"  # the first word of a seed


def is_old(seed: str) -> bool:
    """Whether it came from a checkpoint of release 0.2 or earlier: see old_orders.py."""
    return not seed.startswith(_NAME)


def numbers_in(seed: str) -> list[int]:
    return [int(word) for word in seed.split()[1:]]


class Passes:
    """Numbers the passes over one stage or function. `seed` is text, which checkpoints hold."""

    def __init__(self, seed: str, old_seed: str, is_given: bool, restarts: bool = False) -> None:
        self._seeds, self.is_given, self.born = (seed, old_seed), is_given, next(births)
        self._restarts, self._seeding = restarts, random_state.last_seeding
        around = random_state.private_label()
        self.seed, self.upcoming = self._seeds[around is not None and is_old(around)], 0

    @classmethod
    def of_stage(cls, seed: int | None, implied: Seeds) -> Passes:
        """`implied` is what tf.random's rules gave when the program asked for the stage."""
        key = random_state.next_key() if seed is None else 0
        first, second = random_state.paired(*implied, seed) or divmod(key, 2**32)
        old = key if seed is None else (random_state.last_seeding.seed, seed)
        return cls(f"{_NAME} {first} {second}", str(old), seed is not None)

    @classmethod
    def of_function(cls, global_seed: int | None) -> Passes:
        seed = _NAME if global_seed is None else f"{_NAME} {global_seed}"
        return cls(random_state.private_label() or seed, "", is_given=True, restarts=True)

    def tell(self) -> tuple[str, int]:
        """The seed, and the number of the next pass."""
        if self._restarts and self._seeding is not random_state.last_seeding:
            self._seeding, self.upcoming = random_state.last_seeding, 0
        return self.seed, self.upcoming

    def seek(self, seed: str, number: int) -> None:
        self.seed, self.upcoming = seed, number

    def adopt(self, old: bool) -> None:
        """Give the kind of order that a checkpoint's writer gave."""
        if is_old(self.seed) != old:
            self.seed = self._seeds[old]


def key_of(first: int, second: int) -> np.ndarray:
    return np.array([0, second, first], np.int64)


@functools.lru_cache(64)
def _seeds_of_passes(seed: str, group: int) -> list[list[int]]:
    key = philox.unpacked(np, key_of(*numbers_in(seed)))
    found = philox.blocks(np, key, 2 * group + philox.numbered(np, 2))
    return np.stack(found, 1).reshape(4, 2).tolist()


def words(seed: str, number: int | None) -> Iterator[int]:
    """The seed's own stream, or that of one pass, which two of the seed's words seed."""
    pair = numbers_in(seed) if number is None else _seeds_of_passes(seed, number // 4)[number % 4]
    return philox.each_word(key_of(*pair))


def fractions(stream: Iterator[int]) -> Iterator[float]:
    """For each two words, the float64 that a stateless op draws first with them as its seed."""
    for count in itertools.chain([32], itertools.repeat(1024)):
        high, low, *_ = philox.first_blocks(*np.fromiter(stream, np.uint64, count).reshape(-1, 2).T)
        yield from (((high & 2**20 - 1) << 32 | low) * 2.0**-52).tolist()


def uniforms(first: int, second: int) -> Iterator[float]:
    """What one `tf.random.uniform([])` with these seeds gives, call after call."""
    key = philox.unpacked(np, key_of(first, second))
    offsets = philox.numbered(np, 256, RESERVED)
    for start in itertools.count(0, 256 * RESERVED):
        yield from ((philox.blocks(np, key, start + offsets)[0] & 2**23 - 1) * 2.0**-23).tolist()
