"""Variable: assignment in all its forms, eagerly and in functions."""

import copy
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tfmini as tf
from tfmini_tests.support import on_numpy, raises, values

InvalidArgumentError = tf.errors.InvalidArgumentError
each_mode = pytest.mark.parametrize("mode", ["eager", "traced"])


def run(mode, body):
    return body() if mode == "eager" else tf.function(body)()


def test_attributes():
    v = tf.Variable([1, 2], dtype=tf.float64, name="w", trainable=False)
    assert (v.dtype, v.shape, v.name, v.trainable) == (tf.float64, [2], "w:0", False)
    assert repr(v) == "<tf.Variable 'w:0' shape=(2,) dtype=float64, numpy=array([1., 2.])>"
    assert tf.is_tensor(v) and not isinstance(v, tf.Tensor) and {v.ref(): 1}[v.ref()] == 1
    assert values(tf.Variable(lambda: tf.ones([2]))) == [1, 1]
    assert values([v + 1, 2 * v, v[1], v == 2]) == [[2, 3], [2, 4], 2, [False, True]]


def rows(new, indices):
    return tf.IndexedSlices(tf.constant(new), tf.constant(indices))


UPDATES = {
    "assign": (lambda v: v.assign([7, 8, 9]), [7, 8, 9]),
    "assign_add": (lambda v: v.assign_add([1, 1, 1]), [3, 5, 7]),
    "assign_sub": (lambda v: v.assign_sub([1, 1, 1]), [1, 3, 5]),
    "chained": (lambda v: v.assign([1, 2, 3]).assign_add(v), [2, 4, 6]),
    "element": (lambda v: v[-1].assign(0), [2, 4, 0]),
    "element by tensor": (lambda v: v[tf.constant(1, tf.int64)].assign(0), [2, 0, 6]),
    "slice": (lambda v: v[1:].assign([0, 1]), [2, 0, 1]),
    "reversed slice": (lambda v: v[::-2].assign([0, 1]), [1, 4, 0]),
    "broadcast slice": (lambda v: v[:2].assign(0), [0, 0, 6]),
    "scatter_update": (lambda v: v.scatter_update(rows([0.0, 1.0], [2, 0])), [1, 4, 0]),
    "scatter_add": (lambda v: v.scatter_add(rows([1.0, 2.0], [1, 1])), [2, 7, 6]),
    "scatter_sub": (lambda v: v.scatter_sub(rows([1.0, 2.0], [1, 1])), [2, 1, 6]),
    "scatter_mul": (lambda v: v.scatter_mul(rows([2.0, 3.0], [1, 1])), [2, 24, 6]),
    "scatter_div": (lambda v: v.scatter_div(rows([2.0], [2])), [2, 4, 3]),
    "scatter_min": (lambda v: v.scatter_min(rows([3.0, 3.0], [0, 1])), [2, 3, 6]),
    "scatter_max": (lambda v: v.scatter_max(rows([3.0, 3.0], [0, 1])), [3, 4, 6]),
    "scatter of a scalar": (lambda v: v.scatter_add(rows(1.0, [0, 2])), [3, 4, 7]),
    "scatter_nd_update": (lambda v: v.scatter_nd_update([[1]], [0.0]), [2, 0, 6]),
    "scatter_nd_add": (lambda v: v.scatter_nd_add([[1], [1]], [1.0, 1.0]), [2, 6, 6]),
    "scatter_nd_sub": (lambda v: v.scatter_nd_sub([[0]], [1.0]), [1, 4, 6]),
}


@each_mode
@pytest.mark.parametrize("name", UPDATES)
def test_updates(name, mode):
    update, expected = UPDATES[name]
    v = tf.Variable([2.0, 4.0, 6.0])
    before = v.read_value()
    assert values(run(mode, lambda: update(v))) == values(v) == expected
    assert values(before) == [2, 4, 6]


@each_mode
@pytest.mark.parametrize(
    ("update", "error"),
    [
        (lambda v: v.assign([1.0]), ValueError),
        (lambda v: v.assign(tf.constant([1, 2])), ValueError),
        (lambda v: v.assign_add(1.0), InvalidArgumentError),
        (lambda v: v[2].assign(1.0), InvalidArgumentError),
        (lambda v: v[:].assign([1.0, 2.0, 3.0]), InvalidArgumentError),
        (lambda v: v.scatter_add(rows([1.0, 1.0], [0, 2])), InvalidArgumentError),
        (lambda v: v.scatter_nd_update([[0], [-1]], [1.0, 1.0]), InvalidArgumentError),
        (lambda v: v.scatter_add([1.0]), TypeError),
        (lambda v: v.__iadd__(1.0), RuntimeError),
    ],
)
def test_a_bad_update_changes_nothing(update, error, mode):
    v = tf.Variable([2.0, 4.0])
    with pytest.raises(error):
        run(mode, lambda: update(v))
    assert values(v) == [2, 4]


