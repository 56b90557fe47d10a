"""One seeded case: damage a small file, ask Fourfold a question of it, and judge what comes back."""

import logging
import random
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
from polars.testing import assert_frame_equal

import fourfold as ff
from fourfold.engines import kernel_dispatch
from fourfold.engines.kernel.chunks import ColumnReader, Leaf, locate_chunk
from fourfold.engines.scan_error import KernelDeclinedError, ScanError
from fourfold.inputs.log import MissingColumnError
from tests.fuzz.damage import FILE_DAMAGE, PAGE_DAMAGE, PAGE_DATA_DAMAGE
from tests.fuzz.layout import Layout, read_layout
from tests.random_parquet import make_table, write_with_duckdb, write_with_polars, write_with_pyarrow

SAMPLES = 16
# A call takes as long as hundreds of chunks do, so each case also gives damaged chunks straight to the decoder.
CHUNKS_PER_CASE = 60
KEYS = ["few", "many", "growing", "sorted", "flag", "int8", "int32", "uint64", "day", "us:day", "nested.text"]
ARROW_ERRORS = (pa.ArrowException, OSError, UnicodeDecodeError)


class WrongOutcomeError(Exception):
    """Fourfold gave neither the right answer, nor a valid reading, nor an error that names the file."""


class Sample(NamedTuple):
    """A sound file, and a question that reads all its columns."""

    data: bytes
    layout: Layout
    has_crcs: bool
    options: dict
    answer: pl.DataFrame


def prepare_process():
    kernel_dispatch.KERNEL_LOG_BYTES = kernel_dispatch.KERNEL_FILE_BYTES = 0
    logging.getLogger("fourfold").setLevel(logging.ERROR)


@cache
def make_sample(seed, number, folder):
    rng, path = np.random.default_rng([seed, number]), folder / "sound.parquet"
    keys = [str(key) for key in rng.choice(KEYS, 2, replace=False)]
    label = [{"label": "label"}, {"label": "integer_label"}, {"label": "text_label", "positive": "fraud"}][number % 3]
    options, inputs = [
        ({"prediction": "prediction"}, ["prediction"]),
        ({"score": "score", "metrics": "roc_auc,average_precision"}, ["score"]),
        ({"score": "score", "metrics": "f1,brier", "weight": "weight"}, ["score", "weight"]),
    ][rng.integers(3)]
    options = {"by": keys, **label, **options}
    if rng.random() < 0.4:  # A filter reads the statistics too.
        options["where"], inputs = "int64 >= 0 AND ratio < 0.5", [*inputs, "int64", "ratio"]
    columns = [*(key.split(":")[0].split(".")[0] for key in keys), label["label"], *inputs]
    table = make_table(rng, 1_200, ["none", "sparse", "runs"])
    table = table.select(columns)
    if "nested" in table.column_names:  # Only the field that is read, so that damage anywhere must be noticed.
        text = pa.StructArray.from_arrays([table["nested"].combine_chunks().flatten()[0]], ["text"])
        table = table.drop_columns("nested").append_column("nested", text)

    # Most are not compressed, so that damage reaches the decoder.
    codec = "none" if rng.random() < 0.7 else str(rng.choice(["snappy", "zstd", "gzip", "brotli"]))
    has_crcs = number % 8 == 0
    if number % 8 == 6:
        write_with_polars(rng, table, path, codec)
    elif number % 8 == 7:
        write_with_duckdb(rng, table, path, codec)
    else:
        layout = {"max_rows_per_page": int(rng.choice([90, 500, 2_000])), "write_page_checksum": has_crcs}
        layout |= {} if number % 8 == 5 else {"column_encoding": None}
        write_with_pyarrow(rng, table, path, compression=codec, **layout)
    data = path.read_bytes()
    return Sample(data, read_layout(data), has_crcs, options, ff.evaluate(table, engine="polars", **options))


