"""A job's late labels: copies that outlive their files, and the predictions that new ones touch."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import polars as pl

from fourfold.engines.base import Engine
from fourfold.engines.label_join import (
    ID,
    ORDER,
    join_labels,
    joining,
    label_rows,
    label_settings,
    log_ids,
    note_unmatched,
    one_label_each,
    rows_in,
)
from fourfold.errors import FourfoldError
from fourfold.formulas.columns import LABEL
from fourfold.ingest.count_files import blame, numbered
from fourfold.ingest.request import Files, Listing, changed_between, version_of
from fourfold.inputs.files import LogFile
from fourfold.inputs.log import Log
from fourfold.inputs.opening import NoRowsError, mentioned, open_files
from fourfold.inputs.source import Shard
from fourfold.ir.expressions import call, column
from fourfold.ir.queries import Query, union
from fourfold.jobs.job_file import Job
from fourfold.notes import note, plural, progress
from fourfold.store.ledger import SHARE, Seen
from fourfold.store.reader import Snapshot

_FOUND = "ff_found"
# Above every generation, which is what ranks the copy of a vanished file.
_LIVE = 1 << 40


@dataclass
class ArrivingLabels:
    """`seen` becomes the ledger's record of label files, and `drafts` are the new copies, by name, yet to be stored."""

    job: Job
    snapshot: Snapshot
    scratch: Log
    engine: Engine
    stack: ExitStack
    seen: dict[str, Seen]
    drafts: dict[str, Path] = field(default_factory=dict)
    files_read: int = 0
    unsteady: set[str] = field(default_factory=set)
    _withdrawn: list[str] = field(default_factory=list)

    def read(self, files: Files, *, again: bool) -> None:
        """Copy what matters of each new or rewritten file. A vanished file's labels go on counting."""
        new = {
            name: file
            for name, file in files.items()
            if again or name not in self.seen or self.seen[name].version != version_of(file)
        }
        copies = {}
        for done, (name, file) in enumerate(new.items()):
            progress("Reading labels", done / len(new))
            try:
                copies[name] = self._copied(file)
            except FourfoldError as error:
                if changed_between({name: file}, Listing.of(self.job).labels):
                    self.unsteady.add(name)
                else:
                    blame(file, error, self.job)
        self.unsteady |= changed_between(new, Listing.of(self.job).labels) if new else set()
        for name in [name for name in copies if name not in self.unsteady]:
            copy, path = self.seen.get(name, Seen(None)).copy, copies[name]
            if path is not None:  # An emptied file withdraws nothing, as an empty log empties no store.
                self._withdrawn += [copy] if copy else []
                copy = f"labels.{self.snapshot.manifest.generation + 1}.{len(self.drafts)}.parquet"
                self.drafts[copy] = path
            self.seen[name] = Seen(version_of(new[name]), copy=copy)
            self.files_read += 1
        for name in self.seen.keys() - files.keys():
            # Under another name, since a new file of the same name would be no rewrite of this one.
            if (seen := self.seen.pop(name)).copy is not None:
                self.seen[seen.copy] = Seen(None, copy=seen.copy)

    def _copied(self, file: LogFile) -> Path | None:
        # The copies are the store's, so they are made on this machine whatever the engine.
        settings = replace(label_settings(self.job.settings), engine="duckdb", master=None)
        path = Path(self.scratch.scratch_path())
        try:
            with open_files([file], settings) as labels, joining(labels) as engine:
                engine.shard_of(label_rows(engine, labels)).lazy([ID, LABEL, ORDER]).sink_parquet(path)
        except NoRowsError:
            return None
        return path if pl.scan_parquet(path, glob=False).head(1).collect().height else None

    def _rows(self, copies: Mapping[str, int]) -> Query:
        """The rows of some copies, each with the number given for it as SHARE."""
        paths = {name: self.drafts.get(name) or Path(self.snapshot.path(name)) for name in copies}
        if not paths:
            empty = pl.DataFrame(schema={ID: pl.String, LABEL: pl.String, ORDER: pl.Int64})
            empty.write_parquet(path := Path(self.scratch.scratch_path()))
            paths, copies = {"": path}, {"": 0}
        files = [numbered(LogFile(str(path), path.stat().st_size, ""), copies[name]) for name, path in paths.items()]
        log = self.stack.enter_context(open_files(files, label_settings(self.job.settings), lambda _: True))
        log.kind(ORDER)  # Refuses times in one file beside numbers in another.
        rows = union([self.engine.source(shard, [ID, LABEL, ORDER, SHARE]) for shard in log.shards])
        return rows.add({SHARE: column(SHARE).cast("integer")})

    @cached_property
    def labels(self) -> Shard:
        """One label for each id. Files that are still there overrule vanished ones, and those the ones before."""
        held = [seen for seen in self.seen.values() if seen.copy]
        ranks = {str(seen.copy): _LIVE if seen.version else int(str(seen.copy).split(".")[1]) for seen in held}
        return one_label_each(self.engine, self._rows(ranks), [SHARE] * (len(set(ranks.values())) > 1))

    def join(self, log: Log) -> None:
        is_mentioned = mentioned(log.settings)
        with joining(log) as engine:
            join_labels(engine, log, self.labels, lambda name: name == SHARE or is_mentioned(name))

    def _note_withdrawn(self, ids: Query) -> None:
        """A file that is overwritten with each day's labels alone would otherwise lose the earlier ones unseen."""
        if not self._withdrawn:
            return
        now = ids.group([ID], {_FOUND: call("count")}).join(self.engine.source(self.labels, [ID, LABEL]), [ID])
        if count := rows_in(self.engine, now.where(column(LABEL).is_null())):
            note(f"Rewritten label files withdrew {plural(count, 'label')}. To add labels, put them in a new file.")

    def touched(self, logs: Files) -> set[str]:
        """The log's files that hold a prediction whose label has arrived or changed. It reads only their ids."""
        if not self.drafts:
            return set()
        _ = self.labels  # Conflicts are errors whether or not a prediction matches.
        expired = [seen.copy for seen in self.seen.values() if seen.copy and seen.version is None]
        copies = [*self.drafts, *self._withdrawn, *expired]
        news, changes = len(self.drafts), len(self.drafts) + len(self._withdrawn)
        ids = self._rows({name: number for number, name in enumerate(copies)})
        ids = ids.select([ID], {"ff_copy": column(SHARE)})
        new_ids = ids.where(column("ff_copy") < news).group([ID], {"ff_rows": call("count")}).select([ID])
        self._note_withdrawn(ids.where((column("ff_copy") >= news) & (column("ff_copy") < changes)))
        names, why = list(logs), " (its log may have expired, or not be there yet)"
        settings = replace(label_settings(self.job.settings), skip_unreadable=True)
        with ExitStack() as stack:
            try:
                given = [numbered(file, number) for number, file in enumerate(logs.values())]
                log = stack.enter_context(
                    open_files(given, settings, lambda name: name.casefold() in str(settings.id).casefold())
                )
            except FourfoldError:
                note_unmatched(rows_in(self.engine, new_ids), why)
                return set(logs)  # There are none, or counting them will say what is wrong.
            progress("Matching labels")
            met = self.engine.shard_of(log_ids(self.engine, log, [SHARE]).join(ids, [ID], "inner"))
            matches = self.engine.source(met, [ID, SHARE, "ff_copy"])
            pairs = self.engine.run(matches.group([SHARE, "ff_copy"], {_FOUND: call("count")}))
            found = matches.group([ID], {_FOUND: call("count")})
            note_unmatched(rows_in(self.engine, new_ids.join(found, [ID]).where(column(_FOUND).is_null())), why)
            skipped = {file.path for file in log.skipped}
        # A vanished file's labels are of no more use once the last of their predictions has expired.
        for number in set(range(changes, len(copies))) - set(pairs["ff_copy"]) if not skipped else ():
            del self.seen[copies[number]]
        touched = {names[int(number)] for number in pairs.filter(pl.col("ff_copy") < changes)[SHARE].unique()}
        return touched | {name for name, file in logs.items() if file.path in skipped}


@contextmanager
def arriving_labels(job: Job, snapshot: Snapshot, scratch: Log, seen: Mapping[str, Seen]) -> Iterator[ArrivingLabels]:
    with ExitStack() as stack:
        yield ArrivingLabels(job, snapshot, scratch, stack.enter_context(joining(scratch)), stack, dict(seen))
