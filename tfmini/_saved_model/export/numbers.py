"""Exporters of arithmetic, reductions, sorting, segments and assertions."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import tfmini as tf
from tfmini._core.dtypes import DType
from tfmini._core.tensor import Tensor
from tfmini._ops.array.cast import in_32_bits
from tfmini._ops.debugging.assertions import CLAIMS
from tfmini._saved_model.export.table import (
    Index,
    alike,
    as_rows,
    complex_like,
    counting,
    export,
    exports,
    joined,
    moved,
    one,
    rank,
    raw,
    sizes,
    split_axes,
    vector,
    with_rows,
)


@exports("add", "assign_add")
def _add(x: Tensor, y: Tensor) -> Tensor:
    if x.dtype is tf.variant:
        return raw.AddN([x, y])
    return (raw.Add if x.dtype is tf.string else raw.AddV2)(x, y)


@exports("subtract", "assign_sub")
def _subtract(x: Tensor, y: Tensor) -> Tensor:
    """Widened, or TensorFlow's optimiser may fuse it into a SquaredDifference with no kernel."""
    wide = tf.int64 if x.dtype.is_integer and x.dtype is not tf.int32 else x.dtype
    return raw.Sub(tf.cast(x, wide), tf.cast(y, wide))


def _reduction(op_type: str) -> Callable[..., Tensor]:
    return lambda x, axis, keepdims: getattr(raw, op_type)(
        x, tf.cast(vector(axis), tf.int32), keep_dims=keepdims
    )


def _kept(reduced: Tensor, x: Tensor, axis: Index) -> Tensor:
    chosen = tf.reduce_any(counting(rank(x))[:, None] == split_axes(x, axis)[1], 1)
    return tf.reshape(reduced, tf.where(chosen, 1, sizes(x)))


@exports("share_out")
def _share_out(g: Tensor, x: Tensor, axis: Index, keepdims: bool) -> Tensor:
    count = tf.reduce_prod(tf.gather(sizes(x), split_axes(x, axis)[1]))
    spread = g if keepdims or g.shape.rank == 0 else _kept(g, x, axis)
    return tf.broadcast_to(spread / tf.cast(count, g.dtype), sizes(x))


@exports("rows")
def _rows(x: Tensor, axis: Index) -> Tensor:
    """A matrix whose columns are some axes, and whose rows are the others."""
    groups = split_axes(x, axis)
    counts = [tf.reduce_prod(tf.gather(sizes(x), axes)) for axes in groups]
    return tf.reshape(tf.transpose(x, tf.concat(groups, 0)), counts)


@exports("from_rows")
def _from_rows(matrix: Tensor, like: Tensor, axis: Index) -> Tensor:
    order = tf.concat(split_axes(like, axis), 0)
    return tf.transpose(
        tf.reshape(matrix, tf.gather(sizes(like), order)), tf.math.invert_permutation(order)
    )


@exports("reduce_logsumexp")
def _logsumexp(x: Tensor, axis: Index, keepdims: bool) -> Tensor:
    peak = tf.reduce_max(x, axis, True)
    peak = tf.stop_gradient(tf.where(tf.math.is_finite(peak), peak, 0))
    result = tf.math.log(tf.reduce_sum(tf.exp(x - peak), axis, keepdims))
    return result + tf.reshape(peak, sizes(result))


def _along(function: Callable[..., Tensor], axis: int, *tensors: Tensor) -> Tensor:
    """Apply a function of matrices' rows along an axis."""
    lined = [moved(x, axis, -1) for x in tensors]
    return moved(with_rows(function(*map(as_rows, lined)), lined[0]), -1, axis)


def _keys(x: Tensor) -> Tensor:
    """Integers in the order of `x`, with both zeros equal and NaN the greatest."""
    if not x.dtype.is_floating:
        return x
    whole = tf.int64 if x.dtype is tf.float64 else tf.int32
    magnitudes = tf.bitcast(abs(in_32_bits(x)), whole)
    return tf.where(x != x, whole.max, tf.where(x < 0, -magnitudes, tf.where(x > 0, magnitudes, 0)))


