"""tf.nest."""

import collections

import numpy as np
import pytest

import tfmini as tf
from tfmini_tests.op_table import Draw
from tfmini_tests.support import raises

Point = collections.namedtuple("Point", "x y")


def structure(r, depth=3):
    if depth == 0 or r.chance(0.2):
        return r.choice([1, "text", None, b"bytes", 2.5])
    items = [structure(r, depth - 1) for _ in range(r.int(0, 3))]
    keyed = list(zip(r.shuffled("abc"), items))
    choices = [items, tuple(items), dict(keyed), collections.OrderedDict(keyed)]
    return Point(*items) if len(items) == 2 and r.chance() else r.choice(choices)


def test_packing_undoes_flattening():
    for seed in range(200):
        nested = structure(Draw(seed))
        leaves = tf.nest.flatten(nested)
        assert not any(map(tf.nest.is_nested, leaves))
        assert repr(tf.nest.pack_sequence_as(nested, leaves)) == repr(nested)
        mapped = tf.nest.map_structure(repr, nested)
        assert tf.nest.flatten(mapped) == list(map(repr, leaves))
        tf.nest.assert_same_structure(nested, mapped)


def test_mappings_flatten_in_the_order_of_their_keys():
    assert tf.nest.flatten(collections.OrderedDict(b=1, a=2)) == [2, 1]
    assert tf.nest.map_structure(max, {"a": 1, "b": 9}, {"b": 2, "a": 5}) == {"a": 5, "b": 9}
    mapped = tf.nest.map_structure(abs, collections.defaultdict(list, a=-1))
    assert (mapped["a"], mapped["new"]) == (1, [])


@pytest.mark.parametrize("leaf", ["text", b"bytes", {1, 2}, np.ones(2), None], ids=repr)
def test_leaves(leaf):
    assert not tf.nest.is_nested(leaf) and tf.nest.flatten([leaf])[0] is leaf


def test_composites_expand_on_request():
    slices = tf.IndexedSlices(tf.ones([1, 2]), tf.constant([0]), tf.constant([3, 2]))
    assert tf.nest.flatten([slices]) == [slices]
    parts = tf.nest.flatten([slices], expand_composites=True)
    (packed,) = tf.nest.pack_sequence_as([slices], parts, expand_composites=True)
    assert len(parts) == 3 and packed.indices is slices.indices


@pytest.mark.parametrize(
    ("a", "b", "error"),
    [
        ([1, 2], [1], ValueError),
        ([1, [2]], [1, 2], ValueError),
        ({"a": 1}, {"b": 1}, ValueError),
        ([1], (1,), TypeError),
        (Point(1, 2), collections.namedtuple("Size", "w h")(1, 2), TypeError),
    ],
)
def test_different_structures(a, b, error):
    with pytest.raises(error):
        tf.nest.assert_same_structure(a, b)
    with pytest.raises(error):
        tf.nest.map_structure(max, a, b)


def test_types_may_be_ignored():
    assert tf.nest.map_structure(max, [1, 4], (2, 3), check_types=False) == [2, 4]


def test_bad_input():
    with raises(ValueError, "2 leaves", "has 3"):
        tf.nest.pack_sequence_as([0, 0], [1, 2, 3])
    with raises(TypeError, "cannot be sorted"):
        tf.nest.flatten({1: 1, "a": 2})


def test_a_structure_that_contains_itself_is_refused():
    endless = []
    endless.append(endless)
    with raises(ValueError, "contains itself"):
        tf.nest.flatten(endless)
