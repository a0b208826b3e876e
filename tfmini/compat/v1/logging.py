"""The methods of tf.get_logger()."""

import logging as _logging

from tfmini._core.errors import get_logger as _logger

DEBUG, INFO, WARN, ERROR, FATAL = range(10, 60, 10)
set_verbosity, get_verbosity = _logger().setLevel, _logger().getEffectiveLevel
debug, info, error, fatal = _logger().debug, _logger().info, _logger().error, _logger().critical
warn = warning = _logger().warning
log = vlog = _logger().log
if not _logger().hasHandlers():  # or Python would show only warnings
    _logger().addHandler(_handler := _logging.StreamHandler())
    _handler.setFormatter(_logging.Formatter(_logging.BASIC_FORMAT))
