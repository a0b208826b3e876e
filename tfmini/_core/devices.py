"""TensorFlow's names for JAX's devices. Nothing here starts a backend before it must."""

from __future__ import annotations

import dataclasses
import functools
import re
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import jax

from tfmini._core.context import HOST, context, setting
from tfmini._core.errors import FailedPreconditionError, InvalidArgumentError, brief, warn

TYPES = ("CPU", "GPU", "TPU")
_DEVICE = re.compile(r"(?:device:([^:]+)|(?:physical_device:)?((?i:[CGT]PU)))(?::(\d+)|:\*)?")

# The settings of JAX that choose another program for the same call.
JAX_DEVICE, PRECISION = jax.default_device, jax.default_matmul_precision
_soft_placement = True
forked = False  # whether this process was forked from one in which XLA ran
has_accelerator = False  # known once there is a default device

# JAX 0.12 has the first of these, and deprecates the second.
_NEW, _OLD = "make_single_device_sharding", "SingleDeviceSharding"
_sharding_on = getattr(jax.sharding, _NEW if hasattr(jax.sharding, _NEW) else _OLD)


@dataclasses.dataclass(frozen=True)
class DeviceSpec:
    """A device's name, taken apart. Any part may be left open.

    >>> tf.DeviceSpec.from_string("/job:worker/gpu:1").replace(task=0).to_string()
    '/job:worker/task:0/device:GPU:1'
    """

    job: str | None = None
    replica: int | None = None
    task: int | None = None
    device_type: str | None = None
    device_index: int | None = None

    def __post_init__(self) -> None:
        if self.device_type in ("cpu", "gpu"):
            object.__setattr__(self, "device_type", self.device_type.upper())

    @classmethod
    def from_string(cls, spec: str) -> DeviceSpec:
        fields: dict[str, Any] = {}
        for part in filter(None, (spec or "").split("/")):
            if found := re.fullmatch(r"(job):([^:]*)|(replica|task):(\d+)", part):
                fields[found[1] or found[3]] = found[2] if found[1] else int(found[4])
            elif (found := _DEVICE.fullmatch(part)) and "device_type" not in fields:
                fields["device_type"] = (found[1] or found[2]).upper()
                fields["device_index"] = found[3] and int(found[3])
            else:
                raise _no_device(spec)
        return cls(**fields)

    def parse_from_string(self, spec: str) -> DeviceSpec:
        return self.from_string(spec)

    def to_string(self) -> str:
        fields = {"job": self.job, "replica": self.replica, "task": self.task}
        if self.device_type is not None:
            index = "*" if self.device_index is None else self.device_index
            fields["device"] = f"{self.device_type}:{index}"
        return "".join(f"/{name}:{value}" for name, value in fields.items() if value is not None)

    def replace(self, **kwargs: Any) -> DeviceSpec:
        return dataclasses.replace(self, **kwargs)

    def make_merged_spec(self, dev: DeviceSpec) -> DeviceSpec:
        """This one, with the parts that `dev` gives in place of its own."""
        return self.replace(**{key: value for key, value in vars(dev).items() if value is not None})


class Device:
    """One JAX device of this process."""

    def __init__(self, device_type: str, number: int, device: jax.Device) -> None:
        self.type, self.label, self.jax = device_type, f"{device_type}:{number}", device
        self.name = f"/job:localhost/replica:0/task:0/device:{self.label}"
        self.sharding = _sharding_on(device)


class MissingDeviceError(InvalidArgumentError, RuntimeError):
    """The device that was asked for does not exist."""


def discover(device_type: str) -> list[jax.Device]:
    """JAX's devices of one type. Tests put CPU devices in the place of accelerators here."""
    try:
        return jax.local_devices(backend=device_type.lower())
    except RuntimeError:
        return []


