"""Each transformation has TensorFlow's element_spec, cardinality, values and class of error."""

import collections
import itertools

import numpy as np
import pytest

import tfmini

Pair = collections.namedtuple("Pair", "left right")

SOURCES = ["r(7)", "r(0)", "r(7).filter(lambda n: n != 2)", "r(3).repeat()"]
STEPS = """
batch(3); batch(3, True); batch(2, num_parallel_calls=2); batch(2).unbatch()
batch(2, True).unbatch()
take(2); take(9); take(-1); skip(2); skip(9); shard(3, 1); repeat(2); repeat(0); repeat(); cache()
prefetch(2); enumerate(4); concatenate(r(2)); map(lambda n: [n, {"a": [n, n]}], -1)
window(3); window(3, 1, 2); window(2, 5); window(3, 2, 2, True); flat_map(r); ignore_errors()
interleave(r, 2); interleave(r, 3, 2); interleave(r, 3, 2, 2); apply(lambda d: D.zip(d, r(4)))
map(tf.range).padded_batch(3); map(tf.range).padded_batch(2, [8], np.int64(-1), True)
""".strip()
OTHERS = """
r(2, 11, 4); r(5, 0, -2); r(3, output_type=tf.float16); r(); r(1, 2, 0); r(2.5)
D.from_tensors(([1, 2], {"b": "x", "a": None})); D.from_tensor_slices(Pair([1, 2], [["a"], ["b"]]))
D.from_tensor_slices({"x": np.ones((3, 0))}).batch(2); D.from_tensor_slices(["a", "b", ""]).batch(2)
D.from_tensor_slices(([1, 2], [1])); D.from_tensor_slices(1); D.from_tensor_slices(())
D.from_tensor_slices([r(1), r(2)]).flat_map(lambda d: d); D.zip([r(1), r(2)])
D.zip({"a": r(2), "b": (r(3), r(4).batch(2))}); D.zip(datasets=(r(2), r(1)))
D.from_tensor_slices(sparse); D.from_tensor_slices(sparse).batch(2)
D.from_tensors(sparse).unbatch().ignore_errors()
D.from_tensor_slices((sparse, [1, 2, 3])).batch(2, True).map(lambda s, n: tf.sparse.to_dense(s))
r(1, 4).map(lambda n: tf.sparse.from_dense(tf.range(n))).batch(2)
D.from_tensors(sparse).padded_batch(2)
r(3).map(tf.range).batch(2); r(3).map(tf.range).padded_batch(3, [1]); r(3).padded_batch(2, [2])
r(3).map(lambda n: {"s": tf.fill([n], "a"), "n": n}).padded_batch(3, None, {"s": "-", "n": None})
r(3).map(lambda n: tf.ones([n, 3 - n])).padded_batch(3, [None, 4]); r(3).padded_batch(2, None, 0.5)
r(9).map(tf.range).bucket_by_sequence_length(tf.size, [2, 6], [3, 2, 4])
ramps.bucket_by_sequence_length(tf.size, [3, 8], [2, 3, 1], None, None, True, False, True)
r(4).batch(2).bucket_by_sequence_length(tf.size, [3], [2, 2], no_padding=True)
r(3).bucket_by_sequence_length(tf.size, [3], [2]); r(2).concatenate(r(2).batch(2))
r(2).concatenate(r(2).map(lambda n: (n, n))); D.zip(r(4), r(4).batch(1)).window(2)
r(4).window(2).flat_map(lambda w: w.batch(2, True))
r(4).window(2).map(lambda w: w.reduce(np.int64(0), tf.add))
r(3).batch(0); r(3).shuffle(0); r(3).prefetch(-2); r(3).shard(2, 2); r(3).window(0); r(3).unbatch()
r(3).map(tf.abs, 0); r(3).filter(tf.abs); r(3).interleave(r, 0); r(3).apply(len)
r(5).map(lambda n: 6 // (n - 2)); r(5).map(lambda n: 6 // (n - 2)).ignore_errors().batch(3)
r(4).map(lambda n: tf.gather([5, 6], n)); r(4).map(lambda n: tf.reshape(tf.range(n), [-1, 2]))
r(4).map(lambda n: tf.cond(n > 1, lambda: n, lambda: -n)); D.list_files("no such file *")
D.from_generator(lambda: [(1, "a")], (tf.int32, tf.string), ([], []))
D.from_generator(lambda n: ([1] * k for k in range(n)), tf.float32, [None], args=[3])
D.from_generator(lambda: [tf.constant(1)], output_signature=tf.TensorSpec([], tf.int64))
D.from_generator(lambda: [tf.constant(2.5, tf.float64)], output_signature=tf.TensorSpec([]))
D.from_generator(lambda: [tf.constant(2.5)], tf.int64); D.from_generator(range, tf.int64, args=5)
D.from_generator(lambda: [[1, 2]], output_signature=tf.TensorSpec([3]))
D.from_generator(lambda: (1 / 0 for _ in "a"), tf.int32); D.from_generator(iter([1]), tf.int32)
D.from_generator(lambda: [sparse], output_signature=tf.SparseTensorSpec([3, None], tf.int32))
""".strip()


def _split(text):
    return [case for line in text.splitlines() for case in line.split("; ")]


CASES = [f"{source}.{step}" for source in SOURCES for step in _split(STEPS)] + _split(OTHERS)


@pytest.fixture(scope="module")
def tensorflow():
    return pytest.importorskip("tensorflow")


def _plain(tf, value):
    if isinstance(value, tf.data.Dataset):
        return [_plain(tf, element) for element in itertools.islice(value, 12)]
    if isinstance(value, dict):
        return {key: _plain(tf, item) for key, item in value.items()}
    if isinstance(value, tuple):
        return type(value), [_plain(tf, item) for item in value]
    if isinstance(value, tf.SparseTensor):
        return _plain(tf, (value.indices, value.values, value.dense_shape))
    return value if value is None else (value.dtype.name, np.array(value.numpy()).tolist())


def _outcome(tf, case):
    sparse = tf.SparseTensor([[0, 1], [2, 0], [2, 3]], [7, 8, 9], [3, 4])
    names = {"tf": tf, "D": tf.data.Dataset, "r": tf.data.Dataset.range, "sparse": sparse}
    names["ramps"] = tf.data.Dataset.range(7).map(tf.range)
    dataset = eval(case, {**globals(), **names})
    return repr(dataset.element_spec), int(dataset.cardinality()), _plain(tf, dataset)


@pytest.mark.parametrize("case", CASES)
def test_agrees_with_tensorflow(tensorflow, case):
    try:
        expected = _outcome(tensorflow, case)
    except (TypeError, ValueError) as error:
        kind = TypeError if isinstance(error, TypeError) else ValueError
    except tensorflow.errors.OpError as error:
        kind = getattr(tfmini.errors, type(error).__name__)
    else:
        assert _outcome(tfmini, case) == expected
        return
    with pytest.raises(kind):
        _outcome(tfmini, case)
