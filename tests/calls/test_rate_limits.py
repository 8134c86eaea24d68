"""The gate, on Trio's mock clock."""

import gc
import uuid

import attrs
import httpx
import pytest
import trio
import trio.testing

import llmcore
from benchmarks.limiters import Rules
from benchmarks.rate_limit import run_job
from llmcore import DeadlineExceededError, Hooks, RateLimit, RateLimitError
from llmcore.limits.gate import _gates
from llmcore.testing import Delay, Reply, Script
from llmcore_providers.openai import OpenAI
from tests.support.wire import PROTOCOLS, Says, openai_chat, wire


class Host(httpx.AsyncBaseTransport):
    """Refuses a request if `refuses(content)`. `log` has each one's time and status."""

    says, refusal_takes = "Busy.", 0

    def __init__(self, refuses=lambda _: False, headers=None, protocol="openai-chat", in_stream=False, usage=(10, 5)):
        self.refuses, self.log = refuses, []
        self._headers, self._wire, self._in_stream, self._usage = headers or {}, wire(protocol), in_stream, usage

    def model(self, **deployment):
        return self._wire.model(transport=self, **deployment)

    @property
    def times(self):
        return [time for time, _ in self.log]

    async def handle_async_request(self, request):
        refused, streamed = self.refuses(request.content), {"content-type": self._wire.CONTENT_TYPE}
        self.log.append((trio.current_time(), 429 if refused else 200))
        if not refused:
            await trio.sleep(1)
            body = b"".join(self._wire.frames(Says(["Hi"]), usage=self._usage))
            return httpx.Response(200, headers=streamed, content=body)
        if self.refusal_takes:
            await trio.sleep(self.refusal_takes)
        if self._in_stream:
            return httpx.Response(200, headers=streamed, content=self._wire.error_frame("rate-limit", self.says))
        status, headers, body = self._wire.error_response("rate-limit", self.says)
        return httpx.Response(status, headers=headers | self._headers, content=body)


async def all_at_once(model, prompts, **options):
    """The time at which each call ended, and its text or its error's class."""
    ends = [None] * len(prompts)

    async def ask(position, prompt):
        try:
            outcome = (await llmcore.generate_turn(model, prompt, **options)).text
        except llmcore.LLMError as error:
            outcome = type(error)
        ends[position] = trio.current_time(), outcome

    async with trio.open_nursery() as nursery:
        for position, prompt in enumerate(prompts):
            nursery.start_soon(ask, position, prompt)
    return tuple(zip(*ends, strict=True))


async def closed_for_30_seconds(**deployment):
    host = Host(lambda _: trio.current_time() < 30 and not host.log, {"retry-after": "30"})
    with pytest.raises(RateLimitError):
        await llmcore.generate(host.model(**deployment), "Go.", retry=False)
    return host


@pytest.mark.parametrize(
    ("rules", "workers"),
    [
        (Rules("bucket", "openai", retry_after=True), 32),
        (Rules("sliding", "anthropic", retry_after=True), 400),
        (Rules("fixed", retry_after=True, counts_max_tokens=True), 32),
        (Rules("bucket", counts_refused=True, in_stream=True), 400),
    ],
)
async def test_a_bulk_job_loses_nothing_and_wastes_little(rules, workers, autojump_clock):
    figures = await run_job(rules, 400, workers)
    assert figures.meet_targets(rules), figures


@pytest.mark.parametrize("kind", ["bucket", "fixed", "sliding"])
async def test_a_stated_limit_is_never_met(kind, autojump_clock):
    rules = Rules(kind, requests=50, tokens=40_000)
    figures = await run_job(rules, 200, 32, stated=RateLimit(requests=50, tokens=40_000))
    assert (figures.lost, figures.refused) == (0, 0)


async def test_a_stated_limit_wastes_little(autojump_clock):
    # The gate keeps it as a sliding window. The order of the tasks can add a minute, so the job must take many.
    rules = Rules("sliding", requests=50, tokens=40_000)
    figures = await run_job(rules, 600, 32, stated=RateLimit(requests=50, tokens=40_000))
    assert figures.meet_targets(rules), figures


async def test_stated_tokens_go_by_what_was_used_and_a_huge_request_goes_alone(autojump_clock):
    host = Host(usage=(300, 0))
    await all_at_once(host.model(rate_limit=RateLimit(tokens=1000)), ["word " * 450] * 3)
    assert host.times == [0, 1, 60.5]
    await llmcore.generate(host.model(rate_limit=RateLimit(tokens=1000)), "word " * 5000)
    assert host.times[-1] == 121


