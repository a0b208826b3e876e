"""Running ops: programs, XLA executables, NumPy, and the choice between them."""
