"""Convolutions.

A convolution is linear in its input and in its filters. So three ops, each of which gives one of
input, filters and result from the other two, are all the derivatives of every order.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tfmini._core import rows, rules
from tfmini._core.convert import as_tensor, as_tensors
from tfmini._core.dispatch import dispatchable
from tfmini._core.dtypes import FLOAT, REAL, DTypeSet, int32, int64
from tfmini._core.errors import ShapeError
from tfmini._core.indices import as_index
from tfmini._core.op import Op
from tfmini._core.rows import Rows
from tfmini._core.sizes import Shape, all_known, is_known, show
from tfmini._core.tensor import Operand, Tensor
from tfmini._core.values import Value
from tfmini._ops.array import shapes
from tfmini._ops.array.checked import checker
from tfmini._ops.families import named
from tfmini._ops.math.precision import not_finite
from tfmini._ops.nn import convolution_kernels as kernels
from tfmini._ops.nn import sliding
from tfmini._ops.nn.convolution_kernels import Geometry

_CONVOLVED = FLOAT | DTypeSet(int32)


def _result_shape(x: Shape, filters: Shape, geometry: Geometry, argument: str = "input") -> Shape:
    spatial = len(geometry.strides)
    x = rules.with_rank(x, geometry.batch_rank + spatial + 1, argument)
    filters = rules.with_rank(filters, spatial + 2, "filters")
    (batch, _, channels), (each, count) = geometry.parts(x), filters[-2:]
    if 0 in filters or channels == 0:
        raise ShapeError(
            f"`{argument}` has shape {show(x)} and `filters` {show(filters)}, but neither the "
            "channels nor the filters may be empty."
        )
    groups, rest = divmod(channels, each) if is_known(channels) and is_known(each) else (1, 0)
    if rules.differ(channels, each) if geometry.depthwise else rest:
        raise ShapeError(
            f"`{argument}` {show(x)} has {channels} channels, but axis {spatial} of `filters` "
            f"{show(filters)} is made for {each}. Check `data_format` and the filters' axes."
        )
    if geometry.depthwise:
        count *= rules.merge_size(channels, each, "")
    elif is_known(count) and count % groups:
        raise ShapeError(
            f"`filters` {show(filters)} splits {channels} channels into {groups} groups, "
            f"so its last size must be a multiple of {groups}."
        )
    places = geometry.places(x, filters)
    return (*batch, count, *places) if geometry.channels_first else (*batch, *places, count)


def _transposed_rule(g: Value, filters: Value, *, shape: Shape, geometry: Geometry) -> Shape:
    rank = geometry.batch_rank + len(geometry.strides) + 1
    if shape is not None and len(shape) != rank:
        raise ShapeError(f"`output_shape` is {list(shape)}, but must hold {rank} sizes.")
    given, shape = rules.with_rank(g.shape, rank, "input"), shape or rules.unknown_sizes(rank)
    shape = rules.as_sizes((given[0], *shape[1:]) if shape[0] == -1 else shape, "output_shape")
    expected = _result_shape(shape, filters.shape, geometry, "output_shape")
    if not rules.compatible(given, expected):
        raise ShapeError(
            f"`input` has shape {show(g.shape)}, but convolving `output_shape` {list(shape)} with "
            f"`filters` {show(filters.shape)} gives {show(expected)}. The two must be equal; the "
            "filters' last axes are (output channels, input channels)."
        )
    batch = rules.merge(given[: geometry.batch_rank], shape[: geometry.batch_rank], "")
    return (*batch, *shape[geometry.batch_rank :])


def _rows(x: Value, filters: Value, *, geometry: Geometry, **__: object) -> Rows:
    """With steps of one, zeros may follow the end of a sequence, as its own padding does."""
    _, spatial, channels = geometry.parts(tuple(*rows.every_axis(x)))
    whole = [[channels, *spatial * (max(geometry.strides) > 1)], *rows.every_axis(filters)]
    lengths = geometry.parts(rows.sizes_of(x))[1]
    return Rows(whole, combined=[spatial], ordered=lengths, sized=True)


def _filters_rows(x: Value, g: Value, **attrs: Any) -> Rows:
    found = _rows(x, g, **attrs)
    return Rows([found.whole[0]] * 2, rows.every_axis(x, g), ordered=found.ordered)


def _runtime_shape(x: Tensor) -> Any:
    return x._value.shape if all_known(x._value.shape) else shapes.shape(x, int64)


def _for_input(g: Tensor, filters: Tensor, like: Tensor, geometry: Geometry) -> Tensor:
    return _TRANSPOSED(g, filters, shape=_runtime_shape(like), geometry=geometry)


def _for_filters(x: Tensor, g: Tensor, like: Tensor, geometry: Geometry) -> Tensor:
    return _FOR_FILTERS(x, g, shape=_runtime_shape(like), geometry=geometry)


def _bilinear(name: str, operands: tuple[str, str], rule: Any, kernel: Any, **options: Any) -> Op:
    # XLA multiplies the padding too, and so gives other results for what is not finite.
    shared: dict[str, Any] = {"in_doubt": not_finite, "costly": True, "multiplies": True}
    options.setdefault("rows", _rows)
    return Op(name, dict.fromkeys(operands, _CONVOLVED), rule, kernel, **shared, **options)


def _convolution(name: str) -> Op:
    return _bilinear(
        name,
        ("input", "filters"),
        lambda x, filters, *, geometry: _result_shape(x.shape, filters.shape, geometry),
        kernels.forward,
        gradients=[
            lambda g, _, x, filters, *, geometry: _for_input(g, filters, x, geometry),
            lambda g, _, x, filters, *, geometry: _for_filters(x, g, filters, geometry),
        ],
    )


_CONV1D, _CONV2D, _DEPTHWISE = map(_convolution, ("conv1d", "conv2d", "depthwise_conv2d"))
_CONV3D = _convolution("conv3d")
_TRANSPOSED = _bilinear(
    "conv_transpose",
    ("input", "filters"),
    _transposed_rule,
    kernels.for_input,
    indices=("shape",),
    gradients=[
        lambda h, _, g, filters, *, shape, geometry: _CONV2D(h, filters, geometry=geometry),
        lambda h, _, g, filters, *, shape, geometry: _for_filters(h, g, filters, geometry),
    ],
    id="conv2d_transpose",
)
_FOR_FILTERS = _bilinear(
    "convolution_filters_gradient",
    ("input", "gradients"),
    lambda x, g, *, shape, geometry: shape,
    kernels.for_filters,
    indices=("shape",),
    gradients=[
        lambda h, _, x, g, *, shape, geometry: _for_input(g, h, x, geometry),
        lambda h, _, x, g, *, shape, geometry: _CONV2D(x, h, geometry=geometry),
    ],
    rows=_filters_rows,
)


def _geometry(op: Op, spatial: int, *arguments: Any) -> Geometry:
    strides, padding, data_format, dilations = arguments
    first = sliding.is_channels_first(op.name, data_format, spatial)
    strides = sliding.per_spatial_axis(op.name, "strides", strides, spatial, first)
    dilations = sliding.per_spatial_axis(op.name, "dilations", dilations, spatial, first)
    pads = sliding.paddings(op.name, padding, spatial, first)
    return Geometry(strides, dilations, pads, first, op is _DEPTHWISE, 1)


def _convolve(op: Op, spatial: int, x: Operand, filters: Operand, *arguments: Any) -> Tensor:
    x, filters = as_tensors(op.name, input=x, filters=filters)
    geometry = _geometry(op, spatial, *arguments)
    if (rank := len(x._value.shape or ())) > spatial + 2 and op is not _DEPTHWISE:
        geometry = geometry._replace(batch_rank=rank - spatial - 1)
    return op(x, filters, geometry=geometry)


def _spatial_rank(op: str, x: Tensor, filters: Tensor, data_format: str | None) -> int:
    if filters.ndim is None:
        return sliding.spatial_rank(op, x, data_format)
    if not 3 <= filters.ndim <= 5:
        raise ShapeError(
            f"{op}: `filters` has shape {filters.shape}, but must have 1 to 3 spatial axes and "
            "two of channels."
        )
    return filters.ndim - 2


@dispatchable
def conv1d(
    input: Operand,
    filters: Operand,
    stride: Operand,
    padding: sliding.PaddingLike,
    data_format: str | None = "NWC",
    dilations: Operand | None = None,
    name: str | None = None,
) -> Tensor:
    """Slide filters of shape [width, input channels, output channels] along sequences.

    >>> tf.nn.conv1d(tf.ones([8, 10, 3]), tf.ones([3, 3, 16]), 2, "VALID").shape
    TensorShape([8, 4, 16])
    """
    return _convolve(_CONV1D, 1, input, filters, stride, padding, data_format, dilations)


@dispatchable
def conv2d(
    input: Operand,
    filters: Operand,
    strides: Operand,
    padding: sliding.PaddingLike,
    data_format: str | None = "NHWC",
    dilations: Operand | None = None,
    name: str | None = None,
) -> Tensor:
    """Slide filters of shape [height, width, input channels, output channels] over images.

    Filters made for a fraction of the input's channels split those into groups.

    >>> tf.nn.conv2d(tf.ones([8, 28, 28, 1]), tf.ones([3, 3, 1, 16]), 2, "SAME").shape
    TensorShape([8, 14, 14, 16])
    """
    return _convolve(_CONV2D, 2, input, filters, strides, padding, data_format, dilations)


@dispatchable
def conv3d(
    input: Operand,
    filters: Operand,
    strides: Operand,
    padding: sliding.PaddingLike,
    data_format: str | None = "NDHWC",
    dilations: Operand | None = None,
    name: str | None = None,
) -> Tensor:
    """Slide filters of shape [depth, height, width, input channels, output channels] over volumes.

    >>> tf.nn.conv3d(tf.ones([1, 4, 4, 4, 1]), tf.ones([3, 3, 3, 1, 8]), [1] * 5, "VALID").shape
    TensorShape([1, 2, 2, 2, 8])
    """
    return _convolve(_CONV3D, 3, input, filters, strides, padding, data_format, dilations)


@dispatchable
def depthwise_conv2d(
    input: Operand,
    filter: Operand,
    strides: Operand,
    padding: sliding.PaddingLike,
    data_format: str | None = None,
    dilations: Operand | None = None,
    name: str | None = None,
) -> Tensor:
    """Convolve each channel apart, with filters of shape [height, width, channels, multiplier].

    >>> x, filters = tf.ones([8, 5, 5, 3]), tf.ones([3, 3, 3, 2])
    >>> tf.nn.depthwise_conv2d(x, filters, [1, 1, 1, 1], "VALID").shape
    TensorShape([8, 3, 3, 6])
    """
    return _convolve(_DEPTHWISE, 2, input, filter, strides, padding, data_format, dilations)


@dispatchable
def convolution(
    input: Operand,
    filters: Operand,
    strides: Operand | None = None,
    padding: sliding.PaddingLike = "VALID",
    data_format: str | None = None,
    dilations: Operand | None = None,
    name: str | None = None,
) -> Tensor:
    """conv1d, conv2d or conv3d, by the rank of the filters. Strides and dilations may combine.

    >>> tf.nn.convolution(tf.ones([8, 10, 3]), tf.ones([3, 3, 16]), dilations=2).shape
    TensorShape([8, 6, 16])
    """
    x, filters = as_tensors("convolution", input=input, filters=filters)
    spatial = _spatial_rank("convolution", x, filters, data_format)
    op = (_CONV1D, _CONV2D, _CONV3D)[spatial - 1]
    return _convolve(op, spatial, x, filters, strides, padding, data_format, dilations)


def _transpose(layout: str | None, summary: str) -> Callable[..., Tensor]:
    """The function for the rank of `layout`, or with None for that of `output_shape`."""
    rank = len(layout or "NWC") - 2
    op, shape = f"conv{rank}d_transpose" if layout else "conv_transpose", [8, *[14] * rank, 2]
    call = f"tf.nn.{op}(tf.ones({[8, *[7] * rank, 4]}), tf.ones({[*[3] * rank, 2, 4]}), {shape}, 2)"

    @dispatchable
    @named(op, f"{summary}\n\n{_TRANSPOSES}", call, tuple(shape))
    def function(
        input: Operand,
        filters: Operand,
        output_shape: Operand,
        strides: Operand,
        padding: sliding.PaddingLike = "SAME",
        data_format: str | None = layout,
        dilations: Operand | None = None,
        name: str | None = None,
    ) -> Tensor:
        x, filters = as_tensors(op, input=input, filters=filters)
        sizes, spatial = as_index(output_shape, op, "output_shape"), rank
        if layout is None:
            is_told = isinstance(sizes, tuple) and 3 <= len(sizes) <= 5
            spatial = len(sizes) - 2 if is_told else _spatial_rank(op, x, filters, data_format)
        geometry = _geometry(_TRANSPOSED, spatial, strides, padding, data_format, dilations)
        return _TRANSPOSED(x, filters, shape=sizes, geometry=geometry)

    return function


_TRANSPOSES = """The filters' last axes are (outputs, inputs). A batch size of -1 in `output_shape`
stands for that of `input`."""
conv1d_transpose = _transpose("NWC", "The transpose of conv1d.")
conv2d_transpose = _transpose("NHWC", "The transpose of conv2d.")
conv3d_transpose = _transpose("NDHWC", "The transpose of conv3d.")
conv_transpose = _transpose(
    None, "The transpose of convolution, over as many axes as `output_shape` has."
)


@dispatchable
def atrous_conv2d(
    value: Operand, filters: Operand, rate: int, padding: str, name: str | None = None
) -> Tensor:
    """conv2d with the filters' taps `rate` pixels apart.

    >>> tf.nn.atrous_conv2d(tf.ones([1, 8, 8, 1]), tf.ones([3, 3, 1, 4]), 2, "VALID").shape
    TensorShape([1, 4, 4, 4])
    """
    return conv2d(value, filters, 1, padding, dilations=rate)


@dispatchable
def atrous_conv2d_transpose(
    value: Operand,
    filters: Operand,
    output_shape: Operand,
    rate: int,
    padding: str,
    name: str | None = None,
) -> Tensor:
    """The transpose of atrous_conv2d.

    >>> x, filters = tf.ones([1, 4, 4, 4]), tf.ones([3, 3, 1, 4])
    >>> tf.nn.atrous_conv2d_transpose(x, filters, [1, 8, 8, 1], 2, "VALID").shape
    TensorShape([1, 8, 8, 1])
    """
    return conv2d_transpose(value, filters, output_shape, 1, padding, dilations=rate)


@dispatchable
def separable_conv2d(
    input: Operand,
    depthwise_filter: Operand,
    pointwise_filter: Operand,
    strides: Operand,
    padding: sliding.PaddingLike,
    data_format: str | None = None,
    dilations: Operand | None = None,
    name: str | None = None,
) -> Tensor:
    """depthwise_conv2d, and then a mix of its channels by a filter of shape [1, 1, in, out].

    >>> x, apart, mix = tf.ones([8, 5, 5, 3]), tf.ones([3, 3, 3, 2]), tf.ones([1, 1, 6, 4])
    >>> tf.nn.separable_conv2d(x, apart, mix, [1, 1, 1, 1], "VALID").shape
    TensorShape([8, 3, 3, 4])
    """
    apart = depthwise_conv2d(input, depthwise_filter, strides, padding, data_format, dilations)
    mix = as_tensor(
        pointwise_filter, hint=apart.dtype, op="separable_conv2d", argument="pointwise_filter"
    )
    return conv2d(apart, _POINTWISE(mix), 1, "VALID", data_format)


def _pointwise_rule(mix: Value) -> Shape:
    if not rules.compatible(rules.with_rank(mix.shape, 4, "pointwise_filter")[:2], (1, 1)):
        raise ShapeError(f"`pointwise_filter` has shape {show(mix.shape)}, but must be 1 x 1.")
    return mix.shape


_POINTWISE = checker("separable_conv2d", _pointwise_rule, pointwise_filter=REAL)
