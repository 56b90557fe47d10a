"""Reading label files, and reducing their rows to one for each id."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import reduce

import polars as pl

from fourfold.binding.classes import bind_class
from fourfold.binding.column_options import (
    bind_column_option,
    list_amount_columns,
    list_cost_columns,
    list_slicing_columns,
)
from fourfold.binding.keys import bind_key
from fourfold.binding.labels import canonical_label, class_text, is_boolean_with_false
from fourfold.binding.lists import check_list_lengths
from fourfold.binding.multilabel import holds_tags, holds_tags_as_text, read_tag_columns
from fourfold.binding.resolver import NUMBER_TYPES, TEXT_TYPES, ColumnResolver, TypedExpr
from fourfold.binding.tags import Tags, bind_tag_flags, bind_tag_list
from fourfold.counts.spec import is_multiclass
from fourfold.engines.base import Engine
from fourfold.errors import FourfoldError
from fourfold.formulas.columns import LABEL, ROWS
from fourfold.front_end import format_option
from fourfold.inputs.joined_columns import ID
from fourfold.inputs.log import Log
from fourfold.inputs.source import FrameSource, Source
from fourfold.ir.expressions import Column, Expr, column, count_rows, literal, null
from fourfold.ir.queries import Query, union
from fourfold.ir.to_polars import cols, from_frame
from fourfold.notes import note
from fourfold.options.keys import KeySpec, KnownNames, normalize_name, split_columns, split_named_sql
from fourfold.options.settings import DEFAULT_SETTINGS, Settings
from fourfold.phrases import describe_choices, format_values, pluralize

ORDER = "ff_order"  # The value of `order_by`. Of an id's labels, that with the highest wins.

_HAS_LABEL = "ff_has_label"


def to_label_settings(settings: Settings) -> Settings:
    """The settings for reading label files, to which the log's filter and keys do not apply."""
    return replace(settings, where=None, by=(), labels=None, unique=None)


def get_id_option(settings: Settings) -> str:
    """The option that names the id in the label files."""
    return "label_id" if settings.label_id else "id"


def list_label_columns(labels: Log, settings: Settings, log_columns: Collection[str]) -> list[str]:
    """The label files' columns, other than the label, that a call's keys, filter, weight or count read."""
    is_read = KnownNames(list_slicing_columns(settings, KnownNames([*log_columns, *labels.column_names]))).has_column
    names = {normalize_name(name): name for name in labels.column_names if is_read(name)}
    names.pop(normalize_name(settings.label), None)
    return [
        name
        for name in names.values()
        if not KnownNames(log_columns).has_column(name)
        and all(source.columns[own_name].kind != "other" for source, own_name in labels.find_sources_with(name))
    ]


def require_id_columns(labels: Log) -> list[str]:
    """The label files' columns that make up the id, which must exist."""
    settings = labels.settings
    id_columns = split_columns([str(settings.label_id or settings.id)], labels)
    for text in id_columns:
        _require_column(labels, text, get_id_option(settings))
    return id_columns


def read_label_rows(engine: Engine, labels: Log, other_columns: Sequence[str], *, is_multiclass: bool) -> Query:
    """ID, LABEL, ORDER and `other_columns` of the rows that have an id. Without others, they need a label too."""
    settings = labels.settings
    is_id_list = _is_id_list(labels)
    id_option = get_id_option(settings)
    id_columns = require_id_columns(labels)
    required = [(text, id_option) for text in id_columns]
    has_tags = _has_tags(labels)
    if is_id_list:
        _check_id_list(labels, id_columns)
    elif not has_tags:
        required.append((settings.label, "label"))
    for text, option in required:
        _require_column(labels, text, option)
    if settings.order_by:
        _require_column(labels, settings.order_by, "order_by")

    queries = []
    for source in labels.sources:
        resolver = ColumnResolver(labels, source)
        for text, option in required:
            _require_column_in_source(resolver, text, option)
        if is_id_list:
            label = literal(settings.positive[0] if settings.positive else "true").cast("text")
        elif has_tags:
            label = _bind_tags(resolver).format()
        else:
            label = _to_text(bind_class(resolver, settings.label, "label", is_multiclass=is_multiclass))
        columns = {ID: bind_id(resolver, id_option), LABEL: label, ORDER: _bind_order(resolver)}
        queries.append(compute_columns(engine, source, columns | bind_other_columns(resolver, other_columns)))
    rows = union(queries).where(column(ID).is_not_null())
    return (rows if other_columns else rows.where(column(LABEL).is_not_null())).select(rows.names)


def _is_id_list(labels: Log) -> bool:
    """Where only positives are reported, the files may be just a list of their ids."""
    settings = labels.settings
    has_no_label = settings.label == DEFAULT_SETTINGS.label and not labels.has_column(settings.label)
    return settings.negative_after is not None and has_no_label


