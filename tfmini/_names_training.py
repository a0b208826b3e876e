"""Root names of training."""

from tfmini._training.initializers import (
    constant_initializer,
    ones_initializer,
    random_normal_initializer,
    random_uniform_initializer,
    zeros_initializer,
)
from tfmini._training.module import Module, name_scope
