"""What the op table cannot show of the less common names."""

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
