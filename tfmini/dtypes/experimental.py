"""The 8-bit floats, which tensors are cast to and from."""

from tfmini import _missing
from tfmini._core.dtypes import float8_e4m3fn, float8_e5m2

__getattr__, __dir__ = _missing.namespace(__name__)
