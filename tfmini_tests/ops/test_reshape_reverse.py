"""reshape and reverse: every dtype with every form of argument, in every mode."""

import inspect

import numpy as np
import pytest

import tfmini as tf
from tfmini_tests.op_table import ANY, Draw
from tfmini_tests.support import compiles, on_numpy, raises, values

Dimension = tf.compat.v1.Dimension
InvalidArgumentError = tf.errors.InvalidArgumentError


def mixed(numbers, *makers):
    return [makers[i % len(makers)](n) for i, n in enumerate(numbers)]


def int32(value):
    return tf.constant(value, tf.int32)


def int64(value):
    return tf.constant(value, tf.int64)


# Each makes the argument from Python integers, and from them as tensors known only at run time.
FORMS = {
    "list": lambda n, fed32, fed64: n,
    "tuple": lambda n, fed32, fed64: tuple(n),
    "int32": lambda n, fed32, fed64: int32(n),
    "int64": lambda n, fed32, fed64: int64(n),
    "numpy int32": lambda n, fed32, fed64: np.array(n, np.int32),
    "numpy int64": lambda n, fed32, fed64: np.array(n, np.int64),
    "numpy scalars": lambda n, fed32, fed64: mixed(n, np.int64, np.int32, np.int8),
    "tensors of both widths": lambda n, fed32, fed64: mixed(n, int64, int32, int),
    "dimensions": lambda n, fed32, fed64: mixed(n, Dimension, int64) if min([0, *n]) == 0 else n,
    "TensorShape": lambda n, fed32, fed64: tf.TensorShape(n) if min([0, *n]) == 0 else n,
    "bare scalar": lambda n, fed32, fed64: n[0] if len(n) == 1 else n,
    "bare tensor": lambda n, fed32, fed64: fed64[0] if len(n) == 1 else fed64,
    "run-time int32": lambda n, fed32, fed64: fed32,
    "run-time int64": lambda n, fed32, fed64: fed64,
    "run-time mixture": lambda n, fed32, fed64: mixed(
        range(len(n)), lambda i: fed64[i], lambda i: np.int16(n[i]), lambda i: fed32[i]
    ),
}
RESHAPES = [
    ([2, 3, 4], [4, 3, 2]),
    ([2, 3, 4], [-1, 6]),
    ([2, 3], [6]),
    ([], [1, 1]),
    ([1], []),
    ([0, 3], [3, 0, 5]),
    ([2, 0], [-1, 4]),
    ([1] * 10 + [2, 3], [3, 2] + [1] * 8),
]
REVERSES = [
    ([2, 3, 4], [0, 2]),
    ([2, 3, 4], [-1, 1, 0]),
    ([2, 3], [1]),
    ([3], []),
    ([], []),
    ([0, 3], [0, 1]),
    ([2, 1] * 6, [10, 0, 3]),
]
CASES = {"reshape": (RESHAPES, np.reshape), "reverse": (REVERSES, np.flip)}


def run(op, data, dtype, numbers, form, mode):
    def body(x, fed32, fed64):
        return getattr(tf, op)(x, FORMS[form](numbers, fed32, fed64))

    arguments = tf.constant(data, dtype), int32(numbers), int64(numbers)
    if mode == "eager":
        return body(*arguments)
    specs = [tf.TensorSpec.from_tensor(argument) for argument in arguments]
    specs[0] = tf.TensorSpec(data.shape if mode == "known" else [None] * data.ndim, dtype)
    return tf.function(body, input_signature=specs, autograph=False)(*arguments)


def check(op, dtype, case, form, mode):
    shape, numbers = case
    data = Draw(0).tensor(dtype, shape, -100, 100)
    if dtype in ("int64", "uint64"):
        data = np.asarray(data + data.dtype.type(2**62 + 1))  # no narrower type holds these
    result = run(op, data, dtype, numbers, form, mode)
    expected = np.asarray(CASES[op][1](data, tuple(numbers)), data.dtype)
    assert (result.dtype.name, result.shape) == (dtype, expected.shape), (case, form)
    assert values(result) == expected.tolist(), (case, form)


