"""Every operation compiles to Polars and to each dialect, or is declared unsupported there."""

import datetime as dt

import duckdb
import polars as pl
import pytest
import sqlglot

from fourfold.errors import FourfoldError
from fourfold.ir import to_polars
from fourfold.ir.expressions import (
    Arithmetic,
    ArithmeticOp,
    Call,
    Compare,
    CompareOp,
    Expr,
    Op,
    Unary,
    column,
    count_rows,
    float_literal,
    get_operation,
    greatest,
    least,
    literal,
    make_list,
    raise_error,
    when,
)
from fourfold.ir.queries import Relation
from fourfold.ir.sql.dialects import DIALECTS, DUCKDB
from fourfold.ir.sql.expression_writer import ExpressionWriter
from fourfold.ir.sql.statements import to_sql
from fourfold.ir.to_polars import join_nulls_equal, to_polars_expr

NOON = dt.datetime(2026, 3, 4, 12, 30)  # A Wednesday.
ROW = pl.DataFrame(
    {
        "x": [2.5],
        "k": [-7],
        "nan": [float("nan")],
        "missing": pl.Series([None], dtype=pl.Float64),
        "text": [" Ab "],
        "bytes": ["é".encode()],
        "time": [NOON],
        "instant": [NOON.replace(tzinfo=dt.UTC)],
        "numbers": [[2, None, 1, 2]],
        "list": [[{"p": 0.25}, {"p": 0.75}]],
        "map": pl.Series([{"a": 1}], dtype=pl.Map(pl.String, pl.Int64)),
    }
)
x, k, nan, missing, text, raw_bytes, time, instant = map(column, ROW.columns[:8])

# An expression for each operation, and its value on ROW.
TAGS = make_list(["b", "a", "b"])
EXAMPLES = [
    (x, 2.5),
    (literal("a"), "a"),
    (float_literal(0.1, "float32").cast("float64"), 0.10000000149011612),
    (when(x > 0, 1.0, raise_error("negative")), 1.0),
    (literal("abc").md5(), "900150983cd24fb0d6963f7d28e17f72"),
    (missing.hash_bucket(3) < 3, True),
    (x + 1, 3.5),
    ((x + 1).shared() * 2, 7.0),
    (1 - x, -1.5),
    (x * 2, 5.0),
    (x / 0.0, None),
    (k % 2, -1),
    (k.quotient(2), -3),
    (-x, -2.5),
    (x.eq(2.5) & x.ne(2.5), False),
    ((x < 2.5) | (x <= 2.5), True),
    (~(x >= 2.5), False),
    (missing.eq_missing(None), True),
    (missing.is_null(), True),
    (missing.is_not_null(), False),
    (nan.is_nan(), True),
    (nan.nan_to_null(), None),
    (missing.coalesce(x), 2.5),
    (least(missing, x, 1.0), 1.0),
    (greatest(missing, x, 1.0), 2.5),
    (x.squared().sqrt(), 2.5),
    ((x - 2.5).exp().ln(), 0.0),
    ((x * 40).log10(), 2.0),
    (x.pow(3), 15.625),
    (k.abs(), 7),
    (x.floor(), 2.0),
    (x.ceil(), 3.0),
    (x.round(), 3.0),
    (x.bin_index((1.0, 2.5, 3.0)), 2),
    (k.is_in([1, -7]), True),
    (text.try_cast("integer"), None),
    (literal("-12").try_cast("integer") + (x > 0).to_zero_or_one(), -11),
    (literal("1e-2").try_cast("float64").coalesce(text.try_cast("float64")), 0.01),
    (literal("'a' 'b', c d").find_items("'[^']*'", "[^, ][^,]*").join_items("|"), "a|b|c d"),
    (text.lower().concat(text.upper()), " ab  AB "),
    (text.trim().length(), 2),
    (text.substring(2, 1), "A"),
    (raw_bytes.decode(), "é"),
    (raw_bytes.hex(), "c3a9"),
    (column("list").item(2).struct_field("p"), 0.75),
    (column("list").item(3).struct_field("p"), None),
    (column("map").map_value("a"), 1),
    (column("map").map_value("b"), None),
    (literal('{"a b": [1, {"c": "x"}]}').json_value(("a b", 2, "c")), "x"),
    (column("list").list_length(), 2),
    (column("numbers").text_items().join_items("|"), "2|1|2"),
    (TAGS.list_contains("b") & ~TAGS.list_contains("c"), True),
    (TAGS.list_intersect(make_list(["c", "b", "a"])).list_sort().join_items(""), "ab"),
    (TAGS.list_except(make_list(["a"])).join_items(""), "b"),
    (literal("""['a', "b's"]""").find_items("""'[^']*'|"[^"]*\"""").join_items("|"), "a|b's"),
    (text.like("_A%"), True),
    (text.matches("^A"), False),
    (text.remove_matches("[ a-z]"), "A"),
    (text.replace(" ", "."), ".Ab."),
    (literal("04/03/2026 12:30").strptime("%d/%m/%Y %H:%M"), NOON),
    (k.abs().from_epoch_micros().to_local_time("UTC"), dt.datetime(1970, 1, 1, microsecond=7)),
    (instant.to_local_time("Asia/Tokyo"), dt.datetime(2026, 3, 4, 21, 30)),
    (time.add_seconds(-1800), dt.datetime(2026, 3, 4, 12)),
    (time.truncate("week").cast("date"), dt.date(2026, 3, 2)),
    (time.extract("isodow"), 3),
    (count_rows(), 1),
    (missing.sum() + x.sum(where=x < 0), 0.0),
    (x.min() + x.max(), 5.0),
    (x.sum_over(["k"]) + x.max_over([]) + x.cumsum_over(["k"], x), 7.5),
    (x.is_float32(), False),
    (instant.is_instant(), True),
    (text.is_collated(), True),
    (text.collate_binary(), " Ab "),
]
examples = pytest.mark.parametrize(("expr", "expected"), EXAMPLES)


