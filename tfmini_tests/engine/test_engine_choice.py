"""When a program runs on NumPy, when it compiles, and what the compiler's threads promise."""

import threading
import tracemalloc

import jax
import numpy as np
import pytest

import tfmini as tf
from tfmini._engine import choice, compiler, xla
from tfmini_tests.support import compiles, raises, run_python, values

pytestmark = pytest.mark.engine("auto")
VECTOR = [tf.TensorSpec([None])]


def vector(size):
    return tf.constant(np.arange(size, dtype=np.float32))


def in_a_thread(work):
    found = []
    thread = threading.Thread(target=lambda: found.append(work()))
    thread.start()
    thread.join()
    return found[0]


def calls_until_compiled(call):
    before = xla.cache.compilations
    return next(n for n in range(1, 10_000) if call() is None or xla.cache.compilations > before)


def test_the_first_programs_compile_and_later_ones_wait():
    double = tf.function(lambda x: x * 2, input_signature=VECTOR)
    choice.first_sights.left = choice.COMPILED_AT_FIRST_SIGHT
    with compiles(choice.COMPILED_AT_FIRST_SIGHT):
        assert [values(double(vector(n)))[-1] for n in range(1, 30)] == list(range(0, 58, 2))


@pytest.mark.parametrize("traced", [False, True])
def test_steady_work_changes_over_at_a_count_that_only_its_cost_decides(traced):
    def count(size):
        x, work = vector(size), tf.function(tf.cos) if traced else tf.cos
        return calls_until_compiled(lambda: work(x))

    small, again, larger, large = map(count, [77, 78, 2**15 + 1, 2**20 + 1])
    assert 1000 < small < 3000 and abs(small - again) < 30 and 5 < larger < 50 and large == 2


def test_the_first_shape_of_a_relaxed_function_shares_the_padded_program():
    weights = tf.Variable(np.eye(512, dtype="f"))

    @tf.function(reduce_retracing=True)
    def serve(batch):
        x = tf.reshape(batch["x"], [tf.shape(batch["x"])[0], -1])
        return {"y": x @ weights @ weights * 2}

    rows = np.ones([256, 2, 256], "f")
    serve({"x": tf.constant(rows[:3])})
    for size in [*range(250, 200, -1), 4]:
        serve({"x": tf.constant(rows[:size])})
    narrow, wide = serve._traces
    assert serve._select([{"x": tf.constant(rows[:3])}], {}, calling=True)[0] is wide
    assert values(serve({"x": tf.constant(rows[:3])})["y"]) == [[2] * 512] * 3
    inlined = tf.function(serve).get_concrete_function({"x": tf.TensorSpec([3, 2, 256])})
    assert inlined.structured_outputs["y"].shape == narrow.structured_outputs["y"].shape == [3, 512]


CAPTURED = tf.range(300.0), tf.range(300.0) + 1
VARIABLES = tf.Variable(1.0), tf.Variable(2.0)


@pytest.mark.parametrize(
    "body",
    [
        lambda x, y, known: x + (2 if known else 3),
        lambda x, y, known: x - y if known else y - x,
        lambda x, y, known: x if known else y,
        lambda x, y, known: (x, y) if known else [x, y],
        lambda x, y, known: tf.cumsum(x, reverse=known),
        lambda x, y, known: x * VARIABLES[known],
        lambda x, y, known: x + tf.reduce_sum(CAPTURED[known]),
        lambda x, y, known: tf.unstack(tf.stack([x, y]))[int(known)],
        lambda x, y, known: tf.cond(x[0] < 1, lambda: x if known else y, lambda: x),
    ],
)
def test_a_relaxed_trace_that_differs_never_stands_in(body):
    function = tf.function(lambda x, y: body(x, y, x.shape[0] is not None), reduce_retracing=True)
    answers = [repr(function(vector(n), vector(n) + 5)) for n in (2, 3, 2, 2)]
    assert answers[0] == answers[2] == answers[3]


def test_to_read_large_weights_is_no_reason_to_compile():
    weights, row = tf.constant(np.ones([4096, 4096], "f")), tf.constant(np.ones([1, 4096], "f"))
    assert calls_until_compiled(lambda: row @ weights) > 3


def test_calls_of_a_relaxed_trace_come_between_those_of_the_first():
    work = tf.function(tf.cos, reduce_retracing=True)
    choice.first_sights.left, first = 0, vector(2**15 + 1)
    with compiles(0):
        work(first), work(vector(3))
        for _ in range(60):  # in a row, fewer than 50 would compile
            work(first), work(vector(3))


def test_a_small_function_is_padded_only_after_two_sizes_have_compiled():
    work, sizes = tf.function(lambda x: tf.cos(x) * 2, VECTOR), range(2**15 + 1, 2**15 + 21)
    choice.first_sights.left = 0
    inputs = [*map(vector, sizes)]
    with compiles(0):
        [work(x) for x in inputs * 3]
    with compiles(3):
        [work(x) for x in inputs for _ in range(100)]


