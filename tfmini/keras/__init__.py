"""Keras 3 on tfmini. It is imported when one of its names is first asked for."""

from tfmini._compat.keras import loading as _loading
from tfmini.keras import backend

__getattr__, __dir__ = _loading.namespace(__name__)
