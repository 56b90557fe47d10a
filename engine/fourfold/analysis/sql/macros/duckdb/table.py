"""The table macro `ff_evaluate`. Its columns depend on its arguments, so it writes a query and has DuckDB run that."""

import re
from collections.abc import Iterator, Mapping

from fourfold.analysis.sql.macros.bodies import sql
from fourfold.analysis.sql.macros.definitions import (
    AMBIGUOUS_LABELS,
    AMBIGUOUS_PREDICTIONS,
    BOTH_MARKS,
    NEEDS_THRESHOLD,
    list_metrics,
    list_names,
)
from fourfold.analysis.sql.macros.duckdb.rows import NO_WEIGHT
from fourfold.analysis.sql.macros.duckdb.writing import Macro, bind_once, fail, map_items, quote, write
from fourfold.binding.decision import DEFAULT_DECISION
from fourfold.formulas.binary import sum_row_counts
from fourfold.formulas.columns import CELLS, ROW_COUNTS, ROWS
from fourfold.formulas.metric import Family
from fourfold.formulas.probability import is_probability
from fourfold.ir.expressions import Expr, case, literal, when
from fourfold.options.table import DEFAULT_METRICS

_PARAMETERS = (
    """log, "by" := [], label := 'label', prediction := NULL, score := NULL, threshold := NULL, """
    f"metrics := {quote(','.join(DEFAULT_METRICS))}, ci := NULL, weight := NULL, count := NULL"
)
_COMMENT = (
    "The table of `fourfold evaluate` for a binary task: n, unlabelled, unscored, the four cells and the metrics, for "
    "each combination of the keys in by. log names a table, a view or files, and the other arguments name its columns."
)
_TAKES = (
    "It takes the metrics of the four cells, and without ci those of a label and a score. `fourfold metrics` lists "
    "them, and `fourfold sql` prints a query for any."
)
_CELL_ITEMS = ", ".join(f"ff_sums[{position}]" for position in range(1, 5))


def list_table_macros() -> Iterator[Macro]:
    text = sql("names").cast("text")
    names = when(sql("typeof(names)").eq("VARCHAR"), sql(f"string_split({write(text)}, ',')"), sql("names::VARCHAR[]"))
    yield Macro(
        "_ff_names", {"names": names.coalesce(sql("[]"))}, "A list of names, or one text with commas, as a list."
    )
    for macro, mark in (("_ff_quote_name", '"'), ("_ff_quote_text", "'")):
        quoted = literal(mark).concat(sql("value").cast("text").replace(mark, mark * 2)).concat(mark)
        yield Macro(macro, {"value": quoted}, "A value as SQL.")
    body = sql(f"FROM query({write(_write_query())})")
    yield Macro("ff_evaluate", {_PARAMETERS: body}, _COMMENT, is_table=True)


def _fill(template: str, **parts: Expr) -> Expr:
    """SQL for a text, with each <name> in it replaced by a part."""
    pieces = re.split(r"<([a-z_]+)>", template)
    written = [write(parts[piece]) if index % 2 else quote(piece) for index, piece in enumerate(pieces) if piece]
    return sql(f"concat({', '.join(written)})")


def _join(items: str, body: Expr) -> Expr:
    """One text from `body` for each `ff_name` in a list."""
    return sql(f"array_to_string({write(map_items(items, 'ff_name', body))}, '')")


def _name_column(parameter: str, default: str) -> Expr:
    return sql(f"_ff_quote_name({parameter})").coalesce(default)


def _map_names(*families: Family) -> Mapping[str, str]:
    """The catalogue's name for each name of a metric."""
    return {name: metric.name for metric in list_metrics(*families) for name in list_names(metric)}


