"""The datasets that read files."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

from tfmini._core.dtypes import string
from tfmini._core.errors import ArgumentError
from tfmini._core.spec import TensorSpec
from tfmini._data import sources
from tfmini._data.dataset import Dataset, build
from tfmini._data.traced import scalar
from tfmini._io.lines import read_lines
from tfmini._io.records import read_records

_TEXT = TensorSpec([], string)


class _FileDataset(Dataset):
    _read: Callable[[Any, str], Iterator[bytes]]

    def __init__(
        self,
        filenames: Any,
        compression_type: Any = None,
        buffer_size: Any = None,
        num_parallel_reads: Any = None,
        name: str | None = None,
    ) -> None:
        op = type(self).__name__
        if not isinstance(filenames, Dataset):
            filenames = build(
                op, _TEXT, sources.named, [sources.as_paths(filenames, op, "filenames")]
            )
        elif not _TEXT.is_compatible_with(filenames.element_spec):
            raise ArgumentError(
                f"{op}: `filenames` is a dataset of {filenames.element_spec}, but each element "
                "must be one string."
            )
        settings = (
            scalar(compression_type, op, "compression_type", string),
            scalar(buffer_size, op, "buffer_size"),
            scalar(num_parallel_reads, op, "num_parallel_reads"),
        )
        made = build(op, _TEXT, sources.contents, filenames, *settings, op, type(self)._read)
        vars(self).update(vars(made))


class TFRecordDataset(_FileDataset):
    """The records of TFRecord files, as strings. `num_parallel_reads` interleaves the files.

    >>> with tf.io.TFRecordWriter("data.tfrecord") as writer:
    ...     writer.write(b"first")
    >>> list(tf.data.TFRecordDataset("data.tfrecord").as_numpy_iterator())
    [b'first']

    `buffer_size` tunes TensorFlow's reader only, and changes no record.
    """

    _read = staticmethod(read_records)


class TextLineDataset(_FileDataset):
    """The lines of text files, as strings without their line ends.

    >>> tf.io.write_file("lines.txt", "one\\r\\ntwo")
    >>> list(tf.data.TextLineDataset("lines.txt").as_numpy_iterator())
    [b'one', b'two']
    """

    _read = staticmethod(read_lines)
