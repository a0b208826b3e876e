"""tfmini beside TensorFlow and hand-written JAX. Run `python -m benchmarks`."""
