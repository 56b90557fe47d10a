"""The SQL for each operation in each dialect. Differences are data: the compiler never branches on a dialect.

In a template, {0}, {1} and {2} are the operation's arguments, and {all} is all of them with commas between.
{parameter} is its constant parameter as a SQL literal, and {raw} is a parameter that Fourfold chose, without quotes.
{pattern} is a regular expression for the text that a time's format can read.
Operators, CASE, CAST and windows are the same in every dialect, and are left to `ExpressionWriter`.
"""

import string
from collections.abc import Mapping
from dataclasses import dataclass, field

from fourfold.errors import QUERY_ERROR_PREFIX
from fourfold.ir.expressions import (
    OUTER_QUOTES,
    AddSeconds,
    Arithmetic,
    ArithmeticOp,
    Cast,
    DataType,
    Expr,
    Extract,
    Field,
    FindItems,
    Item,
    JoinItems,
    JsonValue,
    Like,
    MapValue,
    Matches,
    Op,
    Operation,
    RaiseError,
    RemoveMatches,
    Replace,
    Strptime,
    ToLocalTime,
    Truncate,
    TryCast,
    get_operation,
)


@dataclass(frozen=True)
class Dialect:
    name: str
    functions: Mapping[Operation, str]
    types: Mapping[DataType, str]
    # Templates for one variant of an operation, such as (Truncate, "day"). They take precedence over `functions`.
    variants: Mapping[tuple[Operation, str], str] = field(default_factory=dict)
    unsupported: frozenset[Operation] = frozenset()
    # The condition of a join in which null equals null.
    join_condition: str = "{0} IS NOT DISTINCT FROM {1}"
    # Whether GROUPING() takes several columns and returns a bit mask.
    has_grouping_mask: bool = True
    # The clause that keeps a step's expressions from being copied into every place that reads them.
    inlining_barrier: str = ""
    # In a select list, what gives each item of a list a row.
    explode: str = "unnest({})"
    quote: str = '"'
    # What stands for some characters in a string literal, and the form of a literal that has any but a doubled quote.
    # Both are chosen to mean the same under any of the database's settings.
    escapes: Mapping[str, str] = field(default_factory=lambda: {"'": "''"})
    escaped_literal: str = "'{}'"
    # How a JSON path writes a key.
    json_key: str = '."{}"'
    # Time zones that the database knows by another name.
    zone_names: Mapping[str, str] = field(default_factory=dict)
    # Translations of the codes in a `strptime` format.
    time_codes: Mapping[str, str] = field(default_factory=dict)
    # Translations of the escapes in a regular expression.
    pattern_codes: Mapping[str, str] = field(default_factory=dict)
    # A regular expression that matches {0} or, only where that fails, {1}.
    first_match: str = "{0}|{1}"
    # The suffix that makes a literal a float64, where arithmetic on decimals would lose digits.
    float_suffix: str = ""
    ignores_case: bool = True
    max_name_bytes: int = 1 << 20
    # Text that a name cannot contain, even in quotes.
    forbidden_in_names: str = "\0"

    def supports(self, operation: Operation) -> bool:
        return operation not in self.unsupported

    def get_template(self, operation: Operation, variant: str = "") -> str:
        return self.variants.get((operation, variant)) or self.functions[operation]

    def find_template(self, node: Expr) -> str | None:
        """A node's template, or None if it is written the same in every dialect."""
        operation = get_operation(node)
        return self.variants.get((operation, _get_variant(node))) or self.functions.get(operation)


def _get_variant(node: Expr) -> str:
    """Return the key under which `Dialect.variants` may have a template for this node."""
    match node:
        case Truncate(_, variant) | Extract(_, variant) | ToLocalTime(_, variant) | TryCast(_, variant):
            return variant
        case Strptime(_, time_format) if "%z" in time_format:
            return "with offset"
        case Cast(is_from_boolean=True):
            return "boolean"
        case Arithmetic(checks_overflow=True):
            return "checked"
    return ""


