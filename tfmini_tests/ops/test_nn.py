"""What the op table cannot say of tf.nn and tf.linalg."""

import itertools
import re
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import tfmini as tf
from tfmini._core.context import HOST, setting
from tfmini._ops.nn import convolution, convolution_kernels


@pytest.fixture(autouse=True)
def _on_numpy():
    with setting(device=HOST):
        yield


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


def gradient(function, x):
    """Of a loss that is not linear in the function's results."""
    with tf.GradientTape() as tape:
        tape.watch(x)
        results = [tf.reshape(y, [-1]) for y in tf.nest.flatten(function(x))]
        loss = sum(tf.reduce_sum(y * y * normal(len(y))) for y in results)
    return tape.gradient(loss, x)


def convolved_with_itself(x):
    return tf.nn.conv2d(tf.reshape(x, [1, 2, 3, 2]), tf.reshape(x, [2, 1, 2, 3]), 2, "SAME")


def pooled(pool, size):
    return lambda x: pool(tf.reshape(x, [1, 3, 4, 1]), size, 2, "SAME")


TWICE = {
    "relu": tf.nn.relu,
    "leaky_relu": tf.nn.leaky_relu,
    "selu": tf.nn.selu,
    "gelu": tf.nn.gelu,
    "approximate_gelu": lambda x: tf.nn.gelu(x, approximate=True),
    "softmax": lambda x: tf.nn.softmax(x, 0),
    "log_softmax": tf.nn.log_softmax,
    "sparse_entropy": lambda x: tf.nn.sparse_softmax_cross_entropy_with_logits([0, 3, 1], x),
    "entropy": lambda x: tf.nn.softmax_cross_entropy_with_logits(tf.nn.softmax(-x), x),
    "sigmoid_entropy": lambda x: tf.nn.sigmoid_cross_entropy_with_logits(x * x, x),
    "moments": lambda x: tf.nn.moments(x, [1]),
    "conv2d": convolved_with_itself,
    "max_pool": pooled(tf.nn.max_pool, 3),
    "avg_pool": pooled(tf.nn.avg_pool, 2),
    "einsum": lambda x: tf.einsum("ii,i...,jk->k...", x[:, :3], x, x),
    "tensordot": lambda x: tf.tensordot(x, tf.transpose(x), [[0], [1]]),
    "band": lambda x: tf.linalg.diag(tf.linalg.diag_part(x, k=(-1, 2)), k=(0, 3)),
    "inv": lambda x: tf.linalg.inv(x[:, :3], adjoint=True),
    "solve": lambda x: tf.linalg.solve(x[:, :3], x),
    "det": lambda x: tf.linalg.det(x[:, :3]),
    "cholesky": lambda x: tf.linalg.cholesky(x @ tf.transpose(x)),
    "qr": tf.linalg.qr,
    "full_qr": lambda x: tf.linalg.qr(tf.transpose(x), full_matrices=True),
    "svd": lambda x: tf.linalg.svd(x, full_matrices=True),
    "nuclear": lambda x: tf.linalg.svd(x, compute_uv=False),
    "eigh": lambda x: tf.linalg.eigh(x[:, :3]),
}


@pytest.mark.parametrize("name", TWICE)
def test_second_derivatives_match_finite_differences(name):
    x, direction, step = tf.constant(normal(3, 4, seed=1)), normal(3, 4, seed=2), 1e-6
    with tf.GradientTape() as tape:
        tape.watch(x)
        slope = tf.reduce_sum(gradient(TWICE[name], x) * direction)
    ahead, behind = (gradient(TWICE[name], x + k * step * direction) for k in (1, -1))
    np.testing.assert_allclose(tape.gradient(slope, x), (ahead - behind) / (2 * step), 1e-4, 1e-5)


