"""Finding the data files in folders, globs and partitions, and what happens to damaged ones."""

import bz2
import gzip
import os
from datetime import date

import pytest

from tests.messages import collect_warnings
from tests.samples import accounts, cells, refusal, sizes, with_cells, write

ONE_OF_EACH = with_cells(1, 1, 1, 1)


def test_nested_folders_and_awkward_paths(tmp_path, engine):
    for name in ("a b/[1].parquet", "a b/deep/er/x*y.pq", "it's/part-00000", "{c}/é?.PARQUET"):
        write(tmp_path / "log [old]" / name, ONE_OF_EACH)
    assert cells(tmp_path / "log [old]", engine=engine) == (4, 4, 4, 4)
    assert cells(tmp_path / "log [old]" / "a b" / "[1].parquet", engine=engine) == (1, 1, 1, 1)
    assert cells(f"{tmp_path}/log [old]/**/*.p*q*", engine=engine) == (2, 2, 2, 2)


def test_a_file_reached_twice_counts_once(tmp_path, engine):
    file = write(tmp_path / "log/a.parquet", ONE_OF_EACH)
    os.symlink(file, tmp_path / "log/link.parquet")
    os.symlink(tmp_path / "log", tmp_path / "log/loop")
    routes = [file, tmp_path / "log", f"{tmp_path}/log/*.parquet", f"{tmp_path}/log/../log/a.parquet"]
    assert cells(routes, engine=engine) == (1, 1, 1, 1)


def test_what_writers_leave_behind_is_skipped(tmp_path, engine, caplog):
    write(tmp_path / "part-0.parquet", ONE_OF_EACH)
    for name in ("_temporary/0/part-0.parquet", ".staging/part-1.parquet", "_metadata", "part-2.parquet.tmp"):
        write(tmp_path / name, ONE_OF_EACH)
    for name, content in {"_SUCCESS": "", ".part-0.parquet.crc": "crc", "part-1.parquet": ""}.items():
        write(tmp_path / name, content)
    assert cells(tmp_path, engine=engine) == (1, 1, 1, 1)
    assert "1 empty file" in caplog.text and "part-1.parquet" in caplog.text


@pytest.mark.parametrize(
    ("written", "read"),
    [
        (["1.1", "1.10"], ["1.1", "1.10"]),
        (["02134", "94110"], ["02134", "94110"]),
        (["10", "9", "-3"], [-3, 9, 10]),
        (["2026-02-01", "2026-01-31"], [date(2026, 1, 31), date(2026, 2, 1)]),
        (["2026-2-1", "2026-01-31"], ["2026-01-31", "2026-2-1"]),
        (["a%2Fb%3Dc", "S%C3%A3o Paulo", "a+b"], ["São Paulo", "a+b", "a/b=c"]),
        (["__HIVE_DEFAULT_PARTITION__", "7"], [7, None]),
        (["NA", "true"], ["NA", "true"]),
    ],
)
def test_partition_values_stay_as_written(tmp_path, engine, written, read):
    for value in written:
        write(tmp_path / f"key={value}/a.parquet", ONE_OF_EACH)
    assert sizes(tmp_path, "key", engine=engine) == [(value, 4) for value in read]


@pytest.mark.parametrize(
    "where", ["day = '2026-01-02'", "day > DATE '2026-01-01' AND label >= 0", "day IN ('2026-01-02')", "day(day) = 2"]
)
def test_a_filter_on_a_partition_opens_no_other_partition(tmp_path, engine, where):
    write(tmp_path / "day=2026-01-01/a.parquet", b"PAR1 and then rubbish")
    write(tmp_path / "day=2026-01-02/a.parquet", ONE_OF_EACH)
    assert cells(tmp_path, where=where, engine=engine) == (1, 1, 1, 1)


def test_a_filter_never_changes_the_type_of_a_partition(tmp_path, engine):
    for value in ("007", "8"):
        write(tmp_path / f"agent={value}/a.parquet", ONE_OF_EACH)
    assert sizes(tmp_path, "agent", where="agent = '8'", engine=engine) == [("8", 4)]


