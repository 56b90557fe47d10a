"""A seeded card-fraud log, in which a new model is rolled out and one slice really regresses."""

from collections.abc import Mapping
from datetime import date, timedelta
from pathlib import Path
from types import MappingProxyType

import numpy as np
import polars as pl

from fourfold.errors import FourfoldError
from fourfold.front_end import format_option
from fourfold.phrases import format_values, summarize_error

PLANTED_SLICE: Mapping[str, str] = MappingProxyType({"country": "BR", "device": "android"})
_FIRST_DAY = date(2026, 11, 1)
# The fraction of each day that v2 serves. It grows, so that the last day differs from the week before it
# and a nightly gate can tell.
_ROLLOUT = (0.0,) * 21 + (0.1, 0.25, 0.4, 0.5, 0.6, 0.7, 0.95)
_MARKER = ".fourfold-demo"

_COUNTRIES = {"US": 0.3, "BR": 0.22, "GB": 0.13, "DE": 0.11, "IN": 0.09, "FR": 0.07, "MX": 0.05, "JP": 0.03}
_DEVICES = {"android": 0.32, "ios": 0.36, "desktop": 0.26, "tablet": 0.06}
_DEVICES_WHERE_ANDROID_LEADS = {"android": 0.68, "ios": 0.14, "desktop": 0.15, "tablet": 0.03}
_ANDROID_LEADS = ("BR", "IN", "MX")
_CHANNELS = {"checkout": 0.55, "wallet": 0.3, "subscription": 0.15}
_MERCHANTS = {"retail": 0.35, "grocery": 0.25, "digital": 0.2, "travel": 0.12, "gaming": 0.08}
_FRAUD_RATE = 0.03
_UNLABELLED_RATE = 0.005
# How many standard deviations each model sees between fraud and the rest.
_V1_SEPARATION = 3.3
_V2_SEPARATION = 3.45
_PLANTED_SEPARATION = 1.8
_MICROSECONDS_PER_DAY = 86_400_000_000


def write_demo_log(out: Path, rows: int = 1_000_000, seed: int = 0, *, planted: bool = True) -> list[Path]:
    """Write 28 days of predictions under `out`, a file for each day that has rows, and return the files.

    v2 is a little better than v1, except that it misses most fraud in `PLANTED_SLICE` when `planted` is true.
    """
    if rows < 1:
        raise FourfoldError(
            f"The demo needs at least 1 row, but {format_option('rows')} is {rows}. Try "
            f"{format_option('rows', 1_000_000)}.",
            option="rows",
            value=rows,
        )
    if seed < 0:
        raise FourfoldError(f"The demo's seed must be 0 or more, but it is {seed}. Try 0.", option="seed", value=seed)
    files = []
    try:
        _prepare_folder(out)
        for day in range(len(_ROLLOUT)):
            ids = range(rows * day // len(_ROLLOUT), rows * (day + 1) // len(_ROLLOUT))
            if ids:
                file = _get_day_path(out, day)
                file.parent.mkdir(exist_ok=True)
                _generate_payments(day, ids, np.random.default_rng([seed, day]), planted).write_parquet(file)
                files.append(file)
    except OSError as error:
        raise FourfoldError(
            f"Cannot write the demo log in {out}: {summarize_error(error)}. Pass {format_option('out')} with a folder "
            "that you can write to.",
            option="out",
            file=str(out),
        ) from error
    return files


def _get_day_path(out: Path, day: int) -> Path:
    return out / f"day={_FIRST_DAY + timedelta(day)}" / "part-0.parquet"


def _prepare_folder(out: Path) -> None:
    """Mark the folder as the demo's, and remove an earlier demo's files and nothing else."""
    out.mkdir(parents=True, exist_ok=True)
    found = sorted(path.name for path in out.iterdir())
    if found and _MARKER not in found:
        raise FourfoldError(
            f"The demo needs a new or empty folder, but {out} holds {format_values(found, 3)}. Pass another as "
            f"{format_option('out')}.",
            option="out",
            file=str(out),
        )
    (out / _MARKER).write_text("Fourfold wrote the demo log in this folder, and may write it again.\n")
    for day in range(len(_ROLLOUT)):
        file = _get_day_path(out, day)
        file.unlink(missing_ok=True)
        if file.parent.is_dir() and not any(file.parent.iterdir()):
            file.parent.rmdir()


def _draw_values(rng: np.random.Generator, frequencies: Mapping[str, float], rows: int) -> pl.Series:
    return pl.Series(list(frequencies)).gather(rng.choice(len(frequencies), rows, p=list(frequencies.values())))


def _generate_payments(day: int, ids: range, rng: np.random.Generator, planted: bool) -> pl.DataFrame:
    rows = len(ids)
    country = _draw_values(rng, _COUNTRIES, rows)
    device = _draw_values(rng, _DEVICES_WHERE_ANDROID_LEADS, rows).zip_with(
        country.is_in(_ANDROID_LEADS), _draw_values(rng, _DEVICES, rows)
    )
    is_v2 = rng.random(rows) < _ROLLOUT[day]
    is_fraud = rng.random(rows) < _FRAUD_RATE
    in_planted_slice = ((country == PLANTED_SLICE["country"]) & (device == PLANTED_SLICE["device"])).to_numpy()
    score = _generate_scores(rng, is_fraud, is_v2, is_v2 & in_planted_slice & planted)
    # Payments peak in the afternoon.
    time_of_day = (np.sort(rng.triangular(0, 0.65, 1, rows)) * (_MICROSECONDS_PER_DAY - 1)).astype(np.int64)
    return pl.DataFrame(
        {
            "id": np.arange(ids.start, ids.stop) + 1,
            "ts": pl.Series(np.datetime64(_FIRST_DAY + timedelta(day), "us") + time_of_day).dt.replace_time_zone("UTC"),
            "model_version": pl.Series(["v1", "v2"]).gather(is_v2.astype(np.uint32)),
            "country": country,
            "device": device,
            "channel": _draw_values(rng, _CHANNELS, rows),
            "merchant": _draw_values(rng, _MERCHANTS, rows),
            "amount": (0.5 + rng.lognormal(3.5 + 0.6 * is_fraud, 1.0)).round(2),
            "score": score,
            "prediction": score >= 0.5,
            "label": pl.Series(is_fraud).set(pl.Series(rng.random(rows) < _UNLABELLED_RATE), None),
        }
    )


def _generate_scores(
    rng: np.random.Generator, is_fraud: np.ndarray, is_v2: np.ndarray, is_regressed: np.ndarray
) -> np.ndarray:
    """Bayes' rule on normal evidence, so scores are calibrated except where fraud shows less than the model expects."""
    expected = np.where(is_v2, _V2_SEPARATION, _V1_SEPARATION)
    evidence = rng.normal(is_fraud * np.where(is_regressed, _PLANTED_SEPARATION, expected))
    log_odds = np.log(_FRAUD_RATE / (1 - _FRAUD_RATE)) + expected * (evidence - expected / 2)
    return np.asarray(1 / (1 + np.exp(-log_odds)), dtype=np.float32)
