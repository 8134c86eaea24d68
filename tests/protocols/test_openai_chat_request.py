import pytest

import llmcore
import llmcore_providers
from llmcore import Cache, HostedTool, Media, Message, ReasoningPart, Text, ToolCall, ToolDefinition, ToolResult

SCHEMA = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}
ADD = ToolDefinition("add", "Add one.", SCHEMA)
ROUND = [
    Message.user("Add."),
    Message.assistant(ToolCall("a", "add", {"n": 1})),
    Message.tool(ToolResult("a", "add", {"sum": 2})),
]
EVERYTHING = {"input_modalities": ("text", "image", "audio", "video", "pdf")}


async def body(name="openai-compatible:test-model", **options):
    provider, _, id = name.partition(":")
    model = llmcore_providers.provider(provider).configure(base_url="http://127.0.0.1:9/v1").chat(id)
    return (await llmcore.prepare(model, **{"messages": ROUND[:1], **options})).body


async def test_a_whole_request():
    settings = {"max_tokens": 9, "temperature": 0, "top_p": 0.5, "top_k": 4, "seed": 0, "presence_penalty": 1}
    messages = [*ROUND, Message.assistant(["It is ", "2."]), Message.system("Be formal."), Message.user(["A", "B"])]
    call = {"id": "a", "type": "function", "function": {"name": "add", "arguments": '{"n":1}'}}
    assert await body(
        system=["One.", "Two."],
        messages=messages,
        tools=[ADD],
        tool_choice=llmcore.ToolChoice("add"),
        stop="END",
        **settings,
    ) == {
        "model": "test-model",
        "messages": [
            {"role": "system", "content": "One.\n\nTwo."},
            {"role": "user", "content": "Add."},
            {"role": "assistant", "content": None, "tool_calls": [call]},
            {"role": "tool", "tool_call_id": "a", "content": '{"sum":2}'},
            {"role": "assistant", "content": "It is 2."},
            {"role": "system", "content": "Be formal."},
            {"role": "user", "content": [{"type": "text", "text": "A"}, {"type": "text", "text": "B"}]},
        ],
        "tools": [{"type": "function", "function": {"name": "add", "description": "Add one.", "parameters": SCHEMA}}],
        "tool_choice": {"type": "function", "function": {"name": "add"}},
        "stream": True,
        "stream_options": {"include_usage": True},
        "stop": ["END"],
        **settings,
    }


@pytest.mark.parametrize("content", ["no such number", "Error: no such number"])
async def test_a_failed_tool_says_so(content):
    sent = await body(messages=[*ROUND[:2], Message.tool(ToolResult("a", "add", content, is_error=True))])
    assert sent["messages"][-1]["content"] == "Error: no such number"


@pytest.mark.parametrize(
    ("provider", "media", "kind", "spelled"),
    [
        ("vllm", Media("image/png", b"x"), "image_url", {"url": "data:image/png;base64,eA=="}),
        ("vllm", Media.from_url("https://a.example/a.png"), "image_url", {"url": "https://a.example/a.png"}),
        ("vllm", Media("video/mp4", b"x"), "video_url", {"url": "data:video/mp4;base64,eA=="}),
        ("litellm", Media("audio/mpeg", b"x"), "input_audio", {"data": "eA==", "format": "mp3"}),
        ("litellm", Media("audio/x-wav", b"x"), "input_audio", {"data": "eA==", "format": "wav"}),
        ("openrouter", Media("audio/flac", b"x"), "input_audio", {"data": "eA==", "format": "flac"}),
        (
            "litellm",
            Media("application/pdf", b"x", "a.pdf"),
            "file",
            {"filename": "a.pdf", "file_data": "data:application/pdf;base64,eA=="},
        ),
        (
            "openrouter",
            Media.from_url("https://a.example/a.pdf"),
            "file",
            {"filename": "document.pdf", "file_data": "https://a.example/a.pdf"},
        ),
    ],
)
async def test_media(provider, media, kind, spelled):
    sent = await body(f"{provider}:test-model", messages=[Message.user(media)], capabilities=EVERYTHING)
    assert sent["messages"][0]["content"] == [{"type": kind, kind: spelled}]


