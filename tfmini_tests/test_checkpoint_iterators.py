"""A restored iterator gives what the saved one went on to give."""

import itertools

import pytest

import tfmini as tf

Dataset = tf.data.Dataset


def noisy(n):
    return n + tf.random.uniform([], 0, 1000, tf.int64)


PIPELINES = {
    "plain": lambda: Dataset.range(7).repeat(),
    "shuffled": lambda: Dataset.range(7).shuffle(5).repeat().shuffle(3, seed=1),
    "one order": lambda: Dataset.range(7).shuffle(7, reshuffle_each_iteration=False).repeat(),
    "threads": lambda: Dataset.range(7).shuffle(7).repeat().prefetch(2).map(noisy, 2).prefetch(2),
    "inner": lambda: Dataset.range(99).flat_map(lambda n: Dataset.range(n, n + 4).shuffle(4)),
    "joined": lambda: Dataset.range(15).shuffle(9).concatenate(Dataset.range(30).shuffle(9)),
}


def take(iterator, count):
    return [int(n) for n in itertools.islice(iterator, count)]


@pytest.mark.parametrize("make", PIPELINES.values(), ids=PIPELINES)
def test_an_iterator_resumes(make, tmp_path):
    dataset = make()
    take(dataset, 3)
    iterator = iter(dataset)
    take(iterator, 17)
    path = tf.train.Checkpoint(iterator=iterator).save(tmp_path / "run")
    expected = take(iterator, 20)
    for resumed in (iterator, iter(make())):
        tf.train.Checkpoint(iterator=resumed).restore(path).assert_consumed()
        assert take(resumed, 20) == expected


def test_errors_and_steps_in_a_function_count(tmp_path):
    iterator = iter(Dataset.range(5).map(lambda n: 12 // n))
    checkpoint = tf.train.Checkpoint(iterator=iterator)
    with pytest.raises(tf.errors.InvalidArgumentError):
        next(iterator)
    assert int(tf.function(lambda: next(iterator))()) == 12
    path = checkpoint.write(tmp_path / "run")
    for _ in range(2):
        assert take(iterator, 9) == [6, 4, 3]
        checkpoint.read(path)
    tf.function(lambda: (next(iterator), checkpoint.write(path)))()
    take(iterator, 9), checkpoint.read(path)
    assert take(iterator, 9) == [4, 3]
