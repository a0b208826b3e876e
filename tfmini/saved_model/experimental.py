"""The class of what a SavedModel holds as a resource."""

from tfmini._ops.lookup.tables import Table as TrackableResource