@pytest.mark.parametrize(
    "media",
    [
        Media("video/mp4", b"x"),
        Media("audio/flac", b"x"),
        Media.from_url("https://a.example/a.wav"),
        Media.from_url("https://a.example/a.pdf"),
    ],
)
async def test_media_that_chat_cannot_carry(media):
    with pytest.raises(llmcore.UnsupportedCapabilityError, match=f"cannot send {media.media_type}"):
        await body(messages=[Message.user(media)], capabilities=EVERYTHING)


@pytest.mark.parametrize(
    ("schema", "sent", "strict"),
    [(SCHEMA, SCHEMA | {"additionalProperties": False}, True), ({"type": "object"}, {"type": "object"}, False)],
)
async def test_native_output(schema, sent, strict):
    request = llmcore.Request(messages=ROUND[:1], output=llmcore.OutputSchema(schema, "Page[Sum]"))
    assert (await body("ollama:test-model", request=request))["response_format"] == {
        "type": "json_schema",
        "json_schema": {"name": "Page_Sum_", "schema": sent, "strict": strict},
    }


async def test_a_hosted_tool_can_be_a_field_of_the_body():
    search = HostedTool("web_search", ["openai-compatible"], "openai-chat", {"web_search_options": {}})
    sent = await body(tools=[search], tool_choice="auto", capabilities={"hosted_tools": True})
    assert sent["web_search_options"] == {}
    assert not sent.keys() & {"tools", "tool_choice"}


async def test_gateways_get_cache_markers_for_claude():
    options = {"system": "Be brief.", "messages": ROUND, "tools": [ADD]}
    sent = await body("openrouter:anthropic/claude-sonnet-4.6", cache=Cache(ttl=3600), **options)
    marked = [sent["tools"][0], *(message["content"][0] for message in sent["messages"] if message["content"])]
    assert [holder["cache_control"] for holder in marked] == [{"type": "ephemeral", "ttl": "1h"}] * 4
    assert "cache_control" not in str(await body("openrouter:anthropic/claude-sonnet-4.6", cache="none", **options))
    assert "cache_control" not in str(await body("openrouter:openai/gpt-4.1", **options))


async def test_openai_gets_its_own_breakpoints():
    question = Message.user(Text("Hi.", cache=llmcore.CacheHint(7200)))
    sent = await body("openai:gpt-5.6-sol", messages=[question], capabilities={"caching": "markers"})
    assert sent["messages"][0]["content"][0]["prompt_cache_breakpoint"] == {"mode": "explicit", "ttl": "12h"}


async def test_metadata_of_the_wrong_type_is_not_sent():
    forged = {
        "openai-compatible": {"field": ["x"], "reasoning_details": [5], "extra_content": 5, "reasoning_opaque": 5}
    }
    reply = Message("assistant", [ReasoningPart("Hm.", provider_metadata=forged), "Yes."], provider_metadata=forged)
    sent = await body(messages=[ROUND[0], reply, ROUND[0]])
    assert sent["messages"][1] == {"role": "assistant", "content": "Yes."}


async def test_reasoning_moves_to_the_field_that_the_model_reads():
    thought = ReasoningPart("Hm.", provider_metadata={"moonshotai": {"field": "reasoning"}})
    messages = [ROUND[0], Message.assistant([thought, "Yes."]), ROUND[0]]
    sent = await body("moonshotai:kimi-k2.6", messages=messages)
    assert sent["messages"][1] == {"role": "assistant", "content": "Yes.", "reasoning_content": "Hm."}


async def test_groq_gets_no_field_that_it_rejects():
    sent = await body("groq:deepseek-r1-distill-llama-70b", messages=ROUND)
    assert sent["messages"][1].keys() == {"role", "content", "tool_calls"}
