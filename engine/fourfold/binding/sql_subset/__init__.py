"""The part of DuckDB's SQL that `where` and `name=SQL` accept, with one meaning on every engine."""
