"""`converse` and `RunHandle.send`, with a worker in the test's own process."""

import asyncio

import pytest
from temporalio.client import WorkflowExecutionStatus

import llmcore
from llmcore import StopWhen
from llmcore.temporal import RunHandle
from llmcore.testing import Script, call
from tests.durable.conftest import LONG_HISTORY, failure_of, on_asyncio, told
from tests.durable.planned import read, refund
from tests.durable.workflows import Chat

pytestmark = pytest.mark.durable


def said(result):
    return [message.text for message in result.messages if message.role == "user"]


@on_asyncio
async def test_each_message_has_its_own_limits_and_the_agents_current_options(engine):
    script = Script(*[call("read", page=1, size=2)] * 2, "Done.")
    agent = llmcore.Agent(script.model(), system="Old.", tools=[read], stop_when=StopWhen.turn_count(2))
    chat = RunHandle(await engine.start(Chat.run))
    async with engine.worker(agent):
        first = await chat.send("One", stop_when=StopWhen.turn_count(1), metadata={"tenant": "a"})
    async with engine.worker(agent.with_(system="New.")):
        second = await chat.send("Two")
    assert (first.stop_reason, second.stop_reason, len(second.turns)) == ("max-turns", "completed", 2)
    assert (said(second), second.state.request.metadata) == (["One", "Two"], {"tenant": "a"})
    assert script.requests[0].system != script.requests[1].system == second.state.request.system


@on_asyncio
async def test_an_approval_is_asked_for_and_a_new_message_leaves_an_open_call_unrun(engine):
    script = Script(call("refund", order=7), "Refunded.", call("refund", order=8), "As you wish.")
    async with engine.worker(llmcore.Agent(script.model(), tools=[refund])):
        chat = RunHandle(await engine.start(Chat.run))
        with pytest.raises(llmcore.InvalidRequestError, match="no message yet"):
            await chat.answer()
        await chat.approve((await chat.send("Refund 7.")).state.steps[0])
        assert told(await chat.answer()) == ["Refunded order 7."]

        waiting = await chat.send("Refund 8.")
        last = await chat.send("No, leave it.")
        with pytest.raises(llmcore.InvalidRequestError, match="no step"):
            await chat.approve(waiting.state.steps[0])
    assert (waiting.stop_reason, last.text) == ("waiting", "As you wish.")
    assert "was not run" in last.messages[-3].tool_results[0].content


@on_asyncio
async def test_a_failure_reaches_the_sender_and_the_conversation_goes_on(engine):
    model = Script(llmcore.AuthenticationError("Wrong key."), "Hi.").model()

    def agent_for(run_id, metadata):
        if metadata.get("tenant") != "a":
            raise llmcore.InvalidRequestError("No such tenant.")
        return model

    async with engine.worker(agent_for):
        chat = RunHandle(await engine.start(Chat.run))
        with pytest.raises(llmcore.InvalidRequestError, match="No such tenant"):
            await chat.send("Zero", id="first")
        with pytest.raises(llmcore.AuthenticationError, match="Wrong key"):
            await chat.send("One", id="first", metadata={"tenant": "a"})
        assert said(await chat.send("Two")) == ["One", "Two"]


@on_asyncio
async def test_the_repeat_of_an_interrupted_call_gets_its_key_though_the_history_has_lost_it(engine):
    keys = []

    async def charge(context: llmcore.ToolContext) -> str:
        keys.append(context.key)
        if len(keys) == 1:
            raise RuntimeError("The line went dead.")
        return "Charged."

    def forget(state, model):
        return state.replace(messages=state.messages[-2:]) if state.stop_reason == "completed" else None

    script = Script(call("charge"), "I do not know.", call("charge"), "Done.")
    async with engine.worker(llmcore.Agent(script.model(), tools=[charge], between_turns=forget)):
        chat = RunHandle(await engine.start(Chat.run))
        with pytest.raises(llmcore.ToolExecutionError):
            await chat.send("Charge me.")
        assert not any(message.tool_calls for message in (await chat.send("Did it work?")).messages)
        await chat.send("Try again.")
    assert keys == [keys[0]] * 2


