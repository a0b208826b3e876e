"""Activations, losses, convolutions and pooling."""

from tfmini._core import missing as _missing
from tfmini._ops.activations import elu, gelu, leaky_relu, relu, relu6, selu, silu
from tfmini._ops.activations import silu as swish
from tfmini._ops.clip import l2_normalize
from tfmini._ops.convolution import conv1d, conv2d, conv2d_transpose, depthwise_conv2d
from tfmini._ops.layers import (
    batch_normalization,
    bias_add,
    depth_to_space,
    dropout,
    embedding_lookup,
    moments,
    space_to_depth,
)
from tfmini._ops.losses import (
    l2_loss,
    sigmoid_cross_entropy_with_logits,
    softmax_cross_entropy_with_logits,
    sparse_softmax_cross_entropy_with_logits,
)
from tfmini._ops.pooling import avg_pool, avg_pool2d, max_pool, max_pool2d
from tfmini._ops.softmax import log_softmax, softmax
from tfmini._ops.sorting import top_k
from tfmini._ops.special import sigmoid, softplus
from tfmini._ops.trigonometry import tanh

__getattr__, __dir__ = _missing.namespace(
    __name__, {"compute_average_loss": "tfmini._training.distribute_loss"}
)
