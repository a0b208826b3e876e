"""RaggedTensor's methods, tf.ragged, and dense ops on ragged tensors."""

from tfmini_tests.op_table import array, call
from tfmini_tests.op_table.rows._composites import ragged, ragged_of, rank, ranked, row, split_alike

X = ragged_of([1.0, 2.0, 3.0, 4.0], [3, 0, 1])


def method(name, draw, **options):
    return row(f"RaggedTensor/{name}", draw, lambda tf, x, *a: getattr(x, name)(*a), **options)


def draw_constructor(r):
    lengths = [r.int(0, 3) for _ in range(r.size())]
    splits = [sum(lengths[:i]) for i in range(len(lengths) + 1)]
    ids = [i for i, n in enumerate(lengths) for _ in range(n)]
    kinds = {"row_lengths": lengths, "row_splits": splits, "value_rowids": ids}
    kind, given = r.choice(
        [*kinds.items(), ("row_starts", splits[:-1]), ("row_limits", splits[1:])]
    )
    given = [n + r.int(-1, 1) * r.chance(0.05) for n in given]
    return call(kind, r.tensor("float32", [splits[-1]]), array(given, r.choice(("int32", "int64"))))


def draw_from_tensor(r):
    x = r.tensor("int32", r.shape(2, 3), 0, 1)
    if r.chance():
        return call(ranked(x), padding=0, ragged_rank=r.int(1, x.ndim - 1))
    return call(ranked(x), array([r.int(-1, 5) for _ in x], "int64") if r.chance(0.8) else None)


def draw_to_tensor(r):
    x = ragged(r, "float32")
    shape = [r.choice((None, 0, 1, 4)) for _ in range(rank(x))] if r.chance() else None
    return call(x, r.choice((None, array(7.0))), None, shape)


def draw_key(r):
    def item(axis):
        if r.chance(0.15):
            return None
        if r.chance(0.4 if axis == 0 else 0.1):
            return r.int(-2, 1)
        return slice(*(r.choice((None, r.int(-4, 4))) for _ in "ab"), r.choice((None, 2, -1, -2)))

    x = ragged(r, rows=r.int(2, 4))
    return call(x, tuple(map(item, range(r.int(1, rank(x))))))


def draw_broadcast(r):
    x = ragged(r, "float32")
    if r.chance(0.3):
        return call(x, split_alike(r, x))
    sizes = [len(x["lengths"][0])] + [1] * len(x["lengths"]) + list(x["values"].shape[1:])
    sizes = [2] * r.chance(0.2) + [1 if r.chance(0.3) else n for n in sizes]
    return call(*r.shuffled([x, ranked(r.tensor("float32", sizes[r.int(0, 1) :]))]))


def draw_reduction(dtype):
    def draw(r):
        x = ragged(r, dtype)
        return call(x, r.choice((None, r.axis(rank(x)), r.axis(rank(x)))), r.chance(0.3))

    return draw


def draw_joined(r):
    x = ragged(r, "float32", inner=[])
    axis = r.int(0, rank(x) - 1)
    other = ragged(r, "float32", len(x["lengths"]), len(x["lengths"][0]), [])
    return call([x, split_alike(r, x) if axis > 1 else other], axis)


def draw_stack(r):
    shape = r.shape(1, 3)
    if r.chance():
        return draw_joined(r)
    return call([ranked(r.tensor("int32", shape)) for _ in "ab"], r.axis(len(shape) + 1))


def draw_gather(r):
    x = ragged(r, rows=3) if r.chance(0.8) else ranked(r.tensor("float32", [3, 2]))
    ids = ragged(r, "int32", 1, 3, [], low=0, high=2)
    if r.chance(0.3):
        full = ragged_of(r.tensor("float32", [10]), [3, 4, 3])
        return call(full, ids, axis=1, batch_dims=r.int(0, 1))
    return call(x, ids if r.chance() else ranked(r.tensor("int32", r.shape(0, 2), 0, 2)))


def gather_nd(tf, x, indices):
    return tf.gather_nd(x, tf.ensure_shape(indices, [None, 2]))


def draw_mask(r):
    x = ragged(r, inner=[])
    if r.chance():
        return call(x, split_alike(r, x, "bool"))
    return call(x, ranked(r.tensor("bool", [len(x["lengths"][0])])))


def draw_where(r):
    x = ragged(r)
    return call(split_alike(r, x, "bool"), *[x, split_alike(r, x)] * r.chance(0.7))


def draw_segments(r):
    x = ragged(r, "float32")
    return call(x, ranked(r.tensor("int32", [len(x["lengths"][0])], 0, 2)), 3)


def with_axis(dtype=None, extra=0):
    return lambda r: call(x := ragged(r, dtype), r.axis(rank(x) + extra, 0))


