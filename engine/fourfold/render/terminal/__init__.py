"""Results as text for the terminal: `table_layout` for any table, and a `_text` module for a command that says more."""
