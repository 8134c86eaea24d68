"""What a run keeps when a pause, a hand-off, a sub-agent and a journal meet."""

import json

import attrs
import pytest
import trio

import llmcore
import llmcore_providers
from llmcore import (
    Agent,
    BudgetExceededError,
    Compact,
    ContextOverflowError,
    InvalidRequestError,
    Message,
    RunState,
    StopWhen,
    Switch,
    Usage,
    generate,
    schema,
)
from llmcore.testing import Delay, Reply, Script, call
from tests.support.runs import driven, stored, turn

USED = Usage(100, 10)
REFUND, LOOK = Reply(call("refund"), usage=USED), Reply(call("look"), usage=USED)
TWO_TURNS = StopWhen.tokens(200)


@llmcore.tool(approval=True)
async def refund() -> str:
    return "Refunded."


async def look() -> str:
    return "Seen."


def never(progress):
    return False


def approved(result):
    state = stored(result.state)
    return state.approve(state.steps[0])


def new_journal():
    return llmcore.journals.Memory().journal("chat")


def words(count):
    return "abc " * count


def is_summary(request):
    return bool(request.system and request.system[0].text.startswith("You summarise"))


def endless(**options):
    return Agent(Script(REFUND, *[LOOK] * 30).model(), tools=[refund, look], **options)


def handing_to(target):
    return Agent(target.model, handoffs=[target], between_turns=lambda state, _: Switch(state, model=target))


# Limits


async def test_an_agents_condition_is_no_substitute_for_a_lost_function():
    agent = endless(stop_when=StopWhen.turn_count(10))
    waiting = await generate(agent, "Go.", stop_when=StopWhen.any(TWO_TURNS, never))
    with pytest.raises(InvalidRequestError, match="stop_when held a function"):
        await generate(agent, resume=approved(waiting))


async def test_a_hand_offs_function_comes_back_beside_the_runs_limit():
    agent = handing_to(endless(name="billing", stop_when=never))
    waiting = await generate(agent, "Go.", stop_when=TWO_TURNS)
    assert len((await generate(agent, resume=approved(waiting))).turns) == 2


@pytest.mark.parametrize("first", [True, False])
async def test_a_function_that_a_deploy_adds_applies_beside_the_one_that_was_lost(first):
    def third_turn(progress):
        return len(progress.turns) == 3

    agent = endless(stop_when=third_turn)
    deployed = agent.with_(stop_when=StopWhen.any(never, third_turn) if first else StopWhen.any(third_turn, never))
    assert len((await generate(deployed, resume=approved(await generate(agent, "Go.")))).turns) == 3


@pytest.mark.parametrize("own", [StopWhen.turn_count(10), never], ids=["a count", "a function"])
async def test_a_repeated_delivery_keeps_a_hand_offs_limit(own):
    agent, journal = handing_to(endless(name="billing", stop_when=TWO_TURNS)), new_journal()
    await llmcore.save(journal, approved(await generate(agent, "Go.", journal=journal, id="m", stop_when=own)))
    assert len((await generate(agent, "Go.", journal=journal, id="m", stop_when=own)).turns) == 2


@pytest.mark.parametrize("by_hand", [False, True])
async def test_an_approval_function_that_uses_up_a_limit_leaves_the_call_to_a_person(by_hand):
    async def judge(context):
        await generate(Script(*[LOOK] * 30).model(), "Is it safe?", tools=[look])
        return False

    agent = Agent(Script(LOOK).model(), tools=[llmcore.tool(look, approval=judge)], stop_when=TWO_TURNS)
    state = await driven(agent.start("Go."), agent) if by_hand else (await generate(agent, "Go.")).state
    assert (state.stop_reason, state.total_usage.total_tokens) == ("waiting", 220)


