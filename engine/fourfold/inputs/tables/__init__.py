"""Tables whose own log says which files are live: Delta, Iceberg, and the folders of Spark Structured Streaming."""
