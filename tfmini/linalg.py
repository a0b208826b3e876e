"""Matrix products, diagonals, linear systems and factorisations."""

import typing as _typing

from tfmini._ops.array.grids import eye
from tfmini._ops.linalg.diagonals import (
    band_part,
    diag,
    diag_part,
    set_diag,
    tensor_diag,
    tensor_diag_part,
    trace,
)
from tfmini._ops.linalg.einsum import einsum
from tfmini._ops.linalg.factorise import cholesky, eigh, eigvalsh, qr, svd
from tfmini._ops.linalg.general import (
    eig,
    eigvals,
    expm,
    logm,
    lu,
    lu_matrix_inverse,
    lu_reconstruct,
    lu_solve,
    sqrtm,
)
from tfmini._ops.linalg.least_squares import lstsq, matrix_rank, pinv
from tfmini._ops.linalg.matmul import adjoint, cross, matmul, matrix_transpose, matvec
from tfmini._ops.linalg.norm import norm, normalize
from tfmini._ops.linalg.solve import (
    cholesky_solve,
    det,
    inv,
    logdet,
    slogdet,
    solve,
    triangular_solve,
)
from tfmini._ops.linalg.tensordot import tensordot
from tfmini._ops.linalg.tridiagonal import tridiagonal_matmul, tridiagonal_solve
from tfmini._ops.math.clip import global_norm, l2_normalize

if _typing.TYPE_CHECKING:
    from tfmini._operators.derived import (
        LinearOperatorAdjoint,
        LinearOperatorBlockDiag,
        LinearOperatorBlockLowerTriangular,
        LinearOperatorComposition,
        LinearOperatorInversion,
        LinearOperatorKronecker,
        LinearOperatorLowRankUpdate,
    )
    from tfmini._operators.simple import (
        LinearOperator,
        LinearOperatorDiag,
        LinearOperatorFullMatrix,
        LinearOperatorIdentity,
        LinearOperatorLowerTriangular,
        LinearOperatorScaledIdentity,
        LinearOperatorZeros,
    )
