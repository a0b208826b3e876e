"""Names that load on first use."""

_CONFIG = "tfmini._engine.device_config"
NAMES: dict[str, dict[str, str]] = {
    "tfmini.test": dict.fromkeys(
        ["gpu_device_name", "is_gpu_available", "is_built_with_cuda"], _CONFIG
    ),
    "tfmini.debugging": dict.fromkeys(
        ["set_log_device_placement", "get_log_device_placement"], "tfmini._engine.settings"
    ),
}
