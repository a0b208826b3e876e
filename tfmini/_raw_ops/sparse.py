"""Op types of sparse and ragged tensors, which take and give their parts."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import tfmini as tf
from tfmini._core.tensor import Tensor
from tfmini._raw_ops.table import raw_op, raw_ops, static


def parts(x: Any) -> list[Tensor]:
    return [x.indices, x.values, x.dense_shape]


def _sparse(indices: Tensor, values: Tensor | None, shape: Tensor) -> Any:
    values = tf.range(tf.shape(indices, tf.int64)[0]) if values is None else values
    return tf.SparseTensor(tf.cast(indices, tf.int64), values, tf.cast(shape, tf.int64))


def _ragged(values: Tensor, splits: list[Tensor]) -> Any:
    return tf.RaggedTensor.from_nested_row_splits(values, splits, validate=False)


@raw_op("SparseToDense")
def _to_dense(
    at: Tensor, shape: Tensor, values: Tensor, default: Tensor, validate_indices: bool
) -> Tensor:
    at = at if at.shape.rank == 2 else tf.reshape(at, [-1, tf.size(shape)])
    values = tf.broadcast_to(values, tf.shape(at)[:1])
    return tf.sparse.to_dense(_sparse(at, values, shape), default, validate_indices)


@raw_op("SparseFillEmptyRows")
def _filled(indices: Tensor, values: Tensor, shape: Tensor, default: Tensor) -> list[Tensor]:
    filled, empty = tf.sparse.fill_empty_rows(_sparse(indices, values, shape), default)
    sources = tf.sparse.fill_empty_rows(_sparse(indices, None, shape), -1)[0].values
    places = tf.range(tf.size(sources, tf.int64))
    return [
        filled.indices,
        filled.values,
        empty,
        tf.math.unsorted_segment_sum(places, sources, tf.size(values)),
    ]


def _with_dense(combine: Callable[[Tensor, Tensor], Tensor]) -> Callable[..., Tensor]:
    return lambda at, values, shape, x: combine(values, tf.gather_nd(tf.broadcast_to(x, shape), at))


def _segments(how: str) -> Callable[..., Tensor]:
    def function(data: Tensor, indices: Tensor, ids: Tensor, count: Any = None) -> Tensor:
        if how != "sqrt_n":
            return getattr(tf.sparse, f"segment_{how}")(data, indices, ids, count)
        rows = tf.sparse.segment_sum(tf.ones_like(data), indices, ids, count)
        return tf.sparse.segment_sum(data, indices, ids, count) / tf.sqrt(tf.maximum(rows, 1))

    return function


def _set_operation(a: Any, b: Any, set_operation: str, validate_indices: bool) -> list[Tensor]:
    if "-" in set_operation:
        return parts(tf.sets.difference(a, b, set_operation == "a-b", validate_indices))
    function = tf.sets.union if set_operation == "union" else tf.sets.intersection
    return parts(function(a, b, validate_indices))


def _columns(indices: Any, values: Any, shapes: Any, dense: list[Tensor]) -> list[Any]:
    return [*map(_sparse, indices, values, shapes), *dense]


@raw_op("SparseCross")
def _cross(*inputs: Any, hashed_output: bool, num_buckets: int, hash_key: int) -> list[Tensor]:
    if hashed_output:
        return parts(tf.sparse.cross_hashed(_columns(*inputs), num_buckets, hash_key))
    return parts(tf.sparse.cross(_columns(*inputs)))


def _weights(x: Any, values: Tensor) -> Any:
    """Shaped as `x` is. An empty tensor stands for no weights."""
    if values.shape.num_elements() == 0:
        return None
    return values if isinstance(x, Tensor) else x.with_values(values)


def _counted(x: Any, size: Tensor, weights: Any, binary_output: bool) -> Tensor:
    axis, given = -1 if x.shape.rank == 2 else None, _weights(x, weights)
    return tf.math.bincount(x, given, size, size, weights.dtype, None, axis, binary_output)


def _sparse_counts(x: object, weights: Tensor, binary_output: bool, **lengths: int) -> list[Tensor]:
    least, most = [None if lengths[key] < 0 else lengths[key] for key in ("minlength", "maxlength")]
    return parts(tf.sparse.bincount(x, _weights(x, weights), -1, least, most, binary_output))


@raw_op("RaggedGather")
def _ragged_gather(
    splits: list[Tensor], values: Tensor, at: Tensor, OUTPUT_RAGGED_RANK: int
) -> Any:
    rows: Any = tf.gather(_ragged(values, splits), tf.reshape(at, [-1]))
    sizes = tf.shape(at, splits[0].dtype)
    count = OUTPUT_RAGGED_RANK - len(splits)  # the axes of `at` after its first
    outer = [tf.range(tf.reduce_prod(sizes[: i + 1]) + 1) * sizes[i + 1] for i in range(count)]
    return [*outer, *rows.nested_row_splits][max(-count, 0) :], rows.flat_values


@raw_op("RaggedTensorToTensor")
def _padded(
    shape: Tensor,
    values: Tensor,
    default: Tensor,
    rows: list[Tensor],
    row_partition_types: list[str],
) -> Tensor:
    count: Any = None
    levels = []
    for kind, each in zip(row_partition_types, rows):
        if kind != "FIRST_DIM_SIZE":
            levels.append((kind, each, count))
        count = (
            each
            if kind == "FIRST_DIM_SIZE"
            else each[-1]
            if kind == "ROW_SPLITS"
            else tf.size(each, each.dtype)
        )
    x: Any = values
    for kind, each, count in reversed(levels):
        if kind == "ROW_SPLITS":
            x = _ragged(x, [each])
        else:
            x = tf.RaggedTensor.from_value_rowids(x, each, count, validate=False)
    known = tf.get_static_value(shape, partial=True) if shape.shape.rank else None
    if known is None and not shape.shape.rank:
        return x.to_tensor(default)
    if known is not None and None not in list(known):
        return x.to_tensor(default, shape=[None if n < 0 else int(n) for n in known])
    return x.to_tensor(
        default, shape=tf.where(shape < 0, x.bounding_shape(out_type=shape.dtype), shape)
    )


def _of_sparse(function: Callable[..., object]) -> Callable[..., Any]:
    """For an op whose first three inputs are a sparse tensor."""
    return lambda *inputs, **attrs: function(_sparse(*inputs[:3]), *inputs[3:], **attrs)


def _of_two(function: Callable[..., object]) -> Callable[..., Any]:
    return _of_sparse(lambda a, *rest, **attrs: function(a, _sparse(*rest[:3]), *rest[3:], **attrs))


def _reduced(name: str, sparse: bool) -> Callable[..., Any]:
    def function(x: object, axes: Tensor, keep_dims: bool, **_: object) -> Any:
        found = getattr(tf.sparse, name)(x, static(axes, "the axes"), keep_dims, sparse)
        return parts(found) if sparse else found

    return _of_sparse(function)


raw_ops(
    {
        "SparseReorder": _of_sparse(lambda x, **_: parts(tf.sparse.reorder(x))[:2]),
        "SparseReshape": lambda at, old, new: parts(tf.sparse.reshape(_sparse(at, None, old), new))[
            ::2
        ],
        "SparseSlice": _of_sparse(
            lambda x, start, size, **_: parts(tf.sparse.slice(x, start, size))
        ),
        "SparseSplit": lambda axis, *x, num_split: [
            *zip(*map(parts, tf.sparse.split(_sparse(*x), num_split, static(axis, "the axis"))))
        ],
        "SparseConcat": lambda *xs, concat_dim: parts(
            tf.sparse.concat(concat_dim, [*map(_sparse, *xs)])
        ),
        "SparseSoftmax": _of_sparse(lambda x, **_: tf.sparse.softmax(x).values),
        "SparseAdd": _of_two(lambda a, b, threshold, **_: parts(tf.sparse.add(a, b, threshold))),
        "SparseSparseMaximum": _of_two(lambda a, b, **_: parts(tf.sparse.maximum(a, b))[:2]),
        "SparseSparseMinimum": _of_two(lambda a, b, **_: parts(tf.sparse.minimum(a, b))[:2]),
        "SparseTensorDenseAdd": _of_sparse(lambda a, b, **_: tf.sparse.add(a, b)),
        "SparseTensorDenseMatMul": _of_sparse(
            lambda a, b, adjoint_a, adjoint_b, **_: tf.sparse.sparse_dense_matmul(
                a, b, adjoint_a, adjoint_b
            )
        ),
        "SparseDenseCwiseAdd": _with_dense(tf.add),
        "SparseDenseCwiseMul": _with_dense(tf.multiply),
        "SparseDenseCwiseDiv": _with_dense(tf.divide),
        "SparseReduceSum": _reduced("reduce_sum", False),
        "SparseReduceSumSparse": _reduced("reduce_sum", True),
        "SparseReduceMax": _reduced("reduce_max", False),
        "SparseReduceMaxSparse": _reduced("reduce_max", True),
        "SparseSegmentSum SparseSegmentSumWithNumSegments": _segments("sum"),
        "SparseSegmentMean SparseSegmentMeanWithNumSegments": _segments("mean"),
        "SparseSegmentSqrtN SparseSegmentSqrtNWithNumSegments": _segments("sqrt_n"),
        "SparseCrossV2": lambda *xs: parts(
            tf.sparse.cross(_columns(*xs[:4]), separator=static(xs[4], "the separator"))
        ),
        "SparseBincount": _of_sparse(
            lambda x, n, weights, binary_output, **_: _counted(x, n, weights, binary_output)
        ),
        "RaggedBincount": lambda splits, x, n, weights, binary_output: _counted(
            _ragged(x, [splits]), n, weights, binary_output
        ),
        "DenseCountSparseOutput": _sparse_counts,
        "SparseCountSparseOutput": _of_sparse(_sparse_counts),
        "RaggedCountSparseOutput": lambda splits, x, weights, **attrs: _sparse_counts(
            _ragged(x, [splits]), weights, **attrs
        ),
        "DenseToDenseSetOperation": _set_operation,
        "DenseToSparseSetOperation": lambda a, *b, T, **attrs: _set_operation(
            a, _sparse(*b), **attrs
        ),
        "SparseToSparseSetOperation": _of_two(
            lambda a, b, T, **attrs: _set_operation(a, b, **attrs)
        ),
        "SetSize": _of_sparse(lambda x, validate_indices, **_: tf.sets.size(x, validate_indices)),
        "EditDistance": _of_two(lambda a, b, normalize, **_: tf.edit_distance(a, b, normalize)),
        "RaggedRange": lambda *bounds: tf.nest.flatten(tf.ragged.range(*bounds), True)[::-1],
        "RaggedTensorToSparse": lambda splits, values: parts(_ragged(values, splits).to_sparse()),
    }
)
