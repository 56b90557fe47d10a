"""Labels that arrive in their own files: a step from a log to the same log with a label column.

The join is a query, which DuckDB runs out of core into a staged file, and Spark on its executors.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace

import polars as pl

from fourfold.binding.keys import Key, parse_key, parse_keys
from fourfold.binding.labels import FALSE_WORDS, TRUE_WORDS, class_text, word
from fourfold.binding.periods import PERIOD, Provisional, first_provisional, length_of, start_of
from fourfold.binding.resolver import NUMBERS, TEXTS, TIMES, Scope, named_sql
from fourfold.counts.tally import aged_label
from fourfold.engines.base import Engine, ScanError
from fourfold.engines.duckdb_engine import DuckDBEngine
from fourfold.engines.scan import engine_of
from fourfold.errors import FourfoldError, listing, nearest
from fourfold.formulas.columns import LABEL
from fourfold.inputs.dataframes import Keep
from fourfold.inputs.files import find_files
from fourfold.inputs.log import Log
from fourfold.inputs.opening import mentioned, open_log, paths_of
from fourfold.inputs.source import Shard
from fourfold.ir.expressions import Formula, call, case, column, literal, null, when
from fourfold.ir.queries import Query, union
from fourfold.notes import note, plural, progress
from fourfold.options.settings import Settings, duration, flag

ID, ORDER = "ff_id", "ff_order"
_COUNT = "ff_count"


def check_label_options(settings: Settings) -> None:
    if settings.labels is not None and settings.id is None:
        raise FourfoldError("--labels needs --id, the column that joins each label to its prediction.")
    for name in ("id", "order_by", "negative_after") if settings.labels is None else ():
        if getattr(settings, name) is not None:
            raise FourfoldError(f"{flag(name)} goes with --labels, which names the files that hold the labels.")
    if settings.negative_after is not None:
        duration("--negative-after", settings.negative_after)
        if settings.average:
            raise FourfoldError("--negative-after needs a negative class, and --average treats every class alike.")


@contextmanager
def joining(log: Log) -> Iterator[Engine]:
    """The engine for joins. Polars' would hold the labels in memory."""
    with engine_of(log) if log.settings.engine == "spark" else DuckDBEngine(log) as engine:
        try:
            yield engine
        except ScanError as error:
            raise FourfoldError(f"The labels could not be joined: {error}.") from error


def label_settings(settings: Settings) -> Settings:
    """What applies to label files: a filter and keys are the log's."""
    return replace(settings, where=None, by=(), labels=None)


def id_of(scope: Scope) -> Formula:
    """Ids are compared as text, so that 7 in Parquet meets 7 in CSV."""
    typed = scope.class_value(scope.value(str(scope.log.settings.id), "--id"))
    return class_text(typed.formula, typed.kind)


def selected(engine: Engine, shard: Shard, made: Mapping[str, Formula]) -> Query:
    names = sorted({name for formula in made.values() for name in formula.columns()})
    return engine.source(shard, names).select(made=made)


def label_rows(engine: Engine, labels: Log) -> Query:
    """ID, LABEL and ORDER of each row of the label files that has an id and a label."""
    settings, name = labels.settings, labels.settings.label or "label"
    # Where only positives are reported, a list of ids says it all.
    is_list = settings.negative_after is not None and name == "label" and not labels.has(name)
    if is_list and (others := [each for each in labels.names if each not in (settings.id, settings.order_by)]):
        if doubtful := [each for each in others if _may_say_no(labels, each)]:
            raise FourfoldError(
                f"{labels.shards[0].origin} has no column 'label', and its {doubtful[0]!r} holds false or 0. If "
                "that is the label, name it with --label. If every id is a positive, pass --label label=true."
            )
        note(
            f"The label files have no column 'label', so every id in them is a positive. If one of their columns "
            f"({listing(others, 4)}) holds the label, name it with --label."
        )
    for option, text in (("--id", settings.id), ("--order-by", settings.order_by), ("--label", not is_list and name)):
        if text and not labels.has(text) and named_sql(text) is None:
            raise FourfoldError(
                f"The label files have no column {text!r} for {option}. {nearest(text, labels.names, 'columns')}"
            )
    parts = []
    for shard in labels.shards:
        scope = Scope(labels, shard)
        for text in (settings.id, not is_list and name):
            if text and shard.columns and labels.has(text) and labels.find(text, shard) is None:
                raise FourfoldError(f"The label file {shard.origin} has no column {text!r}, unlike the others.")
        if is_list:
            label = literal((*settings.positive, "true")[0]).cast("text")
        else:
            typed = scope.class_value(scope.value(name, "--label"))
            label = class_text(typed.formula, typed.kind)
        parts.append(selected(engine, shard, {ID: id_of(scope), LABEL: label, ORDER: _order(scope)}))
    return union(parts).where(column(ID).is_not_null() & column(LABEL).is_not_null()).select([ID, LABEL, ORDER])


