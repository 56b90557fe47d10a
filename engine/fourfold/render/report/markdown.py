"""The top of the page as Markdown, for chat or a pull request."""

import re
from itertools import groupby

from fourfold.analysis.report.report_data import ReportData
from fourfold.render.data_formats import escape_markdown
from fourfold.render.report.display_limits import DisplayLimits
from fourfold.render.report.formatting import format_interval, format_metric_heading, format_number, format_percent
from fourfold.render.report.provenance_section import ProvenanceSection
from fourfold.render.report.sections import build_sections
from fourfold.render.report.sentences import Finding, Sentence, Words, quote, say
from fourfold.render.report.summary_section import SummarySection

# GitHub and chat services make a mention, a link or an emoji of these, whatever is escaped, but not in a code span.
_ACTIVE_TEXT = re.compile(r"@\w|#\d|://|www\.|:[\w+-]*[a-z][\w+-]*:", re.IGNORECASE)


def format_markdown(data: ReportData, provenance: ProvenanceSection) -> str:
    summary = build_sections(data, provenance, DisplayLimits()).summary
    scope = say("{title} · {scope}", title=quote(provenance.title, 120), scope=summary.scope)
    blocks = [
        f"## {_format_sentence(summary.headline.text)}",
        _format_sentence(scope),
        "\n".join(map(_format_finding, summary.findings)),
        _format_metrics(data, summary),
    ]
    return "\n\n".join(filter(None, blocks)) + "\n"


def _format_finding(finding: Finding) -> str:
    first, *others = map(_format_sentence, finding.lines)
    if not others:
        return f"- **{finding.heading}:** {first}"
    return "\n".join([f"- **{finding.heading}**", *(f"  - {line}" for line in (first, *others))])


def _format_metrics(data: ReportData, summary: SummarySection) -> str:
    assert data.settings.ci is not None
    lines = [
        f"| Metric | Value | {format_percent(data.settings.ci)} interval | Meaning |",
        "| --- | ---: | --- | --- |",
    ]
    for name, tile in summary.tiles.items():
        cells = [format_metric_heading(name), format_number(data.overall[name]), format_interval(data.overall, name)]
        lines.append(f"| {' | '.join(map(_format_text, (*cells, tile.reading)))} |")
    return "\n".join(lines)


def _format_sentence(sentence: Sentence) -> str:
    runs = groupby(sentence, key=lambda words: words.style)
    text = "".join(_format_words(Words("".join(words.text for words in run), style)) for style, run in runs)
    # At the start of a line, these would begin a heading or a list.
    return re.sub(r"^(\s*\d*)([#+.)-])(?=[\s#])", r"\1\\\2", text)


def _format_words(words: Words) -> str:
    if words.style == "code":
        return _format_code(words.text)
    text = _format_text(words.text)
    return f"**{text.strip()}**" if words.style == "strong" and text.strip() else text


def _format_text(text: str) -> str:
    runs = re.split(r"(\s+)", text)
    return "".join(_format_code(run) if _ACTIVE_TEXT.search(run) and "|" not in run else _escape(run) for run in runs)


def _escape(text: str) -> str:
    return escape_markdown(text).replace("@", "@\N{WORD JOINER}")


def _format_code(text: str) -> str:
    """A code span. Its fence is longer than any run of backticks in it."""
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    padding = " " if "`" in text else ""
    return f"{fence}{padding}{text}{padding}{fence}"
