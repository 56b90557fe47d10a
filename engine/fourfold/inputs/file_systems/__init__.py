"""Where a log's files can be: on this machine, or in object storage."""
