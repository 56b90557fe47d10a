"""Results as text for the terminal: `table_layout` for any table, and a `_text` module for a command that says more.

Only the command line shows this text, so it names options by their flags.
"""
