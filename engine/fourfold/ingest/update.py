"""Bringing a store up to date with its job's log, in one commit."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass

import polars as pl

from fourfold.analysis.gates.gate_options import parse_gates
from fourfold.binding.periods import UNDATED, span_of
from fourfold.errors import FourfoldError, listing
from fourfold.ingest.commit import stored
from fourfold.ingest.count_files import Intake, has_no_rows
from fourfold.ingest.label_files import arriving_labels
from fourfold.ingest.reconcile import Change, Revision
from fourfold.ingest.request import Files, Listing, Window, version_of
from fourfold.ingest.store_spec import READ_AFTERWARDS, check_metrics, definition_of, differences, refusal, renewed
from fourfold.ingest.succession import Choice, rows_of
from fourfold.inputs.log import Log
from fourfold.inputs.opening import NoRowsError, no_rows
from fourfold.jobs.job_file import Job
from fourfold.notes import note, plural
from fourfold.store.ledger import Ledger, Seen, among
from fourfold.store.manifest import Manifest
from fourfold.store.reader import Snapshot
from fourfold.store.writer import Writer

# In place of a window: none of the file's periods is up to date, since labels have arrived for it.
_STALE = "stale"


@dataclass(frozen=True)
class Request:
    """What `run` was asked, with periods as the ranges of their names."""

    window: Window
    rebuild: bool
    spans: Mapping[str, Sequence[tuple[str, str]]]

    @classmethod
    def of(cls, job: Job, since: object, until: object, rebuild: bool, **named: Iterable[object]) -> "Request":
        length = job.length
        spans = {
            name: [span_of(f"--{name}", value, length, whole=name != "append") for value in values]
            for name, values in named.items()
        }
        for (a, b), (c, d) in ((one, other) for one in spans["replace"] for other in spans["append"]):
            if max(a, c) <= min(b, d):
                raise FourfoldError(f"{max(a, c)} is given to both --replace and --append. Choose one.")
        return cls(Window.of(since, until, length), rebuild, spans)

    def named(self, option: str, periods: Collection[str]) -> set[str]:
        chosen = set()
        for first, last in self.spans[option]:
            chosen |= (found := {period for period in periods if first <= period <= last})
            if not found:
                note(f"--{option} {first if first == last else f'{first}..{last}'} names no period of the store.")
        return chosen


@dataclass(frozen=True)
class Update:
    manifest: Manifest
    files_read: int
    files_unchanged: int
    label_files_read: int
    rows_read: int
    changes: tuple[Change, ...]


def listed(job: Job, manifest: Manifest, request: Request) -> Listing | None:
    """The job's files, or None where periods are to be forgotten and the log is gone."""
    try:
        files = Listing.of(job)
    except FourfoldError as error:
        if not (request.spans["forget"] and manifest.periods):
            raise
        note(f"The log was not read. {error}")
        return None
    if not files.logs:
        if not manifest.periods:
            raise NoRowsError(f"The log is empty: {listing(job.log)} holds no data files. Check the job's log.")
        note(f"{listing(job.log)} holds no data files. The store keeps its history.")
    return files


