"""How each SQL dialect spells each operation. Differences are data: `to_sql` has no branch on a dialect."""

import string
from collections.abc import Mapping
from dataclasses import dataclass, field

# In a template {0} and {1} are the arguments, {all} is all of them, {setting} is the operation's setting as a
# literal, and {word} is a setting that Fourfold chose, as it is. A key such as "truncate day" is a special case.
_STANDARD = {
    "negate": "-({0})",
    "is_nan": "isnan({0})",
    "nan_to_null": "nullif({0}, 'NaN')",
    "modulo": "mod({0}, nullif({1}, 0))",
    "coalesce": "coalesce({all})",
    "least": "least({all})",
    "greatest": "greatest({all})",
    "square": "power({0}, 2)",
    "sqrt": "sqrt({0})",
    "ln": "ln({0})",
    "log10": "log10({0})",
    "exp": "exp({0})",
    "power": "power({0}, {1})",
    "abs": "abs({0})",
    "floor": "floor({0})",
    "ceil": "ceil({0})",
    "round": "round({0})",
    "lower": "lower({0})",
    "upper": "upper({0})",
    "trim": "trim({0}, ' ')",
    "length": "length({0})",
    "substring": "substring({0}, {1}, {2})",
    "count": "count(*)",
    "sum": "coalesce(sum({0}), 0)",
    "sum_where": "coalesce(sum({0}) FILTER (WHERE {1}), 0)",
    "min": "min({0})",
    "max": "max({0})",
    "truncate": "date_trunc({setting}, {0})",
    "shift": "({0} + INTERVAL '{word}' SECOND)",
    "part": "extract({word} FROM {0})",
    "replace": "replace({0}, {setting})",
    "local": "timezone({setting}, {0})",
    "try_cast": "TRY_CAST({0} AS {word})",
    # Text that sorts by its bytes, as it does in Polars.
    "bytewise": "{0}",
    # How a join matches keys, null with null.
    "joins": "{0} IS NOT DISTINCT FROM {1}",
    "grouping": "GROUPING({all})",
}
_TYPES = {
    "boolean": "BOOLEAN",
    "integer": "BIGINT",
    "float32": "REAL",
    "float64": "DOUBLE",
    "text": "VARCHAR",
    "date": "DATE",
    "timestamp": "TIMESTAMP",
    "instant": "TIMESTAMPTZ",
}


@dataclass(frozen=True)
class Dialect:
    name: str
    templates: Mapping[str, str]
    types: Mapping[str, str]
    quote: str = '"'
    # Applied in order to the text inside a string literal.
    escapes: Mapping[str, str] = field(default_factory=lambda: {"'": "''"})
    # Applied to a `strptime` format.
    time_codes: Mapping[str, str] = field(default_factory=dict)
    # Applied to a regular expression.
    pattern_codes: Mapping[str, str] = field(default_factory=dict)
    # What makes a literal a float64, where arithmetic on decimals would lose digits.
    float_suffix: str = ""
    ignores_case: bool = True
    longest_name: int = 1 << 20
    # Text that no quoting protects in a name.
    never_in_names: str = "\0"


DUCKDB = Dialect(
    "duckdb",
    _STANDARD
    | {
        "invalid": "error({setting})",
        "decode": "decode({0})",
        "epoch_micros": "timezone('UTC', make_timestamp({0}))",
        "like": "({0} LIKE {setting})",
        "matches": "regexp_matches({0}, {setting})",
        "remove": "regexp_replace({0}, {setting}, '', 'g')",
        "strptime": "try_strptime({0}, {setting})",
        "quotient": "(({0}) // nullif({1}, 0))",
        "is_float32": "(typeof({0}) = 'FLOAT')",
        "is_instant": "(typeof({0}) IN ('TIMESTAMP WITH TIME ZONE', 'TIMESTAMPTZ_NS'))",
    },
    _TYPES,
)

