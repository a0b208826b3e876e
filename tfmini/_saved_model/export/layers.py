"""Exporters of neural networks' ops.

On the CPU, TensorFlow runs and differentiates only plain windows: channels last, two or three
spatial axes, no dilation and no groups. Any other is first rewritten as plain ones.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

import tfmini as tf
from tfmini._core.op import BY_ID
from tfmini._core.tensor import Tensor
from tfmini._ops.nn import activations
from tfmini._ops.nn.convolution_kernels import Geometry
from tfmini._ops.nn.pooling_kernels import Window
from tfmini._raw_ops.table import pulled_back
from tfmini._saved_model.export.table import (
    Index,
    alike,
    as_rows,
    export,
    exports,
    joined,
    moved,
    rank,
    raw,
    sizes,
    vector,
    with_rows,
)
from tfmini._saved_model.export.writer import Unwritable

# The op types for the result, for the input's gradient and for the filters'.
_CONVOLUTIONS = {
    2: ("Conv2D", "Conv2DBackpropInput", "Conv2DBackpropFilter"),
    3: ("Conv3D", "Conv3DBackpropInputV2", "Conv3DBackpropFilterV2"),
    "depthwise": (
        "DepthwiseConv2dNative",
        "DepthwiseConv2dNativeBackpropInput",
        "DepthwiseConv2dNativeBackpropFilter",
    ),
}


def _word(padding: Any) -> str | None:
    return {frozenset({"SAME"}): "SAME", frozenset({(0, 0)}): "VALID"}.get(frozenset(padding))


def _ranked(x: Tensor, count: int) -> Tensor:
    return tf.ensure_shape(x, [None] * count) if x.shape.rank is None else x


def _groups(x: Tensor, filters: Tensor, geometry: Geometry) -> int:
    channels = x.shape[geometry.batch_rank if geometry.channels_first else -1]
    each = filters.shape[-2]
    return channels // each if channels and each and not geometry.depthwise else 1


def _plain(which: int, x: Tensor, filters: Tensor, geometry: Geometry) -> Any:
    """One of TensorFlow's three ops for a convolution, if it has those."""
    strides, dilations, padding, first, depthwise, batch_rank = geometry
    if first or batch_rank != 1 or len(strides) == 1 or max(dilations) > 1 or not _word(padding):
        return None
    if _groups(x, filters, geometry) > 1 or (depthwise and len(set(strides)) > 1):
        return None
    op_type = _CONVOLUTIONS["depthwise" if depthwise else len(strides)][which]
    attrs = {"strides": (1, *strides, 1), "padding": _word(padding)}
    return functools.partial(getattr(raw, op_type), **attrs)


