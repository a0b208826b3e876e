"""Tracing, planning, tf.function and control flow."""
