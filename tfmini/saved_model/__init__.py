"""SavedModels, which TensorFlow loads and serves."""

from tfmini._core import missing as _missing
from tfmini._saved_model.files import Asset, LoadOptions, SaveOptions, contains_saved_model

SERVING, DEFAULT_SERVING_SIGNATURE_DEF_KEY = "serve", "serving_default"

__getattr__, __dir__ = _missing.namespace(
    __name__,
    {"load": "tfmini._saved_model.loading", "save": "tfmini._saved_model.saving"},
)
