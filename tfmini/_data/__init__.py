"""Dataset. None of it loads on `import tfmini`."""
