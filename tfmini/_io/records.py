"""TFRecord files. A record is its length, a checksum of that, its bytes and a checksum of those."""

from __future__ import annotations

import math
import os
import stat
import struct
import weakref
import zlib
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, BinaryIO

import numpy as np
from google_crc32c import extend

from tfmini._core.errors import ArgumentError, FailedPreconditionError, InvalidArgumentError, brief
from tfmini._core.tensor import converts_to_tensor
from tfmini._io import streams
from tfmini._io.files import accessing, file_error
from tfmini._io.streams import READ_AT_ONCE, Damaged, Stream

LONGEST_RECORD = 2**30
_HEADER, _LENGTH, _CHECKSUM = struct.Struct("<QI"), struct.Struct("<Q"), struct.Struct("<I")


def checksum(chunks: Iterable[bytes | np.ndarray]) -> int:
    """CRC-32C, rotated and offset so that data which holds checksums is still guarded."""
    crc = 0
    for chunk in chunks:
        crc = extend(crc, chunk)
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF


def read_records(path: object, compression: str = "", offset: int = 0) -> Iterator[bytes]:
    """The records of a file, up to the first bad one, for which it raises DataLossError."""
    with streams.reading(path, compression, "TFRecordDataset", "record", 0) as stream:
        read, stream.offset, checked = stream.contents.read, offset, b""
        if compression:
            streams.read_up_to(stream, offset)
        elif offset:
            stream.file.seek(offset)
        while header := read(12):
            if len(header) < 12:
                raise Damaged(f"the file ends after {len(header)} of its header's 12 bytes")
            length, expected = _HEADER.unpack(header)
            if header != checked and checksum([(checked := header)[:8]]) != expected:
                raise Damaged(
                    "its length does not match its checksum"
                    + ("" if stream.count else ", so this may be no TFRecord file")
                )
            record = read(length) if length <= READ_AT_ONCE else _read_long(stream, length)
            footer = read(4)
            if len(footer) < 4 or len(record) < length:
                raise Damaged(
                    f"it needs {length + 4} bytes after its header, and the file ends after "
                    f"{len(record) + len(footer)}"
                )
            if checksum([record]) != _CHECKSUM.unpack(footer)[0]:
                raise Damaged(f"its {length} bytes do not match their checksum")
            yield record
            stream.offset += length + 16
            stream.count += 1


def _read_long(stream: Stream, length: int) -> bytes:
    file, contents = stream.file, stream.contents
    status = os.fstat(file.fileno())
    size = status.st_size if stat.S_ISREG(status.st_mode) else math.inf
    left = (size if contents is file else size * streams.MOST_EXPANSION) - stream.offset - 12
    if length > left:
        raise Damaged(f"it claims {length} bytes, and the file holds at most {left} more")
    if length > LONGEST_RECORD:
        raise Damaged(f"it claims {length} bytes, which is above the limit of 1 GiB")
    is_there = contents is file and size < math.inf
    return file.read(length) if is_there else streams.read_up_to(stream, length)


class tf_record_iterator(Iterator[bytes]):
    """The records of a file. After its end, or a cut record, it goes on if the file has grown.

    >>> with tf.io.TFRecordWriter("log.tfrecord") as writer:
    ...     writer.write(b"first")
    >>> list(tf.compat.v1.io.tf_record_iterator("log.tfrecord"))
    [b'first']
    """

    def __init__(self, path: Any, options: TFRecordOptions | str | None = None) -> None:
        self._file = path, TFRecordOptions.get_compression_type_string(options)
        self._records: Iterator[bytes] | None = None
        self._offset = 0

    def __next__(self) -> bytes:
        records, self._records = self._records or read_records(*self._file, self._offset), None
        record = next(records)
        self._records, self._offset = records, self._offset + len(record) + 16
        return record


