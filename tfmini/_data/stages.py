"""Stages: what a dataset is at run time, and those that only select and reorder elements.

Iterators here are `iter(step, None)` or builtins, and not generators: an error must cost the
element that raised it, as in TensorFlow, where a generator would quietly lose all the rest.
"""

from __future__ import annotations

import collections
import contextlib
import enum
import itertools
import logging
import operator
import weakref
from collections.abc import Callable, Iterable, Iterator, MutableMapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from tfmini._core.dtypes import DType
from tfmini._core.errors import ArgumentError, CancelledError, InvalidArgumentError, OpError
from tfmini._data import old_orders, orders
from tfmini._data.elements import Arrays, Item, Structure, places
from tfmini._data.orders import Passes, births, is_old
from tfmini._data.replay import Replay
from tfmini._ops.random.state import Seeds

if TYPE_CHECKING:
    from tfmini._data.caching import Cache, Origin
    from tfmini._data.rewriting.blocks import Chain

T = TypeVar("T")
AUTOTUNE = -1
INFINITE = INFINITE_CARDINALITY = -1
UNKNOWN = UNKNOWN_CARDINALITY = -2
MOST = 2**63 - 1  # that an int64 counts
LATER = "later"  # among the streams: whether an earlier iterator has drawn from them


class Exposure(enum.IntEnum):
    """How it could show that a stage was read sooner, or further, than its consumer asked."""

    NONE = 0
    ORDER = 1  # it could not, but opening it again takes a new order
    READING = 2  # reading on may take orders or seeded numbers, or read a file
    STATE = 3  # it reads variables
    EFFECTS = 4

    def reopened(self) -> Exposure:
        """That of a stage which opens this one in mid-pass."""
        return Exposure.READING if self == Exposure.ORDER else self


@dataclass(slots=True)
class Visit:
    """The passes of one iterator over a stage that draws."""

    seed: str
    upcoming: int  # the number of the next
    place: str = ""
    made: int = 0


@dataclass(slots=True)
class Share:
    """The files that are this worker's, under AutoShardPolicy.FILE."""

    name: str
    has: Callable[[bytes], bool]
    is_used: bool = False  # whether any rows have come from files


@dataclass(slots=True)
class IteratorContext:
    """What the stages under one iterator share, and the random key of one place among them."""

    key: int
    cancelled: list[bool] = field(default_factory=list)
    paused: list[bool] = field(default_factory=list)  # while its threads are not to start
    pools: weakref.WeakSet[Any] = field(default_factory=weakref.WeakSet)
    visits: MutableMapping[Passes, Visit] = field(default_factory=weakref.WeakKeyDictionary)
    # The seed and number that each random stage began with: all that a checkpoint needs to
    # repeat the run. A stage that is made during the run follows from `key`, and is not listed.
    starts: dict[str, tuple[str, int]] = field(default_factory=dict)
    # Those for stages yet to come. With any, no other iterator can change this one's orders.
    planned: dict[Passes, tuple[str, int]] = field(default_factory=dict)
    # What seeded draws go on from, by who draws. None where threads would race for it.
    streams: dict[object, Any] | None = field(default_factory=dict)
    met: collections.Counter[int] = field(default_factory=collections.Counter)
    born: int = field(default_factory=births.__next__)
    share: Share | None = None
    # What each cache held when the run came to it, and what the run has read or put there since.
    found: MutableMapping[Cache, Origin | None] = field(default_factory=weakref.WeakKeyDictionary)
    settled: MutableMapping[Cache, Origin] = field(default_factory=weakref.WeakKeyDictionary)
    knows_origins: bool = True  # the first format of a position lacks them
    replay: Replay = field(default_factory=Replay)

    def fork(self, branch: int) -> IteratorContext:
        return IteratorContext(hash((self.key, branch)), *_shared(self))

    def branch(self, number: int) -> IteratorContext:
        """For one of several inputs. Its functions have their own streams, unlike an epoch's."""
        made = self.fork(number)
        if self.streams is not None:
            made.streams = self.streams.setdefault(number, {LATER: self.streams.get(LATER)})
        return made

    def apart(self) -> IteratorContext:
        return replace(self, streams=None)

    def leaving(self, source: Stage) -> IteratorContext:
        """For a pass that may be left unfinished, whose threads would draw beside the next one."""
        if not source.threaded or self.streams is None:
            return self
        return self if self.streams.setdefault(source, self.key) == self.key else self.apart()

    def visit(self, passes: Passes) -> Visit:
        if passes not in self.visits:
            (seed, number), place = self.planned.get(passes) or passes.tell(), ""
            if passes.born < self.born:
                self.met[self.key] += 1
                place = f"{self.key} {self.met[self.key]}"
                seed, number = self.starts.setdefault(place, (seed, number))
            if is_old(seed):  # which numbered iterators, and the passes of each
                passes.upcoming, number = passes.upcoming + 1, number << 32
            self.visits[passes] = Visit(seed, number, place)
        return self.visits[passes]

    def order(self, passes: Passes, anew: bool) -> tuple[str, int | None]:
        """As `begin`, for a stage that draws the same in every pass unless `anew`."""
        return self.begin(passes) if anew else (self.visit(passes).seed, None)

    def begin(self, passes: Passes) -> tuple[str, int]:
        """The seed of a new pass, and its number among those of all iterators."""
        visit = self.visit(passes)
        if not is_old(visit.seed):
            place = f"{visit.place}+{visit.made}"
            if place in self.starts:
                visit.upcoming = self.starts[place][1]
            elif visit.place and not self.planned and passes.upcoming > visit.upcoming:
                visit.upcoming = passes.upcoming  # another iterator came in between
                self.starts[place] = visit.seed, visit.upcoming
            passes.upcoming = max(passes.upcoming, visit.upcoming + 1)
        visit.upcoming, visit.made = visit.upcoming + 1, visit.made + 1
        return visit.seed, visit.upcoming - 1

    def began(self, passes: Passes) -> tuple[str, int]:
        """A stage's seed, and the number of its first pass."""
        if visit := self.visits.get(passes):
            return visit.seed, visit.upcoming - visit.made
        return passes.seed, passes.upcoming << 32 * is_old(passes.seed)

    def unpause(self) -> None:
        self.paused.clear()
        for pool in list(self.pools):
            pool.start()

    def close(self) -> None:
        self.cancelled.append(True)
        for pool in self.pools.copy():
            pool.stop()

    def check(self) -> None:
        if self.cancelled:
            raise interrupted()


