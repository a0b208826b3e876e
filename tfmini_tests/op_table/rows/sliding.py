"""Convolutions and pooling. TensorFlow's CPU kernels lack channels-first data: see test_nn.py."""

import functools

import numpy as np

from tfmini_tests.op_table import FLOAT, Row, array, call
from tfmini_tests.op_table.rows._math import MORE_DTYPES

SlowRow = functools.partial(Row, draws=1)  # the recorded answers are long
IMAGES = array(np.cos(np.arange(120)).reshape(2, 5, 6, 2))
FILTERS = array(np.sin(np.arange(48)).reshape(3, 2, 2, 4))
EMPTY = {
    "With an empty result, TensorFlow's gradient is uninitialised memory.": lambda d: (
        (d.kind, d.mode) == ("gradient value", "eager") and not d.ours.any()
    )
}


def spelt(r, values):
    """One of the ways to write a value for each spatial axis."""
    if len(set(values)) == 1 and r.chance():
        return values[0]
    return values if r.chance() else [1, *values, 1]


def draw_padding(r, spatial, most=None):
    if most is None or r.chance(0.7):
        return r.choice(["SAME", "VALID"])
    return [[0, 0], *([r.int(0, most[i]), r.int(0, most[i])] for i in range(spatial)), [0, 0]]


def draw_data(r, dtype, spatial, channels, least=5):
    """By default every filter fits: TensorFlow can crash on the gradient of an empty result."""
    sizes = [r.int(least, 7) for _ in range(spatial)]
    return r.tensor(dtype, [r.size(2, empty=0.04), *sizes, channels], -1, 1)


def convolution(spatial):
    def draw(r):
        dtype, groups = r.dtype(("float32", "float64", "float16")), r.choice([1, 1, 1, 2])
        each, dilated = r.choice([1, 2, 5]), r.chance(0.25)
        window = [r.int(1, 3) for _ in range(spatial)]
        filters = r.tensor(dtype, [*window, each, groups * r.int(1, 3)], -1, 1)
        return call(
            draw_data(r, dtype, spatial, each * groups + r.chance(0.03)),
            filters,
            spelt(r, [r.int(1, 3) for _ in window]),
            draw_padding(r, spatial, [2, 2] if spatial == 2 else None),
            dilations=spelt(r, [r.int(1, 2) for _ in window]) if dilated else None,
        )

    return draw


def draw_depthwise(r):
    dtype, channels, dilated = r.dtype(("float32", "float64")), r.int(1, 3), r.chance(0.25)
    stride = 1 if dilated else r.int(1, 2)
    return call(
        draw_data(r, dtype, 2, channels + r.chance(0.03)),
        r.tensor(dtype, [r.int(1, 3), r.int(1, 3), channels, r.int(1, 2)], -1, 1),
        [1, stride, stride, 1],
        draw_padding(r, 2, [2, 2]),
        dilations=[r.int(1, 2), 2] if dilated else None,
    )


