"""All of a report's sections. The summary comes last, since it leads with what the others found."""

from collections.abc import Sequence
from dataclasses import dataclass

from fourfold.analysis.report.report_data import ReportData
from fourfold.render.report.comparison_section import ComparisonSection, build_comparison_sections
from fourfold.render.report.disparity_section import DisparitySection, build_disparity_section
from fourfold.render.report.display_limits import DisplayLimits
from fourfold.render.report.drift_section import DriftSection, build_drift_section
from fourfold.render.report.estimate_section import EstimateSection, build_estimate_section
from fourfold.render.report.gate_section import GateSection, build_gate_section
from fourfold.render.report.leaderboard_section import LeaderboardSection, build_leaderboard_section
from fourfold.render.report.matrix_section import MatrixSection, build_matrix_section
from fourfold.render.report.page_slices import PageSlices
from fourfold.render.report.provenance_section import ProvenanceSection
from fourfold.render.report.score_section import ScoreSection, build_score_section
from fourfold.render.report.slice_section import SliceSection, build_slice_section
from fourfold.render.report.summary_section import SummarySection, build_summary_section
from fourfold.render.report.trend_section import TrendSection, build_trend_section


@dataclass(frozen=True)
class Sections:
    """The templates know each by its name here. One that the data cannot fill is None."""

    summary: SummarySection
    gates: GateSection | None
    matrix: MatrixSection | None
    trends: TrendSection | None
    slices: SliceSection | None
    scores: ScoreSection | None
    comparisons: Sequence[ComparisonSection]
    leaderboard: LeaderboardSection | None
    estimates: EstimateSection | None
    drift: DriftSection | None
    disparities: DisparitySection | None
    page_slices: PageSlices


def build_sections(data: ReportData, provenance: ProvenanceSection, limits: DisplayLimits) -> Sections:
    page_slices = PageSlices(data, limits)
    gates = build_gate_section(data, limits)
    comparisons = build_comparison_sections(data, page_slices, limits)
    leaderboard, disparities = build_leaderboard_section(data), build_disparity_section(data)
    estimates, drift = build_estimate_section(data, limits), build_drift_section(data, page_slices, limits)
    findings = [section.finding for section in (leaderboard, estimates, drift, disparities) if section is not None]
    summary = build_summary_section(data, provenance, gates, comparisons, findings)
    named_slices = summary.list_named_slices()
    for chosen in named_slices:
        page_slices.add(chosen, is_named=True)
    return Sections(
        summary=summary,
        gates=gates,
        matrix=build_matrix_section(data, limits),
        trends=build_trend_section(data, page_slices),
        slices=build_slice_section(data, page_slices, named_slices, limits),
        scores=build_score_section(data),
        comparisons=comparisons,
        leaderboard=leaderboard,
        estimates=estimates,
        drift=drift,
        disparities=disparities,
        page_slices=page_slices,
    )