_shared = operator.attrgetter(*[each.name for each in fields(IteratorContext)[1:]])


def interrupted() -> CancelledError:
    return CancelledError(
        "This iterator was interrupted, or its threads are those of the process before a fork. "
        "Make a new one with iter(dataset)."
    )


@dataclass(frozen=True, eq=False, repr=False, slots=True)
class Stage:
    """`count` elements, which `items(run)` yields afresh on each call.

    The items are rows, unless there is a `lookup`. Then they are indices or a file's records, which
    are cheap to shuffle, and `lookup` gives the row for one of them, or, if the rows are stacked by
    parts, the whole batch for a list.
    """

    count: int
    items: Callable[[IteratorContext], Iterator[Any]]
    lookup: Callable[[Any], Arrays] | None = None
    parts: tuple[Stage, ...] = ()  # of a concatenation
    passes: Passes | None = None  # of a stage that draws random numbers
    cache: Cache | None = None  # of a stage that keeps what others drew
    sources: tuple[Stage, ...] = ()
    uses: tuple[Stage | Passes, ...] = ()  # its functions' passes, and datasets among its tensors
    depth: int = 0  # the longest chain of stages that an element comes through
    shuffles: bool = False  # whether it is a shuffle, or gives just what one gives
    threaded: bool = False  # whether it, or a stage before it, reads ahead in a thread
    exposure: Exposure = Exposure.NONE
    chain: Chain | None = None  # of maps that ends with it

    def _reached(self, near: Callable[[Stage], Iterable[Any]]) -> list[Any]:
        """All that is `near` it, or a stage that is, in an order that the program decides."""
        seen, waiting = {self: None}, [self]
        while waiting:
            new = dict.fromkeys(each for each in near(waiting.pop()) if each and each not in seen)
            seen |= new
            waiting += [each for each in new if isinstance(each, Stage)]
        return list(seen)

    def all_passes(self) -> list[Passes]:
        """Those of this stage and of all before it."""
        stages = self._reached(lambda stage: stage.sources)
        return list(dict.fromkeys(stage.passes for stage in stages if stage.passes))

    def choices(self, *kinds: type[T], past_caches: bool = True) -> list[T]:
        """The Passes or the Caches, with whatever functions and tensors bring in."""

        def near(stage: Stage) -> Iterable[object]:
            ends = stage.cache and not past_caches
            return stage.cache, *(() if ends else (stage.passes, *stage.uses, *stage.sources))

        return [each for each in self._reached(near) if isinstance(each, kinds)]

    def rows(self, run: IteratorContext) -> Iterator[Arrays]:
        return self.items(run) if self.lookup is None else map(self.lookup, self.items(run))

    def cardinality(self) -> int:
        return UNKNOWN if self.count > MOST else self.count

    def length(self) -> int:
        if not 0 <= self.count <= MOST:
            why = "is infinite" if self.count == INFINITE else "length is unknown until it is read"
            raise ArgumentError(f"The dataset {why}, so it has no len. See dataset.cardinality().")
        return self.count


