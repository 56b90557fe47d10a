"""The compiler from queries to SQL, and the table of dialects."""
