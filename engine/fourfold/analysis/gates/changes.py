"""How a run's verdicts differ from those of the run before."""

from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from fourfold.analysis.gates.verdicts import IS_FAILING
from fourfold.store.run_state import CheckName

_NAME = list(CheckName._fields)


@dataclass(frozen=True)
class VerdictChanges:
    """The tables have a verdict for each check: its latest failure or, if it has recovered, its latest of any kind.

    Attributes:
        recovered: A check that is no longer made, since its slice has gone, is among these with a null verdict.
        failing: The checks to take as failing from now on.
    """

    newly_failing: pl.DataFrame
    still_failing: pl.DataFrame
    recovered: pl.DataFrame
    failing: Sequence[CheckName]


def compare_with_last_run(
    verdicts: pl.DataFrame, failing_before: Sequence[CheckName], gate_names: Sequence[str]
) -> VerdictChanges:
    """A check that failed before stays failing while its gate is skipped or measures nothing: that is no recovery."""
    before = pl.DataFrame(failing_before, dict.fromkeys(_NAME, pl.String), orient="row")
    before = before.filter(pl.col("gate").is_in(gate_names))
    failing = verdicts.filter(IS_FAILING).unique(_NAME, keep="last", maintain_order=True)
    measured = verdicts.drop_nulls("value")

    not_failing_now = before.join(failing, _NAME, "anti", maintain_order="left")
    latest = verdicts.sort(pl.col("value").is_not_null(), maintain_order=True).unique(_NAME, keep="last")
    candidates = not_failing_now.join(latest, _NAME, "left", maintain_order="left")
    recovered = candidates.join(measured, ["gate", "metric"], "semi", maintain_order="left").filter(
        pl.col("value").is_not_null() | pl.col("verdict").is_null()
    )
    # A gate for rollouts passes with no value once the candidate has gone.
    all_passed = verdicts.filter((pl.col("verdict") == "pass").all().over("gate"))
    withdrawn = candidates.join(all_passed, "gate", "semi", maintain_order="left")
    recovered = pl.concat([recovered, withdrawn]).unique(_NAME, maintain_order=True)

    unknown = not_failing_now.join(recovered, _NAME, "anti", maintain_order="left")
    return VerdictChanges(
        newly_failing=failing.join(before, _NAME, "anti", maintain_order="left"),
        still_failing=failing.join(before, _NAME, "semi", maintain_order="left"),
        recovered=recovered,
        failing=[CheckName(*row) for row in pl.concat([failing.select(_NAME), unknown]).iter_rows()],
    )
