"""tf.sparse, tf.sets, and the ops of tf.nn on sparse ids."""

import math

from tfmini_tests.op_table import array, call
from tfmini_tests.op_table.rows._composites import NUMBERS, ragged, ranked, row, sparse, sparse_of

X = sparse_of([[0, 1], [2, 0]], [1.0, 2.0], [3, 2])

DENSE = {"The gradient of the values is always dense.": lambda d: d.kind == "gradient form"}


def with_rank(more):
    return lambda r: call(x := sparse(r), *more(r, x["rank"], x["shape"].tolist()))


def draw_pair(r):
    shape, kind = r.shape(1, 3, 0), r.choice(NUMBERS)
    return call(sparse(r, kind, shape), sparse(r, kind, shape))


def draw_add(r):
    a, b = draw_pair(r).args
    if r.chance(0.3):
        return call(a, ranked(r.tensor(a["values"].dtype.name, a["shape"].tolist())))
    return call(a, b, r.choice((0, 2)))


def draw_scaled(r):
    x = sparse(r, "float32")
    return call(x, ranked(r.tensor("float32", r.broadcastable(x["shape"].tolist()), 1, 2)))


def draw_concat(r):
    shape = r.shape(1, 3, 0)
    axis, expand = r.axis(len(shape), 0), r.chance(0.3)
    other = [r.int(1, 3) if expand or i == axis % len(shape) else n for i, n in enumerate(shape)]
    return call(axis, [sparse(r, "float32", shape), sparse(r, "float32", other)], expand)


def draw_matmul(r):
    m, k, n, first, second = r.int(1, 3), r.int(1, 3), r.int(1, 3), r.chance(), r.chance()
    kind, shapes = (
        r.choice(("float32", "complex64")),
        [[m, k][:: 1 - 2 * first], [k, n][:: 1 - 2 * second]],
    )
    if r.chance(0.3):
        return call(
            ranked(r.tensor("float32", shapes[0])), sparse(r, "float32", shapes[1]), first, second
        )
    return call(sparse(r, kind, shapes[0]), ranked(r.tensor(kind, shapes[1])), first, second)


def draw_segments(r):
    count = r.int(1, 5)
    ids = array(sorted(r.int(0, 3) for _ in range(count)))
    data = r.tensor("float32", [3, *r.shape(0, 1, 0)])
    return call(data, r.tensor("int32", [count], 0, 2), ids, r.choice((None, 5)))


def draw_bincount(r):
    shape, options = [r.int(1, 3), r.int(1, 3)], {"low": 0, "high": 5}
    x = r.choice(
        (
            sparse(r, "int32", shape, **options),
            ragged(r, "int64", 1, 2, [], **options),
            ranked(r.tensor("int32", shape, **options)),
        )
    )
    weights = (
        {**x, "values": r.tensor("float32", x["values"].shape, 1, 2)} if r.chance(0.3) else None
    )
    limits = {r.choice(("minlength", "maxlength")): r.int(1, 7)} if r.chance() else {}
    return call(
        x, weights, r.choice((0, -1)), binary_output=not weights and r.chance(0.3), **limits
    )


def draw_crossed(r):
    def one():
        kind, shape = r.choice(("string", "int64")), [2, r.int(1, 2)]
        return sparse(r, kind, shape) if r.chance() else ranked(r.tensor(kind, shape))

    return [one() for _ in range(r.int(1, 3))]


def draw_sets(r):
    outer, kind = r.shape(1, 2, 0), r.choice(("int32", "string"))
    a, b = (sparse(r, kind, [*outer, r.int(1, 4)], low=0, high=3) for _ in "ab")
    return call(ranked(r.tensor(kind, [*outer, 3], 0, 3)) if r.chance(0.3) else a, b)


