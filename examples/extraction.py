"""Typed values from many prompts at once: python examples/extraction.py"""

from dataclasses import dataclass

import trio
from default_model import default_model

import llmcore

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
    found: dict[str, Weather | llmcore.LLMError] = {}

    async def extract(model: llmcore.Model, report: str) -> None:
        try:
            found[report] = (await llmcore.generate(model, report, output=Weather)).output
        except llmcore.LLMError as error:  # Uncaught, one failure would cancel the other prompts.
            found[report] = error

    with llmcore.provide(request_limiter=8):  # At most this many requests are in flight.
        async with default_model() as model, trio.open_nursery() as nursery:
            for report in REPORTS:
                nursery.start_soon(extract, model, report)
    for report in REPORTS:
        print(f"{report} -> {found[report]!r}")


if __name__ == "__main__":
    trio.run(main)
