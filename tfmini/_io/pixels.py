"""The pixels of encoded images, as TensorFlow has them. The codecs load on first use."""

from __future__ import annotations

import importlib
import io
import itertools
import zlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from tfmini._core.dtypes import DType, float32, uint8
from tfmini._core.errors import brief
from tfmini._core.op import Array
from tfmini._io import gif, jpeg_stream

MOST_PIXELS = 2**27  # in all frames together
_SIGNATURES = {b"\x89PNG": "Png", b"\xff\xd8\xff": "Jpeg", b"GIF8": "Gif", b"BM": "Bmp"}
_CHANNELS_OF_PNG_TYPE = {0: 1, 2: 3, 3: 1, 4: 2, 6: 4}
_GREY_WEIGHTS, _SRGB_GAMMA = np.array([9797, 19234, 3737], np.uint32), 0.45455


def _format_of(data: bytes) -> str:
    if data[:4] == b"RIFF" and data[8:12] == b"WEBP":
        return "WebP"
    for signature, name in _SIGNATURES.items():
        if data.startswith(signature):
            return name
    raise ValueError(
        f"{brief(data)} is not PNG, JPEG, GIF, BMP or WebP. For a path, use tf.io.read_file "
        "first; for bare pixels, use tf.io.decode_raw"
    )


def _opened(data: bytes, name: str) -> Any:
    """Only the header is read. No other of Pillow's many decoders ever sees the data."""
    plugin = importlib.import_module(f"PIL.{name}ImagePlugin")
    image = getattr(plugin, f"{name}ImageFile")(io.BytesIO(data))
    _check_size(1, image.height, image.width)
    return image


def _check_size(frames: int, height: int, width: int) -> None:
    if frames * height * width > MOST_PIXELS:
        raise ValueError(
            f"it claims {f'{frames} frames of ' * (frames > 1)}{height} x {width} pixels, which is "
            f"above the limit of {MOST_PIXELS:,}"
        )


def _pixels(image: Any, mode: str | None = None) -> Array:
    return np.atleast_3d(np.asarray(image if mode in (None, image.mode) else image.convert(mode)))


def _pixel_chunks(data: bytes) -> Iterator[bytes]:
    """A PNG's chunks less its metadata. Pillow refuses large metadata, and skips the checksums."""
    position, kind = 8, b""
    while kind != b"IEND":
        size = int.from_bytes(data[position : position + 4]) + 12
        chunk = data[position : position + size]
        position, kind = position + size, chunk[4:8]
        if len(chunk) < size:
            raise ValueError("the file is truncated")
        if kind in (b"gAMA", b"sRGB"):
            yield chunk
        elif kind[:1].isupper() or kind == b"tRNS":
            if zlib.crc32(chunk[4:-4]) != int.from_bytes(chunk[-4:]):
                raise ValueError(f"its chunk {kind!r} does not match its checksum")
            yield chunk


