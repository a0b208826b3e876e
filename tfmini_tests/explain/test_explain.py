"""tf.explain, and the warning on repeated retracing or recompiling."""

import pytest

import tfmini as tf
from tfmini_tests.support import compiles, raises


def last(report, op):
    return [row for row in report.rows if row.op == op][-1]


def shapes(report, op):
    row = last(report, op)
    return row.static_shape, row.runtime_shape


def signature(*sizes):
    return tf.function(input_signature=[tf.TensorSpec(list(each)) for each in sizes])


@signature(["batch", None, 64])
def heads(x):
    return tf.reshape(x, [tf.shape(x)[0], -1, 8]) + 1


def test_rows_have_source_symbols_and_runtime_shapes():
    x = tf.ones([3, 2, 64])
    with compiles(0):
        report = tf.explain(heads, x)
    assert shapes(report, "reshape") == ("(batch, 8*x_1, 8)", "(3, 16, 8)")
    assert last(report, "reshape").source.text.startswith("return tf.reshape")
    assert last(report, "shape").note == "= [batch, x_1, 64]"
    assert str(report).startswith("heads: one piece, ") and "XLA" in report.pieces[0].engine
    assert "run-time" in str(report) and "run-time" not in str(tf.explain(heads))


def test_every_kind_of_function_is_taken():
    class Model(tf.Module):
        @tf.function
        def __call__(self, x, times=2):
            return tf.tile(x, [times])

    model, spec = Model(), tf.TensorSpec(["n"])
    concrete = model.__call__.get_concrete_function(spec)
    for function in (model, model.__call__, concrete, lambda x: tf.tile(x, [2])):
        assert shapes(tf.explain(function, spec), "tile") == ("(2*n,)", "")
    assert shapes(tf.explain(concrete, tf.ones([3])), "tile") == ("(2*n,)", "(6,)")
    assert shapes(tf.explain(model, spec, times=3), "tile")[0] == "(3*n,)"
    with raises(TypeError, "function", "must be callable"):
        tf.explain(3)
    with raises(TypeError, "does not fit"):
        tf.explain(heads, tf.ones([3]))


def test_a_size_from_data_is_marked_and_cuts_the_graph():
    report = tf.explain(signature([None])(lambda x: tf.boolean_mask(x, x > 0) * 2), [1.0, -1, 2])
    assert shapes(report, "multiply") == ("(n1,)", "(2,)")
    assert sum("n1 unknown from here: data decides it" in row.note for row in report.rows) == 1
    assert "XLA" in report.pieces[0].engine and report.pieces[1].engine == "run on the host"
    assert "Cut because data decides the shape" in str(report)


def test_nothing_changes_and_no_effect_runs(capfd):
    count, calls = tf.Variable(1), []

    @tf.function
    def step():
        count.assign_add(2)
        tf.print("printed")
        n = tf.py_function(lambda: calls.append(1) or 4, [], tf.int32)
        return tf.range(count), tf.zeros([n]), tf.where(tf.random.uniform([50]) > 0.5)

    tf.random.set_seed(3)
    report = tf.explain(step)
    assert int(count) == 1 and not calls and capfd.readouterr() == ("", "")
    assert last(report, "range").runtime_shape == "(3,)"
    assert last(report, "fill").runtime_shape == "(?,)"
    assert last(report, "where").runtime_shape == str(step()[2].shape)


def test_branches_and_loops():
    @signature(["n"])
    def grow(x):
        x = x[:1] if x[0] > 0 else x
        while tf.reduce_sum(x) < 5:
            tf.autograph.experimental.set_loop_options(shape_invariants=[(x, [None])])
            x = tf.concat([x, x], 0)
        return x

    report = tf.explain(grow, tf.ones([3]))
    assert last(report, "cond").runtime_shape == "(1,)"
    assert last(report, "if false:").note == "not taken"
    assert last(report, "concat").runtime_shape == "(2,)" and last(report, "concat").depth == 2
    assert last(report, "while_loop").runtime_shape.endswith("(8,)")
    assert "its branches differ in shape" in [piece.why for piece in report.pieces]


def test_a_distributed_step_shows_its_first_replica():
    strategy = tf.distribute.MirroredStrategy([f"CPU:{i}" for i in range(4)])
    (batch,) = strategy.experimental_distribute_dataset(tf.data.Dataset.range(7).batch(7))

    def step(x):
        replica = tf.distribute.get_replica_context()
        return replica.all_gather(x, 0), tf.ones([replica.all_reduce("SUM", x[0])])

    report = tf.explain(lambda batch: strategy.run(step, (batch,)), batch)
    assert report.error is None and report.pieces[0].engine == "run on each replica"
    assert "from replica to replica" in last(report, "each replica:").note
    assert shapes(report, "all_reduce") == ("()", "()")
    assert shapes(report, "all_gather") == ("(n2,)", "(?,)")


