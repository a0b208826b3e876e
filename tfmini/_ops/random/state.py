"""The streams behind tf.random's stateful functions, and TensorFlow's rules for seeding them.

Eager draws share one stream, and so do the draws of each traced function. A draw with a `seed` of
its own has a stream apart: eagerly one for each op and seed, and in a graph one for each node.
"""

from __future__ import annotations

import secrets
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from tfmini._core import rules
from tfmini._core.context import context
from tfmini._core.dtypes import INDEX, int64
from tfmini._core.indices import static_int
from tfmini._core.op import Op
from tfmini._core.state import LOCK, Cell
from tfmini._core.tensor import Tensor
from tfmini._core.values import Concrete
from tfmini._ops.random.bits import FOLD, digest

_EAGER, _TRACED, _SEEDED, _PIPELINES = range(4)
_STEP = np.array([0, 1], np.int64)


class _Seeding(NamedTuple):
    """One call of set_seed. A stream that last saw another one starts over."""

    seed: int | None
    eager: dict[tuple[str, int], _Stream]


class _Thread(threading.local):
    private: tuple[int, int, dict[_Stream, Concrete]] | None = None  # see private_streams


last_seeding, _thread = _Seeding(None, {}), _Thread()


@np.errstate(over="ignore")
def _start(*words: int) -> Concrete:
    key = digest([np.uint64(word % 2**64) for word in words])
    return Concrete.of(np.array([key, 0], np.uint64).view(np.int64), int64)


class _Stream(Cell):
    """Holds a key and the number of draws made with it.

    Graphs hold their cells for good, so it is `value` that follows set_seed and private_streams.
    """

    __slots__ = ("use", "seed", "shared", "seeding")

    def __init__(self, use: int, seed: int = 0) -> None:
        super().__init__(Concrete.of(_STEP, int64), (2,), "the random state")
        self.use, self.seed = use, seed
        self.seeding: _Seeding | None = None

    def _origin(self) -> tuple[int, ...]:
        if last_seeding.seed is None and self.use != _SEEDED:
            return (secrets.randbits(64),)
        return self.use, self.seed, last_seeding.seed is None, last_seeding.seed or 0

    @property
    def value(self) -> Concrete:
        if _thread.private is not None:
            key, position, values = _thread.private
            if self not in values:
                origin = self._origin() if self.use == _SEEDED else (key, len(values))
                values[self] = _start(*origin, position)
            return values[self]
        if self.seeding is not last_seeding:
            self.shared, self.seeding = _start(*self._origin()), last_seeding
        return self.shared

    @value.setter
    def value(self, value: Concrete) -> None:
        if _thread.private is None or self not in _thread.private[2]:
            self.shared = value
        else:
            _thread.private[2][self] = value


_eager, pipeline_keys = _Stream(_EAGER), _Stream(_PIPELINES)
_ADVANCE = Op("random.advance", {"state": INDEX}, rules.same_shape, lambda xp, x: x + _STEP)


def set_seed(seed: int | None) -> None:
    """Restart every stream of random numbers from `seed`, or with None unpredictably.

    The numbers are not TensorFlow's. A new seed also reaches functions that are traced already.

    >>> tf.random.set_seed(1)
    >>> first = tf.random.normal([])
    >>> tf.random.set_seed(1)
    >>> bool(tf.random.normal([]) == first)
    True
    """
    global last_seeding
    seed = None if seed is None else static_int(seed, "random.set_seed", "seed")
    with LOCK:
        last_seeding = _Seeding(seed, {})


def _advance(state: Tensor, drawn: Tensor) -> Tensor:
    return _ADVANCE(state)


def draw(
    cell: Cell, advance: Callable[[Tensor, Tensor], Tensor], sample: Callable[[Tensor], Tensor]
) -> Tensor:
    """`sample(key)` for the key in `cell`, which if that succeeds gets `advance(key, drawn)`."""
    replica = context.replica and context.replica.replica_id_in_sync_group
    with LOCK:
        state = cell.read()
        result = sample(state if replica is None else FOLD(state, replica))
        cell.assign(advance(state, result))
    return result


def draw_from_stream(op: str, seed: Any, sample: Callable[[Tensor], Tensor]) -> Tensor:
    """`sample(key)`, with the next key of the stream that the seeding rules choose."""
    graph = context.graph
    if seed is not None:
        seed = static_int(seed, op, "seed")
        stream = _Stream(_SEEDED, seed)
        stream = last_seeding.eager.setdefault((op, seed), stream) if graph is None else stream
        return draw(stream, _advance, sample)
    if graph is None:
        return draw(_eager, _advance, sample)
    # Branches, loop bodies and functions traced inside this one draw from its stream too.
    *_, outermost = graph.lineage()
    return draw(outermost.memo.setdefault("random stream", _Stream(_TRACED)), _advance, sample)


def next_key() -> int:
    """64 bits for an input pipeline. They follow set_seed, and leave tf.random's streams alone."""
    with LOCK:
        state = pipeline_keys.value.numpy()
        pipeline_keys.value = Concrete.of(state + _STEP, int64)
    return int(_start(*state.tolist()).numpy()[0]) % 2**64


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
