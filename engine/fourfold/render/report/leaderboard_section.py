"""The section "Models": a leaderboard for each metric, with each model's paired difference from the first."""

from collections.abc import Sequence
from dataclasses import dataclass

from fourfold.analysis.report.leaderboard import Leaderboard
from fourfold.analysis.report.report_counts import Row
from fourfold.analysis.report.report_data import ReportData
from fourfold.formulas.columns import MODEL
from fourfold.formulas.metric import Metric
from fourfold.render.report.emphasis import choose_lead_metric, count_rows
from fourfold.render.report.formatting import format_change, format_metric_name
from fourfold.render.report.sentences import Finding, Sentence, give_figure, give_interval, quote, say, strong


@dataclass(frozen=True)
class Entry:
    """A model's row of `evaluate`, and its row of `compare` if it has one."""

    model: str
    row: Row
    difference: Row | None

    @property
    def change(self) -> str:
        """The difference as text. Pairing makes tiny ones clear, and those must not read as 0."""
        change = self.difference["change"] if self.difference else None
        return format_change(change, 4 if change and round(change, 3) == 0 else 3)


@dataclass(frozen=True)
class Ranking:
    metric: Metric
    # The best first, or the highest where the metric has no direction.
    entries: Sequence[Entry]

    @property
    def has_uneven_rows(self) -> bool:
        """Whether the models are judged on different numbers of rows."""
        return len({count_rows(entry.row, self.metric) for entry in self.entries}) > 1


@dataclass(frozen=True)
class LeaderboardSection:
    first_model: str
    # That of the lead metric is first.
    rankings: Sequence[Ranking]
    finding: Finding | None


def build_leaderboard_section(data: ReportData) -> LeaderboardSection | None:
    board = data.leaderboard
    if board is None:
        return None
    lead = choose_lead_metric(board.metrics)
    rankings = [_rank(board, metric) for metric in sorted(board.metrics, key=lambda metric: metric != lead)]
    first = board.table[MODEL][0]
    of_first = say("The rest of this report is of {model} alone.", model=strong(quote(first)))
    lines = [*_describe_leader(rankings[0], first), of_first]
    return LeaderboardSection(first, rankings, Finding("Models", "plain", lines))


def _rank(board: Leaderboard, metric: Metric) -> Ranking:
    paired = [] if board.differences is None else board.differences.filter(metric=metric.name).to_dicts()
    differences = {row[MODEL]: row for row in paired}
    rows = board.table.to_dicts()
    defined = [row for row in rows if row[metric.name] is not None]
    defined.sort(key=lambda row: row[metric.name], reverse=metric.best != "low")
    ordered = [*defined, *(row for row in rows if row[metric.name] is None)]
    return Ranking(metric, [Entry(row[MODEL], row, differences.get(row[MODEL])) for row in ordered])


def _describe_leader(ranking: Ranking, first: str) -> list[Sentence]:
    """The top of a ranking, and how it stands to the first model or, if it is the first, the runner-up to it."""
    metric, (leader, runner_up, *_) = ranking.metric, ranking.entries
    if leader.row[metric.name] is None:
        return []
    is_tied = leader.row[metric.name] == runner_up.row[metric.name]
    line = say(
        "Of {count} models, {model} {has} the {extreme} {metric}, {figure}.",
        count=f"{len(ranking.entries):,}",
        model=strong(quote(leader.model)),
        has="shares" if is_tied else "has",
        extreme="lowest" if metric.best == "low" else "highest",
        metric=format_metric_name(metric.name),
        figure=give_figure(leader.row, metric.name),
    )
    other = runner_up if leader.model == first else leader
    difference = other.difference
    if difference is None or difference["p_value"] is None:
        return [line]
    if difference["verdict"] == "unclear":
        template = " On the same rows, {model} differs from {first} by {change}, which could be chance."
    else:
        template = " On the same rows, {model} is {verdict} than {first}, with a difference of {change}."
    change = say("{change}", change=other.change) + give_interval(difference, "change")
    verdict = difference["verdict"]
    return [line + say(template, model=quote(other.model), first=quote(first), verdict=verdict, change=change)]
