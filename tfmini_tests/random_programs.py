"""Random small programs.

A program is a list of statements on registers: matrices m0 m1, vectors v0 v1, scalars s0 s1,
integers n0 n1, and four variables. Each statement fits any sizes. Floats are 64-bit, so that
rounding seldom flips a branch.
"""

import importlib.util
import itertools
import re
import sys
from pathlib import Path

import numpy as np

import tfmini as tf

# In a template, <M> <V> <S> <N> <B> stand for a matrix, a vector, a scalar, an integer that is not
# negative, and a truth value. <m> <v> <s> <n> are registers; a letter's repeats name the same one.
EXPRESSIONS = {
    "M": [
        "tf.transpose(<M>)",
        "tf.reverse(<M>, [<axis>])",
        "tf.reverse(<M>, [<N> % 2])",
        "tf.tanh(<M>)",
        "(<M> * <S>)",
        "<V>[:, None] * <V>[None, :]",
        "<M>[::-1, 1:]",
        "<M>[:<N>]",
        "<M>[:, <N>::2]",
        "<M>[-<N>:]",
        "tf.reshape(<m>, tf.shape(<m>)[::-1])",
        "tf.reshape(<m>, tf.reverse(tf.shape(<m>, out_type=tf.int64), [0]))",
        "tf.reshape(<M>, [-1, 1])",
        "tf.reshape(tf.tile(<V>, [2]), [2, -1])",
        "tf.reshape(<m>, [-1, tf.maximum(tf.shape(<m>)[0], 1)])",
        "tf.concat([<m>, tf.sin(<m>)], <axis>)",
        "tf.matmul(<m>, <m>, transpose_a=True) / 8",
        "tf.boolean_mask(<m>, tf.reduce_sum(<m>, 1) > <cut>)",
        "tf.boolean_mask(<m>, tf.reduce_sum(<m>, 0) > <cut>, axis=1)",
        "tf.pad(<M>, [[<N> % 2, 0], [0, 1]])",
        "tf.roll(<M>, <N>, <axis>)",
        "tf.nn.softmax(<M>)",
        "tf.cumsum(<M>, <axis>, reverse=True)",
        "tf.fill([<N> % 4, 2], <S>)",
        "tf.stack([<v>, <v> * <S>], <axis>)",
        "tf.broadcast_to(<v>, [<N> % 3, tf.size(<v>)])",
        "tf.gather(<m>, tf.range(tf.shape(<m>)[0]) // 2)",
        "tf.where(<m> > <cut>, <m>, <S>)",
        "tf.cond(<B>, lambda: <M>, lambda: <M>)",
        "tf.linalg.diag(<V>[:4])",
        "(table * <S>)",
        "tf.gather(table, tf.range(<N>) % 4)",
        "tf.linalg.band_part(<M>, 0, -1)",
    ],
    "V": [
        "tf.reshape(<M>, [-1])[:12]",
        "tf.reduce_sum(<M>, <axis>)",
        "tf.sin(<V>)",
        "(<V> + <S>)",
        "tf.boolean_mask(<v>, <v> > <cut>)",
        "<m>[<m> > <cut>][:9]",
        "tf.concat([<V>, <V>], 0)[:11]",
        "tf.concat([<V>, [<S>]], 0)",
        "<V>[<N>:]",
        "<V>[:<N>]",
        "<V>[::-2]",
        "<V>[1:-1]",
        "<V>[<N>::-1]",
        "tf.cast(tf.range(<N>), tf.float64)",
        "tf.cast(tf.shape(<M>), tf.float64)",
        "tf.repeat(<V>[:4], <N> % 3)",
        "tf.cumsum(<V>, exclusive=True)",
        "tf.stack([<S>, <S>])",
        "tf.math.unsorted_segment_sum(<v>, tf.range(tf.size(<v>)) % 2, 2 + <N> % 2)",
        "tf.split(<v>, [tf.size(<v>) // 2, -1])[<axis>]",
        "(weights * <S>)",
        "tf.identity(grown)",
        "tf.cond(<B>, lambda: <V>, lambda: <V>)",
        "tf.stop_gradient(<V>)",
        "tf.switch_case(<N> % 4, [lambda: <V>, lambda: <V>, lambda: <V>])",
        "tf.map_fn(lambda e: tf.sin(e) * <S>, tf.concat([<V>, [<S>]], 0))",
        "tf.scan(lambda a, e: tf.tanh(a * <s> + e), tf.concat([<V>, [<S>]], 0), <S>)",
        "tf.tensor_scatter_nd_add(tf.pad(<V>, [[0, 2]]), [[<N> % 2]], [<S>])",
        "tf.while_loop(lambda i, a: i < <n> % 3, lambda i, a: (i + 1, tf.concat([a, [<S>]], 0)), "
        "(0, <V>), shape_invariants=(tf.TensorShape([]), tf.TensorShape([None])))[1]",
    ],
    "S": [
        "tf.tanh(tf.reduce_sum(<V>))",
        "tf.sin(tf.reduce_sum(<M>))",
        "(<S> * <S>)",
        "(<S> - 0.37)",
        "tf.reduce_max(tf.concat([<V>, [<S> + 0.0123]], 0))",
        "tf.cast(<N>, tf.float64) / 4",
        "(scale * <S>)",
        "weights[<N> % 3]",
        "scale.read_value()",
        "tf.cond(tf.size(<v>) > 0, lambda: <v>[-1], lambda: <S>)",
        "tf.cond(tf.size(<v>) > <n>, lambda: tf.gather(<v>, <n>), lambda: <S>)",
        "tf.while_loop(lambda a: a < 1.913, lambda a: (a + 0.7 + <s> ** 2,), (tf.sin(<S>),))[0]",
    ],
    "N": [
        "tf.size(<V>)",
        "tf.shape(<M>)[<axis>]",
        "(<N> + <N>) % 7",
        "(<N> * <N>) % 5",
        "(<N> // 2)",
        "tf.abs(<N> - <N>)",
        "tf.minimum(<N>, 3)",
        "(tf.reduce_prod(tf.shape(<M>)) % 6)",
        "tf.reduce_sum(tf.cast(<V> > <cut>, tf.int32))",
        "tf.cond(<B>, lambda: <N>, lambda: <N>)",
        "tf.maximum(<N> - 2, 0)",
        "((1 - <N>) % 3)",
        "tf.constant(<small>)",
    ],
    "B": [
        "(<S> > <cut>)",
        "(<N> > <small>)",
        "tf.equal(<N> % 2, 0)",
        "tf.reduce_any(<V> > <cut>)",
        "tf.equal(<N>, <N>)",
        "tf.logical_not(<B>)",
    ],
}
STATEMENTS = ["<m> = <M>", "<v> = <V>", "<v> = <V>", "<s> = <S>", "<n> = <N>"]
SHAPE_KEEPING = [
    "<m> = tf.tanh(<m> * <S>)",
    "<m> = tf.reverse(<m>, [<axis>])",
    "<v> = tf.sin(<v> + <S>)",
    "<v> = tf.roll(<v>, <N>, 0)",
    "<s> = tf.sin(<S>)",
    "<s> = tf.sin(<s> + <S>)",
    "<n> = <N>",
]
ASSIGNMENTS = [
    "scale.assign(tf.sin(<S>))",
    "scale.assign_add(tf.sin(<S>))",
    "weights.assign_sub(weights * 0.3)",
    "weights[<N> % 3].assign(<S>)",
    "grown.assign(<V>)",
    "table.scatter_nd_add([[<N> % 4, 1]], [<S>])",
]
LOOPS = [
    "for i{d} in tf.range(<N> % 4):",
    "for i{d} in tf.range(2):",
    "for i{d} in <V>[:3]:",
    "for i{d} in tf.range(<N> % 5, 0, -2):",
]
RELAX = (
    "tf.autograph.experimental.set_loop_options(shape_invariants=[(m0, MATRIX), (m1, MATRIX), "
    "(v0, VECTOR), (v1, VECTOR)])"
)
SOURCE = """\
def make(tf, scale, weights, table, grown):
    MATRIX, VECTOR = tf.TensorShape([None, None]), tf.TensorShape([None])

    def forward(x, y, k):
        m0, m1, v0, v1, n0, n1 = x, x * 0.5, y, y + 0.1, k, tf.shape(x)[0]
        s0, s1 = tf.reduce_sum(y) / 3, tf.constant(0.6, tf.float64)
{body}
        return m0, m1, v0, v1, s0, s1, n0, n1

    return forward
"""
SHAPES = [
    (3, 2, 4),
    (2, 3, 1),
    (1, 1, 2),
    (4, 4, 5),
    (2, 5, 3),
    (5, 1, 6),
    (0, 3, 2),
    (3, 4, 0),
    (4, 2, 7),
    (1, 6, 3),
    (2, 0, 1),
    (3, 3, 3),
]
_files = itertools.count()


