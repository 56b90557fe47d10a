"""The base of the public `Tally`. Functions recognize a tally by it, since `Tally` itself imports them."""

from fourfold.counts.tally import Counts


class CountsHandle:
    def __init__(self, counts: Counts) -> None:
        self._counts = counts
