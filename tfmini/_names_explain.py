"""Part of the root export list."""

from tfmini._explain.explain import explain
