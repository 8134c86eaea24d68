"""Ask before any tool runs: python examples/approval.py, or echo y | python examples/approval.py

No tool starts until the loop asks for the event after `turn-finish`, so leaving the loop there runs none.
"""

import sys

import trio
from default_model import default_model

import llmcore


async def get_weather(city: str) -> str:
    """Current weather for a city."""
    print(f"Looking up {city!r}.")
    return "Sunny, 23 degrees"  # Your weather service goes here.


async def approved(calls: tuple[llmcore.ToolCall, ...]) -> bool:
    """Anything but a yes is a no, and so is the end of the input."""
    for call in calls:
        print(f"Run {call.name!r} with {call.input!r}? [y/N] ", end="", flush=True)
        answer = await trio.to_thread.run_sync(sys.stdin.readline, abandon_on_cancel=True)
        if answer.strip().lower() not in ("y", "yes"):
            return False
    return True


async def main() -> None:
    async with (
        default_model() as model,
        llmcore.stream(model, "What is the weather in Paris?", tools=[get_weather]) as run,
    ):
        async for event in run:
            if event.type == "turn-finish" and not await approved(event.result.tool_calls):
                break
    if refused := run.progress.pending_calls:
        print(f"Stopped. Not run: {[call.name for call in refused]}")
    else:
        print(run.result.text)


if __name__ == "__main__":
    trio.run(main)
