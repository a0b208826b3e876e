"""The header and the pixels of a JPEG, by libjpeg-turbo, which TensorFlow uses too."""

from __future__ import annotations

import io
import re
import struct
from typing import NamedTuple

import numpy as np

from tfmini._core.op import Array

_SEGMENT = re.compile(rb"\xff([\xc0-\xcf\xda-\xfe])(..)", re.DOTALL)  # its kind and its length
_FRAMES = set(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
_SCAN, _FIRST_METADATA, _START, _END = 0xDA, 0xE0, b"\xff\xd8", b"\xff\xd9"
_JFIF, _ADOBE = (0xE0, b"JFIF\0"), (0xEE, b"Adobe")  # the metadata that tells the colour space


class Jpeg(NamedTuple):
    height: int
    width: int
    channels: int
    is_adobe: bool
    head: bytes
    scans: bytes


def parse(data: bytes) -> Jpeg:
    """The head is left without stray bytes and other oddities, which simplejpeg would refuse."""
    if not data.startswith(_START):
        raise ValueError("it is not a JPEG")
    head, position, sizes, is_adobe = [_START], len(_START), None, False
    while (found := _SEGMENT.search(data, position)) and (kind := found[1][0]) != _SCAN:
        position = found.start(2) + int.from_bytes(found[2])
        segment = data[found.start() : position]
        if kind in _FRAMES and len(segment) >= 10:
            sizes = struct.unpack_from(">HHB", segment, 5)
        if (kind, segment[4:9]) == _JFIF:
            head.append(segment[:9] + b"\1" + segment[10:])  # the only major version
        elif (kind, segment[4:9]) == _ADOBE or kind < _FIRST_METADATA:
            head.append(segment)
            is_adobe |= kind == _ADOBE[0]
    if not found or not sizes:
        raise ValueError("its header is truncated or damaged")
    height, width, channels = sizes
    return Jpeg(height, width, channels, is_adobe, b"".join(head), data[found.start() :])


def pixels(jpeg: Jpeg, channels: int, ratio: int, fast_dct: bool, fancy_upscaling: bool) -> Array:
    import simplejpeg

    if channels == 4:
        raise ValueError("a JPEG has no alpha, and `channels` is 4. Pass 0, 1 or 3")
    if jpeg.scans.rfind(_END) < 0:  # libjpeg would make up the rest
        raise ValueError("the file is truncated")
    space = "CMYK" if jpeg.channels == 4 else "GRAY" if 1 in (channels, jpeg.channels) else "RGB"
    data, height, width = jpeg.head + jpeg.scans, -(-jpeg.height // ratio), -(-jpeg.width // ratio)
    try:
        found = simplejpeg.decode_jpeg(
            data, space, fast_dct, not fancy_upscaling, height, width, strict=False
        )
    except ValueError as error:
        if "subsampling" not in str(error):
            raise
        found = _rarely_sampled(data, space, ratio)
    if space != "CMYK":
        return found
    light = (found if jpeg.is_adobe else 255 - found).astype(np.uint16)
    return (light[..., :3] * light[..., 3:] // 255).astype(np.uint8)


def _rarely_sampled(data: bytes, space: str, ratio: int) -> Array:
    """simplejpeg knows only the usual ratios of chroma to luma. Pillow lacks the fast DCT."""
    from PIL.JpegImagePlugin import JpegImageFile

    image = JpegImageFile(io.BytesIO(data))
    width, height = image.size
    image.draft("L" if space == "GRAY" else None, (width // ratio or 1, height // ratio or 1))
    found = np.atleast_3d(np.asarray(image.resize((-(-width // ratio), -(-height // ratio)))))
    return 255 - found if space == "CMYK" else found
