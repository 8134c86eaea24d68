"""The commands and their flags."""

from argparse import ArgumentParser, ArgumentTypeError
from pathlib import Path
from typing import NoReturn, get_args

from llmcore.values import Effort

from .terminal import show

_MODEL_HELP = "provider:id or local[:source] (default: $LLMCORE_MODEL, else local)"
_BASE_URL_HELP = "the provider's address, with its version, such as http://127.0.0.1:8000/v1"


class UsageError(Exception):
    """A mistake in the command line, or in a file that it names."""


class _Parser(ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}; see `{self.prog} --help`")

    def print_help(self, file: object = None) -> None:
        show(self.format_help(), end="")


def parser() -> ArgumentParser:
    """The parser of the whole command line. It raises `UsageError` instead of exiting."""
    root = _Parser(prog="python -m llmcore", description="Call language models.", allow_abbrev=False)
    commands = root.add_subparsers(dest="command", required=True)

    def command(name: str, summary: str) -> ArgumentParser:
        return commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)

    _add_call_flags(command("run", "stream a model's answer"), prints="the events")
    _add_call_flags(command("prepare", "show what run would send, with no key and no network"), prints="the request")

    smoke = command("smoke", "check that models work, with a few small requests each")
    smoke.add_argument("-m", "--model", action="append", help=f"{_MODEL_HELP}; repeat it for more")
    smoke.add_argument("--base-url", metavar="URL", help=_BASE_URL_HELP)
    smoke.add_argument("--record", metavar="DIR", type=Path, help="write each exchange there, as a redacted fixture")

    models = command("models", "list known models with their limits, capabilities and prices")
    models.add_argument("filter", metavar="FILTER", nargs="?", default="", help="any part of provider:id")
    return root


def _add_call_flags(command: ArgumentParser, prints: str) -> None:
    flag = command.add_argument
    flag("prompt", metavar="PROMPT", nargs="?", type=_text, help="read from stdin if it is - or left out")
    flag("-m", "--model", help=_MODEL_HELP)
    flag("--base-url", metavar="URL", help=_BASE_URL_HELP)
    flag("--system", metavar="TEXT", type=_text, help="the initial instruction")
    flag("--temperature", metavar="T", type=float, help="the sampling temperature")
    flag("--max-tokens", metavar="N", type=int, help="the longest answer, reasoning included")
    flag("--reasoning", metavar="EFFORT", choices=get_args(Effort), help="one of %(choices)s")
    flag("--attach", metavar="FILE", type=Path, action="append", default=[], help="send a file; repeat it for more")
    flag("--request", metavar="FILE.json", type=Path, help="a stored Request, which the prompt and flags add to")
    flag("--output-schema", metavar="FILE.json", type=Path, help="a JSON Schema that the answer must meet")
    flag("--json", action="store_true", help=f"print {prints} as JSON Lines, in the stored format")


def _text(argument: str) -> str:
    """In an ASCII locale, Python hands over the bytes of other characters as surrogates."""
    try:
        return argument.encode(errors="surrogateescape").decode()
    except UnicodeError:
        raise ArgumentTypeError("it is not UTF-8 text") from None
