"""What only a real provider can show: that it accepts our requests. These cost money: `pytest -m live tests/live`."""

import attrs
import pytest

import llmcore
from llmcore import Message, TurnResult, schema

pytestmark = pytest.mark.live


@attrs.frozen
class Weather:
    city: str
    celsius: int


@llmcore.tool
def get_weather(city: str) -> str:
    """Current weather for a city."""
    return "Sunny, 23 degrees"


async def test_text_streams_and_usage_is_reported(model):
    async with llmcore.stream(model, "What is the capital of France?", system="Answer in one sentence.") as run:
        pieces = [piece async for piece in run.text()]
    assert "Paris" in "".join(pieces)
    assert run.result.finish_reason == "stop"
    assert run.result.usage.input_tokens > 0
    assert run.result.usage.output_tokens > 0


async def test_a_tool_is_called_and_its_result_used(model):
    result = await llmcore.generate(model, "What is the weather in Paris?", tools=[get_weather])
    assert "Paris" in result.tool_executions[0].call.input["city"]
    assert "23" in result.text


async def test_output_has_the_type_that_was_asked_for(model):
    result = await llmcore.generate(model, "It is 7 degrees in Oslo.", output=Weather)
    assert result.output == Weather("Oslo", 7)


async def test_a_stored_turn_is_accepted_back_with_its_reasoning(model):
    request = llmcore.request("What is the weather in Paris?", tools=[get_weather.definition], reasoning="low")
    turn = schema.loads(schema.dumps(await llmcore.generate_turn(model, request=request)), TurnResult)
    assert turn.tool_calls
    done = await llmcore.run_tools(turn.tool_calls, [get_weather])
    request = request.extend(turn.message, Message.tool(*(execution.result for execution in done)))
    assert "23" in (await llmcore.generate_turn(model, request=request)).text


async def test_a_call_works_after_one_that_was_abandoned(model):
    async with llmcore.stream(model, "Write a long story.") as run:
        first = await anext(run.text())
    assert run.progress.partial.text == first
    assert "Paris" in (await llmcore.generate(model, "What is the capital of France?")).text


async def test_a_wrong_key_is_an_authentication_error(model):
    stranger = model.provider.configure(api_key="not-a-real-key").model(model.id, protocol=model.protocol.id)
    with pytest.raises(llmcore.AuthenticationError) as refused:
        await llmcore.generate(stranger, "Hello", timeout=120)
    assert refused.value.stage == "response"
    assert "not-a-real-key" not in str(refused.value)
