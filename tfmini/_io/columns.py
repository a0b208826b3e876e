"""Records of delimited text, and a tensor for each of their columns."""

from __future__ import annotations

import codecs
import functools
import itertools
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from typing import NamedTuple, TypeAlias

import numpy as np

from tfmini._core import dtypes
from tfmini._core.convert import as_tensor
from tfmini._core.dispatch import dispatchable
from tfmini._core.dtypes import STRING, DTypeSet, string
from tfmini._core.errors import ArgumentError, InvalidArgumentError, ShapeError, brief, must_be
from tfmini._core.indices import static_index
from tfmini._core.op import Array, Namespace, Op
from tfmini._core.rows import first_only
from tfmini._core.tensor import Operand, Tensor
from tfmini._core.values import Value
from tfmini._io.lines import LONGEST_LINE, read_lines
from tfmini._ops.strings.strings import as_bytes, parse_numbers

_COLUMN = DTypeSet(dtypes.float32, dtypes.float64, dtypes.int32, dtypes.int64, string, shared=False)

Numbered: TypeAlias = tuple[int, bytes]  # a record, after the number of its first line


class Dialect(NamedTuple):
    """How records are written, and which of their fields are wanted."""

    delimiter: bytes
    quotes: bool
    missing: bytes
    selected: tuple[int, ...]
    width: int | None  # the number of fields, unless any after the selected ones will do

    @classmethod
    def of(
        cls,
        op: str,
        count: int,
        field_delim: object,
        quotes: object,
        na_value: object,
        select: object,
        exclude: object,
    ) -> Dialect:
        delimiter = as_bytes(field_delim, op, "field_delim")
        if len(delimiter) != 1 or delimiter in (b'\r\n"' if quotes else b"\r\n"):
            raise must_be(op, "field_delim", field_delim, "one byte, and no quote or line break")
        if select is not None and exclude is not None:
            raise ArgumentError(f"{op}: pass `select_cols` or `exclude_cols`, but not both.")
        excluded = () if exclude is None else static_index(exclude, op, "exclude_cols")
        width = count + len(excluded)
        selected = tuple(at for at in range(width) if at not in excluded)
        selected = selected if select is None else static_index(select, op, "select_cols")
        if len(selected) != count or any(a >= b for a, b in zip((-1, *selected), selected)):
            raise ArgumentError(
                f"{op}: `select_cols` or `exclude_cols` leaves columns {brief(list(selected))}, "
                f"but there must be {count}, one for each default, from 0 and in rising order."
            )
        missing = as_bytes(na_value, op, "na_value")
        return cls(delimiter, bool(quotes), missing, selected, width if select is None else None)


# The csv module limits the size of a field for the whole process, and takes a stray quote for text.
@functools.cache
def _field_pattern(delimiter: bytes) -> re.Pattern[bytes]:
    end = re.escape(delimiter)
    return re.compile(rb'(?:"((?:[^"]++|"")*+)"|([^"\r\n%s]*+))(%s|\Z)' % (end, end))


def fields(record: bytes, dialect: Dialect, blame: Callable[[], str]) -> list[bytes]:
    line = record.removeprefix(codecs.BOM_UTF8).rstrip(b"\r\n")
    fault = "it holds a line break outside quotes"
    if dialect.quotes and b'"' in line:
        found, position, next_field = [], 0, _field_pattern(dialect.delimiter).match
        while match := next_field(line, position):
            found.append(match[2] if match[1] is None else match[1].replace(b'""', b'"'))
            if not match[3]:
                return found
            position = match.end()
        fault = f"the field at {brief(line[position:])} has a stray quote or line break"
    elif b"\n" not in line and b"\r" not in line:
        return line.split(dialect.delimiter) if line else []
    raise InvalidArgumentError(
        f"{blame()} is not one line of CSV: {fault}. Quote whole fields and double the quotes "
        "inside them, or check field_delim and use_quote_delim."
    )


def read_records(
    path: object, compression: str, dialect: Dialect, blank: bytes
) -> Iterator[Numbered]:
    """The records of a file. One goes on over the ends of lines for as long as a quote is open.

    Unless `blank` is empty, a line that has no other bytes than those is left out.
    """
    numbered = enumerate(read_lines(path, compression, "CsvDataset"), 1)
    complete = rb'(?:"(?:[^"]++|"")*+"|[^"%s]*+)%s' % ((re.escape(dialect.delimiter),) * 2)
    is_open = re.compile(rb'(?:%s)*+"(?:[^"]++|"")*+' % complete).fullmatch
    for number, line in numbered:
        if dialect.quotes and b'"' in line and is_open(line):
            parts, size = [line], len(line)
            for _, more in numbered:
                parts.append(more)
                if (size := size + len(more) + 1) > LONGEST_LINE or not is_open(b'"' + more):
                    break
            line = b"\n".join(parts)
        if line.strip(blank) or not blank:
            yield number, line or b'""' * dialect.quotes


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


