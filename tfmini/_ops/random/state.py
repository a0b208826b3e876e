"""The streams behind tf.random's stateful functions, and TensorFlow's rules for seeding them.

A stream starts from two seeds: the global one, and the op's. In a graph each draw has a stream, and
those without a `seed` are numbered. Eagerly, there is one for each op, dtype and `seed`, and a draw
without a `seed` gets a fresh stream, whose seed Python's `random` picks from the global one.
"""

from __future__ import annotations

import itertools
import random
import secrets
import threading
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from typing import Any, TypeAlias

import numpy as np

from tfmini._core import interop
from tfmini._core.context import context
from tfmini._core.dtypes import DType, int64
from tfmini._core.indices import static_int
from tfmini._core.state import LOCK, Cell
from tfmini._core.tensor import Tensor
from tfmini._core.values import Concrete
from tfmini._engine.settings import settings
from tfmini._ops.random.bits import ADVANCE, FOLD, RESERVED

Sample: TypeAlias = Callable[[Tensor], Tensor]  # draws with a key
_SEEDS = 2**31 - 1  # TensorFlow takes seeds modulo this
_DEFAULT_SEED = 87654321  # TensorFlow's global seed, for a draw that has only its own
_PIPELINES, _MASK, _GAMMA = 3, 2**64 - 1, 0x9E3779B97F4A7C15


def _digest(*words: int) -> int:
    """64 bits from several integers, by SplitMix64's hash. Saved iterators rely on these."""
    key = _GAMMA
    for word in words:
        z = (key + word) & _MASK
        z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9 & _MASK
        z = (z ^ z >> 27) * 0x94D049BB133111EB & _MASK
        key = ((z ^ z >> 31) + _GAMMA) & _MASK
    return key


def _packed(*words: int) -> Concrete:
    return Concrete.of(np.array(words, np.uint64).view(np.int64), int64)


class _Seeding:
    """One call of set_seed. A stream that last saw another one starts over."""

    def __init__(self, seed: int | None) -> None:
        self.seed, self.eager = seed, dict[Hashable, _Stream]()
        self._op_seeds = random.Random(seed)
        self.move_on()

    def move_on(self) -> None:
        """Pick the key of the next eager draw that has no seed."""
        op_seed = None if self.seed is None else self._op_seeds.randint(0, _SEEDS) % _SEEDS
        self.upcoming = self.key(op_seed, False)

    def key(self, op_seed: int | None, is_given: bool) -> Concrete:
        if op_seed is None or (self.seed is None and not is_given):
            return _packed(0, secrets.randbits(64), secrets.randbits(64))
        seed = _DEFAULT_SEED if self.seed is None else self.seed % _SEEDS
        return _packed(0, op_seed if seed or op_seed else _SEEDS, seed)


class _Thread(threading.local):
    private: tuple[int, int, dict[_Stream, Concrete]] | None = None  # see private_streams


class _Stream(Cell):
    """Holds a key. `is_given` tells whether its op seed is the user's.

    Graphs hold their cells for good, so it is `value` that follows set_seed and private_streams.
    """

    __slots__ = ("op_seed", "is_given", "shared", "seeding")

    def __init__(self, op_seed: int, is_given: bool = False, words: int = 3) -> None:
        super().__init__(_packed(*[0] * words), (words,), "the random state")
        self.op_seed, self.is_given = op_seed, is_given
        self.seeding: _Seeding | None = None

    def _start(self) -> Concrete:
        return last_seeding.key(self.op_seed, self.is_given)

    def _private_start(self, key: int, position: int, number: int) -> Concrete:
        origin = self._start().numpy().tolist() if self.is_given else (key, number)
        return _packed(0, _digest(*origin), position & _MASK)

    @property
    def value(self) -> Concrete:
        if _thread.private is not None:
            key, position, values = _thread.private
            if self not in values:
                values[self] = self._private_start(key, position, len(values))
            return values[self]
        if self.seeding is not last_seeding:
            self.shared, self.seeding = self._start(), last_seeding
        return self.shared

    @value.setter
    def value(self, value: Concrete) -> None:
        if _thread.private is None or self not in _thread.private[2]:
            self.shared = value
        else:
            _thread.private[2][self] = value


