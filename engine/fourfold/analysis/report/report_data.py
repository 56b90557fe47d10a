"""Every figure that a report shows, each as the command of that name would give it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import polars as pl

from fourfold.analysis.calibration import calibration
from fourfold.analysis.curve import curve, spread_thresholds
from fourfold.analysis.evaluate import has_strays, majority_share, metric_table
from fourfold.analysis.matrix import class_names, matrix_table
from fourfold.analysis.report.key_roles import Roles
from fourfold.analysis.report.model_comparison import Changes, changes
from fourfold.analysis.report.report_counts import Survey, surveyed
from fourfold.analysis.report.weakest_slices import Weakness, weakest
from fourfold.binding.keys import OVERALL, groupings_of
from fourfold.binding.periods import PROVISIONAL
from fourfold.counts.spec import Recipe
from fourfold.errors import FourfoldError
from fourfold.formulas.catalogue import CATALOGUE, f_score
from fourfold.formulas.metric import Measures, Metric
from fourfold.inputs.files import LogFile
from fourfold.ir.to_polars import col
from fourfold.notes import collected_notes
from fourfold.options.settings import Settings
from fourfold.options.table import Source
from fourfold.store import read_verdicts, store_path

MOST_VERSIONS = 6
# A class's share of its row of the matrix.
SHARE = "ff_share"

Slices = Mapping[tuple[str, ...], pl.DataFrame]


@dataclass(frozen=True)
class Scores:
    """`curves` and `ranking` are overall, under (), and by version. `no_calibration` says why there is none."""

    curves: Slices
    ranking: Slices
    metrics: tuple[Metric, ...]
    is_exact: bool
    calibration: pl.DataFrame | None
    no_calibration: str | None


@dataclass(frozen=True)
class Overview:
    settings: Settings
    recipe: Recipe
    roles: Roles
    measures: Measures
    # What the readings call the positive class, and the labels' own words for both. Many classes have no sides.
    positive: str
    sides: tuple[str, ...]
    rows: int
    files: tuple[LogFile, ...]
    overall: Mapping[str, Any]
    matrix: pl.DataFrame | None
    accuracy: float | None
    majority: float | None
    classes: pl.DataFrame | None
    class_metrics: tuple[Metric, ...]
    # The versions that are drawn, the latest and then the largest, and how many there are.
    versions: tuple[Any, ...]
    version_count: int
    over_time: pl.DataFrame | None
    # The last period that does not wait for labels, where there are several.
    latest: Mapping[str, Any] | None
    slices: Slices
    # With `sort` or `top`, the rows that `evaluate` would list.
    listed: pl.DataFrame | None
    weakest: tuple[Weakness, ...] | None
    scores: Scores | None
    changes: Changes | None
    verdicts: pl.DataFrame
    # The first period that still waits for labels.
    provisional: object


def overview(source: Source, settings: Settings, sides: Mapping[str, Any], *, choose_keys: bool) -> Overview:
    """`sides` are the options of `compare` that say what is compared with what, if anything is."""
    with surveyed(source, settings, sides.get("on"), choose_keys=choose_keys) as survey:
        changed = changes(source, survey, sides) if sides else None
        # The survey has noted what was left out, and each figure would say so again in its own words.
        with collected_notes(pass_on=False):
            seen = _overview(survey, changed)
    return replace(seen, verdicts=read_verdicts(store)) if (store := store_path(source)) else seen


def _overview(survey: Survey, changed: Changes | None) -> Overview:
    tally, roles, measures, settings = survey.tally, survey.roles, survey.measures, survey.settings
    overall = survey.evaluated(()).row(0, named=True)
    has_cells = not has_strays(tally) and overall["n"] > 0
    slices = {
        keys: survey.evaluated(keys, min_rows=settings.min_rows)
        for keys in roles.groupings(settings.slicing).values()
        if survey.holds(keys)
    }
    in_time = roles.over_time if survey.holds(roles.over_time) else roles.over_time[:1]
    over_time = survey.counts.marked(survey.evaluated(in_time)) if in_time else None
    versions = _versions(survey, over_time).alias("version")
    only_accuracy = replace(measures, metrics=(CATALOGUE["accuracy"],))
    per_class = replace(measures, metrics=tuple(CATALOGUE[name] for name in ("precision", "recall", "f1")))
    plan = survey.counts.plan
    return Overview(
        settings=settings,
        recipe=tally.recipe,
        roles=roles,
        measures=measures,
        positive="positive" if measures.average else tally.rule.name,
        sides=() if measures.average else tuple(class_names(tally)),
        rows=tally.rows,
        files=tuple(plan.log.files) if plan else (),
        overall=overall,
        matrix=_matrix(survey) if has_cells else None,
        accuracy=survey.evaluated((), only_accuracy)["accuracy"].item() if has_cells else None,
        majority=majority_share(survey.by(()), measures) if has_cells else None,
        classes=survey.evaluated((), replace(per_class, average="none")) if measures.average else None,
        class_metrics=per_class.metrics,
        versions=tuple(versions.head(MOST_VERSIONS).sort(nulls_last=True)),
        version_count=len(versions),
        over_time=over_time,
        latest=_latest(survey, roles.time) if roles.time else None,
        slices=slices,
        listed=_listed(survey) if roles.segments and (settings.sort or settings.top) else None,
        weakest=weakest(survey, slices, overall),
        scores=_scores(survey, versions.head(MOST_VERSIONS)) if tally.recipe.scores else None,
        changes=changed,
        verdicts=pl.DataFrame(),
        provisional=tally.provisional and tally.provisional.since,
    )


def _matrix(survey: Survey) -> pl.DataFrame:
    cells = matrix_table(survey.by(())).sort("actual", "predicted").cast({"actual": pl.String, "predicted": pl.String})
    amount = pl.col(cells.columns[-1])
    return cells.with_columns((amount / amount.sum().over("actual")).fill_nan(None).alias(SHARE))


def _versions(survey: Survey, over_time: pl.DataFrame | None) -> pl.Series:
    time, version = survey.roles.time, survey.roles.version
    if version is None:
        return pl.Series()
    if time is None or over_time is None or version not in over_time.columns:
        counts_only = replace(survey.measures, metrics=())
        return survey.evaluated([version], counts_only).sort("n", descending=True, maintain_order=True)[version]
    spans = over_time.group_by(col(version), maintain_order=True).agg(ff_last=col(time).max(), n=pl.col("n").sum())
    return spans.sort("ff_last", "n", descending=True, nulls_last=True, maintain_order=True)[version]


def _latest(survey: Survey, time: str) -> Mapping[str, Any] | None:
    periods = survey.counts.marked(survey.evaluated([time])).filter(col(time).is_not_null())
    settled = periods.filter(~pl.col(PROVISIONAL)) if PROVISIONAL in periods.columns else periods
    return settled.row(-1, named=True) if periods.height > 1 and settled.height else None


def _listed(survey: Survey) -> pl.DataFrame:
    groupings = groupings_of(survey.roles.segments, survey.settings.slicing)
    groupings = {name: keys for name, keys in groupings.items() if name != OVERALL}
    return metric_table(replace(survey.counts, groupings=groupings), survey.measures)


def _scores(survey: Survey, versions: pl.Series) -> Scores | None:
    tally, settings = survey.tally, survey.settings
    bins, why_not = None, None
    try:
        if tally.has("bands"):
            bins = calibration(tally, by=[], bins=settings.bins, ci=settings.ci)
    except FourfoldError as error:
        why_not = str(error)
    is_exact = survey.counts.plan is not None and not settings.approximate
    if survey.measures.average or not tally.has("scores"):
        return None if bins is None or bins.is_empty() else Scores({}, {}, (), is_exact, bins, None)
    recipe = tally.recipe
    own = [recipe.cut] if recipe.decider == "threshold" and not has_strays(tally) else []
    thresholds = [*spread_thresholds(survey.by(())), *own, *[0.5] * (why_not is None)]
    asked = [metric for metric in survey.measures.metrics if metric.name[0] == "f" and metric.name[1].isdigit()]
    shown = {m.name: m for m in (CATALOGUE["precision"], CATALOGUE["recall"], *map(f_score, (0.5, 1, 2)), *asked)}
    ranking = replace(survey.measures, metrics=(CATALOGUE["roc_auc"], CATALOGUE["average_precision"]))
    curves, ranked = {}, {}
    for keys in [(), survey.roles.versions][: 1 + (len(versions) > 1)]:
        curves[keys] = curve(tally, threshold=thresholds, by=keys, slicing="cross", metrics=[*shown, "fpr"])
        ranked[keys] = survey.evaluated(keys, ranking)
    if not ranked[()]["n_scored"].item():
        return None
    return Scores(curves, ranked, tuple(shown.values()), is_exact, bins, why_not)