_STANDARD_FUNCTIONS: dict[Operation, str] = {
    ArithmeticOp.MODULO: "mod({0}, nullif({1}, 0))",
    Op.NEGATE: "-({0})",
    Op.COALESCE: "coalesce({all})",
    Op.LEAST: "least({all})",
    Op.GREATEST: "greatest({all})",
    Op.NAN_TO_NULL: "nullif({0}, 'NaN')",
    Op.SQUARED: "power({0}, 2)",
    Op.SQRT: "sqrt({0})",
    Op.LN: "ln({0})",
    Op.LOG10: "log10({0})",
    Op.EXP: "exp({0})",
    Op.POW: "power({0}, {1})",
    Op.ABS: "abs({0})",
    Op.FLOOR: "floor({0})",
    Op.CEIL: "ceil({0})",
    Op.ROUND: "round({0})",
    Op.LOWER: "lower({0})",
    Op.UPPER: "upper({0})",
    Op.TRIM: "trim({0})",
    Op.LENGTH: "length({0})",
    Op.SUBSTRING: "substring({0}, {1}, {2})",
    Op.COLLATE_BINARY: "{0}",
    Op.COUNT_ROWS: "count(*)",
    Op.SUM: "coalesce(sum({0}), 0)",
    Op.SUM_WHERE: "coalesce(sum({0}) FILTER (WHERE {1}), 0)",
    Op.MIN: "min({0})",
    Op.MAX: "max({0})",
    Replace: "replace({0}, {parameter})",
    Truncate: "date_trunc({parameter}, {0})",
    AddSeconds: "({0} + INTERVAL '{raw}' SECOND)",
    Extract: "extract({raw} FROM {0})",
    ToLocalTime: "timezone({parameter}, {0})",
}
_STANDARD_TYPES: dict[DataType, str] = {
    "boolean": "BOOLEAN",
    "integer": "BIGINT",
    "float32": "REAL",
    "float64": "DOUBLE",
    "text": "VARCHAR",
    "date": "DATE",
    "timestamp": "TIMESTAMP",
    "instant": "TIMESTAMPTZ",
}

# For the dbt package, whose SQL is to suit any warehouse.
STANDARD = Dialect(
    "standard",
    functions={**_STANDARD_FUNCTIONS, Op.SUM_WHERE: "coalesce(sum(CASE WHEN {1} THEN {0} END), 0)"},
    types={},
)

DUCKDB = Dialect(
    "duckdb",
    functions={
        **_STANDARD_FUNCTIONS,
        RaiseError: "error({parameter})",
        TryCast: "TRY_CAST({0} AS {raw})",
        # DuckDB answers isnan from a Parquet file's statistics, which leave NaN out. It has none for nextafter.
        Op.IS_NAN: "isnan(nextafter({0}, 0))",
        Op.NAN_TO_NULL: "CASE WHEN NOT isnan(nextafter({0}, 0)) THEN {0} END",
        Op.QUOTIENT: "(({0}) // nullif({1}, 0))",
        Op.TRIM: "trim({0}, ' ')",
        Op.DECODE: "decode({0})",
        Op.HEX: "lower(hex({0}))",
        Op.MD5: "md5({0})",
        Op.HASH_BUCKET: "(hash({0}) % {1})",
        Item: "({0})[{parameter}]",
        Field: "({0})[{parameter}]",
        MapValue: "({0})[{parameter}]",
        JsonValue: "json_extract_string({0}, {parameter})",
        Op.MAKE_LIST: "[{all}]",
        Op.TEXT_ITEMS: "list_filter(CAST({0} AS VARCHAR[]), lambda ff_item: ff_item IS NOT NULL)",
        Op.LIST_LENGTH: "len({0})",
        Op.LIST_CONTAINS: "list_contains({0}, {1})",
        Op.LIST_INTERSECT: "list_distinct(list_filter({0}, lambda ff_item: list_contains({1}, ff_item)))",
        Op.LIST_EXCEPT: "list_distinct(list_filter({0}, lambda ff_item: NOT list_contains({1}, ff_item)))",
        Op.LIST_SORT: "list_sort({0})",
        JoinItems: "array_to_string({0}, {parameter})",
        FindItems: (
            "list_transform(regexp_extract_all({0}, {parameter}), "
            f"lambda ff_item: regexp_replace(ff_item, '{OUTER_QUOTES}', '', 'g'))"
        ),
        Like: "({0} LIKE {parameter})",
        Matches: "regexp_matches({0}, {parameter})",
        RemoveMatches: "regexp_replace({0}, {parameter}, '', 'g')",
        Strptime: "try_strptime({0}, {parameter})",
        Op.FROM_EPOCH_MICROS: "timezone('UTC', make_timestamp({0}))",
        Op.IS_FLOAT32: "(typeof({0}) = 'FLOAT')",
        Op.IS_INSTANT: "(typeof({0}) IN ('TIMESTAMP WITH TIME ZONE', 'TIMESTAMPTZ_NS'))",
    },
    types=_STANDARD_TYPES,
    unsupported=frozenset({Op.IS_COLLATED}),
)

