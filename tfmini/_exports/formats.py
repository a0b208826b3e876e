"""Names that load on first use."""

NAMES: dict[str, dict[str, str]] = {}
