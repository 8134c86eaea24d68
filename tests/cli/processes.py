"""The command line as a real process."""

import signal
import subprocess
import sys
from contextlib import contextmanager

import pytest

EARLY_ENDS = [
    pytest.param(lambda cli: cli.send_signal(signal.SIGINT), 130, id="ctrl-c"),
    pytest.param(lambda cli: cli.stdout.close(), 141, id="closed-pipe"),
]


@contextmanager
def started(*arguments):
    """A process with three pipes. Its stdin stays open and silent."""
    # A test run in the background ignores SIGINT, and its children would inherit that.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-m", "llmcore", *arguments], **pipes) as process:
        signal.signal(signal.SIGINT, before)
        try:
            yield process
        finally:
            process.kill()