_POSTGRES_ITEMS = (
    "CASE WHEN {0} IS NOT NULL THEN ARRAY(SELECT DISTINCT ff_item FROM unnest({0}) AS ff_item WHERE ff_item TEST) END"
)
_POSTGRES_NUMBER = "^ *[-+]?(([0-9]+[.]?[0-9]*|[.][0-9]+)(e[-+]?[0-9]+)?|inf|infinity|nan) *$"
_POSTGRES_TIME_CODES = {
    "%Y": "YYYY",
    "%y": "YY",
    "%m": "MM",
    "%b": "Mon",
    "%B": "Month",
    "%d": "DD",
    "%H": "HH24",
    "%I": "HH12",
    "%M": "MI",
    "%S": "SS",
    "%f": "US",
    "%p": "AM",
    "%z": "TZH:TZM",
    **{letter: f'"{letter}"' for letter in string.ascii_letters},
}

POSTGRES = Dialect(
    "postgres",
    functions={
        **_STANDARD_FUNCTIONS,
        # The cast fails with the message. Without the volatile call it would fail while the query is planned.
        RaiseError: "CAST(left(timeofday(), 0) || {parameter} AS INTEGER)",
        Op.IS_NAN: "({0} = 'NaN')",
        Op.QUOTIENT: "(({0}) / nullif({1}, 0))",
        # Flush tiny values to 0: PostgreSQL raises on underflow.
        Op.SQUARED: "power({0} + 1e-100 - 1e-100, 2)",
        Op.EXP: "CASE WHEN {0} > 709.78 THEN 'Infinity' WHEN {0} < -708 THEN 0 ELSE exp({0}) END",
        # round() rounds halves to even.
        Op.ROUND: "(trunc({0}) + trunc(2 * coalesce(nullif({0} - trunc({0}), 'NaN'), 0)))",
        Op.DECODE: "convert_from({0}, 'UTF8')",
        Op.HEX: "encode({0}, 'hex')",
        Op.MD5: "md5({0})",
        Op.HASH_BUCKET: "mod(hashtext(coalesce(CAST({0} AS text), '')) & 2147483647, {1})",
        Item: "({0})[{parameter}]",
        JsonValue: (
            "(jsonb_path_query_first(CAST({0} AS jsonb), CAST('strict ' || {parameter} AS jsonpath), silent => true)"
            " #>> '{{}}')"
        ),
        Op.MAKE_LIST: "ARRAY[{all}]",
        Op.TEXT_ITEMS: "array_remove(CAST({0} AS text[]), NULL)",
        Op.LIST_LENGTH: "cardinality({0})",
        Op.LIST_CONTAINS: "({1} = ANY({0}))",
        Op.LIST_INTERSECT: _POSTGRES_ITEMS.replace("TEST", "= ANY({1})"),
        Op.LIST_EXCEPT: _POSTGRES_ITEMS.replace("TEST", "<> ALL({1})"),
        Op.LIST_SORT: 'CASE WHEN {0} IS NOT NULL THEN ARRAY(SELECT unnest({0}) COLLATE "C" ORDER BY 1) END',
        JoinItems: "array_to_string({0}, {parameter})",
        FindItems: (
            "CASE WHEN {0} IS NOT NULL THEN ARRAY("
            """SELECT regexp_replace(ff_match[1], '^["'']|["'']$', '', 'g') """
            "FROM regexp_matches({0}, '(' || {parameter} || ')', 'g') AS ff_match) END"
        ),
        Strptime: (
            "CASE WHEN {0} ~* {pattern} THEN timezone('UTC', to_timestamp({0} || ' +00', {parameter} || ' TZH')) END"
        ),
        Op.COLLATE_BINARY: '{0} COLLATE "C"',
        Like: "({0} LIKE {parameter} ESCAPE '')",
        Matches: "({0} ~ {parameter})",
        RemoveMatches: "regexp_replace({0}, {parameter}, '', 'g')",
        Op.FROM_EPOCH_MICROS: "timezone('UTC', TIMESTAMP 'epoch' + CAST(({0}) || ' microseconds' AS INTERVAL))",
        Op.IS_FLOAT32: "(pg_typeof({0}) = 'real'::regtype)",
        Op.IS_INSTANT: "(pg_typeof({0}) = 'timestamptz'::regtype)",
        Op.IS_COLLATED: "(pg_typeof({0}) IN ('text'::regtype, 'varchar'::regtype, 'bpchar'::regtype))",
    },
    types={**_STANDARD_TYPES, "float64": "FLOAT8", "text": "TEXT"},
    variants={
        (Cast, "boolean"): "CAST(CAST({0} AS INTEGER) AS BIGINT)",
        # PostgreSQL has no cast that gives null where it fails, so the value is tested first.
        (TryCast, "integer"): (
            "CASE WHEN CAST({0} AS text) !~ '^[-+]?[0-9]+$' THEN NULL "
            "WHEN CAST({0} AS numeric) BETWEEN -9223372036854775808 AND 9223372036854775807 "
            "THEN CAST({0} AS bigint) END"
        ),
        (TryCast, "float64"): f"CASE WHEN CAST({{0}} AS text) ~* '{_POSTGRES_NUMBER}' THEN CAST({{0}} AS float8) END",
        (TryCast, "float32"): "CASE WHEN abs({0}) BETWEEN 1e-45 AND 3.4028235e38 THEN CAST({0} AS real) END",
        (Strptime, "with offset"): (
            "CASE WHEN {0} ~* {pattern} THEN to_timestamp("
            "regexp_replace({0}, '([-+][0-9][0-9])([0-9][0-9])$', chr(92) || '1:' || chr(92) || '2'), {parameter}) END"
        ),
    },
    unsupported=frozenset({Field, MapValue}),
    # Its regular expressions take the longest alternative, and not the first.
    first_match="{0}|(?!{0}){1}",
    time_codes=_POSTGRES_TIME_CODES,
    # Under standard_conforming_strings=off, a backslash in a plain literal is an escape.
    escapes={"'": "''", "\\": "\\\\"},
    escaped_literal="E'{}'",
    # PostgreSQL takes these names for fixed offsets, with no summer time.
    zone_names={"CET": "Europe/Brussels", "MET": "Europe/Brussels", "EET": "Europe/Athens", "WET": "Europe/Lisbon"},
    # Unlike IS NOT DISTINCT FROM, this can be a hash join.
    join_condition="ARRAY[{0}] = ARRAY[{1}]",
    inlining_barrier="OFFSET 0",
    pattern_codes={r"\z": r"\Z", r"\b": r"\y", r"\B": r"\Y"},
    ignores_case=False,
    max_name_bytes=63,
)

