"""The section on scores: its curves, and the rows of `curve` that the slider looks up."""

from dataclasses import dataclass
from typing import Any

from fourfold.analysis.report.report_data import Overview, Scores
from fourfold.formulas.columns import CELLS
from fourfold.render.html import formatting as words
from fourfold.render.html.chart_data import ONLY, Figure, View
from fourfold.render.html.display_limits import among
from fourfold.render.html.formatting import Row

WHOLE = -1


@dataclass(frozen=True)
class Series:
    """The whole log, or one version. `curve` has a row for each threshold, and `ranking` the areas under it."""

    number: int
    name: str
    curve: list[dict[str, Any]]
    ranking: Row


def series_of(seen: Overview, scores: Scores) -> list[Series]:
    if not scores.curves:
        return []
    series = [Series(WHOLE, "all rows", scores.curves[()].to_dicts(), scores.ranking[()].row(0, named=True))]
    keys = seen.roles.versions
    for number, version in enumerate(seen.versions if keys and keys in scores.curves else ()):
        curve, ranking = (among(tables[keys], keys[0], [version]) for tables in (scores.curves, scores.ranking))
        series.append(Series(number, words.text(version), curve.to_dicts(), ranking.row(0, named=True)))
    return series


def slider(seen: Overview, scores: Scores, series: list[Series]) -> dict[str, Any] | None:
    """Everything that the slider can show, already written out, and the step that it starts at."""
    if not series:
        return None
    thresholds = [row["threshold"] for row in series[0].curve]
    start = min(range(len(thresholds)), key=lambda step: abs(thresholds[step] - seen.recipe.cut))
    steps = {
        own.number: {cell: [words.amount(row[cell]) for row in own.curve] for cell in CELLS}
        | {metric.name: [words.figure(row[metric.name]) for row in own.curve] for metric in scores.metrics}
        for own in series
    }
    return {"thresholds": [*map(words.threshold, thresholds)], "start": start, "steps": steps}


def _curve(kind: str, title: str, series: list[Series], x: str, y: str) -> Figure:
    points = [
        {
            "x": row[x],
            "y": row[y],
            "series": own.number,
            "step": step,
            "tip": f"{own.name} at {row['threshold']}: "
            + ", ".join(f"{words.title(name)} {words.figure(row[name])}" for name in (y, x)),
        }
        for own in series
        for step, row in enumerate(own.curve)
        if row[x] is not None and row[y] is not None
    ]
    if kind == "roc":  # Above the highest score nothing is flagged, which is where every ROC curve starts.
        drawn = [own for own in series if any(point["series"] == own.number for point in points)]
        points += [
            {"x": 0, "y": 0, "series": own.number, "step": len(own.curve), "tip": "Nothing flagged"} for own in drawn
        ]
    return Figure(kind, title, {ONLY: View.of(points)})


def score_figures(scores: Scores, series: list[Series]) -> list[Figure]:
    figures = [
        _curve("precision_recall", "Precision and recall", series, "recall", "precision"),
        _curve("roc", "ROC", series, "fpr", "recall"),
    ]
    if scores.calibration is not None:
        points = [
            {
                "x": row["mean_score"],
                "y": row["observed_rate"],
                "low": row["observed_rate_low"],
                "high": row["observed_rate_high"],
                "faint": row["n"] < words.FEW_ROWS,
                "tip": f"Scores {row['score_low']:.3g} to {row['score_high']:.3g}: mean "
                f"{words.figure(row['mean_score'])}, observed {words.with_interval(row, 'observed_rate')}, "
                f"n = {row['n']:,}",
            }
            for row in scores.calibration.to_dicts()
        ]
        figures.append(Figure("calibration", "Calibration", {ONLY: View.of(points)}))
    return [figure for figure in figures if figure.views[ONLY].columns]