@pytest.mark.engine("xla")
def test_programs_with_no_result_share_no_executable_across_types():
    lowered = [
        compiler.lower(lambda x: (), [jax.ShapeDtypeStruct([2], dtype)]) for dtype in ("f", "i")
    ]
    first, second = (compiler.compile_lowered(x, jax.devices()[:1], {}).result() for x in lowered)
    assert first is not second


def test_every_thread_counts_and_uses_what_is_compiled():
    work, x = tf.function(tf.cos), vector(2**15 + 2)
    assert calls_until_compiled(lambda: in_a_thread(lambda: work(x))) < 50
    with compiles(0):
        assert in_a_thread(lambda: work(x))._value.buffer.device is not None


def test_a_large_training_step_compiles_for_its_first_call():
    weights = tf.Variable(np.ones([300, 300], np.float32))
    for assigns in (False, True):
        finish = weights.assign if assigns else tf.identity
        step = tf.function(lambda f=finish: f(tf.tanh(weights @ weights @ weights @ weights)))
        with compiles(int(assigns)):
            step()


def test_a_long_compile_says_so_once(monkeypatch, caplog):
    monkeypatch.setattr(xla, "_PATIENCE", 0)
    monkeypatch.setenv("TFMINI_CACHE", "off")

    @tf.function(jit_compile=True)
    def slow_one(x):
        return x * 47

    for _ in range(3):
        slow_one(vector(2))
    assert [each.count("XLA is compiling slow_one") for each in caplog.messages] == [1]


def test_large_work_compiles_at_once():
    x = tf.constant(np.ones([1500, 1500], np.float32))
    with compiles(2):
        assert values((x @ x)[0, 0]) == values(tf.function(tf.matmul)(x, x)[0, 0]) == 1500


def test_a_loop_compiles_when_it_proves_long():
    counter = tf.Variable(0)

    @tf.function
    def halve(x):
        while x > 1:
            x -= 1
            counter.assign_add(1)
        return x

    with compiles(0):
        halve(tf.constant(5.0))
    with compiles(1):
        halve(tf.constant(1e6))
    assert values(counter) == 4 + 999_999  # nothing of the run that was given up remains


def test_a_loop_whose_values_grow_compiles_nothing():
    @tf.function
    def grow(x, n):
        for _ in tf.range(n):
            tf.autograph.experimental.set_loop_options(shape_invariants=[(x, [None])])
            x = tf.concat([x, x[-1:] + 1], 0)
        return x

    with compiles(0):
        assert values(grow(vector(1), tf.constant(40))) == list(range(41))


def test_jit_compile_and_the_xla_engine_compile_every_shape():
    with compiles(1):
        tf.function(lambda x: x * 2, jit_compile=True)(vector(20))
    function = tf.function(lambda x: x * 2)
    function(vector(20))
    tf.config.set_engine("xla")
    with compiles(1):
        function(vector(20))
    with raises(ValueError, "'numpy'", '"auto"', '"xla"'):
        tf.config.set_engine("numpy")


def test_other_threads_update_variables_while_a_function_compiles(monkeypatch):
    mine, theirs, load = tf.Variable(1.0), tf.Variable(0), compiler._load

    def slow(*arguments):
        theirs.assign(7)  # on the compiler's thread: it would wait for ever for a held lock
        return load(*arguments)

    monkeypatch.setattr(compiler, "_load", slow)
    assert values(tf.function(lambda: mine.assign_add(1.0), jit_compile=True)()) == 2
    assert values(theirs) == 7


def test_an_option_that_xla_lacks_is_left_out(monkeypatch):
    monkeypatch.setattr(xla, "_QUICKLY", {"xla_no_such_option": True})
    monkeypatch.setenv("TFMINI_CACHE", "off")
    assert values(tf.function(lambda x: x * 41, jit_compile=True)(vector(2))) == [0, 41]


def test_the_precision_of_products_holds_for_its_block_only(monkeypatch):
    lowered, lower = [], compiler.lower
    monkeypatch.setattr(
        compiler, "lower", lambda *a, **k: lowered.append(lower(*a, **k)) or lowered[-1]
    )
    tf.config.set_engine("xla")
    x = tf.constant(np.ones([3, 3], np.float32))
    for product in (tf.matmul, tf.function(tf.matmul)):
        for precision in (None, "highest", None, "highest"):
            with jax.default_matmul_precision(precision):
                product(x[:2], x)
    texts = [text for each in lowered if "dot_general" in (text := each.as_text())]
    assert ["HIGHEST" in text for text in texts] == [False, True] * 2


@pytest.mark.parametrize(
    "setting", ["disable_jit", "debug_nans", "debug_infs", "check_tracer_leaks"]
)
def test_the_debugging_settings_of_jax_change_nothing(setting):
    tf.config.set_engine("xla")

    @tf.function
    def work(x):
        for _ in tf.range(2):
            x = x / 0 if x[0] > 0 else x - x
        return x

    with getattr(jax, setting)(True):
        for _ in range(3):
            assert (
                str(values([work(vector(2) + 1), vector(2) * 1 / 0.0]))
                == "[[inf, inf], [nan, inf]]"
            )


