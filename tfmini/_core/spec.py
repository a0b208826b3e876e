"""Specs: the types of tensors and of composites, as signatures and datasets state them."""

from __future__ import annotations

import abc
import functools
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, Self, TypeAlias

import numpy as np

from tfmini._core import dtypes, hooks, nest, tensor
from tfmini._core.composite import Composite
from tfmini._core.convert import as_tensor
from tfmini._core.errors import ArgumentError, ShapeError, brief
from tfmini._core.shapes import TensorShape
from tfmini._core.sizes import Shape, unknown

Parts: TypeAlias = list[np.ndarray]  # the data of a value: an array for each tensor in it


class TypeSpec(abc.ABC):  # noqa: B024
    """The type of a tensor or of a composite."""

    def _template(self) -> Any:
        """An object of this type with a TensorSpec in place of each tensor."""
        if type(self)._component_specs is TypeSpec._component_specs:
            raise TypeError(f"{type(self).__name__} must define `_component_specs`.")
        return Outline(self, [spec._template() for spec in nest.flatten(self._component_specs)])

    @property
    def _component_specs(self) -> Any:
        return self._to_components(self._template())

    def _from_components(self, components: Any) -> Any:
        return nest.rebuild(self._template(), components)

    def _parts_of(self, value: Composite) -> list[Any]:
        return nest.flatten(self._to_components(value))

    def _around(self, parts: Sequence[Any]) -> Any:
        """A value of this type, or an Outline if its constructor could not take these parts."""
        if any(isinstance(x, Outline) or not (isinstance(x, _DATA) or is_tensor(x)) for x in parts):
            return Outline(self, parts)
        return self._from_components(nest.fill(self._component_specs, iter(parts), False))

    # Subclasses in libraries call these two, by their mangled names.
    def __make_cmp_key(self, value: object) -> Hashable:
        return _hashable(value)

    def __is_compatible(self, a: object, b: object) -> bool:
        return nest.mismatch(a, b, False, False) is None and all(
            x.is_compatible_with(y) if isinstance(x, TypeSpec | TensorShape) else x == y
            for x, y in zip(nest.flatten(a), nest.flatten(b))
        )

    def _serialize(self) -> tuple[Any, ...]:
        """The arguments that make this spec, with shapes as TensorShapes. All below uses them."""
        return tuple(vars(self).values())

    @property
    def value_type(self) -> type:
        return type(self._template())

    @classmethod
    def _deserialize(cls, serialization: Sequence[Any]) -> Self:
        return cls(*serialization)

    def _to_components(self, value: Any) -> Any:
        return value._components() if isinstance(value, Composite) else value

    def _with_tensor_ranks_only(self) -> Self:
        return _joined(self, self, lambda a, _: TensorShape(a.dims and [None] * len(a)))

    def _without_tensor_names(self) -> Self:
        return _joined(self, self, lambda a, _: a)

    @classmethod
    def from_value(cls, value: Any) -> TypeSpec:
        return type_spec_from_value(value)

    def is_compatible_with(self, spec_or_value: Any) -> bool:
        """Whether some value is of both types."""
        other = getattr(spec_or_value, "_type_spec", spec_or_value)
        return _joined(self, other, _if_compatible) is not _MISFIT

    def is_subtype_of(self, other: Any) -> bool:
        """Whether every value of this type is of the other."""
        return self.most_specific_common_supertype([other]) == other

    def most_specific_common_supertype(self, others: Sequence[TypeSpec]) -> Self | None:
        """The narrowest spec that covers this and `others`, if there is one."""
        join = functools.partial(_joined, shapes=TensorShape.most_specific_compatible_shape)
        found = functools.reduce(join, others, self)
        return None if found is _MISFIT else found

    def most_specific_compatible_type(self, other: TypeSpec) -> Self:
        found = self.most_specific_common_supertype([other])
        if found is None:
            raise ArgumentError(f"No type covers both {self} and {other}.")
        return found

    def _key(self) -> Hashable:
        return _hashable(self._serialize())

    def __eq__(self, other: object) -> bool:
        return isinstance(other, type(self)) and self._key() == other._key()

    def __hash__(self) -> int:
        return hash(self._key())

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(map(repr, self._serialize()))})"


