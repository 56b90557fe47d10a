"""A job's gates and guards."""
