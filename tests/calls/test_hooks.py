"""The five hooks and the frame watcher."""

import json

import attrs
import httpx
import pytest
import trio

import llmcore
from llmcore import Hooks
from llmcore.testing import Reply, Script, call
from llmcore_providers.openai_compatible import OpenAICompatible
from tests.support.wire import Says, openai_chat

KEY = "a-dummy-key"


def provider(*frames):
    sent = []

    def respond(request):
        sent.append(request)
        return httpx.Response(200, content=b"".join(frames or openai_chat.frames(Says(["Hello", " you"]))))

    transport = httpx.MockTransport(respond)
    return OpenAICompatible.configure(base_url="http://127.0.0.1:9/v1", api_key=KEY, transport=transport), sent


async def test_hooks_compose_provider_model_call_whether_sync_or_async():
    def signing(name):
        return Hooks(body=lambda body, _: body | {"order": [*body.get("order", []), name]})

    async def later(body, context):
        await trio.lowlevel.checkpoint()
        return body | {"order": [*body["order"], f"{context.provider} {context.model} {context.turn}"]}

    host, sent = provider()
    model = host.configure(hooks=signing("provider")).model("m", hooks=signing("model"))
    await llmcore.generate(model, "Hi", hooks=[signing("call"), Hooks(body=later)])
    assert json.loads(sent[0].content)["order"] == ["provider", "model", "call", "openai-compatible m 1"]


async def test_the_stages_come_in_order_with_credentials_last():
    def transport(http, _):
        assert (http.body["seen"], "authorization" in http.headers) == ("by the overlay", False)
        return attrs.evolve(http, headers={**http.headers, "X-Trace": "7"})

    hooks = Hooks(
        request=lambda request, _: attrs.evolve(request, temperature=0.5),
        body=lambda body, _: body | {"seen": "by the hook", "doubled": body["temperature"] * 2},
        transport=transport,
    )
    host, sent = provider()
    await llmcore.generate(
        host.model("m"), "Hi", hooks=hooks, http=llmcore.HttpOverlay(body={"seen": "by the overlay"})
    )
    assert (sent[0].headers["x-trace"], sent[0].headers["authorization"]) == ("7", f"Bearer {KEY}")
    assert json.loads(sent[0].content)["doubled"] == 1


async def test_a_body_hook_cannot_damage_the_callers_values():
    def vandal(body, _):
        body["tools"][0]["function"]["parameters"].clear()
        return body

    tool = llmcore.ToolDefinition("look", "Look.", {"type": "object"})
    await llmcore.prepare(provider()[0].model("m"), "Hi", tools=[tool], hooks=Hooks(body=vandal))
    assert tool.input_schema == {"type": "object"}


async def test_the_request_hook_changes_one_turn_only_and_can_take_a_tool_away():
    async def look() -> str:
        return "seen"

    def second_turn_only(request, context):
        return attrs.evolve(request, tools=(), messages=request.messages[:1]) if context.turn == 2 else request

    script = Script(call("look"), call("look"), "Done.")
    result = await llmcore.generate(script.model(), "Go.", tools=[look], hooks=Hooks(request=second_turn_only))
    assert [(len(request.messages), len(request.tools)) for request in script.requests] == [(1, 1), (1, 0), (5, 1)]
    assert [done.result.is_error for done in result.tool_executions] == [False, True]


async def test_an_event_hook_changes_the_stream_and_the_result_alike():
    def shout(event, _):
        return attrs.evolve(event, text=event.text.upper()) if event.type == "text-delta" else event

    async with llmcore.stream(Script("Hello you").model(), "Hi", hooks=Hooks(event=shout)) as run:
        assert "".join([text async for text in run.text()]) == run.result.text == "HELLO YOU"


async def test_the_error_hook_sees_the_final_error_once(autojump_clock):
    seen = []

    def translate(error, context):
        seen.append((type(error), error.progress.partial.text, context.turn))
        return llmcore.QuotaExceededError("Translated.")

    script = Script(llmcore.RateLimitError("Slow down."), Reply("Hel", llmcore.TransportError("Cut.")))
    with pytest.raises(llmcore.QuotaExceededError, match="Translated") as raised:
        await llmcore.generate(script.model(), "Hi", hooks=Hooks(error=translate))
    assert seen == [(llmcore.TransportError, "Hel", 1)]
    assert (raised.value.model, raised.value.progress.partial.text) == ("scripted", "Hel")


async def test_leaving_the_block_does_not_get_past_the_error_hook(autojump_clock):
    async def sanitise(error, _):
        await trio.sleep(10)
        return llmcore.LLMError("Sanitised.")

    with pytest.raises(llmcore.LLMError, match="Sanitised"):
        async with llmcore.stream(
            Script(llmcore.InvalidRequestError("Raw.")).model(), "Hi", hooks=Hooks(error=sanitise)
        ):
            await trio.sleep(1)


async def test_the_frame_watcher_sees_raw_frames_without_the_key_and_changes_nothing():
    frames = []
    host, _ = provider(openai_chat.frame({"echo": KEY}), *openai_chat.frames(Says(["Hello"])))
    result = await llmcore.generate(
        host.model("m"), "Hi", hooks=Hooks(frame=lambda frame, _: frames.append(frame.data))
    )
    assert (result.text, json.loads(frames[0]), frames[-1]) == ("Hello", {"echo": "[redacted]"}, "[DONE]")


@pytest.mark.parametrize("name", ["request", "body", "transport", "event", "frame"])
async def test_a_hook_that_raises_fails_the_call_and_is_not_retried(name):
    def fail(value, _):
        raise llmcore.RateLimitError("From the hook.")

    host, sent = provider()
    with pytest.raises(llmcore.HookError, match=f"the {name} hook") as raised:
        await llmcore.generate(host.model("m"), "Hi", hooks=Hooks(**{name: fail}))
    assert isinstance(raised.value.__cause__, llmcore.RateLimitError)
    assert len(sent) == (name in ("event", "frame"))


@pytest.mark.parametrize("name", ["request", "body", "transport", "event", "error"])
async def test_a_hook_cannot_skip_its_value(name):
    host, _ = provider(*openai_chat.frames(Says(["Hello"]))[:2])
    with pytest.raises(llmcore.HookError, match="must return"):
        await llmcore.generate(host.model("m"), "Hi", hooks=Hooks(**{name: lambda value, _: None}), retry=False)
