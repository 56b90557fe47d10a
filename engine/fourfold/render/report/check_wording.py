"""How a report names a gate's check, and says where it turned. A check is a row of `GateResults.verdicts`."""

from fourfold.analysis.report.gate_history import GateHistory
from fourfold.analysis.report.report_counts import Row
from fourfold.binding.keys import OVERALL
from fourfold.binding.periods import PERIOD
from fourfold.phrases import pluralize
from fourfold.render.report.formatting import format_metric_name, format_number, format_text
from fourfold.render.report.sentences import Sentence, Words, about, join, link, quote, say, strong

_MAX_ROWS_LENGTH = 80
_MAX_REASON_LENGTH = 300
_GUARD_NAMES = {
    "rows": "the row count",
    "unlabelled": "the unlabelled share",
    "unscored": "the unscored share",
    "age_days": "the age of the log",
    "label_age_days": "the age of the labels",
}


def name_check(check: Row, *, starts_sentence: bool = False) -> Sentence:
    """What was checked and in which rows, as in "recall in country=BR"."""
    metric = _GUARD_NAMES.get(check["metric"]) or format_metric_name(check["metric"] or check["gate"])
    if check["is_ratio"]:
        metric = f"the ratio of {metric}"
    if starts_sentence:
        metric = metric[:1].upper() + metric[1:]
    parts = [quote(metric)]
    if check["segment"] not in (None, OVERALL):
        segment = link(quote(check["segment"], _MAX_ROWS_LENGTH), check.get("slice"))
        parts.append(say("in {slice}", slice=about(segment, check["metric"])))
    if check["candidate"] is not None:
        parts.append(say("for {candidate}", candidate=quote(check["candidate"], _MAX_ROWS_LENGTH)))
    if check["where"] is not None:
        condition = Words(format_text(check["where"], _MAX_ROWS_LENGTH), "code", is_from_log=True)
        parts.append(say("where {condition}", condition=(condition,)))
    if check["store"] is not None:
        parts.append(say("({store})", store=quote(check["store"])))
    return join(parts)


def list_remarks(check: Row) -> str:
    """What sets a failure apart from a plain one, in brackets."""
    remarks = []
    if check["verdict"] == "undecided" and check["is_failing"]:
        remarks.append("undecided, and the gate is strict")
    if check["severity"] == "warn":
        remarks.append("a warning only")
    return f" ({'; '.join(remarks)})" if remarks else ""


def describe_failure(check: Row, *, with_period: bool) -> Sentence:
    return say(
        "{check}{period}{remarks}: {reason}.",
        check=strong(name_check(check, starts_sentence=True)),
        period=f" for {format_text(check[PERIOD])}" if with_period and check[PERIOD] is not None else "",
        remarks=list_remarks(check),
        reason=quote(check["reason"].removesuffix("."), _MAX_REASON_LENGTH),
    )


def format_limit(history: GateHistory) -> str:
    return f"{history.limit:,.0f}" if history.check["metric"] == "rows" else format_number(history.limit)


def describe_turn(history: GateHistory) -> Sentence:
    """Since when the slice has been past its limit, and whether it has come back."""
    turn = history.turn
    if turn is None or turn.periods_since + turn.periods_before == 1:
        return ()
    noun = "judged period" if history.is_from_verdicts else "period"
    has_later_periods = history.line[PERIOD][-1] != history.check[PERIOD]
    extent = f"from then to {format_text(history.check[PERIOD])}" if has_later_periods else "from then on"
    past = f"{'below' if history.is_minimum else 'above'} {format_limit(history)}"
    since = f"{past} in {turn.past_since:,} of {pluralize(turn.periods_since, noun)} {extent}"
    if turn.periods_before:
        earlier = f"{turn.past_before:,}" if turn.past_before else "none"
        template, rest = (
            "It turned on {period}: {rest}.",
            f"{since}, and in {earlier} of the {turn.periods_before:,} before",
        )
    else:
        template, rest = "The first {noun} shown is {period}, and it was {rest}.", since
    sentence = say(template, noun=noun, period=strong(format_text(turn.period)), rest=rest)
    if history.periods_recovered:
        latest = "period" if history.periods_recovered == 1 else pluralize(history.periods_recovered, "period")
        sentence += say(" It is within the limit in the latest {latest}.", latest=latest)
    return sentence
