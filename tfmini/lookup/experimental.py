"""Tables that change."""

from tfmini._ops.lookup.mutable import MutableHashTable
