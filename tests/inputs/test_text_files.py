"""Files as people save them are staged as the same table as a clean one, or refused with the reason."""

import bz2
import datetime as dt
import gzip
import io
import json
import random
from dataclasses import replace

import duckdb
import openpyxl
import polars as pl
import pyarrow as pa
import pytest

from fourfold.errors import FourfoldError, UnreadableFileError
from fourfold.inputs.column_filter import ColumnFilter
from fourfold.inputs.formats import detect_format, text_file
from fourfold.inputs.scratch import ScratchFolder
from fourfold.options.settings import DEFAULT_SETTINGS
from tests.messages import collect_warnings

CLEAN = "city,label,score\nCádiz,1,0.9\nNA,0,0.25\nLeón,,0.5\n"
ROWS = [("Cádiz", "1", "0.9"), ("NA", "0", "0.25"), ("León", None, "0.5")]
NAMES = ("city", "label", "score")


@pytest.fixture(params=["small file", "large file"])
def read(request, tmp_path, monkeypatch):
    """Stage a file, on the plain path and on the one that a large file tries first."""
    if request.param == "large file":
        monkeypatch.setattr("fourfold.inputs.formats.staged.LARGE_FILE_BYTES", 0)

    def read(data, keep=NAMES, **options):
        (tmp_path / "in").write_bytes(data.encode() if isinstance(data, str) else data)
        settings = replace(DEFAULT_SETTINGS, **options)
        with ScratchFolder() as scratch:
            file = text_file.TextFile(str(tmp_path / "in"), "log", settings.encoding, scratch)
            staged = detect_format(file).stage(file, str(tmp_path / "out"), ColumnFilter(keep), settings)
        return staged, pl.read_parquet(tmp_path / "out")

    return read


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(text_file, "BLOCK_BYTES", 64)


SAVED_FILES = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "sep line": "sep=:\n" + CLEAN.replace(",", ":"),
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "unmarked utf-16 le": CLEAN.encode("utf-16-le"),
    "unmarked utf-16 be": CLEAN.encode("utf-16-be"),
    "utf-32": CLEAN.encode("utf-32"),
    "windows-1252": CLEAN.encode("cp1252"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 2),
    "no final newline": CLEAN.rstrip(),
    "gzip": gzip.compress(CLEAN.encode()),
    "joined gzips": gzip.compress(CLEAN[:20].encode()) + gzip.compress(CLEAN[20:].encode()),
    "bzip2": bz2.compress(CLEAN.encode()),
    "zstd": pa.compress(CLEAN.encode(), "zstd", asbytes=True),
    "title": "Results; November, final\n\n" + CLEAN,
    "empty lines first": "\n\n" + CLEAN,
    "empty lines first, crlf": ("\nTitle\n\n" + CLEAN).replace("\n", "\r\n"),
    "padded title": "Results,,\n,,\n" + CLEAN,
    "title that is a column's name": "score,,\n" + CLEAN,
    "details": "model,v2\nthreshold,0.5\n" + CLEAN,
    "comments": "# Exported: today\n# columns: city,label,score\n" + CLEAN,
    "groups above the header": "Place,Truth,Model\n" + CLEAN,
    "empty rows": CLEAN.replace("\nNA", "\n\n,,\nNA") + "\n\n",
    "blank rows": CLEAN.replace("\nNA", "\n  \n,,,,\nNA"),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators in rows": CLEAN.replace("\n", ",\n").replace(",\n", "\n", 1),
    "trailing separator in header": CLEAN.replace("\n", ",\n", 1),
    "unnamed index": "," + CLEAN.replace("\n", "\n7,", 3),
    "spaces": CLEAN.replace(",", " ,\u00a0"),
    "quotes": '"city","label","score"\n"Cádiz","1","0.9"\n"NA","0","0.25"\n"León","","0.5"\n',
    "spaces around quotes": 'city, "label", score\n "Cádiz" , "1",0.9\nNA, "0" ,0.25\nLeón, "",0.5\n',
    "repeated header": CLEAN.replace("\nNA", "\n\ufeffcity,Label,score\nNA"),
    "totals": CLEAN + "Total,1,1.65\n",
    "totals and a remark": CLEAN + ",,\nGrand total:,,1.65\nMade by Ana,,\n",
}


