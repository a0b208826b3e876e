"""Devices, engines and checks."""

import typing as _typing

from tfmini._core.devices import get_soft_device_placement, set_soft_device_placement
from tfmini._engine.device_config import (
    LogicalDevice,
    LogicalDeviceConfiguration,
    PhysicalDevice,
    get_logical_device_configuration,
    get_visible_devices,
    list_logical_devices,
    list_physical_devices,
    set_logical_device_configuration,
    set_visible_devices,
)
from tfmini._engine.settings import (
    functions_run_eagerly,
    run_functions_eagerly,
    set_engine,
    set_runtime_checks,
)
from tfmini._engine.settings import functions_run_eagerly as experimental_functions_run_eagerly
from tfmini._engine.settings import run_functions_eagerly as experimental_run_functions_eagerly

if _typing.TYPE_CHECKING:
    from tfmini._training.distribution.clusters import experimental_connect_to_cluster
    from tfmini.config import experimental, optimizer, threading
