"""`compare`, `explain` and `find`: one set of rows against another."""
