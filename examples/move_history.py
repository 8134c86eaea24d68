"""Begin a conversation with one model and go on with another: python examples/move_history.py [provider:id]

With no argument, the second model is the first one on another of its provider's protocols, if there is another.
"""

import sys

import trio
from default_model import default_model

import llmcore
import llmcore_providers


async def get_weather(city: str) -> str:
    """Current weather for a city."""
    return "Sunny, 23 degrees"  # Your weather service goes here.


def second_model(first: llmcore.Model) -> llmcore.Model:
    if len(sys.argv) > 1:
        return llmcore_providers.model(sys.argv[1], max_tokens=4000)
    others = [protocol.id for protocol in first.provider.protocols if protocol.id != first.protocol.id]
    protocol = others[-1] if others else None
    return first.provider.model(first.id, protocol=protocol, temperature=0, max_tokens=first.defaults.max_tokens)


async def main() -> None:
    async with default_model() as first:
        second = second_model(first)
        result = await llmcore.generate(first, "What is the weather in Paris?", tools=[get_weather])
        print(f"{first!r}: {result.text}")

        # The history is plain JSON, so another process could take over here.
        stored = llmcore.schema.dumps(result.messages)
        history = llmcore.schema.loads(stored, list[llmcore.Message])

        result = await llmcore.generate(second, "How many degrees is it there?", messages=history, tools=[get_weather])
        print(f"{second!r}: {result.text}")


if __name__ == "__main__":
    trio.run(main)
