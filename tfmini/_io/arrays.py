"""Arrays of any dtype as plain numbers, for files and for messages between workers."""

from __future__ import annotations

import itertools
import math

import numpy as np

from tfmini._core.dtypes import DType, string


def encode(array: np.ndarray) -> np.ndarray:
    """`array` as real numbers in C order."""
    if array.dtype.hasobject:
        lengths = np.array([len(item) for item in array.flat], "<u8")
        return np.frombuffer(b"".join([lengths.tobytes(), *array.flat]), np.uint8)
    array = np.asarray(array, order="C")
    return np.atleast_1d(array).view(array.real.dtype) if array.dtype.kind == "c" else array


def cut(data: bytes, lengths: list[int], start: int) -> np.ndarray:
    """A vector of the strings that follow one another from `start` on."""
    ends = itertools.pairwise(itertools.accumulate(lengths, initial=start))
    return np.array([data[start:end] for start, end in ends], object)


def decode(stored: np.ndarray, dtype: DType, shape: list[int]) -> np.ndarray:
    if dtype is not string:
        return stored.view(dtype.numpy).reshape(shape)
    data, count = stored.tobytes(), math.prod(shape)
    return cut(data, np.frombuffer(data, "<u8", count).tolist(), 8 * count).reshape(shape)
