"""The entries under the headline that have no section of their own. Each is None where there is nothing to say."""

from typing import NamedTuple

import polars as pl

from fourfold.analysis.report.report_counts import Row, Slice
from fourfold.analysis.report.report_data import ReportData
from fourfold.analysis.report.weakest_slices import WeakSlice
from fourfold.formulas.metric import Metric
from fourfold.phrases import join_words, pluralize
from fourfold.render.interpretation import is_averaged, is_imbalanced, list_confusions
from fourfold.render.report.emphasis import choose_lead_metric, count_rows, measure_shortfall
from fourfold.render.report.formatting import format_count, format_metric_name, format_number, format_text
from fourfold.render.report.scope import name_period_unit, name_whole
from fourfold.render.report.sentences import (
    Finding,
    Sentence,
    about,
    describe_slice,
    give_figure,
    join,
    quote,
    say,
    strong,
)

_MAX_WARNINGS = 20
_MAX_WARNING_LENGTH = 600


class SlicesBehind(NamedTuple):
    """The slices whose whole interval is worse than the overall figure, by any of the report's metrics."""

    slice_count: int
    furthest: Slice
    metric: Metric


def name_metric(data: ReportData, metric: Metric) -> str:
    """A metric's name in a sentence, with its average if it has one."""
    name = format_metric_name(metric.name)
    return f"{data.metric_spec.average} {name}" if is_averaged(metric, data.metric_spec) else name


def list_warnings(data: ReportData) -> Finding | None:
    warnings = [message.text for message in dict.fromkeys(data.messages) if message.is_warning]
    lines = [quote(text, _MAX_WARNING_LENGTH) for text in warnings[:_MAX_WARNINGS]]
    if len(warnings) > _MAX_WARNINGS:  # A log of many files may have one for each.
        lines.append(say("And {count} more.", count=f"{len(warnings) - _MAX_WARNINGS:,}"))
    return Finding("Warnings" if len(warnings) > 1 else "Warning", "warn", lines) if warnings else None


def explain_missing_change(data: ReportData) -> Finding | None:
    if data.empty_span is None:
        return None
    line = say("There is nothing to compare with: {periods} had no rows.", periods=data.empty_span.describe())
    return Finding("Change", "warn", [line])


def count_slices(data: ReportData) -> int:
    return sum(table.height for table in data.slices.values())


def find_slices_behind(data: ReportData) -> SlicesBehind | None:
    """What a reader sees in the charts, one slice at a time. Unlike the search, it makes no allowance for chance."""
    slice_count = 0
    candidates = []
    for keys, table in data.slices.items():
        columns = {metric.name: measure_shortfall(metric, data.overall) for metric in data.metrics}
        shortfalls = table.with_row_index("ff_index").select("ff_index", **columns)
        slice_count += shortfalls.filter(pl.any_horizontal(pl.exclude("ff_index") > 0)).height
        for metric in data.metrics:
            furthest = shortfalls.filter(pl.col(metric.name) > 0).top_k(1, by=metric.name)
            for shortfall, index in furthest.select(metric.name, "ff_index").rows():
                candidates.append((shortfall, Slice.from_row(table.row(index, named=True), keys), metric))
    if not candidates:
        return None
    _, furthest_slice, metric = max(candidates, key=lambda candidate: candidate[0])
    return SlicesBehind(slice_count, furthest_slice, metric)


def list_weakest_slices(data: ReportData, behind: SlicesBehind | None) -> Finding | None:
    search = data.search
    if search is not None and search.weakest:
        return Finding("Weakest", "warn", [_describe_weak_slice(data, weak) for weak in search.weakest])
    if data.has_no_verdict or not count_slices(data):
        return None

    sentences = []
    if search is not None:
        names = [format_metric_name(metric.name) for metric in search.metrics]
        listed = join_words(names, "or")
        template = (
            "No slice is worse than the rest on {metrics} by more than chance explains, given how many were tried."
        )
        sentences.append(say(template, metrics=listed))
    if behind is not None:
        sentences.append(
            say(
                "Taken one at a time, {count} of {total} {have} a whole interval that is worse than the figure "
                "{whole}. The furthest: {slice}.",
                count=f"{behind.slice_count:,}",
                total=pluralize(count_slices(data), "slice"),
                have="has" if behind.slice_count == 1 else "have",
                whole=name_whole(data),
                slice=_compare_slice(data, behind.furthest, behind.metric),
            )
        )
    return Finding("Weakest", "plain", [join(sentences)]) if sentences else None


def _describe_weak_slice(data: ReportData, weak: WeakSlice) -> Sentence:
    """Its errors say why it is named ahead of a smaller slice with a worse figure. Weights make them no count."""
    errors = round(weak.excess_errors)
    has_count = errors > 0 and not data.spec.weight
    excess = f": about {pluralize(errors, 'error')} too many" if has_count else ""
    return say("{slice}{excess}.", slice=_compare_slice(data, weak.slice, weak.metric), excess=excess)


