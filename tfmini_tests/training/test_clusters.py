"""Cluster descriptions, and the paths to TPUs and other hosts, with stand-ins for both."""

import contextlib
import json
import socket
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


@pytest.fixture
def joined(monkeypatch):
    """What JAX is told on a Debian host, `this`, whose one interface is 192.0.2.1."""
    hosts = {"this": "127.0.1.1", "localhost": "127.0.0.1", "other": "192.0.2.2"}

    def look_up(host, *_, **__):
        if host not in hosts and not host[0].isdigit():
            raise socket.gaierror
        return [(socket.AF_INET, 0, 0, "", (hosts.get(host, host), 0))]

    def bind(address):
        if not address[0].startswith(("127.", "192.0.2.1")):
            raise OSError

    def join(addresses, index=0):
        task = {"type": "worker", "index": index}
        monkeypatch.setenv(
            "TF_CONFIG", json.dumps({"cluster": {"worker": addresses}, "task": task})
        )
        with (
            mock.patch("jax.distributed.initialize", side_effect=SystemExit) as initialize,
            mock.patch("socket.getaddrinfo", look_up),
            mock.patch("socket.socket") as made,
            contextlib.suppress(SystemExit),
        ):
            probe = made.return_value.__enter__.return_value
            probe.bind, probe.getsockname = bind, lambda: ("192.0.2.1", 0)
            tf.distribute.MultiWorkerMirroredStrategy()
        told = initialize.call_args.kwargs
        return told["coordinator_address"], told["coordinator_bind_address"]

    monkeypatch.delenv("JAX_COORDINATOR_BIND_ADDRESS", raising=False)
    return join


def test_the_chief_listens_on_the_one_address_that_its_workers_reach(joined):
    for own in ("192.0.2.1:1", "127.0.0.1:1", "localhost:1"):
        assert joined([own, "other:2"]) == (own, own)
    assert joined(["this:1", "this:2"]) == ("this:1", "this:1")
    assert joined(["this:1", "this:2", "other:3"]) == ("192.0.2.1:1", "192.0.2.1:1")
    assert joined(["this:1", "this:2", "other:3"], 1) == ("192.0.2.1:1", None)
    assert joined(["other:1", "this:2"], 1) == ("other:1", None)


@pytest.mark.parametrize("addresses", [["other:1", "this:2"], ["this:1", "unknown:2"]])
def test_the_chief_listens_elsewhere_only_if_asked(joined, monkeypatch, addresses):
    with raises(tf.errors.FailedPreconditionError, addresses[0], "JAX_COORDINATOR_BIND_ADDRESS"):
        joined(addresses)
    monkeypatch.setenv("JAX_COORDINATOR_BIND_ADDRESS", "[::]:1")
    assert joined(addresses) == (addresses[0], "[::]:1")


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


@pytest.mark.parametrize("filename", ["", "kept"])
def test_a_cache_serves_a_worker_its_own_rows_alone(second_of_two, tmp_path, filename, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for number in range(2):
        (tmp_path / f"{number}.txt").write_text(f"{number}\n")
    lines = tf.data.TextLineDataset([tmp_path / "0.txt", tmp_path / "1.txt"]).cache(filename)
    for _ in range(2):
        assert own_rows(second_of_two, lines, "FILE") == [b"1"]
        assert list(lines.as_numpy_iterator()) == [b"0", b"1"]
        with raises(ValueError, "no file"):
            own_rows(second_of_two, tf.data.Dataset.range(2).cache(filename * 2), "FILE")


def test_the_other_policies(second_of_two):
    numbers = tf.data.Dataset.range(8)
    assert own_rows(second_of_two, numbers, "AUTO") == [4, 5, 6, 7]
    assert own_rows(second_of_two, numbers, "OFF") == list(range(8))
    with raises(ValueError, "no file", "DATA"):
        own_rows(second_of_two, numbers, "FILE")


def shuffled():
    return tf.data.Dataset.range(16).shuffle(16)


def read_once(dataset):
    return [list(dataset), dataset][1]


def through_a_function(dataset):
    return tf.data.Dataset.range(1).flat_map(lambda _: dataset)


UNSEEDED = {
    "shuffled": shuffled,
    "one order": lambda: tf.data.Dataset.range(16).shuffle(16, reshuffle_each_iteration=False),
    "sampled": lambda: tf.data.Dataset.sample_from_datasets([shuffled(), shuffled()]),
    "noisy": lambda: shuffled().map(lambda n: n + tf.random.uniform([], 0, 99, tf.int64)),
    "captured": lambda: through_a_function(shuffled()),
    "sliced": lambda: tf.data.Dataset.from_tensor_slices([shuffled()]).flat_map(lambda d: d),
    "cached": lambda: shuffled().cache(),
    "cached before": lambda: read_once(shuffled().cache()),
}


@pytest.fixture
def in_turn(monkeypatch):
    """Two strategies. The second hears what the first said at each new iterator."""
    said = []

    def strategy(rank):
        def share(activity, note=None, rows=()):
            own = json.loads(json.dumps(note)), rows
            if activity == "a new iterator":
                return [said.pop(0), own] if rank else [said.append(own) or own] * 2
            return [own] * 2

        peers = workers.Workers(2, rank)
        monkeypatch.setattr(peers, "share", share)
        monkeypatch.setattr(workers, "of_this_job", lambda: peers)
        return tf.distribute.MultiWorkerMirroredStrategy()

    return strategy(0), strategy(1)


def rows_of(batches):
    return [row for batch in batches for part in batch.values for row in part.numpy().tolist()]


@pytest.mark.parametrize("make", UNSEEDED.values(), ids=UNSEEDED)
def test_workers_agree_on_unseeded_stages(in_turn, make):
    datasets = read_once(make()), make()  # the chief alone has had a look
    twice = [each.map(lambda n: tf.fill([8], n)) for each in datasets]
    spread = [s.experimental_distribute_dataset(d) for s, d in zip(in_turn, twice)]
    for _ in range(2):
        assert rows_of(spread[0]) == rows_of(spread[1]) != []


def test_workers_that_shard_for_themselves_agree_but_keep_their_seeds(in_turn):
    def rows(strategy, dataset):
        return rows_of(strategy.distribute_datasets_from_function(lambda _: dataset.batch(2)))

    first, second = (rows(s, shuffled().shard(2, at)) for at, s in enumerate(in_turn))
    assert sorted(first + second) == list(range(16))
    first, second = (rows(s, shuffled().shuffle(16, at)) for at, s in enumerate(in_turn))
    assert first != second


def test_workers_with_other_pipelines_are_refused(in_turn):
    iter(in_turn[0].experimental_distribute_dataset(shuffled().batch(8)))
    with raises(ValueError, "[1, 0] stages", "distribute_datasets_from_function"):
        iter(in_turn[1].experimental_distribute_dataset(tf.data.Dataset.range(8).batch(8)))
