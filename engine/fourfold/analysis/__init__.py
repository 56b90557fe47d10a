"""Evaluations, curves, comparisons and gates: a tally goes in and a dataframe comes out."""
