"""Exports that TensorFlow's nearest op would get wrong, with their right values."""

import numpy as np
import pytest

import tfmini as tf
from tfmini_tests.support import raises

NAN, INF, TOP = np.nan, np.inf, 2**64 - 1
VOLUME = np.array([1e40, 1, -1e40, 1e-50, 0, 2, 3, 4]).reshape(1, 2, 2, 2, 1)
MIXED = np.float32([2, NAN, -0.0, INF, 0, -1] * 7)


def filled(x):
    return tf.sparse.fill_empty_rows(tf.sparse.from_dense(x), -1)[0].values


def slope(function):
    def gradient(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = function(x)
        return tape.gradient(y, x)

    return gradient


def max_pool(x):
    return tf.nn.max_pool3d(x, 2, 2, "VALID")


def ctc(x):
    return tf.nn.ctc_loss(tf.sparse.from_dense([[1, 1]]), x, None, [2], blank_index=0)


CASES = {
    "fill_empty_rows": (filled, np.int32([[0] * 40, range(1, 41)]), [-1, *range(1, 41)]),
    "max_pool3d": (max_pool, VOLUME, [1e40]),
    "avg_pool3d": (lambda x: tf.nn.avg_pool3d(x, 2, 2, "VALID"), abs(VOLUME), [2.5e39]),
    "equal maxima": (slope(max_pool), np.ones_like(VOLUME, "f"), [1, *[0] * 7]),
    "erf": (tf.math.erf, np.float64([INF, -INF, NAN]), [1, -1, NAN]),
    "sort": (tf.sort, MIXED, np.sort(MIXED)),
    "argsort": (tf.argsort, MIXED, np.argsort(MIXED, stable=True)),
    "top_k": (lambda x: tf.math.top_k(x, 8).indices, MIXED, [*range(1, 42, 6), 3]),
    "unique": (lambda x: tf.unique(x).idx, np.float16([0, -0.0, 1]), [0, 0, 1]),
    "roll": (lambda x: tf.roll(x, np.int64(2**32), 0), np.int32([1, 2, 3]), [3, 1, 2]),
    "range": (
        lambda x: tf.range(x[0], x[1], x[2]),
        np.int64([-(2**63), 2**63 - 1, 2**63 - 1]),
        [-(2**63), -1, 2**63 - 2],
    ),
    "truncatemod": (lambda x: tf.truncatemod(x, 10), np.uint64([TOP]), [5]),
    "resize": (lambda x: tf.image.resize(x, [1, 1]), np.uint64([[[TOP]]]), [2.0**64]),
    "segment_mean": (lambda x: tf.math.segment_mean(x, [0, 0]), np.int8([100, 120]), [110]),
    "squared difference": (lambda x: tf.square(x - x[::-1]), np.uint8([1, 4]), [9, 9]),
    "segment_join": (
        lambda x: tf.strings.unsorted_segment_join(x, [0, 0], 2, "-"),
        np.array([b"", b"a"], object),
        [b"-a", b""],
    ),
    "no rows": (slope(lambda x: x[:, 1]), np.zeros([0, 2], "f"), []),
    "diag": (slope(tf.linalg.diag), np.float32([5, 6]), [1, 1]),
    "ctc_loss": (ctc, np.zeros([2, 1, 4], "f"), [INF]),
    "ctc_loss's gradient": (slope(ctc), np.zeros([2, 1, 4], "f"), [0.25] * 8),
}


def save(function, x, folder):
    module = tf.Module()
    spec = tf.TensorSpec([None] * x.ndim, tf.constant(x).dtype)
    module.f = tf.function(function, [spec], autograph=False)
    tf.saved_model.save(module, folder)


@pytest.mark.parametrize("reader", ["tfmini", "tensorflow"])
@pytest.mark.parametrize("name", CASES)
def test_an_export_gives_the_right_value(name, reader, tmp_path):
    library = tf if reader == "tfmini" else pytest.importorskip("tensorflow")
    function, x, expected = CASES[name]
    save(function, x, tmp_path)
    found = library.saved_model.load(str(tmp_path)).f(library.constant(x)).numpy()
    np.testing.assert_array_equal(found.ravel(), np.array(expected, found.dtype))


@pytest.mark.parametrize(
    ("op", "function", "x"),
    [
        ("max_pool", max_pool, np.ones([1, 2, 2, 2, 1], "uint64")),
        ("conv3d", lambda x: tf.nn.conv3d(x, x, [1] * 5, "VALID"), np.ones([1] * 5, "int32")),
        (
            "transpose",
            lambda x: tf.nn.conv1d_transpose(x, x, [1, 1, 1], 1),
            np.ones([1, 1, 1], "int32"),
        ),
        (
            "non_max_suppression",
            lambda x: tf.image.non_max_suppression(x, x[:, 0], 1),
            np.ones([1, 4], "float64"),
        ),
    ],
)
def test_what_would_be_rounded_is_refused_by_name(op, function, x, tmp_path):
    with raises(tf.errors.UnimplementedError, op, x.dtype.name, "Cast"):
        save(function, x, tmp_path)
