"""Runs and turns: what each entry point does, and when a run stops."""

import subprocess
import sys
from decimal import Decimal, localcontext

import pytest
import trio

import llmcore
from llmcore import Message, ReasoningPart, StopWhen, ToolCall, ToolChoice, ToolResult, Usage
from llmcore.testing import Reply, Script, call


async def weather(city: str) -> str:
    """Current weather."""
    return f"cold in {city}"


ASK = call("weather", city="Oslo")
PRICED = {"prices": {"input": 1_000_000, "output": 0}}


def endless(usage=None):
    return Script(*[Reply(ASK, usage=usage)] * 40)


async def test_a_run_answers_calls_until_the_model_is_done():
    script = Script(Reply(ASK, usage=Usage(10, 2)), Reply(ReasoningPart("So."), "It is cold.", usage=Usage(20, 3, 1)))
    result = await llmcore.generate(script.model(), "Weather?", tools=[weather])

    assert (result.text, result.reasoning, result.finish_reason) == ("It is cold.", "So.", "stop")
    assert result.stop_reason == "completed"
    assert [message.role for message in result.messages] == ["user", "assistant", "tool", "assistant"]
    assert script.requests[1].messages == result.messages[:3]
    assert [(done.result.content, done.turn) for done in result.tool_executions] == [("cold in Oslo", 1)]
    assert result.usage == Usage(30, 5, 1)
    assert result.usage.cache_read_input_tokens is None
    assert (result.cost, result.output, result.has_output) == (None, None, False)


async def test_run_events_come_in_order_and_fold_to_the_same_result():
    async with llmcore.stream(Script(ASK, "It is cold.").model(), "Weather?", tools=[weather]) as run:
        events = [event async for event in run]

    assert [event.type for event in events if event.type != "turn-event"] == [
        *("run-start", "turn-start", "turn-finish", "tool-start", "tool-finish"),
        *("turn-start", "turn-finish", "run-finish"),
    ]
    assert [event.turn for event in events if event.type == "turn-event" and event.event.type == "finish"] == [1, 2]
    assert events[-1].result is run.result
    assert (
        run.result.messages
        == (await llmcore.generate(Script(ASK, "It is cold.").model(), "Weather?", tools=[weather])).messages
    )


async def test_text_yields_the_deltas_of_every_turn():
    script = Script(Reply("Let me see.", ASK), "It is cold.")
    async with llmcore.stream(script.model(), "Weather?", tools=[weather]) as run:
        assert [text async for text in run.text()] == ["Let", " me", " see.", "It", " is", " cold."]
    assert run.result.text == "It is cold."


async def test_a_turn_runs_no_tool_and_resumes_from_json():
    script = Script(ASK, "It is cold.")
    request = llmcore.request("Weather?", tools=[llmcore.tool(weather).definition])
    turn = await llmcore.generate_turn(script.model(), request=request)
    assert turn.needs_continuation
    assert len(script.requests) == 1

    turn = llmcore.schema.loads(llmcore.schema.dumps(turn), llmcore.TurnResult)
    done = await llmcore.run_tools(turn.tool_calls, [weather])
    request = request.extend(turn.message, Message.tool(*(execution.result for execution in done)))
    assert (await llmcore.generate_turn(script.model(), request=request)).text == "It is cold."
    assert script.requests[1].messages[-1].content[0].content == "cold in Oslo"


async def test_the_result_is_there_as_soon_as_the_last_event_is():
    async with llmcore.stream_turn(Script("Hi there").model(), "Hi") as turn:
        async for event in turn:
            if event.type == "finish":
                assert turn.result.text == "Hi there"
                break
            with pytest.raises(RuntimeError, match="has not finished"):
                _ = turn.result
    assert turn.progress.turns == (turn.result,)


async def test_a_stream_exists_only_inside_its_block():
    turn = llmcore.stream_turn(Script("Hi").model(), "Hi")
    with pytest.raises(RuntimeError, match="async with"):
        await anext(turn)
    async with turn:
        pass
    with pytest.raises(RuntimeError, match="async with"):
        await turn.collect()
    with pytest.raises(RuntimeError, match="only once"):
        await turn.__aenter__()


async def test_leaving_at_turn_finish_runs_no_tool_so_a_person_can_be_asked(autojump_clock):
    ran = []

    async def delete(path: str) -> str:
        ran.append(path)
        return "deleted"

    script = Script(call("delete", path="/"), "I will not.")
    async with llmcore.stream(script.model(), "Clean up.", tools=[delete]) as run:
        async for event in run:
            if event.type == "turn-finish":
                await trio.sleep(3600)
                break
    (pending,) = run.progress.pending_calls
    refusal = Message.tool(ToolResult(pending.id, pending.name, "Refused.", is_error=True))
    result = await llmcore.generate(script.model(), messages=[*run.progress.messages, refusal], tools=[delete])
    assert (ran, result.text) == ([], "I will not.")


async def test_calls_in_the_input_history_are_never_run():
    history = [Message.user("Weather?"), Message.assistant(ToolCall("a", "weather", {"city": "Oslo"}))]
    result = await llmcore.generate(Script("Fine.").model(), messages=history, tools=[weather])
    assert result.tool_executions == ()


async def test_a_pause_continues_the_run():
    script = Script(Reply("Searching.", finish_reason="pause"), "Found.")
    result = await llmcore.generate(script.model(), "Find it.")
    assert [turn.text for turn in result.turns] == ["Searching.", "Found."]
    assert script.requests[1].messages[-1] == result.turns[0].message


