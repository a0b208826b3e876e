"""Activations, losses, convolutions and pooling."""

import typing as _typing

from tfmini._ops.array.blocks import space_to_batch
from tfmini._ops.math.clip import l2_normalize
from tfmini._ops.math.formulas import approx_max_k, in_top_k, softsign, zero_fraction
from tfmini._ops.math.sorting import top_k
from tfmini._ops.math.special import sigmoid, softplus
from tfmini._ops.math.trigonometry import tanh
from tfmini._ops.nn.activations import crelu, elu, gelu, leaky_relu, relu, relu6, selu, silu
from tfmini._ops.nn.activations import silu as swish
from tfmini._ops.nn.convolution import (
    atrous_conv2d,
    atrous_conv2d_transpose,
    conv1d,
    conv1d_transpose,
    conv2d,
    conv2d_transpose,
    conv3d,
    conv3d_transpose,
    conv_transpose,
    convolution,
    depthwise_conv2d,
    separable_conv2d,
)
from tfmini._ops.nn.ctc import ctc_beam_search_decoder, ctc_greedy_decoder, ctc_loss
from tfmini._ops.nn.layers import (
    batch_normalization,
    bias_add,
    depth_to_space,
    dropout,
    embedding_lookup,
    local_response_normalization,
    moments,
    normalize_moments,
    space_to_depth,
    sufficient_statistics,
    weighted_moments,
)
from tfmini._ops.nn.layers import local_response_normalization as lrn
from tfmini._ops.nn.losses import (
    l2_loss,
    log_poisson_loss,
    scale_regularization_loss,
    sigmoid_cross_entropy_with_logits,
    softmax_cross_entropy_with_logits,
    sparse_softmax_cross_entropy_with_logits,
    weighted_cross_entropy_with_logits,
)
from tfmini._ops.nn.pooling import (
    avg_pool,
    avg_pool1d,
    avg_pool2d,
    avg_pool3d,
    max_pool,
    max_pool1d,
    max_pool2d,
    max_pool3d,
    pool,
)
from tfmini._ops.nn.sampled import nce_loss, sampled_softmax_loss
from tfmini._ops.nn.softmax import log_softmax, softmax

if _typing.TYPE_CHECKING:
    from tfmini._ops.nn.morphology import dilation2d, erosion2d, max_pool_with_argmax
    from tfmini._ops.sparse.embeddings import embedding_lookup_sparse, safe_embedding_lookup_sparse
    from tfmini._training.distribute_loss import compute_average_loss
    from tfmini.nn import experimental
