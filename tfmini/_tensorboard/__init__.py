"""What TensorBoard reads: event files, summaries and profiles."""
