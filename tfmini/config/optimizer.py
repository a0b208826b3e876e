"""When programs are compiled."""

from tfmini._engine.options import (
    get_experimental_options,
    get_jit,
    set_experimental_options,
    set_jit,
)
