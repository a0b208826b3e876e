"""Have TensorFlow write the files in `files/`: python -m tfmini_tests.interchange.write_files"""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import tensorflow as tf

from tfmini_tests.checkpoint.test_checkpoint_files import samples
from tfmini_tests.interchange import models, trips
from tfmini_tests.interchange.trips import keras_run, keras_step
from tfmini_tests.saved_model.test_saved_model import LOADED_ONLY, MODELS


def saved_models():
    for name in MODELS + LOADED_ONLY:
        module, inputs = getattr(models, name)(tf)
        tf.saved_model.save(module, name, module.serve)
        Path(name, "answers.json").write_text(json.dumps(trips.answers(tf, module, inputs)))


def odd_model():
    """Several traces, assets, and functions that tfmini must refuse."""
    Path("words.txt").write_text("owl\nelk\n")
    module, text = tf.Module(), [tf.TensorSpec([], tf.string)]
    words = tf.lookup.TextFileInitializer("words.txt", tf.string, -2, tf.int64, -1)
    module.table, module.file = (
        tf.lookup.StaticHashTable(words, -1),
        tf.saved_model.Asset("words.txt"),
    )
    module.find = tf.function(module.table.lookup, input_signature=text)
    module.own = tf.function(lambda: tf.io.read_file(module.file), input_signature=[])
    module.read = tf.function(lambda path: tf.io.read_file(path), input_signature=text)
    module.write = tf.function(
        lambda path: tf.io.write_file(path, "x") and None, input_signature=text
    )
    module.line = tf.function(
        lambda path: tf.data.TextLineDataset(path).take(1).get_single_element(),
        input_signature=text,
    )
    inner = tf.function(lambda x: tf.math.zeta(x, x))
    module.exotic = tf.function(
        lambda x: tf.numpy_function(abs, [inner(x)], tf.float32),
        input_signature=[tf.TensorSpec([])],
    )
    module.__call__ = tf.function(lambda x, *, twice=False: x * (1 + twice))
    for twice in (False, True):
        module.__call__.get_concrete_function(tf.TensorSpec([None]), twice=twice)
    tf.saved_model.save(module, "odd", {})
    os.remove("words.txt")


def checkpoints():
    dtypes = {name: [tf.Variable(a) for a in arrays] for name, arrays in samples().items()}
    tf.train.Checkpoint(dtypes=dtypes).write("checkpoints/dtypes")
    policy = tf.train.experimental.MaxShardSizePolicy(max_shard_size=200)
    wide = tf.train.Checkpoint(w=tf.Variable(np.arange(140, dtype=np.int32).reshape(70, 2)))
    wide.write(
        "checkpoints/shards", tf.train.CheckpointOptions(experimental_sharding_callback=policy)
    )
    named = {"dense/kernel": tf.Variable([1.0, 2.0]), "step": tf.Variable(7)}
    tf.compat.v1.train.Saver(named).save(
        None, "checkpoints/by_name", write_meta_graph=False, write_state=False
    )

    model, optimizer = keras_run(tf)
    manager = tf.train.CheckpointManager(
        tf.train.Checkpoint(model=model, optimizer=optimizer), "run", 2
    )
    for _ in range(3):
        keras_step(tf, model, optimizer)
        manager.save()
    keras_step(tf, model, optimizer)
    Path("run/next.json").write_text(json.dumps([w.tolist() for w in model.get_weights()]))


if __name__ == "__main__":
    shutil.rmtree(folder := Path(__file__).with_name("files"), ignore_errors=True)
    folder.mkdir()
    os.chdir(folder)
    saved_models(), odd_model(), checkpoints()
    for unread in folder.glob("*/fingerprint.pb"):
        unread.unlink()
