"""Lost data, quiet wrong answers and refusals under default settings."""

import ast
import contextlib
import gc
import glob
import os
import struct
import tempfile
import time
import tracemalloc
import zlib

import numpy as np

from tfmini_tests.parity.answers import right


def _use_up_first_programs(tf):
    """Whatever a process compiles first, these programs start on NumPy."""
    for size in range(1, 7):
        tf.ones([size, 3]) * 2.0


def _holder(tf, value=1.0):
    module = tf.Module()
    module.v = tf.Variable(value)
    return module


def _restored(tf, saved, fresh):
    with tempfile.TemporaryDirectory() as folder:
        tf.train.Checkpoint(**fresh).restore(tf.train.Checkpoint(**saved).save(f"{folder}/c"))


def _distinct_in_a_resumed_second_epoch(tf, make):
    dataset = make()
    list(dataset)
    before, after = iter(dataset), iter(make())
    seen = [np.asarray(next(before)).item() for _ in range(20)]
    _restored(tf, {"iterator": before}, {"iterator": after})
    return len({*seen, *(np.asarray(each).item() for each in after)})


def _summaries_written(tf, body, *arguments):
    _use_up_first_programs(tf)
    with tempfile.TemporaryDirectory() as folder:
        writer = tf.summary.create_file_writer(folder)
        with writer.as_default():
            tf.function(body)(*arguments)
        writer.close()
        return len(list(tf.data.TFRecordDataset(glob.glob(f"{folder}/*")))) - 1


def _column(tf, text, **options):
    with tempfile.TemporaryDirectory() as folder:
        tf.io.write_file(f"{folder}/a.csv", text)
        make = tf.data.experimental.make_csv_dataset
        rows = make(f"{folder}/a.csv", 1, shuffle=False, num_epochs=1, **options)
        return [int(row["a"][0]) for row in rows]


def _frees_its_intermediates(tf, run):
    """NumPy reports its arrays to tracemalloc. The chain makes 100 of 1 MiB, and needs two."""

    def chain(x):
        for _ in range(50):
            x = x * 1.0001 + 1.0
        return x

    _use_up_first_programs(tf)
    x = tf.ones([2**18])
    call = run(chain, x)
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1] < 30 * 2**20
    finally:
        tracemalloc.stop()


@contextlib.contextmanager
def _after_a_notebook_error():
    """To show a traceback, IPython has `executing` set `.parent` on every node of the cell's tree.

    Python shares one `ast.Load()`, `ast.Add()`... among all trees, so these keep it for good.
    """
    nodes = list(ast.walk(ast.parse("a = b + 1")))
    for node in nodes:
        for child in ast.iter_child_nodes(node):
            child.parent = node
    try:
        yield
    finally:
        for node in nodes:
            vars(node).pop("parent", None)


def saving_a_model_leaves_the_users_files_alone(tf):
    """They may be in folders named assets or variables, and a model may be saved there twice."""
    with tempfile.TemporaryDirectory() as folder:
        for name in ("assets/logo.txt", "variables/notes.txt"):
            tf.io.write_file(f"{folder}/{name}", "mine")
        for _ in range(2):
            tf.saved_model.save(_holder(tf), folder)
        return sorted(os.path.relpath(path, folder) for path in glob.glob(f"{folder}/*/*.txt"))


def model_whose_files_are_links_loads(tf):
    """The Hugging Face cache is laid out so."""
    with tempfile.TemporaryDirectory() as folder:
        tf.saved_model.save(_holder(tf, 4.0), f"{folder}/blobs")
        os.makedirs(f"{folder}/snapshot/variables")
        for name in (
            "saved_model.pb",
            "variables/variables.index",
            "variables/variables.data-00000-of-00001",
        ):
            os.symlink(f"{folder}/blobs/{name}", f"{folder}/snapshot/{name}")
        return tf.saved_model.load(f"{folder}/snapshot").v.numpy()


