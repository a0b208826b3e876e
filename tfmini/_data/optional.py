"""Optional: an element or nothing, as one variant tensor."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any, Self

import numpy as np

from tfmini._core import dtypes
from tfmini._core.composite import Composite
from tfmini._core.convert import wrap_object
from tfmini._core.errors import InvalidArgumentError
from tfmini._core.spec import TensorSpec
from tfmini._core.tensor import Tensor
from tfmini._data import elements
from tfmini._data.elements import Arrays, HandleSpec, Structure
from tfmini._data.traced import HANDLE, on_host


def holding(row: Arrays | None) -> Arrays:
    """The data of an Optional."""
    held = np.empty((), object)
    held[()] = row
    return [held]


def _held(row: Arrays | None) -> Arrays:
    if row is None:
        raise InvalidArgumentError("get_value: this Optional is empty. Ask has_value() first.")
    return row


class Optional(Composite):
    """An element that may be absent, such as the next one of an iterator.

    >>> maybe = tf.experimental.Optional.from_value(7)
    >>> bool(maybe.has_value()), int(maybe.get_value())
    (True, 7)

    A gradient passes from `from_value` to `get_value`, unless the Optional itself is an argument
    or a result of a tf.function, a traced branch or a traced loop in between.
    """

    _handle: Any
    _element_spec: Any  # Keras assigns it while tracing, once it knows it
    _tensors: list[Tensor] | None = None  # those that from_value was given, which tapes know

    def __init__(self) -> None:
        raise TypeError("Make an Optional with Optional.from_value or Optional.empty.")

    @classmethod
    def _of(cls, handle: Tensor | TensorSpec, spec: Structure) -> Self:
        made = object.__new__(cls)
        made._handle, made._element_spec = handle, spec
        return made

    @staticmethod
    def from_value(value: object) -> Optional:
        """One that holds `value`, which is converted as the element of a dataset is."""
        element = elements.as_element(value, "Optional.from_value", "value")
        tensors = elements.tensors_of(element)
        (handle,) = on_host("optional", holding, [tensors], [HANDLE])
        made = Optional._of(handle, elements.spec_of(element))
        made._tensors = tensors
        return made

    @staticmethod
    def empty(element_spec: Structure) -> Optional:
        """One that holds nothing."""
        return Optional._of(wrap_object(None), element_spec)

    @property
    def element_spec(self) -> Any:
        return self._element_spec

    def has_value(self, name: str | None = None) -> Tensor:
        specs = [TensorSpec([], dtypes.bool)]
        return on_host("has_value", lambda r: [np.array(r is not None)], [self._handle], specs)[0]

    def get_value(self, name: str | None = None) -> Any:
        """The element, or InvalidArgumentError."""
        spec = elements.NoneTensorSpec() if self._element_spec is None else self._element_spec
        found = self._tensors
        if found is None:
            found = on_host("get_value", _held, [self._handle], elements.flat_specs(spec))
        return elements.packer(spec)(iter(found))

    @property
    def _type_spec(self) -> OptionalSpec:
        return OptionalSpec(self._element_spec)

    def _components(self) -> Sequence[Any]:
        return [self._handle]

    def _with_components(self, components: Sequence[Any]) -> Self:
        return self._of(components[0], self._element_spec)

    def _signature(self) -> Hashable:
        return elements.structure_key(self._element_spec)


class OptionalSpec(HandleSpec):
    """The type of an Optional.

    >>> spec = tf.OptionalSpec(tf.TensorSpec([]))
    >>> spec.is_compatible_with(tf.experimental.Optional.from_value(1.0))
    True
    """

    def __init__(self, element_spec: Structure) -> None:
        self._element_spec = element_spec  # None, where it is not known yet

    def _template(self) -> Optional:
        return Optional._of(HANDLE, self.element_spec)
