"""tf.compat.v1 gives TensorFlow 1's answer or none, where TensorFlow 2 changed a name's meaning."""

import functools
import inspect

import numpy as np
import pytest

import tfmini as tf
from docs import make_api
from tfmini._compat.v1.meanings import MEANINGS
from tfmini._compat.v1.names import ALIASES, ORDERS, RENAMED
from tfmini_tests.support import expect_none, raises

v1 = tf.compat.v1


def test_dropout_takes_the_share_to_keep():
    x = tf.ones([1000])
    assert 850 < np.count_nonzero(v1.nn.dropout(x, 0.9, seed=1)) < 950
    assert 50 < np.count_nonzero(v1.nn.dropout(x, rate=0.9, seed=1)) < 150
    with raises(ValueError, "keep_prob", "rate"):
        v1.nn.dropout(x, 0.9, rate=0.1)


@pytest.mark.parametrize("known", [True, False])
def test_where_chooses_rows(known):
    specs = [tf.TensorSpec([None] if known else None, tf.bool), tf.TensorSpec([None, 2], tf.int32)]
    choose = tf.function(lambda c, x: v1.where(c, x, -x), input_signature=specs)
    assert choose([True, False], [[1, 2], [3, 4]]).numpy().tolist() == [[1, 2], [-3, -4]]
    assert choose.get_concrete_function().output_shapes.is_compatible_with([2, 2])
    assert v1.where([False, True]).numpy().tolist() == [[1]]


def test_labels_get_no_gradient():
    labels = tf.Variable([[0.5, 0.5]])
    with tf.GradientTape() as tape:
        loss = v1.nn.softmax_cross_entropy_with_logits(labels=labels, logits=[[0.0, 0.0]])
    assert tape.gradient(loss, labels) is None
    np.testing.assert_allclose(loss, [np.log(2)], rtol=1e-6)


def test_a_single_result_is_unpacked():
    loop = functools.partial(v1.while_loop, lambda i: i < 3, lambda i: i + 1, [0])
    assert loop().shape == () and len(loop(return_same_structure=True)) == 1
    branch = functools.partial(v1.cond, True, lambda: [tf.ones([])], lambda: [tf.ones([])])
    assert branch().shape == () and len(branch(strict=True)) == 1


def test_initializers_have_their_old_defaults():
    assert 0.9 < np.std(v1.random_normal_initializer(seed=1)([1000])) < 1.1
    assert 0.45 < np.mean(v1.random_uniform_initializer(seed=1)([1000])) < 0.55


def test_arguments_that_changed_places():
    x = tf.reshape(tf.range(4.0), [1, 4, 1])
    assert v1.nn.in_top_k([[0.1, 0.9]], [1], 1).numpy().tolist() == [True]
    assert v1.nn.pool(x, [2], "MAX", "VALID", [2]).numpy().ravel().tolist() == [2, 3]
    sums = v1.nn.convolution(x, filter=tf.ones([2, 1, 1]), padding="VALID", dilation_rate=[2])
    assert sums.numpy().ravel().tolist() == [2, 4]
    assert v1.random_normal_initializer(dtype=tf.float64)([1]).dtype == tf.float64


def test_old_keywords_work_and_moved_positions_are_refused():
    x = tf.ones([2, 3])
    assert v1.reduce_sum(x, reduction_indices=1, keep_dims=True).shape == (2, 1)
    assert v1.math.argmax(x, dimension=1).shape == (2,)
    with raises(ValueError, "`dim` or `axis`"):
        v1.expand_dims(x, axis=0, dim=1)
    assert v1.shape(x, "n", tf.int64).dtype == tf.int64
    with raises(TypeError, "compat.v1.shape", "by position"):
        v1.shape(x, "n", tf.int64, 1)
    with raises(AttributeError, "tf.compat.v1.batch_to_space"):
        v1.batch_to_space  # noqa: B018
    with raises(tf.errors.UnimplementedError, "partition_strategy"):
        v1.nn.embedding_lookup([x, x], [1])


def find(root, path):
    return functools.reduce(getattr, path.split("."), root)


def test_every_alias_leads_somewhere_and_classes_stay_classes():
    assert all(find(v1, path) is not None for path in ALIASES)
    assert v1.FixedLenFeature is tf.io.FixedLenFeature and v1.errors is tf.errors
    assert isinstance(v1.random_normal_initializer(), v1.random_normal_initializer)
    assert isinstance(tf.Variable(1), v1.Variable)


def test_every_moved_argument_is_listed():
    tensorflow = pytest.importorskip("tensorflow")
    spaces = [(path, members) for path, members in make_api.namespaces() if "compat" not in path]
    paths = {p: p for p in (f"{path}.{name}"[3:] for path, members in spaces for name in members)}
    moved = []
    for path, target in (paths | ALIASES).items():
        try:
            ours, theirs = find(v1, path), find(tensorflow.compat.v1, path)
        except AttributeError:
            assert path not in ALIASES
            continue
        keys = [] if path.endswith("_v2") else [path, target, target.rpartition(".")[2]]
        if not inspect.isfunction(ours) or inspect.isclass(theirs) or MEANINGS.keys() & set(keys):
            continue
        new, old = (list(inspect.signature(f).parameters) for f in (ours, theirs))
        if order := next(filter(None, map(ORDERS.get, keys)), None):
            new = [*new[: int(order[0])], *order[1:]]
        pairs = list(zip(old, new))[1:]
        if any(b not in (a, RENAMED.get(a)) for a, b in pairs) and "kwargs" not in old + new:
            moved.append(f"{path}: {old} against {new}")
    expect_none(moved)


def test_sparse_to_dense_takes_indices_out_of_order_only_unvalidated():
    assert v1.sparse_to_dense(1, [3], 2.5).numpy().tolist() == [0, 2.5, 0]
    assert v1.sparse_to_dense([2, 0], [3], [1, 2], 0, False).numpy().tolist() == [2, 0, 1]
    with pytest.raises(tf.errors.InvalidArgumentError):
        v1.sparse_to_dense([2, 0], [3], [1, 2])
