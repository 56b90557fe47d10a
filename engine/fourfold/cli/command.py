"""What every command shares: its options, the messages and progress on standard error, and the exit status."""

import inspect
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from inspect import Parameter
from typing import Annotated, Any

import typer

from fourfold.cli.destination import parse_destination
from fourfold.cli.progress_bar import PROGRESS_BAR
from fourfold.cli.signals import get_exit_status
from fourfold.errors import FourfoldError, StoreBusyError
from fourfold.front_end import format_flag, use_shell_terms
from fourfold.notes import suppress_messages
from fourfold.options.table import GROUPS, OPTIONS
from fourfold.output_files import list_input_paths
from fourfold.progress import redirect_progress
from fourfold.render.escaping import escape_controls_in_lines

EXIT_GATE_FAILED = 1
EXIT_BAD_INPUT = 2
EXIT_STORE_BUSY = 3
EXIT_BUG = 70
EXIT_PIPE_CLOSED = 141

Logs = Annotated[
    list[str], typer.Argument(metavar="LOG...", help="Files, folders, globs, s3:// URLs, a database or a store.")
]

CommandFunction = Callable[..., None]


def option(help: str, metavar: str | None = None, *flags: str, panel: str | None = None) -> Any:
    """Declare an option that is a command's own. Its flag is the parameter's name, unless `flags` are given."""
    return typer.Option(*flags, help=help, metavar=metavar, rich_help_panel=panel)


def switch(help: str, *flags: str, panel: str | None = None) -> Any:
    """Declare an option that takes no value. Naming its flag keeps Typer from adding a --no- form."""
    return typer.Option(*flags, help=help, rich_help_panel=panel)


def metric_option(default: str) -> Any:
    """Declare --metric for a command whose default is not `evaluate`'s."""
    return option(f"Repeat or list. Default: {default}.", "NAME", format_flag("metrics"), panel="Metrics")


def command(accepted: type | None = None) -> Callable[[CommandFunction], CommandFunction]:
    """Make a function a command that Typer can read.

    Its `**options` become a flag for each option of the TypedDict `accepted`, and it receives those that were given.
    A parameter named `destination` becomes --format and --output.
    """

    def decorate(function: CommandFunction) -> CommandFunction:
        declared = inspect.signature(function).parameters
        parameters = [parameter for name, parameter in declared.items() if name not in ("destination", "options")]
        if accepted is not None:
            parameters += [
                parameter for parameter in _build_shared_parameters(accepted) if parameter.name not in declared
            ]
        if "destination" in declared:
            parameters += _build_destination_parameters()

        @wraps(function)
        def run(**arguments: Any) -> None:
            with use_shell_terms(), _exit_on_error(), show_messages():
                if "destination" in declared:
                    arguments["destination"] = parse_destination(
                        arguments.pop("format"), arguments.pop("output"), list_input_paths(arguments)
                    )
                function(**{name: value for name, value in arguments.items() if name in declared or _is_given(value)})

        # Typer reads both. As keywords, parameters without a default may follow those with one.
        keywords = [parameter.replace(kind=Parameter.KEYWORD_ONLY) for parameter in parameters]
        vars(run)["__signature__"] = inspect.Signature(keywords)
        run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return run

    return decorate


def _is_given(value: object) -> bool:
    return value not in (None, [])


def _build_shared_parameters(accepted: type) -> Iterator[Parameter]:
    """A parameter for each accepted option of the table, in the order of `--help`."""
    for heading, group in GROUPS.items():
        for name in group.__annotations__:
            if name in accepted.__annotations__:
                entry = OPTIONS[name]
                value_type = list[str] if entry.value_type.allows_list else entry.value_type.types[0]
                declaration = option(entry.description, entry.metavar, format_flag(name), panel=heading)
                yield _build_parameter(name, value_type, declaration)


def _build_destination_parameters() -> list[Parameter]:
    output_format = option(
        "table (default), csv, json, jsonl, markdown or parquet.", "FORM", "--format", panel="Output"
    )
    output = option("Write to this file, in its extension's format.", "FILE", "--output", "-o", panel="Output")
    return [_build_parameter("format", str, output_format), _build_parameter("output", str, output)]


def _build_parameter(name: str, value_type: Any, declaration: Any) -> Parameter:
    return Parameter(name, Parameter.KEYWORD_ONLY, default=None, annotation=Annotated[value_type | None, declaration])


def print_to_stderr(text: str) -> None:
    print(escape_controls_in_lines(text), file=sys.stderr, flush=True)


@contextmanager
def _exit_on_error() -> Iterator[None]:
    """Turn any exception into a message and an exit status."""
    try:
        yield
        sys.stdout.flush()
    except typer.Exit:
        raise
    except FourfoldError as error:
        print_to_stderr(f"Error: {error}")
        raise typer.Exit(EXIT_STORE_BUSY if isinstance(error, StoreBusyError) else EXIT_BAD_INPUT) from None
    except KeyboardInterrupt:
        raise typer.Exit(get_exit_status()) from None
    except BrokenPipeError:
        # Python flushes standard output again at exit, which would fail too.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise typer.Exit(EXIT_PIPE_CLOSED) from None
    except MemoryError:
        print_to_stderr("Error: Out of memory. Try --approximate, fewer keys, or a lower --memory.")
        raise typer.Exit(EXIT_BAD_INPUT) from None
    except OSError as error:
        print_to_stderr(f"Error: {error}.")
        raise typer.Exit(EXIT_BAD_INPUT) from None
    except BaseException:  # A panic in Polars is not an Exception, and a crash must never look like a failed gate.
        import traceback

        print_to_stderr(f"{traceback.format_exc()}\nThis is a bug in Fourfold. Please report it, with the command.")
        raise typer.Exit(EXIT_BUG) from None


@contextmanager
def show_messages() -> Iterator[None]:
    """Show a progress bar while the block runs, and its notes and warnings when it ends."""
    with suppress_messages() as messages:
        try:
            with redirect_progress(PROGRESS_BAR.show):
                yield
        finally:
            PROGRESS_BAR.clear()
            for message in messages:
                print_to_stderr(f"{'Warning' if message.is_warning else 'Note'}: {message.text}")
