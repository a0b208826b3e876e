"""Summaries, as TensorBoard's own loader reads them."""

import io
import wave

import numpy as np
import pytest
from PIL import Image

import tfmini as tf

loader = pytest.importorskip("tensorboard.backend.event_processing.event_file_loader")


def events(folder):
    """(tag, step, plugin, array) of each summary."""
    (path,) = folder.iterdir()
    return [
        (v.tag, event.step, v.metadata.plugin_data.plugin_name, tf.make_ndarray(v.tensor))
        for event in loader.EventFileLoader(str(path)).Load()
        for v in event.summary.value
    ]


@pytest.mark.parametrize("wrap", [lambda f: f, tf.function], ids=["eager", "traced"])
def test_each_kind_is_written(wrap, tmp_path):
    def log(step, x):
        with tf.name_scope("train"):
            tf.summary.scalar("loss", tf.reduce_sum(x), step)
        tf.summary.histogram("weights", x, step, buckets=2)
        tf.summary.image("pictures", tf.reshape(x, [2, 1, 2, 1]), step, max_outputs=1)
        tf.summary.audio("sound", tf.reshape(x, [1, 4, 1]), 8000, step)
        tf.summary.text("note", "héllo", step)

    with tf.summary.create_file_writer(tmp_path).as_default():
        wrap(log)(tf.constant(2**40), tf.constant([0.0, 1.0, 0.25, 2.0]))
    found = {tag: rest for tag, *rest in events(tmp_path)}
    assert found["train/loss"] == [2**40, "scalars", 3.25]
    assert found["weights"][2].tolist() == [[0, 1, 2], [1, 2, 2]]
    width, height, png = found["pictures"][2]
    assert (width, height, np.array(Image.open(io.BytesIO(png))).tolist()) == (
        b"2",
        b"1",
        [[0, 255]],
    )
    with wave.open(io.BytesIO(found["sound"][2].flat[0])) as sound:
        assert np.frombuffer(sound.readframes(9), "<i2").tolist() == [0, 32767, 8192, 32767]
    assert found["note"][1:] == ["text", "héllo".encode()]


def test_a_step_that_is_not_recorded_stays_in_its_executable(tmp_path):
    step, writer = tf.Variable(0, dtype=tf.int64), tf.summary.create_file_writer(tmp_path)

    @tf.function(jit_compile=True)
    def train(x):
        with writer.as_default(step), tf.summary.record_if(lambda: step % 3 == 0):
            tf.summary.scalar("x", x[0] * tf.cast(step, tf.float32))
            tf.summary.histogram("all", x)
        step.assign_add(1)

    for _ in range(7):
        train(tf.ones([1_000_000]))
    program = train.experimental_get_compiler_ir(tf.ones([1_000_000]))("stablehlo")
    writer.close()
    assert [(n, float(x)) for tag, n, _, x in events(tmp_path) if tag == "x"] == [
        (0, 0),
        (3, 3),
        (6, 6),
    ]
    assert "callback" in program and "stablehlo.case" in program
    with pytest.raises(RuntimeError, match="closed"):
        writer.set_as_default()


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: tf.summary.scalar("a", 1.0), "no step"),
        (lambda: tf.summary.scalar("a", [1.0, 2.0], 0), "rank 0"),
        (lambda: tf.summary.image("a", tf.ones([2, 2, 3]), 0), "rank 4"),
        (lambda: tf.summary.image("a", tf.ones([1, 2, 2, 5]), 0), "channels"),
        (lambda: tf.summary.text("a", 1, 0), "as_string"),
        (lambda: tf.summary.audio("a", tf.ones([1, 2, 1]), 8, 0, encoding="mp3"), "wav"),
    ],
)
def test_bad_summaries_are_named(call, words, tmp_path):
    with (
        tf.summary.create_file_writer(tmp_path).as_default(),
        pytest.raises(ValueError, match=words),
    ):
        call()
    assert not events(tmp_path)


def test_the_first_replica_of_an_eager_step_writes(tmp_path):
    strategy = tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])
    with tf.summary.create_file_writer(tmp_path).as_default(step=3):
        written = strategy.run(lambda: tf.summary.scalar("x", 1.0))
    assert [bool(each) for each in written.values] == [True, False]
    assert [step for _, step, _, _ in events(tmp_path)] == [3]


@pytest.mark.parametrize("replicas", [1, 2])
def test_summaries_keep_their_order_across_engines(replicas, tmp_path):
    writer = tf.summary.create_file_writer(tmp_path)
    strategy = tf.distribute.MirroredStrategy([f"CPU:{n}" for n in range(replicas)])

    def log(x, first):
        for step in range(4):  # each has less to compute than the one before
            tf.summary.scalar("x", tf.reduce_sum(tf.sin(x[step * 300 :])), first + step)

    compiled = tf.function(lambda *args: strategy.run(log, args), jit_compile=True)
    with writer.as_default():
        for first in range(0, 15, 5):
            compiled(tf.ones([1000, 500]), tf.constant(first))
            tf.summary.scalar("x", 0.0, first + 4)
    assert [step for _, step, _, _ in events(tmp_path)] == list(range(15))
