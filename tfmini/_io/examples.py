"""Parsing serialised Examples into tensors."""

from __future__ import annotations

import itertools
import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from google.protobuf.message import DecodeError, Message

from tfmini._core import limits, rules
from tfmini._core.convert import as_tensor
from tfmini._core.dispatch import dispatchable
from tfmini._core.dtypes import EACH, STRING, DType, DTypeLike, as_dtype, float32, int64, string
from tfmini._core.errors import ArgumentError, InvalidArgumentError, ShapeError, brief, must_be
from tfmini._core.op import Array, Namespace, Op
from tfmini._core.shapes import TensorShape
from tfmini._core.sizes import Sizes, all_known, show, unknown
from tfmini._core.tensor import Operand, Tensor
from tfmini._core.values import Value
from tfmini._io.example_columns import LONGEST, Unusual, columns
from tfmini._io.protos import Example, RawExample
from tfmini._ops.sparse.arranging import expand_dims
from tfmini._ops.sparse.tensor import SparseTensor


class FixedLenFeature(NamedTuple):
    """A feature of one shape in every Example. It is required unless it has a default.

    >>> tf.io.parse_single_example(b"", {"n": tf.io.FixedLenFeature([], tf.int64, 7)})["n"].numpy()
    np.int64(7)
    """

    shape: Any
    dtype: Any
    default_value: Any = None


class FixedLenSequenceFeature(NamedTuple):
    """Any number of items of one shape. `default_value` is the scalar that pads a batch.

    >>> points = tf.io.FixedLenSequenceFeature([2], tf.float32, allow_missing=True)
    >>> tf.io.parse_single_example(b"", {"points": points})["points"].shape
    TensorShape([0, 2])
    """

    shape: Any
    dtype: Any
    allow_missing: bool = False
    default_value: Any = None


class VarLenFeature(NamedTuple):
    """Any number of values, which are parsed into a SparseTensor.

    >>> tags = tf.io.parse_single_example(b"", {"tags": tf.io.VarLenFeature(tf.string)})["tags"]
    >>> tf.sparse.to_dense(tags).shape
    TensorShape([0])
    """

    dtype: Any


_LISTS = {int64: "int64_list", float32: "float_list", string: "bytes_list"}
_LONG = 64  # values, from which protobuf's own conversion to an array is the quicker
_MANY, _SHORT = 64, 256  # records, and bytes for each feature, at which NumPy's parser is


class _Field(NamedTuple):
    """All that the kernel needs of one declared feature, worked out once."""

    key: str
    form: type
    dtype: DType
    kind: str  # the list that holds its values
    shape: tuple[int, ...]  # of one item
    size: int
    default: int | None  # its position among the defaults


_Fields = tuple[_Field, ...]


def _declare(key: object, feature: Any, defaults: list[Tensor], op: str) -> _Field:
    where = f"{op}: feature {brief(key)}"
    forms = (FixedLenFeature, FixedLenSequenceFeature, VarLenFeature)
    form = next((each for each in forms if isinstance(feature, each)), None)
    if form is None or not isinstance(key, str):
        raise ArgumentError(
            f"{where} is {brief(feature)}, but `features` must map each str to a FixedLenFeature, "
            "a FixedLenSequenceFeature, a VarLenFeature or a RaggedFeature."
        )
    dtype = as_dtype(feature.dtype)
    if dtype not in _LISTS:
        raise ArgumentError(
            f"{where} is declared {dtype.name}, but an Example holds only int64, float32 and "
            "string. Parse it as one of those, then use tf.cast."
        )
    if form is VarLenFeature:
        return _Field(key, form, dtype, _LISTS[dtype], (), 1, None)

    static_shape = TensorShape(feature.shape)
    if not static_shape.is_fully_defined() or static_shape.num_elements() == 0:
        raise ShapeError(
            f"{where} has shape {static_shape}, but every size must be known and above 0. For a "
            "length that varies, use FixedLenSequenceFeature or VarLenFeature."
        )
    default = feature.default_value
    if form is FixedLenSequenceFeature:
        if not feature.allow_missing:
            raise ArgumentError(f"{where} needs allow_missing=True: an absent sequence is empty.")
        default = (b"" if dtype is string else 0) if default is None else default
    if default is not None:
        defaults.append(as_tensor(default, dtype, op=where, argument="default_value"))
    shape, position = tuple(static_shape.as_list()), None if default is None else len(defaults) - 1
    return _Field(key, form, dtype, _LISTS[dtype], shape, math.prod(shape), position)