def test_an_integer_variable_is_not_divided_by_zero():
    v = tf.Variable([2, 4])
    with pytest.raises(InvalidArgumentError):
        v.scatter_div(rows([0], [1]))
    assert values(v) == [2, 4]


@each_mode
def test_reads_and_writes_keep_their_order(mode):
    v, w = tf.Variable(1.0), tf.Variable(5.0)

    def swap():
        old = v.read_value()
        v.assign(w)
        w.assign(old)
        return old, v + 0, v.assign_add(1.0) * 1

    assert values([*run(mode, swap), v, w]) == [1, 5, 6, 6, 1]


@pytest.mark.parametrize("shape", [[None], tf.TensorShape(None)])
def test_a_shape_left_open(shape):
    v = tf.Variable([1], shape=shape)
    grow = tf.function(lambda: v.assign(tf.concat([v, [tf.size(v)]], 0)))
    grow(), grow()
    assert (values(v), v.shape) == ([1, 1, 2], shape)
    v.assign(tf.zeros([0], tf.int32))
    assert values(grow()) == [0]


@each_mode
@pytest.mark.parametrize("new", [b"b", True, 2**40 + 1, 1j])
def test_other_dtypes(new, mode):
    v = tf.Variable(tf.zeros_like(new))
    run(mode, lambda: v.assign(new))
    assert values(v) == new


def test_copies_are_independent():
    v = tf.Variable([1.0], name="w", trainable=False)
    for twin in (copy.deepcopy(v), pickle.loads(pickle.dumps(v)), tf.Variable(v, False, name="w")):
        twin.assign_add([1.0])
        assert (values(twin), twin.name, twin.trainable, values(v)) == ([2], "w:0", False, [1])


def test_a_function_sees_assignments_made_between_its_calls():
    v = tf.Variable(1.0)
    read = tf.function(lambda: v * 2)
    assert values([read(), v.assign(4.0) + 0, read()]) == [2, 4, 8]


def test_variables_as_arguments():
    bump = tf.function(lambda a, b: [a.assign_add(1), b + 0][1])
    v, w = tf.Variable(0), tf.Variable(10)
    assert values([bump(v, w), bump(w, v), bump(v, v), v, w]) == [10, 1, 2, 2, 11]


def test_a_variable_made_on_the_first_call():
    made = []

    @tf.function
    def accumulate(x):
        if not made:
            made.append(tf.Variable(x * 10))
            made.append(tf.Variable(made[0] + 1))
        return made[0].assign_add(x)

    assert values([accumulate(tf.constant(n)) for n in (1.0, 2.0)]) == [11, 13]
    assert values(made) == [13, 11]


def test_a_variable_made_on_every_call_is_refused():
    with raises(ValueError, "ariable", "first"):
        tf.function(lambda: tf.Variable(1.0) + 1)()


@each_mode
def test_updates_from_threads_are_atomic(mode):
    v = tf.Variable(0)
    step = (lambda: v.assign_add(1)) if mode == "eager" else tf.function(lambda: v.assign_add(1))
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: step(), range(400)))
    assert values(v) == 400


HOLDERS = {
    "tensor": lambda v: v.read_value(),
    "view": lambda v: tf.reshape(v, [2, -1]),
    "variable": tf.Variable,
    "numpy view": lambda v: np.asarray(v, copy=False),
    "jax array": lambda v: v.to_jax(),
    "dlpack": np.from_dlpack,
    "result of a function": lambda v: tf.function(lambda: v.read_value())(),
}


@each_mode
def test_an_update_in_place_spares_whatever_holds_the_old_value(mode):
    v = tf.Variable(tf.zeros([2**19]))

    def update():
        v.scatter_nd_add([[0]], [1.0])

    step = update if mode == "eager" else tf.function(update)
    for name, hold in HOLDERS.items():
        step()
        expected, held = v.numpy()[0], hold(v)
        step(), step()
        assert (np.asarray(held).flat[0], v.numpy()[0]) == (expected, expected + 2), name


def test_rows_are_read_sparsely():
    v = tf.Variable([[1, 2], [3, 4]])
    with on_numpy():
        assert values([v.sparse_read([1, 1]), v.gather_nd([[1, 0]])]) == [[[3, 4], [3, 4]], [3]]


def test_modes_are_members_or_their_numbers():
    v = tf.Variable(1.0, synchronization=3, aggregation=None)
    assert (v.synchronization.name, v.aggregation.name, v.trainable) == ("ON_READ", "NONE", False)
    with raises(ValueError, "`aggregation` is 'sum'", "tf.VariableAggregation: NONE, SUM"):
        tf.Variable(1.0, aggregation="sum")
