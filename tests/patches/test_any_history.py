"""What holds for the body of any history, on every protocol."""

import copy
import re

import pytest
from hypothesis import given

import llmcore_providers
from llmcore import Message
from tests.patches.histories import histories, turns
from tests.patches.probe import ASK, TOOL, prepare
from tests.support.wire import PROTOCOLS, wire

LEGAL_IDS = {
    ("openai", "gpt-4.1", "openai-chat"): ".{1,40}",
    ("mistral", "mistral-medium-latest", "openai-chat"): "[A-Za-z0-9]{9}",
    ("openai", "gpt-5", "openai-responses"): ".{1,64}",
    ("anthropic", "claude-sonnet-4-5", "anthropic-messages"): "[A-Za-z0-9_-]{1,64}",
    ("amazon-bedrock", "amazon.nova-pro-v1:0", "bedrock-converse"): "[A-Za-z0-9_-]{1,64}",
    ("google", "gemini-3-flash-preview", "gemini"): ".+",
}
MARKERS = ("cache_control", "cachePoint")


def body_of(model, messages):
    options = {"system": "Be brief.", "tools": [TOOL], "capabilities": {"input_modalities": ("text", "image")}}
    return prepare(model, messages=messages, **options).body


def history_key(body):
    return next(key for key in ("messages", "input", "contents") if key in body)


def blocks(body):
    """The history as one list of (role, block), however the protocol groups it."""
    found = []
    for message in body[history_key(body)]:
        content = message.get("parts") or message.get("content")
        if message.get("role") == "tool" or not ("role" in message and (content or "tool_calls" in message)):
            found.append((message.get("role"), message))
        else:
            content = content if isinstance(content, list) else [{"text": content}] if content else []
            found += [(message["role"], block) for block in [*content, *message.get("tool_calls", [])]]
    return found


def step(block):
    """Whether the block is a call or a result, and its id."""
    kinds = {"function": "id", "function_call": "call_id", "tool_use": "id"}
    if key := kinds.get(block.get("type")):
        return "call", block[key]
    for key in ("tool_call_id", "call_id", "tool_use_id"):
        if key in block:
            return "result", block[key]
    kinds = {"toolUse": "call", "toolResult": "result", "functionCall": "call", "functionResponse": "result"}
    for key in kinds.keys() & block.keys():
        return kinds[key], block[key].get("toolUseId", block[key].get("id"))
    return "other", None


def unmarked(value):
    if isinstance(value, dict):
        return {key: unmarked(item) for key, item in value.items() if key not in MARKERS}
    if isinstance(value, list):
        return [unmarked(item) for item in value if not (isinstance(item, dict) and "cachePoint" in item)]
    return value


@pytest.mark.parametrize(("provider", "id", "protocol"), LEGAL_IDS)
@given(messages=histories())
def test_every_call_has_a_legal_id_of_its_own_and_is_answered_at_once(provider, id, protocol, messages):
    deployment = {"region": "us-east-1"} if provider == "amazon-bedrock" else {}
    model = llmcore_providers.provider(provider).configure(**deployment).model(id, protocol=protocol)
    made, waiting, answering = [], [], False
    for role, block in blocks(unmarked(body_of(model, messages))):
        kind, call_id = step(block)
        if kind == "result":
            assert waiting.pop(0) == call_id
            answering = bool(waiting)
        else:
            assert not answering
            assert not waiting or role in ("assistant", "model", None)
        if kind == "call":
            made.append(call_id)
            waiting.append(call_id)
    assert not waiting
    assert len(made) == sum(len(message.tool_calls) for message in messages)
    # Gemini pairs by position, and is sent only the ids that it gave.
    ids = [call_id for call_id in made if call_id is not None or protocol != "gemini"]
    assert len(set(ids)) == len(ids)
    assert all(re.fullmatch(LEGAL_IDS[provider, id, protocol], call_id) for call_id in ids)


@pytest.mark.parametrize("protocol", PROTOCOLS)
@given(messages=histories())
def test_the_stored_history_is_never_changed(protocol, messages):
    stored = copy.deepcopy(messages)
    body_of(wire(protocol).model(), messages)
    assert messages == stored


@pytest.mark.parametrize("protocol", PROTOCOLS)
@given(messages=histories(), turn=turns())
def test_appending_a_turn_leaves_the_earlier_body_as_it_was(protocol, messages, turn):
    model, (reply, *after) = wire(protocol).model(), turn
    earlier = unmarked(body_of(model, [*messages, ASK]))
    later = unmarked(body_of(model, [*messages, ASK, Message.assistant(["Yes.", *reply.content]), *after]))
    key = history_key(earlier)
    assert later[key][: len(earlier[key])] == earlier[key]
    assert {**later, key: None} == {**earlier, key: None}


@pytest.mark.parametrize("protocol", PROTOCOLS)
@given(messages=histories())
def test_opaque_data_goes_to_no_other_provider(protocol, messages):
    model = wire(protocol).model()
    stranger = model.provider.with_(id="stranger").model(model.id, protocol=protocol)
    assert "c2lnbmF0dXJl" not in str(body_of(stranger, messages))
