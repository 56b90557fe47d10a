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

from fourfold.analysis.gates.gate_period import GatePeriod, Timing
from fourfold.analysis.gates.limits import refuse_quotes
from fourfold.analysis.gates.reasons import NO_PERIOD, NO_ROWS, STILL_PROVISIONAL, format_number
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
ALL_ROWS = "ff_all_rows"
SCORED_ROWS = "ff_scored_rows"
UNLABELLED_ROWS = "ff_unlabelled_rows"
HAS_NULL_KEY = "ff_has_null_key"
# The time since the end of the slice's newest period with scored rows, or null if it has none.
_AGE = "ff_age"
# The time since a run last found a new label, for any slice.
_LABEL_AGE = "ff_label_age"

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
    timing: ClassVar[Timing] = Timing.ROWS

    @classmethod
    @abstractmethod
    def parse(cls, value: object) -> Self:
        """Check the key's value, and return the guard with that limit."""

    @abstractmethod
    def build_test(self) -> GuardTest: ...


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
        scored = pl.col(SCORED_ROWS)
        noun = pl.when(scored < pl.col(ALL_ROWS)).then(pl.lit("rows with a prediction")).otherwise(pl.lit("rows"))
        reason = pl.format("{} {}, against a minimum of {}", scored, noun, pl.lit(str(self.minimum)))
        return GuardTest(value=scored, reference=self.minimum, passes=scored >= self.minimum, reason=reason)


@dataclass(frozen=True)
class MaxRows(Guard):
    """Each slice may have no more rows than this, as it would if its log had come twice."""

    maximum: int

    key = "max_rows"
    metric = "rows"

    @classmethod
    def parse(cls, value: object) -> Self:
        return cls(refuse_quotes(integer_check(0))(cls.key, value))

    def build_test(self) -> GuardTest:
        rows = pl.col(ALL_ROWS)
        reason = pl.format("{} rows, against a maximum of {}", rows, pl.lit(str(self.maximum)))
        return GuardTest(value=rows, reference=self.maximum, passes=rows <= self.maximum, reason=reason)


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
        rows = pl.col(ALL_ROWS)
        fraction = pl.when(rows > 0).then(self.rows_of_kind / rows)
        # One empty slice is undecided, but a period with no rows at all is a failure.
        passes = pl.when(rows.sum() > 0).then(fraction <= self.maximum).otherwise(False)
        reason = format_number(fraction) + f" of the rows are {self.metric}, against a maximum of {self.maximum:g}"
        return GuardTest(value=fraction, reference=self.maximum, passes=passes, reason=reason.fill_null(NO_ROWS))


class MaxUnlabelled(_MaxFraction):
    key = "max_unlabelled"
    metric = "unlabelled"
    timing = Timing.LABELS
    rows_of_kind = pl.col(UNLABELLED_ROWS)


class MaxUnscored(_MaxFraction):
    key = "max_unscored"
    metric = "unscored"
    rows_of_kind = pl.col(ALL_ROWS) - pl.col(SCORED_ROWS)


@dataclass(frozen=True)
class _MaxDuration(Guard):
    """Something must have happened no longer ago than this."""

    maximum: timedelta

    timing = Timing.CLOCK
    age: ClassVar[pl.Expr]
    # The reason, with a place for the age, and the reason where the age is 0.
    has_aged: ClassVar[str]
    is_current: ClassVar[str]

    @classmethod
    def parse(cls, value: object) -> Self:
        return cls(parse_duration(cls.key, value))

    def build_test(self) -> GuardTest:
        day = timedelta(days=1)
        return GuardTest(
            value=self.age.dt.total_seconds() / day.total_seconds(),
            reference=self.maximum / day,
            passes=(self.age <= self.maximum).fill_null(False),
            reason=pl.when(self.age == timedelta(0)).then(pl.lit(self.is_current)).otherwise(self._describe()),
        )

    def _describe(self) -> pl.Expr:
        unit_name = "hours" if self.maximum < timedelta(days=1) else "days"
        unit = timedelta(**{unit_name: 1})
        age_in_units = (self.age.dt.total_seconds() / unit.total_seconds()).round(1)
        template = f"{self.has_aged.format('{} ' + unit_name)}, against a maximum of {self.maximum / unit:g}"
        return pl.format(template, age_in_units).fill_null(NO_ROWS)


class MaxAge(_MaxDuration):
    key = "max_age"
    metric = "age_days"
    age = pl.col(_AGE)
    has_aged = "the last period with rows ended {} ago"
    is_current = "the rows are current"


class MaxLabelAge(_MaxDuration):
    key = "max_label_age"
    metric = "label_age_days"
    age = pl.col(_LABEL_AGE)
    has_aged = "no new label has arrived for {}"
    is_current = "the labels are current"


# A gate's verdicts come in this order.
GUARDS: tuple[type[Guard], ...] = (RequireRows, MaxRows, MaxUnlabelled, MaxUnscored, MaxAge, MaxLabelAge)


