"""Intervals for clustered rows: where their sums come from, the margins, and what is said of them."""
