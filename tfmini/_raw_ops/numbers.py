"""Op types of arithmetic, reductions, linear algebra and Fourier transforms."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import tfmini as tf
from tfmini._core.tensor import Tensor
from tfmini._raw_ops.table import by_name, raw_op, raw_ops


def _conj(x: Tensor) -> Tensor:
    return tf.math.conj(x)


def _reduction(name: str) -> Callable[..., Tensor]:
    def function(x: Tensor, axes: Tensor, keep_dims: bool) -> Tensor:
        if axes.shape.rank is None or (known := tf.get_static_value(axes)) is None:
            return getattr(tf.math, name)(x, tf.reshape(axes, [-1]), keep_dims)
        return getattr(tf.math, name)(x, list(dict.fromkeys(known.ravel().tolist())), keep_dims)

    return function


def _counted(arr: Tensor, size: Tensor, weights: Tensor, **options: Any) -> Tensor:
    """Empty weights stand for ones."""
    if weights.shape.num_elements() == 0:
        return tf.math.bincount(arr, None, size, size, weights.dtype, **options)
    return tf.math.bincount(arr, weights, size, size, **options)


@raw_op("DenseBincount")
def _dense_bincount(arr: Tensor, size: Tensor, weights: Tensor, binary_output: bool) -> Tensor:
    axis = -1 if arr.shape.rank == 2 else None
    return _counted(arr, size, weights, axis=axis, binary_output=binary_output)


@raw_op("Svd")
def _svd(x: Tensor, compute_uv: bool, full_matrices: bool) -> Any:
    found = tf.linalg.svd(x, full_matrices, compute_uv)
    return found if compute_uv else (found, *[tf.zeros([0], x.dtype)] * 2)


def _divide(x: Tensor, y: Tensor) -> Tensor:
    return tf.truncatediv(x, y) if x.dtype.is_integer else x / y


def _batch_matmul(x: Tensor, y: Tensor, adj_x: bool, adj_y: bool, Tout: Any = None) -> Tensor:
    x, y = (x, y) if Tout is None else (tf.cast(x, Tout), tf.cast(y, Tout))
    return tf.matmul(x, y, adjoint_a=adj_x, adjoint_b=adj_y)


raw_ops(
    {
        **by_name(
            "math",
            """Abs Sign Square Sqrt Rsqrt Reciprocal Exp Expm1 Log Log1p Pow Maximum
        Minimum SquaredDifference Xlogy Xlog1py Xdivy Floor Ceil Rint Round IsNan IsInf
        IsFinite Less LessEqual Greater GreaterEqual LogicalAnd LogicalOr LogicalNot Conj Real Imag
        Angle Sin Cos Tan Asin Acos Atan Atan2 Sinh Cosh Tanh Asinh Acosh Atanh Sigmoid Softplus
        Softsign Erf Erfc Erfinv Ndtri Lgamma Digamma Igamma Igammac Betainc BesselI0 BesselI0e
        BesselI1 BesselI1e Cumsum Cumprod CumulativeLogsumexp SegmentSum SegmentMean SegmentMax
        SegmentMin SegmentProd UnsortedSegmentSum UnsortedSegmentMax UnsortedSegmentMin
        UnsortedSegmentProd""",
        ),
        **by_name("math", "Zeta Polygamma"),
        **by_name(
            "math.special",
            """BesselJ0 BesselJ1 BesselK0 BesselK0e BesselK1 BesselK1e BesselY0 BesselY1 Dawsn
        Expint FresnelCos FresnelSin Spence""",
        ),
        **by_name("bitwise", "BitwiseAnd BitwiseOr BitwiseXor Invert LeftShift RightShift"),
        **by_name("linalg", "Cholesky Cross Qr Lu"),
        "Add AddV2": "add",
        "Sub": "subtract",
        "Mul": "multiply",
        "RealDiv Div": _divide,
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
        "Sum": _reduction("reduce_sum"),
        "Mean": _reduction("reduce_mean"),
        "Prod": _reduction("reduce_prod"),
        "Max": _reduction("reduce_max"),
        "Min": _reduction("reduce_min"),
        "All": _reduction("reduce_all"),
        "Any": _reduction("reduce_any"),
        "EuclideanNorm": _reduction("reduce_euclidean_norm"),
        "ArgMax": "argmax",
        "ArgMin": "argmin",
        "Bincount": lambda arr, size, weights: _counted(arr, size, weights),
        "TanhGrad": lambda y, g: g * _conj(1 - y * y),
        "SigmoidGrad": lambda y, g: g * _conj(y * (1 - y)),
        "SqrtGrad": lambda y, g: 0.5 * g / _conj(y),
        "RsqrtGrad": lambda y, g: -0.5 * g * _conj(y * y * y),
        "ReciprocalGrad InvGrad": lambda y, g: -g * _conj(y * y),
        "MatMul": "matmul",
        "BatchMatMul BatchMatMulV2 BatchMatMulV3": _batch_matmul,
        "Einsum": lambda inputs, equation: tf.einsum(equation, *inputs),
        "MatrixInverse": "linalg.inv",
        "MatrixSolve": "linalg.solve",
        "MatrixTriangularSolve": "linalg.triangular_solve",
        "MatrixSolveLs": "linalg.lstsq",
        "MatrixDeterminant": "linalg.det",
        "LogMatrixDeterminant": "linalg.slogdet",
        "MatrixSquareRoot": "linalg.sqrtm",
        "SelfAdjointEigV2": lambda x, compute_v: tf.linalg.eigh(x),
        "Eig": lambda x, compute_v: tf.linalg.eig(x),
        **{
            f"{kind}{rank}": f"signal.{kind}{rank}".lower()
            for kind in ("FFT", "IFFT", "RFFT", "IRFFT")
            for rank in ("", "2D", "3D")
        },
    }
)
