"""Image files, and what the op table cannot say of tf.image."""

import contextlib
import io
import itertools
import random
import struct
import zlib

import numpy as np
import pytest
from PIL import Image

import tfmini as tf
from tfmini_tests.io.test_records import mutated, peak_memory
from tfmini_tests.support import compiles, on_numpy, raises, values

InvalidArgumentError = tf.errors.InvalidArgumentError
PIXELS = np.random.default_rng(0).integers(0, 256, (19, 27, 4), np.uint8)
GAMMAS = [(b"sRGB", b"\0"), *[(b"gAMA", struct.pack(">I", g)) for g in (45455, 55556, 10**5)]]


def encoded(format, mode, frames=1, **options):
    image = Image.fromarray(PIXELS if "A" in mode else PIXELS[..., :3]).convert(mode)
    if frames > 1:
        options |= {"save_all": True, "append_images": [image.rotate(180)] * (frames - 1)}
    file = io.BytesIO()
    image.save(file, format, **options)
    return file.getvalue()


def png(height, width, depth, colour_type, rows, *more, interlaced=False):
    def chunk(kind, body):
        return (
            struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))
        )

    head = struct.pack(">IIBBBBB", width, height, depth, colour_type, 0, 0, interlaced)
    data = zlib.compress(b"".join(b"\0" + row for row in rows))
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        chunk(*each) for each in [(b"IHDR", head), *more, (b"IDAT", data), (b"IEND", b"")]
    )


def noise_png(depth, colour_type, *more):
    size = 8 * depth * {0: 1, 2: 3, 4: 2, 6: 4}[colour_type] // 8
    return png(
        3, 8, depth, colour_type, [random.Random(i).randbytes(size) for i in range(3)], *more
    )


@pytest.fixture(scope="module")
def tensorflow():
    return pytest.importorskip("tensorflow")


def test_pngs_decode_as_in_tensorflow(tensorflow):
    files = {mode: encoded("PNG", mode) for mode in ("1", "L", "LA", "P", "RGB", "RGBA")}
    files |= {kind: noise_png(*kind) for kind in [(2, 0), (4, 0), *((16, t) for t in (0, 2, 4, 6))]}
    clear = {"P": 0, "L": 127, "RGB": tuple(PIXELS[0, 0, :3].tolist())}
    files |= {f"{mode} clear": encoded("PNG", mode, transparency=t) for mode, t in clear.items()}
    files |= {(t, c): noise_png(8, t, c) for t in (2, 6) for c in GAMMAS}
    for name, data in files.items():
        # TensorFlow gives a grey PNG of under 8 bits an alpha that is nearly transparent.
        for channels in (0, 1, 3) if data[24] < 8 else (0, 1, 3, 4):
            for dtype in ("uint8", "uint16"):
                theirs = tensorflow.io.decode_png(data, channels, dtype).numpy()
                ours = tf.io.decode_png(data, channels, dtype).numpy()
                np.testing.assert_array_equal(ours, theirs, str((name, channels)), strict=True)


ADAM7 = [
    (0, 0, 8, 8),
    (0, 4, 8, 8),
    (4, 0, 8, 4),
    (0, 2, 4, 4),
    (2, 0, 4, 2),
    (0, 1, 2, 2),
    (1, 0, 2, 1),
]
DEPTHS = {0: (1, 2, 4, 8, 16), 2: (8, 16), 3: (1, 2, 4, 8), 4: (8, 16), 6: (8, 16)}


def png_of(samples, depth, colour_type, *more, interlaced=False):
    passes = (
        [samples[y::down, x::across] for y, x, down, across in ADAM7] if interlaced else [samples]
    )
    bits = [row.reshape(-1, 1) >> np.arange(depth)[::-1] & 1 for each in passes for row in each]
    rows = [np.packbits(row).tobytes() for row in bits if row.size]
    return png(*samples.shape[:2], depth, colour_type, rows, *more, interlaced=interlaced)


