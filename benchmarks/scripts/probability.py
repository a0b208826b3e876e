"""Print the seconds of later calls of Probability's chains, and of a whole fit in GPflow."""

import json
import statistics
import time
from collections.abc import Callable

import gpflow
import numpy as np
import tensorflow as tf
import tensorflow_probability as tfp

X = np.random.default_rng(0).normal(size=(200, 8)).astype(np.float32)


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    np.asarray(work())
    return time.perf_counter() - start


def log_prob(w: tf.Tensor) -> tf.Tensor:
    fit = tfp.distributions.Bernoulli(tf.linalg.matvec(X, w)).log_prob(X.sum(1) > 0)
    return tf.reduce_sum(fit) + tf.reduce_sum(tfp.distributions.Normal(0.0, 1.0).log_prob(w))


def chain(kernel: object, steps: int) -> float:
    @tf.function(autograph=False)
    def run(start: tf.Tensor) -> tf.Tensor:
        return tfp.mcmc.sample_chain(steps, start, kernel=kernel, trace_fn=None, seed=(1, 2))

    return statistics.median([seconds(lambda: run(tf.zeros(8))) for _ in range(4)][1:])


def fit() -> object:
    model = gpflow.models.GPR((np.float64(X), np.sin(np.float64(X[:, :1]))), gpflow.kernels.RBF())
    options = {"maxiter": 30}
    optimizer = gpflow.optimizers.Scipy()
    return optimizer.minimize(model.training_loss, model.trainable_variables, options=options).fun


if __name__ == "__main__":
    found = {
        "HMC": chain(tfp.mcmc.HamiltonianMonteCarlo(log_prob, 0.1, 5), 500),
        "NUTS": chain(tfp.mcmc.NoUTurnSampler(log_prob, 0.1), 100),
        "GPflow": seconds(fit),
    }
    print(json.dumps(found))
