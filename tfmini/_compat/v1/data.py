"""TensorFlow 1's iterators, whose position each session keeps as it does a variable."""

from __future__ import annotations

from typing import Any

import tfmini as tf
from tfmini._core import nest
from tfmini._core.errors import ArgumentError
from tfmini._core.tensor import Tensor
from tfmini._core.values import Value
from tfmini._data.dataset import Dataset
from tfmini._data.traced import HANDLE, on_host
from tfmini._graph.v1.graph import SessionCell, _open_graph, as_operation
from tfmini._graph.v1.operations import Operation


def _spec(types: object, shapes: object) -> Any:
    children = nest.children(types)
    if children is None:
        return tf.TensorSpec(shapes, types)
    inner = [None] * len(children) if shapes is None else nest.children(shapes) or ()
    return nest.rebuild(types, [_spec(*pair) for pair in zip(children, inner, strict=True)])


def get_output_types(dataset_or_iterator: Any) -> Any:
    """The dtypes of an element."""
    return nest.map_structure(lambda spec: spec.dtype, dataset_or_iterator.element_spec)


def get_output_shapes(dataset_or_iterator: Any) -> Any:
    """The static shapes of an element."""
    return nest.map_structure(lambda spec: spec.shape, dataset_or_iterator.element_spec)


class Iterator:
    """Each run of `get_next()` takes an element, from the dataset that was last initialised."""

    output_types, output_shapes = property(get_output_types), property(get_output_shapes)
    initializer: Operation | None

    def __init__(self, element_spec: Any, start: Tensor | None = None) -> None:
        graph = _open_graph("data.Iterator")
        self.element_spec, name = element_spec, graph.unique_name("Iterator")
        self._cell = SessionCell(graph, Value(tf.variant, ()), name, start)
        self._handle = self._cell.read
        graph.memo.setdefault(Iterator, {})[name.encode()] = self._cell

    @staticmethod
    def from_structure(
        output_types: object,
        output_shapes: object = None,
        shared_name: None = None,
        output_classes: None = None,
    ) -> Iterator:
        return Iterator(_spec(output_types, output_shapes))

    @staticmethod
    def from_string_handle(
        string_handle: Tensor,
        output_types: object,
        output_shapes: object = None,
        output_classes: None = None,
    ) -> Iterator:
        made = Iterator(_spec(output_types, output_shapes))
        cells = made._cell.graph.memo[Iterator]

        def cursor(name: bytes) -> list[Any]:
            if name not in cells:
                raise ArgumentError(f"{name!r} is not the string_handle() of an iterator.")
            return [cells[name].value.numpy()]

        made._handle = lambda: on_host("iter", cursor, [string_handle], [HANDLE])[0]
        return made

    def string_handle(self, name: str | None = None) -> Tensor:
        return tf.constant(self._cell.name, name=name)

    def make_initializer(self, dataset: Dataset, name: str | None = None) -> Operation | None:
        mine, theirs = nest.flatten(self.element_spec), nest.flatten(dataset.element_spec)
        if not all(a.is_compatible_with(b) for a, b in zip(mine, theirs, strict=True)):
            raise ArgumentError(
                f"The iterator is for {self.element_spec}, not {dataset.element_spec}."
            )
        return as_operation(lambda: self._cell.assign(_opened(dataset)), name or "MakeIterator")

    def get_next(self, name: str | None = None) -> Any:
        found = tf.data.Iterator._of(self._handle(), self.element_spec).get_next()
        self._cell.graph.rename(nest.flatten(found, True)[0]._value.node, name or "IteratorGetNext")
        return found


def _opened(dataset: Dataset) -> Tensor:
    return iter(dataset)._handle


def make_one_shot_iterator(dataset: Dataset) -> Any:
    """An iterator that starts by itself, once in each session."""
    if tf.executing_eagerly():
        return iter(dataset)
    return Iterator(dataset.element_spec, _opened(dataset))


def make_initializable_iterator(dataset: Dataset, shared_name: None = None) -> Iterator:
    """An iterator that starts again whenever its `initializer` runs, which may be fed."""
    made = Iterator(dataset.element_spec)
    made.initializer = made.make_initializer(dataset)
    return made


# There is one class of datasets, which has its old methods once tf.compat.v1.data is in use.
for _method in (make_one_shot_iterator, make_initializable_iterator):
    setattr(Dataset, _method.__name__, _method)
for _name in ("output_types", "output_shapes"):
    setattr(Dataset, _name, vars(Iterator)[_name])
