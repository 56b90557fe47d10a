"""Labels that arrive in files of their own: the store's copies of them, and the log's files that new ones affect.

A run copies the id, the label and the order of each label file into the store, with any columns that the job slices or
weighs by, so that its labels go on counting after it has expired.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import polars as pl

from fourfold.binding.open_log import keep_referenced_columns, open_files
from fourfold.binding.resolver import ColumnResolver
from fourfold.counts.spec import is_multiclass
from fourfold.engines.base import Engine
from fourfold.engines.label_join import note_unmatched_labels, open_join_engine, open_label_join, read_log_ids
from fourfold.engines.label_rows import (
    ORDER,
    bind_other_columns,
    compute_columns,
    deduplicate_labels,
    list_label_columns,
    read_label_rows,
    to_label_settings,
)
from fourfold.errors import FourfoldError
from fourfold.formulas.columns import LABEL
from fourfold.ingest.count_files import add_id_column, raise_unless_skipped
from fourfold.ingest.followed_tables import FollowedTable
from fourfold.ingest.request import (
    IngestRequest,
    NamedFiles,
    drop_table_files,
    find_changed_files,
    format_version,
    list_files,
)
from fourfold.inputs.column_filter import ALL_COLUMNS, ColumnFilter
from fourfold.inputs.files import LogFile
from fourfold.inputs.joined_columns import ID
from fourfold.inputs.log import Log
from fourfold.inputs.opening import NoRowsError
from fourfold.inputs.source import LocalSource, Source
from fourfold.inputs.tables.file_history import FileHistory
from fourfold.ir.expressions import column, count_rows
from fourfold.ir.queries import Query, union
from fourfold.notes import warn
from fourfold.options.keys import NO_COLUMNS, parse_keys, split_named_sql
from fourfold.phrases import pluralize
from fourfold.progress import report_progress
from fourfold.store.layout import CONTRIBUTION, name_new_file, parse_file_generation
from fourfold.store.ledger import FileRecord
from fourfold.store.reader import Snapshot

# The number of the copy that a label comes from.
_COPY = "ff_copy"
_FOUND = "ff_found"
# Copies of vanished files rank by their generation. This puts the files that are still there above them all.
_RANK_OF_LIVE_FILES = 1 << 40
_WHY_UNMATCHED = " (its log may have expired, or not be there yet)"


@contextmanager
def open_label_copies(
    request: IngestRequest, snapshot: Snapshot, records: Mapping[str, FileRecord]
) -> Iterator["LabelCopies"]:
    """Open the copies that `records` name, with an engine to join them. New copies last until the block ends.

    The snapshot is that of the run's draft, whose generation the new copies are named for.
    """
    with Log(request.settings) as empty_log, open_join_engine(empty_log) as engine, ExitStack() as open_logs:
        yield LabelCopies(request, snapshot, records, engine, open_logs)


class LabelCopies:
    """The store's copies of label files, during a run.

    Attributes:
        records: The ledger's records of the label files, as they are to be committed.
        new_copies: The local files that are yet to be stored, by their names in the store.
        files_read: How many label files were read.
        changed_files: The label files that changed while they were read, and so are left for the next run.
    """

    def __init__(
        self,
        request: IngestRequest,
        snapshot: Snapshot,
        records: Mapping[str, FileRecord],
        engine: Engine,
        open_logs: ExitStack,
    ) -> None:
        self._request = request
        self._settings = to_label_settings(request.settings)
        self._snapshot = snapshot
        self._engine = engine
        self._open_logs = open_logs
        # The earlier copies of files that were rewritten.
        self._outdated_copies: list[str] = []
        # Likewise those that a table's commits have replaced, which is meant to withdraw labels.
        self._replaced_copies: list[str] = []
        # The files that tables have had. No other file ever takes the name of one.
        self._table_files: set[str] = set()
        # One label for each id, by the other columns that come with it.
        self._labels: dict[tuple[str, ...], Source] = {}
        self._downloaded: dict[str, Path] = {}
        self.records = dict(records)
        self.new_copies: dict[str, Path] = {}
        self.files_read = 0
        self.changed_files: set[str] = set()

    def follow_table(self, table: FollowedTable) -> None:
        """Drop the copies of the files that a table's commits have replaced. Call this before `update_copies`."""
        records = self.records.items()
        self.records = {name if name == each.copy else table.rename_file(name): each for name, each in records}
        own = [name for name, each in self.records.items() if name != each.copy and table.may_own(name)]
        if not own:
            return
        known = [name for name in own if self.records[name].version]
        history = table.trace(known)
        stand_ins = self._copy_deleted_files(table, history)
        self._table_files.update(own, history.deleted)
        has_new_columns = bool(table.list_changed_columns(keep_referenced_columns(self._request.settings)))
        for name in self.records.keys() & own:
            if name in table.files:
                is_replaced = has_new_columns or not self._is_up_to_date(name, table.files[name])
            else:
                is_replaced = history.removals.get(name) == "replaced" and name not in stand_ins
                is_replaced |= table.is_corrected and self.records[name].version is not None
            if is_replaced and (copy := self.records.pop(name).copy):
                self._replaced_copies.append(copy)
        if not table.is_corrected and (unexplained := set(known) - table.files.keys() - history.removals.keys()):
            warn(
                f"It is no longer known how {pluralize(len(unexplained), 'label file')} left {table.snapshot.title}. "
                "Their labels still count, unless the table has others for those ids."
            )

    def _copy_deleted_files(self, table: FollowedTable, history: FileHistory) -> set[str]:
        """Copy the files that were rewritten and then deleted. Returns those that stand in for any that are gone."""
        # A file of new labels alone is left out: deleting it is the way to get past labels that conflict.
        deleted = {name: each for name, each in history.deleted.items() if each.sources and name not in table.files}
        unseen = table.find_unseen_files(replace(history, deleted=deleted), self.records)
        due = {name: file for name, file in unseen.items() if not self._is_up_to_date(name, file)}
        unread = due.keys() | (deleted.keys() - self.records.keys())
        for name, file in due.items():
            with suppress(FourfoldError):
                path = self._copy_file(file)
                if name in self.records and (copy := self.records.pop(name).copy):
                    self._replaced_copies.append(copy)
                self._record_copy(name, file, path)
                unread.remove(name)
        if unread:
            warn(
                f"Label files of {table.snapshot.title} were rewritten, deleted and vacuumed between two runs. The "
                "labels that they had before go on counting, even those that the table deletes. Run the job before the "
                "table is vacuumed."
            )
        return set().union(*{deleted[name].sources for name in unread})

    def update_copies(self, files: NamedFiles, *, reads_all: bool) -> None:
        """Copy each new or rewritten label file, or with `reads_all` each one. Call this before the other methods."""
        due = {name: file for name, file in files.items() if reads_all or not self._is_up_to_date(name, file)}
        for name, path in self._copy_files(due).items():
            self._record_copy(name, due[name], path)
        for name in self.records.keys() - files.keys():
            # A vanished file is recorded under its copy's name, since a new file of its name would be no rewrite of it.
            # A table's keeps its own, by which a restore may bring it back.
            copy = self.records.pop(name).copy
            if copy is not None:
                self.records[name if name in self._table_files else copy] = FileRecord(version=None, copy=copy)

    def match_predictions(self, log_files: NamedFiles) -> set[str]:
        """The log's files that hold a prediction whose label has arrived or changed. Only their ids are read.

        This also drops the copies of vanished label files once the last of their predictions has expired.
        """
        if not (self.new_copies or self._replaced_copies):
            return set()
        self._load_labels()  # Labels that conflict are an error, whether or not a prediction matches them.
        changed_copies = [*self.new_copies, *self._outdated_copies, *self._replaced_copies]
        expired_copies = [record.copy for record in self.records.values() if record.copy and record.version is None]
        expired_copies = [name for name in expired_copies if name not in self.new_copies]
        copies = [*changed_copies, *expired_copies]
        label_ids = self._read_copies(self._open_copies({name: number for number, name in enumerate(copies)}))
        label_ids = label_ids.select([ID, LABEL], {_COPY: column(CONTRIBUTION)})
        labelled_ids = label_ids.where(column(LABEL).is_not_null())
        is_new = column(_COPY) < len(self.new_copies)
        new_ids = labelled_ids.where(is_new).group([ID], {_FOUND: count_rows()}).select([ID])
        if self._outdated_copies:
            is_outdated = ~is_new & (column(_COPY) < len(self.new_copies) + len(self._outdated_copies))
            self._warn_of_withdrawn_labels(labelled_ids.where(is_outdated))

        try:
            log = self._open_log_ids(log_files)
        except FourfoldError:  # There are no files, or else counting them will say what is wrong.
            note_unmatched_labels(self._engine.count_rows(new_ids), _WHY_UNMATCHED)
            return set(log_files)
        with log:
            pairs = self._pair_files_with_copies(log, label_ids, new_ids)

        skipped_paths = {file.path for file in log.skipped}
        if not skipped_paths:
            unused = set(expired_copies) - {copies[number] for number in pairs[_COPY].unique()}
            self.records = {name: record for name, record in self.records.items() if record.copy not in unused}
        names = list(log_files)
        file_numbers = pairs.filter(pl.col(_COPY) < len(changed_copies))[CONTRIBUTION].unique()
        matched = {names[int(number)] for number in file_numbers}
        return matched | {name for name, file in log_files.items() if file.path in skipped_paths}

    def join_to_log(self, log: Log) -> Log:
        """Return a batch of the log with the label, and with the label files' columns that it lacks."""
        others = tuple(self.list_columns(log.column_names))
        with open_label_join(log, self._load_labels(others), others) as join:
            joined = join.run(keep_referenced_columns(log.settings, CONTRIBUTION))
        # Once the last copy is gone, such columns are null.
        settings = log.settings
        named = [key.source for key in parse_keys(settings.by, log) if not key.is_sql]
        named += [text for text in (settings.weight, settings.count) if text and split_named_sql(text) is None]
        return joined.with_expected_columns(named)

    def list_columns(self, log_columns: Sequence[str] = ()) -> list[str]:
        """The copies' columns that the job's keys, filter, weight or count read, but for the log's own."""
        return list_label_columns(self._all_copies, self._request.settings, log_columns)

    def _is_up_to_date(self, name: str, file: LogFile) -> bool:
        return name in self.records and self.records[name].version == format_version(file)

    def _copy_files(self, files: NamedFiles) -> dict[str, Path | None]:
        """Each file's local copy, but for the files that are skipped or that change meanwhile."""
        copies = {}
        for done, (name, file) in enumerate(files.items()):
            report_progress("Reading labels", done / len(files))
            try:
                copies[name] = self._copy_file(file)
            except FourfoldError as error:
                if find_changed_files({name: file}, list_files(self._request).label_files):
                    self.changed_files.add(name)
                else:
                    raise_unless_skipped(error, file)
        if changeable := drop_table_files(files):
            self.changed_files |= find_changed_files(changeable, list_files(self._request).label_files)
        return {name: path for name, path in copies.items() if name not in self.changed_files}

    def _copy_file(self, file: LogFile) -> Path | None:
        """Write a label file's rows to a local file. Returns None if it has none."""
        # The copies are the store's, so they are made on this machine whatever the job's engine.
        settings = replace(self._settings, engine="duckdb", master=None)
        path = Path(self._engine.log.scratch.new_path())
        try:
            keep = keep_referenced_columns(self._request.settings)
            with open_files([file], settings, keep) as labels, open_join_engine(labels) as engine:
                others = list_label_columns(labels, self._request.settings, ())
                query = read_label_rows(engine, labels, others, is_multiclass=is_multiclass(settings, NO_COLUMNS))
                rows = engine.materialize(query)
                assert isinstance(rows, LocalSource)
                # A column with no values has no type, and must not clash with that of the other copies.
                filled = [name for name in others if rows.fetch_distinct(column(name), limit=1)]
                rows.fetch_rows([ID, LABEL, ORDER, *filled]).sink_parquet(path)
        except NoRowsError:
            return None
        return None if pl.scan_parquet(path, glob=False).head(1).collect().is_empty() else path

    def _record_copy(self, name: str, file: LogFile, path: Path | None) -> None:
        copy = self.records[name].copy if name in self.records else None
        # A file that was emptied keeps its copy: it withdraws no labels, as an empty log empties no store.
        if path is not None:
            if copy is not None:
                self._outdated_copies.append(copy)
            copy = name_new_file("labels", self._snapshot.manifest.generation, len(self.new_copies))
            self.new_copies[copy] = path
        self.records[name] = FileRecord(format_version(file), copy=copy)
        self.files_read += 1

    def _load_labels(self, other_columns: tuple[str, ...] = ()) -> Source:
        """One label for each id. A file that is still there overrules vanished ones, and those overrule older ones."""
        if other_columns not in self._labels:
            tie_breakers = [CONTRIBUTION] if len(set(self._rank_copies().values())) > 1 else []
            rows = self._read_copies(self._all_copies, other_columns)
            self._labels[other_columns] = deduplicate_labels(self._engine, rows, other_columns, tie_breakers)
        return self._labels[other_columns]

    def _rank_copies(self) -> dict[str, int]:
        return {
            record.copy: _RANK_OF_LIVE_FILES if record.version else parse_file_generation(record.copy) or 0
            for record in self.records.values()
            if record.copy
        }

    @cached_property
    def _all_copies(self) -> Log:
        return self._open_copies(self._rank_copies())

    def _open_copies(self, numbers: Mapping[str, int]) -> Log:
        """Open some copies, each with the number that is given for it in the column CONTRIBUTION."""
        paths = self._locate_copies(numbers)
        numbered_paths = [(paths[name], number) for name, number in numbers.items()]
        if not numbered_paths:
            numbered_paths = [(self._write_empty_copy(), 0)]
        files = [add_id_column(LogFile(str(path), path.stat().st_size, ""), number) for path, number in numbered_paths]
        return self._open_logs.enter_context(open_files(files, self._settings, ALL_COLUMNS))

    def _read_copies(self, copies: Log, other_columns: Sequence[str] = ()) -> Query:
        copies.resolve_column_type(ORDER)  # This refuses times in one file beside numbers in another.
        queries = []
        for source in copies.sources:
            resolver = ColumnResolver(copies, source)
            # An older copy may hold an id as 1e+05.
            columns = {
                ID: resolver.expand_exponents(column(ID), column(ID)),
                LABEL: column(LABEL),
                ORDER: column(ORDER),
            }
            columns |= {
                CONTRIBUTION: column(CONTRIBUTION).cast("integer"),
                **bind_other_columns(resolver, other_columns),
            }
            queries.append(compute_columns(self._engine, source, columns))
        return union(queries)

    def _locate_copies(self, names: Collection[str]) -> dict[str, Path]:
        """Local paths for these copies, and for any others that are at hand."""
        absent = set(names) - self.new_copies.keys() - self._downloaded.keys()
        paths = {name: Path(self._engine.log.scratch.new_path()) for name in sorted(absent)}
        self._snapshot.download_files(paths)
        self._downloaded |= paths
        return self._downloaded | self.new_copies

    def _write_empty_copy(self) -> Path:
        path = Path(self._engine.log.scratch.new_path())
        pl.DataFrame(schema={ID: pl.String, LABEL: pl.String, ORDER: pl.Int64}).write_parquet(path)
        return path

    def _warn_of_withdrawn_labels(self, outdated_ids: Query) -> None:
        """A file that is overwritten with each day's labels alone would otherwise lose the earlier ones unnoticed."""
        labels = self._engine.read_columns(self._load_labels(), [ID, LABEL])
        withdrawn = outdated_ids.group([ID], {_FOUND: count_rows()}).join(labels, [ID]).where(column(LABEL).is_null())
        count = self._engine.count_rows(withdrawn)
        if count:
            warn(f"Rewritten label files withdrew {pluralize(count, 'label')}. To add labels, put them in a new file.")

    def _open_log_ids(self, log_files: NamedFiles) -> Log:
        """Open the log for its ids alone, with each file's place among `log_files` in the column CONTRIBUTION."""
        files = [add_id_column(file, number) for number, file in enumerate(log_files.values())]
        settings = replace(self._settings, skip_unreadable=True)
        return open_files(files, settings, ColumnFilter((str(self._request.settings.id),)))

    def _pair_files_with_copies(self, log: Log, label_ids: Query, new_ids: Query) -> pl.DataFrame:
        """The numbers of each log file and each copy that share an id. New ids that match no file get a note."""
        report_progress("Matching labels")
        engine = self._engine
        joined = engine.materialize(read_log_ids(engine, log, [CONTRIBUTION]).join(label_ids, [ID], "inner"))
        matches = engine.read_columns(joined, [ID, CONTRIBUTION, _COPY])
        matched_ids = matches.group([ID], {_FOUND: count_rows()})
        unmatched = new_ids.join(matched_ids, [ID]).where(column(_FOUND).is_null())
        note_unmatched_labels(engine.count_rows(unmatched), _WHY_UNMATCHED)
        return engine.run(matches.group([CONTRIBUTION, _COPY], {_FOUND: count_rows()}))
