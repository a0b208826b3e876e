"""Types that TensorFlow calls experimental."""

from tfmini._core import missing as _missing

__getattr__, __dir__ = _missing.namespace(
    __name__,
    {
        "DynamicRaggedShape": "tfmini._ops.ragged.shape",
        "Optional": "tfmini._data.optional",
        "RowPartition": "tfmini._ops.ragged.partition",
    },
)
