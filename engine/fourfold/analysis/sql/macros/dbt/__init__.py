"""The dbt package. `sql/dbt` is its printed copy."""

from fourfold.analysis.sql.macros.dbt.intervals import write_interval_macros
from fourfold.analysis.sql.macros.dbt.metrics import write_metric_macros
from fourfold.analysis.sql.macros.dbt.models import write_counts_macros, write_generic_tests
from fourfold.analysis.sql.macros.dbt.rows import write_row_macros
from fourfold.version import __version__

_NOTICE = "Generated from Fourfold's catalogue by `make generated`: do not edit."
_PROJECT = f"""\
# {_NOTICE}
name: fourfold
version: "{__version__}"
config-version: 2
require-dbt-version: ">=1.10.0"
macro-paths: [macros]
"""


def write_dbt_package() -> dict[str, str]:
    """The text of each of the package's files, by its path."""
    files = {
        "rows": write_row_macros(),
        "metrics": write_metric_macros(),
        "intervals": write_interval_macros(),
        "counts": write_counts_macros(),
        "tests": write_generic_tests(),
    }
    header = f"{{# {_NOTICE} Names that start with an underscore are internal. #}}\n"
    macros = {f"macros/{name}.sql": "\n".join([header, *parts]) for name, parts in files.items()}
    return {"dbt_project.yml": _PROJECT, **macros}