def _write_query() -> Expr:
    count_names = ", ".join(f"{quote(name)}: {quote(own)}" for name, own in _map_names("count").items())
    score_names = ", ".join(map(quote, _map_names("ranking", "probability")))
    normalized = sql("ff_name").trim().lower().replace(".", "_")
    inputs = {
        "ff_keys": _join('_ff_names("by")', _fill("<key>, ", key=sql("_ff_quote_name(trim(ff_name))"))),
        "ff_metrics": map_items("_ff_names(metrics)", "ff_name", normalized),
        "ff_count_metrics": sql(f"MAP {{{count_names}}}"),
        "ff_score_metrics": sql(f"[{score_names}]"),
    }
    taken = f"list_concat([{', '.join(map(quote, (*ROW_COUNTS, *CELLS, 'n_scored')))}], ff_metrics)"
    inputs["ff_key_names"] = map_items('_ff_names("by")', "ff_name", sql("ff_name").trim().lower())
    clash = sql(f"list_intersect(ff_key_names, {taken})[1]")
    message = _fill("The key <key> is a column of the result. Rename it first.", key=clash)
    refusal = _fill("SELECT error(<message>)", message=sql(f"_ff_quote_text({write(message)})"))
    return bind_once(inputs, when(clash.is_null(), _fill(_write_template(), **_list_parts()), refusal))


def _write_template() -> str:
    row_counts = sum_row_counts(sql("_ff_class(ff_label)"), sql("_ff_class(ff_prediction)"))
    rows = {ROWS: sql("ff_row_weight(1, ff_count)")}
    sums = ",\n        ".join(f"{write(total.replace_columns(rows))} AS {name}" for name, total in row_counts.items())
    totals = ", ".join(f"sum(ff_sums[{position}]) OVER ()" for position in range(1, 9))
    cells = ",\n    ".join(
        f"CASE WHEN NOT ff_lacks_threshold THEN ff_sums[{position}] END::<cell_type> AS {cell}"
        for position, cell in enumerate(CELLS, start=1)
    )
    is_valid = case(
        (sql("ff_all_label_marks").eq(BOTH_MARKS), fail(AMBIGUOUS_LABELS, sql_type="BOOLEAN")),
        (sql("ff_all_prediction_marks").eq(BOTH_MARKS), fail(AMBIGUOUS_PREDICTIONS, sql_type="BOOLEAN")),
        (sql("ff_lacks_threshold AND <reads_flags>"), fail(NEEDS_THRESHOLD, sql_type="BOOLEAN")),
        otherwise=sql("n + unlabelled + unscored > 0 OR <has_no_keys>"),
    )
    return f"""
WITH ff_rows AS (
    SELECT <keys><label> AS ff_label, <prediction> AS ff_prediction, <score> AS ff_score,
        <weight> AS ff_weight, <count> AS ff_count
    FROM <log>
), ff_slices AS (
    SELECT <keys>
        {sums},<score_metrics>
        _ff_sums(ff_label, ff_prediction, ff_weight, ff_count) AS ff_sums,
        _ff_group_marks(ff_label, ff_count) AS ff_label_marks,
        _ff_group_marks(ff_prediction, ff_count) AS ff_prediction_marks,
        count_if(<is_out_of_range>) AS ff_out_of_range
    FROM ff_rows
    GROUP BY <keys>()
), ff_totals AS (
    SELECT *, [{totals}] AS ff_total,
        bit_or(ff_label_marks) OVER () AS ff_all_label_marks,
        bit_or(ff_prediction_marks) OVER () AS ff_all_prediction_marks,
        coalesce(sum(ff_out_of_range) OVER () > 0, FALSE) AS ff_lacks_threshold,
        <z> AS ff_z
    FROM ff_slices
), ff_intervals AS (
    SELECT *<intervals>
    FROM ff_totals
)
SELECT <keys>n, unlabelled, unscored,
    {cells}<metrics>
FROM ff_intervals
WHERE {write(is_valid)}
ORDER BY <keys>n"""