def test_partitions_can_hold_labels_and_text_files(tmp_path, engine):
    write(tmp_path / "label=1/a.csv", "prediction\n1\n1\n0\n")
    write(tmp_path / "label=0/a.csv.gz", gzip.compress(b"prediction\n0\n"))
    write(tmp_path / "label=__HIVE_DEFAULT_PARTITION__/a.parquet", {"prediction": [1]})
    assert cells(tmp_path, engine=engine) == (2, 0, 1, 1)
    assert accounts(tmp_path, engine=engine) == (4, 1, 0)


def test_a_missing_path_offers_its_neighbour(tmp_path):
    write(tmp_path / "monday.parquet", ONE_OF_EACH)
    message = refusal(tmp_path / "mondy.parquet")
    assert "No file or folder matches" in message and "monday.parquet" in message


def test_an_empty_log_is_refused(tmp_path, engine):
    assert "no data files" in refusal(tmp_path, engine=engine)
    for log in (write(tmp_path / "a.parquet", ONE_OF_EACH[:0]), write(tmp_path / "a.csv", "label,prediction\n")):
        assert "The log is empty" in refusal(log, engine=engine)
    assert "The log is empty" in refusal(ONE_OF_EACH[:0], engine=engine)
    assert "No rows pass where=" in refusal(ONE_OF_EACH, where="label = 5", engine=engine)


def _corrupt_pages(content):
    return content[:4] + b"\xff" * 60 + content[64:]


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("half.parquet", lambda content: content[: len(content) // 2]),
        ("pages.parquet", _corrupt_pages),
        ("page.parquet", lambda _: b"<html>Access denied</html>"),
        ("ragged.csv", lambda _: b"label,prediction\n1,1\n1,1,1,1\n0,0\n"),
        ("cut.csv.gz", lambda _: gzip.compress(b"label,prediction\n" + b"1,1\n" * 1000)[:-12]),
    ],
)
def test_a_damaged_file_is_named_or_skipped_with_a_warning(tmp_path, engine, name, damage):
    write(tmp_path / name, damage(write(tmp_path / "good.parquet", ONE_OF_EACH).read_bytes()))
    message = refusal(tmp_path, engine=engine)
    assert name in message and "skip_unreadable=" in message
    with collect_warnings() as warnings:
        assert cells(tmp_path, skip_unreadable=True, engine=engine) == (1, 1, 1, 1)
    assert f"Skipped {tmp_path / name}" in warnings[0]
    assert "could be read" in refusal(tmp_path / name, skip_unreadable=True, engine=engine)


def test_marker_files_are_skipped_when_a_shell_has_expanded_the_glob(tmp_path, caplog):
    for name in ("day=1/a.parquet", "day=2/a.parquet", "_temporary/0/a.parquet"):
        write(tmp_path / name, ONE_OF_EACH)
    write(tmp_path / "all.md5", "d41d8cd9")
    assert sizes(sorted(tmp_path.iterdir()), "day") == [(1, 4), (2, 4)]
    assert "_temporary" in caplog.text
    assert cells(tmp_path / "_temporary") == (1, 1, 1, 1)


def test_every_compression_is_found_in_a_folder(tmp_path):
    write(tmp_path / "a.csv.bz2", bz2.compress(b"label,prediction\n1,1\n"))
    write(tmp_path / "b.csv.gz", gzip.compress(b"label,prediction\n0,0\n"))
    assert cells(tmp_path) == (1, 0, 1, 0)


def test_a_filter_on_a_column_rules_out_no_partition_of_nearly_its_name(tmp_path, engine):
    write(tmp_path / "Country=US/a.parquet", {"label": [1], "prediction": [1], "country": ["DE"]})
    write(tmp_path / "Country=DE/a.parquet", {"label": [0, 1], "prediction": [0, 0], "country": ["DE", "US"]})
    assert cells(tmp_path, where="country = 'DE'", engine=engine) == (1, 0, 1, 0)
