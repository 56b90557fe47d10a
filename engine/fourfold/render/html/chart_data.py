"""A page's charts: the rows that each draws, taken from the overview as they are."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime, time
from typing import Any

import polars as pl
from rich.cells import cell_len

from fourfold.analysis.report.key_roles import PAIRED_KEYS
from fourfold.analysis.report.report_data import Overview
from fourfold.binding.periods import PROVISIONAL
from fourfold.formulas.metric import Metric
from fourfold.ir.to_polars import col
from fourfold.render.html import formatting as words
from fourfold.render.html.display_limits import Room, among, largest_values, telling
from fourfold.render.html.formatting import Row
from fourfold.render.html.vega_specs import HEAT_STEPS

# An axis, or the heat map's colours, span at least this much, so that noise does not look like news.
_LEAST_SPAN, _LEAST_HEAT = 0.04, 0.15
ONLY = ""


@dataclass(frozen=True)
class View:
    """What a chart draws for one metric: a list for each field, and the specification's parameters."""

    columns: Mapping[str, Sequence[Any]]
    parameters: Mapping[str, Any]

    @classmethod
    def of(cls, rows: Sequence[Row], **parameters: Any) -> "View":
        return cls({name: [row[name] for row in rows] for name in (rows[0] if rows else ())}, parameters)


@dataclass(frozen=True)
class Figure:
    """`views` are by metric, or there is one, under ONLY. `left_out` says what the chart had no room for."""

    kind: str
    title: str
    views: Mapping[str, View]
    left_out: str = ""
    # In pixels, for the charts that share a line as far as they fit.
    width: int = 0


def domain(values: Iterable[float | None], limits: tuple[float, float], least: float = _LEAST_SPAN) -> list[float]:
    known = [value for value in values if value is not None] or [limits[0], min(limits[1], 1.0)]
    low, high = min(known), max(known)
    margin = max(0.06 * (high - low), (least - (high - low)) / 2)
    return [max(low - margin, limits[0]), min(high + margin, limits[1])]


def label_width(labels: Iterable[str]) -> int:
    """About the pixels that the longest label takes, up to the most that an axis gives it."""
    return min(10 + 7 * max(map(cell_len, labels), default=0), 240)


def _point(row: Row, metric: Metric, name: str) -> dict[str, Any]:
    value = row[metric.name]
    said = words.with_interval(row, metric.name) if value is not None else f"undefined ({metric.undefined})"
    return {
        "value": value,
        "low": row.get(f"{metric.name}_low"),
        "high": row.get(f"{metric.name}_high"),
        "faint": words.is_uncertain(row, metric),
        "tip": f"{name}: {words.title(metric.name)} {said}, n = {row['n']:,}",
    }


def _ends(points: Iterable[Row]) -> list[float | None]:
    return [point[end] for point in points for end in ("value", "low", "high")]


def _instant(period: date) -> float:
    """Milliseconds on an axis in UTC, so that a period reads as written in every reader's zone."""
    start = period if isinstance(period, datetime) else datetime.combine(period, time())
    return start.replace(tzinfo=UTC).timestamp() * 1000


def trends(seen: Overview, room: Room) -> list[Figure]:
    key, version, table = seen.roles.time, seen.roles.version, seen.over_time
    if key is None or table is None or len(periods := table[key].alias("period").drop_nulls().unique().sort()) < 2:
        return []
    shown = periods.tail(room.periods)
    version = version if version in table.columns else None
    kept = table.filter(col(key) >= shown[0])
    rows = (among(kept, version, seen.versions) if version else kept).to_dicts()
    series = {value: place for place, value in enumerate(seen.versions)}
    keys = [key, version] if version else [key]
    days = (shown[-1] - shown[0]).days
    form = "%b %Y" if days > 180 else "%-d %b" if days > 4 or shown.dtype == pl.Date else "%-d %b %H:%M"
    left_out = [
        *[f"the earliest {len(periods) - len(shown):,} of {len(periods):,} periods"] * (len(shown) < len(periods)),
        *[f"{seen.version_count - len(series):,} older or smaller versions"] * (len(series) < seen.version_count),
        *["rows with no date"] * table[key].has_nulls(),
    ]
    times = [_instant(shown[0]), _instant(shown[-1])]
    young = min((_instant(row[key]) for row in rows if row.get(PROVISIONAL)), default=None)
    figures = []
    for metric in seen.measures.metrics:
        points = []
        for row in rows:
            is_young = row.get(PROVISIONAL, False)
            point = _point(row, metric, words.slice_text(row, keys) + " (provisional)" * is_young)
            point |= {"time": _instant(row[key]), "series": series[row[version]] if version else 0}
            points.append(point | {"provisional": is_young, "faint": point["faint"] or is_young})
        # One tiny period's interval would flatten all the others.
        firm = [point for point in points if not point["faint"]]
        span = domain([*_ends(firm or points), *(point["value"] for point in points)], metric.range)
        view = View.of(
            points, domain=span, timeFormat=form, dotSize=20 if len(shown) <= 60 else 5, times=times, young=young
        )
        figures.append(Figure("trend", words.heading(metric.name), {ONLY: view}, " and ".join(left_out)))
    return figures


def _weakest_first(rows: Sequence[Row], metric: Metric) -> list[Row]:
    sign = -1 if metric.best == "low" else 1
    return sorted(rows, key=lambda row: (row[metric.name] is None, sign * (row[metric.name] or 0)))


