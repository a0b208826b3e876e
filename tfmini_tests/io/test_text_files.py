"""Vocabulary, CSV and binary files as people save them, and the tables made from them."""

import copy
import gzip
import threading

import pytest

import tfmini as tf
from tfmini_tests.support import raises, values

experimental, Invalid = tf.data.experimental, tf.errors.InvalidArgumentError
Mutable = tf.lookup.experimental.MutableHashTable
SAVED = {
    "clean": lambda data: data,
    "crlf": lambda data: data.replace(b"\n", b"\r\n"),
    "cr": lambda data: data.replace(b"\n", b"\r"),
    "marked": lambda data: b"\xef\xbb\xbf" + data,
    "unended": lambda data: data.rstrip(),
    "blank end": lambda data: data + b"\n\n",
}


@pytest.fixture
def written(tmp_path):
    return lambda data: [(tmp_path / "file").write_bytes(data), str(tmp_path / "file")][1]


def vocabulary(path, **options):
    words = tf.lookup.TextFileInitializer(path, tf.string, -2, tf.int64, -1, **options)
    return tf.lookup.StaticVocabularyTable(words, 1)


@pytest.mark.parametrize("saved", SAVED)
def test_files_as_they_are_saved_read_as_clean_ones(saved, written):
    table = vocabulary(written(SAVED[saved](b"cat\ndog\n")))
    assert table[tf.ragged.constant([["dog", "eel"], ["cat"]])].to_list() == [[1, 2], [0]]
    path = written(SAVED[saved](b'note,n,x\n"a,\n""b""",1,0.5\n,,\nc,,2\n'))
    (batch,) = experimental.make_csv_dataset(path, 9, num_epochs=1, shuffle=False)
    assert values(dict(batch)) == {"note": [b'a,\n"b"', b"c"], "n": [1, 0], "x": [0.5, 2]}


def test_a_bad_vocabulary_names_the_file_the_line_and_the_cause(written):
    with raises(Invalid, "file: line 2", "empty"):
        vocabulary(written(b"a\n\nb\n"))
    with raises(tf.errors.FailedPreconditionError, "file: line 3", "b'a'"):
        vocabulary(written(b"a\nb\na\n"))
    with raises(Invalid, "1 lines", "vocab_size"):
        vocabulary(written(b"a\n"), vocab_size=2)
    with raises(Invalid, "line 1", "delimiter"):
        pairs = tf.lookup.TextFileInitializer(written(b"a,1\n"), tf.string, 0, tf.int64, 1)
        tf.lookup.StaticHashTable(pairs, 0)


def test_a_bad_csv_record_is_named_and_costs_only_itself(written):
    path = written(b'1,"a\nb",9\nx,c,9\n3;d;9\n4,"e"f,9\n5,g,9\n')
    records = experimental.CsvDataset(path, [tf.int32, ""], exclude_cols=[2])
    assert values(list(records.ignore_errors())) == [(1, b"a\nb"), (5, b"g")]
    with raises(Invalid, "file: line 3", "field 0", "int32"):
        list(records)
    with raises(Invalid, "line 1", "';'", "field_delim"):
        experimental.make_csv_dataset(written(b"a;b\n1;2\n"), 1)


def columns(path, **options):
    (batch,) = experimental.make_csv_dataset(path, 9, num_epochs=1, shuffle=False, **options)
    return values(dict(batch))


@pytest.mark.parametrize("saved", SAVED)
def test_a_blank_line_of_one_column_is_a_row_only_with_a_default(written, saved):
    assert columns(written(SAVED[saved](b"a\n1\n\n2\n \n"))) == {"a": [1, 2]}
    assert columns(written(b"a\n1\n\n2\n"), column_defaults=[[7]]) == {"a": [1, 7, 2]}


