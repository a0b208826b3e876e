"""Programs on the libraries that use Keras 3, or no Keras."""

import tempfile

import numpy as np

from tfmini_tests.libraries.keras_2 import WORDS, X, Y, _filled
from tfmini_tests.parity.answers import within


def keras_hub_classifier_fits(tf):
    from keras.src import backend
    from keras.src.backend.common import masking

    # keras-hub 0.32 imports these from where Keras 3.16 no longer has them, on any backend.
    backend.get_keras_mask, backend.set_keras_mask = masking.get_keras_mask, masking.set_keras_mask
    import keras_hub

    backbone = keras_hub.models.BertBackbone(7, 1, 2, 4, 8, dropout=0.0, max_sequence_length=5)
    model = _filled(keras_hub.models.BertTextClassifier(backbone, 2, dropout=0.0))
    model.compile("sgd")
    x = {"token_ids": WORDS, "segment_ids": 0 * WORDS, "padding_mask": WORDS > 0}
    return model.fit(x, WORDS[:, 0] % 2, 8, shuffle=False, verbose=0).history["loss"]


def datasets_pads_and_shuffles(tf):
    import datasets

    table = datasets.Dataset.from_dict({"words": WORDS, "row": range(24)})
    plain = next(iter(table.to_tf_dataset(2, "words", label_cols="row")))
    shuffled = table.to_tf_dataset(24, "row", shuffle=True)
    return plain, np.sort(next(iter(shuffled)))


def tensorflow_datasets_writes_and_reads(tf):
    import tensorflow_datasets as tfds

    rows = tf.data.Dataset.from_tensor_slices({"words": WORDS, "text": list("abc") * 8})
    features = {
        "words": tfds.features.Tensor(shape=(5,), dtype=np.int64),
        "text": tfds.features.Text(),
    }
    builder = tfds.dataset_builders.TfDataBuilder(
        name="rows",
        version="1.0.0",
        features=tfds.features.FeaturesDict(features),
        split_datasets={"train": rows},
        data_dir=tempfile.mkdtemp(),
    )
    offline = tfds.download.DownloadConfig(try_download_gcs=False)
    builder.download_and_prepare(download_config=offline)
    return list(tfds.as_numpy(builder.as_dataset("train[50%:]", batch_size=6).take(1)))


def _regression(tf, rate=0.1):
    layers = [tf.keras.Input([4]), tf.keras.layers.Dense(3, "tanh"), tf.keras.layers.Dense(1)]
    model = _filled(tf.keras.Sequential(layers))
    model.compile(tf.keras.optimizers.SGD(rate), "mse")
    return model


def keras_tuner_searches(tf):
    import keras_tuner

    build = lambda choices: _regression(tf, choices.Choice("rate", [0.001, 0.1]))
    tuner = keras_tuner.GridSearch(build, "loss", directory=tempfile.mkdtemp())
    tuner.search(X, Y, epochs=2, shuffle=False, verbose=0)
    return tuner.get_best_hyperparameters()[0].values, tuner.get_best_models()[0](X[:2])


def scikeras_fits(tf):
    from scikeras.wrappers import KerasRegressor

    return KerasRegressor(_regression(tf), shuffle=False, verbose=0).fit(X, Y).predict(X[:2])


@within(1e-5)
def shap_explains(tf):
    import shap

    return shap.GradientExplainer(_regression(tf), X).shap_values(X[:2], 8, rseed=1)
