"""Tensors, ops and tf.functions inside jax.jit, jax.vmap and jax.grad."""

import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import tfmini as tf
from tfmini_tests.support import raises

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
X = np.array([[1.0, -2.0, 3.0], [4.0, 5.0, -6.0]], np.float32)
MODES = pytest.mark.parametrize("wrap", [lambda f: f, tf.function], ids=["eager", "function"])


def scalar(f):
    return lambda x: tf.reduce_sum(f(tf.convert_to_tensor(x))).to_jax()


def taped(f, x):
    x = tf.constant(x)
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = tf.reduce_sum(f(x))
    return tf.convert_to_tensor(tape.gradient(y, x)).numpy()


@tf.custom_gradient
def odd(x):
    doubled = 2 * x
    return x * x, lambda upstream: upstream * doubled * 10


def flip(x):
    flat = tf.reshape(x, [tf.shape(x, tf.int64)[0], -1])
    return tf.reverse(flat, tf.constant([1], tf.int64)) * x


def branch(x):
    return tf.cond(tf.reduce_sum(x) > 0, lambda: odd(x), lambda: x * tf.stop_gradient(x))


def repeat(x):
    def body(i, y):
        return i + 1, odd(y) / 9 + tf.stop_gradient(y)

    return tf.while_loop(lambda i, y: i < tf.shape(x)[0], body, (0, x))[1]


PROGRAMS = {
    "shapes": flip,
    "gather": lambda x: tf.gather(x * x, tf.argmax(x, 0), axis=1),
    "stop": lambda x: x * tf.stop_gradient(x),
    "custom": lambda x: odd(x) + x,
    "cond": branch,
    "loop": repeat,
    "scan": lambda x: tf.scan(lambda a, row: a * row, x),
}


@MODES
@pytest.mark.parametrize("name", PROGRAMS)
def test_transformations_agree_with_tfmini_alone(wrap, name):
    f = wrap(PROGRAMS[name])
    result = jax.jit(f)(tf.constant(X))
    assert isinstance(result, tf.Tensor)
    np.testing.assert_allclose(result, f(tf.constant(X)), rtol=1e-5)
    mapped = jax.vmap(jax.jit(f))(tf.constant(np.stack([X, -X])))
    np.testing.assert_allclose(mapped[1], f(tf.constant(-X)), rtol=1e-5)
    np.testing.assert_allclose(jax.grad(scalar(f))(X), taped(f, X), rtol=1e-5)
    gradients = jax.jit(jax.vmap(jax.grad(jax.jit(scalar(f)))))(np.stack([X, -X]))
    np.testing.assert_allclose(gradients, [taped(f, X), taped(f, -X)], rtol=1e-5)


def test_a_number_once_used_on_another_device_meets_a_tracer():
    with tf.device("CPU:2"):
        for _ in range(3):
            tf.ones([3]) * 7.25
    assert jax.grad(scalar(lambda x: x * 7.25))(jax.device_put(1.0, jax.devices()[1])) == 7.25


@MODES
def test_a_custom_gradient_differentiates_again(wrap):
    assert jax.grad(jax.grad(scalar(wrap(odd))))(3.0) == 20


@MODES
def test_a_custom_gradient_may_be_sparse_missing_or_complex(wrap):
    @tf.custom_gradient
    def pick(x, index, unused):
        def gradient(upstream, _):
            return tf.IndexedSlices(upstream * 3, index), None, None

        return (tf.gather(x, index), index), gradient

    f = wrap(lambda x: pick(x, tf.constant([1]), x)[0])
    assert jax.grad(scalar(f))(X).tolist() == [[0, 0, 0], [3, 3, 3]]

    @tf.custom_gradient
    def square(z):
        return z * z, lambda upstream: upstream * tf.math.conj(2 * z)

    ours = jax.grad(scalar(wrap(lambda z: tf.math.real(square(z)))))(1 + 2j)
    assert ours == jax.grad(lambda z: (z * z).real)(1 + 2j)


