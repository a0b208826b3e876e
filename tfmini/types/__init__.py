"""Classes for isinstance and annotations."""

from tfmini.types import experimental
