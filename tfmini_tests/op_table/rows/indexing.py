"""Reading and writing by index: subscripts, slices, gathers, scatters and masks."""

import numpy as np

from tfmini_tests.op_table import ANY, NUMBER, REAL, WHOLE, Row, array, call, const, dtype

BLOCK = array(np.arange(24).reshape(2, 3, 4) / 2)
MATRIX = BLOCK[0]


EMPTY = {
    "TensorFlow refuses an empty tensor, even where no index is out of range.": lambda d: (
        d.kind == "accepted" and d.mode == "eager" and "empty" in d.expected.message
    )
}


def scalar(r, value):
    return value if r.chance(0.7) else array(value) if r.chance() else const(value)


def position(r, size, wrong=0.03):
    return r.choice((-1, size)) if r.chance(wrong) else r.int(0, max(size - 1, 0))


def draw_key(r, shape):
    items = []
    for size in [*shape, 2][: r.int(0, len(shape) + r.chance(0.04))]:
        if r.chance(0.35):
            items.append(scalar(r, r.int(-size, size - r.chance(0.95))))
        else:
            ends = [None if r.chance(0.4) else scalar(r, r.int(-6, 6)) for _ in range(2)]
            step = None if r.chance() else scalar(r, r.choice([1, -1, -1, 2, -2, 3, 9] * 4 + [0]))
            items.append(slice(*ends, step))
    for extra in (None, None, ...):
        if r.chance(0.25):
            items.insert(r.int(0, len(items)), extra)
    return items[0] if len(items) == 1 and r.chance() else tuple(items)


def draw_subscript(r):
    x = r.tensor(r.dtype(ANY), r.shape(most=4))
    if r.chance(0.05):
        return call(x, r.tensor("bool", x.shape[: r.int(1, 2)]))
    return call(x, draw_key(r, x.shape))


def draw_assignment(r):
    x = r.tensor(r.dtype(ANY), r.shape(most=4))
    key = draw_key(r, x.shape)
    plain = call(key).map(lambda leaf: getattr(leaf, "value", leaf)).args[0]
    try:
        shape = np.zeros(x.shape)[plain].shape
    except (IndexError, ValueError):
        shape = ()
    shape = [1] * r.chance(0.05) + r.broadcastable(list(shape))
    return call(
        const(x), key, const(r.tensor("string" if x.dtype == object else x.dtype.name, shape))
    )


def assigned(tf, x, key, value):
    """A variable that starts as `x`, after `variable[key].assign(value)`."""
    kind = tf.__name__, x.dtype.name, tuple(x.shape)
    if kind not in vars(assigned):  # a function may make one on its first trace only
        with tf.init_scope():
            vars(assigned)[kind] = tf.Variable(tf.get_static_value(x), dtype=x.dtype)
    variable = vars(assigned)[kind]
    variable.assign(x)
    variable[key].assign(value)
    return variable.read_value()


def draw_slice(r):
    x = r.tensor(r.dtype(ANY))
    begin = [r.int(0, n) + r.chance(0.02) * r.choice((-n - 1, n + 1)) for n in x.shape]
    size = [
        -1 if r.chance(0.3) else r.int(0, n - at + r.chance(0.05)) for n, at in zip(x.shape, begin)
    ]
    size += [1] * r.chance(0.02)
    if size and r.chance(0.3):
        return call(x, [scalar(r, n) for n in begin], [scalar(r, n) for n in size])
    make, whole = r.choice((array, const)), r.choice(WHOLE)
    return call(x, make(begin, whole), r.choice((array, const))(size, whole))


def draw_strided_slice(r):
    x = r.tensor(r.dtype(ANY))
    count, whole = r.int(0, x.ndim + r.chance(0.2)), r.choice(WHOLE)
    bounds = [[r.int(-4, 4) for _ in range(count)] for _ in range(2)]
    bounds += [[r.choice([1, 1, 1, -1, 2, -2]) for _ in range(count)]] * r.chance(0.7)
    names = ("begin", "end", "ellipsis", "new_axis", "shrink_axis")
    masks = {f"{name}_mask": r.int(0, 2**count - 1) for name in names if r.chance(0.3)}
    return call(x, *[r.choice((array, const, const))(each, whole) for each in bounds], **masks)


def draw_gather(r):
    x = r.tensor(r.dtype(ANY), r.shape(1, 4))
    axis = r.int(0, x.ndim - 1)
    batch = r.int(0, axis) if r.chance(0.4) else 0
    shape = [*x.shape[:batch], *r.shape(most=2)]
    high = max(x.shape[axis] - r.chance(0.95), 0)
    indices = r.tensor(r.choice(WHOLE), shape, -r.chance(0.03), high)
    options = {"batch_dims": batch - len(shape) * (len(shape) > batch > 0 and r.chance(0.2))}
    if axis != batch or options["batch_dims"] < 0 or r.chance():
        options["axis"] = r.index(axis - x.ndim * r.chance(0.3) if r.chance(0.97) else x.ndim)
    return call(x, const(indices) if r.chance(0.3) else indices, **options)


