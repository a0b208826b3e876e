"""tf.test, with TensorFlow 1's names and arguments."""

import importlib as _importlib

from tfmini._compat.v1 import names as _names

_find, __dir__ = _names.namespace(__name__)


def __getattr__(name: str) -> object:
    return _importlib.import_module("unittest.mock") if name == "mock" else _find(name)
