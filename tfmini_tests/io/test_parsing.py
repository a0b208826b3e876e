"""Examples, serialised tensors, CSV and sparse tensors. The op table holds more on each op."""

import contextlib
import pickle
import random

import numpy as np
import pytest

import tfmini as tf
from tfmini._io.protos import TensorProto
from tfmini_tests.io.test_records import mutated, peak_memory
from tfmini_tests.support import counted, on_numpy, raises, values

InvalidArgumentError = tf.errors.InvalidArgumentError
Fixed, Sequence, VarLen = tf.io.FixedLenFeature, tf.io.FixedLenSequenceFeature, tf.io.VarLenFeature


@pytest.fixture(autouse=True)
def _no_compiles():
    with on_numpy():
        yield


def example(library=tf, **features):
    """Each key's last letter is the first of its list: bytes, float or int64."""
    kinds = {"b": "bytes_list", "f": "float_list", "i": "int64_list"}
    fields = {
        key: library.train.Feature(**{kinds[key[-1]]: {"value": items}})
        for key, items in features.items()
    }
    message = library.train.Example(features=library.train.Features(feature=fields))
    return message.SerializeToString(deterministic=True)


def layout(library):
    io = library.io
    return {
        "size_i": io.FixedLenFeature([2], library.int64),
        "weight_f": io.FixedLenFeature([1, 2], library.float32, [0.5, 1]),
        "name_b": io.FixedLenFeature([], library.string, "none"),
        "points_f": io.FixedLenSequenceFeature([2], library.float32, True, -1),
        "words_b": io.FixedLenSequenceFeature([], library.string, True),
        "ids_i": io.VarLenFeature(library.int64),
        "tags_b": io.VarLenFeature(library.string),
    }


def random_features(rng):
    def some(make, step=1):
        return [make() for _ in range(step * rng.choice((0, 1, 3, 70)))]

    optional = {
        "weight_f": [rng.random(), float("inf")],
        "name_b": [rng.randbytes(3) + b"\0"],
        "points_f": some(rng.random, 2),
        "words_b": some(lambda: rng.randbytes(2)),
        "ids_i": some(lambda: rng.randrange(-(2**63), 2**63)),
        "tags_b": some(bytes),
        "unused_i": [1],
    }
    return {"size_i": [-1, 2**40], **{k: v for k, v in optional.items() if rng.random() < 0.7}}


def described(parsed):
    parts = [
        (key, part)
        for key, x in parsed.items()
        for part in ((x.indices, x.values, x.dense_shape) if hasattr(x, "indices") else (x,))
    ]
    return [
        (k, x.dtype.name, list(x.shape), np.array(x.numpy(), object).tolist()) for k, x in parts
    ]


def test_examples_are_tensorflows_in_bytes_and_when_parsed():
    tensorflow, rng = pytest.importorskip("tensorflow"), random.Random(0)
    for count in (0, 1, 5, 12):
        batch = [random_features(rng) for _ in range(count)]
        records = [example(**features) for features in batch]
        assert records == [example(tensorflow, **features) for features in batch]
        calls = [("parse_single_example", record) for record in records]
        for name, argument in [*calls, ("parse_example", np.array(records, object))]:
            ours, theirs = (
                described(getattr(t.io, name)(t.constant(argument, t.string), layout(t)))
                for t in (tf, tensorflow)
            )
            assert ours == theirs


def test_a_batch_is_padded_filled_in_and_indexed():
    records = [
        example(size_i=[1, 2], points_f=[3, 4], ids_i=[5]),
        example(size_i=[6, 7], ids_i=[8, 9]),
    ]
    parsed = tf.io.parse_example(records, layout(tf))
    assert values(parsed["points_f"]) == [[[3, 4]], [[-1, -1]]]
    assert values(parsed["weight_f"]) == [[[0.5, 1]]] * 2
    assert values(parsed["ids_i"].indices) == [[0, 0], [1, 0], [1, 1]]
    assert values(tf.sparse.to_dense(parsed["ids_i"])) == [[5, 0], [8, 9]]


