"""Ops on many strings at once give what they give on a few, whatever came before them."""

import collections
import functools
import os
import pickle
import random

import numpy as np
import pytest

import tfmini as tf
from tfmini._core.packed import MANY, Packed

S = tf.strings
ALPHABETS = {
    "ascii": [b"a", b"Z", b"z", b"A", b"@", b"[", b"`", b"{", b"1", b"2", b",", b" ", b"\t", b"\0"],
    "utf-8": [b"a", b"B", b"1", b",", b" ", b"\r", b"\x1c", "É".encode(), "ß".encode()],
    "invalid": [b"a", b"B", b"1", b",", b" ", b"\0", b"\x80", b"\xff"],
}
TO_STRINGS = [
    S.lower,
    S.upper,
    S.strip,
    lambda x: S.lower(x, "utf-8"),
    lambda x: S.substr(x, 0, 5),
    lambda x: S.substr(x, 0, 0),
    lambda x: S.substr(S.join([x, "xy"]), 1, -1),
    lambda x: S.substr(S.join(["xyz", x]), -3, 2),
    lambda x: S.substr(x, 0, 3, "UTF8_CHAR"),
    lambda x: S.split(x).values,
    lambda x: S.split(x, ",").values,
    lambda x: S.split(x, b"\xff").values,
    lambda x: S.split(x, " ", 1).values,
    lambda x: S.regex_replace(x, r"\d+", "#"),
    lambda x: S.regex_replace(x, r"(\w+),(.)", r"\2 \1", False),
    lambda x: tf.reshape(tf.reshape(x, [1, -1]), [-1]),
]
TO_NUMBERS = [
    S.length,
    lambda x: S.length(x, "UTF8_CHAR"),
    lambda x: S.to_hash_bucket_fast(x, 2**61),
    lambda x: x == "a",
    lambda x: x != b"a\0",
    lambda x: x == "",
    lambda x: table_of_some()[x],
    lambda x: S.split(x).row_lengths(),
    lambda x: S.split(x, ",").row_lengths(),
]


def texts(alphabet, count=MANY + 50):
    draw = random.Random(alphabet)
    sizes = [draw.choice([0, 1, 3, 6, 12, 20, 70]) for _ in range(count)]
    return [b"".join(draw.choices(ALPHABETS[alphabet], k=size)) for size in sizes]


@functools.cache
def table_of_some():
    keys = sorted(
        {word for each in ALPHABETS for text in texts(each)[::2] for word in text.split()}
    )
    return tf.lookup.StaticHashTable(
        tf.lookup.KeyValueTensorInitializer(keys, range(len(keys))), -7
    )


def is_packed(x):
    return isinstance(x._value.buffer.array, Packed)


