"""Strings, CSV, raw bytes, lookup tables and sparse tensors."""

import math

import numpy as np

from tfmini_tests.op_table import ANY, FLOAT, Row, array, call, dtype

PIECES = (b"a", b"Bc", b" ", b"  ", b"\t", b",", "Éß".encode(), b"\0")
NUMERALS = (b"0", b"-7", b"+12", b" 3 ", b"2147483648", b"1.5", b"-.5e2", b"inf", b"0x10", b"1_0")
WORDS = array([[b"The Cat", b" sat\n"], [b"", "Ünï".encode()]])


def strings(make, shape):
    return array([make() for _ in range(math.prod(shape))], "string").reshape(shape)


def texts(r, shape=None):
    def text():
        return b"".join(r.choice(PIECES) for _ in range(r.int(0, 5)))

    return strings(text, r.shape(most=2) if shape is None else shape)


def option_row(name, *options):
    return Row(
        f"strings.{name}",
        lambda r: call(texts(r), r.choice(options)),
        samples=[call(WORDS), call(WORDS, options[-1])],
        bad=[call(WORDS, "latin-1"), call(array([1]))],
        differs={
            "TensorFlow cuts UTF-8 text at a NUL.": lambda d: (
                d.call.args[1:] == ("utf-8",) and any(b"\0" in s for s in d.call.args[0].flat)
            )
        },
    )


def draw_join(r):
    shape = r.shape(most=2)
    inputs = [texts(r, r.choice((shape, shape, []))) for _ in range(r.int(1, 3))]
    return call(inputs, r.choice(("", ", ")))


def draw_reduce_join(r):
    x = texts(r, r.shape(1, 3, empty=0))
    return call(x, r.axes(x.ndim, 0) if r.chance(0.7) else None, r.chance(), r.choice(("", "-")))


def draw_as_string(r):
    name = r.choice((*FLOAT, "complex64", "int8", "int64", "uint32", "bool", "string"))
    options = {"width": r.int(-1, 12), "fill": r.choice(("", " ", "0", "+", "-"))}
    if "float" in name or "complex" in name:
        options |= {"precision": r.int(-1, 8), r.choice(("scientific", "shortest")): r.chance()}
    x = r.tensor(name, r.shape(most=1), special=0.2)
    return call(x, **options)


def draw_raw(r):
    name = r.choice(("uint8", "int16", "int32", "int64"))
    size = np.dtype(name).itemsize
    length = size * r.int(0, 2) + r.chance(0.1)
    x = strings(lambda: bytes(r.int(0, 255) for _ in range(length)), r.shape(most=2, empty=0))
    fixed = size * r.int(1, 3) if r.chance(0.3) and length % size == 0 else None
    return call(x, dtype(name), r.chance(), fixed)


def draw_csv(r):
    fields = {
        0: (b"1", b"-20", b" 3", b'"4"', b""),
        0.5: (b"1", b"2.5", b"1e-2", b"", b"nan"),
        "?": (b"a", b" b ", b'"c,d"', b'"e ""f"""', b'""', b"\xff", b"NA"),
    }
    defaults = [r.choice(list(fields)) for _ in range(r.int(2, 4))]

    def line():
        row = [r.choice(fields[default]) for default in defaults]
        return b",".join(row) + (r.choice((b",", b'"', b'x"y')) if r.chance(0.05) else b"")

    return call(strings(line, r.shape(most=1)), defaults, na_value=r.choice(("", "NA", "1")))


def round_trip(tf, x):
    serialized = tf.io.serialize_tensor(x)
    return serialized, tf.stop_gradient(tf.io.parse_tensor(serialized, x.dtype))


def draw_sparse(r):
    shape = r.shape(1, 3, empty=0)
    places = [at for at in np.ndindex(*shape) if r.chance(0.3)]
    places = r.shuffled(places) if r.chance(0.15) else places
    name = r.choice(("float32", "int64", "string", "bool"))
    indices = array(places, "int64").reshape(len(places), len(shape))
    return call(indices, r.tensor(name, [len(places)]), shape, r.tensor(name, []))


def to_dense(tf, indices, values, dense_shape, default=None):
    return tf.sparse.to_dense(tf.SparseTensor(indices, values, dense_shape), default)


def reordered(tf, indices, values, dense_shape, _=None):
    x = tf.sparse.reorder(tf.SparseTensor(indices, values, dense_shape))
    return x.indices, x.values


def from_dense(tf, x):
    x = tf.sparse.from_dense(x)
    return x.indices, x.values, x.dense_shape


