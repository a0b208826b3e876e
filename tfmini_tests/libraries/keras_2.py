"""Programs on Keras 2. They run with TF_USE_LEGACY_KERAS=1, so it is `tf.keras`."""

import copy
import os
import tempfile

import numpy as np

from tfmini_tests.parity.answers import within


def _data(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(np.float32)


X, Y, WORDS = _data(24, 4), _data(24, 1, seed=1), np.arange(120).reshape(24, 5) % 7


def _filled(model):
    for seed, weight in enumerate(model.trainable_weights):
        weight.assign(0.3 * _data(*weight.shape, seed=seed))
    return model


def _path(name):
    return os.path.join(tempfile.mkdtemp(), name)


def _fit(model, optimizer, x=X, y=Y, loss="mse", **options):
    _filled(model).compile(optimizer, loss, metrics=["mae"], **options)
    return model.fit(x, y, 8, epochs=2, shuffle=False, verbose=0).history


def _sequential(tf):
    layers = tf.keras.layers
    return tf.keras.Sequential(
        [layers.Dense(5, "relu", input_shape=[4]), layers.BatchNormalization(), layers.Dense(1)]
    )


def _functional(tf):
    x = tf.keras.Input([4])
    h = tf.keras.layers.Dense(6)(x)
    h = tf.reshape(1.0 - tf.nn.gelu(h) * 2, [tf.shape(h)[0], 3, 2])
    h = tf.reduce_max(h, -1) + tf.cast((x[:, :3] > 0) & (x[:, 1:] < 1), tf.float32)
    return tf.keras.Model(x, tf.keras.layers.Dense(1)(tf.concat([-h, x**2], -1)))


def _subclassed(tf):
    class Net(tf.keras.Model):
        def __init__(self):
            super().__init__()
            self.blocks = []
            self.heads = {"spare": ([],)}
            self.blocks.append([tf.keras.layers.Dense(3, "tanh", kernel_regularizer="l2")])
            self.heads["out"] = tf.keras.layers.Dense(1)
            self.heads["spare"][0].append(tf.keras.layers.Dense(3))

        def call(self, x):
            x = self.heads["spare"][0][0](self.blocks[0][0](x))
            return self.heads["out"](x)

    model = Net()
    model(X[:1])
    return model


MODELS = _sequential, _functional, _subclassed


def the_variable_chooses_keras_2(tf):
    import tensorflow.keras.backend as backend
    import tf_keras
    from tensorflow.keras.layers import Dense

    same = Dense is tf_keras.layers.Dense, tf.optimizers.Adam is tf_keras.optimizers.Adam
    return same, backend.is_keras_tensor(tf.keras.Input([1])), backend.int_shape(tf.ones([2]))


def three_kinds_of_model_fit(tf):
    return [_fit(make(tf), "adam") for make in MODELS]


def ops_become_layers_with_tensorflows_names(tf):
    tf.keras.backend.clear_session()
    model = _functional(tf)
    again = tf.keras.Model.from_config(model.get_config())
    return [layer.name for layer in model.layers if ".shape" not in layer.name], _filled(again)(
        X[:2]
    )


def autograph_converts_a_call(tf):
    class Halved(tf.keras.layers.Layer):
        def call(self, x):
            while tf.reduce_max(x) > 1:
                x /= 2
            return x

    stack = [Halved(input_shape=[4]), tf.keras.layers.Dense(1)]
    return _fit(tf.keras.Sequential(stack), "sgd", steps_per_execution=2, jit_compile=True)


def ragged_and_sparse_inputs(tf):
    rows, marks = tf.keras.Input([None], ragged=True), tf.keras.Input([3], sparse=True)
    doubled = tf.RaggedTensor.from_row_splits(rows.values * 2, rows.row_splits)[:, :2]
    total = tf.reduce_sum(doubled + 1, 1)[:, None] + tf.keras.layers.Dense(1)(marks)
    model = _filled(tf.keras.Model([rows, marks], total))
    return model([tf.ragged.constant([[1.0, 2.0, 3.0], []]), tf.sparse.from_dense(X[:2, :3])])


def layers_in_containers_are_found(tf):
    model = _subclassed(tf)
    holder = tf.keras.layers.Layer()
    holder.parts = parts = []
    parts.append({"a": tf.keras.layers.Dense(2)})
    twin = copy.deepcopy(holder)
    twin.parts[0]["a"].build([None, 3])
    kinds = isinstance(model.blocks, list), isinstance(model.heads, dict), [0] + holder.parts[1:]
    return [w.shape for w in model.weights], len(twin.weights), len(holder.weights), kinds


def every_optimizer_trains_an_embedding(tf):
    found, layers = {}, tf.keras.layers
    for home in (tf.keras.optimizers, tf.keras.optimizers.legacy):
        for name in ("SGD", "Adam", "RMSprop", "Adagrad", "Adadelta", "Adamax", "Nadam", "Ftrl"):
            model = tf.keras.Sequential(
                [layers.Embedding(7, 2, input_length=5), layers.Flatten(), layers.Dense(1)]
            )
            found.setdefault(name, []).append(_fit(model, getattr(home, name)(0.05), WORDS)["loss"])
    return found


def recurrent_layers_with_a_mask(tf):
    layers = tf.keras.layers
    stack = [layers.Embedding(7, 3, mask_zero=True, input_length=5)]
    stack += [layers.Bidirectional(layers.LSTM(2, return_sequences=True)), layers.GRU(1)]
    return _fit(tf.keras.Sequential(stack), "sgd", WORDS)


def convolutions_and_cross_entropy(tf):
    layers = tf.keras.layers
    stack = [layers.Conv2D(2, 2, input_shape=[4, 4, 1]), layers.BatchNormalization()]
    stack += [layers.MaxPool2D(), layers.Flatten(), layers.Dense(3), layers.Softmax()]
    x, y = 30 * _data(24, 4, 4, 1), np.eye(3)[WORDS[:, 0] % 3]
    return _fit(tf.keras.Sequential(stack), "sgd", x, y, "categorical_crossentropy")


@within(2e-2)
def loss_scaling_skips_steps_that_overflow(tf):
    found = []
    tf.keras.mixed_precision.set_global_policy("mixed_float16")
    try:
        for home in (tf.keras.optimizers, tf.keras.optimizers.legacy):
            scaled = tf.keras.mixed_precision.LossScaleOptimizer(home.SGD(0.1, 0.5), True, 2**18)
            model = _sequential(tf)
            found += [_fit(model, scaled)["loss"], scaled.loss_scale, model(X).dtype]
            model.save_weights(path := _path("scaled"))
            model.load_weights(path).assert_consumed()
            found.append(sorted(name for name, _ in tf.train.list_variables(path)))
    finally:
        tf.keras.mixed_precision.set_global_policy("float32")
    return found


def callbacks(tf):
    folder, calls, model = tempfile.mkdtemp(), tf.keras.callbacks, _filled(_sequential(tf))
    model.compile("sgd", "mse")
    used = [
        calls.ModelCheckpoint(f"{folder}/best", save_weights_only=True, save_best_only=True),
        calls.EarlyStopping(min_delta=9, patience=2, restore_best_weights=True),
        calls.ReduceLROnPlateau(min_delta=9, patience=1),
        calls.CSVLogger(f"{folder}/log.csv"),
        calls.TensorBoard(f"{folder}/board", histogram_freq=1),
        calls.BackupAndRestore(f"{folder}/backup"),
    ]
    data = tf.data.Dataset.from_tensor_slices((X, Y)).batch(8)
    history = model.fit(data, validation_data=(X, Y), epochs=9, callbacks=used, verbose=0).history
    return history, sorted(os.listdir(folder)), os.path.basename(tf.train.latest_checkpoint(folder))


def mirrored_strategy(tf):
    found = []
    seen = [tf.keras.callbacks.LambdaCallback(on_batch_end=lambda _, logs: found.append(logs))]
    for home in (tf.keras.optimizers, tf.keras.optimizers.legacy):
        with tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"]).scope():
            model = _filled(_functional(tf))
            model.compile(home.SGD(0.05, 0.9), "mse", metrics=["mae"])
        found.append(model.fit(X, Y, 8, 2, 0, seen, shuffle=False).history)
        found.extend([model.evaluate(X, Y, 8, verbose=0), model.predict(X[:5], verbose=0)])
    return found


def weights_in_each_format(tf):
    found = []
    for make in MODELS:
        for name in ("weights", "old.h5", "new.weights.h5"):
            _filled(make(tf)).save_weights(path := _path(name))
            (other := make(tf)).load_weights(path)
            found.append(other(X[:1]))
    return found


def a_checkpoint_resumes_with_its_slots(tf):
    found = []
    for home in (tf.keras.optimizers, tf.keras.optimizers.legacy):
        _fit(model := _subclassed(tf), home.Adam(0.05))
        path = tf.train.Checkpoint(model=model).save(_path("run"))
        other = type(model)()
        other.compile(home.Adam(0.05), "mse")
        status = tf.train.Checkpoint(model=other).restore(path).expect_partial()
        found.append(other.fit(X, Y, 8, shuffle=False, verbose=0).history)
        found.append(sorted(name for name, _ in tf.train.list_variables(path)))
        status.assert_nontrivial_match()
    return found


def whole_models_in_each_format(tf):
    found = []
    for make in MODELS:
        for name in ("model",) if make is _subclassed else ("model", "model.h5", "model.keras"):
            _fit(model := make(tf), "adam")
            model.save(path := _path(name))
            loaded = tf.keras.models.load_model(path)
            found += [loaded(X[:2]), loaded.fit(X, Y, 8, shuffle=False, verbose=0).history]
    return found


def a_saved_model_keeps_its_vocabulary(tf):
    texts = tf.constant([["a cat sat"], ["a dog"]])
    (words := tf.keras.layers.TextVectorization()).adapt(texts)
    model = tf.keras.Sequential([tf.keras.Input([1], dtype="string"), words])
    model.save(path := _path("model"))
    served = tf.saved_model.load(path)
    return tf.keras.models.load_model(path)(texts), served(texts), list(served.signatures)


def hub_layer_is_fine_tuned(tf):
    import tensorflow_hub as hub

    _filled(_sequential(tf)).save(path := _path("module"))
    layer = hub.KerasLayer(path, trainable=True, input_shape=[4])
    return _fit(tf.keras.Sequential([layer, tf.keras.layers.Dense(1)]), "sgd")


def recommenders_retrieve(tf):
    import tensorflow_recommenders as tfrs

    class Towers(tfrs.Model):
        def __init__(self):
            super().__init__()
            self.users, self.films = (tf.keras.layers.Embedding(7, 3) for _ in range(2))
            self.users(0), self.films(0)
            films = tf.data.Dataset.range(7).batch(4).map(self.films)
            self.task = tfrs.tasks.Retrieval(metrics=tfrs.metrics.FactorizedTopK(films, ks=[2]))

        def compute_loss(self, pair, training=False):
            return self.task(self.users(pair[0]), self.films(pair[1]))

    model = _filled(Towers())
    model.compile(tf.keras.optimizers.Adagrad(0.1))
    pairs = tf.data.Dataset.from_tensor_slices((WORDS[:, 0], WORDS[:, 2])).batch(8)
    losses = model.fit(pairs, epochs=2, verbose=0).history["loss"]
    index = tfrs.layers.factorized_top_k.BruteForce(model.users, k=2).index(
        model.films(np.arange(7))
    )
    return losses, index(tf.constant([3]))


def transformers_gpt2_generates(tf):
    import transformers

    sizes = {"vocab_size": 11, "n_embd": 8, "n_layer": 1, "n_head": 2, "n_positions": 16}
    model = transformers.TFGPT2LMHeadModel(transformers.GPT2Config(**sizes, eos_token_id=10))
    model(prompt := tf.constant([[1, 2, 3]]))
    _filled(model).save_pretrained(path := _path("gpt2"))
    model = transformers.TFGPT2LMHeadModel.from_pretrained(path)
    options = {"max_new_tokens": 5, "pad_token_id": 0}
    compiled = tf.function(model.generate, jit_compile=True)
    beams = model.generate(prompt, num_beams=2, **options)
    return model.generate(prompt, **options), beams, compiled(prompt, **options)


@within(1e-3)
def transformers_pretrained_sentences(tf):
    import transformers

    name = "sentence-transformers/all-MiniLM-L6-v2"
    words = transformers.AutoTokenizer.from_pretrained(name)(["Rain again."], return_tensors="tf")
    return transformers.TFAutoModel.from_pretrained(name)(words).last_hidden_state[0, :, :3]
