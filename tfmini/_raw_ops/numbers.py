"""Op types of arithmetic, reductions, linear algebra and Fourier transforms."""

from __future__ import annotations

import functools
import itertools
from typing import Any

import tfmini as tf
from tfmini._core.tensor import Tensor
from tfmini._raw_ops.table import by_name, raw_op, raw_ops


def _reduced(name: str, x: Tensor, axes: Tensor, keep_dims: bool) -> Tensor:
    if axes.shape.rank is None or (known := tf.get_static_value(axes)) is None:
        return getattr(tf.math, name)(x, tf.reshape(axes, [-1]), keep_dims)
    return getattr(tf.math, name)(x, list(dict.fromkeys(known.ravel().tolist())), keep_dims)


def weights_for(x: Any, values: Tensor) -> Any:
    """Shaped as `x` is. An empty tensor stands for no weights."""
    if values.shape.num_elements() == 0:
        return None
    return values if isinstance(x, Tensor) else x.with_values(values)


@raw_op("DenseBincount", "SparseBincount", "RaggedBincount")
def _counted(x: Any, size: Tensor, weights: Any, binary_output: bool, by_row: bool = True) -> Any:
    axis, given = -1 if by_row and x.shape.rank == 2 else None, weights_for(x, weights)
    return tf.math.bincount(x, given, size, size, weights.dtype, None, axis, binary_output)


@raw_op("Svd")
def _svd(x: Tensor, compute_uv: bool, full_matrices: bool) -> Any:
    found = tf.linalg.svd(x, full_matrices, compute_uv)
    return found if compute_uv else (found, *[tf.zeros([0], x.dtype)] * 2)


@raw_op("BatchMatMul", "BatchMatMulV2", "BatchMatMulV3")
def _batch_matmul(x: Tensor, y: Tensor, adj_x: bool, adj_y: bool, Tout: Any = None) -> Tensor:
    x, y = (x, y) if Tout is None else (tf.cast(x, Tout), tf.cast(y, Tout))
    return tf.matmul(x, y, adjoint_a=adj_x, adjoint_b=adj_y)


by_name("math", "Abs Sign Square Sqrt Rsqrt Reciprocal Exp Expm1 Log Log1p Pow Maximum Minimum")
by_name("math", "SquaredDifference Xlogy Xlog1py Xdivy Floor Ceil Rint Round IsNan IsInf IsFinite")
by_name("math", "Less LessEqual Greater GreaterEqual LogicalAnd LogicalOr LogicalNot BesselI1e")
by_name("math", "Conj Real Imag Angle Sin Cos Tan Asin Acos Atan Atan2 Sinh Cosh Tanh Asinh Acosh")
by_name("math", "Atanh Sigmoid Softplus Softsign Erf Erfc Erfinv Ndtri Lgamma Digamma Igamma Zeta")
by_name("math", "Igammac Polygamma Betainc Cumsum Cumprod CumulativeLogsumexp SegmentMean")
by_name("math", "SegmentSum SegmentMax SegmentMin SegmentProd BesselI0 BesselI0e BesselI1")
by_name("math", "UnsortedSegmentSum UnsortedSegmentMax UnsortedSegmentMin UnsortedSegmentProd")
by_name("math.special", "BesselJ0 BesselJ1 BesselK0 BesselK0e BesselK1 BesselK1e BesselY0 BesselY1")
by_name("math.special", "Dawsn Expint FresnelCos FresnelSin Spence")
by_name("bitwise", "BitwiseAnd BitwiseOr BitwiseXor Invert LeftShift RightShift")
by_name("linalg", "Cholesky Cross Qr Lu TridiagonalSolve")
by_name("linalg", "Solve TriangularSolve", "Matrix{}")
for _name in ("Sum", "Mean", "Prod", "Max", "Min", "All", "Any"):
    raw_op(_name)(functools.partial(_reduced, f"reduce_{_name.lower()}"))
for _name in map("".join, itertools.product(("FFT", "IFFT", "RFFT", "IRFFT"), ("", "2D", "3D"))):
    raw_ops({_name: f"signal.{_name.lower()}"})
raw_ops(
    {
        "Add AddV2": "add",
        "Sub": "subtract",
        "Mul": "multiply",
        "RealDiv Div": lambda x, y: tf.truncatediv(x, y) if x.dtype.is_integer else x / y,
        "TruncateDiv": "truncatediv",
        "FloorDiv": "math.floordiv",
        "FloorMod": "math.floormod",
        "Mod TruncateMod": "truncatemod",
        "DivNoNan": "math.divide_no_nan",
        "MulNoNan": "math.multiply_no_nan",
        "Neg": "negative",
        "Inv": "math.reciprocal",
        "NextAfter": "math.nextafter",
        "Complex": lambda real, imag: tf.complex(real, imag),
        "ComplexAbs": "abs",
        "ClipByValue": "clip_by_value",
        "ApproximateEqual": lambda x, y, tolerance: abs(x - y) < tolerance,
        "EuclideanNorm": functools.partial(_reduced, "reduce_euclidean_norm"),
        "ArgMax": "argmax",
        "ArgMin": "argmin",
        "Bincount": lambda arr, size, weights: _counted(arr, size, weights, False, False),
        "TanhGrad": lambda y, g: g * tf.math.conj(1 - y * y),
        "SigmoidGrad": lambda y, g: g * tf.math.conj(y * (1 - y)),
        "SqrtGrad": lambda y, g: 0.5 * g / tf.math.conj(y),
        "RsqrtGrad": lambda y, g: -0.5 * g * tf.math.conj(y * y * y),
        "ReciprocalGrad InvGrad": lambda y, g: -g * tf.math.conj(y * y),
        "MatMul": "matmul",
        "TridiagonalMatMul": lambda *xs: tf.linalg.tridiagonal_matmul(tf.concat(xs[:3], -2), xs[3]),
        "Einsum": lambda inputs, equation: tf.einsum(equation, *inputs),
        "MatrixInverse": "linalg.inv",
        "MatrixLogarithm": "linalg.logm",
        "MatrixSolveLs": "linalg.lstsq",
        "MatrixDeterminant": "linalg.det",
        "LogMatrixDeterminant": "linalg.slogdet",
        "MatrixSquareRoot": "linalg.sqrtm",
        "SelfAdjointEigV2": lambda x, compute_v: tf.linalg.eigh(x),
        "Eig": lambda x, compute_v: tf.linalg.eig(x),
        "FFTND": "signal.fftnd",
        "IFFTND": "signal.ifftnd",
    }
)
