"""Older spellings of names in tf.data."""

from tfmini._core import missing as _missing
from tfmini._data.dataset import cardinality
from tfmini._data.stages import AUTOTUNE, INFINITE_CARDINALITY, UNKNOWN_CARDINALITY

__getattr__, __dir__ = _missing.namespace(__name__)
