"""Pipelines whose order a seed decides. Run this file to record TensorFlow's answers.

Each is made after `set_seed`, and gone through twice, so that the second iterator shows what the
first one used up. A draw follows, which shows how many seeds the pipeline took. Functions that
draw by the global seed alone get one turn: TensorFlow would give their numbers again.
"""

import json
import os
import tempfile
from pathlib import Path

import numpy as np

RECORDED = Path(__file__).with_suffix(".json")
SEEDS = [(5, None), (None, 3), (0, 0), (-7, 2**40)]  # the global one, and the op's


def pipelines(tf, seed):
    """By name, a function that gives a dataset, or what else there is to iterate over."""
    D = tf.data.Dataset
    numbers, others, classes = D.range(7), D.range(10, 14), D.range(40)

    def shuffled(size=7, again=True):
        return numbers.shuffle(size, seed, again)

    def word(*_):
        return tf.random.uniform([], 0, 1000, tf.int64, seed=seed)

    def noisy():
        return D.range(3).map(word)

    def twice(combine, dataset):
        return combine(dataset, dataset)

    def sampled(*weights, **more):
        return D.sample_from_datasets([numbers, others], *weights, seed=seed, **more)

    def resampled(target, initial=None, source=classes):
        return source.rejection_resample(
            lambda n: tf.cast(n % 4 == 0, tf.int32), target, initial, seed
        )

    def table(**more):
        made = tf.data.experimental.make_csv_dataset("0.csv", 4, shuffle_seed=seed, **more)
        return made.map(lambda columns: columns["n"])

    def in_turns():
        options = tf.data.Options()
        options.experimental_optimization.inject_prefetch = False  # whose thread would race
        dataset = shuffled().batch(7).repeat().with_options(options)
        first, second = iter(dataset), iter(dataset)
        return [next(each) for each in (first, second, first, first, second)]

    def after_an_unread_iterator():
        iter(dataset := shuffled().shuffle(3, seed))
        return dataset

    def captured():
        dataset = shuffled()
        return D.range(2).flat_map(lambda _: dataset)

    def traced(make):
        function = tf.function(lambda: (word(), next(iter(make().batch(20))), word()))
        return [*function(), *function()]

    def reduced(dataset, function):
        return [dataset.reduce(np.int64(0), function) for _ in range(1 + (seed is not None))]

    return {
        "shuffle": shuffled,
        "small buffer": lambda: D.range(20).shuffle(3, seed),
        "large buffer": lambda: shuffled(100),
        "unknown buffer": lambda: shuffled(tf.data.UNKNOWN_CARDINALITY),
        "frozen": lambda: shuffled(4, False).repeat(2),
        "shuffle repeat": lambda: shuffled(4).repeat(3),
        "repeat shuffle": lambda: numbers.repeat(2).shuffle(5, seed),
        "for ever": lambda: shuffled().repeat().take(17),
        "for ever to an epoch's end": lambda: shuffled().repeat().take(14),
        "batch for ever": lambda: shuffled().batch(7).repeat().take(2),
        "batch repeat": lambda: shuffled().batch(4).repeat(2),
        "batch repeat once": lambda: shuffled().batch(4).repeat(1),
        "repeat repeat": lambda: shuffled().repeat(2).repeat(2),
        "idle stages": lambda: shuffled().skip(0).take(-1).shard(1, 0).repeat(2),
        "two shuffles": lambda: shuffled().shuffle(3, seed).repeat(2),
        "two shuffles batched": lambda: shuffled().shuffle(3, seed).batch(7).repeat(2),
        "concatenated": lambda: shuffled().concatenate(shuffled(3)).repeat(2),
        "concatenated and cut": lambda: shuffled().concatenate(shuffled(3)).skip(5).take(4),
        "with itself": lambda: twice(D.concatenate, shuffled()),
        "zipped": lambda: twice(D.zip, shuffled()).repeat(2),
        "cached": lambda: shuffled().cache().shuffle(3, seed).repeat(2),
        "prefetched": lambda: shuffled().prefetch(2).repeat(2),
        "in turns": in_turns,
        "unread": after_an_unread_iterator,
        "flat_map": lambda: D.range(2).flat_map(lambda _: shuffled().concatenate(shuffled())),
        "interleave": lambda: D.range(2).interleave(lambda _: shuffled().repeat(2), 2, 1, 2),
        "captured": captured,
        "traced": lambda: traced(lambda: shuffled().repeat(2)),
        "files": lambda: D.list_files("*.csv", seed=seed).repeat(2),
        "sorted files": lambda: D.list_files("*.csv", False, seed),
        "csv": lambda: table(num_epochs=2, shuffle_buffer_size=4),
        "csv for ever": lambda: list(table().take(5)),
        "random": lambda: D.random(seed).take(3).repeat(2),
        "rerandomized": lambda: D.random(seed, True).take(3).repeat(2),
        "sample": lambda: sampled().repeat(2),
        "sample again": lambda: sampled([0.7, 0.3], rerandomize_each_iteration=True).repeat(2),
        "sample and stop": lambda: sampled([0.4, 0.6], stop_on_empty_dataset=True),
        "sample one": lambda: sampled([0.0, 1.0]),
        "sample three": lambda: D.sample_from_datasets(
            [others, shuffled(), classes], [5.0, 3, 1], seed
        ),
        "sample by a dataset": lambda: sampled(D.from_tensor_slices([[0.1, 0.9], [0.5, 0.5]] * 6)),
        "resample": lambda: resampled([0.5, 0.5]),
        "resample known": lambda: resampled([0.5, 0.5], [0.75, 0.25]),
        "resample nothing": lambda: resampled([0.75, 0.25], [0.75, 0.25]),
        "resample one class": lambda: resampled([0.0, 1.0], [0.75, 0.25]),
        "resample shuffled": lambda: resampled([0.5, 0.5], source=classes.shuffle(9, seed)),
        "map": lambda: noisy().repeat(2),
        "map for ever": lambda: noisy().repeat().take(7),
        "map prefetched": lambda: noisy().prefetch(1).repeat(2),
        "map on one thread": lambda: D.range(3).map(word, 1),
        "map of two draws": lambda: D.range(3).map(lambda _: (word(), word())),
        "map of sizes": lambda: D.range(1, 4).map(
            lambda n: tf.random.shuffle(tf.range(n + 2), seed)
        ),
        "map of a function": lambda: D.range(3).map(tf.function(lambda n: word() + n)),
        "map of branches": lambda: D.range(4).map(lambda n: tf.cond(n % 2 == 0, word, word)),
        "two maps": lambda: noisy().map(lambda n: (n, word())),
        "map with itself": lambda: twice(D.concatenate, noisy()),
        "map with itself repeated": lambda: twice(D.concatenate, noisy()).repeat(2),
        "map zipped": lambda: twice(D.zip, noisy()).repeat(2),
        "map cached": lambda: noisy().cache().repeat(2),
        "map in flat_map": lambda: D.range(2).flat_map(lambda _: noisy()).repeat(2),
        "map in interleave": lambda: D.range(3).interleave(lambda _: noisy(), 2),
        "map traced": lambda: traced(noisy),
        "map reduced": lambda: reduced(noisy(), lambda total, n: total + n),
        "reduce": lambda: reduced(numbers, lambda total, n: total + word()),
        "filter": lambda: numbers.filter(lambda _: word() < 500).repeat(2),
        "scan": lambda: others.scan(np.int64(0), lambda total, _: (total + word(), total)),
    }


def answer(tf, name, global_seed, seed):
    """It writes files in the working directory."""
    for n in range(5):
        Path(f"{n}.csv").write_text("n\n" + "\n".join(map(str, range(9))))
    tf.random.set_seed(global_seed)
    made = pipelines(tf, seed)[name]()
    again = (
        made if seed is not None or not name.startswith(("map", "two m", "filter", "scan")) else ()
    )
    found = [*made, *again, tf.random.uniform([], 0, 1000, tf.int32) if global_seed else 0]
    leaves = [np.ravel(leaf).tolist() for leaf in tf.nest.flatten(found)]
    return " ".join(
        str(x[-5:-4].decode() if isinstance(x, bytes) else x) for leaf in leaves for x in leaf
    )


if __name__ == "__main__":
    import tensorflow

    os.chdir(tempfile.mkdtemp())
    names = pipelines(tensorflow, None)
    answers = {name: [answer(tensorflow, name, *seeds) for seeds in SEEDS] for name in names}
    RECORDED.write_text(json.dumps(answers, indent=0) + "\n")
