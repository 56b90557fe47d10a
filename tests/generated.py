"""The files that are printed from the code. `python -m tests.generated` rewrites them."""

from pathlib import Path

import fourfold as ff
from fourfold.analysis.sql.macros import write_macros
from fourfold.analysis.sql.macros.dbt import write_dbt_package
from tests.reference import write_reference, write_stub

ROOT = Path(__file__).parents[1]
START, END = "<!-- Written by `make generated` from here -->\n", "<!-- to here -->\n"


def metric_tables():
    counts = ["| Metric | Formula | Range | Best | Reading | Undefined with |", "|---|---|---|---|---|---|"]
    scores = ["| Metric | Range | Best | Reading | Undefined with |", "|---|---|---|---|---|"]
    drifts, label_free = list(scores), list(counts)
    tables = {"count": counts, "prediction": label_free, "score": label_free, "drift": drifts}
    for row in ff.metrics().iter_rows(named=True):
        name = f"`{row['metric']}`" + (f"<br>also {row['aliases']}" if row["aliases"] else "")
        span = f"{row['low']:g} " + ("and up" if row["high"] is None else f"to {row['high']:g}")
        formula = [f"`{row['formula']}`"] if row["formula"] else [""] * (row["family"] == "score")
        cells = [name, *formula, span, row["best"] or "", row["reading"], row["undefined"]]
        table = tables.get(row["family"], scores)
        table.append(f"| {' | '.join(cells)} |")
    between = "Only [`compare`](drift.md) takes these, and a [gate](drift.md#gating-it) the first."
    scores += ["", "## With no label", "", *label_free, "", "## Between two sides", "", between, "", *drifts]
    return "\n".join(["", "## From the four cells", "", *counts, "", "## From scores", "", *scores, "", ""])


def fill_page(page, text):
    before, _, rest = page.read_text("utf-8").partition(START)
    return before + START + text + END + rest.partition(END)[2]


def generated_files():
    metrics, reference = ROOT / "docs" / "metrics.md", ROOT / "docs" / "reference.md"
    return {
        ROOT / "sql" / "fourfold.sql": write_macros(),
        **{ROOT / "sql" / "dbt" / path: text for path, text in write_dbt_package().items()},
        ROOT / "engine" / "fourfold" / "__init__.pyi": write_stub(),
        metrics: fill_page(metrics, metric_tables()),
        reference: fill_page(reference, write_reference()),
    }


if __name__ == "__main__":
    for path, text in generated_files().items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, "utf-8")
