"""The section on a store's gates: the history of each check that failed, and the checks that were undecided."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import permutations

import polars as pl

from fourfold.analysis.report.gate_history import GateHistory
from fourfold.analysis.report.report_counts import Row, Slice
from fourfold.analysis.report.report_data import ReportData
from fourfold.analysis.slice_names import SLICE_NAME, format_slice
from fourfold.binding.periods import PERIOD, PROVISIONAL
from fourfold.formulas.catalogue.registry import NON_NEGATIVE
from fourfold.phrases import pluralize
from fourfold.render.report.chart_data import FIXED_VIEW, Chart, Point
from fourfold.render.report.check_wording import describe_failure, describe_turn, format_limit, list_remarks, name_check
from fourfold.render.report.display_limits import DisplayLimits
from fourfold.render.report.formatting import (
    format_number,
    format_text,
    format_with_interval,
)
from fourfold.render.report.sentences import Finding, Headline, Sentence, Tone, join, quote, say, strong
from fourfold.render.report.trend_chart import TimeAxis, build_trend_view, to_milliseconds

_MAX_NAMED_CHECKS = 3
_MAX_PERMUTED_KEYS = 3
_MAX_LISTED_CHECKS = 8


@dataclass(frozen=True)
class HistoryChart:
    chart: Chart
    caption: Sentence


@dataclass(frozen=True)
class CheckTable:
    rows: Sequence[Row]
    count: int

    @staticmethod
    def name(check: Row) -> Sentence:
        return name_check(check, starts_sentence=True) + say("{remarks}", remarks=list_remarks(check))


@dataclass(frozen=True)
class GateSection:
    # The periods that were judged, in words.
    periods: str
    histories: Sequence[HistoryChart]
    failed: CheckTable
    undecided: CheckTable
    headline: Headline | None
    finding: Finding


def build_gate_section(data: ReportData, limits: DisplayLimits) -> GateSection | None:
    if data.gates is None:
        return None
    verdicts, histories = data.gates.verdicts, data.gates.histories
    failed = verdicts.filter("is_failing")
    # The largest say most about what the gates cannot see.
    undecided = verdicts.filter(~pl.col("is_failing"), verdict="undecided")
    undecided = undecided.sort("rows", descending=True, nulls_last=True, maintain_order=True)
    passed = verdicts.filter(verdict="pass").height
    judged = verdicts[PERIOD].drop_nulls().unique().sort()
    periods = " to ".join(dict.fromkeys(map(format_text, (*judged.head(1), *judged.tail(1)))))

    failed_rows, undecided_rows = (_add_slices(data, table.head(limits.checks)) for table in (failed, undecided))

    lines = [_count_verdicts(periods, failed.height, passed, undecided.height)] if verdicts.height else []
    for check in failed_rows[:_MAX_NAMED_CHECKS]:
        history = next((each for each in histories if _identify(each.check) == _identify(check)), None)
        turn = describe_turn(history) if history else ()
        lines.append(join([describe_failure(check, with_period=len(judged) > 1), turn]))
    if others := failed_rows[_MAX_NAMED_CHECKS:]:
        lines.append(_list_checks("Also failed", others, failed.height - _MAX_NAMED_CHECKS, _MAX_LISTED_CHECKS))
    if undecided.height:
        lines.append(_list_checks("Undecided", undecided_rows, undecided.height, _MAX_NAMED_CHECKS))
    if data.gates.failures_outside or verdicts.is_empty():
        lines.append(_describe_failures_outside(data.gates.failures_outside))
    return GateSection(
        periods=periods,
        histories=[_draw_history(history) for history in histories],
        failed=CheckTable(failed_rows, failed.height),
        undecided=CheckTable(undecided_rows, undecided.height),
        headline=_write_headline(failed_rows[0], failed.height) if failed.height else None,
        finding=Finding("Gates", _choose_tone(failed.height, data.gates.failures_outside, passed), lines),
    )


def _add_slices(data: ReportData, checks: pl.DataFrame) -> list[Row]:
    """The checks, each with the page's `slice` that has its name, if there is one."""
    if checks.is_empty():
        return []
    by_name = {}
    for grouping, table in data.slices.items():
        # A gate names its keys in an order of its own.
        for keys in permutations(grouping) if len(grouping) <= _MAX_PERMUTED_KEYS else [grouping]:
            named = table.with_columns(format_slice(keys).alias(SLICE_NAME))
            for row in named.filter(pl.col(SLICE_NAME).is_in(checks["segment"].implode())).to_dicts():
                by_name[row[SLICE_NAME]] = Slice.from_row(row, grouping)
    rows = checks.to_dicts()
    for check in rows:
        is_whole_slice = check["where"] is None and check["candidate"] is None and check["store"] is None
        check["slice"] = by_name.get(check["segment"]) if is_whole_slice else None
    return [*rows]