def _may_say_no(labels: Log, name: str) -> bool:
    """Whether a column holds only truth values, and some are false."""
    for shard, own in labels.holders(name):
        if shard.table is None and shard.columns[own].kind in ("boolean", "integer", *TEXTS):
            distinct = shard.lazy([own]).unique().head(20).collect(engine="streaming").to_series()
            words = {word(value) for value in distinct.cast(pl.String).drop_nulls()} - {""}
            if words <= TRUE_WORDS | FALSE_WORDS and words & FALSE_WORDS:
                return True
    return False


def _order(scope: Scope) -> Formula:
    if (text := scope.log.settings.order_by) is None:
        return null("integer")
    typed = scope.value(text, "--order-by")
    if typed.kind == "unknown":
        return typed.formula
    if typed.kind in NUMBERS or scope.reads_as(typed, "number"):
        return scope.number(typed, "--order-by").formula
    time = scope.time(typed, "--order-by")
    return call("local", time.formula, value="UTC") if time.kind == "instant" else time.formula.cast("timestamp")


def one_label_each(engine: Engine, rows: Query, ranks: Sequence[str] = ()) -> Shard:
    """ID and LABEL, once for each id. The latest row wins, then the highest of `ranks`; what is left must agree."""
    settings = engine.log.settings
    for rank in [*[ORDER] * bool(settings.order_by), *ranks]:
        best = column("ff_best")
        rows = rows.add({"ff_best": column(rank).highest([ID])}).where(best.is_null() | column(rank).eq(best))
        rows = rows.select([name for name in rows.names if name != "ff_best"])
    word = column(LABEL) if settings.average else call("lower", call("trim", column(LABEL)))
    if not settings.average:
        synonyms = {"true": TRUE_WORDS, "false": FALSE_WORDS - {"-1"}}
        word = case(*((word.is_in(sorted(words)), name) for name, words in synonyms.items()), otherwise=word)
    sums = {LABEL: column(LABEL).max(), "ff_least": call("min", word), "ff_most": word.max()}
    shard = engine.shard_of(rows.group([ID], sums))
    conflicts = engine.source(shard, [ID, "ff_least", "ff_most"]).where(column("ff_least").ne(column("ff_most")))
    if count := rows_in(engine, conflicts):
        which, least, most = engine.run(conflicts.order((column(ID), False), top=1)).row(0)
        remedy = (
            f"They have the same {settings.order_by!r}, so neither is the latest. Mend the label files."
            if settings.order_by
            else "Name the column by which the latest wins with --order-by."
        )
        raise FourfoldError(
            f"The labels conflict for {plural(count, 'id')}: {which!r:.100} is both {least!r:.100} and "
            f"{most!r:.100}. {remedy}"
        )
    return shard


def rows_in(engine: Engine, query: Query) -> int:
    return int(engine.run(query.group([], {_COUNT: call("count")})).item())


def join_labels(engine: Engine, log: Log, labels: Shard, keep: Keep, aging: Key | None = None) -> None:
    """Give each of the log's shards the label column. Rows of old periods of `aging` that have none turn negative."""
    settings, name = log.settings, log.settings.label or "label"
    if any(shard.columns and log.find(name, shard) for shard in log.shards):
        note(f"The labels come from their own files, so the log's column {name!r} is not used.")
    shards = []
    for shard in log.shards:
        progress("Joining labels")
        scope, own = Scope(log, shard), log.find(name, shard)
        kept = [each for each in shard.columns if keep(each) and each != own and shard.columns[each].kind != "other"]
        made = {each: column(each) for each in kept} | {ID: id_of(scope)}
        label = column(LABEL)
        if aging is not None:
            made["ff_aged"] = aging.bound(scope).formula < literal(first_provisional(settings, length_of(aging)))
            label = label.otherwise(when(column("ff_aged"), aged_label(settings.positive, settings.negative)))
        rows = selected(engine, shard, made).join(engine.source(labels, [ID, LABEL]), [ID])
        staged = engine.shard_of(rows.select(kept, {name: label}))
        columns = {
            each: replace(held, kind=shard.columns[each].kind)
            if each in kept and shard.columns[each].kind in ("written", "null")
            else held
            for each, held in staged.columns.items()
        }
        files = tuple(replace(file, path=shard.origin) for file in staged.files)
        shards.append(replace(staged, columns=columns, files=files, separator=shard.separator))
    log.unread, log.shards = [each for each in log.names if each != name], shards
    del log.names  # It is cached.


