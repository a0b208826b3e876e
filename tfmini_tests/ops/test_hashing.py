"""Trained embeddings depend on each string's hash."""

import random

import numpy as np
import pytest

import tfmini as tf
from tfmini_tests.support import values

BUCKETS, TEXT = 2**63 - 1, bytes(range(255, -1, -1)) * 2
# By the length of a prefix of TEXT, at both ends of each of FarmHash's cases.
KNOWN = {
    0: 1936946117179621456,
    1: 2425282684166416103,
    3: 6679267474675864636,
    4: 4684396951832156494,
    7: 1068915921694616633,
    8: 3091469948633056545,
    16: 761971308147033893,
    17: 2615701346778818730,
    32: 7955627040695111769,
    33: 8234898770369675324,
    64: 5865812216360253929,
    65: 7761901593711884380,
    128: 5642640032645776776,
    129: 5558916908689754577,
    500: 3407823796438078685,
}


@pytest.mark.parametrize("copies", [1, 5, 30])
def test_a_hash_is_the_same_alone_and_among_many(copies):
    found = tf.strings.to_hash_bucket_fast([[TEXT[:size] for size in KNOWN]] * copies, BUCKETS)
    assert values(found) == [[*KNOWN.values()]] * copies


def test_every_length_hashes_as_in_tensorflow():
    tensorflow, rng = pytest.importorskip("tensorflow"), random.Random(0)
    texts = [rng.randbytes(size) for size in [*range(300)] * 30 + [*range(300, 2000, 7)]]
    np.testing.assert_array_equal(
        *(m.strings.to_hash_bucket_fast(texts, BUCKETS) for m in (tf, tensorflow))
    )
