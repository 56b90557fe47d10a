"""`compare`: how each metric changed in each slice, and whether the change is more than chance."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Unpack

import polars as pl

from fourfold.analysis.comparison import estimates as e
from fourfold.analysis.comparison.arm_counts import Contrast, contrast_settings, contrasted
from fourfold.analysis.comparison.arms import Question
from fourfold.analysis.comparison.options import CompareOptions, SideValue
from fourfold.analysis.comparison.paired_changes import BROKE, FIXED, paired_changes
from fourfold.analysis.evaluate import has_strays
from fourfold.analysis.gates.verdicts import (
    Limit,
    check_drop,
    check_judgeable,
    checks,
    decided,
    drop_size,
    labelled,
    segment,
)
from fourfold.analysis.results import SIZE, check_key_names, class_kind, finished, typed_class
from fourfold.engines.pair_join import SIDE
from fourfold.errors import FourfoldError
from fourfold.formulas import columns as n
from fourfold.formulas.catalogue import measures_of
from fourfold.formulas.metric import Metric
from fourfold.formulas.ranking import has_interval
from fourfold.formulas.significance import alpha_of, holm, standard_score, two_sided
from fourfold.ir.expressions import column, null
from fourfold.ir.to_polars import collect, cols, table
from fourfold.notes import note
from fourfold.options.table import Source

_CANDIDATE = "ff_candidate"
_COLUMNS = {
    "metric": e.METRIC,
    "baseline": e.before(e.VALUE),
    "candidate": e.VALUE,
    "change": e.CHANGE,
    "change_low": "ff_change_low",
    "change_high": "ff_change_high",
    "p_value": "ff_p_value",
    "verdict": "ff_verdict",
}


@dataclass(frozen=True)
class Comparison:
    """A result, with what it takes to put it into words. `findings` are all its rows that are not unclear."""

    table: pl.DataFrame
    overall: pl.DataFrame
    findings: pl.DataFrame
    # How many changes were tested, and how many could not be.
    tested: int
    untested: int
    keys: tuple[str, ...]
    on: str | None
    names: tuple[str, ...]
    level: float
    is_sorted: bool
    # With `max_drop`, the gate's.
    verdicts: pl.DataFrame | None


def compare(
    log: Source,
    *,
    on: str | None = None,
    baseline: SideValue = None,
    candidate: SideValue = None,
    against: str | None = None,
    pair_by: str | None = None,
    max_drop: float | None = None,
    **options: Unpack[CompareOptions],
) -> pl.DataFrame:
    """A row for each slice, candidate and metric. `verdict` is corrected over the table, and `p_value` is not.

    With `max_drop`, the column `gate` says `pass`, `fail` or `undecided`.

    >>> ff.compare("logs/", on="model_version", baseline="v1", by="country", metrics="f1")
    """
    question = Question.checked(on, baseline, candidate, against, pair_by)
    return comparison(log, question, max_drop, options, with_overall=False).table


def comparison(
    log: Source, question: Question, max_drop: float | None, options: Mapping[str, Any], *, with_overall: bool = True
) -> Comparison:
    settings = contrast_settings(log, options, CompareOptions)
    measures = measures_of(settings)
    if max_drop is not None:
        max_drop = drop_size("--max-drop", max_drop)
        check_judgeable(measures, "--max-drop", needs_direction=True)
        for metric in measures.metrics:
            check_drop(metric, max_drop, "--max-drop")
    with contrasted(log, question, settings, measures) as contrast:
        changes, verdicts = _tested(contrast), None
        is_overall = not with_overall or not (contrast.keys or settings.min_rows)
        overall = changes if is_overall else _tested(contrast.overall())
    for metric in contrast.measures.metrics:
        if not has_interval(metric) or (metric.family == "ranking" and contrast.measures.average not in (None, "none")):
            note(f"{metric.name} has no sound interval in closed form, so its changes are not tested.")
    segments = segment(_named_by(contrast), pl.col(n.SLICE) if n.SLICE in changes.columns else None)
    if max_drop is not None:
        changes, verdicts = _gated(changes, contrast, max_drop, segments)
    found = changes.filter(pl.col("ff_verdict") != "unclear").with_columns(ff_segment=segments)
    tested = changes["ff_p_value"].count()
    return Comparison(
        _result(changes, contrast),
        _result(overall, contrast.overall()) if with_overall else overall.clear(),
        found.sort("ff_p_value", "ff_segment").select(segment="ff_segment", **_COLUMNS),
        tested,
        changes.height - tested,
        tuple(key.name for key in contrast.keys),
        contrast.on.name if contrast.on else None,
        contrast.names,
        settings.ci or 0.0,
        bool(settings.sort),
        verdicts,
    )


def _named_by(contrast: Contrast) -> list[str]:
    """The columns that say which slice, class and candidate a row is of."""
    keys = [key.name for key in contrast.keys]
    return keys + [n.CLASS] * (contrast.measures.average == "none") + [_CANDIDATE] * (len(contrast.names) > 2)


def _words(metric: Metric, way: int) -> str:
    if metric.best is None:
        return "higher" if way > 0 else "lower"
    return "better" if (way > 0) == (metric.best == "high") else "worse"


def _tested(contrast: Contrast) -> pl.DataFrame:
    counts, measures, z = contrast.counts, contrast.measures, contrast.measures.z
    assert z is not None
    if contrast.pairs:
        changes = paired_changes(contrast.pairs, counts, measures)
    else:
        changes = e.changes(e.estimates(counts, measures), e.slice_ids(counts, measures), len(contrast.names) - 1)
    changes = changes.filter(pl.max_horizontal(SIZE, e.before(SIZE)) >= counts.settings.min_rows)
    change, fall, climb = pl.col(e.CHANGE), pl.col(e.FALL), pl.col(e.CLIMB)
    p = two_sided(changes.select(standard_score(change, fall, climb, z)).to_series())

    def of_metric(facts: Mapping[str, object]) -> pl.Expr:
        return pl.col(e.METRIC).replace_strict(facts)

    width = of_metric({metric.name: metric.range[1] - metric.range[0] for metric in measures.metrics})
    up, down = (of_metric({metric.name: _words(metric, way) for metric in measures.metrics}) for way in (1, -1))
    changes = changes.with_columns(ff_p_value=p, ff_is_sure=holm(p, alpha_of(z)))
    return changes.with_columns(
        pl.col(SIDE).replace_strict(dict(enumerate(contrast.names)), return_dtype=pl.String).alias(_CANDIDATE),
        ff_change_low=(change - fall).clip(-width, width),
        ff_change_high=(change + climb).clip(-width, width),
        ff_verdict=pl.when(~pl.col("ff_is_sure")).then(pl.lit("unclear")).when(change > 0).then(up).otherwise(down),
    )


def _gated(
    changes: pl.DataFrame, contrast: Contrast, max_drop: float, segments: pl.Expr
) -> tuple[pl.DataFrame, pl.DataFrame]:
    z, metrics = contrast.measures.z, contrast.measures.metrics
    assert z is not None
    if changes.is_empty():
        raise FourfoldError(f"No slice has {contrast.counts.settings.min_rows:,} rows to gate. Lower --min-rows.")
    on, provisional = contrast.on, contrast.counts.tally.provisional
    first = provisional.firsts.get(on.name) if on and provisional else None
    if young := [side.name for side in contrast.sides if first and (side.values >= first).any()]:
        raise FourfoldError(f"{young[0]} still waits for labels, so it cannot be gated. Choose periods before {first}.")
    if order := _named_by(contrast):
        changes = changes.sort(cols(order), nulls_last=True)
    checked = pl.concat(
        checks(changes.filter(pl.col(e.METRIC) == metric.name), Limit.on_drop(metric, max_drop), z)
        for metric in metrics
    )
    verdicts = decided(labelled(checked, f"max_drop {max_drop:g} against {contrast.names[0]}", None, segments), z)
    return checked.with_columns(ff_gate=verdicts["verdict"], ff_reason=verdicts["reason"]), verdicts


def _result(changes: pl.DataFrame, contrast: Contrast) -> pl.DataFrame:
    tally, on, candidates = contrast.counts.tally, contrast.on, contrast.sides[1:]
    columns = {name: column(own) for name, own in _COLUMNS.items()}
    if contrast.pairs:
        counted = {"fixed": FIXED, "broke": BROKE}
        columns |= {name: null("integer") if has_strays(tally) else column(own) for name, own in counted.items()}
    columns |= {name: column(f"ff_{name}") for name in ("gate", "reason") if f"ff_{name}" in changes.columns}
    # Enums sort in the order that was asked for.
    typed = [pl.col(e.METRIC).cast(pl.Enum([metric.name for metric in contrast.measures.metrics]))]
    within = ["metric"]
    if on is not None:
        check_key_names([on], [*columns, "class", *["slice"] * (contrast.counts.settings.slicing != "cross")])
        columns, within = {on.name: column(_CANDIDATE)} | columns, [on.name, *within]
        if on.edges or any(side.is_range for side in candidates):
            typed.append(pl.col(_CANDIDATE).cast(pl.Enum(list(dict.fromkeys(contrast.names[1:])))))
        else:
            values = pl.concat([side.values for side in candidates])
            typed.append(values.gather(changes[SIDE] - 1).alias(_CANDIDATE))  # type: ignore[arg-type]
    if contrast.measures.average == "none":
        kind = class_kind([*tally.values(n.LABEL), *tally.values(n.PREDICTED)])
        columns, within = {"class": typed_class(column(n.CLASS), kind)} | columns, ["class", *within]
    rows = table(changes.with_columns(*typed, pl.max_horizontal(SIZE, e.before(SIZE))))
    result = collect(finished(rows, contrast.keys, contrast.groupings, contrast.counts.settings, columns, within))
    # A range's name is no period to compare with the first provisional one.
    marked = contrast.counts.marked(result.drop(pl.selectors.enum()))
    return result.with_columns(pl.selectors.enum().cast(pl.String), *marked.drop(result.columns, strict=False))
