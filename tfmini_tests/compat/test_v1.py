"""TensorFlow 1 graphs and sessions, and tf.gradients."""

from concurrent.futures import ThreadPoolExecutor

import pytest

import tfmini.compat.v1 as tf


@pytest.fixture
def session():
    with tf.Graph().as_default(), tf.Session() as made:
        yield made


def test_eager_tensors_are_fetched():
    reversed_ = tf.Session().run(tf.reverse_v2([1, 2, 3], tf.constant([0], tf.int64)))
    assert reversed_.tolist() == [3, 2, 1]
    with pytest.raises(RuntimeError, match="disable_eager_execution"):
        tf.placeholder(tf.int32)


def test_the_global_graph():
    try:
        tf.disable_eager_execution()
        old = tf.placeholder(tf.int32)
        tf.reset_default_graph()
        x = tf.placeholder(tf.int32)
        assert not tf.executing_eagerly() and x.graph is tf.get_default_graph()
        assert tf.Session().run(x * 2, {x: 4}) == 8
        with pytest.raises(ValueError, match="another graph"):
            tf.Session().run(old)
    finally:
        tf.enable_eager_execution()


def test_feeds_and_nested_fetches(session):
    x, y = tf.placeholder(tf.float32, [None], name="x"), tf.placeholder(tf.string, name="y")
    doubled = x * 2
    got = session.run({"a": [doubled, ("x:0", tf.no_op())], "y": y}, {x: [1], "y:0": "text"})
    assert got == {"a": [[2.0], ([1.0], None)], "y": b"text"}
    assert (doubled + 1).eval({doubled: [5, 6]}).tolist() == [6, 7]
    with pytest.raises(tf.errors.InvalidArgumentError, match="must feed.*'x:0'"):
        session.run(doubled)
    with pytest.raises(ValueError, match="has shape"):
        session.run(doubled, {x: 1})
    with pytest.raises(TypeError, match="not a tensor"):
        session.run([3])
    session.close()
    with pytest.raises(RuntimeError, match="closed"):
        session.run(doubled, {x: [1]})


def test_a_constant_is_fed_unless_it_was_built_in(session):
    a, size, default = tf.constant(2), tf.constant(2), tf.placeholder_with_default(2, [])
    assert session.run(a * 3 + 1, {a: 5}) == 16
    chosen = tf.cond(a > 3, lambda: 1, lambda: 0)
    assert session.run(chosen, {a: 5}) == 1
    with pytest.raises(ValueError, match="cannot be fed"):
        session.run(tf.zeros([size + 1]), {size: 5})
    zeros = tf.zeros([default + 1])
    assert [len(session.run(zeros, feed)) for feed in ({}, {default: 4})] == [3, 5]


def test_only_what_is_fetched_is_assigned(session):
    v = tf.Variable(1)
    up, down, reset = v.assign_add(2), tf.assign_sub(v, 1), tf.global_variables_initializer()
    later = v * 10
    with tf.control_dependencies([up]):
        after = tf.identity(v)
    assert [session.run(x) for x in (v, later, up, up, down, v, after)] == [1, 10, 3, 5, 4, 4, 6]
    tf.group(up, down).run()
    assert v.eval() == 7
    session.run(reset)
    assert session.run(v) == 1


def test_effects_run_when_they_are_needed(session, capsys):
    v, x = tf.Variable(0), tf.placeholder(tf.int32, [])

    @tf.function
    def counted(x):
        y = x + 1
        v.assign_add(1)
        return y

    first, _, shown = counted(x), counted(x), tf.print(x)
    total = tf.while_loop(lambda i: i < x, lambda i: [i + v.assign_add(1)], [0])
    assert (session.run(first, {x: 1}), session.run(v), capsys.readouterr().err) == (2, 1, "")
    assert session.run([total, shown], {x: 4}) == [5, None]
    assert (session.run(v), capsys.readouterr().err) == (3, "4\n")


def test_each_run_draws_anew(session):
    noise = tf.random.normal([])
    v = tf.Variable(tf.random.normal([]))
    first, again = session.run([noise, noise])
    assert first == again != session.run(noise)
    assert session.run(v) == session.run(v)


def test_gradients(session):
    x, w = tf.placeholder(tf.float32, []), tf.Variable(3.0)
    square = x * x
    y = tf.cond(x > 0, lambda: square * x * w, lambda: x)
    dx, dw = tf.gradients(y, [x, w])
    second, stopped = tf.gradients(dx, x), tf.gradients(square * x, x, stop_gradients=square)
    seeded = tf.gradients([square, x], [x], grad_ys=[10.0, None])
    assert session.run([dx, dw, second, stopped, seeded], {x: 2}) == [36, 8, [36], [4], [41]]
    assert tf.gradients(square, w) == [None]
    assert session.run(tf.gradients(square, w, unconnected_gradients="zero")) == [0]


def test_gradients_in_a_function():
    outside = tf.constant([1.0, 2.0])

    @tf.function
    def slopes(x):
        y = x
        for a in outside:
            y = y * a * x
        return tf.gradients(y, [x, outside])

    assert [g.numpy().tolist() for g in slopes(tf.constant(2.0))] == [24, [16, 8]]
    with pytest.raises(RuntimeError, match="GradientTape"):
        tf.gradients(outside, outside)


