"""The default step and the tags of summaries."""

from tfmini._tensorboard.events import get_step, set_step, summary_scope
