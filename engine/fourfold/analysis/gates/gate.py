"""A gate: what one [[gate]] table of a job asks for."""

from dataclasses import dataclass
from datetime import timedelta

from fourfold.analysis.comparison.arms import ComparisonSpec
from fourfold.analysis.comparison.groups import GroupSpec
from fourfold.analysis.gates.gate_period import Timing
from fourfold.analysis.gates.guards import Guard, MaxLabelAge, MaxUnlabelled, RequireRows
from fourfold.analysis.gates.limits import Limit, Tolerance
from fourfold.analysis.gates.verdicts import Severity
from fourfold.binding.periods import PeriodRange
from fourfold.formulas.metric import Metric
from fourfold.options.keys import KeyInput, KeyText
from fourfold.store.manifest import ClusterGrouping

DEFAULT_BASELINE_PERIODS = 7


@dataclass(frozen=True)
class Gate:
    """A parsed [[gate]] table. Most fields are its keys, which docs/gates.md describes.

    Attributes:
        comparison: What is compared, where the baseline is a value of the key `on`. With None, it is other periods.
        groups: With `min_ratio`, the groups that `on` and `baseline` name.
        pinned: The periods of the baseline, where the gate names them.
        cluster: Whether it allows for the job's clusters, if it says.
        guards: The guards whose keys the table has.
    """

    name: str
    metrics: tuple[Metric, ...] = ()
    by: tuple[KeyText, ...] = ()
    where: str | None = None
    min_rows: int = 0
    min: float | None = None
    max: float | None = None
    max_drop: float | None = None
    max_change: Tolerance | None = None
    min_ratio: float | None = None
    groups: GroupSpec | None = None
    window: int = 1
    baseline_periods: int | None = None
    baseline_step: timedelta | None = None
    pinned: PeriodRange | None = None
    comparison: ComparisonSpec | None = None
    overdispersion: bool = True
    skip_failed: bool = False
    cluster: bool | None = None
    estimated: bool = False
    calibrate_by: tuple[KeyText, ...] | None = None
    guards: tuple[Guard, ...] = ()
    severity: Severity = "fail"
    strict: bool = False

    @property
    def on(self) -> KeyInput | None:
        return self.comparison.on if self.comparison else None

    @property
    def keys(self) -> tuple[KeyInput, ...]:
        """All the keys that the gate groups by, beside the period."""
        if self.groups is not None:
            return (*self.groups.on, *self.by)
        return self.by if self.on is None else (*self.by, self.on)

    @property
    def named_keys(self) -> tuple[KeyInput, ...]:
        """Those that it groups by, and those that its estimate is calibrated by."""
        return (*self.keys, *(self.calibrate_by or ()))

    @property
    def cluster_grouping(self) -> ClusterGrouping | None:
        """What a job with `cluster` must sum its units by for this gate, if anything."""
        if not self.metrics or self.cluster is False:
            return None
        return ClusterGrouping(tuple(sorted({key.text for key in self.keys})), self.where)

    def get_timing(self, metric: Metric) -> Timing:
        """When one of its metrics is judged. Schedules, baselines and stored verdicts all follow from this."""
        if self.estimated:
            return Timing.ESTIMATE
        return Timing.LABELS if metric.needs_label else Timing.ROWS

    def list_metrics(self, timing: Timing) -> tuple[Metric, ...]:
        """Those of its metrics that are judged at this time."""
        return tuple(metric for metric in self.metrics if self.get_timing(metric) is timing)

    @property
    def change_limits(self) -> list[Limit]:
        """The limits on how far its metrics may move from the baseline."""
        limits = []
        for metric in self.metrics:
            if self.max_drop is not None:
                limits.append(Limit.for_drop(metric, self.max_drop))
            if self.max is not None and metric.family == "drift":
                limits.append(Limit.for_drop(metric, self.max))
            if self.max_change is not None:
                limits.append(Limit.for_change(metric, self.max_change))
        return limits

    @property
    def bounded_metrics(self) -> list[Metric]:
        """The metrics that are held to `min` and `max` with no baseline."""
        has_bounds = self.min is not None or self.max is not None
        return [metric for metric in self.metrics if has_bounds and metric.family != "drift"]

    @property
    def baseline_has_earlier_periods(self) -> bool:
        """With `on`, a named baseline is taken from the judged periods alone, unless the gate asks for more."""
        is_named = self.comparison is not None and self.comparison.baseline is not None
        return not is_named or self.baseline_periods is not None or self.baseline_step is not None

    @property
    def needs_label(self) -> bool:
        """Whether it could check nothing in a log that never has a label."""
        watches_labels = any(isinstance(guard, MaxUnlabelled | MaxLabelAge) for guard in self.guards)
        return watches_labels or any(metric.needs_label for metric in self.metrics)

    @property
    def requires_rows(self) -> bool:
        """Whether the gate has the guard `require_rows`, for which a period with no rows is a failure."""
        return any(isinstance(guard, RequireRows) for guard in self.guards)
