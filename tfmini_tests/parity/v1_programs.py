"""TensorFlow 1 programs that read data, measure, log and save."""

import glob
import os
import tempfile

import numpy as np

from tfmini_tests.parity.v1_training import _data, _session


def losses_are_weighted_reduced_and_collected(tf):
    with _session(tf) as (v1, session):
        x, y, weights = _data(3, 2), np.eye(2, dtype=np.float32)[[0, 1, 1]], [[1.0], [0.0], [3.0]]
        losses = v1.losses
        found = [
            losses.mean_squared_error(y, x, weights),
            losses.absolute_difference(y, x, weights, reduction=losses.Reduction.MEAN),
            losses.huber_loss(y, x, 2.0, 0.5, reduction=losses.Reduction.SUM),
            losses.hinge_loss(y, x, reduction=losses.Reduction.SUM_OVER_BATCH_SIZE),
            losses.log_loss(y, tf.sigmoid(x)),
            losses.sigmoid_cross_entropy(y, x, label_smoothing=0.2),
            losses.softmax_cross_entropy(y, x, [1.0, 0, 2], 0.1),
            losses.sparse_softmax_cross_entropy([[0], [1], [1]], x, weights),
        ]
        return session.run([found, losses.get_total_loss()])


def metrics_add_up_batches(tf):
    with _session(tf) as (v1, session):
        x = v1.placeholder(tf.float32, [None])
        names = "accuracy precision recall mean_absolute_error root_mean_squared_error"
        pairs = [getattr(v1.metrics, name)([1.0, 0, 1], x, [1, 2, 1]) for name in names.split()]
        values, updates = zip(*pairs, v1.metrics.mean(x))
        session.run(v1.local_variables_initializer())
        found = [session.run(updates, {x: batch}) for batch in ([1, 1, 0], [1, 0, 1])]
        return found, session.run(values), v1.global_variables()


def schedules_follow_the_step(tf):
    with _session(tf) as (v1, session):
        step = v1.placeholder(tf.int64, [])
        rates = [
            v1.train.exponential_decay(0.1, step, 4, 0.5, staircase=True),
            v1.train.natural_exp_decay(0.1, step, 4, 0.5),
            v1.train.inverse_time_decay(0.1, step, 4, 0.5),
            v1.train.polynomial_decay(0.1, step, 4, 0.01, 2.0, cycle=True),
            v1.train.cosine_decay(0.1, step, 8, 0.1),
            v1.train.piecewise_constant(step, [4, 6], [1.0, 0.5, 0.1]),
        ]
        return [session.run(rates, {step: n}) for n in (0, 4, 5, 9)]


def iterators_start_again_and_switch(tf):
    with _session(tf) as (v1, session):
        count, handle = v1.placeholder(tf.int64, []), v1.placeholder(tf.string, [])
        fed = v1.data.Dataset.range(count).batch(2).make_initializable_iterator()
        once = v1.data.make_one_shot_iterator(v1.data.Dataset.range(10, 20).shuffle(5).batch(2))
        either = v1.data.Iterator.from_string_handle(handle, once.output_types).get_next()
        shared = v1.data.Iterator.from_structure(tf.int64, tf.TensorShape([]))
        start, following, found = (
            shared.make_initializer(tf.data.Dataset.range(2)),
            fed.get_next(),
            [],
        )
        for n in (3, 1):
            session.run([fed.initializer, start], {count: n})
            try:
                while True:
                    found.append(session.run(following))
            except tf.errors.OutOfRangeError:
                found.append(session.run(shared.get_next()))
        name = session.run(once.string_handle())
        return found, [session.run(either, {handle: name}) for _ in range(2)], following.name


def an_iterator_needs_its_initializer(tf):
    with _session(tf) as (v1, session):
        return session.run(v1.data.make_initializable_iterator(tf.data.Dataset.range(2)).get_next())


def summaries_reach_an_event_file(tf):
    with _session(tf) as (v1, session), tempfile.TemporaryDirectory() as folder:
        x = v1.placeholder(tf.float32, [None], name="x")
        with v1.name_scope("net"):
            v1.summary.scalar("mean loss", tf.reduce_mean(x))
            v1.summary.histogram("values", x)
        v1.summary.image("seen", tf.reshape(x, [1, 2, 2, 1]))
        with v1.summary.FileWriter(folder, session.graph) as writer:
            writer.add_summary(session.run(v1.summary.merge_all(), {x: [-1, 0, 2, 2]}), 3)
        events = list(v1.train.summary_iterator(*glob.glob(f"{folder}/*")))
    values, nodes = events[-1].summary.value, v1.GraphDef.FromString(events[1].graph_def).node
    counts = values[1].histo
    found = values[0].simple_value, list(counts.bucket), list(counts.bucket_limit)
    return [each.tag for each in values], found, events[-1].step, nodes[0].name


