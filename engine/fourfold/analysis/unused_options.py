"""An option that is accepted has an effect, or a note says why it has none. Those notes are here, except for
the ones about file formats, which `binding.open_log` gives.

Only options in `Settings.given` get one, so settings that Fourfold builds for itself never do. Nor does an option that
asks for what happens anyway, such as `approximate` when a store is ranked.
"""

from collections.abc import Iterable

from fourfold.binding.decision import PredictionColumn
from fourfold.binding.task import Binary, asks_for_classes
from fourfold.counts.spec import RequiredStats, choose_kept_stats
from fourfold.counts.tally import Counts
from fourfold.formulas.catalogue import parse_metrics
from fourfold.formulas.metric import MetricSpec
from fourfold.front_end import format_option
from fourfold.notes import note
from fourfold.options.settings import Settings
from fourfold.options.table import CountTableOptions, FileOptions, LateLabelOptions, RunningOptions
from fourfold.phrases import join_words

# The options that say how to read rows, and how to run the scan of them.
_SCAN_OPTIONS = (*FileOptions.__annotations__, *RunningOptions.__annotations__)


def note_unused_on_counted_log(settings: Settings, stats: RequiredStats, tally: Counts) -> None:
    """Note the options that played no part in counting a log into this tally."""
    _note_unused_score_options(settings, stats, tally)
    spec = tally.spec
    reads_score = stats.score_needed_for or stats.score_grid or len(spec.scores) > 1
    if isinstance(spec.decision, PredictionColumn) and not reads_score:
        _note_unused(settings, ["score"], f"{spec.decision.column!r} holds the prediction, and no metric needs a score")


def note_unused_on_counts(settings: Settings, stats: RequiredStats, tally: Counts, noun: str) -> None:
    """Note the options that do not apply where a tally stands in for the log. `noun` is "tally" or "store"."""
    note_unused_aging_options(settings)
    if tally.spec.late_labels is None or tally.spec.late_labels.negative_after is None:
        note_unused_without_provisional(settings)
    _note_unused(settings, _SCAN_OPTIONS, f"a {noun} holds only counts, so no rows are read")
    _note_unused(settings, CountTableOptions.__annotations__, f"a {noun} is read as it is")
    _note_unused_score_options(settings, stats, tally)
    spec = tally.spec
    if _has_score_grid(tally) and spec.score_digits != settings.score_digits:
        _note_unused(settings, ["score_digits"], f"the {noun} holds scores binned to {spec.score_digits} digits")
    # A metric merges calibration bins to the number that it is given, but a tally of a tally keeps them as they are.
    is_copied = stats == choose_kept_stats(settings)
    if is_copied and _uses_bins(settings, stats, tally) and spec.calibration_bins != settings.bins:
        _note_unused(settings, ["bins"], f"the {noun} keeps its {spec.calibration_bins} calibration bins")


def note_unused_on_pairs(settings: Settings) -> None:
    """Note the options that a paired comparison has no use for."""
    _note_unused(settings, ["approximate", "score_digits", "bins"], "a paired comparison never bins scores")


def note_unused_without_log(settings: Settings) -> None:
    """Note the options that play no part in a query that is printed for a table alone."""
    unused = [*_SCAN_OPTIONS, *LateLabelOptions.__annotations__]
    _note_unused(settings, unused, "the query is only printed, and no log is read")
    _note_unused(settings, ["score_digits"], "the query ranks scores exactly")
    if not any(metric.needs_calibration_bins for metric in parse_metrics(settings).metrics):
        _note_unused(settings, ["bins"], "nothing uses calibration bins")


def note_unused_by_metrics(settings: Settings, metric_spec: MetricSpec) -> None:
    """Note the options that none of the requested metrics reads."""
    if not metric_spec.filter_family("count", "prediction"):
        _note_unused(settings, ["zero_division"], "it applies only to count metrics, such as precision")


def note_unused_without_verdict(settings: Settings) -> None:
    reason = f"only {format_option('require')} leaves provisional periods out"
    _note_unused(settings, ["include_provisional"], reason)


def note_unused_without_provisional(settings: Settings) -> None:
    _note_unused(
        settings, ["include_provisional"], f"with no {format_option('negative_after')}, no period is provisional"
    )


def note_unused_aging_options(settings: Settings) -> None:
    if settings.negative_after is not None:
        return
    negative_after, last = format_option("negative_after"), format_option("last")
    _note_unused(
        settings,
        ["period"],
        f"it only dates rows for {negative_after} and {last}. To slice by period, use {format_option('by')}",
    )
    _note_unused(
        settings,
        ["as_of"],
        f"it only ages rows for {negative_after} and ends {last}. To choose dates, use {format_option('where')}",
    )


def _note_unused_score_options(settings: Settings, stats: RequiredStats, tally: Counts) -> None:
    spec = tally.spec
    chose_a_score = bool(settings.score) and spec.scores != settings.score
    if isinstance(spec.task, Binary) and not asks_for_classes(settings) and not (spec.list_lengths or chose_a_score):
        _note_unused(
            settings, ["classes"], f"the task is binary. To average its classes, add {format_option('average')}"
        )
    if not (stats.score_grid and tally.spec.scores):
        _note_unused(settings, ["approximate"], "no scores are ranked")
    if not _has_score_grid(tally):
        _note_unused(settings, ["score_digits"], "no binned scores are used")
    if not _uses_bins(settings, stats, tally):
        _note_unused(settings, ["bins"], "nothing uses calibration bins")


def _has_score_grid(tally: Counts) -> bool:
    return (tally.has_table("scores") or tally.has_table("tag_scores")) and tally.spec.score_digits > 0


def _uses_bins(settings: Settings, stats: RequiredStats, tally: Counts) -> bool:
    return tally.has_table("bands") and stats.calibration_bins == settings.bins


def _note_unused(settings: Settings, names: Iterable[str], reason: str) -> None:
    """Note those of these options that were given. One that was switched off, or cleared since, asks for nothing."""
    values = {name: getattr(settings, name) for name in names if name in settings.given}
    unused = [format_option(name) for name, value in values.items() if value is not None and value is not False]
    if len(unused) == 1:
        note(f"{unused[0]} has no effect here: {reason}.")
    elif unused:
        note(f"{join_words(unused)} have no effect here: {reason}.")
