"""Dataset.cache, in memory or in a file. Only a pass that gets to the end is kept."""

from __future__ import annotations

import contextlib
import marshal
import os
import secrets
import weakref
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from tfmini._core.dtypes import string, variant
from tfmini._core.errors import ArgumentError, FailedPreconditionError
from tfmini._data import elements
from tfmini._data.elements import Row
from tfmini._data.stages import Run, Stage, flattened
from tfmini._io.files import accessing, as_path
from tfmini._io.records import TFRecordWriter, read_records

SUFFIX = ".tfmini-cache"


def cache(source: Stage, filename: bytes, spec: Any) -> Stage:
    return _in_file(source, filename, spec) if filename else _in_memory(source)


def _recorded(
    items: Iterator[Any], count: int, keep: Callable[[Any], None], finish: Callable[[], None]
) -> Iterator[Any]:
    def step() -> Any:
        nonlocal count
        item = next(items, None)
        if item is not None:
            keep(item)
            count -= 1
        if item is None or count == 0:  # a consumer that knows the length never asks for more
            finish()
        return item

    return iter(step, None)


def _in_memory(source: Stage) -> Stage:
    kept: dict[str, list[Any]] = {}

    def items(run: Run) -> Iterator[Any]:
        if kept:
            return iter(kept["items"])
        seen: list[Any] = []

        def finish() -> None:
            kept.setdefault("items", seen)

        return _recorded(source.items(run), source.count, seen.append, finish)

    return Stage(source.count, items, source.lookup)


def _in_file(source: Stage, filename: bytes, spec: Any) -> Stage:
    path, specs = as_path(filename, "cache") + SUFFIX, elements.flat_specs(spec)
    if any(each.dtype is variant for each in specs):
        raise ArgumentError("cache: a file cannot hold datasets. Use flat_map first, or cache().")
    header = repr([(each.dtype.name, each.shape._sizes) for each in specs]).encode()

    def encode(row: Row) -> bytes:
        data = [a.ravel().tolist() if a.dtype.hasobject else a.tobytes() for a in row]
        return marshal.dumps([(array.shape, each) for array, each in zip(row, data)])

    def decode(record: bytes) -> Row:
        return [
            (np.array if each.dtype is string else np.frombuffer)(data, each.dtype.numpy).reshape(
                shape
            )
            for each, (shape, data) in zip(specs, marshal.loads(record))
        ]

    def opened(run: Run) -> Iterator[Row]:
        if os.path.exists(path):
            records = read_records(path)
            if next(records, None) != header:
                raise FailedPreconditionError(
                    f"cache: {path} holds other elements than {spec}. Delete it, or use another "
                    "`filename`."
                )
            return map(decode, records)
        partial = f"{path}.{secrets.token_hex(4)}.partial"
        writer = TFRecordWriter(partial)
        discard = weakref.finalize(writer, _remove, partial)
        writer.write(header)

        def finish() -> None:
            if discard.alive:
                writer.close()
                with accessing(path, "cache"):
                    os.replace(partial, path)
                discard.detach()

        return _recorded(source.rows(run), source.count, lambda r: writer.write(encode(r)), finish)

    return Stage(source.count, lambda run: flattened(map(opened, [run])))


def _remove(path: str) -> None:
    with contextlib.suppress(OSError):
        os.remove(path)
