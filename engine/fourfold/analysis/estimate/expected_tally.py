"""The tally that a source is expected to have once it is labelled, for code that reads tallies, such as gates."""

from dataclasses import replace

import numpy as np
import polars as pl

from fourfold.analysis.estimate.group_ids import Floats, Groups, number_pairs
from fourfold.analysis.estimate.prepare import Prepared
from fourfold.binding.labels import THRESHOLD_CLASSES, LabelRule
from fourfold.counts.tally import Counts
from fourfold.formulas.columns import LABEL, PREDICTED, ROWS, SCORE, SQUARED_WEIGHT, WEIGHT


def build_expected_tally(prepared: Prepared, *, with_scores: bool) -> Counts:
    """Each waiting row is shared between the two labels, by weight. Scores keep their order, but not their values."""
    rows, keys = prepared.estimator.source, prepared.source.spec.key_names
    chances = rows.is_positive.astype(np.float64)
    chances[rows.is_waiting] = prepared.estimator.forecast.chances

    def sum_by(dimension: Groups, name: str, values: pl.Series) -> pl.DataFrame:
        pairs = number_pairs(rows.own_slices, dimension)
        table = rows.slices[pairs.first.ids].with_columns(values.gather(pairs.second.ids).alias(name))

        def sum_label(label: str, shares: Floats, counted_rows: Floats) -> pl.DataFrame:
            return table.with_columns(
                pl.lit(label).alias(LABEL),
                pl.Series(ROWS, pairs.of_rows.sum(counted_rows)).cast(pl.Int64),
                pl.Series(WEIGHT, pairs.of_rows.sum(rows.weight * shares)),
                pl.Series(SQUARED_WEIGHT, pairs.of_rows.sum(rows.squares * shares)),
            )

        # Counts of rows are whole numbers, and only their totals are read, so one label takes them all.
        return pl.concat([sum_label("true", chances, 0 * rows.rows), sum_label("false", 1 - chances, rows.rows)])

    sides = Groups(rows.is_flagged.astype(np.intp), 2)
    tally = Counts(prepared.source.spec, {("cells", keys): sum_by(sides, PREDICTED, pl.Series(["false", "true"]))})
    if with_scores:
        ranks = pl.int_range(rows.score_bins.size, eager=True).cast(pl.Float64)
        tally = replace(tally, tables={**tally.tables, ("scores", keys): sum_by(rows.score_bins, SCORE, ranks)})
    return tally.with_label_rule(LabelRule(THRESHOLD_CLASSES, THRESHOLD_CLASSES))
