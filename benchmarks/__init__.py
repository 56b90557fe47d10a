"""Fourfold against the queries that its users would have written. Run `python -m benchmarks --help`."""
