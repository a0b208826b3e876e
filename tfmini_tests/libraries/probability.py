"""Programs on TensorFlow Probability, GPflow and DeepXDE."""

import os

import numpy as np
import tensorflow_probability as tfp

from tfmini_tests.libraries.keras_2 import _filled
from tfmini_tests.parity.answers import within

tfd, tfb = tfp.distributions, tfp.bijectors
X = np.float32([[0.3, -1.0], [1.5, 0.2], [-0.4, 0.9]])


def normals_on_operators(tf):
    scale = tf.linalg.LinearOperatorKronecker(
        [tf.linalg.LinearOperatorDiag([2.0]), tf.linalg.LinearOperatorLowerTriangular(X[:2])]
    )
    laws = [
        tfd.MultivariateNormalLinearOperator(X[0], scale),
        tfd.MultivariateNormalDiagPlusLowRank(X[1], [1.0, 2.0], X[:2, :1]),
        tfd.MultivariateNormalDiag(X[2]),
    ]
    return [(p.log_prob(X), p.covariance(), p.stddev(), p.kl_divergence(laws[1])) for p in laws]


def distributions_cross_loops_branches_and_signatures(tf):
    def step(i, law):
        return i + 1, tfd.Normal(law.loc + 1, law.scale * 2)

    @tf.function
    def run(law, wide):
        law = tf.while_loop(lambda i, _: i < 3, step, (0, law))[1]
        return tf.cond(wide, lambda: step(0, law)[1], lambda: law)

    first = tfd.Normal(X[0], X[0] ** 2)
    spec = tf.type_spec_from_value(first)
    mix = tfd.Mixture(tfd.Categorical([0.0, 1.0]), [tfd.Normal(0.0, 1.0), tfd.Normal(2.0, 3.0)])
    return (
        [run(first, tf.constant(wide)).stddev() for wide in (True, False)],
        tf.function(lambda law: law.mean(), input_signature=[spec])(first),
        tf.function(lambda law: law.mean()).get_concrete_function(spec)(first),
        tf.function(lambda law: law.mean())(mix),
    )


def variables_inside_cross_a_function(tf):
    law = tfd.Normal(tf.Variable(1.0), tfp.util.TransformedVariable(2.0, tfb.Exp()))
    cost = tf.function(lambda law: -tf.reduce_sum(law.log_prob(X)))
    before = cost(law)
    law.loc.assign(0.0)
    with tf.GradientTape() as tape:
        after = cost(law)
    returned = tf.function(lambda: law)()
    return before, after, tape.gradient(after, law.trainable_variables), returned.stddev()


def a_map_over_the_batch_of_a_distribution(tf):
    return tf.vectorized_map(lambda law: law.log_prob(X[0]), tfd.Normal(X, X**2))


def an_index_of_a_normal_and_of_its_scale(tf):
    law = tfd.MultivariateNormalLinearOperator(X[0], tf.linalg.LinearOperatorDiag(X))
    return law.scale[1:].to_dense(), law[::2].log_prob(X[1])


@within(1e-5)
def bayesian_layers(tf):
    import tf_keras

    mean = lambda law: law.mean()
    layers = [
        tfp.layers.Convolution1DReparameterization(2, 2, kernel_posterior_tensor_fn=mean),
        tfp.layers.DistributionLambda(lambda x: tfd.Normal(x, 2.0)),
    ]
    model = _filled(tf_keras.Sequential([tf_keras.Input([3, 2]), *layers]))
    model.compile("sgd", lambda y, law: -law.log_prob(y))
    return model.fit(X[None], X[None, :2], epochs=2, verbose=0).history["loss"]


@within(1e-5)
def a_layer_whose_traced_method_branches(tf):
    import tf_keras

    dense = tf_keras.layers.Dense(2, kernel_initializer="ones")
    return tfp.layers.weight_norm.WeightNorm(dense)(X)


def an_operator_is_copied_by_its_signature(tf):
    scale = tfp.experimental.auto_composite_tensor(tf.linalg.LinearOperatorDiag)(X[1], True)
    again = tf.function(lambda x: x)(scale)
    return again.to_dense(), again.is_non_singular


def gamma_draws_have_gradients(tf):
    @tf.function(jit_compile=True)
    def slope(alpha):
        mean = lambda a: tf.reduce_mean(tfd.Gamma(a, 2.0).sample(20_000, seed=(1, 2)))
        return tfp.math.value_and_gradient(mean, alpha)[1]

    return abs(float(slope(tf.constant(3.0))) - 0.5) < 0.02


@within(1e-3)
def a_chain_on_a_transformed_space(tf):
    kernel = tfp.mcmc.HamiltonianMonteCarlo(tfd.Gamma(3.0, 2.0).log_prob, 0.1, 3)
    kernel = tfp.mcmc.TransformedTransitionKernel(kernel, tfb.Exp())
    kernel = tfp.mcmc.DualAveragingStepSizeAdaptation(kernel, 3)
    run = tf.function(tfp.mcmc.sample_chain, autograph=False)
    return run(5, tf.ones(2), kernel=kernel, trace_fn=None, seed=(3, 4))


@within(1e-3)
def a_variational_fit(tf):
    guess = tfd.Normal(tf.Variable(0.0), tfp.util.TransformedVariable(1.0, tfb.Softplus()))
    optimizer, target = tf.optimizers.Adam(0.1), tfd.Normal(2.0, 0.5).log_prob
    return tfp.vi.fit_surrogate_posterior(target, guess, optimizer, 5, sample_size=4, seed=(1, 2))


@within(1e-3)
def a_structural_time_series(tf):
    series = np.float32(np.sin(np.arange(8)) + np.arange(8) / 4)
    parts = [tfp.sts.LocalLinearTrend(), tfp.sts.Seasonal(3)]
    model = tfp.sts.Sum(parts, observed_time_series=series)
    values = [tf.fill([2], 0.5) for _ in model.parameters]
    forecast = tfp.sts.forecast(model, series, values, 3)
    return model.joint_distribution(series).log_prob(values), forecast.mean()


@within(1e-5)
def a_sparse_gaussian_process(tf):
    import gpflow

    x = np.linspace(0, 3, 12)[:, None]
    model = gpflow.models.SVGP(gpflow.kernels.RBF(), gpflow.likelihoods.Bernoulli(), x[::4].copy())
    loss = model.training_loss_closure((x, np.float64(x > 1.4)))
    gpflow.optimizers.Scipy().minimize(loss, model.trainable_variables, options={"maxiter": 3})
    return loss(), model.predict_y(x[:2])


@within(1e-3)
def a_differential_equation(tf):
    os.environ["DDE_BACKEND"] = "tensorflow"
    import deepxde as dde

    line = dde.geometry.Interval(0, 1)
    ends = dde.icbc.DirichletBC(line, lambda x: 0, lambda _, is_end: is_end)
    data = dde.data.PDE(line, lambda x, y: dde.grad.hessian(y, x) + 2, ends, 8, 2)
    (net := dde.nn.FNN([1, 4, 1], "tanh", "zeros"))(X[:, :1])
    model = dde.Model(data, _filled(net))
    model.compile("adam", 0.05)
    losses = list(model.train(iterations=5, verbose=0)[0].loss_train)
    dde.optimizers.set_LBFGS_options(maxiter=3)
    model.compile("L-BFGS")
    model.train(verbose=0)
    return losses, model.predict(X[:, :1])
