"""Exporters of the ops that make, move and select elements."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

import tfmini as tf
from tfmini._core.dtypes import DType
from tfmini._core.tensor import Tensor
from tfmini._ops.array.cast import in_32_bits
from tfmini._ops.array.subscript import _FAR
from tfmini._saved_model.export.table import (
    Index,
    alike,
    counting,
    export,
    exports,
    first,
    from_front,
    joined,
    moved,
    one,
    rank,
    raw,
    sizes,
    vector,
)


def _shape(x: Tensor, out_type: DType = tf.int64) -> Tensor:
    if x.dtype is tf.variant:
        return tf.reshape(raw.TensorListLength(x), [1])
    return raw.Shape(x, out_type=out_type)


def _sliced(
    x: Tensor, axis: int, start: Any = None, stop: Any = None, step: Any = 1, shrink: bool = False
) -> Tensor:
    """`x[start:stop:step]` along one axis."""
    at, count = (axis, axis + 1) if axis >= 0 else (1, 1 - axis)
    bit, others = 1 << at, (1 << count) - 1 - (1 << at)
    # TensorFlow's optimiser would take the masks of an ellipsis for those of the next axis.
    others &= ~int(axis < 0)
    bounds = [
        joined([fill if i != at or bound is None else bound for i in range(count)])
        for bound, fill in ((start, 0), (stop, 0), (step, 1))
    ]
    masks = {"ellipsis_mask": int(axis < 0), "shrink_axis_mask": bit * shrink}
    masks["begin_mask"] = others | bit * (start is None)
    masks["end_mask"] = others | bit * (stop is None)
    return raw.StridedSlice(x, *bounds, **masks)


@exports("pick", "row", "TensorArray.read")
def _pick(x: Tensor, index: Tensor, axis: int) -> Tensor:
    return _sliced(x, axis, one(index), one(index) + 1, shrink=True)


def _bound(x: Tensor) -> Any:
    return None if tf.get_static_value(x) == _FAR + 1 else one(x)


@exports("window")
def _window(x: Tensor, start: Tensor, axis: int, length: Index) -> Tensor:
    if x.dtype is tf.variant:  # a loaded list loses its last element
        return raw.TensorListResize(x, one(length))
    bounds = getattr(start._value, "node", None)
    if bounds and bounds.op.id == "subscript_bounds":  # so that x[a:b] is one node again
        _, begin, end, step = map(Tensor, bounds.operands)
        if tf.get_static_value(step) == 1:
            return _sliced(x, axis, _bound(begin), _bound(end))
    return _sliced(x, axis, one(start), one(start) + one(length))


@exports("subscript_bounds")
def _bounds(size: Tensor, start: Tensor, stop: Tensor, step: Tensor) -> list[Tensor]:
    taken = _sliced(counting(one(size)), 0, _bound(start), _bound(stop), one(step))
    low, some = tf.reduce_min(taken), tf.size(taken) > 0
    return [tf.where(some, low, 0), tf.where(some, tf.reduce_max(taken) - low + 1, 0)]


def _placed(x: Tensor, part: Tensor, rows: Tensor, axis: int, add: bool = False) -> Tensor:
    scatter = raw.TensorScatterAdd if add else raw.TensorScatterUpdate
    if axis == 0:
        if not part.shape[1:].num_elements():  # TensorFlow refuses to scatter empty rows
            count = tf.minimum(tf.size(rows, tf.int64), tf.size(part, tf.int64))
            rows, part = rows[:count], part[:count]
        return scatter(x, tf.expand_dims(rows, 1), part)
    return moved(_placed(moved(x, axis, 0), moved(part, axis, 0), rows, 0, add), 0, axis)


@exports("paste", "assign_element")
def _paste(x: Tensor, part: Tensor, start: Tensor, axis: int, add: bool) -> Tensor:
    begin = tf.where(one(start) < 0, one(start) + sizes(x)[axis], one(start))
    return _placed(x, part, begin + counting(sizes(part)[axis]), axis, add)


@exports("sum_like")
def _sum_like(x: Tensor, like: Tensor) -> Tensor:
    if x.dtype is tf.variant:
        return x
    return raw.Reshape(raw.Sum(x, raw.BroadcastGradientArgs(sizes(x), sizes(like))[1]), sizes(like))


def _numbered(x: Tensor) -> Tensor:
    return tf.reshape(counting(tf.size(x, tf.int64)), sizes(x))


def _gathered(combine: Callable[..., Tensor], updates: Tensor, places: Tensor, x: Tensor) -> Tensor:
    flat = combine(tf.reshape(updates, [-1]), tf.reshape(places, [-1]), tf.size(x, tf.int64))
    return tf.reshape(flat, sizes(x))


@exports("add_at")
def _add_at(x: Tensor, indices: Tensor, updates: Tensor, axis: Index, batch_dims: int) -> Tensor:
    places = tf.gather(_numbered(x), indices, None, axis, batch_dims)
    return x + _gathered(raw.UnsortedSegmentSum, updates, places, x)


_SCATTERS = {"set": "TensorScatterUpdate", "min": "TensorScatterMin", "max": "TensorScatterMax"}
_SCATTERS |= {"add": "TensorScatterAdd", "subtract": "TensorScatterSub"}


@exports("scatter")
def _scatter(x: Tensor, indices: Tensor, updates: Tensor, how: str, ignore: bool = False) -> Tensor:
    if how in ("multiply", "divide"):
        places = tf.gather_nd(_numbered(x), indices)
        return getattr(tf, how)(x, _gathered(raw.UnsortedSegmentProd, updates, places, x))
    return getattr(raw, _SCATTERS[how])(x, indices, updates, bad_indices_policy="IGNORE" * ignore)


@exports("indices_with_batch")
def _with_batch(_: Tensor, indices: Tensor, batch_dims: int) -> Tensor:
    column, axes = joined(sizes(indices)[:-1], [1]), counting(rank(indices))
    counters = [
        tf.broadcast_to(tf.reshape(counting(column[i]), tf.where(axes == i, column, 1)), column)
        for i in range(batch_dims)
    ]
    return tf.concat([*counters, tf.cast(indices, tf.int64)], -1)


@exports("masked_rows")
def _masked_rows(x: Tensor, mask: Tensor, axis: int) -> Tensor:
    start = axis % rank(x)
    return tf.reshape(x, joined(sizes(x)[:start], [tf.size(mask)], sizes(x)[start + rank(mask) :]))


@exports("linspace")
def _linspace(start: Tensor, stop: Tensor, num: Index, axis: Index) -> Tensor:
    last, steps = tf.maximum(tf.cast(one(num), tf.int64) - 1, 1), counting(one(num))
    start, stop = start[..., None], stop[..., None]
    inside = start + tf.cast(steps, start.dtype) * ((stop - start) / tf.cast(last, start.dtype))
    return moved(tf.where(steps == 0, start, tf.where(steps == last, stop, inside)), -1, axis)


def _pairs(paddings: Index) -> Tensor:
    return tf.reshape(vector(paddings), [-1, 2])


@exports("untile")
def _untile(g: Tensor, x: Tensor, multiples: Index) -> Tensor:
    apart = tf.reshape(g, tf.reshape(tf.stack([vector(multiples), sizes(x)], 1), [-1]))
    return raw.Sum(apart, 2 * counting(rank(x)))


@exports("reshape")
def _reshape(x: Tensor, shape: Index, missing: Any = None) -> Tensor:
    if missing:  # TensorFlow cannot work out a -1 of an empty tensor
        count = missing[0] * tf.reduce_prod(tf.gather(sizes(x), vector(missing[1])))
        shape = tf.where(vector(shape) == -1, count, vector(shape))
    return raw.Reshape(x, vector(shape))


@exports("range_steps")
def _steps(start: Tensor, limit: Tensor, delta: Tensor) -> Tensor:
    if not start.dtype.is_integer:
        return tf.math.ceil(abs((limit - start) / delta))
    if start.dtype.size < 8 or tf.get_static_value(delta) == 1:
        return -((one(start) - one(limit)) // one(delta))
    span = tf.cast(tf.maximum(start, limit) - tf.minimum(start, limit), tf.uint64)  # may pass int64
    count = tf.cast((span - 1) // tf.cast(abs(delta), tf.uint64), tf.int64) + 1
    return tf.where(span == 0, 0, tf.where((start < limit) == (delta > 0), count, -1))


@exports("fill_like")
def _fill_like(x: Tensor, dtype: DType | None, value: Any) -> Tensor:
    if (dtype or x.dtype) is tf.variant:
        return raw.ZerosLike(x)
    return raw.Fill(sizes(x), tf.constant(value, dtype or x.dtype))


@exports("eye")
def _eye(num_rows: Index, num_columns: Index, batch_shape: Index, dtype: DType) -> Tensor:
    matrix = tf.cast(counting(one(num_rows))[:, None] == counting(one(num_columns)), dtype)
    return tf.broadcast_to(matrix, joined(vector(batch_shape), sizes(matrix)))


@exports("diag")
def _diag(x: Tensor, padding: Tensor, k: Index, rows: Index, columns: Index, align: str) -> Tensor:
    # Unless it is plain, TensorFlow infers a wrong shape from None sizes, or refuses them.
    given = k, rows, columns
    if any(isinstance(each, Tensor) for each in given) or given != ((0,), (-1,), (-1,)):
        x = raw.PlaceholderWithDefault(x, shape=None)
    return raw.MatrixDiagV3(x, vector(k), one(rows), one(columns), padding, align=align)


@exports("roll")
def _roll(x: Tensor, shift: Index, axis: Index, back: bool) -> Tensor:
    """TensorFlow would cut a shift to 32 bits."""
    lengths = tf.maximum(tf.gather(sizes(x), from_front(x, axis)), 1)
    return raw.Roll(x, vector(shift) % lengths * (-1) ** back, vector(axis))


def _unless_list(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    return lambda x, *rest, **attrs: x if x.dtype is tf.variant else function(x, *rest, **attrs)


export(
    {
        **alike("InvertPermutation"),
        "identity": first,
        "results": lambda *results: [*results],
        "stop_gradient": "StopGradient",
        "ensure_shape": _unless_list(
            lambda x, shape: (
                x if tf.TensorShape(shape).rank is None else raw.EnsureShape(x, shape=shape)
            )
        ),
        "cast": lambda x, dtype: x != 0 if dtype.is_bool else raw.Cast(x, DstT=dtype),
        "bitcast": lambda x, dtype: raw.Bitcast(x, type=dtype),
        "shape": _shape,
        "size": lambda x, out_type: raw.Size(x, out_type=out_type),
        "rank": lambda x, out_type: raw.Rank(x),
        "size_along": lambda x, out_type, axis: _pick(_shape(x), tf.constant(axis), 0),
        "reshape_like": lambda x, like: raw.Reshape(x, sizes(like)),
        "broadcast_like branch_upstream": _unless_list(
            lambda x, like: raw.BroadcastTo(x, tf.shape(like))
        ),
        "broadcast_to": lambda x, shape: raw.BroadcastTo(x, vector(shape)),
        "broadcast_dynamic_shape": "BroadcastArgs",
        "stretch": lambda x, like: tf.reshape(
            tf.broadcast_to(x, joined(tf.ones_like(sizes(x)), sizes(like))), sizes(like)
        ),
        "expand_dims": lambda x, axis: raw.ExpandDims(x, one(axis)),
        "squeeze": lambda x, axis: raw.Squeeze(x, squeeze_dims=axis),
        "fill": lambda value, dims: raw.Fill(vector(dims), value),
        "range": lambda start, delta, count: (
            start + tf.cast(raw.Range(np.int64(0), one(count), np.int64(1)), start.dtype) * delta
        ),
        "stride": lambda x, axis, step: _sliced(x, axis, step=one(step)),
        "paste_strided": lambda x, part, axis, step: _placed(
            x, part, _sliced(counting(sizes(x)[axis]), 0, step=one(step)), axis
        ),
        "slice": lambda x, begin, size, origin: raw.Slice(x, vector(begin), vector(size)),
        "add_block": lambda x, part, begin: (
            x + raw.Pad(part, tf.stack([vector(begin), sizes(x) - sizes(part) - vector(begin)], 1))
        ),
        "concat": lambda *values, axis: raw.ConcatV2(values, tf.cast(one(axis), tf.int32)),
        "split": lambda x, num, sizes, axis: (
            raw.Split(one(axis), x, num_split=num)
            if isinstance(sizes, tuple) and not sizes
            else raw.SplitV(x, vector(sizes), one(axis), num_split=num)
        ),
        "split_like": lambda x, *parts, axis: tf.split(
            x, [sizes(p)[one(axis)] for p in parts], axis
        ),
        "stack": lambda *values, axis: raw.Pack(values, axis=axis),
        "unstack": "Unpack",
        "pack_index": lambda *items: raw.Pack([*map(one, items)]),
        "reverse": lambda x, axis: raw.ReverseV2(x, vector(axis)),
        "transpose": lambda x, perm, inverse: raw.Transpose(
            x, (raw.InvertPermutation if inverse else first)(from_front(x, perm))
        ),
        "matrix_transpose": moved,
        "reverse_sequence": lambda x, lengths, seq_axis, batch_axis: raw.ReverseSequence(
            x, lengths, seq_dim=seq_axis, batch_dim=batch_axis
        ),
        "tile": lambda x, multiples: raw.Tile(x, vector(multiples)),
        "repeat_input": lambda x: tf.reshape(
            x, joined(tf.ones([tf.maximum(1 - rank(x), 0)], tf.int64), sizes(x))
        ),
        "repeat_counts": lambda counts, size: tf.broadcast_to(counts, size),
        "repeat_sources": lambda counts, total: tf.searchsorted(
            tf.cumsum(counts), counting(one(total)), "right", tf.int64
        ),
        "pad": lambda x, value, paddings, mode: (
            raw.PadV2(x, _pairs(paddings), value)
            if mode == "CONSTANT"
            else raw.MirrorPad(x, _pairs(paddings), mode=mode)
        ),
        "unpad": lambda g, x, paddings, mode: (
            raw.Slice(g, vector(paddings)[::2], sizes(x))
            if mode == "CONSTANT"
            else raw.MirrorPadGrad(g, _pairs(paddings), mode=mode)
        ),
        "one_hot": lambda at, on, off, depth, axis: raw.OneHot(at, one(depth), on, off, axis=axis),
        "select": "SelectV2",
        "where": "Where",
        "mask_positions": lambda mask: tf.reshape(raw.Where(tf.reshape(mask, [-1])), [-1]),
        "unique": lambda x, out_idx: raw.UniqueWithCounts(in_32_bits(x), out_idx=out_idx),
        "gather take": lambda x, at, axis, batch_dims: raw.GatherV2(
            x, at, one(axis), batch_dims=batch_dims
        ),
        "gather_nd": lambda x, at, ignore=False: raw.GatherNd(
            x, at, bad_indices_policy="IGNORE" * ignore
        ),
        "slice_rows": lambda values, at, x: tf.reshape(values, joined([tf.size(at)], sizes(x)[1:])),
        "diag_part": lambda x, padding, k, align, strict=False: raw.MatrixDiagPartV3(
            x, vector(k), padding, align=align
        ),
        "band_part": "MatrixBandPart",
    }
)
