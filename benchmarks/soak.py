"""Long use: `python -m benchmarks.soak [--scale 0.1]`. Each trial gives figures, or fails.

The tests run the same trials at a small scale.
"""

from __future__ import annotations

import argparse
import functools
import gc
import os
import random
import resource
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

import tfmini as tf


def _megabytes() -> float:
    gc.collect()
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize() / 2**20


def _levels_off(step: Callable[[int], object], count: int, slack: float) -> str:
    """Memory after each quarter of the steps. The last may add `slack` megabytes at most."""
    sizes = []
    for quarter in range(4):
        for number in range(quarter * count // 4, (quarter + 1) * count // 4):
            step(number)
        sizes.append(_megabytes())
    text = f"{count:,} times: {', '.join(f'{size:.0f}' for size in sizes)} MB after each quarter"
    assert sizes[3] - sizes[2] < slack, text
    return text


def eager_ops_at_many_shapes(scale: float) -> str:
    def step(number: int) -> None:
        x = tf.ones([1 + number % 71, 1 + number % 73])
        assert tf.reduce_sum(tf.reverse(x + x, [0]), 1).shape == [1 + number % 71]

    return _levels_off(step, int(25_000 * scale), 20) + ", of four ops each"


def training_steps(scale: float) -> str:
    return _in_a_new_process("_train", scale)  # the optimizer imports Keras


def _train(scale: float) -> str:
    weights, optimizer = tf.Variable(tf.zeros([784, 10])), tf.optimizers.Adam()

    @tf.function
    def step(x: tf.Tensor) -> None:
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(tf.square(tf.nn.dropout(x, 0.1) @ weights - 1))
        optimizer.apply_gradients([(tape.gradient(loss, weights), weights)])

    batch = np.ones((64, 784), np.float32)
    return _levels_off(lambda _: step(batch), int(10_000 * scale), 20)


def large_functions_compiled_and_dropped(scale: float) -> str:
    return _in_a_new_process("_compile", scale)  # in an old one, the heap hides or feigns growth


def _compile(scale: float) -> str:
    def step(number: int) -> None:
        @tf.function(autograph=False, jit_compile=True)
        def large(x: tf.Tensor) -> tf.Tensor:
            for layer in range(40):
                x = tf.tanh(x @ x + float(number + layer))
            return x

        large(tf.ones([8, 8]))

    return _levels_off(step, max(4, int(300 * scale)), 40)


def loaded_models(scale: float) -> str:
    module = tf.Module()
    module.weights = tf.Variable(tf.ones([500, 500]))
    module.apply = tf.function(lambda x: x @ module.weights, [tf.TensorSpec([None, 500])])
    with tempfile.TemporaryDirectory() as folder:

        def step(number: int) -> None:
            module.weights.assign(tf.fill([500, 500], float(number)))
            tf.saved_model.save(module, folder)
            found = tf.saved_model.load(folder).apply(tf.ones([1 + number % 9, 500]))
            assert float(found[0, 0]) == 500 * number

        return _levels_off(step, max(4, int(400 * scale)), 30)


def _in_a_new_process(trial: str, scale: float, **environment: str) -> str:
    command = [sys.executable, "-c", f"from benchmarks import soak; print(soak.{trial}({scale}))"]
    root, environment = Path(__file__).parent.parent, os.environ | environment
    return subprocess.check_output(command, cwd=root, env=environment, text=True).strip()


def _fit(scale: float) -> str:
    keras, x = tf.keras, np.ones((640, 20), np.float32)

    def step(_: int) -> None:
        model = keras.Sequential([keras.layers.Dense(64, "relu"), keras.layers.Dense(1)])
        model.compile("adam", "mse")
        first, *_, last = model.fit(x, x[:, 0], epochs=3, verbose=0).history["loss"]
        assert last < first
        keras.backend.clear_session()

    return _levels_off(step, max(4, int(100 * scale)), 30)


def keras_models(scale: float) -> str:
    return _in_a_new_process("_fit", scale)  # Keras takes the name `tensorflow` for its process


def _fill_the_cache(scale: float) -> str:
    from tfmini._engine import disk

    disk.MOST_BYTES, count = 2**18, max(4, int(300 * scale))
    for number in range(count):
        scaled = tf.function(lambda x, n=number: x * n, jit_compile=True, autograph=False)
        assert int(scaled(tf.constant(2))) == 2 * number
    size = sum(path.stat().st_size for path in Path(disk.directory() or "").iterdir())
    assert size <= disk.MOST_BYTES * 9 // 8
    return f"{count} programs each, right in all, and {size / 2**10:.0f} KiB left of a bound of 256"


def a_cache_that_three_processes_share(scale: float) -> str:
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(3) as pool:
        run = functools.partial(_in_a_new_process, "_fill_the_cache", TFMINI_CACHE=folder)
        return list(pool.map(run, [scale] * 3))[-1]


def rows_of_a_large_variable(scale: float) -> str:
    table = tf.Variable(tf.zeros([max(1000, int(25_000 * scale)), 1000]))
    rows = tf.IndexedSlices(tf.ones([3, 1000]), tf.constant([1, 5, 9]))
    compiled = tf.function(lambda rows: (table.scatter_add(rows), None)[1])
    times = []
    for update in (table.scatter_add, compiled):
        for _ in range(200):  # until it is compiled
            update(rows)
        address, start = table._cell.value.buffer.array.unsafe_buffer_pointer(), time.perf_counter()
        for _ in range(100):
            update(rows)
        assert table._cell.value.buffer.array.unsafe_buffer_pointer() == address
        times.append((time.perf_counter() - start) * 10)
    assert float(table[5, 0]) == 600
    return f"in place, in {times[0]:.2f} ms eagerly and {times[1]:.2f} ms in a function"


def long_traces(scale: float) -> str:
    def seconds(count: int) -> float:
        def chain(x: tf.Tensor) -> tf.Tensor:
            for _ in range(count // 4):
                x = tf.reshape(x + 1, [tf.shape(x)[0], -1])
            return x

        start = time.perf_counter()
        trace = tf.function(chain, autograph=False).get_concrete_function(tf.TensorSpec([None, 3]))
        assert trace.structured_outputs.shape.as_list() == [None, 3]
        return time.perf_counter() - start

    counts = [int(count * scale) for count in (1000, 3000, 10_000)]
    return ", ".join(
        f"{seconds(count) / count * 1e6:.0f} µs an op at {count:,}" for count in counts
    )


def a_long_tape(scale: float) -> str:
    count, x = int(100_000 * scale), tf.Variable(0.0, dtype=tf.float64)
    with tf.GradientTape() as tape:
        y = step = x.read_value()
        for _ in range(count):
            y = y + step
    assert float(tape.gradient(y, x)) == count + 1
    return f"{count:,} ops"


def eight_threads(scale: float) -> str:
    total, rounds = tf.Variable(0), max(4, int(200 * scale))

    @tf.function
    def shared(x: tf.Tensor) -> tf.Tensor:
        total.assign_add(1)
        return tf.reduce_sum(x * x)

    def work(thread: int) -> None:
        own = tf.function(lambda x: shared(x) * float(thread), [tf.TensorSpec([None])])
        for number in range(rounds):
            x = tf.fill([1 + number % 3], float(number))
            with tf.GradientTape() as tape:
                tape.watch(x)
                y = own(x) + shared(x)
            np.testing.assert_allclose(tape.gradient(y, x), 2 * (thread + 1) * x.numpy())

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(8)))
    assert int(total) == 16 * rounds
    return f"{rounds} rounds of tracing, calling and differentiating each, and no update lost"


