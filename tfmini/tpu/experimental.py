"""Starting a TPU."""

from tfmini._training.distribution.clusters import initialize_tpu_system
