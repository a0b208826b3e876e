"""Datasets: order, caching, files, threads, and their life in traced functions."""

import gc
import signal
import subprocess
import sys
import threading
import time
import tracemalloc

import numpy as np
import pytest

import tfmini as tf
from tfmini._engine import xla

Dataset = tf.data.Dataset
NUMBER = tf.TensorSpec([], tf.int64)


def values(dataset):
    return [np.asarray(element).tolist() for element in dataset]


def generated(generator):
    return Dataset.from_generator(generator, output_signature=NUMBER)


def write(path, records):
    with tf.io.TFRecordWriter(path) as writer:
        for record in records:
            writer.write(record)
    return path


def threads_end():
    for thread in threading.enumerate():
        if thread.name == "tfmini.data":
            thread.join(30)
    return not any(thread.name == "tfmini.data" for thread in threading.enumerate())


@pytest.fixture(autouse=True)
def _no_seed():
    yield
    tf.random.set_seed(None)


def test_importing_tfmini_loads_no_dataset():
    code = "import sys, tfmini; assert not [m for m in sys.modules if m.startswith('tfmini._data')]"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_shuffle_is_seeded_and_differs_by_epoch():
    def epochs(**options):
        dataset = Dataset.range(30).shuffle(30, **options)
        return [values(dataset), *values(dataset.repeat(2).batch(30))]

    first = epochs(seed=1)
    assert first == epochs(seed=1) != epochs(seed=2)
    assert len(set(map(tuple, first))) == 3 and all(sorted(e) == list(range(30)) for e in first)
    assert len(set(map(tuple, epochs(reshuffle_each_iteration=False)))) == 1
    assert epochs() != epochs()
    tf.random.set_seed(3)
    first = epochs()
    tf.random.set_seed(3)
    assert epochs() == first


def test_shuffle_is_uniform_and_keeps_to_its_buffer():
    orders = values(Dataset.range(3).shuffle(3, seed=0).repeat(1200).batch(3))
    counts = np.unique(orders, axis=0, return_counts=True)[1]
    assert len(counts) == 6 and counts.min() > 150
    order = values(Dataset.range(100).shuffle(5, seed=0))
    assert max(n - place for place, n in enumerate(order)) == 4


def test_one_seed_shuffles_slices_and_streams_alike():
    slices = Dataset.from_tensor_slices(np.arange(20)).shuffle(8, seed=4)
    stream = generated(lambda: range(20)).shuffle(8, seed=4)
    assert values(slices.repeat(2).batch(6)) == values(stream.repeat(2).batch(6))


def test_random_functions_do_not_depend_on_threads():
    def epochs(calls):
        tf.random.set_seed(5)
        noisy = Dataset.range(10).map(lambda n: tf.random.uniform([]), calls).repeat(2).prefetch(2)
        return values(noisy) + values(noisy)

    assert epochs(None) == epochs(1) and epochs(2) == epochs(4) and len(set(epochs(3))) == 40


def test_a_function_is_traced_once_and_never_compiled(monkeypatch):
    traced, scale = [], tf.Variable(1.0)
    monkeypatch.setattr(xla, "Executable", None)

    def total(n):
        traced.append(n.shape)
        return tf.reduce_sum(tf.ones([n]) * scale)

    dataset = Dataset.range(4).map(total).map(tf.square)
    assert values(dataset) == [0, 1, 4, 9]
    scale.assign(2.0)
    assert values(dataset) == [0, 4, 16, 36] and traced == [()]


def test_only_what_follows_from_shapes_is_remembered_by_them():
    rows = Dataset.from_tensor_slices([1, 2, 1, 2]).enumerate().map(lambda i, n: tf.fill([n], i))
    assert values(rows.filter(lambda row: tf.size(row) > 1)) == [[1, 1], [3, 3]]
    assert values(rows.filter(lambda row: row[-1] > 1)) == [[2], [3, 3]]
    assert len(set(values(rows.map(lambda row: tf.random.uniform([]))))) == 4
    least = tf.Variable(0)
    long = rows.filter(lambda row: tf.size(row) > least)
    assert len(values(long)) == 4
    least.assign(1)
    assert len(values(long)) == 2


def test_len_needs_a_known_cardinality():
    assert len(Dataset.range(10**12).batch(10)) == 10**11
    for dataset, word in [(Dataset.range(1).repeat(), "infinite"), (generated(list), "unknown")]:
        with pytest.raises(TypeError, match=word):
            len(dataset)


