"""Distances between the scores of two sides. One slice alone has no such figure, so they are not in CATALOGUE."""

from fourfold.formulas.catalogue.registry import NON_NEGATIVE
from fourfold.formulas.metric import Metric, ScoreShares
from fourfold.ir.expressions import Expr, greatest

# PSI takes a smaller share as this one, since an empty band would make it infinite.
_SMALLEST_SHARE = 0.0001


def score_drift(s: ScoreShares) -> Expr:
    """The two-sample Kolmogorov-Smirnov distance."""
    return (s.candidate_cumulative - s.baseline_cumulative).abs().max()


def psi(s: ScoreShares) -> Expr:
    """The population stability index. Its bins are the baseline's tenths."""
    baseline, candidate = greatest(s.baseline, _SMALLEST_SHARE), greatest(s.candidate, _SMALLEST_SHARE)
    return ((candidate - baseline) * (candidate / baseline).ln()).sum()


_NO_SCORES = "no scores on one side"

SCORE_DRIFT = Metric(
    "score_drift",
    score_drift,
    family="drift",
    best="low",
    reading="At the threshold where they differ most, one side flags {per_100} more of 100 rows than the other.",
    undefined=_NO_SCORES,
    needs_label=False,
    has_ks_test=True,
)
PSI = Metric(
    "psi",
    psi,
    family="drift",
    best="low",
    reading="Over the tenths of the baseline's scores, the population stability index is {value}.",
    undefined=_NO_SCORES,
    range=NON_NEGATIVE,
    needs_label=False,
)
DRIFT_METRICS = {metric.name: metric for metric in (SCORE_DRIFT, PSI)}
