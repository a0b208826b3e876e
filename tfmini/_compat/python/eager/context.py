"""The eager runtime, of which tfmini has only the current device."""

from __future__ import annotations

from contextlib import AbstractContextManager

from tfmini._core import context as current
from tfmini._core.context import executing_eagerly
from tfmini._core.devices import Device, DeviceSpec
from tfmini._graph.v1.graph import get_default_graph

eager_mode = current.init_scope
TF_ListPluggablePhysicalDevices = list  # JAX's plug-ins show as GPUs and TPUs


def get_device_name() -> str:
    device = current.context.device
    return device.name if isinstance(device, Device) else ""


def graph_mode() -> AbstractContextManager[object]:
    return get_default_graph().as_default()


def async_wait() -> None:
    """Errors are raised by the call that causes them, so there is nothing to wait for."""


class context:
    executing_eagerly = staticmethod(executing_eagerly)

    @property
    def device_spec(self) -> DeviceSpec:
        return DeviceSpec.from_string(get_device_name())

    def clear_kernel_cache(self) -> None:
        """Executables are shared by all models, and the cache bounds itself."""
