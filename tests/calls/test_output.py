"""Structured output."""

from typing import Literal

import attrs
import pytest

import llmcore
from llmcore import Output, StopWhen, ToolChoice
from llmcore.testing import Reply, Script, call


@attrs.frozen
class Advice:
    coat: bool
    note: str


async def weather() -> str:
    return "cold"


GOOD = {"coat": True, "note": "Take a scarf"}
ADVICE = Advice(True, "Take a scarf")
NOT_NATIVE = {"structured_output": False}


async def test_native_output_is_the_default_where_the_model_has_it():
    script = Script(call("weather"), GOOD)
    result = await llmcore.generate(script.model(), "?", tools=[weather], output=Advice)
    assert (result.output, result.has_output, result.turns[0].has_output) == (ADVICE, True, False)
    assert all(request.output.strategy == "native" and len(request.tools) == 1 for request in script.requests)


async def test_otherwise_a_forced_tool_is_used_and_never_shows():
    script = Script(Reply("Here:", call("final_answer", **GOOD)))
    async with llmcore.stream(script.model(capabilities=NOT_NATIVE), "?", output=Advice) as run:
        kinds = {event.event.type if event.type == "turn-event" else event.type async for event in run}

    assert script.requests[0].tool_choice == ToolChoice("final_answer")
    assert not any(kind.startswith("tool") for kind in kinds)
    assert (run.result.output, run.result.finish_reason, run.result.messages[-1].tool_calls) == (ADVICE, "stop", ())


@pytest.mark.parametrize("lacking", [NOT_NATIVE, {"structured_output_with_tools": False}])
async def test_the_output_tool_works_beside_real_tools(lacking):
    too_early = call("final_answer", coat=False, note="A guess")
    script = Script(Reply(too_early, call("weather")), call("final_answer", **GOOD))
    result = await llmcore.generate(script.model(capabilities=lacking), "?", tools=[weather], output=Advice)
    assert [request.tool_choice for request in script.requests] == ["required", "required"]
    assert ([done.call.name for done in result.tool_executions], result.output) == (["weather"], ADVICE)


async def test_the_output_tool_avoids_the_name_of_a_real_one():
    script = Script(call("final_answer"), call("final_answer_", **GOOD))
    result = await llmcore.generate(script.model(), "?", tools={"final_answer": weather}, output=Output(Advice, "tool"))
    assert (len(result.tool_executions), result.output) == (1, ADVICE)


@pytest.mark.parametrize("output", [Advice, Output(Advice, strategy="native")])
async def test_a_model_with_no_way_to_give_output_is_refused_before_any_request(output):
    script = Script()
    with pytest.raises(llmcore.UnsupportedCapabilityError, match=r"capabilities=.*strategy='text'"):
        await llmcore.generate(script.model(capabilities=NOT_NATIVE | {"forced_tools": False}), "?", output=output)
    assert script.requests == []


@pytest.mark.parametrize("wrapping", ["%s", "```json\n%s\n```", "Sure! %s Anything else?"])
async def test_the_text_strategy_asks_in_words_and_finds_the_json(wrapping):
    script = Script(wrapping % '{"coat": true, "note": "Take a scarf"}')
    result = await llmcore.generate(script.model(), "?", system="Be brief.", output=Output(Advice, strategy="text"))
    (request,) = script.requests
    assert (result.output, request.output, request.tools) == (ADVICE, None, ())
    assert request.system[0].text == "Be brief."
    assert '"coat"' in request.system[1].text


@pytest.mark.parametrize(
    ("output", "value", "expected"),
    [
        (list[Advice], [GOOD], [ADVICE]),
        (Literal["yes", "no"], "no", "no"),
        (int | None, None, None),
        ({"type": "array", "items": {"$ref": "#"}}, [[], [[]]], [[], [[]]]),
    ],
)
async def test_a_root_that_is_no_object_is_wrapped_in_one(output, value, expected):
    script = Script({"value": value})
    result = await llmcore.generate(script.model(), "?", output=output)
    assert (result.has_output, result.output) == (True, expected)
    assert script.requests[0].output.schema["required"] == ["value"]
    assert "'#'" not in repr(script.requests[0].output.schema)


