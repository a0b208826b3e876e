"""tf.image."""

import numpy as np

from tfmini_tests.op_table import REAL, Row, array, call, const, dtype

IMAGE = array(np.arange(24).reshape(3, 4, 2) ** 2 / 8)
GREY = array([[1.0, 2.0]])
METHODS = "bilinear nearest bicubic area lanczos3 lanczos5 gaussian mitchellcubic".split()  # noqa: SIM905
# The dtypes for which TensorFlow has every image kernel.
COMMON = ("uint8", "int32", "float32", "float64")


def image(r, most=4, dtypes=COMMON, channels=None):
    sizes = [r.int(1, most), r.int(1, most), channels or r.int(1, 2)]
    return r.tensor(r.choice(dtypes), [r.int(1, 2)] * r.chance(0.3) + sizes)


def size(r, value):
    return r.choice((value, value, const(value), array(value)))


def resize_row(method):
    def draw(r):
        return call(
            image(r, 7, ("uint8", "int32", "float32", "float32")),
            size(r, [r.int(1, 8), r.int(1, 8)]),
            method,
            preserve_aspect_ratio=r.chance(0.2),
            antialias=r.chance(),
        )

    wide = array(np.sin(np.arange(61)).reshape(1, 61, 1))
    return Row(
        f"image.resize/{method}",
        draw,
        samples=[call(IMAGE, [5, 3], method), call(wide, [1, 2], method, antialias=True)],
        bad=[call(GREY, [2, 2], method), call(IMAGE, [0, 2], method), call(IMAGE, [2], method)],
        differs={"TensorFlow too refuses an unknown rank.": lambda d: d.mode == "unranked"},
    )


def draw_crop(r):
    x = image(r, 5)
    top, left = (r.int(0, n - 1) - r.chance(0.03) for n in x.shape[-3:-1])
    height, width = (r.int(1, n - at + r.chance(0.1)) for n, at in zip(x.shape[-3:], (top, left)))
    return call(x, *[size(r, n) for n in (top, left, height, width)])


def draw_random_crop(r):
    x = image(r)
    return call(x, size(r, [r.int(1, n + r.chance(0.05)) for n in x.shape]))


def draw_conversion(r):
    source, target = (r.choice([d for d in REAL if d[-2:] != "64" or d[0] == "f"]) for _ in "ab")
    if "float" in source:
        source = source if "float" in target or target.endswith("8") else "float64"
        x = r.tensor(source, r.shape(), 0, 0.99)
    else:
        x = r.tensor(source, r.shape(), 0, np.iinfo(source).max)
    return call(x, dtype(target), saturate=r.chance())


def flip_row(name, random=False):
    return Row(
        f"image.{name}",
        lambda r: call(image(r)),
        samples=[call(IMAGE)],
        bad=[call(GREY)],
        random=random,
    )


ROWS = [
    *map(resize_row, METHODS),
    flip_row("flip_left_right"),
    flip_row("flip_up_down"),
    flip_row("random_flip_left_right", random=True),
    flip_row("random_flip_up_down", random=True),
    Row(
        "image.rot90",
        lambda r: call(image(r), size(r, r.int(-5, 5))),
        samples=[call(IMAGE)],
        bad=[call(GREY)],
    ),
    Row(
        "image.crop_to_bounding_box",
        draw_crop,
        differs={
            "As in TensorFlow, an unknown rank is taken for one image.": lambda d: (
                d.mode == "unranked" and d.call.args[0].ndim == 4
            )
        },
        samples=[call(IMAGE, array(1), 1, 2, 3)],
        bad=[
            call(IMAGE, 2, 0, 2, 2),
            call(IMAGE, array(-1), 0, 2, 2),
            call(IMAGE, 0, 0, 0, 2),
            call(IMAGE, -1, 0, array(1), 2),
        ],
    ),
    Row(
        "image.random_crop",
        draw_random_crop,
        differs={
            "The rank must follow from `value` or from `size`.": lambda d: (
                d.mode == "unranked" and isinstance(d.call.args[1], np.ndarray)
            )
        },
        samples=[call(IMAGE, [2, 2, 2])],
        bad=[call(IMAGE, [4, 2, 2]), call(IMAGE, [2, 2])],
        random=True,
    ),
    Row(
        "image.convert_image_dtype",
        draw_conversion,
        samples=[
            call(array([0, 1, 128, 255], "uint8"), dtype("float32")),
            call(array([-0.5, 0.5, 1.0, 1.5]), dtype("uint8"), saturate=True),
        ],
        bad=[call(array([True]), dtype("uint8"))],
        differs={"TensorFlow raises AttributeError.": lambda d: d.kind == "error class"},
    ),
    Row(
        "image.rgb_to_grayscale",
        lambda r: call(image(r, dtypes=("uint8", "float32"), channels=3)),
        samples=[call(array([[[0.1, 0.5, 0.9]]]))],
        bad=[call(IMAGE)],
    ),
]
