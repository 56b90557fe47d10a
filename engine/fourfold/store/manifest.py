"""The manifest: the one file that says which of a store's files are current. Replacing it commits a run."""

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields, replace
from pathlib import Path
from typing import Any

import polars as pl

from fourfold.binding.keys import Key
from fourfold.binding.periods import PERIOD, UNDATED, Length, length_of, period_named
from fourfold.counts.spec import Part, Recipe
from fourfold.errors import FourfoldError, first_line
from fourfold.inputs.files import STORE_MARKER

FORMAT = 1
MANIFEST = STORE_MARKER
COUNTS, TALLIES, GATES = "counts", "tallies", "gates"
VERDICTS, HISTORY = "verdicts.parquet", "history.jsonl"

# The types that a key may have, by their names in the manifest. "null" is a key that has had no value yet.
KEY_TYPES: Mapping[str, pl.DataType] = {
    "null": pl.String(),
    "text": pl.String(),
    "boolean": pl.Boolean(),
    "integer": pl.Int64(),
    "float64": pl.Float64(),
    "date": pl.Date(),
    "timestamp": pl.Datetime("us"),
}


@dataclass(frozen=True)
class Held:
    """A period: the generation of its tallies, its rows and shares, and the classes that it saw (if two)."""

    generation: int
    rows: int
    shares: int
    labels: Sequence[str] = ()
    predictions: Sequence[str] = ()


@dataclass(frozen=True)
class Manifest:
    generation: int = 0
    # What the job said that bears on the counts, and what that came to against the log's `columns`.
    definition: Mapping[str, Any] = field(default_factory=dict)
    recipe: Recipe | None = None
    columns: Sequence[str] = ()
    key_types: Mapping[str, str] = field(default_factory=dict)
    parts: Sequence[Part] = ()
    metrics: Sequence[str] = ()
    # Where rows turn negative with age: the first period that is too young for that.
    provisional_from: str | None = None
    periods: Mapping[str, Held] = field(default_factory=dict)
    # The copies of label files, by the names that the ledger gives them.
    label_copies: Sequence[str] = ()

    @property
    def length(self) -> Length:
        assert self.recipe is not None
        return length_of(next(key for key in self.recipe.keys if key.name == PERIOD))

    @property
    def key_schema(self) -> dict[str, pl.DataType]:
        return {name: KEY_TYPES[kind] for name, kind in self.key_types.items()}

    def is_provisional(self, period: str) -> bool:
        return self.provisional_from is not None and period != UNDATED and period >= self.provisional_from

    def tally_file(self, period: str, part: Part, *, by_share: bool = False) -> str:
        """A period's sums or, `by_share`, what each file gave. With one share they are the same file."""
        held = self.periods[period]
        return f"{period}.{held.generation}.{part}{'.shares' * (by_share and held.shares > 1)}.parquet"

    def ledger_file(self, table: str) -> str:
        return f"ledger.{self.generation}.{table}.parquet"

    def files(self) -> set[str]:
        """Everything in the folder of tallies that this generation needs."""
        names = {self.ledger_file("files"), self.ledger_file("shares"), *self.label_copies}
        tallies = [(period, part) for period in self.periods for part in self.parts]
        return names | {self.tally_file(*tally, by_share=by_share) for tally in tallies for by_share in (False, True)}

    def encoded(self) -> bytes:
        plain = {"format": FORMAT} | vars(self) | {"recipe": self.recipe and asdict(self.recipe)}
        plain["periods"] = {name: vars(held) for name, held in sorted(self.periods.items())}
        lines = (f" {json.dumps(name)}: {json.dumps(value)}" for name, value in plain.items())
        return ("{\n" + ",\n".join(lines) + "\n}\n").encode()


def _known(kind: type, plain: Mapping[str, Any]) -> dict[str, Any]:
    """The fields that this release knows, with lists as tuples. Later releases may add others."""
    names = {each.name for each in fields(kind)}
    return {name: tuple(value) if isinstance(value, list) else value for name, value in plain.items() if name in names}


def has_manifest(folder: str | os.PathLike[str]) -> bool:
    return os.path.isfile(os.path.join(folder, MANIFEST))


def read_manifest(folder: Path) -> Manifest:
    try:
        plain = json.loads((folder / MANIFEST).read_bytes())
        if plain["format"] > FORMAT:
            raise FourfoldError(
                f"The store {folder} has format {plain['format']}, and this Fourfold reads formats up to {FORMAT}. "
                "Upgrade Fourfold. The store was not touched."
            )
        given = _known(Manifest, plain)
        if recipe := plain["recipe"]:
            keys = tuple(Key(**_known(Key, key)) for key in recipe["keys"])
            given["recipe"] = replace(Recipe(**_known(Recipe, recipe)), keys=keys)
        given["periods"] = {
            name: Held(held["generation"], held["rows"], held["shares"], (*held["labels"],), (*held["predictions"],))
            for name, held in plain["periods"].items()
        }
        for name in given["periods"]:
            period_named(name)  # Names become paths, so they must be nothing but periods.
        return Manifest(**given)
    except FileNotFoundError:
        raise FourfoldError(f"{folder} is no store: it has no {MANIFEST}. `fourfold run` makes one.") from None
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise damaged(folder, f"{MANIFEST}: {first_line(error)}") from error


def damaged(folder: Path, detail: str) -> FourfoldError:
    return FourfoldError(
        f"The store {folder} cannot be read ({detail}). Restore it from a backup, or count the log into a new store."
    )