def _rewritten(x: Tensor, filters: Tensor, geometry: Geometry) -> Tensor:
    """A convolution, as one that is a step nearer to plain."""
    strides, dilations, padding, first, depthwise, batch_rank = geometry
    spatial, groups = len(strides), _groups(x, filters, geometry)

    def convolve(x: Tensor, filters: Tensor, **changes: Any) -> Tensor:
        return BY_ID["conv2d"](x, filters, geometry=geometry._replace(**changes))

    if first:
        y = convolve(moved(x, batch_rank, -1), filters, channels_first=False)
        return moved(y, -1, batch_rank)
    if batch_rank != 1:
        return with_rows(convolve(as_rows(x, spatial + 1), filters, batch_rank=1), x, spatial + 1)
    if spatial == 1:
        doubled = {"strides": strides * 2, "dilations": (1, *dilations)}
        before = padding[0] if padding[0] == "SAME" else (0, 0)
        y = convolve(x[:, None], filters[None], **doubled, padding=(before, *padding))
        return tf.squeeze(y, 1)
    if groups > 1 and filters.shape[-2] == 1 and spatial == 2 and x.dtype.is_floating:
        by_channel = tf.reshape(filters, joined(sizes(filters)[:2], [groups, -1]))
        return convolve(x, by_channel, depthwise=True)
    if groups > 1:
        parts = map(convolve, tf.split(x, groups, -1), tf.split(filters, groups, -1))
        return tf.concat([*parts], -1)
    have, steps = sizes(x)[1:-1], vector(strides)
    if padding[0] == "SAME":
        spans = (sizes(filters)[:spatial] - 1) * vector(dilations) + 1
        total = tf.maximum((-(-have // steps) - 1) * steps + spans - have, 0)
        pads = tf.stack([total // 2, total - total // 2], 1)
    else:
        pads = tf.constant(padding, tf.int64)
    pads, crops = tf.required_space_to_batch_paddings(
        tf.cast(have, tf.int32), dilations, tf.cast(pads, tf.int32)
    )
    ones, bare = (1,) * spatial, ((0, 0),) * spatial
    spread = tf.space_to_batch(x, dilations, pads)
    spread = tf.ensure_shape(spread, [None] * (spatial + 1) + [x.shape[-1]])
    if max(dilations) == 1 and not (depthwise and len(set(strides)) > 1):
        return convolve(spread, filters, padding=bare)
    y = convolve(spread, filters, padding=bare, dilations=ones, strides=ones)
    y = tf.batch_to_space(y, dilations, crops)
    return y[:, *[slice(None, None, n) for n in strides]]


def _operands(x: Tensor, filters: Tensor, geometry: Geometry) -> tuple[Tensor, Tensor]:
    spatial = len(geometry.strides)
    return _ranked(x, geometry.batch_rank + spatial + 1), _ranked(filters, spatial + 2)


@exports("conv1d", "conv2d", "conv3d", "depthwise_conv2d")
def _convolution(x: Tensor, filters: Tensor, geometry: Geometry) -> Tensor:
    x, filters = _operands(x, filters, geometry)
    op = _plain(0, x, filters, geometry)
    return op(x, filters) if op else _rewritten(x, filters, geometry)


@exports("conv2d_transpose")
def _for_input(g: Tensor, filters: Tensor, shape: Index, geometry: Geometry) -> Tensor:
    x, filters = _operands(tf.zeros(shape, g.dtype), filters, geometry)
    if op := _plain(1, x, filters, geometry):
        return op(tf.cast(vector(shape), tf.int32), filters, g)
    if not g.dtype.is_floating:  # what follows is a gradient
        raise Unwritable(f"TensorFlow has none of this form for {g.dtype.name}. Cast to a float.")
    return pulled_back(lambda x: _rewritten(x, filters, geometry), x, g)


@exports("convolution_filters_gradient")
def _for_filters(x: Tensor, g: Tensor, shape: Index, geometry: Geometry) -> Tensor:
    x, filters = _operands(x, tf.zeros(shape, g.dtype), geometry)
    if op := _plain(2, x, filters, geometry):
        return op(x, tf.cast(vector(shape), tf.int32), g)
    return pulled_back(lambda filters: _rewritten(x, filters, geometry), filters, g)


def _window_attrs(window: Window) -> dict[str, Any] | None:
    spans, strides, padding = window
    if len(spans) == 4 and spans[-1] == strides[-1] == 1 and _word(padding[1:-1]):
        return {"ksize": spans, "strides": strides, "padding": _word(padding[1:-1])}
    return None


def _pooled(kind: str, window: Window, x: Tensor) -> Tensor:
    """A pool, as one that is a step nearer to plain."""
    x, pool, (spans, strides, padding) = _ranked(x, len(window.sizes)), BY_ID[kind], window
    if (spans[-1], strides[-1]) != (1, 1) or padding[-1] not in ("SAME", (0, 0)):
        last = Window._make((each[0], *each[2:], each[1]) for each in window)
        return moved(pool(moved(x, 1, -1), window=last), -1, 1)
    if len(spans) == 3:
        before = padding[1] if padding[1] == "SAME" else (0, 0)
        taller = Window((1, *spans), (1, *strides), (padding[0], before, *padding[1:]))
        return tf.squeeze(pool(x[:, None], window=taller), 1)
    if len(spans) == 5:  # TensorFlow's op narrows to float32. Pool each plane, then across planes.
        flat = Window._make((w[0], *w[2:]) for w in window)
        planes = with_rows(pool(as_rows(x, 3), window=flat), x, 3)
        lines = tf.reshape(planes, joined(sizes(planes)[:2], [tf.reduce_prod(sizes(planes)[2:])]))
        y = pool(_ranked(lines, 3), window=Window._make((*w[:2], w[-1]) for w in window))
        return tf.reshape(y, joined(sizes(y)[:2], sizes(planes)[2:]))
    if "SAME" in padding[1:-1]:
        return pool(x, window=window._replace(padding=("SAME",) * len(spans)))
    lowest = -math.inf if x.dtype.is_floating else x.dtype.min
    x = tf.pad(x, [(0, 0) if each == "SAME" else each for each in padding], constant_values=lowest)
    return pool(x, window=window._replace(padding=((0, 0),) * len(spans)))


def _pool(kind: str, plain: Callable[..., Tensor], order: int) -> Callable[..., Tensor]:
    """The exporter of a pool, or of its first or second gradient."""

    def exporter(x: Tensor, g: Any = None, *, window: Window) -> Tensor:
        if attrs := _window_attrs(window):
            return plain(x, g, **attrs)
        forward = functools.partial(_pooled, kind, window)
        if order < 2:
            return pulled_back(forward, x, g) if order else forward(x)
        return pulled_back(lambda h: pulled_back(forward, x, h), tf.zeros_like(forward(x)), g)

    return exporter


def _at_maxima(op_type: str) -> Callable[..., Tensor]:
    return lambda x, g, **attrs: getattr(raw, op_type)(x, raw.MaxPool(x, **attrs), g, **attrs)


def _on_last(function: Callable[[Tensor], Tensor]) -> Callable[..., Tensor]:
    def exporter(x: Tensor, axis: Index) -> Tensor:
        if isinstance(axis, tuple) and axis in ((-1,), ((x.shape.rank or 0) - 1,)):
            return function(x)
        return moved(function(moved(x, axis, -1)), -1, axis)

    return exporter


@exports("leaky_relu")
def _leaky_relu(x: Tensor, signs: Tensor, alpha: Tensor) -> Tensor:
    known = tf.get_static_value(alpha)  # an attribute, if float32 holds it
    if x._value is signs._value and known is not None and known == np.float32(known):
        return raw.LeakyRelu(x, alpha=float(known))
    return tf.where(signs > 0, x, x * alpha)


def _gelu(x: Tensor) -> Tensor:
    return x * (0.5 * tf.math.erfc(x * -math.sqrt(0.5)))


def _approximate_gelu(x: Tensor) -> Tensor:
    return 0.5 * x * (1 + tf.tanh(activations._cubic(x)))


@exports("sparse_softmax_cross_entropy_with_logits")
def _sparse_cross_entropy(logits: Tensor, labels: Tensor) -> list[Tensor]:
    loss, _ = raw.SparseSoftmaxCrossEntropyWithLogits(as_rows(logits), tf.reshape(labels, [-1]))
    return [tf.reshape(loss, sizes(labels)), tf.nn.softmax(logits)]


@exports("depth_to_space", "space_to_depth")
def _blocks(x: Tensor, block: int, channels_first: bool, to_depth: bool) -> Tensor:
    if channels_first:
        return moved(_blocks(moved(x, 1, -1), block, False, to_depth), -1, 1)
    return (raw.SpaceToDepth if to_depth else raw.DepthToSpace)(x, block_size=block)


export(
    {
        **alike("Relu Relu6 Elu Selu L2Loss"),
        "relu_gradient": lambda y, g: raw.ReluGrad(g, y),
        "relu6_gradient": lambda y, g: raw.Relu6Grad(g, y),
        "elu_gradient": lambda y, g: raw.EluGrad(g, y),
        "selu_gradient": lambda y, g: raw.SeluGrad(g, y),
        "gelu": _gelu,
        "gelu_gradient": lambda x, g: pulled_back(_gelu, x, g),
        "approximate_gelu": _approximate_gelu,
        "approximate_gelu_gradient": lambda x, g: pulled_back(_approximate_gelu, x, g),
        "softmax": _on_last(raw.Softmax),
        "log_softmax": _on_last(raw.LogSoftmax),
        "softmax_gradient": lambda y, g, axis: (g - tf.reduce_sum(y * g, axis, True)) * y,
        "softmax_cross_entropy_with_logits": lambda logits, labels, axis: [
            -tf.reduce_sum(labels * tf.nn.log_softmax(logits, axis), axis),
            tf.nn.softmax(logits, axis),
        ],
        "sparse_softmax_cross_entropy_gradient": lambda y, g, labels: (
            (y - tf.one_hot(labels, sizes(y)[-1], dtype=y.dtype)) * g[..., None]
        ),
        "sigmoid_cross_entropy_with_logits": lambda x, labels: (
            tf.where(x >= 0, x, 0) - x * labels + tf.math.log1p(tf.exp(tf.where(x >= 0, -x, x)))
        ),
        "bias_add": lambda bias, x, channels_first: (
            tf.reshape(bias, joined(sizes(bias), tf.ones([rank(x) - 2], tf.int64)))
            if channels_first
            else bias
        ),
        "dropout": lambda x, rate, noise: tf.where(
            noise >= tf.cast(rate, noise.dtype), x / (1 - rate), 0
        ),
        "max_pool": _pool("max_pool", lambda x, _, **attrs: raw.MaxPool(x, **attrs), 0),
        "max_pool_gradient": _pool("max_pool", _at_maxima("MaxPoolGrad"), 1),
        "max_pool_at": _pool("max_pool", _at_maxima("MaxPoolGradGrad"), 2),
        "avg_pool": _pool("avg_pool", lambda x, _, **attrs: raw.AvgPool(x, **attrs), 0),
        "avg_pool_gradient": _pool(
            "avg_pool", lambda x, g, **attrs: raw.AvgPoolGrad(tf.shape(x), g, **attrs), 1
        ),
    }
)
