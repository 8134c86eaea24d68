import asyncio
from typing import Any

from openai import AsyncOpenAI

from benchmarks.job import KEY, MODELS, Job, Wire

from . import Ask, Take

LOOP = asyncio


def connect(url: str, wire: Wire, job: Job) -> Ask:
    client = AsyncOpenAI(api_key=KEY, base_url=f"{url}/v1")
    messages: list[Any] = job.history()

    async def chat(take: Take) -> None:
        async for chunk in await client.chat.completions.create(model=MODELS[wire], messages=messages, stream=True):
            if chunk.choices and (text := chunk.choices[0].delta.content):
                take(text)

    async def responses(take: Take) -> None:
        async for event in await client.responses.create(model=MODELS[wire], input=messages, stream=True):
            if event.type == "response.output_text.delta":
                take(event.delta)

    return chat if wire == "chat" else responses
