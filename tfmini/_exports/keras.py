"""Names that load on first use."""

NAMES: dict[str, dict[str, str]] = {"tfmini": {"variable_creator_scope": "tfmini._ops.variables"}}
