"""Types that TensorFlow calls experimental."""

import typing as _typing

from tfmini import _missing

if _typing.TYPE_CHECKING:
    from tfmini._data.handles import Optional
    from tfmini._ops.ragged.partition import RowPartition
    from tfmini._ops.ragged.shape import DynamicRaggedShape

__getattr__, __dir__ = _missing.namespace(__name__)
