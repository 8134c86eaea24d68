"""What a run promises holds on Temporal, whatever fails around it."""

import asyncio
import dataclasses
import json

import httpx
import pytest
from temporalio.api.common.v1 import Payload
from temporalio.converter import DataConverter, PayloadCodec

import llmcore
from llmcore import Message, StopWhen, Switch, Usage
from llmcore.temporal import FolderStore, RunHandle, activities
from llmcore.testing import Reply, Script, call
from tests.durable import planned
from tests.durable.conftest import failure_of, on_asyncio, told, waiting_step
from tests.durable.planned import read, refund
from tests.durable.workflows import Agent, Hasty, InOrder, Summoned
from tests.support.wire import anthropic_messages, openai_chat

pytestmark = pytest.mark.durable


class Payment:
    """A tool that never returns the first time."""

    def __init__(self, **options):
        self.keys, self.began = [], asyncio.Event()

        async def pay(context: llmcore.ToolContext) -> str:
            self.keys.append(context.key)
            self.began.set()
            if len(self.keys) == 1:
                await asyncio.Event().wait()
            return "Paid."

        self.tool = llmcore.tool(pay, **options)

    def agent(self, **options):
        return llmcore.Agent(Script(call("pay"), "Done.", "Nothing.").model(), tools=[self.tool], **options)


def statuses(result):
    return [done.status for done in result.tool_executions]


@pytest.mark.parametrize(("idempotent", "status", "times"), [(False, "interrupted", 1), (True, "answered", 2)])
@on_asyncio
async def test_a_call_whose_worker_left_runs_again_only_if_it_is_idempotent(engine, idempotent, status, times):
    payment = Payment(idempotent=idempotent)
    agent = payment.agent()
    async with engine.worker(agent):
        handle = await engine.start(Agent.run, agent.start("Pay."))
        await payment.began.wait()
    async with engine.worker(agent):
        assert statuses(await handle.result()) == [status]
    assert payment.keys == payment.keys[:1] * times


@on_asyncio
async def test_a_retryable_failure_does_not_excuse_the_attempt_after_it(engine):
    attempts, hangs = [], asyncio.Event()

    @llmcore.tool(retryable=ConnectionError)
    async def pay() -> str:
        attempts.append(1)
        if len(attempts) == 1:
            raise ConnectionError
        hangs.set()
        await asyncio.Event().wait()

    agent = llmcore.Agent(Script(call("pay"), "Done.").model(), tools=[pay])
    async with engine.worker(agent):
        handle = await engine.start(Agent.run, agent.start("Pay."))
        await hangs.wait()
    async with engine.worker(agent):
        assert (statuses(await handle.result()), len(attempts)) == (["interrupted"], 2)


@on_asyncio
async def test_a_call_that_was_running_at_a_cancellation_does_not_run_again(engine):
    agent = (payment := Payment()).agent()
    async with engine.worker(agent):
        handle = await engine.start(Hasty.run, agent.start("Pay."))
        await payment.began.wait()
        await handle.cancel()
        await failure_of(handle)
        result = await (await engine.start(Agent.run, await RunHandle(handle).state())).result()
    assert (statuses(result), len(payment.keys)) == (["interrupted"], 1)


@on_asyncio
async def test_a_call_that_the_workers_timeout_cut_off_does_not_run_when_the_run_is_driven_again(engine):
    agent = (payment := Payment()).agent()
    async with engine.worker(agent, timeout=3):
        handle = await engine.start(InOrder.run, [agent.start("Pay.")], {}, 1)
        assert (await failure_of(handle)).type == "DeadlineExceededError"
        result = await (await engine.start(Agent.run, await RunHandle(handle).state())).result()
    assert (statuses(result), len(payment.keys)) == (["interrupted"], 1)


@on_asyncio
async def test_an_attempt_that_never_reached_the_tool_does_not_count(engine):
    agent, lookups = llmcore.Agent(Script(call("read", page=1, size=2), "Done.").model(), tools=[read]), []

    async def agent_for(run_id, metadata):
        lookups.append((run_id, metadata))
        if len(lookups) == 3:  # After the steering and the turn.
            raise ConnectionError("The tenants' database is away.")
        return agent

    async with engine.worker(agent_for):
        result = await (await engine.start(Agent.run, agent.start("Go.", id="a", metadata={"tenant": 7}))).result()
    assert (statuses(result), lookups) == (["answered"], [("a", {"tenant": 7})] * 5)


