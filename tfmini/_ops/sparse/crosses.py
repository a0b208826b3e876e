"""Feature crosses: in each row, every way to take one value from each input."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np

from tfmini._core.convert import as_tensor
from tfmini._core.dispatch import dispatchable
from tfmini._core.dtypes import int64, string, uint64
from tfmini._core.errors import ShapeError, must_be
from tfmini._core.indices import static_int
from tfmini._core.tensor import Operand, Tensor
from tfmini._ops import runs
from tfmini._ops.array.cast import cast
from tfmini._ops.array.gather import gather
from tfmini._ops.array.join import stack
from tfmini._ops.math.bits import right_shift
from tfmini._ops.runs import require
from tfmini._ops.sparse.counting import all_present
from tfmini._ops.sparse.tensor import SparseTensor, reorder, sizes_of
from tfmini._ops.strings.hashing import FINGERPRINT
from tfmini._ops.strings.strings import as_string, join

_DEFAULT_KEY = 0xDECAFCAFFE
_MULTIPLIER = np.uint64(0xC6A4A7935BD1E995)


def _crossed(op: str, inputs: object, convert: Any, combine: Any) -> SparseTensor:
    if not isinstance(inputs, list | tuple) or not inputs:
        raise must_be(op, "inputs", inputs, "a list of tensors")
    # As in TensorFlow, whose hashes depend on it, the sparse inputs come first.
    ordered = sorted(inputs, key=lambda x: not isinstance(x, SparseTensor))
    parts = [reorder(all_present(x, op, "inputs")) for x in ordered]
    count = sizes_of(parts[0], op, 2)[0]
    for x in parts:
        if x.shape.rank not in (2, None) or not (x.dtype.is_integer or x.dtype is string):
            raise ShapeError(
                f"{op}: `inputs` has {x.dtype.name} of shape {x.shape}, but takes matrices of "
                "integers or strings."
            )
        found = sizes_of(x, op, 2)[0]
        require(found == count, f"{op}: the `inputs` have {{}} and {{}} rows.", count, found)
    lengths = [runs.tally(x.indices[:, 0], count) for x in parts]
    ways: Any = math.prod(lengths)
    splits = runs.splits_of(ways)
    rows = runs.owners(splits, splits[-1])
    rest = places = runs.counting(runs.length(rows)) - gather(splits, rows)
    chosen: list[Tensor] = []
    for x, own in zip(parts[::-1], lengths[::-1]):
        base = gather(own, rows)
        chosen.append(gather(convert(x.values), gather(runs.splits_of(own), rows) + rest % base))
        rest //= base
    sizes = [count, runs.greatest(ways)]
    return SparseTensor(stack([rows, places], 1), combine(chosen[::-1]), sizes)


@dispatchable
def cross(
    inputs: object, name: str | None = None, separator: Operand | None = None
) -> SparseTensor:
    """The crosses of matrices, as strings joined by `separator`, which is by default "_X_".

    >>> tf.sparse.cross([tf.constant([["a", "b"]]), tf.constant([[1]])]).values.numpy().tolist()
    [b'a_X_1', b'b_X_1']
    """
    between = "_X_" if separator is None else separator
    return _crossed("cross", inputs, as_string, lambda chosen: join(chosen, between))


def _mixed(x: Tensor) -> Tensor:
    return x ^ right_shift(x, 47)


def _chained(hashed: Tensor, value: Tensor) -> Tensor:
    """TensorFlow's way to join two fingerprints."""
    both = (_mixed(value * _MULTIPLIER) * _MULTIPLIER) ^ (hashed ^ _MULTIPLIER)
    return _mixed(_mixed(both * _MULTIPLIER) * _MULTIPLIER)


@dispatchable
def cross_hashed(
    inputs: object, num_buckets: int = 0, hash_key: int | None = None, name: str | None = None
) -> SparseTensor:
    """The crosses of matrices, as TensorFlow's hashes of them, modulo `num_buckets` unless 0.

    >>> tf.sparse.cross_hashed([tf.constant([["a", "b"]]), tf.constant([[1]])], 100).shape
    TensorShape([1, 2])
    """
    op = "cross_hashed"
    buckets, key = static_int(num_buckets, op, "num_buckets"), hash_key or _DEFAULT_KEY
    require(buckets >= 0, f"{op}: `num_buckets` is {{}}, which is negative.", buckets)

    def convert(values: Tensor) -> Tensor:
        return FINGERPRINT(values) if values.dtype is string else cast(cast(values, int64), uint64)

    def combine(chosen: list[Tensor]) -> Tensor:
        hashed = functools.reduce(_chained, chosen, as_tensor(np.uint64(key % 2**64)))
        return cast(hashed % (buckets or int64.max), int64)

    return _crossed(op, inputs, convert, combine)
