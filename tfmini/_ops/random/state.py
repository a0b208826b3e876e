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
from collections.abc import Callable, Hashable
from contextlib import AbstractContextManager
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from tfmini._core import interop
from tfmini._core.context import context, enclosing_graph, setting
from tfmini._core.dtypes import DType, int64
from tfmini._core.indices import static_int
from tfmini._core.state import LOCK, Cell
from tfmini._core.tensor import Tensor
from tfmini._core.values import Concrete
from tfmini._engine.settings import settings
from tfmini._ops.random.bits import ADVANCE, FOLD, RESERVED

Sample: TypeAlias = Callable[[Tensor], Tensor]  # draws with a key
Seeds: TypeAlias = tuple[int | None, int | None]  # the global one, and an op's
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


def paired(seed: int | None, implied: int | None, given: int | None) -> tuple[int, int] | None:
    """TensorFlow's two seeds for an op, or None if it is to be unpredictable."""
    op_seed = implied if given is None else given % _SEEDS
    if op_seed is None or (seed is None and given is None):
        return None
    first, second = _DEFAULT_SEED if seed is None else seed % _SEEDS, op_seed
    return first, second if first or second else _SEEDS


def _key(seed: int | None, op_seed: int | None, is_given: bool) -> Concrete:
    pair = paired(seed, op_seed, op_seed if is_given else None)
    return _packed(0, *reversed(pair or (secrets.randbits(64), secrets.randbits(64))))


class _Seeding:
    """One call of set_seed. A stream that last saw another one starts over."""

    def __init__(self, seed: int | None) -> None:
        self.seed, self.eager = seed, dict[Hashable, _Stream]()
        self._op_seeds = random.Random(seed)
        self.move_on()

    def move_on(self) -> None:
        """Pick the key of the next eager draw that has no seed."""
        self.op_seed = None if self.seed is None else self._op_seeds.randint(0, _SEEDS) % _SEEDS
        self.upcoming = _key(self.seed, self.op_seed, False)


class Private(NamedTuple):
    """Where the draws of one call in an input pipeline come from.

    With `carried`, the seeded draws of graphs are TensorFlow's, and go on from the last call's
    streams. All others depend on `key` and `position` alone, which no thread's timing can change.
    Of those, a draw with a `seed` ignores `key`, so that two pipelines with it stay in step.
    """

    key: int
    position: int
    label: str = ""  # for the stages that the call makes
    seed: int | None = None
    carried: dict[Cell, Concrete] | None = None
    is_later: bool = False  # than the first iterator, whose draws TensorFlow would repeat


class _Thread(threading.local):
    private: tuple[Private, dict[Cell, Concrete]] | None = None


class _Stream(Cell):
    """Holds a key. `is_given` tells whether its op seed is the user's.

    Graphs hold their cells for good, so it is `value` that follows set_seed and private_streams.
    """

    __slots__ = ("op_seed", "is_given", "is_eager", "shared", "seeding")

    def __init__(self, op_seed: int, is_given: bool = False, words: int = 3) -> None:
        super().__init__(_packed(*[0] * words), (words,), "the random state")
        self.op_seed, self.is_given, self.is_eager = op_seed, is_given, context.graph is None
        self.seeding: _Seeding | None = None

    def _start(self) -> Concrete:
        return _key(last_seeding.seed, self.op_seed, self.is_given)

    def _private_start(self, key: int, position: int, number: int) -> Concrete:
        origin = self._start().numpy().tolist() if self.is_given else (key, number)
        return _packed(0, _digest(*origin), position & _MASK)

    def _private_values(self, call: Private, values: dict[Cell, Concrete]) -> dict[Cell, Concrete]:
        is_seeded = self.is_given or not (call.seed is None or call.is_later)
        if call.carried is None or self.is_eager or not is_seeded:
            if self not in values:
                values[self] = self._private_start(call.key, call.position, len(values))
            return values
        if self not in call.carried:
            call.carried[self] = _key(call.seed, self.op_seed, self.is_given)
        return call.carried

    @property
    def value(self) -> Concrete:
        if _thread.private is not None:
            return self._private_values(*_thread.private)[self]
        if self.seeding is not last_seeding:
            self.shared, self.seeding = self._start(), last_seeding
        return self.shared

    @value.setter
    def value(self, value: Concrete) -> None:
        call, values = _thread.private or (None, {})
        if self in values:
            values[self] = value
        elif call and call.carried and self in call.carried:
            call.carried[self] = value
        else:
            self.shared = value


