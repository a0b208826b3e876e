"""Hashes of strings. They equal TensorFlow's, since trained embeddings depend on them."""

from __future__ import annotations

import functools
import struct
from typing import Any

import numpy as np
import siphash24

from tfmini._core import rows, rules
from tfmini._core.dispatch import dispatchable, elementwise_dispatchable
from tfmini._core.dtypes import DATA, STRING, int64, uint8, uint64
from tfmini._core.errors import ArgumentError, must_be
from tfmini._core.indices import static_int
from tfmini._core.op import Array, Namespace, Op
from tfmini._core.packed import Packed
from tfmini._core.sizes import unknown
from tfmini._core.tensor import Operand, Tensor
from tfmini._core.values import Value
from tfmini._ops.strings.farmhash import fingerprints
from tfmini._ops.strings.strings import on_values


def _fast(xp: Namespace, x: Array | Packed, *, num_buckets: int) -> Array:
    whole = (hashes := fingerprints(x)) // num_buckets  # `%` is slower
    whole *= num_buckets
    hashes -= whole
    return hashes.view(np.int64)


def _strong(xp: Namespace, x: Array, *, num_buckets: int, key: tuple[int, int]) -> Array:
    secret = struct.pack("<2Q", *(word % 2**64 for word in key))
    digests = b"".join([siphash24.siphash24(text, key=secret).digest() for text in x.flat])
    return np.frombuffer(digests, "<u8").reshape(x.shape) % np.uint64(num_buckets)


def _rule(x: Value, **_: object) -> Value:
    return Value(int64, x.shape)


_bucketing = functools.partial(Op, operands={"input": STRING}, rule=_rule, rows=rows.apart)
_FAST = _bucketing("to_hash_bucket_fast", kernel=_fast, packed=functools.partial(_fast, np))
_STRONG = _bucketing("to_hash_bucket_strong", kernel=_strong)
FINGERPRINT = Op(
    "fingerprint",
    {"input": STRING},
    lambda x: Value(uint64, x.shape),
    lambda xp, x: fingerprints(x),
)


def _buckets(num_buckets: Any, op: str) -> int:
    count = static_int(num_buckets, op, "num_buckets")
    if not 0 < count < 2**63:
        raise ArgumentError(f"{op}: `num_buckets` is {count}, but must be 1 or more.")
    return count


@elementwise_dispatchable
def to_hash_bucket_fast(input: Operand, num_buckets: int, name: str | None = None) -> Tensor:
    """Each string's FarmHash fingerprint, modulo `num_buckets`.

    >>> tf.strings.to_hash_bucket_fast(["cat", "cat"], 1000).shape
    TensorShape([2])
    """
    return _FAST(input, num_buckets=_buckets(num_buckets, "to_hash_bucket_fast"))


@dispatchable
def to_hash_bucket_strong(
    input: Operand, num_buckets: int, key: Any, name: str | None = None
) -> Tensor:
    """Each string's SipHash under a `key` of two integers, modulo `num_buckets`.

    >>> tf.strings.to_hash_bucket_strong(["cat", "cat"], 1000, [1, 2]).shape
    TensorShape([2])
    """
    op = "to_hash_bucket_strong"
    if not isinstance(key, list | tuple) or len(key) != 2:
        raise must_be(op, "key", key, "a list of two integers")
    words, count = tuple(static_int(word, op, "key") for word in key), _buckets(num_buckets, op)
    return on_values(lambda x: _STRONG(x, num_buckets=count, key=words), input)


def _rows_kernel(xp: Namespace, x: Array) -> Array:
    flat = x.reshape(len(x), -1)
    found = fingerprints(flat) if x.dtype.hasobject else flat
    if not x.dtype.hasobject or flat.shape[1] != 1:
        found = fingerprints(np.array([row.tobytes() for row in found], object))
    return found.astype("<u8").view(np.uint8).reshape(-1, 8)


def _rows_rule(x: Value) -> Value:
    return Value(uint8, ((rules.at_least(x.shape, 1, "data") or [unknown()])[0], 8))


_ROWS = Op(
    "fingerprint", {"data": DATA}, _rows_rule, _rows_kernel, runs_on="host", id="fingerprint_rows"
)


@dispatchable
def fingerprint(data: Operand, method: str = "farmhash64", name: str | None = None) -> Tensor:
    """Eight bytes of FarmHash for each slice along the first axis."""
    if method not in ("farmhash64", b"farmhash64"):
        raise must_be("fingerprint", "method", method, "'farmhash64'")
    return _ROWS(data)
