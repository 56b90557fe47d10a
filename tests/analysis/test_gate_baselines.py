"""Windows, baselines, two-sided limits, and rates that wander."""

from datetime import datetime

import numpy as np
import polars as pl
import pytest

import fourfold as ff
from benchmarks import alarms
from fourfold.analysis.gates.gate_options import parse_gates
from fourfold.analysis.gates.gate_period import GatePeriod
from fourfold.analysis.gates.idle_gates import warn_of_weak_gates
from fourfold.analysis.gates.judge import SMALLEST_DROP, GateJudge
from tests.analysis.test_gates import BAD, DROP, GOOD, NAMES, day, history, judge_log, judge_one
from tests.compared_logs import make_counted_log
from tests.messages import collect_warnings

RECALL = {"metric": "recall", "max_drop": 0.02}


def make_recalls(percents):
    """A thousand positives a day, from each day's recall in percent."""
    days = (
        (day(number), "v1", "BR", (10 * percent, 0, 0, 1000 - 10 * percent)) for number, percent in percents.items()
    )
    return make_counted_log(NAMES, *days)


def judge_figures(log, gate, period):
    return judge_log(log, gate, period=period).select("value", "reference").row(0)


def judge_each_day(log, gates, numbers):
    judge = GateJudge(ff.tally(log, by=NAMES, count="rows")._counts, parse_gates(gates))
    return judge.judge_in_turn([GatePeriod(day(number), "day", datetime.max) for number in numbers])


def test_the_reference_values_for_wandering_rates():
    nights = {"A": [(800, 200), (740, 260), (860, 140), (680, 320)], "B": [(400, 100), (370, 130), (410, 90)]}
    negatives = {"A": (200, 8800), "B": (100, 4400)}
    log = make_counted_log(
        NAMES,
        *(
            (day(number), "v1", name, (tp, *negatives[name], fn))
            for name, cells in nights.items()
            for number, (tp, fn) in enumerate(cells, 1)
        ),
    )
    learned, plain = (
        judge_log(log, DROP | {"by": "country", "overdispersion": each}, period=4).row(0, named=True)
        for each in (True, False)
    )
    assert learned["period_sd"] == pytest.approx(0.029431, abs=5e-7)
    assert (learned["p_value"], learned["verdict"]) == (pytest.approx(0.1004, abs=5e-5), "undecided")
    assert (plain["p_value"], plain["verdict"], plain["period_sd"]) == (pytest.approx(4.1e-6, abs=5e-8), "fail", None)


def test_with_still_rates_nothing_is_added():
    learned, plain = (judge_log(history(("v1", "BR", BAD)), DROP | {"overdispersion": each}) for each in (True, False))
    assert learned["period_sd"].item() == 0
    assert learned.drop("period_sd").equals(plain.drop("period_sd"))


@pytest.mark.parametrize(
    ("percents", "tonight"),
    [
        ([80, 81, 79, 0, 80, 78, 81], 40),
        ([80, 81, 79, 80, 78, 10, 10], 0),
        ([60, 61, 59, 60, 90, 91, 89], 45),
        ([74, 80], 0),
    ],
)
def test_a_bad_night_a_step_or_a_short_baseline_does_not_excuse_a_collapse(percents, tonight):
    log = make_recalls(dict(enumerate([*percents, tonight], 1)))
    assert judge_one(log, RECALL, period=len(percents) + 1) == "fail"


def test_a_gate_that_its_baseline_has_blunted_gets_a_warning():
    verdicts = judge_log(make_recalls({1: 80, 2: 20, 3: 80, 4: 10}), RECALL, period=4)
    with collect_warnings() as warnings:
        warn_of_weak_gates(verdicts, parse_gates([RECALL]))
    assert verdicts["verdict"].item() == "undecided" and "can catch little" in warnings[0]

    # A small slice in which nothing was flagged has a test, and no value to quote.
    with collect_warnings() as warnings:
        warn_of_weak_gates(verdicts.with_columns(value=pl.lit(None, pl.Float64)), parse_gates([RECALL]))
    assert len(warnings) == 1 and "could not check recall" in warnings[0]


def test_false_alarms_stay_rare_where_rates_wander():
    assert alarms.false_alarms(40, wander=0.03) <= 0.025


def test_a_slow_decline_in_one_slice_of_500_is_found():
    assert alarms.nights_to_find(5, 0.005) <= 15


@pytest.mark.parametrize(
    ("keys", "value", "reference"),
    [
        ({"window": 3}, 27, 22),
        ({"window": 3, "baseline_periods": 1}, 27, 25),
        ({"baseline": "2026-11-01..2026-11-03"}, 28, 2),
        ({"baseline": "..2026-11-03", "on": "period"}, 28, 2),
        ({"baseline": day(5)}, 28, 5),
        ({"baseline": "2026-11", "window": 7}, 25, 11),
        ({"baseline_step": "7d"}, 28, 14),
        ({"baseline_step": "1w", "baseline_periods": 2, "window": 2}, 27.5, 17),
        ({"baseline_step": "7d", "baseline": "2026-11-01..2026-11-14"}, 28, 10.5),
    ],
)
def test_the_periods_that_are_pooled(keys, value, reference):
    log = make_recalls({number: number for number in range(1, 29)})
    assert judge_figures(log, RECALL | keys, 28) == pytest.approx((value / 100, reference / 100))