def variable_made_in_init_scope_brings_a_second_trace(tf):
    """The first trace took the path for a variable that did not exist yet."""
    made = []

    @tf.function
    def scale():
        if made:
            return made[0] + 0.0
        with tf.init_scope():
            made.append(tf.Variable(8.0))
        return tf.constant(8.0)

    scale()
    made[0].assign(4.0)
    return scale()


def custom_gradient_may_call_its_own_function_when_traced(tf):
    calls = []

    @tf.custom_gradient
    def growth(x):
        calls.append(x)
        assert len(calls) < 20
        return tf.exp(x), lambda upstream: upstream * growth(x) * 2.0

    @tf.function
    def slopes(x):
        with tf.GradientTape() as outer:
            outer.watch(x)
            with tf.GradientTape() as inner:
                inner.watch(x)
                y = growth(x)
            first = inner.gradient(y, x)
        return first, outer.gradient(first, x)

    return slopes(tf.constant(0.0)), len(calls) < 20


def underflow_gives_zero_on_every_engine(tf):
    _use_up_first_programs(tf)
    tiny = tf.exp(tf.constant([-95.0, -1.0, -99.0]))
    return tf.math.divide_no_nan(1.0, tiny), tiny > 0


def unused_result_of_a_function_gives_a_zero_gradient(tf):
    a, b = tf.Variable(1.0), tf.Variable(1.0)
    with tf.GradientTape() as tape:
        first, _ = tf.function(lambda: (a * 2.0, b * 3.0))()
    return tape.gradient(first, [a, b])


def ctc_label_longer_than_its_frames_is_refused(tf):
    labels = tf.sparse.from_dense(tf.constant([[1, 2, 1, 2]]))
    return tf.nn.ctc_loss(labels, tf.zeros([2, 1, 4]), None, [2], blank_index=0)


def transparent_colour_of_a_16_bit_png_is_honoured(tf):
    def chunk(kind, data):
        return (
            struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))
        )

    chunks = [
        (b"IHDR", struct.pack(">IIBBBBB", 2, 1, 16, 0, 0, 0, 0)),
        (b"tRNS", b"\xff\xff"),
        (b"IDAT", zlib.compress(b"\0\xff\xff\x00\x01")),
        (b"IEND", b""),
    ]
    return tf.io.decode_png(b"\x89PNG\r\n\x1a\n" + b"".join(chunk(*each) for each in chunks), 4)[
        ..., 3
    ]


def summaries_of_a_function_are_written_in_order(tf):
    with tempfile.TemporaryDirectory() as folder:
        writer = tf.summary.create_file_writer(folder)

        @tf.function(jit_compile=tf.__name__ == "tfmini")
        def log():
            for step in range(6):
                tf.summary.scalar(f"mark{step}", 1 / tf.cast(step + 1, tf.float32), step)

        with writer.as_default():
            log()
        writer.close()
        events = [record.numpy() for record in tf.data.TFRecordDataset(glob.glob(f"{folder}/*"))]
        return [step for event in events for step in range(6) if b"mark%d" % step in event]


def resumed_second_epoch_of_a_cached_shuffle_gives_each_element_once(tf):
    make = lambda: tf.data.Dataset.range(40).shuffle(40, seed=1).cache()
    return _distinct_in_a_resumed_second_epoch(tf, make)


def resumed_second_epoch_of_cached_files_gives_each_file_once(tf):
    with tempfile.TemporaryDirectory() as folder:
        for number in range(40):
            tf.io.write_file(f"{folder}/{number}.txt", str(number))
        files = lambda: tf.data.Dataset.list_files(f"{folder}/*.txt")
        return _distinct_in_a_resumed_second_epoch(tf, lambda: files().map(tf.io.read_file).cache())


@right(11)  # TensorFlow refuses to save this iterator
def restoring_an_iterator_leaves_restored_variables_alone(tf):
    def make():
        count = tf.Variable(0)
        dataset = tf.data.Dataset.range(100).map(lambda _: count.assign_add(1) + 0)
        return {"count": count, "iterator": iter(dataset)}

    before, after = make(), make()
    for _ in range(10):
        next(before["iterator"])
    _restored(tf, before, after)
    return int(next(after["iterator"]))


