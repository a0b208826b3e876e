"""The features of many short Examples at once, found in their bytes by NumPy.

Through protobuf each feature of each record costs over a microsecond. Only the form that writers
give is read here. All else, and so every error, is left to protobuf.
"""

from __future__ import annotations

import functools
from typing import NamedTuple

import numpy as np

from tfmini._core.dtypes import DType, float32, int64, string
from tfmini._core.packed import Packed
from tfmini._ops.lookup.places import Places

_FIRST, _SECOND, _THIRD = 0x0A, 0x12, 0x1A  # the tags of fields that have a length
_TAGS = {string: _FIRST, float32: _SECOND, int64: _THIRD}
LONGEST = 2**14 - 1  # bytes of a record, so that every length takes at most two


class Unusual(Exception):
    """A record is not as writers make it."""


class Column(NamedTuple):
    values: np.ndarray  # of all records, end to end
    counts: np.ndarray  # for each record, as is the next
    is_absent: np.ndarray


def _expect(holds: np.ndarray) -> None:
    if not holds.all():
        raise Unusual


def _body(data: np.ndarray, at: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where the contents start and end, of the fields whose tags are `at`."""
    low = data[1:].take(at, mode="clip").astype(np.intp)
    start = at + 2 + (is_long := low >> 7)
    return start, start + (low & 127) + (is_long * data[2:].take(at, mode="clip") << 7)


def _items(data: np.ndarray, at: np.ndarray, ends: np.ndarray) -> list[np.ndarray]:
    """Of messages that only repeat their first field: each item's message, start and end."""
    owners, found = np.arange(len(at)), [(at[:0],) * 4]
    while True:
        if not (going := at < ends).all():
            _expect(at <= ends)
            owners, at, ends = owners[going], at[going], ends[going]
        if not len(at):
            break
        found.append((at, owners, *(body := _body(data, at))))
        at = body[1]
    tags, *parts = map(np.concatenate, zip(*found))
    _expect(data[tags] == _FIRST)
    order = parts[0].argsort(kind="stable")
    return [part[order] for part in parts]


def _spans(starts: np.ndarray, counts: np.ndarray, step: int) -> np.ndarray:
    shifts = starts - (counts.cumsum() - counts) * step
    return np.repeat(shifts, counts) + np.arange(counts.sum()) * step


def _values(joined: bytes, starts: np.ndarray, ends: np.ndarray, dtype: DType) -> list[np.ndarray]:
    """All that some items of lists hold, and how many each does."""
    sizes = ends - starts
    if dtype is string:
        texts = map(joined.__getitem__, map(slice, starts.tolist(), ends.tolist()))
        return [np.fromiter(texts, object, len(sizes)), np.ones_like(sizes)]
    if dtype is float32:
        _expect(sizes & 3 == 0)
        at_each_byte = np.ndarray(len(joined) - 3, "<f4", joined, strides=(1,))
        return [at_each_byte[_spans(starts, sizes >> 2, 4)], sizes >> 2]
    data = np.frombuffer(joined, np.uint8)
    _expect((data[ends - 1] < 128) & (sizes > 0))
    codes = data[_spans(starts, sizes, 1)]  # seven bits in each, and the eighth if more follow
    lasts = np.flatnonzero(codes < 128)
    widths, found = np.diff(lasts, prepend=-1), codes[lasts].astype(np.int64)
    _expect(widths + (found > 1) <= 10)
    for back in range(1, widths.max(initial=0)):
        found = np.where(
            widths > back, found << 7 | codes.take(lasts - back, mode="clip") & 127, found
        )
    return [found, np.diff(lasts.searchsorted(sizes.cumsum()), prepend=0)]


@functools.lru_cache(64)
def _places(keys: tuple[str, ...]) -> Places:
    return Places({key.encode(errors="surrogateescape"): at for at, key in enumerate(keys)})


def columns(records: list[bytes], wanted: dict[str, DType]) -> dict[str, Column]:
    joined, count = b"".join([*records, bytes(4)]), len(records)
    data, sizes = np.frombuffer(joined, np.uint8), np.fromiter(map(len, records), np.intp, count)
    owners, starts, ends = _items(data, sizes.cumsum() - sizes, sizes.cumsum())
    numbers, starts, ends = _items(data, starts, ends)  # the entries, each a key and a Feature
    key_starts, key_ends = _body(data, starts)
    feature_starts, feature_ends = _body(data, key_ends)
    _expect(feature_ends == ends)
    _expect((data[starts] == _FIRST) & (data[key_ends] == _SECOND))
    places = _places(tuple(wanted)).of_packed(Packed(data, key_starts, key_ends - key_starts))
    # Keys that nobody wants go to the last row, and absent ones point at an empty Feature.
    entries = np.full((len(wanted) + 1, count), len(places))
    entries[places, owners[numbers]] = np.arange(len(places))
    _expect((entries[:-1] < len(places)).sum() == (places >= 0).sum())  # no key is repeated
    feature_starts, feature_ends = np.append(feature_starts, 0), np.append(ends, 0)
    found: dict[str, Column] = {}
    for dtype in set(wanted.values()):
        keys = {key: at for at, key in enumerate(wanted) if wanted[key] is dtype}
        chosen = entries[[*keys.values()]].ravel()
        at, ends = feature_starts[chosen], feature_ends[chosen]
        (starts, list_ends), is_absent = _body(data, at), at == ends
        _expect(is_absent | ((data[at] == _TAGS[dtype]) & (list_ends == ends)))
        lists, starts, ends = _items(data, np.minimum(starts, ends), ends)
        values, each = _values(joined, starts, ends, dtype)
        counts = np.bincount(lists, each, len(at)).astype(np.int64).reshape(-1, count)
        parts = np.split(values, counts.sum(1).cumsum()[:-1])
        found.update(zip(keys, map(Column, parts, counts, is_absent.reshape(-1, count))))
    return found
