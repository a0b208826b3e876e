"""TensorFlow 1's names."""

from tfmini._core import missing as _missing
from tfmini._core.shapes import Dimension
from tfmini._ops.reorder import reverse as reverse_v2

__getattr__, __dir__ = _missing.namespace(__name__)
