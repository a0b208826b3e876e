"""Arrays on their way to and from JAX."""

from __future__ import annotations

from typing import Any

import jax
import jax.extend.core

from tfmini._core import devices
from tfmini._core.devices import Device, device_of
from tfmini._core.dtypes import as_dtype
from tfmini._core.errors import ArgumentError, out_of_memory_as_error
from tfmini._core.values import Buffer, Concrete, Origin, Value, ValueKey

Undecided = jax.errors.InconclusiveDimensionOperation  # of two symbolic sizes, which is greater
_trace_state = jax.extend.core.get_opaque_trace_state
with jax.core.eval_context():
    _UNTRANSFORMED = _trace_state()


def is_transforming() -> bool:
    """Whether this thread is inside jax.jit, jax.vmap, jax.grad or the like."""
    return not _trace_state() == _UNTRANSFORMED  # noqa: SIM201


def is_staging() -> bool:
    """Whether this thread is inside jax.jit or the like, which keeps the constants that it sees."""
    return is_transforming() and isinstance(jax.lax.iota("int32", 1), jax.core.Tracer)


def is_tracer(value: Value) -> bool:
    return isinstance(value, Concrete) and value.key.origin is Origin.JAX_TRACER


def refuse_update(name: str) -> None:
    """Raise inside JAX's transformations, where Python runs once however often the result does."""
    if is_transforming():
        raise ArgumentError(
            f"{name} cannot be updated inside jax.jit, jax.vmap or jax.grad, which would make the "
            "change once and not on each call. Return the new value and assign it outside, draw "
            "random numbers with tf.random.stateless_*, or use tf.function."
        )


def refuse_narrowing(value: Value, action: str) -> None:
    """Raise if JAX's own ops would cut `value` to 32 bits."""
    narrow = jax.dtypes.canonicalize_dtype(value.dtype.numpy)
    if narrow != value.dtype.numpy:
        raise ArgumentError(
            f"{action}: JAX would narrow this {value.dtype.name} tensor to {narrow}. Use "
            f"tf.cast(..., tf.{narrow}) first, or work inside `with jax.enable_x64(True):`."
        )


def settled(value: Any) -> Any:
    """An inlined program's result. Under jax.grad some, as `x > 0`, are plain arrays again."""
    if is_tracer(value) and not isinstance(value.buffer.array, jax.core.Tracer):
        return Concrete(value.key._replace(origin=Origin.DATA), value.buffer)
    return value


def detached(value: Any) -> Any:
    """`value`, which JAX does not differentiate through if it is a tracer."""
    if not is_tracer(value):
        return value
    with jax.enable_x64(True):
        return from_jax(jax.numpy.asarray(jax.lax.stop_gradient(to_jax(value))))


def from_jax(array: Any) -> Concrete:
    """Adopt a JAX array or tracer, with no copy."""
    traced = isinstance(array, jax.core.Tracer)
    buffer = Buffer(array, None if traced else device_of(array.sharding))
    buffer.exposed = True
    origin = Origin.JAX_TRACER if traced else Origin.DATA
    return Concrete(ValueKey(as_dtype(array.dtype), array.shape, array.shape, origin), buffer)


def put(array: object, device: Device) -> jax.Array:
    """`array` on `device`: never narrowed to 32 bits, and not a tracer under a user's jax.jit."""
    devices.refuse_after_fork("A JAX array")
    with jax.enable_x64(True), jax.ensure_compile_time_eval(), out_of_memory_as_error():
        return jax.device_put(array, device.sharding)


def to_jax(value: Concrete) -> jax.Array:
    if value.dtype.is_on_host:
        raise ArgumentError(f"to_jax: JAX has no {value.dtype.name} arrays. Use .numpy().")
    buffer = value.buffer
    buffer.exposed = True
    if buffer.host is not None and (buffer.device is None or value.key.stored != value.shape):
        return put(value.numpy(), buffer.device or devices.current_device())
    if value.key.stored == value.shape:
        return buffer.array
    devices.refuse_after_fork("A JAX array")
    with jax.enable_x64(True):
        return buffer.array.reshape(value.shape)


def moved(value: object, device: Device) -> Any:
    """`value` on `device`, if it is something that a device can hold."""
    if not isinstance(value, Concrete) or value.dtype.is_on_host:
        return value
    if value.buffer.device is device or value.key.origin is not Origin.DATA or devices.forked:
        return value
    buffer = Buffer(put(value.buffer.array, device), device)
    buffer.exposed = value.buffer.exposed = True  # CPU devices may share the memory
    return Concrete(value.key, buffer)
