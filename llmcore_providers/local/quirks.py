"""Where llama.cpp's server accepts a request and then ignores part of it."""

import attrs

from llmcore import Request, ToolChoice
from llmcore.provider import Context, Correction, HttpRequest, Patch, When


def _offer_only_allowed_tools(request: Request, _: Context) -> Request:
    match request.tool_choice:
        case "none":
            return attrs.evolve(request, tools=(), tool_choice=None)
        case ToolChoice(name) if chosen := [tool for tool in request.tools if tool.name == name]:
            return attrs.evolve(request, tools=chosen, tool_choice="required")
        case _:
            return request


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


PATCHES = (
    Patch.request(
        "local.tool-choice",
        reason="llama.cpp ignores a tool choice by name, and shows the model its tools even when the choice is none",
        apply=_offer_only_allowed_tools,
    ),
    Patch.transport(
        "local.response-format",
        reason="llama.cpp ignores text.format on Responses, but passes Chat's response_format through",
        when=When.protocol("openai-responses"),
        apply=_format_as_in_chat,
    ),
    Patch.transport(
        "local.open-forced-call",
        reason="llama.cpp allows text before a forced call, and a model that was taught tools may never get past it",
        when=When.capable("taught_tools") & When("a tool is forced", lambda context: context.request.forces_tool),
        apply=_open_forced_call,
    ),
)

CORRECTIONS = (
    # A schema becomes a grammar for the whole reply, which leaves no way to call a tool.
    Correction("", {"structured_output": True, "structured_output_with_tools": False}),
    # Its Messages endpoint drops the schema.
    Correction("", {"structured_output": False}, protocol="anthropic-messages"),
)