@exports("argsort")
def _argsort(x: Tensor, axis: int, descending: bool) -> Tensor:
    """TopKV2 keeps equal elements in their order, but a NaN would leave the rest unsorted."""
    keys = _keys(x) if descending else ~_keys(x)
    return _along(lambda rows: raw.TopKV2(rows, tf.shape(rows)[1])[1], axis, keys)


@exports("top_k")
def _top_k(x: Tensor, k: Index, index_type: DType) -> list[Tensor]:
    positions = raw.TopKV2(_keys(x), tf.cast(one(k), tf.int32))[1]
    positions = tf.ensure_shape(positions, [None] * x.shape.rank) if x.shape.rank else positions
    return [_take_along(x, positions, -1), positions]


@exports("take_along")
def _take_along(x: Tensor, positions: Tensor, axis: int) -> Tensor:
    return _along(lambda x, at: raw.GatherV2(x, at, 1, batch_dims=1), axis, x, positions)


@exports("put_along")
def _put_along(values: Tensor, positions: Tensor, like: Tensor, axis: int) -> Tensor:
    def put(values: Tensor, at: Tensor, like: Tensor) -> Tensor:
        places = counting(sizes(like)[0])[:, None] * sizes(like)[1] + tf.cast(at, tf.int64)
        return tf.reshape(raw.UnsortedSegmentSum(values, places, tf.size(like)), sizes(like))

    return _along(put, axis, values, positions, tf.zeros_like(like))


@exports("searchsorted")
def _searchsorted(sequence: Tensor, values: Tensor, side: str, out_type: DType) -> Tensor:
    bound = raw.LowerBound if side == "left" else raw.UpperBound
    found = bound(as_rows(_keys(sequence)), as_rows(_keys(values)), out_type=out_type)
    found = tf.reshape(found, sizes(values))
    may_be_nan = side == "left" and values.dtype.is_floating
    return tf.where(values != values, 0, found) if may_be_nan else found


def _counts(ids: Tensor, totals: Tensor) -> Tensor:
    """The rows of each segment, at least 1, lined up with `totals`."""
    counts = raw.UnsortedSegmentSum(tf.ones_like(ids, tf.int64), ids, sizes(totals)[0])
    lined = tf.reshape(counts, joined(sizes(totals)[:1], tf.ones_like(sizes(totals)[1:])))
    return tf.cast(tf.maximum(lined, 1), totals.dtype)


def _summable(x: Tensor) -> Tensor:
    wide = tf.uint64 if x.dtype.is_unsigned else tf.int64
    return tf.cast(x, wide) if x.dtype.is_integer else in_32_bits(x)


@exports("unsorted_segment_mean")
def _segment_mean(data: Tensor, ids: Tensor, num_segments: Index) -> Tensor:
    totals = raw.UnsortedSegmentSum(_summable(data), ids, one(num_segments))
    return totals / _counts(ids, totals)


@exports("spread_segments")
def _spread(segments: Tensor, ids: Tensor, mean: bool) -> Tensor:
    segments = segments / _counts(ids, segments) if mean else segments
    blank = tf.zeros(joined([1], sizes(segments)[1:]), segments.dtype)
    return tf.gather(tf.concat([blank, segments], 0), tf.maximum(tf.cast(ids, tf.int64), -1) + 1)


@exports("bincount")
def _bins(arr: Tensor, _: Tensor, length: Index, per_row: bool) -> Tensor:
    start: Any = 0
    if per_row:
        rows = counting(tf.size(arr)) // tf.reduce_prod(sizes(arr)[-1:])
        start = tf.reshape(tf.cast(rank(arr) == 2, tf.int64) * rows * one(length), sizes(arr))
    return tf.where((arr >= 0) & (arr < one(length)), start + arr, -1)


@exports("counts")
def _plain_counts(arr: Tensor, length: Index) -> Tensor:
    flat, size = tf.reshape(arr, [-1]), tf.cast(one(length), arr.dtype)
    return raw.DenseBincount(flat, size, tf.zeros([0], tf.int64))


