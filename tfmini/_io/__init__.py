"""Files, records, parsing and image codecs. None of it loads on `import tfmini`."""
