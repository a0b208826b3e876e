"""Colours, geometry, measures and boxes of tf.image. test_images.py tests its files."""

import io

import numpy as np
from PIL import Image

from tfmini_tests.op_table import array, call
from tfmini_tests.op_table.rows._math import (
    MORE_DTYPES,
    ODD_ERRORS,
    QuickRow,
    kinds,
)
from tfmini_tests.op_table.rows.images import GREY, IMAGE, METHODS, image, size

RGB = array(np.cos(np.arange(18) ** 2).reshape(2, 3, 3) / 2 + 0.45)
BYTES = (RGB * 255).astype("uint8")
BOXES = array([[0, 0, 0.5, 0.6], [0.1, 0, 0.5, 0.7], [0.9, 0.9, 0.6, 0.5]])
SEED = array([1, 2])
ROUNDED = {
    "Integer pixels may round the other way.": lambda d: (
        d.kind == "value"
        and d.ours.dtype == "uint8"
        and abs(d.ours.astype(int) - d.expected).max() == 1
    )
}
ONE_IMAGE = {
    "As in TensorFlow, an unknown rank is taken for one image.": lambda d: (
        d.mode == "unranked" and (d.call.args[0].ndim == 4 or d.kind == "static vague")
    )
}


def row(name, draw, *samples, differs=(), **options):
    return QuickRow(
        f"image.{name}",
        draw,
        samples=samples,
        differs=MORE_DTYPES | ODD_ERRORS | dict(differs),
        **options,
    )


def photo(r, dtypes=("float32", "uint8"), channels=3, batch=None, least=1):
    name, sides = r.choice(dtypes), [r.int(least, least + 2) for _ in range(2)]
    shape = [r.int(1, 2)] * (r.chance(0.3) if batch is None else batch) + [*sides, channels]
    if name == "uint8":
        return r.tensor(name, shape, 0, 255)
    return r.tensor(name, shape, 0.01, 0.98) + np.arange(channels, dtype=name) / 512  # no ties


def floats(r):
    return call(photo(r, ("float32", "float64")))


def adjustment(name, low, high):
    def draw(r):
        return call(photo(r), r.choice((float, array))(float(r.float(low, high))))

    return row(f"adjust_{name}", draw, call(RGB, high / 2), call(BYTES, high / 2), differs=ROUNDED)


def jitters(name, *limits):
    bad = [call(RGB, *[-1.0] * len(limits))]
    yield row(f"random_{name}", lambda r: call(photo(r), *limits), random=True, bad=bad)
    yield row(
        f"stateless_random_{name}",
        lambda r: call(photo(r), *limits, r.tensor("int32", [2])),
        differs=ROUNDED,
    )


def draw_padding(r):
    x, offsets = image(r), [r.int(0, 2) - r.chance(0.03) for _ in range(2)]
    target = [n + at + r.int(0, 2) - r.chance(0.05) for n, at in zip(x.shape[-3:], offsets)]
    return call(x, *[size(r, n) for n in offsets + target])


def draw_patches(r):
    sizes, strides, rates = ([1, r.int(1, most), r.int(1, most), 1] for most in (3, 3, 2))
    return call(
        photo(r, channels=2, batch=1, least=5), sizes, strides, rates, r.choice(["SAME", "VALID"])
    )


def draw_crops(r):
    x, count = photo(r, channels=2, batch=1, least=2), r.size(3)
    boxes = r.tensor("float32", [count, 4], -0.2, 1.2) + np.float32(0.0037)  # off the pixels
    sizes, method = size(r, [r.int(1, 3), r.int(1, 3)]), r.choice(["bilinear", "nearest"])
    return call(
        x, boxes, r.tensor("int32", [count], 0, len(x) - r.chance(0.95)), sizes, method, r.float()
    )


def draw_pair(r):
    x = photo(r, channels=r.int(1, 2), least=3)
    other = r.tensor(
        x.dtype.name, x.shape[r.chance(0.2) * (x.ndim - 3) :], 0, 255 if x.dtype == "uint8" else 1
    )
    return call(x, other, 255 if x.dtype == "uint8" else 1.0)


def scored(r, *shape):
    return (
        r.tensor("float32", shape, 0, 0.9)
        + np.arange(np.prod(shape), dtype="float32").reshape(shape) / 4096
    )


