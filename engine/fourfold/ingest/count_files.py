"""Counting the files that are new, into a share for each file and period."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from datetime import MAXYEAR, MINYEAR

import polars as pl

from fourfold.analysis.evaluate import has_strays
from fourfold.binding.keys import Key
from fourfold.binding.periods import PERIOD, name_of
from fourfold.counts.spec import Part, Recipe
from fourfold.counts.tally import Tally
from fourfold.engines.plan import Plan
from fourfold.engines.scan import count
from fourfold.errors import FourfoldError
from fourfold.formulas import columns as n
from fourfold.ingest.request import Files, Listing, changed_between, version_of
from fourfold.ingest.store_spec import needs_of_job, recipe_for
from fourfold.inputs.files import LogFile
from fourfold.inputs.log import Log, reconciled
from fourfold.inputs.opening import NoRowsError, open_files
from fourfold.inputs.source import kind_of
from fourfold.ir.to_polars import cols
from fourfold.jobs.job_file import Job
from fourfold.notes import note, progress, progress_to
from fourfold.store.ledger import SHARE, Share
from fourfold.store.manifest import KEY_TYPES

# Small files share a scan, told apart by a made-up partition, since a scan has a fixed cost of tens of milliseconds.
BATCH_BYTES, BATCH_FILES = 16 << 20, 500
# Beyond this, counts wait on disk until their period is written.
HELD_BYTES = 256 << 20


def batches(files: Files, job: Job) -> Iterator[list[str]]:
    most = BATCH_BYTES << 16 if job.settings.engine == "spark" else BATCH_BYTES
    batch: list[str] = []
    size = 0
    for name, file in files.items():
        if batch and (size + file.size > most or len(batch) == BATCH_FILES):
            yield batch
            batch, size = [], 0
        batch.append(name)
        size += file.size
    if batch:
        yield batch


def numbered(file: LogFile, number: int) -> LogFile:
    return replace(file, partition={**file.partition, SHARE: str(number)})


def expect_columns(log: Log, names: Sequence[str]) -> None:
    """Make columns that these files lack read as null, as they would beside files that have them."""
    log.unread += names
    vars(log).pop("names", None)  # It is cached.


def blame(file: LogFile, error: FourfoldError, job: Job) -> None:
    """Raise an error with its file's name, unless it says only that the file was skipped, as the job allows."""
    if not (job.settings.skip_unreadable and str(error).startswith("None of the log's files")):
        raise error if file.path in str(error) else FourfoldError(f"{file.path}: {error}") from None


def has_no_rows(file: LogFile, job: Job) -> bool:
    try:
        with open_files([file], replace(job.settings, where=None)) as log:
            return all(shard.lazy(list(shard.columns)[:1]).head(1).collect().is_empty() for shard in log.shards)
    except NoRowsError:
        return True


def _check_years(periods: pl.Series) -> None:
    years = periods.dt.year()
    if len(odd := years.filter(~years.is_between(MINYEAR, MAXYEAR))):
        raise FourfoldError(
            f"A row is dated in the year {odd[0]}. Check the unit of its times, or leave it out with the job's where."
        )


