"""What crosses graphs as one variant tensor: the base of datasets and iterators, and Optional."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from typing import Any, Self

import numpy as np

from tfmini._core import dtypes
from tfmini._core.composite import Composite
from tfmini._core.convert import wrap_object
from tfmini._core.dtypes import DType
from tfmini._core.errors import InvalidArgumentError
from tfmini._core.spec import TensorSpec
from tfmini._core.tensor import Tensor
from tfmini._data import elements
from tfmini._data.elements import Arrays, HandleSpec, Structure
from tfmini._data.traced import HANDLE, on_host


class Handle(Composite):
    """The spec of some elements, and a variant tensor that holds an object which gives them."""

    _handle: Any
    _spec: Any
    _type_spec: Any
    # Kept alive, as in TensorFlow: Hugging Face's datasets closes its table when one has gone.
    _sources: tuple[Handle, ...] = ()

    @classmethod
    def _of(cls, handle: Tensor | TensorSpec, spec: Structure) -> Self:
        made = object.__new__(cls)
        made._handle, made._spec = handle, spec
        return made

    @property
    def element_spec(self) -> Any:
        """The specs of an element's tensors, nested as it is."""
        return self._spec

    def _element(self, op: str, row: Callable[..., Arrays], spec: Structure, *more: object) -> Any:
        """The element whose arrays are `row(the object, *more)`, now or when the graph runs."""
        found = on_host(op, row, [self._handle, *more], elements.flat_specs(spec))
        return elements.packer(spec)(iter(found))

    def _asked(self, op: str, function: Callable[[Any], object], dtype: DType) -> Tensor:
        """As `_element`, for a function that gives one scalar."""
        specs = [TensorSpec([], dtype)]
        return on_host(op, lambda held: _scalar(function(held), dtype), [self._handle], specs)[0]

    def _components(self) -> Sequence[Any]:
        return [self._handle]

    def _with_components(self, components: Sequence[Any]) -> Any:
        return self._of(components[0], self._spec)

    def _signature(self) -> Hashable:
        return elements.structure_key(self._spec)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} element_spec={self._spec}>"


def _scalar(value: object, dtype: DType = dtypes.variant) -> Arrays:
    array = np.empty((), dtype.numpy)
    array[()] = value
    return [array]


def _held(row: Arrays | None) -> Arrays:
    if row is None:
        raise InvalidArgumentError("get_value: this Optional is empty. Ask has_value() first.")
    return row


class Optional(Handle):
    """An element that may be absent, such as the next one of an iterator.

    >>> maybe = tf.experimental.Optional.from_value(7)
    >>> bool(maybe.has_value()), int(maybe.get_value())
    (True, 7)

    A gradient passes from `from_value` to `get_value`, unless the Optional itself is an argument
    or a result of a tf.function, a traced branch or a traced loop in between.
    """

    _tensors: list[Tensor] | None = None  # those that from_value was given, which tapes know

    def __init__(self) -> None:
        raise TypeError("Make an Optional with Optional.from_value or Optional.empty.")

    # Keras assigns it while tracing, once it knows it.
    _element_spec = property(lambda self: self._spec, lambda self, x: setattr(self, "_spec", x))

    @staticmethod
    def from_value(value: object) -> Optional:
        """One that holds `value`, which is converted as the element of a dataset is."""
        spec, tensors = elements.as_row(value, "Optional.from_value", "value")
        made = Optional._of(on_host("optional", _scalar, [tensors], [HANDLE])[0], spec)
        made._tensors = tensors
        return made

    @staticmethod
    def empty(element_spec: Structure) -> Optional:
        """One that holds nothing."""
        return Optional._of(wrap_object(None), element_spec)

    def has_value(self, name: str | None = None) -> Tensor:
        return self._asked("has_value", lambda row: row is not None, dtypes.bool)

    def get_value(self, name: str | None = None) -> Any:
        """The element, or InvalidArgumentError."""
        spec = elements.NoneTensorSpec() if self._spec is None else self._spec
        if self._tensors is None:
            return self._element("get_value", _held, spec)
        return elements.packer(spec)(iter(self._tensors))

    @property
    def _type_spec(self) -> OptionalSpec:
        return OptionalSpec(self._spec)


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