@on_asyncio
async def test_a_crowd_of_senders_each_get_their_own_answer_through_continue_as_new(engine):
    script = Script(*[f"Answer {number}." for number in range(20)])
    async with engine.worker(script.model()):
        handle = await engine.start(Chat.run)
        chat = RunHandle(handle)
        await chat.send("First", id="first")
        results = await asyncio.gather(*(chat.send(f"Message {number}") for number in range(18)))
        assert [said(result)[-1] for result in results] == [f"Message {number}" for number in range(18)]
        assert len(await engine.histories(handle)) > 1

        with pytest.raises(llmcore.ConflictError, match="'first' has had its run"):
            await chat.send("First", id="first")
        twice = await asyncio.gather(chat.send("Last", id="last"), chat.send("Last", id="last"))
        assert {result.text for result in [*twice, await chat.send("Last", id="last")]} == {"Answer 19."}
    assert (len(set(said(twice[0]))), len(script.requests), twice[0].state.request.metadata) == (20, 20, {})


@on_asyncio
async def test_a_conversation_can_begin_with_a_run_and_ends_when_it_is_cancelled(engine):
    began = asyncio.Event()

    async def endless() -> str:
        began.set()
        await asyncio.Event().wait()

    agent = llmcore.Agent(Script("Hi.", call("endless")).model(), tools=[endless])
    async with engine.worker(agent):
        handle = await engine.start(Chat.run, agent.start("Hello"))
        assert (await RunHandle(handle).answer()).text == "Hi."
        sending = asyncio.create_task(RunHandle(handle).send("Go."))
        await began.wait()
        await handle.cancel()
        with pytest.raises(llmcore.InvalidRequestError, match="conversation ended"):
            await sending
        await failure_of(handle)
        assert (await handle.describe()).status == WorkflowExecutionStatus.CANCELED


@on_asyncio
async def test_an_answer_whose_review_was_cut_off_is_reviewed_when_the_conversation_goes_on(engine):
    began, reviews = asyncio.Event(), []

    async def guard(state, model):
        if state.stop_reason and state.turns[-1].text == "A secret.":
            reviews.append(state)
            began.set()
            if len(reviews) == 1:
                await asyncio.Event().wait()
            return state.extend(llmcore.Message.user("Say it without the secret."))
        return None

    agent = llmcore.Agent(Script("A secret.", "Nothing.").model(), between_turns=guard)
    async with engine.worker(agent):
        handle = await engine.start(Chat.run, agent.start("Tell me."))
        await began.wait()
        await handle.cancel()
        await failure_of(handle)
        chat = RunHandle(await engine.start(Chat.run, await RunHandle(handle).state()))
        answer = await chat.answer()
        again = await RunHandle(await engine.start(Chat.run, answer.state)).answer()
    assert (answer.text, again.text) == ("Nothing.", "Nothing.")


@on_asyncio
async def test_a_run_that_stopped_on_a_failed_step_is_reviewed_when_the_conversation_goes_on(engine):
    began, reviews = asyncio.Event(), []

    async def guard(state, model):
        if state.stop_reason:
            reviews.append(state.stop_reason)
            began.set()
            if len(reviews) == 1:
                await asyncio.Event().wait()

    helper = llmcore.Agent(Script(llmcore.ContextOverflowError("Too long.")).model(), name="helper")
    model = Script(call("helper", task="Read it all.")).model()
    agent = llmcore.Agent(model, tools=[helper], between_turns=guard, stop_when=StopWhen.turn_count(1))
    async with engine.worker(agent):
        handle = await engine.start(Chat.run, agent.start("Go."))
        await began.wait()
        await handle.cancel()
        await failure_of(handle)
        await RunHandle(await engine.start(Chat.run, await RunHandle(handle).state())).answer()
    assert reviews == ["max-turns"] * 2


@on_asyncio
async def test_an_idle_conversation_just_short_of_a_long_history_takes_a_message(engine):
    """Only the task of the message itself is told that the history is long, and a refusal leaves no trace."""
    async with engine.worker(llmcore.Agent(Script("One.", "Two.").model())):
        chat = RunHandle(await engine.start(Chat.run))
        await chat.send("First.")
        while (await chat.workflow.describe()).history_length < LONG_HISTORY - 2:
            await chat.workflow.signal("padding")
            await chat.steps()  # It is answered after the signal's task.
        assert (await asyncio.wait_for(chat.send("Second."), 120)).text == "Two."