async def test_a_budget_that_runs_out_inside_a_tool_raises_its_own_error():
    async def ask() -> str:
        return (await generate(Script("The inner answer.").model(), words(3000))).text

    agent = Agent(Script(Reply(call("ask"), usage=USED), "Done.").model(), tools=[ask])
    with llmcore.provide(budget=llmcore.Budget(tokens=2000)), pytest.raises(BudgetExceededError) as raised:
        await generate(agent, "Go.")
    result = await generate(agent, resume=raised.value.progress.state)
    assert result.tool_executions[0].result.content == "The inner answer."


async def test_a_question_that_0_2_left_unanswered_does_not_get_the_answer_before():
    state = (await generate(Script(*[LOOK] * 19, "Answer 20.").model(), "Go.", tools=[look])).state
    as_then = json.loads(schema.dumps(state.extend(Message.user("Question 21.")))) | {"stopped": "max-turns"}
    del as_then["asked_at"]
    with pytest.raises(BudgetExceededError, match="has no answer"):
        await generate(Script().model(), resume=schema.decode(as_then, RunState), tools=[look])


# Hand-offs


@pytest.mark.parametrize("resumed_with", ["handoffs", "a deployed variant", "the variant", "neither"])
async def test_a_switch_to_a_variant_of_the_same_name_survives_a_pause(resumed_with):
    def escalate(state, _):
        return Switch(state, big) if len(state.turns) == 1 else None

    small = Agent(Script(LOOK, "Small.").model("small"), name="support", tools=[refund, look], between_turns=escalate)
    big = small.with_(model=Script(REFUND, "Big.").model("big"))
    state = approved(await generate(small.with_(handoffs=[big]), "Go."))
    agents = {
        "handoffs": small.with_(handoffs=[small.with_(system="Another."), big]),
        "a deployed variant": small.with_(handoffs=[big.with_(system="Reworded.")]),
        "the variant": big,
    }
    if resumed_with in agents:
        assert (await generate(agents[resumed_with], resume=state)).text == "Big."
    else:
        with pytest.raises(InvalidRequestError, match="a Switch has put support"):
            await generate(small, resume=state)


async def test_a_switch_to_an_unnamed_agent_on_the_same_model_is_not_undone():
    def hand_off(state, _):
        return None if state.turns else Switch(state, target)

    target = Agent(model := Script(REFUND, "Done.").model(), tools=[refund], between_turns=hand_off)
    first = Agent(model, between_turns=hand_off)
    state = approved(await generate(first, "Go."))
    with pytest.raises(InvalidRequestError, match="a Switch has put"):
        await generate(first, resume=state)
    assert (await generate(target, resume=state)).tool_executions[0].result.content == "Refunded."


# Sub-agents


def parent_of(script, **options):
    return Agent(
        Script(call("sub", task="Do it."), "Done.").model(), tools=[Agent(script.model(), name="sub", **options)]
    )


async def test_a_sub_agents_failed_call_does_not_run_again_after_a_decision_and_a_new_message():
    deployed = []

    async def deploy() -> str:
        deployed.append(True)
        raise RuntimeError("It acted, and died.")

    agent = parent_of(Script(Reply(call("deploy"), call("refund"))), tools=[refund, deploy])
    with pytest.raises(llmcore.ToolExecutionError) as raised:
        await generate(agent, "Go.")
    state = raised.value.progress.state.replace()
    state = state.refuse(next(step for step in state.steps if step.type == "approve"))
    assert (await generate(agent, "Do not deploy again.", resume=state)).text == "Done."
    assert deployed == [True]


async def test_provider_options_that_change_on_resuming_reach_a_waiting_sub_agent():
    agent = parent_of(script := Script(REFUND, "Refunded."), tools=[refund], native={"other": {"sort": "speed"}})
    waiting = await generate(agent, "Go.", native={"other": {"zdr": False, "sort": "price"}})
    await generate(agent, resume=approved(waiting), native={"other": {"zdr": True, "sort": "price"}})
    assert script.requests[-1].native == {"other": {"zdr": True, "sort": "speed"}}


