"""Names that load on first use."""

_ROOT = {
    "array.blocks": "batch_to_space required_space_to_batch_paddings space_to_batch",
    "array.partitions": (
        "dynamic_partition dynamic_stitch histogram_fixed_width histogram_fixed_width_bins "
        "unravel_index"
    ),
    "array.shapes": "identity_n",
    "linalg.general": "eig eigvals",
    "math.arithmetic": "realdiv",
    "math.formulas": "scalar_mul truncatediv truncatemod",
}
NAMES: dict[str, dict[str, str]] = {
    "tfmini": {
        name: f"tfmini._ops.{home}" for home, names in _ROOT.items() for name in names.split()
    },
    "tfmini.io": {
        **dict.fromkeys(["decode_bmp", "decode_gif"], "tfmini._io.image_files"),
        **dict.fromkeys(
            ["decode_and_crop_jpeg", "encode_jpeg", "extract_jpeg_shape", "is_jpeg"],
            "tfmini._io.jpeg",
        ),
    },
    "tfmini.train": {"ExponentialMovingAverage": "tfmini._training.moving_average"},
}
