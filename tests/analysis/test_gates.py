from datetime import date, datetime, timedelta

import numpy as np
import polars as pl
import pytest

import fourfold as ff
from benchmarks import alarms
from fourfold.analysis.gates.gate_options import parse_gates
from fourfold.analysis.gates.gate_period import GatePeriod
from fourfold.analysis.gates.judge import GateJudge, count_periods_needed
from fourfold.options.keys import KeySpec
from tests.compared_logs import make_counted_log

NAMES = ["period", "version", "country"]
GOOD, BAD = (800, 200, 8800, 200), (600, 200, 8800, 400)
DROP = {"metric": "f1", "max_drop": 0.02}
COLUMNS = ["gate", "period", "segment", "metric", "value", "reference", "verdict", "reason"]


def day(number):
    return date(2026, 11, number)


def history(*tonight, before=GOOD, countries=("BR",)):
    """A week of v1, and then the 8th, whose slices are (version, country, cells)."""
    week = [(day(number), "v1", country, before) for number in range(1, 8) for country in countries]
    return make_counted_log(NAMES, *week, *((day(8), *each) for each in tonight))


def judge_log(log, *gates, period=8, now=datetime(2026, 11, 9, 3), **options):
    tally = ff.tally(log, by=NAMES, **({"count": "rows"} | options))._counts
    when = GatePeriod(None if period is None else day(period), "day", now)
    return GateJudge(tally, parse_gates(gates, tally.spec.keys)).judge(when)


def judge_slices(*arguments, **options):
    return judge_log(*arguments, **options).select("segment", "verdict").rows()


def judge_one(*arguments, **options):
    return judge_log(*arguments, **options)["verdict"].item()


def test_false_alarms_on_500_unchanged_slices_are_rare():
    assert alarms.false_alarms(60) <= 0.05


def test_a_fall_of_a_tenth_in_one_slice_of_500_is_caught():
    assert alarms.caught(60, 0.1) >= 0.85


def test_a_drop_fails_with_its_evidence():
    log = make_counted_log(NAMES, (day(7), "v1", "BR", (80, 20, 880, 20)), (day(8), "v1", "BR", (60, 25, 875, 40)))
    result = judge_log(log, DROP | {"by": "country"})
    assert result.columns[:8] == COLUMNS
    assert result.row(0)[:7] == ("f1 max_drop 0.02 by country", day(8), "country=BR", "f1", 120 / 185, 0.8, "fail")
    assert result["reason"].item() == "0.8 to 0.649, worse by 0.151 [0.05, 0.252] where 0.02 is allowed"
    assert result["possible_drop"].item() == pytest.approx(0.2517, abs=5e-5)
    # The score is 1.96 * (0.1514 - 0.02) / (0.1514 - 0.0499) = 2.537, one-sided.
    assert result["p_value"].item() == pytest.approx(0.0056, abs=5e-5)


@pytest.mark.parametrize(
    ("gate", "expected"),
    [
        # Precision is 0.8 [0.494, 0.962] and F1 is 0.842 [0.570, 0.949].
        ({"metric": "f1", "min": 0.56}, "pass"),
        ({"metric": "f1", "min": 0.58}, "undecided"),
        ({"metric": "f1", "min": 0.94}, "undecided"),
        ({"metric": "f1", "min": 0.95}, "fail"),
        ({"metric": "precision", "max": 0.49}, "fail"),
        ({"metric": "precision", "max": 0.5}, "undecided"),
        ({"metric": "precision", "max": 0.97}, "pass"),
        ({"metric": "flag_rate", "max": 0.01}, "fail"),
    ],
)
def test_bounds_are_held_against_the_interval(gate, expected):
    assert judge_one(history(("v1", "BR", (8, 2, 89, 1))), gate) == expected


