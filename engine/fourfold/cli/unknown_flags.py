"""Answering a flag that is another library's name, such as --pos-label, with ours."""

from typing import Any

import typer
from typer.core import TyperCommand

from fourfold.front_end import use_shell_terms
from fourfold.options.other_names import describe_other_name


class CommandWithAdvice(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        try:
            return super().parse_args(ctx, args)
        except typer.TyperException as error:
            # Typer does not export the class of this error.
            if type(error).__name__ == "NoSuchOption":
                self._add_advice(error)
            raise

    def _add_advice(self, error: Any) -> None:
        flags = [flag for parameter in self.params for flag in parameter.opts]
        options = ["metrics" if flag == "--metric" else _to_name(flag) for flag in flags]
        with use_shell_terms():
            advice = describe_other_name(_to_name(error.option_name), options)
        if advice is not None:
            error.message, error.possibilities = f"{error.message}. {advice}", None


def _to_name(flag: str) -> str:
    return flag.lstrip("-").replace("-", "_")
