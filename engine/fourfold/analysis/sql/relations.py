"""What a printed query reads: a log's own files, or a table whose column types may be unknown."""

import datetime as dt
import glob
import os
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from zoneinfo import ZoneInfo

import polars as pl

from fourfold.analysis.sql.jinja import is_jinja_table
from fourfold.engines.duckdb_engine import build_file_relation
from fourfold.engines.source_plan import SourcePlan
from fourfold.errors import FourfoldError
from fourfold.front_end import format_option
from fourfold.inputs.duckdb_connection import escape_glob
from fourfold.inputs.files import parse_partitions
from fourfold.inputs.log import Log
from fourfold.inputs.source import FileSource, SourceColumn, TableSource
from fourfold.ir.expressions import (
    Call,
    Case,
    Cast,
    Column,
    Compare,
    CompareOp,
    Expr,
    Float32Literal,
    Literal,
    Op,
    Shared,
    column,
    float_literal,
    literal,
    to_float32,
    when,
)
from fourfold.ir.queries import Query, Relation
from fourfold.ir.sql.dialects import DUCKDB, Dialect
from fourfold.ir.sql.expression_writer import quote_name, sql_literal
from fourfold.ir.to_polars import col

_ISO_DATE = r"\d{4}-\d\d-\d\d"
# A partition's value that DuckDB neither decodes nor takes for null.
_PLAIN_PARTITION_VALUE = r"(?i)(?!null$|__)[\w.:-]+"


# A table


def format_table_name(table: str, dialect: Dialect) -> str:
    """A plain or dotted name stays as it is, as does dbt's `{{ ref('name') }}`. Anything else is one quoted name."""
    quote = dialect.quote
    identifier = rf"(?:[A-Za-z_]\w*|{quote}[^{quote}]+{quote})"
    if is_jinja_table(table) or re.fullmatch(rf"{identifier}(?:\.{identifier})*", table):
        return table.strip()
    return quote_name(table, dialect)


@dataclass(frozen=True, eq=False, kw_only=True)
class _SampledTable(TableSource):
    """A table that cannot be queried, so a sample shows how its text columns write numbers and times."""

    sample: Log

    def fetch_values(self, names: Collection[str]) -> pl.LazyFrame:
        frames = []
        for source in self.sample.sources:
            own_names = {name: own for name in names if (own := self.sample.find_column(name, source))}
            if own_names:
                values = source.fetch_values(set(own_names.values()))
                frames.append(values.select(col(own).alias(name) for name, own in own_names.items()))
        return pl.concat(frames, how="diagonal_relaxed") if frames else super().fetch_values(names)


def describe_table(table_sql: str, sample: Log | None) -> TableSource:
    """A table with the columns of a sample of it. With no sample, its schema is unknown."""
    relation = Relation(table_sql, {})
    if sample is None:
        return TableSource({}, table=relation)
    columns = {}
    for name in sample.column_names:
        sampled = [source.columns[own_name] for source, own_name in sample.find_sources_with(name)]
        if not sampled:
            continue
        first = sampled[0]
        # Untyped text, nulls, and a column whose type differs between the sample's files could be of any type.
        is_type_known = first.kind not in ("untyped_text", "null") and all(each.kind == first.kind for each in sampled)
        columns[name] = SourceColumn(first.kind if is_type_known else "unknown", first.dtype, first.path or (name,))
    return _SampledTable(columns, table=relation, sample=sample)


def query_table(table: TableSource, plan: SourcePlan, dialect: Dialect, zone: str) -> Query:
    """A table's rows as they are counted."""
    adapter = _UnknownTypeAdapter(plan, zone)
    adapted_plan = adapter.adapt_plan()

    columns = {}
    for name in plan.input_columns:
        path = table.columns[name].path if name in table.columns else (name,)
        columns[name] = ".".join(quote_name(field, dialect) for field in path)
    inputs: Query = Relation(table.table.sql, columns, title="log")
    if adapter.numbers:
        inputs = inputs.add(adapter.numbers).with_title("numbers")
    return adapted_plan.build_query(inputs)


