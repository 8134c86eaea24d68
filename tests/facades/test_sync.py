"""What is particular to blocking code."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import llmcore
from llmcore.testing import Script, call
from tests.support.apis import PATIENCE


def test_threads_call_at_once():
    barrier = threading.Barrier(12)

    def meet() -> int:
        return barrier.wait(PATIENCE)

    def ask(n):
        with llmcore.sync.stream(Script(call("meet"), f"I am {n}").model(), "Go.", tools=[meet]) as run:
            return "".join(run.text())

    with ThreadPoolExecutor(12) as threads:
        assert list(threads.map(ask, range(12))) == [f"I am {n}" for n in range(12)]


def test_it_works_inside_a_running_asyncio_loop():
    async def cell():
        return llmcore.sync.generate(Script("Hi").model(), "Go.").text

    assert asyncio.run(cell()) == "Hi"


def test_an_async_tool_awaits_the_trio_api_and_is_refused_the_blocking_one():
    async def right() -> str:
        return (await llmcore.generate(Script("Hi").model(), "Go.")).text

    async def wrong() -> str:
        return llmcore.sync.generate(Script("Hi").model(), "Go.").text

    with pytest.raises(llmcore.ToolExecutionError, match="would block the Trio thread") as caught:
        llmcore.sync.generate(Script(call("right"), call("wrong")).model(), "Go.", tools=[right, wrong])
    assert caught.value.progress.tool_executions[0].result.content == "Hi"


def test_a_tool_can_read_the_progress_of_its_own_run():
    async def turns() -> int:
        return len(run.progress.turns)

    with llmcore.sync.stream(Script(call("turns"), "Done").model(), "Go.", tools=[turns]) as run:
        assert run.collect().tool_executions[0].result.content == 1
