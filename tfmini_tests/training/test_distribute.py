"""MirroredStrategy on four CPU devices: TensorFlow's semantics, and one device's results."""

import copy
import gc
import threading

import numpy as np
import pytest

import tfmini as tf
from tfmini._engine import xla
from tfmini._training.distribution import step as step_module

Dataset, Aggregation = tf.data.Dataset, tf.VariableAggregation
replica = tf.distribute.get_replica_context
modes = pytest.mark.parametrize("wrap", [lambda f: f, tf.function], ids=["eager", "traced"])


@pytest.fixture
def strategy():
    return tf.distribute.MirroredStrategy([f"CPU:{i}" for i in range(4)])


@pytest.fixture
def turns(monkeypatch):
    """Has an entry for each traced step that did not run on the mesh."""
    calls, run = [], step_module.run_in_turns
    monkeypatch.setattr(step_module, "run_in_turns", lambda *a: calls.append(1) or run(*a))
    return calls


def local(strategy, value):
    return [np.asarray(part).tolist() for part in strategy.experimental_local_results(value)]


def batch(strategy, rows, dtype=tf.float32):
    dataset = Dataset.from_tensors(tf.cast(np.arange(rows), dtype))
    return next(iter(strategy.experimental_distribute_dataset(dataset)))


def rank():
    return tf.cast(replica().replica_id_in_sync_group, tf.float32)


def test_even_steps_compile_once_and_leave_variables_on_the_mesh(strategy, turns):
    with strategy.scope():
        v = tf.Variable([0.0, 0.0], aggregation=Aggregation.SUM)
    step = tf.function(lambda x: v.assign_add(x))
    x = batch(strategy, 8)
    strategy.run(step, (x,))
    compiled = xla.cache.compilations
    for _ in range(3):
        strategy.run(step, (x,))
    assert xla.cache.compilations == compiled and not turns
    assert len(v._cell.value.buffer.whole.devices()) == 4
    assert v.numpy().tolist() == [48, 64]
    v.assign([1.0, 1.0])
    assert local(strategy, strategy.run(step, (x,))) == [[13, 17]] * 4


@pytest.mark.parametrize(
    "rows, sizes",
    [(8, [2, 2, 2, 2]), (7, [2, 2, 2, 1]), (5, [2, 2, 1, 0]), (2, [1, 1, 0, 0]), (0, [0] * 4)],
)
@modes
def test_batches_split_as_in_tensorflow(strategy, wrap, rows, sizes):
    x = batch(strategy, rows)
    seen, same = wrap(lambda x: strategy.run(lambda x: (tf.shape(x)[0], x), (x,)))(x)
    assert local(strategy, seen) == sizes
    assert wrap(strategy.gather)(same, 0).numpy().tolist() == list(range(rows))
    if rows:
        assert float(wrap(strategy.reduce)("mean", x, 0)) == (rows - 1) / 2


def test_datasets_cross_into_functions(strategy):
    dataset = Dataset.range(10).map(lambda n: {"n": n, "name": tf.as_string(n)}).batch(4)
    batches = strategy.experimental_distribute_dataset(dataset)

    def total(each):
        return strategy.reduce("SUM", strategy.run(lambda e: e["n"] * 2, (each,)), 0)

    @tf.function
    def epoch(batches):
        found = tf.constant(0, tf.int64)
        for each in batches:
            found += total(each)
        return found

    assert int(epoch(batches)) == 90 and int(batches.cardinality) == 3
    iterator, take = iter(batches), tf.function(lambda it: total(next(it)))
    assert [int(take(iterator)) for _ in range(3)] == [12, 44, 34]
    signed = tf.function(total, input_signature=[batches.element_spec])
    assert [int(signed(each)) for each in batches] == [12, 44, 34]
    assert signed.experimental_get_tracing_count() == 1
    names = strategy.run(tf.function(lambda e: e["name"] + "!"), (next(iter(batches)),))
    assert strategy.gather(names, 0).numpy().tolist() == [b"0!", b"1!", b"2!", b"3!"]


def test_static_batch_size(strategy):
    def rows(size):
        dataset = Dataset.range(24).batch(size, drop_remainder=True)
        return iter(strategy.experimental_distribute_dataset(dataset))

    seen = []
    run = tf.function(lambda it: strategy.run(lambda x: seen.append(x.shape[0]), (next(it),)))
    run(rows(8)), run(rows(6))
    assert seen == [2, None]