def test_convolution_with_everything_at_once_is_the_sum_that_defines_it():
    x, filters = normal(2, 1, 4, 5, 6), normal(2, 3, 2, 6)
    padding = [[0, 0], [0, 0], [1, 0], [2, 1]]
    y = tf.nn.conv2d(x, filters, [1, 1, 2, 1], padding, "NCHW", dilations=[1, 2])
    padded = np.pad(x, [[0, 0], *padding])
    expected = np.zeros((2, 1, 6, 3, 5))
    for out, i, j in itertools.product(range(6), range(3), range(5)):
        seen = padded[:, 0, out // 3 * 2 :][:, :2, 2 * i : 2 * i + 2, j : j + 5 : 2]
        expected[:, 0, out, i, j] = np.einsum("nchw,hwc->n", seen, filters[..., out])
    np.testing.assert_allclose(y, expected, atol=1e-12)


def convolution_gradients(x, filters, **options):
    with tf.GradientTape() as tape:
        tape.watch([x, filters])
        loss = tf.reduce_sum(tf.nn.conv2d(x, filters, padding="SAME", **options) ** 2)
    return loss, tape.gradient(loss, [x, filters])


@pytest.mark.parametrize(
    ("images", "filters", "options"),
    [
        ((7, 40, 40, 6), (3, 2, 6, 24), {"strides": 1}),
        ((2, 7, 6, 6), (3, 2, 2, 9), {"strides": [2, 3], "dilations": [2, 1]}),
        ((2, 3, 1, 9), (2, 2, 9, 2), {"strides": 2}),
        ((2, 9, 8, 6), (4, 3, 6, 5), {"strides": [2, 3]}),
        ((1, 10, 7, 9), (1, 5, 9, 4), {"strides": [3, 2]}),  # a stride that skips rows
    ],
)
@pytest.mark.engine("xla")
def test_both_gradients_of_a_convolution_are_its_transposes(images, filters, options):
    at, steps = [normal(*images), normal(*filters)], [normal(*s, seed=1) for s in (images, filters)]
    _, gradients = convolution_gradients(*map(tf.constant, at), **options)
    for i in range(2):  # the loss is quadratic in each, so a central difference is exact
        moved = [[*at[:i], at[i] + k * steps[i], *at[i + 1 :]] for k in (1, -1)]
        ahead, behind = (convolution_gradients(*map(tf.constant, m), **options)[0] for m in moved)
        np.testing.assert_allclose(np.vdot(gradients[i], steps[i]), (ahead - behind) / 2, 1e-9)


def test_convolutions_in_a_loop_have_the_order_of_axes_that_is_fast_there():
    @tf.function
    def descend(x, filters):
        for _ in tf.range(3):
            of_x, of_filters = convolution_gradients(x, filters, strides=2)[1]
            x, filters = x - of_x, filters - of_filters
        return filters

    with setting(device=None):
        x, filters = tf.ones([2, 8, 8, 8]), tf.ones([3, 3, 8, 4])
        text = descend.experimental_get_compiler_ir(x, filters)("hlo")
    assert set(re.findall(r"dim_labels=([\w>-]+)", text)) == {"b01f_01io->b01f"}


LAYOUTS = {
    "conv2d": lambda x, f: tf.nn.conv2d(x, normal(2, 3, 4, 2), [2, 1], "SAME", f),
    "depthwise": lambda x, f: tf.nn.depthwise_conv2d(x, normal(2, 2, 4, 2), 2, "VALID", f, 2),
    "max_pool": lambda x, f: tf.nn.max_pool(x, [2, 3], [2, 3], "SAME", f),
    "avg_pool": lambda x, f: tf.nn.avg_pool(x, [3, 2], 1, "SAME", f),
    "depth_to_space": lambda x, f: tf.nn.depth_to_space(x, 2, f),
}


@pytest.mark.parametrize("name", LAYOUTS)
def test_channels_first_is_channels_last_transposed(name):
    def first(x):
        return tf.transpose(LAYOUTS[name](tf.transpose(x, [0, 3, 1, 2]), "NCHW"), [0, 2, 3, 1])

    def last(x):
        return LAYOUTS[name](x, "NHWC")

    x = tf.constant(normal(2, 3, 5, 4))
    np.testing.assert_allclose(first(x), last(x), atol=1e-12)
    np.testing.assert_allclose(gradient(first, x), gradient(last, x), atol=1e-12)


def test_max_pooling_across_channels():
    y = tf.nn.max_pool2d([[[[1.0, 4.0, 3.0, 2.0]]]], [1, 1, 1, 2], [1, 1, 1, 2], "VALID")
    assert y.numpy().tolist() == [[[[4.0, 3.0]]]]


def test_max_pool_gradient_survives_an_input_that_is_computed_again():
    def network(x):
        return tf.nn.max_pool2d(x * 1.1 + 0.3, 2, 2, "VALID")

    x = tf.constant(normal(2, 8, 8, 4), tf.float32)
    expected = gradient(network, x)
    with setting(device=None):
        found = gradient(tf.function(network, autograph=False), x)
    np.testing.assert_allclose(found, expected, 1e-4, 1e-5)


@pytest.mark.parametrize("size", [2, 30])
@pytest.mark.parametrize("value", [np.nan, -np.inf])
def test_max_pooling_keeps_what_is_not_finite(size, value):
    x = np.full([1, size, 1], -np.inf)
    x[0, 1] = value
    np.testing.assert_array_equal(tf.nn.max_pool(x, size, 1, "VALID"), [[[value]]])


def test_a_vast_window_costs_no_more_than_the_input():
    x = tf.constant([[[1.0], [5.0], [3.0]]])
    assert tf.nn.max_pool(x, 2**31 - 1, 1, "SAME").numpy().ravel().tolist() == [5, 5, 5]
    assert tf.nn.avg_pool(x, 2**31 - 1, 2**30, "SAME").numpy().ravel().tolist() == [3]


def test_dropout_drops_its_share_and_its_gradient_sees_the_same_mask():
    tf.random.set_seed(0)
    x = tf.ones([4000, 2])
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = tf.nn.dropout(x, 0.2, noise_shape=[None, 1])
    assert set(y.numpy().ravel()) == {0, 1.25}
    assert abs(np.mean(y.numpy() == 0) - 0.2) < 0.03
    np.testing.assert_array_equal(y[:, 0], y[:, 1])
    np.testing.assert_array_equal(tape.gradient(y, x), y)
    with pytest.raises(ValueError, match=r"dropout: `noise_shape` is \[None, 1, 1\]"):
        tf.nn.dropout(x, 0.2, noise_shape=[None, 1, 1])


@pytest.mark.parametrize(
    ("function", "argument", "words"),
    [
        (tf.linalg.inv, [np.eye(2), [[1, 2], [2, 4]]], r"`input`\[1\] is not invertible"),
        (lambda rate: tf.nn.dropout(np.ones(2), rate), 1.5, "`rate` is 1.5"),
        (
            lambda x: tf.nn.sparse_softmax_cross_entropy_with_logits(tf.cast(x[0], "int32"), x),
            [[0, 7], [0, 0]],
            r"`labels`\[1\] is 7",
        ),
    ],
)
def test_bad_values_raise_in_compiled_code(function, argument, words):
    with setting(device=None), pytest.raises(tf.errors.InvalidArgumentError, match=words):
        tf.function(function, jit_compile=True, autograph=False)(tf.constant(np.float64(argument)))


def test_with_checks_off_bad_values_give_nan():
    tf.config.set_runtime_checks(False)
    losses = tf.nn.sparse_softmax_cross_entropy_with_logits([0, 9, -1], tf.zeros([3, 1]))
    np.testing.assert_array_equal(losses, [0, np.nan, np.nan])
    inverses = tf.linalg.inv([[[2.0]], [[0.0]]])
    assert inverses[0] == 0.5 and not np.isfinite(inverses[1])


@pytest.mark.parametrize("device", [HOST, None])
def test_one_bad_matrix_spoils_only_its_own_factors(device):
    x = np.array([4 * np.eye(2), [[1, 0], [np.inf, 1]]])
    with setting(device=device):
        values = [tf.linalg.eigh(x)[0], tf.linalg.svd(x, compute_uv=False)]
        factors = tf.linalg.cholesky(np.array([4 * np.eye(2), -np.eye(2)]))
    np.testing.assert_array_equal(values, [[[4, 4], [np.nan, np.nan]]] * 2)
    np.testing.assert_array_equal(factors, [2 * np.eye(2), [[np.nan, 0], [np.nan, np.nan]]])


FACTORISED = {
    "solve": lambda x: tf.linalg.solve(x, x[..., :2]),
    "inv": tf.linalg.inv,
    "triangular_solve": lambda x: tf.linalg.triangular_solve(x[0], x[:, :1]),
    "det": tf.linalg.det,
    "cholesky": tf.linalg.cholesky,
    "qr": lambda x: abs(tf.linalg.qr(x).r),
    "svd": lambda x: tf.linalg.svd(x)[0],
    "eigh": lambda x: tf.linalg.eigh(x)[0],
}


@pytest.mark.parametrize("name", FACTORISED)
def test_a_large_batch_of_matrices_is_factorised_as_on_numpy(name):
    x = normal(3, 9, 6, 6) + 9 * np.eye(6)
    expected = FACTORISED[name](tf.constant(x))
    with setting(device=None):
        found = tf.function(FACTORISED[name], jit_compile=True)(x)
    np.testing.assert_allclose(found, expected, atol=1e-9)


def test_many_batched_solves_at_once_do_not_wait_for_each_other():
    program = """if True:
        import tfmini as tf
        x = tf.eye(64, batch_shape=[16])
        solves = tf.function(lambda x: sum(tf.linalg.triangular_solve(x, x * n) for n in range(6)))
        print(sum(float(solves(x)[0, 0, 0]) for _ in range(200)))
    """
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, timeout=120)
    assert done.stdout.strip() == b"3000.0"


