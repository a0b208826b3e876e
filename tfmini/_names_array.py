"""Part of the root export list."""

from tfmini._ops.gather import gather, gather_nd
from tfmini._ops.grids import one_hot
from tfmini._ops.pad import pad
from tfmini._ops.split import split
from tfmini._ops.tile import broadcast_dynamic_shape, broadcast_static_shape, broadcast_to, tile
