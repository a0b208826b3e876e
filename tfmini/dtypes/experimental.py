"""The 8-bit floats, which tensors are cast to and from."""

from tfmini._core.dtypes import float8_e4m3fn, float8_e5m2
