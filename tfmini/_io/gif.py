"""A GIF's frames, composed as TensorFlow does and not as a browser would.

The canvas is as large as the largest frame, whatever the screen's size. It starts black, and each
frame is painted over the one before, whatever its disposal.
"""

from __future__ import annotations

import io
import struct
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from tfmini._core.op import Array

_Read = Callable[[int], bytes]
_CONTROL = b"\xf9"  # the extension that names a transparent colour


class Frame(NamedTuple):
    left: int
    top: int
    width: int
    height: int
    palette: bytes
    transparent: int | None
    interlaced: bool
    bits: int
    codes: bytes


def _palette(read: _Read, flags: int) -> bytes:
    return read(6 << (flags & 7)) if flags & 0x80 else b""


def _blocks(read: _Read) -> bytes:
    """A run of blocks, each after its size."""
    return b"".join([size + read(size[0]) for size in iter(lambda: read(1), b"\0")])


def frames(data: bytes) -> Iterator[Frame]:
    """The frames, still compressed."""
    file = io.BytesIO(data)

    def read(size: int) -> bytes:
        if len(found := file.read(size)) < size:
            raise ValueError("the file is truncated")
        return found

    shared, control = _palette(read, read(13)[10]), b""
    while (kind := file.read(1)) in (b"!", b","):
        if kind == b"!":
            label, body = read(1), _blocks(read)
            control = control or body * (label == _CONTROL)
            continue
        left, top, width, height, flags = struct.unpack("<4HB", read(9))
        palette = _palette(read, flags) or shared
        transparent = control[4] if len(control) > 4 and control[1] & 1 else None
        coded = bool(flags & 0x40), read(1)[0], _blocks(read)
        yield Frame(left, top, width, height, palette, transparent, *coded)
        control = b""


def painted(frames: list[Frame], height: int, width: int) -> Array:
    from PIL import Image

    canvases = np.zeros((len(frames), height, width, 3), np.uint8)
    for number, frame in enumerate(frames):
        canvases[number] = canvases[max(number - 1, 0)]
        size, options = (frame.width, frame.height), (frame.bits, frame.interlaced, -1)
        indices = np.asarray(Image.frombytes("L", size, frame.codes, "gif", *options))
        area = canvases[number, frame.top :, frame.left :][: frame.height, : frame.width]
        indices = indices[: area.shape[0], : area.shape[1]]
        shown, colours = indices != frame.transparent, np.frombuffer(frame.palette, np.uint8)
        if (indices[shown] >= len(colours) // 3).any():
            raise ValueError(f"frame {number} uses a colour that its palette lacks")
        area[shown] = colours.reshape(-1, 3)[indices[shown]]
    return canvases