def _list_parts() -> dict[str, Expr]:
    """As in `choose_decision`, the first that is given decides: a threshold, a prediction, a score."""
    has_threshold, has_prediction = sql("threshold").is_not_null(), sql("prediction").is_not_null()
    has_default_threshold = ~has_threshold & ~has_prediction & sql("score").is_not_null()
    has_score_metric = sql("list_has_any(ff_metrics, ff_score_metrics)")
    score = _name_column("score", "score")
    threshold = sql("_ff_quote_text(threshold)").coalesce(str(DEFAULT_DECISION.value))
    flag = _fill("ff_flag(<score>, <threshold>)", score=score, threshold=threshold)

    is_scored = write(sql("_ff_class(ff_label)").is_not_null() & ~sql("_ff_number(ff_score)").is_nan())
    n_scored = f"\n        coalesce(sum(ff_count::BIGINT) FILTER (WHERE {is_scored}), 0)::BIGINT AS n_scored,"
    aggregate = _fill("\n        ff_<name>(ff_label, ff_score, ff_weight, ff_count) AS <name>,", name=sql("ff_name"))
    aggregates = _join("ff_metrics", when(sql("list_contains(ff_score_metrics, ff_name)"), aggregate, ""))
    is_out_of_range = ~is_probability(sql("_ff_number(ff_score)").nan_to_null())
    own_name, has_level = sql("ff_count_metrics[ff_name]"), sql("ci").is_not_null()
    interval = _fill(", _ff_<own>_ci(ff_sums, ff_total, ff_z) AS ff_<name>_ci", own=own_name, name=sql("ff_name"))
    return {
        "z": when(has_level, _fill("_ff_z(<ci>)", ci=sql("_ff_quote_text(ci)")), "NULL"),
        "intervals": _join("ff_metrics", when(has_level & own_name.is_not_null(), interval, "")),
        "log": _write_source(),
        "keys": sql("ff_keys"),
        "has_no_keys": sql("ff_keys").eq(""),
        "label": _name_column("label", "label"),
        "prediction": when(has_threshold | has_default_threshold, flag, _name_column("prediction", "prediction")),
        "score": when(has_score_metric | has_default_threshold, score, "NULL"),
        "weight": _name_column("weight", NO_WEIGHT),
        "count": _name_column("count", NO_WEIGHT),
        "cell_type": when(sql("weight").is_null(), "BIGINT", "DOUBLE"),
        "is_out_of_range": when(has_default_threshold, write(is_out_of_range), "FALSE"),
        "reads_flags": sql("list_has_any(ff_metrics, map_keys(ff_count_metrics))"),
        "score_metrics": when(has_score_metric, literal(n_scored).concat(aggregates)),
        "metrics": when(has_score_metric, ", n_scored", "").concat(_join("ff_metrics", _write_metric_columns())),
    }


def _write_source() -> Expr:
    """Left to itself, DuckDB takes a column's type from the first file or rows, and rounds later scores to fit it."""
    log, path = sql("_ff_quote_text(log)"), sql("log").cast("text").lower()
    readers = {
        "parquet": "read_parquet(<log>, union_by_name = true, can_have_nan = true)",
        "csv|tsv": "read_csv(<log>, union_by_name = true, sample_size = -1)",
        "json|jsonl|ndjson": "read_json(<log>, union_by_name = true, sample_size = -1)",
    }
    by_extension = [
        (path.matches(rf"\.({ends})(\.gz|\.zst)?$"), _fill(call, log=log)) for ends, call in readers.items()
    ]
    return case(*by_extension, otherwise=_fill("query_table(<log>)", log=log))


def _write_metric_columns() -> Expr:
    name, own_name, has_level = sql("ff_name"), sql("ff_count_metrics[ff_name]"), sql("ci").is_not_null()
    ends = _fill(", ff_<name>_ci['low'] AS <name>_low, ff_<name>_ci['high'] AS <name>_high", name=name)
    of_count_metric = _fill(
        f""",\n    ff_<name>_counts({_CELL_ITEMS})::<type> AS "<name>"<ends>""",
        name=name,
        type=when(name.eq("support") & sql("weight").is_null(), "BIGINT", "DOUBLE"),
        ends=when(has_level, ends),
    )
    is_score_metric = sql("list_contains(ff_score_metrics, ff_name)")
    problem = when(is_score_metric, "no interval for", "no metric")
    message = _fill(f"ff_evaluate has <problem> <name>. {_TAKES}", problem=problem, name=name)
    return case(
        (own_name.is_not_null(), of_count_metric),
        (is_score_metric & ~has_level, _fill(", <name>", name=name)),
        otherwise=_fill(", error(<message>)", message=sql(f"_ff_quote_text({write(message)})")),
    )
