"""Checkpoints, and the protocol buffers of record files."""

from tfmini._checkpoint.checkpoint import Checkpoint, CheckpointManager, CheckpointOptions
from tfmini._checkpoint.directory import (
    get_checkpoint_state,
    latest_checkpoint,
    list_variables,
    load_checkpoint,
    load_variable,
)
from tfmini._checkpoint.objects import TrackableView
from tfmini._core import missing as _missing

__getattr__, __dir__ = _missing.namespace(
    __name__,
    _missing.homes(
        {
            "_io.protos": """BytesList Example Feature FeatureList FeatureLists Features FloatList
                Int64List SequenceExample""",
            "_training.distribution.clusters": "ClusterSpec",
            "_training.moving_average": "ExponentialMovingAverage",
        }
    ),
)