def _choose_tone(failed: int, failed_outside: int, passed: int) -> Tone:
    if failed:
        return "bad"
    if failed_outside:
        return "warn"
    return "good" if passed else "plain"


def _identify(check: Row) -> tuple[object, ...]:
    return check["gate"], check["metric"], check["segment"], check[PERIOD], check["store"]


def _write_headline(first: Row, count: int) -> Headline:
    template = "{count} failed: {check}" if count == 1 else "{count} failed, among them {check}"
    return Headline(say(template, count=pluralize(count, "gate check"), check=name_check(first)), first["metric"])


def _count_verdicts(periods: str, failed: int, passed: int, undecided: int) -> Sentence:
    return say(
        "{periods}{failed}, {passed} passed{undecided}.",
        periods=f"For {periods}: " if periods else "",
        failed=strong(f"{failed:,} failed" if failed else "none failed"),
        passed=f"{passed:,}",
        undecided=f" and {undecided:,} could not be decided" if undecided else "",
    )


def _list_checks(heading: str, checks: Sequence[Row], count: int, limit: int) -> Sentence:
    names = list(dict.fromkeys(map(name_check, checks)))[:limit]
    more = f"; and {count - len(names):,} more" if count > len(names) else ""
    return say("{heading}: {names}{more}.", heading=heading, names=join(names, "; "), more=more)


def _describe_failures_outside(count: int) -> Sentence:
    left_out = "Checks that judge rows outside this report's filter are left out"
    return say(
        "{left_out}. Of those, {count} failed.", left_out=left_out, count=strong(f"{count:,}") if count else "none"
    )


def _draw_history(history: GateHistory) -> HistoryChart:
    check = history.check
    title = "".join(words.text for words in name_check(check, starts_sentence=True))
    points = [_make_point(row, history) for row in history.line.to_dicts()]
    view = build_trend_view(
        points,
        TimeAxis(history.line[PERIOD]),
        history.metric.range if history.metric else NON_NEGATIVE,
        limits=[history.limit],
        turned_at=history.turn.period if history.turn and history.turn.periods_before else None,
    )
    return HistoryChart(Chart("trend", title, {FIXED_VIEW: view}), join(_write_caption(history)))


def _write_caption(history: GateHistory) -> list[Sentence]:
    limit = f"{'at least' if history.is_minimum else 'at most'} {format_limit(history)}"
    sentences = [say("The gate “{gate}” wants {limit}", gate=quote(history.check["gate"], 120), limit=limit)]
    if history.is_from_baseline:
        sentences[0] += say(", given its baseline of {value}", value=format_number(history.check["reference"]))
    sentences[0] += say(".")
    if history.check["value"] is None:
        sentences.append(say("The judged period has no figure: {reason}.", reason=quote(history.check["reason"], 200)))
    sentences.append(describe_turn(history))
    if history.is_from_verdicts:
        kind = "estimates" if history.is_estimated else "figures"
        sentences.append(say("These are the {kind} that it judged.", kind=kind))
    elif history.window > 1:
        sentences.append(say("It pools {window} periods, which are drawn one by one.", window=str(history.window)))
    return sentences


def _make_point(row: Row, history: GateHistory) -> Point:
    figure = format_with_interval({"value": row["value"], "value_low": row["low"], "value_high": row["high"]}, "value")
    remarks = [
        *([] if row["rows"] is None else [f"n = {row['rows']:,}"]),
        *(["provisional"] if row[PROVISIONAL] else []),
        *(["an estimate"] if history.is_estimated else []),
    ]
    return {
        "time": to_milliseconds(row[PERIOD]),
        "series": 0,
        "value": row["value"],
        "low": row["low"],
        "high": row["high"],
        "provisional": bool(row[PROVISIONAL]),
        "uncertain": bool(row[PROVISIONAL]),
        "tooltip": ", ".join([f"{format_text(row[PERIOD])}: {figure}", *remarks]),
    }
