"""Assertions about values. They hold also in compiled code, where TensorFlow drops them.

Each gives None eagerly, and in a graph the Operation that others can be made to wait for.
"""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import ml_dtypes
import numpy as np

from tfmini._core import dtypes, hooks, rows, rules
from tfmini._core.context import HOST, context, setting
from tfmini._core.convert import as_tensor, as_tensors
from tfmini._core.dispatch import dispatchable, elementwise_dispatchable
from tfmini._core.dtypes import BOOL, EACH, FLOAT, INEXACT, NUMBER, REAL, STRING, DTypeSet
from tfmini._core.errors import ArgumentError, ShapeError, must_be
from tfmini._core.indices import static_int
from tfmini._core.op import Array, Check, Fault, Namespace, Op
from tfmini._core.sizes import show
from tfmini._core.tensor import Operand, Tensor, converts_to_tensor
from tfmini._core.values import Value
from tfmini._engine.checks import STATUS_SIZE
from tfmini._ops.array.create import get_static_value
from tfmini._ops.families import named
from tfmini._ops.math.precision import widened

CLAIMS: dict[str, tuple[str, Callable[..., Any]]] = {}  # by op, in words and as a function


def preface(message: object) -> str:
    """The user's words, as the start of an error's text."""
    known = get_static_value(message)
    text = known.decode(errors="replace") if isinstance(known, bytes) else str(message)
    return f"{text.rstrip().removesuffix(':')}: " if message is not None and text else ""


def _no_results(*operands: Value, message: str) -> list[Value]:
    rules.elementwise(*operands)
    return []


def _assertion(
    name: str, operands: dict[str, DTypeSet], claim: str, holds: Callable[..., Array]
) -> Op:
    """Declare that `holds(*operands)` is true everywhere. A failure shows the first two."""

    def find(xp: Namespace, *arrays: Array, message: str) -> Fault:
        def describe(at: list[int], *found: object) -> str:
            values = " and ".join(f"{name} is {value!s}" for name, value in zip(operands, found))
            where = f" element-wise at {at}" if at else ""
            return f"{message}Condition {claim} did not hold{where}: {values}."

        return Fault(xp.logical_not(holds(*arrays)), describe, arrays[:2])

    CLAIMS[name] = claim, holds
    check = Check(tuple(range(len(operands))), find)
    return Op(name, operands, _no_results, check=check, rows=rows.apart, effect=True)


def _assert(op: Op, message: object, *operands: Operand) -> Any:
    text, graph = preface(message), context.graph
    op(*operands, message=text)
    if graph is not None and not graph.conditional:
        known = [value.constant for value in graph.nodes[-1].operands]
        if None not in known:  # it would fail in every call, so it fails now
            with setting(graph=None, device=HOST):
                op(*map(Tensor, known), message=text)
    return hooks.last_operation()


def _is_near(x: Array, y: Array, rtol: Array, atol: Array) -> Array:
    x, y = widened(x), widened(y)
    return abs(x - y) < widened(atol) + widened(rtol) * abs(y)


_COMPARABLE = dict.fromkeys("xy", NUMBER | BOOL | STRING)
_EQUAL = _assertion("assert_equal", _COMPARABLE, "x == y", operator.eq)
_NONE_EQUAL = _assertion("assert_none_equal", _COMPARABLE, "x != y", operator.ne)
_NEAR = _assertion(
    "assert_near",
    {"x": INEXACT, "y": INEXACT, "rtol": FLOAT, "atol": FLOAT},
    "|x - y| < atol + rtol * |y|",
    _is_near,
)


@dispatchable
def assert_equal(
    x: Operand,
    y: Operand,
    message: object = None,
    summarize: int | None = None,
    name: str | None = None,
) -> Any:
    """Raise InvalidArgumentError, with the first offending element, unless x == y everywhere.

    >>> tf.debugging.assert_equal([1, 2], [1, 3])
    Traceback (most recent call last):
    tfmini._core.errors.InvalidArgumentError: assert_equal: ... [1]: x is 2 and y is 3.
    """
    return _assert(_EQUAL, message, x, y)


_RAISES = "Raise InvalidArgumentError, with the first offending element, unless {} everywhere."


