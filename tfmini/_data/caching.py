"""Dataset.cache, in memory or in a file. Only a pass that gets to the end with no error is kept.

A cache also keeps the random choices of that pass, by which a restored iterator or another worker
makes the same contents.
"""

from __future__ import annotations

import collections
import contextlib
import json
import marshal
import os
import secrets
import weakref
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from tfmini._core.dtypes import variant
from tfmini._core.errors import ArgumentError, FailedPreconditionError
from tfmini._data import elements
from tfmini._data.elements import Arrays, Item, Structure
from tfmini._data.orders import Passes
from tfmini._data.replay import Replay
from tfmini._data.stages import IteratorContext, Stage, Visit, flattened
from tfmini._io.files import accessing, as_path
from tfmini._io.records import TFRecordWriter, read_records

SUFFIX = ".tfmini-cache"


class Origin(NamedTuple):
    """What decides the elements of one pass into a cache."""

    key: int = 0
    # For each stage that draws, its seed and the number of the pass; for a cache, its origin.
    starts: tuple[tuple[str, int] | Origin, ...] = ()
    whole: bool = True  # whether the pass was over before its reader began

    @classmethod
    def of(cls, listed: list[Any]) -> Origin:
        """From its JSON."""
        key, starts, whole = listed
        found = (cls.of(s) if len(s) == len(listed) else (str(s[0]), int(s[1])) for s in starts)
        return cls(int(key), tuple(found), bool(whole))

    def agrees(self, other: Origin) -> bool:
        return not (self.starts and other.starts) or self[:2] == other[:2]


class _Draft(NamedTuple):
    """Contents in the making."""

    add: Callable[[Any], None] = lambda item: None
    keep: Callable[[], None] = lambda: None
    discard: Callable[[], object] = lambda: None


class _Memory:
    def __init__(self) -> None:
        self._kept: tuple[Origin | None, list[Item]] = None, []

    def origin(self) -> Origin | None:
        return self._kept[0]

    def read(self) -> Iterator[Item]:
        return iter(self._kept[1])

    def draft(self, origin: Origin) -> _Draft:
        items: list[Item] = []
        return _Draft(items.append, lambda: setattr(self, "_kept", (origin, items)), items.clear)


class _File:
    """A record of the elements' types and the origin, and then one for each row."""

    def __init__(self, path: str, share: str, spec: Structure) -> None:
        self._path = path.removesuffix(SUFFIX) + share + SUFFIX
        self._spec, specs = spec, elements.flat_specs(spec)
        self._dtypes = [each.dtype.numpy for each in specs]
        if any(each.dtype is variant for each in specs):
            raise ArgumentError(
                "cache: a file cannot hold datasets. Use flat_map first, or cache()."
            )
        self._types = repr([(each.dtype.name, each.shape._sizes) for each in specs]).encode()

    def origin(self) -> Origin | None:
        if not os.path.exists(self._path):
            return None
        types, _, origin = next(read_records(self._path), b"").partition(b"\n")
        if types != self._types:
            raise FailedPreconditionError(
                f"cache: {self._path} holds other elements than {self._spec}, so it is another "
                "dataset's. Use another `filename`."
            )
        return Origin.of(json.loads(origin)) if origin else Origin()

    def read(self) -> Iterator[Arrays]:
        next(records := read_records(self._path))
        return map(self._decode, records)

    def draft(self, origin: Origin) -> _Draft:
        partial = f"{self._path}.{secrets.token_hex(4)}.partial"
        writer = TFRecordWriter(partial)
        discard = weakref.finalize(writer, _remove, partial, os.getpid())
        writer.write(self._types + f"\n{json.dumps(origin)}".encode() * bool(origin.starts))

        def keep() -> None:
            writer.close()
            with accessing(self._path, "cache"):
                os.replace(partial, self._path)
            discard.detach()

        return _Draft(lambda row: writer.write(self._encode(row)), keep, discard)

    def _encode(self, row: Arrays) -> bytes:
        data = [a.ravel().tolist() if a.dtype.hasobject else a.tobytes() for a in row]
        return marshal.dumps([(a.shape, each) for a, each in zip(row, data)])

    def _decode(self, record: bytes) -> Arrays:
        return [
            (np.array if dtype.hasobject else np.frombuffer)(data, dtype).reshape(shape)
            for dtype, (shape, data) in zip(self._dtypes, marshal.loads(record))
        ]


def _remove(path: str, owner: int) -> None:
    if os.getpid() == owner:  # and not a fork of it
        with contextlib.suppress(OSError):
            os.remove(path)


