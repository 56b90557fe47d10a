"""Calls of the macros, written for DuckDB, PostgreSQL or dbt, each with the call of `evaluate` that it must equal."""

import os
import re
from dataclasses import dataclass, field, replace

import polars as pl
import pytest

import fourfold as ff
from fourfold.formulas.catalogue import CATALOGUE
from tests.awkward_values import CASES, REFUSED
from tests.every_system import awkward_log
from tests.samples import CELLS

IS_THOROUGH = bool(os.environ.get("FOURFOLD_THOROUGH"))
LEVEL = 0.9
# A form of each kind stands for the rest, unless the run is thorough.
TYPICAL = ("recall", "lift", "fbeta", "roc_auc", "average_precision", "log_loss", "flag_rate", "mean_score")


@dataclass(frozen=True)
class Flag:
    score: str
    threshold: float | str


@dataclass(frozen=True)
class Call:
    """A macro, and the column of `evaluate`'s table that it gives. An interval gives that column's two ends."""

    macro: str
    arguments: tuple
    column: str
    options: dict = field(default_factory=dict)

    @property
    def is_interval(self):
        return "_ci" in self.macro

    @property
    def columns(self):
        return [f"{self.column}_low", f"{self.column}_high"] if self.is_interval else [self.column]


@dataclass(frozen=True)
class Question:
    """One query: some calls on a table, by some keys. `options` are the rest of `evaluate`'s."""

    calls: list
    options: dict
    by: tuple = ()
    # Whether the table is `evaluate`'s own, and not the log.
    is_on_counts: bool = False

    def evaluate(self, log):
        metrics = [call.column for call in self.calls if call.column not in CELLS]
        ci = LEVEL if any(call.is_interval for call in self.calls) else None
        return ff.evaluate(log, by=self.by, metrics=metrics or "recall", ci=ci, **self.options)

    def write(self, target, table="log"):
        items = [*self.by, *(WRITERS[target](call) for call in self.calls)]
        group_by = f" GROUP BY {', '.join(self.by)}" if self.by and not self.is_on_counts else ""
        return "SELECT " + ",\n".join(items) + f"\nFROM {table}{group_by}"

    def assert_equal(self, rows, table):
        """The rows of the query are those of `evaluate`'s table."""
        names = [name for call in self.calls for name in call.columns]

        def by_slice(rows):
            size = len(self.by)
            return {(row[:size], at, name): row[size + at] for row in rows for at, name in enumerate(names)}

        expected = by_slice(
            table.select(pl.col(name).alias(f"{at}") for at, name in enumerate([*self.by, *names])).rows()
        )
        assert by_slice(rows) == {key: approximately(value) for key, value in expected.items()}


def approximately(value):
    return None if value is None else pytest.approx(value, rel=1e-9, abs=1e-12)


def write_arguments(call):
    return [
        f"ff_flag({each.score}, {each.threshold})" if isinstance(each, Flag) else str(each) for each in call.arguments
    ]


def write_for_duckdb(call):
    named = [f"{name} := {value}" for name, value in call.options.items()]
    text = f"ff_{call.macro}({', '.join([*write_arguments(call), *named])})"
    return f"unnest({text})" if call.is_interval else text


def write_for_postgres(call):
    arguments, options = write_arguments(call), dict(call.options)
    if "count" in options:
        options.setdefault("weight", 1)
    if options and len(arguments) == 1:
        arguments.insert(0, "true")  # The place of the label, which is not read.
    arguments += [str(options[name]) for name in ("level", "weight", "count") if name in options]
    if CATALOGUE.get(call.column, CATALOGUE["recall"]).family == "ranking" and len(arguments) != 3:
        arguments = [f"ff_scored({', '.join(arguments)})"]
    text = f"ff_{call.macro}({', '.join(arguments)})"
    return f"({text}).*" if call.is_interval else text


def write_for_dbt(call):
    flags = {
        each: f"fourfold.flag({each.score!r}, {each.threshold!r})" for each in call.arguments if isinstance(each, Flag)
    }
    arguments = [flags.get(each, repr(each)) for each in call.arguments]
    arguments += [f"{name}={value!r}" for name, value in call.options.items()]
    return f"{{{{ fourfold.{call.macro}({', '.join(arguments)}) }}}}"


WRITERS = {"duckdb": write_for_duckdb, "postgres": write_for_postgres, "dbt": write_for_dbt}


