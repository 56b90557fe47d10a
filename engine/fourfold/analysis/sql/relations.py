"""What a printed query reads: a log's own files, or a table whose types may be out of sight."""

import datetime as dt
import glob
import os
import re
from collections.abc import Sequence
from dataclasses import replace
from zoneinfo import ZoneInfo

from fourfold.engines.duckdb_engine import file_relation, literal_path
from fourfold.engines.plan import Rows
from fourfold.errors import FourfoldError
from fourfold.inputs.files import partition_of
from fourfold.inputs.log import Log
from fourfold.inputs.source import Column, Shard
from fourfold.ir.expressions import Formula, call, column, float_literal, literal, to_float32, when
from fourfold.ir.queries import Query, Relation
from fourfold.ir.sql.dialects import DUCKDB, Dialect
from fourfold.ir.sql.expression_writer import quoted, sql_literal

_COMPARISONS = ("eq", "ne", "lt", "le", "gt", "ge")


def table_name(table: str, dialect: Dialect) -> str:
    """A plain or dotted name stays as it is, as does dbt's `{{ ref('name') }}`. Anything else is one quoted name."""
    q = dialect.quote
    part = rf"(?:[A-Za-z_]\w*|{q}[^{q}]+{q})"
    is_plain = re.fullmatch(rf"{part}(?:\.{part})*|\{{\{{ *(?:ref|source)\([\w'\", ]+\) *\}}\}}", table)
    return table if is_plain else quoted(table, dialect)


def safe_from_jinja(query: str, table: str | None) -> str:
    """dbt renders a model as a template, and would take a name or a value that holds `{{` for its own."""
    if table is None or not table.startswith("{{"):
        return query
    return re.sub(
        rf"((?<=FROM ){re.escape(table)}$)|\{{(?=[{{%#])", lambda found: found[1] or "{{ '{' }}", query, flags=re.M
    )


def table_like(table: str, sample: Log | None) -> Shard:
    """A table with a sample's columns. Text as written, and types that its files disagree on, may be any type there."""
    columns = {}
    for name in sample.names if sample else ():
        assert sample is not None
        if held := [shard.columns[own] for shard, own in sample.holders(name)]:
            is_sure = {each.kind for each in held} == {held[0].kind} - {"written", "null"}
            columns[name] = Column(held[0].kind if is_sure else "unknown", held[0].dtype, held[0].path or (name,))
    return Shard(columns, table=Relation(table, {}))


def _table_relation(shard: Shard, names: Sequence[str], dialect: Dialect) -> Relation:
    assert shard.table is not None
    paths = {name: shard.columns[name].path if name in shard.columns else (name,) for name in names}
    spelled = {name: ".".join(quoted(part, dialect) for part in path) for name, path in paths.items()}
    return Relation(shard.table.sql, spelled, title="log")


def table_rows(rows: Rows, dialect: Dialect, zone: str) -> Query:
    """A table's rows as they are counted. Rules that turn on a type that is out of sight ask the database for it."""
    numbers: dict[str, Formula] = {}

    def is_unknown(formula: Formula) -> bool:
        known = rows.shard.columns.get(formula.value) if formula.op == "column" else None
        return formula.op == "column" and formula.value in rows.sources and (known is None or known.kind == "unknown")

    def swap(part: Formula) -> Formula | None:
        if part.op == "case" and part.args[0].op == "is_float32" and _is_exact(part.args[1], part.args[2]):
            return part.args[2].substituted(swap)
        if _drops_nan(part) and is_unknown(value := part.args[1]):  # Once, under a name, rather than at every use.
            numbers[name := f"ff_{value.value}_number"] = part
            return column(name)
        if part.op == "cast" and part.value == "timestamp" and is_unknown(value := part.args[0]):
            return when(call("is_instant", value), call("local", value.cast("instant"), value=zone), part)
        if part.op in _COMPARISONS and any(map(is_unknown, part.args)) and "literal" in (a.op for a in part.args):
            return _compared(part, zone)
        return None

    def changed(formulas: dict[str, Formula]) -> dict[str, Formula]:
        return {name: formula.substituted(swap) for name, formula in formulas.items()}

    lookup = rows.lookup and replace(rows.lookup, on=changed(dict(rows.lookup.on)))
    where = rows.where.substituted(swap) if rows.where else None
    adapted = replace(rows, columns=changed(dict(rows.columns)), where=where, lookup=lookup)
    source = _table_relation(rows.shard, rows.sources, dialect)
    return adapted.query(source.add(numbers).titled("numbers") if numbers else source)


def _drops_nan(formula: Formula) -> bool:
    if formula.op != "case" or len(formula.args) != 3 or formula.args[0].op != "not":
        return False
    test, value, otherwise = formula.args[0].args[0], *formula.args[1:]
    return (
        test.op == "is_nan"
        and test.columns() == value.columns()
        and (otherwise.op, otherwise.value) == ("literal", None)
    )


