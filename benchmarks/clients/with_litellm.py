import asyncio

import litellm

from benchmarks.job import KEY, MODELS, Job, Wire

from . import Ask, Take

LOOP = asyncio


def connect(url: str, wire: Wire, job: Job) -> Ask:
    messages = job.history()

    async def ask(take: Take) -> None:
        model = f"openai/{MODELS[wire]}"
        async for chunk in await litellm.acompletion(model, messages, stream=True, api_key=KEY, base_url=f"{url}/v1"):
            if chunk.choices and (text := chunk.choices[0].delta.content):
                take(text)

    return ask
