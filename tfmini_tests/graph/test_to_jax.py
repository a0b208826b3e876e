"""tf.to_jax: pure functions, their state, and one export for all sizes."""

import os

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import tfmini as tf
from tfmini._core import state as state_module
from tfmini_tests.support import raises, run_python

TEXT = tf.TensorSpec(["batch", "time", 4])


def data(*shape):
    return np.random.default_rng(0).normal(size=shape).astype(np.float32)


def exported(apply, state, **options):
    return jax.export.export(jax.jit(apply), **options)(state, *apply.specs)


def running_sum(x):
    total = tf.zeros_like(x[:, 0])
    for step in tf.range(tf.shape(x)[1]):
        total = tf.tanh(total + x[:, step])
    return total


def regrouped(x):
    size = tf.shape(x, tf.int64)
    return tf.reverse(tf.reshape(x, [-1, size[2], size[1]]), tf.constant([1], tf.int64)), size


SIZED = {
    "regrouped": regrouped,
    "flattened": lambda x: tf.reshape(x, [tf.shape(x)[0], -1, 2]),
    "shifted": lambda x: tf.concat([x[:, 1:] - x[:, :-1], x[:, -1:]], 1)[:, ::-1],
    "positions": lambda x: x * tf.cast(tf.range(tf.shape(x)[1])[:, None], x.dtype),
    "mean": lambda x: tf.reduce_sum(x) / tf.cast(tf.size(x), x.dtype) + tf.reduce_mean(x, 1),
    "tiled": lambda x: tf.tile(tf.ones([1, 2]), [tf.shape(x)[0] * 2, 1]),
    "triangle": lambda x: tf.linalg.band_part(tf.matmul(x, x, transpose_b=True), -1, 0),
    "mask": lambda x: tf.sequence_mask(tf.argmax(x[:, 0], 1), tf.shape(x)[1]),
    "branch": lambda x: x + 1 if tf.shape(x)[0] > 2 else x - 1,
    "loop": running_sum,
    "mapped": lambda x: tf.map_fn(lambda row: tf.cumsum(row), x),
    "gathered": lambda x: tf.gather(x, tf.argmax(x[..., 0], 1), batch_dims=1),
}


@pytest.mark.parametrize("name", SIZED)
def test_one_module_serves_every_size(name):
    module = exported(*tf.to_jax(SIZED[name], TEXT), platforms=("cpu", "cuda", "tpu"))
    for shape in [(1, 1, 4), (3, 5, 4)]:
        found, wanted = module.call({}, data(*shape))[0], SIZED[name](tf.constant(data(*shape)))
        for each, other in zip(jax.tree.leaves(found), tf.nest.flatten(wanted), strict=True):
            assert each.shape == other.shape
            np.testing.assert_allclose(each, other, 1e-5, 1e-6)


class Affine(tf.Module):
    def __init__(self):
        self.layers = [{"w": tf.Variable(data(4, 2))}]
        self.calls = tf.Variable(0, trainable=False)

    @tf.function(input_signature=[TEXT])
    def __call__(self, x):
        self.calls.assign_add(1)
        return {"y": x @ self.layers[0]["w"]}


@pytest.mark.parametrize("loaded", [False, True])
def test_state_is_keyed_by_paths_and_goes_through_transformations(loaded, tmp_path):
    module, x = Affine(), data(4, 3, 4)
    if loaded:
        tf.saved_model.save(module, tmp_path)
        module = tf.saved_model.load(tmp_path)
    apply, state = tf.to_jax(module, TEXT)
    assert sorted(state) == ["calls", "layers/0/w"]
    rows = jax.NamedSharding(jax.sharding.Mesh(jax.devices("cpu"), ["x"]), jax.P("x"))
    result, after = jax.jit(apply)(state, jax.device_put(x, rows))
    np.testing.assert_allclose(result["y"], x @ data(4, 2), 1e-5, 1e-6)
    assert (after["calls"], state["calls"], int(module.calls)) == (1, 0, 0)
    slope = jax.grad(lambda w: apply(state | {"layers/0/w": w}, x)[0]["y"].sum())(data(4, 2))
    np.testing.assert_allclose(slope[:, 0], x.sum((0, 1)), 1e-5)
    each = jax.vmap(lambda row: apply(state, row[None])[0]["y"][0])(x)
    np.testing.assert_allclose(each, result["y"], 1e-5, 1e-6)


def test_random_state_goes_on_as_the_functions_own_does():
    tf.random.set_seed(3)
    noise = tf.function(lambda x: tf.random.normal(tf.shape(x)), input_signature=[TEXT])
    apply, state = tf.to_jax(noise)
    module, x = exported(apply, state), data(2, 3, 4)
    for _ in range(2):
        found, state = module.call(state, x)
        np.testing.assert_allclose(found, noise(x), 1e-5, 1e-6)