async def test_a_sub_agent_that_compact_cannot_help_only_stops_short():
    result = await generate(parent_of(Script(*[ContextOverflowError("Long.")] * 9), between_turns=Compact()), "Go.")
    assert "did not fit its context window" in result.tool_executions[0].result.content


# Compaction and journals


async def test_a_loaded_run_with_a_credential_in_its_overlay_can_be_compacted():
    def answer(request):
        if is_summary(request):
            return "The gist."
        is_too_long = sum(len(message.text) for message in request.messages) > 12_000
        return ContextOverflowError("Long.") if is_too_long else words(300)

    script, http = Script(*[answer] * 99), llmcore.HttpOverlay(headers={"authorization": "Bearer dummy-123456789"})
    agent = Agent(script.model(), http=http, between_turns=Compact())
    state = (await generate(agent, "Hi.")).state
    for _ in range(7):
        state = (await generate(agent, words(300), resume=stored(state))).state
    assert any(map(is_summary, script.requests))
    assert "dummy-123456789" not in schema.dumps(state)


async def test_a_message_that_a_policy_adds_before_compact_is_in_the_transcript():
    answers, inbox, journal = [words(4000), "Done."], [Message.user("Also this.")], new_journal()
    script = Script(*[lambda request: "The gist." if is_summary(request) else answers.pop(0)] * 9)
    policies = [lambda state, _: state.extend(inbox.pop()) if state.turns and inbox else None, Compact()]
    await generate(script.model(capabilities={"context_tokens": 4000}), "Go.", journal=journal, between_turns=policies)
    assert [message.text for message in await llmcore.transcript(journal)][-2:] == ["Also this.", "Done."]


async def test_a_first_answer_that_a_saved_message_overtook_is_no_conflict():
    model, journal = Script("To the first.", "To the second.").model(), new_journal()
    state = await llmcore.save(journal, llmcore.start("First."))
    outcome = await llmcore.perform(step := state.steps[0], model)
    state = await llmcore.save(journal, state.extend(Message.user("Second.")))
    assert (await generate(model, resume=state.advance(step, outcome), journal=journal)).text == "To the second."


@pytest.mark.parametrize("leaves_at_the_answer", [False, True])
async def test_a_run_that_is_cut_off_in_its_last_policy_is_unfinished(leaves_at_the_answer, autojump_clock):
    async def review(state, model):
        if len(state.turns) == 1:
            await trio.sleep(5)
            return state.extend(Message.user("Fix it."))
        return None

    store, agent = llmcore.journals.Memory(), Agent(Script("Draft.", "Final.").model(), between_turns=review)
    journal = store.journal("chat")
    with trio.move_on_after(1):
        async with llmcore.stream(agent, "Go.", journal=journal, id="m") as run:
            async for event in run:
                if leaves_at_the_answer and event.type == "turn-finish":
                    break
    assert await store.unfinished() == ["chat"]
    result = await generate(agent, journal=journal)
    assert (result.text, await store.unfinished()) == ("Final.", [])
    assert (await generate(agent, "Go.", journal=journal, id="m")).state.revision == result.state.revision


# Switches that follow one another


def switching(targets):
    """After turn n, it switches to the nth target."""

    def policy(state, _):
        return (
            Switch(state, targets[len(state.turns) - 1])
            if state.steps and 0 < len(state.turns) <= len(targets)
            else None
        )

    return policy


async def test_a_switch_to_a_variant_and_then_to_a_model():
    big, targets = Script(LOOK, "Done.").model("big"), []
    agent = Agent(Script(LOOK, LOOK).model(), name="a", system="A", tools=[look], between_turns=switching(targets))
    targets += [agent.with_(system="B"), big]
    assert (await generate(agent, "Hi.")).text == "Done."


async def test_a_switch_to_an_unnamed_agent_with_no_system_text():
    model = Script(LOOK, LOOK, "Done.").model()
    agent = Agent(model, system="A", tools=[look], between_turns=switching([Agent(model, tools=[look])]))
    assert (await generate(agent, "Hi.")).text == "Done."