@pytest.mark.parametrize("mode", ["eager", "known", "none"])
@pytest.mark.parametrize("dtype", ANY)
@pytest.mark.parametrize("op", CASES)
def test_every_dtype_with_every_form_of_argument(op, dtype, mode):
    with on_numpy():
        for case in CASES[op][0]:
            for form in FORMS:
                check(op, dtype, case, form, mode)


@pytest.mark.parametrize("dtype", ANY)
def test_every_dtype_compiles(dtype):
    tf.config.set_engine("xla")
    data = Draw(0).tensor(dtype, [2, 3, 4], -100, 100)

    @tf.function(input_signature=[tf.TensorSpec([None, None, 4], dtype)])
    def regroup(x):
        return tf.reverse(tf.reshape(x, [tf.shape(x, tf.int64)[1], -1]), int64([1]))

    with compiles(0 if dtype == "string" else 1):
        assert values(regroup(data)) == data.reshape(3, 8)[:, ::-1].tolist()


@pytest.mark.parametrize("op", CASES)
def test_every_rank_and_empty_tensors_compile(op):
    tf.config.set_engine("xla")
    for case in CASES[op][0]:
        check(op, "int64", case, "run-time mixture", "none")


def test_all_forms_of_an_argument_share_one_executable():
    tf.config.set_engine("xla")
    x, fed = tf.constant(np.ones([3, 19, 2], np.float32)), (int32([1]), int64([1]))
    arguments = [form([1], *fed) for form in FORMS.values()]
    with compiles(1):
        for axis in arguments:
            tf.reverse(x, axis)


def test_eager_reshape_neither_compiles_nor_copies():
    x = tf.constant(np.arange(24.0))
    with compiles(0):
        y = tf.reshape(tf.reshape(x, int64([2, 12])), int32([4, 6]))
    assert np.shares_memory(np.asarray(x, copy=False), np.asarray(y, copy=False))


def test_one_trace_serves_every_size():
    seen = []

    @tf.function(input_signature=[tf.TensorSpec([10, None, None])])
    def regroup(x):
        seen.append(x.shape)
        size = tf.shape(x, out_type=tf.int64)
        return tf.reverse(tf.reshape(x, [-1, size[2], size[1]]), int64([1]))

    for rows, columns in [(2, 3), (5, 4), (2, 3)]:
        data = np.arange(10 * rows * columns, dtype=np.float32).reshape(10, rows, columns)
        assert values(regroup(data)) == data.reshape(10, columns, rows)[:, ::-1].tolist()
    assert seen == [[10, None, None]]


def static_shape(body, *shapes):
    specs = [tf.TensorSpec(shape) for shape in shapes]
    return tf.function(body).get_concrete_function(*specs).structured_outputs.shape


