"""Numbers too small to be normal count as zero, going into arithmetic and coming out.

TensorFlow and XLA set the processor so while their kernels run, and here NumPy's get the same.
"""

from __future__ import annotations

import ctypes
import platform
import sys
from collections.abc import Callable
from typing import ParamSpec, TypeVar

import numpy as np

P = ParamSpec("P")
R = TypeVar("R")

if sys.platform == "win32":
    _control, _MASK = ctypes.PyDLL("ucrtbase")._controlfp, 0x03000000  # _MCW_DN
    _KEEPING, _FLUSHING = 0, 0x01000000

    def _mode() -> object:
        return _control(0, 0)

    def _set(mode: object) -> object:
        return _control(mode, _MASK)
else:
    _SSE, _ARM = 0x8040, 1 << 24  # flush-to-zero with denormals-are-zero in MXCSR; FZ in FPCR
    # Which word of C's fenv_t is that register. On other processors no engine flushes.
    _WORD, _BITS = {
        ("linux", "x86_64"): (7, _SSE),
        ("linux", "aarch64"): (0, _ARM),
        ("darwin", "x86_64"): (1, _SSE),
        ("darwin", "arm64"): (2, _ARM),
    }.get((sys.platform, platform.machine()), (0, 0))
    _c, _Environment = ctypes.PyDLL(None), ctypes.c_uint32 * 16
    _set = _c.fesetenv

    def _mode() -> ctypes.Array[ctypes.c_uint32]:
        _c.fegetenv(found := _Environment())
        return found

    _KEEPING, _FLUSHING = _mode(), _mode()
    _FLUSHING[_WORD] |= _BITS

np.finfo(np.float32), np.finfo(np.float64)  # NumPy measures these once, and must see denormals


def _in_mode(mode: object, function: Callable[P, R]) -> Callable[P, R]:
    def call(*args: P.args, **kwargs: P.kwargs) -> R:
        before = _mode()
        try:
            _set(mode)
            return function(*args, **kwargs)
        finally:
            _set(before)

    return call


def flushed(function: Callable[P, R]) -> Callable[P, R]:
    """The function, with denormals as zeros."""
    return _in_mode(_FLUSHING, function)


def kept(function: Callable[P, R]) -> Callable[P, R]:
    """The function as Python would run it, and the threads that it starts, within `flushed`."""
    return _in_mode(_KEEPING, function)
