"""tf.signal and tf.audio."""

from tfmini_tests.op_table import COMPLEX, array, call, dtype
from tfmini_tests.op_table.rows._math import MATRIX, MORE_DTYPES, QuickRow
from tfmini_tests.op_table.rows.images import size

WIDE = ("float32", "float64")


def row(name, draw, *samples, differs=(), **options):
    return QuickRow(
        f"signal.{name}", draw, samples=samples, differs=MORE_DTYPES | dict(differs), **options
    )


def signal(r, dtypes=WIDE, rank=1, least=1, most=6):
    return r.tensor(
        r.choice(dtypes),
        [*r.shape(0, 1, 0), *[r.int(1, 2) for _ in range(rank - 1)], r.int(least, most)],
    )


def transforms(rank, suffix):
    def with_lengths(dtypes):
        def draw(r):
            lengths = [*[r.int(1, 3) for _ in range(rank - 1)], r.int(2, 7)]
            return call(signal(r, dtypes, rank, 2), size(r, lengths) if r.chance() else None)

        return draw

    for name in ("fft", "ifft"):
        yield row(name + suffix, lambda r: call(signal(r, COMPLEX, rank)), bad=[call(MATRIX)])
    yield row(f"rfft{suffix}", with_lengths(WIDE), bad=[call(array(1.0))])
    yield row(f"irfft{suffix}", with_lengths(COMPLEX), bad=[call(MATRIX)])


def draw_shift(r):
    x = r.tensor(r.choice(("float32", "int32")), r.shape(1, 3, 0))
    return call(x, r.choice([None, r.axis(x.ndim, 0), r.axes(x.ndim, 0) or None]))


def draw_cosine(r):
    kind = r.int(1, 4)
    return call(
        signal(r, least=2),
        kind,
        r.int(2, 7) if r.chance(0.4) else None,
        norm="ortho" if kind > 1 and r.chance() else None,
    )


def draw_frame(r):
    x = r.tensor(r.choice(("float32", "int32")), [r.int(1, 7) for _ in range(r.int(1, 2))])
    return call(
        x, size(r, r.int(1, 4)), size(r, r.int(1, 4)), r.chance(), r.int(0, 2), r.axis(x.ndim, 0)
    )


def draw_overlap(r):
    return call(signal(r, (*WIDE, "int32"), 2), size(r, r.int(1, 4)))


def window(*options):
    return lambda r: call(size(r, r.int(1, 9)), r.choice(options), dtype(r.choice(WIDE)))


def draw_stft(r):
    lengths = size(r, r.int(2, 5)), r.int(1, 3), r.choice([None, 4, 7])
    return call(signal(r, least=5, most=9), *lengths, pad_end=r.chance())


def draw_inverse(r):
    return call(
        signal(r, COMPLEX, 2, 2, 5), size(r, r.int(2, 6)), r.int(1, 3), r.choice([None, 4, 7])
    )


def draw_mel(r):
    rate = size(r, r.choice([8000, 16000]))
    return call(
        r.int(1, 4),
        size(r, r.int(2, 9)),
        rate,
        r.choice([0.0, 125.0]),
        3800.0,
        dtype(r.choice(WIDE)),
    )


def draw_wav(r):
    return call(r.tensor("float32", [r.size(), r.int(1, 2)], -1.2, 1.2), size(r, 8000))


ROWS = [
    *transforms(1, ""),
    *transforms(2, "2d"),
    *transforms(3, "3d"),
    row("fftshift", draw_shift, call(MATRIX)),
    row("ifftshift", draw_shift, call(MATRIX, -1)),
    row("dct", draw_cosine, call(MATRIX), bad=[call(MATRIX, 5), call(MATRIX, 1, norm="ortho")]),
    row("idct", draw_cosine, call(MATRIX, norm="ortho")),
    row(
        "frame",
        draw_frame,
        call(MATRIX, 2, 1),
        call(MATRIX, 4, 2, True, 7),
        bad=[call(array(1.0), 1, 1)],
    ),
    row("overlap_and_add", draw_overlap, call(MATRIX, 2), bad=[call(MATRIX[0], 1)]),
    row("hann_window", window(True, False), call(6), bad=[call(4, dtype=dtype("int32"))]),
    row("hamming_window", window(True, False), call(5)),
    row("kaiser_window", window(12.0, 3.0), call(5)),
    row("stft", draw_stft, call(MATRIX, 2, 1), bad=[call(MATRIX, 0, 1)]),
    row("inverse_stft", draw_inverse, call(MATRIX.astype("complex64"), 4, 2)),
    row(
        "inverse_stft_window_fn",
        lambda r: call(size(r, r.int(1, 4)), size(r, r.int(2, 9))),
        apply=lambda tf, step, n: tf.signal.inverse_stft_window_fn(step)(n, tf.float32),
    ),
    row(
        "linear_to_mel_weight_matrix",
        draw_mel,
        call(3, 9),
        bad=[call(0), call(upper_edge_hertz=5000.0)],
    ),
    row("mfccs_from_log_mel_spectrograms", lambda r: call(signal(r)), call(MATRIX)),
    QuickRow("audio.encode_wav", draw_wav, bad=[call(MATRIX[0], 8000), call(MATRIX, 0)]),
    QuickRow(
        "audio.decode_wav",
        lambda r: call(*draw_wav(r).args, r.choice([-1, 1, 3]), r.choice([-1, 2, 6])),
        apply=lambda tf, x, rate, *sizes: tf.audio.decode_wav(tf.audio.encode_wav(x, rate), *sizes),
    ),
]
