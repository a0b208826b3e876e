"""tf.data, with TensorFlow 1's iterators."""

from tfmini._compat.v1 import names as _names
from tfmini._compat.v1.data import (
    Iterator,
    get_output_shapes,
    get_output_types,
    make_initializable_iterator,
    make_one_shot_iterator,
)

__getattr__, __dir__ = _names.namespace(__name__)
