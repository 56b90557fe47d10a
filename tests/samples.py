"""Small logs whose counts are known, and ways to write and read them."""

import random
from datetime import datetime, timedelta

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

import fourfold as ff

CELLS = ["tp", "fp", "tn", "fn"]
ACCOUNTS = ["n", "unlabelled", "unscored"]


def with_cells(tp, fp, tn, fn, yes=1, no=0):
    """A log with these four cells."""
    return pl.DataFrame(
        {
            "label": [yes] * tp + [no] * (fp + tn) + [yes] * fn,
            "prediction": [yes] * (tp + fp) + [no] * (tn + fn),
        }
    )


def clinic():
    return with_cells(8, 2, 89, 1, "enfermo", "sano")


def random_log(seed, rows=200):
    """Keys of several types, with some nulls in every column but the time."""
    rng = random.Random(seed)

    def drawn(choices):
        return [None if rng.random() < 0.05 else rng.choice(choices) for _ in range(rows)]

    return pl.DataFrame(
        {
            "country": drawn(["BR", "NA", "Côte d'Ivoire", "a,b"]),
            "version": drawn([1, 2, 10]),
            "age": drawn([3.5, 18.0, 39.9, 40.0, 77.0]),
            "ts": [datetime(2026, 1, 28) + timedelta(minutes=rng.randrange(10 * 1440)) for _ in range(rows)],
            "label": drawn([0, 0, 1]),
            "prediction": drawn([0, 1]),
            "score": drawn([step / 20 for step in range(21)]),
        }
    )


def write(path, data, **options):
    """Write text, bytes, or columns as Parquet, and return the path."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(data, str | bytes):
        path.write_bytes(data.encode() if isinstance(data, str) else data)
    else:
        pq.write_table(
            data.to_arrow(compat_level=pl.CompatLevel.oldest()) if isinstance(data, pl.DataFrame) else pa.table(data),
            path,
            **options,
        )
    return path


def cells(log, **options):
    """The overall (tp, fp, tn, fn)."""
    return ff.evaluate(log, **options).select(CELLS).row(0)


def accounts(log, **options):
    """The overall (n, unlabelled, unscored)."""
    return ff.evaluate(log, **options).select(ACCOUNTS).row(0)


def sizes(log, by, **options):
    """Each value of one key with its n, in the result's order."""
    result = ff.evaluate(log, by=by, **options)
    return list(zip(result[:, 0], result["n"], strict=True))


def refusal(log, function=None, **options):
    """The message with which a call is refused."""
    try:
        result = (function or ff.evaluate)(log, **options)
    except ff.FourfoldError as error:
        return str(error)
    raise AssertionError(f"Not refused: {result}")
