"""Leaving a run at every one of its events, in every way."""

import gc
from contextlib import suppress

import httpx
import pytest
import trio
import trio.testing

import llmcore
from llmcore import Message
from llmcore.testing import Delay, Reply, Script
from tests.support.leaks import nothing_left_behind
from tests.support.wire import Calls, Says, openai_chat

TURNS = [
    [Says(["Let", " me"]), *(Calls(f"a{n}", "work", ['{"n":', f"{n}}}"]) for n in (3, 1, 2))],
    [Calls("b4", "work", ['{"n": 4}'])],
    [Says(["All", " done"])],
]


class World:
    """A provider and a tool that keep their own record of what really happened."""

    def __init__(self, pause):
        self.started, self.finished, self.requests, self.open_bodies = [], [], 0, 0
        self.model = openai_chat.model(transport=httpx.MockTransport(self.respond))
        self.pause = pause

    def respond(self, _):
        self.requests += 1
        return httpx.Response(200, content=self.body(TURNS[self.requests - 1]))

    async def body(self, blocks):
        self.open_bodies += 1
        try:
            for frame in openai_chat.frames(*blocks):
                await trio.sleep(self.pause)
                yield frame
        finally:
            self.open_bodies -= 1

    async def work(self, n: int) -> int:
        self.started.append(n)
        await trio.sleep(n)
        self.finished.append(n)
        return n

    def stream(self):
        return llmcore.stream(self.model, "Go.", tools=[self.work], tool_concurrency=2)


class Mine(Exception):
    pass


async def by_break(world, seen, count):
    async with world.stream() as run:
        async for event in run:
            seen.append(event)
            if len(seen) == count:
                break
    return run


async def by_exception(world, seen, count):
    mine = Mine()
    try:
        async with world.stream() as run:
            async for event in run:
                seen.append(event)
                if len(seen) == count:
                    raise mine
    except Mine as caught:
        left = caught
    assert (left, left.__context__, left.__cause__) == (mine, None, None)
    return run


async def by_outer_scope(world, seen, count):
    with trio.CancelScope() as scope:
        try:
            async with world.stream() as run:
                async for event in run:
                    seen.append(event)
                    if len(seen) == count:
                        scope.cancel()
        except BaseException as error:
            kind = type(error)
            raise
    assert (kind, scope.cancelled_caught, len(seen)) == (trio.Cancelled, True, count)
    return run


def check_progress(progress, world, seen):
    def numbers(calls):
        return sorted(call.input["n"] for call in calls)

    inner = [event.event for event in seen if event.type == "turn-event"]
    finished_turns = sum(event.type == "finish" for event in inner)
    asked = numbers(call for turn in progress.turns for call in turn.tool_calls)
    assert len(progress.turns) == finished_turns
    assert numbers(done.call for done in progress.tool_executions) == sorted(world.finished)
    assert numbers(progress.interrupted_calls) == sorted(set(world.started) - set(world.finished))
    assert numbers(progress.pending_calls) == sorted(set(asked) - set(world.started))
    assert (progress.usage.input_tokens or 0) == 10 * sum(event.type == "usage" for event in inner)

    said = [*(turn.message for turn in progress.turns), *filter(None, [progress.partial])]
    assert "".join(message.text for message in said) == "".join(e.text for e in inner if e.type == "text-delta")
    assert progress.messages[0] == Message.user("Go.")
    answered = [part for message in progress.messages if message.role == "tool" for part in message.content]
    assert answered == [done.result for done in progress.tool_executions]


@pytest.mark.parametrize("pause", [0, 1])
@pytest.mark.parametrize("leave", [by_break, by_exception, by_outer_scope])
async def test_leaving_at_any_event_leaves_nothing_and_reports_the_truth(leave, pause, autojump_clock):
    everything = []
    await by_break(World(pause), everything, None)
    assert len(everything) > 40

    for count in range(1, len(everything) + 1):
        world, seen = World(pause), []
        async with nothing_left_behind():
            run = await leave(world, seen, count)
        assert world.open_bodies == 0
        assert world.requests <= max(1, sum(event.type == "turn-start" for event in seen))
        check_progress(run.progress, world, seen)
        if seen[-1].type == "turn-finish":
            assert run.progress.pending_calls == seen[-1].result.tool_calls

        sent = (await llmcore.prepare(world.model, messages=run.progress.messages)).body["messages"]
        calls = [call["id"] for message in sent for call in message.get("tool_calls", [])]
        assert calls == [message["tool_call_id"] for message in sent if message["role"] == "tool"]
    gc.collect()


async def test_cancelling_generate_at_any_moment_is_a_plain_cancellation(autojump_clock):
    for moment in range(25):
        world = World(1)
        async with nothing_left_behind():
            with trio.move_on_after(moment + 0.5) as scope:
                await llmcore.generate(world.model, "Go.", tools=[world.work])
        assert (scope.cancelled_caught, world.open_bodies) == (True, 0)


async def test_cancelling_single_iterations_loses_nothing(autojump_clock):
    whole, seen = [], []
    await by_break(World(1), whole, None)
    async with World(1).stream() as run:
        while not seen or seen[-1].type != "run-finish":
            with trio.move_on_after(0.3):
                seen.append(await anext(run))
    assert [event for event in seen if event.type == "turn-event"] == [e for e in whole if e.type == "turn-event"]


async def test_every_iteration_checks_for_cancellation(autojump_clock):
    async with llmcore.stream_turn(Script("a b c").model(), "Go.") as turn:
        await trio.sleep(1)
        with trio.CancelScope() as scope:
            scope.cancel()
            await anext(turn)
        assert scope.cancelled_caught
        assert (await anext(turn)).type == "text-start"


async def test_a_shielded_drain_ends_and_the_cancellation_goes_on(autojump_clock):
    with trio.move_on_after(5) as scope:
        async with llmcore.stream_turn(Script(Reply("a", Delay(99))).model(), "Go.") as turn:
            with trio.CancelScope(shield=True):
                texts = [text async for text in turn.text()]
    assert (scope.cancelled_caught, texts) == (True, ["a"])
    with pytest.raises(RuntimeError, match="was cancelled"):
        _ = turn.result


async def test_the_callers_exception_wins_over_an_undelivered_failure(autojump_clock):
    with suppress(Mine):
        async with llmcore.stream_turn(Script(Reply("a", llmcore.TransportError("Cut."))).model(), "Go.") as turn:
            await trio.sleep(1)
            raise Mine
    with pytest.raises(llmcore.TransportError):
        _ = turn.result


async def test_an_exit_inside_a_tool_is_not_wrapped_in_a_group(autojump_clock):
    async def leave() -> None:
        raise SystemExit(3)

    with pytest.raises(SystemExit):
        await llmcore.generate(Script(Reply(Delay(1), llmcore.testing.call("leave"))).model(), "Go.", tools=[leave])
