"""A table of counts gives what its log would, and no row of that log counts twice."""

import re

import polars as pl
import pytest
from polars.testing import assert_frame_equal
from sklearn.metrics import f1_score, matthews_corrcoef

import fourfold as ff
from tests.count_tables import CELLS, count_by, list_cells, make_log
from tests.databases import DuckDBFile, SQLiteFile
from tests.messages import collect_notes, collect_warnings

LOG = make_log()
COUNTS = count_by(LOG)
# With no null key.
KNOWN = LOG.drop_nulls("country")


def read(table, /, *keys, **options):
    """Each slice's keys and cells, which must come with no warning."""
    with collect_warnings() as warnings:
        result = ff.evaluate(table, from_counts=True, by=list(keys), **options)
    assert warnings == []
    return result.select(*keys, *CELLS).rows()


def list_warnings(table, **options):
    with collect_warnings() as warnings:
        ff.evaluate(table, from_counts=True, **options)
    return warnings


def refuse(message, table, function=ff.evaluate, **options):
    with pytest.raises(ff.FourfoldError, match=message) as caught:
        function(table, from_counts=True, **options)
    return caught.value


def test_metrics_equal_scikit_learn_on_the_raw_rows(engine):
    result = ff.evaluate(COUNTS, from_counts=True, metrics=["f1", "mcc"], engine=engine).row(0, named=True)
    rows = LOG.drop_nulls(["label", "prediction"])
    assert result["f1"] == pytest.approx(f1_score(rows["label"], rows["prediction"]))
    assert result["mcc"] == pytest.approx(matthews_corrcoef(rows["label"], rows["prediction"]))
    assert (result["n"], result["unlabelled"]) == (rows.height, LOG["label"].null_count())
    assert result["n"] + result["unlabelled"] + result["unscored"] == LOG.height


def test_published_counts_give_the_published_rates():
    """ProPublica's tables of COMPAS, and the false positive rates that it printed with them."""
    table = pl.DataFrame({"race": ["Black", "White"], "tp": [1369, 505], "fp": [805, 349], "tn": [990, 1139]})
    result = ff.evaluate(table.with_columns(fn=pl.Series([532, 461])), from_counts=True, by="race", metrics="fpr")
    assert result["fpr"].round(4).to_list() == [0.4485, 0.2345]


@pytest.mark.parametrize(
    ("function", "options"),
    [
        (ff.evaluate, {"by": "day:week,age:18/65,web=device = 'web'", "slicing": "cube", "ci": 0.9}),
        (ff.evaluate, {"by": "country", "where": "country <> 'US' AND day > '2020-03-04'", "average": "macro"}),
        (ff.evaluate, {"by": pl.col("age") > 20, "where": pl.col("device") == "ios"}),
        (ff.matrix, {"by": "country"}),
        (ff.compare, {"on": "version", "baseline": "v1", "by": "country"}),
        (ff.explain, {"on": "version", "baseline": "v1", "by": "country"}),
        (ff.find, {"by": "country,device,version"}),
        (ff.disparity, {"on": "country", "metrics": "fpr,fnr"}),
    ],
)
def test_each_command_gives_what_it_does_on_the_log(function, options):
    expected = function(LOG, **options)
    assert expected.height
    assert_frame_equal(function(COUNTS, from_counts=True, **options), expected)


def test_a_tally_of_counts_regroups_and_adds():
    first, second = (ff.tally(count_by(half), from_counts=True, by="country,device") for half in LOG.iter_slices(3000))
    assert ff.evaluate(first + second, by="country").select("country", *CELLS).rows() == list_cells(LOG, "country")


@pytest.mark.parametrize("table", [COUNTS, ff.evaluate(LOG, by="day,country,device", slicing="each")])
def test_a_report_chooses_its_keys_among_the_tables(table, tmp_path):
    with collect_notes() as notes:
        ff.report(table, output=tmp_path / "report.html", from_counts=True)
    assert re.search("chose day:day, (version, )?country, device\\.", notes[0])
    assert f"{list_cells(LOG)[0][2]:,}" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize("dtype", [pl.Float64, pl.Decimal(38, 0), pl.Decimal(12, 2), pl.Int128, pl.UInt16, pl.String])
