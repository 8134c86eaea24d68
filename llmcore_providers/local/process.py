"""Start the child process, learn its address, and see that it ends. `child` describes the other side."""

import json
import os
import re
import subprocess
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import NamedTuple

import trio

from llmcore import errors

REPORT = b"llmcore-report "
GRACE = 5  # Seconds that the child gets to remove a half-made model.

_REPORT_LINE = re.compile(rb"^" + REPORT + rb"(.*)\n", re.MULTILINE)
_LOG_PREFIX = re.compile(r"^[\d.]+ [A-Z] ")
_LOG_LINES_SHOWN = 2


class Started(NamedTuple):
    """Where the server listens, and whether its model had to be taught about tools."""

    address: str
    taught_tools: bool


@asynccontextmanager
async def child_server(source: str, **settings: str | int) -> AsyncIterator[Started]:
    """Run llama.cpp's server for the block.

    There is no nursery here, so the block's exception leaves it as it is.
    """
    # The child imports from exactly where this process does. A session of its own keeps Ctrl-C from it.
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(map(str, sys.path))}
    command = [sys.executable, "-P", "-m", f"{__package__}.child"]
    process = await trio.lowlevel.open_process(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment, start_new_session=True
    )
    assert process.stdio is not None
    try:
        with suppress(trio.BrokenResourceError):  # A child that is already dead is reported next.
            await process.stdio.send_all(json.dumps({"source": source, **settings}).encode() + b"\n")
        yield await _wait_until_started(process, source)
    finally:
        with trio.CancelScope(shield=True):
            await _stop(process)
            await process.stdio.aclose()


async def _wait_until_started(process: trio.Process, source: str) -> Started:
    assert process.stdout is not None
    output = bytearray()
    async for chunk in process.stdout:
        output += chunk
        if line := _REPORT_LINE.search(output):
            report = json.loads(line[1])
            if "error" in report:
                raise _cannot_serve(source, report["message"], getattr(errors, report["error"]))
            return Started(**report)
    # The first errors name the cause. Those after them only say that each caller failed in turn.
    lines = output.decode(errors="replace").splitlines()[:_LOG_LINES_SHOWN]
    log = "; ".join(_LOG_PREFIX.sub("", line) for line in lines) or "it logged nothing"
    raise _cannot_serve(source, f"llama.cpp ended with status {await process.wait()}: {log}", errors.LLMError)


def _cannot_serve(source: str, reason: str, kind: type[errors.LLMError]) -> errors.LLMError:
    # A reason can quote a model's files or the hub, so keep it to one line that a terminal shows as text.
    reason = " ".join("".join(char if char.isprintable() else " " for char in reason).split())
    return kind(f"Cannot serve {source!r}: {reason}", provider="local", model=source, stage="prepare")


async def _stop(process: trio.Process) -> None:
    process.terminate()
    try:
        with trio.move_on_after(GRACE):
            await process.wait()
    finally:
        process.kill()
        await process.wait()
