"""Datasets that choose and regroup, long pipelines, options, and what is stored of datasets."""

import collections
import pathlib
import shutil

import numpy as np
import pytest

import tfmini as tf
from tfmini_tests.support import raises, values

Dataset, experimental = tf.data.Dataset, tf.data.experimental


def listed(dataset):
    return values(list(dataset))


def test_stages_that_choose():
    numbers, tens = Dataset.range(3), Dataset.counter(10, 10)
    turns = Dataset.range(2).repeat()
    assert listed(Dataset.choose_from_datasets([numbers, tens], turns)) == [0, 10, 1, 20, 2, 30]
    rest = Dataset.choose_from_datasets([numbers.take(1), tens.take(3)], turns, False)
    assert listed(rest) == [0, 10, 20, 30]
    assert listed(tens.take_while(lambda n: n < 25)) == [10, 20]
    assert listed(Dataset.from_tensor_slices(list("abab")).unique()) == [b"a", b"b"]
    assert values(numbers.batch(9).get_single_element()) == [0, 1, 2]
    with raises(tf.errors.InvalidArgumentError, "more than one"):
        numbers.get_single_element()
    with raises(tf.errors.FailedPreconditionError, "to have 2", "more"):
        listed(numbers.apply(experimental.assert_cardinality(2)))


def test_stages_that_regroup():
    batches = Dataset.range(7).batch(4)
    assert listed(batches.rebatch([1, 5])) == [[0], [1, 2, 3, 4, 5], [6]]
    assert listed(even := batches.rebatch(3, True)) == [[0, 1, 2], [3, 4, 5]]
    assert even.element_spec.shape == [3]
    groups = Dataset.range(7).group_by_window(
        lambda n: n % 2, lambda _, window: window.batch(9), window_size_func=lambda key: key + 2
    )
    assert listed(groups) == [[0, 2], [1, 3, 5], [4, 6]]
    grown = Dataset.range(3).scan(tf.zeros([0], tf.int64), lambda s, n: (tf.concat([s, [n]], 0), s))
    assert listed(grown) == [[], [0], [0, 1]]


def test_sampling_follows_the_weights_and_the_seed():
    sides = [Dataset.from_tensors(side).repeat() for side in (0, 1, 2)]
    mixed = Dataset.sample_from_datasets(sides, [0.2, 0.8, 0.0], seed=1).take(1000)
    counts = collections.Counter(listed(mixed))
    assert 750 < counts[1] < 850 and not counts[2] and listed(mixed) == listed(mixed)
    even = mixed.rejection_resample(lambda side: side, [0.5, 0.5], seed=2)
    assert 0.4 < np.mean([label for label, _ in listed(even)]) < 0.6
    anew = Dataset.random(3, rerandomize_each_iteration=True).take(2)
    assert listed(anew) != listed(anew)
    with raises(tf.errors.InvalidArgumentError, "weights", "below 0"):
        listed(Dataset.sample_from_datasets(sides, [1.0, -1.0, 1.0]))


def test_options_merge_along_a_pipeline():
    first, second = tf.data.Options(), tf.data.Options()
    first.experimental_distribute.auto_shard_policy = experimental.AutoShardPolicy.OFF
    second.experimental_distribute.num_devices = 2
    both = Dataset.zip(Dataset.range(2).with_options(first), Dataset.range(2)).with_options(second)
    sharing = both.batch(2).options().experimental_distribute
    assert (sharing.auto_shard_policy.name, sharing.num_devices) == ("OFF", 2)
    with raises(TypeError, "enabled", "bool"):
        first.autotune.enabled = "yes"


def test_a_pipeline_of_a_thousand_stages_runs():
    dataset = Dataset.range(3)
    for _ in range(250):
        dataset = dataset.map(tf.identity).shuffle(1).batch(1).unbatch()
    assert listed(dataset) == [0, 1, 2]


@pytest.mark.slow
def test_a_far_longer_pipeline_runs_up_to_its_limit():
    dataset = Dataset.range(3)
    with raises(tf.errors.ResourceExhaustedError, "20,000", "loop"):
        for _ in range(30_000):
            dataset = dataset.take(5)
    assert listed(dataset) == [0, 1, 2]


def test_a_restored_dataset_goes_on_with_its_next_epoch(tmp_path):
    old, new = (Dataset.range(20).shuffle(20).batch(5).shuffle(4) for _ in range(2))
    first = listed(old)
    path = tf.train.Checkpoint(rows=old).save(tmp_path / "rows")
    tf.train.Checkpoint(rows=new).restore(path).assert_consumed()
    assert listed(old) == listed(new) != first


def test_a_cache_file_of_the_first_release_opens(tmp_path):
    shutil.copytree(pathlib.Path(__file__).parent / "caches", tmp_path, dirs_exist_ok=True)
    other = {"n": tf.zeros([2, 2]), "s": ["", ""], "t": tf.sparse.from_dense([[1, 1], [1, 1]])}
    kept = Dataset.from_tensor_slices(other).cache(str(tmp_path / "version_1")).batch(2)
    found = {key: x.tolist() for key, x in next(kept.as_numpy_iterator()).items()}
    assert found == {"n": [[1.5, 2], [3, 4]], "s": [b"a", "é".encode()], "t": [[0, 7], [8, 0]]}
