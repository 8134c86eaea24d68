"""Claude's quirks, on whichever protocol and host it is reached."""

from typing import Any

from attrs import evolve

from llmcore import HostedToolCall, HostedToolResult, Media, Message, Reasoning, ReasoningPart, Request, ToolCall
from llmcore.provider import Context, Draft, Patch, When
from llmcore_providers.families.claude import IS_CLAUDE, MIN_THINKING_BUDGET, default_max_tokens, thinks

from .claude_content import CONTENT_PATCHES

_HAS_BUDGET = When("model thinks on a budget", lambda context: context.capabilities.native.get("thinking") == "budget")

# Where temperature, top_p and top_k are in the body.
_FLAT_SAMPLING = (("temperature",), ("top_p",), ("top_k",))
_CONVERSE_SAMPLING = (
    ("inferenceConfig", "temperature"),
    ("inferenceConfig", "topP"),
    ("additionalModelRequestFields", "top_k"),
)
_FIRST_VERSION_WITHOUT_SAMPLING = "2026-10-21"
_LOWEST_TOP_P_WITH_THINKING = 0.95


def _without_thinking(request: Request) -> Request:
    return evolve(request, reasoning=Reasoning("none"))


def _yield_to_forced_tool(request: Request, _: Context) -> Request:
    return _without_thinking(request) if thinks(request.reasoning) and request.forces_tool else request


def _has_answer(message: Message, context: Context) -> bool:
    """Whether anything of an assistant message will be left once the history is repaired."""
    hosted = (part for part in message.content if isinstance(part, HostedToolCall | HostedToolResult))
    return bool(
        message.text.strip()
        or any(isinstance(part, ToolCall | Media) for part in message.content)
        or any(context.recall(part, any_model=True) is not None for part in hosted)
    )


def _finish_turn_without_thinking(request: Request, context: Context) -> Request:
    if not thinks(request.reasoning):
        return request
    # To Claude, a turn lasts until the user speaks with no call waiting for its result.
    opening, waiting = None, False
    for message in request.messages:
        if message.role != "assistant":
            opening = opening if waiting else None
        elif _has_answer(message, context):
            opening, waiting = opening or message.content[0], bool(message.tool_calls)
    began_thinking = isinstance(opening, ReasoningPart) and context.recall(opening) is not None
    return request if opening is None or began_thinking else _without_thinking(request)


def _clamp_max_tokens(request: Request, context: Context) -> Request:
    limit = context.capabilities.max_output_tokens
    return evolve(request, max_tokens=limit) if limit and (request.max_tokens or 0) > limit else request


def _fit_thinking_budget(request: Request, context: Context) -> Request:
    reasoning, most = request.reasoning, default_max_tokens(request, context) - 1
    if reasoning is None or not thinks(reasoning):
        return request
    if most < MIN_THINKING_BUDGET:
        return _without_thinking(request)
    if reasoning.budget_tokens is None or MIN_THINKING_BUDGET <= reasoning.budget_tokens <= most:
        return request
    budget = max(MIN_THINKING_BUDGET, min(reasoning.budget_tokens, most))
    return evolve(request, reasoning=evolve(reasoning, budget_tokens=budget))


def _drop_blank_stops(request: Request, _: Context) -> Request:
    kept = tuple(stop for stop in request.stop or () if stop.strip())
    return request if len(kept) == len(request.stop or ()) else evolve(request, stop=kept or None)


def _drop_sampling(draft: Draft[Any], context: Context) -> Draft[Any]:
    temperature, top_p, top_k = _CONVERSE_SAMPLING if context.protocol == "bedrock-converse" else _FLAT_SAMPLING
    sampling = context.capabilities.native.get("sampling")
    if sampling == "none" or _api_version(draft, context) >= _FIRST_VERSION_WITHOUT_SAMPLING:
        return draft.remove(*temperature).remove(*top_p).remove(*top_k)
    if (draft.get(*temperature) or 0) > 1:
        draft = draft.rewrite(*temperature, using=lambda _: 1)
    if thinks(context.request.reasoning):
        draft = draft.remove(*top_k)
        if draft.get(*temperature) != 1:
            draft = draft.remove(*temperature)
        if (draft.get(*top_p) or 0) < _LOWEST_TOP_P_WITH_THINKING:
            draft = draft.remove(*top_p)
    return draft.remove(*top_p) if sampling == "either" and draft.get(*temperature) is not None else draft


def _api_version(draft: Draft[Any], context: Context) -> str:
    """The date of the API version that the request will name, or an empty string."""
    overlay = context.request.http.headers if context.request.http else {}
    headers = draft.headers | {name.lower(): value for name, value in overlay.items()}
    return str(draft.get("anthropic_version") or headers.get("anthropic-version") or "").removeprefix("vertex-")


CLAUDE_PATCHES: tuple[Patch, ...] = (
    Patch.request(
        "request.claude.no-thinking-with-forced-tool",
        reason="Claude cannot think on a budget while it is made to call a tool.",
        when=IS_CLAUDE & _HAS_BUDGET,
        apply=_yield_to_forced_tool,
        order=500,
    ),
    Patch.request(
        "request.claude.no-thinking-mid-turn",
        reason="Claude cannot start thinking on a budget in a turn that did not begin with its own thinking.",
        when=IS_CLAUDE & _HAS_BUDGET,
        apply=_finish_turn_without_thinking,
        order=500,
    ),
    Patch.request(
        "request.claude.fit-thinking-budget",
        reason="A thinking budget must be at least 1,024 tokens and below max_tokens; with no room, thinking is off.",
        when=IS_CLAUDE & _HAS_BUDGET,
        apply=_fit_thinking_budget,
        order=510,
    ),
    Patch.request(
        "request.claude.clamp-max-tokens",
        reason="Claude rejects a max_tokens above the most that it can write.",
        when=IS_CLAUDE,
        apply=_clamp_max_tokens,
    ),
    Patch.request(
        "request.claude.drop-blank-stops",
        reason="Claude rejects a stop sequence that is only whitespace.",
        when=IS_CLAUDE,
        apply=_drop_blank_stops,
    ),
    *CONTENT_PATCHES,
    Patch.target(
        "target.anthropic.drop-sampling",
        reason="Claude limits sampling while it thinks, and newer models and API versions take less of it or none.",
        when=IS_CLAUDE | When.provider("anthropic"),
        apply=_drop_sampling,
        order=500,
    ),
)
"""For every provider that serves Claude. They leave other models alone."""
