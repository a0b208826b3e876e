"""Activations, losses, convolutions and pooling."""

from tfmini._core import missing as _missing
from tfmini._ops.math.clip import l2_normalize
from tfmini._ops.math.sorting import top_k
from tfmini._ops.math.special import sigmoid, softplus
from tfmini._ops.math.trigonometry import tanh
from tfmini._ops.nn.activations import elu, gelu, leaky_relu, relu, relu6, selu, silu
from tfmini._ops.nn.activations import silu as swish
from tfmini._ops.nn.convolution import conv1d, conv2d, conv2d_transpose, depthwise_conv2d
from tfmini._ops.nn.layers import (
    batch_normalization,
    bias_add,
    depth_to_space,
    dropout,
    embedding_lookup,
    moments,
    space_to_depth,
)
from tfmini._ops.nn.losses import (
    l2_loss,
    sigmoid_cross_entropy_with_logits,
    softmax_cross_entropy_with_logits,
    sparse_softmax_cross_entropy_with_logits,
)
from tfmini._ops.nn.pooling import avg_pool, avg_pool2d, max_pool, max_pool2d
from tfmini._ops.nn.softmax import log_softmax, softmax

__getattr__, __dir__ = _missing.namespace(
    __name__, {"compute_average_loss": "tfmini._training.distribute_loss"}
)
