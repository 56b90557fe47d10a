"""The names of a store's files and tables."""

import os
import re
from typing import Final

from fourfold.inputs.files import STORE_MARKER

MARKER = STORE_MARKER
MANIFESTS_FOLDER = "manifests"
# The files that manifests name. None is ever changed.
TALLIES_FOLDER = "tallies"

# The published files: plain copies under fixed names, for other tools.
COUNTS_FOLDER = "counts"
GATES_FOLDER = "gates"
VERDICTS_FILE = "verdicts.parquet"
HISTORY_FILE = "history.jsonl"

# In place of a period's name, for the verdicts of checks that had no period to judge.
NO_PERIOD_NAME = "none"

# The table of each period's latest verdicts. The other tables are named for the kinds of a tally's tables.
GATES_TABLE = "gates"
# With `unique`, what is kept of each contribution in place of its tallies: its rows, each with its id.
IDS: Final = "ids"
# In a table by contribution, the column with the id of the one that a row belongs to.
CONTRIBUTION = "ff_share"

# The records, of which a generation has one file each.
LEDGER_FILES = "ledger.files"
LEDGER_SHARES = "ledger.shares"
LEDGER_REPLACED = "ledger.replaced"
VERDICTS = "verdicts"
HISTORY = "history"

_MANIFEST = re.compile(r"(\d{10})\.json")
_TALLY_FILE = re.compile(r"[\w-]+\.(\d+)\.[\w.]+")
_PERIOD_FILE = re.compile(rf"(\d{{4}}-\d\d-\d\d(?:T\d\d)?|undated|{NO_PERIOD_NAME})\.parquet")


def name_shares_table(kind: str) -> str:
    """The table of a kind's sums by contribution. It has only the periods with more than one."""
    return f"{kind}.shares"


def name_replaced_table(kind: str) -> str:
    """The table of a kind's sums by contribution, for those that were replaced and can be brought back."""
    return f"{kind}.replaced"


def name_manifest(generation: int) -> str:
    return f"{MANIFESTS_FOLDER}/{generation:010}.json"


def parse_manifest_name(name: str) -> int | None:
    """The generation of a file in the folder of manifests, if it is one."""
    match = _MANIFEST.fullmatch(name)
    return int(match[1]) if match else None


def name_new_file(prefix: str, generation: int, *parts: object, suffix: str = "parquet") -> str:
    """A name in the folder of tallies. Its random part keeps two runs that write the same generation apart."""
    return ".".join(map(str, (prefix, generation, *parts, os.urandom(4).hex(), suffix)))


def locate_in_tallies(name: str) -> str:
    """The name in the store of a file that a manifest names."""
    return f"{TALLIES_FOLDER}/{name}"


def parse_file_generation(name: str) -> int | None:
    """The generation that wrote a file in the folder of tallies, if a run wrote it."""
    match = _TALLY_FILE.fullmatch(name)
    return int(match[1]) if match else None


def name_period_file(folder: str, period: str) -> str:
    return f"{folder}/{period}.parquet"


def parse_period_file(name: str) -> str | None:
    """The period of a file in `counts` or `gates`, with or without its folder, if a run wrote it."""
    match = _PERIOD_FILE.fullmatch(name.rpartition("/")[2])
    return match[1] if match else None
