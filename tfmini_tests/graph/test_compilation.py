"""What XLA compiles and when: executables, cut graphs and the compiler's IR."""

import numpy as np
import pytest

import tfmini as tf
from tfmini._engine import choice, xla
from tfmini_tests.support import compiles, raises, values

VECTOR = [tf.TensorSpec([None])]


def vector(size):
    return tf.constant(np.arange(size, dtype=np.float32))


@pytest.mark.engine("xla")
def test_a_function_is_one_executable_for_each_shape():
    inner = tf.function(lambda x: tf.reverse(x, [1]))

    @tf.function(input_signature=VECTOR)
    def pairs(x):
        return inner(tf.reshape(x, [tf.shape(x)[0] // 2, 2])) * 2

    for size, count in [(2, 1), (4, 1), (2, 0), (4, 0)]:
        with compiles(count):
            assert values(pairs(vector(size)))[0] == [2, 0]


def test_python_scalars_and_subscripts_do_not_recompile():
    tf.config.set_engine("xla")
    x = vector(37)
    x * 0.5, x[0], x[0:2]
    with compiles(0):
        for i in range(1, 5):
            assert values([x[i], x[i : i + 2]]) == [i, [i, i + 1]]
            assert values(x * (i / 4))[1] == i / 4


def test_arithmetic_on_shapes_does_not_compile():
    tf.config.set_engine("xla")
    x = tf.constant(np.ones([6, 7]))
    with compiles(0):
        assert tf.reshape(x, tf.stack([tf.shape(x)[0] // 2, tf.size(x) // 3])).shape == [3, 14]


def test_a_graph_is_cut_where_data_decides_a_size():
    tf.config.set_engine("xla")

    @tf.function(input_signature=VECTOR)
    def count_up(x):
        steps = tf.range(tf.cast(tf.reduce_sum(x), tf.int32))
        assert steps.shape == [None]
        return tf.cast(tf.reverse(steps, [0]), tf.float32) * tf.reduce_max(x)

    for data, expected, count in [([1, 1], [1, 0], 2), ([1, 2], [4, 2, 0], 1), ([2, 0], [2, 0], 0)]:
        with compiles(count):
            assert values(count_up(data)) == expected


def test_a_mask_and_strings_between_compiled_pieces():
    @tf.function
    def select(x, words):
        kept = x * 2 > 1
        return tf.reduce_sum(tf.boolean_mask(x, kept)), tf.reverse(words[kept], [0])

    words = tf.constant(["a", "b", "c"])
    assert values(select(vector(3), words)) == (3, [b"c", b"b"])
    assert values(select(tf.zeros([3]), words)) == (0, [])


def test_a_shape_passed_as_an_argument_is_read_on_each_call():
    function = tf.function(lambda x, sizes: tf.reshape(x, sizes) + 1)
    for sizes in ([2, 3], [3, 2], [2, 3], [6, 1]):
        assert function(vector(6), tf.constant(sizes)).shape == sizes
    assert function.experimental_get_tracing_count() == 1


def test_an_evicted_executable_compiles_again(monkeypatch):
    monkeypatch.setattr(xla, "cache", type(xla.cache)())
    monkeypatch.setattr(xla, "MOST_MAPPINGS", 8)
    function = tf.function(lambda x: x * 2, jit_compile=True)
    with compiles(4):
        for size in (2, 3, 4, 2):
            assert values(function(vector(size)))[-1] == 2 * (size - 1)


@pytest.mark.engine("xla")
def test_reusing_a_large_dead_buffer_spares_live_results():
    x = vector(2**21)
    kept = [
        tf.reverse(x, [0]),
        tf.reverse(x, [0]).to_jax(),
        tf.reshape(tf.reverse(x, [0]), [2, -1]),
    ]
    kept.append(np.asarray(tf.reverse(x, [0]), copy=False))
    for _ in range(8):
        (x * 0).block_until_ready()
    assert [np.asarray(each).flat[0] for each in kept] == [2**21 - 1] * 4


@pytest.mark.parametrize(
    ("stage", "words"),
    [("stablehlo", ["stablehlo.reverse", "tensor<2x12xf32>"]), ("hlo", ["reverse(", "f32[2,12]"])],
)
def test_compiler_ir(stage, words):
    calls = tf.Variable(0)

    @tf.function(input_signature=[tf.TensorSpec([None, 3, None])], jit_compile=True)
    def regroup(x):
        calls.assign_add(1)
        return tf.reverse(tf.reshape(x, [tf.shape(x)[0], -1]), [1])

    text = regroup.experimental_get_compiler_ir(tf.ones([2, 3, 4]))(stage=stage)
    assert [word for word in words if word not in text] == [] and values(calls) == 0
    with raises(ValueError, "'assembly'", "stablehlo"):
        regroup.experimental_get_compiler_ir(tf.ones([2, 3, 4]))(stage="assembly")


@pytest.mark.engine("auto")
def test_an_eager_op_on_very_many_tensors_is_not_compiled():
    table = np.arange(3000 * 2, dtype=np.float32).reshape(-1, 2)
    with compiles(0):
        rows = tf.unstack(tf.constant(table))
        assert values(tf.stack(rows)) == table.tolist()
        assert values(tf.concat(rows, 0)) == table.ravel().tolist()
    tf.config.set_engine("xla")
    with compiles(1):
        assert values(tf.stack(rows[: choice.WIDE + 7])) == table[: choice.WIDE + 7].tolist()
