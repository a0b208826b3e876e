"""Keeping the scratch memory of a large executable from one call to the next.

XLA's CPU runtime asks malloc for it at each call. glibc would map so large a block afresh, and the
page faults take as long as a network's arithmetic. It does reuse a free block of the main thread's
heap, so one is left there before each call, which `inline.py` runs on that thread.
"""

from __future__ import annotations

import ctypes
import functools
import mmap
import os
import platform
import weakref

from tfmini._core import limits

_KEPT_FROM, _KEPT_UP_TO = 2**24, limits.MEMORY // 4
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_MMAP_MAX = -1, -3, -4
# Setting any of those stops glibc from raising the thresholds itself, as it would up to these.
_MAPPED_FROM, _TRIMMED_FROM, _MOST_MAPPED = 2**25, 2**26, 2**16
_HUGE_PAGE = 2**21
_sizes: list[int] = []  # of each Scratch


@functools.cache
def _glibc() -> ctypes.CDLL | None:
    """None too where the user has tuned malloc."""
    is_tuned = any(name.startswith(("MALLOC_", "GLIBC_TUNABLES")) for name in os.environ)
    if is_tuned or platform.libc_ver()[0] != "glibc":
        return None
    libc = ctypes.CDLL(None)
    libc.malloc.restype = libc.sbrk.restype = ctypes.c_size_t
    libc.malloc.argtypes = libc.free.argtypes = libc.sbrk.argtypes = [ctypes.c_size_t]
    libc.madvise.argtypes = ctypes.c_size_t, ctypes.c_size_t, ctypes.c_int
    libc.mallopt(_M_MMAP_THRESHOLD, _MAPPED_FROM)
    return libc


def _set_limit(libc: ctypes.CDLL) -> None:
    most = _TRIMMED_FROM + max(_sizes, default=0) * 5 // 4
    libc.mallopt(_M_TRIM_THRESHOLD, most if most < 2**31 else -1)


@functools.cache
def keep_freed_arrays() -> None:
    """Until it has seen a large one, glibc unmaps NumPy's temporaries and faults them in anew."""
    if libc := _glibc():
        _set_limit(libc)


def _release(libc: ctypes.CDLL, size: int) -> None:
    _sizes.remove(size)
    _set_limit(libc)
    libc.malloc_trim(0)


class Scratch:
    """The room that one executable needs. The heap gives it back when this is dropped."""

    def __init__(self, libc: ctypes.CDLL, size: int) -> None:
        self.libc, self.size = libc, size
        _sizes.append(size)
        _set_limit(libc)
        weakref.finalize(self, _release, libc, size).atexit = False

    @classmethod
    def of_size(cls, size: int) -> Scratch | None:
        if size >= _HUGE_PAGE:
            keep_freed_arrays()  # which is enough for a small block, in any thread's heap
        libc = _glibc() if _KEPT_FROM <= size <= _KEPT_UP_TO else None
        return None if libc is None else cls(libc, size + _HUGE_PAGE)

    def make_room(self) -> None:
        libc, end = self.libc, self.libc.sbrk(0)
        libc.mallopt(_M_MMAP_MAX, 0)
        block = libc.malloc(self.size)
        libc.mallopt(_M_MMAP_MAX, _MOST_MAPPED)
        if block and (grown := libc.sbrk(0) - end) > 0:
            if grown > max(self.size // 2, _TRIMMED_FROM):
                libc.malloc_trim(0)  # the last such block has been split, or a compiler has left
            libc.madvise(block & -mmap.PAGESIZE, self.size, mmap.MADV_HUGEPAGE)
        libc.free(block)
