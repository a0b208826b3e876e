"""Reading rows of a variable happens on the variable's device, so that only the rows move."""

from __future__ import annotations

from collections.abc import Callable

from tfmini._core.context import context, setting
from tfmini._core.dispatch import dispatch_for
from tfmini._core.tensor import Tensor
from tfmini._ops.array.gather import gather, gather_nd
from tfmini._ops.variables import Variable


def _beside_the_variable(function: Callable[..., Tensor]) -> None:
    @dispatch_for(function, Variable)
    def handler(params: object, **others: object) -> Tensor:
        if not isinstance(params, Variable) or params._cell.device in (None, context.device):
            return NotImplemented
        with setting(device=params._cell.device):
            return function(params, **others)


def gather_beside_variables() -> None:
    _beside_the_variable(gather)
    _beside_the_variable(gather_nd)
