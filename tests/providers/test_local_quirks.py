"""The local provider's reading of llama.cpp's answers, with no model behind it."""

import httpx
import pytest

import llmcore
from llmcore_providers.local import Local
from tests.support.wire import Calls, Says, wire


async def answer(*blocks, **options):
    """The turn for a response that is "completed" after five tokens."""
    responses = wire("openai-responses")
    content = b"".join(responses.frames(*blocks, usage=(10, 5)))
    headers = {"content-type": responses.CONTENT_TYPE}
    transport = httpx.MockTransport(lambda _: httpx.Response(200, headers=headers, content=content))
    local = Local.configure(base_url="http://127.0.0.1:9/v1", api_key="not-a-real-key", transport=transport)
    return await llmcore.generate_turn(local.responses("smol"), "Hi", **options)


@pytest.mark.parametrize(("max_tokens", "reason"), [(5, "length"), (6, "stop"), (None, "stop")])
async def test_a_reply_that_used_all_its_tokens_was_cut_off(max_tokens, reason):
    turn = await answer(Says(["Once upon"]), max_tokens=max_tokens)
    assert (turn.text, turn.finish_reason) == ("Once upon", reason)


async def test_a_call_that_was_cut_off_is_not_handed_out():
    turn = await answer(Calls("call_1", "weather", ['{"city": "Os']), max_tokens=5)
    assert (turn.tool_calls, turn.finish_reason) == ((), "length")