@pytest.mark.parametrize(
    ("parse", "spec", "shapes"),
    [
        ("parse_single_example", [], [(2,), (None, 2), (None,)]),
        ("parse_single_example", None, [(2,), (None, 2), (None,)]),
        ("parse_example", [2], [(2, 2), (2, None, 2), (None, None)]),
        ("parse_example", [None], [(None, 2), (None, None, 2), (None, None)]),
        ("parse_example", None, [None, None, None]),
    ],
)
def test_traced_parsing_has_static_shapes_and_the_eager_values(parse, spec, shapes):
    def body(serialized):
        parsed = getattr(tf.io, parse)(serialized, layout(tf))
        found = [parsed["size_i"], parsed["points_f"], tf.sparse.to_dense(parsed["ids_i"])]
        seen.append([None if x.shape.rank is None else tuple(x.shape) for x in found])
        return parsed, found

    seen, rng = [], random.Random(1)
    traced = tf.function(body, input_signature=[tf.TensorSpec(spec, tf.string)])
    for _ in range(5):
        records = [example(**random_features(rng)) for _ in range(2)]
        x = tf.constant(records if parse == "parse_example" else records[0])
        (parsed, found), (expected, dense) = traced(x), body(x)
        assert described(parsed) == described(expected) and values(found) == values(dense)
    assert seen[0] == shapes


@pytest.mark.parametrize(
    ("key", "feature", "words"),
    [
        ("ids_i", Fixed([2, 4], tf.int64), ["'ids_i'", "3 values", "needs 8"]),
        ("ids_i", Sequence([2], tf.int64, True), ["'ids_i'", "3 values", "multiple of 2"]),
        ("ids_i", Fixed([3], tf.float32), ["'ids_i'", "declared float32", "holds int64"]),
        ("ids_i", VarLen(tf.string), ["'ids_i'", "declared string", "holds int64"]),
        ("none_f", Fixed([], tf.float32, 1.0), ["'none_f'", "0 values", "needs 1"]),
        ("idz_i", Fixed([3], tf.int64), ["'idz_i'", "required", "'ids_i'"]),
        ("ids_i", Fixed([3], tf.int32), ["'ids_i'", "int32", "tf.cast"]),
        ("ids_i", Fixed([None], tf.int64), ["'ids_i'", "FixedLenSequenceFeature"]),
        ("ids_i", Fixed([3], tf.int64, 0), ["'ids_i'", "default_value", "must have 3"]),
        ("ids_i", Fixed([3], tf.int64, "abc"), ["'ids_i'", "default_value"]),
        ("ids_i", Sequence([], tf.int64), ["'ids_i'", "allow_missing=True"]),
        ("ids_i", tf.int64, ["'ids_i'", "FixedLenFeature"]),
    ],
)
def test_a_misfit_feature_names_its_key_and_both_sides(key, feature, words):
    record = example(ids_i=[1, 2, 3], none_f=[])
    with raises(InvalidArgumentError, "parse_single_example", *words):
        tf.io.parse_single_example(record, {key: feature})
    with raises(InvalidArgumentError, "parse_example", *words):
        tf.io.parse_example([record], {key: feature})


def test_a_bad_example_in_a_batch_is_named():
    with raises(InvalidArgumentError, "`serialized`[1]", "second", "not a serialised Example"):
        tf.io.parse_example([b"", b"junk"], {"a": VarLen(tf.int64)}, ["first", "second"])
    with raises(InvalidArgumentError, "SerializeToString"):
        tf.io.parse_single_example(tf.train.Example(), {"a": VarLen(tf.int64)})
    with raises(ValueError, "tf.io.parse_example"):
        tf.io.parse_single_example([b""], {"a": VarLen(tf.int64)})


