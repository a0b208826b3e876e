"""Exporters of the ops on strings, records, files and sparse tensors."""

from __future__ import annotations

import re
from typing import Any

import tfmini as tf
from tfmini._core.dtypes import DType
from tfmini._core.tensor import Tensor
from tfmini._ops.ragged.conversion import padded_places
from tfmini._saved_model.export.table import (
    Index,
    alike,
    counting,
    export,
    exports,
    one,
    raw,
    refuse,
    sizes,
    vector,
)
from tfmini._saved_model.export.writer import Unwritable

_PRINTF = re.compile(r"%([-+ 0#]?)(\d*)(?:\.(\d+))?(\w)")


def _rows(x: Tensor, indices: Tensor, values: Tensor, _: Tensor) -> list[Tensor]:
    rows = tf.reshape(indices, [-1, 2])[:, 0]
    return [tf.searchsorted(rows, counting(sizes(x)[0] + 1), out_type=tf.int64), values]


@exports("as_string")
def _as_string(x: Tensor, pattern: bytes) -> Tensor:
    fill, width, precision, style = _PRINTF.findall(pattern.decode())[0]
    numbers = {"precision": int(precision or -1), "width": int(width or -1)}
    return raw.AsString(x, scientific=style == "e", shortest=style == "g", fill=fill, **numbers)


def _format(*inputs: Tensor, parts: tuple[str, ...], edge: int, depths: Any = ()) -> Tensor:
    if any(depths):
        raise Unwritable("TensorFlow has no op that formats a ragged tensor.")
    return raw.StringFormat(inputs, template="\0".join(parts), placeholder="\0", summarize=edge)


@exports("unicode_decode")
def _decode(x: Tensor, offsets: bool, encoding: str, errors: str, char: int, controls: bool) -> Any:
    attrs = {"errors": errors, "replacement_char": char, "replace_control_characters": controls}
    return raw.UnicodeDecodeWithOffsets(x, input_encoding=encoding, **attrs)


@exports("decode_csv")
def _decode_csv(records: Tensor, *defaults: Tensor, dialect: Any) -> Any:
    return raw.DecodeCSV(
        records,
        defaults,
        field_delim=dialect.delimiter,
        use_quote_delim=dialect.quotes,
        na_value=dialect.missing,
        select_cols=() if dialect.width == len(defaults) else dialect.selected,
    )


@exports("parse_example", "parse_single_example")
def _parse(serialized: Tensor, names: Tensor, *defaults: Tensor, fields: Any, single: bool) -> Any:
    sparse = [field for field in fields if field.form is tf.io.VarLenFeature]
    dense = [field for field in fields if field not in sparse]
    varies = [field.form is tf.io.FixedLenSequenceFeature for field in dense]
    fills = [
        tf.zeros([0], f.dtype)
        if f.default is None
        else tf.reshape(defaults[f.default], () if v else f.shape)
        for f, v in zip(dense, varies)
    ]
    keys = [tf.constant([field.key for field in group], tf.string) for group in (sparse, dense, ())]
    indices, values, shapes, found, *_ = raw.ParseExampleV2(
        *(serialized, names, *keys, fills),
        num_sparse=len(sparse),
        sparse_types=[field.dtype for field in sparse],
        dense_shapes=[(None,) * v + field.shape for field, v in zip(dense, varies)],
        ragged_value_types=[],
        ragged_split_types=[],
    )
    return [*zip(indices, values, shapes), found]


@exports("decode_raw")
def _decode_raw(x: Tensor, out_type: DType, fixed_length: Index, little_endian: bool) -> Tensor:
    read = {tf.uint32: tf.int32, tf.uint64: tf.int64}.get(out_type, out_type)  # the same bytes
    if isinstance(fixed_length, tuple) and not fixed_length:
        return raw.DecodeRaw(x, out_type=read, little_endian=little_endian)
    return raw.DecodePaddedRaw(x, one(fixed_length), out_type=read, little_endian=little_endian)


@exports("reorder")
def _order(indices: Tensor) -> Tensor:
    """SparseReorder is not stable, so each row ends in its own number. It reads no sizes."""
    count, width = sizes(indices)[0], sizes(indices)[1]
    rows = tf.concat([indices, counting(count)[:, None]], 1)
    order = raw.SparseReorder(rows, counting(count), tf.zeros([width + 1], tf.int64))[1]
    return tf.reshape(order, [-1, 1])