class Cache:
    """Gives each run the contents that it first found, or that its saved position names."""

    def __init__(self, source: Stage, new_store: Callable[[str], _Memory | _File]) -> None:
        self.source, self._new_store, self._stores = source, new_store, {"": new_store("")}
        self.choices: list[Passes | Cache] = source.choices(Passes, Cache, past_caches=False)

    def store(self, run: IteratorContext) -> _Memory | _File:
        """A worker that reads only its own files keeps their rows apart."""
        name = run.share.name if run.share else ""
        return self._stores.get(name) or self._stores.setdefault(name, self._new_store(name))

    def _read(self, run: IteratorContext) -> Iterator[Item]:
        if run.share:
            run.share.is_used = True
        return self.store(run).read()

    def found_by(self, run: IteratorContext) -> Origin | None:
        """What it held when `run` first asked. With None, the run fills it."""
        if self not in run.found:
            run.found.setdefault(self, self.store(run).origin())
        return run.found[self]

    def items(self, run: IteratorContext) -> Iterator[Item]:
        held = self.store(run).origin()
        if held and self in run.settled:
            if not held.agrees(run.settled[self]):  # another iterator got to the end first
                run.found[self] = run.settled[self] = held
            return self._read(run)
        if not run.knows_origins:
            return self._read(run) if held else self._first_pass(run)
        wanted = self._wanted(run)
        if held and held.agrees(wanted):
            if wanted.whole or not held.starts:
                run.settled[self] = held
                return self._read(run)
            # The saved run filled it here, so it is that run's only once this pass is over.
            return self._recorded(self._read(run), held, _Draft(), run)
        items = self.source.items(self._following(wanted, run))
        items = self._recorded(items, wanted, self._draft(wanted, held, run), run)
        is_kept = not run.share or run.share.is_used
        return self._after(items, run) if wanted.whole and is_kept else items

    def _after(self, filling: Iterator[Item], run: IteratorContext) -> Iterator[Item]:
        collections.deque(filling, 0)
        yield from self._read(run)

    def _wanted(self, run: IteratorContext) -> Origin:
        known = run.settled.get(self) or self.found_by(run)
        if known and known.starts:
            return known
        starts = [
            run.begin(each) if isinstance(each, Passes) else each._wanted(run)
            for each in self.choices
        ]
        return Origin(run.key, tuple(starts), whole=False)

    def _following(self, origin: Origin, run: IteratorContext) -> IteratorContext:
        """The run of the stages before it. They share no count with any other reader of them."""
        kinds = [isinstance(each, Cache) for each in self.choices]
        if kinds != [isinstance(each, Origin) for each in origin.starts]:
            raise FailedPreconditionError(
                "cache: the stages before it are not those that the saved iterator, or the chief, "
                "had. Build the dataset in the same way, or restore without the iterator."
            )
        replay = Replay(is_behind=True) if origin.whole else run.replay
        inner = replace(run, key=origin.key, visits=weakref.WeakKeyDictionary(), replay=replay)
        inner.found, inner.streams = weakref.WeakKeyDictionary(), {}
        for each, start in zip(self.choices, origin.starts):
            if isinstance(each, Passes) and not isinstance(start, Origin):
                inner.visits[each] = Visit(*start)
            elif isinstance(each, Cache) and isinstance(start, Origin):
                inner.found[each] = start
        return inner

    def _first_pass(self, run: IteratorContext) -> Iterator[Item]:
        """With no origin to go by, the likeliest is each stage's first pass."""
        for each in self.choices:
            if isinstance(each, Passes) and each not in run.visits:
                each.seek(each.seed, 0)
        items = self.source.items(run)
        starts = [
            run.began(each) if isinstance(each, Passes) else each.store(run).origin() or Origin()
            for each in self.choices
        ]
        origin = Origin(run.key, tuple(starts))
        return self._recorded(items, origin, self._draft(origin, None, run), run)

    def _draft(self, origin: Origin, held: Origin | None, run: IteratorContext) -> _Draft:
        """One that takes the place of `held`, unless another pass gets to the end first."""
        draft = self.store(run).draft(origin._replace(whole=True))

        def keep() -> None:
            is_first = self.store(run).origin() == held and not (held and self in run.settled)
            is_shared = run.share and not run.share.is_used  # and must not pass for the worker's
            (draft.keep if is_first and not is_shared else draft.discard)()

        return draft._replace(keep=keep)

    def _recorded(
        self, items: Iterator[Item], origin: Origin, draft: _Draft, run: IteratorContext
    ) -> Iterator[Item]:
        left, is_open = self.source.count, True

        def step() -> Item | None:
            nonlocal left, is_open
            if not is_open:
                return next(items, None)
            is_open = False  # until this element has come
            try:
                if (item := next(items, None)) is not None:
                    draft.add(item)
                    left -= 1
            except BaseException:
                draft.discard()
                raise
            if item is None or not left:  # a consumer that knows the length never asks for more
                draft.keep()
                run.settled.setdefault(self, origin._replace(whole=True))
            else:
                is_open = True
            return item

        return iter(step, None)


def cache(source: Stage, filename: bytes, spec: Structure) -> Stage:
    if filename:  # which holds rows, and no numbers to look up
        source = replace(source, items=source.rows, lookup=None)
    path = os.path.abspath(as_path(filename, "cache") + SUFFIX) if filename else ""
    made = Cache(source, lambda share: _File(path, share, spec) if path else _Memory())

    def items(run: IteratorContext) -> Iterator[Item]:
        # In a file, errors wait for the first element.
        return flattened(map(made.items, [run])) if filename else made.items(run)

    kept, exposure = made if made.choices else None, source.exposure.reopened()
    return Stage(source.count, items, source.lookup, cache=kept, exposure=exposure)
