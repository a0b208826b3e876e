"""Root names of training."""

from tfmini._training.module import Module, name_scope
