"""The kernels for packed strings. Each gives None for what it leaves to the op's plain kernel."""

from __future__ import annotations

from functools import partial

import numpy as np

from tfmini._core.packed import Packed


def _between(codes: np.ndarray, first: bytes, last: bytes) -> np.ndarray:
    return codes - first[0] <= last[0] - first[0]  # what is below wraps around


def _in_other_case(first: bytes, last: bytes, x: Packed, *, way: str) -> Packed | None:
    if way and not x.is_ascii:
        return None
    changed = _between(x.codes, first, last).view(np.uint8) * 32
    changed ^= x.codes
    return Packed(changed, x.starts, x.sizes)


lower, upper = partial(_in_other_case, b"A", b"Z"), partial(_in_other_case, b"a", b"z")


def length(x: Packed, *, way: str) -> np.ndarray | None:
    return x.sizes if way == "BYTE" or x.is_ascii else None


def substr(x: Packed, pos: np.ndarray, count: np.ndarray, *, unit: str) -> Packed | None:
    if pos.ndim or (unit != "BYTE" and not x.is_ascii) or x.sizes.min() < abs(start := int(pos)):
        return None
    skipped = x.sizes + start if start < 0 else start
    sizes = x.sizes - skipped
    return Packed(x.codes, x.starts + skipped, sizes if count < 0 else sizes.clip(None, int(count)))


def split(x: Packed, sep: np.ndarray, *, maxsplit: int) -> list[np.ndarray | Packed] | None:
    if maxsplit >= 0 or len(separator := sep.item()) > 1:
        return None
    if separator:
        last = (x.codes == separator[0]) & x.inside()  # the byte after each piece
        starts = np.sort(np.append(x.starts, np.flatnonzero(last) + 1), kind="stable")
        last[x.starts + x.sizes] = True
        ends = np.flatnonzero(last)
    else:
        in_word = x.inside() & ~(_between(x.codes, b"\t", b"\r") | (x.codes == ord(" ")))
        changes = in_word.copy()
        changes[1:] ^= in_word[:-1]
        starts, ends = np.flatnonzero(changes).reshape(-1, 2).T.copy()
    splits = np.append(starts.searchsorted(x.starts), len(starts))
    return [splits, Packed(x.codes, starts, ends - starts)]
