"""Counting a log's new files, into a contribution for each file and period."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from datetime import MAXYEAR, MINYEAR

import polars as pl

from fourfold.binding.count_columns import check_is_not_counts
from fourfold.binding.open_log import open_files
from fourfold.binding.periods import PERIOD, format_period
from fourfold.counts.metric_checks import has_scores_out_of_range
from fourfold.counts.spec import TableKind, choose_kept_stats
from fourfold.counts.tally import Counts
from fourfold.engines.plan import ScanPlan
from fourfold.engines.registry import load_engine_class
from fourfold.engines.scan import count_log
from fourfold.errors import FourfoldError, error_context
from fourfold.formulas.columns import ROWS, SCORE_OUT_OF_RANGE
from fourfold.front_end import format_command
from fourfold.ingest.id_rows import read_id_rows
from fourfold.ingest.new_class_columns import check_no_new_class_columns
from fourfold.ingest.partition_types import keep_partitions_as_text
from fourfold.ingest.request import (
    IngestRequest,
    NamedFiles,
    drop_table_files,
    find_changed_files,
    format_version,
    list_files,
)
from fourfold.ingest.store_spec import StoreSpec
from fourfold.inputs.files import LogFile
from fourfold.inputs.log import Log, NoReadableFilesError, promote_types
from fourfold.inputs.opening import NoRowsError
from fourfold.inputs.scratch import ScratchFolder
from fourfold.inputs.source import get_column_type
from fourfold.ir.to_polars import cols
from fourfold.notes import suppress_messages, warn
from fourfold.options.keys import KeySpec, KnownNames
from fourfold.options.settings import DEFAULT_SETTINGS, Settings
from fourfold.progress import redirect_progress, report_progress
from fourfold.store.damage import DamagedStoreError
from fourfold.store.layout import CONTRIBUTION, IDS
from fourfold.store.ledger import Contribution
from fourfold.store.manifest import KEY_TYPES, ContributionKind
from fourfold.store.packs import name_month

# Small files are counted in batches, since a scan has a fixed cost of tens of milliseconds.
BATCH_FILES = 500
BATCH_BYTES = 16 << 20
DISTRIBUTED_BATCH_BYTES = 1 << 40
# Beyond this many bytes, new counts wait on disk until their period is written.
IN_MEMORY_BYTES = 256 << 20
_MONTH = "ff_month"


@dataclass(frozen=True)
class NewCounts:
    """What a run has counted.

    Attributes:
        files: The files that were counted to their end, whether or not they had rows.
        changed_files: The files that changed while they were read, and so are left for the next run.
        contributions: What `files` gave to each period.
        tables: The tallies' rows by month and kind of table, each row with its CONTRIBUTION.
        table_rows: How many of those rows there are, by period and kind of table.
        key_types: For each key, a type that holds its stored values and its new ones.
        table_kinds: The kinds of table that were counted, if any file had rows.
        columns: The log's columns, which the label's joins when a file first has it.
    """

    files: set[str]
    changed_files: set[str]
    contributions: Sequence[Contribution]
    tables: Mapping[tuple[str, ContributionKind], Sequence[pl.LazyFrame]]
    table_rows: Mapping[tuple[str, ContributionKind], int]
    key_types: Mapping[str, str]
    table_kinds: Sequence[TableKind]
    columns: Sequence[str]


class FileCounter:
    """Counts the files of one run.

    Args:
        key_types: The keys' types in the stored tallies that the new ones will join.
        generation: The generation that the run will commit.
        first_id: The id for the first contribution.
        scratch: Where counts may wait. They can be read as long as it is open.
        join_labels: Returns a batch's log with its labels, where those are in files of their own.
    """

    def __init__(
        self,
        request: IngestRequest,
        store_spec: StoreSpec,
        *,
        key_types: Mapping[str, str],
        generation: int,
        first_id: int,
        scratch: ScratchFolder,
        join_labels: Callable[[Log], Log] | None,
    ) -> None:
        self._request = request
        self._spec, self._columns = store_spec
        self._key_types = dict(key_types)
        self._generation = generation
        self._next_id = first_id
        self._scratch = scratch
        self._join_labels = join_labels
        self._counted_files: set[str] = set()
        self._changed_files: set[str] = set()
        self._contributions: list[Contribution] = []
        self._tables: dict[tuple[str, ContributionKind], list[pl.LazyFrame]] = defaultdict(list)
        self._table_rows: Counter[tuple[str, ContributionKind]] = Counter()
        self._table_kinds: list[TableKind] = []
        self._table_bytes = 0
        # A log that has had no label so far may gain its column in any file.
        is_own_label = join_labels is None and self._spec.label == DEFAULT_SETTINGS.label
        self._awaits_label_column = is_own_label and not KnownNames(self._columns).has_column(self._spec.label)
        self._has_new_label_column = False

    def count_files(self, files: NamedFiles, deleted_files: NamedFiles) -> NewCounts:
        """`deleted_files` are no longer in their tables. Those of them that cannot be read are left out."""
        for batch in _split_into_batches(files, self._request.settings):
            report_progress("Counting files", len(self._counted_files) / len(files))
            # A scan reports its own progress only where it is the whole of the work.
            with nullcontext() if len(batch) == len(files) else redirect_progress(lambda *_: None):
                self._count_or_split(batch)
        for batch in _split_into_batches(deleted_files, self._request.settings):
            with suppress_messages(), redirect_progress(lambda *_: None):
                self._count_or_split(batch, is_optional=True)
        if changeable := drop_table_files(files):
            self._changed_files |= find_changed_files(changeable, list_files(self._request).log_files)
        return self._collect()

    def count_table(self, table: LogFile, opened: Log) -> NewCounts:
        """Count a database's open table. `table` stands for it in the ledger."""
        self._count_log(opened, {self._next_id: table.path}, {table.path: table})
        return self._collect()

    def _collect(self) -> NewCounts:
        counted = self._counted_files - self._changed_files
        return NewCounts(
            files=counted,
            changed_files=self._changed_files,
            contributions=[each for each in self._contributions if each.file in counted],
            tables=dict(self._tables),
            table_rows=self._table_rows,
            key_types=self._key_types,
            table_kinds=self._table_kinds,
            columns=(*self._columns, self._spec.label) if self._has_new_label_column else self._columns,
        )

    def _count_or_split(self, files: NamedFiles, *, is_optional: bool = False) -> None:
        """Count a batch. If that fails, halving it finds the file at fault, or batches within the limit on slices."""
        try:
            self._count_batch(files)
        except DamagedStoreError:
            raise
        except FourfoldError as error:
            names = list(files)
            if len(names) > 1 and self._spec.from_counts and not is_optional:
                raise  # Half of the files could hide that some rows are totals of the others.
            if len(names) > 1:
                middle = len(names) // 2
                self._count_or_split({name: files[name] for name in names[:middle]}, is_optional=is_optional)
                self._count_or_split({name: files[name] for name in names[middle:]}, is_optional=is_optional)
            elif is_optional:
                return
            elif find_changed_files(files, list_files(self._request).log_files):
                self._changed_files.update(names)
            else:
                raise_unless_skipped(error, files[names[0]])

    def _count_batch(self, files: NamedFiles) -> None:
        names_by_id = dict(enumerate(files, self._next_id))
        self._next_id += len(files)
        batch = list(files.values())
        if len(files) > 1:  # One more key tells the files' rows apart.
            batch = [add_id_column(files[name], file_id) for file_id, name in names_by_id.items()]
        try:
            opened = open_files(
                keep_partitions_as_text(batch, self._spec.keys, self._key_types), self._request.settings
            )
        except NoRowsError:
            self._counted_files.update(files)
            return
        with opened:
            self._count_log(opened, names_by_id, files)

    def _count_log(self, opened: Log, names_by_id: Mapping[int, str], files: NamedFiles) -> None:
        spec = replace(self._spec, unique=None)  # Repeats are left out later, when a period's files are added up.
        if len(files) > 1:
            spec = replace(spec, keys=(*spec.keys, KeySpec.for_column(CONTRIBUTION)))
        check_is_not_counts(opened)
        self._warn_of_missing_columns(opened)
        check_no_new_class_columns(self._request.settings, StoreSpec(self._spec, self._columns), opened)
        log = opened.with_expected_columns(self._columns)
        if self._awaits_label_column:
            self._has_new_label_column |= opened.has_column(self._spec.label)
            log = log.with_expected_columns([self._spec.label])
        if self._join_labels is not None:
            log = self._join_labels(log)
        if spec.from_counts:  # A store knows nothing of the table's provisional rows, so it takes only final ones.
            log = log.with_settings(replace(log.settings, only_final_periods=True))
        plan = ScanPlan(log, choose_kept_stats(self._request.settings), spec, is_for_store=True)
        counts = count_log(plan)
        id_rows = read_id_rows(plan, self._spec.unique) if self._spec.unique else None
        _check_default_threshold(counts)
        _check_years(counts.get_table("cells")[PERIOD])
        self._key_types = _widen_key_types(
            self._key_types, counts.get_table("cells").select(cols(self._spec.key_names))
        )
        self._keep_counts(counts, id_rows, names_by_id, files)
        skipped_paths = {file.path for file in opened.skipped}
        self._counted_files.update(name for name, file in files.items() if file.path not in skipped_paths)

    def _warn_of_missing_columns(self, log: Log) -> None:
        """Warn of the columns that the log had when the store was made, and that these files lack."""
        consequences = dict.fromkeys(self._spec.decision_columns, "unscored")
        if self._join_labels is None:
            consequences[self._spec.label] = "unlabelled"
        for key in self._spec.keys:
            consequences[key.source] = f"null in {key.name}"
        expected = KnownNames(self._columns)
        for name, consequence in consequences.items():
            if expected.has_column(name) and not log.has_column(name):
                warn(f"{log.sources[0].origin} has no column {name!r}, so its rows are {consequence}.")

    def _keep_counts(
        self, counts: Counts, id_rows: pl.DataFrame | None, names_by_id: Mapping[int, str], files: NamedFiles
    ) -> None:
        """Split a batch's tally by month, or its `id_rows` if it has those, and record what each file contributed."""
        self._table_kinds = [kind for kind, _ in counts.tables]
        ids = pl.col(CONTRIBUTION) if len(files) > 1 else pl.lit(min(names_by_id))
        tables: dict[ContributionKind, pl.DataFrame] = {kind: table for (kind, _), table in counts.tables.items()}
        if id_rows is not None:
            tables = {IDS: id_rows}
        months = _split_by_month(counts.get_table("cells").select(pl.col(PERIOD).unique()))
        for kind, table in tables.items():
            table = table.drop(SCORE_OUT_OF_RANGE, strict=False).with_columns(ids.cast(pl.Int64).alias(CONTRIBUTION))
            # A month may have rows and yet no tag, as before its labels come.
            for month, month_table in (dict.fromkeys(months, table.clear()) | _split_by_month(table)).items():
                self._tables[month, kind].append(self._spill_if_full(month_table))
            for start, size in table.group_by(PERIOD).len().iter_rows():
                self._table_rows[format_period(start), kind] += size
            if kind not in ("cells", IDS):
                continue
            for start, file_id, rows in table.group_by(PERIOD, CONTRIBUTION).agg(pl.col(ROWS).sum()).iter_rows():
                name = names_by_id[file_id]
                version = format_version(files[name])
                contribution = Contribution(format_period(start), file_id, name, version, rows, self._generation)
                self._contributions.append(contribution)

    def _spill_if_full(self, table: pl.DataFrame) -> pl.LazyFrame:
        self._table_bytes += int(table.estimated_size())
        if self._table_bytes <= IN_MEMORY_BYTES:
            return table.lazy()
        path = self._scratch.new_path()
        table.write_parquet(path, compression="lz4")
        return pl.scan_parquet(path, glob=False)


