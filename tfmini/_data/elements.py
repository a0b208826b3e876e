"""The elements of datasets: their specs, and their flat form, a row of NumPy arrays.

Structure is as in tf.nest, except that a list is none: it becomes one tensor.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Mapping, MappingView, Sequence
from typing import Any, TypeAlias

import numpy as np

from tfmini._core import hooks, nest
from tfmini._core.composite import Composite
from tfmini._core.convert import as_tensor
from tfmini._core.dtypes import variant
from tfmini._core.errors import ArgumentError, must_be
from tfmini._core.shapes import TensorShape
from tfmini._core.spec import BatchableSpec, TensorSpec, TypeSpec
from tfmini._core.tensor import Operand, Tensor
from tfmini._ops.array.join import stack

Arrays: TypeAlias = list[np.ndarray]  # the Parts of each leaf, one after another
Structure: TypeAlias = object  # an element or its spec: leaves, nested in tuples and dicts
Item: TypeAlias = Arrays | int | bytes | tuple[object, ...]  # a row, or a key of its lookup


class NoneTensorSpec(TypeSpec):
    """The spec of a None in an element."""

    def _template(self) -> None:
        return None


class HandleSpec(TypeSpec):
    """The type of a dataset, an iterator or an Optional, which crosses graphs as one tensor."""

    dtype, _shape = variant, TensorShape(())

    def __init__(self, element_spec: Structure) -> None:
        check_spec(element_spec, type(self).__name__, "element_spec")
        self._element_spec = element_spec

    @property
    def element_spec(self) -> Any:
        return self._element_spec

    @property
    def shape(self) -> TensorShape:
        return self._shape


class DatasetSpec(HandleSpec, BatchableSpec):
    """The type of a dataset, for an `input_signature` or as the element of another dataset.

    >>> tf.data.Dataset.range(4).window(2).element_spec
    DatasetSpec(TensorSpec(shape=(), dtype=tf.int64, name=None), TensorShape([]))
    """

    def __init__(self, element_spec: Structure, dataset_shape: Operand = ()) -> None:
        super().__init__(element_spec)
        self._shape = TensorShape(dataset_shape)

    def _template(self) -> Any:
        return hooks.dataset(TensorSpec(self.shape, variant), self.element_spec)

    def _batch(self, size: int | None) -> DatasetSpec:
        return DatasetSpec(self.element_spec, TensorShape([size]) + self.shape)

    def _unbatch(self) -> DatasetSpec:
        return DatasetSpec(self.element_spec, self.shape[1:])


def children(structure: Structure) -> Sequence[Any] | None:
    if structure.__class__ is Tensor or isinstance(structure, list | MappingView):
        return None
    return nest.children(structure)


def leaves(structure: Structure, depth: int = 0) -> list[Any]:
    items = children(structure)
    if items is None:
        return [structure]
    nest.check_depth(depth)
    return [leaf for item in items for leaf in leaves(item, depth + 1)]


def map_leaves(function: Callable[[Any], Any], structure: Structure, depth: int = 0) -> Any:
    items = children(structure)
    if items is None:
        return function(structure)
    nest.check_depth(depth)
    return nest.rebuild(structure, [map_leaves(function, item, depth + 1) for item in items])


def with_leaves(structure: Structure, new: Sequence[object]) -> Any:
    remaining = iter(new)
    return map_leaves(lambda _: next(remaining), structure)


def leaves_like(spec: Structure, given: Structure) -> list[Any] | None:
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


def structure_key(spec: Structure) -> Any:
    items = children(spec)
    if items is None:
        return spec
    return type(spec), nest.metadata(spec), tuple(map(structure_key, items))


def paths(structure: Structure, prefix: str = "element") -> list[str]:
    """How a message names each leaf."""
    items = children(structure)
    if items is None:
        return [prefix]
    keys = nest.sorted_keys(structure) if isinstance(structure, Mapping) else range(len(items))
    return [path for key, item in zip(keys, items) for path in paths(item, f"{prefix}[{key!r}]")]


def check_spec(spec: Structure, op: str, argument: str) -> None:
    if not all(isinstance(leaf, TypeSpec) for leaf in leaves(spec)):
        wanted = "a tf.TensorSpec, or tuples and dicts of them. A list is no structure in a dataset"
        raise must_be(op, argument, spec, f"{wanted}: write a tuple")


def as_element(value: object, op: str, argument: str) -> Structure:
    """`value` with tensors in place of its arrays, numbers and lists."""

    def convert(leaf: object) -> Structure:
        if leaf is None or _has_spec(leaf):
            return leaf
        if isinstance(leaf, list) and leaf and all(map(_is_dataset, leaf)):
            spec = leaf[0].element_spec
            for other in leaf[1:]:
                spec = require_common_spec(spec, other.element_spec, op, "the listed datasets")
            return hooks.dataset(stack([each._handle for each in leaf]), spec)
        return as_tensor(leaf, op=op, argument=argument)

    return map_leaves(convert, value)


def _has_spec(value: object) -> bool:
    return isinstance(value, Composite) and type(value)._type_spec is not Composite._type_spec


def _is_dataset(value: Any) -> bool:
    return _has_spec(value) and isinstance(value._type_spec, DatasetSpec)


def as_row(value: object, op: str, argument: str) -> tuple[Any, list[Any]]:
    """The spec and the tensors of `value` as an element."""
    element = as_element(value, op, argument)
    return spec_of(element), tensors_of(element)


def spec_of(element: Structure) -> Any:
    def spec(leaf: Any) -> Any:
        if isinstance(leaf, Tensor):
            return TensorSpec.from_tensor(leaf)
        return NoneTensorSpec() if leaf is None else leaf._type_spec

    return map_leaves(spec, element)


def tensors_of(element: Structure) -> list[Any]:
    return [leaf for leaf in nest.flatten(element, expand_composites=True) if leaf is not None]


def as_dense(leaf: Structure) -> TensorSpec | None:
    """Its spec if it is one tensor, as the row of a ragged matrix is."""
    template = leaf._template() if isinstance(leaf, TypeSpec) else None
    return template if isinstance(template, TensorSpec) else None


def flat_specs(spec: Structure) -> list[TensorSpec]:
    """The spec of each array in a row."""
    return tensors_of([leaf._template() for leaf in leaves(spec)])


def places(spec: Structure) -> list[tuple[str, Any, slice]]:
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


def rebatched(
    spec: Structure, op: str, change: Callable[[BatchableSpec], BatchableSpec]
) -> Structure:
    """`spec` with `change` of each leaf, which adds or takes away a first axis."""

    def changed(path: str, leaf: TypeSpec) -> TypeSpec:
        if not isinstance(leaf, BatchableSpec | NoneTensorSpec):
            raise ArgumentError(
                f"{op}: {path} is of {leaf}, which has no axes. Pass the tensors that it holds."
            )
        return change(leaf) if isinstance(leaf, BatchableSpec) else leaf

    return with_leaves(spec, [*map(changed, paths(spec), leaves(spec))])


def is_stacked_by_parts(spec: Structure) -> bool:
    """Whether each array of a batch is the stack of that array of each row."""
    return all(type(leaf)._stack is BatchableSpec._stack for _, leaf, _ in places(spec))


def common_spec(a: Structure, b: Structure) -> Structure:
    """The narrowest spec that covers both, or None if their nesting or their dtypes differ."""
    theirs = leaves_like(a, b)
    if theirs is None:
        return None
    found = [
        x if x == y else x.most_specific_common_supertype([y]) for x, y in zip(leaves(a), theirs)
    ]
    return None if any(leaf is None for leaf in found) else with_leaves(a, found)


def require_common_spec(a: Structure, b: Structure, op: str, what: str) -> Structure:
    found = common_spec(a, b)
    if found is None:
        raise ArgumentError(
            f"{op}: {what} must agree in nesting and dtypes, but have {a} and {b}. Use tf.cast, "
            "or rearrange one of them."
        )
    return found
