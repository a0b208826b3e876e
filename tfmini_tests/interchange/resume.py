"""Legs of a run that libraries take turns at. The arguments are LIBRARY, DIRECTORY and LEGS."""

import importlib
import json
import sys

from tfmini_tests.interchange import trips


def leg(tf, directory):
    tf.keras.utils.set_random_seed(0)
    model, optimizer = trips.keras_run(tf)
    model(tf.ones([1, 2]))  # or TensorFlow would not restore it, even from its own files
    plain, other = tf.Module(), tf.optimizers.SGD(0.1, momentum=0.5, use_ema=True)
    plain.layers = [{"a/b": tf.Variable([1.0, 2.0])}, (tf.Variable("text"),)]
    table = tf.lookup.experimental.MutableHashTable(tf.string, tf.int64, 0)
    noise, rows = tf.random.Generator.from_seed(1), tf.data.Dataset.range(3).shuffle(3)
    checkpoint = tf.train.Checkpoint(
        plain, model=model, optimizer=optimizer, other=other, table=table, noise=noise, rows=rows
    )
    manager = tf.train.CheckpointManager(checkpoint, directory, 1)
    status = checkpoint.restore(manager.latest_checkpoint)
    for _ in range(2):
        trips.keras_step(tf, model, optimizer)
        w = plain.layers[0]["a/b"]
        other.apply([w + noise.normal([2])], [w])
        table.insert([f"key {int(table.size())}"], tf.constant([1], tf.int64))
    if manager.latest_checkpoint:
        status.assert_consumed()
    manager.save()
    found = [model.hidden.kernel, w, optimizer.iterations, table.size(), checkpoint.save_counter]
    return [each.numpy().tolist() for each in found]


if __name__ == "__main__":
    library, directory, legs = sys.argv[1:]
    results = [leg(importlib.import_module(library), directory) for _ in range(int(legs))]
    print(json.dumps(results[-1]))
