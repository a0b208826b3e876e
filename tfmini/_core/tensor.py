"""Tensor: a handle to an immutable value, with Python's operators."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, Protocol, Self, TypeAlias, TypeGuard, cast

import jax
import numpy as np

from tfmini._core import devices, hooks, interop
from tfmini._core.context import context
from tfmini._core.devices import default_device, devices_of
from tfmini._core.dtypes import DType, as_dtype
from tfmini._core.errors import OperatorNotAllowedInGraphError, out_of_memory_as_error
from tfmini._core.operators import DENSE, Operators
from tfmini._core.shapes import TensorShape
from tfmini._core.values import Concrete, Origin, Value, raise_deferred

if TYPE_CHECKING:
    from tfmini._graph.v1.operations import Operation

Scalar: TypeAlias = complex | str | bytes | np.generic


class SupportsTensor(Protocol):
    """A tensor, a variable, or a foreign object that stands for one, such as a Keras variable."""

    def __tf_tensor__(self, dtype: DType | None = None, name: str | None = None) -> Tensor: ...


class SupportsArray(Protocol):
    def __array__(self) -> np.ndarray: ...


# A tensor, or whatever converts to one.
Operand: TypeAlias = SupportsTensor | SupportsArray | TensorShape | Scalar | Sequence["Operand"]


class TensorLike(Operators):
    """What tensors and variables share: operators, and the ways out to Python, NumPy and JAX."""

    __slots__ = ()

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if cls.__module__.startswith("tfmini."):
            DENSE.add(cls)

    def __tf_tensor__(self, dtype: DType | None = None, name: str | None = None) -> Tensor:
        raise NotImplementedError

    @property
    def dtype(self) -> DType:
        raise NotImplementedError

    @property
    def shape(self) -> TensorShape:
        raise NotImplementedError

    def get_shape(self) -> TensorShape:
        return self.shape

    @property
    def ndim(self) -> int | None:
        return self.shape.rank

    def ref(self) -> Reference:
        """A hashable stand-in, for use as a key."""
        return Reference(self)

    def __getitem__(self, key: object) -> Tensor:
        return hooks.getitem(self, key)

    def __len__(self) -> int:
        if self.shape.rank == 0:
            raise TypeError("A scalar tensor has no length, and cannot be iterated over.")
        if self.shape[0] is None:
            raise OperatorNotAllowedInGraphError(
                f"The length of a tensor of shape {self.shape} is not known while tracing. Use "
                "tf.shape(x)[0] for its length, and tf.map_fn or tf.while_loop to iterate."
            )
        return self.shape[0]

    def __iter__(self) -> Iterator[Tensor]:
        tensor = self.__tf_tensor__()
        return (tensor[index] for index in range(len(tensor)))

    def _concrete(self, use: str) -> Concrete:
        value = self.__tf_tensor__()._value
        if isinstance(value, Concrete):
            return value
        raise NoValueError(
            f"{self!r} is being traced and has no value yet, so it cannot {use}. Use tf ops on "
            "it, tf.cond or tf.while_loop to branch on it, tf.print to see it, or "
            "tf.numpy_function to hand it to Python."
        )

    def _scalar(self, use: str) -> Any:
        array = self._concrete(use).numpy()
        if array.size != 1:
            raise TypeError(f"A tensor of shape {array.shape} cannot {use}. Index or reduce it.")
        return array.item()

    def numpy(self) -> Any:
        """A copy of the data: an array, or a NumPy scalar for rank 0."""
        array = self._concrete("give .numpy()").numpy()
        return array.copy() if array.ndim else array[()]

    def _numpy(self) -> np.ndarray:
        return self.numpy()

    def to_jax(self) -> jax.Array:
        """The data as a JAX array, with no copy if it is on a device in this shape."""
        value = self._concrete("become a JAX array")
        if interop.is_tracer(value):
            interop.refuse_narrowing(value, "to_jax")
        return interop.to_jax(value)

    def block_until_ready(self) -> Self:
        """Wait until the data has been computed."""
        array = self._concrete("be waited for").buffer.array
        if hasattr(array, "block_until_ready") and not devices.forked:
            raise_deferred()
            with out_of_memory_as_error():
                array.block_until_ready()
        return self

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        array = self._concrete("become a NumPy array").numpy()
        if copy or (copy is None and not isinstance(self, Tensor)):  # a variable will change
            return np.array(array, dtype)
        converted = np.asarray(array, dtype, copy=copy)
        if converted is array:
            converted = array.view()
            converted.flags.writeable = False
        return converted

    def __dlpack__(self, **options: object) -> Any:
        return self.to_jax().__dlpack__(**options)

    def __dlpack_device__(self) -> Any:
        return self.to_jax().__dlpack_device__()  # type: ignore[attr-defined]

    def __bool__(self) -> bool:
        if not hasattr(self, "_concrete"):
            raise TypeError(f"A {type(self).__name__} is no Python bool. Use tf.convert_to_tensor.")
        array = self._concrete("be used as a Python bool").numpy()
        if array.size > 1:
            raise ValueError(
                f"The truth of a tensor of shape {array.shape} is ambiguous. Use tf.reduce_any or "
                "tf.reduce_all."
            )
        return bool(array.size and array.item())

    __nonzero__ = __bool__  # libraries copy it to their own classes

    def __int__(self) -> int:
        value = self.__tf_tensor__()._value
        # Libraries call int() where tf.get_static_value has an answer, and ours has more of them.
        if getattr(value, "node", None) and (folded := getattr(value, "constant", None)):
            return int(Tensor(folded))
        return int(self._scalar("become a Python int"))

    def __float__(self) -> float:
        return float(self._scalar("become a Python float"))

    def __round__(self, ndigits: int | None = None) -> Tensor:
        if ndigits is not None:
            raise TypeError("round of a tensor takes no digits. Round float(x) or x.numpy().")
        return hooks.round(self)

    def __complex__(self) -> complex:
        return complex(self._scalar("become a Python complex"))

    def __index__(self) -> int:
        return operator.index(self._concrete("be used as a Python integer").numpy()[()])

    def __format__(self, format_spec: str) -> str:
        value = self.__tf_tensor__()._value
        if not isinstance(value, Concrete) or interop.is_tracer(value):
            return format(str(self), format_spec)
        return format(value.numpy()[()], format_spec)

    def _repr_html_(self) -> str | None:
        return hooks.html(self)


class NoValueError(OperatorNotAllowedInGraphError, AttributeError, NotImplementedError):
    """TensorFlow raises one of these three, according to how the value was asked for."""


class Reference:
    """Hashes and compares by the identity of the tensor or variable that it wraps."""

    __slots__ = ("_wrapped",)

    def __init__(self, wrapped: Any) -> None:
        self._wrapped = wrapped

    def deref(self) -> Any:
        return self._wrapped

    def __hash__(self) -> int:
        return id(self._wrapped)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Reference) and self._wrapped is other._wrapped

    def __repr__(self) -> str:
        return f"<Reference wrapping {self._wrapped!r}>"


class Tensor(TensorLike):
    """An immutable array of one dtype. Make one with tf.constant or any op.

    `x.shape` is static: while a function is traced it may hold None. `tf.shape(x)` is a tensor,
    and always holds the true sizes.

    >>> tf.constant([[1, 2, 3]]) * 2
    <tf.Tensor: shape=(1, 3), dtype=int32, numpy=array([[2, 4, 6]], dtype=int32)>
    """

    __slots__ = ("_value", "__weakref__", "__dict__")  # libraries set attributes, as Keras a mask

    def __init__(self, value: Value) -> None:
        self._value = value

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        jax.tree_util.register_pytree_node(cls, _flatten, _unflatten)

    def __tf_tensor__(self, dtype: DType | None = None, name: str | None = None) -> Tensor:
        return self

    @property
    def dtype(self) -> DType:
        return self._value.dtype

    @property
    def shape(self) -> TensorShape:
        return TensorShape._of(self._value.shape)

    @property
    def _eager(self) -> Concrete:
        """Its value, for code that knows that no graph is being traced."""
        return cast(Concrete, self._value)

    @property
    def device(self) -> str:
        value = self._value
        if not isinstance(value, Concrete):
            return ""
        on_host = value.dtype.numpy.hasobject or value.key.origin is Origin.SIZES
        return (devices_of("CPU")[0] if on_host else value.buffer.device or default_device()).name

    @property
    def name(self) -> str:
        return self._traced("name").name

    @property
    def graph(self) -> Any:
        return self._traced("graph").graph

    @property
    def op(self) -> Operation:
        return self._traced("op").op

    def _traced(self, wanted: str) -> Any:
        if isinstance(self._value, Concrete):
            raise AttributeError(f"An eager tensor has no {wanted}; only a traced one has.")
        return self._value

    def eval(self, feed_dict: object = None, session: object = None) -> Any:
        """Compute this tensor of a TensorFlow 1 graph in a session."""
        return hooks.evaluate(self, feed_dict, session)

    def set_shape(self, shape: object) -> None:
        """Declare more of the static shape. The claim is checked, at the latest in the call."""
        checked = hooks.ensure_shape(self, shape)
        if not isinstance(self._value, Concrete):
            context.graph.rebind(self, checked._value)

    def __hash__(self) -> int:
        if isinstance(self._value, Concrete):
            raise TypeError("Tensor is unhashable, since == is elementwise. Use tensor.ref().")
        return id(self)

    def __deepcopy__(self, memo: object = None) -> Self:
        return self

    __copy__ = __deepcopy__

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle, (self._concrete("be pickled").numpy(), self.dtype.name)

    def _data(self) -> Any:
        value = self._eager
        return value.buffer.array if interop.is_tracer(value) else value.numpy()

    def __repr__(self) -> str:
        if isinstance(self._value, _Leaf):
            return f"<tf.Tensor holding {self._value.leaf!r}>"
        if not isinstance(self._value, Concrete):
            return f"<tf.Tensor {self.name!r} shape={self.shape} dtype={self.dtype.name}>"
        text = numpy_text(self._data(), repr)
        return f"<tf.Tensor: shape={self.shape}, dtype={self.dtype.name}, numpy={text}>"

    def __str__(self) -> str:
        if isinstance(self._value, _Leaf):
            return repr(self)
        if not isinstance(self._value, Concrete):
            return f'Tensor("{self.name}", shape={self.shape}, dtype={self.dtype.name})'
        text = numpy_text(self._data(), str)
        return f"tf.Tensor({text}, shape={self.shape}, dtype={self.dtype.name})"


class _Leaf(Value):
    """Whatever JAX puts in a tensor's place: a ShapeDtypeStruct, an axis, a sentinel."""

    __slots__ = ("leaf",)

    def __init__(self, leaf: Any) -> None:
        self.leaf = leaf
        if isinstance(leaf, jax.ShapeDtypeStruct):
            super().__init__(as_dtype(leaf.dtype), leaf.shape)

    @property
    def key(self) -> Any:
        raise TypeError(f"This tensor holds {self.leaf!r} from a JAX tree, and no data.")


