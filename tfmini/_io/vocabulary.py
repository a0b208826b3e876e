"""Lookup tables from text files."""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np

from tfmini._core.dtypes import DType, as_dtype, int64, string
from tfmini._core.errors import ArgumentError, InvalidArgumentError, brief
from tfmini._io.files import as_path
from tfmini._io.lines import read_lines
from tfmini._ops.lookup.tables import KeyValueTensorInitializer, check_key_dtype, known
from tfmini._ops.strings.strings import as_bytes, parse_numbers

_OP = "TextFileInitializer"


class TextFileIndex:
    """What a TextFileInitializer can take from a line, other than a column by its number.

    >>> tf.lookup.TextFileIndex.LINE_NUMBER
    -1
    """

    WHOLE_LINE, LINE_NUMBER = -2, -1


class TextFileInitializer(KeyValueTensorInitializer):
    """A key and a value from each line of a file, which is read when the table is made.

    >>> tf.io.write_file("words.txt", "cat\\ndog\\n")
    >>> index = tf.lookup.TextFileIndex
    >>> words = tf.lookup.TextFileInitializer(
    ...     "words.txt", tf.string, index.WHOLE_LINE, tf.int64, index.LINE_NUMBER)
    >>> int(tf.lookup.StaticHashTable(words, -1)["dog"])
    1

    A byte-order mark, and empty lines at the end, are dropped.
    """

    def __init__(
        self,
        filename: Any,
        key_dtype: Any,
        key_index: int,
        value_dtype: Any,
        value_index: int,
        vocab_size: int | None = None,
        delimiter: str = "\t",
        name: str | None = None,
        value_index_offset: int = 0,
    ) -> None:
        self._key_dtype = check_key_dtype(as_dtype(key_dtype), _OP)
        self._value_dtype = as_dtype(value_dtype)
        self._columns = (key_index, self._key_dtype), (value_index, self._value_dtype)
        for argument, (index, dtype) in zip(("key", "value"), self._columns):
            counts = index == TextFileIndex.LINE_NUMBER
            if not isinstance(index, int) or index < -2 or (counts and dtype is not int64):
                raise ArgumentError(
                    f"{_OP}: `{argument}_index` is {brief(index)} and `{argument}_dtype` is "
                    f"{dtype.name}. Pass a column from 0, WHOLE_LINE, or with int64 LINE_NUMBER."
                )
        self._delimiter = as_bytes(delimiter, _OP, "delimiter")
        if len(self._delimiter) != 1 or (vocab_size is not None and vocab_size < 1):
            raise ArgumentError(
                f"{_OP}: `delimiter` is {delimiter!r} and `vocab_size` is {vocab_size}, but they "
                "must be one byte, and None or above 0."
            )
        path = getattr(filename, "asset_path", filename)
        path = known(path, string, _OP, "filename").item() if hasattr(path, "dtype") else path
        self._path, self._size, self._offset = as_path(path, _OP), vocab_size, value_index_offset

    def _lines(self) -> list[bytes]:
        lines = list(itertools.islice(read_lines(self._path, "", _OP), self._size))
        while lines and not lines[-1]:
            lines.pop()
        if b"" in lines:
            raise InvalidArgumentError(
                f"{self._blame(lines.index(b''))} is empty. Remove it, or give it a key: the "
                "lines after it are numbered by it."
            )
        if len(lines) != (self._size or len(lines)):
            raise InvalidArgumentError(
                f"{_OP}: {self._path} has {len(lines)} lines, but `vocab_size` is {self._size}."
            )
        return lines

    def _blame(self, position: int) -> str:
        return f"{_OP}: {self._path}: line {position + 1}"

    def _column(self, lines: list[bytes], index: int, dtype: DType) -> np.ndarray:
        if index == TextFileIndex.LINE_NUMBER:
            return np.arange(len(lines), dtype=np.int64) + self._offset
        if index >= 0:
            rows = [line.split(self._delimiter) for line in lines]
            if short := [at for at, row in enumerate(rows) if len(row) <= index]:
                raise InvalidArgumentError(
                    f"{self._blame(short[0])} is {brief(lines[short[0]])}, which has no column "
                    f"{index}. Check `delimiter`, which is {self._delimiter.decode()!r}."
                )
            lines = [row[index] for row in rows]
        if dtype is string:
            return np.fromiter(lines, object, len(lines))
        return parse_numbers(lines, dtype, self._blame)

    def initialize(self, table: Any) -> None:
        lines = self._lines()
        keys, values = (self._column(lines, *each) for each in self._columns)
        table._fill(keys, values, self._blame)
