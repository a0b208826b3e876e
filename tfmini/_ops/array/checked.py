"""How an op that is composed of others refuses what it cannot take, under its own name."""

from __future__ import annotations

from collections.abc import Callable

from tfmini._core.dtypes import DTypeSet
from tfmini._core.op import Op
from tfmini._core.sizes import Shape


def checker(
    name: str, rule: Callable[..., Shape], indices: tuple[str, ...] = (), **operands: DTypeSet
) -> Op:
    """Declare the identity on the first operand, with a rule that may also sharpen its shape."""
    gradients = [lambda g, *_, **__: g]
    return Op(name, operands, rule, indices=indices, gradients=gradients, id=f"{name}_input")
