"""Public functions that share a signature, and so are the rows of a table."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any, Protocol

from tfmini._core.dispatch import F, elementwise_dispatchable
from tfmini._core.op import Op
from tfmini._core.tensor import Operand, Tensor

# By the class of its result, how an example shows a tensor. A tuple stands for a shape.
_SHOWN = {
    list: "{}.numpy().tolist()\n{!r}",
    tuple: "{}.shape\nTensorShape({!r})",
    float: "round(float({}), 4)\n{}",
    int: "int({})\n{}",
    type(None): "{}",
}


def named(name: str, summary: str, call: str = "", result: Any = None) -> Callable[[F], F]:
    """Make a closure a function of the module being loaded, with an example that the tests run."""
    shown = _SHOWN[type(result)].format(call, list(result) if type(result) is tuple else result)
    frame = sys._getframe(1)
    while frame.f_code.co_name != "<module>" and frame.f_back:
        frame = frame.f_back
    module = frame.f_globals["__name__"]

    def rename(function: F) -> F:
        function.__name__ = function.__qualname__ = name
        function.__module__ = module
        function.__doc__ = f"{summary}\n\n>>> {shown}" if call else summary
        return function

    return rename


class Unary(Protocol):
    def __call__(self, x: Operand, name: str | None = None) -> Tensor: ...


class Binary(Protocol):
    def __call__(self, x: Operand, y: Operand, name: str | None = None) -> Tensor: ...


def unary(op: Op, summary: str, given: str = "", result: Any = None, module: str = "math") -> Unary:
    """The public function of an elementwise op. In its example, arguments `given` give `result`."""

    @elementwise_dispatchable
    @named(op.name, summary, given and f"tf.{module}.{op.name}({given})", result)
    def function(x: Operand, name: str | None = None) -> Tensor:
        return op(x)

    return function


def binary(op: Op, summary: str, given: str, result: Any, module: str = "math") -> Binary:
    @elementwise_dispatchable
    @named(op.name, summary, f"tf.{module}.{op.name}({given})", result)
    def function(x: Operand, y: Operand, name: str | None = None) -> Tensor:
        return op(x, y)

    return function
