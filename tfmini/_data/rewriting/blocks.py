"""Adjacent maps as one function of a block of elements, where nobody could tell the difference.

Before a batch, a block lies within it, so nothing is read sooner. Elsewhere blocks read ahead. One
that fails has changed nothing, and runs again by element, as the maps were written.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator
from typing import NamedTuple, cast

import numpy as np

from tfmini._core.dtypes import string
from tfmini._core.limits import byte_count
from tfmini._core.sizes import all_known
from tfmini._core.state import READ
from tfmini._core.values import Value
from tfmini._data.elements import Arrays, Item
from tfmini._data.rewriting.fused import Column, Fused, stack, unstack
from tfmini._data.stages import Exposure, IteratorContext, Stage, flattened
from tfmini._data.threads import Ahead
from tfmini._data.traced import Calls, CapturedFunction

FEWEST, _MOST, _LONGEST_CHAIN = 8, 256, 16  # elements in a block; and maps
_IN_BATCH, _AHEAD = 2**25, 2**23  # bytes in a block
_OPEN = 2**13  # bytes that a tensor of strings, or of unknown shape, is taken to have


class Map(NamedTuple):
    function: CapturedFunction
    threads: int  # 0 or 1 if it is sequential


class Block(NamedTuple):
    length: int
    columns: list[Column]

    def rows(self) -> Iterator[Arrays]:
        """Copies, or one that waits in a buffer would keep the whole block."""
        apart = [c if isinstance(c, list) else [a.copy() for a in unstack(c)] for c in self.columns]
        return map(list, zip(*apart))


class Chain(NamedTuple):
    """Maps in a row. With `by_parts`, the source's `lookup` can give a whole block."""

    source: Stage
    by_parts: bool
    maps: tuple[Map, ...]

    @classmethod
    def of(cls, source: Stage, by_parts: bool, last: Map) -> Chain | None:
        if not last.function.prepared.takes_blocks:
            return None
        # What it does not read would be left out, and so would the errors of making that.
        before = source.chain if last.function.prepared.fused.reads_all else None
        if before and len(before.maps) < _LONGEST_CHAIN:
            is_new = all(each.function.graph is not last.function.graph for each in before.maps)
            # The threads of earlier maps would run it too, and it would read its variables early.
            is_early = (
                before.threads and last.function.exposure == Exposure.STATE and not last.threads
            )
            if is_new and not is_early:
                return before._replace(maps=(*before.maps, last))
        return cls(source, by_parts, (last,)) if source.exposure < Exposure.STATE else None

    @property
    def threads(self) -> int:
        return max(each.threads for each in self.maps)

    @property
    def fused(self) -> Fused:
        graphs = tuple([each.function.graph for each in self.maps])
        memo = graphs[-1].memo
        return memo.get(graphs) or memo.setdefault(graphs, Fused(graphs, in_blocks=True))

    def block_size(self, batch: int | None) -> int:
        """For the batch that follows, or else for reading ahead. It is 0 where neither will do."""
        parts = [(self.source.exposure, self.maps[0].threads)]
        parts += [(each.function.exposure, each.threads) for each in self.maps]
        if not batch and any(seen > Exposure.ORDER + (threads > 1) for seen, threads in parts):
            return 0
        most = min(self.source.count, _MOST) if self.source.count >= 0 else _MOST
        if min(most, batch or most) < FEWEST:
            return 0
        fused = self.fused
        if not batch and fused.loads and not all(map(_is_sized, fused.outputs)):
            return 0  # a file, or what it decodes to, may have any size
        if not batch and not any(all_known(v.shape) for v in self.maps[0].function.graph.arguments):
            return 0  # these are batches already, and would not stack
        made = [value for node in fused.nodes if node.op is not READ for value in node.results]
        each = sum(map(_bytes, (*fused.arguments, *fused.outputs))) + max([1, *map(_bytes, made)])
        if (most := min(most, (_IN_BATCH if batch else _AHEAD) // each)) < FEWEST:
            return 0
        return math.ceil(batch / math.ceil(batch / most)) if batch else most


def _is_sized(value: Value) -> bool:
    return all_known(value.shape) and value.dtype is not string


def _bytes(value: Value) -> int:
    return byte_count(value) if _is_sized(value) else _OPEN


def _held(row: Arrays) -> int:
    return sum(sum(map(len, a.flat)) if a.dtype == object else a.nbytes for a in row)


class _Group(NamedTuple):
    """The items for a block, and the error that came in place of the next."""

    start: int
    items: list[Item]
    errors: list[Exception]  # raising takes it out, or a cycle would keep the iterator
    compiled: bool


class _Reader:
    """One pass. Threads may call `gather` in turn and `attempt` at once; the consumer, the rest."""

    def __init__(self, chain: Chain, run: IteratorContext, size: int, batch: int | None) -> None:
        self.chain, self.fused, self.run = chain, chain.fused, run
        self.size, self.batch = size, batch
        self.calls: list[Calls] = []
        for function, threads in reversed(chain.maps):
            self.calls.insert(0, function.for_pass(run.apart() if threads > 1 else run))
            run = run.fork(0)
        self.given = chain.source.items(run)
        self.captured = [value for each in chain.maps for value in each.function.constants]
        self.keys = [self.calls[draw.function].keys(draw.cell) for draw in self.fused.draws]
        self.positions = [0] * len(self.calls)  # an error costs the later functions a call
        self.gathered = self.given_out = self.edge = 0  # the last is where a batch began

    def gather(self) -> _Group | None:
        items, errors, wanted = list[Item](), [], self.size
        if self.batch:
            wanted = min(wanted, self.batch - (self.gathered - self.edge) % self.batch)
        try:
            items.append(next(self.given))
            if not self.batch:  # the first tells how large they are
                wanted = min(wanted, _AHEAD // (_held(self._row(items[0])) + 1) + 1)
            items.extend(itertools.islice(self.given, wanted - 1))
        except StopIteration:
            return None
        except Exception as error:
            errors.append(error)
            self.edge = self.gathered + len(items)
        start, self.gathered = self.gathered, self.gathered + len(items)
        compiled = self.fused.pays(len(items), self.chain.source.count, [], self.size)
        return _Group(start, items, errors, compiled and 8 * len(items) >= self.size)

    def _keys(self, group: _Group, count: int) -> list[np.ndarray]:
        ahead = group.start - self.given_out
        draws = zip(self.fused.draws, self.keys)
        return [keys(self.positions[draw.function], ahead, count) for draw, keys in draws]

    def _row(self, item: Item) -> Arrays:
        lookup = self.chain.source.lookup
        return lookup(item) if lookup else cast(Arrays, item)

    def attempt(self, group: _Group) -> tuple[_Group, list[np.ndarray], Block | None]:
        """With the keys that its draws will have if no element before it fails."""
        items, lookup = group.items, self.chain.source.lookup
        keys = self._keys(group, len(items))
        try:
            self.run.check()
            whole = lookup and self.chain.by_parts and lookup(items)
            columns: list[Column] = [*(whole or map(list, zip(*map(self._row, items)))), *keys]
            parts = self.fused.parts(group.compiled)
            found = parts.run(columns, len(items), self.size, self.captured)
            if self.batch:
                found = [
                    stack(c) if all_known(v.shape) else c for c, v in zip(found, self.fused.outputs)
                ]
        except Exception:
            return group, keys, None
        return group, keys, Block(len(items), found) if items else None

    def outcomes(self, attempt: tuple[_Group, list[np.ndarray], Block | None]) -> Iterator[Block]:
        group, keys, block = attempt
        self.run.check()
        if block and any((a[0] != b[0]).any() for a, b in zip(keys, self._keys(group, 1))):
            *_, block = self.attempt(group)
        if block:
            for draw in self.fused.draws:
                self.calls[draw.function].skip(draw.cell, block.length)
            self.positions = [position + block.length for position in self.positions]
            self.given_out += block.length
        found = [block] if block else map(self._by_element, group.items)
        return itertools.chain(found, map(_raise, [group.errors] * len(group.errors)))

    def _by_element(self, item: Item) -> Block:
        self.given_out += 1
        try:
            row = self._row(item)
            for at, call in enumerate(self.calls):
                self.positions[at] += 1
                row = call((self.positions[at] - 1, row))
        except Exception:
            self.edge = self.given_out
            raise
        return Block(1, [[array] for array in row])


def _raise(errors: list[Exception]) -> Block:
    raise errors.pop()


def blocks(chain: Chain, run: IteratorContext, size: int, batch: int | None) -> Iterator[Block]:
    reader = _Reader(chain, run, size, batch)
    groups, threads = iter(reader.gather, None), chain.threads
    if threads and chain.fused.is_heavy:
        return flattened(
            map(reader.outcomes, Ahead(run, groups, threads + 1, threads, reader.attempt))
        )
    return flattened(map(reader.outcomes, map(reader.attempt, groups)))


def batches(
    given: Iterator[Block],
    size: int,
    drop: bool,
    join: Callable[[list[Arrays]], Arrays],
    by_parts: bool,
) -> Iterator[Arrays]:
    rest: list[Block] = []

    def step() -> Arrays | None:
        taken, wanted = list[Block](), size
        while wanted and (block := rest.pop() if rest else next(given, None)):
            if block.length > wanted:
                rest.append(Block(block.length - wanted, [c[wanted:] for c in block.columns]))
                block = Block(wanted, [c[:wanted] for c in block.columns])
            taken.append(block)
            wanted -= block.length
        if not taken or (wanted and drop):
            return None
        columns = list(zip(*[block.columns for block in taken]))
        if by_parts and all(isinstance(part, np.ndarray) for column in columns for part in column):
            return [np.concatenate(column) if column[1:] else column[0] for column in columns]
        return join([list(row) for block in taken for row in zip(*map(unstack, block.columns))])

    return iter(step, None)