class Outline(Composite):
    """A spec and what stands in the places of its components: other specs, say, or None."""

    def __init__(self, spec: TypeSpec, parts: Sequence[Any]) -> None:
        self.spec, self.parts = spec, parts

    def _components(self) -> Sequence[Any]:
        return self.parts

    def _signature(self) -> TypeSpec:
        return self.spec

    @property
    def _type_spec(self) -> TypeSpec:
        return self.spec


_DATA = (Composite, np.ndarray, np.generic, int, float, complex)
_MISFIT: Any = object()


def _hashable(field: Any) -> Hashable:
    items = nest.children(field)
    if isinstance(field, np.ndarray):
        return field.shape, field.dtype, field.tobytes()
    if items is None:
        return field._sizes if isinstance(field, TensorShape) else field
    return _keys(field), *map(_hashable, items)


def _keys(container: object) -> frozenset[Hashable] | None:
    return frozenset(container) if isinstance(container, Mapping) else None


def _if_compatible(a: TensorShape, b: TensorShape) -> TensorShape:
    return a if a.is_compatible_with(b) else _MISFIT


def _joined(a: Any, b: Any, shapes: Callable[[TensorShape, TensorShape], TensorShape]) -> Any:
    """`a` with `shapes(its, b's)` for each shape, or _MISFIT if they differ in anything else."""
    if isinstance(a, TensorShape) and isinstance(b, TensorShape):
        return shapes(a, b)
    if isinstance(a, TypeSpec) and type(a) is type(b):
        fields = _joined(a._serialize(), b._serialize(), shapes)
        return fields if fields is _MISFIT else a._deserialize(fields)
    mine, theirs = nest.children(a), nest.children(b)
    if mine is None or theirs is None or len(mine) != len(theirs) or _keys(a) != _keys(b):
        return a if type(a) is type(b) and a == b else _MISFIT
    items = [_joined(x, y, shapes) for x, y in zip(mine, theirs)]
    return _MISFIT if any(item is _MISFIT for item in items) else nest.rebuild(a, items)


class BatchableSpec(TypeSpec):
    """A type whose values a dataset can stack, and slice along their first axis.

    A pipeline handles their Parts. By default each part has that axis, and is stacked by itself.
    """

    _shape = TensorShape(None)

    @property
    def shape(self) -> TensorShape:
        return self._shape

    @abc.abstractmethod
    def _batch(self, size: int | None) -> BatchableSpec:
        """The type of `size` values, stacked."""

    @abc.abstractmethod
    def _unbatch(self) -> BatchableSpec:
        """The type of one slice."""

    def _stack(self, values: Sequence[Parts]) -> Parts:
        """Values of this type as one. An error's text goes on from the name of the element."""
        return [*map(stacked, zip(*values))]

    def _length(self, value: Parts) -> int | None:
        """The number of slices, or None for a scalar."""
        return len(value[0]) if value[0].ndim else None

    def _unstack(self, value: Parts) -> Callable[[int], Parts]:
        """A function from a position to that slice."""
        return lambda position: [part[position, ...] for part in value]


def stacked(arrays: Sequence[np.ndarray]) -> np.ndarray:
    first = arrays[0]
    for position, array in enumerate(arrays):
        if array.shape != first.shape:
            raise ShapeError(
                f"has shape {list(first.shape)} at position 0 of a batch, and {list(array.shape)} "
                f"at position {position}. Use padded_batch or ragged_batch, or give all elements "
                "one shape."
            )
    return np.stack(arrays) if first.dtype.hasobject else np.array(arrays, first.dtype)