def list_names(*families, only=None):
    """(macro, evaluate's metric, further arguments) for each name of each metric that has macros."""
    names = [
        (name, name, ())
        for metric in CATALOGUE.values()
        if metric.family in families and metric.name != "ece"
        for name in (metric.name, *metric.aliases)
    ]
    if "count" in families:
        names += [("f2", "f2", ()), ("f0_5", "f0_5", ()), ("fbeta", "f3", (3,))]
    return [each for each in names if only is None or each[0] in only]


def ask_of_predictions(label, prediction, weights, options, only=None):
    """The cells and each count metric; each interval; and the metrics of predictions that need no label."""
    names = list_names("count", only=only)
    values = [Call(cell, (label, prediction), cell, weights) for cell in CELLS]
    values += [Call(name, (label, prediction, *more), column, weights) for name, column, more in names]
    intervals = [
        Call(f"{name}_ci", (label, prediction, *more), column, {"level": LEVEL, **weights})
        for name, column, more in names
    ]
    label_free = [Call(name, (prediction,), name, weights) for name, _, _ in list_names("prediction", only=only)]
    label_free += [replace(call, arguments=(label, prediction)) for call in label_free]
    return {
        "values": Question(values, options | weights),
        "intervals": Question(intervals, options | weights),
        "label-free": Question(label_free, options | weights | {"label": "none=NULL"}),
    }


def ask_of_scores(label, score, weights, only=None):
    options = {"label": label, "score": score, **weights}

    def ask(family, *arguments, **more):
        return Question(
            [Call(name, arguments, name, weights) for name, _, _ in list_names(family, only=only)], options | more
        )

    return {
        "ranking": ask("ranking", label, score),
        "losses": ask("probability", label, score),
        "mean score": ask("score", score, label="none=NULL"),
    }


def ask_of_classes(label, prediction, weights, only=None):
    questions = {}
    for average in ("macro", "micro", "weighted"):
        calls = []
        for name, column, _ in list_names("count", only=only):
            metric = next((each for each in CATALOGUE.values() if name in (each.name, *each.aliases)), CATALOGUE["f1"])
            if name != "fbeta" and not metric.disagreement:
                suffix = "multiclass" if metric.multiclass else average
                calls.append(Call(f"{name}_{suffix}", (label, prediction), column, weights))
        questions[average] = Question(calls, {"label": label, "prediction": prediction, "average": average, **weights})
    return questions


def ask_of_counts():
    calls = []
    for name, column, more in list_names("count"):
        calls.append(Call(f"{name}_counts", (*CELLS, *more), column))
        calls.append(Call(f"{name}_ci_counts", (*CELLS, *more), column, {"level": LEVEL}))
    return Question(calls, {}, ("country",), is_on_counts=True)


def is_for_dbt(question):
    """Standard SQL has no aggregate that ranks rows or tells classes apart."""
    needs_more = r"roc_auc|average_precision|_(macro|micro|weighted|multiclass)$"
    return not any(re.search(needs_more, call.macro) for call in question.calls)


LOG = awkward_log().select("country", "label", "prediction", "score", "narrow", "amount", "times", "animal", "guess")
# With weights, the interval of a slice that lacks a label depends on the other slices, which an aggregate cannot see.
LOG_WITH_BOTH_LABELS = LOG.filter(~pl.col("country").is_in(["unlabelled", "all negative"]))


def list_log_questions(*, is_thorough=IS_THOROUGH):
    """{name: (log, question)}. Unless they are thorough, they call only typical intervals and weighted forms."""
    questions = {"counts": (LOG, ask_of_counts())}
    typical = None if is_thorough else TYPICAL
    for weights in ({}, {"weight": "amount"}, {"count": "times"}, {"weight": "amount", "count": "times"}):
        only = typical if weights else None
        asked = ask_of_predictions("label", "prediction", weights, {}, only)
        asked["intervals"] = ask_of_predictions("label", "prediction", weights, {}, typical)["intervals"]
        asked |= ask_of_scores("label", "narrow" if weights else "score", weights, only)
        asked |= ask_of_classes("animal", "guess", weights, only)
        for name, question in asked.items():
            log = LOG_WITH_BOTH_LABELS if "weight" in weights and name == "intervals" else LOG
            # In dbt a weighted interval is so long that DuckDB runs out of memory planning dozens at once.
            size = 4 if "weight" in weights and name == "intervals" else len(question.calls)
            for start in range(0, len(question.calls), size):
                part = replace(question, calls=question.calls[start : start + size], by=("country",))
                questions[" with ".join([name, *weights]) + (f" from {start}" if start else "")] = (log, part)
    return questions


