"""Keras's optimizers and their traced steps. Run this file to record TensorFlow's answers."""

import gc
import json
import weakref
from pathlib import Path

import numpy as np
import pytest

import tfmini as tf
from tfmini._core.context import HOST, setting
from tfmini._engine import compiler

RECORD = Path(__file__).with_name("keras_steps.json")
RULES = {
    "sgd": ("SGD", {}),
    "momentum": ("SGD", {"momentum": 0.9}),
    "nesterov": ("SGD", {"momentum": 0.9, "nesterov": True}),
    "adam": ("Adam", {}),
    "amsgrad": ("Adam", {"amsgrad": True, "beta_1": 0.7, "beta_2": 0.5, "epsilon": 0.01}),
    "adamw": ("AdamW", {}),
    "rmsprop": ("RMSprop", {}),
    "centered": ("RMSprop", {"centered": True, "momentum": 0.5, "rho": 0.8}),
}
OPTIONS = {
    "plain": {},
    "decay": {"weight_decay": 0.3},
    "clipnorm": {"clipnorm": 0.7},
    "clipvalue": {"clipvalue": 0.4},
    "global": {"global_clipnorm": 0.9},
    "ema": {"use_ema": True, "ema_momentum": 0.6, "ema_overwrite_frequency": 3},
    "accumulate": {"gradient_accumulation_steps": 2, "clipnorm": 0.5},
    "scale": {"loss_scale_factor": 4.0},
}
CASES = [
    f"{rule}-{option}-{form}"
    for rule in RULES
    for option in OPTIONS
    for form in ("dense", "sparse")
    # Keras fails on sparse gradients with these two.
    if not (form == "sparse" and option in ("accumulate", "scale"))
]


def train(tf, case, wrap=lambda step: step):
    """Five steps. Gives the variables, and the sum of each of the optimizer's own, in order."""
    rule, option, form = case.split("-")
    name, arguments = RULES[rule]
    optimizer = getattr(tf.keras.optimizers, name)(0.1, **arguments, **OPTIONS[option])
    rng = np.random.default_rng(0)
    table, scalar = tf.Variable(rng.normal(size=(4, 2)).astype("float32")), tf.Variable(0.5)

    @wrap
    def step(values, rows, slope):
        if form == "sparse":
            values = tf.IndexedSlices(values, rows, tf.constant([4, 2]))
        optimizer.apply_gradients([(values, table), (slope, scalar)])

    for i in range(5):
        values = tf.constant(rng.normal(size=(4, 2)).astype("float32"))
        step(values, tf.constant([i % 3, 3, i % 3, i % 2]), tf.constant(1.0 - i * 0.7))
    own = [np.sum(v.numpy()) for v in optimizer.variables]
    return [float(f"{x:.7g}") for x in (*table.numpy().ravel(), scalar.numpy(), *own)]


@pytest.fixture(scope="module")
def keras_steps():
    return json.loads(RECORD.read_text())


@pytest.mark.parametrize("case", CASES)
def test_steps_are_those_of_keras(case, keras_steps):
    with setting(device=HOST):
        np.testing.assert_allclose(train(tf, case), keras_steps[case], rtol=2e-5, atol=2e-6)


@pytest.mark.parametrize(
    "case",
    [
        *("sgd-clipnorm-sparse", "nesterov-ema-dense", "adam-accumulate-dense"),
        *("amsgrad-plain-sparse", "adamw-global-dense", "centered-clipvalue-sparse"),
    ],
)
def test_compiled_steps_make_their_slots_and_agree(case, keras_steps):
    found = train(tf, case, tf.function(jit_compile=True))
    np.testing.assert_allclose(found, keras_steps[case], rtol=2e-5, atol=2e-6)


def test_a_sparse_step_of_sgd_builds_nothing_of_the_tables_size():
    table, optimizer = tf.Variable(tf.ones([1000, 4])), tf.optimizers.SGD(0.5)

    @tf.function(input_signature=[tf.TensorSpec([None], tf.int64)])
    def step(rows):
        with tf.GradientTape() as tape:
            loss = tf.reduce_sum(tf.gather(table, rows))
        optimizer.apply_gradients([(tape.gradient(loss, table), table)])

    step([7, 9, 7])
    assert table.numpy()[6:10, 0].tolist() == [1.0, 0.0, 1.0, 0.5]
    code = step.experimental_get_compiler_ir(tf.constant([7, 9, 7], tf.int64))()
    sized = [line for line in code.splitlines() if "= f32[1000,4]" in line]
    assert sized and not [line for line in sized if "broadcast(" in line]


