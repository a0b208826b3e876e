"""Older spellings of the strategies."""

from tfmini._core import missing as _missing
from tfmini._training.distribution.strategy import (
    MultiWorkerMirroredStrategy,
    TPUStrategy,
    ValueContext,
)

__getattr__, __dir__ = _missing.namespace(__name__)
