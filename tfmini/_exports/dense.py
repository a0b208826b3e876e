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
}