async def test_a_hand_off_and_back_gets_both_stop_functions_again():
    model, targets = Script(LOOK, LOOK, REFUND, LOOK, "Too far.").model(), []
    clerk = Agent(model, name="clerk", tools=[look], stop_when=lambda progress: len(progress.turns) == 4)
    desk = Agent(model, tools=[look, refund], handoffs=[clerk], between_turns=switching(targets), stop_when=never)
    targets += [clerk, desk]
    assert (await generate(desk, resume=approved(await generate(desk, "Hi.")))).stop_reason == "stop-condition"


async def test_passing_a_lost_function_again_keeps_a_hand_offs_limit():
    agent = handing_to(endless(name="billing", stop_when=TWO_TURNS))
    waiting = await generate(agent, "Go.", stop_when=never)
    assert len((await generate(agent, resume=approved(waiting), stop_when=never)).turns) == 2


# Provider options and overlays


@pytest.mark.parametrize("route", ["sub-agent", "hand-off"])
async def test_an_agents_own_routing_keeps_the_runs_privacy_option(route):
    script, own = Script("Done."), {"other": {"routing": {"sort": "price"}}}
    is_sub = route == "sub-agent"
    agent = parent_of(script, native=own) if is_sub else handing_to(Agent(script.model(), name="b", native=own))
    await generate(agent, "Go.", native={"other": {"routing": {"data_collection": "deny"}}})
    assert script.requests[0].native == {"other": {"routing": {"data_collection": "deny", "sort": "price"}}}


async def test_a_sub_agents_own_option_outlasts_a_change_to_the_runs():
    agent = parent_of(script := Script(REFUND, "Refunded."), tools=[refund], native={"other": {"store": False}})
    await generate(agent, resume=approved(await generate(agent, "Go.")), native={"other": {"store": True}})
    assert script.requests[-1].native == {"other": {"store": False}}


@pytest.mark.parametrize(("provider", "is_sent"), [("anthropic", True), ("openai", False)])
async def test_an_overlays_credential_follows_a_run_only_to_its_own_provider(provider, is_sent):
    state = llmcore.start("Hi.", http=llmcore.HttpOverlay(headers={"x-gateway-key": "dummy"}))
    state = state.advance(state.steps[0], attrs.evolve(turn("Hello."), provider="anthropic"))
    prepared = await llmcore.prepare(llmcore_providers.model(f"{provider}:any"), "More.", resume=state)
    assert ("x-gateway-key" in prepared.headers) == is_sent


# Repeated deliveries


async def test_a_repeat_of_a_finished_run_calls_no_policy():
    seen, journal = [], new_journal()
    agent = Agent(Script("Answer.").model(), between_turns=lambda state, _: seen.append(state.stop_reason))
    for _ in range(3):
        assert (await generate(agent, "Go.", id="m", journal=journal)).text == "Answer."
    assert seen == [None, "completed"]


async def test_a_prompt_that_comes_again_during_the_last_review_is_a_repeat(autojump_clock):
    async def review(state, _):
        await trio.sleep(5 if state.stop_reason else 0)

    agent, journal = Agent(Script("Draft.").model(), between_turns=review), new_journal()
    with trio.move_on_after(1):
        await generate(agent, "Hi.", journal=journal)
    assert [message.text for message in (await generate(agent, "Hi.", journal=journal)).messages] == ["Hi.", "Draft."]


@attrs.frozen
class Offer:
    percent: int


async def test_a_repeat_gets_a_hand_offs_output_as_its_type():
    billing = Agent(Script({"percent": 5}, {"percent": 9}).model(), name="billing", output=Offer)
    agent, journal = handing_to(billing), new_journal()
    results = [await generate(agent, "Go.", id=id, journal=journal, output=list[str]) for id in "aaba"]
    assert [result.output for result in results] == [Offer(5), Offer(5), Offer(9), Offer(5)]


