"""An agent with one tool, streamed: python examples/tool_agent.py"""

import trio
from default_model import default_model

import llmcore


async def get_weather(city: str) -> str:
    """Current weather for a city."""
    return "Sunny, 23 degrees"  # Your weather service goes here.


async def main() -> None:
    async with (
        default_model() as model,
        llmcore.stream(model, "What is the weather in Paris?", tools=[get_weather]) as run,
    ):
        async for event in run:
            match event:
                case llmcore.RunTurnEvent(event=llmcore.TextDeltaEvent(text=text)):
                    print(text, end="", flush=True)
                case llmcore.ToolFinishEvent(execution=done):
                    print(f"[{done.call.name}({done.call.input}) -> {done.result.content}]")
    print(f"\n{len(run.result.turns)} turns, {run.result.usage.total_tokens} tokens")


if __name__ == "__main__":
    trio.run(main)
