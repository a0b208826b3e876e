"""Op types of strings and records."""

from __future__ import annotations

from typing import Any

import tfmini as tf
from tfmini._core.tensor import Tensor
from tfmini._ops.strings.hashing import fingerprint
from tfmini._raw_ops.sparse import parts
from tfmini._raw_ops.table import by_name, raw_op, raw_ops, static


def _vector(x: Tensor) -> Tensor:
    return tf.reshape(x, [-1])


@raw_op("StringSplit")
def _split_at_any(x: Tensor, delimiter: Tensor, skip_empty: bool) -> list[Tensor]:
    if not (marks := static(delimiter, "`delimiter`")):
        return parts(tf.strings.bytes_split(_vector(x)).to_sparse())
    for mark in marks[1:]:
        x = tf.strings.regex_replace(x, b"\\x%02x" % mark, marks[:1].replace(b"\\", b"\\\\"))
    words = tf.strings.split(_vector(x), marks[:1])
    kept = words != "" if skip_empty else tf.ones_like(words, tf.bool) & (x != "")[:, None]
    return parts(tf.ragged.boolean_mask(words, kept).to_sparse())


@raw_op("UnicodeDecode", "UnicodeDecodeWithOffsets")
def _decode(x: Tensor, **attrs: Any) -> list[Tensor]:
    del attrs["Tsplits"]
    codes, starts = tf.strings.unicode_decode_with_offsets(_vector(x), **attrs)
    return [codes.row_splits, codes.values, starts.values]


@raw_op("UnicodeEncode")
def _encode(codes: Tensor, splits: Tensor, Tsplits: Any, **attrs: Any) -> Tensor:
    return tf.strings.unicode_encode(tf.RaggedTensor.from_row_splits(codes, splits), **attrs)


@raw_op("StringNGrams")
def _ngrams(data: Tensor, splits: Tensor, **attrs: Any) -> list[Tensor]:
    width = attrs["pad_width"]
    found = tf.strings.ngrams(
        tf.RaggedTensor.from_row_splits(data, splits, validate=False),
        attrs["ngram_widths"],
        attrs["separator"],
        (attrs["left_pad"], attrs["right_pad"]) if width else None,
        width if width > 0 else None,
        attrs["preserve_short_sequences"],
    )
    return [found.values, found.row_splits]


@raw_op("ParseExampleV2")
def _parse(serialized: Tensor, names: Tensor, *keys: Any, **attrs: Any) -> list[Any]:
    sparse, dense, ragged = ([k.decode() for k in static(x, "the keys")] for x in keys[:3])
    features: dict[str, Any] = dict(zip(sparse, map(tf.io.VarLenFeature, attrs["sparse_types"])))
    features |= dict(zip(ragged, map(tf.io.RaggedFeature, attrs["ragged_value_types"])))
    for key, shape, default in zip(dense, attrs["dense_shapes"], keys[3]):
        if shape.rank and shape[0] is None:
            features[key] = tf.io.FixedLenSequenceFeature(shape[1:], default.dtype, True, default)
        else:
            given = None if default.shape.num_elements() == 0 else default
            features[key] = tf.io.FixedLenFeature(shape, default.dtype, given)
    parsed = tf.io.parse_example(serialized, features)
    rows = [
        x if serialized.shape.rank else tf.RaggedTensor.from_row_lengths(x, tf.shape(x))
        for x in map(parsed.get, ragged)
    ]
    return [
        *zip(*[parts(parsed[key]) for key in sparse]),
        [parsed[key] for key in dense],
        *zip(*[(x.values, x.row_splits) for x in rows]),
    ]


raw_ops(
    {
        "StringLower": "strings.lower",
        "StringUpper": "strings.upper",
        "StringStrip": "strings.strip",
        "StringLength": "strings.length",
        "StringJoin": "strings.join",
        "StringFormat": lambda inputs, template, placeholder, summarize: tf.strings.format(
            template, inputs, placeholder, summarize
        ),
        "ReduceJoin": "strings.reduce_join keep_dims=keepdims",
        "StringToNumber": "strings.to_number",
        "AsString": "as_string",
        "StringSplitV2": lambda x, sep, maxsplit: parts(
            tf.strings.split(_vector(x), sep, maxsplit).to_sparse()
        ),
        "StringToHashBucketFast": "strings.to_hash_bucket_fast",
        "StringToHashBucketStrong": "strings.to_hash_bucket_strong",
        "Fingerprint": lambda x, method: tf.bitcast(
            fingerprint(tf.ensure_shape(x, [None])), tf.uint8
        ),
        "RegexReplace StaticRegexReplace": lambda x, *given, replace_global, **attrs: (
            tf.strings.regex_replace(x, *given, replace_global=replace_global, **attrs)
        ),
        "RegexFullMatch StaticRegexFullMatch": "strings.regex_full_match",
        "UnicodeDecode": lambda x, **attrs: _decode(x, **attrs)[:2],
        **by_name("strings", "Substr UnicodeTranscode UnsortedSegmentJoin"),
        **by_name("io", "EncodeBase64 DecodeBase64 SerializeTensor ParseTensor DecodeRaw"),
        "DecodePaddedRaw": lambda x, length, out_type, little_endian: tf.io.decode_raw(
            x, out_type, little_endian, length
        ),
        "DecodeCSV": lambda records, defaults, select_cols, OUT_TYPE, **attrs: tf.io.decode_csv(
            records, defaults, select_cols=select_cols or None, **attrs
        ),
    }
)
