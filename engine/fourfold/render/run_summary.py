"""A run's outcome for the terminal, in Markdown, and as one JSON object."""

import io
import json
from collections.abc import Callable, Mapping

import polars as pl

from fourfold.analysis.estimate import BLIND_SPOTS
from fourfold.analysis.gates.verdicts import IS_FAILING, name_periods
from fourfold.analysis.results import N_SCORED
from fourfold.analysis.run_outcome import NewestPeriod, Outcome
from fourfold.binding.periods import PERIOD, describe_periods
from fourfold.formulas.columns import CELLS
from fourfold.formulas.label_free import N_PREDICTED, N_WITH_SCORE
from fourfold.phrases import pluralize
from fourfold.render.backtest_text import describe_backtest, format_backtest
from fourfold.render.data_formats import escape_markdown, write_result
from fourfold.render.terminal.screen import wrap_paragraph
from fourfold.render.terminal.table_layout import format_table
from fourfold.render.terminal.verdict_text import format_verdicts
from fourfold.render.verdict_wording import describe_conclusion, name_gate_status

_HIDDEN_COLUMNS = (*CELLS, N_SCORED, N_PREDICTED, N_WITH_SCORE)
_FAILURE_COLUMNS = ("gate", "period", "segment", "metric", "verdict", "reason")
_MAX_MARKDOWN_FAILURES = 100
_SENTENCES_BY_ACTION = {
    "added": "Added {periods}: {after}.",
    "appended": "An addition to {periods}: late rows take {before} to {after}.",
    "replaced": "A replacement in {periods}: new files took the place of vanished ones, with {change}.",
    "recounted": "Counted {periods} again: {change}.",
    "expired": "Files expired in {periods}. The store keeps their counts.",
    "emptied": "Dropped {periods}: rewritten files no longer hold those {before}.",
    "restored": "Brought replaced counts back in {periods}: {change}.",
    "forgotten": "Forgot {periods}: {before}.",
}

_DATABASE_SENTENCES = _SENTENCES_BY_ACTION | {
    "expired": "Rows or labels of {periods} have expired. The store keeps their counts.",
    "emptied": "Dropped {periods}: the table no longer holds those {before}.",
}


def format_run_summary(outcome: Outcome) -> str:
    """What the run did, the metrics of the latest periods, and the verdicts."""
    if outcome.backtest is not None:
        return format_backtest(outcome)
    blocks = ["\n".join(map(wrap_paragraph, _describe_run(outcome)))]
    if outcome.recent.height:
        # A footnote would be about options that `run` does not have.
        blocks.append(format_table(outcome.recent.drop(_HIDDEN_COLUMNS, strict=False), [PERIOD], footnote=False))
    if outcome.newest is not None:
        blocks.append(wrap_paragraph(_describe_newest(outcome.newest)))
        if outcome.newest.estimates.height:
            blocks.append(format_table(outcome.newest.estimates, ["metric"], footnote=False))
            blocks.append("\n".join(map(wrap_paragraph, _qualify_estimates(outcome.newest))))
    if outcome.gates.height:
        blocks.append(format_verdicts(outcome.gates))
    return "\n\n".join(blocks)


def _describe_newest(newest: NewestPeriod) -> str:
    figures = [pluralize(newest.rows, "row")]
    if newest.baseline_rows is not None:
        figures[-1] += f" (usually {newest.baseline_rows:,})"
    if newest.flag_rate is not None:
        figures.append(f"a flag rate of {newest.flag_rate:.3g}")
        if newest.baseline_flag_rate is not None:
            figures[-1] += f" (usually {newest.baseline_flag_rate:.3g})"
    if newest.score_drift is not None:
        figures.append(f"a score drift of {newest.score_drift:.2g}")
    against = ""
    if newest.baseline_periods:
        against = f", against the {pluralize(newest.baseline_periods, 'period')} before it"
    sentence = f"{newest.period}{against}: {', '.join(figures)}."
    return f"{sentence} Its labels are not in yet, so these are estimates:" if newest.estimates.height else sentence


def _qualify_estimates(newest: NewestPeriod) -> list[str]:
    legend = 'error is the mean error in a backtest, and unchanged_error that of "nothing changed".'
    return [legend, *newest.estimate_warnings, BLIND_SPOTS]


def _describe_run(outcome: Outcome) -> list[str]:
    sentences = []
    if outcome.dry_run:
        sentences.append("This is a dry run: nothing is changed.")
    sentences.append(_describe_files(outcome))
    sentences += _describe_changes(outcome)
    verb = "would hold" if outcome.dry_run else "holds"
    sentences.append(f"The store {verb} {describe_periods(outcome.periods)}.")
    if outcome.provisional:
        sentences.append(f"Provisional, while labels may still arrive: {describe_periods(outcome.provisional)}.")
    if outcome.judged:
        sentences.append(f"Judged {describe_periods(outcome.judged)}.")
    sentences += [f"Wrote {path}." for path in (outcome.export, outcome.report) if path is not None]
    return sentences


