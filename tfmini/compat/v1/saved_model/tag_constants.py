"""The tags of meta graphs."""

from tfmini import _missing

SERVING, TRAINING = "serve", "train"

__getattr__, __dir__ = _missing.namespace(__name__)