@pytest.mark.parametrize("kind", SAVED_FILES)
def test_a_saved_file_gives_the_clean_table(read, kind, tmp_path):
    staged, frame = read(SAVED_FILES[kind])
    assert (staged.column_names, staged.text_format.untyped_columns, frame.rows()) == (NAMES, set(NAMES), ROWS)
    if staged.text_format.csv_options:
        rows = duckdb.connect().sql(
            f"SELECT city, label, score FROM read_csv('{tmp_path}/in', {staged.text_format.csv_options})"
        )
        assert [row for row in rows.fetchall() if any(row)] == ROWS


def test_only_plain_files_are_offered_to_duckdb(read):
    offered = {kind for kind, data in SAVED_FILES.items() if read(data)[0].text_format.csv_options}
    assert {"clean", "semicolons", "crlf", "gzip", "title", "quotes"} <= offered
    assert not offered & {"utf-16", "windows-1252", "totals", "repeated header", "spaces"}


def test_a_row_counts_even_if_its_kept_cells_are_empty(read):
    staged, frame = read("id,label,note\n1,1,\n,,seen\n,,\n", keep=("label",))
    assert (staged.column_names, frame.to_dict(as_series=False)) == (("id", "label", "note"), {"label": ["1", None]})


def test_one_column_is_staged_when_none_is_kept(read):
    assert read("a,b\n1,2\n3,4\n", keep=())[1].height == 2
    assert read('{"a":1}\n{"b":2}\n', keep=())[1].height == 2


@pytest.mark.parametrize("data", ["*,^a$\n1,2\n", '{"*":1,"^a$":2}\n'])
def test_names_are_never_patterns(read, data):
    assert read(data, keep=None)[1].rows(named=True) == [{"*": "1", "^a$": "2"}]


def test_a_header_alone_and_a_column_alone(read):
    assert read("label,score\n")[1].shape == (0, 2)
    assert read("label\n1\n\n0\n")[1].rows() == [("1",), ("0",)]


def test_quotes_inside_text_are_text(read):
    _, frame = read('city,label\n5" disk,1\n"Big" data,0\n"a,\n""b""",1\n')
    assert frame["city"].to_list() == ['5" disk', '"Big" data', 'a,\n"b"']


def test_what_is_left_out_or_doubtful_gets_a_warning(read):
    with collect_warnings() as warnings:
        read(SAVED_FILES["totals"])
        assert read("city,label\ntotal,1\nLeón,0\ntotal,0\n")[1].height == 3
    assert "row of totals ('Total'), which was left out" in warnings[0]
    assert "2 rows that may be totals, counted as data" in warnings[1]


def test_a_guessed_encoding_gets_a_warning(read):
    with collect_warnings() as warnings:
        read(SAVED_FILES["windows-1252"], encoding="cp1252")
        assert not warnings
        read(SAVED_FILES["windows-1252"])
    assert "read as Windows-1252" in warnings[0]


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        (CLEAN + "x,1\n", "line 5 has 2 fields where the header has 3"),
        (CLEAN + "x,1,0,5\n", "line 5 has 4 fields where the header has 3"),
        (CLEAN + "x,1,0,\n", "line 5 has 4 fields where the header has 3"),
        ('Title\r\n\r\nlabel,city\r\n1,"a\r\nb"\r\n0\r\n', "line 6 has 1 field where"),
        ("label\n1\n0,1\n", "line 3 has 2 fields"),
        ('label,city\n1,"a\n0,b\n1,c\n', "line 2 opens a quote"),
        ('label,city\n1,"a\n0,"b"\n1,"c\n', "line 2 opens a quote"),
        (CLEAN + "label,city,score\n1,x,0.5\n", "columns in another order"),
        (CLEAN + "\0\0\0\0", "line 5 holds a zero byte"),
        (CLEAN.encode() + b"x,1,1\n" * 30_000 + "Ávila,1,1\n".encode("cp1252"), "not all of it is utf-8 text"),
        (gzip.compress(CLEAN.encode() * 50)[:-12], "Truncated"),
        (random.Random(1).randbytes(5000), "is not Parquet, CSV"),
        ("", "no header or rows"),
        (b"PK\x03\x04 and no more", "damaged workbook"),
        (b"ARROW1\0\0 and no more", "not a whole Arrow file"),
        ('{"label":1}\n\n{"label":\n{"label":0}\n', "line 3 is not valid JSON"),
        ('{"label":1}\n[1]\n', "line 2 should hold an object"),
        ('{"label":1}\n{"a":' + "[" * 100_000 + "]" * 100_000 + "}\n", "nests too deeply"),
        ('[{"label":1},\n{"label":0}', "not valid JSON near its object"),
    ],
    ids=lambda value: str(value)[-25:],
)
def test_a_damaged_file_is_refused_with_its_line(read, data, reason):
    with pytest.raises(UnreadableFileError, match=reason):
        read(data)


