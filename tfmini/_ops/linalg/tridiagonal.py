"""Matrices of three diagonals, held as the rows above, on and below the main one."""

from __future__ import annotations

from collections.abc import Sequence

import jax

from tfmini._core import rules
from tfmini._core.convert import as_tensor
from tfmini._core.dispatch import dispatchable
from tfmini._core.dtypes import INEXACT
from tfmini._core.errors import UnimplementedError, must_be
from tfmini._core.op import Array, Namespace, Op
from tfmini._core.sizes import Shape
from tfmini._core.tensor import Operand, Tensor
from tfmini._core.values import Value
from tfmini._ops.array.checked import checker
from tfmini._ops.array.join import stack, unstack
from tfmini._ops.array.pad import fitted
from tfmini._ops.array.shapes import size_along
from tfmini._ops.linalg.diagonals import diag_part
from tfmini._ops.linalg.matmul import matrix_transpose
from tfmini._ops.math.arithmetic import conj
from tfmini._ops.math.precision import widened
from tfmini._ops.math.reduce import reduce_sum


def _shifted(x: Tensor, by: int, axis: int = -1) -> Tensor:
    """`x` moved by one place, with a zero where it leaves a gap."""
    kept = x[(..., slice(1, None) if by < 0 else slice(None, -1), *[slice(None)] * (-1 - axis))]
    return fitted(kept, [size_along(x, axis)], [max(by, 0)], last=axis)


def _bands(op: str, diagonals: Operand, form: str) -> Tensor:
    """The compact form, with zeros in its two corners that stand for nothing."""
    if form == "compact":
        above, main, below = unstack(as_tensor(diagonals, op=op, argument="diagonals"), 3, -2)
    elif form == "matrix":
        above, main, below = unstack(diag_part(diagonals, k=(-1, 1), align="LEFT_RIGHT"), 3, -2)
    elif form == "sequence" and isinstance(diagonals, Sequence) and len(diagonals) == 3:
        above, main, below = (as_tensor(x, op=op, argument="diagonals") for x in diagonals)
        if (count := main.shape[-1]) is not None:  # the outer two may leave their corner out
            above = fitted(above, [count]) if above.shape[-1] == count - 1 else above
            below = fitted(below, [count], [1]) if below.shape[-1] == count - 1 else below
    else:
        wanted = "'compact', 'matrix', or 'sequence' with three `diagonals`"
        raise must_be(op, "diagonals_format", form, wanted)
    return stack([_shifted(_shifted(above, 1), -1), main, _shifted(_shifted(below, -1), 1)], -2)


def _neighbours(x: Tensor) -> Tensor:
    return stack([_shifted(x, -1, -2), x, _shifted(x, 1, -2)], -3)


def _rule(rhs: Value, bands: Value) -> Shape:
    sizes, given = rules.at_least(rhs.shape, 2, "rhs"), bands.shape
    rules.merge(sizes and sizes[:-1], given and (*given[:-2], given[-1]), "`rhs` and `diagonals`")
    return sizes


def _kernel(xp: Namespace, rhs: Array, bands: Array) -> Array:
    below, main, above = (widened(bands[..., row, :]) for row in (2, 1, 0))
    return jax.lax.linalg.tridiagonal_solve(below, main, above, widened(rhs))


def _pullback(
    gs: list[Tensor], xs: list[Tensor], operands: list[Tensor], _: object
) -> list[Tensor]:
    above, main, below = unstack(conj(operands[1]), 3, -2)
    of_rhs = _SOLVE(gs[0], stack([_shifted(below, -1), main, _shifted(above, 1)], -2))
    return [of_rhs, -reduce_sum(of_rhs[..., None, :, :] * conj(_neighbours(xs[0])), -1)]


_OPERANDS = {"rhs": INEXACT, "diagonals": INEXACT}
_SOLVE: Op = Op(
    "tridiagonal_solve", _OPERANDS, _rule, _kernel, pullback=_pullback, runs_on="xla", costly=True
)
_FITTING = checker("tridiagonal_matmul", _rule, rhs=INEXACT, diagonals=INEXACT)


@dispatchable
def tridiagonal_matmul(
    diagonals: Operand, rhs: Operand, diagonals_format: str = "compact", name: str | None = None
) -> Tensor:
    """The product of each tridiagonal matrix and a matrix of `rhs`."""
    bands = _bands("tridiagonal_matmul", diagonals, diagonals_format)
    return reduce_sum(bands[..., None] * _neighbours(_FITTING(rhs, bands)), -3)


@dispatchable
def tridiagonal_solve(
    diagonals: Operand,
    rhs: Operand,
    diagonals_format: str = "compact",
    transpose_rhs: bool = False,
    conjugate_rhs: bool = False,
    name: str | None = None,
    partial_pivoting: bool = True,
    perturb_singular: bool = False,
) -> Tensor:
    """Solve each tridiagonal system, for a vector or a matrix, in linear time. It always pivots.

    >>> tf.linalg.tridiagonal_solve([[1.0, 0], [2, 2], [0, 0]], [4.0, 4.0]).numpy().tolist()
    [1.0, 2.0]
    """
    op = _SOLVE.name
    if perturb_singular:
        raise UnimplementedError(f"{op}: tfmini lacks `perturb_singular`. Add to the diagonal.")
    bands = _bands(op, diagonals, diagonals_format)
    rhs = as_tensor(rhs, bands.dtype, op=op, argument="rhs")
    rhs = conj(rhs) if conjugate_rhs else rhs
    if rhs.ndim is not None and rhs.ndim + 1 == bands.ndim:
        return _SOLVE(rhs[..., None], bands)[..., 0]
    return _SOLVE(matrix_transpose(rhs) if transpose_rhs else rhs, bands)
