"""Whole programs of the kinds that applications hold."""

import os
import tempfile

import numpy as np

from tfmini_tests.parity.programs import _normal


def anchors_matched_to_boxes_by_iou(tf):
    rng = np.random.default_rng(8)
    traced = []

    def area(boxes):
        return tf.reduce_prod(tf.maximum(boxes[..., 2:] - boxes[..., :2], 0.0), axis=-1)

    @tf.function(input_signature=[tf.TensorSpec([None, 4]), tf.TensorSpec([], tf.int32)])
    def match(boxes_xy, cells):
        boxes = tf.reshape(tf.reverse(tf.reshape(boxes_xy, [-1, 2, 2]), [-1]), [-1, 4])
        ticks = (tf.cast(tf.range(cells), tf.float32) + 0.5) / tf.cast(cells, tf.float32)
        centres = tf.reshape(tf.stack(tf.meshgrid(ticks, ticks, indexing="ij"), -1), [-1, 2])
        anchors = tf.clip_by_value(tf.concat([centres - 0.22, centres + 0.22], 1), 0.0, 1.0)
        a, b = tf.expand_dims(anchors, 1), tf.expand_dims(boxes, 0)
        corners = [tf.maximum(a[..., :2], b[..., :2]), tf.minimum(a[..., 2:], b[..., 2:])]
        shared = area(tf.concat(corners, axis=-1))
        iou = shared / (area(a) + area(b) - shared)
        owner = tf.where(tf.reduce_max(iou, axis=1) > 0.3, tf.argmax(iou, axis=1), -1)
        best = tf.argmax(iou, axis=0, output_type=tf.int32)
        targets = tf.tensor_scatter_nd_add(
            tf.zeros([cells, cells, 2]),
            tf.stack([best // cells, best % cells], axis=1),
            tf.math.log((boxes[:, 2:] - boxes[:, :2]) / 0.44),
        )
        traced.append([t.shape for t in (boxes, anchors, iou, owner, targets)])
        return iou, tf.reshape(owner, (cells, cells)), targets

    results = []
    for count, cells in [(3, 3), (1, 2), (4, 4)]:
        corner = rng.uniform(0, 0.5, (count, 2))
        boxes = np.hstack([corner, corner + rng.uniform(0.25, 0.5, (count, 2))])
        results.append(match(boxes.astype(np.float32), cells))
    return [traced, results]


def gradient_penalty_and_jacobian(tf):
    rng = np.random.default_rng(9)
    hidden, head = tf.Variable(_normal(rng, 4, 5, scale=0.7)), tf.Variable(_normal(rng, 5, 1))
    unused, traced = tf.Variable(1.0), []

    def features(x):
        return tf.nn.softplus(tf.reshape(x, [tf.shape(x)[0], 4]) @ hidden)

    @tf.function(input_signature=[tf.TensorSpec([None, 2, 2])] * 2)
    def critic_step(real, fake):
        share = tf.reshape(tf.linspace(0.1, 0.9, tf.shape(real)[0]), [-1, 1, 1])
        between = share * real + (1 - share) * tf.stop_gradient(fake)
        with tf.GradientTape() as outer:
            with tf.GradientTape() as inner:
                inner.watch(between)
                score = features(between) @ head
            slope = inner.gradient(score, between)
            steepness = tf.norm(tf.reshape(slope, [-1, 4]), axis=1)
            gap = tf.reduce_mean((features(fake) - features(real)) @ head)
            loss = gap + 10 * tf.reduce_mean((steepness - 1) ** 2)
        grads = outer.gradient(loss, [hidden, head, unused])
        traced.append([slope.shape, [None if g is None else g.shape for g in grads]])
        clipped, norm = tf.clip_by_global_norm(grads[:2], 1.0)
        hidden.assign_sub(0.1 * clipped[0])
        head.assign_sub(0.1 * clipped[1])
        return loss, norm

    history = [critic_step(_normal(rng, n, 2, 2), _normal(rng, n, 2, 2)) for n in (4, 3, 4)]
    probe = tf.constant(_normal(rng, 2, 2, 2))
    with tf.GradientTape(persistent=True) as tape:
        tape.watch(probe)
        h = features(probe)
        scores = tf.squeeze(h @ head, axis=1)
    return [traced, history, tape.batch_jacobian(h, probe), tape.jacobian(scores, hidden)]


def module_with_adam_and_checkpoint(tf):
    rng, made = np.random.default_rng(10), []

    class Affine(tf.Module):
        def __init__(self, units, name):
            super().__init__(name=name)
            self.units, self.w = units, None

        def __call__(self, x):
            if self.w is None:
                made.append([self.name, x.shape])
                self.w = tf.Variable(_normal(rng, x.shape[-1], self.units, scale=0.5), name="w")
                self.b = tf.Variable(tf.zeros_initializer()([self.units]), name="b")
            return x @ self.w + self.b

    class Regressor(tf.Module):
        def __init__(self):
            super().__init__()
            self.layers = [Affine(4, "first"), Affine(1, "second")]

        @tf.function(input_signature=[tf.TensorSpec([None, 3])])
        def __call__(self, x):
            return self.layers[1](tf.tanh(self.layers[0](x)))[:, 0]

    x, y, model = _normal(rng, 12, 3), _normal(rng, 12), Regressor()
    model(x)
    weights, step = model.trainable_variables, tf.Variable(0, dtype=tf.int64, trainable=False)
    slots = [{key: tf.Variable(tf.zeros_like(w)) for key in "mv"} for w in weights]

    @tf.function
    def train():
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(tf.math.squared_difference(model(x), y))
        t = tf.cast(step.assign_add(1), tf.float32)
        for w, slot, g in zip(weights, slots, tape.gradient(loss, weights), strict=True):
            m = slot["m"].assign(0.9 * slot["m"] + 0.1 * g) / (1 - 0.9**t)
            v = slot["v"].assign(0.99 * slot["v"] + 0.01 * g * g) / (1 - tf.pow(0.99, t))
            w.assign_sub(0.05 * m / (tf.sqrt(v) + 1e-6))
        return loss

    with tempfile.TemporaryDirectory() as folder:
        early = [train() for _ in range(3)]
        checkpoint = tf.train.Checkpoint(model=model, slots=slots, step=step)
        name = os.path.basename(checkpoint.save(os.path.join(folder, "run")))
        late = [train() for _ in range(2)]
        checkpoint.restore(tf.train.latest_checkpoint(folder)).assert_consumed()
        resumed = [int(step), train(), train()]
    return [made, [w.shape for w in weights], len(model.submodules), name, early, late, resumed]


def word_embeddings_with_sparse_gradients(tf):
    rng = np.random.default_rng(11)
    words = ["the", "cat", "dog", "sat", "ran", "home"]
    ids_of = tf.lookup.StaticHashTable(
        tf.lookup.KeyValueTensorInitializer(words, tf.range(1, 7, dtype=tf.int64)), default_value=0
    )
    table, traced = tf.Variable(_normal(rng, 7, 4, scale=0.5)), []
    contexts = tf.constant(_normal(rng, 7, 4, scale=0.5))

    @tf.function(input_signature=[tf.TensorSpec([], tf.string)])
    def learn(sentence):
        ids = ids_of.lookup(tf.strings.split(tf.strings.lower(sentence)))
        centre, following = ids[:-1], ids[1:]
        candidates = tf.stack([following, (following + 3) % 7], axis=1)
        with tf.GradientTape() as tape:
            vectors = tf.nn.embedding_lookup(table, centre)
            logits = tf.einsum("nd,nkd->nk", vectors, tf.gather(contexts, candidates))
            truth = tf.broadcast_to([1.0, 0.0], tf.shape(logits))
            loss = tf.reduce_sum(tf.nn.sigmoid_cross_entropy_with_logits(truth, logits))
        grad = tape.gradient(loss, table)
        traced.append([ids.shape, vectors.shape, logits.shape, isinstance(grad, tf.IndexedSlices)])
        table.scatter_sub(tf.IndexedSlices(0.5 * grad.values, grad.indices))
        return loss, grad.indices, tf.convert_to_tensor(grad)

    steps = [learn(text) for text in ("The cat sat", "the dog ran the long way home")]
    unit = tf.math.l2_normalize(table, axis=1)
    nearest = tf.math.top_k(tf.linalg.matvec(unit, unit[2]), k=3)
    return [traced, steps, table, nearest.values, tf.gather(["?", *words], nearest.indices)]


def placeholders_and_a_session(tf):
    rng = np.random.default_rng(12)
    v1 = tf.compat.v1
    with tf.Graph().as_default():
        x = v1.placeholder(tf.float32, shape=[None, 2, 3], name="x")
        y = v1.placeholder(tf.float32, shape=[None])
        rate = v1.placeholder_with_default(0.1, shape=[])
        w = tf.Variable(_normal(rng, 6, 1), name="w")
        dims = tf.shape(x)
        by_wildcard = tf.reshape(x, [-1, 6])
        by_batch = tf.reshape(tf.reverse(x, [2]), [dims[0], -1])
        prediction = tf.squeeze(tf.matmul(by_wildcard + by_batch, w), [1])
        loss = tf.reduce_mean(tf.square(prediction - y))
        (grad,) = tf.gradients(loss, [w])
        with tf.control_dependencies([loss]):
            update = v1.assign_sub(w, rate * grad)
        static = [t.get_shape() for t in (x, dims, by_wildcard, by_batch, prediction, grad)]
        static += [x.name, tf.executing_eagerly()]
        with v1.Session() as session:
            session.run(v1.global_variables_initializer())
            history = []
            for size in (5, 3, 5):
                feed = {x: _normal(rng, size, 2, 3), y: _normal(rng, size)}
                history.append(session.run([loss, dims, update], feed_dict=feed))
            frozen = session.run({"w": update, "loss": loss}, {**feed, rate: 0.0})
            single = prediction.eval({"x:0": np.ones((1, 2, 3))})
            try:
                session.run(prediction, {x: np.ones((4, 6))})
            except ValueError:
                static.append("wrong shape refused")
    return [static, history, frozen, single, tf.executing_eagerly()]


def dense_layer_for_any_rank(tf):
    rng = np.random.default_rng(13)
    kernel, traced = tf.Variable(_normal(rng, 3, 2)), []

    @tf.function(input_signature=[tf.TensorSpec(None, tf.float32)])
    def project(x):
        leading = tf.shape(x)[:-1]
        rows = tf.ensure_shape(tf.reshape(x, [-1, tf.shape(x)[-1]]), [None, 3])
        y = tf.reshape(rows @ kernel, tf.concat([leading, [2]], axis=0))
        outer_axes = tf.range(tf.rank(y) - 1)
        centred = y - tf.reduce_mean(y, axis=outer_axes, keepdims=True)
        mirrored = tf.reverse(y, outer_axes)
        swapped = tf.cond(tf.rank(y) > 1, lambda: tf.transpose(y), lambda: y[tf.newaxis])
        traced.append([x.shape.rank, bool(x.shape), x.shape.is_compatible_with([5, 3])])
        traced[-1] += [t.shape for t in (leading, rows, y, centred, mirrored, tf.size(x))]
        return centred, mirrored, tf.shape(swapped, out_type=tf.int64)

    results = [project(_normal(rng, *shape)) for shape in [(3,), (4, 3), (2, 3, 3), (2, 1, 2, 3)]]
    with tf.GradientTape() as tape:
        loss = tf.reduce_sum(project(_normal(rng, 2, 2, 3))[0] ** 2)
    try:
        project(tf.ones([2, 4]))
    except tf.errors.InvalidArgumentError:
        results.append("wrong width refused")
    return [traced, results, tape.gradient(loss, kernel)]


def quantised_training_with_custom_gradient(tf):
    rng = np.random.default_rng(14)
    w, spacing, traced = tf.Variable(_normal(rng, 4, 2)), tf.Variable(0.3), []

    @tf.custom_gradient
    def quantise(values, step):
        ratio = values / step
        levels = tf.clip_by_value(tf.round(ratio), -4, 3)

        def backward(upstream):
            inside = tf.logical_and(ratio >= -4, ratio <= 3)
            for_step = tf.reduce_sum(upstream * tf.where(inside, levels - ratio, levels))
            damping = tf.math.rsqrt(tf.cast(tf.size(values), tf.float32))
            return tf.where(inside, upstream, tf.zeros_like(upstream)), for_step * damping

        return levels * step, backward

    @tf.function
    def epoch(dataset):
        traced.append(dataset.element_spec)
        total, rows = 0.0, 0
        for x, y in dataset:
            with tf.GradientTape() as tape:
                error = quantise(x @ quantise(w, spacing), tf.constant(0.5)) - y
                loss = tf.reduce_mean(tf.where(abs(error) < 1, error**2 / 2, abs(error) - 0.5))
            dw, dspacing = tape.gradient(loss, (w, spacing))
            w.assign_sub(0.2 * dw)
            spacing.assign_sub(0.02 * dspacing)
            total += loss * tf.cast(tf.shape(x)[0], tf.float32)
            rows += tf.shape(x)[0]
        return total / tf.cast(rows, tf.float32), rows

    examples = tf.data.Dataset.from_tensor_slices((_normal(rng, 11, 4), _normal(rng, 11, 2)))
    batched = [examples.batch(4), examples.skip(2).batch(5), examples.batch(4, drop_remainder=True)]
    history = [epoch(dataset) for dataset in batched]
    return [traced, history, w, spacing, tf.cast(tf.round(w / spacing), tf.int8)]
