"""The rewrite of a pipeline's maps into few and long calls."""