def listed(rows: Sequence[Arrays]) -> Stage:
    return Stage(len(rows), lambda run: iter(rows))


def numbers(count: int, items: Callable[[IteratorContext], Iterator[int]], dtype: DType) -> Stage:
    return Stage(count, items, lambda n: [np.array(n, np.int64).astype(dtype.numpy, copy=False)])


def at_least(least: int, value: int, op: str, argument: str, other: str = "") -> None:
    if value < least:
        other = other and f", or {other}"
        raise InvalidArgumentError(
            f"{op}: `{argument}` is {value}, but must be {least} or more{other}."
        )


def flattened(iterators: Iterator[Iterator[T]]) -> Iterator[T]:
    current: Iterator[T] = iter(())

    def step() -> T | None:
        nonlocal current
        while (item := next(current, None)) is None:
            current = next(iterators)
        return item

    return iter(step, None)


def take(source: Stage, count: int) -> Stage:
    def items(run: IteratorContext) -> Iterator[Item]:
        given, left = source.items(run.leaving(source)) if count else iter(()), count

        def step() -> Item | None:
            nonlocal left
            item = next(given) if left else None
            left -= 1
            return item

        return iter(step, None)

    if count < 0:
        return source
    total = count if source.count == INFINITE else min(source.count, count)
    return Stage(total, items, source.lookup)


