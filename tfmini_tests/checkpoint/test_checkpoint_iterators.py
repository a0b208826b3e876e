"""A restored iterator gives what the saved one went on to give."""

import itertools
import time

import pytest

import tfmini as tf
from tfmini_tests.support import raises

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


def restore(tmp_path, saved, fresh):
    tf.train.Checkpoint(**fresh).restore(tf.train.Checkpoint(**saved).save(tmp_path / "run"))


def shuffled():
    return Dataset.range(12).shuffle(12)


def captured(dataset):
    return Dataset.range(2).interleave(lambda _: dataset, 2)


def read_twice(dataset, name):
    return Dataset.zip(dataset.cache(name), dataset).map(lambda a, b: 100 * a + b)


CACHED = {
    "shuffled": lambda name: shuffled().cache(name),
    "noisy": lambda name: shuffled().map(noisy).cache(name).shuffle(4).prefetch(2),
    "repeated": lambda name: shuffled().cache(name).repeat(3),
    "cut short": lambda name: shuffled().cache(name).take(3).repeat(4),
    "sampled": lambda name: Dataset.sample_from_datasets([shuffled(), shuffled()]).cache(name),
    "joined": lambda name: shuffled().concatenate(shuffled()).cache(name),
    "inner": lambda name: Dataset.range(3).flat_map(lambda _: shuffled()).cache(name),
    "captured": lambda name: captured(shuffled().cache(name)),
    "capturing": lambda name: captured(shuffled()).cache(name),
    "nested": lambda name: shuffled().cache().repeat(2).shuffle(5).cache(name),
    "shared": lambda name: read_twice(shuffled(), name).repeat(2),
}


@pytest.mark.parametrize("store", ["memory", "the same file", "another file"])
@pytest.mark.parametrize("make", CACHED.values(), ids=CACHED)
def test_an_iterator_resumes_over_a_cache(make, store, tmp_path):
    for before, after in itertools.product((0, 2), (0, 1)):  # the epochs that each program has had
        first = "" if store == "memory" else f"{tmp_path}/{before}{after}"
        old, new = make(first), make(first + "b" * (store == "another file"))
        [take(old, 99) for _ in range(before)]
        saved = old.as_numpy_iterator()
        take(saved, 7)
        position, expected = saved.save(), take(saved, 99)
        [take(new, 99) for _ in range(after)]
        for _ in range(2):
            (resumed := new.as_numpy_iterator()).restore(position)
            position = resumed.save()
            assert take(resumed, 99) == expected


def test_a_restored_iterator_reads_its_cache_file_and_not_the_source(tmp_path):
    def make():
        names = Dataset.from_tensor_slices([str(tmp_path / name) for name in "123"]).shuffle(3)
        numbers = names.map(lambda name: tf.strings.to_number(tf.io.read_file(name)))
        return iter(numbers.cache(tmp_path / "cache").repeat(2))

    [(tmp_path / name).write_text(name) for name in "123"]
    order = take(old := make(), 4)
    [(tmp_path / name).unlink() for name in "123"]
    restore(tmp_path, {"iterator": old}, {"iterator": (new := make())})
    assert take(new, 9) == order[1:3]


def counted():
    count = tf.Variable(0)
    return count, Dataset.range(40).map(lambda _: count.assign_add(1) + 0)


def counted_widely():
    counts = tf.Variable(tf.ones([5000], tf.int32), shape=[None])
    shorter = Dataset.range(40).map(lambda _: counts.assign(counts[1:] + 1))
    return counts, shorter.map(tf.reduce_sum)


def drawn():
    generator = tf.random.Generator.from_non_deterministic_state()
    return generator, Dataset.range(40).map(lambda _: generator.uniform([], 0, 999, tf.int32))


def deduplicated():
    seen = tf.lookup.experimental.MutableHashTable(tf.string, tf.bool, False)
    seen.insert(["3", "30"], [True, True])

    def is_new(n):
        before = seen.lookup(tf.as_string(n // 2))
        seen.insert(tf.as_string(n // 2), True)
        return ~before

    return seen, Dataset.range(80).filter(is_new)


@pytest.mark.parametrize("then", [lambda d: d, lambda d: d.shuffle(5).batch(2).unbatch()])
@pytest.mark.parametrize("make", [counted, counted_widely, drawn, deduplicated])
def test_state_that_a_pipeline_writes_resumes_with_it(make, then, tmp_path):
    old, new = ({"state": s, "iterator": iter(then(d))} for s, d in (make(), make()))
    take(old["iterator"], 11)
    restore(tmp_path, old, new)
    assert take(new["iterator"], 99) == take(old["iterator"], 99)


def test_calls_that_were_made_ahead_count_once(tmp_path):
    old, new = ({"count": c, "iterator": iter(d.prefetch(99))} for c, d in (counted(), counted()))
    take(old["iterator"], 10)
    while int(old["count"]) < 40:
        time.sleep(0.001)
    restore(tmp_path, old, new)
    assert take(new["iterator"], 99) == list(range(11, 41)) and int(new["count"]) == 40


def test_an_iterator_made_after_the_restore_leaves_its_variables_alone(tmp_path):
    count, dataset = counted()
    take(old := iter(dataset), 10)
    checkpoint = tf.train.Checkpoint(count=count)
    checkpoint.restore(tf.train.Checkpoint(count=count, iterator=old).save(tmp_path / "run"))
    checkpoint.iterator = iter(dataset.prefetch(99))
    assert int(count) == 10 and take(checkpoint.iterator, 2) == [11, 12]


def test_a_replay_prints_nothing_and_undoes_what_a_callback_assigns(tmp_path, capsys):
    count = tf.Variable(0)

    def visit(n):
        tf.print(n)
        return tf.py_function(lambda: count.assign_add(1), [], tf.int32)

    state = {"count": count, "iterator": iter(Dataset.range(5).map(visit))}
    take(state["iterator"], 3), capsys.readouterr()
    restore(tmp_path, state, state)
    assert take(state["iterator"], 9) == [4, 5] and capsys.readouterr().err.split() == ["3", "4"]


# In the first epoch, in the second, and after the end.
FIRST_FORMAT = [
    ('[2, 12491656461965001682, {"-5124072753235944890 1": ["(None, 1)", 0]}]', [6, 2, 10, 8]),
    ("[2, 9229415957145252837, {}]", [6, 2, 10, 8]),
    ("[8, 1451614639624520052, {}]", []),
]


def test_positions_of_the_first_format_resume():
    def make():
        return Dataset.range(6).shuffle(6, seed=1).map(lambda n: n * 2).cache()

    tf.random.set_seed(None)
    for position, rest in FIRST_FORMAT:
        (resumed := make().as_numpy_iterator()).restore(position)
        assert take(resumed, 9) == rest


def test_a_position_past_the_end_is_refused():
    saved = Dataset.range(5).as_numpy_iterator()
    take(saved, 9), take(saved, 9)
    same, shorter = (Dataset.range(n).as_numpy_iterator() for n in (5, 4))
    same.restore(saved.save()), shorter.restore(saved.save())
    assert take(same, 9) == []
    for _ in range(2):
        with raises(tf.errors.FailedPreconditionError, "after 5 elements", "ends after 4"):
            next(shorter)
