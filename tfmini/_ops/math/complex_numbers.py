"""Complex numbers from their parts, and back."""

from __future__ import annotations

import jax
import numpy as np

from tfmini._core import rules
from tfmini._core.dispatch import elementwise_dispatchable
from tfmini._core.dtypes import COMPLEX, NUMBER, DTypeSet, complex64, complex128, float32, float64
from tfmini._core.op import Array, Namespace, Op
from tfmini._core.tensor import Operand, Tensor
from tfmini._core.values import Value
from tfmini._ops.arguments import typed
from tfmini._ops.array.broadcast import elementwise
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
_COMPLEX: Op = elementwise(
    "complex",
    {"real": _PART, "imag": _PART},
    _complex_kernel,
    lambda g, *_: _REAL(g),
    lambda g, *_: _IMAG(g),
    rule=_complex_rule,
)
_REAL: Op = elementwise(
    "real", {"input": COMPLEX}, lambda xp, x: x.real, lambda g, *_: _COMPLEX(g, 0), rule=real_valued
)
_IMAG: Op = elementwise(
    "imag", {"input": COMPLEX}, lambda xp, x: x.imag, lambda g, *_: _COMPLEX(0, g), rule=real_valued
)


@elementwise_dispatchable
def complex(real: Operand, imag: Operand, name: str | None = None) -> Tensor:
    """Complex numbers from float32 or float64 parts.

    >>> tf.complex([1.0, 2.0], 3.0).numpy().tolist()
    [(1+3j), (2+3j)]
    """
    return _COMPLEX(real, imag)


@elementwise_dispatchable
def real(input: Operand, name: str | None = None) -> Tensor:
    """The real part. Real numbers stay as they are.

    >>> float(tf.math.real(1 + 2j))
    1.0
    """
    x = typed("real", "input", input, NUMBER)
    return _REAL(x) if x.dtype.is_complex else x


@elementwise_dispatchable
def imag(input: Operand, name: str | None = None) -> Tensor:
    """The imaginary part, which is zero for real numbers.

    >>> float(tf.math.imag(1 + 2j))
    2.0
    """
    x = typed("imag", "input", input, NUMBER)
    return _IMAG(x) if x.dtype.is_complex else zeros_like(x)
