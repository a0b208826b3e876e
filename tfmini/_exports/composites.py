"""Names that load on first use."""

NAMES: dict[str, dict[str, str]] = {
    "tfmini": {
        "OptionalSpec": "tfmini._data.optional",
        "type_spec_from_value": "tfmini._core.spec",
    },
}
