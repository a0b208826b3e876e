"""Files as streams of bytes, plain or inflated, in memory that does not grow with the file."""

from __future__ import annotations

import io
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO

from tfmini._core.errors import ArgumentError, brief
from tfmini._core.tensor import is_tensor
from tfmini._data.files import accessing

WINDOW_BITS = {"ZLIB": zlib.MAX_WBITS, "GZIP": zlib.MAX_WBITS + 16}
MOST_EXPANSION = 1032  # no deflate stream inflates to more bytes than this many times its own
_BLOCK = 2**16


class Damaged(Exception):
    """What is wrong with a stream. The reader that meets it knows where, and says so."""


def as_compression(compression_type: Any, op: str) -> str:
    """One of "", "GZIP" and "ZLIB"."""
    name = compression_type.numpy() if is_tensor(compression_type) else compression_type
    name = name.decode(errors="replace") if isinstance(name, bytes) else name
    if name is None or (isinstance(name, str) and name in ("", *WINDOW_BITS)):
        return name or ""
    raise ArgumentError(
        f'{op}: `compression_type` is {brief(name)}, but must be "GZIP", "ZLIB", or "" or None '
        "for a plain file."
    )


def compression_of(start: bytes) -> str:
    """The compression whose header a file's first bytes are, if any. It serves messages only."""
    if start.startswith(b"\x1f\x8b\x08"):
        return "GZIP"
    return "ZLIB" if start[:2] in (b"x\x01", b"x\x5e", b"x\x9c", b"x\xda") else ""


def other_compression(start: bytes, given: str) -> str:
    """The way out, if a file's first bytes belie the compression that it is read with."""
    found = compression_of(start)
    if found == given:
        return ""
    if found:
        return f' The file looks {found}-compressed: pass compression_type="{found}".'
    return f" The file has no {given} header: if it is plain, leave out compression_type."


@contextmanager
def reading(path: Any, compression: str, op: str) -> Iterator[tuple[str, Any, BinaryIO]]:
    """Gives the local path, the file, and its contents, whose reads may raise Damaged."""
    with accessing(path, op) as local, open(local, "rb", _BLOCK) as file:
        if compression:
            yield local, file, io.BufferedReader(_Pieces(_inflate(file, compression)), _BLOCK)
        else:
            yield local, file, file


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
