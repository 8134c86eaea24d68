import asyncio
from typing import Any

from anthropic import AsyncAnthropic

from benchmarks.job import KEY, MAX_TOKENS, MODELS, Job, Wire

from . import Ask, Take

LOOP = asyncio


def connect(url: str, wire: Wire, job: Job) -> Ask:
    client = AsyncAnthropic(api_key=KEY, base_url=url)
    messages: list[Any] = job.history()

    async def ask(take: Take) -> None:
        events = await client.messages.create(model=MODELS[wire], messages=messages, max_tokens=MAX_TOKENS, stream=True)
        async for event in events:
            if event.type == "content_block_delta" and event.delta.type == "text_delta":
                take(event.delta.text)

    return ask