def draw_range(r):
    kind, count = r.choice(("int32", "float32")), r.size()
    return call(r.tensor(kind, [count]), r.tensor(kind, [count]), r.choice((1, -2, 3)))


def nested(r, depth):
    return [nested(r, depth - 1) for _ in range(r.int(0, 3))] if depth else r.int(0, 9)


def doubled_rows(tf, x):
    spec = tf.RaggedTensorSpec([None], x.dtype, 0)
    rows = tf.map_fn(lambda each: tf.concat([each, each], 0), x, fn_output_signature=spec)
    return rows, tf.map_fn(tf.reduce_sum, x, fn_output_signature=x.dtype)


ROWS = [
    row(
        "RaggedTensor/from",
        draw_constructor,
        lambda tf, kind, *args: getattr(tf.RaggedTensor, f"from_{kind}")(*args),
        bad=[
            call("row_splits", array([1]), array([0, 2])),
            call("row_lengths", array([1]), [2, -1]),
        ],
    ),
    row(
        "RaggedTensor/from_tensor",
        draw_from_tensor,
        lambda tf, *args, **options: tf.RaggedTensor.from_tensor(*args, **options),
    ),
    method("to_tensor", draw_to_tensor, samples=[call(X)]),
    method("to_sparse", lambda r: call(ragged(r))),
    method("bounding_shape", lambda r: call(ragged(r))),
    method("nested_value_rowids", lambda r: call(ragged(r))),
    method("row_lengths", with_axis()),
    method("merge_dims", lambda r: call(x := ragged(r), at := r.int(0, 1), r.int(at, rank(x) - 1))),
    method("__getitem__", draw_key, samples=[call(X, (slice(None), slice(-2, None)))]),
    row("add/ragged", draw_broadcast, bad=[call(X, ragged_of([1.0] * 4, [2, 1, 1]))]),
    *(row(f"{name}/ragged", draw_reduction(None)) for name in ("reduce_sum", "reduce_max")),
    *(row(f"{name}/ragged", draw_reduction("int32")) for name in ("reduce_prod", "reduce_mean")),
    row("math.reduce_std/ragged", draw_reduction("float64"), samples=[call(X)], tolerance=1e3),
    row("reduce_all/ragged", draw_reduction("bool")),
    row("math.unsorted_segment_sum/ragged", draw_segments),
    row("cumsum/ragged", lambda r: call(ragged(r, depth=1), r.int(0, 1), r.chance(), r.chance())),
    row("nn.softmax/ragged", lambda r: call(ragged(r, "float32"))),
    row("concat/ragged", draw_joined),
    row("ragged.stack", draw_stack),
    row("tile/ragged", lambda r: call(x := ragged(r), [r.int(1, 2) for _ in range(rank(x))])),
    row("reverse/ragged", lambda r: call(x := ragged(r), r.axes(rank(x), 0))),
    row("expand_dims/ragged", with_axis(extra=1)),
    row("gather/ragged", draw_gather, bad=[call(X, ranked(array([3])))]),
    row("gather_nd/ragged", lambda r: call(X, array([[0, r.int(0, 2)], [2, 0]])), gather_nd),
    row("ragged.boolean_mask", draw_mask),
    row("where/ragged", draw_where),
    row("map_fn/ragged", lambda r: call(ragged(r, "float32", 1, r.int(1, 3), [])), doubled_rows),
    row("ragged.range", draw_range, bad=[call(array([1]), array([2]), 0)]),
    row("ragged.constant", lambda r: call(nested(r, r.int(1, 3))), bad=[call([[1], 2])]),
    row(
        "ragged.map_flat_values",
        lambda r: call(x := ragged(r), split_alike(r, x)),
        lambda tf, *args: tf.ragged.map_flat_values(tf.multiply, *args),
    ),
    row(
        "ragged.row_splits_to_segment_ids", lambda r: call(array([0, n := r.size(), n + r.size()]))
    ),
    row(
        "ragged.segment_ids_to_row_splits",
        lambda r: call(array(sorted(r.int(0, 3) for _ in "abc")), r.choice((None, 5))),
    ),
]

DIFFERS = {
    "The gradient of the values is always dense.": lambda d: d.kind == "gradient form",
    "TensorFlow keeps too many axes for axis=None.": lambda d: (
        d.kind == "shape" and d.call.args[1] is None and d.call.args[2] is True
    ),
    "As for a dense tensor, a deviation of 0 has no slope.": lambda d: (
        d.mode == "finite differences" and d.ours != d.ours
    ),
    "The splits are int64 also for a stack of vectors.": lambda d: (
        d.kind == "dtype" and isinstance(d.call.args[0], list) and d.expected.dtype == "int32"
    ),
    "A padding broadcasts, and any axis can be padded.": lambda d: (
        d.kind == "accepted" and ("padding" in d.call.kwargs or len(d.call.args) == 4)
    ),
}
for each in ROWS:
    each.differs |= DIFFERS
