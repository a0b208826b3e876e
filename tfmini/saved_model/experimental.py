"""The class of what a SavedModel holds as a resource."""

from tfmini import _missing
from tfmini._ops.lookup.tables import Table as TrackableResource

__getattr__, __dir__ = _missing.namespace(__name__)
