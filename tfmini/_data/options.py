"""tf.data.Options, of which only the settings of order exist."""

from __future__ import annotations

from typing import Any

from tfmini._core.errors import ArgumentError, brief


class Options:
    """Settings for `with_options`. `deterministic = False` permits another order; none is used.

    >>> options = tf.data.Options()
    >>> options.deterministic = False
    >>> len(tf.data.Dataset.range(3).with_options(options))
    3

    TensorFlow's settings of its own optimiser, threads and sharding raise AttributeError.
    """

    deterministic: bool | None = None

    def __getattr__(self, name: str) -> Any:
        if name == "experimental_deterministic":
            return self.deterministic
        raise AttributeError(
            f"tfmini's tf.data.Options has no `{name}`, only `deterministic`. Leave it out."
        )

    def __setattr__(self, name: str, value: Any) -> None:
        getattr(self, name)
        if value is not None and not isinstance(value, bool):
            raise ArgumentError(f"Options: `{name}` is {brief(value)}, but must be a bool or None.")
        object.__setattr__(self, "deterministic", value)
