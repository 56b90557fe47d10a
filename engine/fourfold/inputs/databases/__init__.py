"""Tables in databases: DuckDB, PostgreSQL and SQLite.

`location.py` recognizes a database among a call's arguments, and `table.py` opens one of its tables as a log. Each kind
of database has a module that implements `base.Database`.
"""