async def test_a_call_cut_off_by_the_token_limit_is_not_a_call():
    cut = ToolCall("b", "weather", '{"city": "Ber')
    turn = await llmcore.generate_turn(Script(Reply(ASK, cut, finish_reason="length")).model(), "?", tools=[weather])
    assert ([each.input for each in turn.tool_calls], turn.finish_reason) == ([{"city": "Oslo"}], "length")


async def test_a_refused_turn_runs_no_tool():
    result = await llmcore.generate(Script(Reply(ASK, finish_reason="content-filter")).model(), "?", tools=[weather])
    assert (result.finish_reason, result.tool_executions, result.messages[-1].tool_calls) == ("content-filter", (), ())


async def test_results_can_be_hashed():
    results = [await llmcore.generate(Script(ASK, "Cold.").model(), "?", tools=[weather]) for _ in range(2)]
    assert len({result.turns for result in results} | {llmcore.request("?", tools=[weather], output=int)}) == 2


@pytest.mark.parametrize("choice", ["required", ToolChoice("weather")])
async def test_a_forced_tool_holds_for_the_first_turn_only(choice):
    script = Script(ASK, "Cold.")
    await llmcore.generate(script.model(), "?", tools=[weather], tool_choice=choice)
    assert [request.tool_choice for request in script.requests] == [choice, None]


@pytest.mark.parametrize(
    ("condition", "turns", "reason"),
    [
        (None, 20, "max-turns"),
        (StopWhen.turn_count(3), 3, "max-turns"),
        (StopWhen.turn_count(25), 25, "max-turns"),
        (StopWhen.has_tool_call("weather"), 1, "stop-condition"),
        (StopWhen.has_tool_call("other"), 20, "max-turns"),
        (StopWhen.tokens(25), 3, "stop-condition"),
        (StopWhen.cost(Decimal(16)), 2, "stop-condition"),
        (StopWhen.any(StopWhen.turn_count(30), StopWhen.tokens(220)), 22, "stop-condition"),
        (StopWhen.all(StopWhen.turn_count(2), StopWhen.tokens(40)), 4, "stop-condition"),
        (StopWhen.not_(lambda progress: len(progress.tool_executions) < 2), 2, "stop-condition"),
        (StopWhen.not_(StopWhen.turn_count(1)), 20, "max-turns"),
        (lambda progress: len(progress.turns) == 20, 20, "stop-condition"),
        (lambda progress: False, 20, "max-turns"),
    ],
)
async def test_stop_conditions(condition, turns, reason):
    model = endless(Usage(8, 2)).model(capabilities=PRICED)
    result = await llmcore.generate(model, "?", tools=[weather], stop_when=condition)
    assert (len(result.turns), len(result.tool_executions), result.stop_reason) == (turns, turns, reason)
    assert result.messages[-1].role == "tool"


async def test_the_condition_is_not_asked_if_the_model_is_done():
    result = await llmcore.generate(Script("Done.").model(), "?", stop_when=lambda progress: 1 / 0)
    assert result.stop_reason == "completed"


@pytest.mark.parametrize("condition", [lambda progress: 1 / 0, lambda progress: weather("async")])
async def test_a_failing_condition_keeps_the_progress(condition):
    with pytest.raises(llmcore.HookError, match="stop_when") as raised:
        await llmcore.generate(endless().model(), "?", tools=[weather], stop_when=condition)
    assert len(raised.value.progress.tool_executions) == 1


async def test_a_cost_limit_needs_prices():
    script = endless()
    with pytest.raises(llmcore.UnsupportedCapabilityError, match="capabilities="):
        await llmcore.generate(script.model(), "?", stop_when=StopWhen.any(StopWhen.cost(1)))
    assert script.requests == []


async def test_each_token_is_priced_once_under_its_own_tier():
    base = {"input": "3", "output": "15", "cache_read": "0.3", "cache_write": "3.75", "cache_write_1h": "6"}
    prices = {"prices": [base, {"input": "6", "output": "22.5", "above_tokens": 1000}]}
    at_the_limit = Usage(1000, 50, 20, 600, 300, cache_write_1h_input_tokens=100)
    script = Script(Reply(ASK, usage=at_the_limit), Reply("Cold.", usage=Usage(1001, 10, None, 1)))
    result = await llmcore.generate(script.model(capabilities=prices), "?", tools=[weather])

    first, second = (turn.cost for turn in result.turns)
    micro = [part * 10**6 for part in (first.input, first.cache_read, first.cache_write, first.output, first.reasoning)]
    assert micro == [300, 180, 750 + 600, 450, 300]
    assert (first.total, second.total) == (Decimal("0.00258"), Decimal("0.006231"))
    with localcontext(prec=2):
        assert (first + second, result.turns[0].usage + result.turns[1].usage) == (result.cost, result.usage)
        assert (result.cost.total, len(result.cost.prices), result.cost.currency) == (Decimal("0.008811"), 2, "USD")


async def test_one_unpriced_turn_makes_the_cost_unknown():
    script = Script(Reply(ASK, usage=Usage(1, 1)), "No usage.")
    result = await llmcore.generate(script.model(capabilities=PRICED), "?", tools=[weather])
    assert (result.turns[0].cost.total, result.cost) == (1, None)


async def test_a_script_that_runs_out_says_so():
    with pytest.raises(AssertionError, match="no reply for request 2"):
        await llmcore.generate(Script(ASK).model(), "?", tools=[weather])


def test_values_and_requests_need_neither_trio_nor_httpx():
    program = (
        "import sys, llmcore; llmcore.schema.dumps(llmcore.request('Hi')); llmcore.StopWhen;"
        "assert not {'trio', 'httpx'} & sys.modules.keys()"
    )
    subprocess.run([sys.executable, "-c", program], check=True)
