"""What only JPEG has: its encoder, its header, its crop, and the damage that it does."""

from __future__ import annotations

import numpy as np

from tfmini._core import rules
from tfmini._core.convert import as_tensor
from tfmini._core.dispatch import dispatchable
from tfmini._core.dtypes import INDEX, STRING, DType, DTypeLike, DTypeSet, int32, string, uint8
from tfmini._core.errors import ArgumentError, ShapeError
from tfmini._core.indices import static_index
from tfmini._core.op import Array, Check, Fault, Namespace, Op
from tfmini._core.sizes import is_known, show
from tfmini._core.tensor import Operand, Tensor
from tfmini._core.values import Value
from tfmini._io.image_files import decode_jpeg, encoded, reporting_damage
from tfmini._io.jpeg_stream import parse
from tfmini._ops.arguments import checked_dtype, fault_in, one_of
from tfmini._ops.array.gather import as_indices
from tfmini._ops.array.join import unstack
from tfmini._ops.array.shapes import ensure_shape, reshape_like
from tfmini._ops.image.images import convert_image_dtype, crop_to_bounding_box
from tfmini._ops.random.bits import WHOLE
from tfmini._ops.random.distributions import Source, sample_uniform, stateful, stateless
from tfmini._ops.strings.pieces import substr

_START = b"\xff\xd8\xff"
_CHANNELS = {"": (1, 3), "grayscale": (1,), "rgb": (3,)}
_UNITS = {"in": 1, "cm": 2}
_UNIT_AT, _LONGEST_SIDE = 13, 65500  # in the JFIF header; and libjpeg's limit


def _encode_rule(image: Value, quality: Value, *, format: str, **_: object) -> Value:
    rules.with_rank(quality.shape, 0, "quality")
    *sides, channels = sizes = rules.with_rank(image.shape, 3, "image")
    if (is_known(channels) and channels not in _CHANNELS[format]) or any(
        is_known(n) and not 0 < n <= _LONGEST_SIDE for n in sides
    ):
        raise ShapeError(
            f"`image` has shape {show(sizes)}, but needs sides from 1 to {_LONGEST_SIDE} and "
            f"{' or '.join(map(str, _CHANNELS[format]))} channels. Drop an alpha with image[..., "
            ":3]."
        )
    return Value(string, ())


def _find_bad_quality(xp: Namespace, image: Value, quality: Array, **_: object) -> Fault:
    return fault_in((quality < 0) | (quality > 100), "quality", quality, "must be from 0 to 100.")


def _encode_kernel(
    xp: Namespace, image: Array, quality: Array, *, format: str, unit: int, **options: object
) -> Array:
    options |= {"quality": int(quality)} | ({"subsampling": -1} if image.shape[-1] == 1 else {})
    data = encoded(image, "JPEG", **options)
    return np.array(data[:_UNIT_AT] + bytes([unit]) + data[_UNIT_AT + 1 :], object)


_ENCODE = Op(
    "encode_jpeg",
    {"image": DTypeSet(uint8), "quality": INDEX},
    _encode_rule,
    _encode_kernel,
    check=Check((1,), _find_bad_quality),
    runs_on="host",
)


@dispatchable
def encode_jpeg(
    image: Operand,
    format: str = "",
    quality: Operand = 95,
    progressive: bool = False,
    optimize_size: bool = False,
    chroma_downsampling: bool = True,
    density_unit: str = "in",
    x_density: int = 300,
    y_density: int = 300,
    xmp_metadata: str | bytes = "",
    name: str | None = None,
) -> Tensor:
    """A JPEG of a uint8 image of shape (height, width, 1 or 3 channels).

    >>> bool(tf.io.is_jpeg(tf.io.encode_jpeg(tf.zeros([4, 6, 3], tf.uint8))))
    True
    """
    one_of("encode_jpeg", "format", format, _CHANNELS)
    one_of("encode_jpeg", "density_unit", density_unit, _UNITS)
    hint = None if isinstance(image, np.ndarray) else uint8
    return _ENCODE(
        as_tensor(image, hint=hint, op="encode_jpeg", argument="image"),
        quality,
        format=format,
        unit=_UNITS[density_unit],
        progressive=bool(progressive),
        optimize=bool(optimize_size),
        subsampling=2 if chroma_downsampling else 0,
        dpi=static_index([x_density, y_density], "encode_jpeg", "x_density"),
        xmp=xmp_metadata.encode() if isinstance(xmp_metadata, str) else xmp_metadata,
    )