def test_an_optimizer_can_be_made_in_a_functions_first_call():
    w, made = tf.Variable(0.0), []

    @tf.function
    def step():
        made.extend([] if made else [tf.optimizers.SGD(1.0, 0.5)])
        made[0].apply([tf.constant(1.0)], [w])

    step(), step()
    assert float(w) == -2.5


ONE = tf.constant([1.0, -2.0])
NAMES = """Adadelta Adafactor Adagrad Adam Adamax AdamW Ftrl Lamb Lion Muon Nadam RMSprop SGD
    ScheduleFreeAdamW"""


def traces(optimizer):
    steps = vars(optimizer).get("_traced_steps")
    return sum(f.experimental_get_tracing_count() for f in steps.known.values()) if steps else 0


def assert_as_written(make, between=lambda optimizer, i: None, dtype=tf.float32):
    """Six steps give what Keras's untraced code gives. Returns the number of traces."""

    def run():
        optimizer, matrix = make(), tf.cast([[1.0, 2.0], [-3.0, 0.5]], dtype)
        weights = [tf.keras.Variable(matrix, dtype=dtype.name), tf.Variable(matrix[0])]
        for i in range(6):
            between(optimizer, i)
            optimizer.apply([w * w - i for w in weights], weights)
        return optimizer, [v.numpy() for v in (*weights, *optimizer.variables)]

    optimizer, found = run()
    tf.config.run_functions_eagerly(True)
    for a, b in zip(found, run()[1], strict=True):
        np.testing.assert_allclose(a, b, rtol=1e-12 if dtype is tf.float64 else 1e-4, atol=1e-7)
    return traces(optimizer)


def test_they_are_keras_own():
    assert tf.optimizers.Adam is tf.keras.optimizers.Adam is type(tf.keras.optimizers.get("adam"))
    assert isinstance(tf.optimizers.SGD(), tf.keras.Optimizer)


@pytest.mark.parametrize("rate", [0.1, lambda: 0.1], ids=["number", "function"])
@pytest.mark.parametrize("name", NAMES.split())
def test_every_rule_is_traced_once(name, rate):
    assert assert_as_written(lambda: getattr(tf.optimizers, name)(rate, weight_decay=0.1)) == 1


def test_a_computed_rate_keeps_its_digits():
    assert assert_as_written(lambda: tf.optimizers.SGD(lambda: 0.1), dtype=tf.float64) == 1


@pytest.mark.parametrize(
    ("name", "value", "count"),
    [
        ("learning_rate", 0.5, 1),
        ("learning_rate", lambda: 0.5, 2),
        ("beta_1", 0.5, 2),
        ("weight_decay", 0.5, 2),
        ("clipvalue", 0.5, 2),
        ("epsilon", tf.constant(0.5), 1),
    ],
)
def test_a_changed_setting_is_noticed(name, value, count):
    def change(optimizer, i):
        if i == 3:
            setattr(optimizer, name, value)

    assert assert_as_written(tf.optimizers.Adam, change) == count


def test_a_setting_that_changes_at_each_step_is_never_traced():
    assert not assert_as_written(tf.optimizers.Adam, lambda o, i: setattr(o, "beta_1", i / 10))


def test_a_rate_may_be_any_python():
    class Stairs(tf.optimizers.schedules.LearningRateSchedule):
        def __call__(self, step):
            return 1.0 if int(step) < 2 else 0.5

    for rate in (Stairs(), iter([1.0, 1.0, 0.5, 0.5]).__next__):
        w, optimizer = tf.Variable([0.0, 0.0]), tf.optimizers.SGD(rate)
        for _ in range(4):
            optimizer.apply([ONE], [w])
        assert float(w[0]) == -3 and traces(optimizer) == 1


