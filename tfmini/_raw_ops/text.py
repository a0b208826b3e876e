"""Op types of strings and records."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, cast

import tfmini as tf
from tfmini._core.tensor import Tensor
from tfmini._raw_ops.sparse import parts
from tfmini._raw_ops.table import by_name, raw_op, raw_ops, static


def _vector(x: Tensor) -> Tensor:
    return tf.reshape(x, [-1])


def _ragged(x: Tensor | tf.RaggedTensor) -> tf.RaggedTensor:
    """What splitting a vector gave."""
    return cast("tf.RaggedTensor", x)


@raw_op("StringSplit")
def _split_at_any(x: Tensor, delimiter: Tensor, skip_empty: bool) -> list[Tensor]:
    if not (marks := static(delimiter, "`delimiter`")):
        return parts(_ragged(tf.strings.bytes_split(_vector(x))).to_sparse())
    for mark in marks[1:]:
        x = tf.strings.regex_replace(x, b"\\x%02x" % mark, marks[:1].replace(b"\\", b"\\\\"))
    words = tf.strings.split(_vector(x), marks[:1])
    kept = words != "" if skip_empty else (words == words) & (x != "")[:, None]
    return parts(_ragged(tf.ragged.boolean_mask(words, kept)).to_sparse())


@raw_op("UnicodeDecode", "UnicodeDecodeWithOffsets")
def _decode(x: Tensor, **attrs: Any) -> list[Tensor]:
    del attrs["Tsplits"]
    codes, starts = map(_ragged, tf.strings.unicode_decode_with_offsets(_vector(x), **attrs))
    return [codes.row_splits, codes.flat_values, starts.flat_values]


@raw_op("UnicodeEncode")
def _encode(codes: Tensor, splits: Tensor, Tsplits: object, **attrs: Any) -> Tensor:
    rows = tf.RaggedTensor.from_row_splits(codes, splits)
    return cast(Tensor, tf.strings.unicode_encode(rows, **attrs))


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
    return [_ragged(found).flat_values, _ragged(found).row_splits]


def _features(
    keys: Sequence[Tensor], sparse: Any, dense: Iterable[Any], ragged: Any
) -> dict[str, Any]:
    """From the sparse, dense and ragged keys, and the dense features or the others' dtypes."""
    names = [key.decode() for group in keys for key in static(group, "the keys")]
    kinds = [*map(tf.io.VarLenFeature, sparse), *dense, *map(tf.io.RaggedFeature, ragged)]
    return dict(zip(names, kinds, strict=True))


def _fixed(shape: Any, default: Tensor) -> Any:
    if shape.rank and shape[0] is None:
        return tf.io.FixedLenSequenceFeature(shape[1:], default.dtype, True, default)
    given = None if default.shape.num_elements() == 0 else default
    return tf.io.FixedLenFeature(shape, default.dtype, given)


def _by_kind(features: dict[str, Any], parsed: dict[str, Any], single: bool) -> list[list[Any]]:
    """The parts of the sparse tensors, the dense ones, and the parts of the ragged ones."""
    sparse, dense, ragged = [], [], []
    for key, feature in features.items():
        x = parsed[key]
        if isinstance(feature, tf.io.VarLenFeature):
            sparse.append(parts(x))
        elif isinstance(feature, tf.io.RaggedFeature):
            x = tf.expand_dims(x, 0) if single else x
            x = tf.RaggedTensor.from_tensor(x) if isinstance(x, Tensor) else x
            ragged.append([x.flat_values, *x.nested_row_splits])
        else:
            dense.append(x)
    return [[*zip(*sparse)], dense, [*zip(*ragged)]]


@raw_op("ParseExampleV2")
def _parse(serialized: Tensor, names: Tensor, *keys: Any, **attrs: Any) -> list[Any]:
    dense = map(_fixed, attrs["dense_shapes"], keys[3])
    features = _features(keys[:3], attrs["sparse_types"], dense, attrs["ragged_value_types"])
    return _by_kind(features, tf.io.parse_example(serialized, features), not serialized.shape.rank)


@raw_op("ParseSequenceExampleV2")
def _parse_sequence(serialized: Tensor, names: Tensor, *keys: Any, **attrs: Any) -> list[Any]:
    def features(of: str, keys: Any, dense: Iterable[Any]) -> dict[str, Any]:
        return _features(
            keys, attrs[f"{of}_sparse_types"], dense, attrs[f"{of}_ragged_value_types"]
        )

    steps = map(
        tf.io.FixedLenSequenceFeature,
        attrs["feature_list_dense_shapes"],
        attrs["feature_list_dense_types"],
        static(keys[6], "`allow_missing`"),
    )
    context = features("context", keys[:3], map(_fixed, attrs["context_dense_shapes"], keys[7]))
    lists, single = features("feature_list", keys[3:6], steps), not serialized.shape.rank
    found, sequences, lengths = tf.io.parse_sequence_example(serialized, context, lists)
    sparse, dense, ragged = _by_kind(lists, sequences, single)
    return [_by_kind(context, found, single), sparse, dense, [*lengths.values()], ragged]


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
            _ragged(tf.strings.split(_vector(x), sep, maxsplit)).to_sparse()
        ),
        "StringToHashBucketFast": "strings.to_hash_bucket_fast",
        "StringToHashBucketStrong": "strings.to_hash_bucket_strong",
        "RegexReplace StaticRegexReplace": lambda x, *given, **attrs: tf.strings.regex_replace(
            x, *given, **attrs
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