def _strided(source: Stage, start: int, stride: int) -> Stage:
    def items(run: IteratorContext) -> Iterator[Item]:
        given, gap = source.items(run), start

        def step() -> Item | None:
            nonlocal gap
            while gap:
                next(given)
                gap -= 1
            item, gap = next(given), stride - 1
            return item

        return iter(step, None)

    count = source.count if source.count < 0 else max(0, -((start - source.count) // stride))
    is_all = (start, stride) == (0, 1)
    return Stage(count, items, source.lookup, shuffles=source.shuffles and is_all)


def skip(source: Stage, count: int) -> Stage:
    if count >= 0:
        return _strided(source, count, 1)
    return Stage(min(source.count, 0), lambda run: iter(()))


def shard(source: Stage, num_shards: int, index: int) -> Stage:
    at_least(1, num_shards, "shard", "num_shards")
    if not 0 <= index < num_shards:
        raise InvalidArgumentError(f"shard: `index` is {index}, but must be 0 to {num_shards - 1}.")
    return _strided(source, index, num_shards)


def _open_in_vain(source: Stage, run: IteratorContext) -> None:
    """TensorFlow's repeat opens its input once more at the end, which costs each shuffle an order.
    It does not where it has merged with a shuffle just before it.
    """
    waiting = [] if source.shuffles else [source]
    while waiting:
        stage = waiting.pop()
        if stage.passes and not is_old(stage.passes.seed):
            run.begin(stage.passes)
        if not (stage.cache or (stage.passes and stage.shuffles)):  # those open theirs later
            waiting += stage.parts[:1] or stage.sources


def repeat(source: Stage, count: int) -> Stage:
    def items(run: IteratorContext) -> Iterator[Item]:
        current, epoch, empty = source.items(run.fork(0)), 0, True

        def step() -> Item | None:
            nonlocal current, epoch, empty
            while (item := next(current, None)) is None:
                epoch += 1
                if epoch == count > 1:
                    _open_in_vain(source, run.fork(epoch))
                if epoch == count or (empty and count < 0):
                    return None
                run.check()
                current, empty = source.items(run.fork(epoch)), True
            empty = False
            return item

        return iter(step, None)

    if count == 0 or source.count == 0:
        return listed([])
    total = INFINITE if count < 0 else source.count if source.count < 0 else source.count * count
    return Stage(total, items, source.lookup, exposure=source.exposure.reopened())


def shuffle(
    source: Stage, buffer_size: int, seed: int | None, implied: Seeds, reshuffle: bool
) -> Stage:
    if buffer_size != UNKNOWN:
        at_least(1, buffer_size, "shuffle", "buffer_size", "tf.data.UNKNOWN_CARDINALITY for all")
    elif source.count == INFINITE:
        raise InvalidArgumentError(
            "shuffle: an infinite dataset does not fit in a buffer. Shuffle before repeat."
        )
    passes = Passes.of_stage(seed, implied)

    def items(run: IteratorContext) -> Iterator[Item]:
        start = run.order(passes, reshuffle)
        if is_old(start[0]):
            return old_orders.shuffled(*start, source.items(run), buffer_size)
        words, given = orders.words(*start), None
        buffer, front, held = list[Any](), 0, 0

        def step() -> Item | None:
            nonlocal given, front, held
            given = given or source.items(run)  # an iterator that is never read costs no order
            while held != buffer_size and (item := next(given, None)) is not None:
                buffer.append(item)
                held += 1
            if not held:
                return None
            chosen = front + next(words) % held
            item, buffer[chosen], buffer[front] = buffer[chosen], buffer[front], None
            front, held = front + 1, held - 1
            if front == buffer_size:
                del buffer[:front]
                front = 0
            return item

        return iter(step, None)

    return Stage(source.count, items, source.lookup, passes=passes, shuffles=True)


def concatenate(*sources: Stage) -> Stage:
    # Flat, since programs concatenate thousands of datasets one by one.
    parts = tuple(part for source in sources for part in source.parts or (source,))
    counts = [source.count for source in sources]
    count = INFINITE if INFINITE in counts else UNKNOWN if UNKNOWN in counts else sum(counts)

    def items(run: IteratorContext) -> Iterator[Arrays]:
        return flattened(map(Stage.rows, parts, map(run.branch, itertools.count())))

    return Stage(count, items, parts=parts, exposure=max(s.exposure for s in sources).reopened())


def zipped(*sources: Stage) -> Stage:
    def items(run: IteratorContext) -> Iterator[Arrays]:
        inputs = [
            each.rows(run.branch(branch).leaving(each)) for branch, each in enumerate(sources)
        ]

        def step() -> Arrays:
            row: Arrays = []
            for position, each in enumerate(inputs):
                try:
                    row += next(each)
                except OpError:
                    for later in inputs[position + 1 :]:  # or the rest would be paired wrongly
                        with contextlib.suppress(OpError):
                            next(later, None)
                    raise
            return row

        return iter(step, None)

    finite = [source.count for source in sources if source.count != INFINITE]
    return Stage(min(finite, default=INFINITE), items)


def ignore_errors(source: Stage, log_warning: bool) -> Stage:
    def items(run: IteratorContext) -> Iterator[Item]:
        given = source.items(run)

        def step() -> Item | None:
            while True:
                try:
                    return next(given)
                except CancelledError:
                    raise
                except OpError as error:
                    if log_warning:
                        logging.getLogger("tfmini").warning("%s", error)

        return iter(step, None)

    return Stage(UNKNOWN, items, source.lookup)


def window(
    source: Stage, size: int, shift: int, stride: int, drop_remainder: bool, spec: Structure
) -> Stage:
    for argument, value in {"size": size, "shift": shift, "stride": stride}.items():
        at_least(1, value, "window", argument)
    span = (size - 1) * stride + 1
    least, parts = span if drop_remainder else 1, [part for *_, part in places(spec)]

    def items(run: IteratorContext) -> Iterator[Arrays]:
        given, gap = source.rows(run), 0
        held: collections.deque[Arrays] = collections.deque()

        def step() -> Arrays | None:
            nonlocal gap
            while gap:
                _ = held.popleft() if held else next(given)
                gap -= 1
            while len(held) < span and (row := next(given, None)) is not None:
                held.append(row)
            if len(held) < least:
                return None
            gap, rows = shift, list(held)[::stride]
            return [np.array(listed([row[part] for row in rows]), object) for part in parts]

        return iter(step, None)

    count = source.count
    return Stage(count if count < 0 else max(0, (count - least) // shift + 1), items)
