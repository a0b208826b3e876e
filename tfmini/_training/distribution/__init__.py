"""Data parallelism: strategies, and the two ways in which replicas run a step."""