@pytest.mark.parametrize(
    ("have", "sizes", "expected"),
    [
        ([None, 7, 7, 64], lambda s: [s[0], -1], [None, 3136]),
        ([None, 6], lambda s: [s[0], s[1] // 2, 2], [None, 3, 2]),
        ([None, 6], lambda s: [-1, 4], [None, 4]),
        ([None, 6], lambda s: s[::-1], [6, None]),
        ([None, 6], lambda s: [s[0] * 2, -1], [None, 3]),
        ([10, None, None], lambda s: [-1, s[2], s[1]], [10, None, None]),
        ([None, None, 8], lambda s: tf.concat([s[:-1], [2, -1]], 0), [None, None, 2, 4]),
        (None, lambda s: [-1, 3], [None, 3]),
        (None, lambda s: s, None),
    ],
)
def test_static_shape_of_a_reshape(have, sizes, expected):
    assert static_shape(lambda x: tf.reshape(x, sizes(tf.shape(x))), have) == expected


def test_the_one_unknown_size_follows_from_a_known_count():
    assert static_shape(lambda x, y: tf.reshape(x, [tf.shape(y)[0], 2]), [6], [None]) == [3, 2]
    assert static_shape(lambda x, n: tf.reshape(x, tf.cast(n, tf.int64)), [2, 3], [1]) == [6]


def test_an_empty_input_gets_the_shape_that_was_promised():
    flatten = tf.function(
        lambda x: tf.reshape(x, [tf.shape(x)[0], -1]), input_signature=[tf.TensorSpec([None, 2, 3])]
    )
    assert flatten(tf.zeros([0, 2, 3])).shape == [0, 6]


def test_a_dimension_serves_as_a_size():
    def body(x):
        return tf.reshape(x, [-1, x.shape.dims[1] * x.shape.dims[2], Dimension(1)])

    assert static_shape(body, [None, 3, 4]) == [None, 12, 1]


@pytest.mark.parametrize("size", [lambda x: x.shape[0], lambda x: x.shape.dims[0]])
def test_none_as_a_size_names_the_argument_the_position_and_the_cure(size):
    with raises(TypeError, "reshape", "`shape[2]`", "None", "tf.shape(x)["):
        static_shape(lambda x: tf.reshape(x, [1, 1, size(x)]), [None])


def test_a_partly_known_shape_as_the_argument_names_the_cure():
    with raises(ValueError, "reshape", "`shape`", "(None, 3)", "tf.shape(x)"):
        static_shape(lambda x: tf.reshape(x, x.shape), [None, 3])


def misfit(x):
    return tf.reshape(x, [5, 5])


USERS_LINE = (f"line {inspect.getsourcelines(misfit)[1] + 1}", "return tf.reshape(x, [5, 5])")


@pytest.mark.parametrize("error", [InvalidArgumentError, ValueError])
def test_a_wrong_count_gives_both_shapes_and_both_counts(error):
    with raises(error, "reshape", "(2, 3, 4)", "(5, 5)", "24", "25"):
        misfit(tf.ones([2, 3, 4]))


@pytest.mark.parametrize("shape", [[2, 3, 4], [None, 3, 4], [None, None, 2]])
def test_a_wrong_count_that_can_be_known_fails_while_tracing(shape):
    with raises(ValueError, "reshape", "(5, 5)", "25"):
        static_shape(misfit, shape)


@pytest.mark.parametrize("jit_compile", [False, True])
@pytest.mark.parametrize("shape", [[None, None], [None, 5], None])
def test_any_other_wrong_count_fails_in_the_call_at_the_users_line(shape, jit_compile):
    concrete = tf.function(misfit, jit_compile=jit_compile).get_concrete_function(
        tf.TensorSpec(shape)
    )
    with raises(InvalidArgumentError, "(3, 5)", "(5, 5)", "15", "25", __file__, *USERS_LINE):
        concrete(tf.ones([3, 5]))
    assert concrete(tf.ones([5, 5])).shape == [5, 5]


def test_a_wrong_count_from_a_run_time_shape_fails_in_the_call():
    function = tf.function(lambda x, sizes: tf.reshape(x, sizes))
    with raises(InvalidArgumentError, "(2, 3)", "(4, 2)", "6", "8", "tf.reshape(x, sizes)"):
        function(tf.ones([2, 3]), int64([4, 2]))


@pytest.mark.parametrize(
    ("sizes", "words"),
    [
        ([-1, -1], ["one -1"]),
        ([-2, 3], ["negative"]),
        ([-1, 4], ["6", "multiple of 4"]),
        ([2.0, 3], ["`shape[0]`", "2.0", "//"]),
        ([True, 6], ["`shape[0]`", "True"]),
        ("23", ["`shape`", "'23'"]),
        ([[2, 3]], ["`shape[0]`"]),
        (np.array([[2, 3]]), ["`shape`", "(1, 2)"]),
        (np.array([2.0, 3.0]), ["`shape`", "float64"]),
        ([2**32 + 2, 3], [str(2**32 + 2)]),
        (np.array([2**32 + 2, 3]), [str(2**32 + 2)]),
        ([2**70], [str(2**70)]),
        ([6] + [1] * 64, ["rank 65"]),
    ],
)
def test_bad_shapes(sizes, words):
    with raises(InvalidArgumentError, "reshape", *words):
        tf.reshape(tf.ones([2, 3]), sizes)


@pytest.mark.parametrize("axis", [[2], [-3], [1, 1], [1, -1], [2**32], [0.0], [None], None, [[0]]])
def test_bad_axes(axis):
    with raises(InvalidArgumentError, "reverse", "`axis"):
        tf.reverse(tf.ones([2, 3]), axis)
