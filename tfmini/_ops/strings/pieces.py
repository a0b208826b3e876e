"""Cutting strings into pieces, and joining pieces again."""

from __future__ import annotations

import functools
import itertools
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from tfmini._core import rows, rules
from tfmini._core.convert import as_tensor
from tfmini._core.dispatch import dispatch_for, dispatchable, elementwise_dispatchable
from tfmini._core.dtypes import INDEX, STRING, int64, string
from tfmini._core.errors import ArgumentError, InvalidArgumentError, brief
from tfmini._core.indices import static_index, static_int
from tfmini._core.op import Array, Namespace, Op
from tfmini._core.sizes import Shape, unknown
from tfmini._core.tensor import Operand, Tensor
from tfmini._core.values import Value
from tfmini._ops import runs
from tfmini._ops.arguments import one_of
from tfmini._ops.array.create import fill
from tfmini._ops.array.gather import as_indices, take
from tfmini._ops.array.join import concat
from tfmini._ops.array.reshape import reshape
from tfmini._ops.array.shapes import ensure_shape
from tfmini._ops.math.elementwise import maximum, minimum
from tfmini._ops.ragged import RaggedTensor
from tfmini._ops.ragged.broadcasting import on_flat_values
from tfmini._ops.ragged.indexing import boolean_mask
from tfmini._ops.ragged.partition import RowPartition
from tfmini._ops.ragged.reductions import reduced
from tfmini._ops.ragged.tensor import (
    Ragged,
    RaggedOperand,
    as_ragged_or_tensor,
    rank_of,
    with_ragged_rank,
)
from tfmini._ops.strings import on_packed
from tfmini._ops.strings.strings import as_bytes, each, join, reduce_join


def cut(op: str, input: RaggedOperand, into: Callable[[Tensor], list[Tensor]]) -> list[Ragged]:
    """Strings of any shape, with a new ragged axis. `into(vector)` gives splits, and the values."""
    x = as_ragged_or_tensor(input, op, "input", string)
    rank = rank_of(x, op)
    if isinstance(x, Tensor) and rank < 2:
        splits, *results = into(reshape(x, [-1]))
        return [RaggedTensor(part, RowPartition(splits)) if rank else part for part in results]
    whole = with_ragged_rank(x, rank - 1, x._rows.dtype if isinstance(x, RaggedTensor) else int64)
    return [whole.with_flat_values(part) for part in cut(op, whole.flat_values, into)]


def cut_rule(x: Value, *dtypes: Any) -> list[Value]:
    (count,), total = rules.with_rank(x.shape, 1, "input"), unknown()
    return [Value(int64, (count + 1,)), *(Value(dtype, (total,)) for dtype in dtypes)]


def splits_of(rows: list[Any]) -> Array:
    return np.fromiter(itertools.accumulate(map(len, rows), initial=0), np.int64, len(rows) + 1)


def _split_rule(x: Value, sep: Value, *, maxsplit: int) -> list[Value]:
    rules.with_rank(sep.shape, 0, "sep")
    return cut_rule(x, string)


def _split_kernel(xp: Namespace, x: Array, sep: Array, *, maxsplit: int) -> list[Array]:
    separator = sep.item() or None
    pieces: list[bytes] = []  # a list for each string would keep the garbage collector busy
    splits, keeps_rest = [0], separator is None and maxsplit > 0
    for text in x.tolist():
        pieces += text.split(separator, maxsplit) if maxsplit else [text]
        if keeps_rest and len(pieces) - splits[-1] == maxsplit:
            pieces.append(b"")  # TensorFlow keeps the rest, even if that is nothing
        splits.append(len(pieces))
    return [np.array(splits, np.int64), np.fromiter(pieces, object, len(pieces))]


_SPLIT = Op(
    "split",
    {"input": STRING, "sep": STRING},
    _split_rule,
    _split_kernel,
    packed=on_packed.split,
    id="string_split",
    rows=rows.cutting,
)


@dispatchable
def split(
    input: RaggedOperand, sep: Operand | None = None, maxsplit: int = -1, name: str | None = None
) -> Ragged:
    """The parts of each string between separators, or by default between runs of white space.

    >>> tf.strings.split(["a,b,,c", "d"], ",")
    <tf.RaggedTensor [[b'a', b'b', b'', b'c'], [b'd']]>
    """
    most = max(-1, min(static_int(maxsplit, "split", "maxsplit"), 2**31))
    if not isinstance(input, RaggedTensor):
        input = as_tensor(input, hint=string, op="split", argument="input")
        input = ensure_shape(input, []) if input.ndim is None else input
    return cut("split", input, lambda x: _SPLIT(x, b"" if sep is None else sep, maxsplit=most))[0]


