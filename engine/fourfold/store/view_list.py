"""The views that `query` offers of a store. `--help` lists them, so this module imports nothing."""

STORE_VIEWS = ("counts", "metrics", "gates", "history", "files")
