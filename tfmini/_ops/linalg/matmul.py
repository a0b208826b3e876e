"""Products and transposes of matrices."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from tfmini._core import rows, rules
from tfmini._core.convert import as_tensors
from tfmini._core.devices import on_cpu
from tfmini._core.dispatch import dispatchable
from tfmini._core.dtypes import ANY, NUMBER, REAL, SHAPE_OF, DTypeLike, as_dtype
from tfmini._core.errors import ArgumentError, ShapeError
from tfmini._core.op import Array, Namespace, Op
from tfmini._core.rows import Rows
from tfmini._core.sizes import Shape, is_above, show
from tfmini._core.tensor import Operand, Tensor
from tfmini._core.values import Value
from tfmini._ops.array.broadcast import sum_like
from tfmini._ops.array.cast import cast
from tfmini._ops.array.checked import checker
from tfmini._ops.array.join import stack, unstack
from tfmini._ops.array.reshape import reshape
from tfmini._ops.array.shapes import expand_dims, size_along, squeeze
from tfmini._ops.math.arithmetic import conj
from tfmini._ops.math.precision import opaque, widened


def _matmul_rule(a: Value, b: Value, *, transposed: tuple[bool, bool]) -> Shape:
    rules.at_least(a.shape, 2, "a")
    rules.at_least(b.shape, 2, "b")
    if a.shape is None or b.shape is None:
        return None
    rows, left = a.shape[:-3:-1] if transposed[0] else a.shape[-2:]
    right, columns = b.shape[:-3:-1] if transposed[1] else b.shape[-2:]
    if rules.differ(left, right):
        raise ShapeError(
            f"cannot multiply {show(a.shape)} by {show(b.shape)}: `a` gives {left} columns and `b` "
            f"{right} rows. Check the order of the operands, transpose_a and transpose_b."
        )
    return (*rules.broadcast(a.shape[:-2], b.shape[:-2]), rows, columns)


# Above this many multiplications BLAS wakes its threads, which costs more than a few such products.
_THREADED = 2**18


def product(
    xp: Namespace, a: Array, b: Array, transposed: Sequence[bool] = (False, False)
) -> Array:
    """a @ b, inside a kernel."""
    if xp is not np and a.ndim == b.ndim == 2:  # XLA would copy to transpose, and slowly
        if (
            on_cpu()
            and tuple(transposed) == (False, True)
            and is_above(b.shape[0] - 4 * a.shape[0], -1)
        ):
            # It lays its second operand out anew at each call, so that had better be the small one.
            return opaque(xp, product(xp, b, a, transposed)).T
        inner = [int(not transposed[0])], [int(transposed[1])]
        return jax.lax.dot_general(a, b, (inner, ([], [])))
    a, b = a.mT if transposed[0] else a, b.mT if transposed[1] else b
    if xp is not np:
        return a @ b
    a, b = widened(a), widened(b)
    if b.ndim > 2 and b.strides[-1] != b.itemsize:
        b = np.ascontiguousarray(b)  # BLAS is slow on many small matrices that are transposed
    # BLAS is called once for each matrix, which is slow where they have few rows.
    if b.ndim == 2 and a.ndim > 2 and a.shape[-2] < 8 and a.size and a.flags.c_contiguous:
        return (a.reshape(-1, a.shape[-1]) @ b).reshape(*a.shape[:-1], b.shape[1])
    if a.ndim == b.ndim == 2 and _THREADED < a.size * b.shape[1] <= 8 * _THREADED:
        rows, inner = a.shape
        longest = max(rows, inner)
        step = max(1, longest * _THREADED // (a.size * b.shape[1]))
        parts = [slice(start, start + step) for start in range(0, longest, step)]
        if rows >= inner:
            return np.concatenate([a[part] @ b for part in parts])
        return sum(a[:, part] @ b[part] for part in parts)
    return a @ b


def _matmul_rows(a: Value, b: Value, *, transposed: tuple[bool, bool]) -> Rows:
    return Rows(combined=[[-2 if transposed[0] else -1], [-1 if transposed[1] else -2]])


def _gradient_a(g: Tensor, _: Tensor, a: Tensor, b: Tensor, *, transposed: Any) -> Tensor:
    if transposed[0]:
        return sum_like(_MATMUL(conj(b), g, transposed=(transposed[1], True)), a)
    return sum_like(_MATMUL(g, conj(b), transposed=(False, not transposed[1])), a)


def _gradient_b(g: Tensor, _: Tensor, a: Tensor, b: Tensor, *, transposed: Any) -> Tensor:
    if (
        b.shape.rank == 2
        and a.shape.rank != 2
        and not transposed[0]
        and a.shape[-1]
        and g.shape[-1]
    ):
        # One product over all rows, and not a product for each batch and then a sum.
        a, g = (reshape(x, [-1, size_along(x, -1)]) for x in (a, g))
    if transposed[1]:
        return sum_like(_MATMUL(g, conj(a), transposed=(True, transposed[0])), b)
    return sum_like(_MATMUL(conj(a), g, transposed=(not transposed[0], False)), b)


_MATMUL = Op(
    "matmul",
    {"a": NUMBER, "b": NUMBER},
    _matmul_rule,
    product,
    gradients=[_gradient_a, _gradient_b],
    costly=True,
    multiplies=True,
    rows=_matmul_rows,
)


@dispatchable
def matmul(
    a: Operand,
    b: Operand,
    transpose_a: bool = False,
    transpose_b: bool = False,
    adjoint_a: bool = False,
    adjoint_b: bool = False,
    a_is_sparse: bool = False,
    b_is_sparse: bool = False,
    output_type: DTypeLike = None,
    grad_a: bool = False,
    grad_b: bool = False,
    name: str | None = None,
) -> Tensor:
    """The matrix product over the last two axes; the others broadcast.

    The `_is_sparse` and `grad_` arguments are hints to TensorFlow's kernels, and change no result.

    >>> tf.matmul(tf.ones([5, 2, 3]), tf.ones([4, 3]), transpose_b=True).shape
    TensorShape([5, 2, 4])
    """
    if (transpose_a and adjoint_a) or (transpose_b and adjoint_b):
        raise ArgumentError("matmul: ask for the transpose or the adjoint of an operand, not both.")
    if adjoint_a or adjoint_b or output_type is not None:
        a, b = as_tensors("matmul", a=a, b=b)
        a, b = conj(a) if adjoint_a else a, conj(b) if adjoint_b else b
        if output_type is not None:
            a, b = cast(a, as_dtype(output_type)), cast(b, as_dtype(output_type))
    return _MATMUL(
        a, b, transposed=(bool(transpose_a or adjoint_a), bool(transpose_b or adjoint_b))
    )


@dispatchable
def matvec(
    a: Operand,
    b: Operand,
    transpose_a: bool = False,
    adjoint_a: bool = False,
    a_is_sparse: bool = False,
    b_is_sparse: bool = False,
    name: str | None = None,
) -> Tensor:
    """Matrices times vectors; the other axes broadcast.

    >>> tf.linalg.matvec([[1, 2], [3, 4]], [1, 10]).numpy().tolist()
    [21, 43]
    """
    a, b = as_tensors("matvec", a=a, b=b)
    return squeeze(matmul(a, expand_dims(b, -1), transpose_a=transpose_a, adjoint_a=adjoint_a), -1)


def _move_rule(x: Value, *, source: tuple[int, ...], destination: tuple[int, ...]) -> Shape:
    rules.at_least(x.shape, len(source), "a")
    if x.shape is None:
        return None
    moved = rules.axes_in(source, x.shape)
    sizes = [size for axis, size in enumerate(x.shape) if axis not in moved]
    for to, axis in sorted(zip(rules.axes_in(destination, x.shape), moved)):
        sizes.insert(to, x.shape[axis])
    return tuple(sizes)


# Unlike transpose, it needs no rank.
MOVE_AXES: Op = Op(
    "matrix_transpose",
    {"a": ANY},
    _move_rule,
    lambda xp, x, *, source, destination: xp.moveaxis(x, source, destination),
    gradients=[
        lambda g, *_, source, destination: MOVE_AXES(g, source=destination, destination=source)
    ],
    rows=rows.apart,
)


@dispatchable
def matrix_transpose(
    a: Operand, name: str | None = "matrix_transpose", conjugate: bool = False
) -> Tensor:
    """Swap the last two axes.

    >>> tf.linalg.matrix_transpose(tf.ones([5, 2, 3])).shape
    TensorShape([5, 3, 2])
    """
    result = MOVE_AXES(a, source=(-2, -1), destination=(-1, -2))
    return conj(result) if conjugate and result.dtype.is_complex else result


@dispatchable
def adjoint(matrix: Operand, name: str | None = None) -> Tensor:
    """The conjugate transpose of each matrix.

    >>> tf.linalg.adjoint([[1j, 2]]).numpy().tolist()
    [[-1j], [(2-0j)]]
    """
    return matrix_transpose(matrix, conjugate=True)


def _cross_rule(a: Value, b: Value) -> Shape:
    shape = rules.merge(a.shape, b.shape, "`a` and `b`")
    if shape is not None and (not shape or rules.differ(shape[-1], 3)):
        raise ShapeError(f"`a` and `b` have shape {show(shape)}, but their last size must be 3.")
    return shape and (*shape[:-1], 3)


_CROSSED = checker("cross", _cross_rule, a=REAL, b=SHAPE_OF)


@dispatchable
def cross(a: Operand, b: Operand, name: str | None = None) -> Tensor:
    """The cross product of vectors of three elements, along the last axis.

    >>> tf.linalg.cross([1, 0, 0], [0, 1, 0]).numpy().tolist()
    [0, 0, 1]
    """
    a, b = as_tensors("cross", a=a, b=b)
    (x, y, z), (u, v, w) = unstack(_CROSSED(a, b), 3, -1), unstack(_CROSSED(b, a), 3, -1)
    return stack([y * w - z * v, z * u - x * w, x * v - y * u], -1)
