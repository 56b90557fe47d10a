"""`matrix`: the confusion matrix of each slice, as a long table."""

from typing import Unpack

import polars as pl

from fourfold.analysis.evaluate import check_many_classes, checked_measures
from fourfold.analysis.load_counts import Tallied, settings_for, tallied
from fourfold.analysis.results import SIZE, class_kind, note_left_out, typed_class
from fourfold.binding.labels import TRUE_WORDS, word
from fourfold.counts.spec import Needs
from fourfold.counts.tally import Tally
from fourfold.errors import FourfoldError
from fourfold.formulas import columns as n
from fourfold.formulas.catalogue import measures_of
from fourfold.ir.expressions import column, when
from fourfold.ir.queries import Query
from fourfold.ir.to_polars import table
from fourfold.options.settings import Settings
from fourfold.options.table import MatrixOptions, Source


def matrix(log: Source, **options: Unpack[MatrixOptions]) -> pl.DataFrame:
    """A row for each slice, `actual` class and `predicted` class, with `n`, and with weights their sum in `weight`.

    Two classes give all four cells; more give the cells that occur.
    """
    with tallied(log, settings_for(log, options, MatrixOptions), Needs()) as counts:
        return matrix_table(counts)


def has_many_classes(tally: Tally) -> bool:
    """Whether to show classes as they are. Without --positive, any that are not plainly true and false are."""
    recipe = tally.recipe
    if recipe.average or recipe.classes:
        return True
    if recipe.positive or recipe.decider != "prediction":
        return False
    try:
        _ = tally.rule
    except FourfoldError:
        return True
    return False


def matrix_table(counts: Tallied) -> pl.DataFrame:
    tally, ids = counts.tally, counts.ids
    sums = {"ff_n": column(n.ROWS).sum()} | ({n.WEIGHT: column(n.WEIGHT).sum()} if tally.recipe.weight else {})
    if has_many_classes(tally):
        check_many_classes(tally)
        note_left_out(tally, many=True)
        actual, predicted = column(n.LABEL), column(n.PREDICTED)
        known = counts.sliced("cells").where(actual.is_not_null() & predicted.is_not_null())
        query: Query = known.group([*ids, n.LABEL, n.PREDICTED], sums)
        classes = [*tally.values(n.LABEL), *tally.values(n.PREDICTED)]
    else:
        checked_measures(counts, measures_of(Settings()))
        cells, sides = counts.sided("cells"), [n.ACTUAL, n.FLAGGED]
        four = table(pl.DataFrame([[True, True, False, False], [True, False, True, False]], sides))
        every = cells.group(ids, {n.ROWS: column(n.ROWS).sum()}).join(four, [])
        query = every.join(cells.group([*ids, *sides], sums), [*ids, *sides])
        query = query.add({name: column(name).otherwise(0) for name in sums})
        classes = class_names(tally)
        actual, predicted = (when(column(side), *classes) for side in sides)
    kind = class_kind(classes)
    columns = {"actual": typed_class(actual, kind), "predicted": typed_class(predicted, kind), "n": column("ff_n")}
    columns |= {"weight": column(n.WEIGHT)} if tally.recipe.weight else {}
    query = query.add({SIZE: column("ff_n").total(ids)})
    return counts.result(query, columns, ["actual", "predicted"])


def class_names(tally: Tally) -> list[str]:
    """The positive class and the negative one, as the labels spell them."""
    sides, recipe = tally.rule.labels, tally.recipe
    yes = " or ".join({word(value): value.strip() for value in sides.positive or recipe.positive}.values())
    no = " or ".join({word(value): value.strip() for value in sides.negative or recipe.negative}.values())
    opposites = {"1": "0", "true": "false", "yes": "no"}
    if not recipe.positive and " or " in yes + no:
        return ["true", "false"]
    yes = yes or next((true for true, false in opposites.items() if false == word(no)), "1" if no else "true")
    return [yes, no or (opposites[word(yes)] if word(yes) in TRUE_WORDS else f"not {yes}")]
