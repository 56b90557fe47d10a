"""A table of binned scores in runs: the rows that share their keys and their label.

The table of runs is hundreds of times smaller, and stands in for the table of scores in a tally. So keys are filtered
and derived on that, and no text is made for each row.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import numpy.typing as npt

# In a table of runs, in place of the score and the sums: the run's number in `ScoreEntries`.
RUN = "ff_run"


class ScoreEntries(NamedTuple):
    """The scores and the sums of a table's rows, run after run.

    Attributes:
        lengths: How many entries each run has.
        edges: The lower edges of the score bins, rising.
        score_bins: Each entry's place among those, or -1 if it has no score.
        sums: Its value in each of the table's sums.
    """

    lengths: npt.NDArray[np.intp]
    edges: npt.NDArray[np.float64]
    score_bins: npt.NDArray[np.int32]
    sums: Mapping[str, npt.NDArray[np.float64]]

    @property
    def ends(self) -> npt.NDArray[np.intp]:
        return np.cumsum(self.lengths)

    def find_runs(self, entries: npt.NDArray[np.intp]) -> npt.NDArray[np.intp]:
        """The run that each of these entries is in."""
        return np.searchsorted(self.ends, entries, side="right")

    def keep(self, is_kept: npt.NDArray[np.bool_], lengths: npt.NDArray[np.intp]) -> "ScoreEntries":
        """Some of the entries, which make runs of these lengths."""
        sums = {name: values[is_kept] for name, values in self.sums.items()}
        return ScoreEntries(lengths, self.edges, self.score_bins[is_kept], sums)
