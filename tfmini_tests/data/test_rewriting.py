"""A rewritten pipeline does all that the plain one does, and nothing else."""

import random

import numpy as np
import pytest

import tfmini as tf
from tfmini._data.rewriting import blocks
from tfmini._data.rewriting.fused import Fused
from tfmini._engine import costs, xla
from tfmini._engine.settings import settings

Dataset, AUTOTUNE = tf.data.Dataset, tf.data.AUTOTUNE


def functions(seed, count, table):
    """Each takes and gives an int64 and three floats, whose values no engine rounds."""

    def word(*shape):
        return tf.random.uniform(shape, 0, 50, tf.int64, seed)

    def real(x):
        return tf.cast(x, tf.float32)

    def checked(n, x):
        tf.debugging.assert_none_equal(n % 11, np.int64(7))
        return n, x

    def hashed(n, x):
        return tf.strings.to_hash_bucket_fast(tf.strings.upper(tf.as_string(n)), 90), x

    def words(n, x):
        text = tf.strings.join([tf.as_string(n % 5), tf.as_string(n % 3)], " ")
        return n + tf.reduce_sum(table.lookup(tf.strings.split(text))), x

    def pieces(n, x):  # some have none, and some have one that is no number
        text = tf.strings.substr(tf.strings.join([tf.as_string(n % 4), "2 1 x"], " "), 0, n % 9 - 1)
        parts = tf.strings.split(tf.where(n % 9 == 0, "", text))
        found = table.lookup(parts) * 2 + tf.strings.to_number(parts, tf.int64)
        return n + tf.reduce_sum(tf.cumsum(found) * found[::-1]), x + real(tf.size(parts))

    def letters(n, x):
        codes = tf.strings.unicode_decode(tf.as_string(n * 7), "UTF-8")
        return n, x + tf.reduce_sum(tf.one_hot(codes % 3, 3) * tf.stack([real(codes)] * 3, 1), 0)

    def along_axes(n, x):
        square = tf.stack([x, tf.cumsum(x, reverse=True), tf.sort(x)], -1)
        return n + tf.argmin(x), tf.concat([square[1, 1:], tf.reduce_min(square)[None]], 0)

    def raw(n, x):  # the lengths differ, which costs some elements
        digits = tf.io.decode_raw(tf.as_string(n % 12), tf.uint8)
        return n, x + tf.reshape(real(digits) - 48, [1])

    def summed(n, x):
        return n, x + tf.reduce_sum(real(tf.io.decode_raw(tf.as_string(n), tf.uint8)))

    def parsed(n, x):
        feature = {"x": tf.io.FixedLenFeature([3], tf.float32, [1, 2, 3])}
        return n, x + tf.io.parse_single_example(tf.where(n % 19 == 6, "?", ""), feature)["x"]

    return [
        lambda n, x: (n + 1, x + real(n)),
        lambda n, x: (n, tf.reverse(x, [0]) * [1.0, 2.0, -1.0]),
        lambda n, x: (n, tf.reduce_max(x[:, None] - x, 0)),
        lambda n, x: (n, tf.cond(n % 2 == 0, lambda: -x, lambda: x + 1)),
        lambda n, x: (n + tf.reduce_sum(tf.range(n % 4)), x + tf.one_hot(n % 3, 3)),
        lambda n, x: (np.int64(4) + 0 * n, tf.ones([3])),
        lambda n, x: (n + word(), x),
        lambda n, x: (n + word(), x + real(word(3))),
        lambda n, x: (n + tf.size(tf.range(word()), tf.int64) + word(), x),
        lambda n, x: (tf.cond(n % 2 == 0, word, lambda: n), x),
        lambda n, x: (n + word(), x + tf.gather(x, n % 13 // 4)),  # 3 is out of range
        lambda n, x: (
            tf.strings.to_number(tf.where(n % 17 == 5, "x", tf.as_string(n)), tf.int64),
            x,
        ),
        lambda n, x: (n + count, x),
        lambda n, x: (n + count.assign_add(1), x),
        checked,
        hashed,
        words,
        pieces,
        letters,
        along_axes,
        raw,
        summed,
        parsed,
    ]


def pipeline(rng, count, table):
    seed, length = rng.choice([None, None, 3]), rng.randint(8, 30)
    choices = functions(seed, count, table)
    rows = np.arange(length), np.arange(3.0 * length, dtype="f").reshape(-1, 3)
    made = Dataset.from_tensor_slices(rows)

    def mapped(dataset):
        function = rng.choice(choices)
        calls = None if "count" in function.__code__.co_freevars else rng.choice([None, threads])
        return dataset.map(function, calls)

    def split(dataset):
        inner = Dataset.range(2).map(lambda n: (n, tf.zeros([3])))
        return dataset.take(9).interleave(lambda *_: mapped(inner.repeat(4)).batch(4).unbatch(), 2)

    threads = rng.choice([None, AUTOTUNE, AUTOTUNE])
    steps = [mapped] * 8 + [
        lambda d: d.shuffle(5, seed),
        lambda d: d.repeat(2),
        lambda d: d.take(11),
        lambda d: d.filter(lambda n, x: n % 5 != 1),
        lambda d: d.ignore_errors(),
        lambda d: d.cache(),
        lambda d: d.batch(5).unbatch(),
        split,
    ]
    for _ in range(rng.randint(1, 5)):
        made = rng.choice(steps)(made)
    size, drop = rng.randint(4, 9), rng.random() < 0.3
    return rng.choice([lambda d: d, lambda d: d.batch(size, drop), lambda d: d.padded_batch(size)])(
        mapped(made)
    )


def story(number):
    """What a user sees of two passes and a restored one, while changing a variable."""
    rng, count = random.Random(number), tf.Variable(np.int64(0))
    table = tf.lookup.StaticHashTable(
        tf.lookup.KeyValueTensorInitializer(["1", "2"], np.int64([5, 9])), 0
    )
    tf.random.set_seed(number)
    dataset, seen = pipeline(rng, count, table), []

    def read(iterator, most=200):
        for _ in range(most):
            try:
                seen.append([each.tolist() for each in next(iterator)])
            except StopIteration:
                break
            except tf.errors.OpError as error:
                seen.append(str(error))
            seen.append(int(count.assign_add(1)))

    read(first := dataset.as_numpy_iterator(), 3)
    seen.append(position := first.save().numpy())
    read(first)
    read(dataset.as_numpy_iterator())
    first.restore(position)
    read(first)
    tf.random.set_seed(None)
    return seen


@pytest.fixture
def on_xla(monkeypatch):
    """Any tail is compiled, and must compile."""
    compiled = []

    def pays(self, *_):
        compiled.extend([self] * (not self.acts and bool(self.tail)))
        return self in compiled

    monkeypatch.setattr(Fused, "pays", pays)
    yield compiled
    assert not any(each.is_broken for each in compiled)


def assert_invisible(number, monkeypatch):
    monkeypatch.setattr(blocks, "FEWEST", 2)
    monkeypatch.setattr(blocks, "_MOST", 6)
    rewritten = story(number)
    monkeypatch.setattr(blocks, "FEWEST", 10**9)
    monkeypatch.setattr(Fused, "pays", lambda *_: False)
    assert rewritten == story(number)


def cases(quick, every):
    return [n if n < quick else pytest.param(n, marks=pytest.mark.slow) for n in range(every)]


@pytest.mark.parametrize("number", cases(60, 400))
def test_blocks_are_invisible(number, monkeypatch):
    monkeypatch.setattr(costs, "price", lambda steps: 1e12)
    assert_invisible(number, monkeypatch)


@pytest.mark.parametrize("number", cases(6, 60))
def test_xla_is_invisible(number, monkeypatch, on_xla):
    assert_invisible(1000 + number, monkeypatch)


def rewritten(dataset):
    """The ops of the maps before its batch that run on stacks, and those that XLA can run."""
    list(dataset)
    fused = dataset._handle._value.numpy().item().sources[0].chain.fused
    return {node.op.id for node in fused.head.replaced}, {t.node.op.id for t in fused.tail}


def test_text_and_draws_run_once_a_batch_and_what_has_steady_shapes_on_xla(on_xla):
    def noisy(length):
        return tf.roll(tf.one_hot(length, 200), 1, 0) + tf.random.uniform([])

    texts = Dataset.from_tensor_slices(["One two", "three"] * 8).map(tf.strings.lower)
    head, tail = rewritten(texts.map(lambda x: tf.size(tf.strings.split(x))).map(noisy).batch(8))
    assert {"lower", "random.uniform"} <= head and {"one_hot", "add"} <= tail and on_xla


def test_the_pieces_of_all_lines_are_looked_up_at_once():
    known = tf.lookup.KeyValueTensorInitializer(["a", "b"], np.int64([0, 1]))
    table, lines = tf.lookup.StaticVocabularyTable(known, 1), ["a b", "", "c", "b b a"] * 2
    ids = Dataset.from_tensor_slices(lines).map(tf.strings.split).map(table.lookup)
    batches = ids.map(lambda x: x[:2] + 1).padded_batch(8)
    assert {"string_split", "lookup_strings", "to_hash_bucket_fast"} <= rewritten(batches)[0]
    assert batches.get_single_element().numpy().tolist() == [[1, 2], [0, 0], [3, 0], [2, 2]] * 2


def test_lines_of_a_table_are_decoded_and_stacked_once_a_batch():
    def row(line):
        return tf.stack(tf.io.decode_csv(line, [7.0, tf.constant([], tf.float32)]))

    batches = Dataset.from_tensor_slices(["1,2", ",3"] * 4).map(row).batch(8)
    assert {"decode_csv", "stack"} <= rewritten(batches)[0]
    assert batches.get_single_element().numpy().tolist() == [[1, 2], [7, 3]] * 4


def test_records_are_parsed_once_a_batch_if_a_reshape_fixes_their_length():
    def record(pixels):
        example = tf.train.Example()
        example.features.feature["x"].bytes_list.value.append(pixels)
        return example.SerializeToString()

    def pixels(record):
        row = tf.io.parse_single_example(record, {"x": tf.io.FixedLenFeature([], tf.string)})
        return tf.cast(tf.io.decode_raw(row["x"], tf.uint8), tf.float32)

    def batches(items, function):
        return Dataset.from_tensor_slices([*map(record, items)]).map(pixels).map(function).batch(8)

    fixed = batches([b"abcd"] * 8, lambda x: tf.reshape(x, [2, 2]))
    assert {"parse_single_example", "decode_raw", "cast"} <= rewritten(fixed)[0]
    assert fixed.get_single_element().numpy().tolist() == [[[97, 98], [99, 100]]] * 8
    assert rewritten(batches([b"a", b"bc"] * 4, tf.reduce_sum))[0] == {"parse_single_example"}
    with pytest.raises(tf.errors.InvalidArgumentError, match="8 elements against 4"):
        list(batches([b"abcdefgh"] * 8, lambda x: tf.reshape(x, [2, 2])))


def test_what_a_later_map_drops_still_fails():
    pairs = Dataset.from_tensor_slices(["1", "x"] * 8).map(lambda x: (tf.strings.to_number(x), x))
    assert [*pairs.map(lambda _, x: x).ignore_errors().as_numpy_iterator()] == [b"1"] * 8


def test_a_function_of_large_batches_moves_to_xla_and_reads_its_variables_anew():
    weights = tf.Variable(tf.eye(1024))
    products = Dataset.from_tensors(tf.ones([512, 1024])).repeat().map(lambda x: x @ weights)
    given, before = iter(products), xla.cache.compilations
    assert next(given).numpy().max() == 1 and xla.cache.compilations == before + 1
    weights.assign(weights * 2)
    assert next(given).numpy().max() == 2


def test_a_check_on_xla_fails_at_its_element_even_if_checks_are_deferred(on_xla, monkeypatch):
    monkeypatch.setattr(settings, "checks", "deferred")
    picked = Dataset.from_tensor_slices([0, 1, 5] * 4).map(lambda n: tf.gather(tf.eye(2), n))
    assert len(list(picked.ignore_errors())) == 8 and on_xla


def test_a_picture_is_resized_before_it_is_converted_even_by_another_map():
    pictures = np.random.default_rng(0).integers(0, 256, (8, 9, 7, 3), np.uint8)
    scaled = Dataset.from_tensor_slices(pictures).map(lambda x: tf.cast(x, tf.float32) / 255)
    small = scaled.map(lambda x: tf.image.resize(x, [4, 5])).batch(8)
    assert "cast" not in set.union(*rewritten(small))
    expected = tf.image.resize(pictures / np.float32(255), [4, 5])
    np.testing.assert_allclose(small.get_single_element(), expected, atol=1e-6)


@pytest.mark.parametrize("channels", [1, 3, 4])
def test_pictures_of_any_size_are_blended_on_xla(channels, on_xla):
    rng = np.random.default_rng(channels)
    sizes = [(1, 1), (1, 9), (9, 1), (6, 5), (2, 2), (3, 30), (30, 3), (12, 10), (7, 6), (40, 41)]
    pictures = [rng.integers(0, 256, (*size, channels), np.uint8) for size in sizes]
    files = Dataset.from_tensor_slices([tf.io.encode_png(each) for each in pictures])
    small = files.map(lambda x: tf.image.resize(tf.io.decode_png(x, channels), [6, 5])).batch(10)
    assert "data.blend" in set.union(*rewritten(small))
    expected = [tf.image.resize(each, [6, 5]) for each in pictures]
    np.testing.assert_allclose(small.get_single_element(), expected, atol=1e-4)
    assert on_xla
