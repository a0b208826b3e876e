"""Checkpoints of optimizers."""

import collections
import shutil
from pathlib import Path

import numpy as np
import pytest

import tfmini as tf
from tfmini import keras
from tfmini_tests import stored
from tfmini_tests.checkpoint.test_checkpoints import Dense, values
from tfmini_tests.checkpoint.test_tensorflow_checkpoints import FILES
from tfmini_tests.with_keras.models import X, Y, assert_same_weights

HERE, FIRST = Path(__file__).parent, stored.RELEASES[0]
Checkpoint, V = tf.train.Checkpoint, tf.Variable


@pytest.fixture(autouse=True)
def _in_an_empty_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


class Stack(tf.Module):
    """Makes each layer, calls it, and only then attaches it."""

    def __init__(self, start):
        super().__init__()
        self.start, self.layers, self.named = start, [], collections.defaultdict(list)

    def __call__(self, x):
        for i in range(len(self.layers), 2):
            layer = Dense(self.start + i)
            layer(x)
            self.layers.append(layer)
            self.named["biases"].append(V(self.start - i))
        for layer, bias in zip(self.layers, self.named["biases"]):
            x = layer(x) + bias
        return x


class Line(tf.Module):
    def __init__(self):
        super().__init__()
        self.slope, self.offset = tf.Variable(0.0), tf.Variable(0.0)

    def __call__(self, x):
        return self.slope * x + self.offset


def step(optimizer, model):
    with tf.GradientTape() as tape:
        loss = tf.reduce_mean((model(X) - Y) ** 2)
    weights = model.trainable_variables
    optimizer.apply_gradients(zip(tape.gradient(loss, weights), weights))


@pytest.mark.parametrize("wrap", [lambda f: f, tf.function], ids=["eager", "traced"])
def test_a_checkpoint_restores_slots_that_come_later(wrap, tmp_path):
    def made():
        model = keras.Sequential([keras.layers.Dense(2), keras.layers.Dense(1)])
        return tf.train.Checkpoint(model=model, optimizer=tf.optimizers.Adam(0.1))

    first, second = made(), made()
    step(first.optimizer, first.model)
    status = second.restore(first.save(tmp_path / "state"))
    for each in (first, second):
        wrap(step)(each.optimizer, each.model)
    status.assert_consumed()
    assert_same_weights(first.model, second.model)
    assert_same_weights(first.optimizer, second.optimizer)


@pytest.mark.parametrize("wrap", [lambda f: f, tf.function], ids=["eager", "traced"])
def test_training_resumes_exactly_into_objects_that_are_still_empty(wrap):
    def program(start):
        model, optimizer = Stack(start), tf.optimizers.Adam(0.1 * start, use_ema=True)

        @wrap
        def step():
            with tf.GradientTape() as tape:
                loss = tf.reduce_sum(model(tf.constant([1.0, 2.0])) ** 2)
            optimizer.apply(tape.gradient(loss, model.variables), model.variables)
            return loss

        return Checkpoint(model=model, optimizer=optimizer), step

    first, step = program(1.0)
    step(), step()
    prefix, expected = first.save("c"), [float(step()) for _ in range(3)]
    second, step = program(7.0)
    status = second.restore(prefix).assert_existing_objects_matched()
    with pytest.raises(AssertionError, match="optimizer/_trainable_variables/0"):
        status.assert_consumed()
    assert [float(step()) for _ in range(3)] == expected
    assert status.assert_consumed() and values(second.optimizer) == values(first.optimizer)