def test_a_named_size_is_one_symbol():
    apply, _ = tf.to_jax(lambda x, y: x[..., 0] + y, TEXT, tf.TensorSpec(["batch", None]))
    x, y = apply.specs
    assert x.shape[0] == y.shape[0] and x.shape[1] != y.shape[1]


def test_a_constraint_settles_what_a_symbol_leaves_open():
    table = tf.constant(data(9, 4))
    apply, state = tf.to_jax(lambda x: x + table[: tf.shape(x)[1]], TEXT)
    with raises(ValueError, "min(time, 9)", "constraints"):
        exported(apply, state)
    shape = jax.export.symbolic_shape("batch, time, 4", constraints=["time <= 9"])
    module = jax.export.export(jax.jit(apply))(state, jax.ShapeDtypeStruct(shape, jnp.float32))
    np.testing.assert_allclose(module.call(state, data(2, 3, 4))[0], data(2, 3, 4) + table[:3])


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (lambda x: tf.reduce_sum(x[x[:, 0, 0] > 0]), "data decides its shape"),
        (lambda x: tf.numpy_function(np.sin, [x], x.dtype), "numpy_function"),
        (lambda x: tf.strings.length(tf.as_string(x)), "as_string"),
        (lambda x: tf.zeros(tf.argmax(x[0, 0])), "decides a size"),
        (
            lambda x: tf.cond(x[0, 0, 0] > 0, lambda: tf.unique(x[0, 0])[0], lambda: x[0, 0]),
            "unique",
        ),
    ],
)
def test_a_cut_is_refused_with_the_op_the_line_and_the_way_round(function, words):
    with raises(ValueError, words, __file__, "tf.where(mask"):
        tf.to_jax(function, TEXT)


def test_bad_arguments_are_named():
    apply, state = tf.to_jax(Affine())
    for arguments, words in [
        ((data(1, 1, 4),), "0 arrays"),
        (({}, data(1, 1, 4)), "lacks 'calls'"),
        ((state, data(1, 1, 3)), "does not fit"),
        ((state, np.ones([1, 1, 4], np.int32)), "`x` is int32"),
        ((state | {"layers/0/w": data(2)}, data(1, 1, 4)), "has shape (2,)"),
    ]:
        with raises(TypeError, words):
            apply(*arguments)


def test_a_module_runs_without_tfmini(tmp_path):
    pytest.importorskip("flatbuffers")
    (tmp_path / "module").write_bytes(exported(*tf.to_jax(regrouped, TEXT)).serialize())
    code = """
    import subprocess, sys
    subprocess.run([sys.executable, "-c", '''if True:
        import os, sys, jax
        module = jax.export.deserialize(open(os.environ["MODULE"], "rb").read())
        print(module.call({}, jax.numpy.ones([2, 3, 4]))[0][0].shape, "tfmini" in sys.modules)'''])
    """
    assert run_python(code, MODULE=os.fspath(tmp_path / "module")).stdout == "(2, 4, 3) False\n"


def test_a_jitted_function_sees_each_assignment(caplog):
    state_module._warn_of_retracing.cache_clear()
    weight = tf.Variable(1.0)
    traced = tf.function(lambda x: x * weight)
    readers = (
        traced,
        lambda x: x * weight,
        lambda x: x * weight.to_jax(),
        lambda x: x * weight.numpy(),
    )
    update = tf.function(lambda: weight.assign_add(1.0))
    for reader in map(jax.jit, readers):
        for change in (update, lambda: weight.assign(7.0), lambda: weight.assign_sub(2.0)):
            reader(tf.constant(1.0))
            change()
            assert float(reader(tf.constant(1.0))) == float(weight)
    assert sum("tf.to_jax" in message for message in caplog.messages) == 1


def test_a_gradient_through_a_loop_exports_beside_the_users_own_symbols():
    apply, state = tf.to_jax(lambda x: running_sum(x - tf.reduce_mean(x, 0)), TEXT)
    slope = jax.jit(jax.grad(lambda x: apply(state, x)[0].mean() / x.shape[0]))
    found = jax.export.export(slope)(*apply.specs).call(data(3, 5, 4))
    np.testing.assert_allclose(found, slope(data(3, 5, 4)), 1e-5, 1e-7)


def test_two_symbols_that_must_be_equal_are_asked_for_one_name():
    apply, state = tf.to_jax(tf.add, tf.TensorSpec([None]), tf.TensorSpec([None]))
    with pytest.raises(ValueError, match="give them one name"):
        jax.export.export(jax.jit(apply))(state, *apply.specs)
