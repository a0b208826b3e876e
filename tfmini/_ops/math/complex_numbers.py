"""Complex numbers from their parts, and back."""

from __future__ import annotations

import jax
import numpy as np

from tfmini._core import rows, rules
from tfmini._core.convert import as_tensor
from tfmini._core.dispatch import elementwise_dispatchable
from tfmini._core.dtypes import COMPLEX, DTypeSet, complex64, complex128, float32, float64
from tfmini._core.errors import ArgumentError
from tfmini._core.op import Array, Namespace, Op
from tfmini._core.tensor import Operand, Tensor
from tfmini._core.values import Value
from tfmini._ops.array.broadcast import sum_like
from tfmini._ops.array.create import zeros_like


def real_valued(x: Value) -> Value:
    """The rule of an op that makes one real number of each complex one."""
    return Value(x.dtype.real_dtype, x.shape)


def _complex_rule(real: Value, imag: Value) -> Value:
    return Value(complex64 if real.dtype is float32 else complex128, rules.elementwise(real, imag))


def _complex_kernel(xp: Namespace, real: Array, imag: Array) -> Array:
    real, imag = xp.broadcast_arrays(real, imag)
    if xp is not np:
        return jax.lax.complex(real, imag)
    result = real.astype(np.result_type(real, np.complex64))
    result.imag = imag  # real + 1j * imag would turn an infinity into NaN
    return result


_PART = DTypeSet(float32, float64)
_COMPLEX: Op = Op(
    "complex",
    {"real": _PART, "imag": _PART},
    _complex_rule,
    _complex_kernel,
    gradients=[
        lambda g, _, real, imag: sum_like(_REAL(g), real),
        lambda g, _, real, imag: sum_like(_IMAG(g), imag),
    ],
    rows=rows.apart,
)
_REAL: Op = Op(
    "real",
    {"input": COMPLEX},
    real_valued,
    lambda xp, x: x.real,
    gradients=[lambda g, *_: _COMPLEX(g, 0)],
    rows=rows.apart,
)
_IMAG: Op = Op(
    "imag",
    {"input": COMPLEX},
    real_valued,
    lambda xp, x: x.imag,
    gradients=[lambda g, *_: _COMPLEX(0, g)],
    rows=rows.apart,
)


@elementwise_dispatchable
def complex(real: Operand, imag: Operand, name: str | None = None) -> Tensor:
    """Complex numbers from float32 or float64 parts.

    >>> tf.complex([1.0, 2.0], 3.0).numpy().tolist()
    [(1+3j), (2+3j)]
    """
    return _COMPLEX(real, imag)


def _numbers(op: str, input: Operand) -> Tensor:
    x = as_tensor(input, op=op, argument="input")
    if not x.dtype.is_numeric:
        raise ArgumentError(f"{op}: `input` is {x.dtype.name}, but must hold numbers. Use tf.cast.")
    return x


@elementwise_dispatchable
def real(input: Operand, name: str | None = None) -> Tensor:
    """The real part. Real numbers stay as they are.

    >>> float(tf.math.real(1 + 2j))
    1.0
    """
    x = _numbers("real", input)
    return _REAL(x) if x.dtype.is_complex else x


@elementwise_dispatchable
def imag(input: Operand, name: str | None = None) -> Tensor:
    """The imaginary part, which is zero for real numbers.

    >>> float(tf.math.imag(1 + 2j))
    2.0
    """
    x = _numbers("imag", input)
    return _IMAG(x) if x.dtype.is_complex else zeros_like(x)
