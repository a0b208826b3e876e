"""LinearOperator: the public methods, and the dense algebra that a subclass may improve on."""

from __future__ import annotations

import abc
import functools
import inspect
from collections.abc import Callable, Mapping
from types import MappingProxyType
from typing import Any, TypeAlias

import numpy as np

import tfmini as tf
from tfmini._core.composite import Composite
from tfmini._core.errors import ArgumentError, ShapeError
from tfmini._core.shapes import TensorShape
from tfmini._core.tensor import Operand, Tensor

Hint: TypeAlias = bool | None
Name: TypeAlias = str | None
Argument: TypeAlias = Any  # a tensor, an operator or a list of blocks. The result is of its kind

HINTS = ("is_self_adjoint", "is_positive_definite", "is_non_singular", "is_square")
_FOLLOWS = {"is_non_singular": HINTS[1:2], "is_square": HINTS[:3]}
DEFINITE = "hinted self-adjoint and positive definite"
_signature = functools.cache(inspect.signature)


def _public(method: str, doc: str, square: bool = False) -> Callable[..., Tensor]:
    """The public face of the method `_<method>`, which is what subclasses override."""

    def public(self: LinearOperator, name: Name = None) -> Tensor:
        self._need(not square or self.is_square is not False, method, "square")
        return getattr(self, f"_{method}")()

    public.__name__, public.__doc__ = method, doc
    return public


def _of_shape(part: Callable[[Tensor], Tensor]) -> Callable[..., Tensor]:
    return lambda self, name=None: part(self.shape_tensor())


def stored(name: str) -> Any:
    return property(lambda self: getattr(self, f"_{name}"))


def with_batch(x: Tensor, batch: Operand, rank: int = 2) -> Tensor:
    """`x`, with all but its last `rank` axes broadcast against `batch`."""
    shape, cut = tf.shape(x), -rank or None
    wide = tf.broadcast_dynamic_shape(shape[:cut], batch)
    return tf.broadcast_to(x, tf.concat([wide, shape[-rank:]], 0) if rank else wide)


def adjoint_if(x: Argument, wanted: bool) -> Argument:
    return tf.linalg.adjoint(x) if wanted else x