def judge_guards(
    guards: Sequence[Guard],
    row_counts: pl.DataFrame,
    when: GatePeriod,
    baseline_periods: int | None,
    *,
    is_provisional: bool,
) -> pl.DataFrame:
    """Give a verdict for each guard and slice, in those columns of a table of verdicts that guards fill.

    `row_counts` is the table of `count_rows_by_period`, and `is_provisional` is about the judged period.
    """
    slices = _summarize_slices(row_counts, when, baseline_periods)
    verdicts = []
    for guard in guards:
        test = guard.build_test()
        if when.period is None and guard.timing is not Timing.CLOCK:
            test = _leave_undecided(test, NO_PERIOD)
        elif is_provisional and guard.timing is Timing.LABELS:
            test = _leave_undecided(test, STILL_PROVISIONAL)
        verdict = pl.when(test.passes).then(pl.lit("pass")).when(~test.passes).then(pl.lit("fail"))
        verdicts.append(
            slices.select(
                segment=SLICE_NAME,
                metric=pl.lit(guard.metric),
                value=test.value.cast(pl.Float64),
                reference=pl.lit(test.reference, pl.Float64),
                verdict=verdict.otherwise(pl.lit("undecided")),
                reason=test.reason,
                rows=ALL_ROWS,
            )
        )
    return pl.concat(verdicts)


def _leave_undecided(test: GuardTest, reason: str) -> GuardTest:
    return test._replace(value=pl.lit(None), passes=pl.lit(None, pl.Boolean), reason=pl.lit(reason))


def _summarize_slices(row_counts: pl.DataFrame, when: GatePeriod, baseline_periods: int | None) -> pl.DataFrame:
    """Compute what guards read, with a row for each slice. One that only earlier periods have gets 0 rows."""
    label_age = None if when.labels_arrived is None else max(when.now - when.labels_arrived, timedelta(0))
    judged = row_counts.clear() if when.period is None else row_counts.filter(pl.col(PERIOD) == when.period)
    return (
        _list_expected_slices(row_counts, when, baseline_periods)
        .join(judged, SLICE_NAME, "left", maintain_order="left")
        .join(_compute_ages(row_counts, when), SLICE_NAME, "left", maintain_order="left")
        .with_columns(pl.col(ALL_ROWS, SCORED_ROWS, UNLABELLED_ROWS).fill_null(0))
        .with_columns(pl.lit(label_age, pl.Duration("us")).alias(_LABEL_AGE))
    )


def count_rows_by_period(tally: Counts, keys: Sequence[str]) -> pl.DataFrame:
    """Count the rows of each slice and period, in the order of the slices. Each slice is known by its SLICE_NAME."""
    label = column(LABEL)
    prediction = column(PREDICTED)
    if isinstance(tally.spec.task, Binary):
        label = tally.label_rule.labels.binarize(label)
        prediction = tally.label_rule.predictions.binarize(prediction)
    is_scored = prediction.is_not_null()
    if tally.spec.from_counts:  # Only the table's own `unscored` is known to have no prediction.
        is_scored |= label.is_null()
    sums = {
        ALL_ROWS: column(ROWS).sum(),
        SCORED_ROWS: column(ROWS).sum(is_scored),
        UNLABELLED_ROWS: column(ROWS).sum(label.is_null()),
    }
    group_columns = [*keys, PERIOD]
    has_null_key = pl.any_horizontal(False, *(key.is_null() for key in cols(keys)))
    return (
        tally.get_table("cells", group_columns)
        .group_by(cols(group_columns))
        .agg(to_polars_expr(total).alias(name) for name, total in sums.items())
        .sort(cols(group_columns), nulls_last=True)
        .select(format_slice(keys).alias(SLICE_NAME), PERIOD, has_null_key.alias(HAS_NULL_KEY), *sums)
    )


def _list_expected_slices(row_counts: pl.DataFrame, when: GatePeriod, baseline_periods: int | None) -> pl.DataFrame:
    """List the slices of the judged period and of the `baseline_periods` before it, which by default are all."""
    if when.period is not None:
        earlier = row_counts[PERIOD].filter(row_counts[PERIOD] < when.period).unique().sort()
        earlier = earlier.tail(baseline_periods or len(earlier))
        row_counts = row_counts.filter(pl.col(PERIOD).is_in(earlier.implode()) | (pl.col(PERIOD) == when.period))
    if row_counts.is_empty():
        return pl.DataFrame({SLICE_NAME: [OVERALL]})
    return row_counts.select(SLICE_NAME).unique(maintain_order=True)


def _compute_ages(row_counts: pl.DataFrame, when: GatePeriod) -> pl.DataFrame:
    start = pl.col(PERIOD).cast(pl.Datetime("us"))
    # Rows dated in the future, or with no prediction, must not hide that the real ones have stopped.
    has_begun = pl.col(PERIOD) <= when.period if when.is_replay else start <= when.now
    real_periods = row_counts.filter(has_begun, pl.col(SCORED_ROWS) > 0)
    newest_start = real_periods.group_by(SLICE_NAME).agg(start.max())
    age = pl.lit(when.now) - pl.col(PERIOD).dt.offset_by(_POLARS_DURATIONS[when.length])
    return newest_start.select(SLICE_NAME, age.clip(lower_bound=timedelta(0)).alias(_AGE))
