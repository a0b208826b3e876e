"""numpy_function, py_function and tf.print."""

import sys

import numpy as np
import pytest

import tfmini as tf


def test_a_callback_runs_eagerly_in_order_on_every_call():
    v, seen = tf.Variable(0), []

    def note(x):
        seen.append((int(x), int(v), tf.executing_eagerly()))

    @tf.function
    def run():
        for i in tf.range(2):
            v.assign_add(1)
            tf.numpy_function(note, [i], [])

    run(), run()
    assert seen == [(0, 1, True), (1, 2, True), (0, 3, True), (1, 4, True)]


@pytest.mark.parametrize("callback", [tf.numpy_function, tf.py_function])
def test_shapes_are_unknown_and_set_shape_is_checked(callback):
    @tf.function
    def positive(x):
        kept, word = callback(lambda x: (x[x > 0], "ok"), [x], [tf.int32, tf.string])
        assert kept.shape.rank is None
        kept.set_shape([2])
        return kept * 2, word

    kept, word = positive(tf.constant([1, -1, 2]))
    assert (kept.numpy().tolist(), word.numpy()) == ([2, 4], b"ok")
    with pytest.raises(tf.errors.InvalidArgumentError):
        positive(tf.constant([1, 1, 2]))


def test_a_callback_shares_no_memory_with_tensors():
    kept = np.zeros(2, "float32")

    @tf.numpy_function(Tout=tf.float32)
    def scribble(x):
        x[:] = 7
        return kept

    x = tf.ones([2])
    result = tf.function(scribble)(x)
    kept[:] = 5
    assert (x.numpy().tolist(), result.numpy().tolist()) == ([1, 1], [0, 0])


@pytest.mark.parametrize("callback", [tf.numpy_function, tf.py_function])
@pytest.mark.parametrize(
    ("function", "kind"),
    [
        (lambda: int("x"), tf.errors.InvalidArgumentError),
        (lambda: {}[0], tf.errors.UnknownError),
        (lambda: next(iter(())), tf.errors.OutOfRangeError),
        (lambda: None, tf.errors.InvalidArgumentError),
        (lambda: tf.constant(1), tf.errors.InvalidArgumentError),
    ],
)
def test_failures(callback, function, kind):
    with pytest.raises(kind, match=callback.__name__):
        tf.function(lambda: callback(function, [], tf.float32))()


@pytest.mark.parametrize("wrap", [lambda f: f, tf.function])
def test_py_function_has_gradients_and_runs_once(wrap):
    calls = []

    def power(x, n):
        calls.append(1)
        return x ** float(n), n

    def twice(x):
        for _ in tf.range(2):
            x = tf.reshape(tf.py_function(power, [x, 2], [tf.float32, tf.int32])[0], [])
        return x

    x = tf.constant(2.0)
    with tf.GradientTape() as outer:
        outer.watch(x)
        with tf.GradientTape() as inner:
            inner.watch(x)
            y = wrap(twice)(x)
        slope = inner.gradient(y, x)
    assert [float(y), float(slope), float(outer.gradient(slope, x)), len(calls)] == [16, 32, 48, 2]


def test_py_function_takes_specs_and_composites():
    sparse = tf.SparseTensor([[0]], [2.0], [3])
    specs = [tf.TensorSpec([1]), tf.SparseTensorSpec([3], tf.float32)]
    traced = tf.function(lambda: tf.py_function(lambda s: (s.values, s), [sparse], specs))
    assert traced.get_concrete_function().structured_outputs[0].shape == [1]
    assert traced()[1].values.numpy() == [2.0]


# The texts are what TensorFlow 2.22 writes.
@pytest.mark.parametrize("wrap", [lambda f: f, tf.function])
@pytest.mark.parametrize(
    ("inputs", "options", "text"),
    [
        (lambda: [tf.constant([1 / 3, 1e-7, 1234567.0])], {}, "[0.333333343 1e-07 1234567]\n"),
        (lambda: [tf.constant([1 / 3, 0.1], tf.float64)], {}, "[0.33333333333333331 0.1]\n"),
        (lambda: [tf.constant("é")], {}, "é\n"),
        (lambda: [tf.constant("a\nb"), "s", None, tf.constant(True)], {}, '"a\\nb" s None 1\n'),
        (lambda: [tf.range(8)], {"summarize": -1}, "[0 1 2 3 4 5 6 7]\n"),
        (
            lambda: [tf.reshape(tf.range(9), [3, 3])],
            {"summarize": 1},
            "[[0 ... 2]\n ...\n [6 ... 8]]\n",
        ),
        (
            lambda: [{"b": tf.constant([1, 2]), "a": ("y", 2)}, [tf.constant(1.0)]],
            {"sep": "|", "end": "!"},
            "{'a': ('y', 2), 'b': [1 2]}|[1]!",
        ),
    ],
)
def test_print(capsys, wrap, inputs, options, text):
    assert wrap(lambda: tf.print(*inputs(), **options))() is None
    assert capsys.readouterr().err == text


def test_print_in_bodies_and_to_streams(capsys, tmp_path):
    @tf.function
    def run(n):
        for i in tf.range(n):
            if i % 2 == 0:
                tf.print(i, output_stream=sys.stdout)
        tf.print("done", n, output_stream=f"file://{tmp_path}/log")

    run(tf.constant(3)), run(tf.constant(1))
    assert capsys.readouterr().out == "0\n2\n0\n"
    assert (tmp_path / "log").read_text() == "done 3\ndone 1\n"
    with pytest.raises(ValueError, match="output_stream"):
        tf.print(1, output_stream="log")
