"""Files that released versions wrote, which every later one must restore whole.

A program's `make` gives its objects by name, and its `step` advances them and gives what can be
seen of them. `python -m tfmini_tests.stored FOLDER` writes a release's files, each with the results
of the steps that followed it. Those of earlier releases are never written again.
"""

import json
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

import tfmini as tf

RELEASES = sorted(Path(__file__).parent.glob("release_*"))
Dataset = tf.data.Dataset


class Program(NamedTuple):
    make: Callable[[], dict]
    step: Callable[..., list]
    before: int = 3  # steps up to the save
    after: int = 3


def _pair():
    """Two variables of one shape, whose slots would fit each other's."""
    return {"a": tf.Variable([1.0, -2.0]), "b": tf.Variable([0.5, 3.0])}


def _descend(a, b, optimizer):
    optimizer.apply([a * 2.0, b * b - 7.0], [a, b])
    return [a, b, *optimizer.variables]


def _run():
    optimizer, noise = tf.optimizers.SGD(0.01, momentum=0.9), tf.random.Generator.from_seed(5)
    return {**_pair(), "optimizer": optimizer, "noise": noise, "epoch": tf.Variable(0)}


def _run_step(noise, epoch, **rest):
    return [*_descend(**rest), noise.normal([2]), epoch.assign_add(1)]


def _keras():
    layers = tf.keras.layers
    stack = [layers.Dense(2, "tanh"), layers.BatchNormalization(), layers.Dense(2)]
    model = tf.keras.Sequential([tf.keras.Input([2]), *stack])
    return {"model": model, "optimizer": tf.keras.optimizers.Adam(0.05)}


def _keras_step(model, optimizer):
    x = tf.constant([[1.0, -1.0], [0.5, 2.0], [-2.0, 0.25], [0.0, 1.0]])
    with tf.GradientTape() as tape:
        loss = tf.reduce_mean((model(x, training=True) - x * x) ** 2)
    optimizer.apply(tape.gradient(loss, model.trainable_variables), model.trainable_variables)
    return [loss, *model.weights, *optimizer.variables]


def _shuffled():
    return Dataset.range(10).shuffle(6, seed=3)


def _in_third_epoch():
    dataset = _shuffled()
    list(dataset), list(dataset)
    return {"rows": iter(dataset)}


def _next(rows):
    return [next(rows)]


PROGRAMS = {
    "manager": Program(_run, _run_step),
    "adam": Program(lambda: {**_pair(), "optimizer": tf.optimizers.Adam(0.1)}, _descend),
    "keras": Program(_keras, _keras_step),
    "first_epoch": Program(lambda: {"rows": iter(_shuffled())}, _next, 4, 6),
    "third_epoch": Program(lambda: {"rows": iter(_shuffled())}, _next, 4, 6),
    "repeated": Program(lambda: {"rows": iter(_shuffled().repeat().batch(4))}, _next, 6, 5),
    "dataset": Program(lambda: {"rows": _shuffled()}, lambda rows: list(rows), 2),
}

WITH_KERAS = ("manager", "adam", "keras")


def _plain(results):
    return [np.asarray(each).tolist() for each in results]


def _steps(program, objects, count):
    return [_plain(program.step(**objects)) for _ in range(count)]


def assert_same(results, path):
    for step, expected in zip(results, json.loads(path.read_text()), strict=True):
        for result, value in zip(step, expected, strict=True):
            np.testing.assert_allclose(result, value, rtol=1e-4, atol=1e-6)


def assert_resumes(release, name):
    program = PROGRAMS[name]
    checkpoint = tf.train.Checkpoint(**(objects := program.make()))
    status = checkpoint.restore(tf.train.latest_checkpoint(release / name))
    assert_same(_steps(program, objects, program.after), release / f"{name}.json")
    status.assert_consumed()


def served(model):
    """Two rounds of calls, since the model counts them."""
    words, serve = tf.constant(["elk", "ant", "owl"]), model.signatures["serving_default"]
    return [_plain([serve(words=words)["score"], model.count(), model.size()]) for _ in range(2)]


def _model(vocabulary):
    vocabulary.write_text("owl\nelk\n")
    model, pairs = tf.Module(), tf.lookup.KeyValueTensorInitializer(["owl", "elk"], [1, 2])
    model.table, model.file = tf.lookup.StaticHashTable(pairs, 0), tf.saved_model.Asset(vocabulary)
    model.scores, model.calls = tf.Variable([0.5, -1.0, 2.0]), tf.Variable(7)
    model.count = tf.function(lambda: model.calls.assign_add(1), [])
    model.size = tf.function(lambda: tf.strings.length(tf.io.read_file(model.file)), [])

    @tf.function(input_signature=[tf.TensorSpec([None], tf.string, "words")])
    def serve(words):
        return {"score": tf.tanh(tf.gather(model.scores, model.table.lookup(words)))}

    model.signatures = {"serving_default": serve}
    return model


def write(release):
    release.mkdir()
    for name, program in PROGRAMS.items():
        objects = _in_third_epoch() if name == "third_epoch" else program.make()
        manager = tf.train.CheckpointManager(tf.train.Checkpoint(**objects), release / name, 2)
        for _ in range(3 if name == "manager" else 1):
            _steps(program, objects, program.before)
            manager.save()
        (release / name / ".checkpoint.lock").unlink()
        (release / f"{name}.json").write_text(json.dumps(_steps(program, objects, program.after)))
    model = _model(vocabulary := release / "words.txt")
    tf.saved_model.save(model, release / "saved_model", model.signatures)
    (release / "saved_model.json").write_text(json.dumps(served(model)))
    vocabulary.unlink()