def test_an_empty_dataset_repeated_for_ever_ends():
    assert values(generated(list).repeat()) == []


def test_thousands_of_concatenations():
    dataset = one = Dataset.range(1)
    for _ in range(1500):
        dataset = dataset.concatenate(one)
    assert values(dataset) == [0] * 1501


def test_elements_are_safe_from_writes():
    def reusing():
        array = np.zeros((), np.int64)
        for n in range(3):
            array[...] = n
            yield array

    assert values(generated(reusing).batch(3)) == [[0, 1, 2]]
    with pytest.raises(ValueError, match="read-only"):
        next(Dataset.from_tensors([1, 2]).as_numpy_iterator())[0] = 5


@pytest.mark.parametrize("in_file", [False, True])
def test_cache_keeps_only_a_whole_pass(tmp_path, in_file):
    passes = []
    source = generated(lambda: passes.append(1) or range(3))
    source = source.map(lambda n: (tf.fill([n], b"a\0"), tf.cast(n, tf.bfloat16)))
    cached = source.cache(tmp_path / "cache" if in_file else "")
    assert len(list(cached.take(1))) == 1 and not list(tmp_path.iterdir())
    for _ in range(2):
        found = [(text.numpy().tolist(), float(n)) for text, n in cached]
        assert found == [([b"a\0"] * n, n) for n in range(3)]
    assert len(passes) == 2


