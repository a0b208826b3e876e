"""tf.config's devices: which are used, how they are split, and how their memory is taken.

Listing the physical devices starts JAX, which reads such settings only then. So until the first op
a change makes it start again.
"""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.extend.backend

from tfmini._core import devices, nest
from tfmini._core.devices import TYPES, devices_of, find_device, physical
from tfmini._core.errors import brief, warn


class PhysicalDevice(NamedTuple):
    """A device of this machine."""

    name: str
    device_type: str


class LogicalDevice(NamedTuple):
    """A device that tf.device can name."""

    name: str
    device_type: str


class LogicalDeviceConfiguration(NamedTuple):
    """One logical device of a physical one. `memory_limit` is in MiB, and for GPUs only."""

    memory_limit: float | None = None
    experimental_priority: int | None = None
    experimental_device_ordinal: int | None = None


_growing: dict[PhysicalDevice, bool] = {}
_configured: dict[PhysicalDevice, list[LogicalDeviceConfiguration]] = {}
_shares: dict[PhysicalDevice, float] = {}  # of each limited GPU's memory


def _types(device_type: str | None) -> list[str]:
    return [kind for kind in TYPES if device_type in (None, kind)]


def list_physical_devices(device_type: str | None = None) -> list[PhysicalDevice]:
    """The devices of this process, or those of one type.

    >>> tf.config.list_physical_devices("CPU")[0]
    PhysicalDevice(name='/physical_device:CPU:0', device_type='CPU')
    """
    labels = [(kind, n) for kind in _types(device_type) for n in range(physical.count(kind))]
    return [PhysicalDevice(f"/physical_device:{kind}:{n}", kind) for kind, n in labels]


def list_logical_devices(device_type: str | None = None) -> list[LogicalDevice]:
    """The devices that tf.device can name, or those of one type. Their set is fixed from now on.

    >>> tf.config.list_logical_devices("CPU")[0]
    LogicalDevice(name='/device:CPU:0', device_type='CPU')
    """
    found = [device for kind in _types(device_type) for device in devices_of(kind)]
    return [LogicalDevice(f"/device:{device.label}", device.type) for device in found]


def _place(device: PhysicalDevice, op: str) -> tuple[str, int]:
    if device not in list_physical_devices():
        raise ValueError(
            f"{op}: {brief(device)} is no physical device. Pass an item of "
            "tf.config.list_physical_devices()."
        )
    return device[1], int(device[0].rpartition(":")[2])


def require_unused(op: str, restarts: bool = False) -> None:
    theirs = restarts and (physical.started_elsewhere or jax.live_arrays())
    if devices.are_fixed() or theirs:
        raise RuntimeError(
            f"{op}: devices cannot be modified after being initialized, and "
            f"{'JAX' if theirs else 'an op, or list_logical_devices,'} has used them. Call this at "
            "the start of the program."
        )


def restart(**jax_settings: object) -> None:
    jax.extend.backend.clear_backends()
    for name, value in jax_settings.items():
        jax.config.update(name, value)
    devices.discover("CPU")


def get_visible_devices(device_type: str | None = None) -> list[PhysicalDevice]:
    """The physical devices that are used.

    >>> tf.config.get_visible_devices("CPU") == tf.config.list_physical_devices("CPU")
    True
    """
    found = list_physical_devices(device_type)
    return [device for device in found if _place(device, "") not in physical.hidden]


def set_visible_devices(devices: object, device_type: str | None = None) -> None:
    """Use only these of the physical devices, or of those of one type. Call it before any op.

    >>> tf.config.set_visible_devices(tf.config.list_physical_devices())
    """
    op = "set_visible_devices"
    given = [devices] if isinstance(devices, PhysicalDevice) else nest.listed(devices)
    kept = {_place(device, op) for device in given}
    if device_type is not None and any(kind != device_type for kind, _ in kept):
        raise ValueError(f"{op}: `devices` is {brief(given)}, but not all are of {device_type}.")
    changed = {_place(device, op) for device in list_physical_devices(device_type)}
    hidden = (physical.hidden - changed) | (changed - kept)
    if all(("CPU", number) in hidden for number in range(physical.count("CPU"))):
        hidden.remove(("CPU", 0))  # strings and pipelines need it
    if hidden != physical.hidden:
        require_unused(op)
        physical.hidden = hidden


def _set_gpu_memory() -> None:
    """JAX has one setting for all the GPUs of a process, so the greatest limit holds for each."""
    options: dict[str, bool | float] = {"preallocate": not any(_growing.values())}
    options |= {"memory_fraction": max(_shares.values())} if _shares else {}
    restart(jax_pjrt_client_create_options=options)


def get_memory_growth(device: PhysicalDevice) -> bool | None:
    """What set_memory_growth has set for a device.

    >>> tf.config.experimental.get_memory_growth(tf.config.list_physical_devices("CPU")[0])
    """
    _place(device, "get_memory_growth")
    return _growing.get(device)


