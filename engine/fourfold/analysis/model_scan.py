"""One scan of a log that counts several models, of which a command then takes each in turn."""

from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass, field, replace
from typing import TypeAlias

from fourfold.binding.count_columns import check_is_not_counts
from fourfold.binding.models import choose_model, name_models
from fourfold.binding.periods import Provisional
from fourfold.counts.spec import RequiredStats
from fourfold.counts.tally import Counts
from fourfold.engines.plan import ScanPlan, plan_scan
from fourfold.engines.scan import count_logs
from fourfold.inputs.log import Log
from fourfold.notes import Message, suppress_messages
from fourfold.options.settings import Settings
from fourfold.options.table import LogInput

LogOpener: TypeAlias = Callable[[LogInput, Settings], AbstractContextManager[tuple[Log, Provisional | None]]]


@dataclass
class ModelScan:
    """It counts when the first model is asked for, since only the command knows what to count.

    Attributes:
        models: The option, whose items are known by their position until the log is open.
        open_logs: Keeps the log open, for exact ranking.
        counted: Each model's tally and plan, by its name.
        messages: The notes and warnings of the scan, which are no one model's.
    """

    log: LogInput
    models: tuple[str, ...]
    open_logs: ExitStack
    counted: dict[str, tuple[Counts, ScanPlan]] = field(default_factory=dict)
    messages: list[Message] = field(default_factory=list)

    def count(self, settings: Settings, stats: RequiredStats, open_log: LogOpener) -> None:
        if self.counted:
            return
        settings = replace(settings, models=self.models)
        with suppress_messages() as self.messages:
            log, provisional = self.open_logs.enter_context(open_log(self.log, settings))
            check_is_not_counts(log)
            plans = [
                replace(plan_scan(choose_model(log, text, needs_score=bool(stats.score_needed_for)), stats), model=name)
                for name, text in name_models(settings, log).items()
            ]
            for plan, tally in zip(plans, count_logs(plans), strict=True):
                self.counted[str(plan.model)] = replace(tally, provisional=provisional), plan


@dataclass(frozen=True)
class ModelLog:
    """What a command is given as its log, for one of the models."""

    scan: ModelScan
    position: int

    def count(self, settings: Settings, stats: RequiredStats, open_log: LogOpener) -> tuple[Counts, ScanPlan]:
        self.scan.count(settings, stats, open_log)
        return list(self.scan.counted.values())[self.position]
