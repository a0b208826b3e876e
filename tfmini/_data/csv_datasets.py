"""The datasets of CSV files, whose quoted fields may span lines."""

from __future__ import annotations

import collections
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from tfmini._core import dtypes
from tfmini._core.convert import as_tensor
from tfmini._core.dtypes import DType
from tfmini._core.errors import ArgumentError, InvalidArgumentError, OpError, brief
from tfmini._core.spec import TensorSpec
from tfmini._core.tensor import Operand, Tensor
from tfmini._data import sources
from tfmini._data.dataset import Dataset, build
from tfmini._data.elements import Arrays, Item, Structure
from tfmini._data.file_datasets import as_filenames
from tfmini._data.stages import Stage, flattened
from tfmini._data.traced import scalar
from tfmini._io import columns
from tfmini._io.columns import Dialect, Numbered
from tfmini._io.files import as_path, glob
from tfmini._io.streams import as_compression
from tfmini._ops.strings.strings import parse_numbers

_AT_ONCE = 256  # records


def _fields(
    path: bytes, records: Iterator[Numbered], defaults: Arrays, dialect: Dialect
) -> Iterator[Item]:
    def parsed(some: list[Numbered]) -> Iterator[Item]:
        def blame(row: int) -> str:
            line, text = some[row]
            return f"CsvDataset: {as_path(path, 'CsvDataset')}: line {line} {brief(text)}"

        found = columns.parse([text for _, text in some], defaults, dialect, blame)
        return zip(*[column.tolist() for column in found])

    def items(some: list[Numbered]) -> Iterator[Item]:
        try:
            return parsed(some)
        except InvalidArgumentError:  # which must cost only the records that have it
            return map(lambda one: next(parsed([one])), some)  # noqa: C417

    return flattened(map(items, _chunks(records)))


def _chunks(records: Iterator[Numbered]) -> Iterator[list[Numbered]]:
    for first in records:
        some = [first]
        try:
            some.extend(itertools.islice(records, _AT_ONCE - 1))
        except OpError:  # a damaged file gives its good records first
            yield some
            raise
        yield some


def _tables(
    files: Stage,
    compression: bytes | None,
    defaults: Arrays,
    header: bool,
    dialect: Dialect,
    blank: bytes,
    cycle: int | None,
) -> Stage:
    kind, types = as_compression(compression, "CsvDataset"), [each.dtype for each in defaults]

    def read(path: bytes) -> Iterator[Item]:
        records = columns.read_records(path, kind, dialect, blank)
        return _fields(path, itertools.islice(records, header, None), defaults, dialect)

    def lookup(found: Any) -> Arrays:
        if isinstance(found, list):
            return [np.fromiter(x, dtype, len(found)) for x, dtype in zip(zip(*found), types)]
        return [*map(np.array, found, types)]

    return sources.of_files(files, read, lookup, cycle, None)


def _records(
    filenames: object,
    record_defaults: Sequence[Operand | DType],
    compression_type: Operand | None,
    header: bool,
    how: tuple[str, bool, str, object, object],
    cycle: int | None = None,
    skips_empty_rows: bool = False,
) -> Dataset:
    """`cycle` files take turns. An empty row, as a spreadsheet saves it, is bare delimiters."""
    op = "CsvDataset"
    if isinstance(record_defaults, list | tuple):
        record_defaults = [as_tensor([], x) if isinstance(x, DType) else x for x in record_defaults]
    defaults = columns.as_defaults(record_defaults, op)
    dialect = Dialect.of(op, len(defaults), *how)
    spec = tuple(TensorSpec([], each.dtype) for each in defaults)
    compression = scalar(compression_type, op, "compression_type", dtypes.string)
    blank = b" " + dialect.delimiter if skips_empty_rows else b" " * (dialect.width != 1)
    given = (
        compression,
        defaults,
        bool(header),
        dialect,
        blank,
        scalar(cycle, op, "num_parallel_reads"),
    )
    return build(op, spec, _tables, as_filenames(filenames, op), *given)


class CsvDataset(Dataset):
    """A tuple for each record of CSV files. A dtype in place of a default makes a column required.

    >>> tf.io.write_file("pets.csv", "name,age\\nRex,3\\nTom,\\n")
    >>> pets = tf.data.experimental.CsvDataset("pets.csv", [tf.string, -1], header=True)
    >>> [(name.numpy(), int(age)) for name, age in pets]
    [(b'Rex', 3), (b'Tom', -1)]

    A byte-order mark is dropped. So are blank lines, unless there is only one column.
    """

    def __init__(
        self,
        filenames: object,
        record_defaults: Sequence[Operand | DType],
        compression_type: Operand | None = None,
        buffer_size: Operand | None = None,
        header: bool = False,
        field_delim: str = ",",
        use_quote_delim: bool = True,
        na_value: str = "",
        select_cols: Operand | None = None,
        exclude_cols: Operand | None = None,
    ) -> None:
        how = field_delim, use_quote_delim, na_value, select_cols, exclude_cols
        vars(self).update(vars(_records(filenames, record_defaults, compression_type, header, how)))


def _head(
    path: str, compression: str, dialect: Dialect, count: int | None, lenient: bool
) -> list[list[bytes]]:
    """The fields of a file's first records. If `lenient`, a stray quote is text."""

    def fields(line: int, text: bytes) -> list[bytes]:
        try:
            return columns.fields(text, dialect, lambda: f"make_csv_dataset: {path}: line {line}")
        except InvalidArgumentError:
            if not lenient:
                raise
            return text.split(dialect.delimiter)

    records = columns.read_records(path, compression, dialect, b" ")
    return [fields(*each) for each in itertools.islice(records, count)]


