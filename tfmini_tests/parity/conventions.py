"""TensorFlow's files, orders and pixels."""

import io
import os
import tempfile

import numpy as np
from PIL import Image


def _holder(tf, value=1.0):
    module = tf.Module()
    module.v = tf.Variable(value)
    return module


def checkpoint_file_may_name_a_subfolder(tf):
    with tempfile.TemporaryDirectory() as folder:
        tf.saved_model.save(_holder(tf), folder)
        tf.io.write_file(f"{folder}/checkpoint", 'model_checkpoint_path: "variables/variables"\n')
        return os.path.relpath(tf.train.latest_checkpoint(folder), folder)


def checkpoint_has_tensorflows_files(tf):
    with tempfile.TemporaryDirectory() as folder:
        manager = tf.train.CheckpointManager(
            tf.train.Checkpoint(model=_holder(tf)), folder, max_to_keep=2
        )
        for _ in range(3):
            manager.save(options=tf.train.CheckpointOptions())
        return sorted(name for name in os.listdir(folder) if name[0] != ".")


def asarray_of_a_tensor_is_a_view_and_numpy_a_copy(tf):
    x = tf.ones([4]) * 2.0
    return np.asarray(x).flags.writeable, x.numpy().flags.writeable


def seeded_shuffle_has_tensorflows_order(tf):
    numbers = tf.data.Dataset.range(12)
    whole, windowed = numbers.shuffle(12, seed=1), numbers.shuffle(4, seed=9)
    frozen = numbers.shuffle(12, seed=42, reshuffle_each_iteration=False)
    return [[int(n) for n in each] for each in (whole, whole, windowed.repeat(2), frozen, frozen)]


def global_seed_gives_tensorflows_shuffle_and_sampling(tf):
    tf.random.set_seed(5)
    numbers = tf.data.Dataset.range(8)
    mixed = tf.data.Dataset.sample_from_datasets(
        [numbers, numbers.map(lambda n: -n)], [0.7, 0.3], seed=2
    )
    return [
        [int(n) for n in each]
        for each in (numbers.shuffle(8), mixed, tf.data.Dataset.random(3).take(3))
    ]


def seeded_categorical_draws_are_tensorflows(tf):
    tf.random.set_seed(3)
    logits = [[0.0, 1.0, 2.0], [3.0, 0.0, 1.0]]
    return tf.random.categorical(logits, 6), tf.random.stateless_categorical(logits, 6, [1, 2])


def a_jpeg_is_as_bright_as_in_tensorflow(tf):
    coarse = np.random.default_rng(0).uniform(30, 220, (6, 8, 3)).astype("float32")
    picture = tf.cast(tf.image.resize(coarse, [96, 128]), tf.uint8)
    Image.fromarray(picture.numpy()).save(file := io.BytesIO(), "JPEG")
    return round(float(tf.io.decode_jpeg(file.getvalue()).numpy().mean()), 1)


def list_files_has_tensorflows_order_for_a_seed(tf):
    """`list_files` shuffles by default."""
    tf.random.set_seed(3)
    with tempfile.TemporaryDirectory() as folder:
        for name in "abcdef":
            open(f"{folder}/{name}", "w").close()
        return [path.numpy()[-1:] for path in tf.data.Dataset.list_files(f"{folder}/*", seed=42)]
