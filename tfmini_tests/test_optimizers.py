"""Optimizers against Keras 3. `python -m tfmini_tests.test_optimizers` records its answers."""

import copy
import json
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import tfmini as tf
from tfmini._core.context import HOST, setting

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


@pytest.mark.parametrize("option", ["accumulate", "scale"])
def test_sparse_gradients_can_be_accumulated_and_scaled(option):
    rows = tf.IndexedSlices([1.0, 2.0, 4.0], [0, 2, 0], [3])
    found = []
    for gradient in (rows, tf.convert_to_tensor(rows)):
        w, optimizer = tf.Variable([1.0, 1.0, 1.0]), tf.optimizers.SGD(0.5, **OPTIONS[option])
        for _ in range(2):
            optimizer.apply([gradient], [w])
        found.append(w.numpy())
    assert found[0][0] < 1
    np.testing.assert_allclose(*found, rtol=1e-6)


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


def test_centered_rmsprop_survives_a_row_that_repeats_often():
    w = tf.Variable([1.0])
    tf.optimizers.RMSprop(centered=True).apply([tf.IndexedSlices([1.0] * 20, [0] * 20)], [w])
    assert 0.9 < w.numpy()[0] < 1


@pytest.mark.parametrize("dtype", [tf.float16, tf.bfloat16, tf.float64, tf.complex64])
def test_other_dtypes_train(dtype):
    w = tf.Variable(tf.ones([2], dtype))
    tf.optimizers.Adam(0.25, global_clipnorm=None if dtype.is_complex else 9).apply([[1, 0]], [w])
    assert w.dtype == dtype
    np.testing.assert_allclose(w.numpy().astype(complex), [0.75, 1.0], atol=1e-4)


@pytest.mark.parametrize("wrap", [lambda f: f, tf.function], ids=["eager", "traced"])
def test_learning_rates(wrap):
    def falls(optimizer, between=lambda: None):
        w = tf.Variable(0.0)
        step = wrap(lambda: optimizer.apply([1.0], [w]))
        step(), between(), step()
        return -float(w)

    optimizer = tf.optimizers.SGD(1)
    assert falls(optimizer, lambda: setattr(optimizer, "learning_rate", 0.5)) == 1.5
    optimizer = tf.optimizers.SGD(1.0)
    assert falls(optimizer, lambda: optimizer.learning_rate.assign(0.25)) == 1.25
    rate = tf.Variable(2.0, dtype=tf.float64)
    assert falls(tf.optimizers.SGD(rate), lambda: rate.assign(1.0)) == 3
    assert falls(tf.optimizers.SGD(lambda: rate * 2), lambda: rate.assign(4.0)) == 10
    assert falls(tf.optimizers.SGD(lambda step: 1 / (step + 1))) == 1.5
    optimizer = tf.optimizers.SGD(np.array(1.0))
    assert falls(optimizer, lambda: setattr(optimizer, "learning_rate", np.array(0.5))) == 1.5
    optimizer = tf.optimizers.SGD(lambda: 1.0)
    optimizer.learning_rate = rate
    assert falls(optimizer, lambda: rate.assign(1.0)) == 5


def test_an_optimizer_can_be_made_in_a_functions_first_call():
    w, made = tf.Variable(0.0), []

    @tf.function
    def step():
        made.extend([] if made else [tf.optimizers.SGD(1.0, 0.5)])
        made[0].apply([1.0], [w])

    step(), step()
    assert float(w) == -2.5


def test_constraints_and_exclusions_from_decay():
    bounded = tf.Variable(1.0, constraint=lambda x: tf.maximum(x, 0.75))
    listed, named, decayed = tf.Variable(1.0), tf.Variable(1.0, name="bias"), tf.Variable(1.0)
    optimizer = tf.optimizers.SGD(1.0, weight_decay=0.5)
    optimizer.exclude_from_weight_decay([listed], ["bi.s"])
    optimizer.apply([0.0] * 4, [bounded, listed, named, decayed])
    assert [float(v) for v in (bounded, listed, named, decayed)] == [0.75, 1, 1, 0.5]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"var_list": ["bias"]}, "Names go in `var_names`"),
        ({"var_list": tf.Variable([1.0, 2.0])}, "a list of variables"),
        ({"var_names": [tf.Variable(1.0)]}, "pass variables in `var_list`"),
        ({"var_names": ["w["]}, "no regular expression"),
    ],
)
def test_a_bad_exclusion_is_not_ignored(arguments, words):
    with pytest.raises(tf.errors.InvalidArgumentError, match=words):
        tf.optimizers.AdamW().exclude_from_weight_decay(**arguments)