def fill(rng, template, depth=2):
    registers = {letter: letter + rng.choice("01") for letter in "mvsn"}

    def one(match):
        kind = match[1]
        if kind in registers:
            return registers[kind]
        if kind in ("axis", "small", "cut"):
            return rng.choice({"axis": "01", "small": "0123", "cut": ["-0.213", "0.317"]}[kind])
        if kind != "B" and (depth <= 0 or rng.random() < 0.25):
            return kind.lower() + rng.choice("01")
        return f"({fill(rng, rng.choice(EXPRESSIONS[kind]), depth - 1)})"

    return re.sub(r"<(\w+)>", one, template)


def block(rng, count, depth=0, keep_shapes=False):
    """Statements. Each is a list of lines and of blocks, which are indented."""
    return [statement(rng, depth, keep_shapes) for _ in range(count)]


def statement(rng, depth, keep_shapes):
    def inner(keep=keep_shapes):
        return block(rng, rng.randint(1, 2), depth + 1, keep)

    draw = rng.random() if depth < 2 else 1
    if draw < 0.12:
        return [fill(rng, "if <B>:", 1), inner(), "else:", inner()]
    if draw < 0.27:
        keep = keep_shapes or rng.random() < 0.6
        body = inner(keep)
        if rng.random() < 0.4:
            jump = [fill(rng, "if <B>:", 1), [[rng.choice(["break", "continue"])]]]
            body.insert(rng.randint(0, len(body)), jump)
        head = fill(rng, rng.choice(LOOPS).format(d=depth), 1)
        return [head, body] if keep else [head, "    " + RELAX, body]
    if draw < 0.33 and not keep_shapes:
        size = rng.choice(["count{d}", "0, dynamic_size=True"])
        lines = [
            "count{d} = <N> % 3 + 1",
            "array{d} = tf.TensorArray(tf.float64, " + size + ")",
            "for j{d} in tf.range(count{d}):",
            "    array{d} = array{d}.write(j{d}, <v> * <S> + tf.cast(j{d}, tf.float64))",
            rng.choice(
                ["<m> = array{d}.stack()", "<v> = array{d}.concat()", "<v> = array{d}.read(0)"]
            ),
        ]
        lines = [fill(rng, line.format(d=depth), 1) for line in lines]
        return [*lines[:4], inner(True), lines[4]]
    if rng.random() < 0.2:
        return [fill(rng, rng.choice(ASSIGNMENTS), 1)]
    return [
        fill(rng, rng.choice(SHAPE_KEEPING), 1)
        if keep_shapes
        else fill(rng, rng.choice(STATEMENTS))
    ]


