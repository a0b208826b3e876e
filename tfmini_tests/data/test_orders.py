"""A seed gives TensorFlow's order, and a checkpoint of an earlier release keeps that release's."""

import json

import pytest

import tfmini as tf
from tfmini_tests import stored
from tfmini_tests.data import orders

RECORDED = json.loads(orders.RECORDED.read_text())


@pytest.fixture(autouse=True)
def _unseeded(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tf.random.set_seed(None)
    yield
    tf.random.set_seed(None)


@pytest.mark.parametrize("name", orders.pipelines(tf, None))
def test_a_seed_gives_tensorflows_order(name):
    assert [orders.answer(tf, name, *seeds) for seeds in orders.SEEDS] == RECORDED[name]


def test_a_split_that_an_old_checkpoint_froze_stays_through_later_saves():
    def split():
        rows = tf.data.Dataset.range(10).shuffle(6, seed=3, reshuffle_each_iteration=False)
        return rows.take(4), rows.skip(4)

    def restored(path):
        validation, training = split()
        checkpoint = tf.train.Checkpoint(rows=training)
        checkpoint.restore(path).assert_consumed()
        return [int(n) for n in validation], checkpoint.save("again")

    old, path = restored(tf.train.latest_checkpoint(stored.RELEASES[0] / "dataset"))
    assert old == restored(path)[0] == [1, 2, 4, 5] != [int(n) for n in split()[0]]
