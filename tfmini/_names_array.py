"""Part of the root export list."""

from tfmini._ops.bitcast import bitcast
from tfmini._ops.gather import gather, gather_nd
from tfmini._ops.grids import eye, linspace, meshgrid, one_hot, sequence_mask
from tfmini._ops.masks import boolean_mask, unique, unique_with_counts, where
from tfmini._ops.pad import pad
from tfmini._ops.repeat import repeat
from tfmini._ops.roll import reverse_sequence, roll
from tfmini._ops.scatter_nd import (
    scatter_nd,
    tensor_scatter_nd_add,
    tensor_scatter_nd_max,
    tensor_scatter_nd_min,
    tensor_scatter_nd_sub,
    tensor_scatter_nd_update,
)
from tfmini._ops.shapes import shape_n
from tfmini._ops.slices import slice, strided_slice
from tfmini._ops.split import split
from tfmini._ops.tile import broadcast_dynamic_shape, broadcast_static_shape, broadcast_to, tile
