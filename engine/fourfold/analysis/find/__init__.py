"""`find`: the search for the slices where a model does worst. The entry point is in find.py."""
