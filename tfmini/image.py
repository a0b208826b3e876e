"""Decoding, resizing, cropping and flipping images."""

from tfmini._core import missing as _missing
from tfmini._io.image_files import decode_image, decode_jpeg, decode_png, encode_png
from tfmini._ops.image.images import (
    convert_image_dtype,
    crop_to_bounding_box,
    flip_left_right,
    flip_up_down,
    random_crop,
    random_flip_left_right,
    random_flip_up_down,
    rgb_to_grayscale,
    rot90,
    stateless_random_crop,
    stateless_random_flip_left_right,
    stateless_random_flip_up_down,
)
from tfmini._ops.image.resize import ResizeMethod, resize

__getattr__, __dir__ = _missing.namespace(__name__)
