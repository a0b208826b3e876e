"""SavedModels, which TensorFlow loads and serves."""

import typing as _typing

from tfmini._saved_model.files import Asset, LoadOptions, SaveOptions, contains_saved_model

SERVING, DEFAULT_SERVING_SIGNATURE_DEF_KEY = "serve", "serving_default"
TRAINING, GPU, TPU = "train", "gpu", "tpu"
SAVED_MODEL_FILENAME_PB, SAVED_MODEL_FILENAME_PBTXT = "saved_model.pb", "saved_model.pbtxt"
ASSETS_DIRECTORY, ASSETS_KEY, SAVED_MODEL_SCHEMA_VERSION = "assets", "saved_model_assets", 1
DEBUG_DIRECTORY, DEBUG_INFO_FILENAME_PB = "debug", "saved_model_debug_info.pb"
VARIABLES_DIRECTORY = VARIABLES_FILENAME = "variables"
CLASSIFY_INPUTS = PREDICT_INPUTS = REGRESS_INPUTS = "inputs"
PREDICT_OUTPUTS = REGRESS_OUTPUTS = "outputs"
CLASSIFY_OUTPUT_CLASSES, CLASSIFY_OUTPUT_SCORES = "classes", "scores"
CLASSIFY_METHOD_NAME, PREDICT_METHOD_NAME, REGRESS_METHOD_NAME = (
    f"tensorflow/serving/{method}" for method in ("classify", "predict", "regress")
)

if _typing.TYPE_CHECKING:
    from tfmini._saved_model.loading import load
    from tfmini._saved_model.saving import save
    from tfmini.saved_model import experimental
