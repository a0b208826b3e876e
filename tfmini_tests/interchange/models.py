"""Programs that run under either library. Each gives a module, and inputs for its `serve`.

A module's `trained` lists the variables whose gradients must survive the trip.
"""

import numpy as np


def _data(*shape):
    return np.random.default_rng(sum(shape)).standard_normal(shape).astype(np.float32)


def _module(tf, serve, spec, trained=(), **held):
    module = tf.Module()
    for name, value in (held | ({"trained": list(trained)} if trained else {})).items():
        setattr(module, name, value)
    module.serve = tf.function(serve, input_signature=[spec])
    return module


def _keras(tf, shape, *layers, call=None):
    x = tf.keras.Input(shape)
    net = tf.keras.Model(x, call(x)) if call else tf.keras.Sequential([x, *layers])
    net.set_weights([w if w.ndim < 2 else _data(*w.shape) / 3 for w in net.get_weights()])
    trained = [v.value for v in net.trainable_variables]
    every = [v.value for v in net.variables]
    module = _module(tf, lambda x: net(x), tf.TensorSpec([None, *shape]), trained, every=every)
    return module, [_data(n, *[size or n + 4 for size in shape]).tolist() for n in (1, 2)]


def recurrence(tf):
    """A loop with a branch, a TensorArray, and a custom gradient that closes over a tensor."""
    w = tf.Variable(_data(2, 2), name="w")

    @tf.custom_gradient
    def damped(x):
        y = tf.tanh(x)
        return y, lambda upstream: upstream * y

    def serve(x):
        states, state = tf.TensorArray(tf.float32, tf.shape(x)[0]), tf.zeros([1, 2])
        for i in tf.range(tf.shape(x)[0]):
            state = tf.sigmoid(state @ w + x[i]) if x[i, 0] > 0 else state / 2
            states = states.write(i, state[0])
        return {"states": damped(states.stack()), "last": state}

    return _module(tf, serve, tf.TensorSpec([None, 2]), [w]), [_data(n, 2).tolist() for n in (3, 6)]


def vocabulary(tf):
    """Ragged words, a table that is fixed and one that counts."""
    pairs = tf.lookup.KeyValueTensorInitializer(["owl", "elk"], [0, 1], value_dtype=tf.int64)
    table, rows = tf.lookup.StaticVocabularyTable(pairs, 2), tf.Variable(_data(4, 2))
    seen = tf.lookup.experimental.MutableHashTable(tf.string, tf.float32, 0.0)
    seen.insert(["An owl"], [5.0])

    def serve(lines):
        seen.insert(lines, seen.lookup(lines) + 1)
        ids = table.lookup(tf.strings.split(tf.strings.regex_replace(lines, "[.,]", "")))
        return tf.reduce_sum(tf.gather(rows, ids), 1) * seen.lookup(lines)[:, None]

    module = _module(tf, serve, tf.TensorSpec([None], tf.string), [rows], table=table, seen=seen)
    return module, [["An owl", "elk, elk."], ["An owl"]]


def growing_list(tf):
    def serve(x):
        found = tf.TensorArray(tf.int32, 0, dynamic_size=True, element_shape=[])
        while x != 1:
            x = x // 2 if x % 2 == 0 else 3 * x + 1
            found = found.write(found.size(), x)
        return found.stack()

    return _module(tf, serve, tf.TensorSpec([], tf.int32)), [6, 1]


def training_step(tf):
    """A gradient inside the function, through a convolution, a pool, a branch and a loop."""
    kernel, w = tf.Variable(_data(2, 2, 1, 2)), tf.Variable(_data(2, 2))

    def serve(x):
        with tf.GradientTape() as tape:
            y = tf.nn.max_pool2d(tf.nn.relu(tf.nn.conv2d(x, kernel, 1, "SAME")), 2, 2, "VALID")
            y = tf.reduce_mean(y[:, :1], [1, 2])
            y = tf.cond(tf.shape(x)[0] > 1, lambda: tf.sigmoid(y @ w), lambda: y * 2)
            for _ in tf.range(tf.shape(x)[0]):
                y = tf.reshape(tf.tanh(y @ w), [-1, 2])
            loss = tf.reduce_sum(y**2)
        for variable, gradient in zip([kernel, w], tape.gradient(loss, [kernel, w])):
            variable.assign_sub(0.1 * gradient)
        return loss

    module = _module(tf, serve, tf.TensorSpec([None, 4, 4, 1]), kernel=kernel, w=w)
    return module, [_data(n, 4, 4, 1).tolist() for n in (1, 2, 2)]


def seeded_noise(tf):
    generator = tf.random.Generator.from_seed(3)

    def serve(x):
        return x + generator.normal(tf.shape(x)) + tf.random.stateless_uniform([2], [1, 2])

    return _module(tf, serve, tf.TensorSpec([2]), generator=generator), [[1.0, 2.0]] * 2


