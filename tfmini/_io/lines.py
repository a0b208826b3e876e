"""Text files, line by line."""

from __future__ import annotations

import codecs
from collections.abc import Iterator

from tfmini._io import streams
from tfmini._io.streams import Damaged

LONGEST_LINE = 2**28


def read_lines(path: object, compression: str = "", op: str = "TextLineDataset") -> Iterator[bytes]:
    """The lines of a file, without their ends, and without UTF-8's mark before the first."""
    with streams.reading(path, compression, op, "line", 1) as stream:
        if not compression and streams.is_compressed(stream):
            raise Damaged("it is not text")
        while line := stream.contents.readline(LONGEST_LINE + 1):
            size = len(line)
            if size > LONGEST_LINE:
                raise Damaged("it is longer than the limit of 256 MiB")
            if not stream.count:
                line = _unmarked(line)
            if line.endswith(b"\n"):
                yield line[:-1].replace(b"\r", b"")  # TensorFlow drops any CR
            elif not stream.count:  # the file has no LF at all, so CR may be what ends its lines
                yield from line.splitlines()
            elif last := line.replace(b"\r", b""):
                yield last
            stream.offset += size
            stream.count += 1


def _unmarked(line: bytes) -> bytes:
    if line.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise Damaged("its byte-order mark is that of UTF-16, and it must be UTF-8")
    return line.removeprefix(codecs.BOM_UTF8)


def read_fixed(
    path: object, compression: str, size: int, header: int, footer: int
) -> Iterator[bytes]:
    """The records of `size` bytes that lie between a file's header and its footer."""
    with streams.reading(path, compression, "FixedLengthRecordDataset", "record", 0) as stream:
        stream.offset = len(streams.read_up_to(stream, header))
        held = streams.read_up_to(stream, footer)
        while more := streams.read_up_to(stream, size):
            if len(more) < size:
                raise Damaged(f"it has {len(more)} of {size} bytes, so check the three sizes")
            held += more
            yield held[:size]
            held, stream.offset, stream.count = held[size:], stream.offset + size, stream.count + 1
        if stream.offset + len(held) < header + footer:
            raise Damaged("the file is shorter than its header and footer")
