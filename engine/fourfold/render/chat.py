"""A run as a message for Slack and the services that take its webhooks."""

import html
import re
from collections.abc import Mapping, Sequence
from typing import Any

import polars as pl

from fourfold.analysis.gates.changes import VerdictChanges
from fourfold.analysis.gates.verdicts import has_failed
from fourfold.errors import FourfoldError
from fourfold.render.escaping import escape_controls
from fourfold.render.verdict_wording import describe_conclusion, describe_verdict

_MAX_LINES = 10
_MAX_LINE_LENGTH = 400
# Slack pings only for <!channel>, but Mattermost and Rocket.Chat do for the plain word.
_PING = re.compile(r"@(?=(all|channel|everyone|here)\b)", re.IGNORECASE)


def format_run_message(
    job_name: str, verdicts: pl.DataFrame, changes: VerdictChanges, warnings: Sequence[str], failed_before: bool
) -> str:
    """What is newly failing, still failing and recovered. `failed_before` is whether the last run had an error."""
    status = "OK"
    if has_failed(verdicts):
        status = "FAIL"
    elif changes.failing or warnings:
        status = "WARN"
    lines = [_escape(f"{status}  Fourfold job {job_name}: {describe_conclusion(verdicts)}")]
    if failed_before:
        lines.append("The run itself has recovered.")
    checks = {
        "Newly failing": changes.newly_failing,
        "Still failing": changes.still_failing,
        "Undecided since it failed": changes.not_recovered,
        "Recovered": changes.recovered,
        "No longer checked": changes.gone,
    }
    for heading, table in checks.items():
        lines += _format_list(heading, [_describe(check) for check in table.head(_MAX_LINES).to_dicts()], table.height)
    lines += _format_list("Warnings", warnings[:_MAX_LINES], len(warnings))
    return "\n".join(lines)


def format_error_message(job_name: str, error: Exception) -> str:
    first_line = str(error).partition("\n")[0]
    cause = first_line if isinstance(error, FourfoldError) else f"{type(error).__name__}: {first_line}"
    return _escape(f"ERROR  Fourfold job {job_name}: the run itself failed. {cause}")


def join_messages(messages: Sequence[str]) -> str:
    return "\n\n".join(messages)


def _describe(check: Mapping[str, Any]) -> str:
    if "verdict" not in check:
        return f"{check['gate']}: {check['metric']} in {check['segment']}"
    remarks = []
    if check["verdict"] == "undecided":
        remarks.append("undecided")
    if check["severity"] == "warn":
        remarks.append("a warning only")
    text = f"{check['gate']}: {describe_verdict(check, with_period=True)}"
    return f"{text} ({', '.join(remarks)})" if remarks else text


def _format_list(heading: str, items: Sequence[str], total: int) -> list[str]:
    if not total:
        return []
    lines = [f"{heading}:", *(f"• {_escape(item)}" for item in items)]
    if total > len(items):
        lines.append(f"• … and {total - len(items):,} more")
    return lines


def _escape(text: str) -> str:
    """Keep text from a log from becoming a link, a ping or a line of its own."""
    if len(text) > _MAX_LINE_LENGTH:
        text = text[:_MAX_LINE_LENGTH] + "…"
    text = html.escape(escape_controls(text), quote=False)
    return _PING.sub("@\N{WORD JOINER}", text)
