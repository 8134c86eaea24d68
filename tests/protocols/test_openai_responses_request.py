"""Writing Responses bodies."""

import pytest

import llmcore
from llmcore import CacheHint, Media, Message, Reasoning, ReasoningPart, Text, ToolCall, ToolChoice, ToolResult
from llmcore_providers.openai import OpenAI

SCHEMA = {"type": "object", "properties": {"a": {"type": "integer"}}, "required": ["a"]}
ADD = llmcore.ToolDefinition("add", "Add.", SCHEMA)
IMAGE = Media("image/png", b"png")
ASKED = [Message.user("Hi"), Message.assistant(ToolCall("call_1", "add", {"a": "é"}))]


async def body(prompt=None, model="gpt-5-mini", **options):
    return (await llmcore.prepare(OpenAI.model(model), prompt, **options)).body


def text(role, words):
    return {"type": "message", "role": role, "content": [{"type": "input_text", "text": words}]}


async def test_a_whole_body():
    messages = [*ASKED, Message.tool(ToolResult("call_1", "add", {"sum": 2})), Message.system("Be formal.")]
    options = {"system": ["Be", "brief."], "max_tokens": 99, "temperature": 0.5, "tool_choice": ToolChoice("add")}
    assert await body(model="gpt-4.1", messages=messages, tools=[ADD], **options) == {
        "model": "gpt-4.1",
        "stream": True,
        "store": False,
        "instructions": "Be\n\nbrief.",
        "input": [
            text("user", "Hi"),
            {"type": "function_call", "call_id": "call_1", "name": "add", "arguments": '{"a":"é"}'},
            {"type": "function_call_output", "call_id": "call_1", "output": '{"sum":2}'},
            text("system", "Be formal."),
        ],
        "tools": [{"type": "function", "name": "add", "description": "Add.", "parameters": SCHEMA, "strict": False}],
        "tool_choice": {"type": "function", "name": "add"},
        "max_output_tokens": 99,
        "temperature": 0.5,
    }


@pytest.mark.parametrize(
    ("media", "part"),
    [
        (IMAGE, {"type": "input_image", "image_url": "data:image/png;base64,cG5n"}),
        (
            Media.from_url("https://example.com/a.png"),
            {"type": "input_image", "image_url": "https://example.com/a.png"},
        ),
        (Media.from_url("https://example.com/a.pdf"), {"type": "input_file", "file_url": "https://example.com/a.pdf"}),
        (
            Media("application/pdf", b"pdf"),
            {"type": "input_file", "filename": "document.pdf", "file_data": "data:application/pdf;base64,cGRm"},
        ),
        (Media("audio/mp3", b"mp3"), {"type": "input_audio", "audio_url": "data:audio/mpeg;base64,bXAz"}),
    ],
)
async def test_media_from_the_user_and_from_a_tool(media, part):
    result = Message.tool(ToolResult("call_1", "add", [media]))
    *_, output, message = (await body([media], "gpt-6.3-astra", messages=[*ASKED, result]))["input"]
    assert output["output"] == message["content"] == [part]


@pytest.mark.parametrize("media", [Media("video/mp4", b"mp4"), Media.from_url("https://example.com/a.wav")])
async def test_media_that_cannot_be_carried(media):
    with pytest.raises(llmcore.UnsupportedCapabilityError, match="cannot send"):
        await body([media], capabilities={"input_modalities": ["text", "audio", "video"]})


async def test_a_failed_tool_says_so():
    sent = await body(messages=[*ASKED, Message.tool(ToolResult("call_1", "add", "Too big.", is_error=True))])
    assert sent["input"][-1]["output"] == "Error: Too big."


async def test_reasoning_is_asked_for_in_a_form_that_can_go_back():
    sent = await body("Hi", reasoning=Reasoning("high", summary=True))
    assert sent["reasoning"] == {"effort": "high", "summary": "auto"}
    assert sent["include"] == ["reasoning.encrypted_content"]
    assert "reasoning" not in await body("Hi", reasoning=Reasoning(summary=False))


async def test_output_shares_its_field_with_verbosity():
    sent = await body("Hi", output=SCHEMA, provider={"verbosity": "low"})
    strict = SCHEMA | {"additionalProperties": False}
    assert sent["text"] == {
        "format": {"type": "json_schema", "name": "output", "schema": strict, "strict": True},
        "verbosity": "low",
    }


async def test_output_with_no_strict_form_is_sent_as_it_is():
    schema = SCHEMA | {"additionalProperties": {"type": "string"}}
    format = (await body("Hi", output=schema))["text"]["format"]
    assert (format["schema"], format["strict"]) == (schema, False)


async def test_cache_hints_become_breakpoints():
    result = Message.tool(ToolResult("call_1", "add", "2", cache=CacheHint()))
    sent = await body(model="gpt-5.6", system=Text("Rules.", cache=CacheHint(7200)), messages=[*ASKED, result])
    assert sent["input"][0]["content"][0]["prompt_cache_breakpoint"] == {"mode": "explicit", "ttl": "12h"}
    assert sent["input"][-1]["output"][0]["prompt_cache_breakpoint"] == {"mode": "explicit"}


@pytest.mark.parametrize("kept", [{"item": "text"}, {"item": {}}, {"id": 7, "phase": []}, "text"])
async def test_metadata_of_the_wrong_shape_is_ignored(kept):
    parts = [kind("Ok.", provider_metadata={"openai": kept}) for kind in (ReasoningPart, Text)]
    sent = await body("Go on.", messages=[Message.user("Hi"), Message.assistant(parts)])
    assert sent["input"][1:-1] == [{"type": "message", "role": "assistant", "content": "Ok."}]
