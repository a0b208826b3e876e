"""Starting a TPU."""

from tfmini import _missing
from tfmini._training.distribution.clusters import initialize_tpu_system

__getattr__, __dir__ = _missing.namespace(__name__)
