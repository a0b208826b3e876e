"""Variables under failed calls and threads, retracing at scale, and the frames of tracebacks."""

import threading
import traceback

import numpy as np
import pytest

import tfmini as tf
from tfmini._core import tracebacks
from tfmini._graph import traces
from tfmini_tests.support import values


def together(*works):
    threads = [threading.Thread(target=work) for work in works]
    for method in ("start", "join"):
        for thread in threads:
            getattr(thread, method)()


@pytest.mark.parametrize("writes_again", [False, True])
def test_a_failed_call_goes_back_no_further_than_another_threads_update(writes_again):
    shared, own = tf.Variable(0), tf.Variable(0)

    def meanwhile():
        together(lambda: shared.assign_add(100))
        return np.int32(9)

    @tf.function
    def fails():
        shared.assign_add(1), own.assign_add(1)
        index = tf.numpy_function(meanwhile, [], tf.int32)
        if writes_again:
            shared.assign_add(1)
        return tf.gather([1, 2], tf.numpy_function(lambda i: i, [index], tf.int32))

    with pytest.raises(tf.errors.InvalidArgumentError):
        fails()
    assert values([shared, own]) == [101, 0]


UPDATES = {
    "after the host": lambda v, x: v.assign_add(tf.strings.length(tf.as_string(x)) * [1, 0]),
    "after a mask": lambda v, x: (
        v.scatter_nd_add(tf.where(x > 0), tf.boolean_mask(x, x > 0)),
        v * 2,
    ),
}


@pytest.mark.parametrize("name", UPDATES)
def test_an_update_beside_a_cut_reads_and_writes_in_one_piece(name):
    v = tf.Variable([0, 0])
    step = tf.function(lambda x: UPDATES[name](v, x)).get_concrete_function(tf.constant([1, 0]))
    pieces = [piece for piece in step._plan.schedule.steps if piece.writes]
    assert [task.node.op.name for task in pieces[0].tasks].count("read") >= 1
    together(*[lambda: [step(tf.constant([1, 0])) for _ in range(100)]] * 3)
    assert values(v) == [300, 0]


def test_the_end_of_the_data_keeps_earlier_steps_in_a_nested_call_too():
    total, numbers = tf.Variable(0, dtype=tf.int64), iter(tf.data.Dataset.range(5))
    step = tf.function(lambda: total.assign_add(next(numbers)))

    @tf.function
    def epoch():
        for _ in tf.range(3):
            tf.py_function(lambda: (step(), step(), None)[2], [], [])

    with pytest.raises(tf.errors.OutOfRangeError):
        epoch()
    assert values(total) == 10


@pytest.mark.parametrize("argument", [int, lambda n: tf.constant(np.zeros(n))])
def test_a_new_trace_looks_at_few_of_the_old_ones(argument, monkeypatch):
    looks = []
    for module, name in [
        (traces, "_within"),
        (traces.arguments, "is_dead"),
        (traces.arguments, "covers"),
    ]:
        real = getattr(module, name)
        monkeypatch.setattr(module, name, lambda *a, real=real: looks.append(0) or real(*a))
    function = tf.function(lambda x: None, autograph=False)
    for n in range(600):
        function(argument(n))
    assert function.experimental_get_tracing_count() == 600 and len(looks) < 600 * 100


def test_a_traceback_shows_the_users_frames():
    @tf.function
    def misfit(x):
        if x[0] > 0:
            x = tf.reshape(x, [5])
        return x

    def frames():
        with pytest.raises(ValueError) as caught:
            misfit(tf.ones([3]))
        return traceback.extract_tb(caught.tb)

    assert len(shown := frames()) <= 5 and shown[-1].line == "x = tf.reshape(x, [5])"
    tracebacks.disable_traceback_filtering()
    try:
        assert len(frames()) > 10
    finally:
        tracebacks.enable_traceback_filtering()