async def test_a_tuple_in_a_messages_metadata_is_no_conflict():
    state = await llmcore.save(journal := new_journal(), llmcore.start(Message.user("a", metadata={"tags": ("x",)})))
    assert (await llmcore.save(journal, state.extend(Message.user("b")))).revision == 2


# Interrupted calls


@pytest.mark.parametrize("between", ["a hand-off", "a compaction"])
async def test_the_repeat_of_an_interrupted_call_gets_its_key_in_a_later_run(between, autojump_clock):
    keys, journal = [], new_journal()

    async def charge(context: llmcore.ToolContext) -> str:
        keys.append(context.key)
        await trio.sleep(10)
        return "Charged."

    def answer(request):
        return (
            call("charge") if request.messages[-1].text == "Charge me." else words(20 if is_summary(request) else 300)
        )

    agent = Agent(Script(*[answer] * 99).model(capabilities={"context_tokens": 4000}), name="billing", tools=[charge])
    agent = handing_to(agent) if between == "a hand-off" else agent.with_(between_turns=Compact())
    with trio.move_on_after(1):
        await generate(agent, "Charge me.", journal=journal)
    for prompt in [words(300)] * (1 if between == "a hand-off" else 9) + ["Charge me."]:
        await generate(agent, prompt, journal=journal)
    assert keys == [keys[0]] * 2


# Runs inside runs


@pytest.mark.parametrize(("reason", "words"), [("length", "token limit"), ("content-filter", "filter")])
async def test_a_run_inside_a_tool_that_says_nothing_is_no_success(reason, words):
    async def ask() -> str:
        return (await generate(Script(Reply("\n\n", finish_reason=reason)).model(), "Well?")).text

    [done] = (await generate(Script(call("ask"), "Done.").model(), "Go.", tools=[ask])).tool_executions
    assert (done.result.is_error, words in done.result.content) == (True, True)


async def test_a_sub_agent_falls_back_rather_than_wait_past_the_runs_deadline(autojump_clock):
    busy = Script(llmcore.ProviderResponseError("Busy.", retryable=True, retry_after=30))
    result = await generate(parent_of(busy, fallbacks=[Script("Instead.").model("other")]), "Go.", timeout=10)
    assert result.tool_executions[0].result.content == "Instead."


async def test_a_sub_agent_gets_the_runs_turn_timeout(autojump_clock):
    with pytest.raises(llmcore.DeadlineExceededError, match="turn_timeout"):
        await generate(parent_of(Script(Reply(Delay(60), "Late."))), "Go.", turn_timeout=5)


async def test_a_switch_to_other_settings_of_one_model_survives_a_pause():
    script = Script(LOOK, REFUND, "Done.")
    cool, warm = script.model(temperature=0), script.model(temperature=1)
    agent = Agent(cool, tools=[look, refund], handoffs=[warm], between_turns=switching([warm]))
    await generate(agent, resume=approved(await generate(agent, "Go.")))
    assert [request.temperature for request in script.requests] == [0, 1, 1]


async def test_a_hand_offs_missing_service_is_found_before_any_request():
    async def query(offer: llmcore.Requires[Offer]) -> str:
        return str(offer)

    with pytest.raises(llmcore.ToolBindingError, match="requires Offer"):
        await generate(handing_to(Agent(Script().model(), name="billing", tools=[query])), "Go.")


# Answers that a policy has yet to see


async def test_a_repeat_never_gets_an_earlier_answer_that_its_policy_did_not_see():
    journal = new_journal()

    async def guard(state, model):
        if state.stop_reason and state.turns[-1].text == "A secret.":
            crash.cancel()
            await trio.sleep_forever()

    agent = Agent(Script("A secret.", "Fine.").model(), between_turns=guard)
    with trio.CancelScope() as crash:
        await generate(agent, "One.", id="a", journal=journal)
    await generate(agent, "Two.", id="b", journal=journal)
    with pytest.raises(llmcore.ConflictError, match="left unfinished"):
        await generate(agent, "One.", id="a", journal=journal)
