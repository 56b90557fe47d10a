"""Reading a store: only the parts, keys and periods that a call needs, and all of one generation."""

import os
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

import polars as pl

from fourfold.binding.periods import PERIOD, Provisional, period_named
from fourfold.counts.regroup import asked_of, parts_wanted, reused
from fourfold.counts.spec import Needs, Part, Recipe
from fourfold.counts.tally import AMOUNTS, Tally, aged_label
from fourfold.errors import FourfoldError, first_line
from fourfold.formulas import columns as n
from fourfold.ir.to_polars import cols, expression
from fourfold.options.settings import Settings
from fourfold.store.manifest import TALLIES, Manifest, damaged, read_manifest

Result = TypeVar("Result")

READ_ERRORS = (OSError, pl.exceptions.PolarsError, pl.exceptions.PanicException)


@dataclass(frozen=True)
class Snapshot:
    """One generation of a store. A run removes the files that it supersedes, so read through `consistently`."""

    folder: Path
    manifest: Manifest

    @property
    def recipe(self) -> Recipe:
        if self.manifest.recipe is None:
            raise FourfoldError(f"The store {self.folder} holds nothing yet. Fill it with `fourfold run`.")
        return self.manifest.recipe

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """For the holder of the lock, to whom a file of the store's that cannot be read means damage."""
        try:
            yield
        except READ_ERRORS as error:
            if isinstance(error, OSError) and TALLIES not in str(error):
                raise FourfoldError(
                    f"The run stopped: {first_line(error)}. The store keeps its last good state."
                ) from error
            raise damaged(self.folder, first_line(error)) from error

    def path(self, name: str) -> str:
        return os.path.join(self.folder, TALLIES, name)

    def scan(self, names: Iterable[str]) -> pl.LazyFrame:
        return pl.scan_parquet([self.path(name) for name in names], glob=False, hive_partitioning=False)

    def tally(
        self,
        parts: Collection[Part] | None = None,
        keys: Collection[str] | None = None,
        periods: Sequence[str] | None = None,
    ) -> Tally:
        """The sum of some parts, by some keys, over some periods. None means all."""
        manifest = self.manifest
        recipe = replace(self.recipe, keys=tuple(key for key in self.recipe.keys if keys is None or key.name in keys))
        periods = sorted(manifest.periods) if periods is None else periods
        chosen = [part for part in manifest.parts if parts is None or part in parts]
        frames = pl.collect_all([self._part(part, recipe.key_names, periods) for part in chosen], engine="streaming")
        provisional = None
        if any(map(manifest.is_provisional, periods)) and (since := period_named(str(manifest.provisional_from))):
            provisional = Provisional(since, {PERIOD: since} if PERIOD in recipe.key_names else {})
        return Tally(
            recipe, {(part, recipe.key_names): frame for part, frame in zip(chosen, frames, strict=True)}, provisional
        )

    def _part(self, part: Part, keys: Sequence[str], periods: Sequence[str]) -> pl.LazyFrame:
        manifest = self.manifest
        if not manifest.periods:
            raise FourfoldError(f"The store {self.folder} holds no periods. Fill it with `fourfold run`.")
        rows = self.scan(manifest.tally_file(period, part) for period in periods or list(manifest.periods)[:1])
        rows = with_aged_labels(rows if periods else rows.head(0), manifest)
        dropped = [name for name in manifest.key_types if name not in keys]
        if not dropped and manifest.provisional_from is None:
            return rows
        names = [name for name in rows.collect_schema() if name not in dropped]
        dimensions = cols(name for name in names if name not in AMOUNTS)
        return rows.group_by(dimensions).agg(pl.col(name).sum() for name in names if name in AMOUNTS)

    def as_counted(self, settings: Settings, needs: Needs) -> Tally:
        """The tally that these settings would have counted from the log."""
        recipe, schema, names = self.recipe, self.manifest.key_schema, sorted(self.manifest.periods)
        asked = asked_of(recipe.keys, pl.DataFrame(schema=schema), settings, "store")
        on_period = [part for part in asked.where.conjuncts() if part.columns() == {PERIOD}] if asked.where else []
        if on_period:
            periods = pl.DataFrame(
                [pl.Series(PERIOD, list(map(period_named, names)), schema[PERIOD]), pl.Series("name", names)]
            )
            names = periods.filter(map(expression, on_period))["name"].to_list()
        # With the period at hand, a filter on other keys can tell whether it leaves any provisional rows.
        keys = asked.sources | ({PERIOD} if asked.where and self.manifest.provisional_from else set())
        return reused(self.tally(parts_wanted(recipe, settings, needs), keys, names), settings, needs, "store")


def with_aged_labels(rows: pl.LazyFrame, manifest: Manifest) -> pl.LazyFrame:
    """Tallies keep unlabelled rows as such, so that they can age after their log has expired."""
    if manifest.provisional_from is None or manifest.recipe is None:
        return rows
    label = pl.lit(aged_label(manifest.recipe.positive, manifest.recipe.negative))
    has_aged = pl.col(PERIOD) < period_named(manifest.provisional_from)
    return rows.with_columns(pl.coalesce(n.LABEL, pl.when(has_aged).then(label)))


def consistently(folder: str | os.PathLike[str], read: Callable[[Snapshot], Result]) -> Result:
    """Read the current generation, and start again if a run supersedes it meanwhile."""
    snapshot = Snapshot(Path(folder).expanduser(), read_manifest(Path(folder).expanduser()))
    while True:
        try:
            return read(snapshot)
        except READ_ERRORS as error:
            latest = read_manifest(snapshot.folder)
            if latest.generation == snapshot.manifest.generation:
                raise damaged(snapshot.folder, first_line(error)) from error
            snapshot = replace(snapshot, manifest=latest)
