"""Names that load on first use."""

NAMES: dict[str, dict[str, str]] = {
    "tfmini": {
        "OptionalSpec": "tfmini._data.optional",
        "RaggedTensor": "tfmini._ops.ragged",
        "RaggedTensorSpec": "tfmini._ops.ragged",
        "type_spec_from_value": "tfmini._core.spec",
    },
}
