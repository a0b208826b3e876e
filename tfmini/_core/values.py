"""What a Tensor refers to. Values are immutable, and tapes and graphs key on their identity."""

from __future__ import annotations

import enum
import math
import operator
from typing import Any, NamedTuple, TypeGuard, cast

import numpy as np

from tfmini._core import devices
from tfmini._core.context import context
from tfmini._core.devices import Device
from tfmini._core.dtypes import DType
from tfmini._core.errors import OperatorNotAllowedInGraphError, out_of_memory_as_error
from tfmini._core.sizes import KnownShape, Shape, all_known, show

SMALL = 128  # up to this many elements, constants are inlined and integers are followed as sizes


class Origin(enum.IntEnum):
    """Where a concrete value comes from, if that decides how ops on it run."""

    DATA, SIZES, JAX_TRACER = range(3)


key_of = operator.attrgetter("key")


def is_small(shape: Shape) -> TypeGuard[KnownShape]:
    return all_known(shape) and isinstance(count := math.prod(shape), int) and count <= SMALL


def to_host(array: Any) -> np.ndarray:
    """Wait for a JAX array and read it. Only now may a device say that it ran out of memory."""
    try:
        return np.asarray(array)
    except (RuntimeError, ValueError):
        with out_of_memory_as_error():
            raise


def raise_deferred() -> None:
    """Raise for the first failure among the checks that this thread has not waited for."""
    waiting, context.unchecked = context.unchecked, None
    for check in waiting or ():
        check()


class Value:
    """A dtype and a static shape. Shape rules take and return these."""

    __slots__ = ("dtype", "shape")

    def __init__(self, dtype: DType, shape: Shape) -> None:
        self.dtype, self.shape = dtype, shape

    @property
    def known_shape(self) -> KnownShape:
        """The shape at run time, as kernels and checks see it."""
        return cast(KnownShape, self.shape)

    @property
    def key(self) -> Any:
        """All that a compiled program may assume of this value, as a cache key."""
        return self.dtype, self.shape

    @property
    def elements(self) -> np.ndarray | None:
        """For a small integer or boolean value, an object array of its sizes, where known."""
        return None

    def __repr__(self) -> str:
        return f"{self.dtype.name}{show(self.shape)}"


class ValueKey(NamedTuple):
    dtype: DType
    shape: KnownShape
    stored: KnownShape  # the shape of the buffer, which an eager reshape leaves alone
    origin: Origin


class Buffer:
    """The owner of an array, shared by every value that views it.

    `array` is a NumPy array or Packed strings while `device` is None, and a JAX array once it lives
    on one. `host` keeps a NumPy array where one exists. An `exposed` array is known to code outside
    tfmini, so its memory is never reused.
    """

    __slots__ = ("array", "device", "host", "exposed", "staged")

    def __init__(self, array: Any, device: Device | None, host: np.ndarray | None = None) -> None:
        self.array, self.device, self.host = array, device, host
        self.exposed = self.staged = False

    @property
    def is_readable_after_fork(self) -> bool:
        return self.device is None or (self.device.type == "CPU" and self.array.is_ready())


class Concrete(Value):
    """A value that has data."""

    __slots__ = ("key", "buffer")
    key: ValueKey
    shape: KnownShape

    def __init__(self, key: ValueKey, buffer: Buffer) -> None:
        self.dtype, self.shape, self.key, self.buffer = key[0], key[1], key, buffer

    @classmethod
    def of(cls, array: np.ndarray, dtype: DType, origin: Origin = Origin.DATA) -> Concrete:
        """Adopt a NumPy array that nobody will write to."""
        key = tuple.__new__(ValueKey, (dtype, array.shape, array.shape, origin))  # the quick way
        return cls(key, Buffer(array, None, array))

    @classmethod
    def shape_only(cls, like: Value) -> Concrete:
        """Stands in, at no cost in memory, for a value of which only the shape matters."""
        return cls.of(np.broadcast_to(np.zeros((), like.dtype.numpy), like.known_shape), like.dtype)

    @classmethod
    def without_data(cls, dtype: DType, shape: KnownShape) -> Concrete:
        """What a program can be built for, and never run on."""
        return cls(ValueKey(dtype, shape, shape, Origin.DATA), Buffer(None, None))

    def alias(self) -> Concrete:
        """The same data under a new identity."""
        return Concrete(self.key, self.buffer)

    def numpy(self) -> np.ndarray:
        """The data on the host, to be read and never written."""
        array = self.buffer.host
        if array is None:
            if self.key.origin is Origin.JAX_TRACER:
                raise OperatorNotAllowedInGraphError(
                    f"This {self!r} tensor is being traced by jax.jit, jax.vmap or jax.grad, so "
                    "its value cannot be read, or decide a size or a branch. Pass it as a static "
                    "argument, or take sizes from tf.shape."
                )
            if devices.forked and not self.buffer.is_readable_after_fork:
                devices.refuse_after_fork("Reading a tensor that a device holds")
            if context.unchecked:
                raise_deferred()
            array = to_host(self.buffer.array)
        return array if array.shape == self.shape else array.reshape(self.shape)

    @property
    def elements(self) -> np.ndarray | None:
        whole = self.dtype.is_integer or self.dtype.is_bool
        if whole and is_small(self.shape) and self.key.origin is not Origin.JAX_TRACER:
            return self.numpy().astype(object)
        return None


class Literal(Concrete):
    """A Python or NumPy operand. No tape can watch it, so a graph may inline it."""

    __slots__ = ()
