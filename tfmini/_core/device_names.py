"""DeviceSpec: the parts of a device's name."""

from __future__ import annotations

import dataclasses
from typing import Any

from tfmini._core.errors import brief


@dataclasses.dataclass(frozen=True)
class DeviceSpec:
    """A device's name, taken apart. Any part may be left open.

    >>> tf.DeviceSpec.from_string("/job:worker/gpu:1").replace(task=0).to_string()
    '/job:worker/task:0/device:GPU:1'
    """

    job: str | None = None
    replica: int | None = None
    task: int | None = None
    device_type: str | None = None
    device_index: int | None = None

    def __post_init__(self) -> None:
        if self.device_type in ("cpu", "gpu"):
            object.__setattr__(self, "device_type", self.device_type.upper())

    @classmethod
    def from_string(cls, spec: str) -> DeviceSpec:
        fields: dict[str, Any] = {}
        for part in filter(None, (spec or "").split("/")):
            words = part.split(":")
            words = words[1:] if words[0] in ("device", "physical_device") else words
            try:
                if words[0] in ("job", "replica", "task"):
                    field, value = words
                    fields[field] = value if field == "job" else int(value)
                    continue
                kind, index = words if len(words) > 1 else (*words, "*")
                is_type = kind.upper() in ("CPU", "GPU", "TPU") or part.startswith("device:")
                if "device_type" in fields or not is_type or not (index.isdigit() or index == "*"):
                    raise ValueError
            except (ValueError, IndexError):
                raise ValueError(
                    f'device: {brief(spec)} names no device. Write "CPU:0" or "/GPU:0".'
                ) from None
            fields["device_type"] = kind.upper()
            fields["device_index"] = None if index == "*" else int(index)
        return cls(**fields)

    def parse_from_string(self, spec: str) -> DeviceSpec:
        return self.from_string(spec)

    def to_string(self) -> str:
        fields = {"job": self.job, "replica": self.replica, "task": self.task}
        if self.device_type is not None:
            index = "*" if self.device_index is None else self.device_index
            fields["device"] = f"{self.device_type}:{index}"
        return "".join(f"/{name}:{value}" for name, value in fields.items() if value is not None)

    def replace(self, **kwargs: Any) -> DeviceSpec:
        return dataclasses.replace(self, **kwargs)

    def make_merged_spec(self, dev: DeviceSpec) -> DeviceSpec:
        """This one, with the parts that `dev` gives in place of its own."""
        return self.replace(**{key: value for key, value in vars(dev).items() if value is not None})
