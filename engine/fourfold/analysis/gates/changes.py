"""How a run's verdicts differ from those of the run before."""

from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from fourfold.analysis.gates.verdicts import IS_FAILING
from fourfold.store.run_state import CheckName

_NAME = list(CheckName._fields)
_PASSES = pl.col("verdict") == "pass"
# Small slices seldom pass, so it is enough that the estimate is within the limit, which a p-value of 1 says.
# Chance alone puts a small slice's drift above its limit, so there it says that the excess is no more than that.
_IS_ACCEPTABLE = _PASSES | (pl.col("p_value") == 1).fill_null(False)


@dataclass(frozen=True)
class VerdictChanges:
    """Each table has a row for each check, with its latest failure or else its latest verdict.

    Attributes:
        recovered: The checks that failed before, and whose figure is now within the limit.
        not_recovered: Those that are now undecided, with a figure that is past the limit or missing.
        gone: Those whose slice their gate no longer checks. They have only a name.
        failing: The checks to take as failing from now on. They include those of a gate that was skipped.
    """

    newly_failing: pl.DataFrame
    still_failing: pl.DataFrame
    recovered: pl.DataFrame
    not_recovered: pl.DataFrame
    gone: pl.DataFrame
    failing: Sequence[CheckName]

    @property
    def has_news(self) -> bool:
        return bool(self.newly_failing.height or self.recovered.height or self.gone.height)

    @property
    def has_failure(self) -> bool:
        return bool(self.newly_failing.height or self.still_failing.height)


def compare_with_last_run(
    verdicts: pl.DataFrame, failing_before: Sequence[CheckName], gate_names: Sequence[str]
) -> VerdictChanges:
    """Sort a run's checks by what became of them. The failures of gates that the job no longer has are dropped."""
    before = pl.DataFrame(failing_before, dict.fromkeys(_NAME, pl.String), orient="row")
    before = before.filter(pl.col("gate").is_in(gate_names))
    failing = verdicts.filter(IS_FAILING).unique(_NAME, keep="last", maintain_order=True)
    stopped = _without(before, failing)

    # A check may have several verdicts: one for each period and limit. The latest decides, and then the worst.
    latest = verdicts.sort("period", ~_IS_ACCEPTABLE, maintain_order=True).unique(
        _NAME, keep="last", maintain_order=True
    )
    rechecked = _among(latest, stopped)
    unchecked = _without(stopped, latest)
    # A gate for rollouts passes as a whole, with no figure, once its candidate has gone.
    whole_gates = latest.filter(_PASSES, pl.col("value").is_null()).drop("segment")
    rolled_back = unchecked.join(whole_gates, ["gate", "metric"], maintain_order="left")
    gone = unchecked.join(latest.drop_nulls("value"), ["gate", "metric"], "semi", maintain_order="left")

    recovered = pl.concat([rechecked.filter(_IS_ACCEPTABLE), rolled_back], how="diagonal")
    unresolved = _without(_without(stopped, recovered), gone)
    return VerdictChanges(
        newly_failing=_without(failing, before),
        still_failing=_among(failing, before),
        recovered=recovered,
        not_recovered=rechecked.filter(~_IS_ACCEPTABLE),
        gone=gone,
        failing=[CheckName(*row) for row in pl.concat([failing.select(_NAME), unresolved]).iter_rows()],
    )


def _among(checks: pl.DataFrame, others: pl.DataFrame) -> pl.DataFrame:
    return checks.join(others, _NAME, "semi", maintain_order="left")


def _without(checks: pl.DataFrame, others: pl.DataFrame) -> pl.DataFrame:
    return checks.join(others, _NAME, "anti", maintain_order="left")


def has_news_on_period(verdicts: pl.DataFrame, earlier: pl.DataFrame) -> bool:
    """Whether a period's second verdicts are worth reporting: a new failure, or the first that had rows to go by."""
    has_first_rows = not earlier["rows"].sum() and verdicts["rows"].sum() > 0
    return has_first_rows or not _without(verdicts.filter(IS_FAILING), earlier.filter(IS_FAILING)).is_empty()
