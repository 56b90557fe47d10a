"""The command line. Commands are thin: each calls the library and hands the result to `render`."""

import atexit
import gc
import importlib
import sys
from collections.abc import Iterable
from typing import Annotated

import typer

from fourfold import __version__

# Each command's module, in the order that `--help` lists them.
COMMANDS = {
    "demo": "evaluation_commands",
    "evaluate": "evaluation_commands",
    "matrix": "evaluation_commands",
    "metrics": "evaluation_commands",
    "curve": "score_commands",
    "threshold": "score_commands",
    "calibration": "score_commands",
    "compare": "comparison_commands",
    "explain": "comparison_commands",
    "find": "comparison_commands",
    "sql": "sql_commands",
    "query": "sql_commands",
    "init": "job_commands",
    "run": "job_commands",
    "report": "report_command",
}


def _show_version(asked: bool) -> None:
    if asked:
        print(f"fourfold {__version__}")
        raise typer.Exit


def _fourfold(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    """Evaluate classifiers, per segment, over prediction logs of any size.

    \b
    Examples:
      fourfold demo
      fourfold evaluate logs/ --by model_version,country --metric precision,recall,f2

    Exit status: 0 done, 1 a gate failed, 2 bad input or usage, 3 the store is busy, 70 a bug.
    """


def application(names: Iterable[str] = COMMANDS) -> typer.Typer:
    app = typer.Typer(
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["--help", "-h"]},
    )
    app.callback()(_fourfold)
    for name in names:
        app.command(name)(getattr(importlib.import_module(f"fourfold.cli.{COMMANDS[name]}"), name))
    return app


def main() -> None:
    # Imports make many objects and no garbage, and the collector would go over them again and again, and at exit.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    # Building every command's options would take longer than a small evaluation does.
    application([name for name in sys.argv[1:2] if name in COMMANDS] or COMMANDS)(prog_name="fourfold")