class TensorSpec(BatchableSpec):
    """A dtype and a static shape. A size given as a name is None, and one size in all arguments.

    >>> tf.TensorSpec([None, 3]).is_compatible_with(tf.ones([5, 3]))
    True
    >>> tf.TensorSpec(["batch", 3]).shape
    TensorShape([None, 3])
    """

    def __init__(self, shape: Any, dtype: Any = dtypes.float32, name: str | None = None) -> None:
        self._names: dict[int, str] = {}
        if isinstance(shape, list | tuple):
            self._names = {axis: n for axis, n in enumerate(shape) if isinstance(n, str)}
            shape = [None if isinstance(size, str) else size for size in shape]
        for size_name in self._names.values():
            if not size_name.isidentifier():
                raise ValueError(
                    f"TensorSpec: {size_name!r} cannot name a size. Write an integer, None, or "
                    'a word such as "batch".'
                )
        self._shape, self._dtype, self._name = TensorShape(shape), dtypes.as_dtype(dtype), name

    @property
    def dtype(self) -> dtypes.DType:
        return self._dtype

    @property
    def name(self) -> str | None:
        return self._name

    @classmethod
    def from_tensor(cls, tensor: Any, name: str | None = None) -> TensorSpec:
        return cls(tensor.shape, tensor.dtype, name)

    @classmethod
    def from_spec(cls, spec: TensorSpec, name: str | None = None) -> TensorSpec:
        return cls(spec._written(), spec.dtype, name or spec.name)

    def is_compatible_with(self, spec_or_tensor: Any) -> bool:
        same_dtype = self.dtype == getattr(spec_or_tensor, "dtype", None)
        return same_dtype and self.shape.is_compatible_with(spec_or_tensor.shape)

    def is_subtype_of(self, other: Any) -> bool:
        same_dtype = isinstance(other, TensorSpec) and self.dtype is other.dtype
        return same_dtype and self.shape.is_subtype_of(other.shape)

    @property
    def value_type(self) -> type:
        return tensor.Tensor

    def _template(self) -> TensorSpec:
        return self

    def _serialize(self) -> tuple[TensorShape, dtypes.DType]:
        return self._shape, self._dtype

    def _batch(self, size: int | None) -> TensorSpec:
        return TensorSpec(TensorShape([size]) + self._shape, self._dtype)

    def _unbatch(self) -> TensorSpec:
        return TensorSpec(self._shape[1:], self._dtype)

    def _written(self) -> tuple[Any, ...] | None:
        """The shape as it was given, names included."""
        sizes = self._shape._sizes
        return sizes and tuple(self._names.get(axis, size) for axis, size in enumerate(sizes))

    def _symbolic(self, named: dict[str, Any]) -> Shape:
        """The shape as rules take it. `named` keeps the symbol of each name."""
        sizes = self._written()
        return sizes and tuple(
            n if isinstance(n, int) else named.setdefault(n, unknown(n)) if n else unknown()
            for n in sizes
        )

    def _key(self) -> tuple[Any, ...]:
        return self._written(), self._dtype, self._name

    def _repr_html_(self) -> str | None:
        return hooks.html(self)

    def __repr__(self) -> str:
        shape = self._written() if self._names else self._shape
        return f"TensorSpec(shape={shape}, dtype={self._dtype!r}, name={self._name!r})"


class VariableSpec(TypeSpec):
    """The type of a variable inside a composite, which crosses a function as itself."""

    def __init__(self, shape: Any, dtype: Any = dtypes.float32, trainable: bool = True) -> None:
        self.shape, self.dtype = TensorShape(shape), dtypes.as_dtype(dtype)
        self.trainable = trainable

    def _template(self) -> TensorSpec:
        return TensorSpec(self.shape, self.dtype)


def type_spec_from_value(value: Any) -> TypeSpec:
    """The spec of a composite, or of a tensor or whatever converts to one.

    >>> tf.type_spec_from_value(tf.ragged.constant([[1], []]))
    RaggedTensorSpec(TensorShape([2, None]), tf.int32, 1, tf.int64)
    """
    if isinstance(value, Composite):
        return value._type_spec
    if isinstance(value, list) and value and all(isinstance(x, Composite) for x in value):
        first, *others = (each._type_spec for each in value)
        if isinstance(first, BatchableSpec) and all(other == first for other in others):
            return first._batch(len(value))
        raise ArgumentError(f"type_spec_from_value: the items of {brief(value)} differ in type.")
    return TensorSpec.from_tensor(as_tensor(value, op="type_spec_from_value"))


def acts_as_variable(x: object) -> bool:
    """Whether `x` wraps a variable and says so, as a Keras variable does."""
    return hasattr(type(x), "_should_act_as_resource_variable")


def is_tensor(x: Any) -> bool:
    """Whether `x` is a tensor, a variable, or a composite that stands for a tensor.

    >>> tf.is_tensor(tf.sparse.from_dense([0, 1])), tf.is_tensor(np.ones(2))
    (True, False)
    """
    acts_as_one = isinstance(x, tensor.TensorLike) or acts_as_variable(x)
    acts_as_one = acts_as_one or hasattr(type(x), "is_tensor_like")
    return acts_as_one or (isinstance(x, Composite) and x._is_tensor)
