"""Convolutions and pooling by other names, and over one and three axes."""

import numpy as np

from tfmini_tests.op_table import NUMBER, array, call
from tfmini_tests.op_table.rows._math import MORE_DTYPES, QuickRow
from tfmini_tests.op_table.rows.sliding import (
    EMPTY,
    FILTERS,
    IMAGES,
    convolution,
    draw_data,
    draw_depthwise,
    pooling,
    pooling_differences,
    transposed,
)

VOLUMES = array(np.cos(np.arange(72)).reshape(1, 3, 4, 3, 2))
CUBES = array(np.sin(np.arange(48)).reshape(2, 2, 2, 2, 3))
TRANSPOSED = EMPTY | {
    "`output_shape` may be int64.": lambda d: d.kind == "accepted" and "'int64'" in repr(d.call)
}
COMBINED = {
    "Strides, dilations and groups combine at every rank.": lambda d: (
        d.kind == "accepted"
        and (d.call.kwargs.get("dilations") or d.call.args[0].shape[-1] != d.call.args[1].shape[-2])
    )
}
UNRANKED = {"TensorFlow too needs some rank.": lambda d: d.mode == "unranked"}


def draw_conv3d(r):
    x, filters, strides, padding = convolution(3)(r).args
    return call(
        x,
        filters,
        [1, *np.resize(np.ravel(strides)[np.size(strides) == 5 :], 3).tolist(), 1],
        padding,
    )


def draw_convolution(r):
    drawn = convolution(r.int(1, 3))(r)
    padding = drawn.args[3] if isinstance(drawn.args[3], str) else "SAME"
    return call(*drawn.args[:3], padding, **drawn.kwargs)


def draw_separable(r):
    (x, apart, *rest), options = draw_depthwise(r)
    mix = r.tensor(
        x.dtype.name if x.dtype != object else "string",
        [1, 1, apart.shape[2] * apart.shape[3], r.int(1, 3)],
    )
    return call(x, apart, mix, *rest, **options)


def draw_atrous(r):
    filters = r.tensor("float32", [r.int(1, 3), r.int(1, 3), 2, r.int(1, 3)])
    return call(draw_data(r, "float32", 2, 2), filters, r.int(1, 2), r.choice(["SAME", "VALID"]))


def draw_atrous_transposed(r):
    x, filters, rate, padding = draw_atrous(r).args
    more = [(n - 1) * rate * (padding == "VALID") for n in filters.shape[:2]]
    shape = [len(x), x.shape[1] + more[0], x.shape[2] + more[1], filters.shape[3]]
    return call(x, filters.swapaxes(2, 3), shape, rate, padding)


def draw_pool(r):
    window = [r.int(1, 3) for _ in range(r.int(1, 3))]
    x, kind = draw_data(r, "float32", len(window), 2), r.choice(["MAX", "AVG"])
    x += np.arange(x.size, dtype="float32").reshape(x.shape) / 2**17  # no ties
    if r.chance(0.4):
        return call(x, window, kind, dilations=[r.int(1, 2) for _ in window])
    return call(x, window, kind, [r.int(1, n) for n in window], r.choice(["SAME", "VALID"]))


def pooling_row(name, rank):
    x = VOLUMES if rank == 3 else IMAGES[0]
    return QuickRow(
        name,
        pooling("max" in name, (rank,)),
        differs=pooling_differences(name),
        samples=[call(x, 2, 2, "SAME")],
        bad=[call(IMAGES, 2, 2, "SAME")],
    )


def draw_to_batch(r):
    block = [r.int(1, 3) for _ in range(r.int(1, 2))]
    edges = [[r.int(0, 2), r.int(0, 2)] for _ in block]
    sizes = [n * r.int(4, 5) - sum(pair) + r.chance(0.04) for n, pair in zip(block, edges)]
    return call(
        r.tensor(r.dtype(NUMBER[:12], 0), [r.int(1, 2), *sizes, *r.shape(0, 1)]),
        block,
        r.index(edges),
    )


def draw_to_space(r):
    block = [r.int(1, 3) for _ in range(r.int(1, 2))]
    shape = [int(np.prod(block)) * r.int(1, 2) + r.chance(0.04), *[r.int(2, 3) for _ in block]]
    return call(
        r.tensor("float32", shape + r.shape(0, 1)),
        block,
        r.index([[r.int(0, 1), r.int(0, 1)] for _ in block]),
    )


def draw_paddings(r):
    count = r.int(1, 3)
    base = r.tensor("int32", [count, 2], 0, 3) if r.chance() else None
    return call(r.tensor("int32", [count], 0, 9), [r.int(1, 4) for _ in range(count)], base)


ROWS = [
    QuickRow(
        "nn.conv3d",
        draw_conv3d,
        differs=EMPTY | COMBINED,
        samples=[call(VOLUMES, CUBES, [1, 1, 2, 1, 1], "SAME")],
        bad=[call(IMAGES, CUBES, [1] * 5, "SAME")],
    ),
    QuickRow(
        "nn.convolution",
        draw_convolution,
        differs=EMPTY | COMBINED | UNRANKED,
        samples=[call(IMAGES, FILTERS, padding="SAME", dilations=2), call(IMAGES, FILTERS[0])],
        bad=[call(IMAGES[0, 0], FILTERS[0, 0])],
    ),
    QuickRow(
        "nn.conv1d_transpose",
        transposed(1),
        differs=TRANSPOSED,
        samples=[call(IMAGES[0], FILTERS[0].mT, [5, 12, 4], 2)],
    ),
    QuickRow(
        "nn.conv3d_transpose",
        transposed(3),
        differs=TRANSPOSED,
        samples=[call(VOLUMES, CUBES.mT, [1, 3, 4, 3, 3], 1)],
    ),
    QuickRow(
        "nn.conv_transpose",
        lambda r: transposed(r.int(1, 3))(r),
        differs=TRANSPOSED | UNRANKED,
        samples=[call(IMAGES, FILTERS.mT, [2, 5, 6, 4], 1)],
    ),
    QuickRow(
        "nn.separable_conv2d",
        draw_separable,
        differs=EMPTY | MORE_DTYPES,
        samples=[call(IMAGES, FILTERS[..., :1], FILTERS[:1, :1], [1] * 4, "SAME")],
    ),
    QuickRow(
        "nn.atrous_conv2d", draw_atrous, differs=EMPTY, samples=[call(IMAGES, FILTERS, 2, "SAME")]
    ),
    QuickRow("nn.atrous_conv2d_transpose", draw_atrous_transposed, differs=EMPTY),
    QuickRow(
        "nn.pool",
        draw_pool,
        differs=EMPTY,
        samples=[call(IMAGES, [2, 3], "MAX", dilations=[2, 2])],
        bad=[
            call(IMAGES, [2, 2], "MIN"),
            call(IMAGES, [2, 2], "MAX", padding="SAME", dilations=[2, 2]),
        ],
    ),
    *[pooling_row(f"nn.{kind}_pool{rank}d", rank) for kind in ("max", "avg") for rank in (1, 3)],
    QuickRow(
        "space_to_batch",
        draw_to_batch,
        samples=[call(IMAGES, [2, 3], [[0, 1], [0, 0]])],
        bad=[call(IMAGES, [2], [[0, 0]]), call(IMAGES, [0], [[0, 0]])],
    ),
    QuickRow(
        "batch_to_space",
        draw_to_space,
        samples=[call(IMAGES, [2], [[0, 1]])],
        bad=[call(IMAGES, [3], [[0, 0]])],
    ),
    QuickRow("required_space_to_batch_paddings", draw_paddings, bad=[call([5, 5], [2])]),
]