# Spark truncates and converts times in the session's time zone. These templates do not depend on that setting.
_SPARK_MIDNIGHT = "CAST(CAST({0} AS DATE) AS TIMESTAMP_NTZ)"
_SPARK_TO_UTC = "timestampadd(MICROSECOND, unix_micros({0}), TIMESTAMP_NTZ '1970-01-01')"
# Under spark.sql.ansi.enabled=false, the operators wrap around.
_SPARK_CHECKED = (
    "coalesce(NAME({0}, {1}), if(isnull({0}) OR isnull({1}), NULL, "
    f"raise_error('{QUERY_ERROR_PREFIX}an integer overflows 64 bits')))"
)
_JAVA_TIME_CODES = {
    "%Y%m%d": "yyyyMMdd",
    "%H%M%S": "HHmmss",
    "%Y": "yyyy",
    "%y": "yy",
    "%m": "M",
    "%b": "MMM",
    "%B": "MMMM",
    "%d": "d",
    "%H": "H",
    "%I": "h",
    "%M": "m",
    "%S": "s",
    "%f": "SSSSSS",
    "%p": "a",
    "%z": "[XXX][XX][X]",
    # Java reserves every letter, so a literal one is quoted.
    **{letter: f"'{letter}'" for letter in string.ascii_letters},
}