@pytest.mark.parametrize("kind", DEPTHS)
def test_every_kind_of_png_decodes_as_in_tensorflow(kind, tensorflow):
    rng = np.random.default_rng(kind)
    for depth, interlaced in itertools.product(DEPTHS[kind], (False, True)):
        samples = rng.integers(0, 2**depth, (9, 11, {2: 3, 4: 2, 6: 4}.get(kind, 1)))
        samples[0, 1] = samples[0, 0] ^ 1  # nearly the transparent colour
        palette = [(b"PLTE", rng.bytes(3 << depth))] if kind == 3 else []
        keys = [samples[0, 0].astype(">u2").tobytes(), bytes(2 * samples.shape[-1])]
        keys = [b"\0", b"\xff", b"\xff\0", rng.bytes(1 << depth)] if kind == 3 else keys
        for key, channels in itertools.product([None, *keys], (0, 1, 3, 4)):
            more = palette + [(b"tRNS", key)] * bool(key)
            data = png_of(samples, depth, kind, *more, interlaced=interlaced)
            for dtype in ("uint8", "uint16", "float32"):
                theirs = tensorflow.io.decode_image(data, channels, dtype).numpy()
                ours = tf.io.decode_image(data, channels, dtype).numpy()
                if depth < 8 and not key:  # TensorFlow's alpha is then nearly transparent
                    ours, theirs = ours[..., :3], theirs[..., :3]
                case = str((depth, interlaced, key, channels, dtype))
                np.testing.assert_allclose(ours, theirs, 1e-6, err_msg=case, strict=True)


@pytest.mark.parametrize(("kind", "depth"), [(k, d) for k in (0, 2) for d in DEPTHS[k]])
def test_the_transparent_colour_of_a_png(kind, depth):
    samples = np.full((1, 2, kind + 1), 2**depth - 1)
    samples[0, 1, -1] -= 1
    data = png_of(samples, depth, kind, (b"tRNS", samples[0, 0].astype(">u2").tobytes()))
    assert values(tf.io.decode_png(data, 4)[0, :, 3]) == [0, 255]


def test_a_transparency_that_does_not_fit_is_ignored():
    black, palette = np.zeros((1, 1, 3), int), (b"PLTE", bytes(3))
    assert values(tf.io.decode_png(png_of(black, 8, 2, (b"tRNS", b"\0")), 4)) == [[[0, 0, 0, 255]]]
    for key, pixel in [(b"", [0, 0, 0]), (b"\7", [0, 0, 0, 7]), (b"\7\7", [0, 0, 0])]:
        data = png_of(black[..., :1], 8, 3, palette, (b"tRNS", key))
        assert values(tf.io.decode_png(data)) == [[pixel]]


def odd_jpegs():
    """Files that libjpeg warns of, and decodes."""
    data = encoded("JPEG", "RGB")
    yield data.replace(b"\xff\xdb", b"stray\xff\xff\xdb", 1)
    yield data.replace(b"JFIF\0\1", b"JFIF\0\2")
    yield data[:-2] + bytes(20) + data[-2:] + b"more"
    yield data[:-50] + data[-2:]


def test_jpegs_decode_as_in_tensorflow(tensorflow):
    files = [encoded("JPEG", "RGB", subsampling=s, progressive=s == 1) for s in range(3)]
    files += [encoded("JPEG", "L"), encoded("JPEG", "RGB", keep_rgb=True), *odd_jpegs()]
    inked = [encoded("JPEG", "CMYK"), encoded("JPEG", "CMYK").replace(b"Adobe", b"Other")]
    methods = "", "INTEGER_FAST", "INTEGER_ACCURATE"
    for number, data in enumerate(files + inked):
        for channels in (0, 3) if data in inked else (0, 1, 3):
            for ratio, fancy, method in itertools.product((1, 2, 4, 8), (True, False), methods):
                options = channels, ratio, fancy, False, 1, method
                theirs = tensorflow.io.decode_jpeg(data, *options).numpy()
                ours = tf.io.decode_jpeg(data, *options).numpy()
                np.testing.assert_array_equal(ours, theirs, str((number, options)), strict=True)
        for use in (
            lambda tf, data: tf.io.decode_image(data),
            lambda tf, data: tf.io.decode_png(data, 3, "uint16"),
            lambda tf, data: tf.io.decode_and_crop_jpeg(data, [3, 5, 10, 10]),
            lambda tf, data: tf.io.extract_jpeg_shape(data),
        ):
            np.testing.assert_array_equal(use(tf, data), use(tensorflow, data), str(number))