POSTGRES = Dialect(
    "postgres",
    {op: template for op, template in _STANDARD.items() if op != "try_cast"}
    | {
        # The cast fails with the message. Without the volatile call it would fail while the query is planned.
        "invalid": "CAST(left(timeofday(), 0) || {setting} AS INTEGER)",
        "is_nan": "({0} = 'NaN')",
        "modulo float64": "CAST(mod(CAST({0} AS NUMERIC), CAST(nullif({1}, 0) AS NUMERIC)) AS FLOAT8)",
        "quotient": "(({0}) / nullif({1}, 0))",
        # An underflow is an error here. Adding a speck and taking it away turns anything far smaller into 0.
        "square": "power({0} + 1e-100 - 1e-100, 2)",
        "exp": "CASE WHEN {0} > 709.78 THEN 'Infinity' WHEN {0} < -708 THEN 0 ELSE exp({0}) END",
        # round() takes halves to the even side.
        "round": "(trunc({0}) + trunc(2 * coalesce(nullif({0} - trunc({0}), 'NaN'), 0)))",
        "trim": "trim({0})",
        "decode": "convert_from({0}, 'UTF8')",
        "epoch_micros": "timezone('UTC', TIMESTAMP 'epoch' + CAST(({0}) || ' microseconds' AS INTERVAL))",
        "like": "({0} LIKE {setting} ESCAPE '')",
        "matches": "({0} ~ {setting})",
        "remove": "regexp_replace({0}, {setting}, '', 'g')",
        "bytewise": '{0} COLLATE "C"',
        # Unlike IS NOT DISTINCT FROM, this can be a hash join.
        "joins": "ARRAY[{0}] = ARRAY[{1}]",
        "is_float32": "(pg_typeof({0}) = 'real'::regtype)",
        "is_instant": "(pg_typeof({0}) = 'timestamptz'::regtype)",
        "is_collated": "(pg_typeof({0}) IN ('text'::regtype, 'varchar'::regtype, 'bpchar'::regtype))",
    },
    _TYPES | {"float64": "FLOAT8", "text": "TEXT"},
    pattern_codes={r"\z": r"\Z"},
    ignores_case=False,
    longest_name=63,
)

# Spark cuts and converts times in the session's zone. These forms never do, so no session needs changing.
_SPARK_MIDNIGHT = "CAST(CAST({0} AS DATE) AS TIMESTAMP_NTZ)"
_SPARK_UTC = "timestampadd(MICROSECOND, unix_micros({0}), TIMESTAMP_NTZ '1970-01-01')"
_JAVA_TIME = {"%Y%m%d": "yyyyMMdd", "%H%M%S": "HHmmss", "%f": "SSSSSS", "%z": "[XXX][XX][X]", "%Y": "yyyy", "%y": "yy"}
_JAVA_TIME |= {"%m": "M", "%b": "MMM", "%B": "MMMM", "%d": "d", "%H": "H", "%I": "h", "%M": "m", "%S": "s", "%p": "a"}

SPARK = Dialect(
    "spark",
    {op: template for op, template in _STANDARD.items() if op != "grouping"}
    | {f"truncate {unit}": f"trunc(CAST({{0}} AS DATE), '{unit}')" for unit in ("week", "month", "quarter", "year")}
    | {
        "truncate day": "CAST({0} AS DATE)",
        "truncate hour": f"({_SPARK_MIDNIGHT} + make_dt_interval(0, hour({{0}})))",
        "truncate minute": f"({_SPARK_MIDNIGHT} + make_dt_interval(0, hour({{0}}), minute({{0}})))",
        "part isodow": "(weekday({0}) + 1)",
        "local": f"convert_timezone('UTC', {{setting}}, {_SPARK_UTC})",
        "local UTC": _SPARK_UTC,
        "strptime": _SPARK_UTC.format("try_to_timestamp({0} || ' Z', {setting} || ' X')"),
        "strptime zoned": "try_to_timestamp({0}, {setting})",
        "epoch_micros": "timestamp_micros({0})",
        "invalid": "raise_error({setting})",
        # isnan() is false for null.
        "is_nan": "({0} = CAST('NaN' AS DOUBLE))",
        "nan_to_null": "nanvl({0}, NULL)",
        "quotient": "(({0}) DIV nullif({1}, 0))",
        # floor() and ceil() give a BIGINT, which large floats overflow, and round() goes through a slow decimal.
        "floor": "(rint({0}) - if(rint({0}) > {0}, 1, 0))",
        "ceil": "(rint({0}) + if(rint({0}) < {0}, 1, 0))",
        "round": "if(abs({0} - rint({0})) = 0.5D, {0} + signum({0}) / 2, rint({0}))",
        "trim": "trim({0})",
        "decode": "CAST({0} AS STRING)",
        "like": r"({0} LIKE replace({setting}, '\\', '\\\\'))",
        "matches": "({0} RLIKE {setting})",
        "remove": "regexp_replace({0}, {setting}, '')",
        "is_float32": "(typeof({0}) = 'float')",
        "is_instant": "(typeof({0}) = 'timestamp')",
    },
    _TYPES | {"float32": "FLOAT", "text": "STRING", "timestamp": "TIMESTAMP_NTZ", "instant": "TIMESTAMP_LTZ"},
    quote="`",
    # Spark puts variables in place of ${name} before it parses, even inside quotes.
    escapes={"\\": "\\\\", "'": r"\u0027", "${": r"$\{"},
    time_codes=_JAVA_TIME | {letter: f"'{letter}'" for letter in string.ascii_letters},
    float_suffix="D",
    never_in_names="${",
)

DIALECTS = {dialect.name: dialect for dialect in (DUCKDB, SPARK, POSTGRES)}
