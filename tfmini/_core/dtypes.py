"""Element types, and the families of them that ops accept."""

from __future__ import annotations

import builtins
from typing import Any

import ml_dtypes
import numpy as np

from tfmini._core.errors import ArgumentError, brief

_BY_KEY: dict[Any, DType] = {}


class DType:
    """The type of a tensor's elements. There is one object per type.

    >>> tf.int64.is_integer, tf.float32 == "float32", tf.uint8.max
    (True, True, 255)
    """

    name: str
    numpy: np.dtype
    as_datatype_enum: int
    is_bool: builtins.bool
    is_on_host: builtins.bool  # a string or a variant, which no device can hold
    is_integer: builtins.bool
    is_unsigned: builtins.bool
    is_floating: builtins.bool
    is_complex: builtins.bool
    is_numeric: builtins.bool
    is_quantized = False
    is_numpy_compatible = property(lambda self: self.name != "variant")

    def __new__(cls, type_enum: Any) -> DType:
        return as_dtype(type_enum)

    @property
    def as_numpy_dtype(self) -> Any:
        return np.object_ if self.is_on_host else self.numpy.type

    @property
    def size(self) -> int:
        return self.numpy.itemsize

    @property
    def base_dtype(self) -> DType:
        return self

    @property
    def real_dtype(self) -> DType:
        return float32 if self is complex64 else float64 if self is complex128 else self

    @property
    def min(self) -> Any:
        return self._range().min

    @property
    def max(self) -> Any:
        return self._range().max

    def _range(self) -> Any:
        if not (self.is_integer or self.is_floating):
            raise TypeError(f"{self.name} has no least or greatest value.")
        return np.iinfo(self.numpy) if self.is_integer else ml_dtypes.finfo(self.numpy)

    def is_compatible_with(self, other: Any) -> builtins.bool:
        return self is as_dtype(other)

    def __eq__(self, other: object) -> builtins.bool:
        try:
            return self is other or self is as_dtype(other)
        except ArgumentError:
            return False

    __hash__ = object.__hash__

    def __reduce__(self) -> tuple[Any, ...]:
        return as_dtype, (self.name,)

    def __repr__(self) -> str:
        return f"tf.{self.name}"

    def __str__(self) -> str:
        return f"<dtype: {self.name!r}>"


def _define(name: str, number: int, numpy: Any = None) -> DType:
    dtype = object.__new__(DType)
    dtype.name, dtype.as_datatype_enum, dtype.numpy = name, number, np.dtype(numpy or name)
    kind = dtype.numpy.kind
    dtype.is_bool, dtype.is_integer, dtype.is_unsigned = kind == "b", kind in "iu", kind == "u"
    dtype.is_floating, dtype.is_complex = "float" in name, kind == "c"
    dtype.is_numeric, dtype.is_on_host = kind not in "bO", kind == "O"
    for key in (name, number, dtype.numpy):
        _BY_KEY.setdefault(key, dtype)
    return dtype


float32, float64, int32 = _define("float32", 1), _define("float64", 2), _define("int32", 3)
uint8, int16, int8 = _define("uint8", 4), _define("int16", 5), _define("int8", 6)
string, complex64 = _define("string", 7, object), _define("complex64", 8)
int64, bool = _define("int64", 9), _define("bool", 10)
bfloat16, uint16 = _define("bfloat16", 14, ml_dtypes.bfloat16), _define("uint16", 17)
complex128, float16 = _define("complex128", 18), _define("float16", 19)
uint32, uint64 = _define("uint32", 22), _define("uint64", 23)
variant = _define("variant", 21, object)  # Python objects on the host: datasets, loop histories
float8_e5m2 = _define("float8_e5m2", 24, ml_dtypes.float8_e5m2)
float8_e4m3fn = _define("float8_e4m3fn", 25, ml_dtypes.float8_e4m3fn)
half, double = float16, float64
_BY_KEY.update({"half": half, "double": double, "float": float32, float: float32, int: int32})


class _Quantized(DType):
    """A name that libraries put in their tables. No tensor has it."""

    is_quantized = True

    def __new__(cls, name: str) -> _Quantized:
        made = object.__new__(cls)
        made.name = name
        return made


qint8, qint16, qint32 = map(_Quantized, ("qint8", "qint16", "qint32"))
quint8, quint16 = map(_Quantized, ("quint8", "quint16"))

DTypeLike = DType | np.dtype | type | str | int | None  # None where an op has a default


def as_dtype(type_value: Any) -> DType:
    """The DType for a name, a NumPy or Python type, or a DType.

    >>> tf.as_dtype("int64"), tf.as_dtype(np.float16)
    (tf.int64, tf.float16)
    """
    if type_value.__class__ is DType:
        return type_value
    if isinstance(type_value, _Quantized):
        raise ArgumentError(f"tfmini has no tensors of {type_value!r}. Use integers and a scale.")
    try:
        found = _BY_KEY.get(type_value)
        if found is None and type_value is not None:
            numpy = np.dtype(type_value)
            found = string if numpy.kind in "SUT" else _BY_KEY.get(numpy.newbyteorder("="))
    except (TypeError, ValueError):
        found = None
    if found is None:
        raise ArgumentError(f"{brief(type_value)} is not a dtype. Use one of {ANY}.")
    return found


class DTypeSet:
    """The dtypes that an operand may have. An op's operands of one family share their dtype."""

    def __init__(self, *members: DType, shared: builtins.bool = True) -> None:
        self.members, self.shared = dict.fromkeys(members), shared

    def __or__(self, other: DTypeSet) -> DTypeSet:
        return DTypeSet(*self.members, *other.members)

    def __contains__(self, dtype: DType) -> builtins.bool:
        return dtype in self.members

    def __str__(self) -> str:
        return ", ".join(dtype.name for dtype in self.members if dtype is not variant)


BOOL, STRING, VARIANT = DTypeSet(bool), DTypeSet(string), DTypeSet(variant)
SIGNED = DTypeSet(int8, int16, int32, int64)
INTEGER = SIGNED | DTypeSet(uint8, uint16, uint32, uint64)
FLOAT = DTypeSet(float16, bfloat16, float32, float64)
COMPLEX = DTypeSet(complex64, complex128)
INEXACT, REAL = FLOAT | COMPLEX, INTEGER | FLOAT
NUMBER = REAL | COMPLEX
FLOAT8 = DTypeSet(float8_e4m3fn, float8_e5m2)  # for storage: cast them before any arithmetic
DATA = NUMBER | FLOAT8 | BOOL | STRING  # of which only strings are held as Python objects
ANY = DATA | VARIANT
# Each of these operands has a dtype of its own.
EACH = DTypeSet(*ANY.members, shared=False)
INDEX = DTypeSet(*INTEGER.members, shared=False)
# The op reads this operand's shape and dtype, never its data, which need not even be computed.
SHAPE_OF = DTypeSet(*ANY.members, shared=False)
