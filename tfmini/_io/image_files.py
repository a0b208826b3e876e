"""Encoded images to tensors and back, by Pillow, which loads on first use."""

from __future__ import annotations

import importlib
import io
import zlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from tfmini._core import rules
from tfmini._core.dispatch import dispatchable
from tfmini._core.dtypes import STRING, DType, DTypeSet, as_dtype, float32, string, uint8, uint16
from tfmini._core.errors import (
    ArgumentError,
    InvalidArgumentError,
    ShapeError,
    UnimplementedError,
    brief,
)
from tfmini._core.indices import static_int
from tfmini._core.op import Array, Namespace, Op
from tfmini._core.sizes import is_known, show, unknown
from tfmini._core.tensor import Operand, Tensor
from tfmini._core.values import Value
from tfmini._ops.image.images import convert_image_dtype

MOST_PIXELS = 2**27  # in all frames together
_SIGNATURES = {b"\x89PNG": "Png", b"\xff\xd8\xff": "Jpeg", b"GIF8": "Gif", b"BM": "Bmp"}
_CHANNELS_OF_PNG_TYPE = {0: 1, 2: 3, 3: 1, 4: 2, 6: 4}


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


def _open(data: bytes, name: str) -> Any:
    """Only the header is read. No other of Pillow's many decoders ever sees the data."""
    plugin = importlib.import_module(f"PIL.{name}ImagePlugin")
    image = getattr(plugin, f"{name}ImageFile")(io.BytesIO(data))
    _check_size(image, 1)
    return image


