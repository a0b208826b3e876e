"""What the op table cannot say of the ops that move data."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import tfmini as tf
from tfmini_tests.support import compiles, on_numpy

X = np.arange(12, dtype=np.float32).reshape(3, 4)
# Each takes a run-time integer, for which 1 and 2 are valid.
AT = {
    "gather": lambda x, i: tf.gather(x, [[i], [0], [i]], batch_dims=1),
    "gather_nd": lambda x, i: tf.gather_nd(x, [[i, 0], [0, i]]),
    "slice": lambda x, i: tf.slice(x, [i, 1], [1, -1]),
    "scatter": lambda x, i: tf.tensor_scatter_nd_add(x, [[i]], x[:1]),
    "reverse_sequence": lambda x, i: tf.reverse_sequence(x, [i, 4, 0], 1),
}
LINEAR = {name: lambda x, f=f: f(x, 1) for name, f in AT.items()} | {
    "pad": lambda x: tf.pad(x, [[2, 1], [0, 3]], "REFLECT"),
    "subscript": lambda x: x[1, ::-2],
    "tile": lambda x: tf.tile(x, [2, 3]),
    "repeat": lambda x: tf.repeat(x, [2, 0, 1], 0),
    "roll": lambda x: tf.roll(x, 1, 1),
    "boolean_mask": lambda x: tf.boolean_mask(x, X > 4),
}


@pytest.mark.parametrize("name", AT)
def test_a_new_index_is_checked_and_not_compiled(name):
    tf.config.set_engine("xla")
    signature = [tf.TensorSpec([None, None]), tf.TensorSpec([], tf.int32)]
    f = tf.function(AT[name], input_signature=signature, jit_compile=True)
    f(X, 1)
    with compiles(0):
        found = f(X, 2)
        with pytest.raises(tf.errors.InvalidArgumentError, match="77"):
            f(X, 77)
    with on_numpy():
        np.testing.assert_array_equal(found, AT[name](X, 2))


@pytest.mark.parametrize("name", AT)
def test_with_checks_off_a_bad_index_raises_nothing(name):
    tf.config.set_runtime_checks(False)
    with on_numpy():
        assert AT[name](X, 77).shape == AT[name](X, -77).shape == AT[name](X, 1).shape


@pytest.mark.parametrize("name", LINEAR)
def test_second_derivatives_agree_with_jax(name):
    def slope(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = tf.reduce_sum(tf.square(LINEAR[name](x)))
        return tf.convert_to_tensor(tape.gradient(y, x))

    with on_numpy(), tf.GradientTape() as tape:
        x = tf.Variable(X)
        y = tf.reduce_sum(slope(x) * X)
        found = tf.convert_to_tensor(tape.gradient(y, x))

    def loss(x):
        return jnp.sum(LINEAR[name](tf.convert_to_tensor(x)).to_jax() ** 2)

    expected = jax.jit(jax.grad(lambda x: jnp.sum(jax.grad(loss)(x) * X)))(X)
    np.testing.assert_allclose(found, expected, 1e-6)


@pytest.mark.parametrize(
    "first_size",
    [
        lambda sizes: tf.gather(sizes, [0]),
        lambda sizes: tf.split(sizes, 3)[0],
        lambda sizes: tf.slice(sizes, [0], [1]),
        lambda sizes: tf.strided_slice(sizes, [0], [1]),
        lambda sizes: tf.tile(sizes, [2])[3:4],
        lambda sizes: tf.pad(sizes, [[1, 0]])[1:2],
        lambda sizes: tf.roll(sizes, 1, 0)[1:2],
        lambda sizes: tf.broadcast_to(sizes, [2, 3])[1, :1],
        lambda sizes: tf.broadcast_dynamic_shape(sizes, [1])[:1],
    ],
)
def test_sizes_keep_their_identity(first_size):
    f = tf.function(lambda x: tf.reshape(x, tf.concat([first_size(tf.shape(x)), [-1]], 0)))
    assert f.get_concrete_function(tf.TensorSpec([None, 2, 3])).structured_outputs.shape[1] == 6


def test_broadcast_static_shape():
    def common(a, b):
        return tf.broadcast_static_shape(tf.TensorShape(a), tf.TensorShape(b))

    assert common([None, None, 1, None], [3, None, 1]).as_list() == [None, 3, None, None]
    assert common(None, [2]).rank is None
    with pytest.raises(ValueError, match="2 against 3"):
        common([2], [3])
