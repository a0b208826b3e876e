"""SparseTensor, its spec, and its conversions."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Sequence
from typing import Any, Self

import numpy as np

from tfmini._core import dtypes, rules
from tfmini._core.composite import Composite
from tfmini._core.convert import as_tensor
from tfmini._core.dispatch import dispatch_for, dispatch_for_elementwise, dispatchable
from tfmini._core.dtypes import ANY, DType, DTypeLike, DTypeSet, int64
from tfmini._core.errors import InvalidArgumentError, ShapeError, must_be
from tfmini._core.op import Array, Namespace, Op
from tfmini._core.shapes import ShapeLike, TensorShape
from tfmini._core.sizes import Shape, Size, show, unknown
from tfmini._core.spec import BatchableSpec, Parts, TensorSpec
from tfmini._core.tensor import Operand, Tensor
from tfmini._core.values import Concrete, Value
from tfmini._ops import runs
from tfmini._ops.arguments import errors_of
from tfmini._ops.array.cast import cast
from tfmini._ops.array.create import get_static_value, ones, zeros
from tfmini._ops.array.gather import take
from tfmini._ops.array.masks import where
from tfmini._ops.array.reshape import reshape
from tfmini._ops.array.scatter import GATHER_ND
from tfmini._ops.array.shapes import ensure_shape, identity, rank, shape, size
from tfmini._ops.math.cumulative import cumprod
from tfmini._ops.math.reduce import reduce_sum
from tfmini._ops.math.reductions import reduce_prod


class SparseTensor(Composite):
    """A tensor given by the coordinates and the values of the elements that are present.

    >>> x = tf.SparseTensor(indices=[[0, 1], [1, 2]], values=[7, 8], dense_shape=[2, 3])
    >>> tf.sparse.to_dense(x).numpy().tolist()
    [[0, 7, 0], [0, 0, 8]]

    tf.sparse has its ops. It also takes `*` and `/` by a dense tensor, tf.cast, and the ops such as
    tf.abs and tf.tanh that leave 0 alone.
    """

    __slots__ = ("indices", "values", "dense_shape", "_declared", "__dict__")  # for Keras's masks
    _is_tensor, _to_dense = True, "Use tf.sparse.to_dense."

    def __init__(self, indices: Operand, values: Operand, dense_shape: Operand) -> None:
        op = "SparseTensor"
        self.indices = as_tensor(indices, int64, op=op, argument="indices")
        self.values = as_tensor(values, op=op, argument="values")
        if isinstance(dense_shape, list | tuple):  # which may hold sizes from tf.shape
            dense_shape = [cast(n, int64) if isinstance(n, Tensor) else n for n in dense_shape]
        self.dense_shape = as_tensor(dense_shape, int64, op=op, argument="dense_shape")
        self._declared: TensorShape | None = None  # a static shape, if a spec has given one
        with errors_of(op):
            (rank,) = rules.with_rank(self.dense_shape._value.shape, 1, "dense_shape")
            _check_parts(self.indices._value, self.values._value, rank)
        self.indices, self.values, self.dense_shape = (
            ensure_shape(part, [None] * rank) if part._value.shape is None else part
            for part, rank in zip(self._components(), (2, 1, 1))
        )

    @classmethod
    def _of(
        cls, indices: Any, values: Any, dense_shape: Any, declared: TensorShape | None = None
    ) -> Self:
        """Unchecked, and with a static shape that the caller vouches for."""
        made = object.__new__(cls)
        made.indices, made.values, made.dense_shape = indices, values, dense_shape
        made._declared = declared
        return made

    @property
    def dtype(self) -> DType:
        return self.values.dtype

    @property
    def shape(self) -> TensorShape:
        declared = TensorShape(self._declared)
        if not isinstance(self.dense_shape, Tensor):
            return declared
        sizes = get_static_value(self.dense_shape, partial=True)
        if sizes is not None:
            sizes = [None if n is None or n < 0 else n for n in sizes.tolist()]
        elif self.dense_shape.shape.is_fully_defined():
            sizes = [None] * self.dense_shape.shape[0]
        found = TensorShape(sizes)
        # A declaration outlives _with_components, which may bring the sizes of another tensor.
        return found.merge_with(declared) if found.is_compatible_with(declared) else found

    @classmethod
    def from_value(cls, sparse_tensor_value: SparseTensor) -> Self:
        value = sparse_tensor_value
        return cls(value.indices, value.values, value.dense_shape)

    def _facing(self, dense: Operand, op: str) -> Tensor:
        """The elements of `dense`, which must broadcast to this shape, at these indices."""
        other = as_tensor(dense, hint=self.dtype, op=op, argument="y")
        rank, own = other.ndim, sizes_of(self, op)
        if rank is None or rank > len(own):
            raise ShapeError(f"{op}: shape {other.shape} does not broadcast to {self.shape}.")
        sizes, wanted = runs.sizes_of(other), self.dense_shape[len(own) - rank :]
        misfit = f"{op}: a dense size of {{}} does not broadcast to a sparse one of {{}}."
        runs.require((sizes == wanted) | (sizes == 1), misfit, sizes, wanted)
        strides = cumprod(sizes, exclusive=True, reverse=True) * cast(sizes != 1, int64)
        places = reduce_sum(self.indices[:, len(own) - rank :] * strides, 1)
        return runs.rows_at(reshape(other, [-1]), places, op)

    def __mul__(self, y: Operand) -> SparseTensor:
        return self.with_values(self.values * self._facing(y, "multiply"))

    def __truediv__(self, y: Operand) -> SparseTensor:
        return self.with_values(self.values / self._facing(y, "divide"))

    def get_shape(self) -> TensorShape:
        return self.shape

    def set_shape(self, shape: ShapeLike) -> None:
        """Declare more of the static shape."""
        self._declared = self.shape.merge_with(TensorShape(shape))

    def with_values(self, new_values: Operand) -> SparseTensor:
        """The same coordinates with other values, which may be of another dtype."""
        made = SparseTensor(self.indices, new_values, self.dense_shape)
        made._declared = self._declared
        return made

    @property
    def _type_spec(self) -> SparseTensorSpec:
        return SparseTensorSpec(self.shape, self.dtype)

    def _numpy(self) -> np.ndarray:
        return to_dense(self, validate_indices=False).numpy()

    def _printed(self) -> dict[str, object]:
        return {"indices": self.indices, "values": self.values, "shape": self.dense_shape}

    def _components(self) -> Sequence[Any]:
        return [self.indices, self.values, self.dense_shape]

    def _with_components(self, components: Sequence[Any]) -> Self:
        indices, values, dense_shape = components
        declared = self._declared
        if declared is None and _is_eager(self.dense_shape) and not _is_eager(dense_shape):
            declared = self.shape  # a trace is specific to the dense shape, as to a tensor's
        return self._of(indices, values, dense_shape, declared)

    def _signature(self) -> Hashable:
        if self._declared is None:
            return self.shape._sizes if _is_eager(self.dense_shape) else None
        return self._declared._sizes

    def __repr__(self) -> str:
        return (
            f"SparseTensor(indices={self.indices!s}, values={self.values!s}, "
            f"dense_shape={self.dense_shape!s})"
        )


@dispatch_for(cast, SparseTensor)
def _cast(x: SparseTensor, dtype: DTypeLike) -> SparseTensor:
    return x.with_values(cast(x.values, dtype))


_KEEPING_ZERO = {"abs", "bessel_i1e", "erf", "negative", "sign", "sqrt", "square", "tanh"}


@dispatch_for_elementwise(SparseTensor)
def _on_values(function: Callable[..., Tensor], named: dict[str, Any]) -> Any:
    if function.__name__ not in _KEEPING_ZERO:
        return NotImplemented
    (x,) = named.values()
    return x.with_values(function(x.values))


@dispatch_for(shape, SparseTensor)
def _shape(input: SparseTensor, out_type: DTypeLike) -> Tensor:
    return cast(identity(input.dense_shape), out_type or dtypes.int32)


@dispatch_for(size, SparseTensor)
def _size(input: SparseTensor, out_type: DTypeLike) -> Tensor:
    return cast(reduce_prod(input.dense_shape), out_type or dtypes.int32)


@dispatch_for(rank, SparseTensor)
def _rank(input: SparseTensor) -> Tensor:
    return size(input.dense_shape)


def _is_eager(x: object) -> bool:
    return isinstance(x, Tensor) and isinstance(x._value, Concrete)


def _check_parts(indices: Value, values: Value, rank: Size) -> None:
    count, width = rules.with_rank(indices.shape, 2, "indices")
    (length,) = rules.with_rank(values.shape, 1, "values")
    rules.merge_size(count, length, "the lengths of `indices` and `values`")
    rules.merge_size(width, rank, "the lengths of `dense_shape` and of each row of `indices`")


class SparseTensorSpec(BatchableSpec):
    """The static shape and the dtype of a SparseTensor.

    >>> tf.SparseTensorSpec([None, 3], tf.int64)
    SparseTensorSpec(TensorShape([None, 3]), tf.int64)
    """

    def __init__(self, shape: ShapeLike = None, dtype: DTypeLike = dtypes.float32) -> None:
        self._shape, self._dtype = TensorShape(shape), dtypes.as_dtype(dtype)

    @property
    def dtype(self) -> DType:
        return self._dtype

    def _template(self) -> SparseTensor:
        rank = self.shape.rank
        indices, dense_shape = TensorSpec([None, rank], int64), TensorSpec([rank], int64)
        return SparseTensor._of(indices, TensorSpec([None], self.dtype), dense_shape, self.shape)

    def _batch(self, size: int | None) -> SparseTensorSpec:
        return SparseTensorSpec(TensorShape([size]) + self.shape, self.dtype)

    def _unbatch(self) -> SparseTensorSpec:
        return SparseTensorSpec(self.shape[1:], self.dtype)

    def _stack(self, values: Sequence[Parts]) -> Parts:
        indices, data, shapes = zip(*values)
        if len(ranks := sorted(set(map(len, shapes)))) > 1:
            raise ShapeError(f"is sparse, and has the ranks {ranks} in one batch.")
        owners = np.repeat(np.arange(len(data)), list(map(len, data)))
        dense_shape = np.array([len(data), *np.max(shapes, axis=0)], np.int64)
        all_indices = np.column_stack([owners, np.concatenate(indices)])
        return [all_indices, np.concatenate(data), dense_shape]

    def _length(self, value: Parts) -> int | None:
        return int(value[2][0]) if len(value[2]) else None

    def _unstack(self, value: Parts) -> Callable[[int], Parts]:
        indices, data, dense_shape = value
        order = np.argsort(indices[:, 0], kind="stable")
        owners, indices, data = indices[order, 0], indices[order, 1:], data[order]
        if len(owners) and not 0 <= owners[0] <= owners[-1] < dense_shape[0]:
            raise InvalidArgumentError(
                f"A SparseTensor of shape {dense_shape.tolist()} cannot be sliced: its first "
                f"indices run from {owners[0]} to {owners[-1]}."
            )

        def one(position: int) -> Parts:
            part = slice(*owners.searchsorted([position, position + 1]))
            return [indices[part], data[part], dense_shape[1:]]

        return one


_COORDINATES = DTypeSet(int64, shared=False)


def _to_dense_rule(
    values: Value, default: Value, indices: Value, *, dense_shape: Shape, validate: bool
) -> Shape:
    rules.with_rank(default.shape, 0, "default_value")
    _check_parts(indices, values, unknown() if dense_shape is None else len(dense_shape))
    if dense_shape is not None and 0 in dense_shape and values.shape and values.shape[0] != 0:
        rules.merge_size(values.shape[0], 0, "the counts of values and of places for them")
    return rules.as_sizes(dense_shape, "dense_shape")


def _to_dense_kernel(
    xp: Namespace, *arrays: Array, dense_shape: tuple[int, ...], validate: bool
) -> Array:
    values, default, indices = arrays
    try:
        places = np.ravel_multi_index(tuple(indices.T), dense_shape or (1,))
    except ValueError:
        if dense_shape:
            row = ((indices < 0) | (indices >= dense_shape)).any(axis=1).argmax()
            raise InvalidArgumentError(
                f"to_dense: `indices`[{row}] is {indices[row].tolist()}, which is out of range "
                f"for `dense_shape` {show(dense_shape)}."
            ) from None
        places = np.zeros(len(values), np.int64)
    if validate and (late := places[1:] <= places[:-1]).any():
        row = late.argmax() + 1
        raise InvalidArgumentError(
            f"to_dense: `indices`[{row}] is {indices[row].tolist()}, after "
            f"{indices[row - 1].tolist()}. They must be in row-major order and not repeat: use "
            "tf.sparse.reorder, or pass validate_indices=False."
        )
    dense = np.full(math.prod(dense_shape), default, values.dtype)
    dense[places] = values
    return dense.reshape(dense_shape)


_TO_DENSE = Op(
    "to_dense",
    {"values": ANY, "default_value": ANY, "indices": _COORDINATES},
    _to_dense_rule,
    _to_dense_kernel,
    indices=("dense_shape",),
    gradients=[
        lambda g, *tensors, **_: GATHER_ND(g, tensors[-1]),
        lambda g, *tensors, **_: reduce_sum(g) - reduce_sum(GATHER_ND(g, tensors[-1])),
    ],
    runs_on="host",
)


def sparse_input(x: object, op: str, argument: str = "sp_input") -> SparseTensor:
    if not isinstance(x, SparseTensor):
        raise must_be(op, argument, x, "a SparseTensor")
    return x


def sizes_of(x: SparseTensor, op: str, rank: int | None = None) -> list[runs.Count]:
    """Its sizes, as ints where they are static. The rank must be, or else be given."""
    if x.shape.rank is None and rank is None:
        raise ShapeError(f"{op}: the rank of a SparseTensor is unknown. Use its set_shape method.")
    static = [None] * (rank or 0) if x.shape.rank is None else x.shape
    return [x.dense_shape[axis] if size is None else size for axis, size in enumerate(static)]


@dispatchable
def to_dense(
    sp_input: SparseTensor,
    default_value: Operand | None = None,
    validate_indices: bool = True,
    name: str | None = None,
) -> Tensor:
    """A dense tensor with `default_value`, or else zero, where no element is present.

    >>> tf.sparse.to_dense(tf.SparseTensor([[1]], ["b"], [3]), "-").numpy().tolist()
    [b'-', b'b', b'-']
    """
    sparse_input(sp_input, "to_dense")
    default = zeros([], sp_input.dtype) if default_value is None else default_value
    indices, values, sizes = sp_input._components()
    dense = _TO_DENSE(values, default, indices, dense_shape=sizes, validate=bool(validate_indices))
    static_shape = sp_input.shape
    return dense if dense.shape.is_subtype_of(static_shape) else ensure_shape(dense, static_shape)


@dispatchable
def from_dense(tensor: Operand, name: str | None = None) -> SparseTensor:
    """The elements that are not zero, or not empty strings.

    >>> tf.sparse.from_dense([0, 5, 0]).indices.numpy().tolist()
    [[1]]
    """
    tensor = as_tensor(tensor, op="from_dense", argument="tensor")
    indices = where(tensor != zeros([], tensor.dtype))
    return SparseTensor(indices, GATHER_ND(tensor, indices), shape(tensor, int64))


def within(x: Tensor, sizes: Sequence[int], op: str) -> SparseTensor:
    """All of `x`, zeros too, in a shape that is no smaller. A size of -1 stays as it is."""
    x = ensure_shape(x, [None] * len(sizes))
    own = runs.sizes_of(x)
    room = as_tensor([own[axis] if n < 0 else n for axis, n in enumerate(sizes)], int64)
    runs.require(own <= room, f"{op}: a size of {{}} does not fit into one of {{}}.", own, room)
    return SparseTensor(where(ones(own, dtypes.bool)), reshape(x, [-1]), room)


def _keys(indices: Array) -> Array:
    """An integer for each row, which orders and tells rows apart as the whole row does."""
    least, most = indices.min(initial=0), int(indices.max(initial=0))
    if least < 0 or (most + 1) ** indices.shape[1] >= 2**63:
        return np.unique(indices, return_inverse=True, axis=0)[1].ravel()
    keys = np.zeros(len(indices), np.int64)
    for column in indices.T:
        keys *= most + 1
        keys += column
    return keys


_ORDER = Op(
    "reorder",
    {"indices": _COORDINATES},
    lambda indices: (rules.with_rank(indices.shape, 2, "indices")[0], 1),
    lambda xp, x: _keys(x).argsort(kind="stable")[:, None],  # linear, if they are nearly sorted
    runs_on="host",
)


@dispatchable
def reorder(sp_input: SparseTensor, name: str | None = None) -> SparseTensor:
    """The same elements in row-major order.

    >>> tf.sparse.reorder(tf.SparseTensor([[2], [0]], [7, 8], [3])).values.numpy().tolist()
    [8, 7]
    """
    sparse_input(sp_input, "reorder")
    order = _ORDER(sp_input.indices)[:, 0]
    indices, values = take(sp_input.indices, order, 0), take(sp_input.values, order, 0)
    return sp_input._with_components([indices, values, sp_input.dense_shape])


def _distinct_rule(indices: Value) -> list[Value]:
    count, width = rules.with_rank(indices.shape, 2, "indices")
    return [Value(int64, (unknown(), width)), Value(int64, (count,))]


def _distinct_kernel(xp: Namespace, indices: Array) -> list[Array]:
    keys = _keys(indices)
    order, first = keys.argsort(kind="stable"), np.ones(len(keys), bool)
    keys = keys.take(order)
    first[1:] = keys[1:] != keys[:-1]
    keys[order] = first.cumsum() - 1
    return [indices.take(order[first], 0), keys]


# The distinct rows of `indices` in row-major order, and the place of each row among them.
DISTINCT = Op(
    "distinct_rows", {"indices": _COORDINATES}, _distinct_rule, _distinct_kernel, runs_on="host"
)