def _rule(
    serialized: Value, names: Value, *defaults: Value, fields: _Fields, single: bool
) -> list[Value]:
    batch = serialized.shape
    if batch is not None and len(batch) > (not single):
        raise ShapeError(
            f"`serialized` must be a scalar{'' if single else ' or a vector'}, but has shape "
            f"{show(batch)}. " + ("Use tf.io.parse_example." if single else "Use tf.reshape.")
        )
    if not single and names.shape != (0,):
        rules.merge(names.shape, batch, "`example_names` and `serialized`")
    batch = () if single else batch
    results = []
    for field in fields:
        if field.default is not None:
            _check_default(field, defaults[field.default])
        if field.form is VarLenFeature:
            count, rank = unknown(), unknown() if batch is None else len(batch) + 1
            results += [Value(int64, (count, rank)), Value(field.dtype, (count,))]
            results.append(Value(int64, (rank,)))
        else:
            own: Sizes = field.shape if field.form is FixedLenFeature else (unknown(), *field.shape)
            results.append(Value(field.dtype, None if batch is None else (*batch, *own)))
    return results


def _check_default(field: _Field, default: Value) -> None:
    needed = field.size if field.form is FixedLenFeature else 1
    if all_known(default.shape) and math.prod(default.shape) != needed:
        raise ShapeError(
            f"the `default_value` of feature {field.key!r} has {math.prod(default.shape)} values, "
            f"but must have {needed}."
        )


class _Misfit(Exception):
    """What is wrong with one Example. The kernel adds which one it is."""


def _features(record: bytes) -> Mapping[str, Any]:
    try:
        return Example.FromString(record).features.feature
    except (DecodeError, UnicodeDecodeError):  # protobuf refuses a key that is not UTF-8
        entries = RawExample.FromString(record).features.feature
        return {each.key.decode(errors="surrogateescape"): each.value for each in entries}


def _read(record: bytes, fields: _Fields, defaults: tuple[Array, ...]) -> list[Array]:
    """The values of each field in one Example: a list, or a flat array of many numbers."""
    try:
        present = _features(record)
    except (DecodeError, UnicodeDecodeError):
        raise _Misfit(
            f"{brief(record)} is not a serialised Example. Pass what example.SerializeToString() "
            "gave, or a record of a TFRecordDataset."
        ) from None
    arrays = []
    for field in fields:
        key, form, dtype, kind, _, size, default = field
        feature = present.get(key)
        values = [] if feature is None else getattr(feature, kind).value
        count = len(values)
        if not count:
            found = None if feature is None else feature.WhichOneof("kind")
            if found is not None and found != kind:
                raise _wrong_type(field, found)
            if found is None and form is FixedLenFeature:
                if default is None:
                    raise _Misfit(
                        f"feature {key!r} is required, but the Example has only "
                        f"{brief(sorted(k for k in present if k != key))}. Correct the key, or "
                        "give the feature a default_value."
                    )
                arrays.append(defaults[default].ravel().tolist())
                continue
        if count != size and (form is FixedLenFeature or count % size):
            raise _wrong_count(field, count)
        is_short = count < _LONG or dtype is string
        arrays.append(values[:] if is_short else np.asarray(values, dtype.numpy))
    return arrays


def _wrong_type(field: _Field, found: str) -> _Misfit:
    held = next(dtype for dtype, kind in _LISTS.items() if kind == found)
    return _Misfit(
        f"feature {field.key!r} is declared {field.dtype.name}, but holds {held.name} values "
        f"({found}). Declare it {held!r}."
    )