def coordinates(r, leading, sizes):
    rows = [[position(r, size, 0.01) for size in sizes] for _ in range(int(np.prod(leading)))]
    return array(rows, r.choice(WHOLE)).reshape(*leading, len(sizes))


def policy(r):
    return {"bad_indices_policy": r.choice(("IGNORE", "IGNORE", "ERROR"))} if r.chance(0.2) else {}


def draw_gather_nd(r):
    x = r.tensor(r.dtype(ANY), r.shape(1, 4, empty=0.02))
    batch = r.int(0, x.ndim - 1) if r.chance(0.3) else 0
    sizes = [*x.shape[batch:], 1][: r.int(0, x.ndim - batch + r.chance(0.04))]
    indices = coordinates(r, [*x.shape[:batch], *r.shape(most=2)], sizes)
    return call(x, indices, batch_dims=batch, **policy(r))


def scattered(r, names):
    name, shape = r.dtype(names), r.shape(1, empty=0.02)
    depth, leading = r.int(1, len(shape)), r.shape(1, 2)
    indices = coordinates(r, leading, shape[:depth])
    updates = r.tensor(name, r.shape() if r.chance(0.03) else [*leading, *shape[depth:]])
    return r.tensor(name, shape), indices, updates


def draw_scatter_nd(r):
    x, indices, updates = scattered(r, ANY)
    shape = r.choice((array, const))(x.shape, indices.dtype.name)
    return call(indices, updates, shape, **policy(r))


def draw_where(r):
    if r.chance(0.4):
        return call(r.tensor(r.dtype((*NUMBER, *["bool"] * 9)), r.shape(1), special=0.3))
    shape, name = r.shape(), r.dtype(ANY)
    x, y = (r.tensor(name, r.broadcastable(shape)) for _ in range(2))
    return call(r.tensor("bool", r.broadcastable(shape)), x, y)


def draw_boolean_mask(r):
    x = r.tensor(r.dtype(ANY), r.shape(1, 4))
    axis = r.int(0, x.ndim - 1) if r.chance() else None
    shape = r.shape() if r.chance(0.04) else x.shape[axis:][: r.int(1, 3)]
    mask = r.tensor("bool" if r.chance(0.9) else "int32", shape)
    return call(x, const(mask) if r.chance(0.3) else mask, axis)


def draw_unique(r):
    shape = [r.size(12)] if r.chance(0.96) else r.shape()
    x = r.tensor(r.dtype((*REAL, "bool", "string")), shape, special=0.6)
    return call(x, dtype(r.choice(WHOLE)))


def tensor_scatter(how, names, differs=None):
    def draw(r):
        return call(*scattered(r, names), **({} if how == "update" else policy(r)))

    return Row(
        f"tensor_scatter_nd_{how}",
        draw,
        samples=[call(MATRIX, array([[2], [0]]), BLOCK[1, :2] - 5.25)],
        bad=[call(MATRIX, array([[3]]), MATRIX[:1]), call(MATRIX, array([[0]]), MATRIX[:2])],
        differs=EMPTY | (differs or {}),
    )


def has_duplicates(d):
    indices = d.call.args[1]
    rows = indices.reshape(-1, indices.shape[-1])
    return len(np.unique(rows, axis=0)) < len(rows)


def has_both_zeros(d):
    x = d.call.args[0]
    halves = d.mode == "eager" and x.dtype.name in ("float16", "bfloat16")
    return halves and len(set(np.signbit(x[x == 0]))) == 2


TWO_ZEROS = {"In 16 bits alone, TensorFlow tells 0 from -0.": has_both_zeros}

