"""Results, written out. Code here is given results and never a log or a store, and it computes no metric.

Each kind of output has a module or a folder: `terminal`, `report`, `plots`, `junit`, `prometheus`, `chat`, and
`data_formats` for a table as CSV, JSON, JSON Lines, Markdown or Parquet.
"""
