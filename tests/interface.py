"""The public interface, a line for each promise. `python -m tests.interface` adds new ones to interface.txt."""

import inspect
import logging
import typing
from pathlib import Path

import duckdb
import polars as pl
import typer

import fourfold as ff
from fourfold.analysis.gates import gate_options
from fourfold.cli import application
from fourfold.jobs import job_file

PINNED = Path(__file__).with_name("interface.txt")


def list_parameters(name, function):
    """A parameter that can be given by position keeps its position."""
    yield f"python {name}"
    own = [each for each in inspect.signature(function).parameters.values() if each.name != "self"]
    for position, parameter in enumerate(own):
        if parameter.kind is parameter.VAR_KEYWORD:
            (options,) = typing.get_args(typing.get_type_hints(function)[parameter.name])
            yield from (f"python {name} {option}" for option in options.__annotations__)
        elif parameter.kind is parameter.KEYWORD_ONLY:
            yield f"python {name} {parameter.name}"
        else:
            yield f"python {name} {parameter.name}@{position}"


def python_names():
    for name in ff.__all__:
        member = getattr(ff, name)
        yield from list_parameters(name, member) if inspect.isfunction(member) else [f"python {name}"]
    for name, member in vars(ff.Tally).items():
        if not name.startswith("_") or name in ("__add__", "__radd__", "__eq__"):
            yield from list_parameters(f"Tally.{name}", member) if callable(member) else [f"python Tally.{name}"]
    for name in dir(ff.expr):
        yield from list_parameters(f"expr.{name}", getattr(ff.expr, name))


def commands():
    for name, command in typer.main.get_command(application()).commands.items():
        yield f"command {name}"
        yield from (f"command {name} {flag}" for option in command.params for flag in option.opts if flag[0] == "-")


def macros():
    connection = duckdb.connect()
    ff.install_macros(connection)
    found = connection.sql("SELECT function_name, parameters FROM duckdb_functions() WHERE function_name LIKE 'ff_%'")
    return [
        f"macro {name} {parameter}@{position}"
        for name, own in found.fetchall()
        for position, parameter in enumerate(own)
    ]


def job_keys():
    tables = {"top": job_file.TOP_KEYS, "labels": job_file.LABEL_KEYS, "gate": gate_options.GATE_KEYS}
    return [f"job {table} {key}" for table, keys in tables.items() for key in keys]


def result_columns():
    log = pl.DataFrame({"v": [*"aabb"] * 2, "g": [*"xxxxyyyy"], "label": [1, 0] * 4, "score": [0.9, 0.2, 0.4, 0.6] * 2})
    arms = {"on": "v", "baseline": "a", "by": "g"}
    results = {
        "evaluate": ff.evaluate(log, by="g", slicing="each", metrics="f1,f0.5,roc_auc", ci=0.9, approximate=True),
        "evaluate-classes": ff.evaluate(log, prediction="label", average="none"),
        "matrix": ff.matrix(log, weight="score"),
        "curve": ff.curve(log),
        "threshold": ff.threshold(log, cost_fp=1, cost_fn=1),
        "calibration": ff.calibration(log, ci=0.9),
        "compare": ff.compare(log, **arms),
        "compare-gated": ff.compare(log, **arms, max_drop=0.1),
        "compare-paired": ff.compare(log, prediction="label", against="p=score > 0.5"),
        "explain": ff.explain(log, **arms),
        "find": ff.find(log, by="g,v"),
        "metrics": ff.metrics(),
    }
    return [f"column {name} {column}" for name, result in results.items() for column in result.columns]


def current():
    return {*python_names(), *commands(), *macros(), *job_keys(), *result_columns()}


def pinned():
    """The file has a line for each function, command, macro or table, with its parts after a colon."""
    lines = (line.partition(":") for line in PINNED.read_text("utf-8").splitlines())
    return {f"{owner} {part}" for owner, _, parts in lines for part in parts.split()}


def promises(lines):
    """Give a bare name the part ".", so that every promise has a kind, a name and a part."""
    return {line if line.count(" ") == 2 else f"{line} ." for line in lines}


if __name__ == "__main__":
    logging.disable()
    owners = {}
    for promise in sorted(pinned() | promises(current())):
        owner, _, part = promise.rpartition(" ")
        owners.setdefault(owner, []).append(part)
    PINNED.write_text("".join(f"{owner}: {' '.join(parts)}\n" for owner, parts in owners.items()), "utf-8")
