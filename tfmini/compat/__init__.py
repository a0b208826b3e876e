"""Names kept from TensorFlow 1, and conversions between text and bytes."""

import typing as _typing

from tfmini._core.shapes import dimension_value
from tfmini._io.text import as_bytes, as_str, as_str_any, as_text, path_to_str

if _typing.TYPE_CHECKING:
    from tfmini.compat import v1, v2
