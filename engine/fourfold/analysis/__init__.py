"""A module or folder for each command: a tally goes in, and a dataframe comes out."""
