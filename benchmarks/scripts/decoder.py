"""Greedy decoding with a growing key/value cache: distilgpt2's sizes, with random weights."""

import json
import sys
import time

import numpy as np
import tensorflow as tf

LAYERS, HEADS, WIDTH, WORDS, TOKENS = 6, 12, 768, 50257, 32
HEAD = WIDTH // HEADS
RNG = np.random.default_rng(0)


def weight(*shape):
    return tf.Variable(RNG.standard_normal(shape, np.float32) * 0.05)


SHAPES = [(WIDTH, 3 * WIDTH), (WIDTH, WIDTH), (WIDTH, 4 * WIDTH), (4 * WIDTH, WIDTH)]
words, places = weight(WORDS, WIDTH), weight(64, WIDTH)
blocks = [[(weight(*shape), weight(shape[1])) for shape in SHAPES] for _ in range(LAYERS)]


def dense(x, layer):
    return x @ layer[0] + layer[1]


def normalised(x):
    mean, variance = tf.nn.moments(x, [-1], keepdims=True)
    return (x - mean) * tf.math.rsqrt(variance + 1e-5)


def step(ids, cache):
    seen, length = tf.shape(cache[0][0])[2], tf.shape(ids)[1]
    at = tf.range(seen, seen + length)
    mask = at[:, None] >= tf.range(seen + length)
    x, longer = tf.gather(words, ids) + tf.gather(places, at), []
    for (qkv, out, up, down), past in zip(blocks, cache):
        parts = tf.split(dense(normalised(x), qkv), 3, -1)
        q, k, v = (tf.transpose(tf.reshape(p, [1, -1, HEADS, HEAD]), [0, 2, 1, 3]) for p in parts)
        k, v = tf.concat([past[0], k], 2), tf.concat([past[1], v], 2)
        scores = tf.where(mask, tf.matmul(q, k, transpose_b=True) * HEAD**-0.5, -1e9)
        mixed = tf.transpose(tf.nn.softmax(scores) @ v, [0, 2, 1, 3])
        x += dense(tf.reshape(mixed, [1, -1, WIDTH]), out)
        x += dense(tf.nn.gelu(dense(normalised(x), up), approximate=True), down)
        longer.append((k, v))
    logits = tf.matmul(normalised(x[:, -1]), words, transpose_b=True)
    return tf.argmax(logits, -1, tf.int32)[:, None], longer


IDS = tf.TensorSpec([1, None], tf.int32)
CACHE = [(tf.TensorSpec([1, HEADS, None, HEAD]),) * 2] * LAYERS


def empty_cache():
    return [(tf.zeros([1, HEADS, 0, HEAD]),) * 2] * LAYERS


def in_python(ids, step=step):
    cache, found = empty_cache(), []
    for _ in range(TOKENS):
        ids, cache = step(ids, cache)
        found.append(ids)
    return tf.concat(found, 1)


@tf.function(input_signature=[IDS])
def in_one_loop(ids):
    def body(found, cache):
        token, cache = step(found[:, -1:], cache)
        return tf.concat([found, token], 1), cache

    shapes = tf.nest.map_structure(lambda spec: spec.shape, (IDS, CACHE))
    first = step(ids, empty_cache())
    return tf.while_loop(lambda found, _: tf.shape(found)[1] < TOKENS, body, first, shapes)[0]


traced = tf.function(step, [IDS, CACHE])
ways = {"eager": in_python, "step": lambda ids: in_python(ids, traced), "loop": in_one_loop}
found = {}
for name, length in [("first", 9), ("again", 9), ("at another length", 4)]:
    start = time.perf_counter()
    tokens = ways[sys.argv[1]](tf.constant([list(range(100, 100 + length))])).numpy()
    found[name] = time.perf_counter() - start, tokens.tolist()
print(json.dumps(found))
