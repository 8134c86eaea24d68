"""Gemini's quirks."""

from collections.abc import Callable
from itertools import filterfalse
from typing import Any, TypeAlias, TypeGuard

import attrs

from llmcore import HostedToolCall, HostedToolResult, Message, Part, Reasoning, ToolResult
from llmcore.provider import Context, Draft, Patch, Slot, When, by_round
from llmcore_providers._toolkit.content import json_text, typed
from llmcore_providers._toolkit.histories import History, each_answer, map_parts, with_parts
from llmcore_providers.families.gemini.facts import WITHOUT_PENALTIES
from llmcore_providers.families.gemini.schema import SANITIZE_JSON_SCHEMA

from .lower import continuation_token, thinking, thinks
from .native import GeminiBody

GeminiDraft: TypeAlias = Draft[GeminiBody]

_HERE = When.protocol("gemini")
_BEFORE_REPAIR, _AFTER_REPAIR = 0, 500
_THINKING = ("generationConfig", "thinkingConfig")
_MAX_STOP_SEQUENCES = 16


def _drop_paused_turns(messages: History, context: Context) -> History:
    while continuation_token(messages, context):
        messages = messages[:-1]
    return messages


def _send_continuation_token(draft: GeminiDraft, context: Context) -> GeminiDraft:
    return draft.default(Slot.EXTENSIONS, {"continuationToken": continuation_token(context.original.messages, context)})


def _is_media_step(part: Part) -> bool:
    return isinstance(part, HostedToolCall | HostedToolResult) and part.name == "media_processing"


@each_answer
def _drop_media_processing(message: Message, _: Context) -> Message:
    return with_parts(message, filterfalse(_is_media_step, message.content))


@each_answer
def _sign_calls(message: Message, context: Context) -> Message:
    calls = message.tool_calls
    signature = typed(context.recall(calls[0]), "signature", str) if calls else None
    if signature or not calls:
        return message
    first = attrs.evolve(calls[0], provider_metadata=context.stamp(signature="skip_thought_signature_validator"))
    return with_parts(message, (first if part is calls[0] else part for part in message.content))


def _has_reference(part: Part) -> TypeGuard[ToolResult]:
    return (
        isinstance(part, ToolResult) and isinstance(part.content, dict | list) and '"$ref":' in json_text(part.content)
    )


@by_round
def _quote_references(messages: History, _: Context) -> History:
    if not any(_has_reference(part) for message in messages if message.role == "tool" for part in message.content):
        return messages
    return map_parts(
        messages, lambda part: attrs.evolve(part, content=json_text(part.content)) if _has_reference(part) else part
    )


def _show_thoughts(draft: GeminiDraft, context: Context) -> GeminiDraft:
    if not thinks(draft.get(*_THINKING) or {}, context):
        return draft
    return draft.default(Slot.REASONING, {"generationConfig": {"thinkingConfig": {"includeThoughts": True}}})


def _think_least(draft: GeminiDraft, context: Context) -> GeminiDraft:
    if context.original.reasoning is not None:
        return draft
    least = thinking(Reasoning(context.capabilities.reasoning_efforts[0]), context)
    return draft.remove(*_THINKING).write(Slot.REASONING, {"generationConfig": {"thinkingConfig": least}})


def _clamp(draft: GeminiDraft, context: Context) -> GeminiDraft:
    capabilities = context.capabilities
    clamps: dict[str, Callable[[Any], Any]] = {
        "maxOutputTokens": lambda tokens: min(tokens, capabilities.max_output_tokens or tokens),
        "stopSequences": lambda stops: stops[:_MAX_STOP_SEQUENCES],
        "seed": lambda seed: (seed + 2**31) % 2**32 - 2**31,
    }
    for name, clamp in clamps.items():
        draft = draft.rewrite("generationConfig", name, using=clamp)
    if limits := capabilities.native.get("thinking_budget"):
        least, most = limits
        off = 0 if "none" in capabilities.reasoning_efforts else least
        draft = draft.rewrite(
            *_THINKING, "thinkingBudget", using=lambda budget: min(max(budget, least), most) if budget else off
        )
    return draft


