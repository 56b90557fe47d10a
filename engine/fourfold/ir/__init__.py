"""Typed expressions and queries, and their compilers to Polars and SQL."""
