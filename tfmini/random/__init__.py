"""Random numbers, by TensorFlow's seeding rules."""

from tfmini._core import missing as _missing
from tfmini._ops.random.candidates import log_uniform_candidate_sampler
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

__getattr__, __dir__ = _missing.namespace(__name__)
