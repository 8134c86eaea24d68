"""Where llama.cpp's server accepts a request and then ignores part of it."""

from collections.abc import Sequence
from typing import Any

import attrs

from llmcore import JSONObject, TurnEvent
from llmcore.provider import Context, Correction, HttpRequest, Patch, When
from llmcore_providers._shared.chat import LOCAL_SERVER
from llmcore_providers._shared.llama_cpp import LLAMA_CPP_PATCHES
from llmcore_providers.families.open_models.facts import OPEN_MODELS
from llmcore_providers.protocols.openai_responses import OPENAI_RESPONSES


def _format_as_in_chat(request: HttpRequest, _: Context) -> HttpRequest:
    match request.body:
        case {"text": {"format": {"type": "json_schema", "schema": schema}}}:
            response_format = {"type": "json_schema", "json_schema": {"schema": schema}}
            return attrs.evolve(request, body={"response_format": response_format, **request.body})
        case _:
            return request


def _open_forced_call(request: HttpRequest, _: Context) -> HttpRequest:
    key = "messages" if "messages" in request.body else "input"
    history = request.body[key]
    if history[-1].get("role") == "assistant":
        return request
    opening = {"type": "message", "role": "assistant", "content": "<tool_call>"}
    return attrs.evolve(request, body={"parallel_tool_calls": False, **request.body, key: [*history, opening]})


def _step(state: Any, event: JSONObject) -> Sequence[TurnEvent]:
    """llama.cpp calls every reply completed, so one that used all its tokens is read as cut off.

    A stream patch could not do this: it sees the usage and the finish apart, and after the calls are handed out.
    """
    limit = state.context.request.max_tokens
    match event:
        case {"type": "response.completed", "response": {"usage": {"output_tokens": int(used)}} as response} if (
            limit and used >= limit
        ):
            cut_off = {**response, "status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}}
            event = {**event, "type": "response.incomplete", "response": cut_off}
    return OPENAI_RESPONSES.step(state, event)


RESPONSES = OPENAI_RESPONSES.with_(step=_step)

PATCHES = (
    *LLAMA_CPP_PATCHES,
    Patch.transport(
        "transport.local.response-format",
        reason="llama.cpp ignores text.format on Responses, but passes Chat's response_format through.",
        when=When.protocol("openai-responses"),
        apply=_format_as_in_chat,
    ),
    Patch.transport(
        "transport.local.open-forced-call",
        reason="llama.cpp allows text before a forced call, and a model that was taught tools may never get past it.",
        when=When.capable("taught_tools") & When("a tool is forced", lambda context: context.request.forces_tool),
        apply=_open_forced_call,
    ),
)

CORRECTIONS = (
    *OPEN_MODELS,
    *LOCAL_SERVER,
    # Its Messages endpoint drops the schema.
    Correction("", {"structured_output": False}, protocol="anthropic-messages"),
)
