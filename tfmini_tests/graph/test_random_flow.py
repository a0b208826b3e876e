"""Random programs with control flow give the same values and gradients traced as eagerly."""

import linecache
import random

import numpy as np
import pytest

import tfmini as tf
from tfmini._core.context import HOST, setting


class Writer:
    """Writes `program(x, a, v)`: x is a vector of any length, a a scalar and v a variable."""

    def __init__(self, seed):
        self.random, self.serial = random.Random(seed), 0

    def pick(self, *choices):
        return self.random.choice(choices)

    def scalar(self, names, depth=1):
        if not depth:
            return self.pick(*names, *names, "tf.reduce_sum(x)", "x[0]", "v", "d['k']")
        p, q = self.scalar(names, depth - 1), self.scalar(names, depth - 1)
        return self.pick(
            f"tf.sin({p} + {q})",
            f"tf.tanh({p} * {q})",
            *[f"({p} - 0.5 * {q})"] * 3,
            f"({p} if {self.test(names)} else tf.cos({q}))",
            f"tf.reduce_sum(tf.sin(x[x > 0.1] * {p}))",
            f"tf.reduce_sum(tf.map_fn(lambda e: tf.sin(e * {p}), x))",
            f"tf.scan(lambda s, e: tf.sin(s + e * {p}), x)[-1]",
        )

    def test(self, names):
        p, q = (f"{self.scalar(names, 0)} > {self.random.uniform(-1, 1):.3f}" for _ in range(2))
        return self.pick(p, p, f"{p} and {q}", f"not {p} or {q}", "n % 2 == 0", "len(x) > 2", "on")

    def block(self, names, depth, in_loop):
        lines = [
            line
            for _ in range(self.pick(1, 2, 2))
            for line in self.statement(names, depth, in_loop)
        ]
        return [f"    {line}" for line in lines]

    def statement(self, names, depth, in_loop):
        kind = self.pick("set", "set", "jump", *["if", "for", "while"] * bool(depth))
        self.serial += 1
        e, i, value = f"e{self.serial}", f"i{self.serial}", self.scalar(names)
        if kind == "set":
            return self.pick(
                [f"a = {value}"],
                [f"b = {value}"],
                [f"d['k'] = {value}"],
                [f"x = tf.sin(x * {value})"],
                ["n += 1"],
                ["count.assign_add(1)"],
                [f"kept = kept.write(kept.size(), {value})"],
            )
        if kind == "jump":
            jump = self.pick(f"return {value}, x, n", *["break", "continue"] * 2 * in_loop)
            return [f"if {self.test(names)}:", f"    {jump}"]
        if kind == "if":
            body, other = (self.block(names, depth - 1, in_loop) for _ in range(2))
            return [f"if {self.test(names)}:", *body, *self.pick([], ["else:", *other])]
        if kind == "while":
            more = self.pick("", f" and ({self.test(names)})")
            head = [f"{i} = tf.constant(0)", f"while {i} < 3{more}:", f"    {i} += 1"]
            return head + self.block(names, depth - 1, True)
        head = self.pick(
            [f"for {e} in x:"],
            [f"for {i}, {e} in enumerate(x[1:]):", f"    n += {i}"],
            [f"for {e}, {i} in zip(x, tf.range(2)):"],
            [f"for {i} in tf.range(n % 3):", f"    {e} = tf.cast({i}, tf.float64)"],
            [f"for {e} in [a, b]:"],
        )
        return head + self.block([*names, e], depth - 1, True)

    def source(self):
        body = self.block(["a", "b"], 2, False) + self.block(["a", "b"], 1, False)
        return [
            "def program(x, a, v, count):",
            f"    b, n, d, on = a * a, tf.constant(1), {{'k': -a}}, {self.pick(True, False)}",
            "    kept = tf.TensorArray(tf.float64, 0, dynamic_size=True).write(0, a)",
            *body,
            "    return a * b + d['k'] + tf.reduce_sum(kept.stack()), x, n",
        ]


def written(seed):
    name, lines = f"<program {seed}>", [f"{line}\n" for line in Writer(seed).source()]
    linecache.cache[name] = (0, None, lines, name)
    exec(compile("".join(lines), name, "exec"), namespace := {"tf": tf})
    return namespace["program"], "".join(lines)


def check(seed, second_order=False):
    program, source = written(seed)
    v, count = tf.Variable(0.3, dtype=tf.float64), tf.Variable(0)
    specs = [tf.TensorSpec([None], tf.float64), tf.TensorSpec([], tf.float64)]

    def plain(x, a):
        return program(x, a, v, count)

    def differentiated(function, x, a):
        with tf.GradientTape() as tape:
            tape.watch([x, a])
            results = function(x, a)
            loss = results[0] + tf.reduce_sum(results[1] ** 2)
        slopes = tape.gradient(loss, [x, a, v], unconnected_gradients="zero")
        return [*results, *map(tf.convert_to_tensor, slopes)]

    def twice(function, x, a):
        with tf.GradientTape() as tape:
            tape.watch([x, a])
            found = differentiated(function, x, a)
            loss = tf.reduce_sum(found[-3] ** 2) + found[-2] * found[-1]
        return found + tape.gradient(loss, [x, a, v], unconnected_gradients="zero")

    eager = twice if second_order else differentiated
    if seed % 2:  # the tape is inside the function, or outside
        traced = tf.function(lambda x, a: eager(plain, x, a), input_signature=specs)
    else:
        inner = tf.function(plain, input_signature=specs)
        traced = lambda x, a: eager(inner, x, a)
    draws = np.random.default_rng(seed)
    for size in (3, 1, 3):
        x, a = tf.constant(draws.normal(size=size)), tf.constant(draws.normal(size=()))
        count.assign(0)
        with setting(device=HOST):
            want = [*eager(plain, x, a), count.read_value()]
        count.assign(0)
        for got, wanted in zip([*traced(x, a), count], want, strict=True):
            got, wanted = tf.convert_to_tensor(got), tf.convert_to_tensor(wanted)
            np.testing.assert_allclose(got, wanted, rtol=1e-7, atol=1e-9, err_msg=source)


@pytest.mark.parametrize("seed", range(30))
def test_on_numpy(seed):
    with setting(device=HOST):
        check(seed, second_order=seed % 5 == 0)


@pytest.mark.parametrize("seed", range(100, 103))
def test_on_xla(seed):
    tf.config.set_engine("xla")
    check(seed)
