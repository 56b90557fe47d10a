"""Which of a tally's binned scores were flagged.

A tally keeps its cells and its binned scores apart. Where predictions are a cut of the scores, the flagged rows are
those with the highest, and the cells say how many they are. That also splits the bin that the cut lies in.
"""

from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from fourfold.counts.tally import SUM_COLUMNS, Counts, TableId
from fourfold.formulas.columns import FLAGGED, LABEL, PREDICTED, ROWS, SCORE, SCORED
from fourfold.ir.expressions import column
from fourfold.ir.to_polars import cols, join_nulls_equal, to_polars_expr

# The score bin that the cut lies in: the lowest with a flagged row.
_CUT = "ff_cut"
_UNDECIDED = "ff_undecided"


def add_predictions_to_scores(tally: Counts, cut_keys: Sequence[str] = ()) -> Counts | None:
    """Give the table of scores the column PREDICTED, taking each slice by `cut_keys` to have one threshold.

    Returns None if no such thresholds give the tally's cells.
    """
    keys = tally.spec.key_names
    ids = [*keys, LABEL]
    scores = tally.get_table("scores", keys)
    sums = [name for name in scores.columns if name in SUM_COLUMNS]
    flagged = _sum_flagged(tally, ids, sums)

    # Rows with a score and no prediction can be left out only where they are all of their slice and label.
    undecided = flagged.filter(pl.col(_UNDECIDED) > 0)
    if not undecided.is_empty():
        if (undecided[_UNDECIDED] < 1).any():
            return None
        scores = scores.join(undecided, cols(ids), how="anti", nulls_equal=True)

    cuts = _find_cuts(scores, flagged, cut_keys)
    scores = join_nulls_equal(scores, cuts, cut_keys) if cut_keys else scores.join(cuts, how="cross")
    table = _split_at_cuts(scores, flagged, ids, sums)
    if table is None:
        return None
    classes = tally.label_rule.predictions
    positive, negative = (pl.lit(next(iter(each), None), pl.String) for each in (classes.positive, classes.negative))
    table = table.with_columns(pl.when(FLAGGED).then(positive).otherwise(negative).alias(PREDICTED)).drop(FLAGGED, _CUT)
    tables: dict[TableId, pl.DataFrame] = {("cells", keys): tally.get_table("cells", keys), ("scores", keys): table}
    return replace(tally, tables=tables, label_rule_from=tally.label_rule)


def _sum_flagged(tally: Counts, ids: Sequence[str], sums: Sequence[str]) -> pl.DataFrame:
    """Of the rows that have a score: the sums of the flagged ones, and the share that has no prediction."""
    cells = tally.get_table("cells", tally.spec.key_names)
    is_scored = pl.col(SCORED) if SCORED in cells.columns else pl.col(PREDICTED).is_not_null()
    is_flagged = to_polars_expr(tally.label_rule.predictions.binarize(column(PREDICTED)))
    undecided_share = pl.col(ROWS).filter(is_flagged.is_null()).sum() / pl.col(ROWS).sum()
    scored = cells.filter(is_scored).group_by(cols(ids))
    return scored.agg(pl.col(sums).filter(is_flagged).sum(), undecided_share.alias(_UNDECIDED))


def _find_cuts(scores: pl.DataFrame, flagged: pl.DataFrame, cut_keys: Sequence[str]) -> pl.DataFrame:
    by_score = scores.group_by(cols([*cut_keys, SCORE])).agg(pl.col(ROWS).sum()).drop_nulls(SCORE)
    total = pl.col(ROWS).sum().alias(FLAGGED)
    if cut_keys:
        by_score = join_nulls_equal(by_score, flagged.group_by(cols(cut_keys)).agg(total), cut_keys)
    else:
        by_score = by_score.with_columns(pl.lit(flagged.select(total).item()).alias(FLAGGED))
    rows_above = pl.col(ROWS).cum_sum() - pl.col(ROWS)
    cut = pl.col(SCORE).filter(rows_above < pl.col(FLAGGED)).min().fill_null(float("inf")).alias(_CUT)
    highest_first = by_score.sort(SCORE, descending=True)
    return highest_first.group_by(cols(cut_keys)).agg(cut) if cut_keys else highest_first.select(cut)


def _split_at_cuts(
    scores: pl.DataFrame, flagged: pl.DataFrame, ids: Sequence[str], sums: Sequence[str]
) -> pl.DataFrame | None:
    """Add FLAGGED. Of a slice and label's bin at the cut, as much is flagged as the bins above leave over."""
    is_at_cut, is_above = pl.col(SCORE) == pl.col(_CUT), pl.col(SCORE) > pl.col(_CUT)
    reached = scores.filter(pl.col(SCORE) >= pl.col(_CUT)).group_by(cols(ids))
    upper = reached.agg(
        pl.col(sums).filter(is_above).sum().name.suffix("_above"), pl.col(ROWS).filter(is_at_cut).sum().alias(_CUT)
    )
    parts = join_nulls_equal(flagged, upper, ids).select(
        *cols(ids),
        *((pl.col(name) - pl.col(f"{name}_above").fill_null(0)).alias(f"{name}_part") for name in sums),
        pl.col(_CUT).fill_null(0).alias(f"{ROWS}_at_cut"),
    )
    part, whole = parts[f"{ROWS}_part"], parts[f"{ROWS}_at_cut"]
    if (part < 0).any() or (part > whole).any():
        return None
    if (part == whole).all():
        return scores.with_columns((is_at_cut | is_above).alias(FLAGGED))

    at_cut = join_nulls_equal(scores.filter(is_at_cut), parts, ids)
    flagged_parts = {name: pl.col(f"{name}_part").clip(0, pl.col(name)) for name in sums}
    pieces = [
        scores.filter(~is_at_cut).with_columns(is_above.alias(FLAGGED)),
        at_cut.with_columns(pl.lit(True).alias(FLAGGED), **flagged_parts),
        at_cut.with_columns(
            pl.lit(False).alias(FLAGGED), **{name: pl.col(name) - flagged_parts[name] for name in sums}
        ),
    ]
    return pl.concat(piece.select(cols([*scores.columns, FLAGGED])) for piece in pieces).filter(pl.col(ROWS) > 0)
