"""Shape reports, notebook display and the command line."""
