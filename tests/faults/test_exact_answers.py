"""Odd but legal responses give the exact answer."""

import gzip
import json
import re
import zlib

import pytest
import trio

import llmcore
from llmcore.runtime import exchange
from tests.support.server import Reply, failing, one_byte_at_a_time, serving
from tests.support.wire import Calls, Says, openai_chat, wire

PIECES = ["Blåbær ", "漢\u2028字\x85", " 🫐"]
TEXT = "".join(PIECES)
QUICKLY = llmcore.Retry(initial_delay=0.001)


def answer(protocol):
    return wire(protocol).frames(Says(PIECES))


async def turn_from(protocol, *replies, **options):
    async with serving(*replies) as server:
        turn = await llmcore.generate_turn(server.model(protocol), "Hi", timeout=10, retry=QUICKLY, **options)
    assert len(server.requests) == len(replies)
    return turn


async def assert_exact(protocol, *replies):
    turn = await turn_from(protocol, *replies)
    assert (turn.text, turn.finish_reason, turn.usage.input_tokens, turn.usage.output_tokens) == (TEXT, "stop", 10, 5)


async def test_one_byte_per_write(protocol):
    await assert_exact(protocol, Reply(one_byte_at_a_time(answer(protocol))))


SPELLINGS = {
    "CRLF": lambda body: body.replace(b"\n", b"\r\n"),
    "lone CR": lambda body: body.replace(b"\n", b"\r"),
    "BOM": lambda body: b"\xef\xbb\xbf" + body,
    "comments": lambda body: b": hello\n\n" + body.replace(b"\n\n", b"\n:\n\n: ping\n\n"),
    "pings": lambda body: body.replace(b"\n\n", b"\n\nevent: ping\ndata: {}\n\nevent: ping\ndata: 12:00\n\ndata:\n\n"),
    "no space": lambda body: body.replace(b"data: ", b"data:").replace(b"event: ", b"event:"),
    "several lines": lambda body: body.replace(b', "', b',\ndata: "'),
    "other fields": lambda body: body.replace(b"data: ", b"id: 7\nretry: 10\nnovelty\ndata: "),
    "unknown JSON fields": lambda body: body.replace(b"data: {", b'data: {"novelty": [{"a": null}], '),
    "no last blank line": lambda body: body[:-1],
    "no last line break": lambda body: body[:-2],
    "junk first": lambda body: b"junk\n\n" + body,
    "junk like a document first": lambda body: b"<!-- padding -->\n\n" + body,
    "junk last": lambda body: body + b"data: {oops\n\n",
}


@pytest.mark.parametrize("spelling", SPELLINGS)
async def test_every_spelling_of_server_sent_events(sse_protocol, spelling):
    body = SPELLINGS[spelling](b"".join(answer(sse_protocol)))
    await assert_exact(sse_protocol, Reply(re.findall(b"(?s).{1,37}", body)))


async def test_unknown_events_are_skipped(protocol):
    frames = [frame for known in answer(protocol) for frame in (wire(protocol).UNKNOWN_FRAME, known)]
    await assert_exact(protocol, Reply(frames))


async def test_a_stream_with_the_wrong_content_type(protocol):
    await assert_exact(protocol, Reply(answer(protocol), headers={"content-type": "application/json"}))


async def test_a_body_that_ends_with_its_connection(protocol):
    await assert_exact(protocol, Reply([b"HTTP/1.0 200 OK\r\n\r\n", *answer(protocol)], None, then="close"))


async def test_a_surrogate_pair_split_across_deltas(protocol):
    turn = await turn_from(protocol, Reply(wire(protocol).frames(Says(["a\ud83e", "\uded0b", "\ud83e"]))))
    assert turn.text == "a🫐b\ufffd"


@pytest.mark.parametrize(
    ("encoding", "compressed"),
    [
        ("gzip", lambda frames: [gzip.compress(b"".join(frames))]),
        ("GZIP, identity", lambda frames: one_byte_at_a_time([gzip.compress(b"".join(frames))])),
        ("gzip", lambda frames: list(map(gzip.compress, frames))),
        ("gzip", lambda frames: [gzip.compress(b"".join(frames))[:-5]]),
        ("deflate", lambda frames: [zlib.compress(b"".join(frames))]),
    ],
    ids=["whole", "bytewise", "each frame", "cut in the trailer", "deflate"],
)
async def test_compression(protocol, encoding, compressed):
    await assert_exact(protocol, Reply(compressed(answer(protocol)), headers={"content-encoding": encoding}))


