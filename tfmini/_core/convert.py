"""Python, NumPy and JAX values to tensors, by TensorFlow's rules."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np

from tfmini._core import dtypes, hooks, interop, limits, nest
from tfmini._core.composite import Composite
from tfmini._core.dtypes import DType
from tfmini._core.errors import ArgumentError, OpError, brief
from tfmini._core.shapes import Dimension, TensorShape
from tfmini._core.tensor import Tensor, converts_to_tensor
from tfmini._core.values import Concrete, Literal, Value

_SEQUENCES = (list, tuple, range)
_WIDENING = "bifc"  # Python values convert along bool, integer, float, complex, and never back
_SCALAR_KINDS: tuple[tuple[Any, str], ...] = (
    (str | bytes, "s"),
    (bool | np.bool_, "b"),
    (int | np.integer | Dimension, "i"),
    (float | np.floating | dtypes.bfloat16.numpy.type, "f"),
    (complex | np.complexfloating, "c"),
)
NONE_IS_NO_SIZE = "If it came from x.shape[{0}], write tf.shape(x)[{0}], which is never None."


def as_tensor(
    value: Any,
    dtype: DType | None = None,
    *,
    hint: DType | None = None,
    op: str = "convert_to_tensor",
    argument: str = "value",
    truncate: bool = False,
) -> Tensor:
    """`value` as a tensor of `dtype`, or of `hint` if it can be, or of its default dtype.

    A tensor is never cast. NumPy data is, but loses its fractions only under `truncate`.
    """
    if value.__class__ is Tensor and (dtype is None or value._value.dtype is dtype):
        return value
    if hint is not None and dtype is None and not converts_to_tensor(value):
        try:
            return _convert(value, hint, False)
        except ArgumentError:
            pass
    try:
        return _convert(value, dtype, truncate)
    except OpError as error:
        raise error._reworded(f"{op}: `{argument}` ") from None


def as_operand(value: Any, dtype: DType | None, op: str, argument: str) -> Tensor:
    """A tensor as it is, whatever its dtype, and anything else as one of `dtype`."""
    return as_tensor(value, None if converts_to_tensor(value) else dtype, op=op, argument=argument)


def as_tensors(op: str, **operands: Any) -> list[Tensor]:
    """Convert operands that share a dtype: that of a tensor among them, else of the first."""
    dtype = shared_dtype(list(operands.values()))
    tensors = []
    for argument, operand in operands.items():
        tensors.append(as_operand(operand, dtype, op, argument))
        dtype = dtype or tensors[0].dtype
    return tensors


def shared_dtype(operands: Sequence[Any]) -> DType | None:
    """The dtype of the first tensor among `operands`, or failing that inside them."""
    for operand in operands:
        if converts_to_tensor(operand):
            return dtype_of(operand)
    for operand in operands:
        if isinstance(operand, jax.Array):
            return dtypes.as_dtype(operand.dtype)
        if isinstance(operand, list | tuple) and len(operand) <= limits.HIGHEST_RANK:
            for item in operand:
                if converts_to_tensor(item):
                    return dtype_of(item)
    return None


def dtype_of(x: object, op: str = "convert_to_tensor") -> DType:
    """A foreign object may have no `dtype`, or a name for one, as Keras's variables do."""
    return dtypes.as_dtype(x.dtype) if hasattr(x, "dtype") else as_tensor(x, op=op).dtype


_scalars: dict[tuple[Any, ...], Value] = {}


def operand_value(value: Any, dtype: DType | None, op: str, argument: str) -> Value:
    """An op's operand. Python scalars are remembered, so that each reaches the device once."""
    kind = value.__class__
    if kind is not float and kind is not int:
        return as_operand(value, dtype, op, argument)._value
    key = (dtype, kind, value or str(value))  # 0.0 and -0.0 are equal as keys
    found = _scalars.get(key)
    if found is None:
        if len(_scalars) >= 1024:
            _scalars.clear()
        found = _scalars[key] = as_tensor(value, dtype, op=op, argument=argument)._value
    return found


_registered: list[tuple[int, Any, Callable[..., Any]]] = []


def register_tensor_conversion_function(
    base_type: Any, conversion_func: Callable[..., Any], priority: int = 100
) -> None:
    """Let ops take objects of a class, through `conversion_func(value, dtype, name, as_ref)`.

    >>> class Pair: ...
    >>> tf.register_tensor_conversion_function(Pair, lambda pair, **_: tf.constant([1, 2]))
    >>> int(tf.reduce_sum(Pair()))
    3
    """
    classes = base_type if isinstance(base_type, tuple) else (base_type,)
    own = (int, float, np.generic, np.ndarray)
    if not callable(conversion_func) or not all(
        isinstance(each, type) and not issubclass(each, own) for each in classes
    ):
        raise ArgumentError(
            "register_tensor_conversion_function: pass a class that is no number or array, and a "
            f"function, not {brief(base_type)} and {brief(conversion_func)}."
        )
    _registered.append((priority, classes, conversion_func))
    _registered.sort(key=lambda entry: entry[0])


