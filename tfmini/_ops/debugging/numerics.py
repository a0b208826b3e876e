"""A check for NaN and infinities after every op. While it is off, ops pay nothing for it."""

from __future__ import annotations

from tfmini._core.dtypes import EACH
from tfmini._core.op import Array, Check, Fault, Namespace, Op, as_list
from tfmini._core.tensor import Tensor

_UNCHECKED = Op.__call__


def _find(xp: Namespace, result: Array, first: Array, last: Array, *, op: str) -> Fault:
    """An infinity that was passed in, as by a mask, is no fault of this op."""
    bad = xp.isnan(result) | (xp.isinf(result) & xp.isfinite(first).all() & xp.isfinite(last).all())
    words = "Detected Infinity or NaN: the result of {}{} is {!s}."
    return Fault(bad, lambda at, found: words.format(op, at or "", found), (result,))


_CHECK = Op(
    "enable_check_numerics",
    {"*tensors": EACH},
    lambda *_, op: [],
    lambda xp, *_, op: [],
    check=Check((0, 1, 2), _find),
    effect=True,
    id="check_every_op",
)


def _checked(op: Op, *operands: object, **attrs: object) -> Tensor | list[Tensor]:
    results = _UNCHECKED(op, *operands, **attrs)
    given = [Tensor(x) for x in op.convert(operands, dict(attrs)) if x.dtype.is_floating]
    for result in as_list(results) if given and op.kernel else ():
        if result.dtype.is_floating:
            _UNCHECKED(_CHECK, result, given[0], given[-1], op=op.name)
    return results


def enable_check_numerics(stack_height_limit: int = 30, path_length_limit: int = 50) -> None:
    """Raise where an op gives NaN, or an infinity from finite numbers, in gradients too.

    It holds for eager ops, and for the functions that are traced from now on.
    """
    Op.__call__ = _checked  # type: ignore[method-assign, assignment]


def disable_check_numerics() -> None:
    """Undo enable_check_numerics."""
    Op.__call__ = _UNCHECKED  # type: ignore[method-assign]
