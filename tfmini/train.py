"""Checkpoints, and the protocol buffers of record files."""

import typing as _typing

from tfmini._checkpoint.checkpoint import Checkpoint, CheckpointManager, CheckpointOptions
from tfmini._checkpoint.directory import (
    checkpoints_iterator,
    get_checkpoint_state,
    latest_checkpoint,
    list_variables,
    load_checkpoint,
    load_variable,
)
from tfmini._checkpoint.objects import TrackableView

if _typing.TYPE_CHECKING:
    from tfmini._io.protos import (
        BytesList,
        Example,
        Feature,
        FeatureList,
        FeatureLists,
        Features,
        FloatList,
        Int64List,
        SequenceExample,
    )
    from tfmini._training.distribution.clusters import ClusterSpec
    from tfmini._training.moving_average import ExponentialMovingAverage
