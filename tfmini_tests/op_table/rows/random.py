"""tf.random. test_seeds.py tests the numbers of its stateful functions."""

from tfmini_tests.op_table import ANY, FLOAT, WHOLE, Row, array, call, const, dtype

UNRANKED = {
    "TensorFlow assumes that a parameter of unknown rank does not widen the result.": lambda d: (
        d.kind == "static vague" and d.mode == "unranked" and d.call.arrays
    )
}


def sizes(r):
    shape = r.shape() + [-1] * r.chance(0.03)
    return r.index(shape) if shape else const([], "int32")


def seed(r):
    return r.index([r.int(-9, 9) for _ in range(2 + r.chance(0.03))])


def uniform_options(r):
    name = r.dtype((*FLOAT, *WHOLE))
    bounds = {"minval": r.tensor(name, [], -5, 1), "maxval": r.tensor(name, [], 1, 5)}
    return {"dtype": dtype(name), **(bounds if r.chance(0.8) else {})}


def normal_options(r):
    name = r.dtype(FLOAT)
    moments = {key: r.tensor(name, []) for key in ("mean", "stddev") if r.chance()}
    return {"dtype": dtype(name), **moments}


def draw_categorical(r):
    logits = r.tensor(r.dtype(FLOAT), r.shape(2 - r.chance(0.05), 2), special=0.1)
    count = r.choice((int, array, const))(r.size(12) if r.chance(0.97) else -1)
    return call(logits, count, dtype(r.choice(WHOLE)) if r.chance() else None)


def normal_row(name):
    return Row(
        name,
        lambda r: call(sizes(r), **normal_options(r)),
        samples=[call([array(2), 3], array([0.0, 1.0, 2.0]), 0.5)],
        bad=[call([-1]), call([2], dtype=dtype("int32")), call([2], array(1.0, "float64"))],
        random=True,
        differs=UNRANKED,
    )


ROWS = [
    Row(
        "random.uniform",
        lambda r: call(sizes(r), **uniform_options(r)),
        samples=[call([2], array(1), 5, dtype("int32")), call([2], [[0.0], [1.0]], [3, 4])],
        bad=[call([2], dtype=dtype("int32")), call([2], array(3), 3, dtype("int32"))],
        random=True,
        differs=UNRANKED,
    ),
    normal_row("random.normal"),
    normal_row("random.truncated_normal"),
    Row(
        "random.stateless_uniform",
        lambda r: call(sizes(r), seed(r), **uniform_options(r)),
        samples=[call([2], array([1, 2])), call([2], [1, 2], None, None, dtype("uint64"))],
        bad=[call([2], [1]), call([2], [1.0, 2.0]), call([2], [1, 2], alg="mersenne")],
        differs=UNRANKED,
    ),
    Row(
        "random.stateless_normal",
        lambda r: call(sizes(r), seed(r), **normal_options(r)),
        samples=[call([2], array([1, 2], "int64"))],
        bad=[call([2], 1)],
        differs=UNRANKED,
    ),
    Row(
        "random.shuffle",
        lambda r: call(r.tensor(r.dtype(ANY), r.shape(1))),
        samples=[call(array([[1, 2], [3, 4]])), call(3)],
        random=True,
    ),
    Row(
        "random.categorical",
        draw_categorical,
        samples=[call(array([[0.0, 1.0]]), 3)],
        bad=[call(array([0.0, 1.0]), 3), call(array([[]], "float32"), 3)],
        random=True,
    ),
]
