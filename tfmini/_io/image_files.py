"""Encoded images to tensors and back."""

from __future__ import annotations

import io
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from tfmini._core import rules
from tfmini._core.dispatch import dispatchable
from tfmini._core.dtypes import (
    STRING,
    DType,
    DTypeLike,
    DTypeSet,
    as_dtype,
    float32,
    string,
    uint8,
    uint16,
)
from tfmini._core.errors import (
    ArgumentError,
    InvalidArgumentError,
    ShapeError,
    UnimplementedError,
)
from tfmini._core.indices import static_int
from tfmini._core.op import Array, Namespace, Op
from tfmini._core.sizes import is_known, show, unknown
from tfmini._core.tensor import Operand, Tensor
from tfmini._core.values import Value
from tfmini._io.pixels import decode
from tfmini._ops.arguments import one_of
from tfmini._ops.image.images import convert_image_dtype


def _decode_rule(
    contents: Value, *, channels: int, dtype: DType, frames: str, **_: object
) -> Value:
    rules.with_rank(contents.shape, 0, "contents")
    if channels not in (0, 1, 3, 4):
        raise ArgumentError(f"`channels` is {channels}, but must be 1, 3, 4, or 0 for the file's.")
    sizes = unknown(), unknown(), channels or unknown()
    return Value(
        dtype, None if frames == "all" else (unknown(), *sizes) if frames == "axis" else sizes
    )


@contextmanager
def reporting_damage(op: str) -> Iterator[None]:
    try:
        yield
    except (ImportError, MemoryError):
        raise
    except Exception as error:  # Pillow meets damage with errors of a dozen classes
        reason = str(error).rstrip(".") or type(error).__name__
        raise InvalidArgumentError(f"{op}: `contents` cannot be decoded: {reason}.") from None


def _decoder(name: str) -> Op:
    def kernel(xp: Namespace, contents: Array, **attrs: Any) -> Array:
        with reporting_damage(name):
            return decode(contents.item(), **attrs)

    return Op(name, {"contents": STRING}, _decode_rule, kernel, costly=True)


_IMAGE, _PNG, _JPEG, _BMP, _GIF, _WEBP = (
    _decoder(f"decode_{kind}") for kind in ("image", "png", "jpeg", "bmp", "gif", "webp")
)


def _channels(channels: object, op: str) -> int:
    return 0 if channels is None else static_int(channels, op, "channels")


@dispatchable
def decode_image(
    contents: Operand,
    channels: int | None = None,
    dtype: DTypeLike = uint8,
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
        frames="all" if expand_animations else "first",
    )
    return convert_image_dtype(image, dtype)


@dispatchable
def decode_png(
    contents: Operand, channels: int = 0, dtype: DTypeLike = uint8, name: str | None = None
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
    return _PNG(contents, channels=channels, dtype=dtype, frames="only")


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
    """
    op = "decode_jpeg"
    one_of(op, "ratio", ratio, (1, 2, 4, 8))
    one_of(op, "dct_method", dct_method, ("", "INTEGER_ACCURATE", "INTEGER_FAST"))
    if try_recover_truncated or acceptable_fraction != 1:
        lack = "try_recover_truncated=True" if try_recover_truncated else f"{acceptable_fraction=}"
        raise UnimplementedError(f"{op}: tfmini lacks {lack}. Leave that argument out.")
    return _JPEG(
        contents,
        channels=_channels(channels, op),
        dtype=uint8,
        frames="only",
        ratio=int(ratio),
        fast_dct=dct_method != "INTEGER_ACCURATE",
        fancy_upscaling=bool(fancy_upscaling),
    )


@dispatchable
def decode_bmp(contents: Operand, channels: int = 0, name: str | None = None) -> Tensor:
    """A BMP, or any other still image, as (height, width, channels).

    With `channels` 0, one with a palette gives the positions in that; with 3, its colours.

    >>> from PIL import Image
    >>> Image.new("RGB", (6, 4)).save("plain.bmp")
    >>> tf.io.decode_bmp(tf.io.read_file("plain.bmp")).shape
    TensorShape([4, 6, 3])
    """
    return _BMP(contents, channels=_channels(channels, "decode_bmp"), dtype=uint8, frames="only")


@dispatchable
def decode_gif(contents: Operand, name: str | None = None) -> Tensor:
    """A GIF, or any other image, as (frames, height, width, 3).

    >>> tf.io.decode_gif(tf.io.encode_png(tf.zeros([4, 6, 1], tf.uint8))).shape
    TensorShape([1, 4, 6, 3])
    """
    return _GIF(contents, channels=3, dtype=uint8, frames="axis")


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


def encoded(pixels: Array, format: str, **options: object) -> bytes:
    from PIL import Image

    file, is_grey = io.BytesIO(), pixels.shape[-1] == 1
    Image.fromarray(pixels[..., 0] if is_grey else pixels).save(file, format, **options)
    return file.getvalue()


def _encode_kernel(xp: Namespace, images: Array, *, compression: int) -> Array:
    each = images.reshape(-1, *images.shape[-3:])
    files = [encoded(pixels, "PNG", compress_level=compression) for pixels in each]
    return np.array(files, object).reshape(images.shape[:-3])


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


@dispatchable
def decode_webp(
    contents: Operand, channels: int = 0, dtype: DType = uint8, name: str | None = None
) -> Tensor:
    """A WebP, or any other image, as (frames, height, width, channels)."""
    count = _channels(channels, "decode_webp")
    return convert_image_dtype(_WEBP(contents, channels=count, dtype=uint8, frames="axis"), dtype)
