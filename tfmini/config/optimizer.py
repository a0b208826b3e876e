"""When programs are compiled."""

from tfmini import _missing
from tfmini._engine.options import (
    get_experimental_options,
    get_jit,
    set_experimental_options,
    set_jit,
)

__getattr__, __dir__ = _missing.namespace(__name__)