def find_operations(expr):
    return {get_operation(node) for node in expr.nodes()}


def test_the_examples_cover_every_operation():
    node_types = {*Expr.__subclasses__(), *Unary.__subclasses__()} - {Call, Arithmetic, Compare, Unary}
    covered = set().union(*(find_operations(expr) for expr, _ in EXAMPLES))
    assert covered == {*Op, *ArithmeticOp, *CompareOp, *node_types}


@examples
def test_polars_computes_the_operation_or_declares_it_unsupported(expr, expected):
    if find_operations(expr) & to_polars.UNSUPPORTED:
        with pytest.raises(TypeError, match="Polars cannot compute"):
            to_polars_expr(expr)
    else:
        assert ROW.select(to_polars_expr(expr)).item() == expected


@examples
def test_duckdb_computes_the_operation_or_declares_it_unsupported(expr, expected):
    if not find_operations(expr) & DUCKDB.unsupported:
        sql = f"SELECT {ExpressionWriter(DUCKDB).write(expr)} FROM one_row"
        assert duckdb.from_arrow(ROW.to_arrow()).query("one_row", sql).fetchall() == [(expected,)]


@pytest.mark.parametrize("dialect", DIALECTS.values(), ids=DIALECTS)
def test_a_dialect_writes_each_operation_or_declares_it_unsupported(dialect):
    assert dialect.unsupported.isdisjoint(dialect.functions)
    for expr, _ in EXAMPLES:
        if find_operations(expr) & dialect.unsupported:
            operations = "is_collated|field|map_value"
            with pytest.raises(FourfoldError, match=f"'({operations})', which has no {dialect.name}"):
                ExpressionWriter(dialect).write(expr)
        else:
            sqlglot.parse_one(f"SELECT {ExpressionWriter(dialect).write(expr)}", read=dialect.name)


@examples
def test_a_node_can_be_rebuilt_from_its_arguments(expr, expected):
    copy = expr.replace_columns({name: column(name) for name in ROW.columns})
    assert repr(copy) == repr(expr)


def test_a_relation_with_a_filter_can_be_filtered_again():
    relation = Relation("range(5) AS numbers(n)", {"n": "n"}, where_sql="n > 1")
    query = relation.where(column("n") < 3).select(["n"])
    assert duckdb.sql(to_sql(query, DUCKDB)).fetchall() == [(2,)]


@pytest.mark.parametrize("key", ["key", "*", "^a.*$"])
@pytest.mark.parametrize("frame_type", [pl.DataFrame, pl.LazyFrame])
def test_a_join_matches_null_keys_of_any_name(key, frame_type):
    left = frame_type({key: [None, "a"], "left": [1, 2]})
    right = frame_type({key: [None, "b"], "right": [3, 4]})
    joined = join_nulls_equal(left, right, [key], "full").lazy().collect()
    assert joined.columns == [key, "left", "right"]
    assert set(joined.rows()) == {(None, 1, 3), ("a", 2, None), ("b", None, 4)}