@exports("distinct_rows")
def _distinct(indices: Tensor) -> list[Tensor]:
    order = _order(indices)[:, 0]
    rows, count = tf.gather(indices, order), sizes(indices)[0]
    first = tf.concat([[True], tf.reduce_any(rows[1:] != rows[:-1], 1)], 0)[:count]
    places = tf.math.unsorted_segment_sum(tf.cumsum(tf.cast(first, tf.int64)) - 1, order, count)
    return [tf.boolean_mask(rows, first), places]


@exports("spans")
def _spans(starts: Tensor, lengths: Tensor, step: Tensor, total: Index) -> Tensor:
    shifts = tf.repeat(starts - tf.cumsum(lengths, exclusive=True) * step, lengths)
    return shifts + tf.cast(counting(one(total)), step.dtype) * step


@exports("padded_rows")
def _padded_rows(items: Tensor, splits: Tensor, rows: Tensor, width: Index) -> Tensor:
    return tf.gather(items, padded_places(splits, rows, tf.cast(one(width), tf.int64)))


@exports("unsorted_segment_join")
def _join_segments(x: Tensor, ids: Tensor, num_segments: Index, separator: bytes) -> Tensor:
    """TensorFlow's op puts no separator after leading empty strings."""
    whole = raw.UnsortedSegmentJoin(tf.strings.join([separator, x]), ids, one(num_segments))
    length = tf.strings.length(whole)
    return raw.Substr(whole, tf.minimum(length, len(separator)), length)


export(
    {
        **alike("EncodeBase64 DecodeBase64 RegexFullMatch Substr SerializeTensor ParseTensor"),
        **alike("ReadFile WriteFile MatchingFiles EditDistance"),
        "lower": lambda x, way: raw.StringLower(x, encoding=way),
        "upper": lambda x, way: raw.StringUpper(x, encoding=way),
        "strip": lambda x, way: raw.StringStrip(x),
        "length": lambda x, way: raw.StringLength(x, unit=way),
        "string_join": lambda *xs, separator: raw.StringJoin(xs, separator=separator),
        "reduce_join": lambda x, axis, keepdims, separator: raw.ReduceJoin(
            x, vector(axis), keep_dims=keepdims, separator=separator
        ),
        "to_number": "StringToNumber",
        "string_split": lambda x, sep, maxsplit: _rows(
            x, *raw.StringSplitV2(x, sep, maxsplit=min(maxsplit, 2**31 - 1))
        ),
        "bytes_split": lambda x: _rows(x, *raw.StringSplit(x, "", skip_empty=False)),
        "regex_replace": lambda *xs, everywhere: raw.RegexReplace(*xs, replace_global=everywhere),
        "to_hash_bucket_fast": "StringToHashBucketFast",
        "to_hash_bucket_strong": lambda x, num_buckets, key: raw.StringToHashBucketStrong(
            x, num_buckets=num_buckets, key=[(word + 2**63) % 2**64 - 2**63 for word in key]
        ),
        "fingerprint": lambda x: tf.reshape(
            raw.Bitcast(raw.Fingerprint(tf.reshape(x, [-1]), "farmhash64"), type=tf.uint64),
            sizes(x),
        ),
        "unicode_encode": lambda codes, splits, encoding, errors, char: raw.UnicodeEncode(
            codes, splits, output_encoding=encoding.upper(), errors=errors, replacement_char=char
        ),
        "string_format": _format,
        "print": lambda *xs, parts, edge, **_: raw.PrintV2(
            _format(*xs, parts=parts, edge=edge), end=""
        ),
        "to_dense": lambda values, default, at, dense_shape, validate: raw.SparseToDense(
            at, vector(dense_shape), values, default, validate_indices=validate
        ),
        "sets": lambda *parts, operation, validate: raw.SparseToSparseSetOperation(
            *parts, set_operation=operation, validate_indices=validate
        ),
    }
)
refuse({"tfmini does not write it. Use tf.io.parse_example": "parse_sequence_example"})
