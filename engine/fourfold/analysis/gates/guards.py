"""Guards on the data itself. They are plain tests of row counts, since a dead pipeline leaves no metric to fail.

To add a guard, write a subclass of `Guard` and list it in `GUARDS`. If it needs a figure that the others do not, add
that to `_summarize_slices`.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import ClassVar, NamedTuple, Self

import polars as pl

from fourfold.analysis.gates.gate_period import GatePeriod, list_earlier_periods
from fourfold.analysis.gates.limits import refuse_quotes
from fourfold.analysis.gates.reasons import NO_PERIOD, format_number
from fourfold.analysis.slice_names import SLICE_NAME, format_slice
from fourfold.binding.keys import OVERALL
from fourfold.binding.periods import PERIOD
from fourfold.binding.task import Binary
from fourfold.counts.tally import Counts
from fourfold.formulas.columns import LABEL, PREDICTED, ROWS
from fourfold.ir.expressions import column
from fourfold.ir.to_polars import cols, to_polars_expr
from fourfold.options.checks import integer_check, number_check, parse_duration

# What a guard may read of each slice. The first three count the rows of the judged period.
_ALL_ROWS = "ff_all_rows"
_SCORED_ROWS = "ff_scored_rows"
_UNLABELLED_ROWS = "ff_unlabelled_rows"
# The time since the end of the slice's newest period with scored rows, or null if it has none.
_AGE = "ff_age"

_POLARS_DURATIONS = {"hour": "1h", "day": "1d", "week": "1w", "month": "1mo"}


class GuardTest(NamedTuple):
    """A guard's test of each slice. The verdict is undecided where `passes` is null."""

    value: pl.Expr
    reference: float
    passes: pl.Expr
    reason: pl.Expr


class Guard(ABC):
    """A guard, with the limit that a gate gave it."""

    # Its key in a [[gate]] table, and what its verdicts have in the column `metric`.
    key: ClassVar[str]
    metric: ClassVar[str]
    # Whether it is undecided while no period is ready to judge.
    needs_period: ClassVar[bool] = True

    @classmethod
    @abstractmethod
    def parse(cls, value: object) -> Self:
        """Check the key's value, and return the guard with that limit."""

    @abstractmethod
    def build_test(self) -> GuardTest: ...

    @property
    def earlier_periods_needed(self) -> int:
        """How many of the periods before the judged one the guard reads."""
        return 0


@dataclass(frozen=True)
class RequireRows(Guard):
    """Each slice must have this many rows with a prediction."""

    minimum: int

    key = "require_rows"
    metric = "rows"

    @classmethod
    def parse(cls, value: object) -> Self:
        return cls(refuse_quotes(integer_check(1))(cls.key, value))

    def build_test(self) -> GuardTest:
        scored = pl.col(_SCORED_ROWS)
        noun = pl.when(scored < pl.col(_ALL_ROWS)).then(pl.lit("rows with a prediction")).otherwise(pl.lit("rows"))
        reason = pl.format("{} {}, against a minimum of {}", scored, noun, pl.lit(str(self.minimum)))
        return GuardTest(value=scored, reference=self.minimum, passes=scored >= self.minimum, reason=reason)


@dataclass(frozen=True)
class _MaxFraction(Guard):
    """At most this fraction of each slice's rows may be of some kind."""

    maximum: float

    rows_of_kind: ClassVar[pl.Expr]

    @classmethod
    def parse(cls, value: object) -> Self:
        check = number_check("a share from 0 to 1, such as 0.2", lambda fraction: 0 <= fraction <= 1)
        return cls(refuse_quotes(check)(cls.key, value))

    def build_test(self) -> GuardTest:
        rows = pl.col(_ALL_ROWS)
        fraction = pl.when(rows > 0).then(self.rows_of_kind / rows)
        # One empty slice is undecided, but a period with no rows at all is a failure.
        passes = pl.when(rows.sum() > 0).then(fraction <= self.maximum).otherwise(False)
        reason = format_number(fraction) + f" of the rows are {self.metric}, against a maximum of {self.maximum:g}"
        return GuardTest(value=fraction, reference=self.maximum, passes=passes, reason=reason.fill_null("no rows"))


class MaxUnlabelled(_MaxFraction):
    key = "max_unlabelled"
    metric = "unlabelled"
    rows_of_kind = pl.col(_UNLABELLED_ROWS)


class MaxUnscored(_MaxFraction):
    key = "max_unscored"
    metric = "unscored"
    rows_of_kind = pl.col(_ALL_ROWS) - pl.col(_SCORED_ROWS)