def test_an_arbitrary_basis_has_no_gradient():
    with pytest.raises(NotImplementedError, match="full_matrices=False"):
        gradient(lambda x: tf.linalg.qr(x, full_matrices=True), tf.constant(normal(5, 2)))


def test_einsum_orders_its_products_to_save_memory():
    tall = np.ones((300_000, 1), "float32")  # from the left, the first product would be 360 GB
    assert float(tf.einsum("ij,kl,im,kn->", tall, tall, tall, tall)) == pytest.approx(9e10)


def test_integers_convolve_without_xlas_convolution_off_the_cpu(monkeypatch):
    monkeypatch.setattr(convolution_kernels, "on_cpu", lambda: False)
    numbers = np.random.default_rng(0)
    x, filters = (
        numbers.integers(-9, 9, shape, np.int32) for shape in [(2, 6, 5, 4), (2, 3, 2, 6)]
    )
    geometry = convolution_kernels.Geometry((2, 1), (1, 2), ("SAME",) * 2, False, False, 1)

    def there_and_back(xp):
        y = convolution_kernels.forward(xp, x, filters, geometry=geometry)
        return y, convolution_kernels.for_input(xp, y, filters, shape=x.shape, geometry=geometry)

    lowered = jax.jit(lambda: there_and_back(jax.numpy)).lower()
    assert "stablehlo.convolution" not in lowered.as_text()
    for found, expected in zip(lowered.compile()(), there_and_back(np)):
        np.testing.assert_array_equal(found, expected, strict=True)


