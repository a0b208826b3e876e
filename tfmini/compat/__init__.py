"""Names kept from TensorFlow 1."""

from tfmini._core import missing as _missing
from tfmini._core.shapes import dimension_value

__getattr__, __dir__ = _missing.namespace(__name__)