def _has_tags(labels: Log) -> bool:
    settings = labels.settings
    if holds_tags(labels, settings.label, "label"):
        return True
    names_a_class = settings.positive or settings.negative  # Then text is a class, however it looks.
    return not names_a_class and holds_tags_as_text(labels, settings.label)


def _bind_tags(resolver: ColumnResolver) -> Tags:
    """A multilabel row's tags, which are joined to the log as a list in text."""
    settings = resolver.log.settings
    columns = read_tag_columns(resolver.log, settings.label, "label")
    if columns is None:
        return bind_tag_list(resolver, settings.label, "label")
    check_list_lengths(resolver.log, columns.list_lengths)
    columns = columns.named_by(settings.classes) if settings.classes else columns
    return bind_tag_flags(resolver, columns.names, columns.texts, "label")


def bind_other_columns(resolver: ColumnResolver, names: Sequence[str]) -> dict[str, Expr]:
    """Columns that come with the label, each of one type in all the files."""
    log = resolver.log
    amounts = KnownNames(list_amount_columns(log.settings, log) + list_cost_columns(log.settings, log))
    columns = {}
    for name in names:
        value = resolver.resolve_column(name, "labels")
        # Only now is the file's decimal mark known.
        if amounts.has_column(name) and resolver.reads_as(value, "number"):
            columns[name] = resolver.to_number(value, "weight").expr
        else:
            key = bind_key(KeySpec.for_column(name), resolver)
            columns[name] = resolver.to_text(key) if key.kind == "text" else key.expr
    return columns


def _check_id_list(labels: Log, id_columns: Sequence[str]) -> None:
    """Before every id is taken for a positive, check that no other column looks like the label."""
    other_columns = [name for name in labels.column_names if name not in (*id_columns, labels.settings.order_by)]
    for name in other_columns:
        if _holds_false(labels, name):
            raise FourfoldError(
                f"{labels.sources[0].origin} has no column 'label', and its {name!r} holds false or 0. If "
                f"that is the label, name it with {format_option('label')}. If every id is a positive, pass "
                f"{format_option('label', 'label=true')}.",
                option="label",
                value=name,
            )
    if other_columns:
        note(
            f"The label files have no column 'label', so every id in them is a positive. If one of their columns "
            f"({format_values(other_columns, 4)}) holds the label, name it with {format_option('label')}."
        )


def _holds_false(labels: Log, name: str) -> bool:
    """Whether a column holds only words for true and false, and some are false."""
    for source, own_name in labels.find_sources_with(name):
        if source.columns[own_name].kind in ("boolean", "integer", *TEXT_TYPES):
            distinct = source.fetch_distinct(column(own_name).cast("text"), limit=20)
            if is_boolean_with_false(distinct):
                return True
    return False


def _require_column(labels: Log, text: str, option: str) -> None:
    if not labels.has_column(text) and split_named_sql(text) is None:
        advice = (
            f" If the id has another name there, give it with {format_option('label_id')}." if option == "id" else ""
        )
        raise FourfoldError(
            f"The label files have no column {text!r} for {format_option(option)}. "
            f"{describe_choices(text, labels.column_names, 'columns')}{advice}",
            option=option,
            value=text,
        )


def _require_column_in_source(resolver: ColumnResolver, text: str, option: str) -> None:
    """A column that some label files have must be in all of them: read as null, it would drop their labels."""
    labels, source = resolver.log, resolver.source
    if source.columns and labels.has_column(text) and labels.find_column(text, source) is None:
        raise FourfoldError(
            f"The label file {source.origin} has no column {text!r}, unlike the others.",
            option=option,
            file=source.parts[0].path if source.parts else None,
            value=text,
        )


def _to_text(value: TypedExpr) -> Expr:
    return class_text(value.expr, value.kind)


def bind_id(resolver: ColumnResolver, option: str = "id") -> Expr:
    """Ids are compared as text, so that 7 in Parquet matches 7 in CSV. One of several columns is null if any is."""
    return join_id_parts(resolver, bind_id_parts(resolver, option))


def bind_id_parts(resolver: ColumnResolver, option: str = "id") -> list[TypedExpr]:
    """The columns of an id, each in its own type."""
    texts = split_columns([getattr(resolver.log.settings, option)], resolver.log)
    return [bind_class(resolver, text, option) for text in texts]


def join_id_parts(resolver: ColumnResolver, values: Sequence[TypedExpr]) -> Expr:
    parts = [_format_id_part(resolver, value) for value in values]
    if len(parts) == 1:
        return parts[0]
    # With their own commas escaped, different parts never give the same text.
    escaped = [part.replace("%", "%25").replace(",", "%2C") for part in parts]
    return reduce(lambda joined, part: joined.concat(",").concat(part), escaped)


def _format_id_part(resolver: ColumnResolver, value: TypedExpr) -> Expr:
    is_stored_text = value.kind == "text" and isinstance(value.expr, Column)
    # A CSV file's 1e+05 is 100000, and must still match the same text in another file.
    return resolver.expand_exponents(resolver.to_text(value), _to_text(value)) if is_stored_text else _to_text(value)