def _transparency(chunks: list[bytes], colour_type: int) -> bytes:
    """The first tRNS that is in its place and of the right size. libpng ignores any other."""
    sizes = {0: range(2, 3), 2: range(6, 7)}.get(colour_type, range(0))
    for chunk in itertools.takewhile(lambda chunk: chunk[4:8] != b"IDAT", chunks):
        kind, body = chunk[4:8], chunk[8:-4]
        if kind == b"PLTE" and colour_type == 3:
            sizes = range(1, len(body) // 3 + 1)
        elif kind == b"tRNS" and len(body) in sizes:
            return body
    return b""


def _png(data: bytes, channels: int) -> Array:
    chunks = list(_pixel_chunks(data))
    gammas = {chunk[4:8]: chunk[8:12] for chunk in chunks if chunk[4:8] in (b"gAMA", b"sRGB")}
    key = _transparency(chunks, data[25])
    kept = [chunk for chunk in chunks if chunk[4:5].isupper()]
    image = _opened(data := b"".join([data[:8], *kept]), "Png")
    if data[24] == 16:
        pixels = _deep_png(data, image)
    elif image.mode == "P":
        image.info |= {"transparency": key} if key else {}
        pixels = _pixels(image, "RGBA" if key else "RGB")
    else:
        pixels = _pixels(image, "L" if image.mode == "1" else None)
    _check_rows(data, chunks, image)
    if key and channels == 4 and image.mode != "P":
        pixels = _without_colour(pixels, key, data[24])
    gamma = _SRGB_GAMMA if b"sRGB" in gammas else int.from_bytes(gammas.get(b"gAMA", b"")) / 1e5
    is_linear = not gamma or abs(gamma - 1) < 0.05
    if channels == 1 and pixels.shape[-1] >= 3 and not is_linear:
        return _grey_in_light(pixels, gamma)
    return pixels


def _without_colour(pixels: Array, key: bytes, depth: int) -> Array:
    """Add an alpha that hides one colour, which is given in the file's own depth."""
    top, most = np.iinfo(pixels.dtype).max, 2**depth - 1
    shown = (pixels != (np.frombuffer(key, ">u2") & most) * (top // most)).any(-1, keepdims=True)
    return np.concatenate([pixels, shown.astype(pixels.dtype) * top], -1)


def _grey_in_light(pixels: Array, gamma: float) -> Array:
    """As libpng does for a file that tells its gamma: mix the light, and not its codes."""
    top = np.iinfo(pixels.dtype).max
    decoded, encoded = (
        np.floor(top * np.linspace(0, 1, top + 1) ** power + 0.5).astype(pixels.dtype)
        for power in (1 / gamma, gamma)
    )
    colour = pixels[..., :3]
    mixed = encoded[(decoded[colour] @ _GREY_WEIGHTS + 2**14) >> 15][..., None]
    return np.where((colour == colour[..., :1]).all(-1, keepdims=True), colour[..., :1], mixed)


def _deep_png(data: bytes, image: Any) -> Array:
    """Pillow keeps 8 bits of each colour, so the other 8 take a second pass."""
    if image.mode.startswith("I"):
        return _pixels(image).astype(np.uint16)
    other, grey = _opened(data, "Png"), data[25] == 4
    other.tile = [other.tile[0]._replace(args="RGBA" if grey else f"{image.mode};16L")]
    if grey:
        return _pixels(other).view(">u2").astype(np.uint16)
    return _pixels(image).astype(np.uint16) << 8 | _pixels(other)


def _check_rows(data: bytes, chunks: list[bytes], image: Any) -> None:
    """Pillow leaves black the rows that a PNG claims and does not hold."""
    if any(image.crop((0, image.height - 1, image.width, image.height)).tobytes()):
        return
    bits = image.width * data[24] * _CHANNELS_OF_PNG_TYPE[data[25]]
    size = image.height * (1 + (bits + 7) // 8)
    deflated = b"".join(chunk[8:-4] for chunk in chunks if chunk[4:8] == b"IDAT")
    if len(zlib.decompressobj().decompress(deflated, size)) < size:
        raise ValueError(f"it holds fewer than the {image.height} rows that it claims")


def _bmp(data: bytes, channels: int) -> Array:
    """As many channels as the file has bytes for a pixel: for a palette, the positions in it."""
    image = _opened(data, "Bmp")
    if image.mode == "RGB" and image.tile[0].args[0] == "BGRX":
        from PIL import Image

        _, stride, direction = image.tile[0].args  # Pillow would drop the fourth byte
        image = Image.frombytes(
            "RGBA", image.size, data[image.tile[0].offset :], "raw", "BGRA", stride, direction
        )
    return _pixels(image, {"1": "L", "P": "RGB" if channels else None}.get(image.mode))


def _gif(data: bytes, every: bool) -> Array:
    if not (frames := list(gif.frames(data))):
        raise ValueError("it holds no frame")
    height, width = max(frame.height for frame in frames), max(frame.width for frame in frames)
    frames = frames if every else frames[:1]
    _check_size(len(frames), height, width)
    return gif.painted(frames, height, width)


def _webp(data: bytes, every: bool) -> Array:
    from PIL import ImageSequence

    image = _opened(data, "WebP")
    count = image.n_frames if every else 1
    _check_size(count, image.height, image.width)
    mode = "RGBA" if data[12:16] == b"VP8X" and data[20] & 2 else None  # an animation has an alpha
    return np.stack([_pixels(ImageSequence.Iterator(image)[at], mode) for at in range(count)])


def _with_channels(pixels: Array, channels: int) -> Array:
    present = pixels.shape[-1]
    if channels in (0, present):
        return pixels
    colour = pixels[..., : 3 if present > 2 else 1]
    if channels == 1 and present > 2:  # libpng's arithmetic
        rounding = 2**14 if pixels.dtype == np.uint16 else 0
        grey = (colour @ _GREY_WEIGHTS + rounding) >> 15
        return grey[..., None].astype(pixels.dtype)
    result = np.full((*pixels.shape[:-1], channels), np.iinfo(pixels.dtype).max, pixels.dtype)
    result[..., :3] = colour
    if channels == 4 and present == 2:
        result[..., 3] = pixels[..., 1]
    return result


def _with_dtype(pixels: Array, dtype: DType, name: str) -> Array:
    if pixels.dtype == dtype.numpy:
        return pixels
    if dtype is float32:
        return pixels.astype(np.float32) / np.float32(np.iinfo(pixels.dtype).max)
    if dtype is uint8:
        return (pixels >> 8).astype(np.uint8)
    return pixels * np.uint16(257 if name == "Png" else 256)  # TensorFlow's factors


def decode(
    data: bytes,
    channels: int,
    dtype: DType,
    frames: str,
    ratio: int = 1,
    fast_dct: bool = True,
    fancy_upscaling: bool = True,
) -> Array:
    name = _format_of(data)
    if name == "Png":
        pixels = _png(data, channels)
    elif name == "Jpeg":
        jpeg = jpeg_stream.parse(data)
        _check_size(1, jpeg.height, jpeg.width)
        pixels = jpeg_stream.pixels(jpeg, channels, ratio, fast_dct, fancy_upscaling)
    elif name == "Bmp":
        pixels = _bmp(data, channels)
    else:
        pixels = (_gif if name == "Gif" else _webp)(data, frames != "first")
        if frames == "only" and len(pixels) > 1:
            raise ValueError(f"it is an animation of {len(pixels)} frames. Use tf.io.decode_image")
        pixels = pixels if frames in ("all", "axis") else pixels[0]
    pixels = pixels[None] if frames == "axis" and pixels.ndim == 3 else pixels
    return _with_dtype(_with_channels(pixels, channels), dtype, name)
