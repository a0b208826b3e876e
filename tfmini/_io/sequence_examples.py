"""Parsing SequenceExamples. The context is an Example, and so is made each step of a list."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError

from tfmini._core import rules
from tfmini._core.convert import as_tensor
from tfmini._core.dispatch import dispatchable
from tfmini._core.dtypes import STRING, int64, string
from tfmini._core.errors import ArgumentError, InvalidArgumentError, brief
from tfmini._core.op import Array, Namespace, Op
from tfmini._core.sizes import unknown
from tfmini._core.tensor import Operand, Tensor
from tfmini._core.values import Value
from tfmini._io.examples import (
    FixedLenFeature,
    FixedLenSequenceFeature,
    VarLenFeature,
    parse_example,
)
from tfmini._io.protos import Example, SequenceExample
from tfmini._io.ragged_features import RaggedFeature
from tfmini._ops import runs
from tfmini._ops.array.gather import take
from tfmini._ops.array.join import stack
from tfmini._ops.array.reshape import reshape
from tfmini._ops.array.shapes import ensure_shape
from tfmini._ops.ragged import RaggedTensor
from tfmini._ops.ragged.partition import RowPartition
from tfmini._ops.sparse.tensor import SparseTensor


def _steps_rule(serialized: Value, **_: object) -> list[Value]:
    (count,), total = rules.with_rank(serialized.shape, 1, "serialized"), unknown()
    return [Value(int64, (count,)), Value(string, (total,)), Value(string, (total,))]


def _steps_kernel(
    xp: Namespace, serialized: Array, *, keys: tuple[str, ...], required: bool
) -> list[Array]:
    """The number of steps in each record, each step as an Example, and what to call it."""
    counts, steps, names = [], [], []
    for position, record in enumerate(serialized.tolist()):
        where = f"parse_sequence_example: `serialized`[{position}]"
        try:
            present = SequenceExample.FromString(record).feature_lists.feature_list
        except (DecodeError, UnicodeDecodeError):
            raise InvalidArgumentError(f"{where} is {brief(record)}, no SequenceExample.") from None
        if required and keys[0] not in present:
            raise InvalidArgumentError(
                f"{where}: the list {keys[0]!r} is required, but there are only "
                f"{brief(sorted(present))}. Correct the key, or pass allow_missing=True."
            )
        lists = [present[key].feature for key in keys]
        counts.append(max(map(len, lists)))
        for step in range(counts[-1]):
            example = Example()
            for key, features in zip(keys, lists):
                if step < len(features):
                    example.features.feature[key].CopyFrom(features[step])
            steps.append(example.SerializeToString())
            names.append(b"step %d of SequenceExample %d" % (step, position))
    return [np.array(counts, np.int64), np.array(steps, object), np.array(names, object)]


_STEPS = Op("parse_sequence_example", {"serialized": STRING}, _steps_rule, _steps_kernel)


def _sequence(serialized: Tensor, key: str, feature: Any) -> tuple[Any, Tensor]:
    dense = isinstance(feature, FixedLenSequenceFeature)
    if not dense and not isinstance(feature, VarLenFeature | RaggedFeature):
        raise ArgumentError(
            f"parse_sequence_example: feature {key!r} is {brief(feature)}, but a list takes a "
            "FixedLenSequenceFeature, a VarLenFeature or a RaggedFeature."
        )
    keys = [each for each, _ in feature._keys(key)] if isinstance(feature, RaggedFeature) else [key]
    required = dense and not feature.allow_missing
    counts, steps, names = _STEPS(serialized, keys=tuple(keys), required=required)
    each = FixedLenFeature(feature.shape, feature.dtype) if dense else feature
    found = parse_example(steps, {key: each}, names)[key]
    rows = RowPartition(runs.splits_of(counts))
    if dense:
        return RaggedTensor(found, rows).to_tensor(feature.default_value), counts
    if isinstance(found, RaggedTensor):
        return RaggedTensor(found, rows.with_dtype(feature.row_splits_dtype)), counts
    at = [take(x, found.indices[:, 0], 0) for x in rows._coordinates(runs.length(steps))]
    sizes = [runs.length(counts), runs.greatest(counts), found.dense_shape[1]]
    return SparseTensor(stack([*at, found.indices[:, 1]], 1), found.values, sizes), counts


def _first(x: Any) -> Any:
    if isinstance(x, SparseTensor):
        return SparseTensor(x.indices[:, 1:], x.values, x.dense_shape[1:])
    return x.values if isinstance(x, RaggedTensor) else x[0]


@dispatchable
def parse_sequence_example(
    serialized: Operand,
    context_features: Any = None,
    sequence_features: Any = None,
    example_names: Operand | None = None,
    name: str | None = None,
) -> tuple[dict[str, Any], dict[str, Any], dict[str, Tensor]]:
    """Of serialised SequenceExamples: the context, the padded lists, and the dense lists' lengths.

    >>> lists = {"x": tf.io.FixedLenSequenceFeature([2], tf.int64, allow_missing=True)}
    >>> tf.io.parse_sequence_example([b""], sequence_features=lists)[1]["x"].shape
    TensorShape([1, 0, 2])
    """
    op = "parse_sequence_example"
    given = context_features or {}, sequence_features or {}
    if not any(given) or not all(isinstance(each, Mapping) for each in given):
        raise ArgumentError(f"{op}: pass a dict of `context_features` or of `sequence_features`.")
    records = as_tensor(serialized, string, op=op, argument="serialized")
    context = parse_example(records, given[0], example_names) if given[0] else {}
    single, lists, lengths = records.ndim == 0, {}, {}
    for key, feature in given[1].items():
        found, counts = _sequence(reshape(records, [1]) if single else records, key, feature)
        lists[key] = _first(found) if single else found
        if isinstance(found, Tensor):
            lengths[key] = counts[0] if single else counts
    return context, lists, lengths


@dispatchable
def parse_single_sequence_example(
    serialized: Operand,
    context_features: object = None,
    sequence_features: object = None,
    example_name: Operand | None = None,
    name: str | None = None,
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The context and the lists of one serialised SequenceExample.

    >>> example = tf.train.SequenceExample()
    >>> example.feature_lists.feature_list["x"].feature.add().int64_list.value.append(7)
    >>> lists = {"x": tf.io.FixedLenSequenceFeature([], tf.int64)}
    >>> record = example.SerializeToString()
    >>> tf.io.parse_single_sequence_example(record, None, lists)[1]["x"].numpy()
    array([7])
    """
    op = "parse_single_sequence_example"
    record = ensure_shape(as_tensor(serialized, string, op=op, argument="serialized"), [])
    return parse_sequence_example(record, context_features, sequence_features, example_name)[:2]