def _needed(ids: Tensor) -> Tensor:
    return tf.maximum(tf.reduce_max(tf.cast(ids, tf.int64)), -1) + 1


def _either(logical: str, bitwise: str) -> Callable[..., Tensor]:
    return lambda *xs: getattr(raw, logical if xs[0].dtype.is_bool else bitwise)(*xs)


def _segments(how: str) -> dict[str, Callable[..., Tensor]]:
    """SegmentSum, SegmentMax, SegmentMin or SegmentProd, with its unsorted twin:
    UnsortedSegmentSum, UnsortedSegmentMax, UnsortedSegmentMin or UnsortedSegmentProd.
    """
    unsorted, ordered = getattr(raw, f"UnsortedSegment{how}"), getattr(raw, f"Segment{how}")
    return {
        f"unsorted_segment_{how.lower()}": lambda x, ids, num_segments: unsorted(
            x, ids, one(num_segments)
        ),
        f"segment_{how.lower()}": lambda x, ids, num_segments: ordered(x, ids),
        f"segment_{how.lower()}_count": _needed,
    }


def _running(op_type: str) -> Callable[..., Tensor]:
    return lambda x, axis, **attrs: getattr(raw, op_type)(x, tf.cast(one(axis), tf.int32), **attrs)


def _assertion(holds: Callable[..., Tensor], claim: str) -> Callable[..., Any]:
    def exporter(*operands: Tensor, message: str) -> Any:
        shown = [f"{message}{claim} does not hold:", *operands[:2]]
        return raw.Assert(tf.reduce_all(holds(*operands)), shown)

    return exporter


@exports("Assert")
def _assert(condition: Tensor, *data: Tensor, words: Any, summarize: int) -> Any:
    tensors = iter(data)
    shown = [next(tensors) if word is None else word for word in words]
    return raw.Assert(tf.reshape(condition, []), shown or [""], summarize=summarize)


@exports("assert_rank")
def _assert_rank(x: Tensor, rank: Index, wanted: str, message: str) -> Any:
    found = tf.cast(tf.rank(x), tf.int64)
    holds = found >= vector(rank) if wanted == "at least" else found == vector(rank)
    return raw.Assert(tf.reduce_any(holds), [f"{message}rank:", found])


@exports("assert_shapes")
def _assert_shapes(*tensors: Tensor, patterns: Any, sizes: Index, message: str) -> Any:
    named: dict[Any, Tensor] = {}
    for x, pattern in zip(tensors, patterns):
        entries = pattern[1:] if pattern[:1] == (...,) else pattern or (1,)
        shape = tf.shape(tf.reshape(x, [1]) if x.shape.rank == 0 else x, tf.int64)
        for axis, entry in enumerate(entries, -len(entries)):
            if entry is not None:
                wanted = named.setdefault(entry, shape[axis]) if isinstance(entry, str) else entry
                wanted = vector(sizes)[one(wanted)] if isinstance(wanted, tuple) else wanted
                raw.Assert(shape[axis] == wanted, [f"{message}{pattern} does not fit", shape])
    return []


@exports("function")
def _named_sizes(*tensors: Tensor, names: Any) -> Any:
    named: dict[str, Tensor] = {}
    for x, pairs in zip(tensors, names):
        for axis, name in pairs:
            size = sizes(x)[axis]
            if named.setdefault(name, size) is not size:
                raw.Assert(size == named[name], [f"The sizes named {name!r} differ."])
    return []


