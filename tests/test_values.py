from datetime import timedelta
from decimal import Decimal

import attrs
import pytest

import llmcore as lc
from llmcore import Media, Message, Request, Text, ToolCall, ToolResult, Usage
from tests.support.strategies import VALUE_CLASSES

IMAGE = Media("image/png", b"png")
CALL = ToolCall("1", "weather", {})


def turn(*parts, finish_reason="stop", **fields):
    return lc.TurnResult(
        message=Message.assistant(parts), finish_reason=finish_reason, provider="p", model="m", **fields
    )


def run(*turns):
    return lc.GenerateResult(turns=turns, messages=[], stop_reason="completed")


@pytest.mark.parametrize("cls", VALUE_CLASSES)
def test_a_value_is_frozen_and_slotted(cls):
    blank = object.__new__(cls)
    assert not hasattr(blank, "__dict__")
    with pytest.raises(attrs.exceptions.FrozenInstanceError):
        setattr(blank, attrs.fields(cls)[0].name, None)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: Text(None), "text must be a string"),
        (lambda: Message("robot", "hi"), "role must be one of"),
        (lambda: Message.user(None), "user message takes Text, Media, not NoneType"),
        (lambda: Message.user(CALL), "not ToolCall"),
        (lambda: Message.system(IMAGE), "system message takes Text"),
        (lambda: Message.tool("done"), "tool message takes ToolResult"),
        (lambda: Media("png", b""), "media_type must be"),
        (lambda: Media("image/png"), "either data"),
        (lambda: Media("image/png", "cG5n"), "as bytes"),
        (lambda: Media("image/png", b"", url="https://example.com"), "either data"),
        (lambda: Media.from_url("https://example.com/image"), "pass media_type"),
        (lambda: ToolCall(1, "t", {}), "id must be a string"),
        (lambda: lc.ToolDefinition("t", None, {}), "description must be a string"),
        (lambda: lc.ToolDefinition("t", "", "{}"), "input_schema must be a mapping"),
        (lambda: lc.CacheHint(-1), "ttl must be"),
        (lambda: lc.Cache(float("nan")), "ttl must be"),
        (lambda: lc.Reasoning(budget_tokens=-1), "budget_tokens must be"),
        (lambda: lc.OutputSchema({}, strategy="json"), "strategy must be one of"),
        (lambda: lc.HttpOverlay(headers=[("a", "b")]), "headers must be a mapping"),
        (lambda: lc.Prices(-1, 1), "a price must be"),
        (lambda: lc.Prices("free", 1), "a price must be"),
        (run, "at least one turn"),
    ],
)
def test_a_constructor_says_what_is_wrong(build, message):
    with pytest.raises(ValueError, match=message):
        build()


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("system", 1),
        ("messages", [{"role": "user"}]),
        ("messages", "hi"),
        ("tools", [print]),
        ("tool_choice", "weather"),
        ("max_tokens", 0),
        ("max_tokens", True),
        ("temperature", float("nan")),
        ("temperature", "0.2"),
        ("top_p", 1.5),
        ("seed", 1.0),
        ("stop", [1]),
        ("output", int),
        ("cache", True),
        ("http", {}),
        ("metadata", None),
    ],
)
def test_a_request_names_the_wrong_field(name, value):
    with pytest.raises(ValueError, match=name):
        Request(**{name: value})


def test_shorthands_become_the_full_form():
    request = Request(system="Be brief.", messages=Message.user("hi"), stop="END", reasoning="low", output={})
    assert (request.system, request.stop) == ((Text("Be brief."),), ("END",))
    assert (request.reasoning, request.output) == (lc.Reasoning("low"), lc.OutputSchema({}))
    assert request.extend(Message.assistant("yes")).messages == (Message.user([Text("hi")]), Message.assistant("yes"))
    assert lc.CacheHint(timedelta(hours=1)).ttl == 3600


def test_result_content_is_a_tuple_only_for_parts():
    assert ToolResult("1", "t", ("a", "b")).content == ["a", "b"]
    assert ToolResult("1", "t", ["a", IMAGE]).content == (Text("a"), IMAGE)
    assert ToolResult("1", "t", IMAGE).media == (IMAGE,)


def test_media_takes_its_type_from_the_extension(tmp_path):
    (file := tmp_path / "Photo.WEBP").write_bytes(b"webp")
    assert Media.from_path(file) == Media("image/webp", b"webp", "Photo.WEBP")
    assert Media.from_url("https://example.com/a.pdf?x=1.png").modality == "pdf"


def test_reprs_hide_bulk_and_header_values():
    assert "<3 bytes>" in repr(IMAGE)
    assert "secret" not in repr(Request(http=lc.HttpOverlay({"authorization": "secret"}, {"key": "secret"})))


def test_a_turn_joins_its_parts_and_says_whether_to_continue():
    calling = turn(lc.ReasoningPart("Hm"), "a", lc.HostedToolCall("2", "web", {}), "b", CALL)
    assert (calling.text, calling.reasoning, calling.tool_calls) == ("ab", "Hm", (CALL,))
    assert [each.needs_continuation for each in (calling, turn(finish_reason="pause"), turn())] == [True, True, False]


def test_a_run_sums_what_was_reported():
    priced = turn(usage=Usage(10, 2, reasoning_tokens=1), cost=lc.Cost(total=Decimal("0.1")))
    assert run(priced, turn(usage=Usage(5, 1))).usage == Usage(15, 3, reasoning_tokens=1, total_tokens=18)
    assert run(priced, priced, priced).cost.total == Decimal("0.3")
    assert run(priced, turn()).cost is None


def test_reading_a_missing_output_raises_with_the_progress():
    result = run(turn(CALL, output_status="missing"))
    assert not result.has_output
    with pytest.raises(lc.InvalidProviderOutputError) as caught:
        _ = result.output
    assert caught.value.progress.turns == result.turns
