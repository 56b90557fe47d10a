"""From changes to `pass`, `fail` or `undecided`, corrected over all the checks that are judged together."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from math import inf

import polars as pl

from fourfold.analysis.comparison import estimates as e
from fourfold.analysis.results import SIZE
from fourfold.errors import FourfoldError
from fourfold.formulas.metric import Measures, Metric
from fourfold.formulas.ranking import has_interval
from fourfold.formulas.significance import alpha_of, holm, normal_tail
from fourfold.ir.to_polars import col
from fourfold.options.settings import number
from fourfold.store import VERDICT_TYPES

# A model that flags nothing fails once its positives rule out even this recall, or the baseline's if that is lower.
LEAST_RECALL = 0.25

drop_size = number("a worsening from 0 up, such as 0.02", lambda drop: 0 <= drop < inf)

_SCORE, _IS_CLEAR, _FINDING = "ff_standard_score", "ff_is_clear", "ff_finding"


@dataclass(frozen=True)
class Limit:
    """A metric may move the wrong `way` (1 up, -1 down) from its reference by `tolerance`; a bound has none."""

    metric: Metric
    way: int
    tolerance: float | None = None

    @classmethod
    def on_drop(cls, metric: Metric, tolerance: float) -> "Limit":
        return cls(metric, 1 if metric.best == "low" else -1, tolerance)


def check_drop(metric: Metric, drop: float, option: str) -> None:
    if drop >= metric.range[1] - metric.range[0]:
        raise FourfoldError(f"{metric.name} cannot worsen by more than {option} {drop:g}. Two points are 0.02.")


def check_judgeable(measures: Measures, option: str, *, needs_direction: bool) -> None:
    for metric in measures.metrics:
        if not has_interval(metric) or (metric.family == "ranking" and measures.average not in (None, "none")):
            raise FourfoldError(
                f"{option} weighs the evidence, and {metric.name} has no interval to weigh. Gate on a count metric or "
                f'a binary roc_auc, or test the plain value with `fourfold evaluate --require "{metric.name}'
                f'{"<=" if metric.best == "low" else ">="}0.5"`.'
            )
        if needs_direction and metric.best is None:
            raise FourfoldError(
                f"{option} needs a metric that can worsen, and {metric.name} is better neither high nor low. "
                "Hold it within a gate's min and max instead."
            )


def figure(value: pl.Expr) -> pl.Expr:
    """A number as a reason shows it."""
    return pl.when(value.abs() < 0.01).then(value.round_sig_figs(2)).otherwise(value.round(3)).cast(pl.String)


def segment(keys: Sequence[str], grouping: pl.Expr | None = None) -> pl.Expr:
    """A slice as text, such as `country=BR, device=ios`. `grouping` names the keys that apply to each row."""
    parts = []
    for key in keys:
        part = pl.lit(f"{key.removeprefix('ff_')}=") + col(key).cast(pl.String).fill_null("(null)")
        part = part.str.replace(r"(:[0-9]{2})\.0{6}$", "${1}")
        is_named = (
            grouping is None or key.startswith("ff_") or ("," + grouping + ",").str.contains(f",{key},", literal=True)
        )
        parts.append(pl.when(is_named).then(part))
    return (
        pl.concat_str(parts, separator=", ", ignore_nulls=True).replace("", "overall") if parts else pl.lit("overall")
    )


def _stuck(limit: Limit, z: float) -> tuple[pl.Expr, pl.Expr]:
    """The standard score against a model that gives one answer to all, and what it does, in words."""
    flags_nothing = pl.col(e.RECALL).fill_null(1.0) == 0

    def missed(positives: str, negatives: str) -> pl.Expr:
        return pl.when(flags_nothing).then(pl.col(positives)).otherwise(pl.col(negatives))

    rows = missed(e.POSITIVES, e.NEGATIVES)
    earlier = missed(e.before(e.RECALL), e.before(e.SPECIFICITY))
    earlier_rows = missed(e.before(e.POSITIVES), e.before(e.NEGATIVES))
    # Wilson's upper limit for none out of `rows`, beside the baseline's own uncertainty.
    expected = pl.min_horizontal(earlier, LEAST_RECALL)
    spread = (z * z * expected * (1 - expected) / earlier_rows).fill_nan(None)
    reach = ((z * z / (rows + z * z)) ** 2 + pl.when(earlier.is_not_null()).then(spread).fill_null(0.0)).sqrt()
    # With one answer for all, a metric is as bad as it gets, or no better than chance.
    is_worse = limit.way == (1 if limit.metric.best == "low" else -1)
    collapsed = limit.metric.range[1] if limit.metric.best == "low" else 0.0
    would_fail = (collapsed - pl.col(e.before(e.VALUE))) * limit.way > (limit.tolerance or 0.0)
    count = rows.round().cast(pl.Int64)
    words = (
        pl.when(flags_nothing)
        .then(pl.format("nothing was flagged, among {} positive", count))
        .otherwise(pl.format("everything was flagged, among {} negative", count))
    ) + pl.when(count == 1).then(pl.lit("")).otherwise(pl.lit("s"))
    return pl.when(pl.col(e.STUCK) & would_fail & is_worse).then(z * expected / reach), words


def checks(changes: pl.DataFrame, limit: Limit, z: float) -> pl.DataFrame:
    """Add the evidence on each change, all but the correction."""
    metric, tolerance = limit.metric, limit.tolerance or 0.0
    value, reference = pl.col(e.VALUE), pl.col(e.before(e.VALUE))
    worsening = limit.way * pl.col(e.CHANGE)
    less, more = (pl.col(e.FALL), pl.col(e.CLIMB))[:: limit.way]
    score = pl.when(worsening > tolerance).then(z * (worsening - tolerance) / less).when(less.is_not_null()).then(-1.0)
    stuck_score, stuck_words = _stuck(limit, z)
    ends = [figure((value + sign * pl.col(reach)).clip(*metric.range)) for sign, reach in ((-1, e.DOWN), (1, e.RISE))]
    if limit.tolerance is None:
        bound = "maximum" if limit.way > 0 else "minimum"
        finding = pl.format(f"{{}} [{{}}, {{}}] against a {bound} of {{}}", figure(value), *ends, reference)
    else:
        finding = pl.format(
            f"{{}} to {{}}, worse by {{}} [{{}}, {{}}] where {tolerance:g} is allowed",
            *map(figure, (reference, value, worsening, worsening - less, worsening + more)),
        )
        improved = pl.format("{} to {}, at worst a drop of {}", *map(figure, (reference, value, worsening + more)))
        finding = (
            pl.when(worsening + more <= 0)
            .then(pl.format("{} to {}, and surely no worse", figure(reference), figure(value)))
            .when(worsening <= 0)
            .then(improved)
            .otherwise(finding)
        )
    doubt = (
        pl.when((pl.col(SIZE) == 0) & value.is_null())
        .then(pl.lit("no labelled rows"))
        .when(pl.col(e.STUCK))
        .then(stuck_words)
        .when(value.is_null())
        .then(pl.lit(f"undefined: {metric.undefined}"))
        .when(pl.col(e.before(SIZE)) == 0)
        .then(pl.lit("no labelled rows in the baseline"))
        .otherwise(pl.lit(f"undefined in the baseline: {metric.undefined}"))
    )
    return changes.with_columns(
        pl.coalesce(score, stuck_score).alias(_SCORE),
        (worsening + more <= tolerance).alias(_IS_CLEAR),
        pl.coalesce(finding, doubt).alias(_FINDING),
        (worsening + more).alias("ff_possible_drop"),
    )


def labelled(checked: pl.DataFrame, gate: str, period: date | None, segments: pl.Expr) -> pl.DataFrame:
    """Checks without their keys, so that those of different gates can be stacked."""
    return checked.with_columns(ff_segment=segments).select(
        _SCORE,
        _IS_CLEAR,
        gate=pl.lit(gate),
        period=pl.lit(period),
        segment="ff_segment",
        metric=e.METRIC,
        value=e.VALUE,
        reference=e.before(e.VALUE),
        reason=_FINDING,
        rows=SIZE,
        possible_drop="ff_possible_drop",
    )


def decided(stacked: pl.DataFrame, z: float) -> pl.DataFrame:
    """The verdicts, in the checks' order. A fail needs Holm's rejection and an interval wholly past the limit."""
    score = stacked[_SCORE]
    p = normal_tail(score.clip(lower_bound=0.0)).zip_with(score.fill_null(0.0) >= 0, pl.Series([1.0]))
    fails = holm(p, alpha_of(z)) & (score > z).fill_null(False)
    verdict = pl.when(fails).then(pl.lit("fail")).when(_IS_CLEAR).then(pl.lit("pass")).otherwise(pl.lit("undecided"))
    chance = pl.when((score > z) & ~fails).then(pl.lit(f", but among {p.count():,} checks that could be chance"))
    return stacked.with_columns(
        p.alias("p_value"), verdict=verdict, reason=pl.concat_str("reason", chance, ignore_nulls=True)
    ).select(list(VERDICT_TYPES))


def has_failed(verdicts: pl.DataFrame, strict: bool = False) -> bool:
    """Whether these verdicts mean exit status 1."""
    return bool(verdicts["verdict"].is_in(["fail", *["undecided"] * strict]).any())