def test_a_failed_trace_shows_the_rows_before_it():
    inner = tf.function(lambda y: tf.reshape(-y, [tf.shape(y)[0], 8, 9]))
    report = tf.explain(lambda x: inner(x * 2), tf.TensorSpec(["batch", 64]))
    ops = [row.op for row in report.rows]
    assert ops.index("multiply") < ops.index("negative") < ops.index("error")
    assert isinstance(report.error, ValueError) and "72*batch" in str(report)
    assert "tf.reshape(-y" in report.rows[-1].source.text


def test_a_misfit_in_the_call_is_shown_unless_its_result_is_unused():
    x, y = tf.ones([2]), tf.ones([3])
    report = tf.explain(signature([None], [None])(lambda x, y: -(x + y)), x, y)
    assert last(report, "add").runtime_shape == "fails" and "broadcast" in str(report.error)
    report = tf.explain(signature([None], [None])(lambda x, y: (x + y, -x)[1]), x, y)
    assert report.error is None and "unused" in last(report, "add").note


def test_a_long_graph_is_followed():
    def chain(x):
        for _ in range(1500):
            x = x + 1
        return tf.where(x > 1500)

    assert last(tf.explain(chain, tf.constant([0.0, 1.0])), "where").runtime_shape == "(1, 1)"


def test_html_escapes_the_users_text():
    v = tf.Variable(1.0, name="<script>")
    text = tf.explain(lambda: v * len("<img>"))._repr_html_()
    assert "<script" not in text and "<img" not in text and "&lt;img&gt;" in text


@pytest.mark.parametrize(
    ("argument", "words"),
    [
        (lambda n: n, ["`x` keeps changing (1, 2, 3, 4, 5)", "tf.constant(x)"]),
        (lambda n: {"rate": n / 2}, ["`x['rate']`", "2.5"]),
        (lambda n: tf.ones([n]), ["shape of `x`", "(5,)", "input_signature"]),
        (lambda n: [0] * n, ["structure of `x`", "a list of 5"]),
        (lambda n: tf.Module(), ["`x` is another object"]),
    ],
)
def test_retracing_warns_once(argument, words, caplog):
    f, kept = tf.function(lambda x: None), [argument(n) for n in range(1, 12)]
    for position, each in enumerate(kept):
        assert len(caplog.records) == (position >= 5)
        f(each)
    assert all(word in caplog.text for word in words), caplog.text
    assert "Retraced because" in str(tf.explain(f, kept[0]))


@pytest.mark.engine("xla")
def test_recompiling_warns_once_and_its_advice_fits(caplog):
    ragged, cache = (signature([2, "time"])(lambda x: x + 1) for _ in range(2))
    g = tf.function(lambda n: tf.ones([n]) * 2)
    for step, n in enumerate([3, 1, 4, 15, 9, 2, 6, 5, 8, 7, 11, 10], 1):
        ragged([[0.0] * n] * 2), cache([[0.0] * step] * 2), g(tf.constant(n))
    first, second, third = (record.getMessage() for record in caplog.records)
    assert "the size 'time' of `x` keeps changing (2, 6, 5, 8, 7)" in first and "Pad" in first
    assert "It grows at each call" in second and "Pad" not in second
    assert "the size given by `n`" in third
    assert "Recompiled because the size 'time'" in str(tf.explain(ragged))


@pytest.mark.parametrize(("engine", "calls"), [("auto", 1), ("xla", 2)])
def test_no_warning_where_compiling_costs_nothing_or_buckets_recur(engine, calls, caplog):
    tf.config.set_engine(engine)
    f = signature([2, "time"])(lambda x: x + 1)
    for n in sorted([*range(1, 14)] * calls):
        f(tf.constant([[0.0] * n] * 2))
    assert not caplog.records


@pytest.mark.engine("auto")
def test_the_engine_and_its_reason():
    f, x = tf.function(lambda x: x * 2), tf.ones([3])
    assert "one piece, run on NumPy until XLA pays" in str(tf.explain(f, x))
    for _ in range(200):
        f(x)
    assert "its calls have cost 12% of a compile" in str(tf.explain(f, x))
    for _ in range(3000):
        f(x)
    assert "compiled by XLA, as its calls have paid for that" in str(tf.explain(f, x))
    assert "as jit_compile asks" in str(tf.explain(tf.function(tf.exp, jit_compile=True), x))


def test_deliberate_traces_and_pipelines_do_not_warn(caplog):
    f = tf.function(lambda x: x + 1)
    for n in range(8):
        f.get_concrete_function(tf.TensorSpec([n]))
    assert len(list(tf.data.Dataset.range(12).map(tf.range).map(f))) == 12
    assert not caplog.records
