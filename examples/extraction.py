"""Typed values from many prompts at once: python examples/extraction.py

A fixed number of workers share the prompts. A worker that is told to wait sends nothing meanwhile, so a rate limit
slows the whole job down, where a task for each prompt would keep hitting it.
"""

from dataclasses import dataclass

import trio
from default_model import default_model

import llmcore

WORKERS = 8
REPORTS = [
    "It is 7 degrees in Oslo.",
    "It is 31 degrees in Cairo.",
    "It is 18 degrees in Lima.",
    "It is 12 degrees in Tokyo.",
]


@dataclass
class Weather:
    """The weather in one city."""

    city: str
    celsius: int


async def main() -> None:
    todo = iter(REPORTS)
    found: dict[str, Weather | llmcore.LLMError] = {}
    used: list[llmcore.Usage] = []

    async def work(model: llmcore.Model) -> None:
        for report in todo:
            try:
                result = await llmcore.generate(model, report, output=Weather)
            except llmcore.LLMError as error:  # Uncaught, one failure would cancel the other workers.
                found[report] = error
                used.extend([error.progress.usage] if error.progress else [])  # A bad answer is billed too.
            else:
                found[report] = result.output
                used.append(result.usage)

    async with default_model() as model, trio.open_nursery() as nursery:
        for _ in range(WORKERS):
            nursery.start_soon(work, model)
    for report in REPORTS:
        print(f"{report} -> {found[report]!r}")
    print(f"{sum(used, llmcore.Usage()).total_tokens} tokens")


if __name__ == "__main__":
    trio.run(main)
