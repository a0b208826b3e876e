"""The keys of signatures."""

from tfmini import _missing

DEFAULT_SERVING_SIGNATURE_DEF_KEY = "serving_default"

__getattr__, __dir__ = _missing.namespace(__name__)