@pytest.mark.parametrize("alphabet", ALPHABETS)
@pytest.mark.parametrize("first", range(len(TO_STRINGS)))
def test_a_chain_gives_what_the_plain_kernels_do(alphabet, first):
    draw = random.Random(f"{alphabet}{first}")
    given = texts(alphabet)
    for step in (TO_STRINGS[first], *draw.sample(TO_STRINGS, 2)):
        x = given if tf.is_tensor(given) else tf.constant(given)
        given, found = step(x), [np.asarray(measure(x)).tolist() for measure in TO_NUMBERS]
        items = x.numpy()
        parts = [tf.constant(part) for part in np.array_split(items, len(items) // 1500 + 2)]
        for function, got in zip([*TO_NUMBERS, step], [*found, given.numpy().tolist()]):
            assert got == [item for part in parts for item in function(part).numpy().tolist()]


@pytest.mark.parametrize("alphabet", ALPHABETS)
@pytest.mark.parametrize("first", range(len(TO_STRINGS)))
def test_a_pipeline_that_packs_gives_what_eager_ops_do(alphabet, first):
    second = random.Random(f"{alphabet}{first}").choice(TO_STRINGS)

    def chain(x):
        x = second(TO_STRINGS[first](x))
        return *(measure(x) for measure in TO_NUMBERS), S.upper(x)

    given = tf.constant(texts(alphabet))
    found = tf.data.Dataset.from_tensors(given).map(chain).get_single_element()
    for got, expected in zip(found, chain(given), strict=True):
        assert got.numpy().tolist() == expected.numpy().tolist()


def test_a_pipeline_makes_no_object_for_a_word_that_it_only_looks_up(monkeypatch):
    table, lines = table_of_some(), tf.constant(["a, Z " * 2000] * 3)
    expected = table[tf.constant([b"a,", b"z"])].numpy().tolist() * 6000
    words = tf.data.Dataset.from_tensors(lines).map(lambda x: table[S.split(S.lower(x))].values)
    monkeypatch.setattr(Packed, "joined", None)
    assert words.get_single_element().numpy().tolist() == expected


@pytest.mark.parametrize("traced", [False, True])
@pytest.mark.parametrize("alphabet", ALPHABETS)
def test_the_words_of_a_few_long_texts_are_counted(alphabet, traced):
    given = texts(alphabet) * 2
    lines = [b" ".join(given[at::8]) for at in range(8)]
    words = [word for line in lines for word in line.split()]
    counts = collections.Counter(words)

    def count(lines):
        return tf.unique_with_counts(S.split(lines).values)

    found = (tf.function(count) if traced else count)(tf.constant(lines))
    assert not is_packed(found.y)  # or it would keep all the text
    assert found.y.numpy().tolist() == [*counts] and found.idx.dtype == tf.int32
    assert found.count.numpy().tolist() == [*counts.values()]
    assert tf.gather(found.y, found.idx).numpy().tolist() == words
    assert S.length(found.y).numpy().tolist() == [*map(len, counts)]


@pytest.mark.parametrize("count", [1, MANY])
@pytest.mark.parametrize(
    ("pattern", "rewrite", "everywhere", "want"),
    [
        ("/", r"\\", True, rb"a\b\c"),
        ("/", r"\\", False, rb"a\b/c"),
        ("(x)?/", r"[\0\1]", True, b"a[/]b[/]c"),
        ("(.)/", r"\1\0", False, b"aa/b/c"),
    ],
)
def test_a_rewrite_of_several_parts(count, pattern, rewrite, everywhere, want):
    found = S.regex_replace(["a/b/c"] * count, pattern, rewrite, everywhere)
    assert found.numpy().tolist() == [want] * count


def test_strings_stay_packed_and_keep_their_shape():
    x = tf.constant(np.array(texts("invalid", 2 * MANY), object).reshape(2, -1))
    y = S.substr(S.upper(tf.reshape(x, [-1, 4])), 0, 4)
    assert is_packed(y) and "objects" not in vars(y._value.buffer.array)
    want = [text.upper()[:4] for text in x.numpy().flat]
    assert y.shape == (MANY // 2, 4) and y.numpy().ravel().tolist() == want
    assert pickle.loads(pickle.dumps(S.lower(y))).numpy().shape == y.shape
    assert not is_packed(S.upper(x[0, :32])) and not is_packed(S.upper([b"a" * 300] * MANY))


def test_no_stale_form_is_served():
    given = np.array([b"ab"] * MANY, object)
    x = tf.constant(given)
    y, variable = S.upper(x), tf.Variable(x)
    given[0] = x.numpy()[0] = y.numpy()[0] = b"changed"
    assert S.length(x)[0] == S.length(y)[0] == S.length(variable)[0] == 2 and y[0] == b"AB"
    variable[0].assign("three")
    assert S.length(variable)[0] == 5 and S.length(x)[0] == 2
    variable.assign(y)
    assert S.lower(variable)[0] == b"ab"


def test_in_a_function_with_a_loop():
    @tf.function
    def shorten(x):
        for _ in tf.range(3):
            x = tf.where(S.length(x) > 3, S.substr(S.upper(x), 1, -1), x)
        return S.lower(x), x

    x = S.lower([b"abcdefg\0", b"abcd"] * MANY)
    for _ in range(12):  # the first calls run op by op
        lower, upper = shorten(x)
        assert lower.numpy()[-2:].tolist() == [b"defg\0", b"bcd"] and upper[0] == b"DEFG\0"


def test_a_position_out_of_range_is_refused():
    with pytest.raises(tf.errors.InvalidArgumentError, match="`pos` 2 is out of range for b'a'"):
        S.substr(["abc"] * MANY + ["a"], 2, 1)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="there is no fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_process_reads_them():
    x = S.upper(["a"] * MANY)
    if not (child := os.fork()):
        try:
            os._exit(int(x.numpy()[0] != b"A"))
        finally:
            os._exit(2)
    assert os.waitpid(child, 0)[1] == 0
