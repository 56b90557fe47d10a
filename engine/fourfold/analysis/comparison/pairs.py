"""Counting pairs: the predictions of two models for the same row, from two columns or from two rows with one id."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import polars as pl

from fourfold.analysis.comparison.arms import BASELINE_ARM, Arm
from fourfold.binding.labels import THRESHOLD_CLASSES, LabelRule, check_classes
from fourfold.binding.task import Binary, Multiclass, Multilabel
from fourfold.counts.tally import Counts, sum_duplicate_rows
from fourfold.engines.pair_join import (
    ARM,
    BASELINE_LABEL,
    KEYS_DIFFER,
    PAIR,
    WEIGHTS_DIFFER,
    PairJoin,
    count_tags_against,
)
from fourfold.errors import FourfoldError
from fourfold.formulas.columns import HAS_PREDICTION, LABEL, PREDICTED, ROWS, SCORE_OUT_OF_RANGE
from fourfold.formulas.paired_intervals import BASELINE_HAS_PREDICTION, BASELINE_PREDICTED
from fourfold.front_end import format_option
from fourfold.ir.expressions import Expr, column, when
from fourfold.ir.to_polars import collect, from_frame, to_polars_expr
from fourfold.notes import note
from fourfold.options.keys import KeySpec
from fourfold.phrases import format_values, pluralize

# Each candidate pairs with its own part of the baseline's rows, so each has a baseline of its own: candidates 1, 2
# and 3 have the baselines 0, -1 and -2. This turns the number of either into that of the other.
PARTNER_ARM = (1 - pl.col(ARM)).alias(ARM)


@dataclass(frozen=True, eq=False)
class Pairs:
    """The pairs of a paired comparison.

    Attributes:
        joint: Their counts by the candidate's ARM, the keys, the label and both predictions.
        join: How to read them from the log again, for exact ranking.
        label_rules: How to read the candidate's classes there, and the baseline's. A multiclass task has none.
    """

    joint: Counts
    join: PairJoin
    label_rules: tuple[LabelRule | None, LabelRule | None]

    def count_each_model(self) -> Counts:
        """Sum the joint counts to each model's own cells. A candidate's baseline is at its `PARTNER_ARM`."""
        candidates = self.joint.get_table("cells")
        own_names = {BASELINE_PREDICTED: PREDICTED, BASELINE_HAS_PREDICTION: HAS_PREDICTION}
        baselines = candidates.with_columns(PARTNER_ARM, *(pl.col(name).alias(own) for name, own in own_names.items()))
        cells = sum_duplicate_rows(pl.concat([baselines, candidates]).drop(*own_names))
        return replace(self.joint, tables={**self.joint.tables, ("cells", self.joint.spec.key_names): cells})


def pair_columns(tally: Counts, join: PairJoin) -> Pairs:
    """Make pairs of a tally that was counted by both PREDICTED and BASELINE_PREDICTED."""
    cells = tally.get_table("cells", tally.spec.key_names).with_columns(pl.lit(1, pl.Int64).alias(ARM))
    # The two columns may write their classes differently, as "fraud" and as true.
    pairs = _build_pairs(tally, cells, join, _count_baseline(tally, cells))
    if not isinstance(tally.spec.task, Multilabel):
        return pairs
    assert join.against is not None
    joint = pairs.joint
    tables = {**joint.tables, ("tags", joint.spec.key_names): count_tags_against(join.plan, join.against)}
    return replace(pairs, joint=replace(joint, tables=tables))


def pair_rows(tally: Counts, join: PairJoin, arms: Sequence[Arm], id_name: str) -> Pairs:
    """Join the arms of a tally's log by an id, and account for every row that does not pair cleanly."""
    _check_ids(join, arms, id_name)
    key_names = [key.name for key in join.keys]
    group_columns = [ARM, *key_names, LABEL, BASELINE_LABEL, PREDICTED, BASELINE_PREDICTED, KEYS_DIFFER, WEIGHTS_DIFFER]
    sums = {name: column(name).sum() for name in join.amounts}
    cells = join.run(lambda pairs: pairs.group(group_columns, sums)).with_columns(pl.col(ROWS).cast(pl.Int64))

    _check_unpaired_rows(tally, cells, arms, id_name)
    _check_labels_agree(tally, cells, id_name)
    _check_weights_agree(cells, id_name)
    _note_other_differences(cells)

    cells = cells.with_columns(pl.coalesce(LABEL, BASELINE_LABEL)).drop(BASELINE_LABEL, KEYS_DIFFER, WEIGHTS_DIFFER)
    log_cells = tally.get_table("cells")
    if SCORE_OUT_OF_RANGE in log_cells.columns:
        cells = cells.with_columns(pl.lit(log_cells[SCORE_OUT_OF_RANGE].any()).alias(SCORE_OUT_OF_RANGE))
    return _build_pairs(tally, cells, join, tally)


def _count_baseline(tally: Counts, joint_cells: pl.DataFrame) -> Counts:
    cells = joint_cells.drop(PREDICTED).rename({BASELINE_PREDICTED: PREDICTED})
    return Counts(tally.spec, {("cells", ()): cells})