class LinearOperator(tf.Module, Composite, metaclass=abc.ABCMeta):
    """A batch of matrices. A subclass defines `_shape` and `_matmul`, and what else it does well.

    A hint is a promise, which chooses algorithms and is not checked against the numbers.

    >>> scale = tf.linalg.LinearOperatorDiag([2.0, 4.0])
    >>> scale.solvevec([1.0, 1.0]).numpy().tolist(), float((scale @ scale).determinant())
    ([0.5, 0.25], 64.0)
    """

    # For each argument of the constructor that has the batch: how many of its axes follow that.
    _experimental_parameter_ndims_to_matrix_ndims: Mapping[str, Any] = MappingProxyType({})
    _is_normal = stored("is_self_adjoint")  # whether its eigenvalues give its singular values

    def __init__(
        self,
        dtype: Any,
        graph_parents: None = None,
        is_non_singular: Hint = None,
        is_self_adjoint: Hint = None,
        is_positive_definite: Hint = None,
        is_square: Hint = None,
        name: Name = None,
        parameters: Mapping[str, object] | None = None,
    ) -> None:
        super().__init__()
        self._name = name or type(self).__name__
        self._dtype = dtype and tf.as_dtype(dtype)
        self._parameters = dict(parameters or {}).copy  # a call, which no checkpoint looks into
        self._is_non_singular, self._is_self_adjoint = is_non_singular, is_self_adjoint
        self._is_positive_definite, self._is_square = is_positive_definite, is_square
        self._imply()

    def _imply(self, **hints: Hint) -> None:
        """Take on the hints that follow from its structure, and from its other hints."""
        for hint in HINTS:
            value = hints.get(hint)
            if value is None and any(getattr(self, f"_{x}") for x in _FOLLOWS.get(hint, ())):
                value = True
            if value is not None:
                if getattr(self, f"_{hint}") not in (None, value):
                    raise ArgumentError(f"{self.name}: `{hint}` can only be {value}, or None.")
                setattr(self, f"_{hint}", value)

    dtype, is_non_singular = stored("dtype"), stored("is_non_singular")
    is_self_adjoint = stored("is_self_adjoint")
    is_positive_definite = stored("is_positive_definite")

    @property
    def is_square(self) -> Hint:
        rows, columns = self.shape[-2], self.shape[-1]
        return self._is_square if rows is None or columns is None else rows == columns

    @property
    def parameters(self) -> dict[str, Any]:
        """Each argument of its constructor, as `self._x` or `self.x` holds it, or as it came."""
        _, *keys = _signature(type(self).__init__).parameters
        names = [(key, name) for key in keys for name in (key, f"_{key}") if hasattr(self, name)]
        return self._parameters() | {key: getattr(self, name) for key, name in names}

    @property
    def _type_spec(self) -> OperatorSpec:
        specs, constants = {}, {}
        for key, value in self.parameters.items():
            if any(tf.is_tensor(x) or isinstance(x, Composite) for x in tf.nest.flatten(value)):
                specs[key] = tf.nest.map_structure(tf.type_spec_from_value, value)
            elif key != "name":
                constants[key] = value
        return OperatorSpec(type(self), specs, constants)

    @abc.abstractmethod
    def _shape(self) -> TensorShape: ...

    @abc.abstractmethod
    def _matmul(self, x: Tensor, adjoint: bool = False, adjoint_arg: bool = False) -> Tensor: ...

    def _shape_tensor(self) -> Tensor:
        raise NotImplementedError(f"{self.name}: its shape is {self.shape}. Define _shape_tensor.")

    shape: Any = property(lambda self: TensorShape(self._shape()))
    batch_shape: Any = property(lambda self: self.shape[:-2])
    tensor_rank: Any = property(lambda self: self.shape.rank)
    range_dimension: Any = property(lambda self: tf.compat.v1.Dimension(self.shape[-2]))
    domain_dimension: Any = property(lambda self: tf.compat.v1.Dimension(self.shape[-1]))
    batch_shape_tensor = _of_shape(lambda shape: shape[:-2])
    tensor_rank_tensor = _of_shape(tf.size)
    range_dimension_tensor = _of_shape(lambda shape: shape[-2])
    domain_dimension_tensor = _of_shape(lambda shape: shape[-1])

    def shape_tensor(self, name: Name = None) -> Tensor:
        known = (shape := self.shape).is_fully_defined()
        return tf.constant(shape.as_list(), tf.int32) if known else self._shape_tensor()

    def _need(self, ok: object, method: str, what: str, error: type = NotImplementedError) -> None:
        if not ok:
            raise error(f"{self.name}.{method} needs an operator that is {what}.")

    def _fitting(self, x: Argument, method: str, axis: int, own_axis: int) -> Argument:
        """The argument, whose size along `axis` must be the operator's along `own_axis`."""
        op = f"{self.name}.{method}"
        if not isinstance(x, LinearOperator):
            x = tf.convert_to_tensor(x, dtype_hint=self.dtype)
        if self.dtype is not None and x.dtype != self.dtype:
            raise TypeError(f"{op}: the argument is {x.dtype.name}. Cast it to {self.dtype.name}.")
        size, rank = self.shape[own_axis], x.shape.rank
        if rank is not None and (rank < -axis or len({size, x.shape[axis]} - {None}) > 1):
            raise ShapeError(
                f"{op}: the operator has shape {self.shape}, so axis {axis} of the argument must "
                f"have size {size}, but its shape is {x.shape}."
            )
        return x

    def matmul(
        self, x: Argument, adjoint: bool = False, adjoint_arg: bool = False, name: Name = None
    ) -> Argument:
        """The product with matrices, or with another operator."""
        x = self._fitting(x, "matmul", -1 if adjoint_arg else -2, -2 if adjoint else -1)
        if not isinstance(x, LinearOperator):
            return self._matmul(x, adjoint=adjoint, adjoint_arg=adjoint_arg)
        left = adjoint_if(self, adjoint)
        return left._linop_matmul(left, adjoint_if(x, adjoint_arg))

    def solve(
        self, rhs: Argument, adjoint: bool = False, adjoint_arg: bool = False, name: Name = None
    ) -> Argument:
        """The `x` whose product with this operator is `rhs`."""
        self._need(self._may_invert(), "solve", "invertible")
        rhs = self._fitting(rhs, "solve", -1 if adjoint_arg else -2, -1)
        if not isinstance(rhs, LinearOperator):
            return self._solve(rhs, adjoint=adjoint, adjoint_arg=adjoint_arg)
        return self.inverse().matmul(rhs, adjoint, adjoint_arg)

    def matvec(self, x: Argument, adjoint: bool = False, name: Name = None) -> Argument:
        return self._matvec(self._fitting(x, "matvec", -1, -2 if adjoint else -1), adjoint=adjoint)

    def solvevec(self, rhs: Argument, adjoint: bool = False, name: Name = None) -> Argument:
        return self._solvevec(self._fitting(rhs, "solvevec", -1, -1), adjoint=adjoint)

    def add_to_tensor(self, x: Operand, name: Name = None) -> Tensor:
        return self._add_to_tensor(tf.convert_to_tensor(x, self.dtype))

    def adjoint(self, name: Name = None) -> LinearOperator:
        return self if self.is_self_adjoint else self._linop_adjoint()

    H: Any = property(adjoint)

    def __matmul__(self, other: Argument) -> Argument:
        return self.matmul(other)

    def __getitem__(self, key: object) -> LinearOperator:
        """The operator at an index of its batch."""
        key, batch = key if isinstance(key, tuple) else (key,), self.batch_shape_tensor()
        key += () if any(each is ... for each in key) else (...,)

        def indexed(x: Tensor, rank: int) -> Tensor:
            is_shared = x.shape.rank == rank and self.tensor_rank not in (2, None)
            return x if is_shared else with_batch(x, batch, rank)[*key, *[slice(None)] * rank]

        return self._rebuilt(indexed)

    def _rebuilt(self, how: Callable[[Tensor, int], Tensor]) -> LinearOperator:
        """A copy with `how(x, axes after the batch)` in place of each tensor that has the batch."""
        given, ranks = self.parameters, self._experimental_parameter_ndims_to_matrix_ndims
        self._need(ranks, "__getitem__", "clear on which of its arguments have the batch")

        def part(x: Argument, rank: Any) -> Argument:
            if isinstance(x, list | tuple):
                return [*map(part, x, rank if tf.nest.is_nested(rank) else [rank] * len(x))]
            return x._rebuilt(how) if isinstance(x, LinearOperator) else how(x, rank)

        parts = {k: part(x, ranks[k]) for k, x in given.items() if k in ranks and x is not None}
        return type(self)(**given | parts)

    def inverse(self, name: Name = None) -> LinearOperator:
        self._need(self._may_invert(), "inverse", "invertible", ValueError)
        return self._linop_inverse()

    def cholesky(self, name: Name = None) -> LinearOperator:
        self._need(self._can_use_cholesky(), "cholesky", DEFINITE, ArgumentError)
        return self._linop_cholesky()

    def eigvals(self, name: Name = None) -> Tensor:
        self._need(self.is_self_adjoint, "eigvals", "hinted self-adjoint")
        return self._eigvals()

    to_dense = _public("to_dense", "Its matrices, as a tensor.")
    diag_part = _public("diag_part", "The main diagonal of each matrix.")
    trace = _public("trace", "The sum of each diagonal.")
    cond = _public("cond", "The largest singular value over the smallest.")
    determinant = _public("determinant", "The determinant of each matrix.", square=True)
    log_abs_determinant = _public("log_abs_determinant", "log |determinant|.", square=True)
    assert_non_singular = _public("assert_non_singular", "Raise if a matrix is singular.")
    assert_self_adjoint = _public("assert_self_adjoint", "Raise unless each is its own adjoint.")
    assert_positive_definite = _public("assert_positive_definite", "Raise unless Re(x'Ax) > 0.")

    def _may_invert(self) -> bool:
        return False not in (self.is_square, self.is_non_singular)

    def _can_use_cholesky(self) -> bool:
        return bool(self.is_self_adjoint and self.is_positive_definite)

    def _linop_matmul(self, left: LinearOperator, right: LinearOperator) -> LinearOperator:
        return tf.linalg.LinearOperatorComposition([left, right])

    def _linop_adjoint(self) -> LinearOperator:
        return tf.linalg.LinearOperatorAdjoint(self)

    def _linop_inverse(self) -> LinearOperator:
        return tf.linalg.LinearOperatorInversion(self)

    def _linop_cholesky(self) -> LinearOperator:
        factor = tf.linalg.cholesky(self.to_dense())
        return tf.linalg.LinearOperatorLowerTriangular(factor, True, False)

    def _matvec(self, x: Tensor, adjoint: bool = False) -> Tensor:
        return tf.squeeze(self.matmul(tf.expand_dims(x, -1), adjoint=adjoint), -1)

    def _solvevec(self, rhs: Tensor, adjoint: bool = False) -> Tensor:
        return tf.squeeze(self.solve(tf.expand_dims(rhs, -1), adjoint=adjoint), -1)

    def _solve(self, rhs: Tensor, adjoint: bool = False, adjoint_arg: bool = False) -> Tensor:
        rhs = adjoint_if(rhs, adjoint_arg)
        if self._can_use_cholesky():
            return tf.linalg.cholesky_solve(tf.linalg.cholesky(self.to_dense()), rhs)
        rhs = with_batch(rhs, self.batch_shape_tensor())
        return tf.linalg.solve(with_batch(self.to_dense(), tf.shape(rhs)[:-2]), rhs, adjoint)

    def _to_dense(self) -> Tensor:
        size, batch = self.domain_dimension_tensor(), self.batch_shape_tensor()
        return self.matmul(tf.eye(size, batch_shape=batch, dtype=self.dtype))

    def _diag_part(self) -> Tensor:
        return tf.linalg.diag_part(self.to_dense())

    def _trace(self) -> Tensor:
        return tf.reduce_sum(self.diag_part(), -1)

    def _add_to_tensor(self, x: Tensor) -> Tensor:
        return self.to_dense() + x

    def _determinant(self) -> Tensor:
        return tf.linalg.det(self.to_dense())

    def _log_abs_determinant(self) -> Tensor:
        if self._can_use_cholesky():
            return tf.cast(tf.linalg.logdet(self.to_dense()), self.dtype)
        return tf.linalg.slogdet(self.to_dense())[1]

    def _eigvals(self) -> Tensor:
        return tf.linalg.eigvalsh(self.to_dense())

    def _cond(self) -> Tensor:
        normal = self._is_normal
        values = tf.abs(self._eigvals() if normal else tf.linalg.svd(self.to_dense(), False, False))
        return tf.reduce_max(values, -1) / tf.reduce_min(values, -1)

    def _assert(self, holds: Tensor, otherwise: str) -> Any:
        return tf.debugging.Assert(tf.reduce_all(holds), [f"{otherwise} operator: {self.name}."])

    def _assert_non_singular(self) -> Any:
        cond = self.cond()
        size = tf.cast(tf.maximum(100, tf.reduce_max(self.shape_tensor()[-2:])), cond.dtype)
        return self._assert(cond * size * np.finfo(cond.dtype.numpy).eps < 1, "Singular")

    def _assert_self_adjoint(self) -> Any:
        dense = self.to_dense()
        return self._assert(tf.equal(dense, tf.linalg.adjoint(dense)), "Not a self-adjoint")

    def _assert_positive_definite(self) -> Any:
        dense = self.to_dense()
        values = tf.linalg.eigvalsh(dense + tf.linalg.adjoint(dense))
        return self._assert(tf.math.real(values) > 0, "Not a positive definite")


class OperatorSpec(tf.TypeSpec):
    """An operator's class, and the arguments that make it."""

    def __init__(self, kind: type, specs: dict[str, Any], constants: dict[str, Any]) -> None:
        self._value_type, self._specs, self._constants = kind, specs, constants

    value_type, _component_specs = stored("value_type"), stored("specs")

    def _to_components(self, value: LinearOperator) -> dict[str, object]:
        return {key: x for key, x in value.parameters.items() if key in self._specs}

    def _from_components(self, components: dict[str, object]) -> LinearOperator:
        return self._value_type(**self._constants, **components)
