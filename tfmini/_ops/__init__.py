"""The op library, one folder per family."""
