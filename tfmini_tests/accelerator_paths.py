"""What moves and what compiles on an accelerator. test_accelerators.py runs these on stand-ins."""

import collections

import jax
import numpy as np
import pytest

import tfmini as tf
from tfmini._core import interop, values
from tfmini._engine import checks, compiler, xla
from tfmini_tests.support import raises

pytestmark = pytest.mark.engine("auto")
RNG = np.random.default_rng(0)


@pytest.fixture
def counts(monkeypatch):
    """Bytes that go up to a GPU and come down from one, waits for checks, and compilations."""
    found, gpus = collections.Counter(), set(tf._core.devices.discover("GPU"))

    def spy(module, name, count):
        real = getattr(module, name)
        monkeypatch.setattr(module, name, lambda *a, **k: (count(*a), real(*a, **k))[1])

    spy(interop, "put", lambda x, device: found.update(up=x.nbytes * (device.type == "GPU")))
    spy(values, "to_host", lambda x: found.update(down=x.nbytes * (x.devices() <= gpus)))
    spy(checks, "to_host", lambda x: found.update(waits=1))
    spy(xla.cache, "admit", lambda *_: found.update(compiled=1))
    return found


def on_gpu(array):
    with tf.device("GPU:0"):
        return tf.constant(array)


def test_the_default_is_the_gpu_and_jax_can_choose_another():
    double = tf.function(lambda x: x * 2, jit_compile=True)
    for _ in range(2):
        assert double(tf.ones([2])).device.endswith("GPU:0")
        with jax.default_device(tf._core.devices.devices_of("GPU")[1].jax):
            assert double(tf.ones([2])).device.endswith("GPU:1")


def test_a_growing_loop_compiles_little(counts):
    @tf.function
    def grow(x, n):
        for _ in tf.range(n):
            tf.autograph.experimental.set_loop_options(shape_invariants=[(x, [None, 16])])
            x = tf.concat([x, tf.tanh(x[-1:])], 0)
        return x

    assert grow(on_gpu(np.ones([1, 16], "f")), tf.constant(40)).shape == (41, 16)
    assert counts["compiled"] <= 8


def _classified(x, mask, labels, w):
    with tf.GradientTape() as tape:
        tape.watch([x, w])
        rows = tf.boolean_mask(x, mask)
        logits = tf.nn.bias_add(tf.nn.relu(rows @ w), w[0])
        loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(labels[mask], logits))
        loss += tf.reduce_sum(tf.nn.softmax(logits)[:, 0]) / tf.cast(tf.size(rows), x.dtype)
        loss += tf.reduce_max(tf.gather_nd(x, tf.where(mask)))
    return loss, *map(tf.convert_to_tensor, tape.gradient(loss, [x, w]))


PADDED = {
    "mean": lambda x, mask, *_: [tf.reduce_mean(tf.square(tf.boolean_mask(x, mask)))],
    "columns": lambda x, mask, *_: [tf.reduce_mean(x[mask], 0), tf.shape(x[mask])],
    "loss and gradients": _classified,
}
EXACT = {
    "returned": lambda x, mask, *_: [x[mask] * 2],
    "reversed": lambda x, mask, *_: [tf.reduce_sum(tf.cumsum(x[mask]))],
    "softmax of the rows": lambda x, mask, *_: [tf.reduce_max(tf.nn.softmax(x[mask], 0))],
    "flattened": lambda x, mask, *_: [tf.reduce_sum(tf.reshape(x[mask], [-1]))],
    "beside another size": lambda x, mask, *_: [tf.reduce_sum(x[mask] * x[: tf.shape(x[mask])[0]])],
    "product": lambda x, mask, *_: [tf.reduce_prod(x[mask] / 9 + 1)],
    "last row": lambda x, mask, *_: [tf.reduce_sum(x[mask][-2:])],
    "pairs": lambda x, mask, *_: [tf.reduce_sum(tf.matmul(x[mask], x[mask], transpose_b=True))],
}


