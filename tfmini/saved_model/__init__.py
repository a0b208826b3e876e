"""SavedModels, which TensorFlow loads and serves."""

import typing as _typing

from tfmini import _missing
from tfmini._saved_model.files import Asset, LoadOptions, SaveOptions, contains_saved_model

SERVING, DEFAULT_SERVING_SIGNATURE_DEF_KEY = "serve", "serving_default"

if _typing.TYPE_CHECKING:
    from tfmini._saved_model.loading import load
    from tfmini._saved_model.saving import save
    from tfmini.saved_model import experimental

__getattr__, __dir__ = _missing.namespace(__name__)
