"""What the top of a report says of a comparison: between models, or between the last periods and those before."""

from collections.abc import Sequence
from dataclasses import dataclass

from fourfold.analysis.report.report_counts import Row, Slice
from fourfold.phrases import pluralize
from fourfold.render.report.formatting import (
    format_change,
    format_count,
    format_metric_heading,
    format_metric_name,
    format_number,
)
from fourfold.render.report.sentences import (
    Finding,
    Headline,
    Sentence,
    Tone,
    about,
    describe_slice,
    give_interval,
    join,
    name_slice,
    quote,
    say,
    strong,
)

_MAX_NAMED_SLICES = 3


@dataclass(frozen=True)
class Change:
    """One row of `compare`, with the name of its candidate."""

    row: Row
    candidate: str
    slice: Slice


@dataclass(frozen=True)
class ChangeSummary:
    baseline: str
    # Whether the candidate is the last periods, and the baseline as many before them.
    is_of_spans: bool
    has_many_candidates: bool
    # Whether any metric can get worse. If none can, a slice is named for having moved.
    has_direction: bool
    # What follows a figure of all rows, such as "overall".
    whole: str
    # The changes of all rows to lead with, one for each of a few candidates.
    leading: Sequence[Change]
    # It is 0 where no change could be tested, and so nothing can be said of the slices.
    slice_count: int
    # For each candidate and slice that clearly got worse, its worst metric. The worst come first.
    worse: Sequence[Change]
    # Those of them to name, the first first.
    to_name: Sequence[Change]


def write_headline(summary: ChangeSummary) -> Headline | None:
    """None where nothing could be tested."""
    if summary.worse:
        text = _headline_worse_span(summary) if summary.is_of_spans else _headline_worse_slices(summary)
        return Headline(text, summary.to_name[0].row["metric"])
    row = summary.leading[0].row
    if row["p_value"] is None:
        return None
    names = {"candidate": quote(summary.leading[0].candidate), "baseline": quote(summary.baseline)}
    if not summary.is_of_spans:
        relation = "not clearly different from" if row["verdict"] == "unclear" else f"{row['verdict']} than"
        metric = format_metric_name(row["metric"])
        text = say("{candidate} is {relation} {baseline} on {metric}", **names, relation=relation, metric=metric)
    elif row["verdict"] == "unclear":
        figure = f"{format_metric_heading(row['metric'])} is {format_number(row['candidate'])}"
        text = say("{figure} in {candidate}, with no clear change from {baseline}", **names, figure=figure)
    else:
        text = say("{move} in {candidate}", **names, move=_describe_move(row))
    return Headline(text, row["metric"])


def _describe_move(row: Row) -> str:
    values = f"from {format_number(row['baseline'])} to {format_number(row['candidate'])}"
    return f"{format_metric_heading(row['metric'])} {'fell' if row['change'] < 0 else 'rose'} {values}"


def _headline_worse_span(summary: ChangeSummary) -> Sentence:
    worst = summary.to_name[0]
    move, candidate = _describe_move(worst.row), quote(worst.candidate)
    return say("{move} for {slice} in {candidate}", move=move, slice=name_slice(worst.slice), candidate=candidate)


def _headline_worse_slices(summary: ChangeSummary) -> Sentence:
    """Each candidate answers only for its own slices."""
    worst = summary.worse[0]
    others = [change for change in summary.worse if change.candidate != worst.candidate]
    text = say(
        "{candidate} {relation} {baseline} in {slices}",
        relation="is worse than" if summary.has_direction else "differs from",
        candidate=quote(worst.candidate),
        baseline=quote(summary.baseline),
        slices=_name_slices([change for change in summary.worse if change.candidate == worst.candidate]),
    )
    other_candidates = {change.candidate for change in others}
    if len(other_candidates) == 1:
        return text + say(
            ", and {candidate} in {slices}", candidate=quote(others[0].candidate), slices=_name_slices(others)
        )
    if other_candidates:
        return text + say(", and {count} other candidates in some slice", count=f"{len(other_candidates):,}")
    return text


def _name_slices(changes: Sequence[Change]) -> Sentence:
    others = f" and {pluralize(len(changes) - 1, 'other slice')}" if len(changes) > 1 else ""
    return say("{first}{others}", first=name_slice(changes[0].slice), others=others)


def write_finding(summary: ChangeSummary) -> Finding:
    lines = [
        join([_describe_overall_change(summary, change), _describe_pairs(change.row)]) for change in summary.leading
    ]
    for change in _choose_slices_to_name(summary.to_name):
        lines.append(
            say(
                "In {slice}, {whose}{metric} went from {before} to {after}.",
                slice=about(describe_slice(change.slice), change.row["metric"]),
                whose=say("{name}'s ", name=quote(change.candidate)) if summary.has_many_candidates else "",
                metric=format_metric_name(change.row["metric"]),
                before=format_number(change.row["baseline"]),
                after=strong(format_number(change.row["candidate"])),
            )
        )
    if summary.slice_count:
        worse_count = len({change.slice for change in summary.worse})
        count = say(
            "Of {slices}, {count} {changed}{whose}.",
            changed="got clearly worse" if summary.has_direction else "clearly changed",
            slices=pluralize(summary.slice_count, "slice"),
            count=f"{worse_count:,}" if worse_count else "none",
            whose=f" with {'some' if worse_count else 'any'} candidate" if summary.has_many_candidates else "",
        )
        lines = [*lines, count] if worse_count else [*lines[:-1], join([lines[-1], count])]
    return Finding("Change", _choose_tone(summary), lines)


def _choose_tone(summary: ChangeSummary) -> Tone:
    verdicts = [change.row["verdict"] for change in summary.leading]
    if summary.worse or "worse" in verdicts:
        return "bad" if summary.has_direction else "warn"
    return "good" if verdicts[0] == "better" else "plain"


def _choose_slices_to_name(worse: Sequence[Change]) -> list[Change]:
    """The worst few. One that is nested with a worse one would show the same fault again."""
    named: list[Change] = []
    for change in worse:
        if len(named) == _MAX_NAMED_SLICES:
            break
        if not any(change.candidate == each.candidate and change.slice.is_nested_with(each.slice) for each in named):
            named.append(change)
    return named


def _describe_overall_change(summary: ChangeSummary, change: Change) -> Sentence:
    row = change.row
    if row["verdict"] != "unclear":
        verdict = f"clearly {row['verdict']}"
    else:
        verdict = "which cannot be tested" if row["p_value"] is None else "which could be chance"
    return say(
        "From {baseline} to {candidate}, {metric} went from {before} to {after} {whole}: {change}, {verdict}.",
        baseline=quote(summary.baseline),
        candidate=quote(change.candidate),
        metric=format_metric_name(row["metric"]),
        before=format_number(row["baseline"]),
        after=format_number(row["candidate"]),
        whole=summary.whole,
        change=strong(format_change(row["change"])) + give_interval(row, "change"),
        verdict=verdict,
    )


def _describe_pairs(row: Row) -> Sentence:
    if row.get("fixed") is None:
        return ()
    counts = {name: format_count(row[name]) for name in ("fixed", "broke")}
    return say("On the same rows, it fixed {fixed} and broke {broke}.", **counts)
