"""TPUs."""

from tfmini.tpu import experimental