def set_memory_growth(device: PhysicalDevice, enable: bool) -> None:
    """Take the memory of GPUs as it is needed, and not three quarters of it at once.

    >>> for gpu in tf.config.list_physical_devices("GPU"):
    ...     tf.config.experimental.set_memory_growth(gpu, True)
    """
    op = "set_memory_growth"
    if _place(device, op)[0] != "GPU" or device in _configured:
        raise ValueError(f"{op}: `device` is {device.name}, but must be a GPU with no limit set.")
    changes = any(_growing.values()) != any((_growing | {device: bool(enable)}).values())
    if changes:
        require_unused(op, restarts=True)
    _growing[device] = bool(enable)
    if changes:
        _set_gpu_memory()


def get_logical_device_configuration(
    device: PhysicalDevice,
) -> list[LogicalDeviceConfiguration] | None:
    """What set_logical_device_configuration has set for a device.

    >>> tf.config.get_logical_device_configuration(tf.config.list_physical_devices("CPU")[0])
    """
    _place(device, "get_logical_device_configuration")
    return _configured.get(device)


def set_logical_device_configuration(
    device: PhysicalDevice, logical_devices: Sequence[LogicalDeviceConfiguration]
) -> None:
    """Split a CPU into several devices, or limit and split a GPU's memory. Call it before any op.

    The parts of a GPU share the sum of their limits.
    """
    op, parts = "set_logical_device_configuration", list(logical_devices)
    kind, number = _place(device, op)
    limits = [part.memory_limit for part in parts if isinstance(part, LogicalDeviceConfiguration)]
    fits = all(x is None if kind == "CPU" else x is not None and x > 0 for x in limits)
    if (
        kind == "TPU"
        or not parts
        or len(limits) < len(parts)
        or not fits
        or any(any(p[1:]) for p in parts)
    ):
        raise ValueError(
            f"{op}: `logical_devices` is {brief(parts)} for {device.name}. Give a list of "
            "LogicalDeviceConfiguration: with nothing set for a CPU, and with a positive "
            "`memory_limit` alone for a GPU."
        )
    if _configured.get(device) == parts:
        return
    require_unused(op, restarts=True)
    if kind == "GPU":
        _shares[device] = min(sum(x or 0 for x in limits) * 2**20 / _memory(number), 1.0)
    _configured[device], physical.parts[kind, number] = parts, len(parts)
    if kind == "GPU":
        _set_gpu_memory()
    else:
        count = sum(physical.parts.get((kind, n), 1) for n in range(physical.count(kind)))
        restart(jax_num_cpu_devices=count)


def _memory(number: int) -> float:
    """All the bytes of a GPU. JAX tells only how many it may take."""
    names = "XLA_CLIENT_MEM_FRACTION", "XLA_PYTHON_CLIENT_MEM_FRACTION"
    share = max(_shares.values(), default=next(filter(None, map(os.environ.get, names)), 0.75))
    return _statistics(devices.discover("GPU")[number], "memory_limit")["bytes_limit"] / float(
        share
    )


def _statistics(device: jax.Device, op: str) -> dict[str, int]:
    found = device.memory_stats()
    if not found:
        raise ValueError(
            f"{op}: XLA keeps no count of the memory of {device}. Name a GPU or a TPU."
        )
    return found


def get_memory_info(device: str) -> dict[str, int]:
    """The bytes in use on an accelerator: `{"current": ..., "peak": ...}`."""
    found = _statistics(find_device(device).jax, "get_memory_info")
    return {"current": found["bytes_in_use"], "peak": found["peak_bytes_in_use"]}


def get_memory_usage(device: str) -> int:
    """The bytes now in use on an accelerator."""
    return get_memory_info(device)["current"]


def reset_memory_stats(device: str) -> None:
    """Start get_memory_info's peak anew, where XLA can. Elsewhere it warns."""
    found = find_device(device).jax
    _statistics(found, "reset_memory_stats")
    if hasattr(found, "clear_memory_stats"):
        found.clear_memory_stats()
    else:
        warn("reset_memory_stats: this JAX cannot, so the peak still counts from the start.")


def get_device_details(device: PhysicalDevice) -> dict[str, object]:
    """An accelerator's `device_name`, and a GPU's `compute_capability`.

    >>> tf.config.experimental.get_device_details(tf.config.list_physical_devices("CPU")[0])
    {}
    """
    kind, number = _place(device, "get_device_details")
    if kind == "CPU":
        return {}
    found = devices.discover(kind)[number]
    version = str(getattr(found, "compute_capability", "")).split(".")
    capability = {"compute_capability": tuple(map(int, version))} if version[0].isdigit() else {}
    return {"device_name": found.device_kind, **capability}


def gpu_device_name() -> str:
    """The name of the first GPU, or "" if there is none.

    >>> tf.test.gpu_device_name() in ("", "/device:GPU:0")
    True
    """
    return next((device.name for device in list_logical_devices("GPU")), "")


def is_gpu_available(
    cuda_only: bool = False, min_cuda_compute_capability: tuple[int, int] | None = None
) -> bool:
    """Whether there is a GPU, of at least this compute capability.

    >>> tf.test.is_gpu_available() == bool(tf.config.list_logical_devices("GPU"))
    True
    """
    least = min_cuda_compute_capability or ((0, 0) if cuda_only else ())
    details = map(get_device_details, get_visible_devices("GPU"))
    return any(each.get("compute_capability", ()) >= tuple(least) for each in details)  # type: ignore[operator]