@pytest.mark.parametrize(("before", "tonight", "expected"), [(GOOD, BAD, "fail"), (BAD, GOOD, "pass")])
def test_where_lower_is_better_a_rise_is_the_drop(before, tonight, expected):
    assert judge_one(history(("v1", "BR", tonight), before=before), {"metric": "fnr", "max_drop": 0.02}) == expected


def test_the_correction_runs_over_all_the_gates():
    log = history(("v1", "BR", (8, 2, 89, 1)))
    barely_failing = {"metric": "f1", "min": 0.95}
    result = judge_log(log, barely_failing, *({"metric": "recall", "min": bound} for bound in (0.1, 0.2, 0.3)))
    assert result["verdict"].to_list() == ["undecided", "pass", "pass", "pass"]
    assert result["reason"][0].endswith("but among 4 checks that could be chance")


def test_the_baseline_pools_the_periods_before_the_judged_one_and_skips_outages():
    recalls = {1: 10, 2: 60, 5: 80, 8: 50, 9: 0}
    log = make_counted_log(NAMES, *((day(number), "v1", "BR", (tp, 0, 0, 100 - tp)) for number, tp in recalls.items()))
    gates = [{"metric": "recall", "max_drop": 0, **more} for more in ({}, {"baseline_periods": 2})]
    assert judge_log(log, *gates).select("value", "reference").rows() == [(0.5, 0.5), (0.5, 0.7)]
    assert judge_log(log, gates[0], period=1)["reason"].item() == "no labelled rows in the baseline"


def test_versions_are_compared_within_the_period_unless_earlier_ones_are_asked_for():
    gate = DROP | {"on": "version", "baseline": "v1"}
    assert judge_slices(history(("v1", "BR", GOOD), ("v2", "BR", BAD)), gate) == [("version=v2", "fail")]
    assert judge_one(history(("v1", "BR", BAD), ("v2", "BR", BAD)), gate | {"candidate": "v2"}) == "undecided"
    rolled_out = history(("v2", "BR", BAD))
    assert judge_one(rolled_out, gate) == "undecided"
    assert judge_one(rolled_out, gate | {"baseline_periods": 3}) == "fail"
    for arms in ({"baseline": "v9"}, {"candidate": "v9"}):
        assert judge_log(rolled_out, gate | arms)["reason"].item() == "version has no value 'v9' in these periods"


def test_the_arms_may_be_periods():
    gate = DROP | {"on": "period", "baseline": "2026-11-01..2026-11-03", "candidate": day(8)}
    assert judge_one(history(("v1", "BR", BAD)), gate) == "fail"


@pytest.mark.parametrize(
    "gate",
    [
        {"metric": "precision", "min": 0.7},
        {"metric": "precision", "max_drop": 0.02},
        {"metric": "fdr", "max": 0.3},
        {"metric": "mcc", "max_drop": 0.02},
    ],
)
def test_a_model_that_stops_flagging_fails_where_there_are_enough_positives(gate):
    log = history(
        ("v1", "BR", (0, 0, 900, 100)),
        ("v1", "JP", (0, 0, 90, 3)),
        ("v1", "US", (0, 0, 900, 0)),
        countries=["BR", "JP", "US"],
    )
    result = judge_log(log, gate | {"by": "country"})
    assert result.select("value", "verdict").rows() == [(None, "fail"), (None, "undecided"), (None, "undecided")]
    assert result["reason"][0] == "nothing was flagged, among 100 positives"


def test_flagging_nothing_fails_only_where_it_is_a_change_that_breaks_the_limit():
    silent = ("v1", "BR", (0, 0, 900, 30))
    assert (
        judge_one(history(silent, before=(9, 1, 9000, 991)), {"metric": "precision", "max_drop": 0.02}) == "undecided"
    )
    assert judge_one(history(silent), {"metric": "precision", "max": 0.9}) == "undecided"
    assert judge_one(history(("v1", "BR", (0, 0, 0, 100))), {"metric": "specificity", "min": 0.9}) == "undecided"
    assert judge_one(history(("v1", "BR", (100, 900, 0, 0))), {"metric": "npv", "min": 0.9}) == "fail"