def test_an_endless_line_is_refused(read):
    with pytest.raises(UnreadableFileError, match="line 2 is longer than the limit of 16 MiB"):
        read(b"label,score\n" + b"x" * (21 << 20))


def test_an_ambiguous_file_names_the_option_that_settles_it(read):
    with pytest.raises(FourfoldError, match="separator="):
        read("a,b;c\n1,2;3\n")
    assert read("a,b;c\n1,2;3\n", separator=";")[0].column_names == ("a,b", "c")
    assert read("city,label\nŁódź,1\n".encode("cp1250"), encoding="cp1250")[1]["city"][0] == "Łódź"
    for option in ({"encoding": "klingon"}, {"encoding": "hex"}, {"separator": "::"}):
        with pytest.raises(FourfoldError, match=f"`{next(iter(option))}=` takes"):
            read(CLEAN, **option)


def test_a_name_used_twice_matters_only_if_it_is_kept(read):
    assert read("x,x,label\n1,2,0\n")[1].rows() == [("0",)]
    with pytest.raises(FourfoldError, match="more than one column named 'label'"):
        read("label,label\n1,0\n")


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16"])
def test_rows_and_lines_survive_any_boundary_between_blocks(read, end, encoding):
    rng = random.Random(2)
    cities = [rng.choice(["a", "b,c", f"two{end}lines", 'say "hi"']) for _ in range(60)] + ["Cádiz"]
    text = end.join(["city,label", *('"' + city.replace('"', '""') + '",1' for city in cities), ""])
    assert read(text.encode(encoding))[1]["city"].to_list() == cities
    with pytest.raises(UnreadableFileError, match=f"line {text.count(end) + 1} has 1 field"):
        read((text + "x" + end).encode(encoding))


def test_any_preamble_gives_a_table_or_a_fourfold_error(read):
    rng = random.Random(3)
    pieces = [*',,;\t|""\n\n\r #', "\r\n", "label", "score", "sep=", "1", "0,5", "é", "\ufeff", "Total", "{", "[", "*"]
    tables = 0
    for _ in range(400):
        text = "".join(rng.choices(pieces, k=rng.randrange(20))) + rng.choice(["", "\n" + CLEAN])
        try:
            staged, frame = read(text.encode(rng.choice(["utf-8", "utf-16-le", "cp1252"]), "ignore"))
        except FourfoldError:
            continue
        tables += 1
        assert set(frame.columns) == staged.text_format.untyped_columns <= set(staged.column_names)
    assert tables > 100


OBJECTS = [
    {"label": True, "score": 1},
    {"score": 1.0, "label": 1, "tags": ["a"]},
    {},
    {"score": "1.5", "user": {"zip": "02134", "home": {"city": " León "}}},
    {"score": 1e-7, "label": None, "user": {"zip": 9007199254740993}},
]
WRITERS = {
    "lines": lambda rows: "".join(json.dumps(row) + "\n" for row in rows),
    "lines with gaps": lambda rows: "\r\n\r\n".join(map(json.dumps, rows)),
    "indented": lambda rows: "\n".join(json.dumps(row, indent=1) for row in rows),
    "array": json.dumps,
    "indented array": lambda rows: json.dumps(rows, indent=2).encode("utf-16"),
}


@pytest.mark.parametrize("block", [16, 70, 1 << 20])
@pytest.mark.parametrize("kind", WRITERS)
def test_json_fields_may_come_late_and_change_type(read, monkeypatch, kind, block):
    monkeypatch.setattr(text_file, "BLOCK_BYTES", block)
    staged, frame = read(WRITERS[kind](OBJECTS), keep=("label", "score", "user.zip", "user.home.city"))
    assert set(staged.column_names) == {"label", "score", "tags", "user.zip", "user.home.city"}
    assert frame.to_dict(as_series=False) == {
        "label": ["true", "1", None, None, None],
        "score": ["1", "1", None, "1.5", "0.0000001"],
        "user.zip": [None, None, None, "02134", "9007199254740993"],
        "user.home.city": [None, None, None, "León", None],
    }