def test_messages_pickle():
    message = tf.train.Example.FromString(example(ids_i=[1]))
    assert pickle.loads(pickle.dumps(message)) == message


@pytest.mark.parametrize(
    ("sample", "parse"),
    [
        (
            lambda: example(size_i=[1, 2], points_f=[1, 2], ids_i=[300, -1], words_b=[b"ab"]),
            lambda data: tf.io.parse_single_example(data, layout(tf)),
        ),
        (
            lambda: example(size_i=[1, 2], name_b=[b"a"], tags_b=[b"b", b"c"]),
            lambda data: tf.io.parse_example([data, data], layout(tf)),
        ),
        (
            lambda: tf.io.serialize_tensor([[1.0, 2.0]]).numpy(),
            lambda data: tf.io.parse_tensor(data, tf.float32),
        ),
        (
            lambda: tf.io.serialize_tensor([["a"], ["bc"]]).numpy(),
            lambda data: tf.io.parse_tensor(data, tf.string),
        ),
        (
            lambda: b'12,-3.5e2,"a,""b""",plain text',
            lambda data: tf.io.decode_csv(data, [0, 0.0, "", ""]),
        ),
        (lambda: b" -1234.5e1 ", tf.strings.to_number),
    ],
)
def test_mutated_input_is_parsed_or_refused(sample, parse):
    content, rng, parsed = sample(), random.Random(0), 0
    for _ in range(600):
        with contextlib.suppress(InvalidArgumentError):
            parse(mutated(content, rng))
            parsed += 1
    assert 0 < parsed < 600


def proto(dtype, shape, **fields):
    dims = {"dim": [{"size": size} for size in shape]}
    return TensorProto(
        dtype=dtype.as_datatype_enum, tensor_shape=dims, **fields
    ).SerializeToString()


def test_a_tensor_may_list_its_values_and_repeat_the_last():
    assert values(tf.io.parse_tensor(proto(tf.int8, [3], int_val=[1, -2]), tf.int8)) == [1, -2, -2]
    assert values(tf.io.parse_tensor(proto(tf.half, [], half_val=[0x3C00]), tf.half)) == 1
    complex_one = proto(tf.complex64, [1], scomplex_val=[1, 2])
    assert values(tf.io.parse_tensor(complex_one, tf.complex64)) == [1 + 2j]


@pytest.mark.parametrize("content", [b"", b"1234"])
@pytest.mark.parametrize("shape", [[2**31], [2**40, 2**40], [-1], [1] * 99])
def test_a_false_shape_allocates_nothing(shape, content):
    def parse():
        with raises(InvalidArgumentError, "parse_tensor"):
            tf.io.parse_tensor(proto(tf.float32, shape, tensor_content=content), tf.float32)

    assert peak_memory(parse) < 2**20


@pytest.mark.parametrize(
    "line",
    ["1,2.5,né", "1,2.5,né\r\n", "\ufeff1,2.5,né\r", '\ufeff"1","2.5","né"\n', " +1 , 25E-1 ,né"],
)
def test_csv_reads_alike_however_it_was_saved(line):
    assert values(tf.io.decode_csv(line, [0, 0.0, ""])) == [1, 2.5, "né".encode()]


def test_csv_defaults_are_any_values_in_order():
    defaults = {"age": 7, "name": "-"}
    assert values(tf.io.decode_csv(",a", defaults.values())) == [7, b"a"]
    for bad in (defaults, "ab", 7):
        with raises(TypeError, "record_defaults"):
            tf.io.decode_csv(",a", bad)


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("1;2;a", ["has 1 fields, but 3", "';'", "field_delim"]),
        ("1,2,a,b", ["has 4 fields, but 3", "select_cols"]),
        ("", ["blank", "filter"]),
        ("  ", ["blank", "strip"]),
        ("id,size,name", ["field 0", "b'id'", "int32", "header"]),
        ('1,"1,234",a', ["field 1", "1,234", "float32"]),
        ("3000000000,2,a", ["field 0", "2147483647"]),
        ("1,,a", ["field 1", "required"]),
        ('1,2, "a"', ["quote"]),
        ('1,2,"a', ["quote"]),
        ("1,2,a\n3", ["line break"]),
    ],
    ids=lambda each: str(each)[:20],
)
def test_a_bad_csv_line_names_the_record_and_the_cause(line, words):
    with raises(InvalidArgumentError, "record 1", *words):
        tf.io.decode_csv(["1,2,a", line], [[0], [], [""]])