def test_counts_come_in_any_type_and_letter_case(dtype):
    table = count_by(LOG, "country").cast(dict.fromkeys(CELLS, dtype)).rename(str.upper)
    assert read(table, "country") == list_cells(LOG, "country")


@pytest.mark.parametrize(
    "text", ['k,tp,fp,tn,fn\na,"1,234",12.0,"2,000,000",0\n', "Q3\n\nk;TP;FP;TN;FN\na;1.234;12,0;2.000.000;0\n"]
)
def test_counts_in_text_may_have_separators(text, tmp_path):
    (tmp_path / "counts.csv").write_text(text)
    assert read(tmp_path / "counts.csv") == [(1234, 12, 2_000_000, 0)]


@pytest.mark.parametrize("database", [DuckDBFile, SQLiteFile])
def test_a_table_of_a_database(database, tmp_path):
    database = database(tmp_path / "warehouse.db")
    database.create("counts", COUNTS)
    database.execute(
        f"CREATE VIEW v AS SELECT country, {', '.join(f'sum({c}) {c}' for c in CELLS)} FROM counts GROUP BY 1"
    )
    assert read(database.log, "country", table="v") == list_cells(LOG, "country")
    assert read(database.log, table="v", where="country <> 'BR'") == list_cells(LOG.filter(pl.col("country") != "BR"))


def test_a_partitioned_delta_table(tmp_path):
    pytest.importorskip("deltalake")
    COUNTS.write_delta(tmp_path / "table", delta_write_options={"partition_by": ["country"]})
    assert read(tmp_path / "table", "country") == list_cells(LOG, "country")


# Our own results


@pytest.mark.parametrize("suffix", ["csv", "json", "jsonl", "md", "parquet"])
def test_results_read_back_from_every_format(suffix, tmp_path, cli):
    names = {"BR": "=1+1", "DE": "a|b & <c_>\\", "US": "'-x"}
    log = LOG.with_columns(pl.col("country").replace(names), score=pl.col("prediction") * 0.9)
    log.write_parquet(tmp_path / "log.parquet")
    options = ["--by", "country,device", "--slicing", "cube", "--metric", "mean_score,recall,x=tp/fn", "--ci", 0.9]
    assert cli("evaluate", tmp_path / "log.parquet", *options, "-o", tmp_path / f"out.{suffix}").exit_code == 0
    assert read(tmp_path / f"out.{suffix}", "country") == list_cells(log, "country")
    assert "mean_score" not in ff.evaluate(tmp_path / f"out.{suffix}", from_counts=True).columns


@pytest.mark.parametrize("slicing", ["cross", "each", "cube"])
def test_each_slicing_reads_back_as_itself(slicing):
    options = {"by": "country,device,version", "slicing": slicing, "ci": 0.95}
    result = ff.evaluate(LOG, **options)
    assert_frame_equal(ff.evaluate(result, from_counts=True, **options), result)
    assert read(result) == list_cells(LOG)
    assert read(result, where="country IS NULL") == list_cells(LOG.filter(pl.col("country").is_null()))


def test_groupings_are_never_crossed_or_added():
    each = ff.evaluate(LOG, by="country,device", slicing="each")
    refuse("No grouping .* has 'country' and 'device' together", each, by="country,device")
    refuse("No grouping", each, by="country", where="device IS DISTINCT FROM 'ios'")
    refuse("cannot be a key", each, by="slice")
    refuse("names the grouping of only some rows", each.drop("device"))
    refuse("may be totals", each.drop("slice"))
    assert read(each, where="slice = 'overall'") == list_cells(LOG)


def test_a_result_that_lost_slices_is_read_by_its_total_or_warns():
    result = ff.evaluate(LOG, by="country", slicing="rollup", top=3)
    assert read(result) == list_cells(LOG)
    with collect_warnings() as warnings:
        ff.evaluate(result, from_counts=True, by="country")
    assert "'overall' counts 6,000" in warnings[0]


