"""Module, name_scope and the initializers."""

import collections

import numpy as np
import pytest

import tfmini as tf


def named(name, **options):
    return tf.Variable(1.0, name=name, **options)


def test_discovery_has_tensorflows_order_and_no_repeats():
    m = tf.Module("m")
    m.z, m._h, m.b = named("z"), named("h", trainable=False), tf.Module("b")
    m.b.q, m.b.c = named("q"), tf.Module("c")
    m.b.c.r, m.b.c.parent, m.b.shared = named("r"), m, m.z
    m.a = [tf.Module("a"), {"y": named("y"), "x": named("x")}, "text", np.ones(2)]
    m.a[0].p = named("p")
    m.a.append(m.a)
    m.o = collections.OrderedDict(b=named("ob"), a=named("oa"))
    m.generator = tf.random.Generator.from_seed(0)
    names = ["h", "x", "y", "oa", "ob", "z", "p", "q", "r"]
    assert [v.name[:-2] for v in m.variables] == names
    assert [v.name[:-2] for v in m.trainable_variables] == names[1:]
    assert [v.name for v in m.non_trainable_variables] == ["h:0"]
    assert [s.name for s in m.submodules] == ["a", "b", "c"]


def test_discovery_takes_any_depth_and_any_keys():
    root = last = tf.Module()
    for _ in range(5000):
        last.next = last = tf.Module()
    last.odd = {1: named("one"), "a": named("a")}
    assert (len(root.submodules), len(root.variables)) == (5000, 2)


def test_names_and_scopes():
    class MyHTTPNet2D(tf.Module):
        @tf.Module.with_name_scope
        def make(self):
            return named("w")

    with tf.name_scope("outer"):
        net = MyHTTPNet2D()
    with tf.name_scope("elsewhere"):
        assert net.make().name == "outer/my_http_net2_d/w:0"
    assert net.name_scope.name == "outer/my_http_net2_d/"
    with pytest.raises(ValueError, match="'a b'"):
        tf.Module("a b")


@pytest.mark.parametrize(("inner", "prefix"), [("b", "a/b/"), ("b/", "b/"), ("", "")])
def test_name_scopes_nest_and_end(inner, prefix):
    with pytest.raises(KeyError), tf.name_scope("a"), tf.name_scope(inner) as entered:
        assert (entered, named("v").name) == (prefix, f"{prefix}v:0")
        raise KeyError
    assert named("v").name == "v:0"


@pytest.mark.parametrize("kind", [tf.random_normal_initializer, tf.random_uniform_initializer])
def test_a_seeded_initializer_repeats_and_an_unseeded_one_does_not(kind):
    seeded, free = kind(seed=0), kind()
    np.testing.assert_array_equal(seeded([9]), kind.from_config(seeded.get_config())([9]))
    assert (free([9]).numpy() != free([9]).numpy()).any()


def test_initializers_follow_their_arguments():
    normal = tf.random_normal_initializer(3.0, 0.5, seed=1)([4000], tf.float64).numpy()
    assert normal.dtype == np.float64
    assert (normal.mean(), normal.std()) == pytest.approx((3, 0.5), abs=0.05)
    uniform = tf.random_uniform_initializer(seed=1)([4000]).numpy()
    assert -0.05 <= uniform.min() < -0.049 and 0.049 < uniform.max() < 0.05
    assert tf.constant_initializer(2)([2]).numpy().tolist() == [2, 2]
    assert tf.ones_initializer()(tf.constant([1], tf.int64), tf.bool).numpy().tolist() == [True]


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: tf.zeros_initializer()([1], tf.string), ValueError, "string"),
        (lambda: tf.random_normal_initializer()([1], tf.int32), ValueError, "int32"),
        (lambda: tf.constant_initializer([1, 2, 3])([2, 2]), TypeError, "3 elements"),
        (lambda: tf.constant_initializer(tf.ones([])), TypeError, "Tensor"),
        (lambda: tf.ones_initializer()([2], partition_shape=[1]), ValueError, "partition_shape"),
        (lambda: tf.name_scope(None), ValueError, "None"),
    ],
)
def test_bad_arguments(call, error, words):
    with pytest.raises(error, match=words):
        call()


def test_variables_in_a_deque_are_found_and_saved(tmp_path):
    model = tf.Module()
    model.queue = collections.deque([tf.Variable(1), tf.Variable(2)])
    prefix = tf.train.Checkpoint(model).write(tmp_path / "c")
    model.queue[1].assign(0)
    tf.train.Checkpoint(model).read(prefix).assert_consumed()
    assert [int(v) for v in model.variables] == [1, 2]
