"""How this installation was built."""

from tfmini._engine.options import get_build_info
