"""Arrays on their way to and from JAX."""

from __future__ import annotations

from typing import Any

import jax

from tfmini._core.devices import Device, default_device, device_of
from tfmini._core.dtypes import as_dtype
from tfmini._core.errors import ArgumentError
from tfmini._core.values import DATA, JAX_TRACER, Buffer, Concrete, Kind


def from_jax(array: Any) -> Concrete:
    """Adopt a JAX array or tracer, with no copy."""
    traced = isinstance(array, jax.core.Tracer)
    buffer = Buffer(array, None if traced else device_of(array.sharding))
    buffer.exposed = True
    origin = JAX_TRACER if traced else DATA
    return Concrete(Kind(as_dtype(array.dtype), array.shape, array.shape, origin), buffer)


def put(array: Any, device: Device) -> jax.Array:
    """`array` on `device`: never narrowed to 32 bits, and not a tracer under a user's jax.jit."""
    with jax.enable_x64(True), jax.ensure_compile_time_eval():
        return jax.device_put(array, device.sharding)


def to_jax(value: Concrete) -> jax.Array:
    if value.dtype.numpy.hasobject:
        raise ArgumentError(f"to_jax: JAX has no {value.dtype.name} arrays. Use .numpy().")
    buffer = value.buffer
    buffer.exposed = True
    if buffer.host is not None and (buffer.device is None or value.kind.stored != value.shape):
        return put(value.numpy(), buffer.device or default_device())
    if value.kind.stored == value.shape:
        return buffer.array
    with jax.enable_x64(True):
        return buffer.array.reshape(value.shape)


def moved(value: Any, device: Device) -> Any:
    """`value` on `device`, if it is something that a device can hold."""
    if not isinstance(value, Concrete) or value.dtype.numpy.hasobject:
        return value
    if value.buffer.device is device or value.kind.origin is not DATA:
        return value
    buffer = Buffer(put(value.buffer.array, device), device)
    buffer.exposed = value.buffer.exposed = True  # CPU devices may share the memory
    return Concrete(value.kind, buffer)