class _SessionStream(_Stream):
    """One of a tf.Graph: it keeps the seed that it was made with, and starts anew in a session."""

    __slots__ = ("graph", "seed")

    def __init__(self, op_seed: int, is_given: bool = False) -> None:
        self.graph, self.seed = enclosing_graph(), current_seed()
        super().__init__(op_seed, is_given)
        del self.graph._state[self]

    def _start(self) -> Concrete:
        return _key(self.seed, self.op_seed, self.is_given)

    @property
    def value(self) -> Concrete:
        return self.graph._state.get(self) or self._start()

    @value.setter
    def value(self, value: Concrete) -> None:
        self.graph._state[self] = value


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


def current_seed() -> int | None:
    """The seed of the tf.Graph that is being built, if it has one, and else the global one."""
    seed = getattr(enclosing_graph(), "seed", None)
    return last_seeding.seed if seed is None else seed


def set_seed(seed: int | None) -> None:
    """Restart every stream of random numbers from `seed`, or with None unpredictably.

    Unlike in TensorFlow, a new seed also reaches functions that are traced already. In a
    tf.Graph it is the seed of that graph alone.

    >>> tf.random.set_seed(1234)
    >>> round(float(tf.random.uniform([])), 6)
    0.538039
    """
    global last_seeding
    seed = None if seed is None else static_int(seed, "random.set_seed", "seed")
    if graph := enclosing_graph():
        graph.seed = seed
        return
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


def _in_pipeline(graph: Any) -> bool:
    return any(each.in_pipeline for each in graph.lineage())


def _next_op_seed(graph: Any) -> int:
    """TensorFlow's numbering at a function's top level. Inside that, it would start over and
    repeat the numbers outside: so branches, loop bodies and nested functions count from far above.
    Only in the functions of input pipelines does each start over here too.
    """
    *_, outermost = graph.lineage()
    if _in_pipeline(graph):
        outermost = graph
    first = 0 if graph is outermost or outermost.seeds_branches else _SEEDS + 1
    return next(outermost.op_seeds.setdefault(first, itertools.count(first)))


def _require_seed(op: str, is_given: bool) -> None:
    if settings.deterministic and not is_given and current_seed() is None:
        raise RuntimeError(f"{op}: determinism is enabled, so call tf.random.set_seed first.")


def implied_seeds(op: str, is_given: bool) -> Seeds:
    """The seeds for an op that draws by itself. Without a `seed`, it takes the place of a draw."""
    _require_seed(op, is_given)
    with LOCK:
        return current_seed(), None if is_given else pass_over(None)


def draw_from_stream(
    op: str, seed: int | None, dtype: DType, sample: Sample, blocks: int | None = RESERVED
) -> Tensor:
    """`sample(key)`, with the next key of the stream that the seeding rules choose."""
    graph = context.graph
    _require_seed(op, seed is not None)
    in_session = graph and enclosing_graph() and not _in_pipeline(graph)
    kind = _SessionStream if in_session else _Stream
    if seed is not None:
        seed = static_int(seed, op, "seed") % _SEEDS
        stream = kind(seed, is_given=True)
        stream = (
            last_seeding.eager.setdefault((op, dtype, seed), stream) if graph is None else stream
        )
    elif graph is not None:
        stream = kind(_next_op_seed(graph))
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


def pass_over(seed: int | None) -> int | None:
    """Stand for a draw that is not made here, so that later ones get the seeds that they would."""
    if seed is None and context.graph is not None:
        return _next_op_seed(context.graph)
    if seed is None and _thread.private is None:
        with LOCK:
            seed = last_seeding.op_seed
            last_seeding.move_on()
    return seed


def next_key() -> int:
    """64 bits for an input pipeline. They follow set_seed, and leave tf.random's streams alone."""
    with LOCK:
        bits, count = pipeline_keys.value.numpy().tolist()
        pipeline_keys.value = _packed(bits & _MASK, count + 1)
    return _digest(bits, count)


def private_label() -> str | None:
    return None if _thread.private is None else _thread.private[0].label


def private_streams(call: Private) -> AbstractContextManager[None]:
    """Keep this thread's draws, eager or in graphs, apart from the program's."""
    return setting(_thread, private=(call, {}))