def draw_suppression(r):
    count = r.size(9)
    return call(
        r.tensor("float32", [count, 4], 0, 1),
        scored(r, count),
        size(r, r.int(0, 6)),
        r.float(0, 0.5) + 0.001,
        r.float(0, 0.3),
    )


def draw_combined(r):
    batch, count, classes = r.int(1, 2), r.int(1, 5), r.int(1, 3)
    boxes = r.tensor("float32", [batch, count, r.choice([1, classes]), 4], -0.2, 1.2)
    return call(
        boxes,
        scored(r, batch, count, classes),
        r.int(1, 3),
        r.int(1, 6),
        0.201,
        0.2,
        r.chance(),
        r.chance(),
    )


def draw_outlines(r):
    x = photo(r, ["float32"], r.choice([1, 3, 4]), 1, 3)
    return call(
        x,
        r.tensor("float32", [len(x), r.size(3), 4], -0.6, 1.5),
        r.tensor("float32", [r.int(1, 2), 4]),
    )


def draw_distorted(r):
    boxes = np.sort(r.tensor("float32", [1, r.int(1, 2), 2, 2], 0, 1), 2).reshape(1, -1, 4)
    return call(
        array([r.int(5, 500), r.int(5, 500), 3]),
        boxes,
        r.int(1, 99),
        r.float(0, 1),
        max_attempts=r.int(1, 9),
    )


def through_jpeg(name):
    return lambda tf, x, *args: getattr(tf.image, name)(tf.io.encode_jpeg(x), *args)


def saved(pixels, format):
    Image.fromarray(pixels).save(file := io.BytesIO(), format)
    return file.getvalue()


def draw_still(r):
    return call(photo(r, ["uint8"], r.choice([1, 3]), 0))


