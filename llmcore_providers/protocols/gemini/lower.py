"""Spelling a request as the body of `streamGenerateContent`."""

from collections.abc import Iterator, Sequence
from typing import Any, assert_never, cast

import llmcore
from llmcore import (
    Citation,
    HostedToolCall,
    HostedToolResult,
    Media,
    Message,
    Reasoning,
    ReasoningPart,
    Request,
    Text,
    ToolCall,
    ToolChoice,
    ToolDefinition,
    ToolResult,
    UnsupportedCapabilityError,
)
from llmcore.provider import Context, Fragment, ShapeError, Slot, by_round, checker, path_segment
from llmcore_providers._toolkit.content import (
    arguments_object,
    base64_text,
    declared,
    given,
    result_text,
    spelled_settings,
    typed,
)
from llmcore_providers._toolkit.histories import History
from llmcore_providers.families.gemini.schema import output_schema

from .native import Content, FunctionCallingConfig, FunctionDeclaration, FunctionResponse, Part, ThinkingConfig, Tool

SETTINGS = {
    "max_tokens": "maxOutputTokens",
    "temperature": "temperature",
    "top_p": "topP",
    "top_k": "topK",
    "stop": "stopSequences",
    "seed": "seed",
    "frequency_penalty": "frequencyPenalty",
    "presence_penalty": "presencePenalty",
}
_BUDGETS = {"none": 0, "minimal": 128, "low": 2048, "medium": 8192, "high": 24576, "xhigh": 32768, "max": 32768}
_RESULT_MEDIA_TYPES = ("image/png", "image/jpeg", "image/webp", "application/pdf")


def path(context: Context) -> str:
    """The endpoint for an id, for `models/{id}` as Google lists it, or for a tuned `endpoints/{id}`."""
    collection, slash, id = context.model.partition("/")
    if not slash or collection not in ("models", "endpoints"):
        collection, id = "models", context.model
    method = "streamGenerateContent?alt=sse" if context.stream else "generateContent"
    return f"/{collection}/{path_segment(id)}:{method}"


def lower(request: Request, context: Context) -> Iterator[Fragment]:
    """The request as fragments of a `GeminiBody`."""
    if system := [{"text": part.text} for part in request.system or () if part.text]:
        yield Fragment(Slot.SYSTEM, {"systemInstruction": {"parts": system}})
    yield Fragment(Slot.MESSAGES, {"contents": list(_contents(request.messages, context))})
    if tools := _tools(request, context):
        yield Fragment(Slot.TOOLS, {"tools": tools})
    if calling := _function_calling(request):
        yield Fragment(Slot.TOOL_CHOICE, {"toolConfig": {"functionCallingConfig": calling}})
    yield from _generation_config(Slot.GENERATION, **spelled_settings(request, SETTINGS))
    if request.reasoning:
        yield from _generation_config(Slot.REASONING, thinkingConfig=thinking(request.reasoning, context) or None)
    if request.output:
        schema = output_schema(request.output.schema)
        yield from _generation_config(
            Slot.RESPONSE_FORMAT, responseMimeType="application/json", responseJsonSchema=schema
        )


def thinking(reasoning: Reasoning, context: Context) -> ThinkingConfig:
    """A budget for a model with the `native` fact `thinking_budget`, which holds its range; else a level.

    An unknown model gets whichever the caller gave.
    """
    config: ThinkingConfig = {}
    as_asked = reasoning.budget_tokens is not None and not context.capabilities.reasoning_known
    if not (as_asked or "thinking_budget" in context.capabilities.native):
        if reasoning.effort == "none":
            config["thinkingBudget"] = 0
        elif reasoning.effort:
            config["thinkingLevel"] = reasoning.effort.upper()
    elif reasoning.budget_tokens is not None and reasoning.effort != "none":
        config["thinkingBudget"] = reasoning.budget_tokens
    elif reasoning.effort:
        config["thinkingBudget"] = _BUDGETS[reasoning.effort]
    if reasoning.summary and thinks(config, context):
        config["includeThoughts"] = reasoning.summary != "none"
    return config


def thinks(config: ThinkingConfig, context: Context) -> bool:
    """Whether the model thinks under this config. Vertex AI refuses `includeThoughts` if it does not."""
    if "thinkingBudget" in config:
        return config["thinkingBudget"] != 0 or "none" not in context.capabilities.reasoning_efforts
    by_default = context.capabilities.native.get("reasons_by_default", True)
    return "thinkingLevel" in config or bool(context.capabilities.reasoning_summaries and by_default)


def continuation_token(messages: Sequence[Message], context: Context) -> str | None:
    """The token that resumes the last message, if that is a paused turn of this model."""
    if not messages or messages[-1].tool_calls:
        return None
    return typed(context.recall(messages[-1]), "continuation_token", str)