def update(job: Job, snapshot: Snapshot, request: Request, writer: Writer | None) -> Update:
    """With no writer, everything is counted and checked, and nothing is kept."""
    old, window = snapshot.manifest, request.window
    if (changed := differences(job, old)) and not request.rebuild:
        raise refusal(job, changed)
    if changed and window.name:
        raise FourfoldError("The job has changed, so every period must be rebuilt. Leave out --since and --until.")
    is_recast = bool(changed.keys() - READ_AFTERWARDS) or (not old.periods and old.definition != definition_of(job))
    again = request.rebuild or is_recast
    files, ledger = listed(job, old, request), Ledger.of(snapshot)
    with ExitStack() as stack:
        scratch = stack.enter_context(Log(job.settings))
        intake = Intake(job, scratch, old.generation + 1, ledger.next_share, None, (), {})
        if old.recipe is not None and not is_recast:
            intake.recipe, intake.columns = renewed(old.recipe, job), old.columns
            intake.key_types, intake.parts = dict(old.key_types), list(old.parts)
            _check_job(intake)
        logs = files.logs if files else {}
        seen = {name: each for name, each in ledger.logs.items() if name in logs or files is None}
        labels = None
        if job.label_log:
            is_rekeyed = bool(changed.keys() & {"id", "label", "order_by"}) or not old.periods
            labels = stack.enter_context(arriving_labels(job, snapshot, scratch, {} if is_rekeyed else ledger.labels))
            intake.join = labels.join
            if is_rekeyed and files and (lost := sum(name not in files.labels for name in ledger.labels)):
                note(f"The labels of {plural(lost, 'expired label file')} no longer count, since [labels] has changed.")
            if files:
                labels.read(files.labels, again=again or old.definition.get("order_by") != job.settings.order_by)
                seen |= {name: seen[name]._replace(partly=_STALE) for name in labels.touched(logs) & seen.keys()}
        due = {name: file for name, file in logs.items() if again or not window.has_read(seen.get(name), file)}
        period, length = str(job.settings.period), job.length
        unread = {name: file for name, file in due.items() if not window.rules_out(file, period, length)}
        if intake.recipe is None and due:
            intake.settle_recipe(unread or due)
            _check_job(intake)
        if intake.recipe is None:
            raise FourfoldError("The job has changed, and its log holds no files to count again. Name a new store.")
        intake.read(unread)
        if unsteady := sorted(intake.unsteady | (labels.unsteady if labels else set())):
            note(f"{listing(unsteady, 3)} changed while being read, and will be read by the next run.")
        revision = _revised(snapshot, ledger, intake, request, logs if files else None, is_recast)
        if is_recast:
            _check_nothing_is_left(revision, changed)
        if not old.generation and not revision.after:
            raise NoRowsError(f"The log has no rows in {window.name}.") if window.name else no_rows(job.settings)
        outside = {share.file for share in intake.shares if share.period not in window}
        outside |= {share.file for share in ledger.where(among("file", intake.done)) if share.period not in window}
        seen |= {name: Seen(version_of(logs[name]), window.name if name in outside else None) for name in intake.done}
        shares = ledger.shares_with(revision.after.keys(), (each for kept in revision.after.values() for each in kept))
        manifest = stored(revision, Ledger(shares, seen, labels.seen if labels else {}), labels, writer)
    if undated := rows_of(share for share in intake.shares if share.period == UNDATED):
        note(f"{plural(undated, 'row')} had no date. The store keeps such rows under a null period.")
    return Update(
        manifest,
        files_read=len(intake.done),
        files_unchanged=len(logs) - len(due),
        label_files_read=labels.files_read if labels else 0,
        rows_read=rows_of(intake.shares),
        changes=tuple(revision.changes),
    )


def _check_job(intake: Intake) -> None:
    assert intake.recipe is not None
    check_metrics(intake.job, intake.recipe)
    parse_gates(intake.job.gate_tables, intake.recipe.key_names)


def _revised(
    snapshot: Snapshot, ledger: Ledger, intake: Intake, request: Request, logs: Files | None, is_recast: bool
) -> Revision:
    is_live, old = pl.col("vanished") == 0, snapshot.manifest
    gone = {share.file for share in ledger.where(is_live & ~among("file", logs))} if logs is not None else set()
    # A file that has been emptied is as good as gone: an empty log never empties the store.
    barren = ledger.where(is_live & among("file", intake.done - {share.file for share in intake.shares}))
    gone |= {name for name in {share.file for share in barren} if logs and has_no_rows(logs[name], intake.job)}
    gone |= _rotated(ledger, logs or {}) & intake.done
    touched = {share.period for share in (*intake.shares, *ledger.where(is_live & among("file", gone | intake.done)))}
    known = touched | old.periods.keys()
    choices: dict[str, Choice] = dict.fromkeys(request.named("replace", known), "replace")
    choices |= dict.fromkeys(request.named("append", known), "append")
    forgotten = request.named("forget", known)
    periods = {period for period in touched | choices.keys() if period in request.window} | forgotten
    revision = Revision(snapshot, ledger, intake, intake.done - gone, gone, is_recast)
    revision.decide(periods, choices, forgotten)
    if is_recast or revision.widens:
        revision.carry_over(old.periods.keys() - periods)
    return revision


def _rotated(ledger: Ledger, logs: Files) -> set[str]:
    """Names that a file has moved onto or away from, as when logs rotate. What they held was not rewritten."""
    now = {name: version_of(file) for name, file in logs.items()}
    left = {seen.version: name for name, seen in ledger.logs.items() if now.get(name) != seen.version}
    was = {name: seen.version for name, seen in ledger.logs.items()}
    moves = [(left[version], name) for name, version in now.items() if version in left and was.get(name) != version]
    return {name for move in moves for name in move}


def _check_nothing_is_left(revision: Revision, changed: Mapping[str, str]) -> None:
    """Counts of two definitions never share a store."""
    new = {share.share for share in revision.intake.shares}
    if left := sorted(period for period, kept in revision.after.items() if any(s.share not in new for s in kept)):
        span = left[0] if len(left) == 1 else f"{left[0]}..{left[-1 - (left[-1] == UNDATED)]}"
        raise FourfoldError(
            f"The job has changed ({'; '.join(changed.values())}), and {plural(len(left), 'period')} cannot be "
            f"counted again, since files have expired or could not be read: {listing(left, 4)}. Keep this store and "
            f"name a new one in the job, or give them up with --rebuild --forget {span}."
        )
