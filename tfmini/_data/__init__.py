"""Datasets, files, records, strings and images. None of it loads on `import tfmini`."""