@pytest.mark.parametrize(
    ("name", "value"), [("momentum", 0.5), ("use_ema", True), ("gradient_accumulation_steps", 2)]
)
def test_a_setting_that_needs_a_slot_cannot_come_late(name, value):
    w, optimizer = tf.Variable(1.0), tf.optimizers.SGD(0.5)
    optimizer.apply([1.0], [w])
    setattr(optimizer, name, value)
    with pytest.raises(tf.errors.InvalidArgumentError, match="Pass it to the constructor"):
        optimizer.apply([1.0], [w])
    assert float(w) == 0.5


def test_none_gradients_are_skipped_with_a_warning():
    a, b, optimizer = tf.Variable(1.0), tf.Variable(1.0, name="b"), tf.optimizers.SGD(0.5, 0.5)
    with pytest.warns(UserWarning, match="b:0"):
        optimizer.apply_gradients([(1.0, a), (None, b)])
    optimizer.apply([0.0, 1.0])
    assert (float(a), float(b), int(optimizer.iterations)) == (0.25, 0.5, 2)
    with pytest.raises(ValueError, match="No gradients provided"):
        optimizer.apply([None, None])


@pytest.mark.parametrize(
    ("second", "words"),
    [
        (lambda b: (tf.ones([3]), b), r"b:0 has shape \(3,\), but must have \(2,\)"),
        (lambda b: (1.0, b), "must have"),
        (lambda b: (tf.IndexedSlices([1.0], [2]), b), "b:0.*holds 2"),
        (lambda b: (tf.IndexedSlices([[1.0]], [0]), b), "must have"),
        (lambda b: (b, tf.ones([2])), "not a tf.Variable"),
        (lambda b: (1.0, tf.Variable(1.0)), "Unknown variable"),
        (lambda b: (1, tf.Variable(1)), "int32"),
        (lambda b: b, "zip"),
    ],
)
def test_a_bad_step_changes_nothing(second, words):
    a, b, optimizer = tf.Variable(1.0), tf.Variable([1.0, 1.0], name="b"), tf.optimizers.Adam()
    optimizer.build([a, b])
    with pytest.raises(tf.errors.InvalidArgumentError, match=words):
        optimizer.apply_gradients([(1.0, a), second(b)])
    assert float(a) == 1 and not any(v.numpy().any() for v in optimizer.variables[2:])
    assert int(optimizer.iterations) == 0


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("SGD", {"lr": 0.1}),
        ("SGD", {"decay": 0.1}),
        ("SGD", {"learning_rate": "fast"}),
        ("SGD", {"learning_rate": tf.ones([2])}),
        ("SGD", {"momentum": 2.0}),
        ("SGD", {"loss_scale_factor": 0}),
        ("SGD", {"clipnorm": 1.0, "clipvalue": 1.0}),
        ("Adam", {"gradient_accumulation_steps": 1}),
        ("Adam", {"use_ema": True, "ema_overwrite_frequency": 0.5}),
        ("AdamW", {"weight_decay": None}),
        ("RMSprop", {"epsilon": 0.0}),
    ],
)
def test_bad_arguments_are_named(name, arguments):
    with pytest.raises(ValueError, match=list(arguments)[-1]):
        getattr(tf.optimizers, name)(**arguments)


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copy_trains_the_copies_of_its_variables(clone):
    w, optimizer = tf.Variable(1.0), tf.optimizers.Adam(0.1)
    optimizer.apply([1.0], [w])
    other_w, other = clone((w, optimizer))
    optimizer.apply([-3.0], [w]), other.apply([-3.0], [other_w])
    assert float(w) == float(other_w)


def test_the_base_class_has_no_rule():
    with pytest.raises(tf.errors.UnimplementedError, match="update_step"):
        tf.optimizers.Optimizer(0.1)


def test_config_and_names():
    optimizer = tf.optimizers.AdamW(0.5, amsgrad=True, name="mine")
    assert type(optimizer).from_config(optimizer.get_config()).get_config()["amsgrad"]
    optimizer.build([tf.Variable(1.0, name="w")])
    assert optimizer.variables[2].name == "mine/w_0_momentum:0"


def test_the_optimizers_need_no_keras_and_safetensors_loads_late():
    assert tf.keras.optimizers is tf.optimizers
    program = (
        "import sys, tfmini as tf; from tfmini.keras.optimizers import Adam; tf.train.Checkpoint();"
        "Adam().apply([1.0], [tf.Variable(1.0)]); dir(tf.keras), dir(tf.optimizers);"
        "assert Adam is tf.optimizers.Adam;"
        "assert not {'safetensors', 'keras', 'tensorflow'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program], check=True)


if __name__ == "__main__":
    import tensorflow

    lines = [f"{json.dumps(case)}: {json.dumps(train(tensorflow, case))}" for case in CASES]
    RECORD.write_text("{\n" + ",\n".join(lines) + "\n}\n")
