"""Nested structures."""

from tfmini import _missing
from tfmini._core.nest import (
    assert_same_structure,
    flatten,
    is_nested,
    map_structure,
    pack_sequence_as,
)

__getattr__, __dir__ = _missing.namespace(__name__)
