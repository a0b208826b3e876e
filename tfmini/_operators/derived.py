"""Operators that are made of others."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from functools import partialmethod, reduce
from typing import Any

import tfmini as tf
from tfmini._core.errors import ArgumentError, ShapeError, brief
from tfmini._core.tensor import Operand, Tensor
from tfmini._operators.base import HINTS, Argument, LinearOperator, adjoint_if, stored, with_batch
from tfmini._operators.simple import Layout, Option, ShapeOf, Structured, commute, held, shared

Binary = Callable[[Tensor, Tensor], Tensor]


def _checked(found: Sequence[LinearOperator]) -> Sequence[LinearOperator]:
    if {isinstance(x, LinearOperator) and x.dtype == found[0].dtype for x in found} != {True}:
        raise ArgumentError(f"LinearOperator: {brief(found)} must be operators of one dtype.")
    return found


def _match(what: str, *sizes: int | None) -> None:
    if len(set(sizes) - {None}) > 1:
        raise ShapeError(f"LinearOperator: {what} must be equal, but are {list(sizes)}.")


def _forwarded(method: str, then: Callable[[Tensor], Tensor] = lambda x: x) -> Any:
    return lambda self: then(getattr(self.operator, method)())


def _applying(method: str, turned: bool = False) -> Any:
    return lambda self, x, adjoint: getattr(self.operator, method)(x, bool(adjoint) != turned)


class _Wrapper(Structured):
    operator = stored("operator")
    _cond, _assert_non_singular = _forwarded("cond"), _forwarded("assert_non_singular")
    _assert_self_adjoint = _forwarded("assert_self_adjoint")
    _assert_positive_definite = _forwarded("assert_positive_definite")

    def __init__(self, operator: LinearOperator, *hints: Option, **named: Option) -> None:
        (self._operator,) = _checked([operator])
        super().__init__(operator.dtype, None, *hints, **named)
        self._imply(**{hint: getattr(operator, hint) for hint in HINTS})

    def _layout(self, of: ShapeOf) -> Layout:
        shape = of(self._operator)
        return [shape[:-2]], shape[-1], shape[-2]


class LinearOperatorAdjoint(_Wrapper):
    """The conjugate transpose of an operator."""

    _to_dense = _forwarded("to_dense", tf.linalg.adjoint)
    _diag_part, _linop_adjoint = _forwarded("diag_part", tf.math.conj), _Wrapper.operator.fget
    _determinant = _forwarded("determinant", tf.math.conj)
    _log_abs_determinant, _eigvals = _forwarded("log_abs_determinant"), _forwarded("_eigvals")
    _times, _over = _applying("matmul", turned=True), _applying("solve", turned=True)


class LinearOperatorInversion(_Wrapper):
    """The inverse of an operator, which solves where that multiplies."""

    _determinant = _forwarded("determinant", tf.math.reciprocal)
    _log_abs_determinant = _forwarded("log_abs_determinant", tf.negative)
    _eigvals, _linop_inverse = _forwarded("_eigvals", tf.math.reciprocal), _Wrapper.operator.fget
    _times, _over = _applying("solve"), _applying("matmul")

    def _diag_part(self) -> Tensor:
        if not isinstance(self._operator, LinearOperatorBlockLowerTriangular):
            return super()._diag_part()
        return self._operator._joined([x.inverse().diag_part() for x in self._operator._factors])


def _factorwise(method: str) -> Any:
    """An assertion, or a vector that `_joined` makes, from those of its square factors."""

    def factorwise(self: Argument) -> object:
        asserts = method.startswith("_assert")
        if not (self._factored() if asserts else all(x.is_square for x in self._factors)):
            return getattr(LinearOperator, method)(self)
        found = [getattr(each, method)() for each in self._factors]
        return tf.group(found) if asserts else self._joined(found)

    return factorwise


class _Several(Structured):
    """Its determinant is made of those of its `_factors`, if they are square."""

    operators = _factors = stored("operators")
    _total: Any = staticmethod(sum)  # its size, from theirs
    _assert_non_singular = _factorwise("_assert_non_singular")

    def __init__(self, operators: Sequence[Argument], *hints: Option, **named: Option) -> None:
        self._operators = list(operators)
        super().__init__(_checked(tf.nest.flatten(self._operators))[0].dtype, None, *hints, **named)
        self._imply(**self._implied())

    def _implied(self) -> Mapping[str, bool | None]:
        return shared(self._factors, HINTS[2:])

    def _factored(self) -> bool:
        return all(each.is_square is not False for each in self._factors)

    def _layout(self, of: ShapeOf) -> Layout:
        sizes = [[of(each)[axis] for each in self._factors] for axis in (-2, -1)]
        rows, columns = (None if any(n is None for n in x) else self._total(x) for x in sizes)
        return [of(each)[:-2] for each in tf.nest.flatten(self._operators)], rows, columns

    def _repeats(self, factor: LinearOperator) -> Operand:
        return 1

    def _folded(self, method: str, join: Binary, repeat: Binary) -> Tensor:
        if not self._factored():
            return getattr(super(), method)()
        parts = [(getattr(x, method)(), self._repeats(x)) for x in self._factors]
        found = reduce(join, [repeat(x, tf.cast(n, x.dtype)) for x, n in parts])
        return with_batch(found, self.batch_shape_tensor(), 0)

    _determinant: Any = partialmethod(_folded, "_determinant", tf.multiply, tf.pow)
    _log_abs_determinant: Any = partialmethod(_folded, "_log_abs_determinant", tf.add, tf.multiply)


def _partwise(method: str, hints: Sequence[str] = HINTS) -> Any:
    """An operator of the same class, made of what `method` gives for each of its own."""
    return lambda op: type(op)([getattr(x, method)() for x in op.operators], **shared([op], hints))


class _Partwise(_Several):
    _linop_adjoint, _linop_inverse = _partwise("adjoint"), _partwise("inverse")
    _linop_cholesky = _partwise("cholesky", HINTS[2:])
    _diag_part, _eigvals = _factorwise("_diag_part"), _factorwise("_eigvals")
    _assert_self_adjoint = _factorwise("_assert_self_adjoint")


class LinearOperatorComposition(_Several):
    """The product of operators. The last acts first."""

    def _implied(self) -> Mapping[str, bool | None]:
        for a, b in itertools.pairwise(self._operators):
            _match("the columns of one and the rows of the next", a.shape[-1], b.shape[-2])
            gram = any(x.H is y for x, y in ((a, b), (b, a)) if isinstance(x, _Wrapper))
            if len(self._operators) == 2 and (gram or (a is b and a.is_self_adjoint)):
                return {"is_self_adjoint": True, "is_positive_definite": a.is_non_singular or None}
        return super()._implied()

    def _layout(self, of: ShapeOf) -> Layout:
        shapes = [of(each) for each in self._operators]
        return [shape[:-2] for shape in shapes], shapes[0][-2], shapes[-1][-1]

    def _times(self, x: Tensor, adjoint: bool) -> Tensor:
        for each in self._operators if adjoint else reversed(self._operators):
            x = each.matmul(x, adjoint=adjoint)
        return x

    def _over(self, x: Tensor, adjoint: bool) -> Tensor:
        if not self._factored():
            return super()._over(x, adjoint)
        for each in reversed(self._operators) if adjoint else self._operators:
            x = each.solve(x, adjoint=adjoint)
        return x

    def _linop_cholesky(self) -> LinearOperator:
        factor, last = self._operators[0], self._operators[-1]
        is_gram = len(self._operators) == 2 and isinstance(last, _Wrapper) and last.H is factor
        if not (is_gram and isinstance(factor, tf.linalg.LinearOperatorLowerTriangular)):
            return super()._linop_cholesky()
        signs = tf.sign(factor.diag_part())[..., None, :]
        return tf.linalg.LinearOperatorLowerTriangular(factor.tril / signs, True, False)


class LinearOperatorKronecker(_Partwise):
    """The Kronecker product of operators."""

    _total = staticmethod(math.prod)

    def _implied(self) -> Mapping[str, bool | None]:
        return shared(self._operators, commute(self._operators))

    def _times(self, x: Tensor, adjoint: bool, method: str = "matmul") -> Tensor:
        """Each operator acts on the leading axis of the rows, which then moves to the back."""
        columns = tf.shape(x)[-1]
        for each in self._operators:
            x = _refolded(x, [each.shape_tensor()[-2 if adjoint else -1], -1])
            x = tf.linalg.matrix_transpose(getattr(each, method)(x, adjoint=adjoint))
        return tf.linalg.matrix_transpose(_refolded(x, [columns, -1]))

    _over: Any = partialmethod(_times, method="solve")

    def _repeats(self, factor: LinearOperator) -> Operand:
        return self.domain_dimension_tensor() // factor.domain_dimension_tensor()

    def _joined(self, found: list[Tensor]) -> Tensor:
        return reduce(lambda a, b: _refolded(a[..., None] * b[..., None, :], [-1]), found)


def _refolded(x: Tensor, sizes: list[Operand]) -> Tensor:
    return tf.reshape(x, tf.concat([tf.shape(x)[:-2], sizes], 0))


class LinearOperatorLowRankUpdate(Structured):
    """`base_operator + u @ diag(diag_update) @ v.H`, which solves by Woodbury's identity."""

    base_operator, u, diag_update = stored("base_operator"), stored("u"), stored("diag_update")
    is_diag_update_positive = stored("is_diag_update_positive")
    v: Any = property(lambda self: self._u if self._v is None else self._v)

    def __init__(
        self,
        base_operator: LinearOperator,
        u: Operand,
        diag_update: Operand | None = None,
        v: Operand | None = None,
        is_diag_update_positive: bool | None = None,
        *hints: Option,
        **named: Option,
    ) -> None:
        base, d = *_checked([base_operator]), diag_update
        self._base_operator, self._u = base, held(u, "u", 2, base.dtype)
        self._v = None if v is None or v is u else held(v, "v", 2, base.dtype)
        self._diag_update = None if d is None else held(d, "diag_update", 1, base.dtype)
        self._is_diag_update_positive = positive = d is None or is_diag_update_positive
        _match("the rows of `base_operator` and `u`", base.shape[-2], self.u.shape[-2])
        _match("its columns and the rows of `v`", base.shape[-1], self.v.shape[-2])
        _match("the ranks", *[x.shape[-1] for x in (self.u, self.v, self.diag_operator)])
        super().__init__(base.dtype, None, *hints, **named)
        if self._v is None and (positive or not base.dtype.is_complex):
            self._imply(**shared([base], HINTS[: 2 if positive else 1]))

    @property
    def diag_operator(self) -> LinearOperator:
        if self._diag_update is None:
            return tf.linalg.LinearOperatorIdentity(tf.shape(self._u)[-1], dtype=self._u.dtype)
        return tf.linalg.LinearOperatorDiag(self._diag_update)

    def _layout(self, of: ShapeOf) -> Layout:
        shapes = [of(x) for x in (self._base_operator, self.u, self.v)]
        scales = [] if self._diag_update is None else [of(self._diag_update)[:-1]]
        return [shape[:-2] for shape in shapes] + scales, shapes[0][-2], shapes[0][-1]

    def _inwards(self, x: Tensor, adjoint: bool) -> Tensor:
        x = tf.matmul(self.u if adjoint else self.v, x, adjoint_a=True)
        return self.diag_operator.matmul(x, adjoint)

    def _times(self, x: Tensor, adjoint: bool) -> Tensor:
        update = tf.matmul(self.v if adjoint else self.u, self._inwards(x, adjoint))
        return self._base_operator.matmul(x, adjoint) + update

    def _capacitance(self, adjoint: bool = False) -> tuple[Tensor, Tensor]:
        """`1 + d v' base⁻¹ u`, and `base⁻¹ u`. In this form `d` may hold zeros."""
        spread = self._base_operator.solve(self.v if adjoint else self.u, adjoint)
        one = tf.eye(tf.shape(spread)[-1], dtype=self.dtype)
        return one + self._inwards(spread, adjoint), spread

    def _over(self, x: Tensor, adjoint: bool) -> Tensor:
        small, spread = self._capacitance(adjoint)
        inner = self._inwards(x := self._base_operator.solve(x, adjoint), adjoint)
        return x - tf.matmul(spread, tf.linalg.LinearOperatorFullMatrix(small).solve(inner))

    def _determinant(self) -> Tensor:
        return self._base_operator.determinant() * tf.linalg.det(self._capacitance()[0])

    def _log_abs_determinant(self) -> Tensor:
        small = tf.linalg.slogdet(self._capacitance()[0])[1]
        return self._base_operator.log_abs_determinant() + small

    def _assert_self_adjoint(self) -> object:
        if self._v is not None or self.dtype.is_complex:
            return super()._assert_self_adjoint()
        return self._base_operator.assert_self_adjoint()

    def _diag_part(self) -> Tensor:
        size = tf.shape(base := self._base_operator.diag_part())[-1]
        products = self.u[..., :size, :] * tf.math.conj(self.v[..., :size, :])
        return base + tf.reduce_sum(products * self.diag_operator.diag_part()[..., None, :], -1)