class _Physical:
    """The devices as they were first found, and what tf.config has made of them."""

    def __init__(self) -> None:
        self.counts: dict[str, int] = {}
        self.started_elsewhere = False  # JAX was in use before, so it cannot start again
        self.hidden: set[tuple[str, int]] = set()
        self.parts: dict[tuple[str, int], int] = {}

    def count(self, device_type: str) -> int:
        if not self.counts:
            self.started_elsewhere = jax_has_started()
            self.counts = {kind: len(discover(kind)) for kind in TYPES}
        return self.counts[device_type]

    def logical(self, device_type: str) -> list[jax.Device]:
        """Each part of a CPU is a device of JAX's, and the parts of a GPU share one."""
        places = [(device_type, number) for number in range(self.count(device_type))]
        parts = [place for place in places for _ in range(self.parts.get(place, 1))]
        found = discover(device_type)
        found = found if device_type == "CPU" else [found[number] for _, number in parts]
        return [device for device, place in zip(found, parts) if place not in self.hidden]


physical = _Physical()


@functools.cache
def devices_of(device_type: str) -> tuple[Device, ...]:
    found = physical.logical(device_type) if device_type in TYPES else []
    return tuple(Device(device_type, number, device) for number, device in enumerate(found))


def are_fixed() -> bool:
    return devices_of.cache_info().currsize > 0


@functools.cache
def default_device() -> Device:
    global has_accelerator
    found = next(each for kind in TYPES[::-1] if (each := devices_of(kind)))[0]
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


def on_cpu() -> bool:
    """Whether kernels should take the forms that suit XLA's CPU."""
    return current_device().type == "CPU"


def jax_has_started() -> bool:
    """Whether JAX has made its backends. It tells that only by refusing to change them."""
    if physical.counts:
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
    found = (d for kind in TYPES for d in devices_of(kind) if sharding.device_set == {d.jax})
    return next(found, None)


def _no_device(name: object) -> ValueError:
    return ValueError(f'device: {brief(name)} names no device. Write "CPU:0" or "/GPU:0".')


def _spec(name: object) -> DeviceSpec:
    text = getattr(name, "name", name)
    if not isinstance(text, str | DeviceSpec):
        raise _no_device(name)
    return DeviceSpec.from_string(text) if isinstance(text, str) else text


def find_device(name: str | DeviceSpec | tuple[str, str]) -> Device:
    spec = _spec(name)
    device_type, number = spec.device_type or current_device().type, spec.device_index or 0
    found = devices_of(device_type)
    if number < len(found):
        return found[number]
    if device_type == "CPU":
        way_out = "For more, use tf.config.set_logical_device_configuration or JAX_NUM_CPU_DEVICES."
    elif found:
        way_out = "Choose one of those."
    else:
        extra = "cuda" if device_type == "GPU" else "tpu"
        way_out = (
            f"If this machine has a {device_type}, install tfmini-jax with its {extra} extra, "
            f'or add JAX\'s plugin: pip install "jax[{"cuda13" if extra == "cuda" else extra}]".'
        )
    present = ", ".join(d.label for kind in TYPES for d in devices_of(kind))
    raise MissingDeviceError(
        f"device: there is no {device_type}:{number}, only {present}. {way_out}"
    )


@functools.cache
def _warn_of_fallback(problem: str) -> None:
    warn(f"{problem} Its ops run on {default_device().label}.")


def device(device_name: Any) -> AbstractContextManager[None]:
    """Run the ops and functions of a `with` block on one device.

    One that is missing gives a warning and the default device, unless soft placement is off.

    >>> with tf.device("CPU:0"):
    ...     tf.ones([2]).device
    '/job:localhost/replica:0/task:0/device:CPU:0'
    """
    if device_name is None:
        return setting(device=None)
    if _spec(device_name).device_type is None:
        return nullcontext()
    try:
        found = find_device(device_name)
    except MissingDeviceError as error:
        if not _soft_placement:
            raise
        _warn_of_fallback(str(error))
        found = default_device()
    # With one device there is nowhere else to be, and calls are quickest outside any scope.
    is_idle = context.graph is None and sum(len(devices_of(kind)) for kind in TYPES) == 1
    return nullcontext() if is_idle else setting(device=found)


def set_soft_device_placement(enabled: bool) -> None:
    """Turn off the fallback from a missing device to the default one.

    >>> tf.config.set_soft_device_placement(True)
    """
    global _soft_placement
    _soft_placement = bool(enabled)


def get_soft_device_placement() -> bool:
    """Whether tf.device of a missing device falls back to the default one.

    >>> tf.config.get_soft_device_placement()
    True
    """
    return _soft_placement
