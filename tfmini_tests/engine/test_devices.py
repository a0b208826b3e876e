"""Placement on virtual CPU devices, and lowering for accelerators."""

import functools

import jax
import numpy as np
import pytest

import tfmini as tf
from tfmini._engine import xla
from tfmini_tests.support import raises, run_python, values


def number_of(tensor):
    """The device by tfmini's word, which JAX must confirm."""
    number = int(tensor.device.removeprefix("/job:localhost/replica:0/task:0/device:CPU:"))
    assert tensor.to_jax().devices() == {jax.devices("cpu")[number]}
    return number


def test_device_lists():
    physical, logical = (
        tf.config.list_physical_devices("CPU"),
        tf.config.list_logical_devices("CPU"),
    )
    assert physical == [(f"/physical_device:CPU:{n}", "CPU") for n in range(4)]
    assert logical == [(f"/device:CPU:{n}", "CPU") for n in range(4)]
    assert tf.config.list_logical_devices()[:4] == logical
    with tf.device(logical[3]):
        assert number_of(tf.ones([2])) == 3


@pytest.mark.parametrize(
    "name",
    ["CPU:2", "/CPU:2", "cpu:2", "/device:CPU:2", "/job:localhost/replica:0/task:0/device:CPU:2"],
)
def test_spellings(name):
    with tf.device(name):
        assert number_of(tf.constant([1.0])) == 2


MAKERS = {
    "constant": lambda x: tf.constant([1, 2], tf.int64),
    "zeros": lambda x: tf.zeros([2]),
    "identity": tf.identity,
    "reshape": lambda x: tf.reshape(x, [1, 2]),
    "reverse": lambda x: tf.reverse(x, [0]),
    "function": lambda x: tf.function(lambda x: x + 1)(x),
    "function that computes nothing": lambda x: tf.function(tf.identity)(x),
    "variable": tf.Variable,
}


@pytest.mark.parametrize("name", MAKERS)
def test_results_lie_on_the_device_of_the_scope(name):
    with tf.device("CPU:1"):
        x = tf.constant([2**40, 1])
    with tf.device("CPU:2"):
        result = MAKERS[name](x)
    assert (number_of(x), number_of(result)) == (1, 2)
    assert values(result) == values(MAKERS[name](x))


def test_scopes_nest_and_end():
    with tf.device("CPU:1"):
        with pytest.raises(KeyError), tf.device("CPU:2"):
            inner = tf.ones([1])
            raise KeyError
        outer = tf.ones([1])
        with tf.device(None):
            default = tf.ones([1])
    assert list(map(number_of, [inner, outer, default, tf.ones([1])])) == [2, 1, 0, 0]


def test_one_function_runs_on_each_device_with_operands_from_others():
    with tf.device("CPU:3"):
        v, x = tf.Variable([1.0]), tf.constant([2.0])
    step = tf.function(lambda x: v.assign_add(x) * 2, jit_compile=True)
    for number, expected in enumerate([6, 10, 14]):
        with tf.device(f"CPU:{number}"):
            result = step(x)
        assert (number_of(result), values(result)) == (number, [expected])


def test_a_variable_stays_on_its_device():
    with tf.device("CPU:3"):
        v = tf.Variable([1.0])
    for update in (v.assign, v.assign_add, tf.function(v.assign_add)):
        update(tf.ones([1]))
        assert number_of(v) == 3


def test_strings_stay_on_the_host():
    with tf.device("CPU:1"):
        assert tf.reverse(["a", "b"], [0]).device.endswith("CPU:0")


@pytest.mark.parametrize(("kind", "plugin"), [("GPU", "jax[cuda"), ("TPU", "jax[tpu]")])
def test_a_missing_accelerator_falls_back_or_says_what_to_install(kind, plugin, caplog):
    if tf.config.list_physical_devices(kind):
        pytest.skip(f"this machine has a {kind}")
    for _ in range(2):
        with tf.device(f"/{kind}:0"):
            assert number_of(tf.ones([1])) == 0
    assert len(caplog.records) == 1 and plugin in caplog.text
    tf.config.set_soft_device_placement(False)
    with raises(RuntimeError, f"no {kind}:0", "CPU:3", "tfmini-jax", plugin):
        tf.device(f"/{kind}:0")


def test_other_bad_devices():
    tf.config.set_soft_device_placement(False)
    with raises(tf.errors.InvalidArgumentError, "CPU:4", "JAX_NUM_CPU_DEVICES"):
        tf.device("CPU:4")
    for name in ("abacus", "CPU:x", "CPU:-1", 0):
        with raises(ValueError, repr(name), '"CPU:0"'):
            tf.device(name)


def test_the_only_device_needs_no_scope():
    code = """
        from tfmini._core.context import context
        double = tf.function(lambda x: x * 2)
        with tf.device("CPU:0"):
            v = tf.Variable([1, 2])
            y = double(v + 1)
            print(context.device, y.numpy(), y.device[-5:], v.device[-5:])
        tf.config.set_soft_device_placement(False)
        tf.device("CPU:1")
    """
    done = run_python(code, check=False, JAX_NUM_CPU_DEVICES="1")
    assert done.stdout == "None [4 6] CPU:0 CPU:0\n"
    assert "there is no CPU:1" in done.stderr


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "int64", "bool", "complex64"])
@pytest.mark.parametrize("platform", ["cpu", "cuda", "tpu"])
@pytest.mark.parametrize("traced", [False, True])
def test_reshape_and_reverse_lower_for_each_platform(platform, dtype, traced, monkeypatch):
    """What is lowered is the very function that tfmini compiles for the call."""

    def regroup(x):
        y = tf.reshape(x, [tf.shape(x, tf.int64)[0], -1])
        return tf.reverse(y, tf.constant([1], tf.int64))

    launched = []
    launch = xla.Executable.launch

    def spy(executable, arguments):
        launched.append(executable)
        return launch(executable, arguments)

    monkeypatch.setattr(xla.Executable, "launcher", lambda self: functools.partial(spy, self))
    spec = tf.TensorSpec([None, None, 4], dtype)
    run = tf.function(regroup, [spec]) if traced else regroup
    tf.config.set_engine("xla")  # which also forgets how earlier calls were launched
    try:
        run(tf.constant(np.ones((2, 3, 4), dtype)))
    finally:
        tf.config.set_engine("auto")
    (executable,) = launched
    text = executable.lower(executable.plain, (platform,)).as_text()
    assert "stablehlo.reshape" in text and "stablehlo.reverse" in text and "tensor<2x12x" in text
