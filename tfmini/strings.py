"""Ops on strings."""

from tfmini._core import missing as _missing
from tfmini._ops.strings.strings import (
    as_string,
    join,
    length,
    lower,
    reduce_join,
    split,
    strip,
    to_number,
    upper,
)

__getattr__, __dir__ = _missing.namespace(__name__)