def _compare_slice(data: ReportData, chosen: Slice, metric: Metric) -> Sentence:
    return say(
        "{slice} has {metric} {figure}, against {overall} {whole}",
        slice=about(describe_slice(chosen), metric.name),
        metric=name_metric(data, metric),
        figure=give_figure(data.figures.get_row(chosen), metric.name),
        overall=format_number(data.overall[metric.name]),
        whole=name_whole(data),
    )


def describe_latest_period(data: ReportData, lead_metric: Metric) -> Finding | None:
    latest, time = data.latest_period, data.roles.time
    if latest is None or time is None:
        return None
    metric = lead_metric if lead_metric in data.metrics else choose_lead_metric(data.metrics)
    unit = name_period_unit(data)
    line = say(
        "For {period}, {metric} is {figure} on {rows}, against {overall} over {periods}.",
        period=f"{f'the {unit} of ' if unit in ('week', 'month') else ''}{format_text(latest[time])}",
        metric=name_metric(data, metric),
        figure=give_figure(latest, metric.name),
        rows=pluralize(count_rows(latest, metric), "row"),
        overall=format_number(data.overall[metric.name]),
        periods=f"all {pluralize(len(list(filter(None, data.periods))), unit)}",
    )
    return Finding("Latest", "plain", [line])


def describe_hardest_class(data: ReportData) -> Finding | None:
    if data.by_class is None:
        return None
    with_errors = data.by_class.filter(pl.col("fp") + pl.col("fn") > 0)
    if with_errors.is_empty():
        return None
    hardest = with_errors.sort("f1", nulls_last=True, maintain_order=True).row(0, named=True)
    name = strong(quote(hardest["class"]))
    sentences = [say("The hardest is {name}, with F1 {figure}.", name=name, figure=give_figure(hardest, "f1"))]
    if data.matrix is None:
        errors = {"missed": format_count(hardest["fn"]), "wrong": format_count(hardest["fp"])}
        sentences.append(say("Its misses come to {missed}, and its false alarms to {wrong}.", **errors))
        return Finding("Tags", "plain", [join(sentences)])

    confusions = list_confusions(data.matrix.cells)
    own = _describe_own_confusion(confusions, str(hardest["class"]))
    commonest = [
        say("The commonest mistake is to take {actual} for {predicted}, in {rows}.", **_name_confusion(row))
        for row in confusions.head(1).to_dicts()
    ]
    return Finding("Classes", "plain", [join([*sentences, own, *commonest])])


def _describe_own_confusion(confusions: pl.DataFrame, name: str) -> Sentence:
    for row in confusions.filter(actual=name).head(1).to_dicts():
        return say("It is most often taken for {predicted}, in {rows}.", **_name_confusion(row))
    for row in confusions.filter(predicted=name).head(1).to_dicts():
        return say("It is never missed, but {actual} is taken for it, in {rows}.", **_name_confusion(row))
    return ()


def _name_confusion(row: Row) -> dict[str, str | Sentence]:
    actual, predicted = (strong(quote(row[side])) for side in ("actual", "predicted"))
    return {"actual": actual, "predicted": predicted, "rows": pluralize(row["n"], "row")}


def describe_imbalance(data: ReportData) -> Finding | None:
    if data.matrix is None or not is_imbalanced(data.matrix.majority_accuracy):
        return None
    accuracy, majority = data.matrix.accuracy, data.matrix.majority_accuracy
    assert accuracy is not None and majority is not None
    if accuracy < majority:
        template = "Accuracy is {accuracy}, below the {majority} that always answering the majority would score."
    else:
        template = (
            "Accuracy is {accuracy}, but the classes are imbalanced: always answering the majority would score "
            "{majority}."
        )
    line = say(template, accuracy=format_number(accuracy), majority=format_number(majority))
    return Finding("Imbalance", "bad" if accuracy < majority else "plain", [line])


def count_rows_left_out(data: ReportData) -> Finding | None:
    counts = {kind: data.overall[kind] for kind in ("unlabelled", "unscored") if data.overall[kind]}
    if not counts or not (data.metric_spec.needs_label or data.overall["n"]):
        return None
    line = say(
        "Of {rows}, {counts} {are} in none of {figures}.",
        rows=pluralize(data.row_count, "row"),
        counts=" and ".join(f"{count:,} {kind}" for kind, count in counts.items()),
        are="is" if sum(counts.values()) == 1 else "are",
        figures="the figures that need a label" if data.metric_spec.label_free else "these figures",
    )
    return Finding("Left out", "plain", [line])


def describe_provisional_periods(data: ReportData) -> Finding | None:
    if data.first_provisional_period is None:
        return None
    if not data.metric_spec.needs_label:
        effect = "These metrics need no label, but any other figure may be off."
    elif data.leaves_out_provisional:
        effect = "Every metric may be off there, so they are left out of all figures but the charts over time."
    else:
        effect = "They count in these figures, so every metric may be off."
    line = say(
        "Labels are still arriving for the periods from {first} on. {effect}",
        first=format_text(data.first_provisional_period),
        effect=effect,
    )
    return Finding("Provisional", "warn" if data.metric_spec.needs_label else "plain", [line])
