"""Where the other processes of a job are."""

from tfmini._core import missing as _missing
from tfmini._training.distribution.clusters import TFConfigClusterResolver, TPUClusterResolver

__getattr__, __dir__ = _missing.namespace(__name__)
