"""Random histories: parts that each protocol really made, in any order, with any of them missing."""

import httpx
import trio
from attrs import evolve
from hypothesis import strategies as st

import llmcore
from llmcore import CacheHint, Citation, HostedToolCall, HostedToolResult, Media, Message, Text, ToolResult
from tests.patches.probe import PNG, call
from tests.support.wire import PROTOCOLS, Calls, Says, Thinks, wire


def answering(protocol, *blocks):
    """A transport that answers every request with these blocks."""
    module = wire(protocol)
    headers = {"content-type": module.CONTENT_TYPE}
    body = b"".join(module.frames(*blocks))
    return httpx.MockTransport(lambda _: httpx.Response(200, headers=headers, content=body))


def made_parts():
    blocks = Thinks(["Hm."]), Says(["Looking."]), Calls("call_0", "look", ["{}"])
    models = [wire(protocol).model(transport=answering(protocol, *blocks)) for protocol in PROTOCOLS]
    return [part for model in models for part in trio.run(llmcore.generate_turn, model, "Hello.").message.content]


IDS = st.sampled_from(["call_0", "a.b", "a_b", "abcDEF123", "", "x" * 70 + "1", "x" * 70 + "2"])
NAMES = st.sampled_from(["look", "web.look<|x", ""])
HINTS = st.sampled_from([None, None, None, CacheHint(), CacheHint(3600)])
TEXTS = st.builds(Text, st.sampled_from(["Hello.", "Sunny. ", "", " \n", "half \ud83d"]), cache=HINTS)
MEDIA = st.sampled_from([PNG, Media("text/csv", b"a,b", "table.csv")])
MADE = st.sampled_from(made_parts())
HOSTED = st.sampled_from(
    [HostedToolCall("s", "search", {}), HostedToolResult("s", "search", []), Citation("https://a.b")]
)
CALLS = st.builds(call, IDS, NAMES) | st.builds(evolve, st.builds(call, IDS), input=st.just('{"cut'))
CONTENTS = st.sampled_from(["found", "", None, {"a": [1]}]) | st.lists(TEXTS | MEDIA, max_size=2)
RESULTS = st.builds(ToolResult, IDS, NAMES, CONTENTS, st.booleans(), cache=HINTS)

USER = st.builds(Message.user, st.lists(TEXTS | MEDIA, max_size=2))
SYSTEM = st.builds(Message.system, st.lists(TEXTS, max_size=2))
ASSISTANT = st.builds(Message.assistant, st.lists(st.one_of(TEXTS, MADE, CALLS, HOSTED, MEDIA), max_size=4))
STRAY = st.builds(Message, st.just("tool"), st.lists(RESULTS, max_size=2))


@st.composite
def turns(draw, assistant=ASSISTANT):
    """An assistant message, then some of its results and other messages, shuffled."""
    said = draw(assistant)
    answers = [
        Message.tool(evolve(draw(RESULTS), id=c.id, name=c.name)) for c in said.tool_calls if draw(st.booleans())
    ]
    return [said, *draw(st.permutations(answers + draw(st.lists(USER | SYSTEM | STRAY, max_size=2))))]


@st.composite
def histories(draw, assistant=ASSISTANT):
    """Turns, trimmed anywhere, with one question somewhere so that there is something to send."""
    messages = [message for turn in draw(st.lists(turns(assistant), max_size=4)) for message in turn]
    messages = messages[draw(st.integers(0, min(2, len(messages)))) :]
    messages.insert(draw(st.integers(0, len(messages))), Message.user("Question?"))
    return messages
