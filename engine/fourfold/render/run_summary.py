"""A run's outcome in words, and as one JSON object."""

import io
import json
from collections.abc import Sequence

import polars as pl

from fourfold.analysis.run_outcome import Outcome
from fourfold.binding.periods import PERIOD, UNDATED
from fourfold.formulas.columns import CELLS
from fourfold.phrases import pluralize
from fourfold.render.data_formats import write_result
from fourfold.render.terminal.screen import wrap_paragraph
from fourfold.render.terminal.table_layout import format_table
from fourfold.render.terminal.verdict_text import format_verdicts

_HIDDEN_COLUMNS = (*CELLS, "n_scored")
_MAX_LISTED_PERIODS = 3
_SENTENCES_BY_ACTION = {
    "added": "Added {periods}: {after}.",
    "appended": "An addition to {periods}: late rows take {before} to {after}.",
    "replaced": "A replacement in {periods}: new files took the place of vanished ones, with {change}.",
    "recounted": "Counted {periods} again: {change}.",
    "expired": "Files expired in {periods}. The store keeps their counts.",
    "emptied": "Dropped {periods}: rewritten files no longer hold those {before}.",
    "forgotten": "Forgot {periods}: {before}.",
}


def format_run_summary(outcome: Outcome) -> str:
    """What the run did, the metrics of the latest periods, and the verdicts."""
    blocks = ["\n".join(map(wrap_paragraph, _describe_run(outcome)))]
    if outcome.recent.height:
        # A footnote would be about options that `run` does not have.
        blocks.append(format_table(outcome.recent.drop(_HIDDEN_COLUMNS, strict=False), [PERIOD], footnote=False))
    if outcome.gates.height:
        blocks.append(format_verdicts(outcome.gates, outcome.strict))
    return "\n\n".join(blocks)


def _describe_run(outcome: Outcome) -> list[str]:
    sentences = []
    if outcome.dry_run:
        sentences.append("This is a dry run: nothing is written, and no gate is judged.")
    sentences.append(_describe_files(outcome))
    sentences += _describe_changes(outcome.changes)
    verb = "would hold" if outcome.dry_run else "holds"
    sentences.append(f"The store {verb} {_describe_periods(outcome.periods)}.")
    if outcome.provisional:
        sentences.append(f"Provisional, while labels may still arrive: {_describe_periods(outcome.provisional)}.")
    if outcome.report is not None:
        sentences.append(f"Wrote {outcome.report}.")
    return sentences


def _describe_files(outcome: Outcome) -> str:
    unchanged = f"{pluralize(outcome.files_unchanged, 'file')} unchanged"
    if not outcome.files_read and not outcome.label_files_read:
        return f"Nothing new to read; {unchanged}."
    read = f"{pluralize(outcome.files_read, 'file')} ({pluralize(outcome.rows_read, 'row')})"
    if outcome.label_files_read:
        read += f" and {pluralize(outcome.label_files_read, 'label file')}"
    return f"Read {read}; {unchanged}."


def _describe_changes(changes: pl.DataFrame) -> list[str]:
    """A sentence for each action that some period had."""
    sentences = []
    for action, sentence in _SENTENCES_BY_ACTION.items():
        changed = changes.filter(pl.col("action") == action)
        if changed.is_empty():
            continue
        before = pluralize(int(changed["rows_before"].sum()), "row")
        after = pluralize(int(changed["rows_after"].sum()), "row")
        change = f"{after}, as before" if before == after else f"{after} instead of {before}"
        periods = _describe_periods(changed["period"].to_list())
        sentences.append(sentence.format(periods=periods, before=before, after=after, change=change))
    return sentences


def _describe_periods(periods: Sequence[str]) -> str:
    if not periods:
        return "no periods"
    if len(periods) <= _MAX_LISTED_PERIODS:
        return ", ".join(periods)
    dated = [period for period in periods if period != UNDATED]
    span = f"{pluralize(len(dated), 'period')} from {dated[0]} to {dated[-1]}"
    return f"{span} and undated rows" if UNDATED in periods else span


def format_run_json(outcome: Outcome) -> str:
    """One object, with a line for each member. Its tables are written as `--format json` writes any."""
    values = {
        "files_read": outcome.files_read,
        "files_unchanged": outcome.files_unchanged,
        "label_files_read": outcome.label_files_read,
        "rows_read": outcome.rows_read,
        "dry_run": outcome.dry_run,
        "failed": outcome.failed,
        "provisional": outcome.provisional,
        "periods_stored": len(outcome.periods),
    }
    members = [f'"{name}": {json.dumps(value)}' for name, value in values.items()]
    members.append(f'"changes": {_format_table_json(outcome.changes)}')
    members.append(f'"gates": {_format_table_json(outcome.gates)}')
    return "{" + ",\n".join(members) + "}"


def _format_table_json(table: pl.DataFrame) -> str:
    buffer = io.BytesIO()
    write_result(table, "json", buffer)
    return buffer.getvalue().decode().strip()
