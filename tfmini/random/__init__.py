"""Random numbers, by TensorFlow's seeding rules."""

import typing as _typing

from tfmini._ops.random.candidates import log_uniform_candidate_sampler, uniform_candidate_sampler
from tfmini._ops.random.counts import (
    gamma,
    poisson,
    stateless_binomial,
    stateless_gamma,
    stateless_poisson,
)
from tfmini._ops.random.distributions import (
    Algorithm,
    categorical,
    fold_in,
    normal,
    shuffle,
    split,
    stateless_categorical,
    stateless_normal,
    stateless_truncated_normal,
    stateless_uniform,
    truncated_normal,
    uniform,
)
from tfmini._ops.random.generator import (
    Generator,
    create_rng_state,
    get_global_generator,
    set_global_generator,
)
from tfmini._ops.random.state import set_seed

if _typing.TYPE_CHECKING:
    from tfmini._ops.random.bounded import stateless_parameterized_truncated_normal
    from tfmini.random import experimental