_BYTES = np.array([bytes([code]) for code in range(256)], object)
_BYTES_SPLIT = Op(
    "bytes_split",
    {"input": STRING},
    lambda x: cut_rule(x, string),
    lambda xp, x: [splits_of(x), _BYTES[np.frombuffer(b"".join(x), np.uint8)]],
    rows=rows.cutting,
)


@dispatchable
def bytes_split(input: RaggedOperand, name: str | None = None) -> Ragged:
    """The bytes of each string, as strings.

    >>> tf.strings.bytes_split(["ab", "c"])
    <tf.RaggedTensor [[b'a', b'b'], [b'c']]>
    """
    return cut("bytes_split", input, _BYTES_SPLIT)[0]


def _substr_rule(x: Value, pos: Value, length: Value, *, unit: str) -> Shape:
    rules.merge(pos.shape, length.shape, "`pos` and `len`")
    return rules.elementwise(x, pos, length)


def _substr_kernel(xp: Namespace, x: Array, pos: Array, length: Array, *, unit: str) -> Array:
    def part(text: Any, start: int, count: int) -> Any:
        if not -len(text) <= start <= len(text):
            raise InvalidArgumentError(f"substr: `pos` {start} is out of range for {brief(text)}.")
        start += len(text) * (start < 0)
        return text[start : start + count if count >= 0 else None]

    def characters(text: bytes, start: int, count: int) -> bytes:
        lossless = "utf-8", "surrogateescape"
        return part(text.decode(*lossless), start, count).encode(*lossless)

    if unit == "BYTE" and not pos.ndim and not length.ndim:
        start, count = int(pos), int(length)
        if not start or min(map(len, x.flat), default=0) >= abs(start):
            to_end = count < 0 or start < 0 <= start + count
            return each(operator.itemgetter(slice(start, None if to_end else start + count)), x)
    return np.frompyfunc(part if unit == "BYTE" else characters, 3, 1)(x, pos, length)


_SUBSTR = Op(
    "substr",
    {"input": STRING, "pos": INDEX, "len": INDEX},
    _substr_rule,
    _substr_kernel,
    packed=on_packed.substr,
)


@elementwise_dispatchable
def substr(
    input: Operand, pos: Operand, len: Operand, unit: str = "BYTE", name: str | None = None
) -> Tensor:
    """Up to `len` bytes or "UTF8_CHAR"s from `pos`, which counts from the end if negative.

    >>> tf.strings.substr(["hello", "world"], -3, 2).numpy().tolist()
    [b'll', b'rl']
    """
    one_of("substr", "unit", unit, ("BYTE", "UTF8_CHAR"))
    return _SUBSTR(input, pos, len, unit=unit)


def _segments_rule(x: Value, ids: Value, *, num_segments: Shape, separator: bytes) -> Shape:
    count = rules.only(rules.as_sizes(num_segments, "num_segments"), "num_segments")
    row = rules.under_ids(x.shape, ids.shape, ("inputs", "segment_ids"))
    return None if row is None else (count, *row)


def _segments_kernel(
    xp: Namespace, x: Array, ids: Array, *, num_segments: tuple[int], separator: bytes
) -> Array:
    inner, flat = x.shape[ids.ndim :], ids.ravel()
    if (outside := (flat < 0) | (flat >= num_segments[0])).any():
        raise InvalidArgumentError(
            f"unsorted_segment_join: `segment_ids` has {flat[outside][0]}, but each must be from 0 "
            f"to below `num_segments`, {num_segments[0]}."
        )
    order = flat.argsort(kind="stable")
    bounds = [*itertools.pairwise(flat[order].searchsorted(range(num_segments[0] + 1)).tolist())]
    columns = x.reshape(flat.size, math.prod(inner))[order].T.tolist()
    joined = [separator.join(each[a:b]) for a, b in bounds for each in columns]
    return np.fromiter(joined, object, len(joined)).reshape(*num_segments, *inner)


_SEGMENT_JOIN = Op(
    "unsorted_segment_join",
    {"inputs": STRING, "segment_ids": INDEX},
    _segments_rule,
    _segments_kernel,
    indices=("num_segments",),
)


