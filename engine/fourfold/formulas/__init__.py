"""Expressions, metrics and intervals. Nothing here knows of files or engines."""