@dataclass
class Intake:
    """`join` gives an opened log its late labels. `recipe` and `columns` are settled by the first files, if need be."""

    job: Job
    scratch: Log
    generation: int
    next_share: int
    recipe: Recipe | None
    columns: Sequence[str]
    key_types: dict[str, str]
    join: Callable[[Log], None] | None = None
    # The files that were counted to their end, and those that changed meanwhile.
    done: set[str] = field(default_factory=set)
    unsteady: set[str] = field(default_factory=set)
    shares: list[Share] = field(default_factory=list)
    parts: list[Part] = field(default_factory=list)
    _tables: dict[tuple[str, Part], list[pl.LazyFrame]] = field(default_factory=lambda: defaultdict(list))
    _held: int = 0

    def tables(self, period: str, part: Part) -> list[pl.LazyFrame]:
        """A part's new rows, each with its SHARE."""
        return self._tables.get((period, part), [])

    def read(self, files: Files) -> None:
        """Count the files. Those that turn out to have changed while they were read are left for the next run."""
        for batch in batches(files, self.job):
            progress("Counting files", len(self.done) / len(files))
            with progress_to(lambda *_: None) if len(batch) < len(files) else nullcontext():
                self._read_batch({name: files[name] for name in batch})
        if files:
            self.unsteady |= changed_between(files, Listing.of(self.job).logs)
        self.done -= self.unsteady
        self.shares = [share for share in self.shares if share.file in self.done]

    def settle_recipe(self, files: Files) -> None:
        """From the oldest and the newest files, by name, which between them have the columns of most logs."""
        listed = list(files.values())
        for sample in (listed[:1] + listed[1:][-1:], listed):
            try:
                with open_files(sample, self.job.settings) as log:
                    self.columns = list(log.names)
                    if self.join:
                        expect_columns(log, [self.job.settings.label or "label"])
                    self.recipe = recipe_for(self.job, log)
                    return
            except FourfoldError:
                if sample is listed:
                    raise

    def _read_batch(self, files: Files) -> None:
        try:
            self._count(files)
        except FourfoldError as error:
            if len(files) > 1:  # Halving finds the file to blame, or batches that are within the limit on slices.
                names = list(files)
                for half in (names[: len(names) // 2], names[len(names) // 2 :]):
                    self._read_batch({name: files[name] for name in half})
                return
            (name, file), *_ = files.items()
            if changed_between(files, Listing.of(self.job).logs):
                self.unsteady.add(name)
            else:
                blame(file, error, self.job)

    def _count(self, files: Files) -> None:
        assert self.recipe is not None
        numbers = {self.next_share + index: name for index, name in enumerate(files)}
        self.next_share += len(files)
        is_batch = len(files) > 1
        given = [numbered(files[name], number) if is_batch else files[name] for number, name in numbers.items()]
        try:
            log = open_files(given, self.job.settings)
        except NoRowsError:
            self.done |= files.keys()
            return
        with log:
            self._note_missing_columns(log)
            expect_columns(log, self.columns)
            if self.join is not None:
                self.join(log)
            recipe = replace(self.recipe, keys=(*self.recipe.keys, *[Key(SHARE, SHARE)] * is_batch))
            tally = count(Plan(log, needs_of_job(self.job), recipe))
            skipped = {file.path for file in log.skipped}
        if has_strays(tally):
            raise FourfoldError(
                f"The scores in {recipe.scores[0]!r} leave 0..1, so 0.5 is no default for them. Give the job a "
                "threshold; `fourfold threshold` finds one."
            )
        _check_years(tally.table("cells")[PERIOD])
        self._take(tally, numbers, files)
        self.done |= {name for name, file in files.items() if file.path not in skipped}

    def _note_missing_columns(self, log: Log) -> None:
        assert self.recipe is not None
        recipe, known = self.recipe, Log(log.settings, unread=list(self.columns))
        fates = dict.fromkeys([recipe.prediction] if recipe.prediction else recipe.scores, "unscored")
        fates |= {} if self.join else {recipe.label: "unlabelled"}
        fates |= {key.source: f"null in {key.name}" for key in recipe.keys}
        for name, fate in fates.items():
            if known.has(name) and not log.has(name):
                note(f"{log.shards[0].origin} has no column {name!r}, so its rows are {fate}.")

    def _take(self, tally: Tally, numbers: dict[int, str], files: Files) -> None:
        self._widen(tally.table("cells"))
        self.parts = [part for part, _ in tally.tables]
        for (part, _), rows in tally.tables.items():
            share = pl.col(SHARE) if SHARE in rows.columns else pl.lit(min(numbers))
            rows = rows.drop(n.STRAYS, strict=False).with_columns(share.cast(pl.Int64).alias(SHARE))
            for (period,), piece in rows.partition_by(PERIOD, as_dict=True).items():
                self._tables[name_of(period), part].append(self._kept(piece))
            if part == "cells":
                for period, number, size in rows.group_by(PERIOD, SHARE).agg(pl.col(n.ROWS).sum()).iter_rows():
                    name = numbers[number]
                    self.shares.append(
                        Share(name_of(period), number, name, version_of(files[name]), size, self.generation)
                    )

    def _kept(self, piece: pl.DataFrame) -> pl.LazyFrame:
        self._held += int(piece.estimated_size())
        if self._held <= HELD_BYTES:
            return piece.lazy()
        piece.write_parquet(path := self.scratch.scratch_path(), compression="lz4")
        return pl.scan_parquet(path, glob=False)

    def _widen(self, cells: pl.DataFrame) -> None:
        """Give each key a type that holds its values in every file so far. Integers and dates can become text."""
        assert self.recipe is not None
        types = dict(self.key_types)
        for values in cells.select(cols(self.recipe.key_names)):
            held, kind = types.setdefault(values.name, "null"), str(kind_of(values.dtype))
            if kind not in KEY_TYPES or (kind == "integer" and values.dtype != pl.Int64):
                kind = "text"
            if values.null_count() < len(values) or values.name == PERIOD:
                if (wide := kind if held in ("null", kind) else reconciled([held, kind])) is None:
                    raise FourfoldError(
                        f"The key {values.name!r} is {kind} here but {held} in the files before, and no type holds "
                        "both. Rewrite the file."
                    )
                types[values.name] = wide
        self.key_types = types