@pytest.mark.parametrize("in_stream", [False, True])
@pytest.mark.parametrize("protocol", PROTOCOLS)
async def test_a_window_that_names_no_wait_is_waited_out(protocol, in_stream, autojump_clock):
    host = Host(lambda _: len(host.log) >= 3 and trio.current_time() < 60, protocol=protocol, in_stream=in_stream)
    times, outcomes = await all_at_once(host.model(), ["Go."] * 10)
    assert (set(outcomes), max(times) < 90, len(host.log) < 30) == ({"Hi"}, True, True)


@pytest.mark.parametrize(("headers", "soon"), [({}, 3), ({"retry-after": "20"}, 81), ({"retry-after": "900"}, 1)])
async def test_against_endless_429s_every_call_fails_soon(headers, soon, autojump_clock):
    host = Host(lambda _: True, headers)
    with llmcore.provide(request_limiter=8):
        times, outcomes = await all_at_once(host.model(), ["Go."] * 60)
    assert (set(outcomes), max(times) < soon, len(host.log) <= 3 * 60) == ({RateLimitError}, True, True)


async def test_a_host_that_stops_serving_fails_the_whole_line(autojump_clock):
    host = Host(lambda _: len(host.log) >= 5)
    times, outcomes = await all_at_once(host.model(), ["Go."] * 60)
    assert (outcomes.count(RateLimitError), max(times) < 100) == (55, True)


async def test_a_request_that_never_fits_fails_alone(autojump_clock):
    host = Host(lambda content: b"Huge" in content)
    model = host.model(rate_limit=RateLimit(requests=10))
    _, outcomes = await all_at_once(model, ["Huge."] + ["Go."] * 40)
    assert outcomes == (RateLimitError, *["Hi"] * 40)


@pytest.mark.parametrize("in_stream", [False, True])
async def test_a_request_that_the_host_calls_too_large_is_sent_once_and_stops_nobody(in_stream, autojump_clock):
    host = Host(lambda content: b"Huge" in content, {"retry-after": "30"}, in_stream=in_stream)
    host.says = "Request too large for gpt-4o on tokens per min (TPM): Limit 30000, Requested 41000."
    with llmcore.provide(request_limiter=2):
        times, outcomes = await all_at_once(host.model(), ["Huge.", "Go."] * 10)
    assert (outcomes, max(times), len(host.log)) == ((RateLimitError, "Hi") * 10, 5, 20)


async def test_the_first_request_after_a_429_goes_alone_until_it_could_have_been_refused(autojump_clock):
    host = Host(lambda _: 3 <= len(host.log) < 6)
    host.refusal_takes = 4
    await all_at_once(host.model(), ["Go."] * 6)
    first, second, third = host.times[6:]
    assert second - first > host.refusal_takes > third - second


@pytest.mark.parametrize("depth", [1, 2])
async def test_a_hook_may_call_its_own_model_while_others_wait_for_the_limiter(depth, autojump_clock):
    host = Host()
    model = host.model(rate_limit=RateLimit(requests=1000))

    def asking(depth):
        async def ask(response, context):
            await llmcore.generate_turn(model, "Go.", hooks=asking(depth - 1))

        return Hooks(response=ask) if depth else None

    with llmcore.provide(request_limiter=2):
        _, outcomes = await all_at_once(model, ["Go."] * 5, hooks=asking(depth), timeout=999)
    assert (set(outcomes), len(host.log)) == ({"Hi"}, 5 * (depth + 1))


async def test_calls_whose_limiter_is_full_hold_up_no_others(autojump_clock, nursery):
    model = Host().model(rate_limit=RateLimit(requests=1000))
    with llmcore.provide(request_limiter=1):
        nursery.start_soon(all_at_once, model, ["Go."] * 30)
    await trio.sleep(2.5)
    assert await all_at_once(model, ["Go."]) == ((3.5,), ("Hi",))


async def test_a_lone_call_fails_as_it_would_with_no_gate(autojump_clock):
    host = Host(lambda _: bool(host.log))
    await llmcore.generate(host.model(), "Go.")
    for _ in range(3):
        with pytest.raises(RateLimitError):
            await llmcore.generate(host.model(), "Go.")
    assert (len(host.log), trio.current_time() < 1 + 3 * 1.9) == (10, True)


async def test_without_retries_each_call_makes_exactly_one_request(autojump_clock):
    host = Host(lambda _: len(host.log) % 2)
    with llmcore.provide(request_limiter=4):
        _, outcomes = await all_at_once(host.model(), ["Go."] * 20, retry=False)
    assert (len(host.log), outcomes.count("Hi")) == (20, 10)