export(
    {
        **alike("""Abs Sign Square Sqrt Rsqrt Reciprocal Exp Expm1 Log Log1p Pow Maximum Minimum
        SquaredDifference Xlogy Floor Ceil Rint IsNan IsInf IsFinite Equal NotEqual Less LessEqual
        Greater GreaterEqual LogicalAnd LogicalOr LogicalNot BitwiseAnd BitwiseOr BitwiseXor Invert
        LeftShift RightShift Sin Cos Tan Asin Acos Atan Atan2 Sinh Cosh Tanh Asinh Acosh Atanh
        Sigmoid Softplus Erfc Erfinv Ndtri Lgamma Igamma Igammac BesselI0 BesselI0e BesselI1
        BesselI1e Conj"""),
        "add_n": lambda *xs: raw.AddN(xs),
        "squared_deviation": "SquaredDifference",
        "multiply": "Mul",
        "divide": "RealDiv",
        "floordiv": "FloorDiv",
        "floormod": "FloorMod",
        "truncatemod": lambda x, y: (raw.FloorMod if x.dtype.is_unsigned else raw.TruncateMod)(
            x, y
        ),
        "negative": "Neg",
        "round": lambda x: raw.Round(x) if x.dtype.is_floating else x,
        "divide_no_nan": "DivNoNan",
        "multiply_no_nan": "MulNoNan",
        **alike("Zeta Dawsn Expint FresnelCos FresnelSin Spence BesselJ0 BesselJ1 BesselY0"),
        **alike("BesselY1 BesselK0 BesselK0e BesselK1 BesselK1e"),
        "logm": "MatrixLogarithm",
        "tridiagonal_solve": lambda rhs, bands: raw.TridiagonalSolve(bands, rhs),
        "check_every_op": lambda *_, **__: [],
        "nextafter": "NextAfter",
        "igamma_gradient": "IgammaGradA",
        "betainc": lambda *xs: raw.Betainc(*[tf.broadcast_to(x, sizes(sum(xs))) for x in xs]),
        "polygamma": lambda x, order: raw.Polygamma(order, x) if order else raw.Digamma(x),
        "erf": lambda x: raw.Erf(tf.where(abs(x) > 9, 9 * tf.sign(x), x)),  # else NaN at infinity
        "log_sigmoid": lambda x: -tf.math.softplus(-x),
        "complex": lambda x, y: raw.Complex(x, y, Tout=complex_like(x)),
        "real": lambda x: raw.Real(x, Tout=x.dtype.real_dtype),
        "imag": lambda x: raw.Imag(x, Tout=x.dtype.real_dtype),
        "complex_abs": lambda x: raw.ComplexAbs(x, Tout=x.dtype.real_dtype),
        "logical_xor": "NotEqual",
        "and": _either("LogicalAnd", "BitwiseAnd"),
        "or": _either("LogicalOr", "BitwiseOr"),
        "xor": _either("NotEqual", "BitwiseXor"),
        "invert_operator": _either("LogicalNot", "Invert"),
        "reduce_sum": _reduction("Sum"),
        "reduce_mean": _reduction("Mean"),
        "reduce_prod": _reduction("Prod"),
        "reduce_max": _reduction("Max"),
        "reduce_min": _reduction("Min"),
        "reduce_all": _reduction("All"),
        "reduce_any": _reduction("Any"),
        "keep_dims": _kept,
        "cumsum": _running("Cumsum"),
        "cumprod": _running("Cumprod"),
        "cumulative_logsumexp": _running("CumulativeLogsumexp"),
        "argmax": lambda x, axis, output_type: raw.ArgMax(x, tf.cast(one(axis), tf.int32)),
        "argmin": lambda x, axis, output_type: raw.ArgMin(x, tf.cast(one(axis), tf.int32)),
        "sort": lambda x, axis, descending: _take_along(x, _argsort(x, axis, descending), axis),
        **{key: f for how in ("Sum", "Max", "Min", "Prod") for key, f in _segments(how).items()},
        "segment_mean": lambda x, ids, num_segments: raw.SegmentMean(_summable(x), ids),
        "bins_needed segment_mean_count": _needed,
        "confusion_matrix": lambda labels, found, _, classes: (
            tf.reshape(labels, [-1]) * one(classes) + tf.reshape(found, [-1])
        ),
        **{name: _assertion(holds, claim) for name, (claim, holds) in CLAIMS.items()},
        "assert_near": _assertion(
            lambda x, y, rtol, atol: abs(x - y) < atol + rtol * abs(y), "x ~ y"
        ),
        "require": lambda holds, a, b, message: raw.Assert(tf.reduce_all(holds), [message, a, b]),
        "check_numerics": "CheckNumerics",
        "no_op": lambda *_: [],
    }
)