class _UnknownTypeAdapter:
    """Rewrites a plan so that where a rule depends on a column's unknown type, the query asks the database for it."""

    def __init__(self, plan: SourcePlan, zone: str) -> None:
        self._plan = plan
        self._zone = zone
        known = {name for name, stored in plan.source.columns.items() if stored.kind != "unknown"}
        self._unknown_columns = set(plan.input_columns) - known
        # Columns with NaN as null, which the adapted plan reads. They get names, so that each is written only once.
        self.numbers: dict[str, Expr] = {}
        self._shared: dict[Shared, Expr] = {}

    def adapt_plan(self) -> SourcePlan:
        plan = replace(self._plan, columns=self._adapt_all(self._plan.columns))
        if plan.where is not None:
            plan = replace(plan, where=plan.where.substitute(self._adapt))
        if plan.lookup is not None:
            plan = replace(plan, lookup=replace(plan.lookup, on=self._adapt_all(plan.lookup.on)))
        return plan

    def _adapt_all(self, exprs: Mapping[str, Expr]) -> dict[str, Expr]:
        return {name: expr.substitute(self._adapt) for name, expr in exprs.items()}

    def _adapt(self, node: Expr) -> Expr | None:
        """Return a node's replacement, or None if it needs none."""
        unknown = self._unknown_columns
        match node:
            case Shared():  # It must stay one node in all the columns.
                if node not in self._shared:
                    self._shared[node] = node.arg.substitute(self._adapt).shared()
                return self._shared[node]
            case Case([(Call(Op.IS_FLOAT32), if_float32)], if_float64) if _has_same_threshold(if_float32, if_float64):
                return if_float64.substitute(self._adapt)
            case Case([(Call(Op.NOT, (Call(Op.IS_NAN) as test,)), Column(name))], Literal(None)):
                if name in unknown and test.columns() == {name}:
                    self.numbers[f"ff_{name}_number"] = node
                    return column(f"ff_{name}_number")
            case Cast(Column(name) as value, "timestamp") if name in unknown:
                # A plain cast would put an instant in the session's time zone.
                return when(value.is_instant(), value.cast("instant").to_local_time(self._zone), node)
            case Compare(_, Column(name), Literal(constant)) | Compare(_, Literal(constant), Column(name)):
                if name in unknown:
                    if type(constant) in (int, float):
                        return _compare_with_number(node, column(name), constant)
                    return _compare_with_time(node, column(name), str(constant), ZoneInfo(self._zone))
        return None


def _has_same_threshold(if_float32: Expr, if_float64: Expr) -> bool:
    """Whether two comparisons are with a threshold that float32 holds exactly, as it does 0.5."""
    match if_float32, if_float64:
        case Compare(CompareOp.GE, _, Float32Literal(narrow)), Compare(CompareOp.GE, _, Literal(wide)):
            return narrow == wide
    return False


def _with_operands(comparison: Compare, value: Expr, constant: Expr) -> Expr:
    """The same comparison of a value with a constant, with others in their places."""
    return comparison.with_args([constant if isinstance(arg, Literal) else value for arg in comparison.args])


def _compare_with_number(comparison: Compare, value: Expr, number: object) -> Expr:
    """Round the number to float32 if the column is of that type, and give null for NaN."""
    result: Expr = comparison
    if isinstance(number, float) and to_float32(number) != number:
        if_float32 = _with_operands(comparison, value, float_literal(number, "float32"))
        result = when(value.is_float32(), if_float32, comparison)
    if comparison.op is CompareOp.EQ:
        return result
    return when(~value.cast("float64").is_nan(), result)


def _compare_with_time(comparison: Compare, value: Expr, text: str, zone: ZoneInfo) -> Expr:
    """If the text is a date or a time, read it in the given zone, whatever the session's."""
    if not re.match(_ISO_DATE, text):
        return comparison
    try:
        time = dt.datetime.fromisoformat(text)
    except ValueError:
        return comparison
    if time.tzinfo is None:
        time = time.replace(tzinfo=zone)
    if_instant = _with_operands(comparison, value.cast("instant"), literal(time.astimezone(dt.UTC)))
    if re.fullmatch(_ISO_DATE, text):
        return when(value.is_instant(), if_instant, comparison)
    # Beside a date column, the database would drop the constant's time of day.
    local_time = time.astimezone(zone).replace(tzinfo=None)
    return when(
        value.is_instant(), if_instant, _with_operands(comparison, value.cast("timestamp"), literal(local_time))
    )


# A log's files


