"""Two training steps of some of Sonnet's modules. Prints the losses, as JSON.

test_sonnet.py runs this under `tfmini run`. Run on TensorFlow, it prints sonnet_programs.json.
"""

import json

import numpy as np
import sonnet as snt
import tensorflow as tf


def data(*shape):
    return tf.constant(np.random.default_rng(0).normal(size=shape).astype("float32"))


def applied(module, *shape, **options):
    return module, lambda: module(data(*shape), **options)


def unrolled(core):
    return core, lambda: snt.dynamic_unroll(core, data(3, 2, 4), core.initial_state(2))[0]


def unrolled_lstm():
    core = snt.UnrolledLSTM(3)
    return core, lambda: core(data(3, 2, 4), core.initial_state(2))[0]


MODULES = {
    "mlp": lambda: applied(snt.nets.MLP([4, 2]), 3, 5),
    "conv": lambda: applied(snt.Conv2D(2, 3, stride=2), 2, 6, 6, 3),
    "batch norm": lambda: applied(snt.BatchNorm(True, True), 4, 3, 3, 2, is_training=True),
    "lstm": lambda: unrolled(snt.LSTM(3)),
    "deep": lambda: unrolled(snt.DeepRNN([snt.GRU(3), tf.nn.relu, snt.VanillaRNN(2)])),
    "unrolled lstm": unrolled_lstm,
}


def losses(make, wrap):
    tf.random.set_seed(1)
    (module, call), optimizer = make(), snt.optimizers.Adam(0.1)
    call()

    @wrap
    def step():
        with tf.GradientTape() as tape:
            loss = tf.reduce_sum(tf.sin(call() + 1))
        weights = module.trainable_variables
        optimizer.apply(tape.gradient(loss, weights), weights)
        return loss

    return [float(step()) for _ in range(2)]


found = {n: losses(make, lambda f: f) + losses(make, tf.function) for n, make in MODULES.items()}
print(json.dumps(found))
