"""Operators that are made of tensors, and the functions of tf.linalg that take any operator."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, TypeAlias

import tfmini as tf
from tfmini._core.dispatch import dispatch_for
from tfmini._core.errors import ArgumentError, ShapeError, brief, must_be
from tfmini._core.tensor import Operand, Tensor
from tfmini._operators.base import (
    DEFINITE,
    HINTS,
    Argument,
    Hint,
    LinearOperator,
    adjoint_if,
    stored,
)

Size: TypeAlias = Any  # an integer, None or a tensor
ShapeOf: TypeAlias = Callable[[Argument], Any]  # gives static shapes, or else tensors
Layout: TypeAlias = tuple[Sequence[Any], Size, Size]  # batch shapes to broadcast, rows, columns
Option: TypeAlias = Any  # the hints and the name, in the order that LinearOperator takes them
_BY_POSITION = ("is_non_singular", "is_self_adjoint", "is_positive_definite", "is_square")


def held(x: Operand, argument: str, rank: int, dtype: tf.DType | None = None) -> Tensor:
    """A tensor of at least `rank` axes. A variable stays one, and is read at each use."""
    lazy = tf.is_tensor(x) or isinstance(x, tf.Module)
    found: Any = x if lazy else tf.convert_to_tensor(x, dtype_hint=dtype)
    if found.shape.rank in range(rank):
        raise ShapeError(f"LinearOperator: `{argument}` is {brief(x)}, but needs {rank} axes.")
    return found


def _size(x: Operand, argument: str) -> Size:
    found = tf.convert_to_tensor(x, dtype_hint=tf.int32)
    known = tf.get_static_value(found)
    if not found.dtype.is_integer or found.shape.rank or (known is not None and known < 0):
        raise must_be("LinearOperator", argument, x, "a size")
    return tf.cast(found, tf.int32) if known is None else int(known)


class Structured(LinearOperator):
    """It gives `_layout` for both kinds of shape, and `_times` and `_over` for plain arguments."""

    _matrix: Argument
    _assert_proper_shapes = False
    _experimental_parameter_ndims_to_matrix_ndims = (
        dict.fromkeys(["base_operator", "multiplier", "operator", "operators"], 0)
        | dict.fromkeys(["diag", "diag_update"], 1)
        | dict.fromkeys(["matrix", "tril", "u", "v"], 2)
    )
    _options: ClassVar[dict[str, object]] = dict.fromkeys([*_BY_POSITION, "name"])

    def __init_subclass__(cls) -> None:
        """Spell out `*hints` and `**named`: libraries copy an operator by its signature."""
        own = [*inspect.signature(cls.__init__).parameters.values()]
        if own[-1].name == "named":
            rest = [inspect.Parameter(k, own[0].kind, default=x) for k, x in cls._options.items()]
            cls.__init__.__signature__ = inspect.Signature(own[:-2] + rest)  # type: ignore[attr-defined]

    def _layout(self, of: ShapeOf) -> Layout:
        shape = of(self._matrix)
        return [shape[:-2]], shape[-2], shape[-1]

    def _shape(self) -> tf.TensorShape:
        batches, *sizes = self._layout(lambda x: x.shape)
        batch = functools.reduce(tf.broadcast_static_shape, batches)
        return batch.concatenate([*map(tf.get_static_value, sizes)])

    def _shape_tensor(self) -> Tensor:
        batches, *sizes = self._layout(lambda x: getattr(x, "shape_tensor", lambda: tf.shape(x))())
        return tf.concat([functools.reduce(tf.broadcast_dynamic_shape, batches), sizes], 0)

    def _fitting(self, x: Argument, method: str, axis: int, own_axis: int) -> Argument:
        x = super()._fitting(x, method, axis, own_axis)
        if self._assert_proper_shapes and tf.is_tensor(x):
            tf.debugging.assert_equal(tf.shape(x)[axis], self.shape_tensor()[own_axis], self.name)
        return x

    def _matmul(self, x: Tensor, adjoint: bool = False, adjoint_arg: bool = False) -> Tensor:
        return self._times(adjoint_if(x, adjoint_arg), adjoint)

    def _solve(self, rhs: Tensor, adjoint: bool = False, adjoint_arg: bool = False) -> Tensor:
        return self._over(adjoint_if(rhs, adjoint_arg), adjoint)

    def _times(self, x: Tensor, adjoint: bool) -> Tensor:
        return tf.matmul(self.to_dense(), x, adjoint_a=adjoint)

    def _over(self, x: Tensor, adjoint: bool) -> Tensor:
        return super()._solve(x, adjoint)


class LinearOperatorFullMatrix(Structured):
    """A batch of matrices, as they are."""

    matrix = stored("matrix")

    def __init__(self, matrix: Operand, *hints: Option, **named: Option) -> None:
        self._matrix = held(matrix, "matrix", 2)
        super().__init__(self._matrix.dtype, None, *hints, **named)

    def _to_dense(self) -> Tensor:
        return tf.convert_to_tensor(self._matrix)


class _Triangular(Structured):
    def _eigvals(self) -> Tensor:
        return self._diag_part()

    def _determinant(self) -> Tensor:
        return tf.reduce_prod(self._diag_part(), -1)

    def _log_abs_determinant(self) -> Tensor:
        return tf.cast(tf.reduce_sum(tf.math.log(tf.abs(self._diag_part())), -1), self.dtype)

    def _assert_non_singular(self) -> object:
        return self._assert(tf.not_equal(self._diag_part(), 0), "Singular")


class LinearOperatorLowerTriangular(_Triangular):
    """The lower triangles of a batch of square matrices. What lies above is not read."""

    tril = _matrix = stored("tril")

    def __init__(self, tril: Operand, *hints: Option, **named: Option) -> None:
        self._tril = held(tril, "tril", 2)
        super().__init__(self._tril.dtype, None, *hints, **named)
        self._imply(is_square=True)

    def _to_dense(self) -> Tensor:
        return tf.linalg.band_part(self._tril, -1, 0)

    def _diag_part(self) -> Tensor:
        return tf.linalg.diag_part(self._tril)

    _get_diag = _diag_part  # as Probability's subclass calls it

    def _over(self, x: Tensor, adjoint: bool) -> Tensor:
        return tf.linalg.triangular_solve(self._tril, x, adjoint=adjoint)


def _by_entries(how: Callable[[Tensor], Tensor]) -> Any:
    return lambda self: self._mapped(how)


class Diagonal(_Triangular):
    """Its `_diag_part` says everything, and `_mapped` applies a function to that."""

    _is_normal = True
    _linop_adjoint, _linop_inverse = _by_entries(tf.math.conj), _by_entries(tf.math.reciprocal)
    _linop_cholesky = _by_entries(tf.sqrt)

    def _mapped(self, how: Callable[[Tensor], Tensor]) -> LinearOperator:
        return LinearOperatorDiag(how(self._diag_part()), **shared([self]))

    def _times(self, x: Tensor, adjoint: bool) -> Tensor:
        return x * adjoint_if(self, adjoint).diag_part()[..., None]

    def _over(self, x: Tensor, adjoint: bool) -> Tensor:
        return x / adjoint_if(self, adjoint).diag_part()[..., None]

    def _to_dense(self) -> Tensor:
        return tf.linalg.diag(self._diag_part())

    def _assert_positive_definite(self) -> object:
        return self._assert(tf.math.real(self._diag_part()) > 0, "Not a positive definite")

    def _assert_self_adjoint(self) -> object:
        return self._assert(tf.equal(tf.math.imag(self._diag_part()), 0), "Not a self-adjoint")

    def _linop_matmul(self, left: LinearOperator, right: LinearOperator) -> LinearOperator:
        both = [left, right]
        if not isinstance(right, Diagonal) or isinstance(right, LinearOperatorZeros):
            return super()._linop_matmul(left, right)
        entries = left.diag_part() * right.diag_part()
        return LinearOperatorDiag(entries, **shared(both, commute(both)))


def shared(operators: Sequence[LinearOperator], hints: Sequence[str] = HINTS) -> dict[str, Hint]:
    """Those of the hints that hold for all."""
    return {hint: True for hint in hints if all(getattr(each, hint) for each in operators)}


def commute(operators: Sequence[LinearOperator]) -> Sequence[str]:
    """The hints that operators which commute hand on to their product."""
    return HINTS if all(each.is_self_adjoint for each in operators) else HINTS[2:]


class LinearOperatorDiag(Diagonal):
    """Diagonal matrices, held as their diagonals."""

    diag = stored("diag")

    def __init__(self, diag: Operand, *hints: Option, **named: Option) -> None:
        self._diag = held(diag, "diag", 1)
        super().__init__(self._diag.dtype, None, *hints, **named)
        self._imply(is_square=True, is_self_adjoint=not self.dtype.is_complex or None)

    def _layout(self, of: ShapeOf) -> Layout:
        shape = of(self._diag)
        return [shape[:-1]], shape[-1], shape[-1]

    def _diag_part(self) -> Tensor:
        return tf.convert_to_tensor(self._diag)


class _Filled(Diagonal):
    """One number fills the diagonal of each matrix."""

    _multiplier: Tensor
    _options = dict.fromkeys(_BY_POSITION) | {"assert_proper_shapes": False, "name": None}

    def __init__(self, rows: Size, columns: Size, dtype: object, hints: Any, named: Any) -> None:
        self._num_rows, self._num_columns = _size(rows, "num_rows"), _size(columns, "num_columns")
        self._assert_proper_shapes = named.pop("assert_proper_shapes", any(hints[4:5]))
        super().__init__(dtype or tf.float32, None, *hints[:4], *hints[5:], **named)

    def _layout(self, of: ShapeOf) -> Layout:
        return [of(self._multiplier)], self._num_rows, self._num_columns

    def _diag_part(self) -> Tensor:
        size = tf.minimum(self._num_rows, self._num_columns)
        return tf.expand_dims(self._multiplier, -1) * tf.ones([size], self.dtype)


class LinearOperatorScaledIdentity(_Filled):
    """The identity, times each of a batch of numbers."""

    multiplier = stored("multiplier")

    def __init__(self, num_rows: Size, multiplier: Size, *hints: Option, **named: Option) -> None:
        self._multiplier = held(multiplier, "multiplier", 0)
        super().__init__(num_rows, num_rows, self._multiplier.dtype, hints, named)
        self._imply(is_square=True, is_self_adjoint=not self.dtype.is_complex or None)


class _Constant(_Filled):
    """It holds only the shape of its batch."""

    _number: int
    _batch_shape: Operand
    _multiplier: Any = property(lambda x: tf.fill(x._batch_shape, tf.cast(x._number, x.dtype)))

    def _rebuilt(self, how: Callable[[Tensor, int], Tensor]) -> LinearOperator:
        return type(self)(**self.parameters | {"batch_shape": tf.shape(how(self._multiplier, 0))})


class LinearOperatorIdentity(_Constant):
    """A batch of identities."""

    _number = 1

    def __init__(
        self, num_rows: Size, batch_shape: Size = None, dtype: Any = None, *hints: Any, **named: Any
    ) -> None:
        self._batch_shape = () if batch_shape is None else batch_shape
        super().__init__(num_rows, num_rows, dtype, hints, named)
        self._imply(is_self_adjoint=True, is_positive_definite=True)

    def _mapped(self, how: Callable[[Tensor], Tensor]) -> LinearOperator:
        return self

    def _linop_matmul(self, left: LinearOperator, right: LinearOperator) -> LinearOperator:
        return right if self.tensor_rank == 2 else super()._linop_matmul(left, right)


class LinearOperatorZeros(_Constant):
    """A batch of matrices of zeros."""

    _number = 0
    _linop_adjoint, _to_dense = Structured._linop_adjoint, Structured._to_dense

    def __init__(
        self,
        num_rows: Size,
        num_columns: Size = None,
        batch_shape: Operand | None = None,
        dtype: object = None,
        *hints: Option,
        **named: Option,
    ) -> None:
        self._batch_shape = () if batch_shape is None else batch_shape
        columns = num_rows if num_columns is None else num_columns
        super().__init__(num_rows, columns, dtype, hints, named)
        self._imply(is_non_singular=False, is_positive_definite=False)
        self._is_self_adjoint = self.is_square

    def _times(self, x: Tensor, adjoint: bool) -> Tensor:
        rows = self._num_columns if adjoint else self._num_rows
        batch = tf.broadcast_dynamic_shape(tf.shape(x)[:-2], self.batch_shape_tensor())
        return tf.zeros(tf.concat([batch, [rows, tf.shape(x)[-1]]], 0), self.dtype)

    def _linop_matmul(self, left: LinearOperator, right: LinearOperator) -> LinearOperator:
        shape = super(Diagonal, self)._linop_matmul(left, right).shape_tensor()
        return LinearOperatorZeros(shape[-2], shape[-1], shape[:-2], self.dtype)


def _matmul(a: Argument, b: Argument, adjoint_a: bool, adjoint_b: bool, **rest: object) -> Argument:
    if rest["transpose_a"] or rest["transpose_b"] or rest["output_type"]:
        raise ArgumentError("matmul: an operator takes only `adjoint_a` and `adjoint_b`.")
    if isinstance(a, LinearOperator):
        return a.matmul(b, adjoint_a, adjoint_b)
    return tf.linalg.adjoint(b.matmul(a, not adjoint_b, not adjoint_a))


def _logdet(matrix: LinearOperator) -> Tensor:
    matrix._need(matrix._can_use_cholesky(), "logdet", DEFINITE, ArgumentError)
    return matrix.log_abs_determinant()


_HANDLERS: dict[Callable[..., object], Callable[..., object]] = {
    tf.linalg.adjoint: lambda matrix: matrix.adjoint(),
    tf.linalg.cholesky: lambda input: input.cholesky(),
    tf.linalg.det: lambda input: input.determinant(),
    tf.linalg.diag_part: lambda input, k, **_: input.diag_part() if k == 0 else NotImplemented,
    tf.linalg.inv: lambda input, adjoint: adjoint_if(input.inverse(), adjoint),
    tf.linalg.logdet: _logdet,
    tf.linalg.matmul: _matmul,
    tf.linalg.solve: lambda matrix, **k: getattr(matrix, "solve", lambda **_: NotImplemented)(**k),
    tf.linalg.trace: lambda x: x.trace(),
}
for _function, _handler in _HANDLERS.items():
    dispatch_for(_function, LinearOperator)(_handler)