def test_a_slice_that_has_gone_quiet_fails_require_rows_and_is_undecided_for_metrics():
    log = history(("v1", "BR", GOOD), ("v1", None, GOOD), countries=["BR", "JP", None])
    by = {"by": ["country"]}
    expected = [("country=BR", "pass"), ("country=JP", "fail"), ("country=(null)", "pass")]
    assert judge_slices(log, by | {"require_rows": 10_000}) == expected
    for gate in ({"metric": "recall", "min": 0.5}, {"max_unlabelled": 0.1}):
        assert judge_slices(log, by | gate)[1] == ("country=JP", "undecided")


def test_a_period_with_no_rows_fails_the_guards():
    guards = {"require_rows": 1, "max_unlabelled": 0.5, "max_unscored": 0.5}
    assert judge_log(history(), guards)["verdict"].to_list() == ["fail"] * 3
    assert judge_log(history(), guards | {"where": "country = 'XX'"})["verdict"].to_list() == ["fail"] * 3
    assert judge_one(history(), DROP) == "undecided"


def test_rows_without_labels_or_predictions_are_guarded():
    def with_null_for_positives(name):
        return history(("v1", "BR", GOOD)).with_columns(pl.when(~pl.col("label")).then(name))

    guards = {"require_rows": 10_000, "max_unlabelled": 0.05, "max_unscored": 0.05}
    for name, expected in (
        ("label", [(10_000, "pass"), (0.1, "fail"), (0, "pass")]),
        ("prediction", [(9_000, "fail"), (0, "pass"), (0.1, "fail")]),
    ):
        assert judge_log(with_null_for_positives(name), guards).select("value", "verdict").rows() == expected


def test_max_age_runs_from_the_end_of_the_newest_period_and_ignores_the_future():
    log = pl.concat([history(), make_counted_log(NAMES, (date(2036, 1, 1), "v1", "BR", GOOD))])
    limit = datetime(2026, 11, 10)
    assert judge_one(log, {"max_age": "2d"}, now=limit) == "pass"
    assert judge_one(log, {"max_age": "2d"}, now=limit + timedelta(minutes=1), period=None) == "fail"


def test_with_no_period_to_judge_nothing_passes():
    assert judge_log(history(), DROP, {"require_rows": 1}, period=None)["verdict"].to_list() == ["undecided"] * 2
    assert judge_log(history()).columns[:8] == COLUMNS


def test_where_and_min_rows_choose_the_slices():
    log = history(("v1", "BR", BAD), ("v1", "JP", (0, 9, 0, 90)), countries=["BR", "JP"])
    assert judge_slices(log, DROP | {"by": "country", "where": "country <> 'BR'"}) == [("country=JP", "fail")]
    assert judge_slices(log, DROP | {"by": "country", "min_rows": 100}) == [("country=BR", "fail")]
    assert judge_one(log, DROP | {"min_rows": 10**6}) == "undecided"


def test_heavy_weights_are_no_evidence():
    log = history(("v1", "BR", (0, 0, 90, 3))).with_columns(weight=1000.0)
    gates = {"metric": "precision", "min": 0.5}, {"metric": "recall", "min": 0.5}
    assert judge_log(log, *gates, weight="weight")["verdict"].to_list() == ["undecided"] * 2


