"""Matrix products, diagonals, linear systems and factorisations."""

from tfmini._core import missing as _missing
from tfmini._ops.clip import global_norm, l2_normalize
from tfmini._ops.diagonals import band_part, diag, diag_part, trace
from tfmini._ops.einsum import einsum
from tfmini._ops.factorise import cholesky, eigh, qr, svd
from tfmini._ops.grids import eye
from tfmini._ops.matmul import matmul, matrix_transpose, matvec
from tfmini._ops.norm import norm
from tfmini._ops.solve import det, inv, solve, triangular_solve
from tfmini._ops.tensordot import tensordot

__getattr__, __dir__ = _missing.namespace(__name__)
