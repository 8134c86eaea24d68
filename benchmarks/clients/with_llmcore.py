import trio

import llmcore
from benchmarks.job import KEY, MAX_TOKENS, MODELS, Job, Wire

from . import Ask, Take, add

LOOP = trio


def _model(url: str, wire: Wire) -> llmcore.Model:
    if wire == "messages":
        from llmcore_providers.anthropic import Anthropic

        return Anthropic.configure(api_key=KEY, base_url=f"{url}/v1").model(MODELS[wire], max_tokens=MAX_TOKENS)
    from llmcore_providers.openai import OpenAI

    return OpenAI.configure(api_key=KEY, base_url=f"{url}/v1").model(MODELS[wire], protocol=f"openai-{wire}")


def connect(url: str, wire: Wire, job: Job) -> Ask:
    model = _model(url, wire)
    messages = [getattr(llmcore.Message, entry["role"])(entry["content"]) for entry in job.history()]

    async def turn(take: Take) -> None:
        async with llmcore.stream_turn(model, messages=messages) as stream:
            async for event in stream:
                if event.type == "text-delta" or event.type == "tool-input-delta":
                    take(event.text)

    async def run(take: Take) -> None:
        take((await llmcore.generate(model, messages=messages, tools=[add])).text)

    return run if job.turns else turn