def saver_rotates_and_training_resumes_from_the_meta_graph(tf):
    with tempfile.TemporaryDirectory() as folder:
        with _session(tf) as (v1, session):
            x = v1.placeholder(tf.float32, [None, 2], name="x")
            loss = tf.reduce_sum(tf.square(x @ v1.get_variable("w", [2, 1]) - 1), name="loss")
            count = v1.train.get_or_create_global_step()
            step = v1.train.AdamOptimizer(0.1).minimize(loss, count)
            saver = v1.train.Saver(max_to_keep=2)
            session.run(v1.global_variables_initializer())
            for _ in range(3):
                session.run(step, {x: _data(4, 2)})
                saver.save(session, f"{folder}/model", count)
        with _session(tf) as (v1, session):
            path = tf.train.latest_checkpoint(folder)
            v1.train.import_meta_graph(f"{path}.meta").restore(session, path)
            fetches = ["loss:0", *v1.get_collection("train_op")]
            losses = [session.run(fetches, {"x:0": _data(4, 2)})[0] for _ in range(3)]
            trainable = [v.name for v in v1.trainable_variables()]
            count = session.run(v1.train.get_global_step())
        return losses, trainable, count, sorted(os.listdir(folder)), tf.train.list_variables(path)


def a_frozen_graph_becomes_a_function(tf):
    with _session(tf) as (v1, session):
        x = v1.placeholder(tf.float32, [None, 2], name="x")
        a, b = tf.split(v1.nn.xw_plus_b(x, v1.get_variable("w", [2, 2]), [1.0, 2]), 2, 1)
        v1.cond(tf.reduce_sum(a) > 0, lambda: a, lambda: b * 2, name="c")
        tf.identity(v1.while_loop(lambda y: y[0, 0] < 9, lambda y: y + abs(b) + 1, [a]), "y")
        session.run(v1.global_variables_initializer())
        frozen = v1.graph_util.convert_variables_to_constants(session, session.graph_def, ["y"])
    wrapped = v1.wrap_function(lambda: tf.graph_util.import_graph_def(frozen, name=""), [])
    inlined = tf.function(lambda x: tf.import_graph_def(frozen, {"x:0": x}, ["y:0"]))
    return wrapped.prune("x:0", "y:0")(tf.constant(_data(3, 2))), inlined(_data(1, 2))


def a_wrapped_function_keeps_its_variables(tf):
    def counted(x, scale):
        total = tf.Variable(1.0)
        return total.assign_add(x * scale)

    add = tf.compat.v1.wrap_function(counted, [tf.TensorSpec([]), 2.0])
    return [add(tf.constant(1.0)) for _ in range(2)]


def a_trace_has_a_graph_def_and_a_function_def(tf):
    traced = tf.function(lambda x: tf.sin(x, "s") * x).get_concrete_function(tf.TensorSpec([2]))
    nodes = traced.graph.as_graph_def().node
    inner = sorted(node.op for node in traced.function_def.node_def)
    return [node.op for node in nodes], nodes[1].name, nodes[-1].name, inner


def old_arguments_go_by_position(tf):
    v1, x = tf.compat.v1, _data(1, 3, 3, 2)
    return [
        v1.argmax(x, 1, None, None, tf.int32),
        v1.nn.conv2d(x, _data(2, 2, 2, 1), [1, 1, 1, 1], "SAME", True, "NHWC"),
        v1.nn.max_pool(value=x, ksize=2, strides=1, padding="VALID"),
        v1.nn.moments(x, [1], None, None, True),
        v1.nn.fused_batch_norm(x, [1.0, 2], [0.0, 1]),
        v1.pad([1], [[1, 0]], "CONSTANT", None, 5),
        v1.shape(x, None, tf.int64),
        v1.image.resize_images(x[0], [2, 5]),
        v1.image.resize_bilinear(x, [5, 4], align_corners=True),
        v1.image.resize(x, [4, 4], v1.image.ResizeMethod.NEAREST_NEIGHBOR),
        v1.div(-7, 2),
        v1.string_split(["a,b;c"], ",;").values,
        v1.strings.split(["a b"]).indices,
        v1.scatter_update(tf.Variable([1, 2]), [1], [5]),
    ]
