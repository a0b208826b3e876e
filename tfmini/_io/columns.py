"""decode_csv: lines of delimited text to a tensor for each column."""

from __future__ import annotations

import codecs
import csv
import functools
import math
from collections.abc import Iterable, Mapping, Set
from typing import Any

import numpy as np

from tfmini._core import dtypes
from tfmini._core.dispatch import dispatchable
from tfmini._core.dtypes import STRING, DTypeSet, string
from tfmini._core.errors import ArgumentError, InvalidArgumentError, ShapeError, brief
from tfmini._core.indices import static_index
from tfmini._core.op import Array, Namespace, Op
from tfmini._core.sizes import all_known, show
from tfmini._core.tensor import Operand, Tensor
from tfmini._core.values import Value
from tfmini._ops.strings.strings import as_bytes, parse_numbers

_COLUMN = DTypeSet(dtypes.float32, dtypes.float64, dtypes.int32, dtypes.int64, string, shared=False)


def _quoted_fields(line: bytes, delimiter: bytes) -> list[bytes]:
    # Latin-1 gives each byte a character of its own, so text in any encoding comes back unchanged.
    texts = next(csv.reader([line.decode("latin-1")], delimiter=chr(delimiter[0]), strict=True))
    fields, position = [text.encode("latin-1") for text in texts], 0
    for field in fields:
        # The csv module takes a stray quote for text, and would read `1, "a"` as 1 and ` "a"`.
        if b'"' in field:
            quoted = b'"%s"' % field.replace(b'"', b'""')
            if (position := line.find(quoted, position)) < 0:
                raise csv.Error(f"{brief(field)} holds a quote, but does not begin with one")
            position += len(quoted)
    return fields


def _fields(record: bytes, delimiter: bytes, quotes: bool) -> list[bytes]:
    line = record.removeprefix(codecs.BOM_UTF8).rstrip(b"\r\n")
    if quotes and b'"' in line:
        return _quoted_fields(line, delimiter)
    if b"\n" in line or b"\r" in line:
        raise csv.Error("it holds a line break outside quotes")
    return line.split(delimiter) if line else []


def _malformed(error: csv.Error) -> str:
    if "field limit" in str(error):
        return f"has a {error}. Raise the limit with csv.field_size_limit(size)."
    return (
        f"is not one line of CSV: {error}. Quote whole fields and double the quotes inside them, "
        "or check field_delim and use_quote_delim."
    )


def _wrong_count(record: bytes, found: int, needed: int, delimiter: bytes) -> str:
    if not found or record.isspace():
        return 'is blank. Drop such lines: .filter(lambda line: tf.strings.strip(line) != "").'
    others = [
        chr(c) for c in b",;\t|" if c != delimiter[0] and record.count(c) >= max(needed - 1, 1)
    ]
    return f"has {found} fields, but {needed} are needed. " + (
        f"If {others[0]!r} parts them, pass it as field_delim."
        if others
        else "Give a default for each column, or pass select_cols; .skip(n) drops title lines."
    )


def _rule(records: Value, *defaults: Value, **_: Any) -> list[Value]:
    for position, default in enumerate(defaults):
        if all_known(default.shape) and (len(default.shape) > 1 or math.prod(default.shape) > 1):
            raise ShapeError(
                f"`record_defaults[{position}]` has shape {show(default.shape)}, but must hold one "
                "value, or none for a column that is required."
            )
    return [Value(default.dtype, records.shape) for default in defaults]


def _kernel(
    xp: Namespace,
    records: Array,
    *defaults: Array,
    delimiter: bytes,
    quotes: bool,
    missing: bytes,
    selected: tuple[int, ...],
) -> list[Array]:
    lines = records.ravel().tolist()

    def blame(row: int) -> str:
        return (
            f"decode_csv: {f'record {row}' if records.ndim else 'the record'} {brief(lines[row])}"
        )

    def blame_field(column: int, row: int) -> str:
        return f"{blame(row)}: field {column}"

    rows, needed = [], selected[-1] + 1 if selected else len(defaults)
    for row, line in enumerate(lines):
        try:
            fields = _fields(line, delimiter, quotes)
        except csv.Error as error:
            raise InvalidArgumentError(f"{blame(row)} {_malformed(error)}") from None
        if len(fields) != needed and (len(fields) < needed or not selected):
            raise InvalidArgumentError(
                f"{blame(row)} {_wrong_count(line, len(fields), needed, delimiter)}"
            )
        rows.append(fields)

    results = []
    for column, default in zip(selected or range(needed), defaults):
        items = [fields[column] for fields in rows]
        where, gaps = functools.partial(blame_field, column), []
        if b"" in items or missing in items:
            gaps = [row for row, item in enumerate(items) if item in (b"", missing)]
            if not default.size:
                raise InvalidArgumentError(
                    f"{where(gaps[0])} is missing, but is required. Give it a value in "
                    "`record_defaults`."
                )
            items = [b"0" if item in (b"", missing) else item for item in items]
        if default.dtype.hasobject:
            values = np.fromiter(items, object, len(items))
        else:
            values = parse_numbers(items, dtypes.as_dtype(default.dtype), where)
        if gaps:
            values[gaps] = default.ravel()
        results.append(values.reshape(records.shape))
    return results


_DECODE_CSV = Op(
    "decode_csv", {"records": STRING, "*record_defaults": _COLUMN}, _rule, _kernel, runs_on="host"
)


@dispatchable
def decode_csv(
    records: Operand,
    record_defaults: Any,
    field_delim: str = ",",
    use_quote_delim: bool = True,
    na_value: str = "",
    select_cols: Any = None,
    name: str | None = None,
) -> list[Tensor]:
    """A tensor for each column, of its default's dtype. An empty default makes it required.

    >>> [x.numpy() for x in tf.io.decode_csv('3,,"a, b"', [0, 0.5, ""])]
    [np.int32(3), np.float32(0.5), b'a, b']

    A line end after a record, and a byte-order mark before it, are dropped.
    """
    op = "decode_csv"
    listed = not isinstance(record_defaults, str | bytes | Mapping | Set)
    defaults = list(record_defaults) if listed and isinstance(record_defaults, Iterable) else []
    if not defaults or any(isinstance(default, dtypes.DType) for default in defaults):
        raise ArgumentError(
            f"{op}: `record_defaults` is {brief(record_defaults)}, but must list a value for each "
            'column, such as [0, 0.0, ""]. Write tf.constant([], dtype) for one that is required.'
        )
    delimiter = as_bytes(field_delim, op, "field_delim")
    if len(delimiter) != 1 or delimiter in (b'\r\n"' if use_quote_delim else b"\r\n"):
        raise ArgumentError(
            f"{op}: `field_delim` is {field_delim!r}, but must be one byte, and neither a quote "
            "nor a line break."
        )
    selected = () if select_cols is None else static_index(select_cols, op, "select_cols")
    rising = all(a < b for a, b in zip((-1, *selected), selected))
    if select_cols is not None and (len(selected) != len(defaults) or not rising):
        raise ArgumentError(
            f"{op}: `select_cols` is {brief(list(selected))}, but must be {len(defaults)} column "
            "numbers, one for each default, counted from 0 and in rising order."
        )
    return _DECODE_CSV(
        records,
        *defaults,
        delimiter=delimiter,
        quotes=bool(use_quote_delim),
        missing=as_bytes(na_value, op, "na_value"),
        selected=selected,
    )
