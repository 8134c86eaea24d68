"""A worker. Start as many as you like, on any machines that reach the Temporal server."""

import asyncio
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from activities import Activities
from agent import TASK_QUEUE, Agent
from anyio.from_thread import start_blocking_portal
from temporalio.client import Client
from temporalio.worker import Worker
from tools import TOOLS

import llmcore_providers
from llmcore import Model
from llmcore_providers.local import DEFAULT_SOURCE, Local


@contextmanager
def model_from_environment() -> Iterator[Model]:
    """The model that `LLMCORE_MODEL` names as `provider:id`, or else the local one."""
    name = os.environ.get("LLMCORE_MODEL") or "local"
    provider, _, source = name.partition(":")
    if provider == "local":
        serving = Local.serve(source or DEFAULT_SOURCE)
        # Temporal needs asyncio, so the server's Trio block stays open on another thread.
        with start_blocking_portal("trio") as portal, portal.wrap_async_context_manager(serving) as server:
            yield server.model(temperature=0, max_tokens=200)
    else:
        model = llmcore_providers.model(name)
        yield model.provider.configure(base_url=os.environ.get("LLMCORE_BASE_URL") or None).model(model.id)


async def work(model: Model) -> None:
    """Take workflows and activities from the queue until interrupted."""
    client = await Client.connect(os.environ.get("TEMPORAL_ADDRESS", "127.0.0.1:7233"))
    steps = Activities(model, TOOLS)
    async with Worker(client, task_queue=TASK_QUEUE, workflows=[Agent], activities=[steps.take_turn, steps.run_tool]):
        print(f"Working with {model}", flush=True)
        await asyncio.Event().wait()


if __name__ == "__main__":
    with suppress(KeyboardInterrupt), model_from_environment() as chosen:
        asyncio.run(work(chosen))