def draw_embedding(least):
    def draw(r):
        ids = sparse(r, "int64", [3, 3], low=least, high=3)
        weights = {**ids, "values": r.tensor("float32", ids["values"].shape, least + 0.5, 2)}
        how = {"combiner": r.choice(("sum", "mean", "sqrtn")), "max_norm": r.choice((None, 1.0))}
        how |= {"default_id": r.choice((None, 2))} if least else {}
        return call(ranked(r.tensor("float32", [4, 2])), ids, r.choice((None, weights)), **how)

    return draw


def draw_distance(r):
    outer = r.shape(1, 2, 0)
    return call(
        *(sparse(r, "int32", [*outer, r.int(1, 9)], low=0, high=2) for _ in "ab"), r.chance()
    )


def draw_reduction(r, rank, shape):
    return r.choice((None, r.axis(rank, 0), r.axes(rank, 0) or 0)), r.chance(), r.chance()


ROWS = [
    row("sparse.add", draw_add, bad=[call(X, sparse_of([], [], [2, 2]))]),
    row("sparse.maximum", draw_pair),
    row("sparse.minimum", draw_pair),
    row("SparseTensor/times", draw_scaled, lambda tf, x, y: (x * y, x / y, tf.abs(x))),
    row("sparse.reduce_sum", with_rank(draw_reduction), samples=[call(X, 1)]),
    row("sparse.reduce_max", with_rank(draw_reduction)),
    row("sparse.softmax", lambda r: call(sparse(r, "float32", r.shape(2, 3, 0)))),
    row("sparse.sparse_dense_matmul", draw_matmul, bad=[call(X, ranked(array([[1.0]])))]),
    *(row(f"sparse.segment_{name}", draw_segments) for name in ("sum", "mean", "sqrt_n")),
    row("sparse.bincount", draw_bincount, bad=[call(ranked(array([-1])))]),
    row(
        "sparse.concat",
        draw_concat,
        differs={"TensorFlow has no gradient.": lambda d: d.expected is None},
    ),
    row("sparse.cross", lambda r: call(draw_crossed(r), None, r.choice((None, "-")))),
    row(
        "sparse.cross_hashed",
        lambda r: call(draw_crossed(r), r.choice((0, 97)), r.choice((None, 5))),
    ),
    row("sparse.expand_dims", with_rank(lambda r, rank, _: [r.axis(rank + 1, 0)])),
    row("sparse.eye", lambda r: call(r.index(r.size()), r.choice((None, 2)))),
    row("sparse.fill_empty_rows", lambda r: call(sparse(r, "float32", [4, 2]), array(9.0))),
    row(
        "sparse.map_values",
        lambda r: call(sparse(r)),
        lambda tf, x: tf.sparse.map_values(tf.multiply, x, x),
    ),
    row(
        "sparse.reset_shape",
        with_rank(lambda r, _, shape: [[n + r.int(0, 1) for n in shape] if r.chance() else None]),
        bad=[call(X, [1, 1])],
    ),
    row(
        "sparse.reshape",
        with_rank(lambda r, _, n: [r.choice(([-1], n[::-1], [1, -1, n[0]], [math.prod(n), 1]))]),
        bad=[call(X, [4, -1])],
    ),
    row(
        "sparse.retain",
        lambda r: call(x := sparse(r), r.tensor("bool", x["values"].shape)),
        differs=DENSE,
    ),
    row("sparse.slice", with_rank(lambda r, _, n: [[r.int(0, 3) for _ in n] for _ in "ab"])),
    row("sparse.split", with_rank(lambda r, rank, _: [r.int(1, 2), r.axis(rank, 0)])),
    row("sparse.to_indicator", lambda r: call(sparse(r, "int64", [2, 3], low=0, high=3), 4)),
    row("sparse.transpose", with_rank(lambda r, n, _: [r.choice((None, r.shuffled(range(n))))])),
    *(row(f"sets.{name}", draw_sets) for name in ("union", "intersection", "difference")),
    row("sets.size", lambda r: call(draw_sets(r).args[1])),
    row("edit_distance", draw_distance),
    row("nn.embedding_lookup_sparse", draw_embedding(0)),
    row("nn.safe_embedding_lookup_sparse", draw_embedding(-1), differs=DENSE),
]
