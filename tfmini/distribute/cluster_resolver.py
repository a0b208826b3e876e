"""Where the other processes of a job are."""

from tfmini import _missing
from tfmini._training.distribution.clusters import TFConfigClusterResolver, TPUClusterResolver

__getattr__, __dir__ = _missing.namespace(__name__)
