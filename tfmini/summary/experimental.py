"""The default step and the tags of summaries."""

from tfmini import _missing
from tfmini._tensorboard.events import get_step, set_step, summary_scope

__getattr__, __dir__ = _missing.namespace(__name__)
