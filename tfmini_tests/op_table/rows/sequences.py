"""Partitions and histograms, CTC, sampled losses, normalisations, and more draws and assertions."""

import numpy as np

from tfmini_tests.op_table import ANY, FLOAT, WHOLE, array, call, const, dtype
from tfmini_tests.op_table.rows._math import MATRIX, MORE_DTYPES, OTHER, QuickRow
from tfmini_tests.op_table.rows.images import size

WIDE = ("float32", "float64")
LOGITS = array(np.cos(np.arange(24) ** 2).reshape(4, 2, 3))
INT64 = {"`shape` may be int64.": lambda d: d.kind == "accepted" and "int64')" in repr(d.call)}


def row(name, draw, *samples, differs=(), **options):
    return QuickRow(name, draw, samples=samples, differs=MORE_DTYPES | dict(differs), **options)


def draw_partition(r):
    shape, count = r.shape(0, 2), r.int(1, 3)
    return call(
        r.tensor(r.dtype(ANY), shape + r.shape(0, 1)),
        r.tensor("int32", shape, 0, count - r.chance(0.95)),
        count,
    )


def draw_stitch(r):
    name, rest, count = r.choice((*WIDE, "int32", "string")), r.shape(0, 1, 0), r.int(1, 5)
    ids = [
        r.choice((array, const))(each)
        for each in np.array_split(array(r.shuffled(range(count))), r.int(1, 2))
    ]
    return call(ids, [r.tensor(name, [len(getattr(each, "value", each)), *rest]) for each in ids])


def draw_unravel(r):
    name, dims = r.choice(WHOLE), r.shape(1, 3, 0)
    return call(
        r.tensor(name, r.shape(0, 1, 0), 0, np.prod(dims) - r.chance(0.95)), array(dims, name)
    )


def draw_histogram(r):
    name = r.choice((*WIDE, *WHOLE))
    return call(r.tensor(name), array([-2, r.int(-2, 4)], name), size(r, r.int(1, 9)))


def draw_ctc(r):
    batch, classes, blank, major = r.int(1, 2), r.int(2, 4), r.choice([0, -1]), r.chance()
    labels = r.tensor("int32", [batch, 2], 1, classes - 1) + blank
    logits = r.tensor("float32", [5, batch, classes] if major else [batch, 5, classes])
    return call(
        labels,
        logits,
        r.tensor("int32", [batch], 0, 2),
        r.tensor("int32", [batch], 3, 5),
        major,
        blank_index=blank,
    )


def draw_frames(r):
    batch = r.int(1, 3)
    logits = r.tensor("float32", [5, batch, r.int(2, 4)])
    return call(
        logits + np.arange(logits.size, dtype="float32").reshape(logits.shape) ** 2 / 2**19,
        r.tensor("int32", [batch], 2, 5),
    )


def decoding(name):
    def apply(tf, *args):
        labels, scores = getattr(tf.nn, name)(*args)
        return [(each.indices, each.values, each.dense_shape) for each in labels], scores

    return apply


def draw_sampled(r):
    batch, true = r.int(1, 3), r.int(1, 2)
    sampled = (
        array(r.shuffled(range(5))[:3], "int64"),
        r.tensor("float32", [batch, true], 0.1, 1),
        r.tensor("float32", [3], 0.1, 1),
    )
    operands = (
        r.tensor("float32", [5, 2]),
        r.tensor("float32", [5]),
        r.tensor("int64", [batch, true], 0, 4),
        r.tensor("float32", [batch, 2]),
    )
    return call(*operands, 3, 5, true, tuple(map(const, sampled)), r.chance())


def draw_weighted(r):
    x = r.tensor(r.choice(WIDE), r.shape(1, 3, 0))
    return call(
        x,
        r.axes(x.ndim, 0) or [0],
        r.tensor(x.dtype.name, r.broadcastable(x.shape, 0), 0.1, 2),
        r.chance(),
    )


def draw_response(r):
    return call(
        r.tensor("float32", [1, r.int(1, 2), 2, r.int(1, 5)]),
        r.int(0, 3),
        r.float(0.5, 2),
        r.float(0.1, 1),
        r.float(0.3, 1),
    )


def seed(r):
    return r.tensor(r.choice(WHOLE), [2])


def rates(r):
    return r.tensor("float32", r.shape(0, 1, 0), 0.5, 3)


def stateless_counts(*more):
    def draw(r):
        given = rates(r)
        return call(r.index([r.size(), *given.shape]), seed(r), given, *more)

    return draw


def asserting(name, draw, *samples, **options):
    def apply(tf, *args):
        getattr(tf.debugging, name)(*args)
        return []

    return row(f"debugging.{name}", draw, *samples, apply=apply, **options)


