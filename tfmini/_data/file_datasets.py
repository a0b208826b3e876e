"""The datasets that read files."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

from tfmini._core.dtypes import string
from tfmini._core.errors import ArgumentError
from tfmini._core.spec import TensorSpec
from tfmini._core.tensor import Operand, Tensor
from tfmini._data import sources
from tfmini._data.dataset import Dataset, build
from tfmini._data.traced import integers, scalar
from tfmini._io.lines import read_fixed, read_lines
from tfmini._io.records import read_records

_TEXT = TensorSpec([], string)


def as_filenames(filenames: object, op: str) -> Dataset:
    if not isinstance(filenames, Dataset):
        return build(op, _TEXT, sources.named, [sources.as_paths(filenames, op, "filenames")])
    if not _TEXT.is_compatible_with(filenames.element_spec):
        raise ArgumentError(
            f"{op}: `filenames` is a dataset of {filenames.element_spec}, but each element must "
            "be one string."
        )
    return filenames


class _FileDataset(Dataset):
    _read: Callable[..., Iterator[bytes]]
    _sizes: Sequence[int | Tensor] = ()  # further arguments of `_read`

    def __init__(
        self,
        filenames: object,
        compression_type: Operand | None = None,
        buffer_size: Operand | None = None,
        num_parallel_reads: Operand | None = None,
        name: str | None = None,
    ) -> None:
        op = type(self).__name__
        settings = (
            scalar(compression_type, op, "compression_type", string),
            scalar(buffer_size, op, "buffer_size"),
            scalar(num_parallel_reads, op, "num_parallel_reads"),
        )
        given = as_filenames(filenames, op), *settings, op, type(self)._read, *self._sizes
        made = build(op, _TEXT, sources.contents, *given)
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


class FixedLengthRecordDataset(_FileDataset):
    """The records of binary files, as strings of `record_bytes` each.

    >>> tf.io.write_file("pairs.bin", "#abcd")
    >>> list(tf.data.FixedLengthRecordDataset("pairs.bin", 2, header_bytes=1).as_numpy_iterator())
    [b'ab', b'cd']
    """

    _read = staticmethod(read_fixed)

    def __init__(
        self,
        filenames: object,
        record_bytes: Operand,
        header_bytes: Operand | None = None,
        footer_bytes: Operand | None = None,
        buffer_size: Operand | None = None,
        compression_type: Operand | None = None,
        num_parallel_reads: Operand | None = None,
        name: str | None = None,
    ) -> None:
        ends = {"header_bytes": header_bytes, "footer_bytes": footer_bytes}
        ends = {name: 0 if size is None else size for name, size in ends.items()}
        self._sizes = integers("FixedLengthRecordDataset", record_bytes=record_bytes, **ends)
        super().__init__(filenames, compression_type, buffer_size, num_parallel_reads)