def log_ids(engine: Engine, log: Log, more: Sequence[str] = ()) -> Query:
    made = {name: column(name) for name in more}
    return union([selected(engine, shard, {ID: id_of(Scope(log, shard))} | made) for shard in log.shards])


def note_unmatched(count: int, why: str = "") -> None:
    if count:
        note(f"{plural(count, 'label')} matched no prediction{why}, and changed nothing.")


def time_columns(log: Log, shard: Shard) -> list[str]:
    """The columns that hold times, or text that reads as times."""
    scope = Scope(log, shard)

    def spells_times(name: str) -> bool:
        typed = scope.column(name, "--period")  # Other files may have made it a number, or a time.
        return typed.kind in TIMES or (typed.kind in TEXTS and scope.reads_as(replace(typed, kind="written"), "time"))

    columns = shard.columns.items()
    return [name for name, held in columns if held.kind in TIMES or (held.kind in TEXTS and spells_times(name))]


def aging_key(log: Log) -> Key:
    """The key that dates a row: `period`, else the time among the keys, else the log's only time column."""
    settings = log.settings
    if settings.period is not None:
        key = parse_key(settings.period, log)
    elif cut := [key for key in parse_keys(settings.by, log) if key.period]:
        return replace(cut[0], name=PERIOD, period="hour" if cut[0].period == "hour" else "day")
    else:
        times = {name for shard in log.shards for name in time_columns(log, shard)}
        if len(times) != 1:
            found = f" The log's times are {listing(sorted(times))}." * bool(times)
            raise FourfoldError(f"--negative-after needs --period, the key that dates a row, such as ts:day.{found}")
        key = Key(PERIOD, times.pop())
    return replace(key, name=PERIOD, period=key.period or "day")


def _provisional(engine: Engine, log: Log, aging: Key) -> Provisional | None:
    since = first_provisional(log.settings, length_of(aging))
    periods = [selected(engine, shard, {PERIOD: aging.bound(Scope(log, shard)).formula}) for shard in log.shards]
    if since is None or not rows_in(engine, union(periods).where(column(PERIOD) >= literal(since))):
        return None
    keys = [key for key in parse_keys(log.settings.by, log) if key.source == aging.source]
    firsts = {key.name: start_of(since, length_of(key)) for key in keys if key.period}
    plain = [key for key in keys if not key.period and key.bound(Scope(log, log.shards[0])).kind == "date"]
    return Provisional(since, firsts | {key.name: start_of(since, "day") for key in plain})


@contextmanager
def labelled_log(
    source: object, settings: Settings, keep: Keep | None = None
) -> Iterator[tuple[Log, Provisional | None]]:
    """Open a log, and join its labels where they have their own files."""
    check_label_options(settings)
    with open_log(source, settings, keep) as log:
        if settings.labels is None:
            yield log, None
            return
        if (paths := paths_of(settings.labels)) is not None and not find_files(paths):
            raise FourfoldError(f"--labels {listing(paths)} holds no data files. Give the files that hold the labels.")
        with joining(log) as engine, open_log(settings.labels, label_settings(log.settings)) as files:
            labels = one_label_each(engine, label_rows(engine, files))
            ids = log_ids(engine, log).group([ID], {"ff_found": call("count")})
            unmatched = engine.source(labels, [ID]).join(ids, [ID]).where(column("ff_found").is_null())
            note_unmatched(rows_in(engine, unmatched), " in the files that were read" * bool(settings.where))
            aging = aging_key(log) if settings.negative_after else None
            provisional = _provisional(engine, log, aging) if aging else None
            join_labels(engine, log, labels, keep or mentioned(settings), aging)
            yield log, provisional
