"""The command line. Commands are thin: each calls `api` and hands the result to `render`.

Commands import the library inside their functions, so that `--help` loads no engine.
"""

import atexit
import gc
import importlib
import os
import sys
from collections.abc import Iterable
from typing import Annotated

import typer

from fourfold.cli.signals import stop_on_termination
from fourfold.cli.unknown_flags import CommandWithAdvice
from fourfold.version import __version__

# Each command's module, in the order that `--help` lists them.
COMMANDS = {
    "demo": "evaluation_commands",
    "evaluate": "evaluation_commands",
    "matrix": "evaluation_commands",
    "metrics": "evaluation_commands",
    "curve": "score_commands",
    "threshold": "score_commands",
    "calibration": "score_commands",
    "estimate": "estimate_command",
    "compare": "comparison_commands",
    "explain": "comparison_commands",
    "find": "comparison_commands",
    "disparity": "disparity_command",
    "sql": "sql_command",
    "query": "query_command",
    "init": "job_commands",
    "run": "job_commands",
    "verify": "job_commands",
    "report": "report_command",
}


def _show_version(is_requested: bool) -> None:
    if is_requested:
        from fourfold.engines.kernel_status import HOW_TO_BUILD, has_kernel

        kernel = "compiled kernel" if has_kernel() else f"no compiled kernel: to be faster, {HOW_TO_BUILD}"
        print(f"fourfold {__version__} ({kernel})")
        raise typer.Exit


def _root_command(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    """Evaluate classifiers, per slice, over prediction logs of any size.

    \b
    Examples:
      fourfold demo
      fourfold evaluate logs/ --by model_version,country --metric precision,recall,f2

    Exit status: 0 done, 1 a gate failed, 2 bad input or usage, 3 the store is busy, 70 a bug.
    """


def application(names: Iterable[str] = COMMANDS) -> typer.Typer:
    """Build the application with these commands, importing only their modules."""
    app = typer.Typer(
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["--help", "-h"]},
    )
    app.callback()(_root_command)
    for name in names:
        module = importlib.import_module(f"fourfold.cli.{COMMANDS[name]}")
        app.command(name, cls=CommandWithAdvice)(getattr(module, name))
    return app


def main() -> None:
    # Imports create many objects and no garbage. Spare the collector from scanning them repeatedly, and at exit.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    # Importing NumPy starts OpenBLAS's threads, which spin on the cores that the scan uses. Nothing here needs them.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    stop_on_termination()
    # Building every command's options would take longer than a small evaluation does.
    first_argument = sys.argv[1] if len(sys.argv) > 1 else ""
    app = application([first_argument] if first_argument in COMMANDS else COMMANDS)
    app(prog_name="fourfold")