ROWS = [
    row(
        "dynamic_partition",
        draw_partition,
        call(MATRIX, array([1, 0]), 3),
        bad=[call(MATRIX, array([0, 3]), 3), call(MATRIX, array([0]), 3)],
    ),
    row(
        "dynamic_stitch",
        draw_stitch,
        call([array(2), array([1, 0])], [OTHER, MATRIX]),
        bad=[call([array([-1, 0])], [MATRIX]), call([array([0])], [MATRIX])],
    ),
    row("identity_n", lambda r: call([r.tensor(r.dtype()) for _ in range(r.int(1, 2))])),
    row(
        "unravel_index",
        draw_unravel,
        call(array([1, 5]), array([2, 3])),
        bad=[call(array(6), array([2, 3]))],
    ),
    row(
        "histogram_fixed_width",
        draw_histogram,
        call(MATRIX, [0.0, 1.0], 4),
        bad=[call(MATRIX, [1.0, 0.0])],
    ),
    row(
        "histogram_fixed_width_bins",
        draw_histogram,
        call(MATRIX, [0.0, 1.0], 4),
        differs={
            "Integers have bins too.": lambda d: (
                d.kind == "accepted" and d.call.args[0].dtype.kind == "i"
            )
        },
    ),
    row(
        "nn.ctc_loss",
        draw_ctc,
        call(array([[1, 1], [2, 0]]), LOGITS, array([2, 1]), array([4, 3])),
        call(array([[1, 1], [2, 1]]), LOGITS, array([2, 2]), array([2, 3])),
        tolerance=5,
    ),
    row(
        "nn.ctc_greedy_decoder",
        lambda r: call(*draw_frames(r).args, r.chance(), r.choice([None, 0])),
        apply=decoding("ctc_greedy_decoder"),
    ),
    row(
        "nn.ctc_beam_search_decoder",
        lambda r: call(*draw_frames(r).args, r.choice([2, 100]), r.int(1, 2)),
        apply=decoding("ctc_beam_search_decoder"),
    ),
    row("nn.nce_loss", draw_sampled),
    row("nn.sampled_softmax_loss", draw_sampled),
    row("nn.weighted_moments", draw_weighted, call(MATRIX, [1], abs(OTHER))),
    row("nn.local_response_normalization", draw_response, bad=[call(MATRIX)]),
    row(
        "nn.experimental.stateless_dropout",
        lambda r: call(r.tensor(r.choice(FLOAT)), r.choice([0.25, 0.5]), seed(r)),
        bad=[call(MATRIX, 1.0, [1, 2])],
    ),
    row(
        "random.stateless_truncated_normal",
        lambda r: call(r.shape(), seed(r), dtype=dtype(r.choice(FLOAT))),
        call([9], array([1, 2])),
    ),
    row(
        "random.stateless_categorical",
        lambda r: call(r.tensor("float32", [r.int(1, 2), r.int(1, 4)]), r.int(1, 5), seed(r)),
        random=True,
    ),
    row(
        "random.experimental.stateless_shuffle",
        lambda r: call(r.tensor(r.dtype(ANY), [r.size(9), *r.shape(0, 1)]), seed(r)),
        call(array(range(20)), array([1, 2])),
    ),
    row("random.split", lambda r: call(seed(r), r.int(1, 3)), bad=[call([1])]),
    row("random.fold_in", lambda r: call(seed(r), r.tensor(r.choice(WHOLE), []))),
    row("random.create_rng_state", lambda r: call(r.tensor("int64", r.shape(0, 1, 0)), "philox")),
    row(
        "random.gamma",
        lambda r: call(r.index(r.shape(1)), rates(r), r.choice([None, 2.0])),
        bad=[call([-1], 1.0)],
        differs=INT64,
        random=True,
    ),
    row(
        "random.poisson",
        lambda r: call(r.index(r.shape(1)), rates(r), dtype(r.choice((*WIDE, *WHOLE)))),
        differs=INT64,
        random=True,
    ),
    row(
        "random.stateless_gamma",
        stateless_counts(),
        bad=[call([2], [1, 2], abs(OTHER))],
        random=True,
    ),
    row("random.stateless_poisson", stateless_counts(), random=True),
    row("random.stateless_binomial", stateless_counts(0.5), random=True),
    row(
        "random.log_uniform_candidate_sampler",
        lambda r: call(r.tensor("int64", [r.int(1, 2), 2], 0, 8), 2, r.int(1, 5), r.chance(), 9),
        random=True,
    ),
    asserting(
        "assert_negative",
        lambda r: call(r.tensor(r.choice(WIDE), high=0.5)),
        call(-abs(OTHER)),
        bad=[call(array(0))],
    ),
    asserting(
        "assert_non_positive",
        lambda r: call(r.tensor(r.choice(WHOLE), high=1)),
        call(array(0)),
        bad=[call(OTHER)],
    ),
    asserting(
        "assert_none_equal",
        lambda r: call(r.tensor("int32"), r.tensor("int32", [])),
        bad=[call(OTHER, 0.5)],
    ),
    asserting("assert_rank_in", lambda r: call(r.tensor(), [0, 2]), bad=[call(OTHER, [0, 2])]),
    asserting("assert_scalar", lambda r: call(r.tensor(shape=r.shape(0, 1))), bad=[call(OTHER)]),
    asserting(
        "assert_type",
        lambda r: call(r.tensor(r.choice(WIDE)), dtype("float32")),
        bad=[call(OTHER, dtype("int32"))],
    ),
    asserting(
        "assert_integer",
        lambda r: call(r.tensor(r.choice(("uint8", "float32")))),
        bad=[call(OTHER)],
    ),
]