def summary_before_a_large_product_is_written_once(tf):
    def step(x):
        tf.summary.scalar("corner", x[0, 0], step=0)
        return x @ x @ x

    return _summaries_written(tf, step, tf.eye(1000))


def summaries_in_a_long_loop_are_written_once(tf):
    def decay(x, factor):
        def step(i, x):
            tf.summary.scalar("corner", x[0, 0], step=i)
            return i + 1, x @ factor

        return tf.while_loop(lambda _, x: x[0, 0] > 0.25, step, (tf.constant(0, tf.int64), x))

    return _summaries_written(tf, decay, tf.eye(100), tf.eye(100) * 0.999)


@right(10)  # TensorFlow keeps the 3 as well
def pass_that_raised_leaves_no_cache_file(tf):
    with tempfile.TemporaryDirectory() as folder:
        with tf.io.TFRecordWriter(f"{folder}/records") as writer:
            for _ in range(10):
                writer.write(b"x" * 50)
        whole = tf.io.read_file(f"{folder}/records").numpy()
        make = lambda: tf.data.TFRecordDataset(f"{folder}/records").cache(f"{folder}/c").prefetch(8)
        tf.io.write_file(f"{folder}/records", whole[:220])  # a download that is not over
        try:
            for _ in make():
                time.sleep(0.05)
        except tf.errors.DataLossError:
            gc.collect()
        tf.io.write_file(f"{folder}/records", whole)
        return len(list(make()))


@right([1, 2])  # TensorFlow raises ValueError
def blank_last_line_of_a_one_column_csv_is_no_zero(tf):
    return _column(tf, "a\n1\n2\n\n")


def ignore_errors_skips_a_stray_quote_among_the_first_rows(tf):
    return _column(tf, 'a,b\n1,5" nail\n2,x\n3,7" nail\n4,y\n', ignore_errors=True)


@right(True)  # TensorFlow has one answer for each engine too, but never changes engine by itself
def gradient_of_a_nan_maximum_is_the_same_on_both_engines(tf):
    def gradient(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            largest = tf.reduce_max(x)
        return tape.gradient(largest, x)

    _use_up_first_programs(tf)
    x = tf.constant([np.nan, 1.0])
    first, compiled = tf.function(gradient)(x), tf.function(gradient, jit_compile=True)(x)
    return bool(np.array_equal(first, compiled, equal_nan=True))


def branch_frees_its_intermediates(tf):
    def run(chain, x):
        function = tf.function(lambda x: tf.cond(x[0] > 0, lambda: chain(x), lambda: x))
        concrete = function.get_concrete_function(x)
        return lambda: concrete(x)

    return _frees_its_intermediates(tf, run)


def mapped_function_frees_its_intermediates(tf):
    def run(chain, x):
        dataset = tf.data.Dataset.from_tensors(x).map(chain)
        return lambda: list(dataset)

    return _frees_its_intermediates(tf, run)


def autograph_works_after_a_notebook_has_shown_an_error(tf):
    @tf.function
    def magnitude(x):
        if x < 0:
            x = -x
        return x

    with _after_a_notebook_error():
        return magnitude(tf.constant(-3))


def to_code_works_after_a_notebook_has_shown_an_error(tf):
    def halve(x):
        while x > 1:
            x = x / 2
        return x

    with _after_a_notebook_error():
        return "halve" in tf.autograph.to_code(halve)


@right([np.int32([[4, 0, 0], [5, 6, 7]]), np.int32([[8, 9]])])
def slices_of_a_ragged_tensor_are_padded_into_batches(tf):
    """padded_batch takes the rows of a ragged tensor as they come."""
    rows = tf.data.Dataset.from_tensor_slices(tf.ragged.constant([[4], [5, 6, 7], [8, 9]]))
    return list(rows.padded_batch(2, padded_shapes=[None]))
