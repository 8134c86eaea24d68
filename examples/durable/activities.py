"""The steps that do I/O: one provider turn, and one tool call."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import timedelta

from attrs import frozen
from temporalio import activity
from temporalio.exceptions import ApplicationError

from llmcore import LLMError, Model, Request, Tool, ToolCall, aio, schema


@frozen
class Activities:
    """The model and the tools stay in the worker. Only values go through Temporal, so no key does."""

    model: Model
    tools: list[Tool]

    @activity.defn
    async def take_turn(self, stored_request: str) -> str:
        """From a stored `Request` to a stored `TurnResult`, in exactly one request to the provider."""
        async with supervised():
            turn = await aio.generate_turn(self.model, request=schema.loads(stored_request, Request), retry=False)
            return schema.dumps(turn)

    @activity.defn
    async def run_tool(self, stored_call: str, turn: int) -> str:
        """From a stored `ToolCall` to a stored `ToolExecution`."""
        async with supervised():
            (execution,) = await aio.run_tools([schema.loads(stored_call, ToolCall)], self.tools, turn=turn)
            return schema.dumps(execution)


@asynccontextmanager
async def supervised() -> AsyncIterator[None]:
    """Tell Temporal that this worker is alive, and after a failure whether and when to try again."""
    heart = asyncio.create_task(beat())
    try:
        yield
    except LLMError as error:
        raise ApplicationError(
            error.message,
            type=type(error).__name__,
            non_retryable=not error.retryable,
            next_retry_delay=timedelta(seconds=error.retry_after) if error.retry_after else None,
        ) from error.__cause__
    finally:
        heart.cancel()


async def beat() -> None:
    """Send heartbeats until cancelled."""
    while True:
        activity.heartbeat()
        await asyncio.sleep(1)
