"""A job's gates: limits on metrics, which fail only on statistical evidence, and guards on the data itself."""
