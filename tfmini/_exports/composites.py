"""Names that load on first use."""

NAMES: dict[str, dict[str, str]] = {
    "tfmini": {
        "OptionalSpec": "tfmini._data.optional",
        "RaggedTensor": "tfmini._ops.ragged",
        "RaggedTensorSpec": "tfmini._ops.ragged",
        "edit_distance": "tfmini._ops.sparse.sets",
        "type_spec_from_value": "tfmini._core.spec",
    },
    "tfmini.train": dict.fromkeys(
        ("FeatureList", "FeatureLists", "SequenceExample"), "tfmini._io.protos"
    ),
    "tfmini.nn": dict.fromkeys(
        ("embedding_lookup_sparse", "safe_embedding_lookup_sparse"), "tfmini._ops.sparse.embeddings"
    ),
}
