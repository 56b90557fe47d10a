"""The folder `counts`: each period's cells as plain Parquet, for readers that know nothing of Fourfold."""

import polars as pl

from fourfold.binding.labels import LabelRule
from fourfold.binding.periods import PERIOD, PROVISIONAL, period_named
from fourfold.counts.spec import Recipe
from fourfold.counts.tally import aged_label, rule_of
from fourfold.formulas import columns as n
from fourfold.formulas.binary import cell_sums
from fourfold.ir.expressions import column
from fourfold.ir.to_polars import collect, cols, table
from fourfold.store.manifest import Manifest
from fourfold.store.reader import with_aged_labels


def has_many_classes(recipe: Recipe) -> bool:
    return bool(recipe.average or recipe.classes)


def count_columns(recipe: Recipe) -> tuple[str, ...]:
    """The columns that may follow the keys."""
    if has_many_classes(recipe):
        return ("actual", "predicted", "n", *["weight"] * bool(recipe.weight))
    return (*n.ACCOUNTS, *n.CELLS, PROVISIONAL)


def rule_over(manifest: Manifest) -> LabelRule | None:
    """The label rule for every value that the store has seen, which checks them. Many classes need none."""
    recipe, periods = manifest.recipe, manifest.periods.values()
    if recipe is None or has_many_classes(recipe):
        return None
    labels = {label for held in periods for label in held.labels}
    labels |= {aged_label(recipe.positive, recipe.negative)} if manifest.provisional_from else set()
    return rule_of(recipe, sorted(labels), sorted({value for held in periods for value in held.predictions}))


def counts_of(cells: pl.LazyFrame, manifest: Manifest, rule: LabelRule | None) -> pl.DataFrame:
    """The rows of `counts`, from a tally of cells."""
    keys, rows = list(manifest.key_types), table(with_aged_labels(cells, manifest).collect())
    if rule is None:
        sums = {"n": column(n.ROWS).sum()} | ({"weight": column(n.WEIGHT).sum()} if n.WEIGHT in rows.names else {})
        keys += ["actual", "predicted"]
        counts = collect(rows.add({"actual": column(n.LABEL), "predicted": column(n.PREDICTED)}).group(keys, sums))
    else:
        sides = {n.ACTUAL: rule.labels.of(column(n.LABEL)), n.FLAGGED: rule.predictions.of(column(n.PREDICTED))}
        counts = collect(cell_sums(rows.add(sides), keys).select([*keys, *n.ACCOUNTS, *n.CELLS]))
    if manifest.provisional_from is not None:
        is_young = pl.col(PERIOD) >= period_named(manifest.provisional_from)
        counts = counts.with_columns(is_young.fill_null(False).alias(PROVISIONAL))
    return counts.sort(cols(keys), nulls_last=True)
