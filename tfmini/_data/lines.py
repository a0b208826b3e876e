"""Text files, line by line."""

from __future__ import annotations

import codecs
from collections.abc import Iterator
from typing import Any

from tfmini._core.errors import DataLossError
from tfmini._data import streams
from tfmini._data.streams import Damaged

LONGEST_LINE = 2**28


def read_lines(path: Any, compression_type: Any = None) -> Iterator[bytes]:
    """The lines of a file, without their ends, and without UTF-8's mark before the first."""
    op = "TextLineDataset"
    compression = streams.as_compression(compression_type, op)
    with streams.reading(path, compression, op) as (local, file, contents):
        start, readline = file.peek(3)[:3], contents.readline
        offset = number = 0
        try:
            # Of the compressed headers, "x^" and "x\xda" could also begin a text.
            if not compression and streams.compression_of(start) and start[1] not in b"^\xda":
                raise Damaged("it is not text")
            while line := readline(LONGEST_LINE + 1):
                size = len(line)
                if size > LONGEST_LINE:
                    raise Damaged("it is longer than the limit of 256 MiB")
                line = line if number else line.removeprefix(codecs.BOM_UTF8)
                if number or line.endswith(b"\n"):
                    yield line.replace(b"\r", b"").removesuffix(b"\n")  # TensorFlow drops any CR
                else:  # the file has no LF at all, so CR may be what ends its lines
                    yield from line.splitlines()
                offset += size
                number += 1
        except Damaged as damage:
            way_out = "" if number else streams.other_compression(start, compression)
            raise DataLossError(
                f"{op}: {local}: line {number + 1}, at offset {offset}"
                f"{' of the inflated data' if compression else ''}, cannot be read: {damage}."
                + (way_out or f" Write the file again, or keep the good lines: .take({number}).")
            ) from None
