"""From a graph to the programs that run it."""
