"""The op that stands on a tape for a function with a gradient of its own."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from tfmini._core.dtypes import EACH
from tfmini._core.op import Op
from tfmini._core.tensor import Tensor
from tfmini._ops.array.join import or_zeros

# From the gradients of the results and the operands after the arguments, to the gradients of the
# arguments and of the variables.
Backward = Callable[[Sequence[Tensor], Sequence[Tensor]], tuple[list[Any], list[Any]]]


def _custom_pullback(
    upstreams: Any,
    results: Any,
    operands: Any,
    wanted: object,
    *,
    backward: Backward,
    count: int,
    **_: object,
) -> list[Any]:
    of_arguments, of_variables = backward(or_zeros(upstreams, results), operands[count:])
    return [*of_arguments, *[None] * (len(operands) - count), *of_variables]


CUSTOM_GRADIENT = Op(
    "custom_gradient", {"*operands": EACH}, lambda *_, **__: [], pullback=_custom_pullback
)
