"""Tensors: conversion, printing, operators, and the ways out to NumPy and JAX."""

import copy
import operator
import pickle
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import tfmini as tf
from tfmini_tests.op_table import ANY, Draw
from tfmini_tests.support import on_numpy, raises, values


@pytest.mark.parametrize(
    ("value", "dtype"),
    [
        (1, "int32"),
        (1.0, "float32"),
        (1j, "complex128"),
        (True, "bool"),
        ("a", "string"),
        (b"a", "string"),
        ([], "float32"),
        ([[], []], "float32"),
        (2**31, "int64"),
        ([1, -(2**31) - 1], "int64"),
        ([1, 2.5], "float32"),
        ([1, 2j], "complex128"),
        (range(3), "int32"),
        ((1, 2), "int32"),
        (np.int64(1), "int64"),
        (np.float16(1), "float16"),
        (np.arange(3), "int64"),
        (np.ones(2), "float64"),
        (np.array(["a"]), "string"),
        (np.ones(2, ">f4"), "float32"),
        ([np.int64(1), 2], "int32"),
        ([1.0, np.float64(2)], "float32"),
        ([np.float64(2), 1.0], "float64"),
        ([np.ones(2), np.ones(2)], "float64"),
    ],
    ids=repr,
)
def test_default_dtypes(value, dtype):
    for convert in (tf.constant, tf.convert_to_tensor):
        assert convert(value).dtype.name == dtype
        assert convert(value).shape == np.shape(value)


@pytest.mark.parametrize(
    ("value", "dtype", "expected"),
    [
        (1, "float64", 1.0),
        (0.1, "float64", 0.1),
        (2, "complex64", 2 + 0j),
        (2**53 + 1, "int64", 2**53 + 1),
        (2**64 - 1, "uint64", 2**64 - 1),
        (np.array([1.7, -1.7]), "int32", [1, -1]),
        ([], "string", []),
        ("é", "string", "é".encode()),
    ],
)
def test_a_requested_dtype(value, dtype, expected):
    tensor = tf.constant(value, dtype)
    assert (tensor.dtype.name, values(tensor)) == (dtype, expected)


def test_strings_keep_their_nul_bytes():
    assert tf.constant(b"a\0\0").numpy() == b"a\0\0"
    assert tf.constant([b"\0", b"a\0"]).numpy().tolist() == [b"\0", b"a\0"]


def cyclic():
    items = []
    items.append(items)
    return items


@pytest.mark.parametrize(
    ("value", "dtype", "error", "word"),
    [
        (1.0, "int32", TypeError, "1.0"),
        (1, "bool", TypeError, "bool"),
        (1j, "float32", TypeError, "1j"),
        ("1", "int32", TypeError, "'1'"),
        (1, "string", TypeError, "string"),
        ([1, "a"], None, ValueError, "string"),
        ([[1], [2, 3]], None, ValueError, "rectangular"),
        (None, None, ValueError, "None"),
        ({"a": 1}, None, ValueError, "dict"),
        (2**64, None, ValueError, "out of range"),
        (2**31, "int32", ValueError, "out of range"),
        (300, "uint8", ValueError, "300"),
        (-1, "uint8", ValueError, "-1"),
        (1, "float8", TypeError, "float8"),
    ],
    ids=repr,
)
def test_values_that_are_refused(value, dtype, error, word):
    with raises(error, word):
        tf.constant(value, dtype)


def test_endless_and_enormous_values_are_refused_quickly():
    with raises(ValueError, "contains itself"):
        tf.constant(cyclic())
    with raises(tf.errors.ResourceExhaustedError, "GiB"):
        tf.constant([[[[0] * 10**4] * 10**4] * 10**4] * 10**2)
    with raises(tf.errors.ResourceExhaustedError, "GiB"):
        tf.zeros([2**20, 2**25])
    with raises(tf.errors.InvalidArgumentError, "overflows"):
        tf.zeros([2**40, 2**40])


def test_constant_with_a_shape():
    assert values(tf.constant(7, shape=[2, 1])) == [[7], [7]]
    assert values(tf.constant([1, 2, 3, 4], shape=[2, 2])) == [[1, 2], [3, 4]]
    with pytest.raises(TypeError):
        tf.constant([1, 2, 3], shape=[2, 2])