def test_the_default_dct_is_the_fast_one():
    data = encoded("JPEG", "RGB")
    default, fast, accurate = (
        values(tf.io.decode_jpeg(data, dct_method=m))
        for m in ("", "INTEGER_FAST", "INTEGER_ACCURATE")
    )
    assert default == fast == values(tf.io.decode_image(data)) != accurate
    np.testing.assert_array_equal(accurate, Image.open(io.BytesIO(data)))


def test_odd_jpegs_are_decoded():
    whole = encoded("JPEG", "RGB")
    for data in odd_jpegs():
        assert values(tf.io.decode_jpeg(data)[:8]) == values(tf.io.decode_jpeg(whole)[:8])
    rare = whole.replace(b"\3\1\x22", b"\3\1\x31")  # three lumas to a chroma
    np.testing.assert_array_equal(tf.io.decode_jpeg(rare), Image.open(io.BytesIO(rare)))
    assert tf.io.decode_jpeg(rare, 1, ratio=4).shape == (5, 7, 1)


def gif(screen, *frames):
    """Each frame is its indices, top, left, transparent index, disposal and own palette."""
    data = b"GIF89a" + struct.pack("<HHBBB", *screen, 0x81, 1, 0) + bytes(range(10, 130, 10))
    for indices, top, left, transparent, disposal, palette in frames:
        flags = disposal << 2 | (transparent is not None)
        data += b"!\xf9\4" + bytes([flags, 0, 0, transparent or 0, 0])
        data += b"," + struct.pack(
            "<4HB", left, top, *np.shape(indices)[::-1], 0x81 * bool(palette)
        )
        # At seven bits each code is a byte. A clearing code before each keeps it so.
        data += (
            palette + b"\7" + b"".join(bytes([2, 128, i]) for i in np.ravel(indices)) + b"\1\x81\0"
        )
    return data + b";"


def test_a_gif_is_as_large_as_its_largest_frame():
    data = gif((9, 9), ([[1, 2, 3]], 0, 1, None, 2, b""), ([[0], [3]], 0, 1, 0, 2, b""))
    reds = [[[0, 40, 70], [0, 0, 0]], [[0, 40, 70], [0, 100, 0]]]
    assert values(tf.io.decode_gif(data)[..., 0]) == reds
    assert values(tf.io.decode_image(data, expand_animations=False)[..., 0]) == reds[0]


def test_gifs_decode_as_in_tensorflow(tensorflow):
    rng = np.random.default_rng(0)

    def frame():
        indices, transparent = (
            rng.integers(0, 4, rng.integers(1, 7, 2)),
            [None, 0, 2][rng.integers(3)],
        )
        return (
            indices,
            *rng.integers(0, 4, 2),
            transparent,
            rng.integers(4),
            rng.bytes(12) * rng.integers(2),
        )

    files = [gif(rng.integers(1, 12, 2), *[frame() for _ in range(1 + n % 4)]) for n in range(60)]
    files += [encoded("GIF", "P", 3, interlace=i, disposal=2) for i in (False, True)]
    for data in [*files, files[1][:-1], files[1][:-1] + b"\0"]:
        np.testing.assert_array_equal(
            tf.io.decode_gif(data), tensorflow.io.decode_gif(data), strict=True
        )
        first = [m.io.decode_image(data, expand_animations=False) for m in (tf, tensorflow)]
        np.testing.assert_array_equal(*first, strict=True)