def test_a_window_does_not_hide_an_empty_period():
    assert judge_log(history(), DROP | {"window": 7})["reason"].item() == "no rows"


def test_a_weekly_dip_fails_only_against_the_days_just_before():
    log = make_recalls({number: 60 if number % 7 == 0 else 80 for number in range(1, 29)})
    gate = RECALL | {"baseline_periods": 3}
    assert judge_one(log, gate, period=28) == "fail"
    assert judge_one(log, gate | {"baseline_step": "7d", "max_drop": 0.05}, period=28) == "pass"


@pytest.mark.parametrize(
    ("tonight", "limit", "expected"),
    [
        # The flag rate was 0.1, and tonight's interval reaches about 0.007 to either side.
        (1300, 0.02, "fail"),
        (700, 0.02, "fail"),
        (1300, "20%", "fail"),
        (700, "20%", "fail"),
        (1300, "50%", "pass"),
        (1100, 0.02, "pass"),
        (850, 0.02, "undecided"),
        (1230, 0.02, "undecided"),
        (1000, 0.005, "undecided"),
    ],
)
def test_max_change_is_two_sided(tonight, limit, expected):
    log = history(("v1", "BR", (500, tonight - 500, 9500 - tonight, 500)))
    assert judge_one(log, {"metric": "flag_rate", "max_change": limit}) == expected


def test_the_p_value_of_max_change_counts_both_sides():
    result = judge_log(history(("v1", "BR", (740, 200, 8800, 260))), RECALL | {"max_change": 0.02})
    assert result["p_value"][1] == pytest.approx(2 * result["p_value"][0])


def test_an_unnamed_baseline_is_the_value_that_had_most_rows_before():
    gate = DROP | {"on": "version"}
    canary = judge_log(history(("v1", "BR", GOOD), ("v2", "BR", BAD)), gate)
    assert canary.select("segment", "verdict").rows() == [("version=v2", "fail")]
    assert canary["reason"].item().startswith("against v1, 0.8 to 0.667")
    assert judge_one(history(("v2", "BR", BAD)), gate) == "fail"
    assert judge_one(history(("v1", "BR", GOOD)), gate) == "pass"
    assert judge_one(history(("v1", "BR", GOOD)), gate, period=1) == "undecided"

    versions = ["v1", "v2", "v2", "v3"]
    log = make_counted_log(NAMES, *((day(number), name, "BR", GOOD) for number, name in enumerate(versions, 1)))
    assert judge_log(log, gate, period=4)["reason"].item().startswith("against v2")


def test_skip_failed_keeps_a_gate_red_through_a_fault_and_green_after_it():
    log = make_recalls({number: 50 if 15 <= number <= 17 else 80 for number in range(1, 21)})
    gates = [RECALL | {"name": "sudden", "baseline_periods": 8}, RECALL | {"name": "slow", "window": 5}]

    def list_failures(**keys):
        failures = judge_each_day(log, [gate | keys for gate in gates], range(14, 21)).filter(verdict="fail")
        return [failures.filter(gate=name)["period"].dt.day().to_list() for name in ("sudden", "slow")]

    assert list_failures(skip_failed=True) == [[15, 16, 17], [15, 16, 17]]
    sudden, slow = list_failures()
    assert 15 in sudden and 18 in slow


def test_skip_failed_heeds_only_gates_on_the_same_slices():
    log = make_recalls({number: 50 if number == 8 else 80 for number in range(1, 10)})
    slow = RECALL | {"name": "slow", "window": 3, "skip_failed": True}
    for keys, rows in (({}, 2000), ({"by": "country"}, 3000), ({"severity": "warn"}, 3000)):
        assert judge_each_day(log, [RECALL | keys, slow], [8, 9])["rows"][-1] == rows


def test_skip_failed_accepts_a_level_that_lasts():
    log = make_recalls({number: 50 if number >= 10 else 80 for number in range(1, 29)})
    verdicts = judge_each_day(log, [RECALL | {"baseline_periods": 8, "skip_failed": True}], range(9, 29))
    assert verdicts.filter(verdict="fail")["period"].dt.day().to_list() == [10, 11, 12, 13, 14]


def test_a_gate_that_only_warns_blunts_no_other():
    log = history(("v1", "BR", (8, 2, 89, 1)))
    warning = [{"metric": "recall", "min": bound, "severity": "warn"} for bound in (0.1, 0.2, 0.3)]
    assert judge_log(log, {"metric": "f1", "min": 0.95}, *warning)["verdict"][0] == "fail"


def test_the_smallest_drop_is_usually_caught_and_half_of_it_is_not():
    gate = RECALL | {"overdispersion": False}
    smallest = judge_log(history(("v1", "BR", GOOD)), gate)[SMALLEST_DROP].item()
    random = np.random.default_rng(0)

    def share_caught(drop):
        hits = random.binomial(1000, 0.8 - drop, 40).tolist()
        return np.mean([judge_one(history(("v1", "BR", (tp, 200, 8800, 1000 - tp))), gate) == "fail" for tp in hits])

    assert share_caught(smallest) >= 0.75 and share_caught(smallest / 2) <= 0.3