SCORED = KNOWN.with_columns(score=(pl.col("prediction") * 50 + pl.col("age")) / 130, other=~pl.col("prediction"))


@pytest.mark.parametrize(
    ("table", "key", "where"),
    [
        (ff.evaluate(SCORED, by="age", models=["prediction", "other"]), "model", "model = 'prediction'"),
        (ff.evaluate(SCORED, by="country", slicing="rollup", average="none"), "class", "class"),
        (
            ff.curve(SCORED.with_columns(score=pl.col("prediction") * 1.0), by="age", threshold=[0, 0.5]),
            "threshold",
            "threshold = 0.5",
        ),
    ],
)
def test_rows_of_each_model_class_or_threshold_are_not_added(table, key, where, tmp_path, cli):
    message = f"each value of '{key}' counts the same rows again"
    refuse(message, table)
    refuse(message, table, by=key, slicing="rollup")
    for function in (ff.tally, ff.find):
        refuse(message, table, function, by=key)
    assert read(table, where=where) == list_cells(KNOWN)
    assert list_cells(KNOWN)[0] in [row[1:] for row in read(table, key)]
    table.write_csv(tmp_path / "table.csv")
    assert "overall" not in cli("evaluate", tmp_path / "table.csv", "--from-counts", "--by", key).stdout
    assert message in cli("evaluate", tmp_path / "table.csv", "--from-counts").stderr


def test_thresholds_that_differ_by_slice_overlap_only_within_one():
    refuse("'threshold' counts the same rows", ff.curve(SCORED, by="age", all_thresholds=True), by="age")
    with collect_warnings() as warnings:
        ff.evaluate(
            ff.curve(SCORED, by="age", all_thresholds=True).filter(pl.col("age") + pl.col("threshold") < 70.6),
            from_counts=True,
            by="threshold",
        )
    assert "some slices have no row for some values of 'threshold'" in warnings[0]
    assert sum(read(ff.threshold(SCORED, by="age"))[0]) == sum(list_cells(KNOWN)[0])


def test_a_class_that_some_slice_never_saw_warns_of_its_sum():
    log = pl.DataFrame({"k": list("aaabbb"), "label": list("xyzxyx"), "prediction": list("xyzxyy")})
    table = ff.evaluate(log, by="k", average="none")
    for options in ({"by": "class"}, {"where": "class = 'z'"}):
        with collect_warnings() as warnings:
            ff.evaluate(table, from_counts=True, **options)
        assert "some slices have no row for some values of 'class'" in warnings[0]
    assert read(table, where="class = 'y'") == [(2, 1, 3, 0)]
    assert read(table, "k", where="class = 'z'") == [("a", 1, 0, 2, 0)]


def test_models_on_the_same_rows_are_compared():
    table = ff.evaluate(SCORED, models=["prediction", "other"])
    change = ff.compare(table, from_counts=True, on="model", baseline="prediction", metrics="recall")
    tp, _, _, fn = list_cells(KNOWN)[0]
    assert change["change"].item() == pytest.approx((fn - tp) / (tp + fn))


def test_models_on_different_rows_add_up():
    assert read(count_by(LOG, "day, age > 15 AS model")) == list_cells(LOG)


def test_a_model_that_missed_a_few_rows_warns_of_the_sum():
    table = count_by(
        pl.concat([LOG.with_columns(model=pl.lit("a")), LOG[60:].with_columns(model=pl.lit("b"))]), "day, model"
    )
    assert "each value of 'model' counts nearly as many rows" in list_warnings(table)[0]
    assert read(table, "model") == [("a", *list_cells(LOG)[0]), ("b", *list_cells(LOG[60:])[0])]