def _split_by_month(table: pl.DataFrame) -> dict[str, pl.DataFrame]:
    months = table.with_columns(pl.col(PERIOD).dt.truncate("1mo").alias(_MONTH))
    parts = months.partition_by(_MONTH, as_dict=True, include_key=False)
    return {name_month(format_period(start)): rows for (start,), rows in parts.items()}


def _split_into_batches(files: NamedFiles, settings: Settings) -> Iterator[dict[str, LogFile]]:
    if settings.from_counts and files:  # One file may hold the totals of the others.
        yield dict(files)
        return
    max_bytes = DISTRIBUTED_BATCH_BYTES if load_engine_class(settings.engine).is_distributed else BATCH_BYTES
    batch: dict[str, LogFile] = {}
    batch_bytes = 0
    for name, file in files.items():
        if batch and (batch_bytes + file.size > max_bytes or len(batch) == BATCH_FILES):
            yield batch
            batch = {}
            batch_bytes = 0
        batch[name] = file
        batch_bytes += file.size
    if batch:
        yield batch


def add_id_column(file: LogFile, file_id: int) -> LogFile:
    """Give a file's rows the column CONTRIBUTION. It poses as a partition, which every engine can read."""
    return replace(file, partition={**file.partition, CONTRIBUTION: str(file_id)})