def dot_plots(seen: Overview, room: Room) -> list[Figure]:
    tables = {keys[0]: table for keys, table in seen.slices.items() if len(keys) == 1 and table.height}
    views: dict[str, dict[str, View]] = {key: {} for key in tables}
    widest = 0
    for metric in seen.measures.metrics:
        points, labels = {}, {}
        for key, table in tables.items():
            rows = _weakest_first(telling(table, [metric], room.dots).to_dicts(), metric)
            labels[key] = [words.text(row[key]) for row in rows]
            points[key] = [
                _point(row, metric, label) | {"place": place, "text": _figure_or_reason(row, metric)}
                for place, (row, label) in enumerate(zip(rows, labels[key], strict=True))
            ]
        # All keys share a scale, so that a gap is as long wherever it is.
        whole = seen.overall[metric.name]
        span = domain([whole, *_ends(point for own in points.values() for point in own)], metric.range)
        widest = max(widest, label_width(label for own in labels.values() for label in own))
        for key in tables:
            named = {"labels": labels[key], "labelWidth": widest}
            views[key][metric.name] = View.of(points[key], domain=span, reference=whole, **named)
    return [
        Figure("dots", words.text(key), views[key], _all_but(room.dots, table.height), widest + 230)
        for key, table in tables.items()
    ]


def _figure_or_reason(row: Row, metric: Metric) -> str:
    return words.figure(row[metric.name]) if row[metric.name] is not None else f"undefined: {metric.undefined}"


def _all_but(shown: int, of: int) -> str:
    return f"{of - shown:,} of {of:,} values, all but the largest and the weakest" if of > shown else ""


def heat_maps(seen: Overview, room: Room) -> list[Figure]:
    grids = [
        grid
        for keys, table in seen.slices.items()
        if len(keys) == 2 and keys[1] in seen.roles.segments[:PAIRED_KEYS] and (grid := _Grid.of(seen, keys, room))
    ]
    # All the maps share their shades, so that one colour means one thing.
    every = [cell for grid in grids for cell in grid.cells]
    spans = {metric.name: _heat_span(every, metric, seen.overall) for metric in seen.measures.metrics}
    return [grid.figure(seen, spans) for grid in grids]


@dataclass(frozen=True)
class _Grid:
    """Two keys' largest values, down and across, and the `cells` that they have of `total`."""

    keys: tuple[str, str]
    values: tuple[pl.Series, pl.Series]
    cells: Sequence[Row]
    total: int

    @classmethod
    def of(cls, seen: Overview, keys: tuple[str, ...], room: Room) -> "_Grid | None":
        down, across = sorted(keys, key=lambda key: -seen.slices[key,].height)
        rows = largest_values(seen.slices[down,], down, room.heat_rows)
        columns = largest_values(seen.slices[across,], across, room.heat_columns)
        cells = among(among(seen.slices[keys], down, rows), across, columns).to_dicts()
        return (
            cls((down, across), (rows, columns), cells, seen.slices[keys].height)
            if cells and len(columns) > 1
            else None
        )

    def figure(self, seen: Overview, spans: Mapping[str, float]) -> Figure:
        places = [{value: place for place, value in enumerate(values)} for values in self.values]
        labels, columns = ([*map(words.text, values)] for values in self.values)
        views = {}
        for metric in seen.measures.metrics:
            points = [
                _heat_cell(cell, metric, self.keys, _shortfall(cell, metric, seen.overall), spans[metric.name])
                | {"place": places[0][cell[self.keys[0]]], "across": places[1][cell[self.keys[1]]]}
                for cell in self.cells
            ]
            views[metric.name] = View.of(points, labels=labels, columns=columns, labelWidth=label_width(labels))
        hidden = self.total - len(self.cells)
        left_out = f"{hidden:,} of {self.total:,} cells, those of the smaller values" if hidden else ""
        width = label_width(labels) + len(columns) * min(max(label_width(columns), 72), 130)
        return Figure(
            "heat", " \N{MULTIPLICATION SIGN} ".join(words.text(key, 40) for key in self.keys), views, left_out, width
        )


def _shortfall(cell: Row, metric: Metric, overall: Row) -> float | None:
    value, whole = cell[metric.name], overall[metric.name]
    return None if value is None or whole is None else (whole - value) * (1 if metric.best == "high" else -1)


def _heat_span(cells: Sequence[Row], metric: Metric, overall: Row) -> float:
    """The shortfall that gets the deepest shade. Uncertain cells have no say in it."""
    firm = (_shortfall(cell, metric, overall) or 0.0 for cell in cells if not words.is_uncertain(cell, metric))
    return max([_LEAST_HEAT, *firm])


def _heat_cell(cell: Row, metric: Metric, keys: Sequence[str], shortfall: float | None, span: float) -> dict[str, Any]:
    point = _point(cell, metric, words.slice_text(cell, keys))
    is_undefined = point["value"] is None
    return {
        "value": point["value"],
        "step": None if shortfall is None else min(max(round(shortfall / span * (HEAT_STEPS - 1)), 0), HEAT_STEPS - 1),
        "text": "n/a" if is_undefined else words.figure(point["value"]) + "?" * point["faint"],
        "faint": point["faint"] or is_undefined,
        "tip": point["tip"],
    }