def _build_pairs(tally: Counts, cells: pl.DataFrame, join: PairJoin, baseline_rule_from: Counts) -> Pairs:
    """In `Pairs.joint`, binary predictions become "true" or "false", each model's by its own label rule."""
    candidate = column(PREDICTED)
    baseline = column(BASELINE_PREDICTED)
    label_rule: LabelRule | None = None
    label_rules: tuple[LabelRule | None, LabelRule | None] = (None, None)
    if isinstance(tally.spec.task, Binary):
        label_rules = (tally.label_rule, baseline_rule_from.label_rule)
        baseline = baseline_rule_from.label_rule.predictions.binarize(baseline).cast("text")
        candidate = tally.label_rule.predictions.binarize(candidate).cast("text")
        label_rule = replace(tally.label_rule, predictions=THRESHOLD_CLASSES)
    elif isinstance(tally.spec.task, Multiclass):
        baseline_counts = _count_baseline(tally, cells)
        check_classes(baseline_counts.list_classes(LABEL), baseline_counts.list_classes(PREDICTED))

    # A pair that lacks either prediction is unscored for both models, except to coverage.
    has_both = candidate.is_not_null() & baseline.is_not_null()
    predictions = {PREDICTED: when(has_both, candidate), BASELINE_PREDICTED: when(has_both, baseline)}
    predictions |= {HAS_PREDICTION: candidate.is_not_null(), BASELINE_HAS_PREDICTION: baseline.is_not_null()}
    cells = sum_duplicate_rows(collect(from_frame(cells).add(predictions)))
    spec = replace(tally.spec, keys=(KeySpec.for_column(ARM), *join.keys))
    return Pairs(Counts(spec, {("cells", spec.key_names): cells}, label_rule_from=label_rule), join, label_rules)


def _check_ids(join: PairJoin, arms: Sequence[Arm], id_name: str) -> None:
    """Refuse an id that is null, or that an arm repeats."""
    faulty = join.find_first_faulty_id()
    if faulty.is_empty():
        return
    value, arm, rows, id_count = faulty.select(PAIR, ARM, ROWS, "ff_ids").row(0)
    if value is None:
        fault = f"{pluralize(rows, 'row')} of {arms[arm].name} {'has' if rows == 1 else 'have'} no id"
    else:
        repeats = pluralize(id_count, "repeat")
        fault = f"{arms[arm].name} has {rows:,} rows for {format_values([value])} ({repeats} in all)"
    raise FourfoldError(
        f"{format_option('pair_by', id_name)} needs one row for each id in the baseline and in each candidate, but "
        f"{fault}. Remove those rows, or leave them out with {format_option('where')}.",
        option="pair_by",
        value=value,
    )


def _check_unpaired_rows(tally: Counts, cells: pl.DataFrame, arms: Sequence[Arm], id_name: str) -> None:
    """Refuse a candidate that has no pairs, and note the rows that have no partner."""
    rows_by_arm = _sum_rows_by_arm(tally.get_table("cells"))
    pairs_by_arm = _sum_rows_by_arm(cells)
    baseline, *candidates = arms
    for arm, candidate in enumerate(candidates, 1):
        pair_count = pairs_by_arm.get(arm, 0)
        if not pair_count:
            raise FourfoldError(
                f"No {id_name} occurs under both {baseline.name} and {candidate.name}. If they saw different rows, "
                f"compare them without {format_option('pair_by')}.",
                option="pair_by",
            )
        unpaired_baseline = rows_by_arm[BASELINE_ARM] - pair_count
        unpaired_candidate = rows_by_arm[arm] - pair_count
        if unpaired_baseline or unpaired_candidate:
            note(
                f"{pluralize(unpaired_baseline, 'row')} of {baseline.name} and {unpaired_candidate:,} of "
                f"{candidate.name} have no partner by {id_name}, and are left out. That leaves "
                f"{pluralize(pair_count, 'pair')}."
            )


def _sum_rows_by_arm(cells: pl.DataFrame) -> dict[int, int]:
    return dict(cells.group_by(ARM).agg(pl.col(ROWS).sum()).rows())


def _check_labels_agree(tally: Counts, cells: pl.DataFrame, id_name: str) -> None:
    candidate = column(LABEL)
    baseline = column(BASELINE_LABEL)
    labels_differ = candidate.ne(baseline)
    if isinstance(tally.spec.task, Binary):
        # Two ways to write one class, such as "yes" and "YES", agree.
        label_mapping = tally.label_rule.labels
        labels_differ &= label_mapping.binarize(candidate).ne(label_mapping.binarize(baseline)).coalesce(True)
    if pair_count := _count_pairs(cells, labels_differ):
        example = cells.filter(to_polars_expr(labels_differ)).sort(BASELINE_LABEL, LABEL).row(0, named=True)
        raise FourfoldError(
            f"The two rows of a {id_name} must have the same label, but in {pluralize(pair_count, 'pair')} they "
            f"differ, as in {example[BASELINE_LABEL]!r} and {example[LABEL]!r}. Fix the labels, or check the id.",
            option="pair_by",
        )


def _check_weights_agree(cells: pl.DataFrame, id_name: str) -> None:
    if pair_count := _count_pairs(cells, column(WEIGHTS_DIFFER)):
        raise FourfoldError(
            f"The two rows of a {id_name} must have the same {format_option('weight')}, but in "
            f"{pluralize(pair_count, 'pair')} they differ.",
            option="weight",
        )


def _note_other_differences(cells: pl.DataFrame) -> None:
    with_one_label = _count_pairs(cells, column(LABEL).is_null().ne(column(BASELINE_LABEL).is_null()))
    if with_one_label:
        note(f"In {pluralize(with_one_label, 'pair')} only one row has a label, which serves both.")
    in_two_slices = _count_pairs(cells, column(KEYS_DIFFER))
    if in_two_slices:
        note(
            f"In {pluralize(in_two_slices, 'pair')} the two rows differ in a {format_option('by')} key. Those count "
            "in the baseline row's slice."
        )


def _count_pairs(cells: pl.DataFrame, condition: Expr) -> int:
    return int(cells.filter(to_polars_expr(condition))[ROWS].sum())
