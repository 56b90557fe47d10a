"""The figures behind a report."""