def text(statements, indent=8):
    lines = [
        " " * indent + part if isinstance(part, str) else text(part, indent + 4)
        for parts in statements
        for part in parts
    ]
    return "\n".join(lines) or " " * indent + "pass"


def load(statements, folder):
    """AutoGraph needs source, so the program goes through a file."""
    path = Path(folder, f"program{next(_files)}.py")
    path.write_text(SOURCE.format(body=text(statements)))
    spec = importlib.util.spec_from_file_location(path.stem, path)
    module = sys.modules[path.stem] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module.make


def runner(make, way, gradient):
    """A function from the number of an input to results, gradients and the variables' values."""
    starts = [np.float64(0.8), np.array([0.4, -0.7, 1.1]), np.sin(np.arange(8.0)).reshape(4, 2)]
    starts.append(np.array([0.25, -0.55]))
    variables = [tf.Variable(start) for start in starts[:3]] + [
        tf.Variable(starts[3], shape=[None])
    ]
    specs = [tf.TensorSpec([None, None], tf.float64), tf.TensorSpec([None], tf.float64)]
    signature = [*specs, tf.TensorSpec([], tf.int32)] if way == "unknown sizes" else None

    def traced(function):
        return function if way == "eager" else tf.function(function, input_signature=signature)

    def differentiated(function):
        def both(x, y, k):
            with tf.GradientTape() as tape:
                tape.watch([x, y])
                results = function(x, y, k)
                loss = tf.add_n([weighed(result) for result in results[:6]])
            sources = [x, y, *variables[:3]]
            slopes = tape.gradient(loss, sources, unconnected_gradients="zero")
            return (*results, *[tf.convert_to_tensor(slope) for slope in slopes])

        return both

    def weighed(result):
        flat = tf.reshape(result, [-1])
        return tf.reduce_sum(flat * tf.cos(tf.cast(tf.range(tf.size(flat)), tf.float64)))

    function = make(tf, *variables)
    if gradient == "inside":
        function = traced(differentiated(function))
    else:
        function = differentiated(traced(function)) if gradient == "outside" else traced(function)

    def run(number):
        rng, (rows, columns, length) = np.random.default_rng(number), SHAPES[number]
        inputs = (
            rng.normal(size=(rows, columns)),
            rng.normal(size=length),
            np.int32((number + 2) % 5),
        )
        for variable, start in zip(variables, starts):
            variable.assign(start)
        return [np.array(r.numpy()) for r in (*function(*map(tf.constant, inputs)), *variables)]

    return run