def _generation_config(slot: Slot, **settings: Any) -> Iterator[Fragment]:
    if config := given(**settings):
        yield Fragment(slot, {"generationConfig": config})


@by_round
def _contents(messages: History, context: Context) -> Iterator[Content]:
    names: dict[str, str] = {}
    for message in messages:
        if message.role == "assistant":
            names = {call.id: call.name for call in message.tool_calls}
        results = [part for part in message.content if isinstance(part, ToolResult)]
        if results:
            yield {"role": "user", "parts": [_response(result, names.get(result.id)) for result in results]}
            parts = [_media(media) for result in results for media in result.media if not _fits_response(media)]
        else:
            parts = [native for part in message.content if (native := _part(part, context))]
        if parts:
            yield {"role": "model" if message.role == "assistant" else "user", "parts": parts}


def _part(part: llmcore.Part, context: Context) -> Part | None:
    kept = context.recall(part) if part.provider_metadata else None
    signature = typed(kept, "signature", str)
    native: Part
    match part:
        case Text() if part.text or signature:
            native = {"text": part.text}
        case ReasoningPart() if signature:
            native = {"text": part.text, "thought": True} if part.text else {"text": ""}
        case Media():
            native = _media(part)
        case ToolCall():
            call: Any = {"id": part.id, "name": part.name, "args": dict(arguments_object(part))}
            native = {"functionCall": (typed(kept, "call_extra", dict) or {}) | call}
        case HostedToolCall() | HostedToolResult():
            return _hosted_part(part, context)
        case Text() | ReasoningPart() | ToolResult() | Citation():
            return None
        case _:
            assert_never(part)
    if signature:
        native["thoughtSignature"] = signature
    return cast(Part, extra | native) if kept and (extra := typed(kept, "extra", dict)) else native


def _hosted_part(part: HostedToolCall | HostedToolResult, context: Context) -> Part | None:
    native: Any = (context.recall(part) or {}).get("part")
    try:
        checker(Part)(native)
    except ShapeError:
        return None
    return cast(Part, dict(native))


def _media(media: Media) -> Part:
    if media.url:
        return {"fileData": {"mimeType": media.media_type, "fileUri": media.url}}
    return {"inlineData": {"mimeType": media.media_type, "data": base64_text(media.data or b"")}}


def _fits_response(media: Media) -> bool:
    """A function response holds only these. Other media follows it in a turn of its own."""
    return media.url is None and media.media_type in _RESULT_MEDIA_TYPES


def _response(result: ToolResult, call_name: str | None) -> Part:
    content = result_text(result) if isinstance(result.content, tuple) else result.content
    response: FunctionResponse = {
        "id": result.id,
        "name": call_name or result.name,
        "response": {"error" if result.is_error else "output": content},
    }
    if media := [_media(media) for media in result.media if _fits_response(media)]:
        response["parts"] = media
    return {"functionResponse": response}


def _tools(request: Request, context: Context) -> list[Tool]:
    # The calling mode binds functions only, so a hosted tool is turned off by leaving it out.
    hosted = [] if request.tool_choice == "none" else [cast(Tool, dict(tool.config)) for tool in request.hosted_tools]
    if not request.function_tools:
        return hosted
    if hosted and context.capabilities.native.get("mixes_tools") is False:
        raise UnsupportedCapabilityError(
            f"{context.model} cannot use hosted tools beside functions (the tool strategy for output adds one), which "
            "needs Gemini 3; if it can, pass capabilities={'native': {'mixes_tools': True}}"
        )
    return [{"functionDeclarations": [_declaration(tool, context) for tool in request.function_tools]}, *hosted]


def _declaration(tool: ToolDefinition, context: Context) -> FunctionDeclaration:
    fields = {"name": tool.name, "description": tool.description, "parametersJsonSchema": dict(tool.input_schema)}
    return cast(FunctionDeclaration, declared(tool, context, fields))


def _function_calling(request: Request) -> FunctionCallingConfig | None:
    choice, names = request.tool_choice, [tool.name for tool in request.function_tools]
    if choice == "none":
        return {"mode": "NONE"} if names else None
    if not request.forces_tool:  # A forced call always meets its schema.
        return {"mode": "VALIDATED"} if any(tool.strict for tool in request.function_tools) else None
    if not names or (isinstance(choice, ToolChoice) and choice.name not in names):
        raise UnsupportedCapabilityError("Gemini cannot be made to use a hosted tool; leave tool_choice out")
    return {"mode": "ANY", "allowedFunctionNames": [choice.name]} if isinstance(choice, ToolChoice) else {"mode": "ANY"}
