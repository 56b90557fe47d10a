"""Delta tables whose files alone would mislead, with the results that every engine must give for them."""

from datetime import date, datetime
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa

from tests.delta_tables import add_file, field, set_schema, struct_of

# As they come out by slice, in the result's order.
TYPED_PARTITIONS = {
    "text": ["007", "10", "9", None],
    "number": [20260101, 20260102, 20260201, None],
    "flag": [True, False, True, None],
    "day": [date(2026, 1, 1), date(2026, 1, 2), date(2026, 2, 1), None],
    "instant": [datetime(2026, 1, 1, 23), datetime(2026, 1, 1, 23, 30, 0, 5), datetime(2026, 1, 2), None],
    "local": [datetime(2026, 1, 1, 9), datetime(2026, 1, 1, 10), datetime(2026, 1, 1, 11), None],
    "price": [1.5, 2.0, 10.25, None],
    "ratio": [0.5, 1.0, -2e30, None],
}
_PARTITION_TYPES = ["string", "integer", "boolean", "date", "timestamp", "timestamp_ntz", "decimal(5,2)", "double"]


def write_typed_partitions(folder):
    """A file of one row for each position in `TYPED_PARTITIONS`."""
    partitions = map(field, TYPED_PARTITIONS, _PARTITION_TYPES)
    set_schema(folder, [field("label", "long"), field("prediction", "long"), *partitions], list(TYPED_PARTITIONS))
    for values in zip(*TYPED_PARTITIONS.values(), strict=True):
        texts = {
            name: None if value is None else str(value).lower()
            for name, value in zip(TYPED_PARTITIONS, values, strict=True)
        }
        texts["price"] = texts["price"] and f"{float(texts['price']):.2f}"
        add_file(folder, pa.table({"label": [1], "prediction": [1]}), texts)
    return folder


class EvolvedTable(NamedTuple):
    folder: Path

    def check(self, evaluate):
        """`evaluate` takes the options of `ff.evaluate`."""
        result = evaluate(by=["site", "user.country", "user.age", "note", "a", "b"], threshold=0.7)
        assert [(*row[:6], *cells) for row, cells in zip(result.rows(), result["tp", "fn"].rows(), strict=True)] == [
            ("10", "DE", 30, "new", "A", "B", 1, 0),
            # As a double, the old file's 0.7 is 0.699999988.
            ("9", "DE", None, None, "A", "B", 0, 1),
            ("9", None, None, None, "A", "B", 1, 0),
        ]
        result = evaluate(by="ts:day", timezone="Asia/Tokyo", where="site = '9' AND score > 0.8")
        assert (result[0, 0], result["n"].item()) == (date(2026, 1, 2), 1)


def write_evolved_table(folder, mapping):
    """Between its two files, columns were added, dropped, widened and renamed, and one name was used again.

    In the mode "id", the files' names for their columns are not even the schema's physical names.
    """

    def stored(number, dtype, name=None):
        name = name or f"col-{number}"
        return pa.field(name if mapping == "name" else f"x{name}", dtype, metadata={"PARQUET:field_id": str(number)})

    def write_file(site, fields, *rows):
        columns = [pa.array(values, each.type) for each, values in zip(fields, zip(*rows, strict=True), strict=True)]
        add_file(folder, pa.Table.from_arrays(columns, schema=pa.schema(fields)), {"col-3": site})

    user = struct_of(field("country", "string", 5), field("age", "integer", 11))
    fields = [
        *(field("label", "long", 1), field("score", "double", 2), field("site", "string", 3), field("user", user, 4)),
        *(field("a", "string", 6, "b"), field("b", "string", 7, "a"), field("ts", "timestamp", 8)),
        field("note", "string", 12),
    ]
    set_schema(folder, fields, ["site"], mapping, ["typeWidening"])
    text, late = pa.string(), datetime(2026, 1, 1, 23)
    kept = [stored(6, text, "b"), stored(7, text, "a"), stored(8, pa.timestamp("us"))]
    old = [stored(1, pa.int32()), stored(2, pa.float32()), stored(4, pa.struct([stored(5, text)]))]
    old += [*kept, stored(9, text, "note"), stored(10, text, "old")]
    write_file("9", old, (1, 0.7, ("DE",), "A", "B", late, "x", "x"), (1, 0.9, None, "A", "B", late, "x", "x"))
    new = [
        stored(1, pa.int64()),
        stored(2, pa.float64()),
        stored(4, pa.struct([stored(11, pa.int32()), stored(5, text)])),
    ]
    write_file("10", [*new, *kept, stored(12, text)], (1, 0.7, (30, "DE"), "A", "B", late, "new"))
    return EvolvedTable(folder)