def _shape_rule(contents: Value, *, dtype: DType) -> Value:
    rules.with_rank(contents.shape, 0, "contents")
    return Value(dtype, (3,))


def _shape_kernel(xp: Namespace, contents: Array, *, dtype: DType) -> Array:
    with reporting_damage("extract_jpeg_shape"):
        jpeg = parse(contents.item())
    return np.array([jpeg.height, jpeg.width, jpeg.channels])


_SHAPE = Op("extract_jpeg_shape", {"contents": STRING}, _shape_rule, _shape_kernel)


@dispatchable
def extract_jpeg_shape(
    contents: Operand, output_type: DTypeLike = int32, name: str | None = None
) -> Tensor:
    """The height, width and channels of a JPEG, from its header alone.

    >>> tf.io.extract_jpeg_shape(tf.io.encode_jpeg(tf.zeros([4, 6, 3], tf.uint8))).numpy().tolist()
    [4, 6, 3]
    """
    return _SHAPE(contents, dtype=checked_dtype("extract_jpeg_shape", output_type, WHOLE))


@dispatchable
def is_jpeg(contents: Operand, name: str | None = None) -> Tensor:
    """Whether each string starts as a JPEG does.

    >>> bool(tf.io.is_jpeg(b"GIF89a"))
    False
    """
    return substr(as_tensor(contents, string, op="is_jpeg", argument="contents"), 0, 3) == _START


@dispatchable
def decode_and_crop_jpeg(
    contents: Operand,
    crop_window: Operand,
    channels: int = 0,
    ratio: int = 1,
    fancy_upscaling: bool = True,
    try_recover_truncated: bool = False,
    acceptable_fraction: float = 1,
    dct_method: str = "",
    name: str | None = None,
) -> Tensor:
    """The window (top, left, height, width) of what decode_jpeg gives.

    >>> jpeg = tf.io.encode_jpeg(tf.zeros([8, 8, 3], tf.uint8))
    >>> tf.io.decode_and_crop_jpeg(jpeg, [1, 2, 4, 5]).shape
    TensorShape([4, 5, 3])
    """
    window = as_indices(crop_window, "decode_and_crop_jpeg", "crop_window")
    options = fancy_upscaling, try_recover_truncated, acceptable_fraction, dct_method
    return crop_to_bounding_box(
        decode_jpeg(contents, channels, ratio, *options), *unstack(ensure_shape(window, [4]))
    )


@dispatchable
def adjust_jpeg_quality(
    image: Operand, jpeg_quality: Operand, dct_method: str = "", name: str | None = None
) -> Tensor:
    """One image after a round trip through a JPEG of this quality, from 0 to 100.

    >>> tf.image.adjust_jpeg_quality(tf.ones([4, 6, 3]), 50).shape
    TensorShape([4, 6, 3])
    """
    x = as_tensor(image, op="adjust_jpeg_quality", argument="image")
    jpeg = encode_jpeg(convert_image_dtype(x, uint8, saturate=True), quality=jpeg_quality)
    decoded = reshape_like(decode_jpeg(jpeg, dct_method=dct_method), x)
    return convert_image_dtype(ensure_shape(decoded, [None] * 3), x.dtype, saturate=True)


@dispatchable
def random_jpeg_quality(
    image: Operand, min_jpeg_quality: int, max_jpeg_quality: int, seed: int | None = None
) -> Tensor:
    """adjust_jpeg_quality, with a quality from the first up to, and not including, the second.

    >>> tf.image.random_jpeg_quality(tf.ones([4, 6, 3]), 50, 90).shape
    TensorShape([4, 6, 3])
    """
    return _at_random(
        image, min_jpeg_quality, max_jpeg_quality, *stateful("random_jpeg_quality", seed)
    )


@dispatchable
def stateless_random_jpeg_quality(
    image: Operand, min_jpeg_quality: int, max_jpeg_quality: int, seed: Operand
) -> Tensor:
    """random_jpeg_quality, with a quality that two integers decide."""
    op, source = stateless("stateless_random_jpeg_quality", seed)
    return _at_random(image, min_jpeg_quality, max_jpeg_quality, op, source)


def _at_random(image: Operand, low: int, high: int, op: str, source: Source) -> Tensor:
    if not 0 <= low < high <= 100:
        raise ArgumentError(
            f"{op}: the qualities are {low} and {high}, but must rise within 0 to 100."
        )
    return adjust_jpeg_quality(image, sample_uniform(op, source, [], low, high, int32))
