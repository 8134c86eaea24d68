"""Deadlines, retries, fallbacks and the request limiter, on Trio's mock clock."""

import logging
from datetime import timedelta
from itertools import pairwise

import httpx
import pytest
import trio

import llmcore
from llmcore import DeadlineExceededError, QuotaExceededError, RateLimitError, Retry, TransportError
from llmcore.testing import Delay, Reply, Script, call
from llmcore_providers.openai import OpenAI
from tests.support.wire import Says, openai_chat


async def nap(seconds: float) -> str:
    await trio.sleep(seconds)
    return "rested"


def over_http(*responses):
    """A model that gives these responses and then an answer, and the times at which it was asked."""
    times, queue = [], list(responses)

    def respond(_):
        times.append(trio.current_time())
        return queue.pop(0) if queue else httpx.Response(200, content=b"".join(openai_chat.frames(Says(["Hi"]))))

    return openai_chat.model(transport=httpx.MockTransport(respond)), times


def failing(status, **headers):
    return httpx.Response(
        status, headers={name.replace("_", "-"): value for name, value in headers.items()}, text="No."
    )


DRIP = Reply(*["a ", Delay(4)] * 10)


@pytest.mark.parametrize(
    ("reply", "options", "deadline", "when"),
    [
        (DRIP, {"timeout": 10}, "timeout", 10),
        (DRIP, {"turn_timeout": timedelta(seconds=10), "idle_timeout": 5}, "turn_timeout", 10),
        (Reply("a", Delay(4), "b", Delay(6)), {"idle_timeout": 5}, "idle_timeout", 9),
        (Reply(Delay(9999)), {}, "idle_timeout", 600),
        (call("nap", seconds=99), {"timeout": 10, "turn_timeout": 1}, "timeout", 10),
    ],
)
async def test_each_deadline_names_itself(reply, options, deadline, when, autojump_clock):
    with pytest.raises(DeadlineExceededError, match=rf"\({deadline}\)") as raised:
        await llmcore.generate(Script(reply).model(), "Go.", tools=[nap], **options)
    assert isinstance(raised.value, TimeoutError)
    assert (raised.value.deadline, trio.current_time()) == (deadline, when)
    assert raised.value.progress is not None


async def test_turn_timeout_starts_again_each_turn_and_leaves_tools_out(autojump_clock):
    script = Script(Reply(Delay(8), call("nap", seconds=100)), Reply(Delay(8), "Done."))
    assert (await llmcore.generate(script.model(), "Go.", tools=[nap], turn_timeout=10)).text == "Done."


async def test_timeout_stops_tools_while_nobody_iterates_and_never_cancels_the_caller(autojump_clock):
    stopped = []

    async def forever() -> None:
        try:
            await trio.sleep_forever()
        finally:
            stopped.append(trio.current_time())

    async with llmcore.stream(Script(call("forever")).model(), "Go.", tools=[forever], timeout=10) as run:
        while (await anext(run)).type != "tool-start":
            pass
        await trio.sleep(100)
        assert (stopped, trio.current_time()) == ([10], 100)
        with pytest.raises(DeadlineExceededError) as raised:
            await anext(run)
    assert len(raised.value.progress.interrupted_calls) == 1


async def test_a_deadline_comes_before_buffered_events_which_progress_keeps(autojump_clock):
    async with llmcore.stream_turn(Script(Reply("a b c", Delay(99))).model(), "Go.", timeout=10) as turn:
        await trio.sleep(20)
        with pytest.raises(DeadlineExceededError) as raised:
            await anext(turn)
    assert raised.value.progress.partial.text == "a b c"


async def test_a_deadline_after_the_last_event_is_no_failure(autojump_clock):
    async with llmcore.stream_turn(Script("Hi").model(), "Go.", timeout=10) as turn:
        async for event in turn:
            await trio.sleep(100 if event.type == "finish" else 0)
    assert turn.result.text == "Hi"


async def test_a_failure_that_was_never_delivered_is_raised_on_leaving(autojump_clock):
    with pytest.raises(TransportError, match="Cut"):
        async with llmcore.stream_turn(Script(Reply("a", TransportError("Cut."))).model(), "Go."):
            await trio.sleep(1)


async def test_a_slow_consumer_slows_the_socket_and_is_not_the_servers_silence(autojump_clock):
    sent = 0

    async def body():
        nonlocal sent
        for frame in openai_chat.frames(Says(["a"] * 2000)):
            sent += 1
            yield frame

    model, _ = over_http(httpx.Response(200, content=body()))
    async with llmcore.stream_turn(model, "Go.", idle_timeout=5) as turn:
        await trio.sleep(100)
        assert sent < 300
        assert (await turn.collect()).text == "a" * 2000


