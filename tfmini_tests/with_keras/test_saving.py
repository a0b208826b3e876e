"""Keras models in checkpoints and SavedModels."""

import json
from pathlib import Path

import numpy as np
import pytest

import tfmini as tf
from tfmini_tests import stored
from tfmini_tests.interchange import models, trips
from tfmini_tests.saved_model.test_saved_model import FILES, Spec, load, save, scaler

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
@pytest.mark.parametrize("name", stored.WITH_KERAS)
def test_a_run_that_a_release_saved_goes_on_as_it_did(release, name):
    stored.assert_resumes(release, name)


def test_a_loaded_model_is_fine_tuned_in_a_function_and_checkpointed(tmp_path):
    loaded, optimizer = load(FILES / "recurrence"), tf.optimizers.SGD(0.5)
    serve = loaded.signatures["serving_default"]
    assert list(serve.structured_input_signature[1]) == ["x"]

    @tf.function
    def step(x):
        with tf.GradientTape() as tape:
            loss = tf.reduce_sum(serve(x=x)["last"])
        optimizer.apply(tape.gradient(loss, loaded.trained), loaded.trained)
        return loss

    assert step(tf.ones([2, 2])) > step(tf.ones([2, 2]))
    fresh = load(FILES / "recurrence")
    tf.train.Checkpoint(fresh).read(
        tf.train.Checkpoint(loaded).write(tmp_path / "c")
    ).assert_consumed()
    np.testing.assert_array_equal(fresh.trained[0], serve.trainable_variables[0])


def test_an_optimizers_step_is_saved(tmp_path):
    module, optimizer = scaler(2.0), tf.optimizers.Adam(0.1)
    optimizer.build([module.w])
    module.step = tf.function(
        lambda g: optimizer.apply([g], [module.w]), input_signature=[Spec([])]
    )
    save(module, tmp_path)
    loaded = load(tmp_path)
    for each in (module, loaded):
        each.step(1.0), each.step(-3.0)
    np.testing.assert_allclose(loaded.w, module.w, 1e-6)