class _PipelineKeys(_Stream):
    """Holds 64 bits, and the number of keys that were made of them."""

    __slots__ = ()

    def _start(self) -> Concrete:
        seed = last_seeding.seed
        return _packed(secrets.randbits(64) if seed is None else _digest(_PIPELINES, 0, 0, seed), 0)

    def _private_start(self, key: int, position: int, number: int) -> Concrete:
        return _packed(_digest(key, number, position), 0)


last_seeding, _thread = _Seeding(None), _Thread()
_private_eager, pipeline_keys = _Stream(0), _PipelineKeys(0, words=2)


def is_stream(cell: Cell) -> bool:
    return isinstance(cell, _Stream)


def set_seed(seed: int | None) -> None:
    """Restart every stream of random numbers from `seed`, or with None unpredictably.

    Unlike in TensorFlow, a new seed also reaches functions that are traced already.

    >>> tf.random.set_seed(1234)
    >>> round(float(tf.random.uniform([])), 6)
    0.538039
    """
    global last_seeding
    seed = None if seed is None else static_int(seed, "random.set_seed", "seed")
    with LOCK:
        last_seeding = _Seeding(seed)


def _for_replica(key: Tensor) -> Tensor:
    return FOLD(key, context.replica.replica_id_in_sync_group) if context.replica else key


def draw(cell: Cell, sample: Sample, blocks: int | None = RESERVED) -> Tensor:
    """`sample(key)` for the key in `cell`, which moves on if that succeeds."""
    with LOCK:
        key = cell.read()
        result = sample(_for_replica(key))
        cell.assign(ADVANCE(key, result, blocks=blocks))
    return result


def _next_op_seed(graph: Any) -> int:
    """TensorFlow's numbering at a function's top level. Inside that, it would start over and
    repeat the numbers outside: so branches, loop bodies and nested functions count from far above.
    """
    *_, outermost = graph.lineage()
    first = 0 if graph is outermost else _SEEDS + 1
    return next(outermost.memo.setdefault(("op seeds", first), itertools.count(first)))


def draw_from_stream(
    op: str, seed: int | None, dtype: DType, sample: Sample, blocks: int | None = RESERVED
) -> Tensor:
    """`sample(key)`, with the next key of the stream that the seeding rules choose."""
    graph = context.graph
    if seed is None and last_seeding.seed is None and settings.deterministic:
        raise RuntimeError(f"{op}: determinism is enabled, so call tf.random.set_seed first.")
    if seed is not None:
        seed = static_int(seed, op, "seed") % _SEEDS
        stream = _Stream(seed, is_given=True)
        stream = (
            last_seeding.eager.setdefault((op, dtype, seed), stream) if graph is None else stream
        )
    elif graph is not None:
        stream = _Stream(_next_op_seed(graph))
    elif _thread.private is not None:
        stream = _private_eager
    else:
        interop.refuse_update(_private_eager.name)
        with LOCK:
            result = sample(_for_replica(Tensor(last_seeding.upcoming)))
            last_seeding.move_on()
        return result
    return draw(stream, sample, blocks)


def reserve(op: str, seed: int | None, dtype: DType, blocks: int) -> Tensor:
    """The next key of that stream, for a draw that takes a fixed number of blocks."""
    keys: list[Tensor] = []

    def sample(key: Tensor) -> Tensor:
        keys.append(key)
        return key[0]

    draw_from_stream(op, seed, dtype, sample, blocks)
    return keys[0]


def pass_over(seed: int | None) -> None:
    """Stand for a draw that is not needed, so that later ones get the seeds that they would."""
    if seed is None and context.graph is not None:
        _next_op_seed(context.graph)
    elif seed is None and _thread.private is None:
        with LOCK:
            last_seeding.move_on()


def next_key() -> int:
    """64 bits for an input pipeline. They follow set_seed, and leave tf.random's streams alone."""
    with LOCK:
        bits, count = pipeline_keys.value.numpy().tolist()
        pipeline_keys.value = _packed(bits & _MASK, count + 1)
    return _digest(bits, count)


@contextmanager
def private_streams(key: int, position: int) -> Iterator[None]:
    """Make this thread's draws, eager or in graphs, depend on `key` and `position` alone.

    A draw with a `seed` ignores `key`, so that two pipelines with that seed stay in step.
    """
    outer, _thread.private = _thread.private, (key, position, {})
    try:
        yield
    finally:
        _thread.private = outer
