"""What `metrics` shows in the terminal."""

import math
import textwrap
from collections.abc import Mapping
from typing import Any

import polars as pl

from fourfold.render.terminal.screen import get_screen_width

_INDENT = "    "
_METRICS_WITH_PARAMETERS = (
    "Also f<beta> for any beta from 0 up (f2, f0.5) and, with a score for each class, top_<k>_accuracy."
)


def format_catalogue(catalogue: pl.DataFrame) -> str:
    """For each metric a heading, and under it the formula and what a value means."""
    width = get_screen_width()
    lines = []
    for metric in catalogue.iter_rows(named=True):
        lines.append(textwrap.fill(_format_heading(metric), width, subsequent_indent=_INDENT))
        for text in (metric["formula"], metric["reading"]):
            if text:
                lines.append(textwrap.fill(text, width, initial_indent=_INDENT, subsequent_indent=_INDENT))
    return "\n".join([*lines, "", textwrap.fill(_METRICS_WITH_PARAMETERS, width)])


def _format_heading(metric: Mapping[str, Any]) -> str:
    facts = [f"{metric['low']:g} to {metric['high'] or math.inf:g}"]
    if metric["best"]:
        facts.append("higher is better" if metric["best"] == "high" else "lower is better")
    if metric["family"] == "drift":
        facts.append("between two sides, in compare")
    if not metric["needs_label"]:
        facts.append("needs no label")
    if metric["aliases"]:
        facts.append(f"also {metric['aliases']}")
    return f"{metric['metric']} ({'; '.join(facts)})"
