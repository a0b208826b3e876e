"""Files as streams of bytes, plain or inflated, in memory that does not grow with the file."""

from __future__ import annotations

import io
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, BinaryIO

from tfmini._core.errors import DataLossError, must_be
from tfmini._core.tensor import converts_to_tensor
from tfmini._io.files import accessing

WINDOW_BITS = {"ZLIB": zlib.MAX_WBITS, "GZIP": zlib.MAX_WBITS + 16}
MOST_EXPANSION = 1032  # no deflate stream inflates to more bytes than this many times its own
READ_AT_ONCE, _BLOCK = 2**20, 2**16  # more than the first is allocated only as its bytes turn up


class Damaged(Exception):
    """What is wrong with a stream. `reading` adds where."""


def as_compression(compression_type: object, op: str) -> str:
    """One of "", "GZIP" and "ZLIB"."""
    name = compression_type.numpy() if converts_to_tensor(compression_type) else compression_type
    name = name.decode(errors="replace") if isinstance(name, bytes) else name
    if name is None or (isinstance(name, str) and name in ("", *WINDOW_BITS)):
        return name or ""
    raise must_be(op, "compression_type", name, '"GZIP", "ZLIB", or "" or None for a plain file')


def compression_of(start: bytes) -> str:
    """The compression whose header a file's first bytes are, if any. It serves messages only."""
    if start.startswith(b"\x1f\x8b\x08"):
        return "GZIP"
    return "ZLIB" if start[:2] in (b"x\x01", b"x\x5e", b"x\x9c", b"x\xda") else ""


def _way_out(stream: Stream, compression: str, item: str) -> str:
    if stream.count:
        return f"Write the file again, or keep the good {item}s: .take({stream.count})."
    if (found := compression_of(stream.start)) == compression:
        return "Write the file again."
    if found:
        return f'The file looks {found}-compressed: pass compression_type="{found}".'
    return f"The file has no {compression} header: if it is plain, leave out compression_type."


@dataclass(slots=True)
class Stream:
    """An open file, and how far its reader has come: `count` items, which end at `offset`."""

    file: BinaryIO
    contents: BinaryIO  # the file itself, unless it is compressed
    start: bytes  # the file's first three
    count: int = 0
    offset: int = 0


def is_compressed(stream: Stream) -> bool:
    """Whether a file that has not been read yet begins with a header, and is no text."""
    if compression_of(stream.start) != "ZLIB" or stream.start.startswith(b"x\x9c"):
        return bool(compression_of(stream.start))
    inflater = zlib.decompressobj()  # the other headers of ZLIB could also begin a text
    start = stream.file.peek(_BLOCK)  # type: ignore[attr-defined]
    try:
        inflater.decompress(start)
    except zlib.error:
        return False
    return inflater.eof or len(start) >= _BLOCK


def read_up_to(stream: Stream, count: int) -> bytes:
    """As `read`, which would allocate all that is asked for."""
    if count <= READ_AT_ONCE:
        return stream.contents.read(count)
    found = io.BytesIO()
    while piece := stream.contents.read(min(READ_AT_ONCE, count - found.tell())):
        found.write(piece)
    return found.getvalue()


@contextmanager
def reading(path: object, compression: str, op: str, item: str, first: int) -> Iterator[Stream]:
    """Turns Damaged into a DataLossError that names the `item`, which is numbered from `first`."""
    with accessing(path, op) as local, open(local, "rb", _BLOCK) as file:
        stream = Stream(file, file, file.peek(3)[:3])  # type: ignore[attr-defined]
        if compression:
            stream.contents = io.BufferedReader(_Pieces(_inflate(file, compression)), _BLOCK)
        try:
            yield stream
        except Damaged as damage:
            raise DataLossError(
                f"{op}: {local}: {item} {first + stream.count}, at offset {stream.offset}"
                f"{' of the inflated data' if compression else ''}, cannot be read: {damage}. "
                + _way_out(stream, compression, item)
            ) from None


class _Pieces(io.RawIOBase):
    """A raw stream of what an iterator yields."""

    def __init__(self, pieces: Iterator[bytes]) -> None:
        self._pieces, self._rest = filter(None, pieces), memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        rest = self._rest or memoryview(next(self._pieces, b""))
        count = min(len(buffer), len(rest))
        buffer[:count], self._rest = rest[:count], rest[count:]
        return count


def _inflate(file: BinaryIO, compression: str) -> Iterator[bytes]:
    pending = file.read(_BLOCK)
    while pending:  # `cat a.gz b.gz` makes a file of several streams
        inflater = zlib.decompressobj(WINDOW_BITS[compression])
        while not inflater.eof:
            pending = pending or file.read(_BLOCK)
            before = inflater.copy()
            try:
                piece = inflater.decompress(pending, 4 * _BLOCK)
            except zlib.error as error:
                yield from _until_damage(before, pending)
                reason = str(error).partition(": ")[2] or error
                raise Damaged(f"the {compression} stream is damaged ({reason})") from None
            if not (piece or pending or inflater.eof):
                raise Damaged(f"the {compression} stream is cut short")
            yield piece
            pending = inflater.unconsumed_tail
        pending = inflater.unused_data or file.read(_BLOCK)


def _until_damage(inflater: Any, data: bytes) -> Iterator[bytes]:
    """A call that fails drops all its output, so the good part is inflated byte by byte."""
    for position in range(len(data)):
        try:
            yield inflater.decompress(data[position : position + 1])
        except zlib.error:
            return
