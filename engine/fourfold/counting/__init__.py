"""The tally, and the engines that build it."""
