"""Op types of the less common functions."""

from __future__ import annotations

import tfmini as tf
from tfmini._raw_ops.random import op_seed
from tfmini._raw_ops.table import by_name, raw_ops, static

raw_ops(
    {
        **by_name("io", "DecodeCompressed"),
        "DecodeWebP": "io.decode_webp",
        "MatrixLogarithm": "linalg.logm",
        "TridiagonalSolve": "linalg.tridiagonal_solve",
        "TridiagonalMatMul": lambda *xs: tf.linalg.tridiagonal_matmul(tf.concat(xs[:3], -2), xs[3]),
        "Timestamp": "timestamp",
        "Fingerprint": lambda x, method: tf.fingerprint(x, static(method, "`method`")),
        "ExtractGlimpseV2": lambda x, size, at, centered, normalized, noise, uniform_noise: (
            tf.image.extract_glimpse(
                x,
                size,
                at,
                centered,
                normalized,
                noise or ("uniform" if uniform_noise else "gaussian"),
            )
        ),
        "FakeQuantWithMinMaxArgs": "quantization.fake_quant_with_min_max_args",
        "MaxPoolWithArgmax": "nn.max_pool_with_argmax",
        "Dilation2D": lambda x, filters, strides, rates, padding: tf.nn.dilation2d(
            x, filters, strides, padding, "NHWC", rates
        ),
        "ApproxTopK": "nn.approx_max_k",
        "FFTND": "signal.fftnd",
        "IFFTND": "signal.ifftnd",
        "SerializeSparse": lambda *parts, out_type: tf.io.serialize_sparse(
            tf.SparseTensor(*parts), out_type
        ),
        "SerializeManySparse": lambda *parts, out_type: tf.io.serialize_many_sparse(
            tf.SparseTensor(*parts), out_type
        ),
        "DeserializeManySparse": lambda rows, dtype: tf.nest.flatten(
            tf.io.deserialize_many_sparse(rows, dtype), expand_composites=True
        ),
        "UniformCandidateSampler": lambda classes, seed, seed2, **attrs: (
            tf.random.uniform_candidate_sampler(classes, seed=op_seed(seed, seed2), **attrs)
        ),
        "StatelessSampleDistortedBoundingBox": lambda size, boxes, part, seed, T, Tseed, **attrs: (
            tf.image.stateless_sample_distorted_bounding_box(size, boxes, seed, part, **attrs)
        ),
    }
)
