"""Reading numbers, times and keys from text, as CSV files and partition folders hold them.

The format is inferred once, from all of a column's values. The result is an expression, so that every engine and the
printed SQL convert alike.
"""
