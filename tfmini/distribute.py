"""Data-parallel training, on several devices and several hosts."""

from tfmini._core import missing as _missing
from tfmini._training.distribution.collectives import ReduceOp
from tfmini._training.distribution.inputs import InputContext
from tfmini._training.distribution.strategy import (
    MirroredStrategy,
    MultiWorkerMirroredStrategy,
    OneDeviceStrategy,
    Strategy,
    get_replica_context,
    get_strategy,
    has_strategy,
)

__getattr__, __dir__ = _missing.namespace(__name__)
