"""The soak trials at a small scale, and what keeps memory level over a long run."""

import gc
import subprocess
import sys
import weakref
from pathlib import Path

import jax
import pytest

import tfmini as tf
from benchmarks import soak
from tfmini._core.context import context
from tfmini._engine import xla

IN_NEW_PROCESSES = [
    soak.large_functions_compiled_and_dropped,
    soak.keras_models,
    soak.a_cache_that_three_processes_share,
]


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize(
    "trial",
    [
        pytest.param(trial, marks=[pytest.mark.slow] * (trial in IN_NEW_PROCESSES))
        for trial in soak.TRIALS
        if trial is not soak.interruptions
    ],
)
@pytest.mark.engine("auto")
def test_trial(trial):
    assert trial(0.02 if trial is soak.large_functions_compiled_and_dropped else 0.05)


@pytest.mark.skipif(sys.platform != "linux", reason="uses timer signals")
def test_interruptions_in_a_process_of_their_own():
    code = "from benchmarks import soak; print(soak.interruptions(0.05))"
    root = Path(soak.__file__).parent.parent
    assert b"next call works" in subprocess.check_output([sys.executable, "-c", code], cwd=root)


@pytest.mark.engine("xla")
def test_evicted_executables_compile_again(monkeypatch):
    monkeypatch.setattr(xla, "MOST_MAPPINGS", 20)
    functions = [tf.function(lambda x, n=n: x + n, autograph=False) for n in range(8)]
    x = tf.constant(1)
    assert [int(function(x)) for function in functions] == list(range(1, 9))
    before = xla.cache.compilations
    assert int(functions[0](x)) == 1
    assert xla.cache.compilations == before + 1 and xla.cache.mappings <= 20


@pytest.mark.engine("xla")
def test_a_dropped_model_frees_its_variables_and_executables():
    class Model(tf.Module):
        def __init__(self):
            self.weight = tf.Variable(2.0)

        @tf.function
        def __call__(self, x):
            return x * self.weight

    model = Model()
    assert float(model(tf.constant(3.0))) == 6
    alive = [weakref.ref(model), weakref.ref(model.weight._cell), xla.cache.entries[-1][0]]
    del model
    gc.collect()
    gc.collect()
    assert [reference() for reference in alive] == [None] * 3


def test_jax_keeps_no_executable_of_a_dropped_function():
    def live_after(*numbers):
        for n in numbers:
            tf.function(lambda x, n=n: x + n, autograph=False, jit_compile=True)(tf.constant(0.5))
        gc.collect()
        return len(jax.devices()[0].client.live_executables())

    before = live_after(7001)
    assert live_after(7002, 7003, 7004) <= before


@pytest.mark.parametrize("error", [KeyboardInterrupt, ZeroDivisionError])
def test_an_error_deep_in_a_trace_leaves_nothing_behind(error):
    failures = [error]

    def body(i):
        if failures:
            raise failures.pop()
        return [i + 1]

    @tf.function(autograph=False)
    def count():
        with tf.GradientTape(), tf.name_scope("inside"):
            return tf.while_loop(lambda i: i < 3, body, [0])[0]

    with pytest.raises(error):
        count()
    assert (context.graph, context.tapes, context.scope) == (None, (), "")
    assert int(count()) == 3