def test_control_dependencies_keep_a_check_in_a_function():
    @tf.function
    def run(i):
        with tf.control_dependencies([tf.gather([1, 2], i), None]):
            return i + 1

    assert int(run(tf.constant(1))) == 2
    with pytest.raises(tf.errors.InvalidArgumentError):
        run(tf.constant(5))


def test_an_assertion_runs_as_a_control_dependency(session):
    x = tf.placeholder(tf.int32, [])
    with tf.control_dependencies([tf.debugging.assert_positive(x)]):
        checked = x + 1
    assert session.run(x + 1, {x: -1}) == 0
    with pytest.raises(tf.errors.InvalidArgumentError):
        session.run(checked, {x: -1})


def test_a_variable_has_an_initializer_of_its_own():
    assert tf.Variable(0).initializer is None
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        a, b = tf.Variable(1), tf.Variable(2)
        session.run([a.assign(5), b.assign(6)])
        session.run(a.initializer)
        assert session.run([a, b]) == [1, 6]


def test_a_draw_after_a_deep_network_runs_only_when_fetched():
    generator = tf.random.Generator.from_seed(1)
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        x = h = tf.compat.v1.placeholder(tf.float32, [None])
        for _ in range(60):
            h = h + h * 0
        noise = generator.normal(tf.shape(h))
        before = session.run(generator.state).tolist()
        assert session.run(h, {x: [1.0]}).tolist() == [1.0]
        assert session.run(generator.state).tolist() == before
        assert session.run(noise, {x: [1.0]}) != session.run(noise, {x: [1.0]})


def test_named_results_are_fetched_and_fed_by_name():
    v1 = tf.compat.v1
    with tf.Graph().as_default(), v1.Session() as session:
        x = v1.placeholder(tf.float32, [None], name="x")
        with v1.name_scope("layer"):
            hidden = v1.multiply(x, v1.constant(2.0, name="two"), name="hidden")
        outputs = [v1.reverse_v2(hidden, [0], name="y") for _ in range(2)]
        assert [each.name for each in outputs] == ["y:0", "y_1:0"]
        assert session.run("y:0", {"x:0": [1, 2]}).tolist() == [4, 2]
        assert session.run("y:0", {"layer/hidden:0": [5, 6]}).tolist() == [6, 5]
        assert session.run("y:0", {x: [1], "layer/two:0": 3}).tolist() == [3]


def test_disable_v2_behavior_gives_dimensions_and_is_undone():
    try:
        tf.disable_v2_behavior()
        x = tf.placeholder(tf.float32, [None, 3])
        assert [size.value for size in x.shape] == [None, 3] and x.shape[1].value == 3
        w = tf.get_variable("w", [x.shape[1], 2])
        assert tf.Session().run(tf.reshape(x @ w, [-1]), {x: [[0, 0, 0]]}).tolist() == [0, 0]
    finally:
        tf.enable_v2_behavior()
        tf.reset_default_graph()
    assert tf.executing_eagerly() and type(tf.ones([2]).shape[0]) is int


def test_sessions_in_threads_keep_their_variables_apart(session):
    v = tf.Variable(0)
    up = v.assign_add(1)

    def count(steps):
        own = tf.Session(graph=session.graph)
        return [own.run(up) for _ in range(steps)][-1]

    assert list(ThreadPoolExecutor(2).map(count, [200, 300])) == [200, 300]
    assert session.run(v) == 0


def test_a_training_step_is_one_piece_even_with_sparse_gradients(session):
    ids, table = tf.placeholder(tf.int32, [None]), tf.get_variable("table", [5, 2])
    loss = tf.reduce_sum(tf.nn.dropout(tf.gather(table, ids), 0.5) * tf.Variable(1.0))
    step = tf.train.AdagradOptimizer(0.1).minimize(loss, tf.train.get_or_create_global_step())
    session.run([loss, step], {ids: [1, 1, 3]})
    ((plan, *_),) = session._plans.values()
    assert plan.compiles_whole


def test_a_failed_initializer_leaves_no_blank_value(session):
    at = tf.placeholder(tf.int32, [])
    v = tf.Variable(tf.gather([1.0, 2.0], at))
    with pytest.raises(tf.errors.InvalidArgumentError):
        session.run(v.initializer, {at: 5})
    with pytest.raises(tf.errors.FailedPreconditionError, match="initializer"):
        session.run(v)


def test_a_seed_belongs_to_its_graph():
    def draw(seed):
        with tf.Graph().as_default():
            if seed:
                tf.set_random_seed(seed)
            return tf.Session().run(tf.random_normal([4])).tolist()

    tf.set_random_seed(None)
    assert draw(1) == draw(1) != draw(None) != draw(None)


def test_a_tensor_is_fed_though_a_shape_that_follows_from_it_was_built_in(session):
    rate = tf.constant(0.5)
    y = tf.ones([2]) * rate
    assert session.run(y + tf.zeros(tf.shape(y)), {rate: 2}).tolist() == [2, 2]


def test_each_session_has_its_own_mutable_table():
    with tf.Graph().as_default():
        table = tf.lookup.experimental.MutableHashTable(tf.string, tf.int64, -1)
        insert, remove = table.insert(["a", "b"], [1, 2]), table.remove(["a"])
        found = table.lookup(tf.constant(["a", "b"]))
        first, second = tf.compat.v1.Session(), tf.compat.v1.Session()
        first.run(insert)
        assert first.run(found).tolist() == [1, 2] and second.run(found).tolist() == [-1, -1]
        first.run(remove)
        assert first.run(found).tolist() == [-1, 2] and second.run(table.size()) == 0