def run_case(seed, number, folder):
    """Return the outcome of the call. The damaged file is `damaged.parquet` in the folder."""
    rng, path = random.Random(f"{seed}/{number}"), folder / "damaged.parquet"
    sample = make_sample(seed, number // 200 * SAMPLES + number % SAMPLES, folder)
    for _ in range(CHUNKS_PER_CASE):
        check_chunk(rng, sample, path)

    damage = rng.choice(FILE_DAMAGE)
    damage(rng, data := bytearray(sample.data), sample.layout)
    # A name of its own, since Fourfold may remember a file by its name, size and time.
    link = folder / f"case-{number}.parquet"
    path.write_bytes(data)
    link.hardlink_to(path)
    try:
        return judge_call(sample, link, is_covered_by_crc=sample.has_crcs and damage in PAGE_DATA_DAMAGE)
    except Exception as error:
        error.add_note(f"The damage was {damage.__name__}, and the options were {sample.options}.")
        raise
    finally:
        link.unlink()


def check_chunk(rng, sample, path):
    """Damage one page. The decoder must refuse its chunk, or give the sound rows, or those that Arrow gives."""
    page, damage, footer = rng.choice(sample.layout.pages), rng.choice(PAGE_DAMAGE), sample.layout.footer
    damage(rng, data := bytearray(sample.data), sample.layout._replace(pages=[page]))
    path.write_bytes(data)
    sound = read_chunk_with_arrow(sample.data, footer, page)
    leaf = Leaf(page.column, footer.schema.column(page.column).max_definition_level, sound.dtype)
    file = SimpleNamespace(parquet_path=path, size=len(data))
    chunk = locate_chunk(file, footer.row_group(page.row_group).column(page.column), leaf, len(sound))
    if chunk is None:
        return
    reader = ColumnReader(sound.dtype, is_key=rng.random() < 0.5)
    reader.start([chunk])
    try:
        rows = reader.read(len(sound))
    except (ScanError, KernelDeclinedError):
        return
    rows = rows if isinstance(rows, pl.Series) else rows.decode()
    if rows.equals(sound):
        return
    if sample.has_crcs and damage in PAGE_DATA_DAMAGE:
        raise WrongOutcomeError(f"After {damage.__name__}, the rows changed, though a CRC covers the damage: {page}")
    with suppress(*ARROW_ERRORS):
        if not rows.equals(read_chunk_with_arrow(data, footer, page)):
            raise WrongOutcomeError(f"After {damage.__name__}, the rows are not those that Arrow reads: {page}")


def read_chunk_with_arrow(data, footer, page):
    file = pq.ParquetFile(pa.BufferReader(bytes(data)), metadata=footer, pre_buffer=False)
    table = file.read_row_group(page.row_group, [footer.schema.column(page.column).path], use_threads=False)
    table.validate(full=True)
    if len(table) != footer.row_group(page.row_group).num_rows:
        raise pa.ArrowInvalid("Arrow has left rows out.")
    rows = pl.Series(table.flatten().column(0))
    return rows.cast(pl.String) if rows.dtype == pl.Categorical else rows


def judge_call(sample, path: Path, *, is_covered_by_crc):
    try:
        answer = ff.evaluate(path, **sample.options)
    except ff.FourfoldError as error:
        if path.name in str(error):
            return "an error that names the file"
        if isinstance(error, MissingColumnError):
            return "a column whose name has changed"
        # Such as a third value of the label.
        if not is_covered_by_crc and isinstance(ask_of_arrows_reading(sample, path), ff.FourfoldError):
            return "a valid reading that is bad input"
        raise WrongOutcomeError("The error does not name the file.") from error
    if is_same_table(answer, sample.answer):
        return "the right answer"
    if is_covered_by_crc:
        raise WrongOutcomeError("The answer changed, though a CRC covers the damage.")
    reading = ask_of_arrows_reading(sample, path)
    if reading is None:
        return "an answer where Arrow refuses the file"
    if isinstance(reading, pl.DataFrame) and is_same_table(answer, reading):
        return "a different valid reading"
    raise WrongOutcomeError("The answer is neither the sound file's nor that of Arrow's reading.")


def ask_of_arrows_reading(sample, path):
    """The answer or the error that the rows give as Arrow reads them, or None if it refuses the file."""
    try:
        with pq.ParquetFile(path, page_checksum_verification=True) as file:
            table = file.read(use_threads=False)
        table.validate(full=True)
    except ARROW_ERRORS:
        return None
    try:
        return ff.evaluate(table, engine="polars", **sample.options)
    except ff.FourfoldError as error:
        return error


def is_same_table(left, right):
    # As numbers, since Polars panics when it prints a date that is millions of years off.
    left, right = (table.with_columns(pl.selectors.temporal().to_physical()) for table in (left, right))
    try:
        assert_frame_equal(left, right, rel_tol=1e-9, abs_tol=1e-12)
    except AssertionError:
        return False
    return True