def files_relation(source: FileSource, names: Sequence[str], paths: Sequence[str]) -> Relation:
    """The named columns of a source's original files, as DuckDB reads them. `paths` are those that the user gave."""
    _check_duckdb_can_read(source)
    partitions = [name for name in names if source.columns[name].is_partition]
    # With a list of files, a partition's values are written out. With patterns, DuckDB has to read them from the paths.
    patterns = None
    if not partitions or _is_hive_compatible(source, partitions):
        patterns = _find_patterns(source, paths)
    reads_hive = bool(partitions and patterns)

    files = _format_paths(patterns or [escape_glob(file.path) for file in source.files])
    hive_options = (
        "hive_partitioning = true, hive_types_autocast = false" if reads_hive else "hive_partitioning = false"
    )
    if source.text_format.csv_options is None:
        options = f"{hive_options}, can_have_nan = true"
        if patterns is not None and patterns != [escape_glob(source.files[0].path)]:
            # Otherwise later files would be cast to the first one's types.
            options += ", union_by_name = true"
        relation = build_file_relation(f"read_parquet({files},\n    {options})", source, names)
    else:
        reader = f"read_csv({files},\n    {source.text_format.csv_options},\n    {hive_options})"
        relation = _csv_relation(reader, source, names, reads_hive=reads_hive)

    if not reads_hive:
        return relation
    return replace(relation, columns={**relation.columns, **{name: quote_name(name, DUCKDB) for name in partitions}})


def _check_duckdb_can_read(source: FileSource) -> None:
    """Refuse files that Fourfold reads through a copy, which a printed query would not have."""
    if copied := next((file for file in source.files if file.has_table_schema and file.staged), None):
        assert copied.table is not None
        reason = "still holds deleted rows" if copied.has_deleted_rows else "holds a column in another type"
        raise FourfoldError(
            f"A query cannot read the files of {copied.table.title} as plain Parquet, since {copied.path} {reason}. "
            f"Give the name that your database has for the table, with {format_option('table', 'NAME')}.",
            file=copied.path,
        )
    if source.text_format.csv_options is None and any(file.staged for file in source.files):
        raise FourfoldError(
            f"Plain DuckDB cannot read {source.origin} as Fourfold does. Convert it to Parquet, or use "
            f"{format_option('table')}.",
            file=source.files[0].path,
        )


def _format_paths(paths: Sequence[str]) -> str:
    literals = [sql_literal(path, DUCKDB) for path in paths]
    if len(literals) == 1:
        return literals[0]
    return "[\n    " + ",\n    ".join(literals) + "\n]"


def _csv_relation(reader: str, source: FileSource, names: Sequence[str], *, reads_hive: bool) -> Relation:
    """The rows of a `read_csv` call as Fourfold reads them: with trimmed cells, and without rows that are all blank."""
    partitions = [name for name in names if source.columns[name].is_partition]
    columns = {name: f"nullif(trim({quote_name(name, DUCKDB)}), '')" for name in names if name not in partitions}
    columns.update(build_file_relation(reader, replace(source, schema={}), partitions).columns)

    cells = "*"
    if reads_hive:
        folders = parse_partitions(os.path.dirname(source.files[0].path))
        cells = f"* EXCLUDE ({', '.join(quote_name(name, DUCKDB) for name in folders)})"
    return Relation(reader, columns, where_sql=f"concat(*COLUMNS({cells})) ~ '(?s).*\\S.*'", title="log")


def _is_hive_compatible(source: FileSource, partitions: Sequence[str]) -> bool:
    """Whether DuckDB would read these partitions from the paths just as Fourfold does, and hide no column."""
    column_names = {name.casefold() for name in source.schema}
    for file in source.files:
        taken = set(column_names)
        for folder in os.path.dirname(file.path).split(os.sep):
            name, is_partition, value = folder.partition("=")
            if not is_partition:
                continue
            if name.casefold() in taken or not re.fullmatch(r"\w+", name):
                return False
            if name in partitions and not re.fullmatch(_PLAIN_PARTITION_VALUE, value):
                return False
            taken.add(name.casefold())
    return True


def _find_patterns(source: FileSource, paths: Sequence[str]) -> list[str] | None:
    """Glob patterns that match just the source's files, if there are such, so that the query reads new files too."""
    if any(file.table for file in source.files):
        return None  # In a table, a pattern would later match overwritten files.
    files = sorted(file.path for file in source.files)
    extension = os.path.splitext(files[0])[1]
    patterns = []
    for path in paths:
        if os.path.isdir(path):
            patterns.append(os.path.join(escape_glob(path), "**", f"*{extension}"))
        elif path in files:
            patterns.append(escape_glob(path))
        else:
            patterns.append(path)
    matches = [match for pattern in patterns for match in glob.glob(pattern, recursive=True, include_hidden=True)]
    return patterns if sorted(matches) == files else None
