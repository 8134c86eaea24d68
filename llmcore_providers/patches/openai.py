"""Quirks of GPT and Grok models, and of OpenAI's and Azure's servers, on both of OpenAI's protocols.

Each patch says for itself where it applies, so any provider may include them all. Their orders: -20 for defaults, -10
for what changes the effort, and -5 for what depends on it, all before a gateway spells it in its own way.
"""

import re
from functools import partial
from typing import Any

import attrs

from llmcore import Cache, Request, ToolDefinition, UnsupportedCapabilityError
from llmcore.provider import Context, Draft, Patch, Slot, When
from llmcore_providers.families.gpt import GPT_5_6_ONWARD, GPT_5_ONWARD, O_SERIES
from llmcore_providers.patches.drafts import send_cache_key, without
from llmcore_providers.protocols.content import half_day_ttl
from llmcore_providers.schemas.openai import with_array_items
from llmcore_providers.schemas.roots import object_root

AT_OPENAI = When.provider("openai", "azure")

_CHAT = When.protocol("openai-chat")
_RESPONSES = When.protocol("openai-responses")
_EITHER = When.protocol("openai-chat", "openai-responses")
_REASONER = When.id_matches(f"{O_SERIES}|{GPT_5_ONWARD}|gpt-chat-latest")
_GPT_5 = When.id_matches(r"gpt-5(?!\d|-chat)")
_NEVER_STOPS = When.id_matches(r"grok-(?!2|4[.-]20.*non-reasoning)|gpt-6-luna|gpt-6\.3-astra")
_ALWAYS_STOPS = When.id_matches(r"(?:^|[/.:])(?:o1|o3-mini)(?:-|$)|grok-")
_BREAKPOINTS = When.provider("openai") & When.id_matches(GPT_5_6_ONWARD)

_SAMPLING = ("temperature", "top_p", "frequency_penalty", "presence_penalty", "logit_bias", "logprobs", "top_logprobs")


def _on_chat(context: Context) -> bool:
    return context.protocol == "openai-chat"


def _reasons(draft: Draft[Any], context: Context) -> bool:
    effort = draft.get("reasoning_effort") or draft.get("reasoning", "effort")
    return bool(effort != "none" if effort else context.capabilities.native.get("reasons_by_default"))


def _default_effort(draft: Draft[Any], effort: str, context: Context) -> Draft[Any]:
    piece = {"reasoning_effort": effort} if _on_chat(context) else {"reasoning": {"effort": effort}}
    return draft.default(Slot.REASONING, piece) if effort in context.capabilities.reasoning_efforts else draft


def _store_false(draft: Draft[Any], _: Context) -> Draft[Any]:
    stateful = draft.get("previous_response_id") or draft.get("conversation")
    return draft if stateful else draft.default(Slot.EXTENSIONS, {"store": False})


def _gpt5_defaults(draft: Draft[Any], context: Context) -> Draft[Any]:
    draft = _default_effort(draft, "medium", context)
    asked = context.original.reasoning
    if not (_on_chat(context) or "gpt-5-pro" in context.family or (asked and asked.summary)):
        draft = draft.default(Slot.REASONING, {"reasoning": {"summary": "auto"}})
    if context.provider != "azure" and re.search(r"gpt-5\.(?!.*(?:codex|chat))", context.family):
        terse = {"verbosity": "low"}
        draft = draft.default(Slot.EXTENSIONS, terse if _on_chat(context) else {"text": terse})
    return draft


def _small_effort(draft: Draft[Any], context: Context) -> Draft[Any]:
    effort = "low" if "gpt-5." in context.family else "minimal"
    asked = context.original.reasoning
    if effort not in context.capabilities.reasoning_efforts or (asked and (asked.effort or asked.budget_tokens)):
        return draft
    return _default_effort(draft.remove("reasoning_effort").remove("reasoning", "effort"), effort, context)


def _tools_without_reasoning(draft: Draft[Any], context: Context) -> Draft[Any]:
    if not (draft.get("tools") and _reasons(draft, context)):
        return draft
    draft = draft.remove("reasoning_effort")
    if not re.search(GPT_5_6_ONWARD, context.family):  # Earlier models refuse only an effort that is spelled out.
        return draft
    if "none" not in context.capabilities.reasoning_efforts:
        raise UnsupportedCapabilityError(
            f"{context.model} always reasons, and so takes no tools on openai-chat; use protocol='openai-responses'"
        )
    return _default_effort(draft, "none", context)


def _drop_sampling(draft: Draft[Any], context: Context) -> Draft[Any]:
    return without(draft, *_SAMPLING) if _reasons(draft, context) else draft


def _drop_stop(draft: Draft[Any], context: Context) -> Draft[Any]:
    refused = not _on_chat(context) or _NEVER_STOPS.test(context)
    return draft.remove("stop") if refused or (_reasons(draft, context) and not _ALWAYS_STOPS.test(context)) else draft


