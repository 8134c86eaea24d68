"""Perplexity's Agent API, which speaks Responses and serves Sonar and other makers' models, named as `maker/id`.

Sonar's older ids still search the web unasked, and their sources come back as citations. `.chat` is the retired API.
"""

import re
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, Literal, TypedDict

from llmcore import JSON, Citation, CitationEvent, HostedTool, InvalidRequestError, JSONObject, TurnEvent
from llmcore.provider import (
    Context,
    Correction,
    Draft,
    Fragment,
    Frame,
    HttpRequest,
    Patch,
    Provider,
    Slot,
    When,
    mend_json,
)

from ._shared.gateways import gateway
from ._shared.openai import hosted_tool
from ._shared.variables import Address, headers_from
from ._toolkit.content import given, typed, without
from .families.facts import LEVELS, facts, reasons
from .protocols.openai_chat import OPENAI_CHAT
from .protocols.openai_responses import OPENAI_RESPONSES
from .protocols.openai_responses.stream import ResponsesState

if TYPE_CHECKING:
    from .catalog.ids import PerplexityId


__all__ = ["Perplexity", "PerplexityOptions", "PerplexityTools"]


class PerplexityOptions(TypedDict, total=False):
    """What `provider=` takes. On Responses they set up the search tool; on Chat each goes into the body as it is."""

    disable_search: bool
    search_domain_filter: list[str]
    search_mode: Literal["web", "academic", "sec"]
    search_recency_filter: Literal["hour", "day", "week", "month", "year"]
    web_search_options: dict[str, Any]


class PerplexityTools:
    """The tools that Perplexity runs itself, for any model."""

    def web_search(self, **settings: Any) -> HostedTool:
        """Search the web. The keywords are Perplexity's own, such as `filters`. Sources come back as citations."""
        return hosted_tool("web_search", ["perplexity"], **settings)


# A preset is a model and tools of Perplexity's choosing. These are the successors that it names.
_PRESETS = {
    "sonar-pro": "low",
    "sonar-reasoning": "medium",
    "sonar-reasoning-pro": "medium",
    "sonar-deep-research": "high",
}


def _preset(id: str) -> str | None:
    return id.removeprefix("preset/") if id.startswith("preset/") else _PRESETS.get(id)


def _lower_options(options: JSONObject, context: Context) -> Iterable[Fragment]:
    if context.protocol == OPENAI_CHAT.id:
        return [Fragment(Slot.EXTENSIONS, options)]
    if options.get("search_mode", "web") != "web":
        raise InvalidRequestError("Perplexity's Agent API has no search_mode; use search_domain_filter")
    if options.get("disable_search") and _preset(context.model):
        raise InvalidRequestError(f"{context.model} always searches; for disable_search, use the model 'sonar'")
    return []


def _with_search(draft: Draft[Any], context: Context) -> Draft[Any]:
    options = context.options
    filters = {name: options[name] for name in ("search_domain_filter", "search_recency_filter") if name in options}
    settings = given(filters=filters or None) | options.get("web_search_options", {})
    if options.get("disable_search") or not (settings or context.model == "sonar"):
        return draft
    tools = draft.get("tools") or []
    own: JSONObject = next((tool for tool in tools if tool.get("type") == "web_search"), {})
    tools = [*(tool for tool in tools if tool is not own), {"type": "web_search", **settings, **own}]
    return draft.remove("tools").write(Slot.TOOLS, {"tools": tools})


def _as_response_format(draft: Draft[Any], _: Context) -> Draft[Any]:
    if not (wanted := draft.get("text", "format")):
        return draft
    schema = without(wanted, "type")
    spelled = {"response_format": {"type": "json_schema", "json_schema": schema}}
    return draft.remove("text", "format").write(Slot.RESPONSE_FORMAT, spelled)


def _to_agent_api(request: HttpRequest, _: Context) -> HttpRequest:
    body = dict(request.body)
    if preset := _preset(body.get("model", "")):
        del body["model"]
        body.setdefault("preset", preset)
    elif body.get("model") == "sonar":
        body["model"] = "perplexity/sonar"
    return HttpRequest(re.sub(r"(?<!/v\d)/responses(?=$|\?)", "/v1/responses", request.url), request.headers, body)


