"""TensorFlow 1 programs that build and train."""

import contextlib

import numpy as np

from tfmini_tests.parity.answers import says


def _data(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(np.float32)


@contextlib.contextmanager
def _session(tf):
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        tf.compat.v1.set_random_seed(7)
        yield tf.compat.v1, session


def a_seeded_network_with_dropout_has_the_same_losses(tf):
    with _session(tf) as (v1, session):
        x, keep = v1.placeholder(tf.float32, [None, 4]), v1.placeholder_with_default(1.0, [])
        with v1.variable_scope("net", regularizer=tf.nn.l2_loss):
            h = v1.nn.xw_plus_b(x, v1.get_variable("w", [4, 8]), v1.get_variable("b", [8]))
        out = v1.nn.dropout(tf.tanh(h), keep) @ v1.Variable(v1.truncated_normal([8, 3]))
        loss = tf.reduce_mean(tf.square(out - 1)) + sum(v1.get_collection("regularization_losses"))
        count = v1.train.get_or_create_global_step()
        step = v1.train.AdamOptimizer(0.1).minimize(loss, count)
        session.run(v1.global_variables_initializer())
        losses = [session.run([step, loss], {x: _data(5, 4), keep: 0.7})[1] for _ in range(4)]
        return losses, session.run(count), [v.name for v in v1.global_variables()]


def optimizers_take_dense_and_sparse_gradients(tf):
    train = tf.compat.v1.train
    with _session(tf) as (v1, session):
        variables, steps = [], []
        for optimizer in [
            train.GradientDescentOptimizer(0.1),
            train.MomentumOptimizer(0.1, 0.9, use_nesterov=True),
            train.AdagradOptimizer(0.1),
            train.AdadeltaOptimizer(1.0),
            train.RMSPropOptimizer(0.1, momentum=0.5, centered=True),
            train.AdamOptimizer(0.1),
        ]:
            w, table = tf.Variable(_data(2)), tf.Variable(_data(4, 2, seed=1))
            loss = tf.reduce_sum(tf.square(tf.gather(table, [3, 0, 3]) * w - 1))
            steps.append(optimizer.minimize(loss, var_list=[w, table]))
            variables.append([w, table])
        session.run(v1.global_variables_initializer())
        for _ in range(3):
            session.run(steps)
        return session.run(variables), [v.name for v in v1.global_variables()]


def update_rules_are_op_types(tf):
    given = {"lr": 0.1, "beta1": 0.9, "beta2": 0.99, "beta1_power": 0.8, "beta2_power": 0.7}
    given |= {"epsilon": 0.01, "rho": 0.8, "momentum": 0.5, "l1": 0.1, "l2": 0.2}
    given |= {"l2_shrinkage": 0.3, "lr_power": -0.5}
    rules = {
        "AdaMax": "m v: beta1_power lr beta1 beta2 epsilon",
        "AdamWithAmsgrad": "m v vhat: beta1_power beta2_power lr beta1 beta2 epsilon",
        "Adadelta": "accum accum_update: lr rho epsilon",
        "AdagradV2": "accum: lr epsilon",
        "CenteredRMSProp": "mg ms mom: lr rho momentum epsilon",
        "Ftrl": "accum linear: lr l1 l2 lr_power",
        "FtrlV2": "accum linear: lr l1 l2 l2_shrinkage lr_power",
        "KerasMomentum": "accum: lr momentum",
        "RMSProp": "ms mom: lr rho momentum epsilon",
    }
    found = {}
    for at, (name, inputs) in enumerate(rules.items()):
        slots, numbers = (part.split() for part in inputs.split(":"))
        for op in [f"ResourceApply{name}", f"ResourceSparseApply{name}"][: 1 + (at > 1)]:
            state = {key: tf.Variable([0.3, 0.6, 0.2]) for key in ("var", *slots)}
            more = {"indices": [2, 0], "grad": [1.0, -2]} if "Sparse" in op else {}
            more |= {key: given[key] for key in numbers} | {k: v.handle for k, v in state.items()}
            more |= {"multiply_linear_by_lr": True} if name == "Ftrl" else {}
            getattr(tf.raw_ops, op)(**{"grad": [1.0, -2, 0.01]} | more)
            found[op] = list(state.values())
    return found


def initializers_give_the_same_draws(tf):
    with _session(tf) as (v1, session):
        made = [
            v1.glorot_normal_initializer(),
            v1.variance_scaling_initializer(2.0, "fan_out", "untruncated_normal"),
            v1.orthogonal_initializer(seed=3),
            v1.initializers.he_uniform(),
            v1.random_uniform_initializer(-1, 1),
            v1.random_normal_initializer(),
            v1.constant_initializer([1, 2]),
            v1.ones_initializer,
        ]
        variables = [v1.get_variable(f"v{n}", [2, 2, 3], None, x) for n, x in enumerate(made)]
        start, found = v1.global_variables_initializer(), []
        for _ in range(2):
            session.run(start)
            found.append(session.run(variables))
        return found


def each_session_starts_the_draws_again(tf):
    with _session(tf) as (v1, first), v1.Session() as second:
        draw = v1.random_uniform([])
        return [each.run(draw) for each in (first, first, second, first)]


def scopes_name_variables_and_tensors(tf):
    with _session(tf) as (v1, _):
        names = []
        for _ in range(2):
            with v1.variable_scope("a", reuse=v1.AUTO_REUSE) as outer, v1.name_scope("n") as scope:
                with v1.variable_scope(None, "layer"), v1.variable_scope(None, "inner"):
                    names.append(v1.get_variable("w", []).name)
                with v1.variable_scope(None, "layer"):
                    names.append(v1.get_variable("w", []).name)
                names += [v1.Variable(1).name, v1.add(1, 2, name=scope).name]
        with v1.variable_scope("b"), v1.variable_scope(outer):
            names += [v1.get_variable("z", []).name, v1.nn.softmax([1.0], name="softmax").name]
        shared = v1.make_template("t", lambda: v1.get_variable("w", []))
        x = v1.placeholder(tf.float32, [1, 1])
        names += [y.name for y in (shared(), shared(), x, x + x, x * x, tf.matmul(x, x))]
        return names, [v.name for v in outer.trainable_variables()]


@says("a/w", "reuse")
def a_variable_is_not_made_twice(tf):
    with _session(tf) as (v1, _), v1.variable_scope("a"):
        return v1.get_variable("w", []), v1.get_variable("w", [])


def an_initial_value_is_fed(tf):
    with _session(tf) as (v1, session):
        given = v1.placeholder(tf.float32, [2])
        v = v1.Variable(given, trainable=False, collections=[])
        session.run(v.initializer, {given: [1, 2]})
        return session.run(v), v1.global_variables()


def a_variable_that_must_be_fed_has_no_value_before(tf):
    with _session(tf) as (v1, session):
        return session.run(v1.Variable(v1.placeholder(tf.float32, [2])))


def a_branch_waits_for_an_operation_and_gives_one(tf):
    with _session(tf) as (v1, session):
        training, x = v1.placeholder(tf.bool, []), v1.placeholder(tf.float32, [])
        averages, count = v1.train.ExponentialMovingAverage(0.5), tf.Variable(0)
        update = averages.apply([x])

        def updated():
            with tf.control_dependencies([update]):
                return tf.identity(x)

        y = v1.cond(training, updated, lambda: x)
        maybe = v1.cond(training, lambda: tf.group(count.assign_add(1)), tf.no_op)
        session.run(v1.global_variables_initializer())
        flags = [session.run([y, maybe], {training: on, x: 8}) for on in (True, False)]
        return flags, session.run([averages.average(x), count]), len(v1.global_variables())


def tensors_and_variables_are_found_in_lists(tf):
    with _session(tf) as (v1, _):
        a, b, x = tf.Variable(1.0), tf.Variable([1, 2]), tf.constant(1.0)
        return a in [b], b in v1.trainable_variables(), x in [x + 1, tf.constant("a"), x], a != a


def an_op_shows_its_type_and_inputs(tf):
    def body(x):
        results = [tf.nn.softmax(x), tf.nn.softmax(x, 1), tf.sigmoid(x), tf.identity(x)]
        results += [tf.stop_gradient(x), tf.nn.log_softmax(x), tf.nn.relu(x, name="r")]
        seen.extend((y.op.type, [each.name for each in y.op.inputs]) for y in results)
        return results[-1] * 2

    seen = []
    graph = tf.function(body).get_concrete_function(tf.TensorSpec([None, 3])).graph
    types = [op.type for op in graph.get_operations()]
    return seen, types, graph.get_tensor_by_name("r:0").shape, graph.unique_name("r")


def sparse_tensors_are_fed_and_fetched(tf):
    with _session(tf) as (v1, session):
        x = v1.sparse_placeholder(tf.int32)
        found = session.run(x, {x: v1.SparseTensorValue([[0, 1]], [4], [1, 2])})
        return type(found).__name__, found
