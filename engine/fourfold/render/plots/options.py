"""The checked options of a plot."""

from dataclasses import dataclass


@dataclass(frozen=True)
class PlotOptions:
    """Each is empty or None where the user leaves it to the result."""

    metrics: tuple[str, ...]
    kind: str | None
    title: str | None
    top: int | None
    width: int | None
