"""A large executable runs on the main thread, and JAX's own calls are left as they were."""

import threading

import jax
import jax.numpy as jnp
import pytest

import tfmini as tf
from tfmini._core.devices import devices_of
from tfmini._engine import inline
from tfmini_tests.support import run_python


def run(call, *arrays):
    return inline.run(devices_of("CPU")[0], lambda: None, call, *arrays)


def test_a_call_behind_queued_work_runs_once_and_is_done_when_it_returns():
    product, x, threads = jax.jit(lambda x: x @ x), jnp.ones((700, 700)), []

    def call(x):
        threads.append(threading.current_thread())
        return product(x)

    for _ in range(3):
        queued = product(x)
        result = run(call, x)
        assert result.is_ready() and result[0, 0] == queued[0, 0] == 700
    assert threads == [threading.current_thread()] * 3


def test_an_error_arrives_as_it_was_raised(caplog):
    with pytest.raises(ZeroDivisionError):
        run(lambda: 1 / 0)
    assert run(lambda: 2) == 2 and not caplog.records


@pytest.mark.parametrize("rule", [jax.disable_jit, jax.debug_nans, jax.no_tracing])
def test_a_large_function_runs_under_the_users_settings_and_from_any_thread(rule):
    x, found = tf.ones([3000, 4]), []
    work = tf.function(lambda x: tf.matmul(x, x, transpose_b=True) @ x, jit_compile=True)
    thread = threading.Thread(target=lambda: found.append(work(x)))
    thread.start(), thread.join()
    with rule(True):
        found.append(work(x))
    assert [each.numpy()[0, 0] for each in found] == [12000, 12000]


def test_jax_still_runs_ahead_when_tfmini_has_started_it():
    code = """
    import jax, jax.numpy as jnp
    tf.config.list_logical_devices()
    x = jnp.ones((1500, 1500))
    product = jax.jit(lambda x: x @ x @ x @ x)
    print(all(product(x).is_ready() for _ in range(5)))
    """
    assert run_python(code).stdout.split() == ["False"]
