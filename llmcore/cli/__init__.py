"""The command line. Each command is a module with a `main(arguments) -> int`, imported only when it is used."""

import os
import sys
from collections.abc import Sequence
from importlib import import_module

from llmcore.errors import LLMError

from .arguments import UsageError, parser
from .terminal import note, tolerate_any_text

__all__ = ["main", "parser"]

_FAILED, _MISUSED = 1, 2
# What a shell reports for a program that SIGINT or SIGPIPE ended.
_INTERRUPTED, _PIPE_CLOSED = 130, 141


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command line, by default this process's, and return its exit status."""
    tolerate_any_text()
    try:
        arguments = parser().parse_args(argv)
        status: int = import_module(f"{__name__}.{arguments.command}").main(arguments)
    except BaseException as error:
        return _status_after(error)
    return status


def _status_after(error: BaseException) -> int:
    """Report what ended a command, unless it is a defect, which keeps its traceback."""
    match error:
        case BaseExceptionGroup():
            return _status_after(error.exceptions[0])
        case KeyboardInterrupt():
            return _INTERRUPTED
        case BrokenPipeError():
            _abandon_stdout()
            return _PIPE_CLOSED
        case UsageError() | LLMError():
            note(f"llmcore: {error}")
            return _MISUSED if isinstance(error, UsageError) else _FAILED
        case OSError(filename=None):
            note(f"llmcore: {error.strerror or error}")
            _abandon_stdout()
            return _FAILED
        case OSError():
            note(f"llmcore: {error.filename}: {error.strerror}")
            return _FAILED
    raise error


def _abandon_stdout() -> None:
    """Python flushes stdout as it exits, and would complain about what could not be written."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
