"""Op types of sparse and ragged tensors."""

from __future__ import annotations

import functools
from typing import Any

import tfmini as tf
from tfmini._core.tensor import Tensor
from tfmini._raw_ops.numbers import weights_for
from tfmini._raw_ops.table import by_name, raw_op, raw_ops, static, whole


def _numbered(indices: Tensor, shape: Tensor) -> Any:
    return whole(indices, tf.range(tf.shape(indices, tf.int64)[0]), shape)


@raw_op("SparseToDense")
def _to_dense(
    at: Tensor, shape: Tensor, values: Tensor, default: Tensor, validate_indices: bool
) -> Tensor:
    at = at if at.shape.rank == 2 else tf.reshape(at, [-1, tf.size(shape)])
    values = tf.broadcast_to(values, tf.shape(at)[:1])
    return tf.sparse.to_dense(whole(at, values, shape), default, validate_indices)


@raw_op("SparseFillEmptyRows")
def _filled(x: Any, default: Tensor) -> list[Tensor]:
    filled, empty = tf.sparse.fill_empty_rows(x, default)
    sources = tf.sparse.fill_empty_rows(_numbered(x.indices, x.dense_shape), -1)[0].values
    places = tf.range(tf.size(sources, tf.int64))
    moved = tf.math.unsorted_segment_sum(places, sources, tf.size(x.values))
    return [filled.indices, filled.values, empty, moved]


@raw_op("SparseReshape")
def _reshaped(indices: Tensor, old: Tensor, new: Tensor) -> list[Tensor]:
    found = tf.sparse.reshape(_numbered(indices, old), new)
    return [found.indices, found.dense_shape]


def _at(x: Any, dense: Tensor) -> Tensor:
    return tf.gather_nd(tf.broadcast_to(dense, x.dense_shape), x.indices)


@raw_op("DenseToDenseSetOperation", "DenseToSparseSetOperation", "SparseToSparseSetOperation")
def _set_operation(a: Any, b: Any, set_operation: str, validate_indices: bool) -> Any:
    if "-" in set_operation:
        return tf.sets.difference(a, b, set_operation == "a-b", validate_indices)
    function = tf.sets.union if set_operation == "union" else tf.sets.intersection
    return function(a, b, validate_indices)


@raw_op("SparseCross")
def _cross(sparse: Any, dense: Any, hashed_output: bool, num_buckets: int, hash_key: int) -> Any:
    if hashed_output:
        return tf.sparse.cross_hashed(sparse + dense, num_buckets, hash_key)
    return tf.sparse.cross(sparse + dense)


@raw_op("SparseCrossV2")
def _joined_cross(sparse: list[Any], dense: list[Tensor], separator: Tensor) -> Any:
    return tf.sparse.cross(sparse + dense, separator=static(separator, "the separator"))


@raw_op("DenseCountSparseOutput", "SparseCountSparseOutput", "RaggedCountSparseOutput")
def _counts(x: object, weights: Tensor, binary_output: bool, minlength: int, maxlength: int) -> Any:
    least, most = [None if length < 0 else length for length in (minlength, maxlength)]
    return tf.sparse.bincount(x, weights_for(x, weights), -1, least, most, binary_output)


@raw_op("RaggedGather")
def _ragged_gather(x: Any, at: Tensor, PARAMS_RAGGED_RANK: int, OUTPUT_RAGGED_RANK: int) -> Any:
    rows: Any = tf.gather(x, tf.reshape(at, [-1]))
    sizes = tf.shape(at, x.row_splits.dtype)
    count = OUTPUT_RAGGED_RANK - PARAMS_RAGGED_RANK  # the axes of `at` after its first
    outer = [tf.range(tf.reduce_prod(sizes[: i + 1]) + 1) * sizes[i + 1] for i in range(count)]
    return [*outer, *rows.nested_row_splits][max(-count, 0) :], rows.flat_values


@raw_op("RaggedTensorToTensor")
def _padded(shape: Tensor, x: Any, default: Tensor, rows: Any, row_partition_types: Any) -> Tensor:
    levels, count = [], None
    for kind, each in zip(row_partition_types, rows):
        if kind == "FIRST_DIM_SIZE":
            count = each
        else:
            levels.append((kind, each, count))
            count = each[-1] if kind == "ROW_SPLITS" else tf.size(each, each.dtype)
    for kind, each, count in reversed(levels):
        if kind == "ROW_SPLITS":
            x = whole(each, x)
        else:
            x = tf.RaggedTensor.from_value_rowids(x, each, count, validate=False)
    if not shape.shape.rank:
        return x.to_tensor(default)
    if (known := tf.get_static_value(shape, partial=True)) is not None and None not in list(known):
        return x.to_tensor(default, shape=[None if n < 0 else int(n) for n in known])
    bounds = x.bounding_shape(out_type=shape.dtype)
    return x.to_tensor(default, shape=tf.where(shape < 0, bounds, shape))


def _reduced(name: str, sparse: bool, x: object, axes: Tensor, keep_dims: bool) -> Any:
    return getattr(tf.sparse, name)(x, static(axes, "the axes"), keep_dims, sparse)


by_name("sparse", "Reorder Slice Add", "Sparse{}")
by_name("sparse", "Maximum Minimum", "SparseSparse{}")
by_name("sparse", "SegmentSum SegmentMean SegmentSqrtN", "Sparse{} Sparse{}WithNumSegments")
by_name("io", "SerializeSparse SerializeManySparse DeserializeManySparse")
raw_ops(
    {
        "SparseSplit": lambda at, x, num_split: tf.sparse.split(x, num_split, static(at, "axis")),
        "SparseConcat": lambda xs, concat_dim: tf.sparse.concat(concat_dim, xs),
        "SparseSoftmax": lambda x: tf.sparse.softmax(x).values,
        "SparseTensorDenseAdd": "sparse.add",
        "SparseTensorDenseMatMul": "sparse.sparse_dense_matmul",
        "SparseDenseCwiseAdd": lambda x, dense: x.values + _at(x, dense),
        "SparseDenseCwiseMul": lambda x, dense: x.values * _at(x, dense),
        "SparseDenseCwiseDiv": lambda x, dense: x.values / _at(x, dense),
        "SparseReduceSum": functools.partial(_reduced, "reduce_sum", False),
        "SparseReduceSumSparse": functools.partial(_reduced, "reduce_sum", True),
        "SparseReduceMax": functools.partial(_reduced, "reduce_max", False),
        "SparseReduceMaxSparse": functools.partial(_reduced, "reduce_max", True),
        "SetSize": "sets.size",
        "EditDistance": "edit_distance",
        "RaggedRange": lambda *bounds: tf.nest.flatten(tf.ragged.range(*bounds), True)[::-1],
        "RaggedTensorToSparse": lambda x: x.to_sparse(),
    }
)
