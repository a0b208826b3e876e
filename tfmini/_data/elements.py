"""The elements of datasets: their specs, and their flat form, a row of NumPy arrays.

Tuples and mappings are structure. Unlike in tf.nest, a list is not: it becomes one tensor.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from tfmini._core import hooks, nest
from tfmini._core.composite import Composite
from tfmini._core.convert import as_tensor
from tfmini._core.dtypes import variant
from tfmini._core.errors import ArgumentError, brief
from tfmini._core.shapes import TensorShape
from tfmini._core.spec import TensorSpec, TypeSpec
from tfmini._core.tensor import Tensor
from tfmini._ops.array.join import stack
from tfmini._ops.sparse.tensor import SparseTensor, SparseTensorSpec

Row: TypeAlias = list[np.ndarray]  # an array for each tensor, and three for each sparse one


class NoneTensorSpec(TypeSpec):
    """The spec of a None in an element."""

    def _template(self) -> None:
        return None

    def __eq__(self, other: object) -> bool:
        return isinstance(other, NoneTensorSpec)

    def __hash__(self) -> int:
        return 0

    def __repr__(self) -> str:
        return "NoneTensorSpec()"


class HandleSpec(TypeSpec):
    """The type of a dataset or an iterator, which crosses graphs as one variant tensor."""

    dtype = variant

    def __init__(self, element_spec: Any, shape: Any = ()) -> None:
        check_spec(element_spec, type(self).__name__, "element_spec")
        self._element_spec, self.shape = element_spec, TensorShape(shape)

    @property
    def element_spec(self) -> Any:
        return self._element_spec

    @classmethod
    def from_value(cls, value: Any) -> Any:
        return value._type_spec

    def is_compatible_with(self, spec_or_value: Any) -> bool:
        other = getattr(spec_or_value, "_type_spec", spec_or_value)
        return (
            type(other) is type(self)
            and common_spec(self.element_spec, other.element_spec) is not None
            and all(
                mine.is_compatible_with(theirs)
                for mine, theirs in zip(leaves(self.element_spec), leaves(other.element_spec))
                if not isinstance(mine, NoneTensorSpec)
            )
        )

    def _key(self) -> Hashable:
        return type(self), structure_key(self.element_spec), self.shape._sizes

    def __eq__(self, other: object) -> bool:
        return isinstance(other, HandleSpec) and self._key() == other._key()

    def __hash__(self) -> int:
        return hash(self._key())


class DatasetSpec(HandleSpec):
    """The type of a dataset, for an `input_signature` or as the element of another dataset.

    >>> tf.data.Dataset.range(4).window(2).element_spec
    DatasetSpec(TensorSpec(shape=(), dtype=tf.int64, name=None), TensorShape([]))
    """

    def __init__(self, element_spec: Any, dataset_shape: Any = ()) -> None:
        super().__init__(element_spec, dataset_shape)

    def _template(self) -> Any:
        return hooks.dataset(TensorSpec(self.shape, variant), self.element_spec)

    def __repr__(self) -> str:
        return f"DatasetSpec({self.element_spec!r}, {self.shape!r})"


class Handle(Composite):
    """A dataset or an iterator: the spec of its elements, and a variant tensor."""

    _handle: Any
    _spec: Any
    _type_spec: Any

    @property
    def element_spec(self) -> Any:
        """The specs of an element's tensors, nested as it is."""
        return self._spec

    def _components(self) -> Sequence[Any]:
        return [self._handle]

    def _signature(self) -> Hashable:
        return structure_key(self._spec)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} element_spec={self._spec}>"


def children(structure: Any) -> Sequence[Any] | None:
    return nest.children(structure) if isinstance(structure, tuple | Mapping) else None


def leaves(structure: Any, depth: int = 0) -> list[Any]:
    items = children(structure)
    if items is None:
        return [structure]
    nest.check_depth(depth)
    return [leaf for item in items for leaf in leaves(item, depth + 1)]


def map_leaves(function: Callable[[Any], Any], structure: Any, depth: int = 0) -> Any:
    items = children(structure)
    if items is None:
        return function(structure)
    nest.check_depth(depth)
    return nest.rebuild(structure, [map_leaves(function, item, depth + 1) for item in items])


def with_leaves(structure: Any, new: Sequence[Any]) -> Any:
    remaining = iter(new)
    return map_leaves(lambda _: next(remaining), structure)


def leaves_like(spec: Any, given: Any) -> list[Any] | None:
    """What `given` holds where `spec` has its leaves, or None if it is nested otherwise."""
    wanted = children(spec)
    if wanted is None:
        return [given]
    found = children(given)
    keys = [set(each) if isinstance(each, Mapping) else None for each in (spec, given)]
    if found is None or len(found) != len(wanted) or keys[0] != keys[1]:
        return None
    parts: list[Any] = list(map(leaves_like, wanted, found))
    return None if any(part is None for part in parts) else list(itertools.chain(*parts))


