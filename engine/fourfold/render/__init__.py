"""Terminal tables, files and HTML. Nothing here calculates a figure."""