def _names(paths: list[str], heads: list[list[list[bytes]]], encoding: str) -> list[str]:
    op, first = "make_csv_dataset", heads[0][:1]
    for path, head in zip(paths, heads):
        if not head or head[:1] != first:
            found = f"the header {brief(head[0])}, not {brief(first[0])}" if head else "no header"
            raise ArgumentError(f"{op}: {path} has {found}.")
    try:
        names = [name.decode(encoding) for name in first[0]]
    except UnicodeDecodeError:
        raise ArgumentError(
            f"{op}: {paths[0]}: line 1 is not {encoding}. Pass `encoding`."
        ) from None
    if len(names) == 1 and (others := [each for each in ",;\t|" if each in names[0]]):
        raise ArgumentError(
            f"{op}: {paths[0]}: line 1 is the one name {names[0]!r}. If {others[0]!r} parts the "
            "columns, pass it as field_delim; if not, pass `column_names`."
        )
    return names


def _inferred(items: list[bytes]) -> Tensor:
    """The zero of the narrowest dtype that holds `items`."""
    for dtype in (dtypes.int32, dtypes.int64, dtypes.float32, dtypes.float64) if items else ():
        try:
            with np.errstate(over="raise"):
                parse_numbers(items, dtype, str)
        except (InvalidArgumentError, FloatingPointError):
            continue
        return as_tensor([0], dtype)
    return as_tensor([""])


def _selected(names: list[str], select_columns: Sequence[int | str] | None) -> list[int]:
    chosen = range(len(names)) if select_columns is None else select_columns
    if lacking := [each for each in chosen if each not in names and each not in range(len(names))]:
        raise ArgumentError(f"make_csv_dataset: `select_columns` has {lacking}, not in {names}.")
    return sorted(names.index(each) if isinstance(each, str) else each for each in chosen)


def make_csv_dataset(
    file_pattern: object,
    batch_size: int,
    column_names: Sequence[str] | None = None,
    column_defaults: Sequence[Operand | DType] | None = None,
    label_name: str | None = None,
    select_columns: Sequence[int | str] | None = None,
    field_delim: str = ",",
    use_quote_delim: bool = True,
    na_value: str = "",
    header: bool = True,
    num_epochs: int | None = None,
    shuffle: bool = True,
    shuffle_buffer_size: int = 10000,
    shuffle_seed: int | None = None,
    prefetch_buffer_size: int | None = None,
    num_parallel_reads: int | None = None,
    sloppy: bool = False,
    num_rows_for_inference: int | None = 100,
    compression_type: str | None = None,
    ignore_errors: bool = False,
    encoding: str = "utf-8",
) -> Dataset:
    """Batches of CSV files as dicts of columns, with names and dtypes taken from the first rows.

    >>> tf.io.write_file("pets.csv", "name,age\\nRex,3\\nTom,5\\n")
    >>> pets = tf.data.experimental.make_csv_dataset("pets.csv", 2, label_name="age", shuffle=False)
    >>> [(list(features), ages.numpy().tolist()) for features, ages in pets.take(1)]
    [(['name'], [3, 5])]
    """
    op, paths = "make_csv_dataset", glob(file_pattern)
    if not paths:
        raise ArgumentError(f"{op}: no file matches {brief(file_pattern)}.")
    if column_names is None and not header:
        raise ArgumentError(f"{op}: without a header, pass `column_names`.")
    dialect = Dialect.of(op, 0, field_delim, use_quote_delim, na_value, None, None)
    count = num_rows_for_inference if column_defaults is None else 0
    count = None if count is None else count + bool(header)
    compression = as_compression(compression_type, op)
    heads = [_head(path, compression, dialect, count, ignore_errors) for path in paths]
    names = _names(paths, heads, encoding) if column_names is None else list(column_names)
    if twice := [name for name, n in collections.Counter(names).items() if n > 1]:
        raise ArgumentError(
            f"{op}: {paths[0]}: several columns are named {twice[0]!r}. Line 1 must be the "
            "header, with no title above it."
        )
    selected = _selected(names, select_columns)
    infers = column_defaults is None  # zeros, which an empty row must not become
    if column_defaults is None:
        rows = [row for head in heads for row in head[bool(header) :]][:num_rows_for_inference]
        rows = [row for row in rows if len(row) == len(names)]  # reading will refuse the others
        column_defaults = [
            _inferred([row[at] for row in rows if row[at] not in (b"", dialect.missing)])
            for at in selected
        ]
    kept = [names[at] for at in selected]
    if len(column_defaults) != len(kept) or (label_name is not None and label_name not in kept):
        raise ArgumentError(
            f"{op}: the columns are {kept}. `column_defaults` needs an item for each, and has "
            f"{len(column_defaults)}; `label_name` must be among them, and is {label_name!r}."
        )
    how = field_delim, use_quote_delim, na_value, selected if select_columns else None, None

    def named(*batch: Tensor) -> Structure:
        features = collections.OrderedDict(zip(kept, batch))
        return features if label_name is None else (features, features.pop(label_name))

    files = Dataset.from_tensor_slices(sources.as_paths(paths, op, "file_pattern"))
    files = files.shuffle(len(paths), shuffle_seed) if shuffle else files
    files = files.map(lambda path: path)  # saved positions count on a stage here
    records = _records(
        files, column_defaults, compression_type, header, how, num_parallel_reads or 1, infers
    )
    records = records.ignore_errors() if ignore_errors else records
    records = records.shuffle(shuffle_buffer_size, shuffle_seed) if shuffle else records
    batches = records.repeat(num_epochs).batch(batch_size, drop_remainder=num_epochs is None)
    return batches.map(named).prefetch(prefetch_buffer_size)