def test_inputs_from_functions(strategy):
    batches = strategy.distribute_datasets_from_function(
        lambda given: Dataset.range(11).batch(given.get_per_replica_batch_size(8))
    )
    assert [local(strategy, each) for each in batches][1:] == [[[8, 9], [10], [], []]]
    ids = strategy.experimental_distribute_values_from_function(
        lambda c: c.replica_id_in_sync_group
    )
    assert local(strategy, tf.function(lambda: strategy.run(tf.square, (ids,)))()) == [0, 1, 4, 9]


@modes
@pytest.mark.parametrize("rows", [8, 5])
def test_collectives_and_their_gradients(strategy, wrap, rows):
    def step(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            everything = replica().all_gather(x, 0)
            total = replica().all_reduce("SUM", tf.reduce_sum(x))
            loss = tf.reduce_sum(everything**2) + total
        mean = replica().all_reduce(tf.distribute.ReduceOp.MEAN, {"id": rank()})
        return everything, mean["id"], tape.gradient(loss, x)

    everything, mean, gradient = wrap(lambda x: strategy.run(step, (x,)))(batch(strategy, rows))
    assert local(strategy, everything) == [list(range(rows))] * 4
    assert local(strategy, mean) == [1.5] * 4
    assert strategy.gather(gradient, 0).numpy().tolist() == [8 * i + 4 for i in range(rows)]


@modes
@pytest.mark.parametrize(
    "synchronization, aggregation, inside, outside",
    [
        ("AUTO", "NONE", [11, 12, 13, 14], 11),
        ("AUTO", "SUM", [20] * 4, 20),
        ("AUTO", "MEAN", [12.5] * 4, 12.5),
        ("AUTO", "ONLY_FIRST_REPLICA", [11] * 4, 11),
        ("ON_READ", "SUM", [11, 2, 3, 4], 20),
        ("ON_READ", "MEAN", [11, 12, 13, 14], 12.5),
        ("ON_READ", "ONLY_FIRST_REPLICA", [11, 12, 13, 14], 11),
    ],
)
def test_variable_aggregation(strategy, wrap, synchronization, aggregation, inside, outside):
    when = tf.VariableSynchronization[synchronization]
    with strategy.scope():
        v = tf.Variable(10.0, synchronization=when, aggregation=Aggregation[aggregation])
    found = strategy.run(wrap(lambda: v.assign_add(rank() + 1).read_value()))
    assert local(strategy, found) == inside and float(v) == outside
    later = [outside, 0, 0, 0] if inside == [11, 2, 3, 4] else [outside] * 4
    assert local(strategy, strategy.run(wrap(lambda: v.read_value()))) == later
    assert local(strategy, v) == local(strategy, [v])[0] + later[1:] == later
    assert float(strategy.reduce("SUM", v, None)) == sum(later)
    assert float(strategy.reduce("MEAN", v, None)) == sum(later) / 4


def test_a_variable_is_reduced_and_gathered_as_its_copies(strategy):
    with strategy.scope():
        mirrored = tf.Variable([2])
        total = tf.Variable(
            [6.0], synchronization=tf.VariableSynchronization.ON_READ, aggregation=Aggregation.SUM
        )
    assert strategy.gather(mirrored, 0).numpy().tolist() == [2] * 4
    assert strategy.reduce("MEAN", mirrored, None) is mirrored
    assert [float(strategy.reduce(op, total, 0)) for op in ("SUM", "MEAN")] == [6, 1.5]


def test_no_devices_are_the_default_ones():
    gpus = tf.config.list_logical_devices("GPU")
    expected = tf.distribute.MirroredStrategy().num_replicas_in_sync
    assert tf.distribute.MirroredStrategy(gpus).num_replicas_in_sync == expected


@modes
def test_every_replica_adds_to_a_variable_from_outside(strategy, wrap):
    count = tf.Variable(0)
    strategy.run(wrap(lambda: count.assign_add(1)))
    assert int(count) == 4


@modes
def test_replicas_that_add_to_different_variables_say_so(strategy, wrap):
    counts = [tf.Variable(0) for _ in range(4)]
    branches = [lambda count=count: count.assign_add(1) + 0 for count in counts]
    with pytest.raises(tf.errors.FailedPreconditionError, match="different variables"):
        strategy.run(wrap(lambda: tf.switch_case(replica().replica_id_in_sync_group, branches)))
    assert [int(count) for count in counts] == [0] * 4


def test_each_replica_draws_its_own_numbers_however_it_runs(strategy, turns):
    generator = tf.random.Generator.from_seed(1)
    draw = tf.function(lambda x: (tf.random.normal([]), generator.normal([]), x + 1))
    found = []
    for rows in (8, 5):
        tf.random.set_seed(1)
        generator.reset_from_seed(1)
        steps = [strategy.run(draw, (batch(strategy, rows),))[:2] for _ in range(2)]
        found.append([local(strategy, each) for step in steps for each in step])
    assert len(set(np.ravel(found[0]))) == 16 and len(turns) == 2
    np.testing.assert_allclose(found[0], found[1], rtol=1e-5)
    assert len(set(local(strategy, strategy.run(lambda: tf.random.normal([]))))) == 4


@modes
@pytest.mark.parametrize("rows", [8, 7])
def test_a_failed_step_changes_no_variable(strategy, wrap, rows):
    with strategy.scope():
        v = tf.Variable(1.0, aggregation=Aggregation.SUM)

    def step(x, limit):
        v.assign_add(1.0)
        return tf.gather(tf.zeros([10]), x + limit)

    run, x = wrap(lambda *args: strategy.run(step, args)), batch(strategy, rows, tf.int32)
    with pytest.raises(tf.errors.InvalidArgumentError, match="10"):
        run(x, tf.constant(4))
    assert float(v) == 1
    run(x, tf.constant(0))
    assert float(v) == 5


def test_cut_graphs_and_collectives_in_loops_take_turns(strategy, turns):
    with strategy.scope():
        v = tf.Variable(0.0, aggregation=Aggregation.SUM)

    @tf.function
    def step(x):
        for _ in tf.range(2):
            v.assign_add(tf.reduce_sum(tf.boolean_mask(x, x > 4)))
        return tf.numpy_function(np.max, [x], tf.float32)

    assert local(strategy, strategy.run(step, (batch(strategy, 8),))) == [1, 3, 5, 7]
    assert float(v) == 36 and len(turns) == 1


@modes
def test_replicas_that_part_ways_say_so(strategy, wrap):
    def step():
        if rank() > 1:
            return replica().all_reduce("SUM", rank())
        return 0.0

    with pytest.raises(tf.errors.FailedPreconditionError, match="All replicas must reach"):
        strategy.run(wrap(step))
    assert local(strategy, strategy.run(wrap(rank))) == [0, 1, 2, 3]


def test_an_eager_step_is_plain_python(strategy):
    seen = []
    result = strategy.run(
        lambda x, to: to.append((x.numpy().sum(), (x + 1).device[-5:])) or 3,
        (batch(strategy, 4), seen),
    )
    assert result == 3 and seen == [(i, f"CPU:{i}") for i in range(4)]


@modes
def test_strategies_of_one_replica(wrap):
    default, one = tf.distribute.get_strategy(), tf.distribute.OneDeviceStrategy("CPU:2")
    with one.scope():
        assert replica() is None and tf.distribute.get_strategy() is one
        assert tf.distribute.has_strategy()
    assert replica().strategy is default and not tf.distribute.has_strategy()
    x = tf.constant([1.0, 2.0])
    for each, device in [(default, "CPU:0"), (one, "CPU:2")]:
        y = wrap(lambda x, each=each: each.run(lambda x: replica().all_reduce("SUM", x * 2), (x,)))(
            x
        )
        assert y.device.endswith(device) and float(each.reduce("MEAN", y, 0)) == 3


def test_checkpoints_and_copies_hold_plain_values(strategy, tmp_path):
    with strategy.scope():
        v = tf.Variable([1.0], aggregation=Aggregation.SUM)
    strategy.run(tf.function(lambda: v.assign_add([1.0])))
    restored = tf.Variable([0.0])
    tf.train.Checkpoint(v=restored).restore(tf.train.Checkpoint(v=v).save(tmp_path / "c"))
    twin = copy.deepcopy(v)
    strategy.run(lambda: twin.assign_add([1.0]))
    assert (float(restored[0]), float(v[0]), float(twin[0])) == (5, 5, 9)


def test_a_dropped_strategy_ends_its_threads():
    before = set(threading.enumerate())
    tf.distribute.MirroredStrategy().run(lambda: None)
    started = set(threading.enumerate()) - before
    gc.collect()
    for thread in started:
        thread.join(30)
    assert started and not any(thread.is_alive() for thread in started)


def test_average_loss(strategy):
    average = tf.nn.compute_average_loss
    assert float(strategy.reduce("SUM", strategy.run(average, (batch(strategy, 8),)), None)) == 3.5
    assert float(average([[1.0, 2.0], [3.0, 4.0]], sample_weight=[1, 2])) == 8.5
    assert float(average([1.0], global_batch_size=0)) == 0


@pytest.mark.parametrize("losses", [[1.0, 2.0], [[1.0, 2.0], [3.0, 4.0]]])
@pytest.mark.parametrize("weights", [2.0, [2.0, 3.0], [[2.0], [3.0]], [[[2.0]], [[3.0]]]])
def test_weights_of_unknown_rank_are_aligned_alike(losses, weights):
    average = tf.nn.compute_average_loss
    traced = tf.function(average, input_signature=[tf.TensorSpec(None)] * 2)
    assert float(traced(losses, weights)) == float(average(losses, weights))


def _gradient_outside(s, v):
    with tf.GradientTape() as tape:
        loss = s.reduce("SUM", s.run(lambda: v * 2), None)
    return tape.gradient(loss, v)


def _in_scope(strategy, action):
    with strategy.scope():
        return action()


REFUSED = {
    "outside this strategy's scope": lambda s, v: s.run(tf.Variable(0.0).assign, (1.0,)),
    "cannot be called inside a step": lambda s, v: s.run(lambda: s.run(lambda: 1)),
    r"write args=\(x,\)": lambda s, v: s.run(tf.square, batch(s, 4)),
    "merge_call": lambda s, v: s.run(lambda: replica().merge_call(print)),
    "Open the GradientTape inside": lambda s, v: tf.function(_gradient_outside)(s, v),
    "Pass `axis`": lambda s, v: s.reduce("SUM", batch(s, 5), None),
    "no PerReplica": lambda s, v: s.reduce("SUM", 1.0, None),
    "ReduceOp.SUM or MEAN": lambda s, v: s.reduce("MAX", batch(s, 4), None),
    "Reduce over the batch": lambda s, v: s.run(
        lambda x: replica().all_reduce("SUM", x), (batch(s, 5),)
    ),
    "has no sum": lambda s, v: s.run(lambda: replica().all_reduce("SUM", True)),
    "all_gather: `axis` 0": lambda s, v: s.run(lambda: replica().all_gather(1.0, 0)),
    "`x` is a PerReplica": lambda s, v: tf.square(batch(s, 4)),
    "Call `batch`": lambda s, v: s.experimental_distribute_dataset(Dataset.range(3)),
    "needs a tf.data.Dataset": lambda s, v: s.experimental_distribute_dataset([1]),
    "only to all": lambda s, v: s.run(lambda: v.scatter_nd_add([[0]], [1.0])),
    "no whole number": lambda s, v: _in_scope(
        s, lambda: tf.Variable(1, aggregation=Aggregation.MEAN)
    ),
    "another strategy": lambda s, v: _in_scope(
        tf.distribute.MirroredStrategy(), lambda: s.run(int)
    ),
    "strategy that made it": lambda s, v: tf.distribute.MirroredStrategy(["CPU:0"]).run(
        abs, (batch(s, 4),)
    ),
    "different devices": lambda s, v: tf.distribute.MirroredStrategy(["CPU:0", "CPU:0"]),
    "pass `global_batch_size`": lambda s, v: _in_scope(
        s, lambda: tf.nn.compute_average_loss([1.0])
    ),
    "must not be negative": lambda s, v: tf.nn.compute_average_loss([1.0], global_batch_size=-1),
}


@pytest.mark.parametrize("message", REFUSED)
def test_what_cannot_run_says_why(strategy, message):
    with strategy.scope():
        v = tf.Variable([1.0], aggregation=Aggregation.SUM)
    with pytest.raises((tf.errors.OpError, RuntimeError), match=message):
        REFUSED[message](strategy, v)


def test_reduce_takes_several_axes_and_print_shows_each_replica(strategy, capsys):
    rows = strategy.experimental_distribute_values_from_function(
        lambda given: tf.fill([given.replica_id_in_sync_group, 2], 3.0)
    )
    assert float(strategy.reduce("SUM", rows, (0, 1))) == 36
    assert float(strategy.reduce("MEAN", rows, [0, -1])) == 3
    tf.print(rows)
    assert "1=[[3 3]]" in capsys.readouterr().err