@pytest.mark.parametrize("status", [408, 409, 429, 500, 503, 529])
async def test_transient_statuses_are_retried(status, autojump_clock):
    model, times = over_http(failing(status), failing(status))
    assert (await llmcore.generate(model, "Go.")).text == "Hi"
    assert len(times) == 3


@pytest.mark.parametrize(
    "response", [*map(failing, (400, 401, 402, 403, 404, 422, 307)), failing(503, x_should_retry="false")]
)
async def test_other_failures_are_not(response, autojump_clock):
    model, times = over_http(response)
    with pytest.raises(llmcore.LLMError) as raised:
        await llmcore.generate(model, "Go.")
    assert (len(times), raised.value.retryable, raised.value.status) == (1, False, response.status_code)


@pytest.mark.parametrize(("retry", "attempts"), [(None, 3), (False, 1), (Retry(max_attempts=9), 9)])
async def test_waits_double_with_jitter_until_the_attempts_are_spent(retry, attempts, autojump_clock):
    model, times = over_http(*[failing(503) for _ in range(20)])
    with pytest.raises(llmcore.ProviderResponseError) as raised:
        await llmcore.generate(model, "Go.", retry=retry)
    waits = [after - before for before, after in pairwise(times)]
    assert (len(times), raised.value.retryable, len(set(waits))) == (attempts, True, len(waits))
    assert all(min(0.5 * 2**n, 6) <= wait <= min(0.625 * 2**n, 8) for n, wait in enumerate(waits))


@pytest.mark.parametrize(
    ("headers", "wait"),
    [
        ({"retry_after": "60"}, 60),
        ({"retry_after": "9", "retry_after_ms": "250"}, 0.25),
        ({"retry_after": "Fri, 25 Dec 2026 10:00:30 GMT", "date": "Fri, 25 Dec 2026 10:00:00 GMT"}, 30),
    ],
)
async def test_the_servers_delay_is_honoured(headers, wait, autojump_clock):
    model, times = over_http(failing(429, **headers))
    await llmcore.generate(model, "Go.")
    assert times == [0, wait]


@pytest.mark.parametrize(("delay", "options"), [(61, {}), (20, {"timeout": 10}), (20, {"turn_timeout": 10})])
async def test_a_delay_that_is_too_long_fails_at_once(delay, options, autojump_clock):
    model, _ = over_http(failing(429, retry_after=str(delay)))
    with pytest.raises(RateLimitError) as raised:
        await llmcore.generate(model, "Go.", **options)
    assert (trio.current_time(), raised.value.retry_after) == (0, delay)


async def test_nothing_is_retried_after_the_first_event(autojump_clock):
    script, spare = Script(Reply("Hel", RateLimitError("Busy.")), "Never."), Script("Never.")
    with pytest.raises(RateLimitError) as raised:
        await llmcore.generate(script.model(), "Go.", fallbacks=[spare.model()])
    assert (len(script.requests), spare.requests, raised.value.progress.partial.text) == (1, [], "Hel")


async def test_a_later_turn_retries_without_repeating_a_tool(caplog, autojump_clock):
    script = Script(call("nap", seconds=1), TransportError("A secret prompt."), "Done.")
    with caplog.at_level(logging.WARNING, "llmcore"):
        result = await llmcore.generate(script.model(), "Go.", tools=[nap])
    assert (len(result.turns), len(result.tool_executions)) == (2, 1)
    assert script.requests[1] == script.requests[2]
    assert "TransportError; retrying" in caplog.text
    assert "secret" not in caplog.text


async def test_a_key_function_is_asked_before_each_attempt(autojump_clock):
    keys, seen = iter(["first-key", "second-key"]), []

    async def fresh():
        return next(keys)

    def respond(request):
        seen.append(request.headers["authorization"])
        return failing(503)

    model = openai_chat.model(transport=httpx.MockTransport(respond), api_key=fresh)
    with pytest.raises(llmcore.ProviderResponseError):
        await llmcore.generate(model, "Go.", retry=Retry(2))
    assert seen == ["Bearer first-key", "Bearer second-key"]


@pytest.mark.parametrize("failures", [[RateLimitError("Busy.")] * 3, [QuotaExceededError("Spent.")]])
async def test_a_fallback_takes_over_and_keeps_the_run(failures, autojump_clock):
    first, second = Script(*failures), Script(call("nap", seconds=1), "Done.")
    result = await llmcore.generate(
        first.model("first", seed=1),
        "Go.",
        tools=[nap],
        fallbacks=[second.model("second", top_k=2)],
        temperature=0.5,
        http=llmcore.HttpOverlay({"x-only": "first"}),
    )
    assert (len(first.requests), [turn.model for turn in result.turns]) == (len(failures), ["second", "second"])
    sent = second.requests[0]
    assert (sent.temperature, sent.top_k, sent.seed, sent.http) == (0.5, 2, None, None)


