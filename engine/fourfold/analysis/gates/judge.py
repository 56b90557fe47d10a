"""Judging a job's gates on one period of its tally."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime, time, timedelta

import polars as pl

from fourfold.analysis.comparison import estimates as e
from fourfold.analysis.comparison.arms import Excerpt, Side, by_side, places_of, sides_of, values_of, with_side
from fourfold.analysis.evaluate import checked_measures
from fourfold.analysis.gates.gate_options import DEFAULT_BASELINE_PERIODS, Gate
from fourfold.analysis.gates.guards import NO_PERIOD, Moment, earlier_periods, guard_verdicts
from fourfold.analysis.gates.verdicts import Limit, check_judgeable, checks, decided, labelled, segment
from fourfold.analysis.load_counts import Tallied
from fourfold.analysis.metric_query import needs_of
from fourfold.analysis.results import SIZE
from fourfold.binding.keys import Key, groupings_of
from fourfold.binding.periods import PERIOD
from fourfold.counts.regroup import reused
from fourfold.counts.tally import Tally
from fourfold.engines.pair_join import SIDE
from fourfold.errors import FourfoldError, listing
from fourfold.formulas import columns as n
from fourfold.formulas.catalogue import normal_quantile
from fourfold.formulas.metric import Measures
from fourfold.formulas.significance import DEFAULT_LEVEL
from fourfold.ir.to_polars import expression
from fourfold.notes import collected_notes
from fourfold.options.settings import Settings
from fourfold.store import VERDICT_TYPES

_Z = normal_quantile(DEFAULT_LEVEL)
_PLACE = "ff_place"


def periods_needed(gates: Sequence[Gate]) -> int | None:
    """How many of the periods before the judged one `judge` looks at, or None for all."""
    needed = [DEFAULT_BASELINE_PERIODS]
    for gate in gates:
        remembers_slices = gate.has_guards and bool(gate.by) and gate.baseline_periods is None
        if remembers_slices or gate.question:
            return None
        needed.append(gate.baseline_periods or 0)
        # No period is shorter than an hour.
        needed.append(0 if gate.max_age is None else gate.max_age // timedelta(hours=1) + 1)
    return max(needed)


def judge(tally: Tally, gates: Sequence[Gate], moment: Moment) -> pl.DataFrame:
    """A verdict for each gate, slice and limit. The correction runs over the checks of all the gates."""
    periods = tally.table("cells", [PERIOD])[PERIOD]
    kind = periods.dtype if periods.dtype.is_temporal() else pl.Datetime("us") if moment.length == "hour" else pl.Date()
    if moment.period is not None and isinstance(moment.period, datetime) != (kind == pl.Datetime):
        period = (
            moment.period.date() if isinstance(moment.period, datetime) else datetime.combine(moment.period, time())
        )
        moment = replace(moment, period=period)
    weighed, plain = [], []
    for place, gate in enumerate(gates):
        tag = pl.lit(place).alias(_PLACE)
        try:
            # The run has said what it left out. Each gate would say it again, of its own rows.
            with collected_notes(pass_on=False):
                counts = _GateCounts(tally, gate, moment)
                weighed += [frame.with_columns(tag) for frame in counts.checks()]
                plain += [frame.with_columns(tag) for frame in counts.without_evidence()]
        except FourfoldError as error:
            raise FourfoldError(f"In the gate {gate.name!r}: {error}") from None
    if weighed:
        stacked = pl.concat(weighed, how="vertical_relaxed")
        plain.insert(0, decided(stacked, _Z).with_columns(stacked[_PLACE]))
    schema = VERDICT_TYPES | {"period": kind}
    verdicts = pl.concat([pl.DataFrame(schema=schema | {_PLACE: pl.Int32()}), *plain], how="diagonal_relaxed")
    return verdicts.sort(_PLACE, maintain_order=True).select(list(schema)).cast(pl.Schema(schema))


class _GateCounts:
    """The tally as one gate sees it: under its filter, by its keys, the period and its `on` key."""

    def __init__(self, tally: Tally, gate: Gate, moment: Moment) -> None:
        self.gate, self.moment, self.whole = gate, moment, tally
        on = gate.question.on if gate.question and gate.question.on else PERIOD
        by = tuple(dict.fromkeys((on, PERIOD, *gate.by)))
        self.settings = Settings(by=by, where=gate.where, average=tally.recipe.average)
        self.measures = Measures(gate.metrics, _Z, tally.recipe.average)
        own = reused(tally, self.settings, needs_of(self.measures, self.settings, binned=True), "store")
        self.tally = Excerpt(own.recipe, own.tables, reading=lambda: tally.rule)
        self.on = own.recipe.keys[0]
        self.keys = [key for key in own.recipe.keys if key.name not in (self.on.name, PERIOD)]
        self.periods = tally.table("cells", [PERIOD])[PERIOD].unique()
        self.sides: list[Side] = []
        self.unjudged: list[tuple[str, str]] = []
        if gate.metrics and tally.rows:
            self.measures = checked_measures(Tallied(self.tally, self.settings, {}), self.measures)
            check_judgeable(self.measures, "A gate", needs_direction=False)

    def without_evidence(self) -> Iterator[pl.DataFrame]:
        """The guards, and a row for each limit that had nothing to judge."""
        for metric, reason in self.unjudged:
            row = {"gate": self.gate.name, "period": self.moment.period, "segment": "overall", "metric": metric}
            yield pl.DataFrame([row | {"verdict": "undecided", "reason": reason, "rows": 0}])
        if self.gate.has_guards:
            yield from guard_verdicts(self.tally, [key.name for key in self.keys], self.gate, self.moment)

    def checks(self) -> Iterator[pl.DataFrame]:
        gate = self.gate
        if self.moment.period is None or not self.whole.rows:
            self.unjudged += [(metric.name, NO_PERIOD) for metric in gate.metrics]
            return
        bounds = [(way, bound) for way, bound in ((-1, gate.min), (1, gate.max)) if bound is not None]
        if bounds or (gate.max_drop is not None and gate.question is None):
            # Slices that the earlier periods had stay in view when they vanish.
            over_time = self._changes(self._over_time(), 1)
        for metric in gate.metrics:
            for way, bound in bounds:
                yield from self._checked(e.from_bound(over_time, bound), Limit(metric, way))
        if gate.max_drop is not None:
            changes = over_time if gate.question is None else self._between_sides()
            for metric in gate.metrics:
                yield from self._checked(changes, Limit.on_drop(metric, gate.max_drop), self.sides)

    def _periods(self, earlier: int) -> tuple[pl.Series, pl.Series]:
        """The judged period, if it has rows, and those before it."""
        period = self.moment.period
        assert period is not None
        return self.periods.filter(self.periods == period), earlier_periods(self.periods, period, earlier)

    def _over_time(self) -> pl.DataFrame:
        judged, earlier = self._periods(self.gate.baseline_periods or DEFAULT_BASELINE_PERIODS)
        places = pl.concat([_placed(earlier, 0), _placed(judged, 1)])
        if self.on.name == PERIOD:
            return places
        return places.join(values_of(self.tally, self.on).to_frame(), how="cross")

    def _between_sides(self) -> pl.DataFrame:
        """Both sides in the judged period. With `baseline_periods`, the baseline takes in earlier ones too."""
        assert self.gate.question is not None
        sides = sides_of(self.gate.question, values_of(self.tally, self.on), self.on)
        self.sides = sides
        places = places_of(sides)
        judged, earlier = self._periods(self.gate.baseline_periods or 0)
        if self.on.name != PERIOD:
            pooled = places.filter(pl.col(SIDE) == 0).join(earlier.to_frame(), how="cross")
            places = pl.concat([places.join(judged.to_frame(), how="cross"), pooled])
        changes = self._changes(places, len(sides) - 1)
        if not self.gate.question.candidates:
            # A version that was retired, or is yet to come, is no candidate in this period.
            changes = changes.filter(pl.col(SIZE).sum().over(SIDE) > 0)
        return changes

    def _changes(self, places: pl.DataFrame, candidates: int) -> pl.DataFrame:
        tally = with_side(self.tally, places, Key(SIDE, SIDE))
        counts = Tallied(tally, self.settings, by_side(groupings_of([key.name for key in self.keys], "cross")))
        changes = e.changes(e.estimates(counts, self.measures), e.slice_ids(counts, self.measures), candidates)
        order = [*(expression(key.order()) for key in self.keys), *[n.CLASS] * (n.CLASS in changes.columns), SIDE]
        return changes.sort(order, nulls_last=True)

    def _checked(self, changes: pl.DataFrame, limit: Limit, sides: Sequence[Side] = ()) -> Iterator[pl.DataFrame]:
        if sides and (lacking := [side.name for side in sides if side.values.is_empty()]):
            reason = f"{self.on.name} has no value {listing(lacking)} in these periods"
            self.unjudged.append((limit.metric.name, reason))
            if sides[0].values.is_empty() or len(lacking) == len(sides) - 1:
                return
        own = changes.filter(pl.col(e.METRIC) == limit.metric.name)
        large = own.filter(pl.col(SIZE) >= self.gate.min_rows)
        if large.is_empty():
            why = f"no slice has {self.gate.min_rows:,} rows" if own.height else "no rows"
            self.unjudged.append((limit.metric.name, f"{why} of a candidate" if sides else why))
            return
        keys = [key.name for key in self.keys] + [n.CLASS] * (n.CLASS in own.columns)
        if sides and (len(sides) > 2 or not (self.gate.question and self.gate.question.candidates)):
            names = pl.Series(self.on.name, [side.name for side in sides])
            large = large.with_columns(names.gather(large[SIDE]))
            keys.append(self.on.name)
        yield labelled(checks(large, limit, _Z), self.gate.name, self.moment.period, segment(keys))


def _placed(periods: pl.Series, side: int) -> pl.DataFrame:
    return periods.to_frame().with_columns(pl.lit(side, pl.Int64).alias(SIDE))