def test_convert_to_tensor_never_casts_a_tensor():
    x = tf.constant([1, 2])
    assert tf.convert_to_tensor(x) is x
    assert tf.convert_to_tensor(x, dtype_hint=tf.float32).dtype == tf.int32
    assert tf.convert_to_tensor(1, dtype_hint=tf.float32).dtype == tf.float32
    assert tf.convert_to_tensor(1.5, dtype_hint=tf.int32).dtype == tf.float32
    with raises(ValueError, "int32", "float32", "tf.cast"):
        tf.convert_to_tensor(x, tf.float32)


def test_a_list_of_tensors_is_stacked():
    stacked = tf.convert_to_tensor([[tf.constant(1, tf.int64), 2], [3, 4]])
    assert (stacked.dtype, values(stacked)) == (tf.int64, [[1, 2], [3, 4]])


@pytest.mark.parametrize("other", ["int64", "float32"])
@pytest.mark.parametrize("apply", [operator.add, operator.mul, operator.lt, operator.eq])
def test_nothing_is_promoted(apply, other):
    with raises(tf.errors.InvalidArgumentError, "int32", other, "tf.cast"):
        apply(tf.constant(1), tf.constant(1, other))


def test_other_operands_take_the_tensors_dtype():
    x = tf.constant([1, 2], tf.float16)
    with on_numpy():
        for result in (x + 1, 2.5 * x, x - [1, 2], np.ones(2) * x, x / np.float64(2)):
            assert isinstance(result, tf.Tensor) and result.dtype == tf.float16
    with pytest.raises(TypeError):
        tf.constant(1) * 0.5