ROWS = [
    *[
        row(
            name,
            floats,
            call(RGB),
            bad=[call(IMAGE)],
            differs={
                "hsv_to_rgb has a gradient.": kinds("gradient form"),
                "TensorFlow's slope is wrong at a negative channel.": lambda d: (
                    (d.kind, d.mode) == ("gradient value", "eager") and (d.call.args[0] < 0).any()
                ),
            },
        )
        for name in ("rgb_to_hsv", "hsv_to_rgb", "rgb_to_yuv", "yuv_to_rgb")
    ],
    row("grayscale_to_rgb", lambda r: call(image(r, channels=1)), bad=[call(RGB)]),
    adjustment("brightness", -1, 1),
    adjustment("contrast", 0, 3),
    adjustment("gamma", 0.1, 3),
    adjustment("hue", -1, 1),
    adjustment("saturation", 0, 3),
    *jitters("brightness", 0.3),
    *jitters("contrast", 0.5, 2),
    *jitters("hue", 0.4),
    *jitters("saturation", 0.5, 2),
    *[
        row(
            f"stateless_random_flip_{way}",
            lambda r: call(image(r), r.tensor("int32", [2])),
            bad=[call(GREY, SEED)],
        )
        for way in ("left_right", "up_down")
    ],
    row(
        "stateless_random_crop",
        lambda r: call(photo(r, least=3, batch=0), [2, 3, 3], r.tensor("int64", [2])),
    ),
    row("transpose", lambda r: call(image(r)), bad=[call(GREY)]),
    row(
        "pad_to_bounding_box",
        draw_padding,
        call(IMAGE, 1, 0, 5, 5),
        bad=[call(IMAGE, 1, 0, 3, 5)],
        differs=ONE_IMAGE,
    ),
    row(
        "resize_with_crop_or_pad",
        lambda r: call(image(r), size(r, r.int(1, 6)), size(r, r.int(1, 6))),
        call(IMAGE, 6, 1),
        bad=[call(IMAGE, 0, 1)],
        differs=ONE_IMAGE,
    ),
    row(
        "central_crop",
        lambda r: call(image(r, 9), size(r, r.float(0.1, 1))),
        call(IMAGE, 0.5),
        bad=[call(IMAGE, 1.5)],
    ),
    row(
        "resize_with_pad",
        lambda r: call(photo(r, least=2), size(r, r.int(3, 7)), r.int(3, 7), r.choice(METHODS)),
        call(IMAGE, 7, 5),
        bad=[call(IMAGE, 0, 5)],
        differs=ONE_IMAGE,
    ),
    row("extract_patches", draw_patches, bad=[call(IMAGE, [1] * 4, [1] * 4, [1] * 4, "SAME")]),
    row(
        "crop_and_resize",
        draw_crops,
        call(RGB[None], BOXES + np.float32(0.01), array([0, 0, 0]), [2, 2]),
        bad=[call(RGB[None], BOXES, array([0, 0, 1]), [2, 2])],
        differs={
            "The nearest pixel does not move with the box.": lambda d: (
                d.kind == "gradient form" and "nearest" in d.call.args[4:5]
            )
        },
    ),
    row("per_image_standardization", lambda r: call(photo(r)), call(RGB), bad=[call(GREY)]),
    row("image_gradients", lambda r: call(photo(r, ["float32"], batch=1)), bad=[call(RGB)]),
    row("total_variation", lambda r: call(photo(r, ["float32"])), bad=[call(GREY)]),
    row("sobel_edges", lambda r: call(photo(r, ["float32"], 2, 1, 2)), bad=[call(RGB)]),
    row("psnr", draw_pair, bad=[call(RGB, IMAGE, 1.0)]),
    row(
        "ssim",
        lambda r: call(*draw_pair(r).args, r.int(2, 3), return_index_map=r.chance()),
        bad=[call(RGB, RGB, 1.0)],
        tolerance=5,
    ),
    row(
        "non_max_suppression",
        draw_suppression,
        call(BOXES, RGB[0, 0], 3),
        bad=[call(BOXES, RGB[0, 0], 3, 1.5), call(BOXES, GREY[0], 3)],
    ),
    row(
        "non_max_suppression_with_scores",
        lambda r: call(*draw_suppression(r).args, 0.5 * r.chance()),
    ),
    row("combined_non_max_suppression", draw_combined),
    row(
        "draw_bounding_boxes",
        draw_outlines,
        call(RGB[None], BOXES[None], RGB[0]),
        bad=[call(IMAGE[None], BOXES[None], RGB[0])],
    ),
    row("sample_distorted_bounding_box", draw_distorted, random=True),
    row(
        "encode_jpeg",
        lambda r: call(
            *draw_still(r).args,
            quality=r.int(0, 100),
            progressive=r.chance(),
            chroma_downsampling=r.chance(),
        ),
        call(BYTES, density_unit="cm", xmp_metadata="x"),
        bad=[call(BYTES[None]), call(BYTES, "grayscale")],
    ),
    row("extract_jpeg_shape", draw_still, apply=through_jpeg("extract_jpeg_shape")),
    row("is_jpeg", draw_still, apply=through_jpeg("is_jpeg")),
    row(
        "decode_and_crop_jpeg",
        lambda r: call(
            photo(r, ["uint8"], 1, 0, 3),
            size(r, [1, 0, 2, 3]),
            1,
            1,
            True,
            False,
            1,
            "INTEGER_ACCURATE",
        ),
        apply=through_jpeg("decode_and_crop_jpeg"),
    ),
    row(
        "adjust_jpeg_quality",
        lambda r: call(photo(r, batch=0), size(r, r.int(0, 100)), "INTEGER_ACCURATE"),
        bad=[call(RGB, 101)],
    ),
    row(
        "random_jpeg_quality",
        lambda r: call(photo(r, batch=0), 20, 90),
        bad=[call(RGB, 90, 20)],
        random=True,
    ),
    row("encode_png", draw_still, apply=lambda tf, x: tf.io.decode_png(tf.io.encode_png(x))),
    *[
        row(
            name,
            draw_still,
            apply=lambda tf, x, name=name: getattr(tf.image, name)(tf.io.encode_png(x)),
        )
        for name in ("decode_png", "decode_jpeg", "decode_image")
    ],
    row("decode_gif", lambda r: call(array(saved(photo(r, ["uint8"], batch=0), "GIF"), "string"))),
    row(
        "decode_bmp",
        lambda r: call(
            array(saved(photo(r, ["uint8"], r.int(3, 4), 0), "BMP"), "string"), r.choice([0, 3, 4])
        ),
    ),
]
