"""Keras models on tfmini: inputs, compilation, errors, files and devices."""

import pickle

import numpy as np
import pytest

import tfmini as tf
from tfmini import keras
from tfmini._training.distribution import step as step_module
from tfmini_tests.support import compiles, on_numpy, raises
from tfmini_tests.with_keras.models import X, Y, assert_same_weights, line

pytestmark = pytest.mark.filterwarnings("ignore:`shuffle=True`")
layers = keras.layers


def test_every_spelling_gives_one_class():
    import tfmini.compat.v2.keras.losses as losses
    from tensorflow.keras.layers import Dense as aliased
    from tfmini.keras.layers import Dense
    from tfmini.keras.optimizers.schedules import CosineDecay

    assert Dense is aliased is tf.compat.v1.keras.layers.Dense is __import__("keras").layers.Dense
    assert CosineDecay is tf.optimizers.schedules.CosineDecay and losses.Huber is tf.losses.Huber
    assert tf.metrics.AUC is keras.metrics.AUC and "Zeros" in dir(tf.initializers)
    assert float(keras.backend.mean(tf.constant([1.0, 3.0]))) == 2
    assert keras.backend.is_keras_tensor(keras.Input([1]))
    with raises(AttributeError, "tfmini has no tf.keras.engine"):
        keras.engine  # noqa: B018


def batches():
    return ((X[i : i + 4], Y[i : i + 4]) for i in range(0, 16, 4))


class Batches(keras.utils.PyDataset):
    def __len__(self):
        return 4

    def __getitem__(self, index):
        return list(batches())[index]


@pytest.mark.parametrize(
    ("data", "options"),
    [
        (lambda: (tf.constant(X), tf.constant(Y), 4), {"run_eagerly": True}),
        (lambda: (tf.data.Dataset.from_tensor_slices((X, Y)).batch(4),), {"jit_compile": True}),
        (lambda: (batches(),), {}),
        (lambda: (Batches(),), {"steps_per_execution": 3}),
    ],
    ids=["tensors", "dataset", "generator", "PyDataset"],
)
def test_fit_takes_the_steps_of_plain_descent(data, options):
    model, w, b = line(), np.ones((3, 1)), 0.0
    model.compile(keras.optimizers.SGD(0.1), "mse", **options)
    model.fit(*data(), shuffle=False, verbose=0)
    for x, y in batches():
        error = x @ w + b - y
        w, b = w - 0.05 * x.T @ error, b - 0.05 * error.sum()
    np.testing.assert_allclose(model.get_weights()[0], w, atol=1e-5)


def test_a_training_step_is_one_executable(capsys):
    tf.config.set_engine("xla")
    stack = [layers.Dense(4), layers.BatchNormalization(), layers.Dropout(0.5), layers.Dense(2)]
    model = keras.Sequential([keras.Input([3]), *stack])
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile("adam", loss, metrics=["accuracy"])
    labels = (Y[:, 0] > 0).astype("int64")
    report = tf.explain(model.train_step, (tf.constant(X), tf.constant(labels)))
    assert len(report.pieces) == 1 and report.pieces[0].engine.startswith("compiled by XLA")
    model.fit(X, labels, 8, verbose=2)
    with compiles(0):
        model.fit(X, labels, 8, verbose=1)
    assert capsys.readouterr().out.count("accuracy") > 1


def test_a_shape_error_in_a_layer_names_its_cure():
    class Pairs(layers.Layer):
        def call(self, x):
            return tf.reshape(x, [x.shape[0], -1, 2])

    with raises(Exception, "Pairs.call", "tf.shape"):
        Pairs()(keras.Input([4]))