def _convert(value: Any, dtype: DType | None, truncate: bool) -> Tensor:
    if converts_to_tensor(value):
        tensor = value.__tf_tensor__(dtype, None)
        if tensor.__class__ is not Tensor:
            tensor = _convert(tensor, None, False)
        if dtype is not None and tensor.dtype is not dtype:
            raise ArgumentError(
                f"is a tensor of {tensor.dtype.name}, where {dtype.name} is needed. Tensors are "
                f"never converted implicitly: use tf.cast(..., {dtype!r})."
            )
        return tensor
    for _, classes, function in _registered:
        if isinstance(value, classes):
            found = function(value, dtype=dtype, name=None, as_ref=False)
            if found is not NotImplemented:
                return _convert(found, dtype, truncate)
    if isinstance(value, np.ndarray | np.generic):
        return _from_numpy(np.asarray(value), dtype, truncate)
    if isinstance(value, _SEQUENCES):
        return _from_sequence(value, dtype)
    if _scalar_kind(type(value)):
        return _from_scalars([value], (), dtype)
    if isinstance(value, TensorShape):
        if not value.is_fully_defined():
            raise ArgumentError(
                f"is the static shape {value}, which is only partly known. Write tf.shape(x) for "
                "x.shape: that is a tensor, and holds the true sizes."
            )
        dtype = dtype or (None if len(value) else dtypes.int32)
        return _from_scalars(value.as_list(), (len(value),), dtype)
    if isinstance(value, Composite):
        cure = "Call its to_dense()." if callable(value._to_dense) else value._to_dense
        raise ArgumentError(f"is a {type(value).__name__}, which this op does not take. {cure}")
    if isinstance(value, jax.Array):
        tensor = Tensor(interop.from_jax(value))
        if dtype is not None and (truncate or _kind(dtype) == _kind(tensor.dtype)):
            return hooks.cast(tensor, dtype)
        return _convert(tensor, dtype, truncate)
    if hasattr(type(value), "__array__"):
        return _from_numpy(np.asarray(value), dtype, truncate)
    if isinstance(value, Sequence):
        return _from_sequence(list(value), dtype)
    raise _unconvertible(value)


def _unconvertible(value: Any) -> ArgumentError:
    if value is None or isinstance(value, Dimension):
        return ArgumentError(f"holds {value!r}, which is no number. {NONE_IS_NO_SIZE.format('i')}")
    return ArgumentError(
        f"holds the {type(value).__name__} {brief(value)}, which cannot become a tensor. Pass "
        "numbers, strings, arrays or tensors, or nested lists of them."
    )


def _kind(dtype: DType) -> str:
    kind = "f" if dtype.is_floating else dtype.numpy.kind
    return {"u": "i", "O": "s"}.get(kind, kind)


def _scalar_kind(cls: type) -> str | None:
    return next((kind for classes, kind in _SCALAR_KINDS if issubclass(cls, classes)), None)


def _from_numpy(array: np.ndarray, dtype: DType | None, truncate: bool) -> Tensor:
    if array.dtype.hasobject and isinstance(next(array.flat, None), (*_SEQUENCES, np.ndarray)):
        return _from_sequence(array.tolist(), dtype)  # as a DataFrame's column of lists is
    if array.dtype.kind in "OSUT":
        strings = dtypes.string if array.size == 0 else None
        return _from_scalars(array.ravel().tolist(), array.shape, dtype or strings)
    try:
        own = dtypes.as_dtype(array.dtype)
    except ArgumentError:
        raise ArgumentError(
            f"is an array of {array.dtype}, which no tensor can hold. Use its .astype method."
        ) from None
    dtype = dtype or own
    limits.check_memory(Value(dtype, array.shape))
    if dtype is own:
        return Tensor(Literal.of(np.array(array, dtype.numpy, order="C"), dtype))
    if dtype.numpy.hasobject or (own.is_complex and not dtype.is_complex):
        raise ArgumentError(f"is an array of {own.name}, which cannot become {dtype.name}.")
    with np.errstate(all="ignore"):
        cast = array.astype(dtype.numpy, order="C")
    if not truncate and _kind(dtype) in "bi" and (changed := cast != array).any():
        raise ArgumentError(
            f"holds {array[changed].flat[0]}, which {dtype.name} cannot. Cast one side first."
        )
    return Tensor(Literal.of(cast, dtype))


