"""The version of Fourfold."""

__version__ = "0.1.0"