def _taking_lists(method: str) -> Any:
    """A public method, whose argument may also be a list with a part for each block."""
    vector, solve = method.endswith("vec"), method.startswith("solve")

    def public(
        self: _Blocks, x: Any = None, adjoint: bool = False, *args: Any, **named: Any
    ) -> Any:
        x = named.pop("rhs", x)
        turned = not vector and (named.get("adjoint_arg") or any(args[:1]))
        if (parts := self._parts(x, -1 if vector or turned else -2, adjoint)) is None:
            return getattr(LinearOperator, method)(self, x, adjoint, *args, **named)
        parts = [x[..., None] if vector else adjoint_if(x, turned) for x in parts]
        return [x[..., 0] if vector else x for x in self._blockwise(parts, adjoint, solve)]

    return public


class _Blocks(_Several):
    """Its factors are the blocks on its diagonal."""

    matmul, matvec = _taking_lists("matmul"), _taking_lists("matvec")
    solve, solvevec = _taking_lists("solve"), _taking_lists("solvevec")

    def _beside(self, at: int, adjoint: bool) -> list[tuple[int, LinearOperator]]:
        """The other blocks in a row of the operator or its adjoint, each after its column."""
        return []

    def _parts(self, x: Argument, axis: int, adjoint: bool) -> list[Tensor] | None:
        if not isinstance(x, list | tuple) or len(x) != len(self._factors):
            return None
        parts = [tf.convert_to_tensor(part, dtype_hint=self.dtype) for part in x]
        for part, block in zip(parts, self._factors):
            size = block.shape[-2 if adjoint else -1]
            if part.shape.rank in range(-axis) or len({part.shape[axis], size} - {None}) > 1:
                return None
        return parts

    def _blockwise(self, parts: Sequence[Tensor], adjoint: bool, solve: bool) -> list[Tensor]:
        found, blocks = list(parts), list(enumerate(self._factors))
        for at, block in reversed(blocks) if adjoint else blocks:
            known = found if solve else parts
            rest = [each.matmul(known[j], adjoint) for j, each in self._beside(at, adjoint)]
            if solve:
                found[at] = block.solve(reduce(tf.subtract, rest, parts[at]), adjoint)
            else:
                found[at] = sum(rest, block.matmul(parts[at], adjoint))
        return found

    def _times(self, x: Tensor, adjoint: bool, solve: bool = False) -> Tensor:
        sizes = [each.shape_tensor()[-2 if adjoint else -1] for each in self._factors]
        found = self._blockwise(tf.split(x, tf.stack(sizes), -2, len(sizes)), adjoint, solve)
        return tf.concat([with_batch(x, self.batch_shape_tensor()) for x in found], -2)

    _over: Any = partialmethod(_times, solve=True)

    def _joined(self, found: list[Tensor]) -> Tensor:
        return tf.concat([with_batch(x, self.batch_shape_tensor(), 1) for x in found], -1)