def look_up(tf, keys, values, default, wanted):
    with tf.init_scope():
        table = tf.lookup.StaticHashTable(
            tf.lookup.KeyValueTensorInitializer(keys, values), default
        )
    return table.lookup(wanted)


def draw_lookup(r):
    if r.chance():
        return call([b"bc", b"", b"a\0"], [1, 2, 3], -1, r.tensor("string"))
    return call([3, -5, 0], [b"x", b"y", b"z"], b"?", r.tensor("int32"))


PAIRS = array([[0, 1], [1, 0]], "int64")
ROWS = [
    option_row("lower", "", "utf-8"),
    option_row("upper", "", "utf-8"),
    option_row("length", "BYTE", "UTF8_CHAR"),
    Row("strings.strip", lambda r: call(texts(r)), samples=[call(WORDS)]),
    Row(
        "strings.split",
        lambda r: call(texts(r, []), r.choice((None, "", ",", " ", "Bc")), r.int(-1, 2)),
        samples=[call(array(b" a  b ")), call(array(b"a"), None, 1), call(array(b""), ",")],
        apply=lambda tf, x, *rest: tf.strings.split(tf.ensure_shape(x, []), *rest),
    ),
    Row("strings.join", draw_join, samples=[call([WORDS, "!"])], bad=[call([WORDS, WORDS[0]])]),
    Row(
        "strings.reduce_join",
        draw_reduce_join,
        samples=[call(WORDS)],
        bad=[call(WORDS, 2)],
        differs={
            "A bad axis is a ShapeError, as for every reduction.": lambda d: d.kind == "error class"
        },
    ),
    Row(
        "strings.to_number",
        lambda r: call(
            strings(lambda: r.choice(NUMERALS), r.choice(([], [], [2], [0]))),
            dtype(r.choice(("float32", "float64", "int32", "int64", "uint32", "uint64"))),
        ),
        samples=[call(array(NUMERALS[:-1], "string"))],
        bad=[call(array(b"")), call(array(b"1,5")), call(array(b"1.0"), dtype("int32"))],
    ),
    Row(
        "as_string",
        draw_as_string,
        samples=[call(array([0.1, -2e9])), call(array([7]), width=3, fill="0")],
        bad=[call(array(1), precision=2), call(array(1.0), scientific=True, shortest=True)],
    ),
    Row(
        "io.decode_raw",
        draw_raw,
        samples=[
            call(array(b"\0\0\x80?\0\0\0@", "string"), dtype("float32")),
            call(array(b"?\x80\0\0@\0\0\0", "string"), dtype("complex64"), False),
        ],
        bad=[call(array([b"ab", b"c"]), dtype("uint8")), call(array(b"abc"), dtype("int16"))],
    ),
    Row(
        "io.decode_csv",
        draw_csv,
        samples=[
            call(array([b'1,,"a,b"', b"2,2.5,c"]), [0, 0.5, ""]),
            call(array(b'1;"2";3;4'), ["", 0], ";", False, select_cols=[1, 3]),
        ],
        bad=[call(array(b"1,2"), [0]), call(array(b"1,"), [[0], []]), call(array(b""), [0])],
    ),
    Row(
        "io.serialize_tensor",
        lambda r: call(r.tensor(r.choice(ANY))),
        samples=[call(WORDS), call(array([[1.5, 2.5]]))],
        apply=round_trip,
    ),
    Row(
        "sparse.to_dense",
        draw_sparse,
        samples=[call(PAIRS, array([1.0, 2.0]), [2, 3])],
        bad=[call(PAIRS, array([1, 2]), [1, 3]), call(PAIRS[::-1], array([1, 2]), [2, 3])],
        apply=to_dense,
    ),
    Row(
        "sparse.reorder",
        draw_sparse,
        samples=[call(PAIRS[::-1], array([1.0, 2.0]), [2, 3])],
        apply=reordered,
        differs={"The gradient comes as IndexedSlices.": lambda d: d.kind == "gradient form"},
    ),
    Row(
        "sparse.from_dense",
        lambda r: call(r.tensor(r.choice(("int32", "string", "bool")), r.shape(1), -1, 1)),
        samples=[call(array([[0, 2], [3, 0]]))],
        apply=from_dense,
    ),
    Row(
        "lookup.StaticHashTable",
        draw_lookup,
        samples=[call([7, 2], [70, 20], -1, array([[2, 3], [7, 9]]))],
        bad=[call(["a", "a"], [1, 2], 0, array([b"a"])), call(["a"], [1], 0, array([1]))],
        apply=look_up,
    ),
]
