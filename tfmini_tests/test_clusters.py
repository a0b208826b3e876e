"""Cluster descriptions, and the paths to TPUs and other hosts, with stand-ins for both."""

import json
from unittest import mock

import pytest

import tfmini as tf
from tfmini._core.devices import devices_of
from tfmini._training.distribution import clusters, workers
from tfmini_tests.support import raises

resolvers = tf.distribute.cluster_resolver
JOBS = {"chief": ["127.0.0.1:1"], "worker": ["127.0.0.1:2", "127.0.0.1:3"]}


@pytest.fixture
def config(monkeypatch):
    monkeypatch.setenv(
        "TF_CONFIG", json.dumps({"cluster": JOBS, "task": {"type": "chief", "index": 0}})
    )


def test_a_cluster_spec():
    spec = tf.train.ClusterSpec({"worker": {2: "c:1", 0: "a:1"}, "chief": ["b:1"]})
    assert spec.job_tasks("worker") == ["a:1", None, "c:1"] and spec.task_indices("worker") == [
        0,
        2,
    ]
    assert tf.train.ClusterSpec(spec.as_dict()) == spec and spec.num_tasks("chief") == 1
    with raises(ValueError, "no job 'ps'"):
        spec.num_tasks("ps")
    with raises(ValueError, "list of addresses"):
        tf.train.ClusterSpec({"worker": "a:1"})
    with raises(tf.errors.UnimplementedError, "MultiWorkerMirroredStrategy"):
        tf.config.experimental_connect_to_cluster(spec)


def test_the_resolver_reads_tf_config(config):
    assert resolvers.TFConfigClusterResolver().cluster_spec().as_dict() == JOBS
    other = resolvers.TFConfigClusterResolver("worker", 1)
    assert (other.task_type, other.task_id, other._cluster.rank) == ("worker", 1, 2)


@pytest.mark.parametrize(("error", "bound"), [(None, "127.0.0.1:1"), (OSError, "[::]:1")])
def test_the_chief_listens_widely_only_if_its_address_is_not_its_own(config, error, bound):
    with (
        mock.patch("jax.distributed.initialize", side_effect=RuntimeError) as initialize,
        mock.patch("socket.socket.bind", side_effect=error),
        raises(tf.errors.FailedPreconditionError),
    ):
        tf.distribute.MultiWorkerMirroredStrategy()
    assert initialize.call_args.kwargs["coordinator_bind_address"] == bound


def test_without_a_tpu_the_usual_fallback_works():
    for start in (resolvers.TPUClusterResolver, tf.distribute.TPUStrategy):
        with raises(ValueError, "no TPU", "MirroredStrategy"):
            start()


def test_a_tpu_script_runs_on_stand_ins(monkeypatch):
    monkeypatch.setattr(clusters, "devices_of", lambda kind: devices_of("CPU"))
    resolver = resolvers.TPUClusterResolver(tpu="")
    tf.config.experimental_connect_to_cluster(resolver)
    tf.tpu.experimental.initialize_tpu_system(resolver)
    strategy = tf.distribute.TPUStrategy(resolver)
    ids = strategy.run(lambda: tf.distribute.get_replica_context().replica_id_in_sync_group)
    assert int(strategy.reduce("SUM", ids, None)) == 6


@pytest.fixture
def second_of_two(monkeypatch):
    """This process is worker 1 of a pod, and worker 0 says whatever it says."""
    peers = workers.Workers(2, 1)
    monkeypatch.setattr(peers, "share", lambda activity, note=None, rows=(): [(note, rows)] * 2)
    monkeypatch.setattr(workers, "of_this_job", lambda: peers)
    return tf.distribute.MultiWorkerMirroredStrategy()


def test_a_pod_needs_no_tf_config(second_of_two):
    assert second_of_two.num_replicas_in_sync == 8


def own_rows(strategy, dataset, policy):
    options = tf.data.Options()
    options.experimental_distribute.auto_shard_policy = tf.data.experimental.AutoShardPolicy[policy]
    batches = strategy.experimental_distribute_dataset(dataset.with_options(options).batch(8))
    return [row for batch in batches for part in batch.values for row in part.numpy().tolist()]


def test_a_worker_reads_only_its_own_files(second_of_two, tmp_path):
    paths = [tmp_path / f"part-{number}-of-4.txt" for number in range(4)]
    for number in (1, 3):  # opening another would fail
        paths[number].write_text(f"{number}a\n{number}b\n")
    names = tf.data.Dataset.from_tensor_slices([str(path) for path in paths])
    for lines in (tf.data.TextLineDataset(names), names.flat_map(tf.data.TextLineDataset)):
        assert own_rows(second_of_two, lines, "FILE") == [b"1a", b"1b", b"3a", b"3b"]
    with raises(ValueError, "words.txt", "Number them"):
        own_rows(second_of_two, tf.data.TextLineDataset(str(tmp_path / "words.txt")), "FILE")


def test_the_other_policies(second_of_two):
    numbers = tf.data.Dataset.range(8)
    assert own_rows(second_of_two, numbers, "AUTO") == [4, 5, 6, 7]
    assert own_rows(second_of_two, numbers, "OFF") == list(range(8))
    with raises(ValueError, "no file", "DATA"):
        own_rows(second_of_two, numbers, "FILE")