SPARK = Dialect(
    "spark",
    functions={
        **_STANDARD_FUNCTIONS,
        RaiseError: "raise_error({parameter})",
        TryCast: "TRY_CAST({0} AS {raw})",
        # isnan() is false for null.
        Op.IS_NAN: "({0} = CAST('NaN' AS DOUBLE))",
        Op.NAN_TO_NULL: "nanvl({0}, NULL)",
        Op.QUOTIENT: "(({0}) DIV nullif({1}, 0))",
        # floor() and ceil() give a BIGINT, which large floats overflow, and round() goes through a slow decimal.
        Op.FLOOR: "(rint({0}) - if(rint({0}) > {0}, 1, 0))",
        Op.CEIL: "(rint({0}) + if(rint({0}) < {0}, 1, 0))",
        Op.ROUND: "if(abs({0} - rint({0})) = 0.5D, {0} + signum({0}) / 2, rint({0}))",
        Op.DECODE: "CAST({0} AS STRING)",
        Op.HEX: "lower(hex({0}))",
        Op.MD5: "md5({0})",
        Op.HASH_BUCKET: "pmod(hash({0}), {1})",
        Item: "try_element_at({0}, {parameter})",
        Field: "({0})[{parameter}]",
        MapValue: "try_element_at({0}, {parameter})",
        JsonValue: "get_json_object({0}, {parameter})",
        Op.MAKE_LIST: "array({all})",
        Op.TEXT_ITEMS: "array_compact(CAST({0} AS ARRAY<STRING>))",
        Op.LIST_LENGTH: "array_size({0})",
        Op.LIST_CONTAINS: "array_contains({0}, {1})",
        Op.LIST_INTERSECT: "array_intersect({0}, {1})",
        Op.LIST_EXCEPT: "array_except({0}, {1})",
        Op.LIST_SORT: "array_sort({0})",
        JoinItems: "array_join({0}, {parameter})",
        FindItems: (
            "transform(regexp_extract_all({0}, {parameter}, 0), "
            "ff_item -> regexp_replace(ff_item, replace('^Q|Q$', 'Q', '[' || chr(34) || chr(39) || ']'), ''))"
        ),
        Like: "({0} LIKE replace({parameter}, chr(92), repeat(chr(92), 2)))",
        Matches: "({0} RLIKE {parameter})",
        RemoveMatches: "regexp_replace({0}, {parameter}, '')",
        Strptime: _SPARK_TO_UTC.format("try_to_timestamp({0} || ' Z', {parameter} || ' X')"),
        ToLocalTime: "convert_timezone('UTC', {parameter}, " + _SPARK_TO_UTC + ")",
        Op.FROM_EPOCH_MICROS: "timestamp_micros({0})",
        Op.IS_FLOAT32: "(typeof({0}) = 'float')",
        Op.IS_INSTANT: "(typeof({0}) = 'timestamp')",
    },
    variants={
        (Truncate, "year"): "trunc(CAST({0} AS DATE), 'year')",
        (Truncate, "quarter"): "trunc(CAST({0} AS DATE), 'quarter')",
        (Truncate, "month"): "trunc(CAST({0} AS DATE), 'month')",
        (Truncate, "week"): "trunc(CAST({0} AS DATE), 'week')",
        (Truncate, "day"): "CAST({0} AS DATE)",
        (Truncate, "hour"): "(" + _SPARK_MIDNIGHT + " + make_dt_interval(0, hour({0})))",
        (Truncate, "minute"): "(" + _SPARK_MIDNIGHT + " + make_dt_interval(0, hour({0}), minute({0})))",
        (Extract, "isodow"): "(weekday({0}) + 1)",
        (ToLocalTime, "UTC"): _SPARK_TO_UTC,
        (Strptime, "with offset"): "try_to_timestamp({0}, {parameter})",
        (ArithmeticOp.ADD, "checked"): _SPARK_CHECKED.replace("NAME", "try_add"),
        (ArithmeticOp.SUBTRACT, "checked"): _SPARK_CHECKED.replace("NAME", "try_subtract"),
        (ArithmeticOp.MULTIPLY, "checked"): _SPARK_CHECKED.replace("NAME", "try_multiply"),
    },
    types={
        **_STANDARD_TYPES,
        "float32": "FLOAT",
        "text": "STRING",
        "timestamp": "TIMESTAMP_NTZ",
        "instant": "TIMESTAMP_LTZ",
    },
    unsupported=frozenset({Op.IS_COLLATED}),
    has_grouping_mask=False,
    explode="explode({})",
    quote="`",
    # What a backslash means depends on spark.sql.parser.escapedStringLiterals, so no literal holds one. And Spark
    # substitutes variables for ${name} before it parses, even inside quotes.
    escapes={"\\": "' || chr(92) || '", "'": "' || chr(39) || '", "${": "$' || '{"},
    escaped_literal="('{}')",
    json_key="['{}']",
    pattern_codes={r"\.": "[.]", r"\+": "[+]"},
    forbidden_in_names="${",
    time_codes=_JAVA_TIME_CODES,
    float_suffix="D",
)

DIALECTS = {dialect.name: dialect for dialect in (DUCKDB, SPARK, POSTGRES)}
