"""Spelling requests for the Messages API."""

import pytest

import llmcore
from llmcore import Cache, Media, Message, Reasoning, ToolCall, ToolChoice, ToolDefinition, ToolResult
from llmcore_providers.anthropic import Anthropic

PNG = Media("image/png", b"\x89PNG")
PNG_BLOCK = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "iVBORw=="}}
TIDE = ToolDefinition("tide", "The tide.", {"type": "object", "properties": {"port": {"type": "string"}}})
ASKED = [Message.user("Tide?"), Message.assistant(ToolCall("toolu_1", "tide", {"port": "Brest"}))]


async def body(id="claude-haiku-4-5", **options):
    options = {"messages": [Message.user("Hi.")], "cache": "none", **options}
    return (await llmcore.prepare(Anthropic.model(id), **options)).body


def text(words, **rest):
    return {"type": "text", "text": words, **rest}


def record(**properties):
    return {"type": "object", "properties": properties, "required": list(properties)}


async def test_a_plain_request():
    assert await body(system="Be brief.", temperature=0, top_k=5, stop="END") == {
        "model": "claude-haiku-4-5",
        "max_tokens": 64000,
        "stream": True,
        "temperature": 0,
        "top_k": 5,
        "stop_sequences": ["END"],
        "system": [text("Be brief.")],
        "messages": [{"role": "user", "content": [text("Hi.")]}],
    }


async def test_media():
    parts = [PNG, Media.from_url("https://example.com/a.jpg"), Media("application/pdf", b"%PDF", "a.pdf")]
    sent = await body(messages=[Message.user(parts)], provider={"citations": True})
    assert sent["messages"][0]["content"] == [
        PNG_BLOCK,
        {"type": "image", "source": {"type": "url", "url": "https://example.com/a.jpg"}},
        {
            "type": "document",
            "source": {"type": "base64", "media_type": "application/pdf", "data": "JVBERg=="},
            "title": "a.pdf",
            "citations": {"enabled": True},
        },
    ]


@pytest.mark.parametrize("media_type", ["image/tiff", "application/msword", "audio/wav"])
async def test_other_media_is_refused(media_type):
    with pytest.raises(llmcore.UnsupportedCapabilityError, match=media_type):
        await body(messages=[Message.user(Media(media_type, b"data"))])


@pytest.mark.parametrize(
    ("result", "fields"),
    [
        ({"content": {"metres": 4}}, {"content": [text('{"metres":4}')]}),
        ({"content": ["Chart:", PNG]}, {"content": [text("Chart:"), PNG_BLOCK]}),
        ({"content": "No such port.", "is_error": True}, {"content": [text("No such port.")], "is_error": True}),
    ],
)
async def test_tool_results(result, fields):
    sent = await body(messages=[*ASKED, Message.tool(ToolResult("toolu_1", "tide", **result))], tools=[TIDE])
    assert sent["tools"] == [{"name": "tide", "description": "The tide.", "input_schema": TIDE.input_schema}]
    assert sent["messages"][2] == {
        "role": "user",
        "content": [{"type": "tool_result", "tool_use_id": "toolu_1", **fields}],
    }


@pytest.mark.parametrize(
    ("choice", "native"),
    [
        ("auto", {"type": "auto"}),
        ("none", {"type": "none"}),
        ("required", {"type": "any"}),
        (ToolChoice("tide"), {"type": "tool", "name": "tide"}),
    ],
)
async def test_tool_choice(choice, native):
    assert (await body(tools=[TIDE], tool_choice=choice))["tool_choice"] == native


@pytest.mark.parametrize(("cache", "lifetime"), [("auto", {}), (Cache(ttl=3600), {"ttl": "1h"})])
async def test_cache_markers(cache, lifetime):
    messages = [*ASKED, Message.tool(ToolResult("toolu_1", "tide", "high"))]
    sent = await body(messages=messages, system="Be brief.", tools=[TIDE], cache=cache)
    marked = [sent["tools"][0], sent["system"][0], *(sent["messages"][at]["content"][0] for at in (0, 2))]
    assert [block["cache_control"] for block in marked] == [{"type": "ephemeral", **lifetime}] * 4