@dataclass(frozen=True)
class MaxAge(Guard):
    """Each slice's newest period with rows must have ended no longer ago than this."""

    maximum: timedelta

    key = "max_age"
    metric = "age_days"
    needs_period = False

    @classmethod
    def parse(cls, value: object) -> Self:
        return cls(parse_duration(cls.key, value))

    def build_test(self) -> GuardTest:
        age = pl.col(_AGE)
        day = timedelta(days=1)
        return GuardTest(
            value=age.dt.total_seconds() / day.total_seconds(),
            reference=self.maximum / day,
            passes=(age <= self.maximum).fill_null(False),
            reason=pl.when(age == timedelta(0)).then(pl.lit("the rows are current")).otherwise(self._describe(age)),
        )

    def _describe(self, age: pl.Expr) -> pl.Expr:
        unit_name = "hours" if self.maximum < timedelta(days=1) else "days"
        unit = timedelta(**{unit_name: 1})
        age_in_units = (age.dt.total_seconds() / unit.total_seconds()).round(1)
        template = f"the last period with rows ended {{}} {unit_name} ago, against a maximum of {self.maximum / unit:g}"
        return pl.format(template, age_in_units).fill_null("no rows")

    @property
    def earlier_periods_needed(self) -> int:
        # No period is shorter than an hour.
        return self.maximum // timedelta(hours=1) + 1


# A gate's verdicts come in this order.
GUARDS: tuple[type[Guard], ...] = (RequireRows, MaxUnlabelled, MaxUnscored, MaxAge)


def judge_guards(
    guards: Sequence[Guard], tally: Counts, keys: Sequence[str], when: GatePeriod, baseline_periods: int | None
) -> pl.DataFrame:
    """Give a verdict for each guard and slice, in those columns of a table of verdicts that guards fill."""
    slices = _summarize_slices(tally, keys, when, baseline_periods)
    verdicts = []
    for guard in guards:
        test = guard.build_test()
        if guard.needs_period and when.period is None:
            test = test._replace(value=pl.lit(None), passes=pl.lit(None, pl.Boolean), reason=pl.lit(NO_PERIOD))
        verdict = pl.when(test.passes).then(pl.lit("pass")).when(~test.passes).then(pl.lit("fail"))
        verdicts.append(
            slices.select(
                segment=SLICE_NAME,
                metric=pl.lit(guard.metric),
                value=test.value.cast(pl.Float64),
                reference=pl.lit(test.reference, pl.Float64),
                verdict=verdict.otherwise(pl.lit("undecided")),
                reason=test.reason,
                rows=_ALL_ROWS,
            )
        )
    return pl.concat(verdicts)


def _summarize_slices(
    tally: Counts, keys: Sequence[str], when: GatePeriod, baseline_periods: int | None
) -> pl.DataFrame:
    """Compute what guards read, with a row for each slice. One that only earlier periods have gets 0 rows."""
    row_counts = _count_rows_by_period(tally, keys)
    judged = row_counts.clear() if when.period is None else row_counts.filter(pl.col(PERIOD) == when.period)
    return (
        _list_expected_slices(row_counts, when, baseline_periods)
        .join(judged, SLICE_NAME, "left", maintain_order="left")
        .join(_compute_ages(row_counts, when), SLICE_NAME, "left", maintain_order="left")
        .with_columns(pl.col(_ALL_ROWS, _SCORED_ROWS, _UNLABELLED_ROWS).fill_null(0))
    )


def _count_rows_by_period(tally: Counts, keys: Sequence[str]) -> pl.DataFrame:
    """Count the rows of each slice and period, in the order of the slices. Each slice is known by its SLICE_NAME."""
    label = column(LABEL)
    prediction = column(PREDICTED)
    if isinstance(tally.spec.task, Binary):
        label = tally.label_rule.labels.binarize(label)
        prediction = tally.label_rule.predictions.binarize(prediction)
    sums = {
        _ALL_ROWS: column(ROWS).sum(),
        _SCORED_ROWS: column(ROWS).sum(prediction.is_not_null()),
        _UNLABELLED_ROWS: column(ROWS).sum(label.is_null()),
    }
    group_columns = [*keys, PERIOD]
    return (
        tally.get_table("cells", group_columns)
        .group_by(cols(group_columns))
        .agg(to_polars_expr(total).alias(name) for name, total in sums.items())
        .sort(cols(group_columns), nulls_last=True)
        .select(format_slice(keys).alias(SLICE_NAME), PERIOD, *sums)
    )


def _list_expected_slices(row_counts: pl.DataFrame, when: GatePeriod, baseline_periods: int | None) -> pl.DataFrame:
    """List the slices of the judged period and of the `baseline_periods` before it, which by default are all."""
    if when.period is not None:
        earlier = list_earlier_periods(row_counts[PERIOD], when.period, baseline_periods)
        row_counts = row_counts.filter(pl.col(PERIOD).is_in(earlier.implode()) | (pl.col(PERIOD) == when.period))
    if row_counts.is_empty():
        return pl.DataFrame({SLICE_NAME: [OVERALL]})
    return row_counts.select(SLICE_NAME).unique(maintain_order=True)


def _compute_ages(row_counts: pl.DataFrame, when: GatePeriod) -> pl.DataFrame:
    start = pl.col(PERIOD).cast(pl.Datetime("us"))
    # Rows dated in the future, or with no prediction, must not hide that the real ones have stopped.
    real_periods = row_counts.filter(start <= when.now, pl.col(_SCORED_ROWS) > 0)
    newest_start = real_periods.group_by(SLICE_NAME).agg(start.max())
    age = pl.lit(when.now) - pl.col(PERIOD).dt.offset_by(_POLARS_DURATIONS[when.length])
    return newest_start.select(SLICE_NAME, age.clip(lower_bound=timedelta(0)).alias(_AGE))
