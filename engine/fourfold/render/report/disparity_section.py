"""The section "Disparities": the widest gap between the groups of each key. It says what differs, and judges nobody."""

from collections.abc import Sequence
from dataclasses import dataclass

from fourfold.analysis.report.key_disparities import FLAG_RATE, MAX_GROUPS, Gap, GroupValue, KeyGaps
from fourfold.analysis.report.report_counts import Slice
from fourfold.analysis.report.report_data import ReportData
from fourfold.render.report.formatting import MAX_KEY_LENGTH, format_metric_heading, format_number, format_text
from fourfold.render.report.sentences import Finding, Sentence, about, link, name_slice, quote, say, strong

# Enough rows make the slightest gap clear, so a finding takes one that is surely at least this wide.
_NOTABLE_GAP = 0.05
_MAX_FINDINGS = 2
_MAX_KEYS = 4
_FOUR_FIFTHS = {"fail": "under four fifths", "pass": "at least four fifths", "undecided": "four fifths undecided"}


@dataclass(frozen=True)
class DisparitySection:
    by_key: Sequence[KeyGaps]
    has_flag_rate: bool
    left_out: str
    warnings: Sequence[str]
    finding: Finding | None

    @staticmethod
    def name_group(key: str, gap: Gap, group: GroupValue) -> Sentence:
        return about(link(quote(group.group, MAX_KEY_LENGTH), Slice((key,), (group.group,))), gap.metric.name)

    @staticmethod
    def describe_four_fifths(gap: Gap) -> str:
        """The rule is about who is selected, so only the flag rate gets its verdict."""
        return _FOUR_FIFTHS[gap.four_fifths] if gap.metric is FLAG_RATE else ""


def build_disparity_section(data: ReportData) -> DisparitySection | None:
    disparities = data.disparities
    if disparities is None or data.has_no_verdict:
        return None
    by_key, later = disparities.by_key[:_MAX_KEYS], disparities.by_key[_MAX_KEYS:]
    left_out = []
    if disparities.keys_left_out:
        left_out.append(f"{_list_keys(disparities.keys_left_out)}, with over {MAX_GROUPS} groups")
    if later:
        left_out.append(f"{_list_keys([each.key for each in later])}, beyond the first {_MAX_KEYS} keys")
    return DisparitySection(
        by_key=by_key,
        has_flag_rate=any(gap.metric is FLAG_RATE for each in by_key for gap in each.gaps),
        left_out="; ".join(left_out),
        warnings=disparities.warnings,
        finding=_build_finding(by_key),
    )


def _list_keys(keys: Sequence[str]) -> str:
    return ", ".join(format_text(key, MAX_KEY_LENGTH) for key in keys)


def _build_finding(by_key: Sequence[KeyGaps]) -> Finding | None:
    """The surest wide gaps in the model's errors. Flag rates differ wherever base rates do, so they come last."""
    gaps = [(each, gap) for each in by_key for gap in each.gaps]
    errors = [(each, gap) for each, gap in gaps if gap.metric.needs_label]
    notable = [(each, gap) for each, gap in errors or gaps if (gap.figures["gap_low"] or 0) >= _NOTABLE_GAP]
    surest = sorted(notable, key=lambda pair: -pair[1].figures["gap_low"])[:_MAX_FINDINGS]
    return Finding("Disparities", "plain", [_describe_gap(*pair) for pair in surest]) if surest else None


def _describe_gap(key_gaps: KeyGaps, gap: Gap) -> Sentence:
    """The extremes are often tiny groups, so the two largest stand in where they are half the sure gap apart."""

    def describe(group: GroupValue) -> Sentence:
        name = name_slice(Slice((key_gaps.key,), (group.group,)))
        return say("{value} for {name}", value=strong(format_number(group.value)), name=about(name, gap.metric.name))

    least = gap.figures["gap_low"]
    names_largest = bool(gap.largest) and 2 * (gap.largest[0].value - gap.largest[1].value) >= least
    higher, lower = gap.largest if names_largest else (gap.highest, gap.lowest)
    return say(
        "{metric} differs by {key}: {higher} and {lower}{which}. Of any two, the widest gap is at least {least}.",
        metric=format_metric_heading(gap.metric.name),
        key=quote(key_gaps.key, MAX_KEY_LENGTH),
        higher=describe(higher),
        lower=describe(lower),
        which=", the two largest groups" if names_largest else "",
        least=format_number(least),
    )
