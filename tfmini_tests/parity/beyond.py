"""What tfmini does and TensorFlow does not: sizes with identity, and living inside JAX."""

import jax
import numpy as np

from tfmini_tests.parity.answers import refuses, right, says

GRID = np.arange(24, dtype="float32").reshape(2, 3, 4)
FLIPPED = GRID.reshape(2, 12)[:, ::-1]


def _static(tf, body, *shapes):
    traced = tf.function(body).get_concrete_function(*map(tf.TensorSpec, shapes))
    return traced.structured_outputs.shape.as_list()


def _flatten_and_flip(tf, x):
    flat = tf.reshape(x, [tf.shape(x, tf.int64)[0], -1])
    return tf.reverse(flat, tf.constant([1], tf.int64))


@right([None, 3136])
def minus_one_resolves_beside_a_dynamic_batch(tf):
    return _static(tf, lambda x: tf.reshape(x, [tf.shape(x)[0], -1]), [None, 7, 7, 64])


@right([None, None, 8, 8])
def minus_one_resolves_beside_two_dynamic_sizes(tf):
    def split_heads(x):
        return tf.reshape(x, tf.concat([tf.shape(x)[:2], [8, -1]], 0))

    return _static(tf, split_heads, [None, None, 64])


@right([10, None, None])
def minus_one_resolves_when_dynamic_sizes_swap(tf):
    def swap(x):
        return tf.reshape(x, [-1, tf.shape(x)[2], tf.shape(x)[1]])

    return _static(tf, swap, [10, None, None])


@right([None, None, 5])
def sizes_keep_their_identity_through_other_ops(tf):
    def project(x):
        rows = tf.reshape(x * 2, [-1, 3]) @ tf.ones([3, 5])
        return tf.reshape(rows, [tf.shape(x)[0], tf.shape(x)[1], -1])

    return _static(tf, project, [None, None, 3])


@right([None, None])
def unrelated_unknown_sizes_do_not_cancel(tf):
    return _static(tf, lambda x, y: tf.reshape(x, [tf.shape(y)[0], -1]), [None, 6], [None])


@refuses("ValueError")
@says("64", "72")
def reshape_that_fits_no_batch_fails_while_tracing(tf):
    return _static(tf, lambda x: tf.reshape(x, [tf.shape(x)[0], 8, 9]), [None, 64])


@right([None, 6])
def named_sizes_are_shared_between_arguments(tf):
    def regroup(x, y):
        return tf.reshape(x, [tf.shape(y)[0], -1])

    return _static(tf, regroup, ["batch", 2, 3], ["batch"])


@refuses("TypeError")
@says("batch", "17", "23")
def named_sizes_must_agree_in_a_call(tf):
    signature = [tf.TensorSpec(["batch", 2]), tf.TensorSpec(["batch"])]
    first = tf.function(lambda x, y: x, input_signature=signature)
    return first(tf.zeros([17, 2]), tf.zeros([23]))


@right([np.float32(0), np.float32(0)])
def failed_call_changes_no_variable(tf):
    before, after = tf.Variable(0.0), tf.Variable(0.0)

    @tf.function
    def step(index):
        before.assign_add(1.0)
        after.assign_add(tf.gather([7.0], index))

    try:
        step(tf.constant(3))
    except tf.errors.InvalidArgumentError:
        return before, after
    return "no error"


@right([np.array([2**40 + 1]), "float32"])
def int64_is_whole_while_jax_keeps_its_own_default(tf):
    return tf.reverse(tf.constant([2**40]), [0]) + 1, jax.numpy.asarray(1.0).dtype.name


@right(FLIPPED)
def jax_jit_takes_and_returns_tensors(tf):
    return jax.jit(lambda x: _flatten_and_flip(tf, x))(tf.constant(GRID)).numpy()


@right(np.stack([FLIPPED, FLIPPED + 1]))
def jax_vmap_maps_over_tfmini_ops(tf):
    return np.asarray(jax.vmap(lambda x: _flatten_and_flip(tf, x))(np.stack([GRID, GRID + 1])))


@right(2 * GRID)
def jax_grad_differentiates_a_traced_function(tf):
    @tf.function(input_signature=[tf.TensorSpec([None, None, 4])])
    def energy(x):
        flipped = _flatten_and_flip(tf, x)
        return tf.reduce_sum(flipped * flipped)

    return np.asarray(jax.grad(lambda x: energy(x).to_jax())(GRID))
