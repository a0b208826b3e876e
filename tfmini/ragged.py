"""Tensors whose rows differ in length."""

from tfmini._ops.ragged.arranging import stack
from tfmini._ops.ragged.broadcasting import map_flat_values
from tfmini._ops.ragged.creation import constant
from tfmini._ops.ragged.creation import range_ as range
from tfmini._ops.ragged.indexing import boolean_mask
from tfmini._ops.ragged.partition import row_splits_to_segment_ids, segment_ids_to_row_splits