def test_a_tape_works_inside_jit():
    f = tf.function(branch)

    def gradient(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = odd(x) + f(x)
        return tape.gradient(y, x)

    np.testing.assert_allclose(jax.jit(gradient)(tf.constant(X)), 40 * X)


@MODES
def test_a_loop_whose_length_depends_on_data(wrap):
    def grow(x, most=None):
        return tf.while_loop(lambda y: y < 100, lambda y: (y * 2,), (x,), maximum_iterations=most)[
            0
        ]

    assert jax.vmap(wrap(grow))(tf.constant([1.0, 3.0])).numpy().tolist() == [128, 192]
    assert float(jax.jit(wrap(grow))(tf.constant(1.0), tf.constant(3))) == 8


def test_grad_alone_leaves_comparisons_readable():
    f = scalar(lambda x: tf.boolean_mask(x, x > 0) if tf.reduce_sum(x) > 0 else x)
    np.testing.assert_array_equal(jax.grad(f)(X), X > 0)


def test_a_tensor_is_a_pytree():
    tree = {"w": tf.constant(X), "v": tf.Variable(X)[0]}
    gradient = jax.grad(lambda t: tf.reduce_sum(t["w"] * t["v"]).to_jax())(tree)
    np.testing.assert_array_equal(gradient["v"].numpy(), X.sum(0))
    assert jax.eval_shape(tf.transpose, tree["w"]).shape == [3, 2]
    assert jax.tree.leaves(jax.tree.map(lambda x: x.shape[0], tree)) == [3, 2]
    assert "holding 2" in repr(jax.tree.map(len, tree["w"]))
    np.testing.assert_array_equal(jax.device_get(tree["w"]) * 2, X * 2)
    assert jax.vmap(tf.reduce_sum, in_axes=1)(tree["w"]).numpy().tolist() == [5, 3, -3]
    assert int(jax.lax.fori_loop(0, 3, lambda _, x: x * 2, tf.constant(1))) == 8


def test_arrays_go_in_and_out_with_no_copy():
    array = jnp.arange(6.0)
    tensor = tf.convert_to_tensor(array)
    assert tensor.to_jax() is array and jax.tree.leaves(tensor)[0] is array


def test_64_bits_stay_whole_or_are_refused():
    big = tf.constant([2**40 + 1])
    assert jax.jit(lambda x: x + 1)(big).numpy().tolist() == [2**40 + 2]
    near = np.float64(1 + 1e-12)
    _, pull = jax.vjp(jax.jit(lambda x: x * x), tf.constant(near))
    assert float(pull(tf.constant(np.float64(1)))[0]) == 2 * near
    with raises(TypeError, "narrow", "int64", "tf.cast"):
        jax.jit(lambda x: x.to_jax() + 1)(big)
    with jax.enable_x64(True):
        assert jax.jit(lambda x: x.to_jax() + 1)(big).tolist() == [2**40 + 2]


@MODES
def test_state_cannot_change(wrap):
    v = tf.Variable(1.0, name="count")
    for change in (lambda x: v.assign_add(1.0) * x, lambda x: v.assign(x)):
        with raises(TypeError, "count", "jax.jit", "outside"):
            jax.jit(wrap(change))(tf.constant(2.0))
    with raises(TypeError, "random", "stateless"):
        jax.jit(wrap(lambda: tf.random.normal([2])))()
    assert float(v) == 1
    draw = wrap(lambda seed: tf.random.stateless_normal([2], seed))
    np.testing.assert_allclose(jax.jit(draw)(tf.constant([1, 2])), draw([1, 2]), rtol=1e-5)


@MODES
def test_traced_data_cannot_decide_a_size(wrap):
    with raises(TypeError, "jax.jit", "size"):
        jax.jit(wrap(lambda n: tf.zeros([n])))(tf.constant(3))
    with raises(TypeError, "jax.jit", "depends on values"):
        jax.jit(wrap(lambda x: tf.boolean_mask(x, x > 0)))(tf.constant(X))


def test_a_closure_over_a_tracer_is_not_kept():
    scale = [None]
    f = tf.function(lambda x: x * scale[0])

    def outer(s):
        scale[0] = s
        return f(tf.constant(2.0)).to_jax()

    assert [jax.grad(outer)(1.0), jax.jit(outer)(3.0), outer(jnp.float32(4))] == [2, 6, 8]


def test_import_starts_no_backend():
    code = (
        "import tfmini, jax; jax.config.update('jax_num_cpu_devices', 3); print(jax.device_count())"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "3"
