"""`python -m tfmini demo`: a tour that runs the very code that it prints."""

from __future__ import annotations

import linecache
import textwrap
from typing import Any

_TOUR = {
    "A function with two sizes that are unknown while it is traced.": """\
import tfmini as tf

@tf.function(input_signature=[tf.TensorSpec([10, "rows", "columns"])])
def regroup(x):
    print("traced with x.shape =", x.shape)   # static: it may hold None
    size = tf.shape(x, out_type=tf.int64)     # a tensor: never None
    y = tf.reshape(x, [-1, size[2], size[1]])
    return tf.reverse(y, tf.constant([1], tf.int64))
""",
    "It is traced once, and serves every shape that fits.": """\
print(regroup(tf.ones([10, 2, 3])).shape)
print(regroup(tf.ones([10, 5, 4])).shape)
""",
    "Unknown sizes keep their identity, so the -1 is known to be 10.": """\
print(tf.explain(regroup, tf.ones([10, 5, 4])))
""",
    "In the StableHLO, tf.shape has folded to constants.": """\
print(regroup.experimental_get_compiler_ir(tf.ones([10, 5, 4]))("stablehlo"))
""",
    "tf.keras is Keras 3, and trains on tfmini.": """\
x = tf.random.stateless_normal([256, 3], seed=[1, 2])
model = tf.keras.Sequential([tf.keras.Input([3]), tf.keras.layers.Dense(1)])
model.compile(tf.keras.optimizers.SGD(0.1), "mse")
model.fit(x, x @ [[1.0], [2.0], [3.0]], epochs=10, verbose=0)
print("learnt", model.get_weights()[0].ravel().round(2))
""",
}


def demo() -> None:
    names: dict[str, Any] = {"__name__": "tour"}
    for number, (title, code) in enumerate(_TOUR.items(), 1):
        print(f"{number}. {title}\n\n{textwrap.indent(code, '    ')}")
        file = f"tour {number}"
        linecache.cache[file] = (len(code), None, code.splitlines(True), file)
        exec(compile(code, file, "exec"), names)
        print(end="\n" * (0 < number - 1 < len(_TOUR) - 1))
