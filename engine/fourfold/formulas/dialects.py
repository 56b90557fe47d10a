"""How each SQL dialect spells each operation. Differences are data: `to_sql` has no branch on a dialect."""

from collections.abc import Mapping
from dataclasses import dataclass, field

# In a template {0} and {1} are the arguments, {all} is all of them, {setting} is the operation's setting as a
# literal, and {word} is a setting that Fourfold chose, as it is.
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
        "is_float32": "(typeof({0}) = 'FLOAT')",
    },
    _TYPES,
)

DIALECTS = {dialect.name: dialect for dialect in (DUCKDB,)}
