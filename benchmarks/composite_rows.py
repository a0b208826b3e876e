"""Single eager ops on ragged tensors, sparse tensors and text, of about 100,000 items each."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from benchmarks.harness import Row, Work

ITEMS = 100_000


def _floats(tf: Any, *shape: int) -> Any:
    return tf.constant(np.random.default_rng(shape).normal(size=shape).astype(np.float32))


def _texts(tf: Any) -> Any:
    return tf.constant([f"Word{k}, and<br />{k % 97} more" for k in range(ITEMS)])


def _ragged(tf: Any, values: Any) -> Any:
    rows = np.sort(np.random.default_rng(0).integers(0, ITEMS // 20, ITEMS))
    return tf.RaggedTensor.from_value_rowids(values, rows)


def _sparse(tf: Any, values: Any, seed: int = 0) -> Any:
    shape = ITEMS // 20, 2000
    places = np.sort(np.random.default_rng(seed).choice(shape[0] * shape[1], ITEMS, replace=False))
    return tf.SparseTensor(np.stack(np.unravel_index(places, shape), 1), values, shape)


def _numbers(tf: Any) -> list[Any]:
    return [_ragged(tf, _floats(tf, ITEMS))]


def _ids(tf: Any) -> Any:
    return tf.constant(np.random.default_rng(0).integers(0, 20000, ITEMS))


def _table(tf: Any) -> list[Any]:
    keys = tf.lookup.KeyValueTensorInitializer(_texts(tf)[::2], tf.range(ITEMS // 2))
    return [tf.lookup.StaticHashTable(keys, -1), _texts(tf)]


def _op(
    name: str, function: Callable[..., Any], given: Callable[[Any], list[Any]], target: int = 2
) -> Row:
    """Strings are compared by their lengths."""

    def program(tf: Any) -> Work:
        arguments = given(tf)
        return lambda: [
            np.asarray(tf.strings.length(each) if each.dtype == tf.string else each)
            for each in tf.nest.flatten(function(tf, *arguments), expand_composites=True)
        ]

    return Row(f"op: {name}", program, None, target, warm_up=5, turn=0.04, tolerance=1e-3)


def _text(name: str, function: Callable[..., Any], target: int = 2) -> Row:
    return _op(name, function, lambda tf: [_texts(tf)], target)


def _from_python(tf: Any, texts: list[str]) -> Any:
    """With the packing and the unpacking, which a tensor that is used again pays for once."""
    words = tf.strings.split(tf.strings.lower(tf.constant(texts))).values
    return tf.constant(len(words.numpy()))


ROWS = [
    _op("ragged to tensor", lambda tf, x: x.to_tensor(), _numbers),
    _op("ragged concat", lambda tf, x: tf.concat([x, x], 1), _numbers),
    _op("ragged mean", lambda tf, x: tf.reduce_mean(x, 1), _numbers),
    _op(
        "sparse add",
        lambda tf, a, b: tf.sparse.add(a, b),
        lambda tf: [_sparse(tf, _floats(tf, ITEMS), seed) for seed in (0, 1)],
    ),
    _op(
        "sparse matmul",
        lambda tf, a, b: tf.sparse.sparse_dense_matmul(a, b),
        lambda tf: [_sparse(tf, _floats(tf, ITEMS)), _floats(tf, 2000, 32)],
    ),
    _op(
        "sparse embedding",
        lambda tf, table, ids: tf.nn.embedding_lookup_sparse(table, ids, None, "mean"),
        lambda tf: [_floats(tf, 20000, 32), _sparse(tf, _ids(tf))],
    ),
    _text("regex replace", lambda tf, x: tf.strings.regex_replace(x, r"\d+", "#")),
    _text("regex groups", lambda tf, x: tf.strings.regex_replace(x, r"(\w+), (\w+)", r"\2 \1")),
    _text("hash buckets", lambda tf, x: tf.strings.to_hash_bucket_fast(x, 1000), 5),
    _text("substr", lambda tf, x: tf.strings.substr(x, 2, 5)),
    _text("split", lambda tf, x: tf.strings.split(x)),
    _op("strings from and to Python", _from_python, lambda tf: [_texts(tf).numpy().tolist()]),
    _op("ngrams", lambda tf, x: tf.strings.ngrams(x, 2), lambda tf: [_ragged(tf, _texts(tf))]),
    _op("table lookup", lambda tf, table, x: table.lookup(x), _table),
]
