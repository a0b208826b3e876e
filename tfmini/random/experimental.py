"""A stateless shuffle, and older names of what tf.random has."""

import typing as _typing

from tfmini._ops.random.distributions import Algorithm, stateless_shuffle
from tfmini._ops.random.distributions import fold_in as stateless_fold_in
from tfmini._ops.random.distributions import split as stateless_split
from tfmini._ops.random.generator import (
    Generator,
    create_rng_state,
    get_global_generator,
    set_global_generator,
)

if _typing.TYPE_CHECKING:
    from tfmini._ops.random.bounded import index_shuffle
