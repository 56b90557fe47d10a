"""Damage on which PyArrow would abort the process. `make fuzz` found it, and these keep it tried on every run."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import fourfold as ff
from tests.fuzz.layout import encode_zigzag, read_layout

pytestmark = pytest.mark.usefixtures("compiled_kernel")

KEY = 0x1122334455667788
LOG = pa.table({"key": [KEY, KEY, None], "label": [True, False, True], "prediction": [True, True, False]})


def set_number(data, path, occurrence, value):
    """The path is of field ids in parquet.thrift."""
    number = [number for number in read_layout(data).footer_numbers if number.path == path][occurrence]
    return data[: number.start] + encode_zigzag(value) + data[number.end :]


def shorten_statistics(data):
    start, value = read_layout(data).footer_start, KEY.to_bytes(8, "little")
    footer = data[start:-8].replace(b"\x08" + value, b"\x02" + value[:2])
    return data[:start] + footer + len(footer).to_bytes(4, "little") + data[-4:]


@pytest.mark.parametrize(
    "damage",
    [
        pytest.param(lambda data: set_number(data, (2, 3), -3, 0), id="required-with-a-count-of-nulls"),
        pytest.param(lambda data: set_number(data, (4, 1, 3, 1), 0, 1), id="int32-in-a-column-of-int64"),
        pytest.param(lambda data: set_number(data, (4, 1, 3, 4), 0, 9), id="unknown-codec"),
        shorten_statistics,
    ],
)
def test_a_wrong_entry_for_a_chunk_is_an_error_that_names_the_file(damage, tmp_path):
    pq.write_table(LOG, sound := tmp_path / "a.parquet")
    (tmp_path / "b.parquet").write_bytes(damage(sound.read_bytes()))
    with pytest.raises(ff.FourfoldError, match=r"b\.parquet"):
        ff.evaluate(tmp_path, by="key", where="key > 0")
    assert ff.evaluate(tmp_path, by="key", where="key > 0", skip_unreadable=True)["n"].to_list() == [2]
