"""TensorArray: a list of tensors that a loop can carry."""

from __future__ import annotations

import copy
import dataclasses
from collections.abc import Callable, Hashable, Sequence
from typing import Any, Self

import numpy as np

from tfmini._core import dtypes, limits, rows, rules
from tfmini._core.composite import Composite
from tfmini._core.context import context
from tfmini._core.convert import as_operand, as_tensor
from tfmini._core.dtypes import ANY, INDEX, SHAPE_OF, DType, as_dtype
from tfmini._core.errors import ArgumentError, InvalidArgumentError, ShapeError
from tfmini._core.indices import as_index, static_int
from tfmini._core.op import Array, Check, Fault, Namespace, Op
from tfmini._core.rows import Rows
from tfmini._core.shapes import ShapeLike, TensorShape
from tfmini._core.sizes import Shape, is_known, show, unknown
from tfmini._core.spec import TensorSpec, TypeSpec
from tfmini._core.tensor import Operand, Tensor
from tfmini._core.values import Value
from tfmini._graph.concrete import narrowed
from tfmini._graph.control.lists import (
    ELEMENT,
    JOIN,
    PARTS,
    PUT,
    UNALLOCATED,
    boxed,
    checked_position,
    is_unallocated,
    outside,
)
from tfmini._graph.control.loops import repeated
from tfmini._ops.array import create
from tfmini._ops.array.cast import cast
from tfmini._ops.array.create import zeros
from tfmini._ops.array.dynamic_slices import PASTE, ROW
from tfmini._ops.array.join import concat, stack
from tfmini._ops.array.reshape import reshape
from tfmini._ops.array.scatter import out_of_range
from tfmini._ops.array.shapes import ensure_shape, expand_dims, shape, size_along
from tfmini._ops.debugging.assertions import assert_equal
from tfmini._ops.math.cumulative import cumsum
from tfmini._ops.math.reduce import reduce_sum


def _allocate_rule(buffer: Value, *like: Value, element: TensorShape) -> Shape:
    """The stack's shape once its elements are shaped `like` a value, or else as declared."""
    wanted = like[0].shape if like else element._symbolic()
    size = unknown() if buffer.shape is None else buffer.shape[0]
    if buffer.shape is not None and not is_unallocated(buffer.shape):
        return (size, *(rules.merge(buffer.shape[1:], wanted, "all elements") or ()))
    if like or buffer.shape is None or not is_known(size) or element.is_fully_defined():
        return None if wanted is None else (size, *wanted)
    if size:
        raise ShapeError(
            f"nothing was written, and the element shape {show(wanted)} is too vague to make zeros "
            "of. Write first, or give `element_shape`."
        )
    return (0, *[each or 0 for each in element._sizes or ()])


def _allocate_kernel(xp: Namespace, buffer: Array, *like: Value, element: TensorShape) -> Array:
    if not is_unallocated(buffer.shape):
        return buffer
    sizes = (len(buffer), *(like[0].known_shape if like else element))
    return xp.full(sizes, b"" if buffer.dtype.hasobject else 0, buffer.dtype)


_ALLOCATE = Op(
    "TensorArray",
    {"buffer": ANY, "*like": SHAPE_OF},
    _allocate_rule,
    _allocate_kernel,
    gradients=[lambda g, _, buffer, *like, **__: _IF_ALLOCATED(g, buffer)],
    conforms=True,
    id="allocate_array",
    rows=rows.apart,
)
_IF_ALLOCATED: Op = Op(
    "if_allocated",
    {"x": ANY, "like": SHAPE_OF},
    lambda x, like: like.shape,
    lambda xp, x, like: x if x.shape == like.shape else xp.zeros(like.shape, x.dtype),
    gradients=[lambda g, _, x, like: _IF_ALLOCATED(g, x)],
    conforms=True,
    rows=rows.apart,
)


def _find_outside(xp: Namespace, index: Array, buffer: Value) -> Fault:
    size = buffer.known_shape[0]
    return Fault(out_of_range(index, size), lambda _, found: outside(found, size), (index,))


_INSIDE = Op(
    "TensorArray",
    {"index": INDEX, "buffer": SHAPE_OF},
    lambda index, buffer: rules.with_rank(index.shape, 0, "index"),
    check=Check((0,), _find_outside),
    id="index_inside_array",
    rows=lambda index, buffer: Rows(ordered=buffer.shape[:1]),
)
# Saving what was read spares a backward pass the whole buffer at every step.
_READ = dataclasses.replace(ROW, name="TensorArray.read", id="", costly=True, run=None)  # type: ignore[arg-type]


