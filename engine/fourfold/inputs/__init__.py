"""Finding and reading a log: file systems, file formats, dataframes and tables."""