async def test_a_fallback_is_not_for_a_bad_request(autojump_clock):
    with pytest.raises(llmcore.InvalidRequestError):
        await llmcore.generate(Script(llmcore.InvalidRequestError("No.")).model(), "Go.", fallbacks=[Script().model()])


async def test_fallbacks_that_fail_or_do_not_fit_are_passed_over(autojump_clock):
    unfit = Script().model("unfit", capabilities={"tools": False})
    fallbacks = [unfit, Script(TransportError("Down.")).model("last")]
    model = Script(QuotaExceededError("Spent.")).model("first")
    with pytest.raises(TransportError) as raised:
        await llmcore.generate(
            model, "Go.", tools=[nap], fallbacks=fallbacks, retry=False, capabilities={"tools": True}
        )
    assert raised.value.model == "last"
    assert "first failed with QuotaExceededError" in raised.value.__notes__[0]


async def test_a_fallback_that_cannot_send_hides_nothing(autojump_clock):
    seen = []
    hooks = llmcore.Hooks(error=lambda error, context: seen.append(context.model) or error)
    keyless = OpenAI.configure(base_url="http://127.0.0.1:9/v1").model("gpt-4.1-mini")
    model = Script(*[QuotaExceededError("Spent.")] * 2).model("first", hooks=hooks)
    assert (await llmcore.generate(model, "Go.", fallbacks=[keyless, Script("Hi").model()])).text == "Hi"
    with pytest.raises(QuotaExceededError) as raised:
        await llmcore.generate(model, "Go.", fallbacks=[keyless])
    assert ("OPENAI_API_KEY" in raised.value.__notes__[-1], seen) == (True, ["first"])


async def test_a_silent_model_gives_way_to_a_fallback_with_its_own_patience(autojump_clock):
    silent, slow = Script(Delay(99)).model(idle_timeout=5), Script(Reply(Delay(20), "Hi")).model()
    assert (await llmcore.generate(silent, "Go.", fallbacks=[slow])).text == "Hi"
    assert trio.current_time() == 25


async def test_a_limiter_is_not_shared_with_the_blocking_api():
    def nested() -> str:
        return llmcore.sync.generate(Script("Inner.").model(), "Go.", timeout=5).text

    limiter = trio.CapacityLimiter(1)
    with llmcore.provide(request_limiter=limiter):
        async with limiter:
            (done,) = await llmcore.run_tools([llmcore.ToolCall("a", "nested", {})], [nested])
    assert done.result.content == "Inner."


async def finish_times(*calls):
    times = []

    async def timed(script, options):
        await llmcore.generate(script.model(), "Go.", tools=[nap], **options)
        times.append(trio.current_time())

    async with trio.open_nursery() as nursery:
        for script, options in calls:
            nursery.start_soon(timed, script, options)
            await trio.testing.wait_all_tasks_blocked()
    return times


async def test_queueing_for_the_limiter_counts_toward_timeout_only(autojump_clock):
    with llmcore.provide(request_limiter=1):
        slow = [(Script(Reply(Delay(8), "Hi")), {"turn_timeout": 10, "idle_timeout": 10}) for _ in range(3)]
        assert await finish_times(*slow) == [8, 16, 24]
        with pytest.RaisesGroup(pytest.RaisesExc(DeadlineExceededError, match=r"\(timeout\)")):
            await finish_times((Script(Reply(Delay(8), "Hi")), {}), (Script("Hi"), {"timeout": 5}))


async def test_the_limiter_is_free_during_backoff_and_tools(autojump_clock):
    limiter = trio.CapacityLimiter(1)
    backing_off = Script(RateLimitError("Busy.", retry_after=30), "Hi")
    with llmcore.provide(request_limiter=limiter):
        times = await finish_times((backing_off, {}), (Script(call("nap", seconds=20), "Hi"), {}), (Script("Hi"), {}))
    assert (times, limiter.borrowed_tokens) == ([0, 20, 30], 0)


async def test_512_requests_may_be_in_flight_by_default(autojump_clock):
    script = Script(*[Reply(Delay(1), "Hi")] * 513)
    async with trio.open_nursery() as nursery:
        for _ in range(513):
            nursery.start_soon(llmcore.generate_turn, script.model(), "Go.")
        await trio.sleep(0.5)
        assert len(script.requests) == 512


async def test_a_provided_transport_reaches_child_tasks(autojump_clock):
    model, times = over_http()
    with llmcore.provide(transport=model.provider.transport):
        async with trio.open_nursery() as nursery:
            nursery.start_soon(llmcore.generate, openai_chat.model(), "Go.")
    assert times == [0]
