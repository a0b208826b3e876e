"""Sparse tensors as strings, and compressed strings."""

from __future__ import annotations

import zlib

import numpy as np

from tfmini._core import rules
from tfmini._core.convert import as_tensor
from tfmini._core.dispatch import dispatchable
from tfmini._core.dtypes import ANY, INDEX, STRING, DType, as_dtype, int64, string
from tfmini._core.errors import ArgumentError, DataLossError, InvalidArgumentError, brief
from tfmini._core.op import Array, Namespace, Op
from tfmini._core.sizes import unknown
from tfmini._core.tensor import Operand, Tensor
from tfmini._core.values import Value
from tfmini._io.raw import read_tensor, serialize_tensor, serialized
from tfmini._io.streams import WINDOW_BITS, as_compression
from tfmini._ops.array.join import stack
from tfmini._ops.array.shapes import ensure_shape
from tfmini._ops.sparse.tensor import SparseTensor
from tfmini._ops.strings.strings import each


def _parts(op: str, x: SparseTensor, out_type: DType) -> list[Tensor]:
    if not isinstance(x, SparseTensor) or as_dtype(out_type) is not string:
        raise ArgumentError(
            f"{op}: it turns a SparseTensor into tf.string, not {brief(x)} into {out_type!r}."
        )
    return [x.indices, x.values, x.dense_shape]


def _split(xp: Namespace, indices: Array, values: Array, shape: Array) -> Array:
    if len(shape) < 2 or not ((indices[:, 0] >= 0) & (indices[:, 0] < shape[0])).all():
        raise InvalidArgumentError(
            f"serialize_many_sparse: `sp_input` has shape {shape.tolist()}, but needs two axes or "
            "more, and its indices within them."
        )
    order = np.argsort(indices[:, 0], kind="stable")
    groups = np.split(order, np.searchsorted(indices[order, 0], np.arange(1, shape[0])))
    rows = [(indices[at, 1:], values[at], shape[1:]) for at in groups[: shape[0]]]
    return np.array([[*map(serialized, row)] for row in rows], object).reshape(-1, 3)


def _joined(xp: Namespace, rows: Array, *, dtype: DType) -> list[Array]:
    parts = [[*map(read_tensor, row, (int64, dtype, int64))] for row in rows]
    if not parts or any(
        (i.shape, s.shape) != ((v.size, s.size), parts[0][2].shape) or v.ndim != 1
        for i, v, s in parts
    ):
        raise InvalidArgumentError(
            "deserialize_many_sparse: `serialized_sparse` must hold sparse tensors of one rank."
        )
    indices, values, shapes = zip(*parts)
    numbered = [np.insert(own, 0, number, 1) for number, own in enumerate(indices)]
    return [np.concatenate(numbered), np.concatenate(values), np.r_[len(rows), np.max(shapes, 0)]]


def _joined_rule(rows: Value, *, dtype: DType) -> list[Value]:
    rules.merge(rows.shape, (unknown(), 3), "`serialized_sparse` and [N, 3]")
    count, axes = unknown(), unknown()
    return [Value(int64, (count, axes)), Value(dtype, (count,)), Value(int64, (axes,))]


def _inflated(xp: Namespace, x: Array, *, compression_type: str) -> Array:
    try:
        return each(lambda item: zlib.decompress(item, WINDOW_BITS[compression_type]), x)
    except zlib.error as error:
        raise DataLossError(
            f"decode_compressed: `bytes` is no {compression_type}: {error}."
        ) from None


_SPLIT = Op(
    "serialize_many_sparse",
    {"indices": INDEX, "values": ANY, "dense_shape": INDEX},
    lambda *_: Value(string, (unknown(), 3)),
    _split,
    runs_on="host",
)
_JOIN = Op("deserialize_many_sparse", {"serialized_sparse": STRING}, _joined_rule, _joined)
_INFLATE = Op("decode_compressed", {"bytes": STRING}, rules.same_shape, _inflated)


def serialize_sparse(
    sp_input: SparseTensor, out_type: DType = string, name: str | None = None
) -> Tensor:
    """Three strings: the serialised indices, values and shape."""
    return stack([*map(serialize_tensor, _parts("serialize_sparse", sp_input, out_type))])


def serialize_many_sparse(
    sp_input: SparseTensor, out_type: DType = string, name: str | None = None
) -> Tensor:
    """serialize_sparse of each slice along the first axis."""
    return _SPLIT(*_parts(_SPLIT.name, sp_input, out_type))


@dispatchable
def deserialize_many_sparse(
    serialized_sparse: Operand, dtype: DType, rank: int | None = None, name: str | None = None
) -> SparseTensor:
    """Rows of serialize_sparse as one sparse tensor, which is as large as the largest."""
    indices, values, shape = _JOIN(serialized_sparse, dtype=as_dtype(dtype))
    return SparseTensor(ensure_shape(indices, [None, rank]), values, ensure_shape(shape, [rank]))


@dispatchable
def decode_compressed(
    bytes: Operand, compression_type: str = "", name: str | None = None
) -> Tensor:
    """Each string, less its "GZIP" or "ZLIB" compression."""
    kind = as_compression(compression_type, _INFLATE.name)
    return _INFLATE(bytes, compression_type=kind) if kind else as_tensor(bytes, string)