def test_roc_auc_is_gated_from_binned_scores_in_hourly_periods():
    random = np.random.default_rng(0)
    hours = [datetime(2026, 11, 1, hour) for hour in (3, 4, 5)]
    label = random.random(6000) < 0.3
    hour_index = np.arange(6000) % 3
    score = 1 / (1 + np.exp(-random.normal(label * np.where(hour_index == 2, 1, 3))))
    log = pl.DataFrame({"period": pl.Series(hours).gather(hour_index), "label": label, "score": score})
    tally = ff.tally(log, by="period")._counts
    gates = parse_gates([{"metric": "roc_auc", "max_drop": 0.03}])
    judged = [GateJudge(tally, gates).judge(GatePeriod(hour, "hour", hours[-1])) for hour in hours]
    assert pl.concat(judged).select("period", "verdict").rows() == list(
        zip(hours, ["undecided", "pass", "fail"], strict=True)
    )


def test_a_multiclass_task_is_gated_by_its_average():
    log = pl.DataFrame({"period": day(8), "version": "v1", "country": "BR", "label": [*"abc"], "prediction": [*"aba"]})
    result = judge_log(
        log.with_columns(rows=100), {"metric": "recall", "min": 0.8, "require_rows": 300}, average="macro"
    )
    assert result.select("value", "verdict").rows() == [(pytest.approx(2 / 3), "fail"), (300, "pass")]


def test_an_error_in_judging_names_its_gate_and_keeps_its_option():
    with pytest.raises(ff.FourfoldError, match="In the gate 'weekly': The store has no key 'ts'") as raised:
        judge_log(history(), DROP | {"name": "weekly", "by": "ts:week"})
    assert (raised.value.option, raised.value.value) == ("by", "ts")


def test_only_guards_on_slices_need_the_whole_history():
    assert count_periods_needed(parse_gates([DROP | {"baseline_periods": 30}, {"require_rows": 1}])) == 30
    assert count_periods_needed(parse_gates([{"require_rows": 1, "by": "country"}])) is None


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (DROP | {"max_dorp": 1}, "In gate 2: there is no key 'max_dorp'. Did you mean 'max_drop'"),
        (DROP | {"by": ["contry"]}, "no key 'contry'. Did you mean 'country'"),
        (DROP | {"by": ["period"]}, "judges one period"),
        (DROP | {"max_drop": "0.02"}, "without quotes"),
        (DROP | {"baseline": "v1"}, 'takes periods.*on = "model_version"'),
        (DROP | {"candidate": "v1"}, "Name that key"),
        (DROP | {"baseline": "2026-09", "baseline_periods": 3}, "Keep one"),
        (DROP | {"baseline_step": "36h"}, "whole days"),
        (DROP | {"max_change": "twenty"}, "a share of the baseline"),
        (DROP | {"max_change": 20}, "runs from 0 to 1"),
        (DROP | {"severity": "wran"}, "Did you mean 'warn'"),
        ({"metric": "recall", "min": 0.5, "baseline_step": "7d"}, "goes with max_drop or max_change"),
        ({"require_rows": 5, "window": 7}, "A guard looks at one period"),
        ({"require_rows": 5, "max_rows": 4}, "nothing could pass"),
        ({"max_label_age": "2d", "by": "country"}, "labels of the whole job"),
        (DROP | {"on": "version", "baseline": "v1", "by": "version"}, "cannot be in by as well"),
        (DROP | {"metric": "prevalence"}, "better neither high nor low"),
        (DROP | {"metric": "ks"}, "no interval to weigh"),
        (DROP | {"baseline_periods": 0}, "`baseline_periods` takes a whole number"),
        ({"metric": "recall"}, "nothing is checked"),
        ({}, "nothing is checked"),
        ({"min": 0.5}, "min needs a metric"),
        ({"metric": "recall", "min": 80}, "runs from 0 to 1"),
        ({"metric": "recall", "min": 0.9, "max": 0.5}, "nothing could pass"),
        ({"max_unlabelled": 20}, "a share from 0 to 1"),
        ({"max_age": 2}, "a length of time"),
    ],
)
def test_bad_gates_are_refused(table, message):
    with pytest.raises(ff.FourfoldError, match=message):
        parse_gates([DROP, table], [KeySpec.for_column("version"), KeySpec.for_column("country")])
