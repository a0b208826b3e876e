"""Where the other processes of a job are."""

from tfmini._training.distribution.clusters import TFConfigClusterResolver, TPUClusterResolver