def test_operators():
    x, yes, no = tf.constant([7, -7]), tf.constant(True), tf.constant(False)
    with on_numpy():
        assert values([x + 1, 1 - x, -x, abs(x)]) == [[8, -6], [-6, 8], [-7, 7], [7, 7]]
        assert values([x // 2, x % 2, x**2, 15 // x]) == [[3, -4], [1, 1], [49, 49], [2, -3]]
        assert (values(x / 2), (x / 2).dtype) == ([3.5, -3.5], tf.float64)
        assert values([x > 0, x <= -7, x == 7]) == [[True, False], [False, True], [True, False]]
        assert values([yes & no, yes | no, yes ^ yes, ~no]) == [False, True, False, True]
        assert values([x & 3, ~x]) == [[3, 1], [-8, 6]]
        assert values(x[None] @ x[:, None]) == [[98]]
        assert values(x == tf.constant([1, 2, 3])) is False
    assert (x == None, x != None) == (False, True)  # noqa: E711


@pytest.mark.parametrize(
    "key",
    np.s_[1, -1, (0, 2), ::-1, 5:, (..., 1), (None, 1, None), (slice(1, -9, -1), ..., None), ()],
    ids=repr,
)
def test_subscripts_are_numpys(key):
    data = np.arange(24).reshape(2, 3, 4)
    with on_numpy():
        result = tf.constant(data)[key]
    assert (result.shape, values(result)) == (data[key].shape, data[key].tolist())


def test_bad_subscripts():
    x = tf.ones([2, 3])
    with raises(tf.errors.InvalidArgumentError, "2"):
        x[2]
    with pytest.raises(tf.errors.InvalidArgumentError):
        x[0, 0, 0]
    with pytest.raises(TypeError):
        x[0.5]
    with pytest.raises(TypeError):
        x[0] = 1


def test_python_protocols():
    x = tf.constant([[1, 2], [3, 4]])
    assert (len(x), values(list(x))) == (2, [[1, 2], [3, 4]])
    assert (int(tf.constant(2.7)), float(tf.constant(2)), bool(tf.constant(0))) == (2, 2.0, False)
    assert (list(range(tf.constant(2))), f"{tf.constant(0.5):.2f}") == ([0, 1], "0.50")
    assert {x.ref(): 1}[x.ref()] == 1 and x.ref().deref() is x
    for twin in (copy.copy(x), copy.deepcopy(x), pickle.loads(pickle.dumps(x))):
        assert (twin.dtype, values(twin)) == (x.dtype, values(x))
    for error, use in [(ValueError, bool), (TypeError, hash), (TypeError, float)]:
        with pytest.raises(error):
            use(x)
    for use in (len, list):
        with pytest.raises(TypeError):
            use(tf.constant(1))


def test_printing():
    matrix = tf.constant([[1, 2], [3, 4]], tf.int64)
    assert repr(matrix) == (
        "<tf.Tensor: shape=(2, 2), dtype=int64, numpy=\narray([[1, 2],\n       [3, 4]])>"
    )
    assert str(matrix) == "tf.Tensor(\n[[1 2]\n [3 4]], shape=(2, 2), dtype=int64)"
    assert repr(tf.constant(1.5)) == "<tf.Tensor: shape=(), dtype=float32, numpy=1.5>"
    assert repr(tf.constant("a")) == "<tf.Tensor: shape=(), dtype=string, numpy=b'a'>"
    assert str(tf.constant([True])) == "tf.Tensor([ True], shape=(1,), dtype=bool)"
    assert (repr(tf.int64), str(tf.half)) == ("tf.int64", "<dtype: 'float16'>")


def aligned(count):
    """An array that JAX would adopt without a copy."""
    raw = np.zeros(count + 16, np.float32)
    return raw[-raw.ctypes.data % 64 // 4 :][:count]


@pytest.mark.parametrize("count", [4, 2**18])
@pytest.mark.parametrize(
    "make",
    [
        tf.constant,
        tf.convert_to_tensor,
        tf.identity,
        tf.Variable,
        lambda data: tf.reshape(data, [-1]),
        lambda data: tf.reverse(data, [0]),
        lambda data: tf.function(lambda x: x)(data),
    ],
)
def test_a_tensor_never_aliases_the_callers_array(make, count):
    data = aligned(count)
    tensor = make(data)
    data += 1
    assert not tensor.numpy().any()


@pytest.mark.parametrize("way_out", [lambda x: x.numpy(), np.array])
def test_writing_to_an_exported_array_leaves_the_tensor_alone(way_out):
    for tensor in (tf.constant([1.0, 2.0]), tf.constant([0.0, 1.0]) + 1):
        way_out(tensor)[:] = 9
        assert values(tensor) == [1, 2]


@pytest.mark.parametrize("dtype", [name for name in ANY if name != "string"])
def test_every_dtype_goes_to_jax_and_back(dtype):
    data = Draw(0).tensor(dtype, [2, 3], special=0.3)
    array = tf.reshape(tf.constant(data), [3, 2]).block_until_ready().to_jax()
    assert isinstance(array, jax.Array) and (array.dtype, array.shape) == (data.dtype, (3, 2))
    assert tf.convert_to_tensor(array).numpy().tobytes() == data.tobytes()


def test_strings_do_not_go_to_jax():
    with raises(TypeError, "string", ".numpy()"):
        tf.constant("a").to_jax()


def test_dlpack():
    x = tf.reshape(tf.constant([2**40, 1, 2, 3]) + 1, [2, 2])
    assert np.from_dlpack(x).tolist() == [[2**40 + 1, 2], [3, 4]]
    assert jnp.from_dlpack(tf.constant([1.0, 2.0])).tolist() == [1, 2]


def test_64_bits_survive_xla():
    tf.config.set_engine("xla")
    assert values(tf.constant([2**53], tf.int64) + 1) == [2**53 + 1]
    assert values(tf.constant([1.0], tf.float64) + 1e-15) == [1.0 + 1e-15]
    assert jnp.asarray(1.0).dtype == np.float32


def run_python(program):
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_import_starts_no_backend_and_use_changes_no_jax_setting():
    run_python("""
import os, sys, jax
before, environment = dict(jax.config.values), dict(os.environ)
import tfmini as tf
assert not {"tensorflow", "PIL", "scipy.special", "malt", "google.protobuf"} & set(sys.modules)
jax.config.update("jax_num_cpu_devices", 3)  # JAX refuses this once a backend has started
tf.function(lambda x: tf.reverse(x, [0]) + 1)(tf.constant([2**40, 1]))
assert len(tf.config.list_logical_devices("CPU")) == 3
assert dict(jax.config.values) == before | {"jax_num_cpu_devices": 3}
assert [name for name in os.environ.keys() - environment if name[:3] in ("JAX", "XLA")] == []
""")