@pytest.mark.parametrize(
    ("images", "filters", "strides", "padding", "dilations"),
    [
        ([2, 7, 6, 5], [1, 1, 5, 3], [2, 3], "SAME", 1),  # a product
        ([2, 5, 5, 5], [1, 1, 5, 3], 1, [[0, 0], [1, 0], [0, 2], [0, 0]], 1),
        ([1, 3, 4, 6], [3, 2, 6, 40], 1, "SAME", [1, 2]),  # few places
        ([3, 9, 8, 20], [3, 3, 20, 2], 1, "SAME", [2, 1]),  # few outputs
        ([3, 9, 8, 20], [2, 3, 20, 1], 1, "VALID", 1),
        ([3, 4, 4, 20], [2, 3, 20, 1], 1, [[0, 0], [3, 0], [0, 4], [0, 0]], 1),
        ([2, 9, 10, 5], [3, 5, 5, 4], 2, "SAME", 1),  # unequal phases
        ([2, 11, 8, 4], [4, 2, 4, 4], [3, 1], "VALID", 1),
        ([24, 9, 9, 6], [3, 3, 6, 5], 1, "SAME", 1),  # a few rows at a time
    ],
)
def test_each_form_of_a_convolution_is_numpys(
    images, filters, strides, padding, dilations, monkeypatch
):
    monkeypatch.setattr(convolution_kernels, "_CACHED", 0)
    x, filters = (np.asarray(normal(*shape), np.float32) for shape in (images, filters))
    geometry = convolution._geometry(convolution._CONV2D, 2, strides, padding, None, dilations)

    def all_three(xp, x, filters):
        y = convolution_kernels.forward(xp, x, filters, geometry=geometry)
        return (
            y,
            convolution_kernels.for_input(xp, y, filters, shape=x.shape, geometry=geometry),
            convolution_kernels.for_filters(xp, x, y, shape=filters.shape, geometry=geometry),
        )

    compiled = jax.jit(lambda *arrays: all_three(jnp, *arrays))(x, filters)
    for found, expected in zip(compiled, all_three(np, x, filters)):
        np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-5 * abs(expected).max())
