"""Finding a log's files, and agreeing on its columns, types, keys and labels before any engine runs."""