def interruptions(scale: float) -> str:
    first, second = (tf.Variable(tf.zeros([300_000])) for _ in range(2))

    def step(x: tf.Tensor) -> tf.Tensor:
        first.assign_add(tf.ones_like(first))
        second.assign_add(tf.ones_like(second))
        return tf.while_loop(lambda y: y < 9, lambda y: [y * 2], [x])[0]

    function, count, chance = tf.function(step), max(10, int(500 * scale)), random.Random(0)
    assert float(function(tf.constant(1.0))) == 16
    pressed: list[int] = []

    def press(*_: object) -> None:
        pressed.append(number)
        signal.raise_signal(signal.SIGINT)

    before = signal.signal(signal.SIGALRM, press)
    try:
        for number in range(count):
            try:
                signal.setitimer(signal.ITIMER_REAL, chance.uniform(1e-5, 5e-3), 0.5)
                while True:
                    with tf.GradientTape(), tf.device("CPU:0"):
                        function(tf.constant(1.0))
                    if number % 2:
                        tf.function(step).get_concrete_function(tf.TensorSpec([]))
            except (KeyboardInterrupt, Exception):  # JAX may wrap it in another error
                signal.setitimer(signal.ITIMER_REAL, 0)
                if number not in pressed:
                    raise
            assert tf.executing_eagerly() and float(function(tf.constant(1.0))) == 16
            assert float(first[0]) == float(second[-1])
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before)
    return f"{count} times Ctrl-C in mid-call or mid-trace, and the next call works"