def _wrong_count(field: _Field, count: int) -> _Misfit:
    needed = field.size if field.form is FixedLenFeature else f"a multiple of {field.size}"
    return _Misfit(
        f"feature {field.key!r} has {count} values, but its shape {list(field.shape)} needs "
        f"{needed}. Correct the shape, or for a length that varies use VarLenFeature or "
        "FixedLenSequenceFeature([], dtype, allow_missing=True)."
    )


def _parse_one(record: bytes, fields: _Fields, defaults: tuple[Array, ...]) -> Any:
    results: list[Array] = []
    for field, values in zip(fields, _read(record, fields, defaults)):
        flat = np.asarray(values, field.dtype.numpy)
        if field.form is FixedLenFeature:
            results.append(flat if flat.shape == field.shape else flat.reshape(field.shape))
        elif field.form is VarLenFeature:
            results += [np.arange(len(flat))[:, None], flat, flat.shape]
        else:
            results.append(flat.reshape(-1, *field.shape) if field.shape else flat)
    return results


def _joined(field: _Field, rows: list[Array]) -> tuple[Array, Array]:
    """All values of a field, and how many each Example has."""
    if np.ndarray in map(type, rows):
        flat = np.concatenate([np.asarray(row, field.dtype.numpy) for row in rows])
    else:
        flat = np.fromiter(itertools.chain.from_iterable(rows), field.dtype.numpy)
    return flat, np.fromiter(map(len, rows), np.int64, len(rows))


def _at_once(records: list[bytes], fields: _Fields, defaults: tuple[Array, ...]) -> list[Any]:
    """As `_joined` for each field, or nothing where protobuf is the quicker or must say why not."""
    wanted = {field.key: field.dtype for field in fields}
    if (
        len(records) < _MANY
        or len(records) * len(fields) < 8 * _MANY
        or len(wanted) < len(fields)
        or max(map(len, records)) > LONGEST
        or sum(map(len, records)) > _SHORT * len(fields) * len(records)
    ):
        return []
    try:
        found = columns(records, wanted)
    except Unusual:
        return []
    results = []
    for field in fields:
        flat, counts, is_absent = found[field.key]
        if field.form is not FixedLenFeature:
            is_right = counts % field.size == 0
        else:
            is_right = (counts == field.size) | (is_absent & (field.default is not None))
        if not is_right.all():
            return []
        if field.form is FixedLenFeature and field.default is not None and is_absent.any():
            given, flat = flat, np.tile(defaults[field.default].ravel(), (len(records), 1))
            flat[~is_absent] = given.reshape(-1, field.size)
        results.append((flat, counts))
    return results


