"""The option `unique`: counting a repeated id once."""