ABSURD = """
import resource, tfmini as tf
tf.ones([2]) + 1
taken = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (taken + 2**31,) * 2)
deep = 1
for _ in range(100_000):
    deep = [deep]
wide = [0]
for _ in range(40):
    wide = [wide, wide]
for attempt in [
    lambda: tf.zeros([2**40, 2**40]),
    lambda: tf.zeros([2**40]),
    lambda: tf.ones([2**30]).numpy(),
    lambda: tf.zeros([1] * 1000),
    lambda: tf.range(2**62),
    lambda: tf.tile([1.0], [2**61]),
    lambda: tf.ones([2**20, 1]) * tf.ones([2**20]),
    lambda: tf.one_hot([1], 2**40),
    lambda: tf.function(lambda n: tf.fill([n, n], 1.0))(tf.constant(2**30)),
    lambda: tf.function(lambda: tf.TensorArray(tf.int64, 2**40).write(0, 1).stack())(),
    lambda: tf.TensorArray(tf.int64, 2**40),
    lambda: tf.constant(deep),
    lambda: tf.constant(wide),
    lambda: tf.constant(range(2**50)),
    lambda: tf.function(lambda x: 1)(deep),
    lambda: tf.nest.flatten(deep),
]:
    try:
        attempt()
    except tf.errors.OpError as error:
        print(type(error).__name__)
    else:
        raise SystemExit(f"line {attempt.__code__.co_firstlineno} was accepted")
assert int(tf.reduce_sum(tf.ones([3], tf.int32))) == 3
"""


def absurd_sizes(scale: float) -> str:
    environment = {**os.environ, "JAX_PLATFORMS": "cpu"}
    done = subprocess.run(
        [sys.executable, "-c", ABSURD], capture_output=True, text=True, timeout=120, env=environment
    )
    assert done.returncode == 0, done.stderr
    return f"{len(done.stdout.split())} refused under a cap of 2 GB more, and the process works on"


TRIALS = [
    eager_ops_at_many_shapes,
    training_steps,
    large_functions_compiled_and_dropped,
    keras_models,
    loaded_models,
    a_cache_that_three_processes_share,
    rows_of_a_large_variable,
    long_traces,
    a_long_tape,
    eight_threads,
    interruptions,
    absurd_sizes,
]

if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.soak", description=__doc__)
    parser.add_argument("--scale", type=float, default=1.0)
    scale = parser.parse_args().scale
    print("| trial | result |\n|---|---|")
    for trial in TRIALS:
        print(f"| {trial.__name__.replace('_', ' ')} | {trial(scale)} |", flush=True)
