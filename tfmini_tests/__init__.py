"""The tests of tfmini."""
