"""What every command shares: the declared options, progress and notes on standard error, and the exit status."""

import inspect
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from typing import Annotated, Any

import typer

from fourfold.cli.destination import DESTINATION_PARAMETERS, Destination
from fourfold.cli.progress_bar import BAR
from fourfold.errors import FourfoldError, StoreBusyError
from fourfold.notes import collected_notes, progress_to
from fourfold.options.settings import flag
from fourfold.options.table import GROUPS
from fourfold.render.escaping import printable_lines

GATE_FAILED, BAD_INPUT, BUSY, BUG, INTERRUPTED, PIPE_CLOSED = 1, 2, 3, 70, 130, 141

Logs = Annotated[list[str], typer.Argument(metavar="LOG...", help="Files, folders, globs, s3:// URLs or a store.")]


def _shared_parameters(declared: type) -> Iterator[inspect.Parameter]:
    for group in GROUPS:
        for name, annotation in group.__annotations__.items():
            if name in declared.__annotations__:
                shown = annotation.__metadata__[0]
                option = typer.Option(
                    flag(name),
                    help=shown.text,
                    metavar=shown.metavar,
                    rich_help_panel=group.__doc__,
                    show_default=False,
                )
                kind = list[str] if shown.reads is list else shown.reads
                yield inspect.Parameter(
                    name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=Annotated[kind | None, option]
                )


def command(declared: type | None = None) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Make a function a command.

    Its `**options` are those that the TypedDict declares, and a parameter `to` becomes --format and --output.
    """

    def decorate(function: Callable[..., None]) -> Callable[..., None]:
        own = inspect.signature(function).parameters
        parameters = [parameter for name, parameter in own.items() if name not in ("to", "options")]
        shared = [p for p in _shared_parameters(declared) if p.name not in own] if declared else []

        @wraps(function)
        def run(**given: Any) -> None:
            with _exit_status(), commentary():
                if "to" in own:
                    given["to"] = Destination.checked(given.pop("format"), given.pop("output"), given.get("log") or ())
                function(**{name: value for name, value in given.items() if name in own or value not in (None, [])})

        parameters += [*shared, *(DESTINATION_PARAMETERS if "to" in own else ())]
        run.__signature__ = inspect.Signature([p.replace(kind=p.KEYWORD_ONLY) for p in parameters])  # type: ignore[attr-defined]
        run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return run

    return decorate


def say(text: str) -> None:
    print(printable_lines(text), file=sys.stderr, flush=True)


@contextmanager
def _exit_status() -> Iterator[None]:
    try:
        yield
        sys.stdout.flush()
    except typer.Exit:
        raise
    except FourfoldError as error:
        say(f"Error: {error}")
        raise typer.Exit(BUSY if isinstance(error, StoreBusyError) else BAD_INPUT) from None
    except KeyboardInterrupt:
        raise typer.Exit(INTERRUPTED) from None
    except BrokenPipeError:
        # Python would try to flush again on its way out.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise typer.Exit(PIPE_CLOSED) from None
    except MemoryError:
        say("Error: Out of memory. Try --approximate, fewer keys, or a lower --memory.")
        raise typer.Exit(BAD_INPUT) from None
    except OSError as error:
        say(f"Error: {error}.")
        raise typer.Exit(BAD_INPUT) from None
    except BaseException:  # A panic in Polars is no Exception, and a crash must never look like a failed gate.
        import traceback

        say(f"{traceback.format_exc()}\nThis is a bug in Fourfold. Please report it, with the command.")
        raise typer.Exit(BUG) from None


@contextmanager
def commentary() -> Iterator[None]:
    """Show progress while the work goes on, and the notes once it is over."""
    with collected_notes(pass_on=False) as notes:
        try:
            with progress_to(BAR.show):
                yield
        finally:
            BAR.clear()
            for message in notes:
                say(f"Note: {message}")
