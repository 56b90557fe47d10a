"""One log, written in many ways, gives one answer."""

import gzip
import io
import random
from collections import Counter

import openpyxl
import polars as pl
import pyarrow as pa
import pytest

import fourfold as ff
from tests.samples import random_log, write


def as_parquet(log, rng):
    types = {
        "label": rng.choice([pl.Boolean, pl.Int8, pl.UInt32, pl.Float64]),
        "score": rng.choice([pl.Float32, pl.Float64, pl.Decimal(4, 2)]),
        "country": rng.choice([pl.String, pl.Categorical, pl.Binary]),
        "version": rng.choice([pl.Int16, pl.Int64, pl.Decimal(38, 0)]),
        "ts": rng.choice([pl.Datetime("ms"), pl.Datetime("ns"), pl.Datetime("us", "UTC")]),
    }
    log.cast(types).write_parquet(file := io.BytesIO(), row_group_size=rng.choice([7, 1000]))
    return rng.choice([".parquet", ".pq", ""]), file.getvalue()


def as_csv(log, rng):
    separator = rng.choice(",;\t|")
    score = pl.col("score")
    log = log.with_columns(
        label=pl.col("label")
        .replace_strict([1, 0], rng.choice([["1", "0"], ["TRUE", "false"], [" Yes", "No "], ["1.0", "0.0"]]))
        .fill_null(rng.choice(["NA", "null", ""])),
        score=rng.choice(
            [
                score,
                score.cast(pl.String).str.replace(".", ",", literal=True),
                (score * 100).round().cast(pl.Int8).cast(pl.String) + "%",
            ]
        ),
        ts=pl.col("ts").dt.to_string(
            rng.choice(["%Y-%m-%dT%H:%M:%SZ", "%d.%m.%Y %H:%M", "%b %d, %Y %I:%M %p", "%Y-%m-%d"])
        ),
    ).rename(rng.choice([str, str.upper, " {} ".format]))
    text = rng.choice(["", "Weekly export\n\n"]) + log.write_csv(separator=separator) + rng.choice(["", "\n\n"])
    content = text.replace("\n", rng.choice(["\n", "\r\n", "\r"])).encode(
        rng.choice(["utf-8", "utf-8-sig", "utf-16", "cp1252"])
    )
    return rng.choice(
        [
            (".csv", content),
            (".csv.gz", gzip.compress(content)),
            (".tsv.zst", pa.compress(content, "zstd", asbytes=True)),
        ]
    )


def as_json_lines(log, rng):
    return ".jsonl", log.cast({"label": rng.choice([pl.Boolean, pl.Int8, pl.String])}).write_ndjson()


def as_arrow(log, rng):
    return ".arrow", rng.choice([log.write_ipc, log.write_ipc_stream])(None).getvalue()


def as_workbook(log, rng):
    book = openpyxl.Workbook()
    if rng.randrange(2):
        book.active.append(["Weekly export"])
    for row in [log.columns, *log.rows()]:
        book.active.append(row)
    book.save(file := io.BytesIO())
    return ".xlsx", file.getvalue()


WRITERS = [as_parquet, as_parquet, as_csv, as_csv, as_json_lines, as_arrow, as_workbook]


def classify_row(label, score, threshold):
    """Return the column of the result in which a row is counted."""
    if label is None:
        return "unlabelled"
    if score is None:
        return "unscored"
    if score >= threshold:
        return "tp" if label else "fp"
    return "fn" if label else "tn"


@pytest.mark.parametrize("seed", range(12))
def test_one_log_written_in_many_ways_gives_one_answer(tmp_path, kernel, seed):
    rng = random.Random(seed)
    log = random_log(seed, 90).drop("age", "prediction")
    for index, part in enumerate(log.iter_slices(rng.choice([15, 30, 90]))):
        suffix, content = rng.choice(WRITERS)(part.select(rng.sample(part.columns, part.width)), rng)
        write(tmp_path / rng.choice(["", "deep/er"]) / f"part-{index}{suffix}", content)
    expected = Counter()
    for country, version, ts, label, score in log.rows():
        expected[country, version, ts.date(), classify_row(label, score, threshold=0.7)] += 1
    for engine in ("auto", "polars", "duckdb"):
        result = ff.evaluate(tmp_path, by="country,version,ts:day", threshold=0.7, engine=engine)
        long = result.unpivot(["unlabelled", "unscored", "tp", "fp", "tn", "fn"], index=result.columns[:3])
        assert {row[:4]: row[4] for row in long.rows() if row[4]} == expected, engine


def test_a_european_spreadsheet_s_export(tmp_path, engine):
    rows = [
        "Résultats d'été;;",
        "",
        "DÉPARTEMENT ;Label;Score",
        "Isère;Malade;0,91",
        "Isère;sain ;0,5",
        ";;",
        "Rhône;MALADE;0,49",
    ]
    file = write(tmp_path / "export.csv", "\r\n".join(rows).encode("cp1252"))
    result = ff.evaluate(file, positive="malade", by="Département", engine=engine)
    assert result.select("Département", "tp", "fp", "tn", "fn").rows() == [("Isère", 1, 1, 0, 0), ("Rhône", 0, 0, 0, 1)]


def test_a_type_that_changes_late_in_a_file(tmp_path, engine):
    file = write(tmp_path / "a.csv", "shop,label,score\n" + "7,1,1\n" * 30_000 + "007,true,0.4\n")
    result = ff.evaluate(file, by="shop", engine=engine)
    assert result.select("shop", "tp", "fn").rows() == [("007", 0, 1), ("7", 30_000, 0)]


@pytest.mark.parametrize("amounts", [("9.5", "19.5"), ("9", "19"), ("9", "19.0")])
def test_a_filter_on_numbers_with_an_empty_cell(tmp_path, engine, amounts):
    file = write(tmp_path / "a.csv", "label,score,amount\n1,0.9,{}\n1,0.9,{}\n1,0.9,\n".format(*amounts))
    assert ff.evaluate(file, where="amount > 10", engine=engine)["n"].item() == 1
