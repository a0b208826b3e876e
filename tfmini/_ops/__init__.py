"""The op library, one module per family."""