@pytest.mark.parametrize(
    ("activation", "loss"),
    [(tf.nn.softmax, "categorical_crossentropy"), (tf.sigmoid, "binary_crossentropy")],
)
def test_a_loss_finds_the_logits_behind_an_op(activation, loss):
    @tf.function
    def slope(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            found = keras.losses.get(loss)(tf.constant([[0.0, 1.0]]), activation(x * 100))
        return tape.gradient(found, x)

    assert slope(tf.constant([[1.0, -1.0]])).numpy()[0, 0] >= 50


def test_a_stateful_rnn_goes_on_where_it_stopped():
    x, layer = X.reshape(2, 8, 3), layers.GRU(2, stateful=True)
    with on_numpy():
        whole = layer(x)
        layer.reset_state()
        layer(x[:, :5])
        np.testing.assert_allclose(layer(x[:, 5:]), whole, atol=1e-6)


def test_an_exported_model_serves_as_a_layer(tmp_path, capsys):
    model = line()
    model.export(tmp_path)
    assert "Endpoint 'serve'" in capsys.readouterr().out
    np.testing.assert_allclose(layers.TFSMLayer(str(tmp_path))(X), model(X), atol=1e-6)


@pytest.mark.slow
def test_the_tensorboard_callback_writes_events_and_a_profile(tmp_path):
    model = line()
    model.compile("sgd", "mse")
    board = keras.callbacks.TensorBoard(tmp_path, histogram_freq=1, profile_batch=2)
    model.fit(X, Y, 4, verbose=0, callbacks=[board])
    (events,) = tmp_path.glob("train/events.out.*")
    assert b"epoch_loss" in events.read_bytes() and any(tmp_path.rglob("*.xplane.pb"))
    with raises(tf.errors.UnavailableError, "start"):
        tf.profiler.experimental.stop()


def test_private_ops():
    a, b = X[:3] * (X[:3] > 0), X[3:6] * (X[3:6] < 0)
    with on_numpy():
        product = keras.ops.matmul(tf.sparse.from_dense(a), tf.sparse.from_dense(b))
        np.testing.assert_allclose(tf.sparse.to_dense(product), a @ b, atol=1e-6)
        pasted = keras.ops.slice_update(tf.zeros([2, 3]), [1, 2], tf.ones([1, 2]))
        assert pasted.numpy().tolist() == [[0, 0, 0], [0, 1, 1]]
        with raises(tf.errors.InvalidArgumentError, "larger"):
            keras.ops.slice_update(tf.zeros([2]), [0], tf.ones([3]))
        chosen = keras.ops.select([X[0] > 9, X[0] < 9], [X[1], X[2]])
        np.testing.assert_array_equal(chosen, X[2])


@pytest.mark.parametrize(
    "optimizer",
    [
        lambda: tf.optimizers.Adam(0.1, weight_decay=0.1),
        pytest.param(
            lambda: tf.optimizers.SGD(0.1, gradient_accumulation_steps=2, use_ema=True),
            marks=pytest.mark.slow,
        ),
        pytest.param(
            lambda: keras.optimizers.LossScaleOptimizer(tf.optimizers.SGD(0.1)),
            marks=pytest.mark.slow,
        ),
    ],
    ids=["adam", "accumulating", "scaled"],
)
def test_four_replicas_fit_as_one_does_and_in_one_program(optimizer, monkeypatch):
    monkeypatch.delattr(step_module, "run_in_turns")
    found = []
    for strategy in (tf.distribute.get_strategy(), tf.distribute.MirroredStrategy()):
        with strategy.scope():
            model = line(kernel_regularizer="l2")
            model.compile(optimizer(), "mse", metrics=["mae"])
        history = model.fit(X, Y, 8, 2, 0, shuffle=False).history
        found.append((model, [*history["loss"], *history["mae"]]))
    assert strategy.num_replicas_in_sync == 4
    assert_same_weights(found[0][0], found[1][0])
    np.testing.assert_allclose(found[0][1], found[1][1], rtol=1e-5)


@pytest.mark.slow
def test_replicas_evaluate_and_predict_a_short_last_batch():
    with tf.distribute.MirroredStrategy().scope():
        model = line()
        model.compile("sgd", "mse", metrics=["mae"], steps_per_execution=2)
    x, y = X[:10], Y[:10]
    np.testing.assert_allclose(model.predict(x, 8, verbose=0), x.sum(1)[:, None], atol=1e-6)
    error = x.sum(1) - y[:, 0]
    expected = [np.mean(error**2), np.mean(abs(error))]
    np.testing.assert_allclose(model.evaluate(x, y, 8, verbose=0), expected, rtol=1e-5)


def test_tensorboard_reads_event_files_in_a_process_that_uses_keras(tmp_path):
    from tensorboard.backend.event_processing.event_file_loader import EventFileLoader

    with tf.summary.create_file_writer(tmp_path).as_default():
        tf.summary.scalar("loss", 0.5, 3)
    (path,) = tmp_path.iterdir()
    for _ in range(2):
        assert [e.step for e in EventFileLoader(str(path)).Load() if e.summary.value] == [3]


def test_fit_recovers_from_overflows_under_mixed_float16():
    def losses(policy, optimizer):
        model = keras.Sequential(
            [keras.Input([4]), keras.layers.Dense(1, None, False, "zeros", dtype=policy)]
        )
        model.compile(optimizer, "mse")
        x = np.random.default_rng(0).standard_normal((256, 4), "f")
        return model.fit(x, 10 * x.sum(1), 8, epochs=2, verbose=0).history["loss"]

    scaled = keras.optimizers.LossScaleOptimizer(keras.optimizers.SGD(0.05))
    assert losses("mixed_float16", scaled)[-1] < 1 and scaled.dynamic_scale.numpy() < 2**15


def test_a_pickled_metric_keeps_its_count():
    mean = keras.metrics.Mean()
    mean.update_state([1.0, 2.0])
    assert float(pickle.loads(pickle.dumps(mean)).result()) == 1.5