class LinearOperatorBlockDiag(_Blocks, _Partwise):
    """Operators along a diagonal, with zeros elsewhere."""

    _assert_positive_definite = _factorwise("_assert_positive_definite")

    def _implied(self) -> Mapping[str, bool | None]:
        return shared(self._operators)

    def _linop_matmul(self, left: Argument, right: Argument) -> LinearOperator:
        widths = [x.shape[-1] for x in self._operators]
        theirs = right.operators if isinstance(right, LinearOperatorBlockDiag) else []
        if None in widths or widths != [x.shape[-2] for x in theirs]:
            return super()._linop_matmul(left, right)
        return LinearOperatorBlockDiag([a @ b for a, b in zip(self._operators, theirs)])


class LinearOperatorBlockLowerTriangular(_Blocks):
    """Rows of operators, each of which ends with a square one on the diagonal."""

    _diag_part, _eigvals = _factorwise("_diag_part"), _factorwise("_eigvals")
    _factors: Any = property(lambda self: [row[-1] for row in self.operators])

    def _implied(self) -> Mapping[str, bool | None]:
        for i, row in enumerate(self._operators):
            _match(f"the length of row {i} and its number plus one", len(row), i + 1)
            _match(f"the sizes in row {i}", *[x.shape[-2] for x in row], row[i].shape[-1])
            for j, each in enumerate(row):
                _match(f"the widths in column {j}", each.shape[-1], self._operators[j][j].shape[-1])
        return super()._implied()

    def _beside(self, at: int, adjoint: bool) -> list[tuple[int, LinearOperator]]:
        if adjoint:
            return [(j, row[at]) for j, row in enumerate(self.operators) if j > at]
        return list(enumerate(self.operators[at]))[:-1]