@pytest.mark.parametrize("name", PADDED | EXACT)
def test_masks_give_the_same_and_most_stay_on_the_device(name, counts):
    body = (PADDED | EXACT)[name]
    function, x, w = (
        tf.function(body),
        on_gpu(RNG.normal(size=[200, 64])),
        on_gpu(RNG.normal(size=[64, 5])),
    )
    calls = []
    for share in [0.5] * 29 + [0]:
        mask = RNG.random(200) < share
        calls.append((x, on_gpu(mask), on_gpu(np.where(mask, RNG.integers(0, 5, 200), -1)), w))
    results = [function(*arguments) for arguments in calls]
    if name in PADDED:
        tail = 30 * 8 * 65 * 5 * (name == "loss and gradients")  # the gradient of w
        assert counts["compiled"] <= 8 and counts["down"] <= 30 * 2 * 200 + tail
    for found, arguments in zip(results, calls):
        for each, wanted in zip(found, body(*arguments), strict=True):
            np.testing.assert_allclose(each, wanted, 1e-9, 1e-12)


@pytest.mark.parametrize("engine", ["auto", "xla"])
@pytest.mark.parametrize("wrap", [lambda f: f, tf.function])
def test_only_the_rows_of_a_pinned_table_move(wrap, engine, counts):
    tf.config.set_engine(engine)
    with tf.device("CPU:0"):
        table = tf.Variable(np.ones([20_000, 64], "f"))

    @wrap
    def step(ids):
        rows = tf.nn.embedding_lookup(table, ids)
        with tf.device("GPU:1"):
            change = rows * 0.5
        table.scatter_sub(tf.IndexedSlices(change, ids))
        return change

    for _ in range(3):
        change = step(tf.constant([1, 2]))
    assert counts["up"] + counts["down"] < 10_000 and change.device.endswith("GPU:1")
    assert table.device.endswith("CPU:0") and table.numpy()[:3, 0].tolist() == [1, 0.125, 0.125]


def test_deferred_checks_do_not_wait_and_fail_at_the_next_read(counts):
    tf.config.set_runtime_checks("deferred")
    pick = tf.function(lambda x, i: tf.gather(x, i), jit_compile=True)
    x = on_gpu(np.arange(3.0))
    results = [pick(x, on_gpu(np.int32([i]))) for i in (0, 7, 9, 1)]
    assert counts["waits"] == counts["down"] == 0
    with raises(tf.errors.InvalidArgumentError, "gather", "7"):
        results[-1].numpy()
    assert results[-1].numpy() == [1]


def test_precision_and_determinism_reach_the_compiler_for_a_gpu_alone(monkeypatch):
    seen, real = [], compiler.compile_lowered

    def spy(lowered, on, options):
        seen.append(("HIGHEST" in lowered.as_text(), "xla_gpu_deterministic_ops" in options))
        return real(lowered, on, options)

    monkeypatch.setattr(compiler, "compile_lowered", spy)
    monkeypatch.setattr(tf._engine.settings.settings, "deterministic", False)
    product, x = tf.function(tf.matmul, jit_compile=True), np.ones([2, 2], "f")
    tf.config.experimental.enable_tensor_float_32_execution(True)
    product(x, x)
    tf.config.experimental.enable_op_determinism()
    tf.config.experimental.enable_tensor_float_32_execution(False)
    product(x, x)
    with tf.device("CPU:0"):
        product(x, x)
    assert seen == [(False, False), (True, True), (False, False)]


def test_kernels_take_the_forms_of_their_own_device():
    def lowered(device):
        with tf.device(device):
            ir = tf.function(lambda x: x / 3.0).experimental_get_compiler_ir(tf.ones([9]))
            return ir("stablehlo")

    assert ["reduce_precision" in lowered(name) for name in ("CPU:0", "GPU:0")] == [True, False]


@pytest.mark.parametrize("where", ["compiling", "transferring", "running", "reading"])
def test_out_of_memory_has_one_class(where, monkeypatch):
    def exhausted(*_, **__):
        raise jax.errors.JaxRuntimeError("RESOURCE_EXHAUSTED: Out of memory")

    class Unreadable:
        __array__ = exhausted

    class Unmovable(np.ndarray):
        dtype = shape = property(exhausted)

    work = {
        "compiling": lambda: tf.function(tf.sin, jit_compile=True)(1.5),
        "transferring": lambda: interop.put(Unmovable(2), tf._core.devices.default_device()),
        "running": lambda: xla.invoke(exhausted, [], False),
        "reading": lambda: values.to_host(Unreadable()),
    }
    monkeypatch.setattr(compiler, "_load", exhausted)
    with raises(tf.errors.ResourceExhaustedError, "smaller batches"):
        work[where]()
