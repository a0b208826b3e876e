"""Patterns, pieces, hashes and code points of strings, and the parsers of Examples."""

import math

import numpy as np

from tfmini_tests.op_table import Row, array, call
from tfmini_tests.op_table.rows._composites import ragged, ranked, row

PIECES = [each.encode() for each in ("a", "b", "ab", " ", ",", "é", "日", "😀", "\n", "-", "A1")]
PATTERNS = [
    *("a", "a*", "", "(a)(b)?", "[,-]", "[a-b]+", r"[\,\-]", "[^a]", ".", "^", "$", r"\b", r"\s+"),
    *(r"\pL", "[[:upper:]]", "(?i)a", "a|", "(", r"(a)\1", ".*?", r"\w*"),
]


def texts(r, shape, pieces=PIECES):
    found = [
        b"".join(r.choice(pieces) for _ in range(r.int(0, 5))) for _ in range(math.prod(shape))
    ]
    return np.array(found, object).reshape(shape)


def words(r, least=0, pieces=PIECES):
    if r.chance(0.3):
        return ragged(r, make=lambda r, shape: texts(r, shape, pieces), inner=[])
    return ranked(texts(r, r.shape(least, 2, 0), pieces))


def draw_decode(r):
    damaged = words(r, 0, [*PIECES, b"\xff", b"\xe6\x97", b"\x80"])
    return call(damaged, "UTF-8", r.choice(("replace", "ignore", "strict")), r.choice((63, 0xFFFD)))


def draw_encode(r):
    def codes(r, shape):
        options = (97, 233, 0x1F600, 0, 98, 99, -1, 0xD800, 0x110000)
        return array([r.choice(options) for _ in range(math.prod(shape))], "int32").reshape(shape)

    x = ragged(r, make=codes, inner=[]) if r.chance() else ranked(codes(r, r.shape(1, 3, 0)))
    encoding = r.choice(("UTF-8", "UTF-16-BE", "UTF-32-BE"))
    return call(x, encoding, r.choice(("replace", "ignore", "strict")))


def draw_ngrams(r):
    padding = r.choice(({}, {"pad_values": "_"}, {"pad_values": ("<", ">"), "padding_width": 1}))
    widths = r.choice((1, 2, 4, [1, 2], [3, 2]))
    return call(words(r, 1), widths, preserve_short_sequences=r.chance(), **padding)


def draw_substr(r):
    shape = r.shape(0, 2, 0)
    where = [r.tensor("int32", shape if r.chance() else [], -2, 2)] * 2
    return call(
        texts(r, shape) + b"xy" if shape else array(b"x\xc3\xa9z"),
        *where,
        r.choice(("BYTE", "UTF8_CHAR")),
    )


def draw_segment_join(r):
    shape = r.shape(1, 2, 0)
    return call(texts(r, shape), r.tensor("int32", shape[: r.int(1, 2)], 0, 2), 3, "+")


def numbers(tf, values):
    return tf.train.Feature(int64_list=tf.train.Int64List(value=values))


def draw_partitioned(r):
    return call([[r.int(0, 2) for _ in range(r.int(0, 3))] for _ in range(2)], r.int(0, 5))


def parse_partitioned(tf, lengths, kind, single=False):
    def record(own):
        splits = np.cumsum([0, *own]).tolist()
        ids = np.repeat(range(len(own)), own).tolist()
        given = [own, splits, splits[:-1], splits[1:], ids, []][kind]
        found = {"v": numbers(tf, range(2 * splits[-1])), "p": numbers(tf, given)}
        return tf.train.Example(features=tf.train.Features(feature=found)).SerializeToString()

    feature = tf.io.RaggedFeature
    kinds = feature.RowLengths, feature.RowSplits, feature.RowStarts, feature.RowLimits
    outer = [each("p") for each in (*kinds, feature.ValueRowIds)][kind : kind + 1]
    layout = {"x": feature(tf.int64, "v", [*outer, feature.UniformRowLength(2)])}
    records = [*map(record, lengths)]
    if single:
        return tf.io.parse_single_example(records[0], layout)
    return tf.io.parse_example(records, layout)


