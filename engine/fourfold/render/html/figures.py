"""A page's charts: the rows that each draws, taken from the overview as they are."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime, time
from typing import Any

import polars as pl

from fourfold.analysis.overview import Overview
from fourfold.analysis.roles import PAIRED_KEYS
from fourfold.counting.periods import PROVISIONAL
from fourfold.formulas.metric import Metric
from fourfold.formulas.to_polars import col
from fourfold.render.html import words
from fourfold.render.html.charts import HEAT_STEPS
from fourfold.render.html.excerpts import Room, among, largest_values, telling
from fourfold.render.html.words import Row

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


def domain(values: Iterable[float | None], limits: tuple[float, float], least: float = _LEAST_SPAN) -> list[float]:
    known = [value for value in values if value is not None] or [limits[0], min(limits[1], 1.0)]
    low, high = min(known), max(known)
    margin = max(0.06 * (high - low), (least - (high - low)) / 2)
    return [max(low - margin, limits[0]), min(high + margin, limits[1])]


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
    if key is None or table is None or len(periods := table[key].drop_nulls().unique().sort()) < 2:
        return []
    shown = periods.tail(room.periods)
    version = version if version in table.columns else None
    kept = table.filter(col(key) >= shown[0])
    rows = (among(kept, version, seen.versions) if version else kept).to_dicts()
    series = {value: place for place, value in enumerate(seen.versions)}
    keys = [key, version] if version else [key]
    days = (_instant(shown[-1]) - _instant(shown[0])) / 86_400_000
    form = "%b %Y" if days > 180 else "%-d %b" if days > 4 or shown.dtype == pl.Date else "%-d %b %H:%M"
    left_out = [
        *[f"the earliest {len(periods) - len(shown):,} of {len(periods):,} periods"] * (len(shown) < len(periods)),
        *[f"{seen.version_count - len(series):,} older or smaller versions"] * (len(series) < seen.version_count),
        *["rows with no date"] * table[key].has_nulls(),
    ]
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
        view = View.of(points, domain=span, timeFormat=form, dotSize=20 if len(shown) <= 60 else 5)
        figures.append(Figure("trend", words.heading(metric.name), {ONLY: view}, " and ".join(left_out)))
    return figures


def _weakest_first(rows: Sequence[Row], metric: Metric) -> list[Row]:
    sign = -1 if metric.best == "low" else 1
    return sorted(rows, key=lambda row: (row[metric.name] is None, sign * (row[metric.name] or 0)))


def dot_plots(seen: Overview, room: Room) -> list[Figure]:
    tables = {keys[0]: table for keys, table in seen.slices.items() if len(keys) == 1 and table.height}
    views: dict[str, dict[str, View]] = {key: {} for key in tables}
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
        for key in tables:
            views[key][metric.name] = View.of(points[key], domain=span, reference=whole, labels=labels[key])
    return [
        Figure("dots", words.text(key), views[key], _all_but(room.dots, table.height)) for key, table in tables.items()
    ]


def _figure_or_reason(row: Row, metric: Metric) -> str:
    return words.figure(row[metric.name]) if row[metric.name] is not None else f"undefined: {metric.undefined}"


def _all_but(shown: int, of: int) -> str:
    return f"{of - shown:,} of {of:,} values, all but the largest and the weakest" if of > shown else ""


def heat_maps(seen: Overview, room: Room) -> list[Figure]:
    figures = []
    for keys, table in seen.slices.items():
        if len(keys) != 2 or keys[1] not in seen.roles.segments[:PAIRED_KEYS] or table.is_empty():
            continue
        down, across = sorted(keys, key=lambda key: -seen.slices[key,].height)
        rows = largest_values(seen.slices[down,], down, room.heat_rows)
        columns = largest_values(seen.slices[across,], across, room.heat_columns)
        cells = among(among(table, down, rows), across, columns).to_dicts()
        if len(columns) < 2 or not cells:
            continue
        places = [{value: place for place, value in enumerate(values)} for values in (rows, columns)]
        labels = {"labels": [*map(words.text, rows)], "columns": [*map(words.text, columns)]}
        views = {}
        for metric in seen.measures.metrics:
            steps = _heat_steps(cells, metric)
            points = [
                _heat_cell(cell, metric, (down, across))
                | {"place": places[0][cell[down]], "across": places[1][cell[across]], "step": step}
                for cell, step in zip(cells, steps, strict=True)
            ]
            views[metric.name] = View.of(points, **labels)
        hidden = table.height - len(cells)
        left_out = f"{hidden:,} of {table.height:,} cells, those of the smaller values" if hidden else ""
        figures.append(
            Figure("heat", f"{words.text(down)} \N{MULTIPLICATION SIGN} {words.text(across)}", views, left_out)
        )
    return figures


def _heat_cell(cell: Row, metric: Metric, keys: Sequence[str]) -> dict[str, Any]:
    point = _point(cell, metric, words.slice_text(cell, keys))
    is_undefined = point["value"] is None
    text = "n/a" if is_undefined else words.figure(point["value"]) + "?" * point["faint"]
    return {"value": point["value"], "text": text, "faint": point["faint"] or is_undefined, "tip": point["tip"]}


def _heat_steps(cells: Sequence[Row], metric: Metric) -> list[int | None]:
    """Each cell's shade, from the strongest firm cell to the weakest. An undefined one has none."""
    sign = -1 if metric.best == "high" else 1
    values = [None if cell[metric.name] is None else sign * cell[metric.name] for cell in cells]
    known = [(value, cell) for value, cell in zip(values, cells, strict=True) if value is not None]
    firm = [value for value, cell in known if not words.is_uncertain(cell, metric)] or [value for value, _ in known]
    best = min(firm, default=0)
    span = max(max(firm, default=0) - best, _LEAST_HEAT)
    return [None if v is None else min(max(int((v - best) / span * HEAT_STEPS), 0), HEAT_STEPS - 1) for v in values]
