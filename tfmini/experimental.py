"""Types that TensorFlow calls experimental."""

import typing as _typing

if _typing.TYPE_CHECKING:
    from tfmini._data.handles import Optional
    from tfmini._ops.ragged.partition import RowPartition
    from tfmini._ops.ragged.shape import DynamicRaggedShape
