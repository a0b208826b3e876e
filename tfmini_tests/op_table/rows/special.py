"""The zeta function and its kin, tf.math.special, and stateless draws within bounds."""

from tfmini_tests.op_table import WHOLE, Row, array, call, const

WIDE = ("float32", "float64")
POSITIVE = "bessel_k0 bessel_k0e bessel_k1 bessel_k1e bessel_y0 bessel_y1 expint spence"
ANYWHERE = "bessel_j0 bessel_j1 dawsn fresnel_cos fresnel_sin"


def unary(name, low, high):
    draw = lambda r: call(r.tensor(r.dtype(WIDE, 0), low=low, high=high))
    samples = [call(array([0.25, 1.0, 1.5]))]
    return Row(name, draw, samples=samples, bad=[call(array([1]))], tolerance=20, draws=3)


def draw_zeta(r):
    dtype, shape = r.dtype(WIDE, 0), r.shape()
    return call(r.tensor(dtype, r.broadcastable(shape, 0), 1.1, 5), r.tensor(dtype, shape, 0.2, 5))


def draw_polygamma(r):
    order, x = draw_zeta(r).args
    return call(array((order - 1.1).round(), order.dtype), x)


def draw_index_shuffle(r):
    dtype, last = r.dtype(WHOLE, 0), r.choice((0, 9, 300, 5000, 10**5, 2**30 + 1))
    index = r.tensor(dtype, [r.int(1, 4)], 0, last)
    return call(index, r.tensor(r.dtype(WHOLE, 0), [2], -999, 999), array(last, dtype))


def within_bounds(tf, shape, seed, *parameters):
    drawn = tf.random.stateless_parameterized_truncated_normal(shape, seed, *parameters)
    return (drawn >= parameters[2]) & (drawn <= parameters[3])


def draw_bounded(r):
    dtype, shape = r.dtype(WIDE, 0), r.shape(1, empty=0)
    ranges = (-1, 1), (0.5, 2), (-3, 0), (0.1, 3)
    return call(shape, [1, 2], *[r.tensor(dtype, shape[-1:], *each) for each in ranges])


ROWS = [
    *[unary(f"math.special.{name}", 0.1, 6) for name in POSITIVE.split()],
    *[unary(f"math.special.{name}", -4, 4) for name in ANYWHERE.split()],
    unary("math.erfcinv", 0.05, 1.95),
    Row(
        "math.zeta",
        draw_zeta,
        samples=[call(const([2.0, 3.0, 2.0]), array([1.0, 0.5, -1.5]))],
        bad=[call(array([2]), array([1]))],
        tolerance=20,
    ),
    Row(
        "math.polygamma",
        draw_polygamma,
        samples=[call(const([0.0, 1.0, 2.0, 1.0]), array([1.0, 0.5, 3.0, -1.5]))],
        tolerance=20,
    ),
    Row(
        "random.experimental.index_shuffle",
        draw_index_shuffle,
        samples=[call(array([0, 1, 2]), [5, 7], 2), call(array(3), [5, 7], array([9, 70000]))],
        bad=[call(array([3]), [5, 7], 2), call(array([1]), [5], 2)],
    ),
    Row(
        "random.stateless_parameterized_truncated_normal",
        draw_bounded,
        samples=[call([4, 2], [1, 2], 0.0, 1.0, array([-1.0, 50.0]), array([1.0, 60.0]))],
        bad=[call([2], [1, 2], 0.0, array(-1.0), 0.0, 1.0)],
        apply=within_bounds,
    ),
]
