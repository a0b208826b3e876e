from tfmini._ops.einsum import einsum
from tfmini._ops.norm import norm
from tfmini._ops.tensordot import tensordot