@pytest.mark.parametrize("late", [False, True])
def test_a_version_1_training_run_resumes(late):
    w, optimizer = V([0.0, 0.0]), tf.optimizers.Adam(9.0)
    rows, generator = iter(tf.data.Dataset.range(9).shuffle(9)), tf.random.Generator.from_seed(0)
    None if late else optimizer.build([w])
    checkpoint = Checkpoint(w=w, optimizer=optimizer, rows=rows, generator=generator)
    status = checkpoint.read(HERE.parent / "checkpoint/checkpoints" / "version_1_training")
    optimizer.apply([tf.constant([3.0, 1.0])], [w])
    status.assert_consumed()
    np.testing.assert_allclose(w, [0.04111946, 2.633163], rtol=1e-4)
    assert [int(row) for row in rows] == [8, 7, 2, 6, 0, 3, 4]
    assert generator.state.numpy().tolist() == [517, 0, 0]


def test_a_manager_resumes_tensorflows_run_and_leaves_its_files_alone():
    shutil.copytree(FILES / "run", "run")
    before = {path: path.read_bytes() for path in Path("run").glob("ckpt*")}
    assert tf.train.get_checkpoint_state("run").model_checkpoint_path == "run/ckpt-3"
    optimizer = tf.optimizers.Adam()
    manager = tf.train.CheckpointManager(Checkpoint(optimizer=optimizer), "run", 1)
    assert manager.checkpoints == ["run/ckpt-2", "run/ckpt-3"]
    manager.checkpoint.restore(manager.latest_checkpoint).expect_partial()
    optimizer.build([V(tf.zeros(shape)) for shape in ([2, 2], [2], [2], [2])])
    slot = tf.train.load_variable("run", "optimizer/_variables/5/.ATTRIBUTES/VARIABLE_VALUE")
    assert (
        optimizer.iterations == 3 and slot.all() and (optimizer.variables[5] == slot).numpy().all()
    )
    assert [manager.save(), manager.save()] == ["run/ckpt-4", tf.train.latest_checkpoint("run")]
    assert all(path.read_bytes() == data for path, data in before.items())


def test_a_training_loop_resumes_from_its_checkpoint(tmp_path):
    def train(directory, steps):
        xs = tf.linspace(-1.0, 1.0, 12)
        data = tf.data.Dataset.from_tensor_slices((xs, 3 * xs + 2)).shuffle(12, seed=1)
        model, optimizer, batches = Line(), tf.optimizers.Adam(0.2), iter(data.repeat().batch(5))
        checkpoint = tf.train.Checkpoint(model=model, optimizer=optimizer, batches=batches)
        manager = tf.train.CheckpointManager(checkpoint, directory, max_to_keep=1)
        checkpoint.restore(manager.latest_checkpoint)

        @tf.function
        def step(x, y):
            with tf.GradientTape() as tape:
                loss = tf.reduce_mean(tf.square(model(x) - y))
            variables = model.trainable_variables
            optimizer.apply_gradients(zip(tape.gradient(loss, variables), variables))

        for _ in range(steps):
            step(*next(batches))
        manager.save()
        return float(model.slope), float(model.offset)

    train(tmp_path / "stopped", 7)
    resumed = train(tmp_path / "stopped", 93)
    assert resumed == pytest.approx(train(tmp_path / "whole", 100), abs=1e-6)
    assert resumed == pytest.approx((3, 2), abs=0.05)


@pytest.mark.parametrize("release", stored.RELEASES, ids=lambda path: path.name)
def test_a_manager_takes_over_the_directory(release, tmp_path):
    folder = shutil.copytree(release / "manager", tmp_path / "run")
    checkpoint = tf.train.Checkpoint(**stored.PROGRAMS["manager"].make())
    manager = tf.train.CheckpointManager(checkpoint, folder, 2)
    assert manager.checkpoints == [str(folder / f"ckpt-{n}") for n in (2, 3)]
    for prefix, epoch in zip(manager.checkpoints, (6, 9)):
        checkpoint.restore(prefix).expect_partial()
        assert checkpoint.epoch == epoch
    assert manager.save() == str(folder / "ckpt-4") == tf.train.latest_checkpoint(folder)
    assert {path.name.partition(".")[0] for path in folder.glob("ckpt*")} == {"ckpt-3", "ckpt-4"}