def parse_sequences(tf, lengths, _, single=False):
    def record(own):
        example = tf.train.SequenceExample()
        example.context.feature["n"].int64_list.value.append(len(own))
        for count in own:
            lists = example.feature_lists.feature_list
            lists["pair"].feature.append(numbers(tf, [count, 7]))
            lists["some"].feature.append(numbers(tf, range(count)))
            lists["rows"].feature.append(numbers(tf, range(count)))
        return example.SerializeToString()

    context = {"n": tf.io.FixedLenFeature([], tf.int64)}
    lists = {
        "pair": tf.io.FixedLenSequenceFeature([2], tf.int64, True),
        "some": tf.io.VarLenFeature(tf.int64),
        "rows": tf.io.RaggedFeature(tf.int64),
    }
    records = [*map(record, lengths)]
    if single:
        return tf.io.parse_single_sequence_example(records[0], context, lists)
    return tf.io.parse_sequence_example(records, context, lists)


def draw_format(r):
    x = (
        ragged(r, "int32")
        if r.chance(0.3)
        else r.choice((r.tensor("int32"), texts(r, [7], PIECES[:5])))
    )
    return call("<{}>", [x], summarize=r.choice((1, 3, -1)))


SEPARATED = {
    "TensorFlow puts no separator after empty strings that come first.": lambda d: (
        d.kind == "value" and b"" in d.call.arrays[0]
    )
}
ROWS = [
    row("strings.split/ragged", lambda r: call(words(r), r.choice((None, ",")), r.int(-1, 2))),
    row("strings.bytes_split", lambda r: call(words(r))),
    row(
        "strings.regex_replace",
        lambda r: call(
            words(r), r.choice(PATTERNS), r.choice(("", "_", r"<\0>", r"\\")), r.chance(0.8)
        ),
        bad=[call(array(b"a"), "(?=a)", "")],
    ),
    row("strings.regex_full_match", lambda r: call(words(r), r.choice(PATTERNS))),
    Row(
        "strings.substr",
        draw_substr,
        bad=[call(array(b"a"), 2, 1)],
        draws=2,
        differs={
            "TensorFlow refuses a negative `len` after a negative `pos` in characters.": lambda d: (
                d.kind == "accepted" and (d.call.args[2] < 0).any()
            )
        },
    ),
    row("strings.ngrams", draw_ngrams, bad=[call(ranked(array([b"a"])), 0)]),
    row(
        "strings.reduce_join/ragged",
        lambda r: call(ragged(r, "string"), r.int(-1, 1), False, "-"),
        differs=SEPARATED,
    ),
    row("strings.unsorted_segment_join", draw_segment_join, differs=SEPARATED),
    row("strings.format", draw_format, bad=[call("{} {}", [array(1)])]),
    row("strings.to_hash_bucket_fast", lambda r: call(words(r), r.choice((7, 2**63 - 1)))),
    row("strings.to_hash_bucket_strong", lambda r: call(words(r), 10**9, [r.int(0, 99), 2**62])),
    *(
        row(f"strings.unicode_{name}{offsets}", draw_decode)
        for name in ("decode", "split")
        for offsets in ("", "_with_offsets")
    ),
    row("strings.unicode_encode", draw_encode),
    row(
        "strings.unicode_transcode",
        lambda r: call(
            words(r), r.choice(("UTF-8", "ISO-8859-1")), r.choice(("UTF-8", "UTF-16-BE"))
        ),
    ),
    row("io.encode_base64", lambda r: call(words(r), r.chance())),
    row(
        "io.decode_base64",
        lambda r: call(words(r), r.chance()),
        lambda tf, x, pad=None: tf.io.decode_base64(
            x if pad is None else tf.io.encode_base64(x, pad)
        ),
        bad=[call(array(b"a+b/")), call(array(b"a"))],
    ),
    row("io.parse_example", draw_partitioned, parse_partitioned),
    row("io.parse_single_example", draw_partitioned, lambda *a: parse_partitioned(*a, True)),
    row("io.parse_sequence_example", draw_partitioned, parse_sequences),
    row("io.parse_single_sequence_example", draw_partitioned, lambda *a: parse_sequences(*a, True)),
]
