"""The tally: what it counted, how tallies add, and how one is regrouped."""
