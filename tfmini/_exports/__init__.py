"""Names that load on first use: for each namespace, the module that holds each name."""

from tfmini._exports import composites, dense, devices, formats, keras


def of(namespace: str) -> dict[str, str]:
    tables = (
        each.NAMES.get(namespace, {}) for each in (composites, dense, devices, formats, keras)
    )
    return {name: home for table in tables for name, home in table.items()}