def _check_size(image: Any, frames: int) -> None:
    if image.width * image.height * frames > MOST_PIXELS:
        raise ValueError(
            f"it claims {f'{frames} frames of ' * (frames > 1)}{image.height} x {image.width} "
            f"pixels, which is above the limit of {MOST_PIXELS:,}"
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
        if kind[:1].isupper() or kind == b"tRNS":
            if zlib.crc32(chunk[4:-4]) != int.from_bytes(chunk[-4:]):
                raise ValueError(f"its chunk {kind!r} does not match its checksum")
            yield chunk


def _png(data: bytes, channels: int) -> Array:
    chunks = list(_pixel_chunks(data))
    data = b"".join([data[:8], *chunks])
    image = _open(data, "Png")
    if data[24] == 16:
        pixels = _deep_png(data, image)
    elif image.mode == "P" or (channels == 4 and "transparency" in image.info):
        pixels = _pixels(image, "RGBA" if "transparency" in image.info else "RGB")
    else:
        pixels = _pixels(image, "L" if image.mode == "1" else None)
    _check_rows(data, chunks, image)
    return pixels


def _deep_png(data: bytes, image: Any) -> Array:
    """Pillow keeps 8 bits of each colour, so the other 8 take a second pass."""
    if image.mode.startswith("I"):
        return _pixels(image).astype(np.uint16)
    other, grey = _open(data, "Png"), data[25] == 4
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


def _jpeg(data: bytes, channels: int, ratio: int) -> Array:
    if channels == 4:
        raise ValueError("a JPEG has no alpha, and `channels` is 4. Pass 0, 1 or 3")
    image = _open(data, "Jpeg")
    width, height = image.size
    image.draft("L" if channels == 1 else None, (max(width // ratio, 1), max(height // ratio, 1)))
    if min(width, height) < ratio:  # Pillow has scaled by less than was asked
        image = image.resize((-(-width // ratio), -(-height // ratio)))
    if image.mode != "CMYK":
        return _pixels(image)
    inks = _pixels(image).astype(np.uint16)
    light = 255 - inks if "adobe" in image.info else inks
    return (light[..., :3] * light[..., 3:] // 255).astype(np.uint8)


def _frames(data: bytes, name: str, every: bool) -> Array:
    image = _open(data, name)
    count = image.n_frames if every else 1
    _check_size(image, count)
    frames = []
    for frame in range(count):
        image.seek(frame)
        _check_size(image, count)  # a frame of a GIF can enlarge the canvas
        if name == "Gif":  # what is transparent is black
            pixels = _pixels(image, "RGBA")
            frames.append(pixels[..., :3] * (pixels[..., 3:] > 0))
        else:
            frames.append(_pixels(image))
    return np.stack(frames)


def _with_channels(pixels: Array, channels: int) -> Array:
    present = pixels.shape[-1]
    if channels in (0, present):
        return pixels
    colour = pixels[..., : 3 if present > 2 else 1]
    if channels == 1 and present > 2:  # libpng's arithmetic
        rounding = 2**14 if pixels.dtype == np.uint16 else 0
        grey = (colour @ np.array([9797, 19234, 3737], np.uint32) + rounding) >> 15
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


def _decode(data: bytes, channels: int, dtype: DType, ratio: int, frames: str) -> Array:
    name = _format_of(data)
    if name == "Png":
        pixels = _png(data, channels)
    elif name == "Jpeg":
        pixels = _jpeg(data, channels, ratio)
    elif name == "Bmp":
        image = _open(data, name)
        pixels = _pixels(image, {"1": "L", "P": "RGB"}.get(image.mode))
    else:
        pixels = _frames(data, name, frames != "first")
        if frames == "only" and len(pixels) > 1:
            raise ValueError(f"it is an animation of {len(pixels)} frames. Use tf.io.decode_image")
        pixels = pixels if frames == "all" else pixels[0]
    return _with_dtype(_with_channels(pixels, channels), dtype, name)


def _decode_rule(contents: Value, *, channels: int, dtype: DType, frames: str, **_: Any) -> Value:
    rules.with_rank(contents.shape, 0, "contents")
    if channels not in (0, 1, 3, 4):
        raise ArgumentError(f"`channels` is {channels}, but must be 1, 3, 4, or 0 for the file's.")
    return Value(dtype, None if frames == "all" else (unknown(), unknown(), channels or unknown()))


def _decoder(name: str) -> Op:
    def kernel(xp: Namespace, contents: Array, **attrs: Any) -> Array:
        try:
            return _decode(contents.item(), **attrs)
        except (ImportError, MemoryError):
            raise
        except Exception as error:  # Pillow meets damage with errors of a dozen classes
            reason = str(error).rstrip(".") or type(error).__name__
            raise InvalidArgumentError(f"{name}: `contents` cannot be decoded: {reason}.") from None

    return Op(name, {"contents": STRING}, _decode_rule, kernel, runs_on="host", costly=True)


_IMAGE, _PNG, _JPEG = map(_decoder, ("decode_image", "decode_png", "decode_jpeg"))


def _channels(channels: Any, op: str) -> int:
    return 0 if channels is None else static_int(channels, op, "channels")


@dispatchable
def decode_image(
    contents: Operand,
    channels: int | None = None,
    dtype: Any = uint8,
    name: str | None = None,
    expand_animations: bool = True,
) -> Tensor:
    """A PNG, JPEG or BMP as (height, width, channels); a GIF or WebP has a first axis of frames.

    >>> png = tf.io.encode_png(tf.zeros([4, 6, 1], tf.uint8))
    >>> tf.io.decode_image(png, channels=3).shape
    TensorShape([4, 6, 3])

    While tracing the rank is unknown, unless expand_animations=False asks for the first frame.
    """
    dtype = as_dtype(dtype)
    image = _IMAGE(
        contents,
        channels=_channels(channels, "decode_image"),
        dtype=dtype if dtype in (uint8, float32) else uint16,
        ratio=1,
        frames="all" if expand_animations else "first",
    )
    return convert_image_dtype(image, dtype)


@dispatchable
def decode_png(
    contents: Operand, channels: int = 0, dtype: Any = uint8, name: str | None = None
) -> Tensor:
    """A PNG, or any other still image, as (height, width, channels) of uint8 or uint16.

    >>> tf.io.decode_png(tf.io.encode_png(np.uint8([[[7], [9]]]))).numpy().tolist()
    [[[7], [9]]]
    """
    dtype, channels = as_dtype(dtype), _channels(channels, "decode_png")
    if dtype not in (uint8, uint16):
        raise ArgumentError(
            f"decode_png: `dtype` is {dtype.name}, but must be uint8 or uint16. Use "
            "tf.image.convert_image_dtype afterwards."
        )
    return _PNG(contents, channels=channels, dtype=dtype, ratio=1, frames="only")


@dispatchable
def decode_jpeg(
    contents: Operand,
    channels: int = 0,
    ratio: int = 1,
    fancy_upscaling: bool = True,
    try_recover_truncated: bool = False,
    acceptable_fraction: float = 1,
    dct_method: str = "",
    name: str | None = None,
) -> Tensor:
    """A JPEG, `ratio` times smaller, or any other still image, as (height, width, channels).

    >>> from PIL import Image
    >>> Image.new("RGB", (16, 8)).save("photo.jpg")
    >>> tf.io.decode_jpeg(tf.io.read_file("photo.jpg"), ratio=2).shape
    TensorShape([4, 8, 3])

    The pixels are those of TensorFlow's dct_method="INTEGER_ACCURATE", and not of its default.
    """
    op = "decode_jpeg"
    if ratio not in (1, 2, 4, 8):
        raise ArgumentError(f"{op}: `ratio` is {brief(ratio)}, but must be 1, 2, 4 or 8.")
    if dct_method not in ("", "INTEGER_ACCURATE", "INTEGER_FAST"):
        raise ArgumentError(f'{op}: `dct_method` is {brief(dct_method)}. Pass "INTEGER_ACCURATE".')
    lacking = {
        "fancy_upscaling=False": not fancy_upscaling,
        "try_recover_truncated=True": try_recover_truncated,
        f"acceptable_fraction={acceptable_fraction}": acceptable_fraction != 1,
        'dct_method="INTEGER_FAST"': dct_method == "INTEGER_FAST",
    }
    for option, asked in lacking.items():
        if asked:
            raise UnimplementedError(f"{op}: tfmini lacks {option}. Leave that argument out.")
    channels = _channels(channels, op)
    return _JPEG(contents, channels=channels, dtype=uint8, ratio=int(ratio), frames="only")


def _encode_rule(image: Value, *, compression: int) -> Value:
    if not -1 <= compression <= 9:
        raise ArgumentError(f"`compression` is {compression}, but must be from -1 to 9.")
    sizes = rules.at_least(image.shape, 3, "image")
    if sizes is None:
        return Value(string, None)
    if 0 in sizes[-3:] or (is_known(sizes[-1]) and sizes[-1] > 4):
        raise ShapeError(
            f"`image` has shape {show(sizes)}, but needs a height, a width and 1 to 4 channels."
        )
    if image.dtype is uint16 and rules.differ(sizes[-1], 1):
        raise UnimplementedError(
            f"`image` is uint16 with {sizes[-1]} channels, and tfmini writes 16 bits for one "
            "channel only. Use tf.image.convert_image_dtype, or tf.io.serialize_tensor."
        )
    return Value(string, sizes[:-3])


def _encode_kernel(xp: Namespace, images: Array, *, compression: int) -> Array:
    from PIL import Image

    encoded = np.empty(images.shape[:-3], object)
    for at in np.ndindex(encoded.shape):
        file, pixels = io.BytesIO(), images[at][..., 0] if images.shape[-1] == 1 else images[at]
        Image.fromarray(pixels).save(file, "PNG", compress_level=compression)
        encoded[at] = file.getvalue()
    return encoded


_ENCODE = Op(
    "encode_png", {"image": DTypeSet(uint8, uint16)}, _encode_rule, _encode_kernel, runs_on="host"
)


@dispatchable
def encode_png(image: Operand, compression: int = -1, name: str | None = None) -> Tensor:
    """A PNG for each image of shape (height, width, 1 to 4 channels).

    >>> tf.io.encode_png(tf.zeros([4, 6, 3], tf.uint8)).numpy()[:4]
    b'\\x89PNG'

    A uint16 image must have one channel.
    """
    return _ENCODE(image, compression=static_int(compression, "encode_png", "compression"))