def _rule(records: Value, *defaults: Value, **_: object) -> list[Value]:
    return [Value(default.dtype, records.shape) for default in defaults]


def parse(
    lines: list[bytes], defaults: Sequence[Array], dialect: Dialect, blame: Callable[[int], str]
) -> list[Array]:
    """A vector for each selected column. `blame(row)` says which record a message is about."""

    def blame_field(column: int, row: int) -> str:
        return f"{blame(row)}: field {column}"

    needed = dialect.width or dialect.selected[-1] + 1
    missing, mark = dialect.missing, dialect.delimiter
    text, counts = mark.join(lines), set(map(bytes.count, lines, itertools.repeat(mark)))
    width = counts.pop() + 1 if len(counts) == 1 and all(lines) else 0
    is_plain = not any(each in text for each in (b'"', b"\r", b"\n", codecs.BOM_UTF8))
    if is_plain and (width == needed or (width > needed and not dialect.width)):
        flat = text.split(mark)
    else:
        flat, width = [], needed
        for row, line in enumerate(lines):
            found = fields(line, dialect, functools.partial(blame, row))
            if len(found) != needed and (len(found) < needed or dialect.width):
                raise InvalidArgumentError(
                    f"{blame(row)} {_wrong_count(line, len(found), needed, mark)}"
                )
            flat += found[:needed]

    results = []
    for column, default in zip(dialect.selected, defaults):
        items = flat[column::width]
        where, gaps = functools.partial(blame_field, column), []
        if not all(items) or (missing and missing in items):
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
        results.append(values)
    return results


def _kernel(xp: Namespace, records: Array, *defaults: Array, dialect: Dialect) -> list[Array]:
    lines = records.ravel().tolist()

    def blame(row: int) -> str:
        return (
            f"decode_csv: {f'record {row}' if records.ndim else 'the record'} {brief(lines[row])}"
        )

    return [column.reshape(records.shape) for column in parse(lines, defaults, dialect, blame)]


def as_defaults(record_defaults: object, op: str) -> list[Tensor]:
    listed = not isinstance(record_defaults, str | bytes | Mapping | Set)
    given = list(record_defaults) if listed and isinstance(record_defaults, Iterable) else []
    if not given or any(isinstance(default, dtypes.DType) for default in given):
        raise ArgumentError(
            f"{op}: `record_defaults` is {brief(record_defaults)}, but must list a value for each "
            'column, such as [0, 0.0, ""]. Write tf.constant([], dtype) for one that is required.'
        )
    defaults = [as_tensor(each, op=op, argument="record_defaults") for each in given]
    for position, default in enumerate(defaults):
        where = f"{op}: `record_defaults[{position}]`"
        if default.dtype not in _COLUMN:
            raise ArgumentError(f"{where} is {default.dtype.name}, but must be one of {_COLUMN}.")
        if (default.ndim or 0) > 1 or (default.shape.num_elements() or 0) > 1:
            raise ShapeError(
                f"{where} has shape {default.shape}, but must hold one value, or none for a column "
                "that is required."
            )
    return defaults


_DECODE_CSV = Op(
    "decode_csv", {"records": STRING, "*record_defaults": _COLUMN}, _rule, _kernel, rows=first_only
)


@dispatchable
def decode_csv(
    records: Operand,
    record_defaults: object,
    field_delim: str = ",",
    use_quote_delim: bool = True,
    na_value: str = "",
    select_cols: object = None,
    name: str | None = None,
) -> list[Tensor]:
    """A tensor for each column, of its default's dtype. An empty default makes it required.

    >>> [x.numpy() for x in tf.io.decode_csv('3,,"a, b"', [0, 0.5, ""])]
    [np.int32(3), np.float32(0.5), b'a, b']

    A line end after a record, and a byte-order mark before it, are dropped.
    """
    defaults = as_defaults(record_defaults, op := "decode_csv")
    how = field_delim, use_quote_delim, na_value, select_cols, None
    return _DECODE_CSV(records, *defaults, dialect=Dialect.of(op, len(defaults), *how))