ROWS = [
    Row(
        "Tensor.__getitem__",
        draw_subscript,
        apply=lambda tf, x, key: x[key],
        samples=[
            call(BLOCK, (array(1), slice(None, None, -2), None, slice(1, array(3)))),
            call(BLOCK, (..., -1)),
            call(BLOCK, slice(-(2**31), 2**31 - 1)),
            call(BLOCK, array([True, False])),
        ],
        bad=[call(BLOCK, 2), call(BLOCK, array(-3)), call(BLOCK, (0, 0, 0, 0)), call(BLOCK, 0.5)],
    ),
    Row(
        "Variable.__getitem__",
        draw_assignment,
        apply=assigned,
        samples=[
            call(const(BLOCK), (array(1), slice(None, None, -2)), const(-BLOCK[0, :2])),
            call(const(BLOCK), (0, slice(1, None)), 7.0),
            call(const(BLOCK), (..., None, 0), const(-BLOCK[..., :1])),
            call(const(np.arange(200) > 9), 0, True),  # too large a constant to compile in
        ],
        bad=[call(const(BLOCK), 0, const(BLOCK)), call(const(BLOCK), array(2), const(MATRIX))],
        differs={
            "TensorFlow lets any value go into an empty slice.": lambda d: (
                d.kind == "refused"
                and " 0" in d.ours.message.partition("slice's shape")[2].replace("(", " ")
            )
        },
    ),
    Row(
        "slice",
        draw_slice,
        samples=[call(BLOCK, [array(1), 0, 1], [1, -1, 2]), call(BLOCK, [2, 3, 4], [-1, -1, 0])],
        bad=[
            call(BLOCK, [array(2), 0, 0], [1, 1, 1]),
            call(BLOCK, [-1, 0, 0], [1, 1, 1]),
            call(BLOCK, [0, 0], [1, 1]),
        ],
    ),
    Row(
        "strided_slice",
        draw_strided_slice,
        samples=[
            call(BLOCK, [1, 2], [2, 0], [1, -1], end_mask=2, shrink_axis_mask=1),
            call(BLOCK, [0, 0, 1], [0, 0, 3], ellipsis_mask=1, new_axis_mask=2),
        ],
        bad=[call(BLOCK, [0], [1], [0]), call(BLOCK, [0], [1, 1])],
        differs={
            "The number of items must be known while tracing.": lambda d: (
                d.kind == "refused" and "known while tracing" in d.ours.message
            )
        },
    ),
    Row(
        "gather",
        draw_gather,
        samples=[
            call(BLOCK, array([[3, 0], [1, 1]]), axis=2, batch_dims=1),
            call(BLOCK, array([[1, 0], [1, 1]])),
            call(BLOCK, 2, axis=const(-2, "int64")),
        ],
        bad=[call(BLOCK, array([2])), call(BLOCK, array([-1])), call(BLOCK, array([0.0]))],
        differs={
            "The gradient checks the indices of empty rows too.": lambda d: (
                d.kind == "gradient refused"
                and "out of range" in d.ours.message
                and not d.call.args[0].size
            )
        },
    ),
    Row(
        "gather_nd",
        draw_gather_nd,
        samples=[
            call(BLOCK, array([[[2, 3]], [[0, 1]]]), batch_dims=1),
            call(BLOCK, array([[1], [1]])),
            call(MATRIX, array([[1, 1], [1, 4]]), bad_indices_policy="IGNORE"),
        ],
        bad=[call(BLOCK, array([[0, 3]])), call(MATRIX, array([0, 0, 0]))],
        differs=EMPTY
        | {
            "IndexedSlices cannot hold rows that were ignored.": lambda d: (
                d.kind == "gradient form" and "IGNORE" in d.call.kwargs.values()
            )
        },
    ),
    Row(
        "scatter_nd",
        draw_scatter_nd,
        samples=[
            call(array([[1], [3], [1]]), MATRIX, [5, 4]),
            call(array([[1], [5], [-1]]), MATRIX, [5, 4], "IGNORE"),
        ],
        bad=[call(array([[1], [5], [1]]), MATRIX, [5, 4]), call(array([[1]]), MATRIX, [5, 4])],
        differs=EMPTY,
    ),
    tensor_scatter(
        "update",
        ANY,
        {
            "As in TensorFlow, an update that another overwrites has a gradient.": lambda d: (
                d.mode == "finite differences" and has_duplicates(d)
            )
        },
    ),
    tensor_scatter("add", NUMBER),
    tensor_scatter("sub", NUMBER),
    tensor_scatter("min", REAL),
    tensor_scatter("max", REAL),
    Row(
        "where",
        draw_where,
        samples=[call(MATRIX > 2, MATRIX, 0.0), call(BLOCK % 2), call(BLOCK > 99)],
        bad=[call(MATRIX > 2, MATRIX), call(MATRIX, MATRIX, MATRIX)],
        differs={
            "TensorFlow cannot search float16.": lambda d: (
                d.kind == "accepted" and d.call.args[0].dtype == "float16"
            )
        },
    ),
    Row(
        "boolean_mask",
        draw_boolean_mask,
        samples=[call(BLOCK, MATRIX > 2, 1), call(BLOCK, [False, False])],
        bad=[call(BLOCK, [True]), call(BLOCK, True)],
    ),
    Row(
        "unique",
        draw_unique,
        samples=[call(array([2, np.nan, 0.0, np.nan, -0.0, 2])), call(array([b"a\0", b"a"]))],
        bad=[call(MATRIX)],
        differs=TWO_ZEROS,
    ),
    Row(
        "unique_with_counts",
        draw_unique,
        samples=[call(array([7, 3, 7]))],
        bad=[call(array(1))],
        differs=TWO_ZEROS,
    ),
]