def raise_unless_skipped(error: FourfoldError, file: LogFile) -> None:
    """Raise an error from reading one file, with that file's name. A file that `skip_unreadable` left out is none."""
    if isinstance(error, NoReadableFilesError):
        return
    if error.file == file.path:
        raise error
    with error_context(file.path, file=file.path):
        raise error


def _check_default_threshold(counts: Counts) -> None:
    if has_scores_out_of_range(counts):
        raise FourfoldError(
            f"The scores in {counts.spec.scores[0]!r} leave 0..1, so 0.5 is no default for them. Give the job a "
            f"threshold; {format_command('threshold')} finds one.",
            option="threshold",
        )


def _check_years(periods: pl.Series) -> None:
    """Refuse dates that Python cannot hold, and so no period can be named for."""
    years = periods.dt.year()
    invalid_years = years.filter(~years.is_between(MINYEAR, MAXYEAR))
    if len(invalid_years):
        raise FourfoldError(
            f"A row is dated in the year {invalid_years[0]}. Check the unit of its times, or leave it out with the "
            "job's where.",
            option="period",
            value=invalid_years[0],
        )


def _widen_key_types(key_types: Mapping[str, str], key_values: pl.DataFrame) -> dict[str, str]:
    """Types that hold the keys' values so far and these too."""
    new_types = {}
    for values in key_values:
        is_all_null = values.null_count() == len(values) and values.name != PERIOD
        new_types[values.name] = "null" if is_all_null else _choose_key_type(values.dtype)
    return merge_key_types(key_types, new_types)


def merge_key_types(old_types: Mapping[str, str], new_types: Mapping[str, str]) -> dict[str, str]:
    """Types that hold the values of both. Integers and dates can become text."""
    merged = dict(old_types)
    for name, new_type in new_types.items():
        old_type = merged.get(name, "null")
        common = _find_common_type(old_type, new_type)
        if common is None:
            raise FourfoldError(
                f"The key {name!r} is {new_type} here but {old_type} in the files before, and no type holds both. "
                "Rewrite the file.",
                option="by",
                value=name,
            )
        merged[name] = common
    return merged


def _find_common_type(old_type: str, new_type: str) -> str | None:
    if old_type in ("null", new_type):
        return new_type
    if new_type == "null":
        return old_type
    return promote_types([old_type, new_type])


def _choose_key_type(dtype: pl.DataType) -> str:
    """The name in `KEY_TYPES` for a key's values. What the format has no type for is stored as text."""
    type_name = get_column_type(dtype)
    if type_name not in KEY_TYPES or (type_name == "integer" and dtype != pl.Int64):
        return "text"
    return type_name
