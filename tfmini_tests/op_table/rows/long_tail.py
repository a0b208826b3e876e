"""The less common functions of nn, linalg, image and io."""

import gzip
import io
import zlib

import numpy as np
from PIL import Image

from tfmini_tests.op_table import Row, array, call, dtype

WIDE = ("float32", "float64")


def ramp(*shape, kind="float32"):
    """Distinct numbers from 0 to 1, in no order."""
    count = int(np.prod(shape))
    return array((np.arange(count) * 37 % 101 + np.arange(count) / count) / 102, kind).reshape(
        shape
    )


def row(name, draw, **options):
    return Row(name, draw, **{"draws": 4, "tolerance": 20} | options)


def fixed(name, *samples, **options):
    return row(name, lambda r: r.choice(samples), samples=samples, **{"draws": 0} | options)


def images(r):
    return ramp(r.int(1, 2), r.int(3, 5), r.int(3, 5), r.int(1, 2))


def steps(r):
    return [1, r.int(1, 2), r.int(1, 2), 1]


def draw_morphology(r):
    x = images(r)
    filters = r.tensor("float32", [r.int(1, 2), r.int(1, 2), x.shape[-1]])
    return call(x, filters, steps(r), r.choice(("SAME", "VALID")), "NHWC", steps(r))


def draw_pooling(r):
    padding = r.choice(("SAME", "VALID"))
    return call(images(r), r.int(1, 3), steps(r), padding, include_batch_in_index=r.chance())


def draw_tridiagonal(r):
    kind, batch, n = r.choice((*WIDE, "complex128")), r.shape(0, 1, 0), r.int(2, 4)
    bands = r.tensor(kind, [*batch, 3, n], -1, 1) + array([[0], [3], [0]], kind)
    rhs = r.tensor(kind, [*batch, n, 2])
    if r.chance():
        return call(bands, rhs)
    return call([bands[..., row, :] for row in range(3)], rhs, "sequence")


def draw_factors(r):
    n = r.int(1, 3)
    return call(r.tensor("float64", [n, n], 1, 3), array(r.shuffled(range(n))))


def draw_glimpse(r):
    x, normalized = images(r), r.chance()
    offsets = r.tensor("float32", [len(x), 2], *((-1, 1) if normalized else (-2, 3)))
    return call(x, [2, 3], offsets, r.chance(), normalized, "zero")


def draw_suppression(r):
    batch = r.shape(0, 1, 0)
    corner = r.tensor("float32", [*batch, 6, 2], 0.1, 1)
    boxes = np.concatenate([corner, corner + 1], -1)
    return call(boxes, ramp(*batch, 6) + 0.1, 4, r.float(0.2, 0.6), pad_to_max_output_size=True)


def of_sparse(name):
    return lambda tf, x: getattr(tf.io, name)(tf.sparse.from_dense(x))


def sparse_again(tf, x):
    rows = tf.io.serialize_many_sparse(tf.sparse.from_dense(x))
    return tf.sparse.to_dense(tf.io.deserialize_many_sparse(rows, x.dtype))


def webp():
    Image.fromarray(np.uint8(ramp(2, 3, 3) * 255)).save(file := io.BytesIO(), "WEBP", lossless=True)
    return array(file.getvalue(), "string")


some_sparse = lambda r: call(r.tensor("int32", r.shape(2, 3, 0), 0, 1))
colours = lambda r: call(r.tensor(r.dtype(WIDE, 0), [*r.shape(1, 2, 0), 3], 0, 1))
BANDED = array([[4.0, 1, 0], [2, 5, 1], [0, 3, 6]])
TEXT = b"some text " * 3

