"""Many Examples parse on NumPy as they do through protobuf, whatever their bytes."""

import random

import numpy as np
import pytest

import tfmini as tf
from tfmini._io import examples

Fixed, Sequence = tf.io.FixedLenFeature, tf.io.FixedLenSequenceFeature
INTEGERS = [0, 1, 127, 128, 300, 2**31, 2**56, 2**63 - 1, -1, -(2**63)]
LAYOUT = {
    "label": Fixed([], tf.int64),
    "pair": Fixed([2], tf.float32, [7, 8]),
    "names": Fixed([2], tf.string, ["", "none"]),
    "ids": tf.io.VarLenFeature(tf.int64),
    "points, under a key of more than 32 bytes": Sequence([2], tf.float32, True, -1),
    "é": Fixed([], tf.int64, 5),
}


def record(rng, keys=LAYOUT):
    def entry(key):
        example, declared = tf.train.Example(), LAYOUT.get(key, LAYOUT["ids"])
        feature = example.features.feature[key]
        fixed = isinstance(declared, Fixed)
        count = int(np.prod(declared.shape)) if fixed else rng.choice([0, 2, 40])
        if key != "label" and rng.random() < 0.2:
            return rng.choice([b"", example.SerializeToString()])
        if declared.dtype is tf.int64:
            feature.int64_list.value.extend(rng.choices(INTEGERS, k=count))
        elif declared.dtype is tf.float32:
            feature.float_list.value.extend(rng.random() for _ in range(count))
        else:
            feature.bytes_list.value.extend(rng.randbytes(n) for n in rng.choices([0, 3, 200], k=2))
        return example.SerializeToString()

    merged = b"".join(map(entry, rng.sample([*keys], len(keys))))
    return rng.choice([merged, tf.train.Example.FromString(merged).SerializeToString()])


def outcome(records):
    try:
        parsed = tf.io.parse_example(records, LAYOUT)
    except tf.errors.InvalidArgumentError as error:
        return str(error)
    return repr([x.numpy().tolist() for x in tf.nest.flatten(parsed, expand_composites=True)])


def assert_same(records, monkeypatch):
    monkeypatch.setattr(examples, "_MANY", 10**9)
    expected = outcome(records)
    monkeypatch.setattr(examples, "_MANY", 1)
    monkeypatch.setattr(examples, "_SHORT", 10**9)
    assert outcome(records) == expected


@pytest.mark.parametrize("seed", range(10))
def test_usual_records_need_no_protobuf(seed, monkeypatch):
    rng = random.Random(seed)
    records = [record(rng, [*LAYOUT, "unwanted"]) for _ in range(rng.choice([2, 9, 70]))]
    assert_same(records, monkeypatch)
    monkeypatch.delattr(examples, "_read")
    assert outcome(records).startswith("[")


@pytest.mark.parametrize("size", [0, 1, 200, 2**14])
def test_records_without_the_features_or_with_a_long_one(size, monkeypatch):
    example = tf.train.Example()
    example.features.feature["label"].int64_list.value.append(1)
    example.features.feature["names"].bytes_list.value.extend([b"\n" * size, b""])
    assert_same([example.SerializeToString()] * 3, monkeypatch)
    assert_same([b""] * min(size, 3), monkeypatch)


@pytest.mark.parametrize("seed", range(10))
def test_damaged_records_give_what_protobuf_does(seed, monkeypatch):
    rng = random.Random(seed)
    for _ in range(40):
        records = [record(rng) for _ in range(3)]
        text = records[which := rng.randrange(3)]
        at, byte = rng.randrange(len(text)), bytes([rng.choice([0, 8, 10, 18, 26, 127, 128, 255])])
        changed = [text[:at] + byte + text[at + 1 :]] * 5
        records[which] = rng.choice([*changed, text[:at], text + text, text + byte, b""])
        assert_same(records, monkeypatch)