def _batched(
    field: _Field, flat: Array, lengths: Array, defaults: tuple[Array, ...]
) -> list[Array]:
    if field.form is FixedLenFeature:
        return [flat.reshape(len(lengths), *field.shape)]
    count, longest = len(lengths), int(lengths.max(initial=0))
    if field.default is None:
        places = np.arange(len(flat)) - np.repeat(lengths.cumsum() - lengths, lengths)
        indices = np.stack([np.repeat(np.arange(count), lengths), places], axis=1)
        return [indices, flat, (count, longest)]
    limits.check_memory(Value(field.dtype, (count, longest)))
    padded = np.full((count, longest), defaults[field.default].reshape(()), flat.dtype)
    padded[np.arange(longest) < lengths[:, None]] = flat
    return [padded.reshape(count, longest // field.size, *field.shape)]


def _kernel(
    xp: Namespace, serialized: Array, names: Array, *defaults: Array, fields: _Fields, single: bool
) -> list[Array]:
    rows: list[list[Array]] = []
    try:
        if not serialized.ndim:
            return _parse_one(serialized.item(), fields, defaults)
        found = _at_once(records := serialized.tolist(), fields, defaults)
        for record in () if found else records:
            rows.append(_read(record, fields, defaults))
    except _Misfit as misfit:
        where = "parse_single_example" if single else "parse_example"
        where += f": `serialized`[{len(rows)}]" if serialized.ndim else ""
        where += f" ({brief(names.flat[len(rows)])})" if names.size else ""
        raise InvalidArgumentError(f"{where}: {misfit}") from None
    found = found or [_joined(field, [row[i] for row in rows]) for i, field in enumerate(fields)]
    return [
        x for f, (flat, counts) in zip(fields, found) for x in _batched(f, flat, counts, defaults)
    ]


_OPERANDS = {"serialized": STRING, "example_names": STRING, "*default_value": EACH}
_PARSE_ONE = Op("parse_single_example", _OPERANDS, _rule, _kernel, runs_on="host")
_PARSE_MANY = Op("parse_example", _OPERANDS, _rule, _kernel, runs_on="host")
_NO_NAMES = as_tensor([], string)


def _parse(op: Op, serialized: object, features: object, example_names: object) -> dict[str, Any]:
    if isinstance(serialized, Message):
        raise ArgumentError(
            f"{op.name}: `serialized` is a message, and not bytes. Pass its SerializeToString()."
        )
    if not isinstance(features, Mapping) or not features:
        wanted = 'a dict such as {"label": tf.io.FixedLenFeature([], tf.int64)}'
        raise must_be(op.name, "features", features, wanted)
    ragged = {key: each for key, each in features.items() if hasattr(each, "_assembled")}
    declared = [pair for pair in features.items() if pair[0] not in ragged]
    declared += [(k, VarLenFeature(t)) for key, each in ragged.items() for k, t in each._keys(key)]
    defaults: list[Tensor] = []
    fields = [_declare(key, feature, defaults, op.name) for key, feature in declared]
    own = fields[: len(features) - len(ragged)]
    # As in TensorFlow, the sparse ones come first.
    fields = sorted(dict.fromkeys(fields), key=lambda f: (f.form is not VarLenFeature, f.key))
    serialized = as_tensor(serialized, string, op=op.name, argument="serialized")
    names = _NO_NAMES if example_names is None else example_names
    results = iter(op(serialized, names, *defaults, fields=tuple(fields), single=op is _PARSE_ONE))
    found: dict[_Field, Any] = {}
    for field, first in zip(fields, results):
        is_sparse = field.form is VarLenFeature
        found[field] = SparseTensor._of(first, next(results), next(results)) if is_sparse else first
    single = op is _PARSE_ONE or serialized.ndim == 0

    def matrix(key: str, dtype: DTypeLike) -> SparseTensor:
        x = found[_declare(key, VarLenFeature(dtype), [], op.name)]
        x.set_shape([None] if single else serialized.shape.with_rank(1) + [None])
        return expand_dims(x, 0) if single else x

    parsed = {field.key: value for field, value in found.items() if field in own}
    for key, feature in ragged.items():
        rows = feature._assembled(key, matrix)
        parsed[key] = rows.values if single else rows
    return parsed


@dispatchable
def parse_single_example(
    serialized: Operand,
    features: object,
    example_names: Operand | None = None,
    name: str | None = None,
) -> dict[str, Any]:
    """A tensor for each declared feature of one serialised Example.

    >>> example = tf.train.Example()
    >>> example.features.feature["size"].int64_list.value.extend([4, 3])
    >>> layout = {"size": tf.io.FixedLenFeature([2], tf.int64)}
    >>> tf.io.parse_single_example(example.SerializeToString(), layout)["size"].numpy().tolist()
    [4, 3]
    """
    return _parse(_PARSE_ONE, serialized, features, example_names)


@dispatchable
def parse_example(
    serialized: Operand,
    features: object,
    example_names: Operand | None = None,
    name: str | None = None,
) -> dict[str, Any]:
    """A tensor for each declared feature of a vector of serialised Examples, with a row for each.

    >>> layout = {"weight": tf.io.FixedLenFeature([], tf.float32, default_value=1.0)}
    >>> tf.io.parse_example([b"", b""], layout)["weight"].numpy().tolist()
    [1.0, 1.0]
    """
    return _parse(_PARSE_MANY, serialized, features, example_names)
