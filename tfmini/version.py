"""The release of TensorFlow that tfmini follows, and after the plus sign its own."""

import tfmini as _root
from tfmini import _missing

VERSION = _root.__version__
GIT_VERSION = f"v{VERSION}"

__getattr__, __dir__ = _missing.namespace(__name__)
