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


def test_a_pod_needs_no_tf_config(monkeypatch):
    peers = workers.Workers(2, 1)
    monkeypatch.setattr(peers, "share", lambda activity, note, rows: [(note, rows)] * 2)
    monkeypatch.setattr(workers, "of_this_job", lambda: peers)
    assert tf.distribute.MultiWorkerMirroredStrategy().num_replicas_in_sync == 8