def structure_key(spec: Any) -> Any:
    items = children(spec)
    if items is None:
        return spec
    keys = tuple(nest.sorted_keys(spec)) if isinstance(spec, Mapping) else None
    return type(spec), keys, tuple(map(structure_key, items))


def paths(structure: Any, prefix: str = "element") -> list[str]:
    """How a message names each leaf."""
    items = children(structure)
    if items is None:
        return [prefix]
    keys = nest.sorted_keys(structure) if isinstance(structure, Mapping) else range(len(items))
    return [path for key, item in zip(keys, items) for path in paths(item, f"{prefix}[{key!r}]")]


def check_spec(spec: Any, op: str, argument: str) -> None:
    if not all(isinstance(leaf, TypeSpec) for leaf in leaves(spec)):
        raise ArgumentError(
            f"{op}: `{argument}` is {brief(spec)}, but must be a tf.TensorSpec, or tuples and "
            "dicts of them. A list is no structure in a dataset: write a tuple."
        )


def as_element(value: Any, op: str, argument: str) -> Any:
    """`value` with tensors in place of its arrays, numbers and lists."""

    def convert(leaf: Any) -> Any:
        if leaf is None or isinstance(leaf, SparseTensor) or _is_dataset(leaf):
            return leaf
        if isinstance(leaf, list) and leaf and all(map(_is_dataset, leaf)):
            spec = leaf[0].element_spec
            for other in leaf[1:]:
                spec = require_common_spec(spec, other.element_spec, op, "the listed datasets")
            return hooks.dataset(stack([each._handle for each in leaf]), spec)
        return as_tensor(leaf, op=op, argument=argument)

    return map_leaves(convert, value)


def _is_dataset(value: Any) -> bool:
    return isinstance(value, Handle) and isinstance(value._type_spec, DatasetSpec)


def spec_of(element: Any) -> Any:
    def spec(leaf: Any) -> Any:
        if isinstance(leaf, Tensor):
            return TensorSpec.from_tensor(leaf)
        if isinstance(leaf, SparseTensor):
            return SparseTensorSpec.from_value(leaf)
        return NoneTensorSpec() if leaf is None else leaf._type_spec

    return map_leaves(spec, element)


def tensors_of(element: Any) -> list[Any]:
    return [leaf for leaf in nest.flatten(element, expand_composites=True) if leaf is not None]


def flat_specs(spec: Any) -> list[TensorSpec]:
    """The spec of each array in a row."""
    return tensors_of([leaf._template() for leaf in leaves(spec)])


def places(spec: Any) -> list[tuple[str, Any, slice]]:
    """The name, the spec and the part of a row of each leaf that has arrays."""
    found, start = [], 0
    for path, leaf in zip(paths(spec), leaves(spec)):
        if width := len(flat_specs(leaf)):
            found.append((path, leaf, slice(start, start + width)))
            start += width
    return found


def packer(spec: Any) -> Callable[[Iterator[Any]], Any]:
    """A function that makes an element of `spec` from its tensors."""
    if isinstance(spec, TensorSpec):
        return next
    items = children(spec)
    if items is None:
        template = spec._template()
        return lambda tensors: None if template is None else nest.fill(template, tensors)
    parts = list(map(packer, items))
    return lambda tensors: nest.rebuild(spec, [part(tensors) for part in parts])


def reshaped(spec: Any, change: Callable[[TensorShape], Any]) -> Any:
    """`spec` with `change(shape)` for the shape of each leaf."""

    def leaf_spec(leaf: Any) -> Any:
        if isinstance(leaf, DatasetSpec):
            return DatasetSpec(leaf.element_spec, change(leaf.shape))
        if isinstance(leaf, NoneTensorSpec):
            return leaf
        return type(leaf)(change(leaf.shape), leaf.dtype)

    return map_leaves(leaf_spec, spec)


def common_spec(a: Any, b: Any) -> Any:
    """The narrowest spec that covers both, or None if their nesting or their dtypes differ."""
    theirs = leaves_like(a, b)
    if theirs is None:
        return None
    found = list(map(_common_leaf, leaves(a), theirs))
    return None if any(leaf is None for leaf in found) else with_leaves(a, found)


def _common_leaf(a: Any, b: Any) -> Any:
    if type(a) is not type(b) or a == b:
        return a if a == b else None
    shape = a.shape.most_specific_compatible_shape(b.shape)
    if isinstance(a, DatasetSpec):
        inner = common_spec(a.element_spec, b.element_spec)
        return None if inner is None else DatasetSpec(inner, shape)
    return type(a)(shape, a.dtype) if a.dtype is b.dtype else None


def require_common_spec(a: Any, b: Any, op: str, what: str) -> Any:
    found = common_spec(a, b)
    if found is None:
        raise ArgumentError(
            f"{op}: {what} must agree in nesting and dtypes, but have {a} and {b}. Use tf.cast, "
            "or rearrange one of them."
        )
    return found