@pytest.mark.parametrize(
    ("id", "role"), [("claude-opus-4-8", "system"), ("claude-sonnet-5", "user"), ("claude-sonnet-5-5", "system")]
)
async def test_a_later_system_message_goes_only_to_models_that_heed_it(id, role):
    sent = await body(id, messages=[Message.user("Hi."), Message.system("Be formal.")])
    assert sent["messages"][1]["role"] == role


@pytest.mark.parametrize(
    ("id", "reasoning", "thinking", "effort"),
    [
        ("claude-3-5-haiku-latest", "high", None, None),
        ("claude-haiku-4-5", "none", None, None),
        ("claude-haiku-4-5", "low", {"type": "enabled", "budget_tokens": 2048}, None),
        ("claude-haiku-4-5", Reasoning(budget_tokens=3000), {"type": "enabled", "budget_tokens": 3000}, None),
        ("claude-opus-4-20250514", "max", {"type": "enabled", "budget_tokens": 24000}, None),
        ("claude-opus-4-6", "minimal", {"type": "adaptive"}, "low"),
        ("claude-opus-4-7", "xhigh", {"type": "adaptive", "display": "summarized"}, "xhigh"),
        ("claude-opus-4-7", Reasoning(summary=False), {"type": "adaptive", "display": "omitted"}, None),
        ("claude-opus-4-8", "none", None, None),
        ("claude-opus-5", None, None, None),
        ("claude-opus-5", "none", {"type": "disabled"}, None),
        ("claude-haiku-5-5", "none", {"type": "disabled"}, None),
        ("claude-sonnet-5-6", "none", {"type": "between_tools"}, None),
        ("claude-opus-5-5", "none", {"type": "adaptive", "display": "summarized"}, "low"),
        ("claude-fable-5", "none", {"type": "adaptive", "display": "summarized"}, "low"),
    ],
)
async def test_reasoning(id, reasoning, thinking, effort):
    sent = await body(id, reasoning=reasoning)
    assert (sent.get("thinking"), sent.get("output_config", {}).get("effort")) == (thinking, effort)


async def test_an_output_schema_is_closed_and_its_bounds_are_described():
    stop = record(nights={"type": "integer", "minimum": 1, "description": "How long."})
    schema = record(
        stops={"type": "array", "items": {"$ref": "#/$defs/Stop"}, "minItems": 1, "maxItems": 3},
        day={"oneOf": [{"type": "string", "format": "date"}, {"type": "null"}]},
    )
    config = (await body("claude-opus-4-7", output={**schema, "$defs": {"Stop": stop}}, reasoning="low"))[
        "output_config"
    ]
    closed = {"additionalProperties": False}
    expected = record(
        stops={"type": "array", "items": {"$ref": "#/$defs/Stop"}, "minItems": 1, "description": '{"maxItems":3}'},
        day={"anyOf": [{"type": "string", "format": "date"}, {"type": "null"}]},
    )
    defined = {"Stop": record(nights={"type": "integer", "description": 'How long. {"minimum":1}'}) | closed}
    assert config == {
        "effort": "low",
        "format": {"type": "json_schema", "schema": expected | closed | {"$defs": defined}},
    }


@pytest.mark.parametrize(
    "schema",
    [
        record(child={"$ref": "#"}),
        record(a={"$ref": "#/$defs/A"}) | {"$defs": {"A": record(a={"$ref": "#/$defs/A"})}},
        record(anything={}),
        record(scores={"type": "object", "additionalProperties": {"type": "integer"}}),
        record(pair={"type": "array", "prefixItems": [{"type": "integer"}, {"type": "string"}]}),
        record(**{f"p{n}": {"type": "string"} for n in range(25)}) | {"required": []},
        record(**{f"p{n}": {"type": ["string", "null"]} for n in range(17)}),
    ],
)
async def test_a_schema_that_claude_cannot_enforce_becomes_a_forced_tool(schema):
    sent = await body(output=schema)
    assert "output_config" not in sent
    assert sent["tool_choice"]["type"] in ("tool", "any")


async def test_tuning_that_has_no_field_is_dropped_in_the_open():
    prepared = await llmcore.prepare(Anthropic.model("claude-haiku-4-5"), "Hi.", seed=0, presence_penalty=1)
    assert "request.drop-unsupported-tuning" in [patch.id for patch in prepared.patch_trace if patch.changed]
    assert not {"seed", "presence_penalty"} & prepared.body.keys()
