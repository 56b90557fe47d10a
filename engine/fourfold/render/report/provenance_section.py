"""The section "What was read": the log, the options, the notes, and the command that makes the page again."""

import os
import re
import shlex
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from fourfold.analysis.report.report_data import ReportData
from fourfold.binding.decision import FixedThreshold, HighestScore, PredictionColumn, get_prediction_column
from fourfold.front_end import format_flag
from fourfold.options.checks import split_list
from fourfold.options.keys import split_named_sql
from fourfold.render.escaping import escape_controls
from fourfold.render.report.formatting import format_threshold
from fourfold.version import __version__

_LINE_WIDTH = 88
# For these options True is a label or a key's value, and not a switch that is on.
_VALUE_OPTIONS = ("positive", "negative", "baseline", "candidate")
# These take their values as one list with commas, where none of them needs quoting.
_COMMA_LIST_OPTIONS = ("by", "metrics")
# These do not repeat, so their columns always go in one list.
_COLUMN_LIST_OPTIONS = ("label", "prediction")


@dataclass(frozen=True)
class ProvenanceSection:
    # The page's name.
    title: str
    # Without credentials. A log in memory has none.
    paths: Sequence[str]
    where: str | None
    label: str
    # The column that has the predictions, or else how rows are decided, in words.
    prediction_column: str | None
    decision: str
    # The other columns that were read, by heading.
    columns: Mapping[str, str]
    timezone: str
    notes: Sequence[str]
    made_at: datetime
    version: str
    command: str

    def format_option(self, name: str) -> str:
        """An option, as the page's own command would take it."""
        return format_flag(name) if self.paths else f"{name}="

    def format_evaluate_call(self, **options: str) -> str:
        """A call of `evaluate`, in the shell or in Python as the page's own command is."""
        if self.paths:
            return " ".join(["fourfold evaluate", *_format_flags(options)])
        return f"ff.evaluate({', '.join(['log', *_format_keywords(options)])})"


def build_provenance_section(
    data: ReportData, output: str, options: Mapping[str, Any], title: str | None
) -> ProvenanceSection:
    spec = data.spec
    paths = [_format_value(path) for path in data.paths]
    prediction = get_prediction_column(spec.decision)

    def show(option: str, texts: Iterable[str]) -> str:
        """Arrays go by their names alone, without the columns that they were put in."""
        return ", ".join(map(_get_name, texts) if options.get(option) is ... else texts)

    def show_list(option: str, text: str) -> str:
        return show(option, split_list(text)) if options.get(option) is ... else text

    columns = {
        "Score": show("score", spec.scores),
        "Weight": spec.weight,
        "Count": spec.count,
        "Cluster": spec.cluster,
        "Keys": show("by", [key.text for key in spec.keys]),
    }
    return ProvenanceSection(
        title=title or data.settings.table or _choose_title(paths),
        paths=paths,
        where="A mask or a Polars expression" if options.get("where") is ... else data.where,
        label=show_list("label", spec.label),
        prediction_column=prediction and show_list("prediction", prediction),
        decision=_describe_decision(data),
        columns={heading: text for heading, text in columns.items() if text},
        timezone=spec.timezone,
        notes=[message.text for message in dict.fromkeys(data.messages) if not message.is_warning],
        made_at=datetime.now(UTC),
        version=__version__,
        command=format_report_command(data.paths, output, {**options, "title": title}),
    )


def _get_name(text: str) -> str:
    named = split_named_sql(text)
    return text if named is None else named.name


def _choose_title(paths: Sequence[str]) -> str:
    """The last part of the first path that is a name, and not a pattern or dots."""
    parts = re.split(r"[/\\]", paths[0]) if paths else []
    names = [part for part in parts if part.strip(".-") and "*" not in part]
    others = f" and {len(paths) - 1:,} more" if len(paths) > 1 else ""
    return names[-1] + others if names else "Evaluation"


def _describe_decision(data: ReportData) -> str:
    match data.spec.decision:
        case PredictionColumn():
            return ""
        case HighestScore():
            return "The class with the highest score"
        case FixedThreshold() if data.overall["n"] and data.overall.get("tp") is None:
            # The scores leave 0..1, so the default threshold was not applied.
            return "None: the scores are only ranked"
        case FixedThreshold(value):
            return f"A score of at least {format_threshold(value)}"
    return "The score, at each row's own threshold"


def format_report_command(paths: Sequence[str], output: str, options: Mapping[str, Any]) -> str:
    """The command line that makes the page or, for a log in memory, the call in Python.

    An option that was an array is `...`, and `log` is None if the call had only arrays.
    """
    given = {
        name: value.tolist() if hasattr(value, "tolist") else value  # As in classes=model.classes_.
        for name, value in options.items()
        if value is not None and value is not False
    }
    if not paths:
        keywords = [f"{keyword}," for keyword in _format_keywords(given)]
        first, *others = [*([] if "log" in options else ["log,"]), *keywords, f"output={output!r})"]
        return _wrap_words([f"ff.report({first}", *others], line_end="")
    logs = [shlex.quote(_format_value(path)) for path in paths]
    flags = _format_flags({**given, "output": output})
    return _wrap_words(["fourfold report", *logs, *flags], line_end=" \\")


def _format_keywords(options: Mapping[str, Any]) -> list[str]:
    keywords = []
    for name, value in options.items():
        literal: object
        if isinstance(value, int | float):
            literal = value
        elif isinstance(value, list | tuple | set):
            literal = [_format_value(item) for item in value]
        else:
            literal = _format_value(value)
        keywords.append(f"{name}=..." if value is ... else f"{name}={literal!r}")
    return keywords


def _format_flags(options: Mapping[str, Any]) -> list[str]:
    flags = []
    for name, value in options.items():
        if value is True and name not in _VALUE_OPTIONS:
            flags.append(format_flag(name))
            continue
        items = value if isinstance(value, list | tuple | set) else [value]
        texts = [_format_value(item) for item in items]
        is_plain = all(re.fullmatch(r"[\w:./,]+", text) for text in texts)
        if name in _COLUMN_LIST_OPTIONS or (name in _COMMA_LIST_OPTIONS and is_plain):
            texts = [",".join(texts)]
        flags += [f"{format_flag(name)} {shlex.quote(text)}" for text in texts if text]
    return flags


def _format_value(value: Any) -> str:
    """An option's value as text that is safe to show. A dataframe cannot be written out, so its type stands for it."""
    if hasattr(value, "columns"):
        return f"<{type(value).__name__}>"
    text = os.fspath(value) if isinstance(value, os.PathLike) else str(value)
    return escape_controls(_remove_credentials(text))


def _remove_credentials(text: str) -> str:
    """Remove a URL's user and password, and its query, which may be a signature. Reports get mailed around."""
    if "://" not in text:
        return text
    without_password = re.sub(r"(?<=://).*:.*@", "", text)
    return re.sub(r"\?[^/]*=.*", "", without_password)


def _wrap_words(words: Sequence[str], line_end: str) -> str:
    """Join the words into indented lines, without breaking any. `line_end` continues a line on the next."""
    lines = [words[0]]
    for word in words[1:]:
        if len(lines[-1]) + len(word) < _LINE_WIDTH:
            lines[-1] += f" {word}"
        else:
            lines.append(f"    {word}")
    return f"{line_end}\n".join(lines)
