"""What the op table cannot show of the less common names."""

import dataclasses
import os
import subprocess
import sys
import time

import numpy as np
import pytest
import scipy.stats

import tfmini as tf


@pytest.mark.parametrize("bounds", [(-1.0, 2.0), (3.0, np.inf), (-np.inf, -50.0), (40.0, 40.01)])
def test_bounded_normal_numbers_have_the_distribution_and_its_gradient(bounds):
    mean = tf.Variable(0.0, dtype=tf.float64)
    with tf.GradientTape() as tape:
        x = tf.random.stateless_parameterized_truncated_normal([4000], [1, 2], mean, 1.0, *bounds)
        average = tf.reduce_mean(x)
    law = scipy.stats.truncnorm(*bounds)
    assert scipy.stats.kstest(x.numpy(), law.cdf).pvalue > 0.01
    assert float(tape.gradient(average, mean)) == pytest.approx(law.var(), rel=0.1)


def test_index_shuffle_permutes_where_tensorflow_repeats_a_place():
    places = tf.random.experimental.index_shuffle(tf.range(2**16 + 1), [1, 2], 2**16)
    assert np.array_equal(np.sort(places), np.arange(2**16 + 1))


def test_slices_and_arrays_pass_a_signature_of_their_specs():
    rows = tf.IndexedSlices(tf.ones([2, 3]), tf.constant([0, 4]), tf.constant([5, 3]))
    array = tf.TensorArray(tf.float32, 0, dynamic_size=True).write(0, 2.0)
    specs = [tf.type_spec_from_value(rows), tf.TensorArraySpec([], dynamic_size=True)]
    assert specs[0] == tf.IndexedSlicesSpec([5, 3], tf.float32, tf.int32, tf.int32, [2])
    total = tf.function(lambda r, a: tf.reduce_sum(r.values) * a.read(0), input_signature=specs)
    assert float(total(rows, array)) == 12


@pytest.mark.parametrize("norm", [None, "ortho", "forward"])
def test_fftnd_is_numpys(norm):
    x = np.arange(24).reshape(2, 3, 4).astype(np.complex64)
    for ours, numpys in [(tf.signal.fftnd, np.fft.fftn), (tf.signal.ifftnd, np.fft.ifftn)]:
        np.testing.assert_allclose(ours(x, norm=norm), numpys(x, norm=norm), atol=1e-4)
        expected = numpys(x, [3, 2], [0, -1], norm)
        np.testing.assert_allclose(ours(x, [3, 2], [0, -1], norm), expected, atol=1e-4)


def test_hessians_and_gradients_that_pass_through():
    second = tf.function(lambda x: tf.hessians(x[0] ** 2 * x[1], x)[0])
    assert second(tf.constant([1.0, 3.0])).numpy().tolist() == [[6, 2], [2, 0]]
    x = tf.Variable(1.25)
    with tf.GradientTape() as tape:
        y = 3 * tf.grad_pass_through(tf.round)(x)
    assert (float(y), float(tape.gradient(y, x))) == (3, 3)


def test_a_function_reads_the_clock_at_every_call():
    now = tf.function(tf.timestamp)
    times = [float(now()), time.time(), float(now()), float(tf.timestamp())]
    assert times == sorted(times) and times[0] < times[2]


def test_a_singular_tridiagonal_system_gives_no_finite_answer():
    assert not np.isfinite(tf.linalg.tridiagonal_solve(tf.ones([3, 2]), [1.0, 2.0])).any()


def test_a_seed_gives_tensorflows_uniform_candidates():
    tf.random.set_seed(1)
    drawn = tf.random.uniform_candidate_sampler([[1]], 1, 4, True, 9, seed=2)
    assert drawn.sampled_candidates.numpy().tolist() == [4, 2, 0, 8]


@pytest.mark.parametrize("wrap", [lambda f: f, tf.function])
def test_every_op_is_checked_for_nan_until_that_is_disabled(wrap):
    x = tf.constant([0.0, 1.0])

    def slope(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = tf.sqrt(x)
        return tape.gradient(y, x)

    tf.debugging.enable_check_numerics()
    try:
        masked = wrap(lambda x: tf.nn.softmax(tf.where(x > 0, x, -np.inf)))(x)
        assert masked.numpy().tolist() == [0, 1]
        with pytest.raises(tf.errors.InvalidArgumentError, match=r"result of log\[0\] is -inf"):
            wrap(tf.math.log)(x)
        with pytest.raises(tf.errors.InvalidArgumentError, match="Infinity or NaN"):
            wrap(slope)(x)
    finally:
        tf.debugging.disable_check_numerics()
    assert np.isinf(tf.math.log(x)[0])


def test_checkpoints_are_given_as_they_appear(tmp_path):
    state = tf.train.Checkpoint()
    saved = [state.save(tmp_path / "run")]
    more = lambda: len(saved) == 2 or saved.append(state.save(tmp_path / "run"))
    assert list(tf.train.checkpoints_iterator(tmp_path, timeout=0, timeout_fn=more)) == saved


def test_the_count_of_threads_sizes_xlas_pool():
    script = """
import pathlib, tfmini as tf
tf.config.list_physical_devices()
tf.config.threading.set_intra_op_parallelism_threads(5)
tf.config.set_engine("xla")
(tf.ones([9]) + 1).numpy()
print(sum("Eigen" in p.read_text() for p in pathlib.Path("/proc/self/task").glob("*/comm")))
"""
    if not os.path.isdir("/proc/self/task"):
        pytest.skip("threads are counted in /proc")
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == ["5"]


def test_objects_of_one_trace_type_share_a_trace():
    @dataclasses.dataclass(frozen=True)
    class Kind(tf.types.experimental.TraceType):
        cls: type

    class Fruit:
        def __tf_tracing_type__(self, context):
            return Kind(type(self))

    class Apple(Fruit):
        pass

    function, fruits = tf.function(lambda fruit: 1), [Fruit(), Fruit(), Apple()]
    for fruit in fruits:
        function(fruit)
    assert function.experimental_get_tracing_count() == 2


def test_a_nan_corner_overlaps_as_in_tensorflow():
    """A first corner of NaN lowers a score to 0. A second one makes an empty box."""
    boxes = [[0, 0, 1, 1], [np.nan, 0, 1, 1], [0, 0, np.nan, 1]]
    chosen, scores = tf.image.non_max_suppression_with_scores(boxes, [0.75, 0.5, 0.25], 3)
    assert (chosen.numpy().tolist(), scores.numpy().tolist()) == ([0, 2, 1], [0.75, 0.25, 0])
    assert tf.image.non_max_suppression(boxes, [0.75, 0.5, 0.25], 3, 0.5, 0.0).shape == [2]