class TensorArray(Composite):
    """A list of tensors for loops. In a function, use the array that each write returns.

    With a fixed size and one element shape, it is a buffer inside the compiled loop.

    >>> squares = tf.TensorArray(tf.int32, size=3)
    >>> for i in tf.range(3):
    ...     squares = squares.write(i, i * i)
    >>> squares.stack().numpy().tolist()
    [0, 1, 4]
    """

    def __init__(
        self,
        dtype: Any,
        size: Operand | None = None,
        dynamic_size: bool | None = None,
        clear_after_read: bool | None = None,
        tensor_array_name: str | None = None,
        handle: Any = None,
        flow: Any = None,
        infer_shape: bool = True,
        element_shape: Any = None,
        colocate_with_first_write_call: bool = True,
        name: str | None = None,
    ) -> None:
        if handle is not None or flow is not None or size is None:
            raise ArgumentError("TensorArray: give `size`, and neither `handle` nor `flow`.")
        self._dtype, self._element = as_dtype(dtype), TensorShape(element_shape)
        self._dynamic, self._uniform = bool(dynamic_size), bool(infer_shape)
        self._clears = clear_after_read is None or bool(clear_after_read)
        index = as_index(size, "TensorArray", "size")
        self._size: Any = None
        if isinstance(index, tuple):
            self._size = rules.only(rules.as_sizes(index, "size"), "size")
        # Eagerly it is a Python list that writes change, as TensorFlow's is. Else it is `_data`.
        self._items: list[Tensor | None] | None = None
        self._cleared: set[int] = set()
        self._data: Any = None
        length = index if self._size is None else self._size
        if context.graph is None:
            limits.check_memory(Value(dtypes.int64, (self._size or 0,)))
            self._items = [None] * self._size
        elif self._dynamic or not self._uniform:
            self._data = _EMPTY_LIST(size=length, dtype=self._dtype)
        else:
            known = self._element.is_fully_defined()
            self._data = zeros([length, *(self._element if known else UNALLOCATED)], self._dtype)

    @property
    def dtype(self) -> DType:
        return self._dtype

    @property
    def dynamic_size(self) -> bool:
        return self._dynamic

    @property
    def element_shape(self) -> TensorShape:
        return self._element

    def _as_data(self) -> TensorArray:
        """An eager array in the form that graphs take."""
        if self._items is None:
            return self
        data = Tensor(boxed([None] * len(self._items)))
        for position, item in enumerate(self._items):
            data = data if item is None else PUT(data, position, item, how="set")
        return self._with_components([data])

    def _components(self) -> Sequence[Any]:
        return [self._as_data()._data]

    def _with_components(self, components: Sequence[object]) -> Self:
        made = copy.copy(self)
        made._items, (made._data,) = None, components
        return made

    def _signature(self) -> Hashable:
        return self._dtype, self._element, self._dynamic, self._uniform, self._static_size

    @property
    def _type_spec(self) -> TensorArraySpec:
        return TensorArraySpec(self._element, self._dtype, self._dynamic, self._uniform)

    def _loop_invariants(self) -> list[TensorShape]:
        return [TensorShape([None] if self._as_data()._is_list else None)]

    def _merged(self, other: TensorArray) -> TensorArray:
        made = copy.copy(self)
        made._element = self._element.merge_with(other._element)
        made._size = self._size if self._size == other._size else None
        return made

    def _entering(self, after: TensorArray) -> TensorArray:
        """The array before a loop, allocated if the body has shown the elements' whole shape."""
        made = self._merged(after)
        if made._element.is_fully_defined() and not made._is_list:
            made._data = _ALLOCATE(made._data, element=made._element)
        return made

    @property
    def _is_list(self) -> bool:
        return self._data.dtype is dtypes.variant

    @property
    def _static_size(self) -> int | None:
        return None if self._dynamic else self._size

    def _checked(self, value: Operand, method: str) -> Tensor:
        tensor = as_operand(value, self._dtype, f"TensorArray.{method}", "value")
        if tensor.dtype is not self._dtype:
            raise ArgumentError(
                f"TensorArray.{method}: `value` is {tensor.dtype.name}, but the array holds "
                f"{self._dtype.name}. Use tf.cast."
            )
        return tensor

    def _learned(self, element: TensorShape) -> TensorShape:
        if not self._element.is_compatible_with(element):
            raise ShapeError(
                f"TensorArray: the elements have shape {self._element}, but this one has "
                f"{element}. For different shapes, make the array with infer_shape=False."
            )
        return self._element.merge_with(element) if self._uniform else self._element

    def _position(self, index: Operand, grow: bool = False) -> int:
        position = static_int(index, "TensorArray", "index")
        return checked_position(position, len(self._items or ()), grow, eagerly=True)

    def write(self, index: Operand, value: Operand, name: str | None = None) -> TensorArray:
        """The array with `value` at `index`."""
        return self._write(index, self._checked(value, "write"), check=True)

    def _write(self, index: Operand, value: Tensor, check: bool) -> TensorArray:
        if self._items is not None and context.graph is None:
            position = self._position(index, self._dynamic)
            self._element = self._learned(value.shape)
            limits.check_memory(Value(dtypes.int64, (position,)))
            self._items += [None] * (position + 1 - len(self._items))
            self._items[position] = value
            self._cleared.discard(position)
            return self
        data, index = self._as_data()._data, as_tensor(index, op="write", argument="index")
        value = narrowed(value, element := self._learned(value.shape))
        if data.dtype is dtypes.variant:
            data = PUT(data, _scalar(index), value, how="grow" if self._dynamic else "set")
        else:
            data, row = _ALLOCATE(data, value, element=element), expand_dims(value, 0)
            data = PASTE(data, row, _INSIDE(index, data) if check else index, axis=0, add=False)
        made = self._with_components([data])
        made._element = element
        return made

    def _zeros(self) -> Tensor:
        if not self._element.is_fully_defined():
            raise ShapeError(
                f"TensorArray: an element was never written, and the shape {self._element} is too "
                "vague to make zeros of. Write it first, or give `element_shape`."
            )
        return zeros(self._element, self._dtype)

    def read(self, index: Operand, name: str | None = None) -> Tensor:
        """One element. One that was never written is zeros."""
        if self._items is not None and context.graph is None:
            position = self._position(index)
            if position in self._cleared:
                raise InvalidArgumentError(
                    f"TensorArray.read: element {position} was read already. To read it twice, "
                    "make the array with clear_after_read=False."
                )
            self._cleared.update([position] if self._clears else [])
            return self._zeros() if (item := self._items[position]) is None else item
        array, index = self._as_data(), as_tensor(index, op="read", argument="index")
        if array._is_list:
            return ELEMENT(array._data, _scalar(index), dtype=self._dtype, shape=self._element)
        data = _ALLOCATE(array._data, element=self._element)
        return _READ(data, _INSIDE(index, data), axis=0)

    def _joined(self, new_axis: bool) -> Tensor:
        rest = self._element if new_axis else self._element[1:]
        empty = zeros([0, *[size or 0 for size in rest._sizes or ()]], self._dtype)
        if self._items is not None and context.graph is None:
            parts = [self._zeros() if item is None else item for item in self._items]
            return empty if not parts else stack(parts) if new_axis else concat(parts, 0)
        array = self._as_data()
        static = TensorShape([self._static_size if new_axis else None]).concatenate(rest)
        if array._is_list:
            return JOIN(array._data, empty, new_axis=new_axis, dtype=self._dtype, shape=static)
        data = _ALLOCATE(array._data, element=self._element)
        if not new_axis:
            length = size_along(data, 0) * size_along(data, 1)
            data = reshape(data, concat([[length], shape(data, "int64")[2:]], 0))
        return ensure_shape(data, static)

    def stack(self, name: str | None = None) -> Tensor:
        """All elements along a new first axis."""
        return self._joined(new_axis=True)

    def concat(self, name: str | None = None) -> Tensor:
        """All elements, joined along their first axis."""
        return self._joined(new_axis=False)

    def _written(self, count: Any, entry: Callable[[Any], tuple[Any, Tensor]]) -> TensorArray:
        """The array once `entry(step)` has given an index and a value for each step."""
        return repeated(count, lambda step, array: [array.write(*entry(step))], [self])[0]

    def gather(self, indices: Operand, name: str | None = None) -> Tensor:
        """Some elements, stacked."""
        at = as_tensor(indices, hint=dtypes.int32, op="TensorArray.gather", argument="indices")
        source = copy.copy(self)
        source._clears, source._cleared = False, set()
        found = TensorArray(self._dtype, size_along(at, 0), element_shape=self._element)
        return found._written(size_along(at, 0), lambda i: (i, source.read(at[i]))).stack()

    def scatter(self, indices: Operand, value: Operand, name: str | None = None) -> TensorArray:
        """The array with the rows of `value` at `indices`."""
        at = as_tensor(indices, hint=dtypes.int32, op="TensorArray.scatter", argument="indices")
        rows = self._checked(value, "scatter")
        mine, theirs = ((x._value.shape or [unknown()])[0] for x in (at, rows))
        rules.merge_size(mine, theirs, "TensorArray.scatter: the numbers of indices and of rows")
        return self._written(size_along(at, 0), lambda i: (at[i], rows[i]))

    def unstack(self, value: Operand, name: str | None = None) -> TensorArray:
        """The array with the rows of `value` as its elements."""
        rows = self._checked(value, "unstack")
        rules.at_least(rows._value.shape, 1, "value")
        element = self._learned(rows.shape[1:])
        if self._items is not None and context.graph is None:
            self._position(max(len(rows) - 1, 0), self._dynamic or not len(rows))
            self._items[: len(rows)], self._element, self._cleared = list(rows), element, set()
            return self
        array = self._as_data()
        mine, theirs = array._data._value.shape, rows._value.shape
        if not (mine and theirs and (mine[0] == theirs[0] or (self._dynamic and mine[0] == 0))):
            return array.scatter(create.range(size_along(rows, 0)), rows)
        data = PARTS(rows, rows, new_axis=True) if array._is_list else rows
        made = array._with_components([data])
        made._element, made._size = element, rows.shape[0]
        return made

    def split(self, value: Operand, lengths: Operand, name: str | None = None) -> TensorArray:
        """The array with `value` cut into elements of these lengths."""
        rows = self._checked(value, "split")
        sizes = cast(as_tensor(lengths, op="TensorArray.split", argument="lengths"), dtypes.int64)
        ends, count, array = cumsum(sizes), size_along(sizes, 0), self
        message = "TensorArray.split: `lengths` must add up to the rows"
        assert_equal(reduce_sum(sizes), size_along(rows, 0), message)
        if self._items is None or context.graph is not None:
            array = TensorArray(self._dtype, count, self._dynamic, infer_shape=False)
        array._uniform = False
        return array._written(count, lambda i: (i, rows[ends[i] - sizes[i] : ends[i]]))

    def size(self, name: str | None = None) -> Tensor:
        """The number of elements, as an int32 tensor."""
        known = self._static_size if self._items is None else len(self._items)
        return cast(size_along(self._data, 0) if known is None else known, dtypes.int32)

    def identity(self) -> TensorArray:
        """The same array."""
        return self

    def close(self, name: str | None = None) -> None:
        """Nothing to release: an array is freed like any tensor."""

    def __repr__(self) -> str:
        return f"<tf.TensorArray dtype={self._dtype.name} element_shape={self._element}>"


def _scalar(index: Tensor) -> Tensor:
    if not index.dtype.is_integer:
        raise ArgumentError(f"TensorArray: `index` is {index.dtype.name}, but must be an integer.")
    return ensure_shape(index, [])


_EMPTY_LIST = Op(
    "TensorArray",
    {},
    lambda *, size, **_: Value(dtypes.variant, rules.as_sizes((rules.only(size, "size"),), "size")),
    lambda xp, *, size, **_: np.zeros(size, object),
    indices=("size",),
    id="empty_list",
)


class TensorArraySpec(TypeSpec):
    """The type of a TensorArray."""

    def __init__(
        self,
        element_shape: ShapeLike = None,
        dtype: DType = dtypes.float32,
        dynamic_size: bool = False,
        infer_shape: bool = True,
    ) -> None:
        self._element, self._dtype = TensorShape(element_shape), as_dtype(dtype)
        self._dynamic, self._uniform = dynamic_size, infer_shape

    def _template(self) -> TensorArray:
        made = object.__new__(TensorArray)
        vars(made).update(vars(self), _size=None, _clears=True, _cleared=set())
        return made._with_components([TensorSpec([None], dtypes.variant)])