def mapped(tf):
    w = tf.Variable(_data(3))

    def serve(x):
        rows = tf.map_fn(lambda row: tf.nn.silu(row * w), x)
        sums = tf.scan(lambda total, row: total * 0.5 + row, rows)
        return tf.switch_case(tf.shape(x)[0] % 2, [lambda: sums[::-1], lambda: sums[1:, :2]])

    return _module(tf, serve, tf.TensorSpec([None, 3]), [w]), [_data(n, 3).tolist() for n in (2, 3)]


def pipeline(tf):
    """Datasets and iterators inside the function. tfmini loads these, and does not write them."""
    scale, Dataset = tf.Variable(2.0), tf.data.Dataset

    def pairs(window):
        return window.batch(2)

    def sign(v):
        return tf.cast(v > 0, tf.int64)

    def serve(x):
        rows = Dataset.from_tensor_slices(x).map(lambda v: v * scale + x[0], 2).cache()
        kept = rows.filter(lambda v: v > -1).concatenate(Dataset.from_tensors(9.0)).repeat(2)
        total = 0.0
        for step, batch in kept.skip(1).window(2).flat_map(pairs).enumerate().prefetch(1):
            total += tf.reduce_sum(batch) * tf.cast(step, tf.float32)
        for v in rows:
            total += v
            if v > 0:
                break
        counts = Dataset.range(1, 4).interleave(Dataset.range, 2).unique().shard(1, 0)
        iterator = iter(counts.map(tf.range).padded_batch(2).unbatch())
        first = next(iterator)
        for rest in iterator:
            total += tf.cast(tf.size(rest), tf.float32)
        mixed = rows.shuffle(9).batch(2).rebatch(99).get_single_element()
        ragged = Dataset.from_tensor_slices(tf.RaggedTensor.from_row_starts(x, [0, 1, 1]))
        sums = ragged.map(tf.reduce_sum).group_by_window(sign, lambda _, same: pairs(same), 2)
        turns = Dataset.choose_from_datasets([sums.unbatch(), rows], Dataset.range(2).repeat(2))
        turns = turns.apply(tf.data.experimental.assert_cardinality(4)).batch(4)
        return [
            turns.get_single_element(),
            total,
            first,
            tf.sort(mixed),
            rows.take(2).cardinality(),
        ]

    module = _module(tf, serve, tf.TensorSpec([None]), scale=scale)
    return module, [_data(n).tolist() for n in (3, 6)]


def ragged_rows(tf):
    w = tf.Variable(_data(2))

    def serve(x):
        rows = tf.RaggedTensor.from_row_starts(x, [0, 1, 1])
        spec = tf.RaggedTensorSpec([None, 2], tf.float32, 0)
        longer = tf.map_fn(lambda r: tf.concat([r, r * w], 0), rows, fn_output_signature=spec)
        sums = tf.map_fn(tf.reduce_sum, longer, fn_output_signature=tf.float32)
        return longer.to_tensor(), sums

    return _module(tf, serve, tf.TensorSpec([None, 2]), [w]), [_data(n, 2).tolist() for n in (2, 4)]


def gradient_of_a_scan(tf):
    def serve(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            total = tf.reduce_sum(tf.scan(lambda product, row: product * row, x))
        return tape.gradient(total, x)

    return _module(tf, serve, tf.TensorSpec([None, 2, 2])), [
        _data(n, 2, 2).tolist() for n in (1, 3)
    ]


def keras_attention(tf):
    layers = tf.keras.layers

    def block(x):
        y = layers.MultiHeadAttention(2, 3, dropout=0.1)(x, x, use_causal_mask=True)
        y = layers.LayerNormalization()(x + y)
        y = layers.Dense(4, "gelu")(layers.Attention()([y, y]))
        return layers.GlobalAveragePooling1D()(
            layers.Conv1D(2, 2, padding="causal", dilation_rate=2)(y)
        )

    return _keras(tf, [None, 4], call=block)


def keras_recurrent(tf):
    layers = tf.keras.layers
    both = layers.Bidirectional(layers.LSTM(2, return_sequences=True))
    each = layers.TimeDistributed(layers.Dense(2))
    return _keras(tf, [None, 3], layers.Masking(), both, each, layers.GRU(3))


def keras_mobile(tf):
    layers = tf.keras.layers
    return _keras(
        *(tf, [8, 8, 2], layers.Rescaling(0.5), layers.ZeroPadding2D()),
        *(layers.Conv2D(4, 3, 2), layers.BatchNormalization(), layers.ReLU(6.0)),
        *(layers.DepthwiseConv2D(3, padding="same", activation="hard_swish"), layers.Dropout(0.5)),
        *(layers.SeparableConv2D(4, 2, dilation_rate=2, activation="swish"), layers.PReLU()),
        *(layers.Conv2DTranspose(2, 3, 2), layers.UpSampling2D(interpolation="bilinear")),
        *(layers.GroupNormalization(2), layers.AveragePooling2D(2), layers.GlobalMaxPooling2D()),
        layers.Dense(2, "sigmoid"),
    )