def _system_role(draft: Draft[Any], context: Context) -> Draft[Any]:
    role = context.capabilities.native["system_role"]
    return draft.rewrite(
        "messages" if _on_chat(context) else "input",
        using=lambda items: [{**item, "role": role} if item.get("role") == "system" else item for item in items],
    )


def _within_limits(draft: Draft[Any], _: Context) -> Draft[Any]:
    return draft.rewrite("max_output_tokens", using=partial(max, 16)).rewrite("stop", using=lambda stops: stops[:4])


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
    if isinstance(cache, Cache) and (ttl := half_day_ttl(cache.ttl)) and not _on_chat(context):
        return draft.default(Slot.CACHE, {"prompt_cache_options": ttl})
    return draft


def _output_root(request: Request, _: Context) -> Request:
    output = request.output
    if output is None or (schema := object_root(output.schema)) is output.schema:
        return request
    return attrs.evolve(request, output=attrs.evolve(output, schema=schema))


DROP_STOP = Patch.target(
    "target.drop-stop",
    reason="Responses has no stop sequences, and most Grok models and reasoning GPT models refuse them.",
    when=_RESPONSES | (_CHAT & (_REASONER | When.id_includes("grok-"))),
    order=-5,
    apply=_drop_stop,
)

OPENAI_PATCHES: tuple[Patch, ...] = (
    DROP_STOP,
    Patch.target(
        "target.openai.store-false",
        reason="Responses keeps every conversation on the server unless it is told not to.",
        when=_RESPONSES & When.provider("openai", "github-copilot", "xai"),
        order=-20,
        apply=_store_false,
    ),
    Patch.target(
        "target.azure.store-true",
        reason="Stored responses keep their item ids resolvable.",
        when=_RESPONSES & When.provider("azure"),
        order=-20,
        opt_in=True,
        apply=lambda draft, _: draft.default(Slot.EXTENSIONS, {"store": True}),
    ),
    Patch.target(
        "target.gpt5.defaults",
        reason="Medium effort, reasoning summaries and terse answers suit a coding agent.",
        when=_EITHER & _GPT_5,
        order=-20,
        opt_in=True,
        apply=_gpt5_defaults,
    ),
    Patch.target(
        "target.small.openai-gpt5-reasoning-low",
        reason="A small task gets a little reasoning, where the lowest effort would give it none.",
        when=When.small() & When.provider("openai", "github-copilot") & _GPT_5,
        order=-20,
        opt_in=True,
        apply=_small_effort,
    ),
    Patch.target(
        "target.openai-chat.tools-without-reasoning",
        reason="From GPT-5.4, Chat refuses function tools together with a reasoning effort.",
        when=_CHAT & AT_OPENAI & When.id_matches(rf"gpt-5\.[45]|{GPT_5_6_ONWARD}"),
        order=-10,
        apply=_tools_without_reasoning,
    ),
    Patch.target(
        "target.openai.drop-sampling",
        reason="GPT models refuse sampling settings while they reason.",
        when=_EITHER & _REASONER,
        order=-5,
        apply=_drop_sampling,
    ),
    Patch.target(
        "target.openai.developer-role",
        reason="OpenAI's reasoning models take instructions from the developer role, and the first ones from the user.",
        when=AT_OPENAI & When.capable("system_role"),
        order=10,
        apply=_system_role,
    ),
    Patch.target(
        "target.openai.clamp-tuning",
        reason="OpenAI takes at most four stop sequences, and on Responses a limit of 16 tokens or more.",
        when=AT_OPENAI,
        apply=_within_limits,
    ),
    Patch.target(
        "target.openai.parallel-calls-need-tools",
        reason="Chat refuses parallel_tool_calls in a request that has no tools.",
        when=_CHAT & When.provider("openai", "azure", "xai"),
        apply=lambda draft, _: draft if draft.get("tools") else draft.remove("parallel_tool_calls"),
    ),
    Patch.target(
        "target.openai.prompt-cache-key",
        reason="Requests with the same key, of at most 64 characters, reach the same cache.",
        when=AT_OPENAI | (_RESPONSES & When.provider("xai")),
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
        when=AT_OPENAI,
        order=500,
        apply=lambda schema, _: object_root(schema),
    ),
    Patch.request(
        "request.openai.output-object-root",
        reason="OpenAI refuses an output schema that is not a plain object at its root.",
        when=AT_OPENAI,
        apply=_output_root,
    ),
    Patch.tool_schema(
        "schema.openai.array-items",
        reason="Chat refuses a tool whose schema has an array without items.",
        when=_CHAT & AT_OPENAI,
        order=500,
        apply=lambda schema, _: with_array_items(schema),
    ),
)
"""For any provider that serves GPT or Grok models."""