@dispatchable
def unsorted_segment_join(
    inputs: Operand,
    segment_ids: Operand,
    num_segments: Operand,
    separator: Any = "",
    name: str | None = None,
) -> Tensor:
    """Join the rows that share an id, in their order.

    >>> tf.strings.unsorted_segment_join(["a", "b", "c"], [1, 0, 1], 2, "-").numpy().tolist()
    [b'b', b'a-c']
    """
    op = "unsorted_segment_join"
    ids, between = as_indices(segment_ids, op, "segment_ids"), as_bytes(separator, op, "separator")
    return _SEGMENT_JOIN(inputs, ids, num_segments=num_segments, separator=between)


@dispatch_for(reduce_join, RaggedTensor)
def _reduce_join(inputs: RaggedTensor, axis: Any, keepdims: bool, separator: Any) -> Ragged:
    combine = functools.partial(unsorted_segment_join, separator=separator)
    dense = functools.wraps(reduce_join)(functools.partial(reduce_join, separator=separator))
    return reduced(dense, combine, inputs, axis, keepdims)


@dispatch_for(join, RaggedTensor)
def _join(inputs: Any, separator: Any) -> Ragged:
    def joined(**parts: Tensor) -> Tensor:
        return join(list(parts.values()), separator)

    return on_flat_values(joined, {f"inputs[{i}]": x for i, x in enumerate(inputs)}, "join")


@dispatchable
def ngrams(
    data: RaggedOperand,
    ngram_width: Any,
    separator: Any = " ",
    pad_values: Any = None,
    padding_width: int | None = None,
    preserve_short_sequences: bool = False,
    name: str | None = None,
) -> Ragged:
    """Along the last axis, each run of `ngram_width` strings, joined. It may be a list of widths.

    >>> tf.strings.ngrams(["a", "b"], 2, pad_values=("<", ">")).numpy().tolist()
    [b'< a', b'a b', b'b >']
    """
    op = "ngrams"
    x, widths = (
        as_ragged_or_tensor(data, op, "data", string),
        static_index(ngram_width, op, "ngram_width"),
    )
    ends = pad_values if isinstance(pad_values, list | tuple) else (pad_values, pad_values)
    if min(widths, default=0) < 1 or len(ends) != 2 or not rank_of(x, op):
        raise ArgumentError(
            f"{op}: `data` has shape {x.shape}, `ngram_width` is {list(widths)} and `pad_values` "
            f"{brief(pad_values)}. It needs an axis, widths above 0, and one or two strings."
        )
    if padding_width is not None and (padding_width < 1 or pad_values is None):
        raise ArgumentError(f"{op}: `padding_width` must be 1 or more, and needs `pad_values`.")
    margin = 0 if pad_values is None else padding_width or max(widths) - 1

    def padded(rows: RaggedTensor, count: int) -> Any:
        if not count:
            return rows
        left, right = (
            fill([rows._rows._count(), count], as_bytes(e, op, "pad_values")) for e in ends
        )
        return concat([left, rows, right], 1)

    def of_rows(rows: RaggedTensor) -> Any:
        if isinstance(rows.values, RaggedTensor):
            return rows.with_values(of_rows(rows.values))
        found: list[Any] = [
            _windows(padded(rows, min(margin, n - 1)), n, separator) for n in widths
        ]
        if preserve_short_sequences:
            short = (sum(each.row_lengths() for each in found) == 0) & (rows.row_lengths() > 0)
            whole = reduce_join(padded(rows, margin), 1, separator=separator)
            found.append(boolean_mask(whole[:, None], short[:, None]))
        return concat(found, 1)

    if isinstance(x, RaggedTensor):
        return of_rows(with_ragged_rank(x, rank_of(x, op) - 1, x._rows.dtype))
    *outer, length = (runs.length(x, axis=axis) for axis in range(rank_of(x, op)))
    flat = of_rows(with_ragged_rank(reshape(x, [math.prod(outer), length]), 1, int64)).values
    return reshape(flat, [*outer, _ngram_count(length, widths, margin, preserve_short_sequences)])


def _ngram_count(length: Any, widths: tuple[int, ...], margin: int, preserve: bool) -> Any:
    count = sum(maximum(length + 2 * min(margin, n - 1) - n + 1, 0) for n in widths)
    return maximum(count, minimum(length, 1)) if preserve else count


def _windows(rows: RaggedTensor, width: int, separator: Any) -> RaggedTensor:
    starts, splits = runs.spans(
        rows.row_starts(), maximum(rows._rows.row_lengths() - (width - 1), 0)
    )
    words = [take(rows.flat_values, starts + offset, 0) for offset in range(width)]
    return RaggedTensor(join(words, separator), RowPartition(splits))
