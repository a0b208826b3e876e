"""Classes for isinstance and annotations."""

from tfmini._core import missing as _missing

__getattr__, __dir__ = _missing.namespace(__name__)
