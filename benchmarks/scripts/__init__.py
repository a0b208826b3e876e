"""Programs that say `import tensorflow`, and are timed under it and under `tfmini run`."""