@pytest.mark.parametrize("late", [False, True])
@pytest.mark.parametrize("name", ["SGD", "Adam", "Adafactor", "Nadam", "Muon", "LossScale"])
def test_slots_follow_their_variables(name, late):
    def make():
        if name == "LossScale":
            optimizer = tf.optimizers.LossScaleOptimizer(tf.optimizers.Adam(0.1))
        else:
            options = {"use_ema": True, "gradient_accumulation_steps": 2}
            options |= {"momentum": 0.5} if name == "SGD" else {}
            optimizer = getattr(tf.optimizers, name)(0.1, **options)
        return Checkpoint(a=V([1.0, 2.0]), b=V([-3.0, 5.0]), optimizer=optimizer)

    def advance(each, weights):
        for _ in range(3):
            each.optimizer.apply([w * w for w in weights], weights)

    old, new = make(), make()
    advance(old, [old.a, old.b])
    None if late else new.optimizer.build([new.b, new.a])
    status = new.read(old.write("c"))
    advance(old, [old.b, old.a]), advance(new, [new.b, new.a])
    status.assert_consumed()
    np.testing.assert_allclose([new.a, new.b], [old.a, old.b], rtol=1e-5)


def test_an_optimizer_alone_goes_by_order_and_holds_its_variables():
    optimizer, other = tf.optimizers.SGD(1.0, 0.5), tf.optimizers.SGD(9.0, 0.5)
    optimizer.apply([tf.constant(1.0), tf.constant(2.0)], [V(0.0), V(0.0)])
    status = Checkpoint(optimizer=other).read(Checkpoint(optimizer=optimizer).write("c"))
    other.build(fresh := [V(5.0), V(5.0)])
    assert status.assert_consumed() and values(other) == [1, 1, -1, -2] and float(fresh[1]) == -2


@pytest.mark.parametrize("late", [False, True])
def test_the_slots_of_version_1_follow_their_variables(late):
    checkpoint = Checkpoint(**stored.PROGRAMS["adam"].make())
    swapped, optimizer = [checkpoint.b, checkpoint.a], checkpoint.optimizer
    None if late else optimizer.build(swapped)
    status = checkpoint.restore(FIRST / "adam/ckpt-1")
    optimizer.build(swapped)
    status.assert_consumed()
    keys = [f"optimizer/_slots/{v}/{kind}" for v in "ba" for kind in ("momentum", "velocity")]
    saved = [
        tf.train.load_variable(FIRST / "adam", f"{k}/.ATTRIBUTES/VARIABLE_VALUE") for k in keys
    ]
    np.testing.assert_array_equal(values(optimizer)[2:], saved)


def test_a_version_1_optimizer_with_momentum_is_restored():
    checkpoint = Checkpoint(
        model=Checkpoint(w=V([0.0, 0.0])), optimizer=tf.optimizers.SGD(9.0, 0.5)
    )
    checkpoint.restore(HERE.parent / "checkpoint/checkpoints/version_1").expect_partial()
    checkpoint.optimizer.build([checkpoint.model.w])
    assert values(checkpoint.optimizer) == [1, 0.5, [-0.5, -0.5]]


def test_a_function_of_the_step_in_a_keras_file_is_still_called():
    def halving(step):
        return 0.25 / 2.0 ** tf.cast(step, tf.float32)

    model = keras.models.load_model(FIRST / "halving.keras", {"tests>halving": halving})
    assert float(model.optimizer.learning_rate) == 0.0625


def test_a_saved_model_with_an_optimizer_of_version_1_trains_on():
    loaded = tf.saved_model.load(FIRST / "training_model")
    w, optimizer = V([0.0, 0.0]), tf.optimizers.Adam()
    Checkpoint(w=w, optimizer=optimizer).read(FIRST / "training_model").expect_partial()
    optimizer.apply([w * 2.0], [w])
    np.testing.assert_allclose([loaded.step(), w], [[0.80041414, -1.8001684]] * 2, rtol=1e-5)
