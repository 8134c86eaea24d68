"""Quirks of OpenAI's and Azure's servers, some of which xAI and GitHub Copilot share.

Each patch says for itself where it applies, so any provider may include them all. Their orders follow those of
`families/gpt/patches.py`.
"""

import re
from typing import Any

import attrs

from llmcore import Cache, Request, ToolDefinition, UnsupportedCapabilityError
from llmcore.provider import Context, Correction, Draft, Patch, Slot, When
from llmcore_providers._toolkit.content import half_day_ttl
from llmcore_providers._toolkit.drafts import send_cache_key
from llmcore_providers._toolkit.schemas import object_root
from llmcore_providers.families.facts import COMMON_IMAGE_TYPES, PLAIN_TOOL_NAME, facts
from llmcore_providers.families.gpt.facts import GPT_5_6_ONWARD, READS_IMAGES
from llmcore_providers.families.gpt.patches import (
    GPT_PATCHES,
    IS_GPT_5,
    ON_CHAT,
    ON_RESPONSES,
    default_effort,
    will_reason,
)
from llmcore_providers.families.gpt.schema import with_array_items

_FEWEST_TOKENS = 16
_AT_OPENAI = When.provider("openai", "azure")

_BREAKPOINTS = When.provider("openai") & When.id_matches(GPT_5_6_ONWARD)
GPT_AT_OPENAI: tuple[Correction, ...] = (
    Correction("", {"caching": "implicit"}),
    facts("", image_types=COMMON_IMAGE_TYPES, tool_name_pattern=PLAIN_TOOL_NAME),
    facts("", top_k=False, max_temperature=2, cache_breakpoints=True),
    facts("", "openai-chat", max_completion_tokens=True),
    facts("", "openai-responses", hides_hosted_steps=True, checks_items=True),
    Correction("", {"hosted_tools": True}, "openai-responses"),
    # A model that reads images reads PDFs too, which the catalog says of only some.
    Correction(rf"^(?!.*{GPT_5_6_ONWARD}){READS_IMAGES}", {"input_modalities": ("text", "image", "pdf")}),
    Correction(rf"^(?!.*(?:-pro|deep-research)){READS_IMAGES}", {"structured_output": True}),
    Correction(r"gpt-4o-2024-05-13|chatgpt-4o", {"structured_output": False}),
    Correction(r"gpt-(?:4o-(?:mini-)?)?audio", {"input_modalities": ("text", "audio")}, "openai-chat"),
)
"""What also holds on OpenAI's and Azure's own servers."""


def _store_false(draft: Draft[Any], _: Context) -> Draft[Any]:
    stateful = draft.get("previous_response_id") or draft.get("conversation")
    return draft if stateful else draft.default(Slot.EXTENSIONS, {"store": False})


def _small_effort(draft: Draft[Any], context: Context) -> Draft[Any]:
    effort = "low" if "gpt-5." in context.family else "minimal"
    asked = context.original.reasoning
    if effort not in context.capabilities.reasoning_efforts or (asked and (asked.effort or asked.budget_tokens)):
        return draft
    return default_effort(draft.remove("reasoning_effort").remove("reasoning", "effort"), effort, context)


def _tools_without_reasoning(draft: Draft[Any], context: Context) -> Draft[Any]:
    if not (draft.get("tools") and will_reason(draft, context)):
        return draft
    draft = draft.remove("reasoning_effort")
    if not re.search(GPT_5_6_ONWARD, context.family):  # Earlier models refuse only an effort that is spelled out.
        return draft
    if "none" not in context.capabilities.reasoning_efforts:
        raise UnsupportedCapabilityError(
            f"{context.model} always reasons, and so takes no tools on openai-chat; use protocol='openai-responses'"
        )
    return default_effort(draft, "none", context)


def _system_role(draft: Draft[Any], context: Context) -> Draft[Any]:
    role = context.capabilities.native["system_role"]
    return draft.rewrite(
        "messages" if ON_CHAT.test(context) else "input",
        using=lambda items: [{**item, "role": role} if item.get("role") == "system" else item for item in items],
    )


def _within_limits(draft: Draft[Any], _: Context) -> Draft[Any]:
    if (draft.get("max_output_tokens") or _FEWEST_TOKENS) < _FEWEST_TOKENS:
        raise UnsupportedCapabilityError(
            f"Responses takes no max_tokens below {_FEWEST_TOKENS}; raise it, or use protocol='openai-chat'"
        )
    return draft.rewrite("stop", using=lambda stops: stops[:4])


def _markers_on_request(request: Request, _: Context) -> Request:
    if request.cache == "none":
        return request
    cache = request.cache if isinstance(request.cache, Cache) else Cache(system=False, messages=False)
    tools = [attrs.evolve(tool, cache=None) if isinstance(tool, ToolDefinition) else tool for tool in request.tools]
    return attrs.evolve(request, tools=tools, cache=attrs.evolve(cache, tools=False))


