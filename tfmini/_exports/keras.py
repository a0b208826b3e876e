"""Names that load on first use."""

_CLUSTERS = "tfmini._training.distribution.clusters"

NAMES: dict[str, dict[str, str]] = {
    "tfmini": {"variable_creator_scope": "tfmini._ops.variables"},
    "tfmini.compat.v1": {"SummaryMetadata": "tensorboard.compat.proto.summary_pb2"},
    "tfmini.config": {"experimental_connect_to_cluster": _CLUSTERS},
    "tfmini.train": {"ClusterSpec": _CLUSTERS},
}
