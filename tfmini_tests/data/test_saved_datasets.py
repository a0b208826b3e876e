"""Dataset.save, load and snapshot, and the recipes of tf.data.experimental."""

import pytest

import tfmini as tf
from tfmini_tests.support import raises

COMPRESSIONS = [None, "GZIP", "SNAPPY"]


def varied(tf):
    def element(n):
        parts = {
            "words": tf.fill([n], tf.strings.as_string(n)),
            "long": tf.range(40_000) * tf.cast(n, tf.int32),  # more than a block of Snappy
            "sparse": tf.SparseTensor([[1]], [n], [3]),
            "ragged": tf.RaggedTensor.from_row_lengths(tf.range(n), [0, n]),
        }
        return n, parts

    return tf.data.Dataset.range(4).map(element)


def contents(tf, dataset):
    flat = (tf.nest.flatten(element, expand_composites=True) for element in dataset)
    return sorted([x.numpy().tolist() for x in row] for row in flat)


def passes(writer, reader, folder, compression):
    varied(writer).save(str(folder), compression, lambda n, parts: n % 3)
    loaded = reader.data.Dataset.load(str(folder), compression=compression)
    assert loaded.element_spec == varied(reader).element_spec and len(loaded) == 4
    assert contents(reader, loaded) == contents(writer, varied(writer))


@pytest.mark.parametrize("compression", COMPRESSIONS)
def test_a_saved_dataset_loads(compression, tmp_path):
    passes(tf, tf, tmp_path, compression)


@pytest.mark.parametrize("compression", COMPRESSIONS)
def test_datasets_pass_both_ways_with_tensorflow(compression, tmp_path):
    tensorflow = pytest.importorskip("tensorflow")
    passes(tf, tensorflow, tmp_path / "out", compression)
    passes(tensorflow, tf, tmp_path / "in", compression)


def test_saving_over_itself_or_failing_to_loses_nothing(tmp_path):
    tf.data.Dataset.from_tensor_slices(["1", "x"]).save(tmp_path)
    first = tf.data.Dataset.load(tmp_path)
    first.concatenate(first).save(tmp_path)
    before = sorted(tmp_path.rglob("*"))
    with pytest.raises(tf.errors.InvalidArgumentError):
        first.map(tf.strings.to_number).save(tmp_path)
    assert sorted(tmp_path.rglob("*")) == before
    assert list(tf.data.Dataset.load(tmp_path).as_numpy_iterator()) == [b"1", b"x"] * 2
    assert list(first.as_numpy_iterator()) == [b"1", b"x"]


def test_what_cannot_be_loaded_is_reported(tmp_path):
    with raises(tf.errors.NotFoundError, "Dataset.load"):
        tf.data.Dataset.load(tmp_path)
    tf.data.Dataset.range(3).save(tmp_path)
    for compression in COMPRESSIONS[1:]:
        with raises(tf.errors.DataLossError, "compression"):
            list(tf.data.Dataset.load(tmp_path, compression=compression))
    next(tmp_path.rglob("*.snapshot")).unlink()
    with pytest.raises(tf.errors.OpError):
        list(tf.data.Dataset.load(tmp_path))


@pytest.mark.parametrize("shard_func", [None, lambda x: tf.constant(0, tf.int64)])
def test_a_snapshot_computes_once_and_is_never_another_pipelines(shard_func, tmp_path):
    noise = tf.data.Dataset.range(3).map(lambda _: tf.random.uniform([]))
    one, other = (noise.snapshot(tmp_path, shard_func=shard_func) for _ in range(2))
    assert contents(tf, one) == contents(tf, one) != contents(tf, other)


def recipes(tf, path):
    with tf.io.TFRecordWriter(path) as writer:
        for n in range(5):
            feature = tf.train.Feature(int64_list=tf.train.Int64List(value=[n]))
            features = tf.train.Features(feature={"x": feature, "y": feature})
            writer.write(tf.train.Example(features=features).SerializeToString())
    more, numbers = tf.data.experimental, tf.data.Dataset.range(3)
    features = dict.fromkeys("xy", tf.io.FixedLenFeature([], tf.int64))
    datasets = [
        more.from_list([(1, [1]), (2, [2, 3])]),
        numbers.apply(more.map_and_batch(tf.square, 2)).apply(more.unbatch()),
        numbers.map(lambda n: {"n": n}).apply(more.pad_to_cardinality(4)),
        more.make_batched_features_dataset(
            path, 2, features, label_key="y", num_epochs=1, shuffle=False
        ),
    ]
    return [contents(tf, each) for each in datasets]


def test_the_recipes_give_tensorflows_elements(tmp_path):
    assert recipes(tf, str(tmp_path / "rows")) == [
        [[1, [1]], [2, [2, 3]]],
        [[0], [1], [4]],
        [[0, False], [0, True], [1, True], [2, True]],
        [[[0, 1], [0, 1]], [[2, 3], [2, 3]], [[4], [4]]],
    ]