def _bind_order(resolver: ColumnResolver) -> Expr:
    """The value of `order_by`, as a number or as a time with no zone."""
    text = resolver.log.settings.order_by
    if text is None:
        return null("integer")
    value = bind_column_option(resolver, text, "order_by")
    if value.kind == "unknown":
        return value.expr
    if value.kind in NUMBER_TYPES or resolver.reads_as(value, "number"):
        return resolver.to_number(value, "order_by").expr
    time = resolver.to_time(value, "order_by")
    return time.expr.to_local_time("UTC") if time.kind == "instant" else time.expr.cast("timestamp")


def compute_columns(engine: Engine, source: Source, columns: Mapping[str, Expr]) -> Query:
    inputs = sorted({name for expr in columns.values() for name in expr.columns()})
    return engine.read_columns(source, inputs).select((), columns)


def deduplicate_labels(
    engine: Engine, rows: Query, other_columns: Sequence[str] = (), tie_breakers: Sequence[str] = ()
) -> Source:
    """Reduce label rows to one for each ID, with its LABEL and `other_columns`.

    A row with a label wins, then the latest, then the highest in each of `tie_breakers`. Those left must agree.
    """
    # Most ids have one row, which needs no choosing.
    names = [ID, LABEL, *other_columns]
    candidates = rows if other_columns else rows.where(column(LABEL).is_not_null())
    if engine.is_distributed:  # What it materializes is computed again by each query that reads it.
        by_id = candidates.group([ID], {ROWS: count_rows()})
        if not engine.count_rows(by_id.where(column(ROWS) > 1)):
            return engine.materialize(candidates.select(names))
    if engine.spills_to_disk:
        return _choose_labels(engine, rows, other_columns, tie_breakers)
    table = engine.run(candidates)
    if table[ID].n_unique() == table.height:
        return FrameSource.from_frame(table.select(cols(names)))
    is_repeated = table[ID].is_duplicated()
    chosen = _choose_labels(engine, from_frame(table.filter(is_repeated)), other_columns, tie_breakers)
    tables = [table.filter(~is_repeated).select(cols(names)), engine.run(engine.read_columns(chosen, names))]
    return FrameSource.from_frame(pl.concat(tables))


def _choose_labels(engine: Engine, rows: Query, other_columns: Sequence[str], tie_breakers: Sequence[str]) -> Source:
    settings = engine.log.settings
    if other_columns:
        rows = _keep_highest(rows.add({_HAS_LABEL: column(LABEL).is_not_null().to_zero_or_one()}), _HAS_LABEL)
    else:
        rows = rows.where(column(LABEL).is_not_null())
    if settings.order_by:
        rows = _keep_highest(rows, ORDER)
    for name in tie_breakers:
        rows = _keep_highest(rows, name)
    # Classes are matched exactly, but binary labels such as "Yes" and "1" agree.
    label = column(LABEL) if is_multiclass(settings, engine.log) else canonical_label(column(LABEL))
    comparable = {LABEL: label} | {name: column(name) for name in other_columns}
    aggregates = {name: column(name).max() for name in comparable}
    for index, value in enumerate(comparable.values()):
        aggregates |= {f"ff_least_{index}": value.min(), f"ff_greatest_{index}": value.max()}
    labels = engine.materialize(rows.group([ID], aggregates))
    for index, name in enumerate(comparable):
        _check_conflicts(engine, engine.read_columns(labels, [ID, f"ff_least_{index}", f"ff_greatest_{index}"]), name)
    return labels


def _keep_highest(rows: Query, name: str) -> Query:
    """Keep the rows of each id that are highest in a column, or all of them where it is null throughout."""
    highest = column("ff_highest")
    with_highest = rows.add({"ff_highest": column(name).max_over([ID])})
    return with_highest.where(highest.is_null() | column(name).eq(highest)).select(rows.names)


def _check_conflicts(engine: Engine, extremes: Query, name: str) -> None:
    """`extremes` has each id, with the least and the greatest of its values in the column of this name."""
    _, least_name, greatest_name = extremes.names
    conflicts = extremes.where(column(least_name).ne(column(greatest_name)))
    count = engine.count_rows(conflicts)
    if not count:
        return
    first_id, least, greatest = engine.run(conflicts.order((column(ID), False), top=1)).row(0)
    order_by = engine.log.settings.order_by
    if order_by:
        advice = f"They have the same {order_by!r}, so neither is the latest. Fix the label files."
    else:
        advice = f"Name the column by which the latest wins with {format_option('order_by')}, or add one to "
        advice += f"{format_option('id')}."
    subject = "labels" if name == LABEL else f"label files' values of {name!r}"
    raise FourfoldError(
        f"The {subject} conflict for {pluralize(count, 'id')}: {first_id!r:.100} is both {least!r:.100} and "
        f"{greatest!r:.100}. {advice}",
        option="labels",
        value=first_id,
    )
