"""The catalogue of metrics in the terminal."""

import textwrap

import polars as pl

from fourfold.render.terminal.table_layout import screen_width


def catalogue_text(catalogue: pl.DataFrame) -> str:
    lines = []
    for row in catalogue.iter_rows(named=True):
        facts = [
            f"{row['low']:g} to {row['high'] or float('inf'):g}",
            *[f"{row['best']}er is better"] * bool(row["best"]),
        ]
        facts += [f"also {row['aliases']}"] if row["aliases"] else []
        lines.append(textwrap.fill(f"{row['metric']} ({'; '.join(facts)})", screen_width(), subsequent_indent="    "))
        for text in filter(None, (row["formula"], row["reading"])):
            lines.append(textwrap.fill(text, screen_width(), initial_indent="    ", subsequent_indent="    "))
    more = "Also f<beta> for any beta from 0 up (f2, f0.5) and, with a score for each class, top_<k>_accuracy."
    return "\n".join([*lines, "", textwrap.fill(more, screen_width())])
