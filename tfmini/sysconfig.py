"""How this installation was built."""

from tfmini import _missing
from tfmini._engine.options import get_build_info

__getattr__, __dir__ = _missing.namespace(__name__)
