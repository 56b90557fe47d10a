"""A footer is parsed once where there is room to keep it, and is always that of the file which engines read."""

import uuid

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from fourfold.binding.open_log import open_log
from fourfold.inputs import parquet
from fourfold.inputs.column_filter import ALL_COLUMNS
from fourfold.options.settings import parse_options
from fourfold.options.table import EvaluateOptions

SETTINGS = parse_options({}, EvaluateOptions)
TABLE = pa.table({"label": [1, 0], "prediction": [1, 0]})


@pytest.mark.parametrize("padding", [0, 2_000, 3_000, 4_000, 100_000])
def test_a_footer_of_any_length_is_read(tmp_path, padding):
    path = tmp_path / "log.parquet"
    pq.write_table(TABLE.replace_schema_metadata({"padding": "x" * padding}), path)
    with open_log(path, SETTINGS) as log:
        assert log.files[0].read_footer().equals(pq.read_metadata(path))


def test_footers_beyond_the_limit_are_read_again(tmp_path, monkeypatch):
    for index in range(4):
        pq.write_table(TABLE, tmp_path / f"{index}.parquet")
    expected = pq.read_metadata(tmp_path / "0.parquet")
    monkeypatch.setattr(parquet, "KEPT_FOOTER_BYTES", 2 * expected.serialized_size)
    with open_log(tmp_path, SETTINGS) as log:
        assert [file.footer is not None for file in log.files] == [True, True, False, False]
        assert all(file.read_footer().equals(expected) for file in log.files)


def test_a_rewritten_file_has_the_footer_of_its_copy(tmp_path):
    ids = pa.array([uuid.UUID(int=number).bytes for number in (1, 2)], pa.uuid())
    pq.write_table(TABLE.append_column("id", ids), tmp_path / "log.parquet")
    with open_log(tmp_path, SETTINGS, ALL_COLUMNS) as log:
        (file,) = log.files
        assert file.staged
        assert file.read_footer().equals(pq.read_metadata(file.staged))
