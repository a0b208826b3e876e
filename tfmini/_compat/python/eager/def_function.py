"""The class of what tf.function gives, be that a function or a method."""

from __future__ import annotations

from collections.abc import Callable

from tfmini._compat.python.framework.ops import class_by_test
from tfmini._graph import function as functions


def _new(_: type, python_function: Callable[..., object], name: str, **options: object) -> object:
    made = functions.function(python_function, **options)  # type: ignore[arg-type]
    made._name = name
    return made


Function = class_by_test("Function", lambda x: isinstance(x, functions.Function), __new__=_new)