@pytest.mark.parametrize("key", ["threshold", "class", "tag"])
def test_a_slices_thresholds_or_classes_are_not_added_whatever_their_sizes(key):
    table = count_by(LOG, f"day, age > 15 AS {key}")
    refuse(f"each value of '{key}' counts the same rows again", table)
    assert read(table, totals="none") == list_cells(LOG)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (pl.concat([COUNTS.with_columns(run=pl.lit(run)) for run in "ab"]), "each value of 'run' has the same"),
        (pl.concat([count_by(LOG, "country")] * 2), "4 of the rows repeat"),
        (count_by(KNOWN, "coalesce(country, 'Welt') AS c", "ROLLUP (country)"), "'Welt' in 'c' may be a total"),
    ],
)
def test_other_likely_repeats_warn_until_that_is_settled(table, message):
    with collect_warnings() as warnings:
        ff.evaluate(table, from_counts=True)
    assert message in warnings[0]
    assert read(table, totals="none") == table.select(CELLS).sum().rows()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"weight": "w=age / 7"}, "Weighted or estimated cells"),
        ({"weight": "age"}, "add up to .* weighted"),
        ({"average": "macro"}, "summed over classes"),
        ({"cluster": "day"}, "its rows cluster"),
    ],
)
def test_results_whose_intervals_would_be_too_narrow_are_refused(options, message):
    refuse(message, ff.evaluate(LOG, by="country", **options), ci=0.95)


def test_n_may_include_the_rows_that_are_in_no_cell():
    assert read(count_by(LOG, "country, count(*) AS n")) == list_cells(LOG)


def test_provisional_rows_warn_and_give_no_verdict():
    table = COUNTS.with_columns(provisional=pl.col("day").dt.day() > 8)
    with collect_warnings() as warnings:
        assert ff.evaluate(table, from_counts=True).select(CELLS).rows() == list_cells(LOG)
    assert "marked provisional" in warnings[0]
    arms = {"on": "version", "baseline": "v1"}
    final = LOG.filter(pl.col("day").dt.day() <= 8)
    assert_frame_equal(ff.compare(table, from_counts=True, **arms), ff.compare(final, **arms))
    assert_frame_equal(ff.compare(table, from_counts=True, include_provisional=True, **arms), ff.compare(LOG, **arms))


def test_a_report_leaves_provisional_periods_out_of_its_totals(tmp_path):
    table = count_by(LOG, "day").with_columns(provisional=pl.col("day").dt.day() > 8)
    with collect_warnings() as warnings:
        ff.report(table, output=tmp_path / "report.html", from_counts=True)
    assert "2020-03-09 on are provisional" in warnings[0]
    assert f"{list_cells(LOG.filter(pl.col('day').dt.day() <= 8))[0][2]:,}" in (tmp_path / "report.html").read_text()


