"""TensorFlow's names for JAX's devices. Nothing here starts a backend before it must."""

from __future__ import annotations

import functools
import re
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple

import jax

from tfmini._core.context import HOST, context, setting
from tfmini._core.errors import FailedPreconditionError, InvalidArgumentError, brief

_TYPES = ("CPU", "GPU", "TPU")
_NAME = re.compile(
    r"(?:/?(?:job|replica|task):\w+)*/?(?:(?:physical_)?device:)?([a-z_]+)(?::(\d+|\*))?", re.I
)

# The settings of JAX that choose another program for the same call.
JAX_DEVICE, PRECISION = jax.default_device, jax.default_matmul_precision
forked = False  # whether this process was forked from one in which XLA ran
has_accelerator = False  # known once there is a default device

# JAX 0.12 has the first of these, and deprecates the second.
_NEW, _OLD = "make_single_device_sharding", "SingleDeviceSharding"
_sharding_on = getattr(jax.sharding, _NEW if hasattr(jax.sharding, _NEW) else _OLD)


class Device:
    """One JAX device of this process."""

    def __init__(self, device_type: str, number: int, device: Any) -> None:
        self.type, self.label, self.jax = device_type, f"{device_type}:{number}", device
        self.name = f"/job:localhost/replica:0/task:0/device:{self.label}"
        self.sharding = _sharding_on(device)


class MissingDeviceError(InvalidArgumentError, RuntimeError):
    """The device that was asked for does not exist."""


class PhysicalDevice(NamedTuple):
    """A device of this machine."""

    name: str
    device_type: str


class LogicalDevice(NamedTuple):
    """A device that tf.device can name."""

    name: str
    device_type: str


@functools.cache
def devices_of(device_type: str) -> tuple[Device, ...]:
    try:
        found = jax.local_devices(backend=device_type.lower()) if device_type in _TYPES else []
    except RuntimeError:
        found = []
    return tuple(Device(device_type, number, device) for number, device in enumerate(found))


@functools.cache
def default_device() -> Device:
    global has_accelerator
    found = next(each for kind in _TYPES[::-1] if (each := devices_of(kind)))[0]
    has_accelerator = found.type != "CPU"
    return found


def current_device() -> Device:
    """Where an op would run now: under tf.device, under jax.default_device, or by default."""
    default, scope, chosen = default_device(), context.device, JAX_DEVICE.value
    if isinstance(scope, Device):
        return scope
    if scope is HOST:
        return devices_of("CPU")[0]
    if chosen is None:
        return default
    chosen = jax.local_devices(backend=chosen)[0] if isinstance(chosen, str) else chosen
    return device_of(_sharding_on(chosen)) or default


def matmul_precision(device: Device) -> str | None:
    """That of float32 products: what JAX is set to, or else the device's own."""
    return PRECISION.value


def on_cpu() -> bool:
    """Whether kernels should take the forms that suit XLA's CPU."""
    return current_device().type == "CPU"


def jax_has_started() -> bool:
    """Whether JAX has made its backends. It tells that only by refusing to change them."""
    if devices_of.cache_info().currsize:
        return True
    count = jax.config.values["jax_num_cpu_devices"]
    try:
        jax.config.update("jax_num_cpu_devices", abs(count) + 1)
    except RuntimeError:
        return True
    jax.config.update("jax_num_cpu_devices", count)
    return False


def refuse_after_fork(action: str) -> None:
    if forked:
        raise FailedPreconditionError(
            f"{action} needs XLA, whose threads did not survive os.fork, so this process runs on "
            'NumPy alone. Start it with multiprocessing.get_context("spawn") instead.'
        )


@functools.cache
def device_of(sharding: Any) -> Device | None:
    """The device that holds an array with this sharding, if exactly one does."""
    found = (d for kind in _TYPES for d in devices_of(kind) if sharding.device_set == {d.jax})
    return next(found, None)


def find_device(name: Any) -> Device:
    text = getattr(name, "name", name)
    match = _NAME.fullmatch(text) if isinstance(text, str) else None
    if match is None or match[1].upper() not in _TYPES:
        raise ValueError(f'device: {brief(name)} names no device. Write "CPU:0" or "/GPU:0".')
    device_type, number = match[1].upper(), int((match[2] or "0").replace("*", "0"))
    found = devices_of(device_type)
    if number < len(found):
        return found[number]
    if device_type == "CPU":
        way_out = "Set JAX_NUM_CPU_DEVICES before starting Python to get more CPU devices."
    elif found:
        way_out = "Choose one of those."
    else:
        extra = "cuda" if device_type == "GPU" else "tpu"
        way_out = (
            f"If this machine has a {device_type}, install tfmini-jax with its {extra} extra, "
            f'or add JAX\'s plugin: pip install "jax[{"cuda13" if extra == "cuda" else extra}]".'
        )
    present = ", ".join(d.label for kind in _TYPES for d in devices_of(kind))
    raise MissingDeviceError(
        f"device: there is no {device_type}:{number}, only {present}. {way_out}"
    )


def device(device_name: Any) -> AbstractContextManager[None]:
    """Run the ops and functions of a `with` block on one device.

    A compiled function runs whole on the device of its caller.

    >>> with tf.device("CPU:0"):
    ...     tf.ones([2]).device
    '/job:localhost/replica:0/task:0/device:CPU:0'
    """
    if device_name == "":
        return nullcontext()
    return setting(device=None if device_name is None else find_device(device_name))


def _listed(device_type: str | None) -> list[Device]:
    return [d for kind in _TYPES if device_type in (None, kind) for d in devices_of(kind)]


def list_physical_devices(device_type: str | None = None) -> list[PhysicalDevice]:
    """The devices of this process, or those of one type.

    >>> tf.config.list_physical_devices("CPU")[0]
    PhysicalDevice(name='/physical_device:CPU:0', device_type='CPU')
    """
    return [PhysicalDevice(f"/physical_device:{d.label}", d.type) for d in _listed(device_type)]


def list_logical_devices(device_type: str | None = None) -> list[LogicalDevice]:
    """The devices that tf.device can name, or those of one type.

    >>> tf.config.list_logical_devices("CPU")[0]
    LogicalDevice(name='/device:CPU:0', device_type='CPU')
    """
    return [LogicalDevice(f"/device:{d.label}", d.type) for d in _listed(device_type)]
