"""Ninety nights of a fraud model, through `run` with the job that `init` writes."""

import re
from datetime import datetime, time

import numpy as np
import polars as pl

import fourfold as ff
from tests.jobs.project import day
from tests.messages import collect_warnings

ROWS = 4_000
OUTAGE = 12
# On this day the model flags nothing, and the run that would have judged it by its labels is missed.
MISSED = 20
DEAD_FEED = range(30, 35)
ROLLOUT = range(45, 48)
# From this day on, recall falls by 0.01 a day.
DECLINE = 66
# Labels come a day late, and only for fraud. The job waits two days for them.
DELAY = 2


def true_recall(number):
    if number == MISSED:
        return 0.0
    return 0.55 if number in ROLLOUT else 0.8 - 0.01 * max(0, number - DECLINE + 1)


def make_day(random, number):
    """A day's predictions, and the ids of its frauds."""
    is_fraud = random.random(ROWS) < 0.2
    flag_rate = np.where(is_fraud, true_recall(number), 0.0 if number == MISSED else 0.05)
    log = pl.DataFrame(
        {
            "id": np.arange(ROWS) + number * ROWS,
            "ts": datetime.combine(day(number), time(12)),
            "model_version": "v2" if number in ROLLOUT else "v1",
            "country": random.choice(["BR", "DE", "US"], ROWS),
            "prediction": random.random(ROWS) < flag_rate,
        }
    )
    return log, log.filter(is_fraud).select("id")


def simulate(folder, seed):
    """For each night that has a run: whether it failed, its failing gates by period and metric, and its warnings."""
    random = np.random.default_rng(seed)
    logs, labels, job = folder / "logs", folder / "labels", folder / "job.toml"
    logs.mkdir()
    labels.mkdir()
    unreported = []
    nights = {}
    for number in range(1, 91):
        if unreported and number not in DEAD_FEED:
            pl.concat(unreported).write_parquet(labels / f"{number}.parquet")
            unreported = []
        if number != OUTAGE:
            log, frauds = make_day(random, number)
            log.write_parquet(logs / f"{day(number)}.parquet")
            unreported.append(frauds)
        for path in (logs / f"{day(number - 10)}.parquet", labels / f"{number - 10}.parquet"):
            path.unlink(missing_ok=True)

        now = datetime.combine(day(number + 1), time(2, 15))
        if number == 1:
            text = ff.init(logs, job, labels=labels, id="id", negative_after=f"{DELAY}d", as_of=now)
            job.write_text(text + '[notify]\nwebhook_env = "HOOK"\n')
        if number != MISSED + DELAY:
            with collect_warnings() as warnings:
                outcome = ff.run(job, as_of=now)
            failures = outcome.gates.filter(verdict="fail").select("gate", "period", "metric").rows()
            nights[number] = (outcome.failed, set(failures), warnings)
    return nights


def test_every_planted_fault_is_reported_and_no_healthy_night_fails(tmp_path, webhook):
    nights = simulate(tmp_path, seed=0)
    failures = {number: failing for number, (_, failing, _) in nights.items()}

    assert failures[OUTAGE] == {("data", day(OUTAGE - 1), "age_days")} and "overdue" in nights[OUTAGE][2][0]
    assert ("data", day(OUTAGE), "rows") in failures[OUTAGE + 1]
    assert nights[MISSED][0] and ("flag rate overall", day(MISSED), "flag_rate") in failures[MISSED]
    assert ("sudden drop", day(MISSED), "recall") in failures[MISSED + DELAY + 1]
    for number in DEAD_FEED[2:]:
        assert ("data", day(number), "label_age_days") in failures[number]
    for number in ROLLOUT:
        assert ("sudden drop", day(number), "recall") in failures[number + DELAY]
    rolled_back = day(ROLLOUT[-1] + 1)
    assert any(re.search(f"Recovered:.*sudden drop: recall for {rolled_back}", text, re.S) for text in webhook.texts)
    found = min(number for number, failing in failures.items() if number > DECLINE and failing)
    assert found - DELAY - DECLINE < 12 and any(gate == "slow decline" for gate, _, _ in failures[90])

    troubled = {OUTAGE, OUTAGE + 1, MISSED, MISSED + DELAY + 1, *DEAD_FEED, *(number + DELAY for number in ROLLOUT)}
    healthy = {number: night for number, night in nights.items() if number not in troubled and number < DECLINE + DELAY}
    assert healthy == dict.fromkeys(healthy, (False, set(), []))