async def test_the_line_is_first_in_first_out_and_cancelled_calls_leave_it(autojump_clock):
    host, done = await closed_for_30_seconds(rate_limit=RateLimit(requests=2)), []

    async def ask(number):
        with trio.move_on_after(10 if number % 2 == 0 else 999):
            await llmcore.generate(host.model(rate_limit=RateLimit(requests=2)), "Go.")
            done.append(number)

    with llmcore.provide(request_limiter=(limiter := trio.CapacityLimiter(1))):
        async with trio.open_nursery() as nursery:
            for number in range(6):
                nursery.start_soon(ask, number)
                await trio.testing.wait_all_tasks_blocked()
    assert (done, host.times, limiter.borrowed_tokens) == ([1, 3, 5], [0, 30, 60.5, 90.5], 0)


async def test_waiting_counts_toward_timeout_only(autojump_clock):
    host = await closed_for_30_seconds()
    with pytest.raises(DeadlineExceededError, match=r"\(timeout\)"):
        await llmcore.generate(host.model(), "Go.", timeout=5)
    await llmcore.generate(host.model(), "Go.", turn_timeout=2, idle_timeout=2)
    assert host.times == [0, 30]


@pytest.mark.parametrize("options", [{"timeout": 10}, {"retry": False}, {"retry": llmcore.Retry(max_server_delay=5)}])
async def test_a_call_that_would_not_wait_falls_back_at_once(options, autojump_clock):
    model = Host(lambda _: True, {"retry-after": "30"}).model()
    for _ in range(2):
        assert (await llmcore.generate(model, "Go.", fallbacks=[Script("Spare").model()], **options)).text == "Spare"
    assert trio.current_time() == 0


async def test_a_crowd_falls_back_from_a_host_that_serves_nobody(autojump_clock):
    spare = Script(*["Spare"] * 20).model()
    times, outcomes = await all_at_once(Host(lambda _: True).model(), ["Go."] * 20, fallbacks=[spare])
    assert (set(outcomes), max(times) < 3) == ({"Spare"}, True)


@pytest.mark.parametrize("limit", [None, RateLimit(requests=20)])
async def test_a_call_with_a_fallback_does_not_join_a_long_queue(limit, autojump_clock, nursery):
    host = Host(lambda _: [status for _, status in host.log].count(200) >= 20 + trio.current_time())
    nursery.start_soon(all_at_once, host.model(rate_limit=limit), ["Go."] * 300)
    await trio.sleep(10)
    ended = await all_at_once(host.model(rate_limit=limit), ["Go."], fallbacks=[Script("Spare").model()])
    assert ended == ((10,), ("Spare",))


async def test_a_call_with_a_fallback_waits_in_a_short_queue_and_for_the_limiter(autojump_clock):
    host = await closed_for_30_seconds()
    with llmcore.provide(request_limiter=1):
        _, outcomes = await all_at_once(host.model(), ["Go."] * 70, fallbacks=[Script().model()])
    assert set(outcomes) == {"Hi"}


async def test_a_fallback_after_the_queue_is_still_under_turn_timeout(autojump_clock):
    host, slow = await closed_for_30_seconds(), Script(Reply(Delay(99), "Late")).model()
    ended = await all_at_once(host.model(), ["Go."], fallbacks=[slow], retry=False, turn_timeout=5)
    assert (ended, host.times) == (((5,), (DeadlineExceededError,)), [0])


async def test_a_request_that_is_too_large_goes_to_its_fallback(autojump_clock):
    host = Host(lambda _: True)
    host.says = "Request too large for gpt-4o on tokens per min (TPM): Limit 30000, Requested 41000."
    assert await all_at_once(host.model(), ["Go."], fallbacks=[Script("Spare").model()]) == ((0,), ("Spare",))


def key_function(key):
    async def fetch():
        return key

    return fetch


def key_of_tenant(tenant):
    async def fetch():
        return f"key-{tenant}"

    return fetch


def counting_key_function(calls):
    async def fetch():
        nonlocal calls
        calls += 1
        return "key-one"

    return fetch


def key_in_query(key, trace):
    overlay = llmcore.HttpOverlay(query={"Key": key, "trace": trace})
    return {"hooks": Hooks(request=lambda request, _: attrs.evolve(request, http=overlay))}