@pytest.mark.parametrize("trouble", ["fails", "outlasts the heartbeat"])
@on_asyncio
async def test_a_result_survives_a_write_that(engine, trouble):
    folder, paid, troubled = FolderStore(engine.store), [], []

    class Store:
        get = folder.get

        async def put(self, name, data):
            if b"RECEIPT" in data and not troubled:
                troubled.append(name)
                if trouble == "fails":
                    raise ConnectionError("The bucket is busy.")
                await asyncio.sleep(8)
            await folder.put(name, data)

    async def pay() -> str:
        paid.append(1)
        return "RECEIPT " * 400

    engine.store, agent = Store(), llmcore.Agent(Script(call("pay"), "Done.").model(), tools=[pay])
    async with engine.worker(agent):
        result = await (await engine.start(Hasty.run, agent.start("Pay."))).result()
    assert (told(result), len(paid), len(troubled)) == (["RECEIPT " * 400], 1, 1)


@on_asyncio
async def test_what_a_failed_attempt_spent_counts_toward_the_limit(engine):
    helper = Script(*[Reply("Hm.", usage=Usage(30, 0))] * 2).model()
    attempts = []

    @llmcore.tool(retryable=ConnectionError)
    async def think() -> str:
        attempts.append(await llmcore.aio.generate(helper, "Think."))
        if len(attempts) == 1:
            raise ConnectionError
        return "Thought."

    agent = llmcore.Agent(Script(Reply(call("think"), usage=Usage(1, 0))).model(), tools=[think])
    async with engine.worker(agent):
        result = await (await engine.start(Hasty.run, agent.start("Go.", stop_when=StopWhen.tokens(50)))).result()
    assert (result.stop_reason, result.total_usage.input_tokens) == ("stop-condition", 61)


@pytest.mark.parametrize(("each", "calls"), [(60, 1), (30, 2)])
@on_asyncio
async def test_a_calls_attempts_share_what_the_limit_leaves(engine, each, calls):
    helper, attempts = Script(*[Reply("Hm.", usage=Usage(each, 0))] * 3), []

    @llmcore.tool(retryable=ConnectionError)
    async def think() -> str:
        attempts.append(await llmcore.aio.generate(helper.model(), "Think."))
        if len(attempts) == 1:
            raise ConnectionError
        return (await llmcore.aio.generate(helper.model(), "Think again.")).text

    agent = llmcore.Agent(Script(Reply(call("think"), usage=Usage(1, 0))).model(), tools=[think])
    async with engine.worker(agent):
        result = await (await engine.start(Hasty.run, agent.start("Go.", stop_when=StopWhen.tokens(50)))).result()
    assert (result.stop_reason, len(helper.requests)) == ("stop-condition", calls)