def _is_exact(narrow: Formula, wide: Formula) -> bool:
    """Whether a comparison's constant is the same in both widths, as 0.5 is."""
    return (
        narrow.op == wide.op == "ge" and narrow.args[1].op == "float32" and narrow.args[1].value == wide.args[1].value
    )


def _compared(test: Formula, zone: str) -> Formula:
    """A comparison of a column with a constant, which means the same whatever the session and the column's width."""
    value, constant = sorted(test.args, key=lambda arg: arg.op == "literal")

    def between(own: Formula, other: Formula) -> Formula:
        return call(test.op, *(own if arg is value else other for arg in test.args))

    if isinstance(constant.value, float) and to_float32(constant.value) != constant.value:
        test = when(call("is_float32", value), between(value, float_literal(constant.value, "float32")), test)
    if type(constant.value) in (int, float):
        return test if test.op == "eq" else when(~call("is_nan", value.cast("float64")), test)
    if not re.match(r"\d{4}-\d\d-\d\d", text := str(constant.value)):
        return test
    try:
        moment = dt.datetime.fromisoformat(text)
    except ValueError:
        return test
    moment = moment if moment.tzinfo else moment.replace(tzinfo=ZoneInfo(zone))
    wall = moment.astimezone(ZoneInfo(zone)).replace(tzinfo=None)
    # A date would cut a time of day off the constant.
    plain = test if len(text) == 10 else between(value.cast("timestamp"), literal(wall))
    return when(call("is_instant", value), between(value.cast("instant"), literal(moment.astimezone(dt.UTC))), plain)


def _reads_as_hive(shard: Shard, partitions: Sequence[str]) -> bool:
    """Whether DuckDB would take these partitions from the paths just as Fourfold does, and hide no column."""
    own = {name.casefold() for name in shard.schema}
    for file in shard.files:
        folders = [part.partition("=") for part in os.path.dirname(file.path).split(os.sep) if "=" in part]
        names = [name.casefold() for name, _, _ in folders]
        if len({*names} - own) < len(names) or not all(re.fullmatch(r"\w+", name) for name in names):
            return False
        if not all(
            re.fullmatch(r"(?i)(?!null$|__)[\w.:-]+", value) for name, _, value in folders if name in partitions
        ):
            return False
    return True


def _patterns(shard: Shard, paths: Sequence[str]) -> list[str] | None:
    """Patterns that match just the shard's files, if there are such, so that the query takes in new files too."""
    own = sorted(file.path for file in shard.files)
    below = os.path.join("**", "*" + os.path.splitext(own[0])[1])
    patterns = [
        os.path.join(literal_path(path), below) if os.path.isdir(path) else literal_path(path) if path in own else path
        for path in paths
    ]
    matched = sorted(match for pattern in patterns for match in glob.glob(pattern, recursive=True, include_hidden=True))
    # In a Delta table, a pattern would later match overwritten files.
    return patterns if matched == own and not any(file.table for file in shard.files) else None


def files_relation(shard: Shard, names: Sequence[str], paths: Sequence[str]) -> Relation:
    """A shard's original files, as DuckDB reads them."""
    if any(file.staged for file in shard.files) and shard.csv_options is None:
        raise FourfoldError(
            f"Plain DuckDB cannot read {shard.origin} as Fourfold does. Convert it to Parquet, or use --table."
        )
    partitions = [name for name in names if not shard.columns[name].path]
    patterns = _patterns(shard, paths) if not partitions or _reads_as_hive(shard, partitions) else None
    is_hive = bool(partitions and patterns)
    files = [sql_literal(path, DUCKDB) for path in patterns or [literal_path(file.path) for file in shard.files]]
    listed = files[0] if len(files) == 1 else "[\n    " + ",\n    ".join(files) + "\n]"
    hive = "hive_partitioning = " + ("true, hive_types_autocast = false" if is_hive else "false")
    if shard.csv_options is None:
        # Without union_by_name, later files would be cast to the first one's types.
        by_name = ", union_by_name = true" * (patterns is not None and patterns != [literal_path(shard.files[0].path)])
        relation = file_relation(f"read_parquet({listed},\n    {hive}, can_have_nan = true{by_name})", shard, names)
    else:
        reader = f"read_csv({listed},\n    {shard.csv_options},\n    {hive})"
        cells = {name: f"nullif(trim({quoted(name, DUCKDB)}), '')" for name in names if name not in partitions}
        numbered = file_relation(reader, replace(shard, schema={}), partitions).columns
        folders = ", ".join(quoted(name, DUCKDB) for name in partition_of(os.path.dirname(shard.files[0].path)))
        everything = f"* EXCLUDE ({folders})" if is_hive else "*"
        is_filled = f"concat(*COLUMNS({everything})) ~ '(?s).*\\S.*'"
        relation = Relation(f"{reader}\nWHERE {is_filled}", cells | dict(numbered), title="log")
    return replace(
        relation, columns={**relation.columns, **{name: quoted(name, DUCKDB) for name in partitions if is_hive}}
    )