_STEADY = """
    import hashlib, jax
    count = []
    jax.monitoring.register_event_duration_secs_listener(
        lambda name, *_, **__: count.append("backend_compile" in name))
    step = tf.function(lambda x: tf.tanh(x @ x / 70 + 0.1) / tf.reduce_sum(tf.exp(x), 0) * 90)
    x, digest = tf.constant(np.sin(np.arange(4096, dtype="f")).reshape(64, 64)), hashlib.sha256()
    for _ in range(1500):
        digest.update((x := step(x)).numpy().tobytes())
    print(digest.hexdigest(), sum(count))
"""


def test_the_same_bits_with_a_cold_a_warm_and_no_cache(tmp_path):
    code = "    tf._engine.choice.first_sights.left = 0" + _STEADY
    runs = [
        run_python(code, TFMINI_CACHE=str(each)).stdout.split()
        for each in (tmp_path, tmp_path, "off")
    ]
    assert len({digest for digest, _ in runs}) == 1
    assert [int(count) > 0 for _, count in runs] == [True, False, True]


_SLOW_COMPILER = """
    import os, signal, threading, time
    from tfmini._engine import choice, compiler
    load, started = compiler._load, threading.Event()

    def slow(*arguments):
        print("compiling", flush=True)
        time.sleep(0.3)  # until the caller waits
        started.set()
        time.sleep(1)
        return load(*arguments)

    choice.first_sights.left, compiler._load = 0, slow
    x = tf.constant([1.0, 2.0])
"""


def test_a_fork_in_mid_compilation_runs_on_numpy():
    done = run_python(
        _SLOW_COMPILER
        + """
    threading.Thread(target=tf.function(tf.abs, jit_compile=True), args=[x]).start()
    started.wait()
    if (child := os.fork()) == 0:
        signal.alarm(20)
        for _ in range(3000):
            y = tf.negative(x)
        z = tf.function(tf.square, jit_compile=True)(y)
        try:
            z.to_jax()
        except tf.errors.FailedPreconditionError as error:
            print(z.numpy().tolist(), "spawn" in str(error), flush=True)
        os._exit(0)
    os.waitpid(child, 0)
    """
    )
    assert "[1.0, 4.0] True" in done.stdout


def test_ctrl_c_does_not_wait_for_the_compiler():
    done = run_python(
        _SLOW_COMPILER
        + """
    threading.Thread(target=lambda: started.wait() and os.kill(os.getpid(), signal.SIGINT)).start()
    function, loaded = tf.function(tf.square, jit_compile=True), len(compiler._loaded)
    try:
        function(x)
    except KeyboardInterrupt:
        print(len(compiler._loaded) == loaded, function(x).numpy().tolist())
    """
    )
    assert done.stdout.splitlines() == ["compiling", "True [1.0, 4.0]"]


def test_determinism_is_never_left_out(monkeypatch):
    monkeypatch.setattr(compiler, "DETERMINISTIC", "xla_no_such_determinism")
    monkeypatch.setattr(xla, "_QUICKLY", {"xla_no_such_determinism": True})
    with raises(tf.errors.UnimplementedError, "enable_op_determinism", "xla_no_such_determinism"):
        tf.function(lambda x: x * 43, jit_compile=True)(vector(2))


@pytest.mark.parametrize(
    "work",
    [
        lambda x: tf.math.log(tf.exp(x * 100)),
        lambda x: tf.sqrt(tf.square(x * 1e30)),
        lambda x: x * 1e-30 / (x * 1e-30) / (x * 1e-30) > 1e29,
        lambda x: tf.cast(x < 0, tf.float32) * (x * np.nan),
        lambda x: tf.math.divide_no_nan(x, tf.exp(-95.0)),
    ],
)
def test_xla_does_no_algebra_that_moves_an_overflow(work):
    on_numpy, compiled = (
        tf.function(work, jit_compile=each)(vector(2) + 1) for each in (False, True)
    )
    np.testing.assert_array_equal(on_numpy, compiled)


def test_python_keeps_its_denormals():
    tiny = np.float32(1e-40)
    kept = tf.function(lambda x: tf.numpy_function(lambda x: tiny * 2 > 0, [x * 2], tf.bool))
    assert values(tf.constant(tiny) * 2 > 0) is False and values(kept(vector(1))) and tiny * 2 > 0


def test_a_loop_frees_its_intermediates():
    def chain(i, x):
        for _ in range(50):
            x = x * 1.0001 + 1
        return i + 1, x

    x = vector(2**18)
    loop = tf.function(
        lambda x: tf.while_loop(lambda i, _: i < 2, chain, (0, x))
    ).get_concrete_function(x)
    tracemalloc.start()
    try:
        with compiles(0):
            loop(x)
        assert tracemalloc.get_traced_memory()[1] < 10 * 2**20
    finally:
        tracemalloc.stop()


def test_a_denormal_exponent_is_zero_on_numpy_too(monkeypatch):
    monkeypatch.setattr(choice.first_sights, "left", 0)
    bases = tf.constant([0.0, -2.0, float("inf"), float("nan")])
    assert tf.pow(bases, [[1e-40], [-1e-40]]).numpy().tolist() == [[1.0] * 4] * 2