def test_a_result_by_period_keeps_the_column_provisional():
    table = COUNTS.with_columns(provisional=pl.col("day").dt.day() > 8, joined=pl.date(2019, 1, pl.col("age") // 5))
    result = ff.evaluate(table, from_counts=True, by="day,joined")
    assert result["provisional"].to_list() == [day.day > 8 for day in result["day"]]
    final = list_cells(LOG.filter(pl.col("day").dt.day() <= 8))
    assert ff.evaluate(result, from_counts=True, require="recall>0").select(CELLS).rows() == final
    tally = ff.tally(table, from_counts=True, by="day")
    assert ff.evaluate(tally, require="recall>0").select(CELLS).sum().rows() == final
    refuse("are marked provisional.* include_provisional=True", table, where="day > '2020-03-08'", require="recall>0")


# Totals of SQL and of spreadsheets

GROUP_BYS = [
    "ROLLUP (country, device)",
    "CUBE (country, device)",
    "device, ROLLUP (country)",
    "GROUPING SETS ((country), (device))",
    "GROUPING SETS ((country, device), ())",
]


@pytest.mark.parametrize("group_by", GROUP_BYS)
def test_nulls_that_may_be_totals_are_refused_until_that_is_settled(group_by):
    for log, keys in (
        (KNOWN, "country, device"),
        (LOG, "country, device, sum(age) AS ages, count(label AND prediction IS NOT NULL OR NULL) AS other"),
    ):
        refuse("would count twice. If those rows are totals, pass totals='null'", count_by(log, keys, group_by))
    assert read(count_by(KNOWN, "country, device", group_by), "country", totals="null") == list_cells(KNOWN, "country")
    stated = count_by(LOG, "GROUPING(device, country) AS grouping, country, device", group_by)
    assert read(stated, "country") == list_cells(LOG, "country")
    assert read(stated) == list_cells(LOG)


def test_totals_are_found_beside_lost_slices_real_nulls_and_a_filter():
    refuse("may be totals", count_by(KNOWN, "country", "ROLLUP (country)", having="country IS DISTINCT FROM 'US'"))
    refuse("may be totals", count_by(LOG, "country, count(*) AS n", "ROLLUP (country)"))
    rollup = count_by(KNOWN, "country, device", "ROLLUP (country, device)")
    refuse("may be totals", rollup, where="device IS NULL")
    assert read(rollup, where="device IS NOT NULL") == list_cells(KNOWN)
    with collect_warnings() as warnings:
        ff.evaluate(count_by(LOG, "country", "ROLLUP (country)"), from_counts=True, totals="null")
    assert "real nulls" in warnings[0]


@pytest.mark.parametrize(("written", "mark"), [("NULL", "null"), ("\\N", "null"), ("NA", "NA")])
def test_an_export_may_write_null_as_a_word(written, mark, tmp_path):
    count_by(KNOWN, "country, age", "ROLLUP (country, age)").write_csv(tmp_path / "t.csv", null_value=written)
    refuse(f"pass totals='{mark}'", tmp_path / "t.csv")
    assert read(tmp_path / "t.csv", "country", totals=mark) == list_cells(KNOWN, "country")


def test_totals_are_found_beside_a_column_of_levels_and_with_keys_that_come_last():
    levels = "if(GROUPING(country), 'coarse', 'fine') AS level, day, country"
    refuse("may be totals", count_by(LOG, levels, "day, ROLLUP (country)"))
    floats = count_by(KNOWN, "age / 2 AS half", "ROLLUP (half)").select(*CELLS, "half")
    refuse("may be totals", floats, by="half")


def test_weeks_do_not_add_up_to_months():
    refuse("holds weeks, which do not add up to months", ff.evaluate(LOG, by="day:week"), by="day_week:month")


def test_a_null_key_may_hold_most_rows():
    log = LOG.with_columns(country=pl.when(pl.col("country") == "BR").then("country"))
    for table in (ff.evaluate(log, by="country"), count_by(log, "country")):
        refuse("slices of their own, pass totals='none'", table)
        assert read(table, "country", totals="none") == list_cells(log, "country")
    for table in (
        ff.evaluate(log, by="country", slicing="rollup"),
        count_by(log, "country, GROUPING(country) AS grouping", "ROLLUP (country)"),
    ):
        assert read(table, "country") == list_cells(log, "country")


def test_totals_are_found_in_a_table_with_every_count_that_lost_rows():
    keys = "country, device, count(*) AS n"
    refuse("may be totals", count_by(KNOWN, keys, "ROLLUP (country, device)", having="country IS DISTINCT FROM 'US'"))
    refuse("may be totals", count_by(KNOWN, keys, "ROLLUP (country, device)").head(7))
    refuse("two groupings", count_by(LOG, keys, "GROUPING SETS ((country), (device))"))


WORDED = count_by(KNOWN, "coalesce(country, 'All') AS c", "ROLLUP (country)")


def test_totals_are_judged_before_the_filter(engine):
    assert read(WORDED, where="c <> 'BR'", engine=engine) == list_cells(KNOWN.filter(pl.col("country") != "BR"))


def test_a_filter_neither_hides_totals_nor_makes_any(tmp_path):
    assert read(WORDED, where="c = 'All'") == list_cells(KNOWN)
    WORDED.write_parquet(tmp_path / "table", partition_by="c")
    assert read(tmp_path / "table", where="c IN ('All', 'DE')") == list_cells(KNOWN.filter(country="DE"))
    rollup = count_by(KNOWN, "country, device", "ROLLUP (country, device)")
    refuse("may be totals", rollup, where="device IS DISTINCT FROM 'ios'")
    # The null slice is larger than the one other that passes.
    log = pl.concat([LOG, LOG.filter(pl.col("country").is_null())])
    passing = log.filter(pl.col("country").fill_null("DE") == "DE")
    assert read(count_by(log, "country"), where="coalesce(country, 'DE') = 'DE'") == list_cells(passing)
    assert (
        "too large to check as a whole"
        in list_warnings(count_by(LOG, "country"), where="country IS DISTINCT FROM 'BR'", max_slices=3)[0]
    )


def test_the_filter_may_leave_out_a_bad_row():
    table = count_by(LOG, "device").with_columns(tp=pl.when(device="ios").then("tp"))
    assert read(table, where="device = 'ios'") == list_cells(LOG.filter(device="ios"))


@pytest.mark.parametrize("group_by", ["ROLLUP", "CUBE"])
def test_a_column_grouping_speaks_only_for_its_own_keys(group_by):
    table = count_by(KNOWN, "country, device, GROUPING(country) AS grouping", f"{group_by} (country, device)")
    refuse("null in 'device' .* may be totals", table)
    assert read(table, "country", totals="null") == list_cells(KNOWN, "country")


def test_the_option_totals_leaves_no_other_totals_in():
    keys = "if(GROUPING(country), 'Grand Total', country || if(GROUPING(device), '{}', '')) AS c, device"
    sheet = count_by(KNOWN, keys.format(" Total"), "ROLLUP (country, device)")
    for totals in ("Grand Total", "null"):
        assert read(sheet, totals=totals) == list_cells(KNOWN)
    unnamed = count_by(KNOWN, keys.format(""), "ROLLUP (country, device)")
    refuse("totals='Grand Total' does not cover them", unnamed, totals="Grand Total")
    assert read(unnamed, totals="null") == list_cells(KNOWN)


def test_merged_cells_of_a_sheet_warn(tmp_path):
    table = count_by(KNOWN, "country, device").to_pandas().set_index(["country", "device"])
    table.to_excel(tmp_path / "merged.xlsx")
    assert "merged over several rows" in list_warnings(tmp_path / "merged.xlsx")[0]
    table.to_excel(tmp_path / "filled.xlsx", merge_cells=False)
    assert read(tmp_path / "filled.xlsx", "country") == list_cells(KNOWN, "country")


@pytest.mark.parametrize("word", ["(all)", "Grand Total"])
def test_totals_with_a_word_are_left_out(word, tmp_path):
    keys = ", ".join(f"if(GROUPING({key}), '{word}', {key}) AS {key[0]}" for key in ("country", "device"))
    count_by(LOG, keys, "CUBE (country, device)").write_csv(tmp_path / "cube.csv")
    assert read(tmp_path / "cube.csv", "c") == list_cells(LOG, "country")


def test_a_sheets_last_row_and_subtotals(tmp_path):
    path = tmp_path / "sheet.csv"
    path.write_text('day,tp,fp,tn,fn\n2020-03-01,900,1,2,3\n2020-03-02,200,1,2,3\nTotal,"1,100",2,4,6\n')
    assert ff.evaluate(path, from_counts=True, by="day:month")["tp"].to_list() == [1100]
    path.write_text("c,d,tp,fp,tn,fn\nES,a,1,1,2,3\nES,b,2,1,2,3\nES Total,,3,2,4,6\nGrand Total,,3,2,4,6\n")
    assert read(path) == [(3, 2, 4, 6)]
    path.write_text("merchant,tp,fp,tn,fn\nShell,5,5,50,5\nTotal,4,3,20,2\n")
    with collect_warnings() as warnings:
        assert ff.evaluate(path, from_counts=True)["tp"].item() == 9
    assert len(warnings) == 1 and "may be a total" in warnings[0]
    refuse("pass totals='Total'", pl.read_csv(path).with_columns(pl.col(CELLS).reverse()))


# What is refused


@pytest.mark.parametrize(("cell", "shown"), [("-3", "-3"), ("", "a missing value"), ("many", "'many'"), ("2.5", "2.5")])
def test_a_bad_count_is_named_with_its_file_and_column(cell, shown, tmp_path):
    for name, fp in (("a", "1"), ("b", cell), ("c", "2")):
        (tmp_path / f"{name}.csv").write_text(f"k,tp,fp,tn,fn\n{name},1,{fp},1,1\n")
    error = refuse(f"Column 'fp' of \\S*b.csv holds {shown}", tmp_path)
    assert error.file.endswith("b.csv")


def test_a_log_a_missing_cell_and_no_rows():
    refuse("has no tp, fp, tn, fn.* leave out `from_counts=`", LOG)
    refuse("has no tn\\. Its columns", [COUNTS, COUNTS.drop("tn")])
    refuse("label='actual', prediction='predicted', count='n'", ff.matrix(LOG))
    refuse("No rows pass", COUNTS, where="age > 100")
    refuse("has over 10 rows", COUNTS, max_slices=10)
    with pytest.raises(ff.FourfoldError, match="goes with from_counts=True"):
        ff.evaluate(LOG, totals="none")


@pytest.mark.parametrize(
    "options",
    [
        *({name: "age"} for name in ("label", "prediction", "score", "weight", "count", "unique", "cluster", "models")),
        *({"metrics": name} for name in ("roc_auc", "log_loss", "mean_score")),
        {"threshold": 0.5},
        {"positive": 1},
        {"labels": LOG, "id": "age"},
    ],
    ids=lambda options: next(iter(options)),
)
def test_options_that_need_rows_are_refused(options):
    refuse("cannot go with `from_counts=`, which reads a table of counts: it", COUNTS, **options)


def test_commands_that_need_rows_are_refused():
    for function in (ff.curve, ff.threshold, ff.calibration, ff.estimate, ff.sql):
        refuse("cannot go with `from_counts=`", COUNTS, function)
    refuse("no rows to pair", COUNTS, ff.compare, against="age")
    refuse("no rows to pair", COUNTS, ff.compare, on="version", baseline="v1", pair_by="age")


def test_flag_rate_needs_every_row_to_have_a_label():
    refuse("does not say what was predicted", COUNTS, metrics="flag_rate")
    assert set(ff.disparity(COUNTS, from_counts=True, on="device")["metric"]) == {"fpr", "fnr"}
    labelled = LOG.drop_nulls("label")
    result = ff.evaluate(count_by(labelled), from_counts=True, metrics="flag_rate,coverage").row(0, named=True)
    assert result["flag_rate"] == pytest.approx(labelled["prediction"].mean())
    assert result["coverage"] == pytest.approx(labelled["prediction"].is_not_null().mean())


def test_counts_that_the_table_lacks_pass_no_test():
    table = count_by(LOG.drop_nulls("label")).drop("unlabelled", "unscored")
    refuse("coverage needs the number of unscored rows", table, metrics="coverage")
    refuse("has no column 'unlabelled'", table, require="unlabelled<=0")
    with pytest.raises(ff.FourfoldError, match="has no column 'unscored'"):
        ff.evaluate(ff.tally(table, from_counts=True), metrics="coverage")
    assert "lacks the column 'unlabelled'" in list_warnings([COUNTS, table])[0]


@pytest.mark.parametrize(
    "command",
    [
        *("evaluate", "matrix", "curve", "threshold", "calibration", "estimate", "sql", "init -o -"),
        *("evaluate --metric flag_rate", "evaluate --models a,b", "find --by age", "disparity --on age"),
        *(f"{name} --on version --baseline v1 --by age" for name in ("compare", "explain")),
        *("compare --against age", "report -o report.html"),
    ],
)
def test_every_command_suggests_the_option(command, tmp_path, cli, monkeypatch):
    monkeypatch.chdir(tmp_path)
    COUNTS.write_csv("counts.csv")
    name, *options = command.split()
    result = cli(name, "counts.csv", *options)
    assert result.exit_code == 2 and "pass --from-counts" in result.stderr
