"""TensorFlow 1's metrics."""

from tfmini._compat.v1.metrics import (
    accuracy,
    mean,
    mean_absolute_error,
    mean_squared_error,
    precision,
    recall,
    root_mean_squared_error,
)