@dataclass(eq=False, repr=False)
class TFRecordOptions:
    """How a TFRecordWriter compresses. The arguments after the first are zlib's.

    >>> options = tf.io.TFRecordOptions("GZIP", compression_level=9)
    >>> tf.io.TFRecordWriter("data.tfrecord.gz", options).close()

    The buffer sizes and `flush_mode` tune TensorFlow's writer only, and change no record.
    """

    compression_type: str | None = None
    flush_mode: int | None = None
    input_buffer_size: int | None = None
    output_buffer_size: int | None = None
    window_bits: int | None = None
    compression_level: int | None = None
    compression_method: int | None = None
    mem_level: int | None = None
    compression_strategy: int | None = None

    def __post_init__(self) -> None:
        self.compression_type = streams.as_compression(self.compression_type, "TFRecordOptions")

    @classmethod
    def get_compression_type_string(cls, options: TFRecordOptions | str | None) -> str:
        """The "GZIP", "ZLIB" or "" that TFRecordDataset takes."""
        given = options.compression_type if isinstance(options, TFRecordOptions) else options
        return streams.as_compression(given, "get_compression_type_string")

    def _deflater(self) -> Any:
        compression = streams.as_compression(self.compression_type, "TFRecordWriter")
        if not compression:
            return None
        given: dict[str, Any] = {
            "level": self.compression_level,
            "method": self.compression_method,
            "wbits": self.window_bits or streams.WINDOW_BITS[compression],
            "memLevel": self.mem_level,
            "strategy": self.compression_strategy,
        }
        settings = {key: value for key, value in given.items() if value is not None}
        try:
            return zlib.compressobj(**settings)
        except (zlib.error, TypeError, ValueError, OverflowError):
            raise ArgumentError(
                f"TFRecordWriter: zlib refuses the options {settings}. Levels go from 0 to 9."
            ) from None


def _finish(file: BinaryIO, deflater: Any) -> None:
    with file:
        if deflater:
            file.write(deflater.flush())


class TFRecordWriter(AbstractContextManager["TFRecordWriter"]):
    """Writes records to a file. `options` is "GZIP", "ZLIB" or a TFRecordOptions.

    >>> with tf.io.TFRecordWriter("data.tfrecord") as writer:
    ...     writer.write(b"first")
    """

    def __init__(self, path: Any, options: Any = None) -> None:
        if not isinstance(options, TFRecordOptions):
            options = TFRecordOptions(streams.as_compression(options, "TFRecordWriter"))
        self._deflater = options._deflater()
        with accessing(path, "TFRecordWriter") as self._path:
            self._file = open(self._path, "wb")  # noqa: SIM115
        # A writer that is dropped, or still open at exit, must end its compressed stream too.
        self._finish = weakref.finalize(self, _finish, self._file, self._deflater)

    def write(self, record: object) -> None:
        """Append one record: bytes, a str as UTF-8, or an eager string scalar."""
        if record.__class__ is not bytes:
            record = _as_record(record)
        if len(record) > LONGEST_RECORD:
            raise InvalidArgumentError(
                f"TFRecordWriter: `record` has {len(record)} bytes, which is above the limit of "
                "1 GiB. Split it."
            )
        header = _HEADER.pack(len(record), checksum([_LENGTH.pack(len(record))]))
        data = b"".join((header, record, _CHECKSUM.pack(checksum([record]))))
        self._check_open()
        try:
            self._file.write(self._deflater.compress(data) if self._deflater else data)
        except OSError as error:
            raise file_error(error, "TFRecordWriter", self._path) from None

    def flush(self) -> None:
        """Hand every record so far to the operating system."""
        self._check_open()
        with accessing(self._path, "TFRecordWriter"):
            if self._deflater:
                self._file.write(self._deflater.flush(zlib.Z_SYNC_FLUSH))
            self._file.flush()

    def close(self) -> None:
        with accessing(self._path, "TFRecordWriter"):
            self._finish()

    def _check_open(self) -> None:
        if self._file.closed:
            raise FailedPreconditionError(
                f"TFRecordWriter: {self._path} is closed. Write inside the `with` block."
            )

    def __exit__(self, *_: object) -> None:
        self.close()


def _as_record(record: object) -> bytes:
    data = record.numpy() if converts_to_tensor(record) else record
    if isinstance(data, bytes | bytearray | memoryview | str):
        return data.encode() if isinstance(data, str) else bytes(data)
    raise ArgumentError(
        f"TFRecordWriter: `record` is the {type(record).__name__} {brief(record)}, but must be "
        "bytes. Pass example.SerializeToString(), or tf.io.serialize_tensor(x)."
    )
