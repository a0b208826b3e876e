"""Names kept from TensorFlow 1, and conversions between text and bytes."""

from tfmini._core import missing as _missing
from tfmini._core.shapes import dimension_value
from tfmini._core.text import as_bytes, as_str, as_str_any, as_text, path_to_str

__getattr__, __dir__ = _missing.namespace(__name__)
