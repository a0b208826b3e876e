"""The release of TensorFlow that tfmini follows, and after the plus sign its own."""

import tfmini as _root

VERSION = _root.__version__
GIT_VERSION = f"v{VERSION}"
