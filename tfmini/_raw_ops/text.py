"""Op types of strings and records."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any, cast

import tfmini as tf
from tfmini._core.tensor import Tensor
from tfmini._raw_ops.table import by_name, raw_op, raw_ops, static, whole


def _split(function: Callable[..., Any], x: Tensor, *args: object, **attrs: object) -> Any:
    """The ragged tensor that `function` makes of `x` as a vector."""
    return function(tf.reshape(x, [-1]), *args, **attrs)


@raw_op("StringSplit")
def _split_at_any(x: Tensor, delimiter: Tensor, skip_empty: bool) -> Any:
    if not (marks := static(delimiter, "`delimiter`")):
        return _split(tf.strings.bytes_split, x).to_sparse()
    for mark in marks[1:]:
        x = tf.strings.regex_replace(x, b"\\x%02x" % mark, marks[:1].replace(b"\\", b"\\\\"))
    words = _split(tf.strings.split, x, marks[:1])
    kept = words != "" if skip_empty else (words == words) & (x != "")[:, None]
    return cast(Any, tf.ragged.boolean_mask(words, kept)).to_sparse()


@raw_op("UnicodeDecode", "UnicodeDecodeWithOffsets")
def _decode(x: Tensor, **attrs: Any) -> list[Tensor]:
    codes, starts = _split(tf.strings.unicode_decode_with_offsets, x, **attrs)
    return [codes.row_splits, codes.flat_values, starts.flat_values]


@raw_op("UnicodeEncode")
def _encode(codes: Tensor, splits: Tensor, **attrs: Any) -> Any:
    return tf.strings.unicode_encode(tf.RaggedTensor.from_row_splits(codes, splits), **attrs)


@raw_op("StringNGrams")
def _ngrams(data: Tensor, splits: Tensor, ngram_widths: Any, pad_width: int, **attrs: Any) -> Any:
    pads = attrs.pop("left_pad"), attrs.pop("right_pad")
    attrs |= {"pad_values": pads if pad_width else None, "padding_width": max(pad_width, 0) or None}
    found: Any = tf.strings.ngrams(whole(splits, data), ngram_widths, **attrs)
    return [found.flat_values, found.row_splits]


def _features(keys: Sequence[Tensor], sparse: Any, dense: Iterable[Any], ragged: Any) -> Any:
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
    """The sparse tensors, the dense ones, and the parts of the ragged ones."""
    sparse, dense, ragged = [], [], []
    for key, feature in features.items():
        x = parsed[key]
        if isinstance(feature, tf.io.VarLenFeature):
            sparse.append(x)
        elif isinstance(feature, tf.io.RaggedFeature):
            x = tf.expand_dims(x, 0) if single else x
            x = tf.RaggedTensor.from_tensor(x) if isinstance(x, Tensor) else x
            ragged.append([x.flat_values, *x.nested_row_splits])
        else:
            dense.append(x)
    return [sparse, dense, [*zip(*ragged)]]


@raw_op("ParseExampleV2")
def _parse(serialized: Tensor, names: Tensor, *keys: Any, **attrs: Any) -> list[Any]:
    dense = map(_fixed, attrs["dense_shapes"], keys[3])
    features = _features(keys[:3], attrs["sparse_types"], dense, attrs["ragged_value_types"])
    return _by_kind(features, tf.io.parse_example(serialized, features), not serialized.shape.rank)


@raw_op("ParseExample")
def _parse_listed(serialized: Tensor, names: Tensor, *keys: Any, **attrs: Any) -> list[Any]:
    sparse, dense = ([static(key, "the keys") for key in each] for each in keys[:2])
    groups = [tf.constant(each, tf.string) for each in (sparse, dense, [])]
    return _parse(serialized, names, *groups, keys[2], ragged_value_types=(), **attrs)


@raw_op("ParseSequenceExampleV2")
def _parse_sequence(serialized: Tensor, names: Tensor, *keys: Any, **attrs: Any) -> list[Any]:
    def features(of: str, keys: Any, dense: Iterable[Any]) -> dict[str, Any]:
        sparse, ragged = attrs[f"{of}_sparse_types"], attrs[f"{of}_ragged_value_types"]
        return _features(keys, sparse, dense, ragged)

    declared = attrs["feature_list_dense_shapes"], attrs["feature_list_dense_types"]
    steps = map(tf.io.FixedLenSequenceFeature, *declared, static(keys[6], "`allow_missing`"))
    context = features("context", keys[:3], map(_fixed, attrs["context_dense_shapes"], keys[7]))
    lists, single = features("feature_list", keys[3:6], steps), not serialized.shape.rank
    found, sequences, lengths = tf.io.parse_sequence_example(serialized, context, lists)
    sparse, dense, ragged = _by_kind(lists, sequences, single)
    return [_by_kind(context, found, single), sparse, dense, [*lengths.values()], ragged]


by_name("strings", "Lower Upper Strip Length Join ToNumber", "String{}")
by_name("strings", "ToHashBucketFast ToHashBucketStrong", "String{}")
by_name("strings", "RegexReplace RegexFullMatch", "{} Static{}")
by_name("strings", "Substr UnicodeTranscode UnsortedSegmentJoin")
by_name("io", "EncodeBase64 DecodeBase64 SerializeTensor ParseTensor DecodeRaw DecodeCompressed")
raw_ops(
    {
        "StringFormat": lambda xs, template, **attrs: tf.strings.format(template, xs, **attrs),
        "ReduceJoin": "strings.reduce_join keep_dims=keepdims",
        "AsString": "as_string",
        "StringSplitV2": lambda *xs, maxsplit: _split(tf.strings.split, *xs, maxsplit).to_sparse(),
        "Fingerprint": lambda x, method: tf.fingerprint(x, static(method, "`method`")),
        "DecodePaddedRaw": lambda x, n, **attrs: tf.io.decode_raw(x, fixed_length=n, **attrs),
        "DecodeCSV": lambda records, defaults, select_cols, **attrs: tf.io.decode_csv(
            records, defaults, select_cols=select_cols or None, **attrs
        ),
    }
)