def _describe_files(outcome: Outcome) -> str:
    if outcome.table is not None:
        return f"Counted {pluralize(outcome.rows_read, 'row')} of the table {outcome.table}."
    unchanged = f"{pluralize(outcome.files_unchanged, 'file')} unchanged"
    if not outcome.files_read and not outcome.label_files_read:
        return f"Nothing new to read; {unchanged}."
    read = f"{pluralize(outcome.files_read, 'file')} ({pluralize(outcome.rows_read, 'row')})"
    if outcome.label_files_read:
        read += f" and {pluralize(outcome.label_files_read, 'label file')}"
    return f"Read {read}; {unchanged}."


def _describe_changes(outcome: Outcome) -> list[str]:
    """A sentence for each action that some period had."""
    sentences = []
    for action, sentence in (_SENTENCES_BY_ACTION if outcome.table is None else _DATABASE_SENTENCES).items():
        changed = outcome.changes.filter(pl.col("action") == action)
        if changed.is_empty():
            continue
        before = pluralize(int(changed["rows_before"].sum()), "row")
        after = pluralize(int(changed["rows_after"].sum()), "row")
        change = f"{after}, as before" if before == after else f"{after} instead of {before}"
        periods = describe_periods(changed["period"].to_list())
        sentences.append(sentence.format(periods=periods, before=before, after=after, change=change))
    return sentences


def format_run_markdown(outcome: Outcome) -> str:
    """The same as the summary, for a pull request or a CI job's page. Each failing check has a row."""
    if outcome.backtest is not None:
        table = outcome.backtest.with_columns(pl.col("failed_periods").list.join(", "))
        return f"{escape_markdown(describe_backtest(outcome))}\n\n{_format_as(table, 'markdown')}"
    blocks = [escape_markdown(" ".join(_describe_run(outcome)))]
    if outcome.recent.height:
        blocks.append(_format_as(outcome.recent.drop(_HIDDEN_COLUMNS, strict=False), "markdown"))
    if outcome.newest is not None:
        blocks.append(escape_markdown(_describe_newest(outcome.newest)))
        if outcome.newest.estimates.height:
            blocks.append(_format_as(outcome.newest.estimates, "markdown"))
            blocks.append(escape_markdown(" ".join(_qualify_estimates(outcome.newest))))
    if outcome.gates.height:
        blocks.append(f"**{escape_markdown(describe_conclusion(outcome.gates))}**")
        blocks.append(_format_as(_count_checks(outcome.gates), "markdown"))
    failing = outcome.gates.filter(IS_FAILING).with_columns(name_periods(outcome.gates))
    if failing.height:
        blocks.append(_format_as(failing.select(_FAILURE_COLUMNS).head(_MAX_MARKDOWN_FAILURES), "markdown"))
    if failing.height > _MAX_MARKDOWN_FAILURES:
        blocks.append(f"… and {failing.height - _MAX_MARKDOWN_FAILURES:,} more.")
    return "\n\n".join(blocks)


def _count_checks(verdicts: pl.DataFrame) -> pl.DataFrame:
    """A row for each gate."""
    rows = []
    for checks in verdicts.partition_by("gate"):
        counts = {verdict: checks.filter(verdict=verdict).height for verdict in ("pass", "fail", "undecided")}
        rows.append({"gate": checks["gate"][0], "status": name_gate_status(checks), **counts})
    return pl.DataFrame(rows)


def format_run_json(outcome: Outcome) -> str:
    """One object, with a line for each member. Its tables are written as `--format json` writes any."""
    values: dict[str, object] = {
        "files_read": outcome.files_read,
        "files_unchanged": outcome.files_unchanged,
        "label_files_read": outcome.label_files_read,
        "rows_read": outcome.rows_read,
        "dry_run": outcome.dry_run,
        "failed": outcome.failed,
        "provisional": outcome.provisional,
        "periods_stored": len(outcome.periods),
        "judged": outcome.judged,
        "newest": None,
    }
    estimates = pl.DataFrame()
    if outcome.newest is not None:
        estimates = outcome.newest.estimates
        values["newest"] = {name: value for name, value in vars(outcome.newest).items() if name != "estimates"}
    members = [f'"{name}": {json.dumps(value)}' for name, value in values.items()]
    tables = {"changes": outcome.changes, "metrics": outcome.recent, "estimates": estimates, "gates": outcome.gates}
    if outcome.backtest is not None:
        tables["backtest"] = outcome.backtest
    members += [f'"{name}": {_format_as(table, "json")}' for name, table in tables.items()]
    return "{" + ",\n".join(members) + "}"


def format_run_json_line(outcome: Outcome) -> str:
    """The same object on one line, so that runs can be appended to one file. JSON has no line break inside text."""
    return format_run_json(outcome).replace("\n", " ")


def _format_as(table: pl.DataFrame, format_name: str) -> str:
    buffer = io.BytesIO()
    write_result(table, format_name, buffer)
    return buffer.getvalue().decode().strip()


RUN_FORMATS: Mapping[str, Callable[[Outcome], str]] = {
    "table": format_run_summary,
    "json": format_run_json,
    "jsonl": format_run_json_line,
    "markdown": format_run_markdown,
}