@pytest.mark.parametrize("other_value", [2, "text", [1], None])
def test_a_json_field_may_be_an_object_on_some_lines_only(read, other_value):
    _, frame = read(WRITERS["lines"]([{"a": {"label": 1}}, {"a": other_value}]), keep=("a.label",))
    assert frame["a.label"].to_list() == ["1", None]


@pytest.mark.parametrize("write", [pl.DataFrame.write_ipc, pl.DataFrame.write_ipc_stream])
@pytest.mark.parametrize("compress", [bytes, gzip.compress])
def test_arrow_keeps_its_types(read, write, compress):
    log = pl.DataFrame(
        {"city": ["a", None], "label": [True, False], "score": [0.7, 0.1], "user": [{"age": 3}, None], "id": [1, 2]},
        schema_overrides={"city": pl.Categorical, "score": pl.Float32},
    )
    write(log, buffer := io.BytesIO())
    staged, frame = read(compress(buffer.getvalue()), keep=(*NAMES, "user.age"))
    assert (staged.column_names, staged.text_format.untyped_columns) == (tuple(log.columns), set())
    assert (frame.rows(), frame["score"].dtype) == (log.drop("id").rows(), pl.Float32)


def make_workbook(**sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(buffer := io.BytesIO())
    return buffer.getvalue()


def test_a_sheet_is_staged_as_the_text_of_its_cells(read):
    rows = [
        ["Results"],
        [],
        [None, "city", "label", "score", "day", "at"],
        [None, "02134", True, 0.1234567890123456, dt.date(2026, 1, 2), dt.datetime(2026, 1, 2, 3, 4, 5)],
        [],
        [None, "NA", 1.0, 1e-12, None, dt.datetime(2026, 1, 2)],
        [None, "Total", None, 0.12],
    ]
    assert read(make_workbook(notes=[["Read me"]], log=rows), keep=None)[1].rows() == [
        ("02134", "true", "0.1234567890123456", "2026-01-02", "2026-01-02 03:04:05"),
        ("NA", "1", "1e-12", None, "2026-01-02 00:00:00"),
    ]


def test_several_sheets_with_the_columns_need_a_choice(read):
    book = make_workbook(May=[["label", "score"], [1, 0.5]], June=[["label", "score"], [0, 0.25]])
    with pytest.raises(FourfoldError, match=r"'May', 'June'.*sheet="):
        read(book)
    with pytest.raises(FourfoldError, match="Did you mean 'June'"):
        read(book, sheet="Jun")
    assert read(book, sheet="june")[1].rows() == [("0", "0.25")]


def test_a_cyrillic_file_is_read_with_a_warning_that_names_the_option(read):
    data = "city,label\nМосква,1\n".encode("cp1251")  # noqa: RUF001
    with collect_warnings() as warnings:
        assert read(data)[1].height == 1
    assert "`encoding=`" in warnings[0]
    assert read(data, encoding="cp1251")[1]["city"].item() == "Москва"


@pytest.mark.parametrize(
    ("last_row", "rows"),
    [("Total,1,0.4", 4), ("Total,0,0.99", 4), ("Total,2,1.6", 3), ("Total,3,3", 3), ("Total,0.67,0.5", 3)],
)
def test_a_merchant_named_total_is_told_from_a_row_of_totals(read, last_row, rows):
    with collect_warnings() as warnings:
        frame = read(f"city,label,score\nShell,0,0.1\nBP,1,0.7\nEsso,1,0.8\n{last_row}\n")[1]
    assert (frame.height, len(warnings)) == (rows, 4 - rows)


def test_stray_quotes_that_pair_up_between_commas_get_a_warning(read):
    with collect_warnings() as warnings:
        assert read('city,label\n"so,1\nok,0\nends",1\n')[1].height == 1
    assert "each look like a whole row" in warnings[0]


def test_one_more_field_than_the_header_is_a_row_s_name_only_where_it_cannot_be_a_decimal(read):
    with collect_warnings() as warnings:
        assert read("label\tscore\n1\t0\t0.5\n2\t1\t0.7\n")[1].rows() == [("0", "0.5"), ("1", "0.7")]
    assert "taken for the row's name" in warnings[0]
    with pytest.raises(UnreadableFileError, match="line 2 has 3 fields"):
        read("label,score\n1,0,5\n0,0,7\n")


def test_a_hash_stays_in_a_name_that_is_asked_for(read):
    assert read("# label,score\n1,0.5\n")[0].column_names == ("label", "score")
    assert read("# label,score\n1,0.5\n", keep=("# label", "score"))[0].column_names == ("# label", "score")