def test_other_formats_decode_as_in_tensorflow(tensorflow):
    files = [encoded("GIF", "P", 2), encoded("GIF", "P", transparency=0), encoded("BMP", "RGB")]
    files += [encoded("BMP", "L"), encoded("WEBP", "RGBA", lossless=True), encoded("WEBP", "RGB")]
    files += [encoded("BMP", "P"), encoded("BMP", "RGBA"), encoded("WEBP", "RGB", 2)]
    for data in files:
        for dtype in ("uint8",) if b"WEBP" in data else ("uint8", "uint16", "float32"):
            for expand in (True, False):
                theirs = tensorflow.io.decode_image(data, None, dtype, None, expand).numpy()
                ours = tf.io.decode_image(data, None, dtype, None, expand).numpy()
                np.testing.assert_allclose(ours, theirs, 1e-6, err_msg=str(data[:4]), strict=True)


@pytest.mark.parametrize("channels", [1, 2, 3, 4])
def test_a_png_comes_back(channels):
    images = np.stack([PIXELS[..., :channels], np.zeros_like(PIXELS[..., :channels])])
    for image, data in zip(images, tf.io.encode_png(images, compression=1).numpy()):
        np.testing.assert_array_equal(tf.io.decode_png(data), image, strict=True)
    deep = PIXELS.view(np.uint16)[..., :1]
    np.testing.assert_array_equal(tf.io.decode_png(tf.io.encode_png(deep), dtype=tf.uint16), deep)


@pytest.mark.parametrize("decode", [tf.io.decode_png, tf.io.decode_jpeg, tf.io.decode_image])
def test_a_png_is_decoded_whatever_its_metadata(decode):
    large = encoded("PNG", "RGB", icc_profile=bytes(2**21))
    np.testing.assert_array_equal(decode(large, channels=None), PIXELS[..., :3])


def test_a_traced_pipeline_takes_images_of_any_size():
    @tf.function(input_signature=[tf.TensorSpec([], tf.string)])
    def load(data):
        image = tf.io.decode_image(data, 3, expand_animations=False)
        assert tuple(image.shape) == (None, None, 3) and tf.io.decode_image(data).shape.rank is None
        return tf.image.resize(image, [4, 4])

    with on_numpy():
        for data in (encoded("JPEG", "L"), noise_png(8, 6)):
            assert values(load(data)) == values(tf.image.resize(tf.io.decode_png(data, 3), [4, 4]))


def test_an_image_bomb_is_refused_by_its_header():
    jpeg, dot = encoded("JPEG", "L"), gif((1, 1), ([[0]], 0, 0, None, 0, b""))
    sizes = jpeg.index(b"\xff\xc0") + 5
    bombs = [
        png(2**15, 2**15, 8, 6, [b""]),
        jpeg[:sizes] + b"\xf0\0\xf0\0" + jpeg[sizes + 4 :],
        dot.replace(b",\0\0\0\0\1\0\1\0", b",\0\0\0\0\0\xf0\0\xf0"),
    ]
    for data in bombs:

        def decode(data=data):
            with raises(InvalidArgumentError, "pixels", "limit"):
                tf.io.decode_image(data)

        assert peak_memory(decode) < 2**22


def test_bad_image_files_name_the_cause():
    whole = encoded("PNG", "RGB")
    for data, word in [
        (b"", "not PNG"),
        (b"photos/cat.jpg", "read_file"),
        (encoded("TIFF", "RGB"), "not PNG"),
        (encoded("JPEG", "RGB")[:-50], "truncated"),
        (encoded("JPEG", "RGB")[:100], "truncated"),
        (encoded("GIF", "P")[:-50], "truncated"),
        (gif((1, 1), ([[9]], 0, 0, None, 0, b"")), "palette"),
        (whole[:-50], "decoded"),
        (whole[:100] + bytes([whole[100] ^ 1]) + whole[101:], "checksum"),
        (png(3, 2, 8, 0, [b"ab"] * 2), "3 rows"),
        (encoded("GIF", "P", 2), "decode_image"),
    ]:
        with raises(InvalidArgumentError, "decode_jpeg", word):
            tf.io.decode_jpeg(data)
    with raises(tf.errors.UnimplementedError, "try_recover_truncated"):
        tf.io.decode_jpeg(whole, try_recover_truncated=True)
    with raises(ValueError, "'cubic'", "bicubic"):
        tf.image.resize(PIXELS, [2, 2], "cubic")


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("format", ["PNG", "JPEG", "GIF", "BMP", "WEBP"])
def test_a_mutated_image_is_decoded_or_refused(format):
    content, rng, decoded = encoded(format, "RGB"), random.Random(0), 0
    for _ in range(100):
        with contextlib.suppress(InvalidArgumentError):
            image = tf.io.decode_image(mutated(content[:200], rng) + content[200:], 3)
            assert image.shape[-1] == 3
            assert format != "PNG" or np.array_equal(image, PIXELS[..., :3])
            decoded += 1
    assert decoded < 100