async def test_gzip_that_was_asked_for_and_inflates_to_many_pieces(protocol):
    body = gzip.compress(b"".join(wire(protocol).frames(Says(["x" * 300_000]))))

    def reply(request):
        return Reply([body], headers={"content-encoding": request.headers["accept-encoding"]})

    turn = await turn_from(protocol, reply, http=llmcore.HttpOverlay(headers={"Accept-Encoding": "gzip"}))
    assert turn.text == "x" * 300_000


@pytest.mark.parametrize("then", ["hang", "close", "reset"])
async def test_what_becomes_of_the_body_after_the_terminal_event_does_not_matter(protocol, then):
    await assert_exact(protocol, Reply([*answer(protocol), 0.01], then=then))


@pytest.mark.parametrize("then", ["end", "close", "hang", "pings"])
@pytest.mark.parametrize(("protocol", "left_out"), [("openai-chat", 1), ("openai-chat", 2), ("anthropic-messages", 1)])
async def test_a_finish_reason_without_the_terminal_event(protocol, left_out, then, monkeypatch):
    monkeypatch.setattr(exchange, "TRAILER_SECONDS", 0.05)
    frames = answer(protocol)[:-left_out]
    reply = Reply(frames + [b": ping\n\n", 0.01] * 2000) if then == "pings" else Reply(frames, then=then)
    turn = await turn_from(protocol, reply)
    assert (turn.text, turn.finish_reason) == (TEXT, "stop")


@pytest.mark.parametrize(("protocol", "finish"), [("openai-chat", -3), ("anthropic-messages", -2)])
async def test_the_terminal_event_without_a_finish_reason(protocol, finish):
    frames = answer(protocol)
    del frames[finish]
    turn = await turn_from(protocol, Reply(frames))
    assert (turn.text, turn.native_finish_reason) == (TEXT, None)


async def test_null_choices_and_deltas():
    nulls = [{"choices": None}, {"choices": [{"index": 0, "delta": None}]}, openai_chat.chunk({"content": None})]
    await assert_exact("openai-chat", Reply([*map(openai_chat.frame, nulls), *answer("openai-chat")]))


async def test_calls_with_split_and_empty_arguments(protocol):
    frames = wire(protocol).frames(Calls("a", "f", ['{"city": "Bl', 'å"}']), Calls("b", "g", []))
    turn = await turn_from(protocol, Reply(frames))
    assert [(call.id, call.name, call.input) for call in turn.tool_calls] == [
        ("a", "f", {"city": "Blå"}),
        ("b", "g", {}),
    ]


@pytest.mark.parametrize("index", [{}, {"index": 0}], ids=["no index", "the same index"])
async def test_chat_calls_that_are_not_numbered_and_end_with_stop(index):
    pieces = [
        piece
        for id in "ab"
        for piece in ({"id": id, "function": {"name": "f"}}, {"function": {"arguments": json.dumps({"n": id})}})
    ]
    chunks = [*(openai_chat.chunk({"tool_calls": [index | piece]}) for piece in pieces), openai_chat.chunk({}, "stop")]
    turn = await turn_from("openai-chat", Reply([*map(openai_chat.frame, chunks), openai_chat.DONE]))
    assert [(call.id, call.input) for call in turn.tool_calls] == [("a", {"n": "a"}), ("b", {"n": "b"})]
    assert turn.finish_reason == "tool-calls"


def overload_before_output(protocol):
    start = [] if protocol == "gemini" else answer(protocol)[:1]
    return Reply([*start, wire(protocol).error_frame("overloaded", "Overloaded")])


TRANSIENT = {
    "503": lambda _: Reply([b"<html>Down</html>"], 503),
    "529": lambda protocol: failing(protocol, "overloaded")._replace(status=529),
    "closed before the headers": lambda _: Reply(status=None, then="close"),
    "reset inside the headers": lambda _: Reply([b"HTTP/1.1 200 OK\r\ncontent-"], None, then="reset"),
    "closed after the headers": lambda _: Reply(then="close"),
    "not HTTP": lambda _: Reply([b"SSH-2.0\r\n\r\n"], None, then="hang"),
    "an overload in the stream": overload_before_output,
}


@pytest.mark.parametrize("failure", TRANSIENT)
async def test_recovery(protocol, failure):
    await assert_exact(protocol, TRANSIENT[failure](protocol), Reply(answer(protocol)))


async def test_recovery_waits_as_long_as_the_server_asks(protocol):
    began = trio.current_time()
    await assert_exact(protocol, failing(protocol, "rate-limit", retry_after="0.05"), Reply(answer(protocol)))
    assert trio.current_time() - began >= 0.05
