"""Text files, line by line."""

from __future__ import annotations

import codecs
from collections.abc import Iterator
from typing import Any

from tfmini._io import streams
from tfmini._io.streams import Damaged

LONGEST_LINE = 2**28


def read_lines(path: Any, compression: str = "") -> Iterator[bytes]:
    """The lines of a file, without their ends, and without UTF-8's mark before the first."""
    with streams.reading(path, compression, "TextLineDataset", "line", 1) as stream:
        # Of the compressed headers, "x^" and "x\xda" could also begin a text.
        looks_compressed = streams.compression_of(stream.start) and stream.start[1] not in b"^\xda"
        if looks_compressed and not compression:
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
