"""Graphs, and the two kinds of tensor."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from tfmini._core.composite import Composite
from tfmini._core.context import context
from tfmini._core.tensor import Tensor
from tfmini._core.values import Concrete
from tfmini._graph import graph as tracing
from tfmini._graph.v1 import graph as v1
from tfmini.compat.v1 import convert_to_tensor, name_scope

NullContextmanager, name_scope_v1 = nullcontext, name_scope
uid = itertools.count().__next__


class FuncGraph(v1.Graph):
    """Where Keras calls a layer on placeholders, to learn its results' shapes. It never runs."""

    building_function = True
    add, made, assigned = tracing.Graph.add, tracing.Graph.made, tracing.Graph.assigned

    def __init__(self, name: str) -> None:
        super().__init__()
        self.name, self.parent = name, context.graph

    def as_default(self) -> AbstractContextManager[Any]:  # type: ignore[override]
        return self.tracing()


def convert_to_tensor_or_composite(value: Any, dtype: Any = None, name: str | None = None) -> Any:
    keeps = isinstance(value, Composite) and dtype in (None, getattr(value, "dtype", None))
    return value if keeps else convert_to_tensor(value, dtype)


def class_by_test(name: str, test: Callable[[object], bool], **members: object) -> type:
    """For `isinstance`, where TensorFlow has a class and tfmini has none or several."""
    return type(name, (type,), {"__instancecheck__": lambda _, x: test(x)})(name, (), members)


EagerTensor = class_by_test(
    "EagerTensor", lambda x: isinstance(x, Tensor) and isinstance(x._value, Concrete)
)
SymbolicTensor = class_by_test(
    "SymbolicTensor", lambda x: isinstance(x, Tensor) and not isinstance(x._value, Concrete)
)