def build_case_log(case):
    """A case's log, with a plain label for its scores, and a plain score for its labels."""
    log = pl.DataFrame(case.columns)
    position = pl.int_range(pl.len())
    return log.with_columns(plain_label=position % 2, plain_score=(position * 3 % 5 + 1) / 10)


def list_case_questions(case):
    weights = {name: name for name in ("weight", "count") if name in case.columns}
    # Scores and weights reach every macro through the same few others, and take long to plan.
    only = None if IS_THOROUGH and not case.options else ("recall", "roc_auc", "log_loss", "flag_rate")
    decision = {name: value for name, value in case.options.items() if name not in weights}
    if case.threshold is None:
        questions = ask_of_predictions("label", "prediction", weights, decision, only)
        questions |= ask_of_scores("label", "plain_score", weights, only)
    else:
        threshold = f'"{case.threshold}"' if isinstance(case.threshold, str) else case.threshold
        questions = ask_of_predictions("label", Flag("score", threshold), weights, decision, only)
        if case.columns["score"].dtype != pl.Float16:  # SQL reads its 0.7 as 0.7002, which changes a loss.
            questions |= ask_of_scores("plain_label", "score", weights, only)
    return {name: question for name, question in questions.items() if question.calls}


def check_case(name, run, errors, is_asked=lambda question: True):
    """Every question on an awkward log gives what `evaluate` does, or both refuse. `run` takes a question."""
    case = CASES[name]
    log = build_case_log(case)
    for topic, question in list_case_questions(case).items():
        if not is_asked(question):
            continue
        try:
            table = question.evaluate(log)
        except ff.FourfoldError:
            with pytest.raises(errors):
                run(question)
        else:
            assert topic != "values" or case.expected != REFUSED
            question.assert_equal(run(question), table)


# The cases in which the docs say that SQL differs from `evaluate`.
COMPARABLE_CASES = [name for name, case in CASES.items() if "macros" not in case.exceptions]


def list_published_calls():
    """Pairs of a data set's name, and of calls on it with the figures that its authors published."""
    scored, weight = ("label", "score"), {"weight": "weight"}
    flagged = ("label", Flag("score", 0.5))
    plain = {"precision": 0.8194946, "recall": 0.8798450, "f1": 0.8485981, "f0_5": 0.8308931, "mcc": 0.6768476}
    weighted = {"precision": 0.8213565, "recall": 0.8739873, "f1": 0.8468549, "f0_5": 0.8313694, "mcc": 0.6698106}
    of_scores = {"roc_auc": 0.9393139, "average_precision": 0.9465570, "log_loss": 0.3283096, "brier": 0.1056186}
    of_weighted_scores = {"roc_auc": 0.9324405, "average_precision": 0.9422032, "log_loss": 0.3486189}
    averages = {"f1_macro": 0.5704512, "f1_micro": 0.7086819, "f1_weighted": 0.6857987, "precision_macro": 0.6314220}

    def pair(figures, arguments, options=None):
        return [(Call(name, arguments, name, options or {}), figure) for name, figure in figures.items()]

    return [
        ("two_class", pair(plain, flagged) + pair(weighted, flagged, weight)),
        ("two_class", pair(of_scores, scored) + pair(of_weighted_scores, scored, weight)),
        ("compas", pair({"tp": 2035, "fp": 1282, "tn": 2681, "fn": 1216}, ("label", Flag("score", 5)))),
        ("asah", pair({"roc_auc": 0.8236789}, scored)),
        (
            "hpc",
            pair(averages, ("label", "prediction")) + pair({"f1_macro": 0.5709156}, ("label", "prediction"), weight),
        ),
    ]


def read_published_log(folder, name):
    path, columns = {
        "two_class": (
            "yardstick/two_class_example.csv",
            {"label": pl.col("truth") == "Class1", "score": "Class1", "weight": "weight"},
        ),
        "compas": ("compas/compas_two_years.csv", {"label": "two_year_recid", "score": "decile_score"}),
        "asah": ("asah/asah.csv", {"label": pl.col("outcome") == "Poor", "score": "wfns"}),
        "hpc": ("yardstick/hpc_cv.csv", {"label": "obs", "prediction": "pred", "weight": "weight"}),
    }[name]
    return pl.read_csv(folder / path).select(**columns)


def check_published(folder, run):
    """`run` takes a log and a question."""
    for name, pairs in list_published_calls():
        calls, figures = zip(*pairs, strict=True)
        assert run(read_published_log(folder, name), Question(list(calls), {})) == [pytest.approx(figures, abs=5.1e-8)]
