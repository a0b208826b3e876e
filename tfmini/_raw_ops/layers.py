"""Op types of neural networks."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import tfmini as tf
from tfmini._core.errors import UnimplementedError
from tfmini._core.tensor import Tensor
from tfmini._raw_ops.table import by_name, pulled_back, raw_op, raw_ops, static

_SELU_SCALE, _SELU_FLOOR = 1.0507009873554805, 1.7580993408473768


def _padding(padding: str, explicit: Any) -> Any:
    return [explicit[i : i + 2] for i in range(0, len(explicit), 2)] if explicit else padding


def _convolve(kind: str, x: Tensor, filters: Tensor, **attrs: Any) -> Tensor:
    padding = _padding(attrs["padding"], attrs.get("explicit_paddings"))
    rest = attrs["strides"], padding, attrs["data_format"], attrs["dilations"]
    return getattr(tf.nn, kind)(x, filters, *rest)


def _convolutions(kind: str, forward: str, version: str = "") -> None:
    convolve = functools.partial(_convolve, kind)

    @raw_op(f"{forward}BackpropInput{version}")
    def _for_input(sizes: Tensor, filters: Tensor, g: Tensor, **attrs: object) -> Tensor:
        sizes = tf.concat([tf.shape(g, sizes.dtype)[:1], sizes[1:]], 0)  # its own batch may be -1
        return pulled_back(lambda x: convolve(x, filters, **attrs), tf.zeros(sizes, g.dtype), g)

    @raw_op(f"{forward}BackpropFilter{version}")
    def _for_filters(x: Tensor, sizes: Tensor, g: Tensor, **attrs: object) -> Tensor:
        return pulled_back(lambda w: convolve(x, w, **attrs), tf.zeros(sizes, g.dtype), g)

    raw_ops({forward: convolve})


_convolutions("conv2d", "Conv2D")
_convolutions("conv3d", "Conv3D", "V2")
_convolutions("depthwise_conv2d", "DepthwiseConv2dNative")


def _pool(kind: str, x: Tensor, **attrs: Any) -> Tensor:
    padding = _padding(attrs["padding"], attrs.get("explicit_paddings"))
    x = tf.ensure_shape(x, [None] * len(attrs["ksize"])) if x.shape.rank is None else x
    return getattr(tf.nn, kind)(x, attrs["ksize"], attrs["strides"], padding, attrs["data_format"])


_max_pool, _avg_pool = functools.partial(_pool, "max_pool"), functools.partial(_pool, "avg_pool")


@raw_op("MaxPoolV2")
def _max_pool_of_tensors(x: Tensor, ksize: Tensor, strides: Tensor, **attrs: object) -> Tensor:
    return _max_pool(x, ksize=static(ksize, "ksize"), strides=static(strides, "strides"), **attrs)


def _channel_view(x: Tensor, data_format: str) -> tuple[list[int], Callable[[Tensor], Tensor]]:
    """The axes other than the channels, and how to line a vector up with those."""
    rank, first = len(data_format), data_format.startswith("NC")
    axes = [axis for axis in range(rank) if axis != (1 if first else rank - 1)]
    return axes, lambda v: tf.reshape(v, [-1, *[1] * (rank - 2)]) if first else v


@raw_op("FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3")
def _batch_norm(
    x: Tensor, scale: Tensor, offset: Tensor, mean: Tensor, variance: Tensor, **attrs: Any
) -> list[Tensor]:
    (axes, lined), wide = _channel_view(x, attrs["data_format"]), tf.cast(x, scale.dtype)
    used = reported = [mean, variance]
    if attrs["is_training"]:
        used, share = list(tf.nn.moments(wide, axes)), attrs.get("exponential_avg_factor", 1)
        count = tf.cast(tf.size(x) // tf.size(scale), scale.dtype)
        new = [used[0], used[1] * count / tf.maximum(count - 1, 1)]
        reported = new if share == 1 else [a + share * (b - a) for a, b in zip(reported, new)]
    mean, variance, offset, scale = map(lined, (*used, offset, scale))
    y = tf.nn.batch_normalization(wide, mean, variance, offset, scale, attrs["epsilon"])
    return [y, *reported, *used, tf.zeros([0])]


@raw_op("FusedBatchNormGrad", "FusedBatchNormGradV2", "FusedBatchNormGradV3")
def _batch_norm_gradient(g: Tensor, x: Tensor, scale: Tensor, *saved: Tensor, **attrs: Any) -> Any:
    def normalized(sources: list[Tensor]) -> Tensor:
        return tf.cast(_batch_norm(*sources, *saved[:2], **attrs)[0], g.dtype)

    return *pulled_back(normalized, [x, scale, tf.zeros_like(scale)], g), *[tf.zeros([0])] * 2


@raw_op("BiasAddGrad")
def _bias_gradient(g: Tensor, data_format: str) -> Tensor:
    axes, is_first = tf.range(tf.rank(g)), data_format == "NCHW"
    return tf.reduce_sum(g, tf.concat([axes[:1], axes[2:]], 0) if is_first else axes[:-1])


@raw_op("SoftmaxCrossEntropyWithLogits")
def _cross_entropy(logits: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    return tf.nn.softmax_cross_entropy_with_logits(labels, logits), tf.nn.softmax(logits) - labels


@raw_op("SparseSoftmaxCrossEntropyWithLogits")
def _sparse_cross_entropy(logits: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    hot = tf.one_hot(labels, tf.shape(logits)[-1], dtype=logits.dtype)
    loss = tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits)
    return loss, tf.nn.softmax(logits) - hot


@raw_op("CudnnRNN")
def _cudnn_rnn(
    x: Tensor, h: Tensor, c: Tensor, params: Tensor, rnn_mode: str, is_training: bool
) -> tuple[Tensor, ...]:
    """One layer of an LSTM. Sonnet traces this on every machine, and runs it on a GPU."""
    if rnn_mode != "lstm" or h.shape[0] != 1:
        raise UnimplementedError("CudnnRNN: tfmini has one LSTM layer alone. Use the plain cell.")
    inputs, units = x.shape[-1], h.shape[-1]
    w, u, b = tf.split(params, [4 * units * inputs, 4 * units * units, 8 * units])
    u, b = tf.reshape(u, [4 * units, units]), b[: 4 * units] + b[4 * units :]

    def step(state: tuple[Tensor, Tensor], driven: Tensor) -> tuple[Tensor, Tensor]:
        i, f, g, o = tf.split(driven + tf.matmul(state[0], u, transpose_b=True), 4, -1)
        cell = tf.sigmoid(f) * state[1] + tf.sigmoid(i) * tf.tanh(g)
        return tf.sigmoid(o) * tf.tanh(cell), cell

    driven = tf.einsum("tbi,gi->tbg", x, tf.reshape(w, [4 * units, inputs])) + b
    hidden, cells = tf.scan(step, driven, (h[0], c[0]))
    return hidden, hidden[-1:], cells[-1:], tf.zeros([0])


by_name("nn", "Relu Relu6 LeakyRelu Elu Selu Softmax LogSoftmax BiasAdd L2Loss MaxPoolWithArgmax")
by_name("quantization", "FakeQuantWithMinMaxArgs")
raw_ops(
    {
        "LRN": "nn.local_response_normalization",
        "ApproxTopK": "nn.approx_max_k",
        "InTopK InTopKV2": lambda scores, targets, k: tf.math.in_top_k(targets, scores, k),
        "Dilation2D": lambda x, filters, strides, rates, padding: tf.nn.dilation2d(
            x, filters, strides, padding, "NHWC", rates
        ),
        "ReluGrad": lambda g, x: tf.where(x > 0, g, 0),
        "Relu6Grad": lambda g, x: tf.where((x > 0) & (x < 6), g, 0),
        "LeakyReluGrad": lambda g, x, alpha: tf.where(x > 0, g, g * alpha),
        "EluGrad": lambda g, y: tf.where(y < 0, g * (y + 1), g),
        "SeluGrad": lambda g, y: g * tf.where(y < 0, y + _SELU_FLOOR, _SELU_SCALE),
        "SoftplusGrad": lambda g, x: g * tf.sigmoid(x),
        "SoftsignGrad": lambda g, x: g / tf.square(1 + abs(x)),
        "MaxPool MaxPool3D": _max_pool,
        "AvgPool AvgPool3D": _avg_pool,
        "MaxPoolGrad MaxPool3DGrad": lambda x, y, g, **attrs: pulled_back(
            functools.partial(_max_pool, **attrs), x, g
        ),
        "AvgPoolGrad AvgPool3DGrad": lambda sizes, g, **attrs: pulled_back(
            functools.partial(_avg_pool, **attrs), tf.zeros(sizes, g.dtype), g
        ),
    }
)
