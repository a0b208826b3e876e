"""Names that load on first use."""

NAMES: dict[str, dict[str, str]] = {
    "tfmini": dict.fromkeys(["make_ndarray", "make_tensor_proto"], "tfmini._io.messages"),
}
