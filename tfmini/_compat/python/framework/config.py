"""Whether ops are deterministic."""

from tfmini._engine import settings


def is_op_determinism_enabled() -> bool:
    return settings.settings.deterministic


def disable_op_determinism() -> None:
    settings._change("deterministic", False)
