"""A command's result for each of several models, or of several averages, as one table."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import Generic, NamedTuple, TypeVar

import polars as pl

from fourfold.analysis.load_counts import holds_only_counts
from fourfold.analysis.model_scan import ModelLog, ModelScan
from fourfold.analysis.results import check_key_names, finalize_result
from fourfold.binding.keys import expand_slicing
from fourfold.errors import FourfoldError
from fourfold.formulas.columns import AVERAGE, GROUPING, MODEL
from fourfold.front_end import format_option
from fourfold.ir.expressions import column
from fourfold.ir.to_polars import collect, from_frame
from fourfold.notes import Message, note, suppress_messages, warn
from fourfold.options.keys import KeySpec
from fourfold.options.settings import Settings
from fourfold.options.table import LogInput

Result = TypeVar("Result")


class ModelResults(NamedTuple, Generic[Result]):
    """Each model's result, by its name, and the keys that they are sliced by."""

    by_model: dict[str, Result]
    keys: tuple[KeySpec, ...]


def run_for_each_model(
    log: LogInput, settings: Settings, run: Callable[[LogInput, Settings], Result]
) -> ModelResults[Result]:
    """Run a command for each model, from one scan. It is asked for every row, in no special order."""
    if holds_only_counts(log):
        raise FourfoldError(
            f"{format_option('models')} reads a column for each model, and a tally or a store holds one model's "
            "counts. Evaluate the log itself.",
            option="models",
        )
    own_settings = replace(settings, models=(), sort=(), top=None)
    results: list[Result] = []
    messages: list[list[Message]] = []
    with ExitStack() as open_logs:
        scan = ModelScan(log, settings.models, open_logs)
        try:
            while not results or len(results) < len(scan.counted):
                with suppress_messages() as own_messages:
                    messages.append(own_messages)
                    results.append(run(ModelLog(scan, len(results)), own_settings))
        except FourfoldError as error:
            if scan.counted:
                error.context = (f"For the model {list(scan.counted)[len(results)]!r}", *error.context)
            raise
        finally:
            _pass_on_messages(dict(zip(scan.counted or [""], messages, strict=False)), scan.messages)
    tally, _ = next(iter(scan.counted.values()))
    return ModelResults(dict(zip(scan.counted, results, strict=True)), tally.spec.keys)


def _pass_on_messages(by_model: Mapping[str, Sequence[Message]], of_scan: Sequence[Message]) -> None:
    """Say once what holds for all the models, and name the model in any other message."""
    messages = list(of_scan)
    for model, own in by_model.items():
        for message in own:
            is_common = all(message in others for others in by_model.values())
            messages.append(message if is_common else message._replace(text=f"For {model}: {message.text}"))
    for message in dict.fromkeys(messages):
        if message.is_warning:
            warn(message.text)
        else:
            note(message.text)


def tabulate_models(
    log: LogInput, settings: Settings, run: Callable[[LogInput, Settings], pl.DataFrame], within: Sequence[str] = ()
) -> pl.DataFrame:
    """A command's table, with the key `model` if the settings have several. `within` orders a slice's rows."""
    if not settings.models:
        return run(log, settings)
    tables, keys = run_for_each_model(log, settings, run)
    return stack_results(MODEL, tables, keys, settings, within)


def stack_results(
    name: str, tables: Mapping[str, pl.DataFrame], keys: Sequence[KeySpec], settings: Settings, within: Sequence[str]
) -> pl.DataFrame:
    """Stack results under a new column of their names, which follows the keys, and apply `sort` and `top`.

    Where `sort` leaves ties, rows go by slice, then in the order of `tables`, and then by the columns in `within`.
    """
    check_key_names(keys, [name])
    # The widest table gives the order of the columns, since the others may lack some, such as `class`.
    widest_first = sorted(tables.values(), key=lambda table: -table.width)
    names = list(dict.fromkeys(each for table in widest_first for each in table.columns))
    rows = pl.concat(
        (table.with_columns(pl.lit(own_name).alias(name)) for own_name, table in tables.items()), how="diagonal_relaxed"
    )
    groupings = expand_slicing([key.name for key in keys], settings.slicing)
    leading = [key.name for key in keys]
    if settings.slicing != "cross":
        leading.append("slice")
    if len(groupings) > 1:
        rows = rows.with_columns(pl.col("slice").alias(GROUPING))
    # An enum sorts in the order of its values.
    inner = [each for each in within if each in names and each not in leading]
    enums = {name: pl.Enum(list(tables))}
    if AVERAGE in inner:
        enums[AVERAGE] = pl.Enum(rows[AVERAGE].unique(maintain_order=True))
    columns = {each: column(each) for each in (name, *names) if each not in leading}
    query = finalize_result(
        from_frame(rows.with_columns(pl.col(each).cast(enum) for each, enum in enums.items())),
        keys,
        groupings,
        replace(settings, min_rows=0),
        columns,
        [name, *inner],
    )
    return collect(query).with_columns(pl.col(each).cast(pl.String) for each in enums)
