"""The section that compares: the slices that changed most, and the split of a change into mix and model."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import polars as pl

from fourfold.analysis.report.model_comparison import Changes
from fourfold.analysis.report.report_data import Overview
from fourfold.formulas.metric import Metric
from fourfold.render.html import formatting as words
from fourfold.render.html.chart_data import Figure, View, domain, label_width
from fourfold.render.html.display_limits import Room
from fourfold.render.html.formatting import Row
from fourfold.render.html.summary_section import lead_metric

_ANY = (-math.inf, math.inf)
_MOST_NAMED, _MOST_CANDIDATES = 3, 6


@dataclass(frozen=True)
class Comparison:
    """What the page says of a comparison. `worst` are the slices that surely fell furthest, each by one metric."""

    changes: Changes
    metrics: Sequence[Metric]
    lead: Metric
    room: Room

    @property
    def baseline(self) -> str:
        return words.text(self.changes.baseline, 48)

    @property
    def candidates(self) -> int:
        return self.changes.overall.height // len(self.metrics)

    def candidate_of(self, row: Row) -> str:
        on = self.changes.on
        return words.text(row[on] if on else self.changes.candidate, 48)

    def keys_of(self, row: Row) -> tuple[str, ...]:
        groupings = self.changes.groupings
        return groupings[row["slice"]] if len(groupings) > 1 else next(iter(groupings.values()))

    def slice_of(self, row: Row) -> str:
        return words.slice_text(row, self.keys_of(row))

    def _label(self, row: Row) -> str:
        return self.slice_of(row) + (f" ({self.candidate_of(row)})" if self.candidates > 1 else "")

    def _harm(self, kinder: bool = False) -> pl.Expr:
        """How much worse a row got. `kinder` takes the end of its interval that flatters it."""
        is_low = pl.col("metric").is_in([metric.name for metric in self.metrics if metric.best == "low"])
        rise, fall = (pl.coalesce(end if kinder else "change", "change") for end in ("change_low", "change_high"))
        return pl.when(is_low).then(rise).otherwise(-fall)

    def _slice_ids(self, slices: pl.DataFrame) -> pl.Series:
        names = [name for name in slices.columns[: slices.columns.index("metric")] if name != self.changes.on]
        return pl.DataFrame([slices[name].rename(str(place)) for place, name in enumerate(names)]).to_struct()

    @cached_property
    def _worse(self) -> pl.DataFrame:
        slices = self.changes.slices
        if slices is None:
            return pl.DataFrame()
        worse = slices.filter(pl.col("verdict") == "worse").sort(self._harm(kinder=True), descending=True)
        return worse.filter(self._slice_ids(worse).is_first_distinct())

    @property
    def worst(self) -> list[Row]:
        return [*self._worse.head(_MOST_NAMED).to_dicts()]

    @property
    def worse_slices(self) -> int:
        return self._worse.height

    @cached_property
    def slice_count(self) -> int:
        return 0 if self.changes.slices is None else self._slice_ids(self.changes.slices).n_unique()

    @property
    def headline(self) -> Row | None:
        """The overall change to lead with: one that is surely for the worse, if there is any, and the lead metric's."""
        known = self.changes.overall.filter(pl.col("change").is_not_null())
        order = [pl.col("verdict") == "worse", pl.col("metric") == self.lead.name, self._harm()]
        return next(iter(known.sort(order, descending=True, nulls_last=True).head(1).to_dicts()), None)

    def overall_rows(self) -> list[Row]:
        """The overall changes of the last few candidates."""
        return [*self.changes.overall.tail(_MOST_CANDIDATES * len(self.metrics)).to_dicts()]

    def totals(self, metric: Metric) -> list[Row]:
        totals = self.changes.split_totals
        return [] if totals is None else [*_of(totals, metric).to_dicts()]

    def by_slice(self) -> Figure | None:
        if (slices := self.changes.slices) is None or slices.is_empty():
            return None
        views, most = {}, self.room.changes
        for metric in self.metrics:
            own = _of(slices, metric)
            # Sure changes first, and then those that come nearest to being sure.
            order = [pl.col("verdict") != "worse", pl.col("verdict") == "unclear", pl.col("p_value"), -self._harm(True)]
            rows = own.sort(order, nulls_last=True).head(most).sort(self._harm(), descending=True, nulls_last=True)
            labels = [self._label(row) for row in rows.to_dicts()]
            points = [_change(row, labels[place]) | {"place": place} for place, row in enumerate(rows.to_dicts())]
            span = domain([0, *(point[end] for point in points for end in ("value", "low", "high"))], _ANY)
            views[metric.name] = View.of(
                points, domain=span, reference=0, labels=labels, labelWidth=label_width(labels)
            )
        count = slices.height // len(self.metrics)
        left_out = f"{count - most:,} of {count:,} slices, whose change is less sure" if count > most else ""
        return Figure("changes", "The change in each slice", views, left_out)

    def split(self) -> Figure | None:
        if (split := self.changes.split) is None:
            return None
        views, most, count = {}, self.room.changes // 2, 0
        for metric in self.metrics:
            if count_here := (own := _of(split, metric)).height:
                size = pl.col("mix_effect").abs() + pl.col("model_effect").abs()
                rows = own.sort(size, descending=True, nulls_last=True).head(most).to_dicts()
                labels = [words.slice_text(row, self.changes.split_keys) for row in rows]
                bars = [
                    {"place": place, "part": part, "value": value, "tip": f"{label}: {part} {words.signed(value, 4)}"}
                    for place, (row, label) in enumerate(zip(rows, labels, strict=True))
                    for part, value in (("model", row["model_effect"]), ("mix", row["mix_effect"]))
                ]
                span = domain([0, *(bar["value"] for bar in bars)], _ANY, least=0.01)
                views[metric.name], count = (
                    View.of(bars, domain=span, labels=labels, labelWidth=label_width(labels)),
                    count_here,
                )
        left_out = f"{count - most:,} of {count:,} slices, which have less effect" if count > most else ""
        return Figure("split", "Each slice's part in it", views, left_out)


def _of(table: pl.DataFrame, metric: Metric) -> pl.DataFrame:
    return table.filter(pl.col("metric") == metric.name)


def _change(row: Row, label: str) -> dict[str, Any]:
    verdict = row["verdict"]
    sides = f"{words.figure(row['baseline'])} to {words.figure(row['candidate'])}"
    said = f"{words.signed(row['change'])} {verdict if verdict != 'unclear' else ''}".strip()
    return {
        "value": row["change"],
        "low": row["change_low"],
        "high": row["change_high"],
        "verdict": verdict,
        "faint": verdict == "unclear",
        "text": f"undefined: {sides}" if row["change"] is None else said,
        "tip": f"{label}: from {sides}, a change of {words.with_interval(row, 'change')}, {verdict}",
    }


def comparison(seen: Overview, changes: Changes, room: Room) -> Comparison:
    return Comparison(changes, seen.measures.metrics, lead_metric(seen.measures), room)
