"""The macros of the metrics of a label and a score.

An aggregate has no windows, so ranking gathers a group's rows into a list and sorts it. SQL has no running sum of a
list either. But once a list is filtered, an item's position is the number of such items up to it.
"""

from collections.abc import Iterator

from fourfold.analysis.sql.macros.bodies import sql
from fourfold.analysis.sql.macros.definitions import (
    AMBIGUOUS_LABELS,
    BOTH_MARKS,
    apply_to_one_bin,
    describe_metric,
    list_metrics,
    list_score_terms,
)
from fourfold.analysis.sql.macros.duckdb.rows import (
    HAS_ROWS,
    PASS_WEIGHTS,
    ROW_WEIGHT,
    WEIGHT_PARAMETERS,
    is_unweighted,
)
from fourfold.analysis.sql.macros.duckdb.writing import (
    Macro,
    aggregate_items,
    bind_once,
    fail,
    make_struct,
    write,
)
from fourfold.formulas.metric import Metric
from fourfold.formulas.ranking import THRESHOLD_COUNTS
from fourfold.ir.expressions import Expr, when

_PARAMETERS = f"label, score, {WEIGHT_PARAMETERS}"
_ACTUAL = sql("_ff_class(label)")

# In a tie the negatives come first. So a score that any positive has ends with a positive, and starts after the row
# that is kept before its first positive.
_COUNT_AT_POSITIVES = """\
invoke(
    lambda ff_kept: invoke(
        lambda ff_positives: invoke(
            lambda ff_ends: list_transform(ff_ends, lambda ff_end, ff_i: invoke(
                lambda ff_before: struct_pack(
                    tp := ff_end,
                    fp := ff_kept[ff_positives[ff_end]] - ff_end,
                    tp_above := ff_before,
                    fp_above := coalesce(ff_kept[nullif(ff_positives[ff_before + 1] - 1, 0)], 0) - ff_before
                ),
                coalesce(ff_ends[nullif(ff_i - 1, 0)], 0)
            )),
            list_filter(range(1, len(ff_positives) + 1), lambda ff_i: _ff_ends_tie(ranked, ff_kept[ff_positives[ff_i]]))
        ),
        list_filter(range(1, len(ff_kept) + 1), lambda ff_i: NOT ranked[ff_kept[ff_i]]['is_negative'])
    ),
    list_filter(
        list_transform(ranked, lambda ff_row, ff_i: CASE
            WHEN NOT ff_row['is_negative'] OR ff_row['score'] <> ranked[ff_i + 1]['score'] THEN ff_i
        END),
        lambda ff_i: ff_i IS NOT NULL
    )
)"""

# Each pass adds the item that is twice as far back as the last pass did.
_RUNNING_SUM = """\
list_reduce(
    list_transform(range(ceil(log2(len(amounts) + 1))::BIGINT), lambda ff_pass: 1::BIGINT << ff_pass),
    lambda ff_sums, ff_step: list_transform(
        ff_sums, lambda ff_sum, ff_i: ff_sum + CASE WHEN ff_i > ff_step THEN ff_sums[ff_i - ff_step] ELSE 0 END
    ),
    list_prepend(0::DOUBLE, amounts)
)"""


def list_score_macros() -> Iterator[Macro]:
    yield from _list_ranking_steps()
    for metric in list_metrics("ranking", "probability"):
        value = _define_ranking(metric) if metric.family == "ranking" else _define_mean_loss(metric)
        is_ambiguous = sql("_ff_group_marks(label, count)").eq(BOTH_MARKS)
        comment = describe_metric(metric)
        yield Macro(f"ff_{metric.name}", {_PARAMETERS: when(is_ambiguous, fail(AMBIGUOUS_LABELS), value)}, comment)
        for alias in metric.aliases:
            yield Macro(f"ff_{alias}", {_PARAMETERS: sql(f"ff_{metric.name}(label, score, {PASS_WEIGHTS})")}, comment)


def _define_mean_loss(metric: Metric) -> Expr:
    terms = list_score_terms(_ACTUAL, when(HAS_ROWS, sql("_ff_probability(score)")), ROW_WEIGHT)
    return apply_to_one_bin(metric, {name: term.sum() for name, term in terms.items()})


def _list_ranking_steps() -> Iterator[Macro]:
    ends_tie = sql("ranked[place]['score'] IS DISTINCT FROM ranked[place + 1]['score']")
    yield Macro("_ff_ends_tie", {"ranked, place": ends_tie}, "Whether a ranked row is the last with its score.")
    comment = "For each score that a positive has, the positives and negatives at or above it, and those above it."
    yield Macro("_ff_count_at_positives", {"ranked": sql(_COUNT_AT_POSITIVES)}, comment)
    yield Macro("_ff_running_sum", {"amounts": sql(_RUNNING_SUM)}, "0, and then the sum up to each item.")

    score = sql("_ff_number(score)").nan_to_null()
    is_ranked = write(score.is_not_null() & HAS_ROWS)

    def gather(item: Expr, condition: Expr, order: str = "") -> str:
        return f"list({write(item)}{order}) FILTER (WHERE {write(condition)} AND {is_ranked})"

    row = make_struct({"score": score, "is_negative": ~_ACTUAL})
    ranked = sql(f"list_sort({gather(row, _ACTUAL.is_not_null())}, 'DESC')")
    counts = bind_once({"ff_ranked": ranked}, sql("_ff_count_at_positives(ff_ranked)"))
    fields = {"scores": counts}
    for name, condition in (("positives", _ACTUAL), ("negatives", ~_ACTUAL)):
        weights = sql(gather(ROW_WEIGHT, condition, f" ORDER BY {write(score)} DESC"))
        running_sum = bind_once({"ff_weights": weights}, sql("_ff_running_sum(ff_weights)"))
        fields[name] = sql(f"count_if({write(condition)} AND {is_ranked})::BIGINT")
        fields[f"{name}_weights"] = when(~is_unweighted(), running_sum)
    comment = "An aggregate: the rows at each score, and the weight of each class's first rows if they have weights."
    yield Macro("_ff_ranking", {"label, score, weight, count": make_struct(fields)}, comment)


def _define_ranking(metric: Metric) -> Expr:
    def weigh(rows: str, of_class: str) -> Expr:
        """The weight of a class's first so many rows."""
        return sql(f"ff_ranking['{of_class}_weights'][{rows} + 1]").coalesce(sql(rows)).cast("float64")

    counts = THRESHOLD_COUNTS
    tp, fp = weigh("ff_item['tp']", "positives"), weigh("ff_item['fp']", "negatives")
    fields = {
        counts.tp.name: tp,
        counts.fp.name: fp,
        counts.positives.name: tp - weigh("ff_item['tp_above']", "positives"),
        counts.negatives.name: fp - weigh("ff_item['fp_above']", "negatives"),
        counts.all_positives.name: weigh("ff_ranking['positives']", "positives"),
        counts.all_negatives.name: weigh("ff_ranking['negatives']", "negatives"),
    }
    value = aggregate_items(metric.formula(counts), "ff_ranking['scores']", fields)
    return bind_once({"ff_ranking": sql("_ff_ranking(label, score, weight, count)")}, value)
