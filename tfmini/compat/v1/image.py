"""tf.image, with TensorFlow 1's resizing."""

from tfmini._compat.v1 import names as _names
from tfmini._compat.v1.ops import (
    ResizeMethod,
    resize_bilinear,
    resize_images,
    resize_nearest_neighbor,
)

resize = resize_images

__getattr__, __dir__ = _names.namespace(__name__)