def test_ignore_errors_skips_a_stray_quote_in_the_rows_that_give_the_dtypes(written):
    path = written(b'a,b\n1.5,5"\n2,3\n')
    assert columns(path, ignore_errors=True) == {"a": [2.0], "b": [b"3"]}
    with raises(Invalid, "line 2", "stray quote"):
        columns(path)


def test_a_damaged_csv_file_gives_its_good_records_first(written):
    records = experimental.CsvDataset(written(gzip.compress(b"1\n2\n")[:-4]), [0], "GZIP")
    assert values(list(records.ignore_errors())) == [(1,), (2,)]


def test_what_only_looks_damaged_is_read(written):
    long = "a" * 200_000
    assert values(tf.io.decode_csv(f'"{long}",1', ["", 0])) == [long.encode(), 1]
    assert values(list(tf.data.TextLineDataset(written(b"x\x01\ny\n")))) == [b"x\x01", b"y"]
    example = tf.train.Example()
    for key in ("n", "QQ"):
        example.features.feature[key].int64_list.value.append(7)
    record = example.SerializeToString().replace(b"QQ", b"\xff\xfe")
    parsed = tf.io.parse_single_example(record, {"n": tf.io.FixedLenFeature([], tf.int64)})
    assert int(parsed["n"]) == 7


def test_fixed_length_records(written):
    path = written(gzip.compress(b"#abcd!!!"))
    records = tf.data.FixedLengthRecordDataset(path, 2, 1, 3, compression_type="GZIP")
    assert values(list(records)) == [b"ab", b"cd"]
    with raises(tf.errors.DataLossError, "record 1", "1 of 2 bytes"):
        list(tf.data.FixedLengthRecordDataset(written(b"abc"), 2))


def test_a_failed_call_takes_back_keys_that_it_repeated():
    table = Mutable(tf.string, tf.int64, 0)
    table.insert(["a", "b"], [1, 2])

    @tf.function
    def change(most):
        table.insert(["a", "c", "a", "c"], [5, 6, 7, 8])
        table.remove(["b", "b", "z"])
        tf.debugging.assert_less_equal(table.size(), most)

    with raises(Invalid):
        change(tf.constant(1, tf.int64))
    assert values(table.lookup(["a", "b", "c"])) == [1, 2, 0] and values(table.size()) == 2
    change(tf.constant(2, tf.int64))
    assert values(table.export()) == ([b"a", b"c"], [7, 8])


def test_a_mutable_table_works_traced_and_a_failed_call_leaves_it_alone():
    counts = Mutable(tf.string, tf.int64, 0)

    @tf.function
    def count(words, most):
        for word in words:
            counts.insert(word, counts.lookup(word) + 1)
        tf.debugging.assert_less_equal(counts.size(), most)

    count(tf.constant(["a", "b", "a"]), tf.constant(2, tf.int64))
    with raises(Invalid):
        count(tf.constant(["a", "c"]), tf.constant(2, tf.int64))
    assert values(counts.export()) == ([b"a", b"b"], [2, 1])
    counts.remove(["a", "z"])
    words = tf.data.Dataset.from_tensor_slices(["a", "b"])
    assert values(list(words.map(counts.lookup))) == [0, 1]


def test_a_mutable_table_is_saved_copied_and_shared_by_threads(tmp_path):
    old, new = (Mutable(tf.int64, tf.float32, [0.0, 0.5]) for _ in range(2))
    threads = [
        threading.Thread(target=lambda n=n: [old.insert(n + i, [n, i]) for i in range(50)])
        for n in (0, 100)
    ]
    for each in [*(thread.start for thread in threads), *(thread.join for thread in threads)]:
        each()
    new.insert(999, [1.0, 1.0])
    tf.train.Checkpoint(t=new).restore(tf.train.Checkpoint(t=old).save(tmp_path / "t"))
    twin = copy.deepcopy(new)
    new.remove(101)
    assert (int(twin.size()), values(twin[[101, 999]])) == (100, [[100, 1], [0, 0.5]])
