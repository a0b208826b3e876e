"""Devices, engines and checks."""

from tfmini._core import missing as _missing
from tfmini._core.devices import (
    LogicalDevice,
    PhysicalDevice,
    list_logical_devices,
    list_physical_devices,
)
from tfmini._engine.settings import (
    functions_run_eagerly,
    run_functions_eagerly,
    set_engine,
    set_runtime_checks,
)

__getattr__, __dir__ = _missing.namespace(__name__)
