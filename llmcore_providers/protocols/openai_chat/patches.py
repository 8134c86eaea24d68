"""Quirks of the Chat protocol that can show on any host.

Besides the common ones, they and the lowering read these `native` facts:

- `rejects`: the sampling fields that the model does not take. `max_temperature`: the highest that it does.
- `video_parts`, `file_urls`, `any_audio_format`: the host takes more media than OpenAI does.
"""

import hashlib
from collections.abc import Callable
from typing import Any

from attrs import evolve

from llmcore import Cache, Message, ReasoningPart
from llmcore.provider import Context, Draft, Patch, Slot, When

from .reasoning import TEXT_FIELDS

_History = tuple[Message, ...]

_ON_CHAT = When.protocol("openai-chat")
_OPENAI_BEHIND = When.provider("github-copilot") | (
    When.provider("openai-compatible") & When.id_matches(r"^(o\d|gpt-\d)")
)
_TAKES_ANY_MESSAGE_FIELD = ~When.provider("cerebras", "groq", "mistral")
_LONGEST_KEY = 64


def each_message(draft: Draft[Any], change: Callable[[dict[str, Any]], dict[str, Any]]) -> Draft[Any]:
    """The draft with a function applied to each of its messages."""
    return draft.rewrite("messages", using=lambda messages: list(map(change, messages)))


def send_cache_key(draft: Draft[Any], context: Context) -> Draft[Any]:
    """The draft with the caller's `Cache.key`, or a digest of one that is too long, as `prompt_cache_key`."""
    cache = context.request.cache
    key = cache.key if isinstance(cache, Cache) else None
    if key and len(key) > _LONGEST_KEY:
        key = hashlib.sha256(key.encode(errors="replace")).hexdigest()
    return draft.default(Slot.CACHE, {"prompt_cache_key": key})


def _with_reasoning(message: Message, field: str, context: Context) -> Message:
    """The message with its own reasoning, or else an empty one, bound for this field."""
    if message.role != "assistant":
        return message
    parts, found = list(message.content), False
    for position, part in enumerate(parts):
        if isinstance(part, ReasoningPart) and (kept := context.recall(part)) is not None:
            found = True
            if kept.get("field") != field:
                parts[position] = evolve(part, provider_metadata=context.stamp(**kept | {"field": field}))
    if not found:
        parts.insert(0, ReasoningPart("", provider_metadata=context.stamp(field=field)))
    return evolve(message, content=parts)


def _to_interleaved_field(messages: _History, context: Context) -> _History:
    field = context.capabilities.native["interleaved_field"]
    return tuple(_with_reasoning(message, field, context) for message in messages)


def _ensure_reasoning(messages: _History, context: Context) -> _History:
    return tuple(
        message
        if any(isinstance(part, ReasoningPart) for part in message.content)
        else _with_reasoning(message, "reasoning_content", context)
        for message in messages
    )


def _fit_sampling(draft: Draft[Any], context: Context) -> Draft[Any]:
    facts = context.capabilities.native
    for name in facts.get("rejects", ()):
        draft = draft.remove(name)
    return draft.rewrite("temperature", using=lambda temperature: min(temperature, facts.get("max_temperature", 2)))


def _sign_first_call(message: dict[str, Any]) -> dict[str, Any]:
    if not message.get("tool_calls"):
        return message
    first, *rest = message["tool_calls"]
    placeholder = {"google": {"thought_signature": "skip_thought_signature_validator"}}
    return {**message, "tool_calls": [{"extra_content": placeholder} | first, *rest]}


PATCHES = (
    Patch.prompt(
        "prompt.interleaved-reasoning-to-native-field",
        reason="Models that think between tool calls need their reasoning back in one field, even if it is empty.",
        when=_ON_CHAT
        & When("model has interleaved_field", lambda c: c.capabilities.native.get("interleaved_field") in TEXT_FIELDS)
        & _TAKES_ANY_MESSAGE_FIELD
        & ~When.provider("openrouter"),
        apply=_to_interleaved_field,
        order=500,
    ),
    Patch.prompt(
        "prompt.deepseek.ensure-assistant-reasoning",
        reason="While it thinks, DeepSeek rejects a turn of tool calls that has no reasoning_content.",
        when=_ON_CHAT & When.id_includes("deepseek") & _TAKES_ANY_MESSAGE_FIELD,
        apply=_ensure_reasoning,
        order=510,
    ),
    Patch.target(
        "target.openai-chat.include-usage",
        reason="A stream reports no usage unless it is asked to.",
        when=_ON_CHAT & ~When.provider("mistral"),
        apply=lambda draft, _: draft.default(Slot.EXTENSIONS, {"stream_options": {"include_usage": True}}),
    ),
    Patch.target(
        "target.openai-chat.max-tokens-field",
        reason="OpenAI's newer models reject max_tokens, while many other hosts ignore max_completion_tokens.",
        when=_ON_CHAT & (_OPENAI_BEHIND | When.provider("openai", "azure", "xai", "cerebras")),
        apply=lambda draft, _: draft.move(Slot.GENERATION, "max_tokens", "max_completion_tokens"),
    ),
    Patch.target(
        "target.openai-chat.drop-top-k",
        reason="top_k is no part of OpenAI's own API, and these hosts have not added it.",
        when=_ON_CHAT & (_OPENAI_BEHIND | When.provider("xai", "cerebras", "deepseek", "groq", "moonshotai", "zai")),
        apply=lambda draft, _: draft.remove("top_k"),
    ),
    Patch.target(
        "target.openai-chat.fit-sampling",
        reason="The host rejects some sampling settings for this model, or a temperature above its limit.",
        when=_ON_CHAT & (When.capable("rejects") | When.capable("max_temperature")),
        apply=_fit_sampling,
    ),
    Patch.target(
        "target.openai-chat.prompt-cache-key",
        reason="Requests with the same key reach the same cache. Hosts that do not know the field may reject it.",
        when=_ON_CHAT & When.provider("cerebras", "mistral"),
        apply=send_cache_key,
    ),
    Patch.target(
        "target.openai-chat.sign-gemini-calls",
        reason="On Google's own Chat endpoint, Gemini 3 rejects a turn whose first call has no thought signature.",
        when=_ON_CHAT & When.provider("openai-compatible") & When.id_matches("^(google/|models/)?gemini-[3-9]"),
        apply=lambda draft, _: each_message(draft, _sign_first_call),
    ),
)