def test_resizing_keeps_a_flat_area_exact_and_a_nan_local():
    with on_numpy():
        assert np.all(tf.image.resize(np.full((7, 5, 1), 255, np.uint8), [11, 13]).numpy() == 255)
        image = np.ones((1, 40, 1), np.float32)
        image[0, -1] = np.nan
        for method in ("bilinear", "bicubic", "area", "lanczos5"):
            assert np.isfinite(tf.image.resize(image, [1, 30], method).numpy()[0, :20]).all()


def test_random_flips_and_crops_reach_every_outcome():
    tf.random.set_seed(0)
    with on_numpy():
        flipped = tf.image.random_flip_left_right(np.tile([[[[0], [1]]]], [200, 1, 1, 1])).numpy()
        assert 70 < flipped[:, 0, 0].sum() < 130 and np.all(flipped.sum(axis=2) == 1)
        grid = np.arange(12).reshape(3, 4)
        crops = {str(values(tf.image.random_crop(grid, [2, 2]))) for _ in range(60)}
    assert crops == {str(grid[i : i + 2, j : j + 2].tolist()) for i in range(2) for j in range(3)}


def test_moving_a_box_compiles_nothing():
    tf.config.set_engine("xla")
    image = tf.constant(PIXELS)
    tf.image.crop_to_bounding_box(image, 0, 0, 4, 4)
    with compiles(0):
        np.testing.assert_array_equal(
            tf.image.crop_to_bounding_box(image, 3, 5, 4, 4), PIXELS[3:7, 5:9]
        )


def test_grey_is_mixed_in_light_if_a_png_tells_its_gamma():
    red = [[255, 0, 0]]
    greys = [
        values(tf.io.decode_png(png(1, 1, 8, 2, map(bytes, red), *more), 1))
        for more in ([], GAMMAS[:1])
    ]
    assert greys == [[[[76]]], [[[147]]]]


def test_channels_are_those_that_the_file_stores():
    files = encoded("BMP", "P"), encoded("BMP", "RGBA"), encoded("WEBP", "RGB", 2)
    assert [tf.io.decode_image(data).shape[-1] for data in files] == [1, 4, 4]
    colours = Image.open(io.BytesIO(files[0])).convert("RGB")
    np.testing.assert_array_equal(tf.io.decode_bmp(files[0], 3), colours)


@pytest.mark.parametrize("method", ["bilinear", "bicubic", "area", "nearest"])
def test_a_pipeline_that_converts_and_then_resizes_gives_the_eager_result(method):
    def load(picture):
        scaled, shrink = tf.image.convert_image_dtype(picture, tf.float32), tf.image.resize
        others = tf.cast(picture, tf.float32), tf.cast(picture, tf.float32) / 255, scaled * -1
        return scaled, *[shrink(each, [7, 9], method) for each in (scaled, *others)]

    found = tf.data.Dataset.from_tensors(PIXELS).map(load).get_single_element()
    for mine, eager in zip(found, load(tf.constant(PIXELS)), strict=True):
        np.testing.assert_allclose(mine, eager, rtol=1e-5, atol=1e-6, strict=True)