def _drop_penalties(draft: GeminiDraft, _: Context) -> GeminiDraft:
    return draft.remove("generationConfig", "frequencyPenalty").remove("generationConfig", "presencePenalty")


def _show_hosted_steps(draft: GeminiDraft, _: Context) -> GeminiDraft:
    if all("functionDeclarations" in tool for tool in draft.get("tools") or ()):
        return draft
    return draft.default(Slot.TOOL_CHOICE, {"toolConfig": {"includeServerSideToolInvocations": True}})


def _ask_for_images(draft: GeminiDraft, _: Context) -> GeminiDraft:
    return draft.default(Slot.RESPONSE_FORMAT, {"generationConfig": {"responseModalities": ["TEXT", "IMAGE"]}})


PATCHES = (
    SANITIZE_JSON_SCHEMA,
    Patch.prompt(
        "prompt.gemini.repeat-paused-request",
        reason="A paused answer is resumed by sending the same request again, without the part that has arrived.",
        when=_HERE,
        apply=_drop_paused_turns,
        order=_BEFORE_REPAIR,
    ),
    Patch.prompt(
        "prompt.gemini.drop-media-processing",
        reason="Gemini refuses the steps in which it read a video when they are sent back.",
        when=_HERE,
        apply=_drop_media_processing,
        parts=(HostedToolCall, HostedToolResult),
        order=_BEFORE_REPAIR,
    ),
    Patch.prompt(
        "prompt.gemini.sign-unsigned-tool-calls",
        reason="Gemini 3 and later refuse a turn whose first call has no thought signature.",
        when=_HERE & ~When.id_matches(r"gemini-[12]\b|gemma"),
        apply=_sign_calls,
        order=_AFTER_REPAIR,
    ),
    Patch.prompt(
        "prompt.gemini.quote-refs-in-results",
        reason="Gemini takes a `$ref` key in a tool's result for the name of attached media, and refuses it.",
        when=_HERE,
        apply=_quote_references,
        order=_AFTER_REPAIR,
    ),
    Patch.target(
        "target.gemini.continuation-token",
        reason="The token of a paused answer tells Gemini where to go on from.",
        when=_HERE,
        apply=_send_continuation_token,
    ),
    Patch.target(
        "target.gemini.thinking-config",
        reason="Gemini hides its thoughts unless it is asked for them.",
        when=_HERE & When.capable("reasoning_summaries"),
        apply=_show_thoughts,
    ),
    Patch.target(
        "target.small.gemini-disable-thinking",
        reason="A small task gets the least thinking that the model allows, and no summary of it.",
        when=_HERE & When.small() & When.capable("reasoning_efforts"),
        apply=_think_least,
        order=1,
    ),
    Patch.target(
        "target.gemini.clamp-tuning",
        reason="Gemini refuses a token limit, thinking budget, seed or number of stops out of its range.",
        when=_HERE,
        apply=_clamp,
        order=2,
    ),
    Patch.target(
        "target.gemini.drop-penalties",
        reason="The Gemini API refuses frequency and presence penalties, and so do newer models on Vertex AI.",
        when=_HERE & (When.capable("refuses_penalties") | When.id_matches(WITHOUT_PENALTIES)),
        apply=_drop_penalties,
    ),
    Patch.target(
        "target.gemini.include-hosted-tool-calls",
        reason="The Gemini API needs this to mix hosted tools with functions, and otherwise hides their calls.",
        when=_HERE & When.capable("hides_hosted_steps") & When.capable("mixes_tools"),
        apply=_show_hosted_steps,
    ),
    Patch.target(
        "target.gemini.response-modalities",
        reason="A model that can make images may answer with text alone unless images are asked for.",
        when=_HERE & When("model makes images", lambda context: "image" in context.capabilities.output_modalities),
        apply=_ask_for_images,
    ),
)