@pytest.mark.parametrize("in_file", [False, True])
def test_a_pass_that_raised_leaves_no_cache(tmp_path, in_file):
    bad = tf.Variable(np.int64(2))
    source = Dataset.range(4).map(lambda n: n + 0 * (1 // (n - bad)))
    cached = source.cache(tmp_path / "cache" if in_file else "")
    assert values(cached.ignore_errors()) == [0, 1, 3] and not list(tmp_path.iterdir())
    bad.assign(9)
    assert values(cached) == [0, 1, 2, 3]


def test_the_rows_of_a_ragged_matrix_are_padded():
    rows = Dataset.from_tensor_slices(tf.ragged.constant([[4], [5, 6, 7], [8, 9]]))
    assert values(rows.padded_batch(2)) == [[[4, 0, 0], [5, 6, 7]], [[8, 9]]]
    buckets = rows.bucket_by_sequence_length(tf.size, [2], [2, 2])
    assert values(buckets) == [[[5, 6, 7], [8, 9, 0]], [[4]]]
    sparse = rows.sparse_batch(2, [3]).map(tf.sparse.to_dense)
    assert values(sparse) == [[[4, 0, 0], [5, 6, 7]], [[8, 9, 0]]]


def test_a_cache_file_of_other_elements_is_refused(tmp_path):
    assert values(Dataset.range(2).cache(tmp_path / "cache")) == [0, 1]
    with pytest.raises(tf.errors.FailedPreconditionError, match="another `filename`"):
        list(Dataset.range(2).batch(1).cache(tmp_path / "cache"))


def test_files_are_read_in_order_or_interleaved(tmp_path):
    paths = [write(tmp_path / name, [name + "0", name + "1"]) for name in "ab"]
    files = Dataset.list_files(tmp_path / "*", shuffle=False)
    for dataset in (tf.data.TFRecordDataset(paths), files.flat_map(tf.data.TFRecordDataset)):
        assert values(dataset) == [b"a0", b"a1", b"b0", b"b1"]
    mixed = tf.data.TFRecordDataset(files, num_parallel_reads=2)
    assert values(mixed) == [b"a0", b"b0", b"a1", b"b1"]
    assert values(Dataset.list_files(paths[::-1], shuffle=False)) == values(files)


def test_a_damaged_file_gives_its_good_records_first(tmp_path):
    path = write(tmp_path / "cut", [b"one", b"two"])
    path.write_bytes(path.read_bytes()[:-2])
    records = iter(tf.data.TFRecordDataset(path).prefetch(4))
    assert next(records).numpy() == b"one"
    with pytest.raises(tf.errors.DataLossError, match="record 1, at offset 19"):
        next(records)
    assert values(tf.data.TFRecordDataset([path, path]).ignore_errors()) == [b"one"] * 2


def test_streaming_memory_does_not_grow_with_the_file(tmp_path):
    def peak(count):
        records = tf.data.TFRecordDataset(write(tmp_path / "records", [bytes(10_000)] * count))
        dataset = records.map(tf.identity).shuffle(10).batch(4).prefetch(2)
        tracemalloc.start()
        try:
            assert sum(len(batch) for batch in dataset) == count
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(600) + 300_000 > peak(3000)


def test_unequal_elements_name_both_shapes_and_the_cure():
    with pytest.raises(ValueError, match=r"element\['x'\].*\[1\].*\[2\].*padded_batch"):
        list(Dataset.range(1, 3).map(lambda n: {"x": tf.range(n)}).batch(2))


@pytest.mark.parametrize("calls", [None, 3, tf.data.AUTOTUNE])
def test_an_error_arrives_in_its_place_and_costs_one_element(calls):
    quotients = Dataset.range(4).map(lambda n: 6 // (n - 1), calls).prefetch(2)
    pairs = iter(Dataset.zip(quotients, Dataset.range(4)))
    assert values(next(pairs)) == [-6, 0]
    with pytest.raises(tf.errors.InvalidArgumentError, match="zero"):
        next(pairs)
    assert values(pairs) == [[6, 2], [3, 3]]


@pytest.mark.parametrize("stage", ["map", "interleave"])
def test_parallel_calls_overlap_and_keep_order(stage):
    barrier = threading.Barrier(3, timeout=30)

    def meet(n):
        return tf.numpy_function(lambda n: (barrier.wait(), n)[1], [n], tf.int64)

    if stage == "map":
        dataset = Dataset.range(6).map(meet, 3)
    else:
        dataset = Dataset.range(6).interleave(lambda n: Dataset.from_tensors(n).map(meet), 3, 1, 3)
    assert values(dataset) == list(range(6))


def test_prefetch_works_ahead_as_far_as_asked():
    made, full = [], threading.Event()

    def counting():
        for n in range(100):
            made.append(n)
            if n == 3:
                full.set()
            yield n

    iterator = iter(generated(counting).prefetch(3))
    next(iterator)
    assert full.wait(30)
    del iterator
    assert threads_end() and made == [0, 1, 2, 3]


def test_threads_end_with_their_iterator():
    endless = Dataset.range(1, 5).repeat().interleave(Dataset.range, 2, 1, 2)
    gc.disable()
    try:
        with pytest.raises(tf.errors.InvalidArgumentError):
            list(endless.map(lambda n: 1 // (n - 2), 2).prefetch(2))
        iter(endless.filter(lambda n: n < 0).prefetch(1))
        assert threads_end()
    finally:
        gc.enable()


@pytest.mark.parametrize("function", [tf.abs, lambda n: 1 // (1 - n % 2)], ids=["sound", "failing"])
def test_the_threads_of_an_epoch_that_was_cut_short_end_with_it(function):
    first = Dataset.range(10**9).prefetch(1).map(function, 3).prefetch(2).take(1)
    gc.disable()
    try:
        iterator = iter(first.repeat(20).concatenate(Dataset.range(2)))
        assert len([next(iterator) for _ in range(21)]) == 21 and threads_end()
    finally:
        gc.enable()


def test_ctrl_c_ends_the_threads():
    def interrupting():
        waiting.wait()
        while not interrupted.wait(0.2):
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            time.sleep(0.5)
        yield from range(100)

    waiting, interrupted = threading.Event(), threading.Event()
    iterator = iter(generated(interrupting).prefetch(1))
    with pytest.raises(KeyboardInterrupt):
        try:
            waiting.set()
            next(iterator)
        finally:
            interrupted.set()
    assert threads_end()
    with pytest.raises(tf.errors.CancelledError, match="interrupted"):
        next(iterator)


def test_datasets_and_iterators_cross_functions():
    @tf.function
    def scaled(dataset, factor):
        return dataset.map(lambda n: n * factor).concatenate(Dataset.range(factor))

    assert values(scaled(Dataset.range(3), np.int64(2))) == [0, 2, 4, 0, 1]
    assert values(scaled(Dataset.range(1, 2), np.int64(3))) == [3, 0, 1, 2]
    assert scaled.experimental_get_tracing_count() == 1
    batches = tf.function(iter)(Dataset.range(5).batch(2))
    spec = tf.data.IteratorSpec(batches.element_spec)
    step = tf.function(lambda it: tf.reduce_sum(next(it)), input_signature=[spec])
    assert [int(step(batches)) for _ in range(3)] == [1, 5, 4]
    with pytest.raises(tf.errors.OutOfRangeError):
        step(batches)


def test_a_signature_refuses_a_dataset_of_other_elements():
    spec = tf.data.DatasetSpec(tf.TensorSpec([None], tf.int64))
    count = tf.function(lambda dataset: dataset.cardinality(), input_signature=[spec])
    assert int(count(Dataset.range(4).batch(2, True))) == 2
    with pytest.raises(TypeError):
        count(Dataset.range(4))


def test_a_for_loop_in_a_function_is_traced_once():
    total, traced = tf.Variable(np.int64(0)), []

    @tf.function
    def run(source, most):
        for batch in source:
            traced.append(batch.shape.as_list())
            total.assign_add(tf.reduce_sum(batch))
            if total > most:
                break

    run(Dataset.range(5).batch(2), np.int64(100))
    run(Dataset.range(0).batch(2), np.int64(100))
    assert int(total) == 10 and traced == [[None]]
    iterator = iter(Dataset.range(9).batch(2).prefetch(1))
    run(iterator, np.int64(12))
    assert int(total) == 16 and values(next(iterator)) == [4, 5]


def test_python_iteration_while_tracing_is_refused(monkeypatch):
    monkeypatch.setattr("tfmini._data.iterators.MOST_TRACED_STEPS", 10)
    with pytest.raises(TypeError, match="never ends"):
        tf.function(lambda: list(Dataset.range(3)))()


@pytest.mark.parametrize("wrap", [lambda f: f, tf.function])
def test_reduce_widens_its_state_and_sees_variables(wrap):
    calls = tf.Variable(0)

    def append(state, n):
        calls.assign_add(1)
        return {"seen": tf.concat([state["seen"], [n]], 0)}

    def collect(n):
        calls.assign(10)
        return Dataset.range(n).reduce({"seen": np.zeros(0, np.int64)}, append)["seen"], calls + 0

    assert values(wrap(collect)(np.int64(3))) == [[0, 1, 2], 13]


def test_a_length_of_unknown_shape_must_be_one_integer():
    def length(row):
        return tf.numpy_function(np.copy, [row], tf.int64)

    buckets = Dataset.range(2, 3).map(tf.range).bucket_by_sequence_length(length, [2], [1, 1])
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"element_length_func.*\(2,\)"):
        next(iter(buckets))


def test_ignored_errors_are_logged_on_request(caplog):
    quotients = Dataset.range(3).map(lambda n: 6 // n)
    assert values(quotients.ignore_errors()) == [6, 3] and not caplog.records
    assert values(quotients.ignore_errors(log_warning=True)) == [6, 3]
    assert [record.levelname for record in caplog.records] == ["WARNING"]


def test_flat_map_needs_a_dataset():
    with pytest.raises(TypeError, match="must return a tf.data.Dataset"):
        Dataset.range(3).flat_map(tf.abs)


def test_options_refuse_what_is_no_setting():
    options = tf.data.Options()
    options.experimental_deterministic = False
    assert options.deterministic is False
    with pytest.raises(AttributeError, match="only autotune"):
        options.determinism = True


def test_a_trace_serves_datasets_of_better_known_shapes():
    count = tf.function(lambda dataset: dataset.cardinality())
    numbers = Dataset.range(5)
    datasets = [numbers.batch(2, True), numbers.batch(2), numbers.batch(4, True)]
    assert [int(count(dataset)) for dataset in datasets] == [2, 3, 1]
    assert count.experimental_get_tracing_count() == 2


@pytest.mark.parametrize("wrap", [lambda f: f, tf.function], ids=["eager", "traced"])
def test_reduce_collects_in_a_tensor_array(wrap):
    def collect(dataset):
        start = tf.TensorArray(tf.int64, 0, dynamic_size=True), 0
        squares, count = dataset.reduce(start, lambda s, n: (s[0].write(s[1], n * n), s[1] + 1))
        return squares.stack(), count

    squares, count = wrap(collect)(tf.data.Dataset.range(4))
    assert (squares.numpy().tolist(), int(count)) == ([0, 1, 4, 9], 4)


def test_the_older_spellings_of_ragged_batch_and_ignore_errors():
    numbers = tf.data.Dataset.from_tensor_slices(["1", "x", "2"]).map(tf.strings.to_number)
    rows = numbers.apply(tf.data.experimental.ignore_errors(log_warning=False)).map(tf.range)
    (batch,) = rows.apply(tf.data.experimental.dense_to_ragged_batch(batch_size=2))
    assert batch.to_list() == [[0], [0, 1]]