@pytest.mark.parametrize(("tokens", "attempts"), [(60, 1), (10, 2)])
@on_asyncio
async def test_a_turn_is_not_tried_again_once_its_attempts_have_used_up_the_limit(engine, tokens, attempts):
    requests = []

    def overloaded(request):
        requests.append(request)
        start = {"type": "message_start", "message": {"id": "m", "usage": {"input_tokens": tokens, "output_tokens": 0}}}
        events = [start, {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded."}}]
        content = "".join(f"data: {json.dumps(event)}\n\n" for event in events)
        return httpx.Response(200, headers={"content-type": "text/event-stream"}, content=content)

    async with engine.worker(anthropic_messages.model(transport=httpx.MockTransport(overloaded))):
        handle = await engine.start(Hasty.run, llmcore.start("Go.", stop_when=StopWhen.tokens(50)))
        assert (await failure_of(handle)).type == "ProviderResponseError"
    assert len(requests) == attempts


@on_asyncio
async def test_a_sub_agent_pays_for_its_call_that_a_timeout_cut_off(engine):
    async def think() -> str:
        await llmcore.aio.generate(Script(Reply("Hm.", usage=Usage(60, 0))).model(), "Think.")
        await asyncio.Event().wait()

    model = Script(Reply(call("think"), usage=Usage(1, 0)), "Too late.").model()
    helper = llmcore.Agent(model, name="helper", tools=[think], timeout=3, stop_when=StopWhen.tokens(50))
    agent = llmcore.Agent(Script(call("helper", task="Think."), "Done.").model(), tools=[helper])
    async with engine.worker(agent):
        handle = await engine.start(InOrder.run, [agent.start("Go.")], {}, 1)
        assert (await failure_of(handle)).type == "DeadlineExceededError"
        result = await (await engine.start(Agent.run, await RunHandle(handle).state())).result()
    run = result.tool_executions[0].run
    assert (run.stop_reason, run.total_usage.input_tokens) == ("stop-condition", 61)


@pytest.mark.parametrize("safeguard", ["between_turns", "around_tool"])
@on_asyncio
async def test_a_worker_that_lacks_one_of_the_runs_safeguards_does_not_go_on(engine, safeguard):
    guards = {"between_turns": lambda state, model: None, "around_tool": lambda context, proceed: proceed()}
    bare = llmcore.Agent(Script(call("refund", order=7), "Done.").model(), tools=[refund])
    async with engine.worker(bare.with_(**{safeguard: guards[safeguard]})):
        handle = await engine.start(Agent.run, bare.start("Refund."))
        step = await waiting_step(RunHandle(handle))
    async with engine.worker(bare):
        await handle.signal("llmcore.approve", step.key)
        assert f"this run had {safeguard}=" in (await failure_of(handle)).message


@on_asyncio
async def test_a_hand_off_lasts_from_step_to_step(engine):
    script = Script(call("read", page=1, size=2), "Done.")
    billing = llmcore.Agent(script.model("billing"), name="billing", system="You bill.", tools=[read])

    def hand_off(state, model):
        return None if state.turns else Switch(state, billing)

    desk = llmcore.Agent(Script().model(), handoffs=[billing], between_turns=hand_off)
    async with engine.worker(desk):
        result = await (await engine.start(Agent.run, desk.start("Hello"))).result()
    assert (statuses(result), [turn.model for turn in result.turns]) == (["answered"], ["billing"] * 2)


@on_asyncio
async def test_a_switch_tells_apart_two_models_with_one_id(engine):
    usual, other = Script(call("read", page=1, size=2), "Usual."), Script(call("read", page=2, size=2))
    first, second = usual.model(), other.model()

    def there_and_back(state, model):
        return Switch(state, second if len(state.turns) == 1 else first)

    async with engine.worker(first, tools=[read], between_turns=there_and_back, models={"other": second}):
        result = await (await engine.start(Agent.run, llmcore.start("Go.", tools=[read]))).result()
    assert (result.text, len(usual.requests), len(other.requests)) == ("Usual.", 2, 1)


@on_asyncio
async def test_a_sub_agents_steps_are_activities_and_its_approval_goes_through_the_handle(engine):
    def cool_down(state, model):
        return state.replace(temperature=0)

    inner = Script(call("refund", order=7), "Refunded.")
    clerk = llmcore.Agent(inner.model(), name="clerk", tools=[refund], between_turns=cool_down)
    desk = llmcore.Agent(Script(call("clerk", task="Refund 7."), "Done.").model(), tools=[clerk])
    async with engine.worker(desk):
        handle = await engine.start(Agent.run, desk.start("Go."))
        step = await waiting_step(RunHandle(handle))
        await RunHandle(handle).approve(step, input={"order": 8})
        (done,) = (await handle.result()).tool_executions
    assert (step.path, done.result.content, told(done.run)) == (("clerk",), "Refunded.", ["Refunded order 8."])
    assert [request.temperature for request in inner.requests] == [0, 0]


def test_a_sub_agents_stop_function_is_refused_before_the_worker_starts():
    clerk = llmcore.Agent(Script().model(), name="clerk", stop_when=lambda progress: False)
    with pytest.raises(llmcore.InvalidRequestError, match="cannot go through Temporal"):
        activities(llmcore.Agent(Script().model(), tools=[clerk]))


@on_asyncio
async def test_a_credential_in_an_overlay_comes_from_the_worker_and_is_never_stored(engine):
    sent = []

    def respond(request):
        sent.append(request.headers["x-api-key"])
        return planned.respond(request)

    model = openai_chat.model(transport=httpx.MockTransport(respond))
    agent = llmcore.Agent(model, http=llmcore.HttpOverlay(headers={"x-api-key": "dummy-key-of-tenant"}))
    async with engine.worker(agent):
        handle = await engine.start(Agent.run, agent.start(planned.start("Hello " * 500).messages[0]))
        await handle.result()
    assert sent == ["dummy-key-of-tenant"]
    assert b"dummy-key-of-tenant" not in await engine.everything_kept(handle)


@on_asyncio
async def test_two_runs_in_one_workflow_share_no_key(engine):
    events = []
    async with engine.worker(Script("One.", "Two.").model(), on_event=events.append):
        handle = await engine.start(InOrder.run, [llmcore.start("Hello")] * 2)
        await handle.result()
    first, second = [step for step in events if step.event.type == "turn-start"]
    assert first.key != second.key
    assert first.run_id.startswith(handle.id)


class Mirror(PayloadCodec):
    async def encode(self, payloads):
        return [Payload(metadata={"encoding": b"mirror"}, data=each.SerializeToString()[::-1]) for each in payloads]

    async def decode(self, payloads):
        return [Payload.FromString(each.data[::-1]) for each in payloads]


@on_asyncio
async def test_with_a_codec_many_calls_on_a_long_conversation_fit_one_workflow_task(engine):
    engine.converter = dataclasses.replace(DataConverter.default, payload_codec=Mirror())
    script = Script(Reply(*(call("read", page=page, size=2) for page in range(20))), "Done.")
    agent = llmcore.Agent(script.model(), tools=[read], tool_concurrency=20)
    async with engine.worker(agent):
        result = await (await engine.start(Agent.run, agent.start("word " * 46_000))).result()
    assert statuses(result) == ["answered"] * 20


@pytest.mark.parametrize(
    ("config", "complaint"),
    [
        ({"start_to_close": 60}, "start_to_close_timeout"),
        ({"heartbeat_timeout": "60"}, "heartbeat_timeout"),
        ({"heartbeat_timeout": -1}, "negative"),
        ({"retry_policy": {"maximum_attempts": 1}}, "retry_policy"),
        ({"start_to_close_timeout": None}, "needs a start_to_close_timeout"),
    ],
)
@on_asyncio
async def test_a_wrong_activity_option_fails_the_workflow(engine, config, complaint):
    async with engine.worker(Script().model()):
        failure = await failure_of(await engine.start(InOrder.run, [llmcore.start("Hello")], config))
    assert (failure.type, complaint in failure.message) == ("InvalidRequestError", True)


@on_asyncio
async def test_a_last_attempt_that_timed_out_leaves_its_call_begun(engine):
    agent = (payment := Payment()).agent()
    async with engine.worker(agent):
        handle = await engine.start(InOrder.run, [agent.start("Pay.")], {"start_to_close_timeout": 1}, 1)
        assert "StartToClose timeout" in (await failure_of(handle)).message
        result = await (await engine.start(Agent.run, await RunHandle(handle).state())).result()
    assert statuses(result) == ["interrupted"]
    assert len(payment.keys) <= 1


@on_asyncio
async def test_a_time_limit_around_drive_holds_between_turns(engine):
    steering = asyncio.Event()

    async def stall(state, model):
        steering.set()
        await asyncio.Event().wait()

    async with engine.worker(Script().model(), between_turns=stall):
        handle = await engine.start(Summoned.run, llmcore.start("Hello"))
        await handle.signal(Summoned.nudge)
        await steering.wait()
        await handle.signal(Summoned.nudge)
        assert await handle.result() == "Gave up."


@on_asyncio
async def test_a_handle_raises_llmcores_errors_before_during_and_after_the_run(engine):
    async with engine.worker(Script(call("refund", order=7), "Done.").model(), tools=[refund]):
        handle = await engine.start(Summoned.run, llmcore.start("Hello", tools=[refund]))
        run = RunHandle(handle)
        assert await run.steps() == ()
        with pytest.raises(llmcore.InvalidRequestError, match="has not begun a run"):
            await run.state()
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(run.replace(temperature=0), 0.5)
        early = asyncio.create_task(run.approve("no such key"))
        await handle.signal(Summoned.nudge)
        with pytest.raises(llmcore.InvalidRequestError, match="no step"):
            await early
        with pytest.raises(llmcore.InvalidRequestError, match="holds no conversation"):
            await run.send("Hello?")
        await run.approve(await waiting_step(run))
        await handle.result()
        with pytest.raises(llmcore.InvalidRequestError, match=handle.id):
            await run.extend(Message.user("Too late."))
        with pytest.raises(llmcore.InvalidRequestError, match="nobody"):
            await RunHandle((await engine.connect()).get_workflow_handle("nobody")).steps()
