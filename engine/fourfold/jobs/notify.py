"""Telling people: a job's [notify] table, and posting its messages to a webhook.

The webhook's URL is a secret. It is read from the environment when it is needed, and is in no message, error or file.
"""

import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal, TypeAlias, get_args

import polars as pl

from fourfold.analysis.gates.changes import VerdictChanges, compare_with_last_run
from fourfold.errors import FourfoldError, StoreBusyError
from fourfold.notes import warn
from fourfold.options.checks import one_of
from fourfold.phrases import describe_choices
from fourfold.render.chat import format_error_message, format_run_message, join_messages
from fourfold.store.layout import MARKER
from fourfold.store.run_state import Notified, read_notified
from fourfold.store.storage import open_storage
from fourfold.store.writer import open_writer

NotifyOn: TypeAlias = Literal["change", "failure", "always"]

NOTIFY_KEYS = ("webhook_env", "on")
TIMEOUT_SECONDS = 10
# Of more messages that wait for a webhook to come back, the oldest are dropped.
_MAX_UNSENT = 7


@dataclass(frozen=True)
class Notifier:
    """A checked [notify] table, with the name of its job."""

    job_name: str
    webhook_env: str
    on: NotifyOn

    def report_run(
        self, before: Notified, verdicts: pl.DataFrame, gate_names: Sequence[str], warnings: Sequence[str]
    ) -> Notified:
        """Post what a run found, if `on` asks for that. Returns what has been said by then."""
        changes = compare_with_last_run(verdicts, before.failing, gate_names)
        messages = []
        if self._wants_message(changes, before):
            messages.append(format_run_message(self.job_name, verdicts, changes, warnings, before.run_failed))
        return Notified(changes.failing, False, self._deliver(before.unsent, messages))

    def _wants_message(self, changes: VerdictChanges, before: Notified) -> bool:
        if self.on == "change":
            return changes.has_news or before.run_failed
        if self.on == "failure":
            return changes.has_failure
        return True

    def report_error(self, store: Path | str | None, error: Exception) -> None:
        """Post that the run itself failed. Where the store cannot be had, that is posted with no record kept."""
        if isinstance(error, StoreBusyError) and self.on == "change":
            return  # The run that holds the store will say what has changed.
        with ExitStack() as stack:
            writer = None
            before = Notified()
            with suppress(FourfoldError):
                # Where the store is busy, a commit would make the run that holds it lose too.
                if store is not None and not isinstance(error, StoreBusyError):
                    storage = open_storage(store)
                    if storage.exists(MARKER):
                        writer = stack.enter_context(open_writer(storage))
                        before = read_notified(writer.snapshot) or before
            is_known = self.on == "change" and before.run_failed
            unsent = self._deliver(before.unsent, [] if is_known else [format_error_message(self.job_name, error)])
            if writer is not None:
                with suppress(FourfoldError):
                    writer.finish(notified=replace(before, run_failed=True, unsent=unsent))

    def _deliver(self, unsent: Sequence[str], messages: Sequence[str]) -> list[str]:
        """Post earlier messages and new ones as one. Returns those that are still to be sent."""
        url = os.environ.get(self.webhook_env, "").strip()
        if not url:
            problem: str | None = f"the environment variable {self.webhook_env} is not set"
        elif unsent or messages:
            problem = _post(url, join_messages([*unsent, *messages]))
        else:
            problem = None
        if problem is None:
            return []
        warn(f"No message could be posted: {problem}. The next run tries again.")
        delayed = [f"Delayed from {datetime.now(UTC):%Y-%m-%d %H:%M} UTC. {text}" for text in messages]
        return [*unsent, *delayed][-_MAX_UNSENT:]


def parse_notify(table: object, job_name: str) -> Notifier:
    """Check a [notify] table. No error quotes a value that could be the URL."""
    if not isinstance(table, Mapping):
        raise FourfoldError("notify takes a table. Write [notify], and under it webhook_env.", option="notify")
    for key in table:
        if key not in NOTIFY_KEYS:
            raise FourfoldError(
                f"There is no key {key!r} in [notify]. {describe_choices(key, NOTIFY_KEYS, 'keys')}", option=key
            )
    variable = table.get("webhook_env")
    if not isinstance(variable, str) or not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", variable):
        raise FourfoldError(
            "[notify] needs webhook_env, the name of the environment variable that holds the webhook's URL, as in "
            'webhook_env = "SLACK_WEBHOOK". The URL itself is a secret, so keep it out of the job.',
            option="webhook_env",
        )
    on: Any = one_of(get_args(NotifyOn))("on", table.get("on", "change"))
    return Notifier(job_name, variable, on)


@contextmanager
def notify_of_errors(notifier: Notifier | None, store: Path | str | None) -> Iterator[None]:
    """Post any error in the block, and raise it again."""
    try:
        yield
    except Exception as error:
        if notifier is not None:
            notifier.report_error(store, error)
        raise


def _post(url: str, text: str) -> str | None:
    """Post a message, and return why that failed, if it did. Libraries' own messages may quote the URL."""
    import http.client
    import urllib.error
    import urllib.request

    if not url.lower().startswith(("https://", "http://")):
        return "the webhook's URL does not start with https://"
    # With no handler for redirects, one is an error. Following it would turn the post into a GET, and lose the text.
    opener = urllib.request.OpenerDirector()
    for handler in (urllib.request.ProxyHandler(), urllib.request.HTTPHandler(), urllib.request.HTTPSHandler()):
        opener.add_handler(handler)
    try:
        request = urllib.request.Request(url, json.dumps({"text": text}).encode(), {"Content-Type": "application/json"})
        with opener.open(request, timeout=TIMEOUT_SECONDS) as response:
            return None if 200 <= response.status < 300 else f"the webhook answered with status {response.status}"
    except (OSError, ValueError, http.client.HTTPException) as error:
        cause = error.reason if isinstance(error, urllib.error.URLError) else error
        return f"the webhook could not be reached ({type(cause).__name__})"