ROWS = [
    row("nn.dilation2d", draw_morphology),
    row("nn.erosion2d", draw_morphology),
    row("nn.max_pool_with_argmax", draw_pooling, bad=[call(ramp(2, 2), 1, 1, "SAME")]),
    row("nn.crelu", lambda r: call(r.tensor("float32", r.shape(1)), r.choice((0, -1)))),
    row(
        "nn.sufficient_statistics",
        lambda r: call(images(r), r.axes(4, 0) or [0], array(r.float()), r.chance()),
    ),
    fixed("nn.normalize_moments", call(array(4.0), ramp(3), ramp(3) + 2, array(0.5))),
    row(
        "math.unsorted_segment_sqrt_n",
        lambda r: call(r.tensor("float32", [5, 2]), r.tensor("int32", [5], 0, 2), 4),
    ),
    fixed("math.approx_max_k", call(ramp(2, 5), 2), call(ramp(4, 3), 2, 0)),
    row(
        "linalg.tridiagonal_matmul", draw_tridiagonal, samples=[call(BANDED, ramp(3, 2), "matrix")]
    ),
    row(
        "linalg.tridiagonal_solve",
        draw_tridiagonal,
        samples=[call(BANDED, ramp(3), "matrix"), call(BANDED, ramp(2, 3), transpose_rhs=True)],
        bad=[call(BANDED, ramp(4, 2)), call(BANDED, ramp(3), "banded")],
        differs={
            "TensorFlow's gradient lacks a conjugate.": lambda d: (
                d.kind == "gradient value" and d.call.args[1].dtype.kind == "c"
            ),
            "A vector must be known for one.": lambda d: (
                d.mode == "unranked" and d.call.args[1].ndim == 1
            ),
        },
    ),
    row("linalg.lu_matrix_inverse", draw_factors),
    row("linalg.lu_reconstruct", draw_factors),
    row(
        "linalg.logm",
        lambda r: call(r.tensor("complex128", [2, 2, 2], -1, 1) + 3 * np.eye(2)),
        bad=[call(BANDED)],
    ),
    row("image.rgb_to_yiq", colours, bad=[call(ramp(2, 2))]),
    row("image.yiq_to_rgb", colours),
    row("image.extract_glimpse", draw_glimpse, draws=8),
    row("image.non_max_suppression_padded", draw_suppression),
    fixed(
        "image.ssim_multiscale",
        call(ramp(1, 7, 6, 2), ramp(1, 7, 6, 2) ** 2, 1.0, (0.4, 0.6), 3),
        bad=[call(ramp(1, 12, 12, 1), ramp(1, 12, 12, 1), 1.0)],
        tolerance=200,
    ),
    fixed("image.stateless_random_jpeg_quality", call(ramp(8, 8, 3), 20, 90, [1, 2])),
    row(
        "image.stateless_sample_distorted_bounding_box",
        lambda r: call([40, 50, 3], array([[[0.1, 0.2, 0.7, 0.9]]]), r.tensor("int32", [2])),
    ),
    fixed(
        "random.uniform_candidate_sampler", call(array([[1]], "int64"), 1, 4, True, 9), random=True
    ),
    row("io.serialize_sparse", some_sparse, apply=of_sparse("serialize_sparse")),
    row("io.serialize_many_sparse", some_sparse, apply=of_sparse("serialize_many_sparse")),
    row("io.deserialize_many_sparse", some_sparse, apply=sparse_again),
    fixed(
        "io.decode_compressed",
        call(array([zlib.compress(TEXT)], "string"), "ZLIB"),
        call(
            array(gzip.compress(TEXT, mtime=0)[:9] + b"\3" + gzip.compress(TEXT)[10:], "string"),
            "GZIP",
        ),
        call(array(TEXT)),
        bad=[call(array(TEXT), "GZIP")],
    ),
    fixed("io.decode_webp", call(webp()), call(webp(), 3, dtype("uint8"))),
    row(
        "fingerprint",
        lambda r: call(r.tensor(r.choice(("int32", "float64", "string")), r.shape(1, 2, 0))),
        samples=[call(array([[b"a", b"b"]])), call(array([b"a", b"b"]))],
        bad=[call(array(1))],
    ),
    fixed("quantization.fake_quant_with_min_max_args", call(ramp(9) * 9 - 4, -3, 2.5, 4)),
]
