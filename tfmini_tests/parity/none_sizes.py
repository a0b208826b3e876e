"""None sizes and int64 arguments, in reshape and reverse."""

import tempfile
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from tfmini_tests.parity.answers import refuses, says

NUMBER_TYPES = (
    *("int8", "uint8", "int16", "uint16", "int32", "int64"),
    *("float16", "float32", "float64", "complex64", "complex128"),
)


def _grid_of_each_dtype(tf):
    """A 2x3 tensor in each of 13 dtypes: eleven kinds of number, bool and string."""
    grid = np.arange(6).reshape(2, 3)
    arrays = {name: grid.astype(name) for name in NUMBER_TYPES}
    arrays["complex64"] *= 1 - 2j
    arrays["complex128"] *= 3 + 1j
    arrays["bool"] = grid < 2
    arrays["string"] = [["a", "bb", ""], ["dddd", "é", "f"]]
    return {name: tf.constant(array) for name, array in arrays.items()}


@contextmanager
def _batched_records(tf):
    """Four 2x3 grids and an empty one, read from a file, filtered and batched by three."""
    grids = [np.arange(6).reshape(2, 3) + 10 * n for n in range(4)]
    grids.insert(1, np.zeros((0, 3), int))

    def integers(values):
        return tf.train.Feature(int64_list=tf.train.Int64List(value=values))

    def parse(record):
        layout = {
            "size": tf.io.FixedLenFeature([2], tf.int64),
            "cells": tf.io.FixedLenSequenceFeature([], tf.int64, allow_missing=True),
        }
        fields = tf.io.parse_single_example(record, layout)
        return tf.reshape(fields["cells"], fields["size"])

    with tempfile.TemporaryDirectory() as folder:
        path = str(Path(folder) / "grids.tfrecord")
        with tf.io.TFRecordWriter(path) as writer:
            for grid in grids:
                fields = {"size": integers(grid.shape), "cells": integers(grid.ravel().tolist())}
                example = tf.train.Example(features=tf.train.Features(feature=fields))
                writer.write(example.SerializeToString())
        yield tf.data.TFRecordDataset([path]).map(parse).filter(lambda x: tf.size(x) > 0).batch(3)


def reshape_takes_int64_shape_for_every_dtype(tf):
    """An int64 shape reshapes a tensor of any dtype."""
    shape = tf.constant([3, -1], tf.int64)
    return {name: tf.reshape(x, shape) for name, x in _grid_of_each_dtype(tf).items()}


def reshape_takes_int64_shape_in_a_training_step(tf):
    """Reshaping a batch to its own int64 shape changes neither a layer nor its gradient."""
    weights = tf.Variable(np.linspace(-1, 1, 8, dtype="float32").reshape(4, 2))

    @tf.function(input_signature=[tf.TensorSpec([None, 4]), tf.TensorSpec([2], tf.int64)])
    def step(pixels, shape):
        with tf.GradientTape() as tape:
            tape.watch(pixels)
            hidden = tf.matmul(tf.reshape(pixels, shape), weights) + 0.5
            loss = tf.reduce_sum(hidden * hidden)
        return hidden, tape.gradient(loss, [weights, pixels])

    batches = [np.arange(4 * rows, dtype="float32").reshape(rows, 4) for rows in (3, 1)]
    return [step(batch, tf.constant(batch.shape, tf.int64)) for batch in batches]


def reverse_takes_int64_axis_for_every_dtype(tf):
    """An int64 axis reverses a tensor of any of the 13 dtypes, string included."""
    axis = tf.constant([1], tf.int64)
    return {name: tf.reverse(x, axis) for name, x in _grid_of_each_dtype(tf).items()}


def reverse_takes_int64_axis_known_only_at_run_time(tf):
    """Inside tf.function the int64 axes may be an argument, for all 13 dtypes."""

    @tf.function
    def flip(grids, axes):
        return {name: tf.reverse(x, axes) for name, x in grids.items()}

    grids = _grid_of_each_dtype(tf)
    return [flip(grids, tf.constant(axes, tf.int64)) for axes in ([0], [-1], [1, 0])]


def reverse_v2_runs_in_a_v1_graph(tf):
    """compat.v1.reverse_v2 gives the same answer for int32 and int64 axes in a v1 graph."""
    with tf.Graph().as_default():
        narrow = tf.compat.v1.reverse_v2([5, 6, 7, 8], tf.constant([0], tf.int32))
        wide = tf.compat.v1.reverse_v2([5, 6, 7, 8], tf.constant([0], tf.int64))
        with tf.compat.v1.Session() as runner:
            return wide.shape, wide.dtype, runner.run(wide), runner.run(narrow)


def record_batches_have_three_unknown_dims_inside_map(tf):
    """After parse, filter and batch, a mapped function is traced once with (None, None, None)."""
    seen = []

    def look(x):
        seen.append((x.shape, str(x.shape)))
        return x

    with _batched_records(tf) as dataset:
        looked = dataset.map(look)
        return list(looked), looked.element_spec, seen


@says("tf.shape")
def record_batches_refuse_a_size_from_static_shape(tf):
    """Inside map a None from x.shape is no size, and the message names the cure."""
    with _batched_records(tf) as dataset:
        return list(dataset.map(lambda x: tf.reshape(x[0, 0], [1, 1, x.shape[2]])))