@pytest.mark.parametrize(
    ("reply", "complaint"),
    [
        (Reply("No."), "not JSON"),
        (Reply(), "not JSON"),
        (Reply({"coat": "yes", "note": ""}), r"\$\.coat"),
        (Reply(GOOD, finish_reason="length"), "cut off"),
        (Reply("I cannot.", finish_reason="content-filter"), "refused"),
    ],
)
@pytest.mark.parametrize("entry", [llmcore.generate, llmcore.generate_turn])
async def test_bad_output_raises_with_its_turn(entry, reply, complaint):
    with pytest.raises(llmcore.InvalidProviderOutputError, match=complaint) as raised:
        await entry(Script(reply).model(), "?", output=Advice)
    assert [turn.finish_reason for turn in raised.value.progress.turns] == [reply.finish_reason]


async def test_bad_output_is_raised_even_if_the_consumer_leaves_at_finish():
    async def consume():
        async with llmcore.stream_turn(Script("No.").model(), "?", output=Advice) as turn:
            async for event in turn:
                if event.type == "finish":
                    break

    with pytest.raises(llmcore.InvalidProviderOutputError):
        await consume()


async def test_an_answer_without_the_wrapper_is_taken_if_it_is_valid():
    model = Script("[1]", {"other": 1}).model()
    assert (await llmcore.generate(model, "?", output=list[int])).output == [1]
    with pytest.raises(llmcore.InvalidProviderOutputError):
        await llmcore.generate(model, "?", output=list[int])


async def test_the_type_survives_a_hook_and_the_strategy_survives_the_type():
    def rename(request, _):
        return attrs.evolve(request, output=attrs.evolve(request.output, name="renamed"))

    script, request = Script(GOOD), llmcore.request("?", output=Output(Advice, "text"))
    result = await llmcore.generate(script.model(), request=request, output=Advice, hooks=llmcore.Hooks(request=rename))
    assert (result.output, script.requests[0].output) == (ADVICE, None)


async def test_output_that_a_pause_split_is_joined():
    script = Script(Reply('{"coat": true,', finish_reason="pause"), ' "note": "Take a scarf"}')
    assert (await llmcore.generate(script.model(), "?", output=Advice)).output == ADVICE


async def test_a_run_that_stopped_early_has_no_output():
    model = Script(call("weather")).model()
    result = await llmcore.generate(model, "?", tools=[weather], output=Advice, stop_when=StopWhen.turn_count(1))
    assert not result.has_output
    with pytest.raises(llmcore.InvalidProviderOutputError, match="has_output") as raised:
        _ = result.output
    assert raised.value.progress.turns == result.turns


async def test_a_request_stores_only_the_schema():
    request = llmcore.schema.loads(llmcore.schema.dumps(llmcore.request("?", output=Advice)), llmcore.Request)
    model = Script(GOOD, GOOD, {"coat": 1}).model()
    assert (await llmcore.generate_turn(model, request=request)).output == GOOD
    typed = await llmcore.generate_turn(model, request=request, output=Advice)
    assert typed.output == ADVICE
    assert llmcore.schema.loads(llmcore.schema.dumps(typed), llmcore.TurnResult).output == GOOD
    assert Output(Advice).decode(GOOD) == ADVICE
    with pytest.raises(llmcore.InvalidRequestError, match="note"):
        Output(Advice).decode({"coat": True})
    with pytest.raises(llmcore.InvalidProviderOutputError):
        await llmcore.generate_turn(model, request=request)


@pytest.mark.parametrize(("strategy", "reply"), [("native", GOOD), ("tool", call("final_answer", **GOOD))])
async def test_partial_output_is_the_json_so_far(strategy, reply):
    async with llmcore.stream(Script(reply).model(), "?", output=Output(Advice, strategy)) as run:
        assert run.partial_output is None
        seen = [run.partial_output async for _ in run.text()]
    assert seen[1:] == [{"coat": True}] * 2 + [GOOD | {"note": note} for note in ("Take", "Take a", "Take a scarf")]