def transposed(spatial):
    def draw(r):
        dtype, padding = r.dtype(("float32", "float64")), r.choice(["SAME", "VALID"])
        window, strides = ([r.int(1, 3) for _ in range(spatial)] for _ in range(2))
        shape, inputs = (
            [r.size(2, empty=0.04), *[r.int(3, 7) for _ in window], r.int(1, 3)],
            r.int(1, 3),
        )
        sizes = [
            -(-(n - (k - 1) * (padding == "VALID")) // stride) + r.chance(0.03)
            for n, k, stride in zip(shape[1:], window, strides)
        ]
        x, filters = [shape[0], *sizes, inputs], [*window, shape[-1], inputs]
        return call(
            r.tensor(dtype, x), r.tensor(dtype, filters), r.index(shape), spelt(r, strides), padding
        )

    return draw


def pooling(greatest, ranks):
    def draw(r):
        spatial, dtype = r.choice(ranks), r.dtype(FLOAT)
        window = [r.int(1, 3) for _ in range(spatial)]
        strides = window if r.chance(0.4) else [r.int(1, 3) for _ in window]
        x = draw_data(r, dtype, spatial, r.int(1, 2), least=2)
        most = [n - 1 for n in window] if greatest and spatial == 2 else None
        layout = {1: "NWC", 2: "NHWC", 3: "NDHWC"}[spatial]
        return call(x, spelt(r, window), spelt(r, strides), draw_padding(r, spatial, most), layout)

    return draw


def ties_in_3d(d):
    x = d.call.args[0]
    return (d.kind, d.mode, x.ndim) == ("gradient value", "eager", 5) and len(np.unique(x)) < x.size


def overhangs(d):
    x, ksize = d.call.args[:2]
    return (d.kind, d.mode) == ("gradient value", "eager") and np.max(ksize) > min(x.shape[1:-1])


def pooling_differences(name):
    return (
        EMPTY
        | {"Every rank takes every dtype.": lambda d: d.kind == "extra dtype"}
        | (
            {"In 3-D, TensorFlow gives each of equal maxima the gradient.": ties_in_3d}
            if "max" in name
            else {"TensorFlow's gradient miscounts a window longer than the input.": overhangs}
        )
    )


def pooling_row(name, ranks, samples=()):
    return SlowRow(
        name,
        pooling("max" in name, ranks),
        differs=pooling_differences(name),
        samples=[call(IMAGES, 2, 2, "SAME", "NHWC"), *samples],
        bad=[call(IMAGES, 0, 1, "SAME"), call(IMAGES, 2, 2, "same"), call(IMAGES, 9, 1, "VALID")],
    )


ROWS = [
    SlowRow(
        "nn.conv1d",
        convolution(1),
        differs=EMPTY,
        samples=[call(IMAGES[0], FILTERS[0], 2, "SAME")],
        bad=[call(IMAGES[0], FILTERS, 1, "SAME")],
    ),
    SlowRow(
        "nn.conv2d",
        convolution(2),
        differs=EMPTY,
        samples=[
            call(IMAGES, FILTERS, [2, 1], "SAME"),
            call(IMAGES.astype("int32"), FILTERS.astype("int32"), 1, "VALID"),
            # Written plainly, its gradient makes XLA abort.
            call(IMAGES[:, :1, :4], FILTERS, 2, [[0, 0], [1, 1], [1, 1], [0, 0]]),
        ],
        bad=[
            call(IMAGES, FILTERS, 0, "SAME"),
            call(IMAGES, FILTERS, [2, 1, 1, 1], "SAME"),
            call(IMAGES, FILTERS, 1, "FULL"),
            call(IMAGES[..., :1], FILTERS, 1, "SAME"),
            call(IMAGES[:, :1], FILTERS, 1, "VALID"),
        ],
    ),
    SlowRow(
        "nn.depthwise_conv2d",
        draw_depthwise,
        differs=EMPTY | MORE_DTYPES,
        samples=[call(IMAGES, FILTERS, [1, 2, 2, 1], "SAME")],
        bad=[call(IMAGES, FILTERS[:, :, :1], [1, 1, 1, 1], "SAME")],
    ),
    SlowRow(
        "nn.conv2d_transpose",
        transposed(2),
        differs=EMPTY
        | {
            "`output_shape` may be int64.": lambda d: (
                d.kind == "accepted" and "'int64'" in repr(d.call)
            ),
            "Of TensorFlow's kernels, only oneDNN's takes a batch of -1.": lambda d: (
                d.kind == "accepted" and np.ravel(d.call.args[2])[0] == -1
            ),
        },
        samples=[call(IMAGES, FILTERS.swapaxes(2, 3), array([n, 10, 11, 4]), 2) for n in (2, -1)],
        bad=[call(IMAGES, FILTERS.swapaxes(2, 3), [2, 10, 13, 4], 2)],
    ),
    pooling_row("nn.max_pool", (1, 2, 3)),
    pooling_row(
        "nn.max_pool2d",
        (2,),
        [call(IMAGES.round(), 3, 2, "SAME"), call(IMAGES.round(), 6, 3, "SAME")],
    ),
    pooling_row("nn.avg_pool", (1, 2, 3)),
    pooling_row("nn.avg_pool2d", (2,), [call(IMAGES, 6, 3, "SAME")]),
]
