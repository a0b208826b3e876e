"""Devices, their memory and their precision."""

from tfmini._core import missing as _missing
from tfmini._core.devices import list_logical_devices, list_physical_devices

__getattr__, __dir__ = _missing.namespace(__name__)
