"""The options of the public functions: how `help()` shows them, and how a call's become checked settings."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import wraps
from inspect import Parameter
from typing import Any, NamedTuple, TypeVar, cast, get_args

from fourfold.analysis.load_counts import read_count_spec
from fourfold.api.array_options import attach_arrays, holds_values, positional_arrays_error
from fourfold.api.counts_handle import CountsHandle
from fourfold.binding.database_tables import locate_tables
from fourfold.binding.task import get_average
from fourfold.counts.tally import Counts
from fourfold.errors import FourfoldError
from fourfold.forking import check_not_forked
from fourfold.front_end import format_command
from fourfold.options.from_counts import needs_rows_error
from fourfold.options.settings import Settings, check_option_names, parse_options
from fourfold.options.table import OPTIONS, ArmValue, Classes, Column, Columns, LogInput, Names

Function = TypeVar("Function", bound=Callable[..., object])

_LONG_TYPES: Mapping[str, Any] = {"Column": Column, "Columns": Columns, "Classes": Classes, "Names": Names}
# The functions that take no arrays.
_NAMES_ONLY = ("init", "sql")
_COLUMNS_NOTE = """Note:
    A `Column` is a column's name, "name=SQL", a Polars expression, or an array, list or Series with a value for
    each row. `Columns` may also be a list, a dict or a frame of those, and labels and scores may be 2-D arrays."""


def document_options(function: Function) -> Function:
    """Spell out a function's `**options: Unpack[...]` in its signature and its docstring, from the table of options.

    The function still takes `**options`, so that a mistyped one gets a suggestion. Editors read no signature that is
    made at run time, so `make generated` writes these into __init__.pyi. Where an option has another meaning or default
    than the table's, describe it under the function's own "Args:", and the table's are left out.
    """
    signature = inspect.signature(function)
    *parameters, options = signature.parameters.values()
    (accepted,) = get_args(options.annotation)
    own_options = [parameter.name for parameter in parameters if parameter.name != "self"]
    parameters = [parameter.replace(annotation=_shorten(parameter.annotation)) for parameter in parameters]
    docstring = inspect.cleandoc(function.__doc__ or "")
    descriptions = []
    for name, option in OPTIONS.items():
        if name not in accepted.__annotations__ or name in signature.parameters:
            continue
        default = None
        if f"\n    {name}: " not in docstring:
            descriptions.append(f"    {name}: {option.description}")
            default = None if option.default == () else option.default
        annotation = _shorten(get_args(accepted.__annotations__[name])[0])
        parameters.append(Parameter(name, Parameter.KEYWORD_ONLY, default=default, annotation=annotation))
    documented = _check_call_form(function, accepted, own_options)
    vars(documented)["__signature__"] = signature.replace(parameters=parameters)
    note = [] if function.__name__ in _NAMES_ONLY or "log" not in own_options else ["", _COLUMNS_NOTE]
    documented.__doc__ = "\n".join([docstring, "", "Other Parameters:", *descriptions, *note])
    return documented


def _shorten(annotation: object) -> object:
    """A type by its alias, where it would fill several lines of `help()`."""
    return next((f"{name} | None" for name, alias in _LONG_TYPES.items() if annotation == alias | None), annotation)


def _check_call_form(function: Function, accepted: type, own_options: list[str]) -> Function:
    """Answer a mistyped option, or a call in scikit-learn's form such as `evaluate(y, p)`, with the right one."""

    @wraps(function)
    def call(*arguments: object, **options: object) -> object:
        has_two_lists = len(arguments) > 1 and isinstance(arguments[1], list | tuple)
        if has_two_lists or any(map(holds_values, arguments[:2])):
            raise positional_arrays_error(function.__name__, arguments)
        check_option_names(options, accepted, own_options)
        return function(*arguments, **options)

    return cast(Function, call)


class ArmOptions(NamedTuple):
    """The options that say which baseline and candidate to compare, as the user gave them."""

    on: Any
    baseline: ArmValue
    candidate: ArmValue
    against: Any
    pair_by: Any


def attach_arm_arrays(
    log: LogInput, options: Mapping[str, Any], arms: ArmOptions
) -> tuple[LogInput, Mapping[str, Any], ArmOptions]:
    """`attach_arrays` for a call that compares, whose `on`, `against` and `pair_by` may be arrays too."""
    log, attached = attach_arrays(log, {**options, **arms._asdict()})
    arms = ArmOptions(*(attached.pop(name) for name in ArmOptions._fields))
    return log, attached, arms


class ParsedCall(NamedTuple):
    """A call's checked arguments. `log` is as it was given, but a `Tally` is its `Counts`, and a database its table."""

    log: LogInput
    settings: Settings


def parse_call(
    log: LogInput, options: Mapping[str, Any], accepted: type, *, needs_log: bool = True, table_option: str = "table"
) -> ParsedCall:
    """Check a call's options, of which `accepted` is the TypedDict.

    A tally's own keys, slicing and average are the defaults. A store gives only its average: like a log, it is sliced
    by no keys unless some are named. A function that may go without a log, as `sql` may, takes no arrays.
    `table_option` is what messages call the option `table`.
    """
    check_not_forked()
    if needs_log:
        log, options = attach_arrays(log, options)
    settings = parse_options(options, accepted)
    if settings.from_counts and not needs_log:
        raise needs_rows_error(format_command("sql"), "a printed query could not check it for totals")
    if log is None and needs_log:
        raise FourfoldError(
            "There is nothing to count. Give a log, such as a path or a dataframe, or give arrays, as in "
            "label=y_true, prediction=y_pred.",
            option="log",
        )
    if isinstance(log, CountsHandle):
        log = log._counts
    log, settings = locate_tables(log, settings, table_option)
    counted = read_count_spec(log)
    if counted is None:
        return ParsedCall(log, settings)
    if isinstance(log, Counts) and "by" not in settings.given:
        slicing = settings.slicing if "slicing" in settings.given else counted.slicing
        settings = replace(settings, by=counted.keys, slicing=slicing)
    if not settings.average and not settings.positive:
        settings = replace(settings, average=get_average(counted.task))
    return ParsedCall(log, settings)