def _flatten(tensor: Tensor) -> tuple[tuple[Any], None]:
    if isinstance(tensor._value, _Leaf):
        return (tensor._value.leaf,), None
    # Never a NumPy array, which JAX would narrow; a 64-bit jax.Array stays whole.
    return (interop.to_jax(tensor._concrete("be passed to JAX")),), None


def _unflatten(_: None, leaves: Any) -> Tensor:
    (leaf,) = leaves
    if isinstance(leaf, jax.Array) and not jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.extended):
        if leaf.dtype != jax.dtypes.float0:
            return Tensor(interop.from_jax(leaf))
    elif isinstance(leaf, np.ndarray | np.generic) and leaf.dtype.kind in "biufc":
        return Tensor(Concrete.of(np.array(leaf), as_dtype(leaf.dtype)))
    return Tensor(leaf._value if isinstance(leaf, Tensor) else _Leaf(leaf))


jax.tree_util.register_pytree_node(Tensor, _flatten, _unflatten)


def numpy_text(array: Any, render: Callable[[Any], str]) -> str:
    text = render(array) if array.ndim else str(array)
    return f"\n{text}" if "\n" in text else text


def _unpickle(array: np.ndarray, dtype: str) -> Tensor:
    return Tensor(Concrete.of(array, as_dtype(dtype)))


def converts_to_tensor(x: object) -> TypeGuard[TensorLike]:
    """Whether `x` is a tensor or a variable, or stands for one as an operand."""
    return hasattr(type(x), "__tf_tensor__")
