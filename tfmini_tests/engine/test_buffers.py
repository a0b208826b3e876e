"""A buffer is written again only when nothing can read it any more."""

import platform

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import tfmini as tf
from tfmini_tests.support import run_python, wait_for_the_compiler

pytestmark = pytest.mark.engine("xla")
ROWS = np.arange(2**21, dtype=np.float32).reshape(2048, 1024)  # 8 MB: worth reusing
FLIPPED = ROWS[::-1]


def address(tensor):
    value = tensor._cell.value if isinstance(tensor, tf.Variable) else tensor._value
    return value.buffer.array.unsafe_buffer_pointer()


def by_a_tape(x):
    weight = tf.Variable(1.0)
    with tf.GradientTape() as tape:
        y = tf.reduce_sum(x * weight * 0 + x * weight, 1)
    probe = tf.one_hot(0, len(ROWS))
    return lambda: np.isclose(tape.gradient(y, weight, probe), FLIPPED[0].sum(dtype=float))


def by_queued_work(x):
    square = tf.ones([1024, 1024])
    slow = square @ square @ square
    queued = x + slow[0, 0] * 0
    return lambda: np.array_equal(queued, FLIPPED)


def keeping(export):
    def hold(x):
        kept = export(x)
        return lambda: np.array_equal(np.reshape(kept, ROWS.shape), FLIPPED)

    return hold


HOLDERS = {
    "tensor": keeping(lambda x: x),
    "reshaped view": keeping(lambda x: tf.reshape(x, [-1])),
    "NumPy view": keeping(lambda x: np.asarray(x, copy=False)),
    "DLPack": keeping(np.from_dlpack),
    "JAX": keeping(lambda x: x.to_jax()),
    "JAX alias": keeping(lambda x: jax.device_put(x.to_jax(), jax.devices()[1])),
    "variable": keeping(tf.Variable),
    "tape": by_a_tape,
    "queued work": by_queued_work,
}


def test_a_dead_result_is_written_into():
    x = tf.constant(ROWS)
    for _ in range(3):  # the variant that reuses a buffer compiles in the background
        tf.reverse(x, [0]).block_until_ready()
        wait_for_the_compiler()
    addresses = {address(tf.reverse(x, [0]).block_until_ready()) for _ in range(6)}
    assert len(addresses) == 1


@pytest.mark.parametrize("holder", HOLDERS)
def test_a_result_that_can_still_be_read_is_left_alone(holder):
    x, other = tf.constant(ROWS), tf.zeros(ROWS.shape)
    is_intact = HOLDERS[holder](tf.reverse(x, [0]))
    for _ in range(6):
        tf.reverse(other, [0])
    assert is_intact()


UPDATES = {
    "scatter": lambda v: v.scatter_update(tf.IndexedSlices(tf.zeros([2, 1024]), [0, 9])),
    "slice": lambda v: v[0].assign(tf.zeros([1024])),
    "function": tf.function(lambda v: (v.scatter_nd_update([[0]], tf.zeros([1, 1024])), None)[1]),
}


@pytest.mark.parametrize("update", UPDATES)
def test_a_few_rows_are_updated_in_place(update):
    variable = tf.Variable(tf.reverse(ROWS, [0]))
    UPDATES[update](variable)
    before = address(variable)
    UPDATES[update](variable)
    assert address(variable) == before
    assert not variable[0].numpy().any() and np.array_equal(variable[1], FLIPPED[1])


@pytest.mark.parametrize("update", UPDATES)
@pytest.mark.parametrize("holder", HOLDERS)
def test_an_update_leaves_the_old_value_to_its_readers(holder, update):
    variable = tf.Variable(tf.reverse(ROWS, [0]))
    variable.assign_add(tf.zeros(ROWS.shape))
    is_intact = HOLDERS[holder](variable.read_value())
    UPDATES[update](variable)
    assert not variable[0].numpy().any()
    assert is_intact()


def test_an_array_from_jax_is_never_donated():
    array = jnp.asarray(FLIPPED)
    variable = tf.Variable(array)
    alias = jax.device_put(array, jax.devices()[1])
    del array
    UPDATES["scatter"](variable)
    assert np.array_equal(alias, FLIPPED)


def test_a_failed_call_keeps_a_donated_variable_whole():
    variable = tf.Variable(tf.reverse(ROWS, [0]))

    @tf.function
    def clear(index):
        variable.scatter_nd_update([[0]], tf.zeros([1, 1024]))
        tf.debugging.assert_less(index * 1, 5)

    for _ in range(2):
        with pytest.raises(tf.errors.InvalidArgumentError):
            clear(tf.constant(7))
    assert np.array_equal(variable, FLIPPED)


def test_a_function_returns_the_old_value_of_a_variable_that_it_updates():
    variable = tf.Variable(tf.reverse(ROWS, [0]))

    @tf.function
    def swap():
        old = variable.read_value()
        variable.assign_add(tf.ones_like(old))
        return old

    assert np.array_equal(swap(), FLIPPED) and np.array_equal(swap(), FLIPPED + 1)


def test_a_mesh_step_updates_a_large_variable_in_place_unless_it_is_held_or_fails():
    strategy = tf.distribute.MirroredStrategy()
    with strategy.scope():
        table = tf.Variable(ROWS[:512], aggregation=tf.VariableAggregation.ONLY_FIRST_REPLICA)

    def step(index):
        table.assign_add(tf.ones_like(table))
        return tf.gather([1.0, 2.0], index)

    run = tf.function(lambda index: strategy.reduce("SUM", strategy.run(step, (index,)), None))
    first = tf.constant(0)
    run(first), run(first)
    before = address(table)
    run(first)
    assert address(table) == before
    held, exported = table.read_value(), (run(first), table.to_jax())[1]
    run(first)
    with pytest.raises(tf.errors.InvalidArgumentError):
        run(tf.constant(5))
    assert [np.asarray(x)[0, 0] for x in (held, exported, table)] == [3, 4, 5]


def test_asarray_views_a_tensor_and_copies_a_variable():
    variable = tf.Variable(np.ones([600, 600], np.float32))
    step = tf.function(lambda: variable.assign_add(tf.ones_like(variable)), jit_compile=True)
    step()
    view, copy = np.asarray(tensor := variable.read_value()), np.asarray(variable)
    assert np.shares_memory(view, np.asarray(tensor)) and not view.flags.writeable
    assert copy.flags.writeable and np.array(tensor).flags.writeable
    del tensor
    step(), step()
    assert (view == 2).all() and (copy == 2).all() and variable[0, 0] == 4


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="other mallocs are left alone")
def test_scratch_memory_is_kept_between_calls_and_goes_with_its_function():
    code = """
    import gc, resource
    resident = lambda: int(open("/proc/self/statm").read().split()[1]) * 4096 >> 20
    faults = lambda: resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    x = tf.ones([8000, 4])
    work = tf.function(lambda x: tf.matmul(x, x, transpose_b=True) @ x, jit_compile=True)
    work(x).numpy(), work(x).numpy()
    held, before = resident(), faults()
    work(x).numpy()
    print(faults() - before < 5000, end=" ")
    del work
    gc.collect()
    print(held - resident() > 200)
    """
    assert run_python(code).stdout.split() == ["True", "True"]