def _of_order(name: str, claim: str, holds: Callable[..., Any], given: str) -> Callable[..., Any]:
    op = _assertion(name, {"x": REAL, "y": REAL}, claim, holds)

    @dispatchable
    @named(name, _RAISES.format(claim), f"tf.debugging.{name}({given})")
    def function(
        x: Operand,
        y: Operand,
        message: object = None,
        summarize: int | None = None,
        name: str | None = None,
    ) -> Any:
        return _assert(op, message, x, y)

    return function


def _of_sign(name: str, claim: str, holds: Callable[..., Any], given: str) -> Callable[..., Any]:
    op = _assertion(name, {"x": REAL}, claim, holds)

    @dispatchable
    @named(name, _RAISES.format(claim), f"tf.debugging.{name}({given})")
    def function(
        x: Operand, message: object = None, summarize: int | None = None, name: str | None = None
    ) -> Any:
        return _assert(op, message, x)

    return function


assert_less = _of_order("assert_less", "x < y", operator.lt, "[1, 2], 3")
assert_less_equal = _of_order("assert_less_equal", "x <= y", operator.le, "[1, 2], 2")
assert_greater = _of_order("assert_greater", "x > y", operator.gt, "[1, 2], 0")
assert_greater_equal = _of_order("assert_greater_equal", "x >= y", operator.ge, "[1, 2], 1")
assert_positive = _of_sign("assert_positive", "x > 0", lambda x: x > 0, "[1, 2]")
assert_non_negative = _of_sign("assert_non_negative", "x >= 0", lambda x: x >= 0, "[0, 2]")
assert_negative = _of_sign("assert_negative", "x < 0", lambda x: x < 0, "[-1, -2]")
assert_non_positive = _of_sign("assert_non_positive", "x <= 0", lambda x: x <= 0, "[-1, 0]")


@dispatchable
def assert_none_equal(
    x: Operand,
    y: Operand,
    summarize: int | None = None,
    message: object = None,
    name: str | None = None,
) -> Any:
    """Raise InvalidArgumentError, with the first offending element, unless x != y everywhere.

    >>> tf.debugging.assert_none_equal([1, 2], 3)
    """
    return _assert(_NONE_EQUAL, message, x, y)


@dispatchable
def assert_near(
    x: Operand,
    y: Operand,
    rtol: Operand | None = None,
    atol: Operand | None = None,
    message: object = None,
    summarize: int | None = None,
    name: str | None = None,
) -> Any:
    """Raise unless |x - y| < atol + rtol * |y|. Both default to ten times the dtype's epsilon.

    >>> tf.debugging.assert_near([1.0, 2.0], [1.01, 2.0], atol=0.1)
    """
    x, y = as_tensors("assert_near", x=x, y=y)
    real = x.dtype.real_dtype
    if not real.is_floating:
        raise must_be("assert_near", "x", x.dtype, f"one of {INEXACT}. Use assert_equal")
    default = 10 * float(ml_dtypes.finfo(real.numpy).eps)
    tolerances = [
        as_tensor(default if given is None else given, real, op="assert_near", argument=argument)
        for argument, given in (("rtol", rtol), ("atol", atol))
    ]
    return _assert(_NEAR, message, x, y, *tolerances)


def _find_non_finite(xp: Namespace, x: Array, *, message: str) -> Fault:
    return Fault(
        ~xp.isfinite(x),
        lambda at, found: (
            f"{message}Tensor had {'NaN' if np.isnan(found) else 'Inf'} values: "
            f"`tensor`{at or ''} is {found!s}."
        ),
        (x,),
    )


_CHECK_NUMERICS: Op = Op(
    "check_numerics",
    {"tensor": FLOAT},
    rules.same_shape,
    gradients=[lambda g, *_, message: _CHECK_NUMERICS(g, message=f"{message}in its gradient: ")],
    check=Check((0,), _find_non_finite),
    effect=True,
    rows=rows.apart,
)


@elementwise_dispatchable
def check_numerics(tensor: Operand, message: object, name: str | None = None) -> Tensor:
    """`tensor` itself, but raise if it holds NaN or an infinity, or if its gradient does.

    >>> tf.debugging.check_numerics([1.0, 2.0], "the loss").numpy().tolist()
    [1.0, 2.0]
    """
    return _CHECK_NUMERICS(tensor, message=preface(message))


@dispatchable
def assert_all_finite(x: Operand, message: object, name: str | None = None) -> Tensor:
    """The same as check_numerics.

    >>> float(tf.debugging.assert_all_finite(1.0, "the loss"))
    1.0
    """
    return check_numerics(x, message)


