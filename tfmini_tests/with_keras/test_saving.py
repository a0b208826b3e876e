"""Keras models in checkpoints and SavedModels."""

import json
from pathlib import Path

import numpy as np
import pytest

import tfmini as tf
from tfmini_tests import stored
from tfmini_tests.interchange import models, trips

RUN = Path(trips.__file__).with_name("files") / "run"


@pytest.mark.parametrize("writer", ["TensorFlow", "tfmini"])
def test_a_run_resumes_into_a_model_and_an_optimizer_that_are_not_built(writer, tmp_path):
    prefix = tf.train.latest_checkpoint(RUN)
    for _ in range(1 + (writer == "tfmini")):
        model, optimizer = trips.keras_run(tf)
        checkpoint = tf.train.Checkpoint(model=model, optimizer=optimizer)
        status = checkpoint.restore(prefix)
        model(tf.ones([1, 2])) if prefix.startswith(str(RUN)) else model.compute_output_spec(
            tf.keras.Input([2])
        )
        optimizer.build(model.trainable_variables)
        status.assert_consumed()
        prefix = checkpoint.save(tmp_path / "c")
    trips.keras_step(tf, model, optimizer)
    expected = json.loads((RUN / "next.json").read_text())
    trips.assert_alike([w.tolist() for w in model.get_weights()[:4]], expected[:4])


def test_a_module_finds_what_keras_holds():
    module = tf.Module()
    module.layer, module.scale = tf.keras.layers.Dense(1), tf.keras.Variable(1.0, trainable=False)
    module.layer.build([None, 2])
    assert [v.name for v in module.trainable_variables] == ["kernel", "bias"]
    assert module.non_trainable_variables[0] is module.scale


def test_an_exported_model_is_a_layer_again(tmp_path):
    layers = tf.keras.layers
    lookup = layers.StringLookup(vocabulary=["owl", "elk"])
    model = tf.keras.Sequential(
        [tf.keras.Input([2], dtype="string"), lookup, layers.Embedding(3, 2)]
    )
    tf.io.write_file(tmp_path / "assets/mine", "kept")
    model.export(tmp_path, verbose=False)
    assert (tmp_path / "assets/mine").read_text() == "kept"
    layer, words = layers.TFSMLayer(tmp_path), tf.constant([["elk", "ant"]])
    np.testing.assert_array_equal(layer(words), model(words))
    assert len(layer.trainable_weights) == 1


@pytest.mark.slow
@pytest.mark.parametrize("name", ["keras_attention", "keras_recurrent", "keras_mobile"])
def test_layers_survive_a_saved_model(name, tmp_path):
    module, inputs = getattr(models, name)(tf)
    tf.saved_model.save(module, tmp_path)
    loaded = tf.saved_model.load(tmp_path)
    trips.assert_alike(trips.answers(tf, loaded, inputs), trips.answers(tf, module, inputs))


@pytest.mark.parametrize("release", stored.RELEASES, ids=lambda path: path.name)
def test_a_run_that_a_release_saved_goes_on_as_it_did(release):
    stored.assert_resumes(release, "keras")