def _without_results(items: list[JSONObject]) -> list[JSONObject]:
    return [item for item in items if not item["type"].endswith("_results")]


_PATCHES = (
    OPENAI_RESPONSES.patch(
        "target.perplexity.drop-hosted-results",
        reason="The Agent API's input has no item for what its own tools found.",
        apply=lambda draft, _: draft.rewrite("input", using=_without_results),
    ),
    OPENAI_RESPONSES.patch(
        "target.perplexity.search-tool",
        reason="On the Agent API a model searches only if it has the tool, which also takes the search options.",
        apply=_with_search,
    ),
    OPENAI_RESPONSES.patch(
        "target.perplexity.response-format",
        reason="The Agent API takes a schema where Chat does.",
        apply=_as_response_format,
    ),
    Patch.transport(
        "transport.perplexity.agent-api",
        reason="The Agent API is under /v1, which Chat was not, and knows Sonar's ids as a model or a preset.",
        when=When.protocol(OPENAI_RESPONSES.id),
        apply=_to_agent_api,
    ),
)


class _State(ResponsesState):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.sources: dict[str, Citation] = {}  # By URL, in the order that `[1]` refers to.


def _parse(frame: Frame) -> JSON:
    """Its last event may lack the response. A failure then has the error in its place."""
    match event := OPENAI_RESPONSES.parse(frame):
        case {"type": "response.completed" | "response.failed"} if not event.get("response"):
            return {**event, "response": given(error=event.get("error"))}
    return event


def _step(state: _State, event: JSONObject) -> Sequence[TurnEvent]:
    events = OPENAI_RESPONSES.step(state, event)
    if event.get("type") == "response.output_item.done":
        _note_sources(state, event["item"])
    elif state.terminal:
        for item in event["response"].get("output") or ():
            _note_sources(state, item)
        for citation in state.sources.values():
            state.emit(CitationEvent(citation))
        return [*events, *state.take()]
    return events


def _note_sources(state: _State, item: JSONObject) -> None:
    match item:
        case {"type": "search_results", "results": list(pages)} | {
            "type": "fetch_url_results",
            "contents": list(pages),
        }:
            for page in mend_json(pages):
                if isinstance(page, dict) and isinstance(url := page.get("url"), str):
                    title, quote = typed(page, "title", str), typed(page, "snippet", str)
                    state.sources.setdefault(url, Citation(url, title, quote))


_AGENT_API = OPENAI_RESPONSES.with_(parse=_parse, initial=_State, step=_step, count=lambda _, __: None)

Perplexity: Provider["PerplexityId", PerplexityOptions, PerplexityTools] = gateway(
    "perplexity",
    protocols=[_AGENT_API, OPENAI_CHAT],
    base_url=Address("https://api.perplexity.ai").unless("PERPLEXITY_BASE_URL"),
    default_headers=headers_from("PERPLEXITY_CUSTOM_HEADERS"),
    env=["PERPLEXITY_API_KEY"],
    options=PerplexityOptions,
    lower_options=_lower_options,
    corrections=[
        Correction("", {"states_bill": True}),
        Correction("sonar", {"tools": False, "structured_output": True, "native": {"system_messages": False}}),
        reasons("deep-research", *LEVELS),
        Correction("", {"tools": True, "hosted_tools": True, "structured_output": True}, _AGENT_API.id),
        # It has no fields for these, whichever model answers.
        Correction("", {"encrypted_reasoning": False, "reasoning_summaries": False}),
        Correction("claude|gemini|gpt-[4-9]|grok", {"input_modalities": ("text", "image")}),
        facts("gpt-[4-9]", tool_result_media=("image",)),
    ],
    patches=_PATCHES,
    tools=PerplexityTools(),
)
"""Sonar and other makers' models, with a key from `PERPLEXITY_API_KEY`.

Perplexity has retired Chat. On Responses, the id `sonar` is its model with web search. `sonar-pro`,
`sonar-reasoning-pro` and `sonar-deep-research` stand for its presets `low`, `medium` and `high`, in which Perplexity
picks the model and tools. Name any other preset as `preset/NAME`. A model such as `openai/gpt-5.5` searches if you pass
`Perplexity.tools.web_search()`.
"""