def _assert_rule(condition: Value, *data: Value, **_: object) -> list[Value]:
    if condition.shape is not None and rules.differ(math.prod(condition.shape), 1):
        raise ShapeError(
            f"`condition` must be one bool, but has shape {show(condition.shape)}. Use "
            "tf.reduce_all."
        )
    return []


def _find_false(
    xp: Namespace, condition: Array, *data: Array, words: tuple[str | None, ...], summarize: int
) -> Fault:
    """`words` has None in the place of each tensor, whose first elements become witnesses."""
    witnesses: list[Array] = []
    parts, room = [], STATUS_SIZE - 2
    for x in data:
        width = 2 if x.dtype.kind == "c" else 1
        count = min(x.size, room // width, x.size if summarize < 0 else summarize)
        parts.append((slice(len(witnesses), len(witnesses) + count), x.size, x.ndim))
        witnesses += [x.ravel()[i : i + 1].reshape(()) for i in range(count)]
        room -= count * width

    def describe(at: list[int], *found: object) -> str:
        shown = (_summary(found[part], size, ndim) for part, size, ndim in parts)
        data = " ".join(next(shown) if word is None else word for word in words)
        return f"`condition` is false. {data}".strip()

    return Fault(~condition.reshape(()), describe, tuple(witnesses))


def _summary(first: Any, size: int, ndim: int) -> str:
    words = [x.decode(errors="replace") if isinstance(x, bytes) else str(x) for x in first]
    text = " ".join([*words, *["..."] * (len(words) < size)])
    return f"[{text}]" if ndim else text


@functools.cache
def _assert_op(tensors: int) -> Op:
    operands, check = {"condition": BOOL, "*data": EACH}, Check((*range(1 + tensors),), _find_false)
    return Op("Assert", operands, _assert_rule, check=check, effect=True, id=f"Assert_of_{tensors}")


def _word(item: object) -> str | None:
    """An item of `data` as text, if that is known now. A string tensor would need the host."""
    if converts_to_tensor(item):
        known = None if item.dtype.is_numeric or item.dtype.is_bool else get_static_value(item)
        return known.decode(errors="replace") if isinstance(known, bytes) else None
    if isinstance(item, str | bytes):
        return item.decode(errors="replace") if isinstance(item, bytes) else item
    return "None" if item is None else None


@dispatchable
def Assert(
    condition: Operand, data: object, summarize: int | None = None, name: str | None = None
) -> Any:
    """Raise InvalidArgumentError unless `condition` is true, and show the start of `data`.

    It shows `summarize` elements of each tensor, by default 3, and at most 16 in all.

    >>> tf.Assert(False, ["too long:", tf.range(5)])
    Traceback (most recent call last):
    tfmini._core.errors.InvalidArgumentError: Assert: `condition` is false. too long: [0 1 2 ...]
    """
    if not isinstance(data, list | tuple | str):
        raise must_be("Assert", "data", data, "a list. Write [data]")
    data = [data] if isinstance(data, str) else data
    words = tuple(map(_word, data))
    tensors = [item for item, word in zip(data, words) if word is None]
    shown = 3 if summarize is None else static_int(summarize, "Assert", "summarize")
    _assert_op(len(tensors))(condition, *tensors, words=words, summarize=shown)
    return hooks.last_operation()


def assert_same_float_dtype(tensors: Any = None, dtype: Any = None) -> dtypes.DType:
    """The one floating dtype of all `tensors` and of `dtype`, or float32 if there are none.

    >>> tf.debugging.assert_same_float_dtype([tf.ones(2), None])
    tf.float32
    """
    given = [dtype, *[x.dtype for x in tensors or () if x is not None]]
    found, *others = {dtypes.as_dtype(x) for x in given if x is not None} or [dtypes.float32]
    if others or not found.is_floating:
        raise ArgumentError(f"assert_same_float_dtype: found {[found, *others]}. Use tf.cast.")
    return found


def is_numeric_tensor(tensor: object) -> bool:
    """Whether it is a tensor of numbers.

    >>> tf.debugging.is_numeric_tensor(tf.ones(2)), tf.debugging.is_numeric_tensor(1.0)
    (True, False)
    """
    return isinstance(tensor, Tensor) and tensor.dtype in NUMBER.members