def _cache_options(draft: Draft[Any], context: Context) -> Draft[Any]:
    cache = context.request.cache
    if cache == "none":
        return draft.default(Slot.CACHE, {"prompt_cache_options": {"mode": "explicit"}})
    if isinstance(cache, Cache) and (ttl := half_day_ttl(cache.ttl)) and not ON_CHAT.test(context):
        return draft.default(Slot.CACHE, {"prompt_cache_options": ttl})
    return draft


def _output_root(request: Request, _: Context) -> Request:
    output = request.output
    if output is None or (schema := object_root(output.schema)) is output.schema:
        return request
    return attrs.evolve(request, output=attrs.evolve(output, schema=schema))


OPENAI_PATCHES: tuple[Patch, ...] = (
    *GPT_PATCHES,
    Patch.target(
        "target.openai.store-false",
        reason="Responses keeps every conversation on the server unless it is told not to.",
        when=ON_RESPONSES & When.provider("openai", "github-copilot", "xai"),
        order=-20,
        apply=_store_false,
    ),
    Patch.target(
        "target.azure.store-true",
        reason="Stored responses keep their item ids resolvable.",
        when=ON_RESPONSES & When.provider("azure"),
        order=-20,
        opt_in=True,
        apply=lambda draft, _: draft.default(Slot.EXTENSIONS, {"store": True}),
    ),
    Patch.target(
        "target.xai.keep-first-instructions",
        reason="xAI refuses instructions beside previous_response_id, and keeps those of that response.",
        when=ON_RESPONSES & When.provider("xai"),
        apply=lambda draft, _: draft.remove("instructions") if draft.get("previous_response_id") else draft,
    ),
    Patch.target(
        "target.small.openai-gpt5-reasoning-low",
        reason="A small task gets a little reasoning, where the lowest effort would give it none.",
        when=When.small() & When.provider("openai", "github-copilot") & IS_GPT_5,
        order=-20,
        opt_in=True,
        apply=_small_effort,
    ),
    Patch.target(
        "target.openai-chat.tools-without-reasoning",
        reason="From GPT-5.4, Chat refuses function tools together with a reasoning effort.",
        when=ON_CHAT & _AT_OPENAI & When.id_matches(rf"gpt-5\.[45]|{GPT_5_6_ONWARD}"),
        order=-10,
        apply=_tools_without_reasoning,
    ),
    Patch.target(
        "target.openai.developer-role",
        reason="OpenAI's reasoning models take instructions from the developer role, and the first ones from the user.",
        when=_AT_OPENAI & When.capable("system_role"),
        order=10,
        apply=_system_role,
    ),
    Patch.target(
        "target.openai.clamp-tuning",
        reason="OpenAI takes at most four stop sequences, and on Responses a limit below 16 tokens is refused.",
        when=_AT_OPENAI,
        apply=_within_limits,
    ),
    Patch.target(
        "target.openai.parallel-calls-need-tools",
        reason="Chat refuses parallel_tool_calls in a request that has no tools.",
        when=ON_CHAT & When.provider("openai", "azure", "xai"),
        apply=lambda draft, _: draft if draft.get("tools") else draft.remove("parallel_tool_calls"),
    ),
    Patch.target(
        "target.openai.prompt-cache-key",
        reason="Requests with the same key, of at most 64 characters, reach the same cache.",
        when=_AT_OPENAI | (ON_RESPONSES & When.provider("xai")),
        apply=send_cache_key,
    ),
    Patch.request(
        "request.openai.breakpoints-on-request",
        reason="From GPT-5.6 caching is implicit, so only a Cache or a hint adds breakpoints; tools take none.",
        when=_BREAKPOINTS,
        apply=_markers_on_request,
    ),
    Patch.target(
        "target.openai.prompt-cache-options",
        reason="From GPT-5.6 implicit caching can be turned off, and on Responses it can last 12 hours.",
        when=_BREAKPOINTS,
        apply=_cache_options,
    ),
    Patch.tool_schema(
        "schema.openai.object-root",
        reason="OpenAI refuses a tool whose schema is not a plain object at its root.",
        when=_AT_OPENAI,
        order=500,
        apply=lambda schema, _: object_root(schema),
    ),
    Patch.request(
        "request.openai.output-object-root",
        reason="OpenAI refuses an output schema that is not a plain object at its root.",
        when=_AT_OPENAI,
        apply=_output_root,
    ),
    Patch.tool_schema(
        "schema.openai.array-items",
        reason="Chat refuses a tool whose schema has an array without items.",
        when=ON_CHAT & _AT_OPENAI,
        order=500,
        apply=lambda schema, _: with_array_items(schema),
    ),
)
"""The family's patches and these hosts' own, for any provider that serves GPT or Grok models."""
