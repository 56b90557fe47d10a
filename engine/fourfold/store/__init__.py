"""The store: tallies in plain Parquet, by period. docs/store-format.md describes its files."""
