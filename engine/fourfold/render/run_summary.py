"""A run's outcome in words, and as one JSON object."""

import io
import json
from collections.abc import Sequence

import polars as pl

from fourfold.binding.periods import PERIOD, UNDATED
from fourfold.formulas.columns import CELLS
from fourfold.jobs.run import Outcome
from fourfold.notes import plural
from fourfold.render.data_formats import write_result
from fourfold.render.terminal.table_layout import paragraph, table_text
from fourfold.render.terminal.verdict_text import verdicts_text

_UNSHOWN = (*CELLS, "n_scored")
_ACTIONS = {
    "added": "Added {periods}: {after}.",
    "appended": "An addition to {periods}: late rows take {before} to {after}.",
    "replaced": "A replacement in {periods}: new files took the place of vanished ones, with {change}.",
    "recounted": "Counted {periods} again: {change}.",
    "expired": "Files expired in {periods}. The store keeps their counts.",
    "emptied": "Dropped {periods}: rewritten files no longer hold those {before}.",
    "forgotten": "Forgot {periods}: {before}.",
}


def _periods(names: Sequence[str]) -> str:
    if len(names) <= 3:
        return ", ".join(names)
    dated = [name for name in names if name != UNDATED]
    return f"{plural(len(dated), 'period')} from {dated[0]} to {dated[-1]}" + " and undated rows" * (UNDATED in names)


def run_text(outcome: Outcome) -> str:
    read = f"{plural(outcome.files_read, 'file')} ({plural(outcome.rows_read, 'row')})"
    read += f" and {plural(outcome.label_files_read, 'label file')}" * bool(outcome.label_files_read)
    unchanged = f"{plural(outcome.files_unchanged, 'file')} unchanged"
    is_idle = not outcome.files_read and not outcome.label_files_read
    lines = [f"Nothing new to read; {unchanged}." if is_idle else f"Read {read}; {unchanged}."]
    for action, sentence in _ACTIONS.items():
        if (rows := outcome.changes.filter(pl.col("action") == action)).height:
            before, after = (plural(int(rows[name].sum()), "row") for name in ("rows_before", "rows_after"))
            change = f"{after}, as before" if before == after else f"{after} instead of {before}"
            periods = _periods(rows["period"].to_list())
            lines.append(sentence.format(periods=periods, before=before, after=after, change=change))
    holds = f"The store {'would hold' if outcome.dry_run else 'holds'}"
    lines.append(f"{holds} {_periods(outcome.periods) or 'no periods'}.")
    if outcome.provisional:
        lines.append(f"Provisional, while labels may still arrive: {_periods(outcome.provisional)}.")
    if outcome.dry_run:
        lines = ["This is a dry run: nothing is written, and no gate is judged.", *lines]
    if outcome.report is not None:
        lines.append(f"Wrote {outcome.report}.")
    blocks = ["\n".join(map(paragraph, lines))]
    if outcome.recent.height:
        # Without the table's remarks, which are about evaluate's options.
        blocks.append(table_text(outcome.recent.drop(_UNSHOWN, strict=False), [PERIOD]).partition("\n\n")[0])
    if outcome.gates.height:
        blocks.append(verdicts_text(outcome.gates, outcome.strict))
    return "\n\n".join(blocks)


def _rows(table: pl.DataFrame) -> str:
    write_result(table, "json", buffer := io.BytesIO())
    return buffer.getvalue().decode().strip()


def run_json(outcome: Outcome) -> str:
    names = ("files_read", "files_unchanged", "label_files_read", "rows_read", "dry_run", "failed", "provisional")
    members = {name: json.dumps(getattr(outcome, name)) for name in names}
    members |= {"periods_stored": str(len(outcome.periods))}
    members |= {"changes": _rows(outcome.changes), "gates": _rows(outcome.gates)}
    return "{" + ",\n".join(f'"{name}": {text}' for name, text in members.items()) + "}"
