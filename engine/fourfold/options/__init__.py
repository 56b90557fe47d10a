"""The options that commands share: one table of them, and their checked values."""