@pytest.mark.parametrize(
    ("first", "second", "shared"),
    [
        ({"api_key": "key-one"}, {"api_key": "key-one"}, True),
        ({"api_key": "key-one"}, {"api_key": "key-two"}, False),
        ({"api_key": key_function("key-one")}, {"api_key": key_function("key-one")}, True),
        ({"api_key": key_function("key-one")}, {"api_key": key_function("key-two")}, False),
        ({"api_key": key_of_tenant(1)}, {"api_key": key_of_tenant(2)}, False),
        ({"api_key": key_of_tenant(uuid.UUID(int=1))}, {"api_key": key_of_tenant(uuid.UUID(int=1))}, True),
        ({"api_key": key_of_tenant(uuid.UUID(int=1))}, {"api_key": key_of_tenant(uuid.UUID(int=2))}, False),
        ({"api_key": counting_key_function(0)}, {"api_key": counting_key_function(7)}, True),
        (key_in_query("key-one", "1"), key_in_query("key-one", "2"), True),
        (key_in_query("key-one", "1"), key_in_query("key-two", "1"), False),
        ({"headers": {"x-password": "1"}}, {"headers": {"x-password": "2"}}, False),
        ({"headers": {"x-trace": "1"}}, {"headers": {"x-trace": "2"}}, True),
        ({"headers": {"OpenAI-Project": "1"}}, {"headers": {"OpenAI-Project": "2"}}, False),
        ({"base_url": "http://127.0.0.1:1/v1"}, {"base_url": "http://127.0.0.1:2/v1"}, False),
    ],
)
async def test_which_deployments_share_a_gate(first, second, shared, autojump_clock):
    host = await closed_for_30_seconds(**first)
    await llmcore.generate(host.model(**second), "Go.")
    assert host.times == [0, 30 if shared else 0]


async def test_a_tenant_never_inherits_the_gate_of_one_that_was_freed(autojump_clock):
    host = Host(lambda _: True, {"retry-after": "30"})
    for number in range(60):
        with pytest.raises(RateLimitError):
            await llmcore.generate(host.model(api_key=key_of_tenant([number])), "Go.", retry=False)
        gc.collect(1)
    assert host.times == [0] * 60


async def test_each_model_and_each_key_in_the_environment_has_its_own_gate(monkeypatch, autojump_clock):
    host = Host(lambda _: True, {"retry-after": "30"})
    for key, id in [("key-one", "a"), ("key-two", "a"), ("key-one", "b"), ("key-one", "a")]:
        monkeypatch.setenv("OPENAI_API_KEY", key)
        with pytest.raises(RateLimitError):
            await llmcore.generate(OpenAI.configure(transport=host).chat(id), "Go.", retry=False)
    assert host.times == [0, 0, 0, 30]


async def test_gates_keep_no_key_and_idle_ones_are_dropped(autojump_clock):
    host = await closed_for_30_seconds(api_key="key-one")
    for number in range(300):
        await llmcore.generate_turn(Script("Hi").model(f"model-{number}"), "Go.")
    gates = _gates()._by_name
    assert ("key-one" in repr(gates), len(gates) <= 256) == (False, True)
    await llmcore.generate(host.model(api_key="key-one"), "Go.")
    assert host.times == [0, 30]


@pytest.mark.parametrize("limit", ["-1", "0", "nan", "inf", "many", ""])
async def test_headers_that_make_no_sense_are_passed_over(limit, autojump_clock):
    headers = {"x-ratelimit-limit-tokens": limit, "x-ratelimit-remaining-tokens": limit}
    host = Host(lambda _: len(host.log) in (1, 2), headers)
    times, outcomes = await all_at_once(host.model(), ["Go."] * 3)
    assert (set(outcomes), max(times) < 5) == ({"Hi"}, True)


async def test_a_bad_limit_is_refused(autojump_clock):
    with pytest.raises(llmcore.InvalidRequestError, match="must be a RateLimit"):
        OpenAI.configure(rate_limit=500)
    with pytest.raises((TypeError, ValueError), match="requests must be an integer of 1 or more"):
        RateLimit(requests=0)
    with pytest.raises(llmcore.InvalidRequestError, match="'rate_limit'; use the provider's configure"):
        await llmcore.prepare(OpenAI.model("gpt-4.1-mini"), "Hi", rate_limit=RateLimit(requests=500))


async def test_the_response_hook_watches_each_attempt(autojump_clock):
    seen = []

    async def watch(response, context):
        await trio.sleep(5)
        seen.append((response.status, context.turn, *map(response.headers.get, ("left", "echo", "set-cookie"))))

    host = Host(lambda _: not host.log, {"Left": "0", "echo": "key-that-is-secret", "set-cookie": "a=b"})
    model = host.model(api_key="key-that-is-secret")
    assert (await llmcore.generate(model, "Go.", hooks=Hooks(response=watch), idle_timeout=2)).text == "Hi"
    assert seen == [(429, 1, "0", "[redacted]", "[redacted]"), (200, 1, None, None, None)]
    with pytest.raises(llmcore.HookError, match="the response hook raised"):
        await llmcore.generate(openai_chat.model(transport=host), "Go.", hooks=Hooks(response=lambda *_: 1 / 0))