def test_join_takes_a_tensor_of_any_length():
    hyphenate = tf.function(lambda text: tf.strings.join(tf.strings.split(text), "-"))
    assert values(hyphenate(tf.constant("a b c"))) == b"a-b-c"
    assert values(tf.strings.join(tf.constant([["a", "b"], ["c", "d"]]))) == [b"ac", b"bd"]
    with raises(ValueError, "join", "`inputs`", "list"):
        tf.strings.join("a")


def test_a_sparse_tensor_is_filtered_and_batched():
    def parse(record):
        return tf.io.parse_single_example(record, {"ids_i": VarLen(tf.int64)})["ids_i"]

    records = tf.data.Dataset.from_tensor_slices([example(ids_i=v) for v in ([1], [], [2, 3])])
    (x,) = records.map(parse).filter(lambda x: tf.size(x) > 0).batch(2)
    assert values([tf.shape(x), tf.size(x), tf.rank(x)]) == [[2, 2], 4, 2]
    assert values(tf.sparse.to_dense(x)) == [[1, 0], [2, 3]]


def test_a_sparse_tensor_crosses_functions_with_its_static_shape():
    def wide(width):
        return tf.SparseTensor([[0, 1]], [7], [1, width])

    plain, traces = counted(lambda x: tf.sparse.to_dense(tf.cast(x, tf.float32)))
    assert [values(plain(wide(n))) for n in (2, 2, 3)] == [[[0, 7]], [[0, 7]], [[0, 7, 0]]]
    assert [x.shape for (x,) in traces] == [[1, 2], [1, 3]]

    spec = tf.SparseTensorSpec([1, None], tf.int32)
    signed, traces = counted(lambda x: x.with_values(-x.values), input_signature=[spec])
    assert [values(tf.sparse.to_dense(signed(wide(n)))) for n in (2, 3)] == [
        [[0, -7]],
        [[0, -7, 0]],
    ]
    assert [tf.SparseTensorSpec.from_value(x) for (x,) in traces] == [spec]


def test_misuse_of_a_sparse_tensor():
    x = tf.SparseTensor([[0]], [7], [2])
    with raises(TypeError, "reduce_sum", "tf.sparse.to_dense"):
        tf.reduce_sum(x)
    with raises(ValueError, "`indices` and `values`", "1 and 2"):
        tf.SparseTensor([[0]], [7, 8], [2])
    with raises(InvalidArgumentError, "to_dense"):
        tf.sparse.to_dense(tf.SparseTensor([[0]], [7], [0]))
    with raises(tf.errors.ResourceExhaustedError, "to_dense"):
        tf.sparse.to_dense(tf.SparseTensor([[0]], [7], [2**50]))


def test_tables_that_are_empty_or_made_while_tracing():
    def table(keys, dtype):
        pairs = tf.lookup.KeyValueTensorInitializer(keys, [5] * len(keys), dtype, tf.int64)
        return tf.lookup.StaticHashTable(pairs, -1)

    assert values(table([], tf.int64)[tf.constant([0], tf.int64)]) == [-1]
    assert values(table([], tf.string)[[""]]) == [-1]
    assert values(tf.function(lambda x: table(["a"], None)[x])(tf.constant(["a", "b"]))) == [5, -1]
    assert values(table(["a", "a"], None).size()) == 1
    assert values(table(["a"], None)[tf.SparseTensor([[1]], ["a"], [3])].values) == [5]