def _from_sequence(value: Any, dtype: DType | None, casts: bool = True) -> Tensor:
    """With `casts`, the tensors in it take a `dtype` that is given."""
    casts = casts and dtype is not None
    # The first elements give the shape, which bounds the work before any other is looked at.
    outline: list[int] = []
    first = value
    while isinstance(first, _SEQUENCES):
        if len(outline) == limits.HIGHEST_RANK:
            raise ArgumentError(f"is nested more than {len(outline)} deep, or contains itself.")
        outline.append(len(first))
        first = first[0] if len(first) else None
    limits.check_memory(Value(dtypes.complex128, tuple(size or 1 for size in outline)))

    items = [value]
    shape: list[int] = []
    for size in outline:
        if not all(isinstance(row, _SEQUENCES) for row in items):
            break
        if (other := next((len(row) for row in items if len(row) != size), None)) is not None:
            raise ArgumentError(
                f"is not rectangular: it has rows of {size} and of {other} elements at depth "
                f"{len(shape)}. Pad them to one length."
            )
        items = list(itertools.chain.from_iterable(items))
        shape.append(size)

    classes = set(map(type, items))
    if classes == {np.ndarray} and len({(a.shape, a.dtype) for a in items}) == 1:
        return _from_arrays(np.array(items).reshape(*shape, *items[0].shape), dtype)
    if not any(
        issubclass(cls, (*_SEQUENCES, Composite, *(each for _, each, _ in _registered)))
        or (not _scalar_kind(cls) and (hasattr(cls, "__array__") or hasattr(cls, "__tf_tensor__")))
        for cls in classes
    ):
        return _from_scalars(items, tuple(shape), dtype)
    dtype = dtype or shared_dtype(nest.flatten(items)) or _convert(items[:1], None, False).dtype
    return hooks.stack([_row(row, dtype, casts) for row in value])


def _row(row: Any, dtype: DType, casts: bool) -> Tensor:
    if isinstance(row, _SEQUENCES):
        return _from_sequence(row, dtype, casts)
    if casts and converts_to_tensor(row) and dtype in dtypes.REAL and dtype_of(row) in dtypes.REAL:
        return hooks.cast_item(as_tensor(row), dtype)
    return _convert(row, dtype, False)


def _from_arrays(stacked: np.ndarray, dtype: DType | None) -> Tensor:
    """A list of arrays gets the dtype that a list of their elements would."""
    if dtype is None and stacked.dtype.kind in "iu":
        dtype = _integer_dtype(int(stacked.min(initial=0)), int(stacked.max(initial=0)))
    if dtype is None and stacked.dtype.kind == "c":
        dtype = dtypes.complex128
    return _from_numpy(stacked, dtype, False)


def _integer_dtype(least: int, greatest: int) -> DType:
    return dtypes.int32 if least >= -(2**31) and greatest < 2**31 else dtypes.int64


def _from_scalars(items: list[Any], shape: tuple[int, ...], dtype: DType | None) -> Tensor:
    classes = {cls: _scalar_kind(cls) for cls in set(map(type, items))}
    if None in classes.values():
        raise _unconvertible(next(item for item in items if classes[type(item)] is None))
    if Dimension in classes:
        items = [item.value if isinstance(item, Dimension) else item for item in items]
        return _from_scalars(items, shape, dtype)
    kinds = set(classes.values())
    inferred = dtype is None
    dtype = dtype or _default_dtype(items, kinds)
    target = _kind(dtype)
    allowed = "s" if target == "s" else _WIDENING[: _WIDENING.index(target) + 1]
    if not kinds <= set(allowed):
        misfit = next(item for item in items if classes[type(item)] not in set(allowed))
        raise ArgumentError(
            f"holds the {type(misfit).__name__} {brief(misfit)}, which cannot become {dtype.name}. "
            "Nothing is promoted implicitly: write a value of that type, or use tf.cast."
        )
    if target == "s":
        items = [item.encode() if isinstance(item, str) else bytes(item) for item in items]
    elif target == "i" and not classes.keys() <= {int}:
        items = [int(item) for item in items]  # NumPy checks the range of Python ints alone
    try:
        with np.errstate(over="raise" if inferred else "ignore"):
            return Tensor(Literal.of(np.array(items, dtype.numpy).reshape(shape), dtype))
    except (OverflowError, FloatingPointError):
        low, high = (end(items, key=operator.attrgetter("real")) for end in (min, max))
        misfit = low if low.real < float(dtype.real_dtype.min) else high
        raise ArgumentError(
            f"holds {brief(misfit)}, which is out of range for {dtype.name}. Use a wider dtype."
        ) from None


def _default_dtype(items: list[Any], kinds: set[str | None]) -> DType:
    if not items or "f" in kinds:
        first = items[0] if items else None
        if isinstance(first, np.generic) and _scalar_kind(type(first)) == "f" and "c" not in kinds:
            return dtypes.as_dtype(first.dtype)
        return dtypes.complex128 if "c" in kinds else dtypes.float32
    if kinds <= {"i", "b"} and "i" in kinds:
        return _integer_dtype(min(items), max(items))
    return dtypes.string if "s" in kinds else dtypes.complex128 if "c" in kinds else dtypes.bool


def wrap(array: np.ndarray, dtype: DType) -> Tensor:
    """A tensor that adopts `array`, with no copy and no check. Nobody may write to it again."""
    return Tensor(Concrete.of(array, dtype))


def wrap_object(thing: Any) -> Tensor:
    """A variant scalar, which carries a Python object through graphs."""
    array = np.empty((), object)
    array[()] = thing
    return wrap(array, dtypes.variant)