def record_batches_reshape_with_dynamic_shape(tf):
    """Inside map, sizes from tf.shape serve full batches and the short last one alike."""

    def flatten(x):
        size = tf.shape(x)
        return tf.reshape(x, [size[0], 1, size[1] * size[2]])

    with _batched_records(tf) as dataset:
        flat = dataset.map(flatten)
        return flat.element_spec, list(flat)


def record_batches_expand_dims_without_any_size(tf):
    """expand_dims adds a known 1 beside unknown dimensions."""
    with _batched_records(tf) as dataset:
        expanded = dataset.map(lambda x: tf.expand_dims(x, -1))
        return expanded.element_spec, list(expanded)


def partly_known_shape_holds_none_and_dynamic_shape_does_not(tf):
    """For [10, None, None], x.shape keeps the Nones and tf.shape is a tensor of true sizes."""
    seen = []

    @tf.function(input_signature=[tf.TensorSpec([10, None, None])])
    def measure(x):
        size = tf.shape(x)
        seen.append([x.shape.as_list(), x.shape[0], x.shape[1], size.shape, tf.is_tensor(size[1])])
        return size, tf.shape(x, out_type=tf.int64)

    return measure(tf.zeros([10, 2, 3])), measure(tf.zeros([10, 4, 1])), seen


@says("tf.shape")
def partly_known_shape_refuses_none_as_a_size(tf):
    """For [10, None, None], x.shape[1] cannot be a size, and the message names the cure."""

    @tf.function(input_signature=[tf.TensorSpec([10, None, None])])
    def regroup(x):
        return tf.reshape(x, [-1, x.shape[1], x.shape[0]])

    return regroup(tf.zeros([10, 2, 3]))


def partly_known_shape_reshapes_with_dynamic_sizes(tf):
    """For [10, None, None], sizes from tf.shape give a result whose shape is settled per call."""
    seen = []

    @tf.function(input_signature=[tf.TensorSpec([10, None, None], tf.int32)])
    def regroup(x):
        rows, columns = tf.shape(x)[1], tf.shape(x)[2]
        result = tf.reshape(x, [-1, columns, rows])
        seen.append(result.shape)
        return result

    first = regroup(np.arange(60, dtype="int32").reshape(10, 2, 3))
    second = regroup(np.arange(40, dtype="int32").reshape(10, 4, 1))
    return first, second, seen


def dimension_objects_are_sizes(tf):
    """Dimensions may fill a shape, alone, beside ints and -1, or after arithmetic."""
    size = tf.compat.v1.Dimension
    x = tf.range(12)
    shapes = [
        [size(3), size(4)],
        (size(2), 6),
        [-1, size(3)],
        [size(2) * size(3), size(1) + 1],
        tf.TensorShape([4, 3]).dims,
        tf.TensorShape([size(1), 12]),
    ]
    return [tf.reshape(x, shape) for shape in shapes], tf.zeros([size(2), 1])


def dimension_objects_mix_with_tensors_in_a_function(tf):
    """A Dimension beside a run-time size is accepted and stays known in the static shape."""
    seen = []

    @tf.function(input_signature=[tf.TensorSpec([None, 6], tf.int32)])
    def split_rows(x):
        result = tf.reshape(x, [tf.shape(x)[0], x.shape.dims[1] // 2, tf.compat.v1.Dimension(2)])
        seen.append(result.shape)
        return result

    return split_rows(tf.reshape(tf.range(12), [2, 6])), seen


@refuses("TypeError")
@says("tf.shape")
def unknown_dimension_object_is_no_size(tf):
    """Dimension(None) in an eager shape is a TypeError; TensorFlow 2.22 leaks a SystemError."""
    return tf.reshape(tf.range(4), [1, 1, tf.compat.v1.Dimension(None)])


def reshape_is_a_function_and_not_a_method(tf):
    """reshape takes the keywords tensor and shape, and tensors have no method of that name."""
    x = tf.range(6)
    return tf.reshape(tensor=x, shape=[2, 3], name="grid"), hasattr(x, "reshape")


@says("391", "247")
def element_count_mismatch_eagerly(tf):
    """An eager reshape to another number of elements fails, giving both counts."""
    return tf.reshape(tf.zeros([17, 23]), [13, 19])


@says("391", "247")
def element_count_mismatch_while_tracing(tf):
    """With known shapes the mismatch is a ValueError at tracing, giving both counts."""

    @tf.function
    def squash(x):
        return tf.reshape(x, [13, 19])

    return squash.get_concrete_function(tf.TensorSpec([17, 23]))


@says("391", "247")
def element_count_mismatch_at_run_time(tf):
    """With an unknown dimension the mismatch fails in the call, giving both counts."""

    @tf.function(input_signature=[tf.TensorSpec([None])])
    def squash(x):
        return tf.reshape(x, [13, 19])

    return squash(tf.zeros([17 * 23]))


@refuses("InvalidArgumentError")
@says("391", "253")
def element_count_mismatch_in_the_batch_size_alone(tf):
    """17 rows do not fit a shape with 11; TensorFlow 2.22 drops the reshape and returns all 17."""

    @tf.function(input_signature=[tf.TensorSpec([None, 23])])
    def fix_batch_size(x):
        return tf.reshape(x, [11, 23])

    return fix_batch_size(tf.zeros([17, 23]))
