"""One process of the jobs in test_multi_worker.py: `python worker.py DEATH DIRECTORY`.

With a DEATH of "1 at 3", worker 1 is killed before step 3.
"""

import json
import os
import signal
import sys

import numpy as np

import tfmini as tf

ROWS, BATCH = 41, 8  # the last batch has one row, so the second worker's replicas get none


def train(strategy, directory, before_step=lambda step: None):
    """Train to the end of the data, from the last checkpoint if there is one."""
    is_chief = not getattr(strategy.cluster_resolver, "task_id", None)
    random = np.random.default_rng(0)
    data = random.normal(size=(ROWS, 3)).astype("f"), random.normal(size=(ROWS, 1)).astype("f")
    with strategy.scope():
        weights = tf.Variable(tf.ones([3, 1]) * (0.5 if is_chief else 99.0))
        seen = tf.Variable(
            0,
            synchronization=tf.VariableSynchronization.ON_READ,
            aggregation=tf.VariableAggregation.SUM,
        )
        optimizer = tf.optimizers.Adam(0.1)
    checkpoint = tf.train.Checkpoint(weights=weights, seen=seen, optimizer=optimizer)
    manager = tf.train.CheckpointManager(checkpoint, directory, max_to_keep=2)
    checkpoint.restore(manager.latest_checkpoint)

    def step(x, y):
        with tf.GradientTape() as tape:
            loss = tf.nn.compute_average_loss((x @ weights - y) ** 2, global_batch_size=BATCH)
        optimizer.apply_gradients([(tape.gradient(loss, weights), weights)])
        seen.assign_add(tf.shape(x)[0])
        return loss

    run = tf.function(lambda batch: strategy.reduce("SUM", strategy.run(step, batch), None))
    dataset = tf.data.Dataset.from_tensor_slices(data).batch(BATCH).skip(int(optimizer.iterations))
    losses = []
    for batch in strategy.experimental_distribute_dataset(dataset):
        before_step(int(optimizer.iterations))
        losses.append(float(run(batch)))
        if is_chief:
            manager.save()
    return {"losses": losses, "weights": weights.numpy().ravel().tolist(), "seen": int(seen)}


def outcome(action):
    try:
        return np.asarray(action()).tolist()
    except tf.errors.OpError as error:
        return f"{type(error).__name__}: {error}"


def features(strategy, made_before):
    """What else must hold across processes."""
    me, replica = strategy.cluster_resolver.task_id, tf.distribute.get_replica_context
    shuffled = strategy.experimental_distribute_dataset(made_before.batch(6))
    unequal = strategy.distribute_datasets_from_function(
        lambda given: tf.data.Dataset.range(5 if given.input_pipeline_id else 1).batch(1)
    )
    with strategy.scope():
        first = tf.Variable(0)

    def ids():
        return replica().replica_id_in_sync_group

    def fails_on_the_last():
        first.assign(7)
        return tf.gather([0, 0, 0], ids())

    def total(step):
        return strategy.reduce("SUM", strategy.run(step), None)

    return {
        "shuffled": [row for x in shuffled for row in strategy.gather(x, 0).numpy().tolist()],
        "unequal": [strategy.gather(x, 0).numpy().tolist() for x in unequal],
        "eager": outcome(lambda: total(lambda: replica().all_reduce("SUM", ids()))),
        "first": outcome(lambda: total(tf.function(lambda: first.assign(ids() + 1))) + first),
        "eager failure": outcome(lambda: total(fails_on_the_last)),
        "traced failure": outcome(lambda: total(tf.function(fails_on_the_last))),
        "unchanged": int(first),
        "chief's": outcome(lambda: first.assign(5 + me) * 0 + total(lambda: first + 0)),
        "astray": outcome(lambda: strategy.run(ids) if me else next(iter(shuffled))),
    }


if __name__ == "__main__":
    death, directory = sys.argv[1:]
    signal.alarm(150)  # never outlive a test that was itself killed
    shuffled = tf.data.Dataset.range(9).shuffle(9)
    strategy = tf.distribute.MultiWorkerMirroredStrategy()

    def before_step(step):
        if death == f"{strategy.cluster_resolver.task_id} at {step}":
            os.kill(os.getpid(), signal.SIGKILL)

    report = train(strategy, directory, before_step) | features(strategy, shuffled)
    if strategy.cluster_resolver.task_id == 0:  # the other worker has ended
        report["alone"] = outcome(lambda: strategy.run(lambda: None))
    print(json.dumps(report))
