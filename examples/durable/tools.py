"""The agent's tools. A client sends their definitions, and a worker runs them."""

import llmcore

SAMPLE_WEATHER = {"oslo": "Snow, -3 degrees", "paris": "Sunny, 23 degrees"}


@llmcore.tool
async def get_weather(city: str) -> str:
    """Current weather for a city."""
    print(f"get_weather({city!r})", flush=True)
    if city.lower() not in SAMPLE_WEATHER:
        raise llmcore.ToolFailure(f"There is weather only for: {', '.join(SAMPLE_WEATHER)}.")
    return SAMPLE_WEATHER[city.lower()]


TOOLS = [get_weather]