def test_other_variables_and_missing_gradients_are_noticed():
    a, b, optimizer = tf.Variable(ONE * 0), tf.Variable(ONE * 0, name="b"), tf.optimizers.SGD(1.0)
    for _ in range(3):
        optimizer.apply([ONE, 2 * ONE], [a, b])
        optimizer.apply([4 * ONE, 8 * ONE], [b, a])
        with pytest.warns(UserWarning, match="b:0"):
            optimizer.apply([16 * ONE, None])
    assert (float(a[0]), float(b[0]), traces(optimizer)) == (-75, -18, 3)


def test_sparse_gradients_of_any_length_share_a_trace():
    w, optimizer = tf.Variable(tf.zeros([9])), tf.optimizers.SGD(1.0)
    for n in range(1, 9):
        optimizer.apply([tf.IndexedSlices(tf.ones([n]), tf.range(n), tf.constant([9]))], [w])
    assert w.numpy().tolist() == list(range(-8, 1)) and traces(optimizer) == 2


@pytest.mark.parametrize("where", ["subclass", "instance", "class"])
def test_a_users_code_runs_at_every_step(where, monkeypatch):
    seen, w = [], tf.Variable(ONE)

    def update_step(*arguments):
        seen.append(float(arguments[-3][0]))

    kind = tf.optimizers.SGD
    optimizer = (
        type("Own", (kind,), {"update_step": update_step}) if where == "subclass" else kind
    )()
    optimizer.apply([ONE], [w]), optimizer.apply([ONE], [w])
    if where != "subclass":
        monkeypatch.setattr(kind if where == "class" else optimizer, "update_step", update_step)
    for i in range(3):
        optimizer.apply([ONE * i], [w])
    assert seen[-3:] == [0, 1, 2]


@pytest.mark.parametrize("options", [{}, {"use_ema": True, "gradient_accumulation_steps": 2}])
def test_replicas_share_a_traced_step(options):
    def run(strategy, share):
        with strategy.scope():
            w, optimizer = tf.Variable(ONE), tf.optimizers.Adam(0.1, epsilon=1.0, **options)
        for _ in range(4):
            strategy.run(lambda: optimizer.apply([w * share], [w]))
        assert traces(optimizer) == 1
        return [*w.numpy(), int(optimizer.iterations)]

    mirrored = run(tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"]), 0.5)
    np.testing.assert_allclose(mirrored, run(tf.distribute.get_strategy(), 1.0), rtol=1e-5)


def test_the_traces_end_with_the_optimizer():
    w, optimizer = tf.Variable(ONE), tf.optimizers.Adam()
    for _ in range(3):
        optimizer.apply([ONE], [w])
    references = weakref.ref(w), weakref.ref(optimizer)
    del w, optimizer
    gc.collect()
    assert [reference() for reference in references] == [None, None]


if __name__ == "__main__":
    import tensorflow

    lines = [f"{json.dumps(case)}: {json.dumps(train(tensorflow, case))}" for case in CASES]
    RECORD.write_text("{\n" + ",\n".join(lines) + "\n}\n")


@pytest.mark.parametrize("name", ["SGD", "Adagrad", "RMSprop", "Adadelta", "Adafactor", "Adam"])
def test_a_step_on_rows_of_a_table_is_one_program_and_a_sparse_rule_copies_nothing(name):
    def trained(convert):
        table = tf.keras.Variable(np.ones([5000, 64], np.float32))
        optimizer = getattr(tf.keras.optimizers, name)(0.1)
        optimizer.build([table])

        @tf.function(jit_compile=True)
        def step(rows):
            with tf.GradientTape() as tape:
                loss = tf.reduce_sum(tf.gather(table.value, rows) ** 2)
            optimizer.apply([convert(tape.gradient(loss, table))], [table])

        step.get_concrete_function(rows := tf.constant([7, 3]))
        before = set(compiler._loaded.values())
        step(rows), step(rows)
        return table.numpy(), set(compiler._loaded.values()) - before

    sparse, (program,) = trained(lambda gradient: gradient)
    np.testing.assert_allclose(sparse, trained(tf.convert_to_tensor)[0], rtol=1e-5)
    if name in ("SGD", "Adagrad"):
        assert program.executable.memory_analysis().temp_size_in_bytes < sparse.nbytes / 10
