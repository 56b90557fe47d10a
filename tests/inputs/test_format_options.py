"""An option for one file format gets a note where no file has that format, and only there."""

import pytest

import fourfold as ff
from tests.samples import with_cells, write

CSV = "label,prediction\n1,1\n0,0\n"


def get_no_effect_notes(caplog):
    return [message for message in caplog.messages if "has no effect" in message]


@pytest.mark.parametrize("is_file", [True, False], ids=["parquet", "frame"])
@pytest.mark.parametrize(("option", "value"), [("separator", ";"), ("encoding", "cp1250"), ("sheet", "May")])
def test_an_option_that_no_file_uses_gets_one_note(tmp_path, caplog, is_file, option, value):
    log = with_cells(1, 1, 1, 1)
    for name in ("a.parquet", "b.parquet"):
        write(tmp_path / name, log)
    ff.evaluate(tmp_path if is_file else log, **{option: value})
    [note] = get_no_effect_notes(caplog)
    assert option in note


def test_one_file_that_uses_an_option_is_enough(tmp_path, caplog):
    write(tmp_path / "a.parquet", with_cells(1, 1, 1, 1))
    write(tmp_path / "b.csv", CSV)
    ff.evaluate(tmp_path, separator=",", encoding="utf-8", sheet="May")
    assert get_no_effect_notes(caplog) == ["`sheet=` has no effect: it applies to workbooks, and none were read."]


def test_json_has_an_encoding_and_no_separator(tmp_path, caplog):
    ff.evaluate(write(tmp_path / "a.jsonl", '{"label": 1, "prediction": 1}\n'), separator=",", encoding="utf-8")
    [note] = get_no_effect_notes(caplog)
    assert "separator" in note


def test_a_skipped_file_counts_as_using_the_option(tmp_path, caplog):
    write(tmp_path / "a.parquet", with_cells(1, 1, 1, 1))
    write(tmp_path / "b.csv", CSV + "1,1,1\n")
    ff.evaluate(tmp_path, separator=",", skip_unreadable=True)
    assert not get_no_effect_notes(caplog)


@pytest.mark.parametrize("csv_file", ["log", "labels"])
def test_the_log_and_its_labels_share_the_options(tmp_path, caplog, csv_file):
    if csv_file == "log":
        log = write(tmp_path / "log.csv", "id,prediction\n1,1\n")
        labels = write(tmp_path / "labels.parquet", {"id": [1], "label": [1]})
    else:
        log = write(tmp_path / "log.parquet", {"id": [1], "prediction": [1]})
        labels = write(tmp_path / "labels.csv", "id,label\n1,1\n")
    ff.evaluate(log, labels=labels, id="id", separator=",")
    assert not get_no_effect_notes(caplog)


def test_a_threshold_table_causes_no_note(tmp_path, caplog):
    log = write(tmp_path / "log.csv", "shop,label,score\na,1,0.9\n")
    table = write(tmp_path / "thresholds.parquet", {"shop": ["a"], "threshold": [0.5]})
    ff.evaluate(log, threshold_table=table, separator=",")
    assert not get_no_effect_notes(caplog)


def test_a_night_that_brings_only_parquet_causes_no_note(tmp_path, caplog):
    job = write(tmp_path / "job.toml", 'log = "logs"\nstore = "store"\nperiod = "day"\nseparator = ","\n')
    write(tmp_path / "logs/day=2026-01-01/a.csv", CSV)
    ff.run(job)
    write(tmp_path / "logs/day=2026-01-02/a.parquet", with_cells(1, 1, 1, 1))
    ff.run(job)
    assert not get_no_effect_notes(caplog)
