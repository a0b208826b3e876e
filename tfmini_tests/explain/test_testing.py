"""tf.test, ExponentialMovingAverage, and the digits of a cast."""

import collections
import os
import subprocess
import sys

import numpy as np
import pytest

import tfmini as tf

Pair = collections.namedtuple("Pair", "a b")
RAGGED = tf.ragged.constant([[1.0, 2.0], [3.0]])
# Each assertion's name, arguments that pass, and arguments that fail.
ASSERTIONS = [
    ("AllEqual", (tf.constant([np.nan, 1]), [np.nan, 1]), (tf.constant([1, 1]), 1)),
    ("AllEqual", (tf.constant(["é", "a\0"]), ["é", b"a\0"]), (tf.constant("a"), "b")),
    ("AllEqual", (RAGGED, [[1, 2], [3]]), (RAGGED, [[1], [2, 3]])),
    ("AllEqual", (tf.zeros([2, 3]).shape, [2, 3]), ([tf.constant(1), 2], [1, 3])),
    ("AllClose", ({"k": [tf.ones([2]), 3]}, {"k": [[1, 1 + 1e-7], 3]}), ({"k": 1}, {"j": 1})),
    ("AllClose", (Pair(tf.Variable(1.0), 2), (1, 2)), (Pair(1, 2), {"a": 1, "b": 2.1})),
    ("AllClose", ([{"k": RAGGED}], [{"k": RAGGED}]), (tf.ones([2], "bfloat16"), [1, 1.1])),
    ("AllCloseAccordingToType", (np.float16(0.1), 0.1003), (np.float32(0.1), 0.1003)),
    ("NotAllEqual", ([1, 2], [1, 3]), (tf.ones([1]), [1])),
    ("NotAllClose", ([1.0], [1.1]), ([1.0], [1 + 1e-8])),
    ("AllGreater", (tf.ones([2]), 0), ([1, np.nan], 0)),
    ("AllGreaterEqual", ([1, 2], 1), (tf.constant(0), 1)),
    ("AllLess", ([1, 2], 3), ([1, 2], 2)),
    ("AllLessEqual", ([1, 2], 2), ([1, 3], 2)),
    ("AllInRange", ([0, 1], 0, 1), ([0, 1], 0, 1, False, True)),
    ("AllInSet", (tf.constant([1, 3]), {1, 2, 3}), (tf.constant(["a"]), ["b"])),
    ("Near", (tf.constant(1.0), 1.05, 0.1), (1.0, np.nan, 0.1)),
    ("ArrayNear", ([1, 2], [1.05, 2], 0.1), ([1, 2], [1], 0.1)),
    ("NDArrayNear", (np.ones(4), np.zeros(4), 2.1), (np.ones(4), np.zeros(4), 1.9)),
    ("DTypeEqual", (np.ones(1), tf.float64), (tf.ones([1]), np.float64)),
    ("ShapeEqual", (np.ones(2), tf.ones([2])), (np.ones(2), tf.ones([2, 1]))),
    ("DictEqual", ({"k": np.ones(2)}, {"k": [1, 1]}), ({"k": "a"}, {"k": "b"})),
    (
        "ProtoEquals",
        ("value: 1", tf.train.Int64List(value=[1])),
        ("", tf.train.Int64List(value=[1])),
    ),
]


@pytest.mark.parametrize(("name", "passing", "failing"), ASSERTIONS, ids=[a[0] for a in ASSERTIONS])
def test_an_assertion_tells_right_from_wrong(name, passing, failing):
    assertion = getattr(tf.test.TestCase(), f"assert{name}")
    assertion(*passing)
    with pytest.raises(AssertionError):
        assertion(*failing)


class TestAsUsersWriteThem(tf.test.TestCase):
    def tearDown(self):
        tf.random.set_seed(None)

    def test_is_seeded(self):
        drawn = tf.random.uniform([2])
        self.setUp()
        self.assertAllEqual(drawn, tf.random.uniform([2]))

    def test_evaluates(self):
        sparse = tf.SparseTensor([[0]], [7], [2])
        found = self.evaluate({"x": tf.Variable(2), "none": None, "sparse": sparse})
        self.assertEqual((found["x"], found["none"], found["sparse"].values[0]), (2, None, 7))
        with self.cached_session() as session:
            self.assertEqual(session.run(tf.constant(3)), 3)
        with self.session(graph=tf.Graph()):
            self.assertAllClose(tf.ones([2]) * 2, [2, 2])

    def test_errors_and_folders(self):
        with self.assertRaisesOpError("division by zero"):
            tf.constant(1) // 0
        with self.assertRaises(AssertionError), self.assertRaisesOpError("something else"):
            tf.constant(1) // 0
        with self.assertRaisesIncompatibleShapesError():
            tf.ones([2]) + tf.ones([3])
        self.assertEqual(os.listdir(self.get_temp_dir()), [])


@pytest.mark.slow
def test_main_reports_a_failure(tmp_path):
    source = "import tfmini as tf\nclass T(tf.test.TestCase):\n def test(s): s.assertAllEqual(1, 2)"
    (script := tmp_path / "suite.py").write_text(f"{source}\ntf.test.main()")
    done = subprocess.run([sys.executable, script], capture_output=True, text=True)
    assert done.returncode == 1 and "failures=1" in done.stderr


def test_compute_gradient_finds_a_wrong_one():
    @tf.custom_gradient
    def wrong(x):
        return x * x, lambda g: g * x

    z, table = np.array([1 + 2j, -1j]), np.arange(6.0).reshape(3, 2)
    theoretical, numerical = tf.test.compute_gradient(
        lambda z, t: z * z * tf.cast(tf.gather(t, [2])[0], z.dtype), [z, table]
    )
    assert [each.shape for each in theoretical] == [(4, 4), (4, 6)]
    tf.test.TestCase().assertAllClose(theoretical, numerical)
    assert np.ravel(tf.test.compute_gradient(wrong, [3.0])).tolist() == [3, 6]


@pytest.mark.parametrize("wrap", [lambda f: f, tf.function], ids=["eager", "traced"])
def test_a_moving_average_warms_up(wrap):
    weight, updates = tf.Variable([0.0]), tf.Variable(0)
    smoothed = tf.train.ExponentialMovingAverage(0.5, updates)

    @wrap
    def step(value):
        weight.assign([value])
        smoothed.apply([weight])

    assert smoothed.average(weight) is None
    step(tf.constant(0.0))
    step(tf.constant(10.0))
    updates.assign(100)
    step(tf.constant(1.0))
    np.testing.assert_allclose(smoothed.average(weight), [(9 + 1) / 2])
    assert not smoothed.average(weight).trainable
    with pytest.raises(TypeError, match="variables of floats"):
        smoothed.apply([updates])


def test_python_numbers_keep_their_digits_in_a_cast_to_64_bits():
    assert tf.cast([0.1, 1e-50], tf.float64).numpy().tolist() == [0.1, 1e-50]
    assert complex(tf.cast(0.1, tf.complex128)) == 0.1
    assert tf.cast([2.0**40 + 1.5, -1.7], tf.int64).numpy().tolist() == [2**40 + 1, -1]
    assert tf.cast([2**64 - 1, 2**60 + 1], tf.uint64).numpy().tolist() == [2**64 - 1, 2**60 + 1]
    assert tf.cast([tf.constant(0.5), 2], tf.float64).numpy().tolist() == [0.5, 2]
